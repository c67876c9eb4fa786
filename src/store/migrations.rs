//! Bringing a database's format up to date, in one transaction.

use include_dir::{Dir, include_dir};
use rusqlite::config::DbConfig::{SQLITE_DBCONFIG_DEFENSIVE, SQLITE_DBCONFIG_ENABLE_FKEY};

use super::Store;
use crate::error::{Result, bail};

/// "CLLQ".
const APPLICATION_ID: i32 = 0x434c_4c51;
static SCHEMA: Dir = include_dir!("$CARGO_MANIFEST_DIR/schema");

/// The format version and the SQL of each schema file, in the order in which they are applied.
pub fn list_migrations() -> Vec<(u32, &'static str)> {
    let mut files: Vec<_> = SCHEMA.files().collect();
    files.sort_by_key(|file| file.path());
    let numbered = files.into_iter().filter_map(|file| {
        let (number, _) = file.path().to_str()?.split_once('_')?;
        Some((number.parse().ok()?, file.contents_utf8()?))
    });
    numbered.collect()
}

pub fn get_latest_format() -> u32 {
    list_migrations().last().map_or(0, |&(version, _)| version)
}

/// The tables of the schema files, as opposed to a user's own.
fn list_schema_tables() -> Vec<&'static str> {
    let lines = list_migrations().into_iter().flat_map(|(_, sql)| sql.lines());
    lines.filter_map(|line| line.strip_prefix("CREATE TABLE ")?.split(' ').next()).collect()
}

impl Store {
    /// The file's format version; 0 for an empty one.
    pub(super) fn read_format(&self) -> Result<u32> {
        let (id, version, is_empty): (i32, u32, bool) = self.connection.query_row(
            "SELECT application_id, user_version, NOT EXISTS (SELECT 1 FROM sqlite_schema)
             FROM pragma_application_id, pragma_user_version",
            [],
            |row| row.try_into(),
        )?;
        if id != APPLICATION_ID && !(id == 0 && version == 0 && is_empty) {
            bail!("it is another program's SQLite file; start a new database and ATTACH this one");
        }
        let latest = get_latest_format();
        if version > latest {
            bail!("its format is {version} and this colloq reads up to {latest}; upgrade colloq");
        }
        Ok(version)
    }

    pub(super) fn migrate_schema(&self) -> Result<()> {
        // A schema file may remove a constraint, and orphans are copied before they are deleted.
        let enable_checks = |is_enabled| {
            self.connection.set_db_config(SQLITE_DBCONFIG_DEFENSIVE, is_enabled)?;
            self.connection.set_db_config(SQLITE_DBCONFIG_ENABLE_FKEY, is_enabled)
        };
        enable_checks(false)?;
        self.run_in_transaction(|| self.apply_migrations())?;
        self.checkpoint_wal();
        Ok(enable_checks(true).map(drop)?)
    }

    fn apply_migrations(&self) -> Result<()> {
        // Read again under the write lock: another process may have got here first.
        let (current, tables) = (self.read_format()?, list_schema_tables());
        if current == 1 {
            self.move_orphans(&tables)?;
        }
        for (_, sql) in list_migrations().into_iter().filter(|&(version, _)| version > current) {
            self.connection.execute_batch(sql)?;
        }
        self.create_cascade_triggers(&tables)?;
        match current {
            0 => {
                self.add_built_in_bias_expressions()?;
                self.add_built_in_distributions()?;
            }
            1 => self.backfill_source_fingerprints()?,
            _ => {}
        }
        self.update_speaker_features_view()?;
        self.connection.pragma_update(None, "application_id", APPLICATION_ID)?;
        Ok(self.connection.pragma_update(None, "user_version", get_latest_format())?)
    }
}
