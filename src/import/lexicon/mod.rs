//! Lexica, from each format that holds them.

mod columns;
pub mod dlatk;
pub mod empath;
mod entries;
mod liwc;
mod plain_text;
mod weighted;

use std::path::Path;

use super::table::{self, Options, Rows};
use super::{get_extension, read_text};
use crate::error::{Error, Result, invalid};
pub use columns::CategoryNames;
pub use entries::Entries;

/// `table` is for DLATK's file.
pub fn read_path(
    path: &Path,
    options: &Options,
    table: Option<&str>,
    names: &CategoryNames,
) -> Result<Entries> {
    let source = path.display().to_string();
    let read_file = || read_text(path, options.encoding.as_deref());
    let mut entries = match get_extension(path).as_str() {
        "db" | "sqlite" | "sqlite3" => dlatk::read_entries(path, table, names)?,
        "dic" => {
            let text = read_file().map_err(|error| match error {
                Error::Invalid(cause) => invalid!("{cause}; an encrypted .dic cannot be read"),
                other => other,
            })?;
            liwc::read_dic(&source, &text)?
        }
        "dicx" => liwc::read_dicx(&table::read_table(path, options)?)?,
        "tsv" | "txt" | "tff" | "" => {
            let text = plain_text::remove_comments(&source, &read_file()?);
            if empath::matches_format(&text) {
                empath::read_entries(&text)
            } else {
                let text = plain_text::convert_to_csv(&text).unwrap_or(text);
                read_table(|options| table::parse_table(&source, &text, options), options, names)?
            }
        }
        "json" | "jsonl" | "ndjson" | "parquet" | "arrow" | "feather" => {
            read_named_columns(&table::read_table(path, options)?, names)?
        }
        _ => read_table(|options| table::read_table(path, options), options, names)?,
    };
    entries.unify_categories();
    Ok(entries)
}

pub fn read_rows(rows: &Rows, names: &CategoryNames) -> Result<Entries> {
    let mut entries = read_named_columns(rows, names)?;
    entries.unify_categories();
    Ok(entries)
}

/// A table that may have no header.
fn read_table(
    read: impl Fn(&Options) -> Result<Rows>,
    options: &Options,
    names: &CategoryNames,
) -> Result<Entries> {
    let mut rows = read(&Options { has_header: Some(true), ..options.clone() })?;
    if columns::lacks_header(&rows) {
        rows = read(&Options { has_header: Some(false), ..options.clone() })?;
        columns::assign_column_names(&mut rows)?;
    }
    read_named_columns(&rows, names)
}

fn read_named_columns(rows: &Rows, names: &CategoryNames) -> Result<Entries> {
    match rows.find_column(liwc::DICX_TERM) {
        Some(_) => liwc::read_dicx(rows),
        None => weighted::read_entries(rows, names),
    }
}
