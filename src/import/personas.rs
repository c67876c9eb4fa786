//! Personas from a table, a ConvAI2 file or a plain list.

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::corpus::columns::{AGE, GENDER};
use super::corpus::survey::{is_code, normalize_gender};
use super::table::{Row, Rows, is_missing};
use super::{Omissions, convai2, enumerate_nonblank_lines, json};
use crate::error::{Result, bail};
use crate::store::personas::{Dimension, Persona};
use crate::text::split_sentences;

const ID: &[&str] = &["id", "persona_id", "persona", "name"];
const TEXT: &[&str] =
    &["sentences", "text", "sentence", "description", "bio", "profile", "persona_text"];
const MARKER: &str = "your persona:";

/// A persona whose sentences may still lack their dimensions.
#[derive(Default)]
pub struct Draft {
    pub persona: Persona,
    pub sentences: Vec<(Option<Dimension>, String)>,
}

impl Draft {
    fn add_sentence(&mut self, dimension: Option<Dimension>, text: &str) {
        let split = split_sentences(text).into_iter().filter(|text| !is_missing(text));
        self.sentences.extend(split.map(|text| (dimension, text.to_owned())));
    }

    /// A cell holds text, or a list or an object of texts.
    fn add_cell(&mut self, dimension: Option<Dimension>, row: Row, column: usize) {
        match row.get_nested_json(column) {
            Some(Value::Array(items)) => {
                items
                    .iter()
                    .filter_map(json::convert_to_text)
                    .for_each(|text| self.add_sentence(dimension, &text));
            }
            Some(Value::Object(fields)) => {
                let texts = fields
                    .iter()
                    .filter_map(|(key, value)| Some((key, json::convert_to_text(value)?)));
                texts.for_each(|(key, text)| {
                    self.add_sentence(dimension, &format!("{key}: {text}"))
                });
            }
            _ => self.add_sentence(dimension, row.get_text(column)),
        }
    }
}

/// The paper's spellings are among them.
fn list_dimension_names(dimension: Dimension) -> Vec<&'static str> {
    let others: &[&str] = match dimension {
        Dimension::Personality => &["personality_traits", "traits"],
        Dimension::Experience => &["experiences"],
        Dimension::Hobbies => {
            &["hobby", "interests", "interests_and_hobbies", "hobbies_and_interests"]
        }
        Dimension::SpecialSkills => &["skills", "special_skill"],
        Dimension::LivingEnvironment => &["environment"],
        Dimension::Habits => &["habit"],
        Dimension::CulturalBackground => &["culture"],
        Dimension::ExternalFeatures => &["external_characteristics", "appearance"],
    };
    [&[dimension.get_name()], others].concat()
}

fn parse_dimension(row: Row, column: Option<usize>) -> Result<Option<Dimension>> {
    let Some(name) = row.get(column) else { return Ok(None) };
    let has_name = |&d: &Dimension| {
        list_dimension_names(d).iter().any(|known| super::table::is_same_name(known, name))
    };
    let known = Dimension::ALL.map(Dimension::get_name).join(", ");
    let found = Dimension::ALL.into_iter().find(has_name);
    found
        .map(Some)
        .ok_or_else(|| row.create_error(format!("'{name}' is not one of the dimensions: {known}")))
}

/// A row for each persona, or for each sentence if ids repeat beside a column of text.
pub fn from_table(rows: &Rows, omissions: &mut Omissions) -> Result<Vec<Draft>> {
    let dimensions: Vec<_> = Dimension::ALL
        .into_iter()
        .filter_map(|d| Some((d, rows.find_column(&list_dimension_names(d))?)))
        .collect();
    let text = match rows.find_column(TEXT) {
        None if dimensions.is_empty() => {
            Some(rows.require_column(&["text", "persona", "personas"])?)
        }
        text => text,
    };
    let id =
        ID.iter().find_map(|name| rows.find_column(&[name]).filter(|&index| Some(index) != text));
    let [age, sex, country, dimension, attributes] =
        [AGE, GENDER, &["country"], &["dimension"], &["attributes"]]
            .map(|names| rows.find_column(names));
    let mut used = vec![id, text, age, sex, country, dimension, attributes];
    used.extend(
        ["persona_set", "origin", "donor"].map(|reserved_name| rows.find_column(&[reserved_name])),
    );
    used.extend(dimensions.iter().map(|&(_, column)| Some(column)));
    let others = rows.list_other_columns(&used);

    let (mut drafts, mut indices) = (Vec::<Draft>::new(), HashMap::default());
    for (number, row) in (1_usize..).zip(rows.iter()) {
        let id = id.map_or(Ok(number.to_string()), |id| row.require_text(id).map(String::from))?;
        let index = *indices.entry(id.clone()).or_insert(drafts.len());
        if index == drafts.len() {
            drafts.push(Draft::default());
        } else if !dimensions.is_empty()
            || text.is_some_and(|text| row.get_nested_json(text).is_some())
        {
            return Err(row.create_error(format!("the id '{id}' is used twice")));
        }
        let draft = &mut drafts[index];
        dimensions
            .iter()
            .for_each(|&(dimension, column)| draft.add_cell(Some(dimension), row, column));
        if let Some(text) = text {
            draft.add_cell(parse_dimension(row, dimension)?, row, text);
        }
        let persona = &mut draft.persona;
        persona.id = id;
        match row.get_number(age) {
            Ok(None) => {}
            Ok(Some(age @ 0.0..=120.0)) => persona.age = Some(age as u32),
            _ => omissions.add_omission("ages that are not a number from 0 to 120", row),
        }
        let gender = row
            .get(sex)
            .and_then(|given| normalize_gender(given.into()))
            .filter(|gender| !is_code(gender));
        if gender.is_none() && row.get(sex).is_some_and(|given| !is_missing(given)) {
            omissions.add_omission(
                "genders that are withheld, or are codes and not words such as 'female'",
                row,
            );
        }
        persona.gender = gender.or(persona.gender.take());
        let country = row.get(country).filter(|country| !is_missing(country));
        persona.country = country.map(String::from).or(persona.country.take());
        let nested = attributes.and_then(|index| row.get_nested_json(index)?.as_object().cloned());
        let all = nested.into_iter().flatten().chain(row.build_meta(&others));
        persona.attributes.extend(all.map(|(name, value)| (name.to_lowercase(), value)));
    }
    Ok(drafts)
}

/// Personas are numbered from 1. ConvAI2 repeats them, so there each counts once.
pub fn from_text(source: &str, text: &str) -> Result<Vec<Draft>> {
    let lists: Vec<Vec<String>> = if convai2::matches_format(text) {
        let episodes = convai2::parse_episodes(source, text)?.into_iter();
        let mut seen = HashSet::default();
        (episodes.flat_map(|episode| [episode.your_persona, episode.partner_persona]))
            .filter(|list| {
                seen.insert(list.iter().cloned().collect::<std::collections::BTreeSet<_>>())
            })
            .collect()
    } else {
        parse_plain_lists(text)
    };
    let drafts = (1_usize..).zip(lists.iter().filter(|list| !list.is_empty())).map(|(id, list)| {
        let mut draft = Draft::default();
        draft.persona.id = id.to_string();
        list.iter().for_each(|text| draft.add_sentence(None, text));
        draft
    });
    let drafts: Vec<_> = drafts.collect();
    if drafts.is_empty() {
        bail!("{source} holds no personas");
    }
    Ok(drafts)
}

/// Blank lines part personas, unless lines hold several sentences and none is blank. ParlAI's lists
/// have a persona on each line with `\n` spelled out, or links among the sentences.
fn parse_plain_lists(text: &str) -> Vec<Vec<String>> {
    let is_link = |line: &str| line.starts_with("http") && !line.trim().contains(' ');
    let lines: Vec<_> = enumerate_nonblank_lines(text).collect();
    let blocks = || lines.chunk_by(|a, b| a.0 + 1 == b.0);
    let several = lines.iter().filter(|(_, line)| split_sentences(line).len() > 1).count();
    let is_one_a_line = text.contains(&format!("\\n {MARKER}"))
        || (blocks().count() == 1 && several * 2 > lines.len());
    let blocks: Vec<_> = if is_one_a_line { lines.chunks(1).collect() } else { blocks().collect() };
    let list = |block: &[(usize, &str)]| {
        let parts = block.iter().flat_map(|(_, line)| line.split("\\n"));
        let parts = parts.map(|part| part.trim().trim_start_matches(MARKER).trim());
        parts.filter(|part| !part.is_empty() && !is_link(part)).map(String::from).collect()
    };
    blocks.into_iter().map(list).collect()
}
