//! Removing deleted text from the disk, and leaving the file whole when the connection is idle.

use super::Store;
use super::connection::Erasure;
use super::corpus::CORPUS;
use super::job::Kind;
use crate::error::{Result, invalid};
use crate::progress::note;

impl Store {
    /// [`Self::erase_deleted_text`] carries it out once no transaction is open.
    pub(super) fn request_erasure(&self, erasure: Erasure) {
        self.pending_erasure.set(self.pending_erasure.get().max(Some(erasure)));
    }

    /// The arguments of a call may hold the text of its result, as in `(SELECT 'Hello' AS text)`.
    /// The latest row of `runs` is the running call's.
    pub(super) fn erase_logged_arguments(&self, kind: Kind, name: &str) -> Result<()> {
        let sql = "UPDATE runs SET arguments = json_object('name', ?1), error = NULL
                   WHERE command IN (SELECT value FROM json_each(?2)) AND run < (SELECT max(run) FROM runs)
                       AND iif(json_valid(arguments), arguments ->> 'name', NULL) = ?1 AND arguments <> json_object('name', ?1)";
        self.execute_sql(sql, (name, serde_json::json!(kind.text_commands))).map(drop)
    }

    /// For a corpus that is about to be replaced. A private one is often imported again to remove
    /// someone from it.
    pub(super) fn erase_private_corpus(&self, name: &str) -> Result<()> {
        if self.load_corpus(name).is_ok_and(|old| old.contains_pii) {
            self.erase_logged_arguments(CORPUS, name)?;
            self.request_erasure(Erasure::File);
        }
        Ok(())
    }

    /// Carries out any requested erasure. It rewrites the file, because `secure_delete` is not enough:
    /// a page that was split, or written by another client, keeps copies of rows in its free space.
    pub fn erase_deleted_text(&self) -> Result<()> {
        if !self.connection.is_autocommit() {
            return Ok(());
        }
        let erased = match self.pending_erasure.take() {
            None => Ok(()),
            Some(Erasure::File) => vacuum_database(&self.connection),
            Some(Erasure::FileAndReplies) => {
                self.erase_unused_replies().and(vacuum_database(&self.connection))
            }
        };
        erased.map_err(|error| {
            invalid!("the rows are deleted, but their text is not yet erased from the disk: {error}. VACUUM erases it")
        })
    }

    /// Copies the write-ahead log into the file, as far as other readers allow, so that a copy of
    /// the file alone is whole.
    pub fn checkpoint_wal(&self) {
        if self.connection.is_autocommit() && !self.is_read_only() {
            // After a failure the log still holds everything.
            let _ = self.connection.execute_batch("PRAGMA main.wal_checkpoint(PASSIVE)");
        }
    }
}

pub(super) fn vacuum_database(connection: &rusqlite::Connection) -> Result<()> {
    connection.execute_batch("VACUUM")?;
    let is_blocked: bool =
        connection.query_row("PRAGMA main.wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
    if is_blocked {
        note(
            "Another program has a transaction open, and can still read the deleted text. It stays on the disk until that program closes the database.",
        );
    }
    Ok(())
}
