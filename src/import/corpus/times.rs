//! The columns of a table of turns that hold times.

use std::borrow::Cow;

use super::columns::{ColumnMapping, END, POSITION, SENT, START};
use crate::error::Result;
use crate::import::table::{Row, Rows, is_missing, is_same_name, parse_number};
use crate::import::time::{
    DateOrder, Timestamp, convert_unix_time, infer_date_order, parse_duration,
};
use crate::progress::note;
use crate::store::corpus::TurnTimes;
use crate::text::count_words;

/// Speech takes under a second for a word, so whole numbers that give more than this are milliseconds.
const MAX_SECONDS_PER_WORD: f64 = 50.0;

#[derive(Clone, Copy, PartialEq)]
pub enum TimeScale {
    /// Plain numbers.
    Number,
    /// Seconds, from `1:02:03`.
    Duration,
    /// Unix time in seconds, from dates or from numbers of that size.
    Unix,
}

/// A column's value in each row.
pub struct TimeColumn {
    pub values: Vec<Option<f64>>,
    pub scale: TimeScale,
}

impl TimeColumn {
    /// The first value decides the scale. A column `time` is joined to a column `date`.
    pub fn from_column(rows: &Rows, column: usize, date_order: Option<DateOrder>) -> Result<Self> {
        let name = &rows.columns[column];
        let date = rows.find_column(&["date"]).filter(|_| is_same_name(name, "time"));
        let texts = Vec::from_iter(rows.iter().map(|row| {
            let text = row.get(column).filter(|text| !is_missing(text))?;
            let date = row.get(date).filter(|_| Timestamp::from_text(text).is_none());
            Some(date.map_or(Cow::from(text), |date| format!("{date} {text}").into()))
        }));
        let given =
            || rows.iter().zip(&texts).filter_map(|(row, text)| Some((row, text.as_deref()?)));
        let build_error = |row: Row, text: &str| {
            row.create_error(format!(
                "'{name}' must be a number, a time or a date throughout, not '{text}'"
            ))
        };
        let parse_all = |parse: fn(&str) -> Option<f64>| -> Result<Vec<f64>> {
            given().map(|(row, text)| parse(text).ok_or_else(|| build_error(row, text))).collect()
        };
        let first = given().next().map_or("0", |(_, text)| text);
        let (values, scale) = if parse_number(first).is_some() {
            let numbers = parse_all(parse_number)?;
            let unix: Option<Vec<_>> = numbers.iter().copied().map(convert_unix_time).collect();
            unix.map_or((numbers, TimeScale::Number), |seconds| (seconds, TimeScale::Unix))
        } else if parse_duration(first).is_some() {
            (parse_all(parse_duration)?, TimeScale::Duration)
        } else {
            let timestamps = given().map(|(row, text)| {
                Timestamp::from_text(text).ok_or_else(|| build_error(row, text))
            });
            let timestamps = timestamps.collect::<Result<Vec<_>>>()?;
            let order = infer_date_order(&timestamps, date_order).map_err(|error| {
                let (row, text) =
                    given().nth(error.to_index()).expect("the index is of a given value");
                row.create_error(error.format_error(text))
            })?;
            (
                timestamps
                    .iter()
                    .filter_map(|timestamp| timestamp.to_unix_seconds(order))
                    .collect(),
                TimeScale::Unix,
            )
        };
        let mut values = values.into_iter();
        Ok(Self {
            values: texts.iter().map(|text| text.as_ref().and_then(|_| values.next())).collect(),
            scale,
        })
    }
}

/// The times of each row of a table of turns.
#[derive(Default)]
pub struct TableTimes {
    start: Vec<Option<f64>>,
    end: Vec<Option<f64>>,
    /// The columns that they come from.
    pub columns: [Option<usize>; 2],
    pub is_unix: bool,
}

impl TableTimes {
    /// A column that no argument names and that cannot be read gives no times, with a note.
    pub fn from_rows(
        rows: &Rows,
        text: usize,
        mapping: &ColumnMapping,
        date_order: Option<DateOrder>,
    ) -> Result<Self> {
        let read = |column: Option<usize>, is_stated: bool| match column
            .map(|column| TimeColumn::from_column(rows, column, date_order))
        {
            Some(Err(error)) if !is_stated => {
                note(format!("Times are left in meta only, because of {error}"));
                Ok(None)
            }
            other => other.transpose(),
        };
        let (mut start_column, end_column) =
            (mapping.find_column(rows, START), mapping.find_column(rows, END));
        let mut start = read(start_column, mapping.has_field(START))?;
        if start_column.is_none() {
            let position =
                mapping.find_column(rows, POSITION).filter(|&column| contains_dates(rows, column));
            start_column = position.or(rows.find_column(SENT));
            // Under these names, small numbers are often indices.
            start = read(start_column, position.is_some() && mapping.has_field(POSITION))?;
            if let Some((_, column)) =
                start.take_if(|start| start.scale == TimeScale::Number).zip(start_column)
            {
                let name = &rows.columns[column];
                note(format!(
                    "'{name}' holds neither dates nor Unix times, so turns have no times; if it holds seconds, add start_seconds => '{name}'."
                ));
            }
        }
        let Some(TimeColumn { values: start, scale }) =
            start.filter(|start| start.values.iter().any(Option::is_some))
        else {
            return Ok(Self::default());
        };
        let end = read(end_column, mapping.has_field(END))?.filter(|end| end.scale == scale);
        let columns = [start_column, end_column.filter(|_| end.is_some())];
        let end = end.map(|end| end.values).unwrap_or_default();
        let mut times = Self { start, end, columns, is_unix: scale == TimeScale::Unix };
        let name = start_column.map_or("", |column| &rows.columns[column]);
        if scale == TimeScale::Number
            && !is_same_name(name, START[0])
            && (is_same_name(name, "start_ms") || times.uses_milliseconds(rows, text))
        {
            note(format!("{}: '{name}' is read as milliseconds.", rows.source));
            times.start.iter_mut().chain(&mut times.end).flatten().for_each(|value| *value /= 1e3);
        }
        Ok(times)
    }

    /// Whisper's TSV has milliseconds under the names `start` and `end`.
    fn uses_milliseconds(&self, rows: &Rows, text: usize) -> bool {
        let duration: f64 = self
            .start
            .iter()
            .zip(&self.end)
            .filter_map(|(start, end)| Some((*end)? - (*start)?))
            .sum();
        self.start.iter().chain(&self.end).flatten().all(|value| value.fract() == 0.0)
            && duration
                > MAX_SECONDS_PER_WORD
                    * rows.iter().map(|row| count_words(row.get_text(text))).sum::<usize>() as f64
    }

    pub fn get_turn_times(&self, row_index: usize) -> TurnTimes {
        let get = |values: &[Option<f64>]| values.get(row_index).copied().flatten();
        TurnTimes { start_seconds: get(&self.start), end_seconds: get(&self.end) }
    }

    /// Whether the offsets rise through the whole table, as those of one recording do.
    pub fn is_one_recording(&self) -> bool {
        !self.is_unix && !self.end.is_empty() && self.start.iter().flatten().is_sorted()
    }
}

/// Whether the first value of `column` is a date or a time of day.
pub fn contains_dates(rows: &Rows, column: usize) -> bool {
    let first = rows.iter().find_map(|row| row.get(column).filter(|text| !is_missing(text)));
    first.is_some_and(|text| parse_duration(text).is_some() || Timestamp::from_text(text).is_some())
}
