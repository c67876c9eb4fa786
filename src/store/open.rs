//! Opening a database.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, MAIN_DB, OpenFlags, ffi};

use super::Store;
use super::corpus::CORPUS;
use super::migrations::get_latest_format;
use crate::error::{Error, Result, bail, invalid};
use crate::interrupt;

const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

/// A file that is read without locks, and so must not change.
///
/// SQLite's locks need a write-ahead log beside the file. One who may not write to the directory
/// cannot make it, and one who may not write to the file would leave a log that locks its owner out.
pub struct UnlockedFile {
    path: PathBuf,
    modified: SystemTime,
}

impl UnlockedFile {
    pub fn check_unmodified(&self) -> Result<()> {
        if get_modification_time(&self.path)? != self.modified || has_journal(&self.path) {
            bail!(
                "{} has changed since it was opened for reading; open it again",
                self.path.display()
            );
        }
        Ok(())
    }
}

/// Opens or creates the database at `path`, which may be `:memory:`.
pub fn open_store(path: &Path, read_only: bool) -> Result<(Store, Option<UnlockedFile>)> {
    open_file(path, read_only && path != ":memory:").map_err(|error| match error {
        Error::Sqlite(_) | Error::Invalid(_) => invalid!("cannot open {}: {error}", path.display()),
        other => other,
    })
}

fn open_file(path: &Path, read_only: bool) -> Result<(Store, Option<UnlockedFile>)> {
    let create = if read_only { OpenFlags::empty() } else { OpenFlags::SQLITE_OPEN_CREATE };
    // This reads nothing yet, and falls back to reading if the file is protected.
    let mut connection = open_connection(path, OpenFlags::SQLITE_OPEN_READ_WRITE | create)?;
    // With links followed, as for the log. It is empty for a database in memory.
    let file = connection.path().map_or(path, Path::new).to_owned();
    let (had_journal, is_protected) = (has_journal(&file), connection.is_readonly(MAIN_DB)?);
    if read_only {
        connection = open_connection(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    }
    // Closing would otherwise fold a refused file's write-ahead log into it.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, had_journal)?;
    let mut unlocked = None;
    if !had_journal && (is_protected || cannot_create_wal(&connection)) {
        unlocked =
            Some(UnlockedFile { path: file.clone(), modified: get_modification_time(&file)? });
        let name = percent_encode(file.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        connection = open_connection(Path::new(&format!("file:{name}?immutable=1")), flags)?;
    }
    let store = Store::new(connection, Default::default());
    let version = store.read_format()?;
    // SQLite reads the rest of a cut page as zeros, and takes a file of one byte for a new one.
    let page: u32 = store.connection.query_row("PRAGMA page_size", [], |row| row.get(0))?;
    if !had_journal && file.metadata().is_ok_and(|found| found.len() % u64::from(page) != 0) {
        bail!("it is cut off, or is not a database; restore it from a copy");
    }
    if version < get_latest_format() {
        match (store.is_read_only(), version) {
            (true, 0) => bail!("it is empty and read-only; open it once for writing"),
            (true, _) => return Ok((open_migrated_copy(&store)?, None)),
            (false, _) => {}
        }
        store.set_journal_mode("wal")?;
        store.migrate_schema()?;
    }
    // As a first import leaves it if it is killed; see `Store::run_bulk_import`.
    if !store.is_read_only()
        && store.get_journal_mode()? == "delete"
        && store.list_names(CORPUS)?.is_empty()
    {
        store.set_journal_mode("wal")?;
    }
    store.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    store.connection.execute_batch(
        "PRAGMA foreign_keys = ON; PRAGMA cache_size = -8192; PRAGMA main.secure_delete = ON",
    )?;
    Ok((store, unlocked))
}

/// A database of an older format that cannot be written is read through a temporary copy.
fn open_migrated_copy(original: &Store) -> Result<Store> {
    let directory = tempfile::tempdir().map_err(Error::file(&std::env::temp_dir()))?;
    let path = directory.path().join("migrated.db");
    original.execute_sql("VACUUM INTO ?", [path.to_string_lossy()])?;
    drop(open_file(&path, false)?);
    let (store, _) = open_file(&path, true)?;
    // The cache lives as long as the connection, and then the directory is removed.
    store.cache.get_or_load("migrated copy", 0, || Ok(directory))?;
    Ok(store)
}

fn open_connection(path: &Path, flags: OpenFlags) -> Result<Connection> {
    let opened = Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX);
    let mut connection = opened.map_err(|error| {
        // SQLite does not say why. The system does, when it is asked for the same.
        let refusal = match (path.exists(), flags.contains(OpenFlags::SQLITE_OPEN_CREATE)) {
            (false, true) => tempfile::tempfile_in(Path::new(".").join(path).with_file_name("")),
            _ => std::fs::File::options().read(true).write(path.is_dir()).open(path),
        };
        refusal.err().map_or_else(|| error.into(), |cause| invalid!("{cause}"))
    })?;
    connection.progress_handler(10_000, Some(interrupt::is_raised))?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(64);
    // As in the sqlite3 shell. The file may be a stranger's, and a misspelt "column" is no string.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DDL, false)?;
    Ok(connection)
}

fn cannot_create_wal(connection: &Connection) -> bool {
    let refusal = connection.execute_batch("PRAGMA user_version").err();
    let code =
        refusal.and_then(|error| error.sqlite_error().map(|error| error.extended_code.get()));
    matches!(code, Some(ffi::SQLITE_READONLY_DIRECTORY | ffi::SQLITE_CANTOPEN))
}

/// Whether a write-ahead log or a journal may hold a part of the database.
fn has_journal(path: &Path) -> bool {
    ["-wal", "-journal"].iter().any(|suffix| {
        let mut log = path.as_os_str().to_owned();
        log.push(suffix);
        std::fs::metadata(log).is_ok_and(|found| found.len() > 0)
    })
}

fn get_modification_time(path: &Path) -> Result<SystemTime> {
    path.metadata().and_then(|found| found.modified()).map_err(Error::file(path))
}
