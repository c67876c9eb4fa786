//! What sentences commit their persona to: an age, a gender, a place, a religion, a diet and so on.

use std::sync::LazyLock;

use regex::Regex;

use super::compile_word_pattern;
use super::demographics::DemographicConstraints;
use super::grammar::GrammaticalPerson;
use super::places::find_location;
use crate::text::parse_asset_rows;

const ADVERBS: &str = "(?:(?:also|still|currently|really|just|now|only|usually|often|always) )*";

struct Cue {
    attribute: &'static str,
    values: &'static str,
    pattern: Regex,
}

static CUES: LazyLock<Vec<Cue>> = LazyLock::new(|| {
    let rows = parse_asset_rows(include_str!("../../assets/personas/fact_cues.tsv"));
    let subject = format!("(?:i|we) {ADVERBS}");
    let copula = format!(
        r"(?:{subject}(?:am|works? as) {ADVERBS}(?:(?:an?|the) (?:\w+ ){{0,2}}|(?:very|\w+ly) )?|^as an? )"
    );
    let cues = rows.map(|[attribute, values, pattern]| {
        let pattern =
            compile_word_pattern(&pattern.replace("{am}", &copula).replace("{i}", &subject));
        Cue { attribute, values, pattern }
    });
    cues.collect()
});
/// Before a cue, these make it a wish or a memory and not a fact.
static HYPOTHETICAL: LazyLock<Regex> = LazyLock::new(|| {
    compile_word_pattern("if|wish|wishes|hope|hopes|dream|dreams|pretend|someday|used to|was")
});

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Facts {
    pub demographics: DemographicConstraints,
    /// Attributes with the values that they can have, separated by `|`.
    values: Vec<(&'static str, &'static str)>,
}

impl Facts {
    pub const NONE: Self = Self { demographics: DemographicConstraints::NONE, values: Vec::new() };

    /// `normalized` is [`GrammaticalPerson::normalize_text`] of `text`.
    pub fn from_text(text: &str, normalized: &str, person: GrammaticalPerson) -> Self {
        let mut facts = Self {
            demographics: DemographicConstraints::from_normalized(text, normalized, person),
            ..Self::NONE
        };
        for Cue { attribute, values, pattern } in &*CUES {
            if facts.get_values(attribute).is_none()
                && let Some(cue) = pattern.find(normalized)
                && !HYPOTHETICAL.is_match(&normalized[..cue.start()])
            {
                facts.values.push((attribute, values));
            }
        }
        if let Some(place) = find_location(text, normalized) {
            facts.values.push(("country", place.country));
            if place.is_city && facts.get_values("area").is_none() {
                facts.values.push(("area", "urban"));
            }
        }
        facts
    }

    pub fn get_values(&self, attribute: &str) -> Option<&'static str> {
        self.values.iter().find(|(name, _)| *name == attribute).map(|&(_, values)| values)
    }

    pub fn agrees_on(&self, other: &Self, attribute: &str) -> bool {
        let pair = self.get_values(attribute).zip(other.get_values(attribute));
        pair.is_none_or(|(a, b)| a.split('|').any(|value| b.split('|').any(|it| it == value)))
    }

    /// An attribute on which the two cannot both be true.
    pub fn find_conflict(&self, other: &Self) -> Option<&'static str> {
        if !self.demographics.agrees_on_age(other.demographics) {
            return Some("age");
        }
        if !self.demographics.agrees_on_gender(other.demographics) {
            return Some("gender");
        }
        self.values.iter().map(|&(name, _)| name).find(|name| !self.agrees_on(other, name))
    }

    /// Both together, with only these attributes besides age and gender. Where they disagree,
    /// `self` is kept.
    pub fn merge_attributes(self, other: &Self, attributes: &[&'static str]) -> Self {
        let values = attributes.iter().filter_map(|&name| {
            let values = [self.get_values(name), other.get_values(name)].into_iter().flatten();
            Some((name, values.min_by_key(|values| values.matches('|').count())?))
        });
        Self {
            demographics: self.demographics.intersect(other.demographics),
            values: values.collect(),
        }
    }
}
