//! Reading the cells of one row.

use std::cell::OnceCell;
use std::fmt::{self, Display};
use std::ops::Range;
use std::rc::Rc;
use std::sync::LazyLock;

use regex::Regex;
use rusqlite::types::Value;
use serde_json::{Map, Value as Json};

use super::missing::{is_missing, is_missing_code, is_non_answer};
use super::rows::{ColumnType, Kind, Rows, Span};
use crate::error::{Error, Result, invalid};
use crate::import::json::parse_value;
use crate::progress::note;

/// In a survey, a column with more words than this allows is text.
const MIN_NUMBERS_PER_WORD: usize = 4;
/// How many cells show whether a text column is mostly numeric.
const SAMPLE_SIZE: usize = 1000;

/// It displays as its location: `turns.csv, line 7`.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub(super) rows: &'a Rows,
    pub(super) span: Span,
}

impl Rows {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Row<'_>> + Clone {
        self.spans.iter().map(|&span| Row { rows: self, span })
    }

    fn get_column_type(&self, column: usize) -> ColumnType {
        let types = self.column_types.get_or_init(|| vec![OnceCell::new(); self.columns.len()]);
        *types[column].get_or_init(|| self.infer_column_type(column))
    }

    fn report_mostly_numeric_column(&self, column: usize, text_row: Row) {
        let given = self.iter().filter(|row| !is_missing(row.get_text(column))).take(SAMPLE_SIZE);
        if given.clone().filter(|row| row.is_plain_number(column)).count() * 2 >= given.count() {
            let (name, text) = (&self.columns[column], text_row.get_text(column));
            note(format!(
                "The column '{name}' is read as text, because '{text}' is not a plain number ({text_row})"
            ));
        }
    }

    /// Reports the values that the type makes NULL, other than marks such as `NA`.
    fn infer_column_type(&self, column: usize) -> ColumnType {
        let (mut number_count, mut has_other_negatives) = (0, false);
        let (mut null_rows, mut code_rows, mut other_word_count) = (Vec::new(), Vec::new(), 0);
        for row in self.iter().filter(|row| !is_missing(row.get_text(column))) {
            let text = row.get_text(column).trim();
            if row.is_plain_number(column) {
                number_count += 1;
                if self.is_survey && text.starts_with('-') {
                    let is_code = text.parse().is_ok_and(is_missing_code);
                    code_rows.extend(is_code.then_some(row));
                    has_other_negatives |= !is_code;
                }
            } else if !self.is_exact && is_non_answer(text) {
                null_rows.push(row);
            } else if self.is_survey && !text.contains(char::is_numeric) {
                null_rows.push(row);
                other_word_count += 1;
            } else {
                if text.parse::<f64>().is_err() {
                    self.report_mostly_numeric_column(column, row);
                }
                return ColumnType::Text;
            }
        }
        let min_number_count = if self.is_survey {
            MIN_NUMBERS_PER_WORD * other_word_count
        } else {
            null_rows.len() + 1
        };
        if number_count < min_number_count.max(1) {
            return ColumnType::Text;
        }
        let has_codes = !code_rows.is_empty() && !has_other_negatives;
        null_rows.extend(code_rows.into_iter().filter(|_| has_codes));
        if let Some(row) = null_rows.first() {
            let (name, text, count) =
                (&self.columns[column], row.get_text(column).trim(), null_rows.len());
            note(format!(
                "Values of the numeric column '{name}' that are read as NULL: {count}, such as '{text}' ({row})"
            ));
        }
        if has_codes { ColumnType::NumberWithMissingCodes } else { ColumnType::Number }
    }
}

impl<'a> Row<'a> {
    pub(super) fn count_cells(&self) -> usize {
        (self.span.end - self.span.first) as usize
    }

    /// The table's text, and where a cell is in it.
    #[inline]
    pub fn get_cell_range(&self, column: usize) -> (&'a Rc<String>, Range<u32>) {
        let (Rows { text, ends, .. }, index) = (self.rows, self.span.first as usize + column);
        if column >= self.count_cells() {
            return (text, 0..0);
        }
        (text, index.checked_sub(1).map_or(0, |before| ends[before])..ends[index])
    }

    fn get_cell(&self, column: usize) -> (Kind, &'a str) {
        let kind = self.rows.kinds.get(self.span.first as usize + column);
        let kind =
            if column < self.count_cells() { *kind.unwrap_or(&Kind::Untyped) } else { Kind::Null };
        (kind, self.get_text(column))
    }

    /// The cell exactly as it is; empty for NULL.
    #[inline(always)]
    pub fn get_text(&self, column: usize) -> &'a str {
        let (text, Range { start, end }) = self.get_cell_range(column);
        &text[start as usize..end as usize]
    }

    /// The trimmed cell, if there is such a column and the cell is not blank.
    #[inline]
    pub fn get(&self, column: impl Into<Option<usize>>) -> Option<&'a str> {
        let text = self.get_text(column.into()?);
        let is_trimmed =
            text.bytes().next()?.is_ascii_graphic() & text.bytes().last()?.is_ascii_graphic();
        Some(if is_trimmed { text } else { text.trim() }).filter(|text| !text.is_empty())
    }

    /// The trimmed cell, which must not be blank.
    pub fn require_text(&self, column: usize) -> Result<&'a str> {
        self.get(column)
            .ok_or_else(|| self.create_error(format!("'{}' is empty", self.rows.columns[column])))
    }

    /// `None` if the cell is missing; an error if it is something else than a number.
    pub fn get_number(&self, column: impl Into<Option<usize>>) -> Result<Option<f64>> {
        let Some(column) = column.into() else { return Ok(None) };
        if let Ok(integer) = self.get_text(column).parse::<u32>() {
            return Ok(Some(integer.into()));
        } else if is_missing(self.get_text(column)) {
            return Ok(None);
        }
        let (name, text) = (&self.rows.columns[column], self.get_text(column).trim());
        match parse_number(text) {
            None => Err(self.create_error(format!("'{name}' must be a number, not '{text}'"))),
            Some(_) if !self.rows.decimal_comma && may_group_thousands(text) => Err(self.create_error(
                format!("the comma in '{text}' may mark decimals or thousands; write '{name}' without it"),
            )),
            number => Ok(number),
        }
    }

    /// Whether reading the cell as a number loses nothing, as it would of `007` or `5e77`.
    pub(super) fn is_plain_number(&self, column: usize) -> bool {
        let text = self.get_text(column).trim();
        let digits = text.trim_start_matches(['-', '−']);
        let integer = digits.bytes().take_while(u8::is_ascii_digit).count();
        let is_number = match &digits.as_bytes()[integer..] {
            [] => {
                text.parse::<i64>().is_ok()
                    || (text.starts_with('−') && digits.parse::<u32>().is_ok())
            }
            [b',', ..] if !text.contains('.') => {
                self.rows.decimal_comma && parse_number(text).is_some()
            }
            // Thousands, grouped by a comma, a space or a no-break space.
            [b',' | b' ' | 0x80..=0xff, ..] => integer > 0 && parse_number(text).is_some(),
            [b'.', ..] | [b'e' | b'E', b'-' | b'+', ..] => parse_number(text).is_some(),
            _ => false,
        };
        is_number && (integer < 2 || !digits.starts_with('0'))
    }

    /// The cell with its type. Lists and objects are JSON text.
    pub fn get_value(&self, column: usize) -> Value {
        let real = || self.get_number(column).ok().flatten().map_or(Value::Null, Value::Real);
        let number = |text: &str| text.trim().parse().map_or_else(|_| real(), Value::Integer);
        let get_type = || self.rows.get_column_type(column);
        let Rows { is_survey, is_sheet, .. } = *self.rows;
        match self.get_cell(column) {
            (Kind::Null, _) | (Kind::Untyped, "") => Value::Null,
            (_, text)
                if is_survey
                    && text.trim().parse().is_ok_and(is_missing_code)
                    && get_type() == ColumnType::NumberWithMissingCodes =>
            {
                Value::Null
            }
            (Kind::Text, _)
                if (is_survey || is_sheet)
                    && get_type() != ColumnType::Text
                    && !self.is_plain_number(column) =>
            {
                Value::Null
            }
            (Kind::Integer, text) => number(text),
            (Kind::Untyped, text) if get_type() != ColumnType::Text => number(text),
            (Kind::Real, text) => text.parse().map_or(Value::Null, Value::Real),
            (Kind::Blob, text) => hex::decode(text).map_or(Value::Null, Value::Blob),
            (Kind::Json, text @ ("true" | "false")) => Value::from(text == "true"),
            (_, text) => Value::Text(text.to_owned()),
        }
    }

    /// As [`Self::get_value`], but what has no type of its own stays text.
    pub fn get_text_value(&self, column: usize) -> Value {
        match self.get_cell(column) {
            (Kind::Untyped, "") => Value::Null,
            (Kind::Untyped | Kind::Text, text) => Value::Text(text.to_owned()),
            _ => self.get_value(column),
        }
    }

    pub fn get_json(&self, column: usize) -> Json {
        if let (Kind::Json, text) = self.get_cell(column) {
            return serde_json::from_str(text).unwrap_or_default();
        }
        match self.get_value(column) {
            Value::Null => Json::Null,
            Value::Integer(number) => number.into(),
            Value::Real(number) => number.into(),
            Value::Text(text) => text.into(),
            Value::Blob(_) => self.get_text(column).into(),
        }
    }

    /// A list or an object, also where the format can hold it only as JSON text.
    pub fn get_nested_json(&self, column: usize) -> Option<Json> {
        parse_value(self.get(column).filter(|text| text.starts_with(['[', '{']))?)
    }

    /// These columns by name, less the empty ones. A column `meta` gives its own keys.
    pub fn build_meta(&self, columns: &[usize]) -> Map<String, Json> {
        let mut meta = Map::new();
        for &index in columns.iter().filter(|&&index| self.get(index).is_some()) {
            let name = &self.rows.columns[index];
            match (name == "meta").then(|| self.get_nested_json(index)).flatten() {
                Some(Json::Object(inner)) => meta.extend(inner),
                _ => meta.extend([(name.clone(), self.get_json(index))]),
            }
        }
        meta
    }

    pub fn create_error(&self, message: impl Display) -> Error {
        invalid!("{self}: {message}")
    }
}

/// Reads `-1.5e3`, `−1,5`, `1,234.5`, `1.234,5`, `1 234,5` and an accountant's negative, `(1.5)`.
pub fn parse_number(text: &str) -> Option<f64> {
    if let Some(inside) = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
        let is_unsigned = inside.starts_with(|c: char| c.is_ascii_digit() || c == '.');
        return is_unsigned.then(|| parse_number(inside))?.map(|number| -number);
    }
    static GROUPED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^([-+−]?\d{1,3}(?:[,.'\s]\d{3})+)([,.])(\d+)$").expect("the pattern is valid")
    });
    let number = text.parse().ok().or_else(|| {
        let plain = match GROUPED.captures(text).filter(|parts| !parts[1].contains(&parts[2])) {
            Some(parts) => {
                let integer =
                    parts[1].replace(|c: char| ",.'".contains(c) || c.is_whitespace(), "");
                format!("{integer}.{}", &parts[3])
            }
            None => text.replacen(',', ".", 1),
        };
        plain.replacen('−', "-", 1).parse().ok()
    });
    number.filter(|number: &f64| number.is_finite())
}

fn may_group_thousands(text: &str) -> bool {
    text.trim_matches(['-', '+', '−', '(', ')']).split_once(',').is_some_and(|(integer, rest)| {
        let are_digits = rest.bytes().all(|byte| byte.is_ascii_digit());
        integer.len() <= 3 && integer != "0" && rest.len() == 3 && are_digits
    })
}

impl Display for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, {} {}", self.rows.source, self.rows.unit, self.span.number)
    }
}
