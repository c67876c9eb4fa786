//! Stored lexica, among them each corpus's default topics.

use serde_json::{Value, json};

use super::Store;
use super::connection::Erasure;
use super::job::{JobSpec, Kind, Origin, compute_fingerprint};
use super::table::get_text;
use crate::error::{Error, Result};
use crate::progress::note;
use crate::text::lexicon::{self, Term};

pub const LEXICON: Kind = Kind {
    noun: "lexicon",
    table: "lexica",
    reference_column: "lexicon",
    content_table: "lexicon_terms",
    progress_condition: "true",
    has_cache_id: false,
    text_commands: &["import_lexicon", "train_lexicon"],
    erasure_on_drop: Erasure::File,
    before_create: None,
    on_complete: None,
};

/// A row of `lexica`.
pub struct LexiconHeader {
    pub version: i64,
    pub kind: lexicon::LexiconKind,
    pub is_built_in: bool,
}

/// What is stored about the default topics of a corpus.
#[derive(PartialEq)]
pub struct TopicsState {
    /// The corpus that they are fitted on: the corpus itself, or the one that it simulates.
    pub source: String,
    /// It changes with any turn of `source`.
    pub source_version: i64,
    pub lexicon: Option<String>,
    /// Whether `lexicon` was fitted at `source_version`.
    pub is_current: bool,
}

/// `terms` must be sorted.
fn build_recipe(kind: &str, terms: &[&Term]) -> Value {
    let weights: Vec<_> = terms.iter().map(|row| row.weight.to_le_bytes()).collect();
    let content = (terms.iter().zip(&weights))
        .flat_map(|(row, weight)| [row.term.as_bytes(), row.category.as_bytes(), weight]);
    json!({ "kind": kind, "terms": compute_fingerprint(content) })
}

fn sort_terms(terms: &[Term]) -> Vec<&Term> {
    let mut terms: Vec<_> = terms.iter().collect();
    terms.sort_by_key(|row| (&row.term, &row.category));
    terms
}

impl Store {
    pub fn get_lexicon_header(&self, name: &str) -> Result<LexiconHeader> {
        let sql = "SELECT version, kind = 'dictionary', splits_terms, built_in FROM lexica WHERE name = ?";
        let Some((version, is_dictionary, splits_terms, is_built_in)) =
            self.query_rows(sql, [name], |row| row.try_into())?.pop()
        else {
            return Err(Error::unknown(LEXICON.noun, name, self.list_names(LEXICON)?));
        };
        let kind = if is_dictionary {
            lexicon::LexiconKind::Dictionary
        } else if splits_terms {
            lexicon::LexiconKind::WeightedText
        } else {
            lexicon::LexiconKind::Weighted
        };
        Ok(LexiconHeader { version, kind, is_built_in })
    }

    /// Calls `visit` with each stored term, its category and its weight.
    pub fn for_each_term(&self, name: &str, mut visit: impl FnMut(&str, &str, f64)) -> Result<()> {
        let sql = "SELECT term, category, weight FROM lexicon_terms WHERE lexicon = ?";
        self.for_each_row(sql, [name], |row| {
            visit(get_text(row, 0)?, get_text(row, 1)?, row.get(2)?);
            Ok(())
        })
    }

    pub fn load_terms(&self, name: &str) -> Result<Vec<Term>> {
        let mut terms = Vec::new();
        self.for_each_term(name, |term, category, weight| {
            terms.push(Term { term: term.into(), category: category.into(), weight });
        })?;
        Ok(terms)
    }

    /// Stores a lexicon, identified by its content. Returns false if it was there already.
    pub fn save_lexicon(
        &self,
        name: &str,
        kind: lexicon::LexiconKind,
        terms: &[Term],
        origin: Origin,
        replace: bool,
    ) -> Result<bool> {
        let splits_terms = kind == lexicon::LexiconKind::WeightedText;
        let terms = sort_terms(terms);
        let recipe =
            build_recipe(if splits_terms { "weighted text" } else { kind.get_name() }, &terms);
        self.create_result(&JobSpec { kind: LEXICON, name, recipe, origin, replace }, || {
            let sql = "INSERT INTO lexica (name, kind, splits_terms) VALUES (?, ?, ?)";
            self.execute_sql(sql, (name, kind.get_name(), splits_terms))?;
            self.insert_unchecked(&["lexicon_terms"], || {
                let sql = "INSERT OR REPLACE INTO lexicon_terms VALUES (?, ?, ?, ?)";
                let mut insert = self.connection.prepare(sql)?;
                for row in terms {
                    insert.execute((name, &row.term, &row.category, row.weight))?;
                }
                Ok(())
            })
        })
    }

    /// `None` if the corpus does not exist.
    pub fn get_topics_state(&self, corpus: &str) -> Result<Option<TopicsState>> {
        let sql = "SELECT v.name, v.version, l.name, l.name NOT NULL AND coalesce(l.corpus_version = v.version, 1)
                   FROM corpora AS c
                   JOIN collection_versions AS v ON v.name = coalesce((SELECT name FROM corpora WHERE name = c.source), c.name)
                   LEFT JOIN lexica AS l ON l.topics_of = v.name WHERE c.name = ?";
        let mut states = self.query_rows(sql, [corpus], |row| {
            let (source, source_version, lexicon, is_current) = row.try_into()?;
            Ok(TopicsState { source, source_version, lexicon, is_current })
        })?;
        Ok(states.pop())
    }

    /// The name under which new default topics are saved: that of the old ones, unless a person
    /// has edited those.
    pub fn choose_topics_name(&self, state: &TopicsState) -> Result<String> {
        if let Some(name) = &state.lexicon
            && self.has_recipe_of(name, &self.load_terms(name)?)?
        {
            return Ok(name.clone());
        }
        let (existing_names, mut name) =
            (self.list_names(LEXICON)?, format!("{}_topics", state.source));
        while existing_names.contains(&name) {
            name.push('_');
        }
        Ok(name)
    }

    /// Stores `terms`, fitted in `state`, as the default topics, unless that state has changed.
    pub fn save_default_topics(
        &self,
        corpus: &str,
        state: &TopicsState,
        terms: &[Term],
    ) -> Result<()> {
        if self.get_topics_state(corpus)?.as_ref() != Some(state) {
            return Ok(());
        }
        let (source, name) = (&state.source, self.choose_topics_name(state)?);
        if let Some(edited) = state.lexicon.as_ref().filter(|&old_name| *old_name != name) {
            let sql = "UPDATE lexica SET topics_of = NULL, corpus_version = NULL WHERE name = ?";
            self.execute_sql(sql, [edited])?;
            note(format!(
                "The corpus '{source}' has changed, and its topics are now '{name}'. The edited lexicon '{edited}' is kept."
            ));
        }
        // Unchanged terms keep their version, and so their stored feature values.
        if !self.has_recipe_of(&name, terms)? {
            self.save_lexicon(
                &name,
                lexicon::LexiconKind::Weighted,
                terms,
                Origin::Computed,
                true,
            )?;
        }
        let sql = "UPDATE lexica SET topics_of = ?, corpus_version = ? WHERE name = ?";
        self.execute_sql(sql, (source, state.source_version, &name)).map(drop)
    }

    /// Whether the weighted lexicon `name` was saved with exactly `terms`.
    fn has_recipe_of(&self, name: &str, terms: &[Term]) -> Result<bool> {
        let recipe = self.get_state(LEXICON, name)?.map(|(recipe, _)| recipe);
        Ok(recipe == Some(build_recipe("weighted", &sort_terms(terms))))
    }
}
