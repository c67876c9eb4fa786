//! Feature definitions, and stored feature values.
//!
//! A value counts only while it has the stamp that `feature_bindings` gives its feature. Triggers
//! delete the values of a dialogue whose turns change.

use serde_json::json;

use super::Store;
use super::table::{Cell, Table};
use crate::error::{Result, bail};
use crate::text::measure::Score;

/// The columns of `speaker_features` that are not features.
const RESERVED_NAMES: [&str; 7] =
    ["corpus", "dialogue", "speaker", "survey_age", "survey_gender", "survey_affect", "meta"];

/// A row of `feature_definitions`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Definition {
    pub feature: String,
    pub measure: String,
    pub lexicon: Option<String>,
    pub category: Option<String>,
    pub expression: Option<String>,
    pub model: Option<String>,
}

impl Definition {
    pub fn uses_default_topics(&self) -> bool {
        self.measure == "vector" && self.lexicon.is_none()
    }

    pub fn uses_model(&self) -> bool {
        self.measure == "classifier"
    }
}

/// A row of `feature_values`, without its corpus.
pub struct FeatureValue<'a> {
    pub dialogue: &'a str,
    pub speaker: &'a str,
    pub feature: &'a str,
    pub stamp: &'a str,
    pub score: Option<Score>,
}

impl Store {
    pub fn load_definitions(&self) -> Result<Vec<Definition>> {
        let sql = "SELECT feature, measure, lexicon, category, expression, model FROM feature_definitions ORDER BY rowid";
        self.query_rows(sql, [], |row| {
            let (feature, measure, lexicon, category, expression, model) = row.try_into()?;
            Ok(Definition { feature, measure, lexicon, category, expression, model })
        })
    }

    /// Adds a feature, or changes how one is measured.
    pub fn define_feature(&self, definition: &Definition) -> Result<()> {
        let Definition { feature, measure, lexicon, category, expression, model } = definition;
        if feature.trim().is_empty() || RESERVED_NAMES.contains(&feature.to_lowercase().as_str()) {
            bail!("'{feature}' cannot be the name of a feature; choose another");
        }
        self.run_in_transaction(|| {
            self.execute_sql(
                "INSERT INTO feature_definitions VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE
                 SET (measure, lexicon, category, expression, model) = (?2, ?3, ?4, ?5, ?6)",
                (feature, measure, lexicon, category, expression, model),
            )?;
            self.update_speaker_features_view()
        })
    }

    /// `None` if the feature's lexicon does not exist.
    pub fn get_stamp(&self, corpus: &str, feature: &str) -> Result<Option<String>> {
        let sql = "SELECT stamp FROM feature_bindings WHERE corpus = ? AND feature = ?";
        Ok(self.query_column(sql, [corpus, feature])?.pop())
    }

    pub fn get_input_fingerprint(&self, feature: &str) -> Result<String> {
        let sql = "SELECT fingerprint FROM feature_inputs WHERE feature = ?";
        Ok(self.query_column(sql, [feature])?.pop().unwrap_or_default())
    }

    pub fn set_input_fingerprint(&self, feature: &str, fingerprint: &str) -> Result<()> {
        self.execute_sql(
            "INSERT OR REPLACE INTO feature_inputs VALUES (?, ?)",
            [feature, fingerprint],
        )
        .map(drop)
    }

    /// The ids, in byte order, of the dialogues that `scored_dialogues` does not mark with `stamps`.
    pub fn list_unmarked_dialogues(
        &self,
        corpus: &str,
        stamps: Option<&str>,
    ) -> Result<Vec<String>> {
        self.query_column(
            "SELECT dialogue FROM dialogues WHERE corpus = ?1
             EXCEPT SELECT dialogue FROM scored_dialogues WHERE corpus = ?1 AND stamps = ?2 ORDER BY 1",
            (corpus, stamps),
        )
    }

    pub fn mark_dialogues(&self, corpus: &str, ids: &[&String], stamps: &str) -> Result<()> {
        self.execute_sql(
            "INSERT OR REPLACE INTO scored_dialogues SELECT corpus, dialogue, ?3
             FROM dialogues WHERE corpus = ?1 AND dialogue IN (SELECT value FROM json_each(?2))",
            (corpus, json!(ids), stamps),
        )
        .map(drop)
    }

    /// Those of `ids` in which a participant lacks a value with `stamp`.
    pub fn list_stale_dialogues(
        &self,
        corpus: &str,
        ids: &[String],
        feature: &str,
        stamp: &str,
    ) -> Result<Vec<String>> {
        self.query_column(
            "SELECT id.value FROM json_each(?2) AS id WHERE EXISTS (
                 SELECT 1 FROM participants AS p WHERE (p.corpus, p.dialogue) = (?1, id.value) AND NOT EXISTS (
                     SELECT 1 FROM feature_values AS v
                     WHERE (v.corpus, v.dialogue, v.speaker, v.feature, v.stamp) = (?1, p.dialogue, p.speaker, ?3, ?4)))",
            (corpus, json!(ids), feature, stamp),
        )
    }

    /// In byte order.
    pub fn list_speakers(&self, corpus: &str, dialogue: &str) -> Result<Vec<String>> {
        let sql = "SELECT speaker FROM participants WHERE corpus = ? AND dialogue = ? ORDER BY 1";
        self.query_column(sql, [corpus, dialogue])
    }

    pub fn insert_feature_values<'a>(
        &self,
        corpus: &str,
        values: impl Iterator<Item = FeatureValue<'a>>,
    ) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO feature_values VALUES (?, ?, ?, ?, ?, ?)";
        let mut insert = self.connection.prepare_cached(sql)?;
        for FeatureValue { dialogue, speaker, feature, stamp, score } in values {
            insert.execute((corpus, dialogue, speaker, feature, stamp, score.into_value()))?;
        }
        Ok(())
    }

    /// The features whose lexicon does not exist.
    pub fn list_unbound_features(&self, corpus: &str) -> Result<Vec<String>> {
        let sql = "SELECT feature FROM feature_definitions
                   WHERE feature NOT IN (SELECT feature FROM feature_bindings WHERE corpus = ?) ORDER BY rowid";
        self.query_column(sql, [corpus])
    }

    /// The number of speakers that have each feature, and its mean and standard deviation.
    pub fn summarize_features(&self, corpus: &str) -> Result<Table> {
        // LIMIT keeps SQLite from flattening the subquery, which would sort the vectors too.
        self.query_table(
            "WITH scalars AS (
                 SELECT feature, stamp, typeof(value) != 'null' AS has_value, iif(typeof(value) = 'real', value, NULL) AS number
                 FROM feature_values WHERE corpus = ?1 LIMIT -1
             ), summaries AS (
                 SELECT feature, stamp, sum(has_value) AS speakers, avg(number) AS mean, stddev(number) AS sd
                 FROM scalars GROUP BY feature, stamp
             )
             SELECT feature, ifnull(speakers, 0) AS speakers, mean, sd, lexicon
             FROM feature_bindings LEFT JOIN summaries USING (feature, stamp) WHERE corpus = ?1 ORDER BY rank",
            &[&corpus],
        )
    }

    /// The lexicon that measures `feature` in `corpus`.
    pub fn get_bound_lexicon(&self, corpus: &str, feature: &str) -> Result<Option<String>> {
        let sql = "SELECT lexicon FROM feature_bindings WHERE corpus = ? AND feature = ?";
        Ok(self.query_column(sql, [corpus, feature])?.pop().flatten())
    }
}
