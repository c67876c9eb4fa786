//! A plausible replacement for a personal value, of the same kind and format.

use std::sync::LazyLock;

use rand::Rng;
use rand::seq::{IndexedRandom, IteratorRandom};
use regex::{Captures, Regex};

use super::kind::{Finding, Kind};
use super::patterns::MONTHS;
use super::vocabulary::{SURROGATE_FAMILY_NAMES, SURROGATE_GIVEN_NAMES, get_gender};
use crate::text::compile_pattern;

/// The last digits of a telephone number, which are the same with any prefix.
pub const SUBSCRIBER_DIGITS: usize = 9;
const PASSWORD_WORDS: &str = "acorn basil cobalt falcon harbor indigo juniper lantern marble nutmeg otter pebble quartz saffron walnut";
const CONDITIONS: &str =
    "anemia arthritis asthma eczema gout insomnia migraine psoriasis tinnitus vertigo";
const STREET_NAMES: &str = "alder aspen beacon birch canal chapel granite hawthorn linden meadow orchard poplar quarry spruce sycamore";

/// In lower case, apart from the letters of a code.
pub fn generate_surrogate(Finding { kind, value }: &Finding, rng: &mut impl Rng) -> String {
    let is_word = value.chars().all(char::is_alphabetic);
    match kind {
        Kind::GivenName => pick_given_name(get_gender(&value.to_lowercase()), rng).into(),
        Kind::FamilyName => pick_family_name(rng).into(),
        Kind::Email => {
            format!("{}{}@example.com", pick_family_name(rng), rng.random_range(10..100))
        }
        Kind::Link => format!("https://example.com/{}", randomize_characters("abc123", rng)),
        Kind::Username => format!("{}{}", pick_family_name(rng), rng.random_range(10..100)),
        Kind::Secret if is_word => pick_word(PASSWORD_WORDS, rng).into(),
        Kind::Health => pick_word(CONDITIONS, rng).into(),
        Kind::Address => {
            let suffix =
                value.rsplit(' ').next().filter(|word| word.chars().all(char::is_alphabetic));
            let (number, street) = (rng.random_range(2..200), pick_word(STREET_NAMES, rng));
            let suffix = suffix.filter(|_| value.split(' ').count() <= 5).unwrap_or("street");
            format!("{number} {street} {}", suffix.to_lowercase())
        }
        Kind::BirthDate => randomize_date(value, rng),
        Kind::Phone => replace_digits(value, &generate_phone_digits(value, rng)),
        Kind::Card => replace_digits(value, &generate_card_digits(value, rng)),
        // A bot may check a prefix such as ORD-, which identifies nobody.
        Kind::Code | Kind::Custom(_) if let Some((prefix, rest)) = split_code_prefix(value) => {
            prefix.to_owned() + &randomize_characters(rest, rng)
        }
        Kind::Secret | Kind::Number | Kind::Code | Kind::Custom(_) => {
            randomize_characters(value, rng)
        }
    }
}

fn split_code_prefix(value: &str) -> Option<(&str, &str)> {
    let (prefix, rest) = value.split_at(value.find(['-', '_', '#'])? + 1);
    let is_label = prefix.len() <= 5 && !prefix.contains(char::is_numeric);
    (is_label && rest.contains(char::is_numeric)).then_some((prefix, rest))
}

fn pick_word(list: &'static str, rng: &mut impl Rng) -> &'static str {
    list.split([' ', '|']).choose(rng).unwrap_or_default()
}

fn pick_given_name(gender: Option<&str>, rng: &mut impl Rng) -> &'static str {
    let names = SURROGATE_GIVEN_NAMES.iter();
    let names = names.filter(|[_, own]| gender.is_none_or(|gender| gender == *own));
    names.choose(rng).map_or("", |[name, _]| name)
}

fn pick_family_name(rng: &mut impl Rng) -> &'static str {
    SURROGATE_FAMILY_NAMES.choose(rng).copied().unwrap_or_default()
}

/// A digit for each digit and a letter of the same case for each letter.
fn randomize_characters(value: &str, rng: &mut impl Rng) -> String {
    let randomize = |(index, character): (usize, char)| match character {
        _ if character.is_numeric() => rng.random_range(if index == 0 { '1' } else { '0' }..='9'),
        _ if character.is_uppercase() => rng.random_range('A'..='Z'),
        _ if character.is_alphabetic() => rng.random_range('a'..='z'),
        _ => character,
    };
    value.chars().enumerate().map(randomize).collect()
}

pub fn extract_digits(value: &str) -> Vec<u32> {
    value.chars().filter(|c| c.is_numeric()).map(|c| c.to_digit(10).unwrap_or(0)).collect()
}

fn replace_digits(value: &str, digits: &[u32]) -> String {
    let mut digits = digits.iter().filter_map(|&digit| char::from_digit(digit, 10));
    value.chars().map(|c| if c.is_numeric() { digits.next().unwrap_or(c) } else { c }).collect()
}

/// Keeps any trunk or country prefix. The exchange is 555, which in North America reaches no
/// subscriber.
fn generate_phone_digits(value: &str, rng: &mut impl Rng) -> Vec<u32> {
    let mut digits = extract_digits(value);
    digits
        .iter_mut()
        .skip(1)
        .rev()
        .take(SUBSCRIBER_DIGITS)
        .for_each(|digit| *digit = rng.random_range(0..10));
    digits.iter_mut().rev().skip(4).take(3).for_each(|digit| *digit = 5);
    digits
}

/// Keeps the first digit, which names the network, and passes the Luhn check.
fn generate_card_digits(value: &str, rng: &mut impl Rng) -> Vec<u32> {
    let mut digits = extract_digits(value);
    digits.pop();
    digits.iter_mut().skip(1).for_each(|digit| *digit = rng.random_range(0..10));
    let weigh = |(index, &digit): (usize, &u32)| match index % 2 {
        0 => 2 * digit % 10 + 2 * digit / 10,
        _ => digit,
    };
    let sum: u32 = digits.iter().rev().enumerate().map(weigh).sum();
    digits.push((10 - sum % 10) % 10);
    digits
}

/// Days and months are drawn from 1 to 12, which is valid in either order.
fn randomize_date(value: &str, rng: &mut impl Rng) -> String {
    static PART: LazyLock<Regex> = LazyLock::new(|| {
        compile_pattern(&format!(
            r"(?i)(?<year>\d{{4}})|(?<month>(?:{MONTHS})\w*)|\d+(?<ordinal>st|nd|rd|th)?"
        ))
    });
    let randomize = |part: &Captures| match () {
        () if part.name("year").is_some() => rng.random_range(1950..2001).to_string(),
        () if part.name("month").is_some() => pick_word("march april june july", rng).into(),
        () if part.name("ordinal").is_some() => format!("{}th", rng.random_range(4..=20)),
        () => format!("{:01$}", rng.random_range(1..=12), part[0].len()),
    };
    PART.replace_all(value, randomize).into()
}
