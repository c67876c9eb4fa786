//! Checks, their results, and the tool calls of a dialogue.

use super::Store;
use crate::error::Result;

/// A row of `run_checks`, without its corpus.
#[derive(Clone, PartialEq)]
pub struct RunCheck {
    pub scenario: String,
    pub name: String,
    pub kind: String,
    pub definition: String,
    pub required: bool,
}

/// A row of `check_results`, without its corpus and dialogue.
#[derive(Clone, PartialEq)]
pub struct CheckResult {
    pub name: String,
    pub passed: Option<bool>,
    pub reason: Option<String>,
}

/// A row of `tool_calls`, without its corpus and dialogue.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    pub position: usize,
    pub name: String,
    pub arguments: Option<String>,
    pub result: Option<String>,
}

fn read_check(row: &rusqlite::Row) -> rusqlite::Result<RunCheck> {
    let (scenario, name, kind, definition, required) = row.try_into()?;
    Ok(RunCheck { scenario, name, kind, definition, required })
}

impl Store {
    /// The rows of `checks` that apply to a scenario of `set`.
    pub fn load_checks(&self, set: &str, scenario: &str) -> Result<Vec<RunCheck>> {
        let sql = "SELECT ?2, name, kind, definition, required FROM checks
                   WHERE scenario_set = ?1 AND coalesce(scenario, '') IN ('', ?2) ORDER BY rowid";
        self.query_rows(sql, [set, scenario], read_check)
    }

    /// The name and the scenario of each check of `set` whose scenario is not in that set.
    pub fn list_checks_without_scenario(&self, set: &str) -> Result<Vec<(String, String)>> {
        let sql = "SELECT name, scenario FROM checks WHERE scenario_set = ?1 AND scenario <> ''
                   AND scenario NOT IN (SELECT name FROM scenarios WHERE scenario_set = ?1)";
        self.query_rows(sql, [set], |row| row.try_into())
    }

    pub fn list_check_sets_without_scenarios(&self) -> Result<Vec<String>> {
        self.query_column(
            "SELECT scenario_set FROM checks EXCEPT SELECT scenario_set FROM scenarios",
            [],
        )
    }

    pub fn save_run_check(&self, corpus: &str, check: &RunCheck) -> Result<()> {
        let sql = "INSERT INTO run_checks (corpus, scenario, name, kind, definition, required) VALUES (?, ?, ?, ?, ?, ?)";
        let RunCheck { scenario, name, kind, definition, required } = check;
        self.execute_sql(sql, (corpus, scenario, name, kind, definition, required)).map(drop)
    }

    pub fn load_run_checks(&self, corpus: &str) -> Result<Vec<RunCheck>> {
        let sql = "SELECT scenario, name, kind, definition, required FROM run_checks WHERE corpus = ? ORDER BY rowid";
        self.query_rows(sql, [corpus], read_check)
    }

    pub fn load_check_results(&self, corpus: &str, dialogue: &str) -> Result<Vec<CheckResult>> {
        let sql = "SELECT name, passed, reason FROM check_results WHERE corpus = ? AND dialogue = ? ORDER BY rowid";
        self.query_rows(sql, [corpus, dialogue], |row| {
            let (name, passed, reason) = row.try_into()?;
            Ok(CheckResult { name, passed, reason })
        })
    }

    pub fn save_check_result(
        &self,
        corpus: &str,
        dialogue: &str,
        result: &CheckResult,
    ) -> Result<()> {
        // A person's correction is kept while the check is the same.
        let sql = "REPLACE INTO check_results (rowid, corpus, dialogue, name, passed, reason)
                   SELECT (SELECT rowid FROM check_results WHERE (corpus, dialogue, name) = (?1, ?2, ?3)),
                       ?1, ?2, ?3, iif(c.rowid, c.score, ?4), iif(c.rowid, c.note, ?5) FROM (SELECT 1)
                   LEFT JOIN score_corrections AS c ON (corpus, dialogue, rubric) = (?1, ?2, 'check: ' || ?3)
                       AND wording = (SELECT group_concat(definition) FROM run_checks WHERE corpus = ?1 AND name = ?3)";
        self.execute_sql(sql, (corpus, dialogue, &result.name, result.passed, &result.reason))
            .map(drop)
    }

    pub fn load_tool_calls(&self, corpus: &str, dialogue: &str) -> Result<Vec<ToolCall>> {
        let sql = "SELECT max(CAST(position AS INTEGER), 0), CAST(name AS TEXT), CAST(arguments AS TEXT), CAST(result AS TEXT)
                   FROM tool_calls WHERE corpus = ? AND dialogue = ? ORDER BY position, rowid";
        self.query_rows(sql, [corpus, dialogue], |row| {
            let (position, name, arguments, result): (i64, _, _, _) = row.try_into()?;
            Ok(ToolCall { position: position as usize, name, arguments, result })
        })
    }
}
