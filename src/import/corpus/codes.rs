//! Ages and genders that are a survey's codes. None may be stored as an answer, since prompts state them.

use std::ops::RangeInclusive;

use serde_json::{Value, json};

use super::builder::CorpusBuilder;
use super::survey::{is_code, normalize_gender};
use crate::error::{Result, invalid};
use crate::import::spelling::normalize_id;
use crate::store::corpus::{Dialogue, Participant};

/// The codes of age bands, of which those below 5 are already refused as ages.
const BAND_CODES: RangeInclusive<f64> = 1.0..=12.0;
/// "Don't know" and "refused" in many codebooks.
const MISSING_AGE_CODES: RangeInclusive<f64> = 97.0..=99.0;
/// If some person's age is here, 99 can be an age too.
const OLD_AGES: RangeInclusive<f64> = 85.0..=96.0;

/// Parses `1=female, 2=male`.
pub fn parse_gender_codes(list: &str) -> Result<Vec<(String, String)>> {
    let parse_pair = |pair: &str| {
        let (code, gender) = pair.split_once('=').ok_or_else(|| {
            invalid!("the argument 'gender_codes' must be a list such as '1=female, 2=male', but has '{pair}'")
        })?;
        Ok((normalize_id(code.trim()).into_owned(), gender.trim().to_owned()))
    };
    list.split([',', ';']).map(parse_pair).collect()
}

/// Names the genders in `gender_codes`, and moves every other code to `meta`.
pub fn resolve_codes(builder: &mut CorpusBuilder, gender_codes: &[(String, String)]) {
    let people = || builder.dialogues.iter().flat_map(|dialogue| &dialogue.participants);
    let is_band = |age: f64| BAND_CODES.contains(&age) && age.fract() == 0.0;
    let has_bands = people().any(|person| {
        person.meta.as_ref().and_then(|meta| meta["age"].as_f64()).is_some_and(is_band)
    }) && people()
        .filter_map(|person| person.age)
        .all(|age| is_band(age) || MISSING_AGE_CODES.contains(&age));
    let has_old_people =
        people().filter_map(|person| person.age).any(|age| OLD_AGES.contains(&age));
    let is_age_code =
        |age: &mut f64| has_bands || (!has_old_people && MISSING_AGE_CODES.contains(age));
    for Dialogue { participants, .. } in &mut builder.dialogues {
        for Participant { speaker, age, gender, meta, .. } in participants {
            let mut move_to_meta = |key: &str, code: Value, reason: &str| {
                builder
                    .omissions
                    .add_omission(reason, format_args!("{code} for speaker {speaker}"));
                meta.get_or_insert_with(|| json!({}))[key] = code;
            };
            if let Some(code) = age.take_if(is_age_code) {
                move_to_meta(
                    "age",
                    code.into(),
                    "values of age that look like a survey's codes, kept in meta",
                );
            }
            let find_name =
                |given: &String| gender_codes.iter().find(|(code, _)| *code == normalize_id(given));
            if let Some((_, name)) = gender.as_ref().and_then(find_name) {
                *gender = normalize_gender(name.clone());
            } else if let Some(code) = gender.take_if(|gender| is_code(gender)) {
                let reason = "values of gender that are codes, kept in meta; name them as in gender_codes => '1=female, 2=male'";
                move_to_meta("gender", code.into(), reason);
            }
        }
    }
}
