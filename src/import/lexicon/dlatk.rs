//! DLATK's SQLite file, which has a table for each lexicon.

use std::path::Path;

use rusqlite::{Connection, OpenFlags};

use super::columns::CategoryNames;
use super::entries::Entries;
use super::weighted;
use crate::error::{Error, Result, bail, invalid};
use crate::import::table::Rows;
use crate::store::quote_identifier;
use crate::store::table::{Table, stream_rows};

/// `table` may be left out if the file has one lexicon.
pub fn read_entries(path: &Path, table: Option<&str>, category: &CategoryNames) -> Result<Entries> {
    std::fs::metadata(path).map_err(Error::file(path))?;
    let rows = read_table(path, table).map_err(|error| match error {
        Error::Sqlite(_) => invalid!("{}: {error}", path.display()),
        other => other,
    })?;
    Ok(Entries { is_tokenized: true, ..weighted::read_entries(&rows, category)? })
}

fn read_table(path: &Path, table: Option<&str>) -> Result<Rows> {
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    let mut list = connection.prepare(
        "SELECT t.name FROM sqlite_schema AS t, pragma_table_info(t.name) AS c
         WHERE t.type = 'table' AND lower(c.name) = 'term' ORDER BY 1",
    )?;
    let names: Vec<String> = list.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
    let name = match (table, &names[..]) {
        (_, []) => bail!("{} has no table with a column 'term'", path.display()),
        (None, [only]) => only,
        (None, _) => bail!(
            "{} has several lexica; add table => '...' with one of: {}",
            path.display(),
            names.join(", ")
        ),
        (Some(table), _) => (names.iter().find(|name| name.eq_ignore_ascii_case(table)))
            .ok_or_else(|| Error::unknown("table", table, &names))?,
    };
    let mut found = Table::default();
    stream_rows(
        &mut connection.prepare(&format!("SELECT * FROM {}", quote_identifier(name)))?,
        &mut found,
    )?;
    Rows::from_query(format!("{}, table {name}", path.display()), &found)
}
