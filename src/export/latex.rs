//! A LaTeX `tabular` with the rules of the package booktabs, and numbers rounded for print.

use std::io::Write;

use rusqlite::types::{Value, ValueRef};

use super::value::to_text;
use crate::error::Result;
use crate::store::table::{Column, Sink, Table};

pub const DEFAULT_DIGITS: usize = 3;
pub const MAX_DIGITS: usize = 15;
/// Columns in which a value that rounds to zero is shown as below the smallest printable one.
const P_VALUE_COLUMNS: [&str; 4] = ["p", "p_adjusted", "p_value", "q_value"];

/// It holds the rows until the end, since a column's alignment depends on all its values.
pub struct Latex<W> {
    output: W,
    /// After the decimal point.
    digits: usize,
    table: Table,
}

impl<W: Write> Latex<W> {
    pub fn new(output: W, digits: usize) -> Self {
        Self { output, digits, table: Table::default() }
    }

    fn format_cell(&self, column: &Column, value: &Value) -> String {
        match *value {
            Value::Integer(number) => format!("${number}$"),
            Value::Real(number) => format!("${}$", self.format_real(&column.name, number)),
            _ => to_text(column, value.into()).map_or("--".into(), |text| escape_text(&text)),
        }
    }

    fn format_real(&self, column_name: &str, number: f64) -> String {
        let (digits, smallest) = (self.digits, 0.1_f64.powi(self.digits as i32));
        let is_p_value = P_VALUE_COLUMNS.iter().any(|name| name.eq_ignore_ascii_case(column_name));
        let text = format!("{number:.digits$}");
        if number.is_infinite() {
            text.replace("inf", "\\infty")
        } else if text.contains(|digit| matches!(digit, '1'..='9')) {
            text
        } else if is_p_value {
            format!("<{smallest:.digits$}")
        } else {
            text.replace('-', "")
        }
    }
}

fn escape_text(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        match character {
            '&' | '%' | '$' | '#' | '_' | '{' | '}' => escaped.extend(['\\', character]),
            // At the start of a row, the preceding \\ would take these as its arguments.
            '[' | '*' => escaped.extend(['{', character, '}']),
            '\\' => escaped.push_str("\\textbackslash{}"),
            '~' => escaped.push_str("\\textasciitilde{}"),
            '^' => escaped.push_str("\\textasciicircum{}"),
            '<' => escaped.push_str("\\textless{}"),
            '>' => escaped.push_str("\\textgreater{}"),
            '|' => escaped.push_str("\\textbar{}"),
            _ if character.is_control() => escaped.push(' '),
            _ => escaped.push(character),
        }
    }
    escaped
}

impl<W: Write> Sink for Latex<W> {
    fn begin(&mut self, columns: &[Column]) -> Result<()> {
        self.table.begin(columns)
    }

    fn row(&mut self, values: &[ValueRef]) -> Result<()> {
        self.table.row(values)
    }

    fn end(&mut self) -> Result<()> {
        let Table { columns, rows } = std::mem::take(&mut self.table);
        let alignments = String::from_iter((0..columns.len()).map(|index| {
            let has_text = rows.iter().any(|row| matches!(row[index], Value::Text(_)));
            if has_text { 'l' } else { 'r' }
        }));
        let names = Vec::from_iter(columns.iter().map(|column| escape_text(&column.name)));
        writeln!(self.output, "\\begin{{tabular}}{{{alignments}}}\n\\toprule")?;
        writeln!(self.output, "{} \\\\\n\\midrule", names.join(" & "))?;
        for row in rows {
            let cells = columns.iter().zip(&row).map(|(column, x)| self.format_cell(column, x));
            let line = Vec::from_iter(cells).join(" & ");
            writeln!(self.output, "{line} \\\\")?;
        }
        writeln!(self.output, "\\bottomrule\n\\end{{tabular}}")?;
        Ok(self.output.flush()?)
    }
}
