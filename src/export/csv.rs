//! CSV and TSV.
//!
//! Fields are quoted here because the `csv` crate cannot write empty text as `""` and NULL as
//! nothing, which is how DuckDB and PostgreSQL tell them apart.

use std::io::Write;

use rusqlite::types::ValueRef;

use super::value::to_text;
use crate::error::{Result, bail};
use crate::import::table::needs_formula_escape;
use crate::progress::note;
use crate::store::table::{Column, Sink, deduplicate_names};

#[derive(Clone)]
pub struct Options {
    pub delimiter: char,
    pub header: bool,
    pub null: String,
    /// Leave text that a spreadsheet would run as a formula as it is.
    pub exact: bool,
}

/// A delimiter as users type it: one character, or `\t`.
pub fn parse_delimiter(given: &str) -> Result<char> {
    match given.replace("\\t", "\t").parse() {
        Ok('"' | '\n' | '\r') | Err(_) => {
            bail!("the delimiter must be one character other than a quote, not '{given}'")
        }
        Ok(delimiter) => Ok(delimiter),
    }
}

pub struct Csv<W> {
    out: W,
    options: Options,
    columns: Vec<Column>,
    line: String,
    guarded: usize,
}

impl<W: Write> Csv<W> {
    pub fn new(out: W, options: Options) -> Self {
        Self { out, options, columns: Vec::new(), line: String::new(), guarded: 0 }
    }

    fn write_field(&mut self, text: &str, is_text: bool) {
        let guard = is_text && !self.options.exact && needs_formula_escape(text);
        let quote = text == self.options.null
            || text.is_empty()
            || text.contains([self.options.delimiter, '"', '\n', '\r']);
        self.guarded += usize::from(guard);
        self.line.extend(quote.then_some('"'));
        self.line.extend(guard.then_some('\''));
        if quote {
            self.line.push_str(&text.replace('"', "\"\""));
            self.line.push('"');
        } else {
            self.line.push_str(text);
        }
        self.line.push(self.options.delimiter);
    }

    fn end_line(&mut self) -> Result<()> {
        self.line.pop();
        // Readers skip a blank line.
        self.line.push_str(if self.line.is_empty() { "\"\"\n" } else { "\n" });
        self.out.write_all(self.line.as_bytes())?;
        self.line.clear();
        Ok(())
    }
}

impl<W: Write> Sink for Csv<W> {
    fn begin(&mut self, columns: &[Column]) -> Result<()> {
        self.columns = columns.to_vec();
        if !self.options.header {
            return Ok(());
        }
        deduplicate_names(columns).iter().for_each(|name| self.write_field(name, true));
        self.end_line()
    }

    fn row(&mut self, values: &[ValueRef]) -> Result<()> {
        for (index, &value) in values.iter().enumerate() {
            match to_text(&self.columns[index], value) {
                Some(text) => self.write_field(&text, matches!(value, ValueRef::Text(_))),
                None => {
                    self.line.push_str(&self.options.null);
                    self.line.push(self.options.delimiter);
                }
            }
        }
        self.end_line()
    }

    fn end(&mut self) -> Result<()> {
        self.out.flush()?;
        if let count @ 1.. = std::mem::take(&mut self.guarded) {
            note(format!(
                "Put a ' before {count} {} that a spreadsheet would run as a formula. For exact \
                 bytes, use --exact, or (EXACT) with COPY.",
                if count == 1 { "value" } else { "values" }
            ));
        }
        Ok(())
    }
}
