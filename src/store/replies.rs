//! Replies that have been paid for, in a file beside the database, where no rollback reaches them.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, TransactionBehavior};
use serde_json::{Value, json};

use super::Store;
use super::erase::vacuum_database;
use crate::error::{Result, invalid};
use crate::model::{Reply, Usage};
use crate::stats::vector;

const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS replies (
        -- The SHA-256 of the model and the whole request.
        request BLOB PRIMARY KEY,
        model TEXT NOT NULL,
        text TEXT NOT NULL,
        raw TEXT,
        cut_off INTEGER NOT NULL,
        log_probabilities BLOB NOT NULL,
        prompt_tokens INTEGER NOT NULL,
        completion_tokens INTEGER NOT NULL
    );
    -- The cache_id of each corpus and persona set whose text a call could read, as a JSON array.
    CREATE TABLE IF NOT EXISTS scopes (scope INTEGER PRIMARY KEY, source_ids TEXT NOT NULL UNIQUE);
    -- The calls that used each reply.
    CREATE TABLE IF NOT EXISTS reply_scopes (
        request BLOB NOT NULL,
        scope INTEGER NOT NULL,
        PRIMARY KEY (request, scope)
    ) WITHOUT ROWID";

const TEXT_SOURCES: &str =
    "(SELECT name, cache_id FROM corpora UNION ALL SELECT name, cache_id FROM persona_sets)";

pub type Key = [u8; 32];

pub struct ReplyCache(Mutex<Connection>);

impl Store {
    fn get_replies_path(&self) -> Option<String> {
        self.get_path().map(|path| format!("{path}-replies"))
    }

    /// The sources whose text a call may send to a model: those that `arguments` name or, if they
    /// name none, all that exist now.
    fn find_scope(&self, arguments: &[String]) -> Result<Value> {
        let sql = format!(
            "SELECT cache_id, name IN (SELECT value FROM json_each(?)) FROM {TEXT_SOURCES} ORDER BY 1"
        );
        let mut sources: Vec<(Option<i64>, bool)> =
            self.query_rows(&sql, [json!(arguments)], |row| row.try_into())?;
        if sources.iter().any(|&(_, is_named)| is_named) {
            sources.retain(|&(_, is_named)| is_named);
        }
        Ok(sources.into_iter().map(|(id, _)| id).collect())
    }

    /// Records that a call with these text `arguments` used the replies with these `keys`.
    pub fn record_reply_use(&self, arguments: &[String], keys: &[Key]) -> Result<()> {
        let (source_ids, replies) = (self.find_scope(arguments)?, self.open_reply_cache()?);
        let mut connection = replies.lock_connection();
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        transaction
            .prepare_cached("INSERT OR IGNORE INTO scopes (source_ids) VALUES (?)")?
            .execute([&source_ids])?;
        let sql =
            "INSERT OR IGNORE INTO reply_scopes SELECT ?, scope FROM scopes WHERE source_ids = ?";
        for key in keys {
            transaction.prepare_cached(sql)?.execute((key, &source_ids))?;
        }
        Ok(transaction.commit()?)
    }

    /// Erases each reply unless some call that used it still has all of its sources.
    pub(super) fn erase_unused_replies(&self) -> Result<()> {
        if self.get_replies_path().is_some_and(|path| !Path::new(&path).exists()) {
            return Ok(());
        }
        let (existing, replies) = (self.find_scope(&[])?, self.open_reply_cache()?);
        let connection = replies.lock_connection();
        connection.execute(
            "DELETE FROM reply_scopes WHERE scope IN (
                 SELECT scope FROM scopes, json_each(source_ids) WHERE value NOT IN (SELECT value FROM json_each(?)))",
            [existing],
        )?;
        connection.execute_batch(
            "DELETE FROM replies WHERE request NOT IN (SELECT request FROM reply_scopes);
             DELETE FROM scopes WHERE scope NOT IN (SELECT scope FROM reply_scopes)",
        )?;
        vacuum_database(&connection)
    }

    /// Those of a database in memory last as long as it does.
    pub fn open_reply_cache(&self) -> Result<Arc<ReplyCache>> {
        self.cache.get_or_load("", 0, || {
            let path = self.get_replies_path().unwrap_or(":memory:".into());
            // Replies are as private as their database.
            #[cfg(unix)]
            if let Some(Ok(own)) = self.get_path().map(std::fs::metadata) {
                use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
                let mut options = std::fs::File::options();
                // If this fails, the file is there already, or opening it will say why not.
                _ = options
                    .write(true)
                    .create_new(true)
                    .mode(own.mode() & 0o666 | 0o600)
                    .open(&path);
            }
            let open = || {
                let connection = Connection::open(&path)?;
                connection.busy_timeout(Duration::from_secs(10))?;
                connection.execute_batch(SCHEMA).map(|()| ReplyCache(connection.into()))
            };
            open().map_err(|error| invalid!("cannot keep replies in {path}: {error}"))
        })
    }
}

impl ReplyCache {
    fn lock_connection(&self) -> MutexGuard<'_, Connection> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get_reply(&self, key: &Key) -> Result<Option<Reply>> {
        let sql = "SELECT text, raw, cut_off, log_probabilities FROM replies WHERE request = ?";
        let read = |row: &rusqlite::Row| {
            let (text, raw, cut_off, bytes): (_, _, _, Vec<u8>) = row.try_into()?;
            let values = vector::from_bytes(&bytes).unwrap_or_default();
            Ok(Reply { text, raw, cut_off, values, ..Reply::default() })
        };
        Ok(self.lock_connection().prepare_cached(sql)?.query_row([key], read).optional()?)
    }

    pub fn list_models(&self) -> Result<Vec<String>> {
        let connection = self.lock_connection();
        let mut statement = connection.prepare("SELECT DISTINCT model FROM replies")?;
        Ok(statement.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// Returns the number of deleted replies.
    pub fn delete_for_model(&self, model: &str) -> Result<usize> {
        let connection = self.lock_connection();
        let count = connection.execute("DELETE FROM replies WHERE model = ?", [model])?;
        vacuum_database(&connection).map(|()| count)
    }

    pub fn insert_reply(&self, key: &Key, model: &str, reply: &Reply, usage: Usage) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
        let Reply { text, raw, cut_off, values, .. } = reply;
        let bytes = vector::to_bytes(values);
        let (prompt, completion) = (usage.prompt_tokens as i64, usage.completion_tokens as i64);
        let values = (key, model, text, raw, cut_off, bytes, prompt, completion);
        self.lock_connection().prepare_cached(sql)?.execute(values)?;
        Ok(())
    }
}
