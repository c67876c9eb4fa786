//! Transactions for readers, which must not depend on the write lock.

use std::time::Duration;

use rusqlite::{ErrorCode, MAIN_DB, TransactionState};

use super::Store;
use crate::error::{Error, Result};
use crate::interrupt;

impl Store {
    /// Runs `operation` atomically and on one snapshot. It locks only the schemas that it writes to,
    /// and waits for such a lock only if it has not read that schema first.
    pub fn run_in_deferred_transaction<T>(
        &self,
        operation: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        // A running statement holds a snapshot already, and one that writes allows no savepoint.
        if self.connection.is_busy() {
            return operation();
        }
        self.execute_sql("SAVEPOINT deferred_work", [])?;
        let result = operation()
            .and_then(|value| self.execute_sql("RELEASE deferred_work", []).map(|_| value));
        if result.is_err() {
            let rollback = "ROLLBACK TO deferred_work; RELEASE deferred_work";
            // SQLite may have rolled back by itself; the first error is the one to show.
            let _ = interrupt::run_uninterruptible(|| self.connection.execute_batch(rollback));
        }
        result
    }

    /// Runs an optional write, such as that of a cache or a log, in one transaction.
    ///
    /// Returns `None` at once if another program holds the write lock, the database is read-only,
    /// a statement is running, or the user's transaction has not taken the write lock.
    pub fn try_write<T>(&self, write: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
        self.try_write_with_timeout(Duration::ZERO, write)
    }

    /// As [`Self::try_write`], waiting up to `timeout` for the write lock.
    pub fn try_write_with_timeout<T>(
        &self,
        timeout: Duration,
        write: impl FnOnce() -> Result<T>,
    ) -> Result<Option<T>> {
        let connection = &self.connection;
        let can_lock = connection.is_autocommit()
            || connection.transaction_state(Some(MAIN_DB))? == TransactionState::Write;
        if !can_lock || self.is_read_only() || connection.is_busy() {
            return Ok(None);
        }
        let previous_timeout = self.get_busy_timeout()?;
        connection.busy_timeout(timeout)?;
        let result = self.run_in_transaction(write);
        connection.busy_timeout(previous_timeout)?;
        match result {
            Err(Error::Sqlite(error))
                if matches!(
                    error.sqlite_error_code(),
                    Some(ErrorCode::DatabaseBusy | ErrorCode::ReadOnly)
                ) =>
            {
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    pub fn get_busy_timeout(&self) -> Result<Duration> {
        Ok(Duration::from_millis(self.get_pragma("busy_timeout")?.unsigned_abs()))
    }

    /// A number that changes whenever another connection has committed.
    pub fn get_data_version(&self) -> Result<i64> {
        self.get_pragma("data_version")
    }

    /// Runs `operation`, which commits often, with few checkpoints: each waits for the disk twice.
    pub fn defer_checkpoints<T>(&self, operation: impl FnOnce() -> Result<T>) -> Result<T> {
        const MAX_WAL_PAGES: i64 = 16_384;
        let previous_pages = self.get_pragma("wal_autocheckpoint")?;
        let set = |pages: i64| self.connection.pragma_update(None, "wal_autocheckpoint", pages);
        set(MAX_WAL_PAGES)?;
        let result = operation();
        let restored = interrupt::run_uninterruptible(|| set(previous_pages));
        result.and_then(|value| Ok(restored.map(|()| value)?))
    }

    fn get_pragma(&self, name: &str) -> Result<i64> {
        Ok(self.connection.pragma_query_value(None, name, |row| row.get(0))?)
    }
}
