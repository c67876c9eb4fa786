//! The connection to a database, and the queries and transactions on it.

use std::cell::Cell;
use std::sync::Arc;

use rusqlite::{Connection, MAIN_DB, Params, Row};

use super::cache::Cache;
use crate::error::{Result, bail};
use crate::interrupt;

/// A connection to a colloq database, with what has been loaded from it.
pub struct Store {
    pub connection: Connection,
    pub cache: Arc<Cache>,
    pub(super) pending_erasure: Cell<Option<Erasure>>,
}

/// What must be removed from the disk after a deletion.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Erasure {
    /// The free space of the database, and its write-ahead log.
    File,
    /// Also the cached replies about corpora and persona sets that are gone.
    FileAndReplies,
}

impl Store {
    pub fn new(connection: Connection, cache: Arc<Cache>) -> Self {
        Self { connection, cache, pending_erasure: Cell::new(None) }
    }

    pub fn is_read_only(&self) -> bool {
        self.connection.is_readonly(MAIN_DB).unwrap_or(true)
    }

    /// `None` for a database in memory.
    pub(super) fn get_path(&self) -> Option<&str> {
        self.connection.path().filter(|path| !path.is_empty())
    }

    pub(super) fn get_journal_mode(&self) -> Result<String> {
        Ok(self.connection.query_row("PRAGMA main.journal_mode", [], |row| row.get(0))?)
    }

    pub(super) fn set_journal_mode(&self, mode: &str) -> Result<()> {
        Ok(self.connection.pragma_update(Some("main"), "journal_mode", mode)?)
    }

    /// Runs `operation` so that all of its changes are kept, or none. It nests, also in the user's own
    /// transaction.
    pub fn run_in_transaction<T>(&self, operation: impl FnOnce() -> Result<T>) -> Result<T> {
        // A transaction that starts by reading cannot wait for another writer.
        let (begin, commit, rollback) = if self.connection.is_autocommit() && !self.is_read_only() {
            ("BEGIN IMMEDIATE", "COMMIT", "ROLLBACK")
        } else {
            ("SAVEPOINT colloq", "RELEASE colloq", "ROLLBACK TO colloq; RELEASE colloq")
        };
        self.connection.execute_batch(begin)?;
        let result = operation().and_then(|value| {
            self.connection.execute_batch(commit)?;
            Ok(value)
        });
        if result.is_err() {
            // After some errors SQLite has rolled back by itself; the first error is the one to show.
            let _ = interrupt::run_uninterruptible(|| self.connection.execute_batch(rollback));
        }
        result
    }

    /// Runs `operation`, which commits often, without waiting for the disk at each commit. A power cut can
    /// undo the latest of them, until the next commit after it.
    pub fn run_without_sync<T>(&self, operation: impl FnOnce() -> Result<T>) -> Result<T> {
        const NORMAL: i64 = 1;
        if !self.connection.is_autocommit() {
            return operation();
        }
        let level: i64 = self.connection.query_row("PRAGMA synchronous", [], |row| row.get(0))?;
        let set = |level: i64| self.connection.pragma_update(None, "synchronous", level);
        set(level.min(NORMAL))?;
        let result = operation();
        let restored = interrupt::run_uninterruptible(|| set(level));
        result.and_then(|value| Ok(restored.map(|()| value)?))
    }

    /// Model replies cost time or money, so they must not be lost to a rollback.
    pub fn require_autocommit(&self) -> Result<()> {
        if !self.connection.is_autocommit() {
            bail!("a command that calls a model cannot run inside a transaction; COMMIT first");
        }
        Ok(())
    }

    pub fn execute_sql(&self, sql: &str, parameters: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(parameters)?)
    }

    /// Every row of a query, as `read` makes it.
    pub fn query_rows<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut statement = self.connection.prepare_cached(sql)?;
        Ok(statement.query_map(parameters, read)?.collect::<Result<_, _>>()?)
    }

    /// The first column of every row.
    pub fn query_column<T: rusqlite::types::FromSql>(
        &self,
        sql: &str,
        parameters: impl Params,
    ) -> Result<Vec<T>> {
        self.query_rows(sql, parameters, |row| row.get(0))
    }
}

/// `name` as an SQL identifier.
pub fn quote_identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
