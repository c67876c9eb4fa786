//! The `'` that keeps a spreadsheet from running a CSV field as a formula.
//!
//! Text that already starts with `'` before a formula gets another, so the escape is reversible.

use super::missing::{is_error_value, is_missing};
use super::row::parse_number;
use super::rows::Rows;
use crate::progress::note;

fn is_formula(text: &str) -> bool {
    text.starts_with(['=', '+', '-', '@', '\t', '\r']) && !text.parse().is_ok_and(f64::is_finite)
}

/// Whether an export writes a `'` before `text`.
pub fn needs_formula_escape(text: &str) -> bool {
    is_formula(text.trim_start_matches('\''))
}

fn is_escaped(cell: &str) -> bool {
    cell.starts_with('\'') && needs_formula_escape(cell)
}

/// Whether `cell` is an escaped formula or an error value. Only then is a pass over all cells needed.
#[inline]
pub fn is_spreadsheet_mark(cell: &[u8]) -> bool {
    matches!(cell, [b'\'' | b'#', ..])
        && str::from_utf8(cell).is_ok_and(|cell| is_escaped(cell) || is_error_value(cell))
}

/// Numbers and marks for NULL have no escape in an export either, nor once a spreadsheet saves it.
fn is_unescaped_formula(cell: &str) -> bool {
    is_formula(cell) && !is_missing(cell) && parse_number(cell).is_none() && cell != "-inf"
}

impl Rows {
    /// Removes the escapes, unless an unescaped formula shows that the file's writer adds none.
    pub(super) fn remove_formula_escapes(&mut self) {
        let escaped_count = self.iter_cells().filter(|cell| is_escaped(cell)).count();
        if escaped_count == 0 {
            return;
        }
        let source = &self.source;
        if let Some(cell) = self.iter_cells().find(|&cell| is_unescaped_formula(cell)) {
            return note(format!(
                "{source}: values that keep their leading ', because {cell:.20} has none: {escaped_count}."
            ));
        }
        note(format!(
            "{source}: values that lost the leading ' that escapes a spreadsheet formula: {escaped_count}. COPY ... FROM with (EXACT) keeps it."
        ));
        self.rewrite_cells(|_, cell| cell[usize::from(is_escaped(cell))..].into());
    }

    /// Empties the cells that hold a spreadsheet's error value, such as `#NAME?`.
    pub(super) fn remove_error_values(&mut self) {
        let errors = self
            .iter()
            .flat_map(|row| (0..row.count_cells()).map(move |column| (row, row.get_text(column))));
        let mut errors = errors.filter(|(_, text)| is_error_value(text));
        let Some((row, text)) = errors.next() else { return };
        note(format!(
            "Error cells that are read as NULL: {}, such as {text} ({row})",
            1 + errors.count()
        ));
        self.rewrite_cells(|_, cell| if is_error_value(cell) { "" } else { cell }.into());
    }
}
