//! The survey and dialogue columns of a corpus, as numbers or as categories.

use std::collections::BTreeSet;

use foldhash::HashMap;
use serde_json::{Value, json};

use super::population::Population;
use crate::error::{Result, bail};
use crate::import::table::is_missing;

/// Selects the dialogues' attribute where the participants have one of the same name.
const DIALOGUE_PREFIX: &str = "dialogues.";
/// Elements of a longer JSON array are not attributes.
const MAX_ARRAY_LENGTH: usize = 20;
const MAX_LISTED_NAMES: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Participants,
    Dialogues,
}

#[derive(Clone, Copy, PartialEq)]
pub enum AttributeType {
    /// Most of its values are numbers. The others count as missing.
    Number,
    Category,
}

pub struct Attribute {
    pub name: String,
    pub source: Source,
    pub value_type: AttributeType,
    /// (index of the participation or the dialogue, value), in order, without the missing ones.
    values: Vec<(usize, String)>,
}

fn parse_number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

/// A number is spelled in one way, so that `1.0` and `1` are one group.
pub fn normalize_value(text: &str) -> String {
    parse_number(text).map_or_else(|| text.to_owned(), |number| (number + 0.0).to_string())
}

impl Attribute {
    /// The value for the participation at `index`.
    pub fn get_text(&self, population: &Population, index: usize) -> Option<&str> {
        let row = match self.source {
            Source::Participants => index,
            Source::Dialogues => population.participations[index].dialogue,
        };
        let found = self.values.binary_search_by_key(&row, |&(row, _)| row).ok()?;
        Some(&self.values[found].1)
    }

    pub fn get_number(&self, population: &Population, index: usize) -> Option<f64> {
        parse_number(self.get_text(population, index)?)
    }

    /// Every value that is not missing.
    pub fn list_values(&self) -> impl Iterator<Item = &str> {
        self.values.iter().map(|(_, value)| value.as_str())
    }
}

#[derive(Default)]
struct AttributeCollector {
    indices: HashMap<String, usize>,
    columns: Vec<(String, Vec<(usize, String)>)>,
}

impl AttributeCollector {
    /// Adds each scalar in `value` under its JSON path. The first value of a name in a row stays.
    fn add_value(&mut self, row: usize, name: &str, value: &Value) {
        let text = match value {
            Value::Object(fields) => {
                let separator = if name.is_empty() { "" } else { "." };
                return fields.iter().for_each(|(key, value)| {
                    self.add_value(row, &format!("{name}{separator}{key}"), value)
                });
            }
            Value::Array(items) if items.len() <= MAX_ARRAY_LENGTH => {
                return (0..).zip(items).for_each(|(index, value): (usize, _)| {
                    self.add_value(row, &format!("{name}[{index}]"), value)
                });
            }
            Value::Array(_) => return,
            Value::Null => None,
            Value::Bool(flag) => Some(u8::from(*flag).to_string()),
            Value::Number(number) => Some(normalize_value(&number.to_string())),
            // `None` is an answer to a question on religion or medication.
            Value::String(text) if is_missing(text) && !text.eq_ignore_ascii_case("none") => None,
            Value::String(text) => Some(normalize_value(text.trim())),
        };
        let index = self.indices.get(name).copied().unwrap_or_else(|| {
            self.indices.insert(name.to_owned(), self.columns.len());
            self.columns.push((name.to_owned(), Vec::new()));
            self.columns.len() - 1
        });
        let values = &mut self.columns[index].1;
        if values.last().is_none_or(|&(last_row, _)| last_row != row) {
            values.extend(text.map(|text| (row, text)));
        }
    }

    fn into_attributes(self, source: Source) -> impl Iterator<Item = Attribute> {
        self.columns.into_iter().map(move |(name, mut values)| {
            let number_count = values.iter().filter_map(|(_, text)| parse_number(text)).count();
            let is_number = 2 * number_count > values.len();
            values.retain(|(_, text)| !is_number || parse_number(text).is_some());
            let value_type =
                if is_number { AttributeType::Number } else { AttributeType::Category };
            Attribute { name, source, value_type, values }
        })
    }
}

/// The participants' attributes, then the dialogues'. Each has its own name.
pub fn collect_attributes(population: &Population) -> Vec<Attribute> {
    let [mut people, mut dialogues]: [AttributeCollector; 2] = Default::default();
    for (row, participation) in population.participations.iter().enumerate() {
        let record = &participation.record;
        let columns = [json!(record.age), json!(record.gender), json!(record.affect)];
        for (name, value) in ["age", "gender", "affect"].into_iter().zip(&columns) {
            people.add_value(row, name, value);
        }
        participation.role.iter().for_each(|role| people.add_value(row, "role", &json!(role)));
        // An import keeps an impossible age or affect in `meta`.
        let fields = record.meta.iter().filter_map(Value::as_object).flatten();
        let fields = fields.filter(|(name, _)| !matches!(name.as_str(), "age" | "affect"));
        fields.for_each(|(name, value)| people.add_value(row, name, value));
    }
    for (row, dialogue) in population.dialogues.iter().enumerate() {
        for (name, value) in [("topic", &dialogue.topic), ("end_reason", &dialogue.end_reason)] {
            value.iter().for_each(|value| dialogues.add_value(row, name, &json!(value)));
        }
        let meta = dialogue.meta.iter().filter(|meta| meta.is_object());
        meta.for_each(|meta| dialogues.add_value(row, "", meta));
    }
    let mut attributes = Vec::from_iter(people.into_attributes(Source::Participants));
    let taken_names = BTreeSet::from_iter(attributes.iter().map(|a| a.name.clone()));
    for mut attribute in dialogues.into_attributes(Source::Dialogues) {
        if taken_names.contains(&attribute.name) {
            attribute.name.insert_str(0, DIALOGUE_PREFIX);
        }
        attributes.push(attribute);
    }
    attributes
}

/// Finds an attribute by its name or its JSON path, in any letter case. Fails if nobody has a value.
pub fn find_attribute<'a>(attributes: &'a [Attribute], name: &str) -> Result<&'a Attribute> {
    let path = name.strip_prefix("$.").map_or(name.to_owned(), |path| path.replace('"', ""));
    let lowercase = path.to_lowercase();
    let found = (attributes.iter().find(|attribute| attribute.name == path))
        .or_else(|| attributes.iter().find(|attribute| attribute.name.to_lowercase() == lowercase));
    let mut others = Vec::from_iter(attributes.iter().filter(|other| !other.values.is_empty()));
    if let Some(attribute) = found.filter(|attribute| !attribute.values.is_empty()) {
        return Ok(attribute);
    }
    let compute_similarity = |other: &Attribute| {
        let other = other.name.to_lowercase();
        strsim::jaro_winkler(&lowercase, &other) + f64::from(other.contains(&lowercase))
    };
    others.sort_by(|a, b| compute_similarity(b).total_cmp(&compute_similarity(a)));
    let problem = match found {
        Some(_) => format!("nobody has a value for the attribute '{name}'"),
        None => format!("no attribute '{name}'"),
    };
    if others.is_empty() {
        bail!("{problem}; the corpus has no survey or dialogue columns with values");
    }
    let names = format_values(others.iter().take(MAX_LISTED_NAMES).map(|other| &*other.name));
    bail!("{problem}; the nearest are {names}, and list_attributes shows all")
}

/// The first few of `values`, quoted, for a message.
pub fn format_values<'a>(mut values: impl Iterator<Item = &'a str>) -> String {
    let quoted = values.by_ref().take(MAX_LISTED_NAMES).map(|value| format!("'{value:.60}'"));
    Vec::from_iter(quoted).join(", ") + if values.next().is_some() { ", …" } else { "" }
}
