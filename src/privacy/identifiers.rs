//! Ids of dialogues and speakers. An opaque id such as `4325` or `c1` is kept, so that a simulation
//! can be joined to its source. An id that may name someone gets a surrogate.

use foldhash::{HashMap, HashSet};

use super::vocabulary::{WordClass, classify_word, is_listed};
use crate::store::job::compute_fingerprint;

pub const DIALOGUE_PREFIX: &str = "dialogue";
pub const SPEAKER_PREFIX: &str = "speaker";

const LABELS: &str = "agent assistant bot call caller chat chatbot client conv convo cust customer dialog dialogue dlg gpt human learner operator participant patient session speaker student support system teacher ticket tutor user visitor";
/// This many digits may be a telephone or an account number.
const MIN_PERSONAL_DIGITS: usize = 7;
/// A word in this many different ids is a label, unless it is a given name.
const MIN_LABEL_IDS: usize = 20;

pub fn compute_surrogate_id(salt: &str, prefix: &str, id: &str) -> String {
    format!("{prefix}_{}", &compute_fingerprint([salt, prefix, id])[..12])
}

/// An id, and the surrogate that it may have in a simulation.
pub fn list_id_aliases(
    salt: Option<&str>,
    prefix: &str,
    id: &str,
) -> impl Iterator<Item = String> + use<> {
    std::iter::once(id.to_owned()).chain(salt.map(|salt| compute_surrogate_id(salt, prefix, id)))
}

/// The index of each of a corpus's dialogue ids, under each of its aliases.
pub fn index_dialogue_ids(ids: &[String], salt: Option<&str>) -> HashMap<String, usize> {
    let list = |(index, id): (usize, &String)| {
        list_id_aliases(salt, DIALOGUE_PREFIX, id).zip(std::iter::repeat(index))
    };
    ids.iter().enumerate().flat_map(list).collect()
}

fn split_alphabetic_runs(id: &str) -> impl Iterator<Item = String> {
    let is_hexadecimal =
        |part: &str| part.chars().all(|c| c.is_ascii_hexdigit()) && part.contains(char::is_numeric);
    let parts = id.split(|c: char| !c.is_alphanumeric()).filter(move |part| !is_hexadecimal(part));
    parts
        .flat_map(|part| part.split(char::is_numeric))
        .filter(|run| !run.is_empty())
        .map(str::to_lowercase)
}

/// The words that recur in a corpus's ids, such as `sw` in `sw_4325`.
pub fn find_labels<'a>(ids: impl Iterator<Item = &'a str>) -> HashSet<String> {
    let mut counts: HashMap<String, usize> = HashMap::default();
    let ids: HashSet<_> = ids.collect();
    for word in ids.into_iter().flat_map(split_alphabetic_runs) {
        *counts.entry(word).or_default() += 1;
    }
    counts.into_iter().filter(|&(_, count)| count >= MIN_LABEL_IDS).map(|(word, _)| word).collect()
}

/// `prefix` says which kind of id it is. Any word may be a speaker's nickname.
pub fn is_personal_id(id: &str, prefix: &str, labels: &HashSet<String>) -> bool {
    let is_personal_word = |word: String| match classify_word(&word) {
        WordClass::GivenName | WordClass::AmbiguousName => true,
        _ if word.is_ascii() && word.len() < 3 => false,
        _ if labels.contains(&word) || is_listed(LABELS, &word) => false,
        WordClass::Known => prefix == SPEAKER_PREFIX,
        WordClass::Unknown => true,
    };
    let is_hash = id.len() >= 8
        && id.contains(char::is_alphabetic)
        && id.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    let has_long_number = (id.split(|c: char| c.is_alphabetic() || c == '_'))
        .any(|part| part.chars().filter(|c| c.is_numeric()).count() >= MIN_PERSONAL_DIGITS);
    !is_hash
        && (id.contains('@') || has_long_number || split_alphabetic_runs(id).any(is_personal_word))
}
