//! One reader for every kind of table: CSV, TSV, JSON, Parquet, Arrow, a workbook, SPSS, Stata or a query.
//!
//! Every cell can be read as text, so that an id such as `007` is never taken for a number.

mod arrow;
mod arrow_table;
mod arrow_type;
mod arrow_value;
mod cell_address;
mod delimited;
mod formula_escape;
mod header;
mod json;
mod json_layout;
mod labelled;
mod missing;
mod ods;
mod options;
mod row;
mod rows;
mod spreadsheet;
mod spss;
mod stata;
mod survey_header;

use std::path::Path;

use super::file::{get_extension, read_text};
use crate::error::{Error, Result, bail};
pub use arrow::is_parquet;
pub use arrow_table::ArrowTable;
pub use arrow_type::parse_quoted_type;
pub use arrow_value::{count_fraction_digits, visit_sql_value};
pub use formula_escape::needs_formula_escape;
pub use labelled::CODE_SUFFIX;
pub use missing::{is_missing, is_non_answer};
pub use options::Options;
pub use row::{Row, parse_number};
pub use rows::{Rows, is_same_name};

/// Reads a file in the format of its extension. Any other extension means delimited text.
pub fn read_table(path: &Path, options: &Options) -> Result<Rows> {
    let mut rows = Rows::new(path.display().to_string());
    (rows.is_survey, rows.is_exact) = (options.is_survey, options.exact);
    let is_directory = std::fs::metadata(path).map_err(Error::file(path))?.is_dir();
    match options.format.clone().unwrap_or_else(|| get_extension(path)).as_str() {
        _ if is_directory => arrow::read_parquet_directory(path, &mut rows)?,
        "json" | "jsonl" | "ndjson" => json::read_rows(path, options, &mut rows)?,
        "parquet" | "pq" => arrow::read_parquet(path, &mut rows)?,
        "arrow" | "arrows" | "feather" | "ipc" => arrow::read_ipc(path, &mut rows)?,
        "xlsx" | "xlsm" | "xlsb" | "xls" | "ods" => {
            spreadsheet::read_rows(path, options, &mut rows)?
        }
        "sav" | "zsav" => spss::read_rows(path, &mut rows)?,
        "dta" => stata::read_rows(path, &mut rows)?,
        "sas7bdat" | "xpt" | "por" | "rds" | "rda" | "rdata" | "pkl" | "numbers" => bail!(
            "{} is in a format that colloq does not read; export it as CSV with its value labels, or as Parquet",
            rows.source
        ),
        "gz" | "zip" | "bz2" | "xz" | "zst" => {
            bail!("{} is compressed; unpack it first", rows.source)
        }
        _ => {
            delimited::read_rows(read_text(path, options.encoding.as_deref())?, options, &mut rows)?
        }
    }
    rows.check_size(rows.text.len())?;
    Ok(rows)
}

/// Reads delimited text that is in memory.
pub fn parse_table(source: &str, text: &str, options: &Options) -> Result<Rows> {
    let mut rows = Rows::new(source.to_owned());
    delimited::read_rows(text.to_owned(), options, &mut rows)?;
    Ok(rows)
}
