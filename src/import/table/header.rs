//! Finding the header in a grid of cells, as people save one: under a title, and among empty rows.

use foldhash::HashSet;

use super::options::Options;
use super::row::{Row, parse_number};
use super::rows::Rows;
use super::survey_header::count_label_rows;
use crate::error::{Result, bail};
use crate::progress::note;
use crate::store::table::{Column, deduplicate_names};

/// How many rows show the shape of a table.
pub const SAMPLE_ROW_COUNT: usize = 50;
/// SQLite's limit.
pub const MAX_COLUMNS: usize = 2000;

impl Row<'_> {
    fn iter_filled_columns(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.count_cells()).filter(|&index| self.get(index).is_some())
    }

    /// The number of cells up to the last that is not blank.
    pub(super) fn get_width(&self) -> usize {
        self.iter_filled_columns().next_back().map_or(0, |last| last + 1)
    }
}

/// The most frequent number, the larger of a tie, and how often it occurs.
pub fn find_mode(mut numbers: Vec<usize>) -> (usize, usize) {
    numbers.sort_unstable();
    let runs = numbers.chunk_by(|a, b| a == b);
    runs.max_by_key(|run| run.len()).map_or((0, 0), |run| (run[0], run.len()))
}

fn build_column_name(number: usize) -> String {
    format!("column{number}")
}

/// Gives each unnamed column a name, and each repeated name a suffix.
fn complete_names(names: Vec<Option<String>>) -> Vec<String> {
    let columns = (1..).zip(names).map(|(number, name)| Column {
        name: name.unwrap_or_else(|| build_column_name(number)),
        declared_type: None,
    });
    deduplicate_names(&columns.collect::<Vec<_>>())
}

impl Rows {
    /// Makes the header the names of the columns, and leaves only the data in the rows.
    /// `describe_excess` words the error for a row that is wider than the given number of columns.
    pub(super) fn take_header(
        &mut self,
        options: &Options,
        describe_excess: impl FnOnce(Row, usize) -> String,
    ) -> Result<()> {
        // In a single column, an empty value is a row, which pandas writes as `""`.
        let is_single_column = self.iter().all(|row| row.count_cells() == 1);
        let first =
            self.iter().find(|row| row.get_width() > 0).map_or(u32::MAX, |row| row.span.number);
        self.retain_rows(|row| {
            row.get_width() > 0
                || (is_single_column && row.span.number > first && row.get_text(0).is_empty())
        });
        if !options.has_header.unwrap_or_else(|| self.detect_header()) {
            let width = self.iter().map(|row| row.count_cells()).max().unwrap_or(0);
            self.columns = (1..=width).map(build_column_name).collect();
            return self.check_width(width);
        }
        self.assign_column_names()?;
        let count = self.columns.len();
        match self.iter().find(|row| row.count_cells() > count && row.get_width() > count) {
            Some(row) => Err(row.create_error(describe_excess(row, count))),
            None => Ok(()),
        }
    }

    /// False if the first row is all numbers, other than the 0, 1, 2 by which pandas names columns.
    fn detect_header(&self) -> bool {
        let Some(row) = self.iter().next() else { return true };
        let cells = Vec::from_iter((0..row.get_width()).filter_map(|column| row.get(column)));
        let Some(number) = cells.iter().find(|cell| parse_number(cell).is_some()) else {
            return true;
        };
        let is_range = cells.iter().enumerate().all(|(index, cell)| cell.parse() == Ok(index));
        let is_title =
            self.iter().nth(1).is_some_and(|next| next.count_cells() > 1 && row.get_width() == 1);
        let is_header =
            is_range || is_title || cells.iter().any(|cell| parse_number(cell).is_none());
        note(if is_header {
            format!(
                "{row} is read as the header, although it has the number {number}; COPY ... FROM with (HEADER false) reads it as data."
            )
        } else {
            format!(
                "{row} is all numbers, so it is read as data; COPY ... FROM with (HEADER true) reads it as the header."
            )
        });
        is_header
    }

    /// Takes the header if it has no field for a first column of unique row names, as in R's `write.table`.
    pub(super) fn take_header_of_row_names(&mut self) -> bool {
        let (mut rows, mut row_names) = (self.iter(), HashSet::default());
        let Some(header) = rows.next().filter(|header| header.count_cells() > 1) else {
            return false;
        };
        let has_row_name = |row: Row<'_>| {
            row.count_cells() == header.count_cells() + 1
                && row.get_width() > 0
                && row_names.insert(row.get_text(0).to_owned())
        };
        if rows.len() == 0 || header.count_cells() >= MAX_COLUMNS || !rows.all(has_row_name) {
            return false;
        }
        drop(rows);
        let names = (0..header.count_cells()).map(|column| header.get(column).map(String::from));
        self.columns = complete_names([None].into_iter().chain(names).collect());
        self.spans.remove(0);
        true
    }

    fn assign_column_names(&mut self) -> Result<()> {
        let (usual, _) =
            find_mode(self.iter().take(SAMPLE_ROW_COUNT).map(|row| row.get_width()).collect());
        // A column of sentences with unquoted commas would otherwise pass for a title and a table.
        let is_prose = matches!(&self.iter().take(2).collect::<Vec<_>>()[..], [name, next]
            if name.get_width() == 1 && !name.get_text(0).contains(' ') && next.get_text(1).starts_with(' '));
        let usual = if is_prose { 1 } else { usual };
        let is_title = |row: &Row| {
            row.get(0).is_some_and(|first| first.starts_with("# ") && row.get_width() != usual)
                || (row.get_width() < usual && row.iter_filled_columns().count() <= 2)
        };
        let Some(header) = self.iter().find(|row| !is_title(row)) else {
            bail!("{} is empty; a table starts with the names of its columns", self.source);
        };
        self.check_width(header.get_width())?;
        for title in self.iter().take_while(is_title) {
            note(format!("Skipped a title above the header ({title})"));
        }
        let copy_cells = |row: Row| {
            Vec::from_iter((0..row.get_width()).map(|index| row.get(index).map(String::from)))
        };
        let following = Vec::from_iter(self.iter().skip_while(is_title).skip(1).take(2));
        let label_rows = &following[..count_label_rows(header, &following)];
        for row in label_rows {
            note(format!("Skipped a row of question labels below the header ({row})"));
        }
        let last_number = label_rows.last().unwrap_or(&header).span.number;
        let mut headers =
            Vec::from_iter([header].iter().chain(label_rows).copied().map(copy_cells));
        self.retain_rows(|row| row.span.number > last_number);
        // Files that were joined end to end repeat their header.
        let row_count = self.spans.len();
        self.retain_rows(|row| {
            !headers.iter().any(|cells| {
                cells.len() > 1
                    && cells
                        .iter()
                        .enumerate()
                        .all(|(index, cell)| row.get(index) == cell.as_deref())
            })
        });
        if row_count > self.spans.len() {
            note(format!(
                "Skipped repeated headers: {} ({})",
                row_count - self.spans.len(),
                self.source
            ));
        }
        self.columns = complete_names(headers.swap_remove(0));
        Ok(())
    }

    pub(super) fn check_width(&self, columns: usize) -> Result<()> {
        if columns > MAX_COLUMNS {
            bail!("{} has more than {MAX_COLUMNS} columns", self.source);
        }
        Ok(())
    }

    fn retain_rows(&mut self, predicate: impl Fn(&Row) -> bool) {
        let mut spans = std::mem::take(&mut self.spans);
        spans.retain(|&span| predicate(&Row { rows: self, span }));
        self.spans = spans;
    }
}
