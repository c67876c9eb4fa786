//! What a survey says about a person.

use std::fmt::Display;
use std::ops::RangeInclusive;

use serde_json::{Map, Value};

use super::columns::{AFFECT, AGE, Field, GENDER};
use crate::import::table::{is_missing, is_non_answer, is_same_name, parse_number};
use crate::import::{Omissions, json};
use crate::store::corpus::Participant;

const AGES: RangeInclusive<f64> = 5.0..=120.0;
const AFFECTS: RangeInclusive<f64> = 1.0..=9.0;

/// Answers as they were given. Null is no answer.
#[derive(Default)]
pub struct SurveyAnswers {
    pub age: Value,
    pub gender: Value,
    pub affect: Value,
    pub others: Map<String, Value>,
}

impl SurveyAnswers {
    /// Finds the answers by their usual names, at the top or under `demographics`.
    pub fn from_fields(mut others: Map<String, Value>) -> Self {
        let key = |fields: &Map<String, Value>, field: Field| {
            field.iter().find_map(|name| fields.keys().find(|key| is_same_name(key, name))).cloned()
        };
        let [age, gender, affect] = [AGE, GENDER, AFFECT].map(|field| {
            let top = key(&others, field).and_then(|key| others.shift_remove(&key));
            let nested = others.get("demographics").and_then(Value::as_object);
            top.or_else(|| nested?.get(&key(nested?, field)?).cloned()).unwrap_or_default()
        });
        Self { age, gender, affect, others }
    }

    /// Adds the answers to what is known of `person`. An impossible one goes to `meta`.
    pub fn apply_to_participant(
        self,
        person: &mut Participant,
        omissions: &mut Omissions,
        location: impl Display,
    ) {
        let mut others = match person.meta.take() {
            Some(Value::Object(known)) => known.into_iter().chain(self.others).collect(),
            _ => self.others,
        };
        let mut within = |name: &str, answer: Value, range: RangeInclusive<f64>| {
            let text = json::convert_to_text(&answer).filter(|text| !is_missing(text))?;
            let number = text.trim().parse().ok().filter(|number| range.contains(number));
            if number.is_none() {
                let (low, high) = range.into_inner();
                let reason =
                    format!("values of {name} that are not from {low} to {high}, kept in meta");
                omissions.add_omission(&reason, format_args!("'{text}' in {location}"));
                others.insert(name.to_owned(), answer);
            }
            number
        };
        person.age = within("age", self.age, AGES).or(person.age);
        person.affect = within("affect", self.affect, AFFECTS).or(person.affect);
        if let Some(answer) = json::convert_to_text(&self.gender) {
            if is_non_answer(&answer) && !is_missing(&answer) {
                omissions.add_omission(
                    "values of gender that withhold an answer, kept in meta",
                    format_args!("'{answer}' in {location}"),
                );
                others.insert("gender".to_owned(), self.gender);
            }
            person.gender = normalize_gender(answer).or(person.gender.take());
        }
        person.meta = super::meta::build_meta(others);
    }
}

/// Whether a gender is a number, which means nothing without its codebook.
pub fn is_code(gender: &str) -> bool {
    parse_number(gender.trim()).is_some()
}

/// `None` for an answer that is absent or withheld.
pub fn normalize_gender(answer: String) -> Option<String> {
    match answer.trim().trim_end_matches('.').to_lowercase().as_str() {
        "f" | "female" | "woman" => Some("female".into()),
        "m" | "male" | "man" => Some("male".into()),
        _ => (!is_missing(&answer) && !is_non_answer(&answer)).then(|| answer.trim().to_owned()),
    }
}
