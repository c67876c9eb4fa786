//! The bundled lists of words and names. All lookups take lower case.

use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};

use crate::text::parse_asset_rows;

const GIVEN_NAMES: &str = include_str!("../../assets/privacy/given_names.tsv");
const FAMILY_NAMES: &str = include_str!("../../assets/privacy/family_names.txt");

static WORDS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("../../assets/privacy/words.txt").lines().collect());
static GENDERS: LazyLock<HashMap<&str, &str>> =
    LazyLock::new(|| parse_asset_rows(GIVEN_NAMES).map(|[name, gender]| (name, gender)).collect());
static FAMILY: LazyLock<HashSet<&str>> = LazyLock::new(|| FAMILY_NAMES.lines().collect());

/// Each common given name that is no word, with its gender.
pub static SURROGATE_GIVEN_NAMES: LazyLock<Vec<[&str; 2]>> = LazyLock::new(|| {
    let rows = parse_asset_rows(GIVEN_NAMES).filter(|[_, _, is_surrogate]| *is_surrogate == "1");
    rows.map(|[name, gender, _]| [name, gender]).collect()
});
pub static SURROGATE_FAMILY_NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| {
    FAMILY_NAMES.lines().filter(|name| classify_word(name) == WordClass::Unknown).collect()
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WordClass {
    GivenName,
    /// A given name that is also a word, such as `mark`.
    AmbiguousName,
    /// A word of the dictionary, or a well-known proper noun.
    Known,
    Unknown,
}

pub fn classify_word(word: &str) -> WordClass {
    match (GENDERS.contains_key(word), WORDS.contains(word)) {
        (true, false) => WordClass::GivenName,
        (true, true) => WordClass::AmbiguousName,
        (false, true) => WordClass::Known,
        (false, false) => WordClass::Unknown,
    }
}

pub fn is_family_name(word: &str) -> bool {
    FAMILY.contains(word)
}

/// `female` or `male`, if the name usually indicates one.
pub fn get_gender(given_name: &str) -> Option<&'static str> {
    GENDERS.get(given_name).copied().filter(|&gender| gender != "-")
}

/// Whether `word` is in a list with spaces between its entries.
pub fn is_listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|entry| entry == word)
}
