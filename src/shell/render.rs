//! The output modes.

use std::io::Write;

use clap::ValueEnum;
use rusqlite::types::ValueRef;
use unicode_width::UnicodeWidthStr;

use super::boxed::BoxTable;
use super::output::Output;
use crate::error::Result;
use crate::export::csv::{self, Csv};
use crate::export::json::{Json, Layout};
use crate::export::latex::{DEFAULT_DIGITS, Latex};
use crate::export::value::to_text;
use crate::progress::escape_control_characters;
use crate::store::table::{Column, Sink};

/// How many rows of a table a terminal shows, unless the user says otherwise.
const TERMINAL_ROWS: usize = 40;
const PAGED_ROWS: usize = 2000;

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Mode {
    #[value(aliases = ["table", "column", "duckbox"])]
    Box,
    Csv,
    #[value(alias = "tabs")]
    Tsv,
    List,
    Json,
    #[value(aliases = ["jsonl", "ndjson"])]
    Jsonlines,
    Markdown,
    Latex,
    Line,
}

#[derive(Clone)]
pub struct Style {
    pub mode: Mode,
    pub headers: bool,
    pub null: Option<String>,
    pub separator: Option<char>,
    pub exact: bool,
    /// For `Mode::Box`. By default only a terminal has limits; 0 disables them.
    pub max_rows: Option<usize>,
    pub max_width: Option<usize>,
}

impl Style {
    pub fn create_sink<'a>(&self, out: &'a mut Output) -> Box<dyn Sink + 'a> {
        let is_terminal = out.is_terminal();
        let terminal_rows = if out.pager.is_some() { PAGED_ROWS } else { TERMINAL_ROWS };
        let out: &mut dyn Write = out;
        let delimited = |out, delimiter, exact| {
            let (header, null) = (self.headers, self.null.clone().unwrap_or_default());
            let delimiter = self.separator.unwrap_or(delimiter);
            Box::new(Csv::new(out, csv::Options { delimiter, header, null, exact }))
        };
        let null = self.null.clone().unwrap_or_else(|| "NULL".into());
        match self.mode {
            Mode::Csv => delimited(out, ',', self.exact),
            Mode::Tsv => delimited(out, '\t', self.exact),
            Mode::List => delimited(out, '|', self.exact),
            Mode::Json => Box::new(Json::new(out, Layout::Array)),
            Mode::Jsonlines => Box::new(Json::new(out, Layout::Lines)),
            Mode::Markdown => Box::new(Markdown { out, null, columns: Vec::new() }),
            Mode::Latex => Box::new(Latex::new(out, DEFAULT_DIGITS)),
            Mode::Line => Box::new(Lines { out, null, columns: Vec::new() }),
            Mode::Box => {
                let rows = self.max_rows.or(is_terminal.then_some(terminal_rows));
                let rows = rows.filter(|&rows| rows > 0);
                Box::new(BoxTable::new(
                    out,
                    self.headers,
                    null,
                    rows,
                    self.get_max_width(is_terminal),
                ))
            }
        }
    }

    /// The width that output must fit, if any.
    pub fn get_max_width(&self, is_terminal: bool) -> Option<usize> {
        let terminal =
            || comfy_table::Table::new().width().filter(|_| is_terminal).map(usize::from);
        self.max_width.or_else(terminal).filter(|&width| width > 0)
    }
}

struct Markdown<'a> {
    out: &'a mut dyn Write,
    null: String,
    columns: Vec<Column>,
}

/// `text` as one cell of a Markdown table, in which nothing is markup.
fn escape_markdown_cell(text: &str) -> String {
    let characters: Vec<_> = escape_control_characters(text).chars().collect();
    let is_letter = |index: usize| characters.get(index).is_some_and(|c| c.is_alphanumeric());
    let mut cell = String::new();
    for (index, &c) in characters.iter().enumerate() {
        match c {
            '\n' => cell.push_str("<br>"),
            // Inside a word, as in a column's name, an underscore is no markup.
            '_' if is_letter(index.wrapping_sub(1)) && is_letter(index + 1) => cell.push(c),
            '\\' | '|' | '<' | '&' | '*' | '_' | '`' | '[' | '~' | '$' => cell.extend(['\\', c]),
            _ => cell.push(c),
        }
    }
    cell
}

impl Sink for Markdown<'_> {
    fn begin(&mut self, columns: &[Column]) -> Result<()> {
        self.columns = columns.to_vec();
        let names: Vec<_> =
            columns.iter().map(|column| escape_markdown_cell(&column.name)).collect();
        Ok(writeln!(self.out, "| {} |\n|{}", names.join(" | "), "---|".repeat(names.len()))?)
    }

    fn row(&mut self, values: &[ValueRef]) -> Result<()> {
        for (column, &value) in self.columns.iter().zip(values) {
            let text = to_text(column, value);
            write!(self.out, "| {} ", escape_markdown_cell(text.as_deref().unwrap_or(&self.null)))?;
        }
        Ok(writeln!(self.out, "|")?)
    }

    fn end(&mut self) -> Result<()> {
        // Without a blank line, what follows would join the table.
        writeln!(self.out)?;
        Ok(self.out.flush()?)
    }
}

struct Lines<'a> {
    out: &'a mut dyn Write,
    null: String,
    columns: Vec<Column>,
}

impl Sink for Lines<'_> {
    fn begin(&mut self, columns: &[Column]) -> Result<()> {
        self.columns = columns.to_vec();
        self.columns
            .iter_mut()
            .for_each(|column| column.name = escape_control_characters(&column.name));
        Ok(())
    }

    fn row(&mut self, values: &[ValueRef]) -> Result<()> {
        let widest = self.columns.iter().map(|column| column.name.width()).max().unwrap_or(0);
        for (column, &value) in self.columns.iter().zip(values) {
            let text =
                escape_control_characters(to_text(column, value).as_deref().unwrap_or(&self.null));
            let padding = " ".repeat(widest - column.name.width());
            writeln!(self.out, "{padding}{} = {text}", column.name)?;
        }
        Ok(writeln!(self.out)?)
    }

    fn end(&mut self) -> Result<()> {
        Ok(self.out.flush()?)
    }
}
