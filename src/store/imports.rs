//! Writing what an import has read.

use std::ops::Range;

use rusqlite::config::DbConfig::{SQLITE_DBCONFIG_ENABLE_FKEY, SQLITE_DBCONFIG_ENABLE_TRIGGER};
use rusqlite::types::{Assign, Value};
use rusqlite::{Statement, ToSql, ffi, params_from_iter};

use super::Store;
use super::corpus::{CORPUS, Dialogue, TurnTimes};
use crate::error::{Error, Result};
use crate::{interrupt, progress};

/// Turns to an `INSERT`. One statement for each turn spends most of its time opening tables.
const BATCH_SIZE: usize = 32;
/// With fewer turns, to change the kind of journal costs more than it saves.
const MIN_BULK_TURNS: usize = 50_000;
/// They keep existing features and indexes fresh, and what is new has none.
const SKIPPABLE_TRIGGERS: &str = "'dialogue_inserted', 'mark_turn_inserted', 'participant_added', 'term_added', 'turn_added', 'turn_text_added'";

/// An import binds only as many of these as its turns use.
const TURN_COLUMNS: [&str; 6] = ["speaker", "text", "role", "meta", "start_seconds", "end_seconds"];

/// A turn in a fraction of the memory of [`super::corpus::Turn`], for corpora of millions.
pub struct PackedTurn {
    /// The speaker's index among the dialogue's participants.
    pub speaker_index: u32,
    /// Where its text is in the table that it was read from, unless `extras` has it.
    pub cell: Range<u32>,
    pub extras: Option<Box<Extras>>,
}

#[derive(Default, PartialEq)]
pub struct Extras {
    pub role: Option<Box<str>>,
    pub text: Option<Box<str>>,
    /// JSON.
    pub meta: Option<Box<str>>,
    pub times: TurnTimes,
}

impl Extras {
    /// How many of [`TURN_COLUMNS`] reach its last value.
    fn count_columns(&self) -> usize {
        match self {
            Self { times, .. } if *times != TurnTimes::default() => 6,
            Self { meta: Some(_), .. } => 4,
            Self { role: Some(_), .. } => 3,
            _ => 2,
        }
    }
}

impl PackedTurn {
    pub fn get_times(&self) -> TurnTimes {
        self.extras.as_deref().map(|extras| extras.times).unwrap_or_default()
    }

    /// The role, the text and the meta. `cells` is the text of the table that it was read from.
    pub fn unpack_cells<'a>(&'a self, cells: &'a str) -> [Option<&'a str>; 3] {
        let cell = &cells[self.cell.start as usize..self.cell.end as usize];
        match self.extras.as_deref() {
            Some(Extras { role, text, meta, .. }) => {
                [role.as_deref(), text.as_deref().or(Some(cell)), meta.as_deref()]
            }
            None => [None, Some(cell), None],
        }
    }
}

/// Text that SQLite reads where it is. To copy each value would take a fifth of an import's time.
struct BorrowedText<'a>(&'a str);

impl ToSql for BorrowedText<'_> {
    fn to_sql(&self, target: Assign) -> rusqlite::Result<()> {
        // SAFETY: `insert_packed` alone binds these, to statements that it drops before the text.
        unsafe { target.assign_text(self.0, ffi::SQLITE_STATIC()) }
    }
}

impl Store {
    /// Runs `import`, which writes a corpus of this many turns in one transaction.
    ///
    /// The write-ahead log writes each page twice. A rollback journal writes new pages once, but
    /// locks readers out, so it serves only for the first corpus of a file that nobody else has open.
    pub fn run_bulk_import<T>(
        &self,
        turns: usize,
        import: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let is_first = turns >= MIN_BULK_TURNS && self.list_names(CORPUS)?.is_empty();
        // SQLite refuses the change in a transaction, or while the file is open elsewhere.
        if !is_first
            || self.get_journal_mode()? != "wal"
            || self.set_journal_mode("delete").is_err()
        {
            return import();
        }
        let synced = self.connection.pragma_update(Some("main"), "synchronous", "FULL");
        let result = synced.map_err(Error::from).and_then(|()| import());
        let restored = interrupt::run_uninterruptible(|| self.set_journal_mode("wal"));
        result.and_then(|value| restored.map(|()| value))
    }

    /// Fills a new corpus. `turns` has the turns of each of `dialogues`, which point into `cells`.
    pub fn insert_imported_corpus(
        &self,
        corpus: &str,
        dialogues: &[Dialogue],
        turns: &[Vec<PackedTurn>],
        cells: &str,
    ) -> Result<()> {
        self.insert_unchecked(&["dialogues", "participants", "utterances"], || {
            dialogues.iter().try_for_each(|dialogue| self.insert_dialogue(corpus, dialogue))?;
            self.insert_packed(corpus, dialogues, turns, cells)
        })
    }

    /// Fills `tables` with the rows of something new, whose parents are all there, with triggers and
    /// foreign keys off. They stay on if a user has a trigger on inserting there.
    pub(super) fn insert_unchecked(
        &self,
        tables: &[&str],
        insert: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let other_triggers: Vec<String> = self.query_column(
            &format!(
                "SELECT name FROM (SELECT * FROM sqlite_schema UNION ALL SELECT * FROM sqlite_temp_schema)
                 WHERE type = 'trigger' AND lower(tbl_name) IN (SELECT value FROM json_each(?))
                 AND sql LIKE '%INSERT%ON%' || tbl_name || '%BEGIN%' AND name NOT IN ({SKIPPABLE_TRIGGERS})"
            ),
            [serde_json::json!(tables)],
        )?;
        let has_keys = self.connection.db_config(SQLITE_DBCONFIG_ENABLE_FKEY)?;
        let enable_checks = |is_on| {
            self.connection.set_db_config(SQLITE_DBCONFIG_ENABLE_TRIGGER, is_on)?;
            self.connection.set_db_config(SQLITE_DBCONFIG_ENABLE_FKEY, is_on && has_keys)
        };
        enable_checks(!other_triggers.is_empty())?;
        let inserted = insert();
        enable_checks(true)?;
        inserted
    }

    fn insert_packed(
        &self,
        corpus: &str,
        dialogues: &[Dialogue],
        turns: &[Vec<PackedTurn>],
        cells: &str,
    ) -> Result<()> {
        // In the order of the primary key, each row goes at the end of the last page.
        let mut sorted: Vec<_> = dialogues.iter().zip(turns).collect();
        sorted.sort_by_key(|(dialogue, _)| &dialogue.id);
        let all_extras = turns.iter().flatten().filter_map(|turn| turn.extras.as_deref());
        let parameter_count = all_extras.map(Extras::count_columns).max().unwrap_or(2);
        // For each number of turns, a statement. OR FAIL spares it a journal of its own, and the
        // caller's transaction still undoes all.
        let mut inserts: [Option<Statement>; BATCH_SIZE] = [const { None }; BATCH_SIZE];
        for (dialogue, turns) in
            progress::create_bar(corpus, sorted.len()).wrap_iter(sorted.into_iter())
        {
            for (offset, batch) in (0_i64..).step_by(BATCH_SIZE).zip(turns.chunks(BATCH_SIZE)) {
                interrupt::check()?;
                let insert = match &mut inserts[batch.len() - 1] {
                    Some(insert) => insert,
                    none => none.insert(self.prepare_turns(
                        corpus,
                        batch.len(),
                        &TURN_COLUMNS[..parameter_count],
                    )?),
                };
                insert.raw_bind_parameter(2, &dialogue.id)?;
                insert.raw_bind_parameter(3, offset)?;
                for (parameter_index, turn) in (4..).step_by(parameter_count).zip(batch) {
                    let speaker = &dialogue.participants[turn.speaker_index as usize].speaker;
                    insert.raw_bind_parameter(parameter_index, BorrowedText(speaker))?;
                    let [role, text, meta] = turn.unpack_cells(cells);
                    let texts = [text, role, meta].into_iter().take(parameter_count - 1);
                    for (parameter_index, value) in (parameter_index + 1..).zip(texts) {
                        insert.raw_bind_parameter(parameter_index, value.map(BorrowedText))?;
                    }
                    if parameter_count == TURN_COLUMNS.len() {
                        let TurnTimes { start_seconds, end_seconds } = turn.get_times();
                        insert.raw_bind_parameter(parameter_index + 4, start_seconds)?;
                        insert.raw_bind_parameter(parameter_index + 5, end_seconds)?;
                    }
                }
                insert.raw_execute()?;
            }
        }
        Ok(())
    }

    fn prepare_turns(&self, corpus: &str, count: usize, columns: &[&str]) -> Result<Statement<'_>> {
        let parameters = ", ?".repeat(columns.len());
        let rows = (1..=count).map(|offset| format!("(?1, ?2, ?3 + {offset}{parameters})"));
        let mut insert = self.connection.prepare(&format!(
            "INSERT OR FAIL INTO utterances (corpus, dialogue, position, {}) VALUES {}",
            columns.join(", "),
            rows.collect::<Vec<_>>().join(", ")
        ))?;
        insert.raw_bind_parameter(1, corpus)?;
        Ok(insert)
    }

    /// Inserts rows into `target`, which is a table with its list of columns. `convert_error` makes the
    /// error for the row with that index.
    pub fn insert_rows(
        &self,
        target: &str,
        width: usize,
        rows: impl Iterator<Item = Vec<Value>>,
        convert_error: impl Fn(usize, Error) -> Error,
    ) -> Result<()> {
        let placeholders = vec!["?"; width].join(", ");
        let mut insert =
            self.connection.prepare(&format!("INSERT INTO {target} VALUES ({placeholders})"))?;
        for (index, row) in rows.enumerate() {
            interrupt::check()?;
            insert
                .execute(params_from_iter(row))
                .map_err(|error| convert_error(index, error.into()))?;
        }
        Ok(())
    }

    /// Measures `topic` with this lexicon, unless the user has chosen how. Returns whether it did.
    pub fn bind_default_topics(&self, lexicon: &str) -> Result<bool> {
        let sql = "UPDATE feature_definitions SET lexicon = ?
                   WHERE feature = 'topic' AND measure = 'vector' AND lexicon IS NULL";
        Ok(self.execute_sql(sql, [lexicon])? > 0)
    }

    /// Returns `topic` to fitted topics if this lexicon measures it, and lists the other features
    /// that the lexicon measures.
    pub fn release_lexicon(&self, lexicon: &str) -> Result<Vec<String>> {
        let sql = "UPDATE feature_definitions SET lexicon = NULL
                   WHERE feature = 'topic' AND measure = 'vector' AND lexicon = ?";
        self.execute_sql(sql, [lexicon])?;
        self.query_column("SELECT feature FROM feature_definitions WHERE lexicon = ?", [lexicon])
    }

    pub fn is_built_in_lexicon(&self, name: &str) -> Result<bool> {
        Ok(self.query_column("SELECT built_in FROM lexica WHERE name = ?", [name])?.contains(&true))
    }
}
