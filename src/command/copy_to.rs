//! `COPY ... TO`.

use parquet::basic::Compression;

use super::statement::Copy;
use crate::error::{Error, Result, bail, invalid};
use crate::export::arrow::Container;
use crate::export::file::Destination;
use crate::export::json::Layout;
use crate::export::{self, Format, csv, latex};
use crate::store::Store;
use crate::store::table::Sink;
use crate::text::sql::tokenize_sql;

const FORMATS: &str = "arrow, parquet, csv, tsv, json, jsonl, tex or xlsx";
const OPTIONS: [&str; 7] =
    ["format", "header", "delimiter", "null", "exact", "compression", "digits"];

/// `run_query` sends the one result of a query or `CALL` to a sink.
pub fn run_copy_to(
    store: &Store,
    copy: &Copy,
    path: &str,
    run_query: impl FnOnce(&str, &mut dyn Sink) -> Result<()>,
) -> Result<()> {
    let destination = Destination::new(store, path)?;
    let named = copy.options.iter().find(|(name, _)| name == "format");
    let name =
        named.and_then(|(_, value)| value.clone()).unwrap_or_else(|| destination.get_extension());
    let mut format = parse_format(&name.to_lowercase()).ok_or_else(|| {
        invalid!(
            "cannot tell the format of {path}; give {FORMATS} as its extension or (FORMAT ...)"
        )
    })?;
    for (option, value) in &copy.options {
        apply_option(&mut format, option, value.as_deref())?;
    }
    export::write_result(&destination, format, |sink| run_query(&build_query(copy.relation), sink))
}

pub fn parse_format(name: &str) -> Option<Format> {
    let delimited = |delimiter| {
        Format::Csv(csv::Options { delimiter, header: true, null: String::new(), exact: false })
    };
    Some(match name {
        "arrow" | "feather" | "ipc" => Format::Columnar(Container::Ipc),
        "parquet" => Format::Columnar(Container::Parquet(Compression::SNAPPY)),
        "csv" => delimited(','),
        "tsv" | "tab" => delimited('\t'),
        "json" => Format::Json(Layout::Array),
        "jsonl" | "ndjson" | "jsonlines" => Format::Json(Layout::Lines),
        "tex" | "latex" => Format::Latex { digits: latex::DEFAULT_DIGITS },
        "xlsx" => Format::Xlsx,
        _ => return None,
    })
}

fn apply_option(format: &mut Format, option: &str, value: Option<&str>) -> Result<()> {
    let word = value.unwrap_or("true").to_lowercase();
    let parse_flag = || {
        crate::text::parse_bool(&word)
            .ok_or_else(|| invalid!("the option '{option}' must be true or false, not '{word}'"))
    };
    match (format, option) {
        (Format::Csv(csv), "header") => csv.header = parse_flag()?,
        (Format::Csv(csv), "exact") => csv.exact = parse_flag()?,
        (Format::Csv(csv), "null" | "nullstr") => csv.null = value.unwrap_or_default().to_owned(),
        (Format::Csv(csv), "delimiter" | "delim" | "sep") => {
            csv.delimiter = csv::parse_delimiter(value.unwrap_or_default())?;
        }
        (Format::Columnar(Container::Parquet(compression)), "compression") => {
            *compression = match word.as_str() {
                "snappy" => Compression::SNAPPY,
                "zstd" => Compression::ZSTD(Default::default()),
                "gzip" => Compression::GZIP(Default::default()),
                "none" | "uncompressed" => Compression::UNCOMPRESSED,
                _ => bail!("the compression must be snappy, zstd, gzip or none, not '{word}'"),
            };
        }
        (Format::Latex { digits }, "digits") => {
            let parsed = word.parse().ok().filter(|&digits| digits <= latex::MAX_DIGITS);
            *digits = parsed.ok_or_else(|| {
                invalid!(
                    "the option 'digits' must be from 0 to {}, not '{word}'",
                    latex::MAX_DIGITS
                )
            })?;
        }
        (_, "format") => {}
        // The other formats always have their columns' names and exact text.
        (_, "header" | "exact") if parse_flag()? => {}
        _ if OPTIONS.contains(&option) => {
            bail!("the option '{option}' does not apply to this format")
        }
        _ => return Err(Error::unknown("option", option, OPTIONS)),
    }
    Ok(())
}

/// A query runs as it is, because `SELECT * FROM (query)` would rename its repeated columns.
fn build_query(relation: &str) -> String {
    let inside = relation.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let is_statement = |text: &&str| {
        let keywords = ["SELECT", "WITH", "VALUES", "CALL", "PRAGMA"];
        tokenize_sql(text).next().is_some_and(|first| first.matches_any(&keywords))
    };
    inside.filter(is_statement).map_or_else(|| format!("SELECT * FROM {relation}"), String::from)
}
