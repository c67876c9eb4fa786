//! Reading and writing persona sets.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use serde_json::{Value, json};

use super::Store;
use super::connection::Erasure;
use super::job::{Kind, compute_fingerprint};
use crate::error::{Result, bail};

pub const PERSONA_SET: Kind = Kind {
    noun: "persona set",
    table: "persona_sets",
    reference_column: "persona_set",
    content_table: "persona_sentences",
    progress_condition: "true",
    has_cache_id: true,
    text_commands: &["import_personas", "generate_personas"],
    erasure_on_drop: Erasure::FileAndReplies,
    before_create: None,
    on_complete: None,
};

/// The paper's eight dimensions, in its order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dimension {
    Personality,
    Experience,
    Hobbies,
    SpecialSkills,
    LivingEnvironment,
    Habits,
    CulturalBackground,
    ExternalFeatures,
}

impl Dimension {
    pub const ALL: [Self; 8] = [
        Self::Personality,
        Self::Experience,
        Self::Hobbies,
        Self::SpecialSkills,
        Self::LivingEnvironment,
        Self::Habits,
        Self::CulturalBackground,
        Self::ExternalFeatures,
    ];

    pub fn get_name(self) -> &'static str {
        match self {
            Self::Personality => "personality",
            Self::Experience => "experience",
            Self::Hobbies => "hobbies",
            Self::SpecialSkills => "special_skills",
            Self::LivingEnvironment => "living_environment",
            Self::Habits => "habits",
            Self::CulturalBackground => "cultural_background",
            Self::ExternalFeatures => "external_features",
        }
    }

    /// A persona that colloq writes opens with who they are.
    pub fn get_reading_order(self) -> impl Ord {
        (self != Self::ExternalFeatures, self)
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|dimension| dimension.get_name() == name)
    }
}

impl FromSql for Dimension {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        Self::from_name(value.as_str()?).ok_or(FromSqlError::InvalidType)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Persona {
    pub id: String,
    pub age: Option<u32>,
    pub gender: Option<String>,
    pub country: Option<String>,
    pub attributes: BTreeMap<String, Value>,
    pub sentences: Vec<Sentence>,
}

#[derive(Clone, Debug)]
pub struct Sentence {
    pub dimension: Dimension,
    pub text: String,
    pub origin: String,
    pub donor: Option<String>,
}

impl Sentence {
    pub fn new(dimension: Dimension, text: impl Into<String>, origin: &str) -> Self {
        Self { dimension, text: text.into(), origin: origin.to_owned(), donor: None }
    }
}

impl Persona {
    /// All its sentences, as one paragraph.
    pub fn join_sentences(&self) -> String {
        self.sentences.iter().map(|sentence| &*sentence.text).collect::<Vec<_>>().join(" ")
    }

    pub fn iterate_sentences(&self, dimension: Dimension) -> impl Iterator<Item = &Sentence> {
        self.sentences.iter().filter(move |sentence| sentence.dimension == dimension)
    }

    /// Its age, gender, country or any other attribute, as text.
    pub fn get_attribute(&self, name: &str) -> Option<String> {
        match name {
            "age" => self.age.map(|age| age.to_string()),
            "gender" => self.gender.clone(),
            "country" => self.country.clone(),
            _ => match self.attributes.get(name)? {
                Value::Null => None,
                Value::String(text) => Some(text.clone()),
                other => Some(other.to_string()),
            },
        }
    }
}

/// A dimension that a persona lacked, and what came of it.
pub struct Gap {
    pub dimension: Dimension,
    /// Its place in the set, its similarity, and its share of the best BM25 score.
    pub donor: Option<(usize, f64, f64)>,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Filled,
    NoDonor,
    BelowTheta,
    Contradiction,
}

/// A row of `persona_edits`.
pub struct Edit {
    pub original: String,
    pub text: Option<String>,
    pub reason: String,
}

/// Phase 1 of a generated persona: motivation, ability, desire and description.
pub type Character = [Option<String>; 4];

/// Stands for the whole content of some personas in a recipe.
pub fn fingerprint_personas(personas: &[Persona]) -> String {
    compute_fingerprint(personas.iter().map(|persona| {
        let Persona { id, age, gender, country, attributes, sentences } = persona;
        let profile = json!([id, age, gender, country, attributes]).to_string();
        let sentences = sentences.iter().flat_map(|s| [s.dimension.get_name(), &s.text]);
        compute_fingerprint(sentences.chain([&*profile]))
    }))
}

impl Store {
    /// The personas of a finished set, in the order of its source.
    pub fn load_personas(&self, set: &str) -> Result<Vec<Persona>> {
        self.require_result(PERSONA_SET, set)?;
        if let Some((_, false)) = self.get_state(PERSONA_SET, set)? {
            bail!("the persona set '{set}' is unfinished; repeat the call that makes it");
        }
        let mut personas = self.query_rows(
            "SELECT persona, CAST(age AS INTEGER), gender, country, attributes
             FROM persona_profiles WHERE persona_set = ? ORDER BY rowid",
            [set],
            |row| {
                let attributes = row.get(4).ok().and_then(|json| serde_json::from_value(json).ok());
                Ok(Persona {
                    id: row.get(0)?,
                    age: row.get(1).ok(),
                    gender: row.get(2)?,
                    country: row.get(3)?,
                    attributes: attributes.unwrap_or_default(),
                    sentences: Vec::new(),
                })
            },
        )?;
        let index: HashMap<_, _> = personas.iter().map(|p| p.id.clone()).zip(0_usize..).collect();
        self.query_rows(
            "SELECT persona, dimension, text, origin, donor
             FROM persona_sentences WHERE persona_set = ? ORDER BY persona, rowid",
            [set],
            |row| {
                let (dimension, text) = (row.get(1)?, row.get(2)?);
                let sentence =
                    Sentence { dimension, text, origin: row.get(3)?, donor: row.get(4)? };
                if let Some(&index) = index.get(row.get_ref(0)?.as_str()?) {
                    personas[index].sentences.push(sentence);
                }
                Ok(())
            },
        )?;
        Ok(personas)
    }

    pub fn insert_persona_set(&self, name: &str, sources: &[&str]) -> Result<()> {
        let sql = "INSERT INTO persona_sets (name, sources) VALUES (?, ?)";
        self.execute_sql(sql, (name, json!(sources))).map(drop)
    }

    pub fn insert_persona(&self, set: &str, persona: &Persona) -> Result<()> {
        let Persona { id, age, gender, country, attributes, sentences } = persona;
        let attributes = (!attributes.is_empty()).then(|| json!(attributes));
        self.execute_sql(
            "INSERT INTO persona_profiles VALUES (?, ?, ?, ?, ?, ?)",
            (set, id, age, gender, country, attributes),
        )?;
        for Sentence { dimension, text, origin, donor } in sentences {
            self.execute_sql(
                "INSERT INTO persona_sentences VALUES (?, ?, ?, ?, ?, ?)",
                (set, id, dimension.get_name(), text, origin, donor),
            )?;
        }
        Ok(())
    }

    /// `personas` are those that the gap's donor is an index into.
    pub fn insert_gap(
        &self,
        set: &str,
        persona: &str,
        gap: &Gap,
        personas: &[Persona],
    ) -> Result<()> {
        let outcome = match gap.outcome {
            Outcome::Filled => "filled",
            Outcome::NoDonor => "no donor",
            Outcome::BelowTheta => "below theta",
            Outcome::Contradiction => "contradiction",
        };
        let donor = gap.donor.map(|(index, ..)| &personas[index].id);
        let (similarity, bm25) = gap.donor.map(|(_, similarity, bm25)| (similarity, bm25)).unzip();
        let row = (set, persona, gap.dimension.get_name(), donor, similarity, bm25, outcome);
        self.execute_sql("INSERT INTO persona_donors VALUES (?, ?, ?, ?, ?, ?, ?)", row).map(drop)
    }

    pub fn insert_edits(&self, set: &str, persona: &str, edits: &[Edit]) -> Result<()> {
        edits.iter().try_for_each(|Edit { original, text, reason }| {
            let row = (set, persona, original, text, reason);
            self.execute_sql("INSERT INTO persona_edits VALUES (?, ?, ?, ?, ?)", row).map(drop)
        })
    }

    pub fn insert_character(&self, set: &str, persona: &str, character: &Character) -> Result<()> {
        let [motivation, ability, desire, description] = character;
        let row = (set, persona, motivation, ability, desire, description);
        self.execute_sql("INSERT INTO character_descriptions VALUES (?, ?, ?, ?, ?, ?)", row)
            .map(drop)
    }

    /// How many personas, sentences and empty dimensions a set has.
    pub fn count_personas(&self, set: &str) -> Result<(i64, i64, i64)> {
        let sql = "SELECT personas, count(s.rowid),
                          8 * personas - count(DISTINCT s.dimension || ' ' || s.persona)
                   FROM (SELECT count(*) AS personas FROM persona_profiles WHERE persona_set = ?1)
                   LEFT JOIN persona_sentences AS s ON s.persona_set = ?1";
        Ok(self.connection.query_row(sql, [set], |row| row.try_into())?)
    }

    pub fn count_filled(&self, set: &str) -> Result<i64> {
        let sql =
            "SELECT count(*) FROM persona_donors WHERE persona_set = ? AND outcome = 'filled'";
        Ok(self.connection.query_row(sql, [set], |row| row.get(0))?)
    }
}
