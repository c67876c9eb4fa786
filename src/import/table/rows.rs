//! A table in memory.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::fmt::{Display, Write};
use std::rc::Rc;

use rusqlite::types::Value;

use crate::error::{Result, bail, invalid};
use crate::store::table::Table;

/// A table in memory. Its cells share one string, which keeps a million rows cheap.
pub struct Rows {
    /// The file or the query, for messages.
    pub source: String,
    pub columns: Vec<String>,
    /// What the source calls a row.
    pub(super) unit: &'static str,
    /// Whether `1,234` is certain to be a fraction.
    pub(super) decimal_comma: bool,
    /// Shared, so that what is read from the table can point into it.
    pub(super) text: Rc<String>,
    /// Where each cell ends in `text`.
    pub(super) ends: Vec<u32>,
    /// Empty for delimited text, where all are untyped.
    pub(super) kinds: Vec<Kind>,
    pub(super) spans: Vec<Span>,
    /// Each is inferred on first use.
    pub(super) column_types: OnceCell<Vec<OnceCell<ColumnType>>>,
    /// `Options::is_survey` and `Options::exact`.
    pub(super) is_survey: bool,
    pub(super) is_exact: bool,
    /// Whether the source is a workbook, in which cells have types and columns have none.
    pub(super) is_sheet: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ColumnType {
    Text,
    Number,
    /// Its only negative numbers are codes such as -99.
    NumberWithMissingCodes,
}

/// How a cell's text is to be understood.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Null,
    /// From delimited text: a number if its whole column is.
    Untyped,
    Text,
    Integer,
    Real,
    Json,
    /// In hexadecimal.
    Blob,
}

/// The cells of one row, which may be fewer than the columns, and its number in the source.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) first: u32,
    pub(super) end: u32,
    pub(super) number: u32,
}

impl Rows {
    pub(super) fn new(source: String) -> Self {
        Self {
            source,
            columns: Vec::new(),
            unit: "row",
            decimal_comma: false,
            text: Rc::default(),
            ends: Vec::new(),
            kinds: Vec::new(),
            spans: Vec::new(),
            column_types: OnceCell::new(),
            is_survey: false,
            is_exact: false,
            is_sheet: false,
        }
    }

    pub fn from_query(source: String, table: &Table) -> Result<Self> {
        let mut rows = Self::new(source);
        rows.columns = table.columns.iter().map(|column| column.name.clone()).collect();
        for (number, row) in (1..).zip(&table.rows) {
            for value in row {
                match value {
                    Value::Null => rows.push_cell(Kind::Null, ""),
                    Value::Integer(number) => rows.push_formatted(Kind::Integer, number),
                    Value::Real(number) => rows.push_formatted(Kind::Real, number),
                    Value::Text(text) => rows.push_cell(Kind::Text, text),
                    Value::Blob(bytes) => rows.push_cell(Kind::Blob, &hex::encode(bytes)),
                }
            }
            rows.end_row(number);
        }
        rows.decode_text_blobs(0..table.columns.len());
        rows.check_size(rows.text.len()).map(|()| rows)
    }

    pub(super) fn push_cell(&mut self, kind: Kind, text: &str) {
        Rc::make_mut(&mut self.text).push_str(text);
        // Past the limit, `check_size` refuses the table; until then its cells are empty.
        self.ends
            .push(self.text.len().try_into().unwrap_or(self.ends.last().copied().unwrap_or(0)));
        self.kinds.push(kind);
    }

    pub(super) fn push_formatted(&mut self, kind: Kind, value: impl Display) {
        // Writing to a string cannot fail.
        let _ = write!(Rc::make_mut(&mut self.text), "{value}");
        self.push_cell(kind, "");
    }

    pub(super) fn iter_cells(&self) -> impl Iterator<Item = &str> {
        let starts = std::iter::once(&0).chain(&self.ends);
        starts.zip(&self.ends).map(|(&start, &end)| &self.text[start as usize..end as usize])
    }

    /// Replaces the text of each cell. `rewrite` gets the cell's index in the table, and must not lengthen it.
    pub(super) fn rewrite_cells(&mut self, rewrite: impl Fn(usize, &str) -> Cow<'_, str>) {
        let mut text = String::with_capacity(self.text.len());
        let ends = self.iter_cells().enumerate().map(|(index, cell)| {
            text.push_str(&rewrite(index, cell));
            text.len() as u32
        });
        self.ends = ends.collect();
        self.text = Rc::new(text);
    }

    /// Makes text of each of `columns` whose blobs are all printable UTF-8. Impala, Hive and
    /// ClickHouse store strings so. Every row must have a cell for each column.
    pub(super) fn decode_text_blobs(&mut self, columns: impl Iterator<Item = usize>) {
        let decode = |digits: &str| {
            let text = String::from_utf8(hex::decode(digits).ok()?).ok();
            text.filter(|text| !text.contains(|c: char| c.is_control() && !c.is_whitespace()))
        };
        let (width, mut is_decoded) = (self.columns.len(), Vec::new());
        for column in columns {
            let blobs = Vec::from_iter(
                (column..self.kinds.len())
                    .step_by(width)
                    .filter(|&index| self.kinds[index] == Kind::Blob),
            );
            let is_text = |&index: &usize| {
                let start = index.checked_sub(1).map_or(0, |previous| self.ends[previous]);
                decode(&self.text[start as usize..self.ends[index] as usize]).is_some()
            };
            if !blobs.is_empty() && blobs.iter().all(is_text) {
                is_decoded.resize(self.kinds.len(), false);
                blobs
                    .into_iter()
                    .for_each(|index| (is_decoded[index], self.kinds[index]) = (true, Kind::Text));
            }
        }
        if !is_decoded.is_empty() {
            self.rewrite_cells(|index, cell| {
                if is_decoded[index] {
                    decode(cell).unwrap_or_default().into()
                } else {
                    cell.into()
                }
            });
        }
    }

    pub(super) fn end_row(&mut self, number: usize) {
        let first = self.spans.last().map_or(0, |span| span.end);
        self.spans.push(Span { first, end: self.ends.len() as u32, number: number as u32 });
    }

    pub(super) fn check_size(&self, bytes: usize) -> Result<()> {
        if bytes.max(self.ends.len()) >= u32::MAX as usize {
            bail!("{} holds more than 4 GB; split it into several tables", self.source);
        }
        Ok(())
    }

    /// The column with the earliest of these names. Letter case, spaces and punctuation are ignored.
    pub fn find_column(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| {
            let exact = self.columns.iter().position(|column| column == name);
            exact.or_else(|| self.columns.iter().position(|column| is_same_name(column, name)))
        })
    }

    /// As [`Self::find_column`], with an error that lists the columns.
    pub fn require_column(&self, names: &[&str]) -> Result<usize> {
        self.find_column(names).ok_or_else(|| {
            let (source, columns) = (&self.source, self.columns.join(", "));
            invalid!("{source} has no column '{}'; its columns are: {columns}", names[0])
        })
    }

    /// The columns that are not among `used`, for [`Row::build_meta`].
    pub fn list_other_columns(&self, used: &[Option<usize>]) -> Vec<usize> {
        (0..self.columns.len()).filter(|&index| !used.contains(&Some(index))).collect()
    }
}

/// Whether two names differ only in letter case, spaces and punctuation.
pub fn is_same_name(a: &str, b: &str) -> bool {
    fn iter_lowercase_alphanumerics(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
    }
    iter_lowercase_alphanumerics(a).eq(iter_lowercase_alphanumerics(b))
}
