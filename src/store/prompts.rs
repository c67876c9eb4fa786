//! Prompt templates, the candidates for their slots, and trials of them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Store;
use super::connection::Erasure;
use super::job::Kind;
use super::table::Table;
use crate::error::Result;

pub const PROMPT: Kind = Kind {
    noun: "prompt",
    table: "prompts",
    reference_column: "prompt",
    content_table: "prompt_trials",
    progress_condition: "true",
    has_cache_id: false,
    text_commands: &[],
    erasure_on_drop: Erasure::FileAndReplies,
    before_create: None,
    on_complete: None,
};

/// The text of each slot.
pub type Slots = BTreeMap<String, String>;

#[derive(Clone, Debug, serde::Serialize)]
pub struct Template {
    pub system: String,
    pub opening: String,
    pub slots: Slots,
}

#[derive(Clone, Debug, serde::Serialize)]
pub struct Candidate {
    pub slot: String,
    pub text: String,
    pub origin: String,
}

pub struct Trial {
    pub stage: &'static str,
    pub round: usize,
    pub change: Option<Candidate>,
    pub slots: Slots,
    pub corpus: String,
    pub score: f64,
    pub errors: Value,
    pub kept: bool,
}

impl Store {
    pub fn load_template(&self, name: &str) -> Result<Template> {
        self.require_result(PROMPT, name)?;
        let sql = "SELECT system, opening FROM prompts WHERE name = ?";
        let (system, opening) = self.connection.query_row(sql, [name], |row| row.try_into())?;
        let sql =
            "SELECT slot, iif(chosen, text, '') FROM prompt_slots WHERE prompt = ? ORDER BY chosen";
        let slots: Vec<(String, String)> = self.query_rows(sql, [name], |row| row.try_into())?;
        Ok(Template { system, opening, slots: slots.into_iter().collect() })
    }

    /// In the order in which they were added.
    pub fn load_candidates(&self, prompt: &str) -> Result<Vec<Candidate>> {
        self.query_rows(
            "SELECT slot, text, origin FROM prompt_slots WHERE prompt = ? ORDER BY rowid",
            [prompt],
            |row| Ok(Candidate { slot: row.get(0)?, text: row.get(1)?, origin: row.get(2)? }),
        )
    }

    pub fn insert_prompt(&self, name: &str, template: &Template) -> Result<()> {
        let sql = "INSERT INTO prompts (name, system, opening) VALUES (?, ?, ?)";
        self.execute_sql(sql, [name, &template.system, &template.opening]).map(drop)
    }

    pub fn add_candidate(&self, prompt: &str, candidate: &Candidate) -> Result<()> {
        let sql =
            "INSERT OR IGNORE INTO prompt_slots (prompt, slot, text, origin) VALUES (?, ?, ?, ?)";
        self.execute_sql(sql, [prompt, &candidate.slot, &candidate.text, &candidate.origin])
            .map(drop)
    }

    /// Adds the hand-written candidates of `source` that `destination` lacks, and returns their number.
    pub fn copy_user_candidates(&self, source: &str, destination: &str) -> Result<usize> {
        let sql = "INSERT OR IGNORE INTO prompt_slots (prompt, slot, text)
                   SELECT ?2, slot, text FROM prompt_slots WHERE prompt = ?1 AND origin = 'user' ORDER BY rowid";
        self.execute_sql(sql, [source, destination])
    }

    pub fn choose_slots(&self, prompt: &str, slots: &Slots) -> Result<()> {
        self.run_in_transaction(|| {
            self.execute_sql("UPDATE prompt_slots SET chosen = 0 WHERE prompt = ?", [prompt])?;
            let sql = "UPDATE prompt_slots SET chosen = 1 WHERE (prompt, slot, text) = (?, ?, ?)";
            slots
                .iter()
                .try_for_each(|(slot, text)| self.execute_sql(sql, [prompt, slot, text]).map(drop))
        })
    }

    pub fn list_trials(&self, prompt: &str) -> Result<Table> {
        let sql = "SELECT trial, stage, round, slot, text, score, kept FROM prompt_trials WHERE prompt = ? ORDER BY trial";
        self.query_table(sql, &[&prompt])
    }

    pub fn has_trial(&self, prompt: &str, corpus: &str) -> Result<bool> {
        let sql = "SELECT count(*) > 0 FROM prompt_trials WHERE prompt = ? AND corpus = ?";
        Ok(self.connection.query_row(sql, [prompt, corpus], |row| row.get(0))?)
    }

    pub fn save_trial(&self, prompt: &str, number: usize, trial: &Trial) -> Result<()> {
        let Trial { stage, round, change, slots, corpus, score, errors, kept } = trial;
        let (slot, text) = change.as_ref().map(|change| (&change.slot, &change.text)).unzip();
        let values = (
            prompt,
            number as i64,
            stage,
            *round as i64,
            slot,
            text,
            json!(slots),
            corpus,
            score,
            errors,
            kept,
        );
        self.execute_sql(
            "INSERT OR REPLACE INTO prompt_trials VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            values,
        )
        .map(drop)
    }
}
