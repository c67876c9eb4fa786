//! What a database holds, by name: for help, completion and "did you mean".

use super::Store;
use super::corpus::Participant;
use crate::error::Result;

impl Store {
    /// The files of the database and of those attached to it.
    pub fn list_open_files(&self) -> Result<Vec<String>> {
        self.query_column("SELECT file FROM pragma_database_list WHERE file <> ''", [])
    }

    /// Whether `sql` is a valid statement that has no result.
    pub fn has_no_result(&self, sql: &str) -> bool {
        self.connection.prepare(sql).is_ok_and(|statement| statement.column_count() == 0)
    }

    /// Tables and views, temporary and attached ones included, whose names are `LIKE` the pattern.
    pub fn list_table_names(&self, pattern: &str) -> Result<Vec<String>> {
        self.query_column(
            "SELECT DISTINCT name FROM pragma_table_list
             WHERE type <> 'shadow' AND name NOT LIKE 'sqlite\\_%' ESCAPE '\\' AND name LIKE ?
             ORDER BY name",
            [pattern],
        )
    }

    /// Each column's name and declared type. None for a view that no longer compiles.
    pub fn list_columns(&self, table: &str) -> Vec<(String, String)> {
        let sql = "SELECT name, type FROM pragma_table_xinfo(?) WHERE hidden <> 1";
        self.query_rows(sql, [table], |row| row.try_into()).unwrap_or_default()
    }

    /// SQLite's scalar and aggregate functions, and colloq's.
    pub fn list_function_names(&self) -> Result<Vec<String>> {
        self.query_column(
            "SELECT DISTINCT name FROM pragma_function_list WHERE name GLOB '[a-z]*'",
            [],
        )
    }

    /// The statements that made the tables whose names are `LIKE` the pattern, with their indexes
    /// and triggers.
    pub fn list_schema_definitions(&self, pattern: &str) -> Result<Vec<String>> {
        self.query_column(
            "SELECT sql FROM (SELECT * FROM sqlite_schema UNION ALL SELECT * FROM sqlite_temp_schema)
             WHERE sql IS NOT NULL AND tbl_name LIKE ?1
             UNION ALL SELECT definition FROM stored_commands WHERE name LIKE ?1",
            [pattern],
        )
    }

    /// The names that users put in quotes.
    pub fn list_data_names(&self) -> Result<Vec<String>> {
        self.query_column(
            "SELECT name FROM corpora UNION SELECT name FROM lexica UNION SELECT name FROM persona_sets
             UNION SELECT feature FROM feature_definitions",
            [],
        )
    }

    /// In each corpus and persona set, or in `owner` alone, the item `id` or else the first: whether
    /// it is a dialogue, its owner and its id.
    pub fn find_dialogues_and_personas(
        &self,
        owner: Option<&String>,
        id: Option<&String>,
    ) -> Result<Vec<(bool, String, String)>> {
        self.query_rows(
            "SELECT 1, corpus, dialogue, min(rowid) FROM dialogues
             WHERE corpus = coalesce(?1, corpus) AND dialogue = coalesce(?2, dialogue) GROUP BY corpus
             UNION ALL
             SELECT 0, persona_set, persona, min(rowid) FROM persona_profiles
             WHERE persona_set = coalesce(?1, persona_set) AND persona = coalesce(?2, persona)
             GROUP BY persona_set",
            (owner, id),
            |row| row.try_into(),
        )
    }

    /// Each column of a persona that has a value, with that value.
    pub fn load_persona_fields(&self, set: &str, id: &str) -> Result<Vec<[String; 2]>> {
        let mut fields = Vec::new();
        for (name, _) in self.list_columns("personas") {
            if !["persona_set", "persona", "attributes"].contains(&&*name) {
                let sql = format!(
                    "SELECT CAST({} AS TEXT) FROM personas WHERE persona_set = ? AND persona = ?",
                    super::quote_identifier(&name)
                );
                let value: Option<String> = self.query_column(&sql, [set, id])?.pop().flatten();
                fields.extend(value.map(|value| [name, value]));
            }
        }
        Ok(fields)
    }
}

impl Participant {
    /// Such as `female, age 34, affect 7`.
    pub fn format_survey(&self) -> String {
        let age = self.age.map(|age| format!("age {age}"));
        let affect = self.affect.map(|affect| format!("affect {affect}"));
        [self.gender.clone(), age, affect].into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}
