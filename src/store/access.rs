//! Which tables and views a statement reads, as SQLite's authorizer reports them.

use std::cell::RefCell;
use std::collections::BTreeSet;

use rusqlite::Connection;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};

use crate::error::Result;

#[derive(Default)]
pub struct Accesses {
    /// The tables, views and triggers of any schema.
    pub names: BTreeSet<String>,
    /// The tables and views of the main schema from which a column is read.
    pub main_relations: BTreeSet<String>,
    /// The columns of `speaker_features`.
    pub feature_columns: BTreeSet<String>,
}

thread_local! {
    /// Set inside [`trace_accesses`].
    static ACCESSES: RefCell<Option<Accesses>> = const { RefCell::new(None) };
}

pub fn install_authorizer(connection: &mut Connection) -> Result<()> {
    Ok(connection.authorizer(Some(|context: AuthContext| {
        if let AuthAction::Read { table_name, column_name } = context.action {
            ACCESSES.with_borrow_mut(|accesses| {
                let Some(Accesses { names, main_relations, feature_columns }) = accesses else {
                    return;
                };
                names.extend(context.accessor.into_iter().chain([table_name]).map(String::from));
                if table_name == "speaker_features" {
                    feature_columns.insert(column_name.to_owned());
                }
                if context.database_name == Some("main") {
                    main_relations.insert(table_name.to_owned());
                }
            });
        }
        Authorization::Allow
    }))?)
}

/// Runs `prepare`, which prepares a statement on a connection that has the authorizer.
pub fn trace_accesses<T>(prepare: impl FnOnce() -> T) -> (T, Accesses) {
    ACCESSES.set(Some(Accesses::default()));
    (prepare(), ACCESSES.take().unwrap_or_default())
}
