//! All personal values of one dialogue: those in its records, then those in its text.

use std::sync::LazyLock;

use foldhash::HashSet;
use regex::Regex;
use serde_json::Value;

use super::kind::{Finding, Kind};
use super::names::{find_names, split_words};
use super::patterns::{Rule, find_formatted_values};
use super::vocabulary::{WordClass, classify_word, is_listed};
use crate::store::corpus::Dialogue;
use crate::text::compile_pattern;

/// A record's way of saying that it has no value.
const PLACEHOLDERS: &str =
    "none no yes true false null unknown n/a other anonymous guest user customer";

/// The kind of value in a column of a participant's or a dialogue's record, by the column's name.
static COLUMN_KINDS: LazyLock<[(Regex, Kind); 8]> = LazyLock::new(|| {
    let person = "(?:customer|client|user|patient|contact|caller|member|agent|speaker)";
    [
        ("(?:last|family|sur) ?name$".to_owned(), Kind::FamilyName),
        (
            format!("^(?:{person} ?)?(?:(?:first|given|full|middle|nick|display) ?)?name$"),
            Kind::GivenName,
        ),
        ("e ?mail".into(), Kind::Email),
        ("phone|mobile".into(), Kind::Phone),
        ("address|street".into(), Kind::Address),
        ("birth|dob".into(), Kind::BirthDate),
        ("password|passcode|login|handle|ssn|passport|post ?code|zip".into(), Kind::Code),
        ("diagnos|illness|disease|medica|health condition".into(), Kind::Health),
    ]
    .map(|(pattern, kind)| (compile_pattern(&pattern), kind))
});

/// What is specific to one database and corpus.
#[derive(Default)]
pub struct Detector {
    pub custom_rules: Vec<Rule>,
    /// See [`find_names`].
    pub common_words: HashSet<String>,
}

/// The values of a dialogue by the built-in rules alone.
pub fn find_personal_values(dialogue: &Dialogue) -> Vec<Finding> {
    Detector::default().find_in_dialogue(dialogue)
}

impl Detector {
    /// Each distinct value once.
    pub fn find_in_dialogue(&self, dialogue: &Dialogue) -> Vec<Finding> {
        let mut findings = Vec::new();
        let records =
            dialogue.participants.iter().map(|person| &person.meta).chain([&dialogue.meta]);
        for (column, value) in records.flatten().filter_map(Value::as_object).flatten() {
            findings.extend(find_in_column(column, value));
        }
        for person in &dialogue.participants {
            findings.extend(find_in_identifier(&person.speaker));
        }
        let descriptions = [&dialogue.topic, &dialogue.goal, &dialogue.facts].into_iter().flatten();
        descriptions.for_each(|text| findings.extend(self.find_in_text(text, "")));
        // A question may be answered in several turns, so the context is the other side's last one.
        let mut previous_turn = "";
        for turns in dialogue.turns.chunk_by(|a, b| a.speaker == b.speaker) {
            for turn in turns {
                findings.extend(turn.role.iter().flat_map(|role| find_in_identifier(role)));
                findings.extend(self.find_in_text(&turn.text, previous_turn));
            }
            previous_turn = &turns[turns.len() - 1].text;
        }
        let payloads = dialogue.tool_calls.iter().flat_map(|call| [&call.arguments, &call.result]);
        for text in payloads.flatten() {
            let json = serde_json::from_str(text).unwrap_or_else(|_| Value::from(&**text));
            findings.extend(self.find_in_json("", &json));
        }
        let mut seen = HashSet::default();
        findings.retain(|finding| seen.insert(finding.value.to_lowercase()));
        findings
    }

    /// `key` is the name of the field that holds `value`.
    fn find_in_json(&self, key: &str, value: &Value) -> Vec<Finding> {
        let text = match value {
            Value::Object(fields) => {
                return fields
                    .iter()
                    .flat_map(|(key, item)| self.find_in_json(key, item))
                    .collect();
            }
            Value::Array(items) => {
                return items.iter().flat_map(|item| self.find_in_json(key, item)).collect();
            }
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        let mut findings = find_in_column(key, value);
        findings.extend(self.find_in_text(&text, &format!("{}?", key.replace('_', " "))));
        findings
    }

    fn find_in_text(&self, text: &str, previous_turn: &str) -> Vec<Finding> {
        let (mut findings, remainder) =
            find_formatted_values(text, previous_turn, &self.custom_rules);
        let emails = findings.iter().filter(|finding| finding.kind == Kind::Email);
        let owners: Vec<_> = emails.flat_map(|email| find_in_identifier(&email.value)).collect();
        findings.extend(find_names(&remainder, previous_turn, &self.common_words));
        findings.extend(owners);
        findings
    }
}

/// The name in an id such as `Ada Okoro` or `ada.okoro@example.org`.
fn find_in_identifier(id: &str) -> Vec<Finding> {
    let words = split_words(id.split('@').next().unwrap_or_default());
    let is_name =
        |word: &str| matches!(classify_word(word), WordClass::GivenName | WordClass::AmbiguousName);
    let is_full_name = words.first().is_some_and(|first| is_name(&first.lower));
    let names = words.iter().enumerate().filter(|(index, word)| {
        is_full_name
            && (*index == 0
                || classify_word(&word.lower) != WordClass::Known && word.lower.len() > 2)
    });
    let to_kind = |index| if index == 0 { Kind::GivenName } else { Kind::FamilyName };
    names.map(|(index, word)| Finding::new(to_kind(index), word.text)).collect()
}

fn find_in_column(column: &str, value: &Value) -> Vec<Finding> {
    let column = column.to_lowercase().replace(['_', '-', '.'], " ");
    let kind = COLUMN_KINDS.iter().find(|(pattern, _)| pattern.is_match(&column));
    let text = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned());
    let is_value = text.len() > 1 && !is_listed(PLACEHOLDERS, &text.to_lowercase());
    match kind.filter(|_| is_value && (value.is_string() || value.is_number())) {
        Some((_, kind)) if kind.is_name() => {
            let words = split_words(&text)
                .into_iter()
                .filter(|word| word.lower.len() > 1 && !is_listed(PLACEHOLDERS, &word.lower));
            let to_kind = |index| if index == 0 { kind.clone() } else { Kind::FamilyName };
            words.enumerate().map(|(index, word)| Finding::new(to_kind(index), word.text)).collect()
        }
        // Such as `marketing_email`, with the value `weekly`.
        Some((_, Kind::Email)) if !text.contains('@') => Vec::new(),
        Some((_, Kind::Phone | Kind::Address | Kind::BirthDate))
            if !text.contains(char::is_numeric) =>
        {
            Vec::new()
        }
        Some((_, kind)) if text.len() > 2 => vec![Finding::new(kind.clone(), &text)],
        _ => Vec::new(),
    }
}
