//! Replacing every occurrence of some values in a text, in any letter case.

use aho_corasick::AhoCorasick;

use super::kind::{Finding, Kind};
use super::names::PERSON_PREDICATES;
use super::vocabulary::{WordClass, classify_word, is_listed};
use crate::error::{Result, invalid};

/// After one of these, a lower-case word that is also a name is used as a word: "my bill", "i will".
const ORDINARY_CONTEXT: &str = "a an the my your our their this that i we you he she they it";
/// These are so common as words that they are a name only after [`NAME_CONTEXT`], or alone.
const AUXILIARIES: &str = "will may";
const NAME_CONTEXT: &str = "am dear friend hello hey hi im is its m me name s thanks";

pub struct Substitution {
    pub finding: Finding,
    pub surrogate: String,
}

pub struct Replacer {
    substitutions: Vec<Substitution>,
    matcher: AhoCorasick,
}

/// Lower case with the same byte offsets as `text`.
fn fold_case(text: &str) -> String {
    let fold = |c: char| c.to_lowercase().next().filter(|lower| lower.len_utf8() == c.len_utf8());
    text.chars().map(|c| fold(c).unwrap_or(c)).collect()
}

impl Replacer {
    pub fn new(substitutions: Vec<Substitution>) -> Result<Self> {
        let values =
            substitutions.iter().map(|substitution| fold_case(&substitution.finding.value));
        let kind = Some(aho_corasick::AhoCorasickKind::NoncontiguousNFA);
        let matcher = AhoCorasick::builder().kind(kind).prefilter(false).build(values);
        Ok(Self { substitutions, matcher: matcher.map_err(|error| invalid!("{error}"))? })
    }

    /// Of overlapping values, the leftmost and then the longest is replaced.
    pub fn replace_occurrences(&self, text: &str) -> String {
        let folded = fold_case(text);
        let mut matches: Vec<_> = self.matcher.find_overlapping_iter(&folded).collect();
        matches.sort_by_key(|found| (found.start(), std::cmp::Reverse(found.end())));
        let (mut result, mut copied) = (String::new(), 0);
        for found in matches {
            let Substitution { finding, surrogate } = &self.substitutions[found.pattern()];
            let (before, after) = (&folded[..found.start()], &folded[found.end()..]);
            let occurrence = &text[found.range()];
            if found.start() >= copied && is_occurrence(&finding.kind, before, occurrence, after) {
                result += &text[copied..found.start()];
                result += &match_case(&finding.kind, occurrence, surrogate);
                copied = found.end();
            }
        }
        result + &text[copied..]
    }
}

fn is_occurrence(kind: &Kind, before: &str, occurrence: &str, after: &str) -> bool {
    // Scripts without letter case are written without spaces, or attach particles to a name.
    let is_cased = |c: char| c.is_lowercase() || c.is_uppercase();
    let continues = |edge: Option<char>, neighbor: Option<char>| {
        edge.zip(neighbor)
            .is_some_and(|(a, b)| is_cased(a) && is_cased(b) || a.is_numeric() && b.is_numeric())
    };
    if !matches!(kind, Kind::Custom(_))
        && (continues(occurrence.chars().next(), before.chars().next_back())
            || continues(occurrence.chars().next_back(), after.chars().next()))
    {
        return false;
    }
    if !kind.is_name() {
        return true;
    }
    let word = occurrence.to_lowercase();
    if matches!(classify_word(&word), WordClass::GivenName | WordClass::Unknown) {
        return true;
    }
    let before = before.trim_end_matches([' ', ',']);
    let mut earlier_words = before.rsplit(|c: char| !c.is_alphabetic());
    let [previous, second_previous] = [(); 2].map(|()| earlier_words.next().unwrap_or_default());
    let is_capitalized = occurrence != word && occurrence != occurrence.to_uppercase();
    let next = after.strip_prefix(' ').and_then(|rest| rest.split(' ').next()).unwrap_or_default();
    match () {
        () if after.starts_with("'t") || after.starts_with("’t") => false,
        () if is_capitalized && !previous.is_empty() => true,
        () if is_listed(AUXILIARIES, &word) => {
            is_listed(NAME_CONTEXT, previous)
                || previous.is_empty() && (next.is_empty() || is_listed(PERSON_PREDICATES, next))
        }
        // As in "your latest bill".
        () if is_listed("my your", second_previous) && !is_listed(NAME_CONTEXT, previous) => false,
        () => !is_listed(ORDINARY_CONTEXT, previous),
    }
}

pub fn match_case(kind: &Kind, occurrence: &str, surrogate: &str) -> String {
    let capitalize = |word: &str| {
        let mut characters = word.chars();
        characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
    };
    match (occurrence.contains(char::is_uppercase), occurrence.contains(char::is_lowercase)) {
        (true, false) => surrogate.to_uppercase(),
        (false, true) => surrogate.to_lowercase(),
        (true, true) if kind.is_name() || matches!(kind, Kind::Address | Kind::BirthDate) => {
            surrogate.split(' ').map(capitalize).collect::<Vec<String>>().join(" ")
        }
        _ => surrogate.to_owned(),
    }
}
