//! Finding personal values that have a recognisable format or a cue.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::kind::{Finding, Kind};
use super::vocabulary::{WordClass, classify_word, is_listed};
use crate::text::compile_pattern;

pub const MONTHS: &str = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec";
/// After "my password is", these describe the password and are not its value.
const SECRET_PREDICATES: &str = "a also an at bad be blank broken case correct fine gone in incorrect invalid it just long lost my no not now ok okay on right same sent short still sure thanks that the to too very weak what where why wrong yes your";
/// Between a number and a word such as "drive", these show that it is no address.
const NON_STREET_WORDS: &str = "a am and at by day days down for from gb hour hours in is mile miles minute minutes more my of on or per pm tb the this to up year years";

const AMBIGUOUS_STREET_TYPES: &str = "close place row walk way";

/// Never personal, although it has many digits.
static AMOUNT: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(r"(?i)\b\d[\d,.]* (?:dollars|usd|euros?|eur|pounds|gbp|points|credits|miles)\b")
});

/// A pattern, of which the group `value` or else the whole match is personal.
pub struct Rule {
    pub kind: Kind,
    pub pattern: Regex,
    /// Rejects a value that has the format but is not personal.
    pub accepts: fn(&str) -> bool,
    /// If present, the text or the previous turn must match it.
    pub context: Option<Regex>,
}

fn is_secret(value: &str) -> bool {
    let word = value.to_lowercase();
    let is_participle = classify_word(&word) == WordClass::Known
        && (word.ends_with("ing") || word.ends_with("ed") || word.ends_with("ly"));
    !is_participle && !is_listed(SECRET_PREDICATES, &word) && !word.contains("n't")
}

/// For a cue that ordinary words also follow, as in "reset my password to log in".
fn is_unusual_secret(value: &str) -> bool {
    classify_word(&value.to_lowercase()) != WordClass::Known
}

fn is_address(value: &str) -> bool {
    let words: Vec<_> = value.split(' ').collect();
    // As in "2 tickets front row".
    let is_quantity =
        is_listed(AMBIGUOUS_STREET_TYPES, words[words.len() - 1]) && words[1].ends_with('s');
    !is_quantity && !words.iter().any(|word| is_listed(NON_STREET_WORDS, &word.to_lowercase()))
}

/// False for a year and for a round quantity.
fn is_identifying_number(value: &str) -> bool {
    let is_plain = |number: u32| (1900..2100).contains(&number) || number.is_multiple_of(100);
    !(value.len() == 4 && value.parse().is_ok_and(is_plain))
}

fn is_phone_number(value: &str) -> bool {
    static DATES_OR_AMOUNT: LazyLock<Regex> = LazyLock::new(|| {
        compile_pattern(
            r"^(?:(?:19|20)\d\d(?:[-./]\d\d?[-./]\d\d?(?: \d\d)?| ?- ?(?:19|20)\d\d)|\d\d?[-./]\d\d?[-./](?:19|20)\d\d|\d+\.\d\d)$",
        )
    });
    !DATES_OR_AMOUNT.is_match(value)
        && (value.len() >= 10 || !value.bytes().all(|b| b.is_ascii_digit()))
}

fn is_code(value: &str) -> bool {
    static QUANTITY: LazyLock<Regex> = LazyLock::new(|| {
        compile_pattern(
            r"(?i)^(?:\d+(?:st|nd|rd|th)?-)?\d+-?(?:[ap]m|st|nd|rd|th|s|k|p|[kmgt]b|[kcm]m|kg|lbs?|hrs?|mins?|\p{L}{4,}(?:-\p{L}+)*)$",
        )
    });
    let digit_count = value.chars().filter(char::is_ascii_digit).count();
    let least_digits = if value.contains('-') { 3 } else { 2 };
    value.len() >= 5
        && digit_count >= least_digits
        && value.contains(char::is_alphabetic)
        && !QUANTITY.is_match(value)
}

/// An earlier rule takes precedence over the later ones.
static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let create = |kind, pattern: &str, accepts, context: Option<&str>| Rule {
        kind,
        pattern: compile_pattern(pattern),
        accepts,
        context: context.map(compile_pattern),
    };
    let any: fn(&str) -> bool = |_| true;
    let token = r#"["'“]?(?<value>[^\s"'“”]*[^\s"'“”.,?;)])"#;
    let verb =
        r#"(?:(?: (?:for|on) (?:my|the|this) \w+)? (?:is|was)(?: now)?:? |['’]s |["']? ?[:=] ?)"#;
    let answer =
        format!(r"(?i)^\s*(?:(?:sure|yes|yeah|ok|okay)[,.]? )?(?:it['’]?s |it is )?{token}\W*$");
    let question = r"(?i)\b(?:what|enter|confirm|provide|give|tell|need|have)\b[^.?!]*";
    let usernames = r"(?i)\b(?:user ?name|user id|login)\b";
    let passwords = r"(?i)\b(?:pass(?:word|code|phrase)|pwd?|maiden name|security answer)\b";
    let codes = r"(?i)\b(?:pin|cv[vc]2?|otp|(?:security|verification|access) code)\b";
    let date = format!(
        r"(?i)\b(?:\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|(?:\d\d?\w{{0,2}} (?:of )?(?:{MONTHS})\w*|(?:{MONTHS})\w*\.? \d\d?\w{{0,2}})(?:,? \d{{4}})?)\b"
    );
    vec![
        create(Kind::Email, r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+", any, None),
        create(Kind::Link, r#"(?i)\b(?:https?://|www\.)[^\s<>"]*[^\s<>".,!?)]"#, any, None),
        create(Kind::Username, r"\B@(?<value>\w{2,})", any, None),
        create(Kind::Username, &format!("{usernames}{verb}{token}"), is_secret, None),
        create(Kind::Secret, &format!("{passwords}{verb}{token}"), is_secret, None),
        create(Kind::Secret, &format!("{passwords} to {token}"), is_unusual_secret, None),
        create(Kind::Secret, &format!(r"{passwords} (?<value>\S*\d\w*)"), any, None),
        create(Kind::Secret, &format!(r"{codes}\D{{0,30}}\b(?<value>\d{{3,8}})\b"), any, None),
        create(
            Kind::Secret,
            r"(?i)\bexp\w*\.?:? (?<value>\d\d?/\d{2,4}(?: \d{3,4})?)(?:[^/\d]|$)",
            any,
            None,
        ),
        create(
            Kind::Secret,
            &answer,
            is_secret,
            Some(&format!("{question}(?:{passwords}|{codes})")),
        ),
        create(Kind::Username, &answer, is_secret, Some(&format!("{question}{usernames}"))),
        create(
            Kind::Number,
            r"(?i)\b(?:ending|ends|last (?:four|4))\D{0,12}\b(?<value>\d{4})\b",
            any,
            None,
        ),
        create(
            Kind::BirthDate,
            &date,
            any,
            Some(r"(?i)\b(?:born|birth(?:date)?|my birthday|d\.?o\.?b)\b"),
        ),
        create(
            Kind::Address,
            r"(?i)\b\d+\p{L}?,? (?:[\p{L}'’]+ |\p{L}{1,2}\. |\d+(?:st|nd|rd|th) ){1,3}(?:street|st|road|rd|avenue|ave|lane|ln|drive|dr|boulevard|blvd|way|court|ct|place|terrace|close|crescent|gardens|grove|square|circle|parkway|highway|mews|row|hill|trail|walk)\b",
            is_address,
            None,
        ),
        create(
            Kind::Code,
            r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){3,7}(?: ?[A-Z0-9]{1,3})?\b",
            any,
            None,
        ),
        create(
            Kind::Code,
            r"(?i)\b(?:[a-z]{1,2}\d[a-z\d]? \d[a-z]{2}|[a-z]\d[a-z] \d[a-z]\d)\b",
            any,
            None,
        ),
        create(Kind::Code, r"\b[\p{L}\d]+(?:-[\p{L}\d]+)*\b", is_code, None),
        create(Kind::Card, r"\b\d{4}(?:[ -]?\d){9,15}\b", any, None),
        create(Kind::Phone, r"(?:\+|\(|\b)\d(?:[ ./()–-]{0,2}\d){6,}\b", is_phone_number, None),
        create(Kind::Number, r"(?:^|[^\w$£€])(?<value>\d{4,})\b", is_identifying_number, None),
    ]
});

/// A filler that keeps the byte offsets of the text, and that no rule matches across.
fn create_filler(length: usize) -> String {
    "\0".repeat(length)
}

fn get_value_range(captures: &Captures) -> Range<usize> {
    captures.name("value").unwrap_or_else(|| captures.get_match()).range()
}

/// The values in `text`, and `text` with those values blanked out.
pub fn find_formatted_values(
    text: &str,
    previous_turn: &str,
    custom_rules: &[Rule],
) -> (Vec<Finding>, String) {
    let (mut findings, mut remainder) = (
        Vec::new(),
        AMOUNT.replace_all(text, |amount: &Captures| create_filler(amount[0].len())).into_owned(),
    );
    for Rule { kind, pattern, accepts, context } in custom_rules.iter().chain(&*RULES) {
        if context.as_ref().is_some_and(|cue| !cue.is_match(previous_turn) && !cue.is_match(text)) {
            continue;
        }
        let mut ranges: Vec<_> = match pattern.captures_len() {
            1 => pattern.find_iter(&remainder).map(|found| found.range()).collect(),
            _ => pattern.captures_iter(&remainder).map(|c| get_value_range(&c)).collect(),
        };
        ranges.retain(|range| {
            let value = &remainder[range.clone()];
            value.contains(char::is_alphanumeric) && !value.contains('\0') && accepts(value)
        });
        for range in ranges {
            findings.push(Finding::new(kind.clone(), &text[range.clone()]));
            remainder.replace_range(range.clone(), &create_filler(range.len()));
        }
    }
    (findings, remainder)
}
