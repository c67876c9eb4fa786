//! Rubrics, scores and preferences.

use super::Store;
use super::table::{Table, stream_rows};
use crate::error::{Error, Result};

/// A `note` that starts with this is a judge's reason, which the column `scores.reason` shows.
pub const REASON_PREFIX: &str = "judge: ";

pub struct Rubric {
    pub name: String,
    pub question: String,
    pub worst: String,
    pub best: String,
}

/// How a corpus was scored on a rubric. Scores are comparable only where this is the same.
#[derive(PartialEq)]
pub struct Judging {
    pub rubric: String,
    pub model: String,
    pub level: String,
    pub side: Option<String>,
    pub wording: String,
}

pub struct Score<'a> {
    pub dialogue: &'a str,
    pub position: Option<usize>,
    pub score: Option<f64>,
    pub note: Option<String>,
}

/// The rows of `scores` for one dialogue and rubric: one for the dialogue, or one for each turn.
pub struct DialogueScore {
    pub dialogue: String,
    /// The mean of the scores that are not NULL.
    pub mean: Option<f64>,
    /// The share of the rows whose score is not NULL.
    pub judged_share: f64,
    /// The judge's reason for the lowest score.
    pub reason: Option<String>,
}

pub struct Preference<'a> {
    pub corpus: &'a str,
    pub against: &'a str,
    pub dialogue: &'a str,
    pub rubric: &'a str,
    pub judge: &'a str,
    pub rater: &'a str,
    pub outcome: Option<f64>,
}

impl Store {
    pub fn load_all_rubrics(&self) -> Result<Vec<Rubric>> {
        self.query_rows(
            "SELECT name, question, worst, best FROM rubrics ORDER BY rowid",
            [],
            |row| {
                let (name, question, worst, best) = row.try_into()?;
                Ok(Rubric { name, question, worst, best })
            },
        )
    }

    /// In the order of `names`, each once.
    pub fn load_rubrics(&self, names: &[String]) -> Result<Vec<Rubric>> {
        let (mut all, mut found) = (self.load_all_rubrics()?, Vec::new());
        for name in names {
            match all.iter().position(|rubric| rubric.has_name(name)) {
                Some(index) => found.push(all.remove(index)),
                None if found.iter().any(|rubric: &Rubric| rubric.has_name(name)) => {}
                None => return Err(Error::unknown("rubric", name, all.iter().map(|r| &r.name))),
            }
        }
        Ok(found)
    }

    /// Replaces the corpus's earlier scores on that rubric, except those that a person corrected.
    /// Requires a transaction.
    pub fn save_scores(&self, corpus: &str, judging: &Judging, scores: &[Score]) -> Result<()> {
        let Judging { rubric, model, level, side, wording } = judging;
        self.reattach_ratings(corpus)?;
        self.execute_sql("DELETE FROM judgings WHERE corpus = ? AND rubric = ?", [corpus, rubric])?;
        // A score that is inserted after its row of `judgings` would count as a correction.
        self.connection.execute_batch("PRAGMA defer_foreign_keys = ON")?;
        let sql = "INSERT INTO scores (corpus, dialogue, position, rubric, score, note)
                   SELECT ?1, ?2, ?3, ?4, iif(c.rowid, c.score, ?5), iif(c.rowid, c.note, ?6) FROM (SELECT 1)
                   LEFT JOIN score_corrections AS c
                       ON (corpus, dialogue, position, rubric, side, wording) IS (?1, ?2, ?3, ?4, ?7, ?8)";
        for Score { dialogue, position, score, note } in scores {
            let position = position.map(|position| position as i64);
            self.execute_sql(
                sql,
                (corpus, dialogue, position, rubric, score, note, side, wording),
            )?;
        }
        let values = (corpus, rubric, model, level, side, wording);
        self.execute_sql("INSERT INTO judgings (corpus, rubric, model, level, side, wording) VALUES (?, ?, ?, ?, ?, ?)", values).map(drop)
    }

    pub fn load_judgings(&self, corpus: &str) -> Result<Vec<Judging>> {
        let sql = "SELECT rubric, model, level, side, wording FROM judgings WHERE corpus = ? ORDER BY rubric";
        self.query_rows(sql, [corpus], |row| {
            let (rubric, model, level, side, wording) = row.try_into()?;
            Ok(Judging { rubric, model, level, side, wording })
        })
    }

    pub fn load_dialogue_scores(&self, corpus: &str, rubric: &str) -> Result<Vec<DialogueScore>> {
        // With min(), SQLite takes `reason` from the row of the minimum.
        let sql = "SELECT dialogue, avg(score), avg(score NOT NULL), reason, min(score) FROM scores
                   WHERE corpus = ? AND rubric = ? GROUP BY dialogue";
        self.query_rows(sql, [corpus, rubric], |row| {
            let (dialogue, mean, judged_share, reason) = row.try_into()?;
            Ok(DialogueScore { dialogue, mean, judged_share, reason })
        })
    }

    pub fn count_score_corrections(&self, corpus: &str, rubric: &str) -> Result<i64> {
        let sql = "SELECT count(*) FROM score_corrections JOIN judgings AS j USING (corpus, rubric, wording)
                   WHERE corpus = ? AND rubric = ? AND score_corrections.side IS j.side";
        Ok(self.query_column(sql, [corpus, rubric])?[0])
    }

    pub fn save_check_judge(&self, corpus: &str, model: &str) -> Result<()> {
        self.execute_sql("INSERT OR REPLACE INTO check_judgings VALUES (?, ?)", [corpus, model])
            .map(drop)
    }

    /// The model that judged the `llm_rubric` checks of `corpus`.
    pub fn find_check_judge(&self, corpus: &str) -> Result<Option<String>> {
        Ok(self.query_column("SELECT model FROM check_judgings WHERE corpus = ?", [corpus])?.pop())
    }

    pub fn save_preference(&self, preference: &Preference) -> Result<()> {
        let Preference { corpus, against, dialogue, rubric, judge, rater, outcome } = preference;
        let sql = "INSERT OR REPLACE INTO preferences (corpus, against, dialogue, rubric, judge, rater, outcome) VALUES (?, ?, ?, ?, ?, ?, ?)";
        self.execute_sql(sql, (corpus, against, dialogue, rubric, judge, rater, outcome)).map(drop)
    }

    /// A persona's id with its own sentences: in this set, and once more for each set that it came
    /// through. A combined set puts the name of its source and a slash before each id.
    pub fn load_persona_ancestors(&self, set: &str) -> Result<Vec<(String, Vec<String>)>> {
        self.query_rows(
            "WITH RECURSIVE line(id, persona_set, persona) AS (
                 SELECT persona, persona_set, persona FROM persona_profiles WHERE persona_set = ?
                 UNION
                 SELECT line.id, value, iif(instr(persona, value || '/') = 1, substr(persona, length(value) + 2), persona)
                 FROM line JOIN persona_sets ON name = persona_set, json_each(sources))
             SELECT id, json_group_array(text) FROM line JOIN persona_sentences USING (persona_set, persona)
             WHERE donor IS NULL GROUP BY id, persona_set",
            [set],
            |row| Ok((row.get(0)?, serde_json::from_value(row.get(1)?).unwrap_or_default())),
        )
    }

    /// The rows of `win_rates` for a judge, some pairs of corpora and some rubrics.
    pub fn load_win_rates(
        &self,
        judge: &str,
        pairs: &[[&str; 2]],
        rubrics: &[&str],
    ) -> Result<Table> {
        let mut statement = self.connection.prepare(
            "SELECT * FROM win_rates WHERE judge = ?1
             AND (corpus, against) IN (SELECT value ->> 0, value ->> 1 FROM json_each(?2))
             AND rubric IN (SELECT value FROM json_each(?3))",
        )?;
        statement.raw_bind_parameter(1, judge)?;
        statement.raw_bind_parameter(2, serde_json::json!(pairs))?;
        statement.raw_bind_parameter(3, serde_json::json!(rubrics))?;
        let mut table = Table::default();
        stream_rows(&mut statement, &mut table).map(|()| table)
    }
}

impl Rubric {
    pub fn has_name(&self, name: &str) -> bool {
        let plain = |name: &str| name.trim().to_lowercase().replace(' ', "_");
        plain(&self.name) == plain(name)
    }
}
