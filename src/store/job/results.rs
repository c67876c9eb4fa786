//! The queries that are the same for every kind of result.

use super::kind::Kind;
use super::lock::Lock;
use super::replace::format_staging_name;
use crate::error::{Error, Result};
use crate::store::Store;

impl Store {
    pub fn list_names(&self, kind: Kind) -> Result<Vec<String>> {
        self.query_column(&format!("SELECT name FROM {} ORDER BY name", kind.table), [])
    }

    /// Fails, with the nearest name, unless `name` exists.
    pub fn require_result(&self, kind: Kind, name: &str) -> Result<()> {
        match self.get_state(kind, name)? {
            Some(_) => Ok(()),
            None => Err(Error::unknown(kind.noun, name, self.list_names(kind)?)),
        }
    }

    pub fn delete_result(&self, kind: Kind, name: &str) -> Result<()> {
        self.execute_sql(&format!("DELETE FROM {} WHERE name = ?", kind.table), [name]).map(drop)
    }

    /// Deletes a result and any unfinished replacement of it, and has their text erased.
    pub fn drop_result(&self, kind: Kind, name: &str) -> Result<()> {
        let _lock = Lock::try_acquire(self, kind, name)?;
        let changes = self.connection.total_changes();
        self.erase_logged_arguments(kind, name)?;
        self.delete_orphans(kind.reference_column, name)?;
        self.delete_staged(kind, name)?;
        self.delete_result(kind, name)?;
        if self.connection.total_changes() > changes {
            self.request_erasure(kind.erasure_on_drop);
        }
        Ok(())
    }

    pub(super) fn delete_staged(&self, kind: Kind, name: &str) -> Result<()> {
        let sql = format!("DELETE FROM {} WHERE name = ? AND NOT complete", kind.table);
        self.execute_sql(&sql, [format_staging_name(name)]).map(drop)
    }

    pub fn has_content(&self, kind: Kind, name: &str) -> Result<bool> {
        let sql = format!(
            "SELECT EXISTS (SELECT 1 FROM {} WHERE {} = ?)",
            kind.content_table, kind.reference_column
        );
        Ok(self.query_column::<bool>(&sql, [name])? == [true])
    }

    /// Whether a job is incomplete and has no content, as after a mistyped model.
    pub(super) fn is_empty_incomplete_job(&self, kind: Kind, name: &str) -> Result<bool> {
        let Kind { table, content_table, reference_column, progress_condition, .. } = kind;
        let sql = format!(
            "SELECT NOT complete AND NOT EXISTS (
                 SELECT 1 FROM {content_table} WHERE {reference_column} = ?1 AND ({progress_condition}))
             FROM {table} WHERE name = ?1"
        );
        Ok(self.query_column::<bool>(&sql, [name])? == [true])
    }
}
