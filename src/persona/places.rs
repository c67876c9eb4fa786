//! The place in which a sentence says that its persona lives, works or studies.

use std::ops::Range;
use std::sync::LazyLock;

use foldhash::HashMap;
use regex::Regex;

use super::compile_word_pattern;
use super::wording::add_article;
use crate::text::{compile_pattern, parse_asset_rows};

const PLACES: &str = include_str!("../../assets/personas/places.tsv");

pub struct Place {
    pub country: &'static str,
    pub is_city: bool,
    /// Whether it names the country of an employer, as in "the US Army".
    is_employer: bool,
    /// In the text. It includes a larger place that follows, as in "Austin, Texas".
    range: Range<usize>,
}

/// Each lower-case name, with its country and whether it is a city.
static NAMES: LazyLock<HashMap<String, (&str, bool)>> = LazyLock::new(|| {
    let names = parse_asset_rows(PLACES).flat_map(|[country, cities, regions]| {
        let regions = regions.split_terminator('|').chain([country]).map(|name| (name, false));
        let names = regions.chain(cities.split('|').map(|name| (name, true)));
        names.map(move |(name, is_city)| (name.to_lowercase(), (country, is_city)))
    });
    names.collect()
});
static LOCATION: LazyLock<Regex> = LazyLock::new(|| {
    let mut names: Vec<_> = NAMES.keys().map(|name| regex::escape(name)).collect();
    // An alternation prefers its first match, so "mexico city" must precede "mexico".
    names.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
    let names = names.join("|");
    compile_pattern(&format!(
        r"(?i)(?-u:\b)(?:in|at|on|near|outside|moved to|(?:university|suburbs?|outside) of) (?:downtown |rural )?((?:the )?({names})(?: ?, (?:near )?(?:{names}))?)(?:\W|$)"
    ))
});
static PUBLIC_EMPLOYER: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"(?i-u)\b(?:for|by|in|at) the ([a-z.]+(?: [a-z]+)?) (?:postal service|post office|government|army|navy|air force|military|coast guard)\b",
    )
});
static PRESENT_ACTIVITY: LazyLock<Regex> = LazyLock::new(|| {
    compile_word_pattern(
        r"^(now )?(i|we) (\w+ )?(am|are|lives?|resides?|works?|teach(es)?|stud(y|ies)|owns?|runs? (an?|the|my)|(go|goes) to|attends?|moved|have a job) .*(in|at|on|near|outside|to|of|for|by)",
    )
});
static ELSEWHERE: LazyLock<Regex> = LazyLock::new(|| {
    compile_word_pattern(
        r"not|never|was|born|grew|once|used|want\w*|would|will|dream\w*|hop\w+|interested|visit\w*|vacation\w*|holiday\w*|trips?|travel\w*|who",
    )
});

/// `normalized` is [`super::grammar::GrammaticalPerson::normalize_text`] of `text`. A birthplace or a journey is not found,
/// because it fits any country of residence.
pub fn find_location(text: &str, normalized: &str) -> Option<Place> {
    if !PRESENT_ACTIVITY.is_match(normalized) || ELSEWHERE.is_match(normalized) {
        return None;
    }
    let Some(captures) = LOCATION.captures(text) else { return find_employer(text) };
    let &(country, is_city) = NAMES.get(&captures[2].to_lowercase())?;
    Some(Place { country, is_city, is_employer: false, range: captures.get(1)?.range() })
}

fn find_employer(text: &str) -> Option<Place> {
    let name = PUBLIC_EMPLOYER.captures(text)?.get(1)?;
    let country = match &*name.as_str().replace('.', "").to_lowercase() {
        // Among the other names it would match the pronoun.
        "us" => find_country("United States"),
        other => find_country(other),
    };
    Some(Place { country: country?, is_city: false, is_employer: true, range: name.range() })
}

/// The name that the built-in tables have for a country, if they know it.
pub fn find_country(name: &str) -> Option<&'static str> {
    let name = name.to_lowercase();
    NAMES.get(&name).or_else(|| NAMES.get(&format!("the {name}"))).map(|&(country, _)| country)
}

impl Place {
    /// `text` with `country` as this place, or with one of its cities if this place is a city. An
    /// employer becomes "national".
    pub fn replace_locations(&self, text: &str, country: &str) -> String {
        let known_country = find_country(country);
        let row = parse_asset_rows(PLACES).find(|[name, _]| Some(*name) == known_country);
        let city = row.and_then(|[_, cities]| cities.split('|').next()).filter(|_| self.is_city);
        let name = match city {
            _ if self.is_employer => "national".into(),
            city => city.map_or_else(|| add_article(country), String::from),
        };
        let is_lower_case = !text[self.range.clone()].contains(char::is_uppercase);
        let mut text = text.to_owned();
        text.replace_range(
            self.range.clone(),
            &if is_lower_case { name.to_lowercase() } else { name },
        );
        text
    }
}
