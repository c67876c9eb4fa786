//! Whether a persona says "I" or is called "she", and its sentences in one plain form for matching.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::compile_word_pattern;
use crate::text::tokenizer::fold_text;

const UNITS: &[&str] = &[
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
    "sixteen",
    "seventeen",
    "eighteen",
    "nineteen",
];
const ORDINALS: &[&str] = &[
    "first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth",
    "eleventh", "twelfth",
];
const TENS: &[&str] =
    &["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"];
/// Female, male and neutral. A male form that is also the neutral one implies no gender.
const NOUNS: [[&str; 3]; 24] = [
    ["woman", "man", "person"],
    ["female", "male", "person"],
    ["girl", "boy", "kid"],
    ["gal", "guy", "person"],
    ["lady", "gentleman", "person"],
    ["mother", "father", "parent"],
    ["mom", "dad", "parent"],
    ["mum", "dad", "parent"],
    ["wife", "husband", "spouse"],
    ["housewife", "househusband", "homemaker"],
    ["grandmother", "grandfather", "grandparent"],
    ["grandma", "grandpa", "grandparent"],
    ["daughter", "son", "child"],
    ["sister", "brother", "sibling"],
    ["aunt", "uncle", "relative"],
    ["widow", "widower", "widowed person"],
    ["waitress", "waiter", "server"],
    ["actress", "actor", "actor"],
    ["ballerina", "dancer", "dancer"],
    ["hostess", "host", "host"],
    ["stewardess", "steward", "steward"],
    ["saleswoman", "salesman", "salesperson"],
    ["businesswoman", "businessman", "businessperson"],
    ["policewoman", "policeman", "police officer"],
];
/// Words that no noun phrase continues with.
const AFTER_NOUN: &str = "a|an|the|and|but|or|of|to|with|who|from|in|at|on|for|by|as|that|when|\
                          about|how|so|i|she|he|living|working|named|since|last";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gender {
    Female,
    Male,
    Other,
}

impl Gender {
    pub fn from_name(name: &str) -> Self {
        match name.to_lowercase().as_str() {
            "female" | "f" | "woman" | "women" => Self::Female,
            "male" | "m" | "man" | "men" => Self::Male,
            _ => Self::Other,
        }
    }

    pub fn get_name(self) -> Option<&'static str> {
        [Some("female"), Some("male"), None][self as usize]
    }

    pub fn get_opposite(self) -> Self {
        [Self::Male, Self::Female, Self::Other][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GrammaticalPerson {
    First,
    Third,
}

static FIRST_PERSON: LazyLock<Regex> =
    LazyLock::new(|| compile_word_pattern("(?i-u)i|im|my|me|we|our"));
static PRONOUN: LazyLock<Regex> =
    LazyLock::new(|| compile_word_pattern("(?i-u)(she|her|hers|herself)|he|him|his|himself"));
/// A gendered noun for the speaker, in a plain sentence.
static OWN_NOUN: LazyLock<Regex> = LazyLock::new(|| {
    let nouns: Vec<_> = NOUNS
        .iter()
        .flat_map(|[female, male, neutral]| {
            [female, male].into_iter().filter(move |it| *it != neutral)
        })
        .copied()
        .collect();
    compile_word_pattern(&format!(
        r"(?:i am|i was|i have been|i became|(?:i (?:\w+ ){{1,4}}|my \w+ is )to (?:be|become)|as|being|becoming|^) ?(?:also |now |just )?(?:an?|the) ((?:\w+ ){{0,5}}?)({})(?: (?:{AFTER_NOUN})|$)|i am (?:\d+ and )?(female|male)",
        nouns.join("|")
    ))
});

impl GrammaticalPerson {
    pub fn from_sentences<'a>(sentences: impl IntoIterator<Item = &'a str>) -> Self {
        let (mut first, mut third) = (0, 0);
        for text in sentences {
            if FIRST_PERSON.is_match(text) {
                first += 1;
            } else if PRONOUN.is_match(text)
                || text.starts_with("They ")
                || find_name(text).is_some()
            {
                third += 1;
            }
        }
        if third > first { Self::Third } else { Self::First }
    }

    /// In "My mom is a nurse. She works nights", "she" is not the persona.
    fn refers_to_persona(self, text: &str) -> bool {
        self == Self::Third && !FIRST_PERSON.is_match(text)
    }

    /// Lower-case words, in the first person, with contractions spelled out and numbers in digits.
    pub fn normalize_text(self, text: &str) -> String {
        let named = find_name(text).map(|name| text.replacen(name, "I", 1));
        let is_third = self.refers_to_persona(text);
        let folded = fold_text(named.as_deref().unwrap_or(text));
        let mut normalized: Vec<String> = Vec::new();
        for word in folded.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
            let before = normalized.last().map_or("", String::as_str);
            let word = match (before, word) {
                ("i", "m" | "s" | "is" | "are" | "re") => "am".into(),
                ("i", "ve" | "has") => "have".into(),
                (_, "im") => "i am".into(),
                (_, "she" | "he" | "they") if is_third => "i".into(),
                (_, "her" | "his" | "their") if is_third => "my".into(),
                (_, "t") | (_, "not") if before == "can" => {
                    normalized.pop();
                    "cannot".into()
                }
                (_, "grade") if let Some(index) = find_index(ORDINALS, before) => {
                    normalized.pop();
                    format!("{}th grade", index + 1)
                }
                ("don" | "doesn", "t") => {
                    normalized.pop();
                    "do not".into()
                }
                _ => match (before.parse::<usize>(), parse_number(word)) {
                    (Ok(tens @ 20..=90), Some(unit @ ..10)) if tens % 10 == 0 => {
                        normalized.pop();
                        (tens + unit).to_string()
                    }
                    (_, Some(number)) => number.to_string(),
                    _ => (word
                        .strip_suffix("ies")
                        .and_then(|stem| parse_number(&format!("{stem}y"))))
                    .map_or_else(|| word.into(), |tens| format!("{tens}s")),
                },
            };
            normalized.push(word);
        }
        normalized.join(" ")
    }

    /// The gender that a sentence gives its persona.
    pub fn find_gender(self, text: &str, normalized: &str) -> Option<Gender> {
        let is_female = match find_own_noun(normalized) {
            Some(noun) => NOUNS.iter().any(|forms| forms[0] == noun),
            None => {
                PRONOUN.captures(text).filter(|_| self.refers_to_persona(text))?.get(1).is_some()
            }
        };
        Some(if is_female { Gender::Female } else { Gender::Male })
    }

    /// The sentence with the persona's own pronouns and nouns changed to another gender's.
    pub fn convert_gender(self, text: &str, to: Gender) -> String {
        let normalized = self.normalize_text(text);
        match self.find_gender(text, &normalized).filter(|&from| from != to) {
            Some(from) => replace_gendered_words(
                text,
                find_own_noun(&normalized),
                self.refers_to_persona(text).then_some(from),
                to,
            ),
            None => text.to_owned(),
        }
    }
}

pub fn replace_pronouns(text: &str, from: Gender, to: Gender) -> String {
    replace_gendered_words(text, None, Some(from), to)
}

/// Changes `noun`, and the pronouns of `pronoun_gender`, to their forms for `to`.
fn replace_gendered_words(
    text: &str,
    noun: Option<&str>,
    pronoun_gender: Option<Gender>,
    to: Gender,
) -> String {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        compile_word_pattern(
            r"(?i-u)(she|he)('s|(?: [a-z]+ly| also| now| still| often)? [a-z]+)?|[a-z]+",
        )
    });
    static ENDS_PHRASE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!(r"^(?:[^ ]|$| (?:{AFTER_NOUN})\b)")).expect("valid"));
    let reworded = WORD.replace_all(text, |captures: &Captures| {
        let word = captures.get(1).unwrap_or(captures.get_match());
        let (lower, rest) =
            (word.as_str().to_lowercase(), captures.get(2).map_or("", |m| m.as_str()));
        let is_object = ENDS_PHRASE.is_match(&text[word.end()..]);
        let forms = match (pronoun_gender.unwrap_or(Gender::Other), lower.as_str()) {
            _ if noun == Some(&lower) => NOUNS.into_iter().find(|forms| forms.contains(&&*lower)),
            (Gender::Female, "she") | (Gender::Male, "he") => Some(["she", "he", "they"]),
            (Gender::Female, "her") if is_object => Some(["her", "him", "them"]),
            (Gender::Male, "him") => Some(["her", "him", "them"]),
            (Gender::Female, "her") | (Gender::Male, "his") => Some(["her", "his", "their"]),
            (Gender::Female, "hers") => Some(["hers", "his", "theirs"]),
            (Gender::Female, "herself") | (Gender::Male, "himself") => {
                Some(["herself", "himself", "themselves"])
            }
            _ => None,
        };
        let Some(new) = forms.map(|forms| forms[to as usize]) else {
            return captures[0].to_owned();
        };
        let rest = if new == "they" { pluralize_verb(rest) } else { rest.to_owned() };
        let is_capital = word.as_str().starts_with(char::is_uppercase);
        (if is_capital { new[..1].to_uppercase() } else { new[..1].to_owned() }) + &new[1..] + &rest
    });
    reworded.into_owned()
}

/// The name that a sentence about the persona opens with, as in "Maria works as a nurse".
pub fn find_name(text: &str) -> Option<&str> {
    static NAMED: LazyLock<Regex> = LazyLock::new(|| {
        compile_word_pattern(
            r"^([A-Z][a-z]+(?: [A-Z][a-z]+)?) (?:(?:is|was|has been) (?:an?|\d+|born|retired)|has (?:worked|spent)|work(?:s|ed)|live[sd]|loves|likes|enjoys|grew up|retired|spent|served|studied|taught|teaches)",
        )
    });
    let name = NAMED.captures(text)?.get(1)?.as_str();
    let first = name.split(' ').next()?;
    let is_name = find_index(
        &["She", "He", "They", "It", "This", "That", "There", "The", "Her", "His", "Their"],
        first,
    )
    .is_none();
    (is_name && !FIRST_PERSON.is_match(text)).then_some(name)
}

fn find_own_noun(normalized: &str) -> Option<&str> {
    let captures = OWN_NOUN.captures(normalized)?;
    // In "I am a friend of the man", the noun is someone else.
    let mut between = captures.get(1).map_or("", |m| m.as_str()).split(' ');
    let is_own = !between.any(|word| ["of", "to", "with", "for", "my", "a", "the"].contains(&word));
    captures.get(2).or(captures.get(3)).filter(|_| is_own).map(|noun| noun.as_str())
}

fn find_index(list: &[&str], word: &str) -> Option<usize> {
    list.iter().position(|known| *known == word)
}

fn parse_number(word: &str) -> Option<usize> {
    find_index(UNITS, word)
        .map(|index| index + 1)
        .or_else(|| find_index(TENS, word).map(|index| index * 10 + 20))
}

/// What follows "she" or "he", ending in its verb, made to agree with "they".
fn pluralize_verb(rest: &str) -> String {
    let Some((before, verb)) = rest.rsplit_once(' ') else { return rest.replace("'s", "'re") };
    let verb = match verb {
        "is" => "are".into(),
        "was" => "were".into(),
        "has" => "have".into(),
        _ if verb.len() > 4 && verb.ends_with("ies") => verb.replace("ies", "y"),
        _ if ["ches", "shes", "sses", "xes", "oes"].iter().any(|end| verb.ends_with(end)) => {
            verb[..verb.len() - 2].into()
        }
        _ => verb.strip_suffix('s').filter(|_| verb != "always").unwrap_or(verb).to_owned(),
    };
    format!("{before} {verb}")
}

#[cfg(test)]
mod tests {
    use super::Gender::{Female, Male, Other};
    use super::*;

    #[test]
    fn gender_conversion_changes_only_references_to_the_persona() {
        for (text, to, expected) in [
            (
                "She taught herself law, and her town thanked her.",
                Male,
                "He taught himself law, and his town thanked him.",
            ),
            (
                "He teaches maths and his pupils like him.",
                Other,
                "They teach maths and their pupils like them.",
            ),
            (
                "I'm a single mother of two and my sister helps.",
                Male,
                "I'm a single father of two and my sister helps.",
            ),
            ("I worked as a waiter.", Female, "I worked as a waitress."),
            ("My mom says that she is proud.", Male, "My mom says that she is proud."),
            ("I am a huge Lady Gaga fan.", Male, "I am a huge Lady Gaga fan."),
        ] {
            assert_eq!(
                GrammaticalPerson::from_sentences([text]).convert_gender(text, to),
                expected
            );
        }
    }
}
