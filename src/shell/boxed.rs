//! The `box` output mode.
//!
//! A table that is too wide first has its reals rounded, then its text wrapped. If that is not
//! enough it is split into panels, each starting with the first column, so that no column is hidden.

use std::collections::VecDeque;
use std::io::Write;

use comfy_table::{
    CellAlignment, ColumnConstraint, ContentLineStyle, LineStyle, Table, TableStyle, Width,
};
use rusqlite::types::{Value, ValueRef};
use unicode_width::UnicodeWidthStr;

use crate::error::Result;
use crate::export::value::{as_vector, format_rounded, to_text};
use crate::progress::escape_control_characters;
use crate::store::table::{Column, Sink, to_owned_value};

const STYLE: TableStyle = TableStyle::new()
    .top_border(LineStyle::new('┌', '─', '┬', '┐'))
    .header_lines(ContentLineStyle::new('│', '│', '│'))
    .header_separator(LineStyle::new('├', '─', '┼', '┤'))
    .content_lines(ContentLineStyle::new('│', '│', '│'))
    .bottom_border(LineStyle::new('└', '─', '┴', '┘'));
/// A column's border and padding.
const COLUMN_OVERHEAD: usize = 3;
/// Text is not wrapped to less than this.
const MIN_TEXT_WIDTH: usize = 24;
/// If `max_rows` is set, text is truncated after this many characters.
const MAX_TEXT_CHARACTERS: usize = 2000;
const MAX_VECTOR_ELEMENTS: usize = 3;
const MAX_BLOB_BYTES: usize = 16;

pub struct BoxTable<'a> {
    out: &'a mut dyn Write,
    headers: bool,
    null: String,
    max_rows: Option<usize>,
    max_width: Option<usize>,
    columns: Vec<Column>,
    /// The first and the latest rows, `max_rows` in all.
    rows: VecDeque<Vec<Value>>,
    count: usize,
}

/// A column with its cells formatted for display.
struct FormattedColumn {
    name: String,
    cells: Vec<String>,
    is_numeric: bool,
    width: usize,
}

impl FormattedColumn {
    fn get_min_width(&self) -> usize {
        if self.is_numeric { self.width } else { self.width.min(MIN_TEXT_WIDTH) }
    }
}

impl<'a> BoxTable<'a> {
    pub fn new(
        out: &'a mut dyn Write,
        headers: bool,
        null: String,
        max_rows: Option<usize>,
        max_width: Option<usize>,
    ) -> Self {
        let (columns, rows) = Default::default();
        Self { out, headers, null, max_rows, max_width, columns, rows, count: 0 }
    }

    fn format_cell(&self, column: &Column, value: &Value, round: bool) -> String {
        match value {
            Value::Real(number) if round => format_rounded(*number),
            Value::Blob(bytes) => format_blob(column, bytes),
            Value::Text(text)
                if self.max_rows.is_some()
                    && let Some((end, _)) = text.char_indices().nth(MAX_TEXT_CHARACTERS) =>
            {
                format!(
                    "{}… ({} characters)",
                    escape_control_characters(&text[..end]),
                    text.chars().count()
                )
            }
            _ => escape_control_characters(
                to_text(column, value.into()).as_deref().unwrap_or(&self.null),
            ),
        }
    }

    fn format_columns(&self, round: bool) -> Vec<FormattedColumn> {
        let format_column = |(index, column): (usize, &Column)| {
            let values = || self.rows.iter().map(|row| &row[index]);
            let mut cells: Vec<_> =
                values().map(|value| self.format_cell(column, value, round)).collect();
            if self.count > cells.len() {
                cells.insert(cells.len().div_ceil(2), "…".into());
            }
            let name =
                if self.headers { escape_control_characters(&column.name) } else { String::new() };
            let lines = cells.iter().chain([&name]).flat_map(|cell| cell.lines());
            let width = lines.map(|line| line.width()).max().unwrap_or(0).max(1);
            let is_numeric = values().any(|value| *value != Value::Null)
                && !values().any(|value| matches!(value, Value::Text(_) | Value::Blob(_)));
            FormattedColumn { name, cells, is_numeric, width }
        };
        self.columns.iter().enumerate().map(format_column).collect()
    }

    fn draw_panel(&mut self, panel: &[&FormattedColumn], width_limit: usize) -> Result<()> {
        let mut table = Table::new();
        table.load_style(STYLE);
        if self.headers {
            table.set_header(panel.iter().map(|column| &column.name));
        }
        for row in 0..panel[0].cells.len() {
            table.add_row(panel.iter().map(|column| &column.cells[row]));
        }
        for ((drawn, column), width) in
            table.column_iter_mut().zip(panel).zip(fit_column_widths(panel, width_limit))
        {
            let padded = u16::try_from(width + COLUMN_OVERHEAD - 1).unwrap_or(u16::MAX);
            drawn.set_constraint(ColumnConstraint::Absolute(Width::Fixed(padded)));
            if column.is_numeric {
                drawn.set_cell_alignment(CellAlignment::Right);
            }
        }
        Ok(table.lines().try_for_each(|line| writeln!(self.out, "{line}"))?)
    }
}

fn format_blob(column: &Column, bytes: &[u8]) -> String {
    match as_vector(column, bytes) {
        Some(vector) if vector.len() > MAX_VECTOR_ELEMENTS + 1 => {
            let first: Vec<_> =
                vector[..MAX_VECTOR_ELEMENTS].iter().map(|&x| format_rounded(x.into())).collect();
            format!("[{}, … {} in all]", first.join(", "), vector.len())
        }
        None if bytes.len() > MAX_BLOB_BYTES => {
            format!("\\x{}… ({} bytes)", hex::encode(&bytes[..MAX_BLOB_BYTES]), bytes.len())
        }
        _ => to_text(column, ValueRef::Blob(bytes)).unwrap_or_default().into_owned(),
    }
}

fn compute_table_width(widths: impl Iterator<Item = usize>) -> usize {
    widths.map(|width| width + COLUMN_OVERHEAD).sum::<usize>() + 1
}

/// The columns' widths, with the widest text narrowed until they fit.
fn fit_column_widths(panel: &[&FormattedColumn], width_limit: usize) -> Vec<usize> {
    let capped =
        |cap| panel.iter().map(move |c| if c.is_numeric { c.width } else { c.width.min(cap) });
    let widest = panel.iter().map(|column| column.width).max().unwrap_or(1).min(width_limit);
    capped((2..=widest).rfind(|&cap| compute_table_width(capped(cap)) <= width_limit).unwrap_or(2))
        .collect()
}

fn split_into_panels(
    columns: &[FormattedColumn],
    width_limit: usize,
) -> Vec<Vec<&FormattedColumn>> {
    let key = columns.first().filter(|first| first.width <= width_limit / 3);
    let mut panels: Vec<Vec<&FormattedColumn>> = Vec::new();
    for column in columns {
        match panels.last_mut() {
            Some(panel)
                if compute_table_width(
                    panel.iter().chain([&column]).map(|c| c.get_min_width()),
                ) <= width_limit =>
            {
                panel.push(column);
            }
            Some(_) => panels.push(key.into_iter().chain([column]).collect()),
            None => panels.push(vec![column]),
        }
    }
    panels
}

impl Sink for BoxTable<'_> {
    fn begin(&mut self, columns: &[Column]) -> Result<()> {
        (self.columns, self.rows, self.count) = (columns.to_vec(), VecDeque::new(), 0);
        Ok(())
    }

    fn row(&mut self, values: &[ValueRef]) -> Result<()> {
        self.count += 1;
        self.rows.push_back(values.iter().map(|&value| to_owned_value(value)).collect());
        if let Some(max_rows) = self.max_rows.filter(|&max_rows| self.count > max_rows) {
            self.rows.remove(max_rows.div_ceil(2));
        }
        Ok(())
    }

    fn end(&mut self) -> Result<()> {
        let width_limit = self.max_width.unwrap_or(usize::MAX);
        let mut columns = self.format_columns(false);
        if compute_table_width(columns.iter().map(|column| column.width)) > width_limit {
            columns = self.format_columns(true);
        }
        if self.headers || self.count > 0 {
            split_into_panels(&columns, width_limit)
                .iter()
                .try_for_each(|panel| self.draw_panel(panel, width_limit))?;
        }
        match self.rows.len() {
            0 => writeln!(self.out, "0 rows")?,
            shown_count if shown_count < self.count => {
                writeln!(
                    self.out,
                    "{} rows, {shown_count} shown (.maxrows 0 shows all)",
                    self.count
                )?;
            }
            _ => {}
        }
        Ok(self.out.flush()?)
    }
}
