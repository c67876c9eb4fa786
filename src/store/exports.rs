//! The record of what `export_corpus` has written.

use std::ops::RangeInclusive;

use super::Store;
use crate::error::Result;

impl Store {
    /// Whether this content is an export of `corpus`, or of another corpus that still exists.
    pub fn has_export(&self, fingerprint: &str, corpus: &str) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM exports WHERE fingerprint = ? AND (corpus = ? OR corpus IN (SELECT name FROM corpora)))";
        Ok(self.connection.query_row(sql, [fingerprint, corpus], |row| row.get(0))?)
    }

    /// Records nothing if the write lock is not available.
    pub fn record_export(&self, fingerprint: &str, corpus: &str) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO exports VALUES (?, ?)";
        self.try_write(|| self.execute_sql(sql, [fingerprint, corpus])).map(drop)
    }

    /// When each export to `path` by release 0.1.0 ran, in Unix seconds. That release recorded no
    /// fingerprints, and had no argument `replace`.
    pub fn list_legacy_export_periods(&self, path: &str) -> Result<Vec<RangeInclusive<f64>>> {
        self.query_rows(
            "SELECT unixepoch(started_at, 'subsec'), seconds FROM runs
             WHERE command = 'export_corpus' AND status = 'done'
                 AND arguments ->> 'path' = ? AND arguments ->> 'replace' IS NULL",
            [path],
            |row| row.try_into().map(|(start, seconds): (f64, f64)| start..=start + seconds),
        )
    }
}
