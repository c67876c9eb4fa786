//! What `report` covers by default, and the queries that only it runs.

use super::Store;
use crate::error::Result;

/// Each number among the features of `:corpus`, in the order of their definitions. `:features` is
/// NULL, or names with commas between them.
pub const SCALAR_FEATURES_QUERY: &str =
    "SELECT feature, value FROM features JOIN feature_definitions AS d USING (feature)
     WHERE corpus = :corpus AND d.measure <> 'vector' AND typeof(value) IN ('real', 'integer')
         AND (:features IS NULL OR instr(',' || lower(:features) || ',', ',' || lower(feature) || ','))
     ORDER BY d.rowid";

impl Store {
    pub fn list_judged_corpora(&self) -> Result<Vec<String>> {
        self.query_column("SELECT DISTINCT corpus FROM scores", [])
    }

    pub fn list_complete_persona_sets(&self) -> Result<Vec<String>> {
        self.query_column("SELECT name FROM persona_sets WHERE complete ORDER BY rowid", [])
    }

    /// The corpus `human`, or else each corpus that imitates none, with each of its finished
    /// simulations, or with `None` if it has none.
    pub fn list_simulation_pairs(
        &self,
        human: Option<&str>,
    ) -> Result<Vec<(String, Option<String>)>> {
        self.query_rows(
            "SELECT h.name, s.name FROM corpora AS h LEFT JOIN corpora AS s ON s.source = h.name AND s.complete
             WHERE coalesce(h.name = ?, h.kind = 'human' OR h.complete AND h.source IS NULL
                 AND h.name NOT IN (SELECT corpus FROM scores))
             ORDER BY h.rowid, s.rowid",
            [human],
            |row| row.try_into(),
        )
    }

    /// In UTC, as `YYYY-MM-DD`.
    pub fn get_current_date(&self) -> Result<String> {
        Ok(self.connection.query_row("SELECT date()", [], |row| row.get(0))?)
    }
}
