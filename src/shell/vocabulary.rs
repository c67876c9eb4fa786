//! The names in a database, for completion and for suggestions in errors.

use super::reference;
use crate::function::{Body, list_functions};
use crate::store::Store;
use crate::text::sql::{Token, tokenize_sql};

/// The names in a database. Read errors are ignored, because the names are only suggestions.
#[derive(Default)]
pub struct Vocabulary {
    /// Each with its columns.
    pub tables: Vec<(String, Vec<String>)>,
    pub functions: Vec<String>,
    /// Each with its parameters.
    pub commands: Vec<(String, Vec<String>)>,
    pub data: Vec<String>,
}

pub fn list_names(named: &[(String, Vec<String>)]) -> Vec<String> {
    named.iter().map(|(name, _)| name.clone()).collect()
}

pub fn get_identifier(token: &Token) -> Option<String> {
    token.is_identifier().then(|| token.unquote_text().to_lowercase())
}

impl Vocabulary {
    pub fn from_store(store: &Store) -> Self {
        let tables = store.list_table_names("%").unwrap_or_default().into_iter().map(|table| {
            let columns = store.list_columns(&table).into_iter().map(|(name, _)| name).collect();
            (table, columns)
        });
        let commands =
            reference::describe_commands(store).into_iter().flat_map(|(_, entries)| entries);
        let commands =
            commands.map(|c| (c.name, c.parts.into_iter().map(|[name, ..]| name).collect()));
        Self {
            tables: tables.collect(),
            functions: store.list_function_names().unwrap_or_default(),
            commands: commands.collect(),
            data: store.list_data_names().unwrap_or_default(),
        }
    }

    /// What can follow `FROM`.
    pub fn list_relations(&self) -> Vec<String> {
        let table_valued =
            list_functions().filter(|function| matches!(function.body, Body::Table(..)));
        list_names(&self.tables)
            .into_iter()
            .chain(table_valued.map(|f| f.name.to_owned()))
            .collect()
    }

    /// The columns of the tables that `sql` names.
    pub fn list_referenced_columns(&self, sql: &str) -> Vec<String> {
        let words: foldhash::HashSet<_> =
            tokenize_sql(sql).filter_map(|t| get_identifier(&t)).collect();
        let tables = self.tables.iter().filter(|(table, _)| words.contains(&table.to_lowercase()));
        tables.flat_map(|(_, columns)| columns.clone()).collect()
    }
}
