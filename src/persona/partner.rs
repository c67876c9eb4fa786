//! The gender of a persona's partner, which implies the persona's sexuality.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::compile_word_pattern;
use super::grammar::{Gender, GrammaticalPerson, replace_pronouns};

/// Female and male.
const PARTNER_NOUNS: [[&str; 2]; 4] =
    [["wife", "husband"], ["girlfriend", "boyfriend"], ["fiancee", "fiance"], ["woman", "man"]];

static PARTNER: LazyLock<Regex> = LazyLock::new(|| {
    compile_word_pattern(
        r"(?:my|every|(?:have|had|got|want|wants|and|with|for) an?) (?:\w+ )?(wife|husband|girlfriend|boyfriend|fiancee|fiance)|(?:married(?: to)?|engaged to|dating|in love with) an? (?:\w+ )?(woman|man)",
    )
});

/// The two forms of the noun for a partner in a normalized sentence, and the gender of the one used.
fn find_noun(normalized: &str) -> Option<([&'static str; 2], Gender)> {
    let captures = PARTNER.captures(normalized)?;
    let noun = captures.get(1).or(captures.get(2))?.as_str();
    let forms = PARTNER_NOUNS.into_iter().find(|forms| forms.contains(&noun))?;
    Some((forms, if noun == forms[0] { Gender::Female } else { Gender::Male }))
}

pub fn find_partner_gender(normalized: &str) -> Option<Gender> {
    find_noun(normalized).map(|(_, gender)| gender)
}

/// The sentence with its partner, if it has one, changed to the opposite gender.
pub fn swap_partner_gender(text: &str, person: GrammaticalPerson) -> String {
    static WORD: LazyLock<Regex> = LazyLock::new(|| compile_word_pattern("(?i-u)[a-z]+"));
    let Some((forms, from)) = find_noun(&person.normalize_text(text)) else {
        return text.to_owned();
    };
    let (noun, to) = (forms[from as usize], from.get_opposite());
    let text = WORD.replace_all(text, |word: &Captures| {
        if word[0].eq_ignore_ascii_case(noun) { forms[to as usize] } else { &word[0] }.to_owned()
    });
    // In the third person, the pronouns are the persona's.
    if person == GrammaticalPerson::First {
        replace_pronouns(&text, from, to)
    } else {
        text.into_owned()
    }
}
