//! The log of commands.
//!
//! No call waits for the write lock in order to be logged. An entry stays in memory until a write
//! succeeds: during the call, after a later statement, or when the database is closed.

use std::cell::RefCell;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use serde_json::Value;

use super::Store;
use crate::error::{Error, Result};
use crate::model::{LanguageModel, Usage};
use crate::{interrupt, progress};

/// How long closing waits for the write lock, unless an entry has usage to account for.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(250);

/// A row of `runs`.
struct RunEntry {
    command: String,
    arguments: Value,
    started_at: Duration,
    model: Option<(String, Option<String>)>,
    usage: [i64; 3],
    status: &'static str,
    error: Option<String>,
    seconds: Option<f64>,
    row_id: Option<i64>,
    is_saved: bool,
}

/// The entries of one connection that are running or not yet saved, oldest first.
#[derive(Default)]
pub struct RunLog(RefCell<Vec<RunEntry>>);

/// A running call's entry in the log.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub store: &'a Store,
    log: &'a RunLog,
    index: usize,
}

impl RunLog {
    /// Runs `operation`, and logs it as a call of `command`. A read-only database logs nothing.
    pub fn record_call<T>(
        &self,
        store: &Store,
        command: &str,
        arguments: Value,
        operation: impl FnOnce(Run) -> Result<T>,
    ) -> Result<T> {
        let (start, index) = (Instant::now(), self.0.borrow().len());
        self.0.borrow_mut().push(RunEntry {
            command: command.to_owned(),
            arguments,
            started_at: SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default(),
            model: None,
            usage: [0; 3],
            status: "running",
            error: None,
            seconds: None,
            row_id: None,
            is_saved: false,
        });
        let run = Run { store, log: self, index };
        let result = self.flush_entries(store).and_then(|()| operation(run));
        let logged = run.update_entry(|entry| {
            entry.status = match result.as_ref().map_err(Error::cause) {
                Ok(_) => "done",
                Err(Error::Interrupted) => "interrupted",
                Err(_) => "failed",
            };
            entry.error = result.as_ref().err().map(Error::to_string);
            entry.seconds = Some(start.elapsed().as_secs_f64());
        });
        result.and_then(|value| logged.map(|()| value))
    }

    /// Saves the unsaved entries if the write lock is available.
    pub fn flush_entries(&self, store: &Store) -> Result<()> {
        self.flush_with_timeout(store, Duration::ZERO)
    }

    /// The last attempt to save the entries.
    pub fn close_log(&self, store: &Store) {
        let has_usage = self.0.borrow().iter().any(|entry| entry.usage != [0; 3]);
        let timeout = if has_usage { store.get_busy_timeout() } else { Ok(CLOSE_TIMEOUT) };
        // An error leaves the entries unsaved, which the note reports.
        let _ = timeout.and_then(|timeout| self.flush_with_timeout(store, timeout));
        if let count @ 1.. = self.0.borrow().len()
            && store.connection.is_autocommit()
        {
            progress::note(format!(
                "Calls not logged in runs, because the database could not be written: {count}."
            ));
        }
    }

    fn flush_with_timeout(&self, store: &Store, timeout: Duration) -> Result<()> {
        let mut entries = self.0.borrow_mut();
        if entries.iter().any(|entry| !entry.is_saved) {
            let save_all = || {
                let mut unsaved = entries.iter_mut().filter(|entry| !entry.is_saved);
                unsaved.try_for_each(|entry| entry.save_entry(store))
            };
            let saved =
                interrupt::run_uninterruptible(|| store.try_write_with_timeout(timeout, save_all))?;
            if saved.is_some() || store.is_read_only() {
                entries.iter_mut().for_each(|entry| entry.is_saved = true);
            }
        }
        // Only the last entries are removed, so the index of each running call stays valid.
        while entries.pop_if(|entry| entry.is_saved && entry.seconds.is_some()).is_some() {}
        Ok(())
    }
}

impl RunEntry {
    fn save_entry(&mut self, store: &Store) -> Result<()> {
        const STARTED_AT: &str = "strftime('%Y-%m-%dT%H:%M:%fZ', ?2, 'unixepoch')";
        let started_at = self.started_at.as_secs_f64();
        let (model, revision) = self.model.clone().unzip();
        let [requests, prompt_tokens, completion_tokens] = self.usage;
        let update = |row_id: Option<i64>| {
            store.execute_sql(
                &format!(
                    "UPDATE runs SET model = ?3, model_revision = ?4, requests = ?5, prompt_tokens = ?6,
                         completion_tokens = ?7, status = ?8, error = ?9, seconds = round(?10, 3)
                     WHERE run = ?1 AND started_at = {STARTED_AT}"
                ),
                rusqlite::params![
                    row_id,
                    started_at,
                    model,
                    revision,
                    requests,
                    prompt_tokens,
                    completion_tokens,
                    self.status,
                    self.error,
                    self.seconds
                ],
            )
        };
        // The row is missing before the first save, and after a rollback of that save.
        if update(self.row_id)? == 0 {
            store.execute_sql(
                &format!(
                    "INSERT INTO runs (command, started_at, arguments, seed)
                     VALUES (?1, {STARTED_AT}, ?3, ?3 ->> 'seed')"
                ),
                (&self.command, started_at, &self.arguments),
            )?;
            self.row_id = Some(store.connection.last_insert_rowid());
            update(self.row_id)?;
        }
        Ok(())
    }
}

impl Run<'_> {
    fn update_entry(&self, modify: impl FnOnce(&mut RunEntry)) -> Result<()> {
        if let Some(entry) = self.log.0.borrow_mut().get_mut(self.index) {
            modify(entry);
            entry.is_saved = false;
        }
        self.log.flush_entries(self.store)
    }

    /// The values of the call's arguments that are text.
    pub fn list_text_arguments(&self) -> Vec<String> {
        let entries = self.log.0.borrow();
        let arguments = entries.get(self.index).and_then(|entry| entry.arguments.as_object());
        arguments
            .into_iter()
            .flatten()
            .filter_map(|(_, value)| value.as_str().map(String::from))
            .collect()
    }

    pub fn log_model(&self, model: &dyn LanguageModel) -> Result<()> {
        self.update_entry(|entry| {
            entry.model = Some((model.get_name().into(), model.get_revision().map(Into::into)));
        })
    }

    pub fn log_usage(&self, usage: Usage) -> Result<()> {
        let counts =
            [usage.requests as i64, usage.prompt_tokens as i64, usage.completion_tokens as i64];
        self.update_entry(|entry| {
            entry.usage.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count)
        })
    }
}
