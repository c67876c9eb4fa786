//! Tools, the calls of a dialogue, and its state of the tool database.

use super::Store;
use super::checks::ToolCall;
use crate::error::{Error, Result};

/// A row of `tools`, without its set.
#[derive(Clone)]
pub struct ToolDefinition {
    pub name: String,
    pub description: String,
    pub parameters: String,
    pub sql: String,
}

impl Store {
    /// Fails if the set has no tools.
    pub fn load_tools(&self, set: &str) -> Result<Vec<ToolDefinition>> {
        let sql =
            "SELECT name, description, parameters, sql FROM tools WHERE tool_set = ? ORDER BY name";
        let tools = self.query_rows(sql, [set], |row| {
            let (name, description, parameters, sql) = row.try_into()?;
            Ok(ToolDefinition { name, description, parameters, sql })
        })?;
        if tools.is_empty() {
            let sets = self.query_column::<String>("SELECT DISTINCT tool_set FROM tools", [])?;
            return Err(Error::unknown("tool set", set, sets));
        }
        Ok(tools)
    }

    pub fn insert_tool_call(&self, corpus: &str, dialogue: &str, call: &ToolCall) -> Result<()> {
        let sql = "INSERT INTO tool_calls (corpus, dialogue, position, name, arguments, result) VALUES (?, ?, ?, ?, ?, ?)";
        let ToolCall { position, name, arguments, result } = call;
        self.execute_sql(sql, (corpus, dialogue, *position as i64, name, arguments, result))
            .map(drop)
    }

    /// The layout fingerprint and the patch; `None` if the dialogue has changed nothing.
    pub fn load_tool_state(
        &self,
        corpus: &str,
        dialogue: &str,
    ) -> Result<Option<(String, Vec<u8>)>> {
        let sql = "SELECT layout, patch FROM tool_states WHERE corpus = ? AND dialogue = ?";
        Ok(self.query_rows(sql, [corpus, dialogue], |row| row.try_into())?.pop())
    }

    pub fn save_tool_state(
        &self,
        corpus: &str,
        dialogue: &str,
        layout: &str,
        patch: &[u8],
    ) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO tool_states (corpus, dialogue, layout, patch) VALUES (?, ?, ?, ?)";
        self.execute_sql(sql, (corpus, dialogue, layout, patch)).map(drop)
    }

    pub fn delete_tool_state(&self, corpus: &str, dialogue: &str) -> Result<()> {
        let sql = "DELETE FROM tool_states WHERE corpus = ? AND dialogue = ?";
        self.execute_sql(sql, [corpus, dialogue]).map(drop)
    }
}
