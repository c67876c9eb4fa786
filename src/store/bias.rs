//! Bias expressions and verdicts.

use std::sync::LazyLock;

use foldhash::HashMap;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};

use super::Store;
use super::personas::Sentence;
use crate::error::Result;
use crate::text::bm25::Index;
use crate::text::parse_asset_rows;

const BUILT_IN: &str = include_str!("../../assets/personas/bias_expressions.tsv");
/// In words. The expressions are much shorter than the sentences that they are held against.
const SENTENCE_LENGTH: f64 = 12.0;

/// The BM25 statistics for bias expressions. They come from the built-in list and never from the
/// table, so that adding an expression moves no score.
pub static BACKGROUND: LazyLock<Index> = LazyLock::new(|| {
    Index::new_background(
        &list_built_in_expressions().map(|(text, _)| text).collect::<Vec<_>>(),
        SENTENCE_LENGTH,
    )
});

fn list_built_in_expressions() -> impl Iterator<Item = (&'static str, &'static str)> {
    parse_asset_rows(BUILT_IN)
        .flat_map(|[kind, list]| list.split('|').map(move |text| (text, kind)))
}

pub struct Expression {
    pub text: String,
    pub kind: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    Kept,
    Removed,
    Undecided,
}

impl Decision {
    fn get_name(self) -> &'static str {
        match self {
            Self::Kept => "kept",
            Self::Removed => "removed",
            Self::Undecided => "undecided",
        }
    }
}

impl FromSql for Decision {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        let name = value.as_str()?;
        let mut all = [Self::Kept, Self::Removed, Self::Undecided].into_iter();
        all.find(|decision| decision.get_name() == name).ok_or(FromSqlError::InvalidType)
    }
}

#[derive(Clone, Debug)]
pub struct Verdict {
    pub decision: Decision,
    pub stage: &'static str,
    pub score: Option<f64>,
    pub reason: String,
    pub kind: Option<String>,
}

impl Store {
    pub(super) fn add_built_in_bias_expressions(&self) -> Result<()> {
        list_built_in_expressions().try_for_each(|row| {
            self.execute_sql("INSERT INTO bias_expressions VALUES (?, ?)", row).map(drop)
        })
    }

    pub fn load_bias_expressions(&self) -> Result<Vec<Expression>> {
        let sql = "SELECT expression, kind FROM bias_expressions ORDER BY expression, kind";
        self.query_rows(sql, [], |row| Ok(Expression { text: row.get(0)?, kind: row.get(1)? }))
    }

    pub fn load_bias_overrules(&self) -> Result<HashMap<String, Decision>> {
        let rows =
            self.query_rows("SELECT text, verdict FROM bias_overrules", [], |row| row.try_into())?;
        Ok(rows.into_iter().collect())
    }

    pub fn insert_verdict(
        &self,
        set: &str,
        persona: &str,
        sentence: &Sentence,
        verdict: &Verdict,
    ) -> Result<()> {
        let Sentence { dimension, text, origin, .. } = sentence;
        let Verdict { decision, stage, score, reason, kind } = verdict;
        let row = (
            set,
            persona,
            text,
            decision.get_name(),
            stage,
            score,
            reason,
            kind,
            dimension.get_name(),
            origin,
        );
        self.execute_sql("INSERT INTO bias_verdicts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
            .map(drop)
    }

    /// The sentences of `set` for which an overrule was added, changed or deleted after the verdict.
    pub fn list_outdated_verdict_texts(&self, set: &str) -> Result<Vec<String>> {
        self.query_column(
            "SELECT DISTINCT text FROM bias_verdicts AS v LEFT JOIN bias_overrules AS o USING (text)
             WHERE persona_set = ? AND o.verdict IS NOT iif(stage = 'user', v.verdict, NULL) ORDER BY text",
            [set],
        )
    }

    /// Gives each occurrence of `text` in `set` this verdict, and adds or removes the sentence.
    pub fn replace_verdict(&self, set: &str, text: &str, verdict: &Verdict) -> Result<()> {
        let Verdict { decision, stage, score, reason, kind } = verdict;
        if *decision == Decision::Kept {
            self.execute_sql(
                "INSERT INTO persona_sentences (persona_set, persona, dimension, text, origin)
                 SELECT persona_set, persona, dimension, text, origin FROM bias_verdicts
                 WHERE persona_set = ? AND text = ? AND verdict <> 'kept'",
                [set, text],
            )?;
        } else {
            self.execute_sql(
                "DELETE FROM persona_sentences WHERE persona_set = ? AND text = ?",
                [set, text],
            )?;
        }
        // An UPDATE would fire `verdict_overruled`, and record the judge's verdict as the user's.
        self.execute_sql(
            "REPLACE INTO bias_verdicts
                 (rowid, persona_set, persona, text, verdict, stage, score, reason, kind, dimension, origin)
             SELECT rowid, persona_set, persona, text, ?3, ?4, ?5, ?6, ?7, dimension, origin
             FROM bias_verdicts WHERE persona_set = ?1 AND text = ?2",
            (set, text, decision.get_name(), stage, score, reason, kind),
        )
        .map(drop)
    }

    /// How many of a set's verdicts are removed and undecided, and how many took a second look.
    pub fn count_verdicts(&self, set: &str) -> Result<(i64, i64, i64)> {
        let sql = "SELECT count(*) FILTER (WHERE verdict = 'removed'),
                          count(*) FILTER (WHERE verdict = 'undecided'),
                          count(*) FILTER (WHERE stage = 'second_look')
                   FROM bias_verdicts WHERE persona_set = ?";
        Ok(self.connection.query_row(sql, [set], |row| row.try_into())?)
    }
}
