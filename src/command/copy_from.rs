//! `COPY ... FROM`.

use std::path::Path;

use rusqlite::types::Value;

use super::statement::Copy;
use crate::error::{Error, Result, bail};
use crate::export::csv::parse_delimiter;
use crate::import::table::{self, Options, Rows};
use crate::progress::note;
use crate::store::table::{Column, deduplicate_names};
use crate::store::{Store, quote_identifier};
use crate::text::parse_bool;

const OPTIONS: [&str; 6] = ["format", "header", "delimiter", "encoding", "sheet", "exact"];
const FORMATS: [&str; 11] =
    ["csv", "tsv", "json", "jsonl", "ndjson", "parquet", "arrow", "feather", "xlsx", "sav", "dta"];

pub fn run_copy_from(store: &Store, copy: &Copy, path: &str) -> Result<()> {
    let (name, listed) =
        match copy.relation.strip_suffix(')').and_then(|rest| rest.rsplit_once('(')) {
            _ if copy.relation.starts_with('(') => {
                bail!("COPY ... FROM fills a table, not a query")
            }
            Some((name, listed)) => (name.trim(), Some(listed)),
            None => (copy.relation, None),
        };
    let options = parse_options(copy)?;
    let rows = table::read_table(Path::new(path), &options)?;
    let existing_columns = store.probe_columns(name, listed);
    // A temporary or attached table needs no write lock on the main database.
    store.run_in_deferred_transaction(|| {
        let targets = match existing_columns {
            Err(error) if listed.is_none() && error.to_string().starts_with("no such table") => {
                create_table(store, name, &rows)?
            }
            columns => match_columns(
                &rows,
                columns?,
                listed.is_some() || options.has_header == Some(false),
            )?,
        };
        let names: Vec<_> = targets.iter().map(|column| quote_identifier(&column.name)).collect();
        let holds_text: Vec<_> = targets.iter().map(is_text_column).collect();
        let values = rows.iter().map(|row| {
            let value = |(index, &holds_text)| {
                if holds_text { row.get_text_value(index) } else { row.get_value(index) }
            };
            holds_text.iter().enumerate().map(value).collect()
        });
        let refused = |index, error| match rows.iter().nth(index) {
            Some(row) if matches!(error, Error::Sqlite(_)) => row.create_error(error),
            _ => error,
        };
        store.insert_rows(&format!("{name} ({})", names.join(", ")), names.len(), values, refused)
    })?;
    note(format!("Rows copied from {path} into {name}: {}", rows.iter().len()));
    Ok(())
}

fn parse_options(copy: &Copy) -> Result<Options> {
    let mut options = Options::default();
    for (name, value) in &copy.options {
        let lower = value.as_deref().map(str::to_lowercase);
        match (name.as_str(), lower.as_deref()) {
            ("header", word) if let Some(is_on) = word.map_or(Some(true), parse_bool) => {
                options.has_header = Some(is_on)
            }
            ("exact", word) if let Some(is_on) = word.map_or(Some(true), parse_bool) => {
                options.exact = is_on
            }
            ("format", Some(format)) if FORMATS.contains(&format) => options.format = lower,
            ("format", Some(format)) => return Err(Error::unknown("format", format, FORMATS)),
            ("delimiter" | "delim" | "sep", Some(_))
                if let one @ ..='\x7f' = parse_delimiter(value.as_deref().unwrap_or_default())? =>
            {
                options.delimiter = Some(one as u8)
            }
            ("encoding", Some(_)) => options.encoding = lower,
            ("sheet", Some(_)) => options.sheet.clone_from(value),
            (known, given) if OPTIONS.contains(&known) => {
                bail!("'{}' is not a value for the option {known}", given.unwrap_or_default())
            }
            (unknown, _) => return Err(Error::unknown("option", unknown, OPTIONS)),
        }
    }
    Ok(options)
}

fn create_table(store: &Store, name: &str, rows: &Rows) -> Result<Vec<Column>> {
    if rows.columns.is_empty() {
        bail!("{} has no columns to make a table from", rows.source);
    }
    let untyped =
        rows.columns.iter().map(|name| Column { name: name.clone(), declared_type: None });
    let named = deduplicate_names(&untyped.collect::<Vec<_>>()).into_iter().enumerate();
    let columns: Vec<_> = named
        .map(|(index, name)| Column {
            name,
            declared_type: Some(infer_sql_type(rows, index).into()),
        })
        .collect();
    store.create_table(name, &columns)?;
    Ok(columns)
}

/// A column of mixed values has no type, so that SQLite converts none of them.
fn infer_sql_type(rows: &Rows, index: usize) -> &'static str {
    let types = rows.iter().filter_map(|row| match row.get_value(index) {
        Value::Null => None,
        Value::Integer(_) => Some("INTEGER"),
        Value::Real(_) => Some("REAL"),
        Value::Text(_) => Some("TEXT"),
        Value::Blob(_) => Some("BLOB"),
    });
    let common = types.reduce(|a, b| match (a, b) {
        _ if a == b => a,
        ("INTEGER", "REAL") | ("REAL", "INTEGER") => "REAL",
        _ => "",
    });
    common.unwrap_or_default()
}

/// The table's column for each of the file's: by name, or else in order if that is allowed.
fn match_columns(rows: &Rows, columns: Vec<Column>, in_order: bool) -> Result<Vec<Column>> {
    let by_name = rows.columns.iter().map(|name| {
        let exact = columns.iter().find(|column| column.name.eq_ignore_ascii_case(name));
        let similar = || columns.iter().find(|column| table::is_same_name(&column.name, name));
        exact.or_else(similar).cloned().ok_or(name)
    });
    match by_name.collect::<Result<Vec<_>, _>>() {
        Ok(found)
            if !found.is_empty()
                && deduplicate_names(&found).iter().eq(found.iter().map(|c| &c.name)) =>
        {
            Ok(found)
        }
        _ if rows.columns.is_empty() || (in_order && columns.len() == rows.columns.len()) => {
            Ok(columns)
        }
        _ => {
            let names: Vec<_> = columns.iter().map(|column| &*column.name).collect();
            bail!(
                "{} has the columns {}, but the table has {}; to fill columns in order, list them, as in COPY t (a, b) FROM, or add (HEADER false) if the first row is data",
                rows.source,
                rows.columns.join(", "),
                names.join(", ")
            )
        }
    }
}

/// SQLite's rule for text affinity.
fn is_text_column(column: &Column) -> bool {
    let declared = column.declared_type.as_deref().unwrap_or_default().to_uppercase();
    ["CHAR", "CLOB", "TEXT"].iter().any(|name| declared.contains(name))
}
