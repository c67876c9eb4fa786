//! JSON Lines, or a JSON document that holds a table.

use std::path::Path;

use foldhash::HashMap;
use serde_json::Value;

use super::json_layout::convert_to_records;
use super::options::Options;
use super::rows::{Kind, Rows};
use crate::error::{Result, bail};
use crate::import::json;

/// A key that a record lacks costs memory and no bytes in the file.
const MAX_ABSENT_KEYS: usize = 100_000_000;

/// The keys so far, and how many of them the records so far have lacked.
#[derive(Default)]
struct Keys {
    columns: HashMap<String, usize>,
    absent: usize,
}

pub fn read_rows(path: &Path, options: &Options, rows: &mut Rows) -> Result<()> {
    let mut keys = Keys::default();
    rows.unit = "line";
    // A first value that is the only one may be a whole table.
    let (mut first, mut value_count) = (None, 0);
    json::for_each_value(path, options.encoding.as_deref(), |line, value| {
        value_count += 1;
        if value_count == 1 {
            first = Some((line, value));
            return Ok(());
        }
        let mut values = first.take().into_iter().chain([(line, value)]);
        values.try_for_each(|(line, value)| rows.push_records(&value, line, &mut keys))
    })?;
    let Some((line, value)) = first else { return Ok(()) };
    let value = if options.is_document(path) { convert_to_records(value) } else { value };
    rows.push_records(&value, line, &mut keys)
}

impl Options {
    fn is_document(&self, path: &Path) -> bool {
        self.format.is_none() && crate::import::get_extension(path) == "json"
    }
}

impl Rows {
    fn push_records(&mut self, value: &Value, line: usize, keys: &mut Keys) -> Result<()> {
        match value {
            Value::Array(records) if self.spans.is_empty() => {
                self.unit = "record";
                (1..)
                    .zip(records)
                    .try_for_each(|(number, record)| self.push_object(record, number, keys))
            }
            record => self.push_object(record, line, keys),
        }
    }

    fn push_object(
        &mut self,
        record: &Value,
        number: usize,
        Keys { columns, absent }: &mut Keys,
    ) -> Result<()> {
        let Some(object) = record.as_object() else {
            bail!("{}, {} {number}: a row must be a JSON object", self.source, self.unit);
        };
        let mut cells = vec![&Value::Null; self.columns.len()];
        for (key, value) in object {
            if let Some(&index) = columns.get(key) {
                cells[index] = value;
            } else {
                columns.insert(key.clone(), cells.len());
                self.columns.push(key.clone());
                cells.push(value);
            }
        }
        self.check_width(cells.len())?;
        *absent += cells.len() - object.len();
        if *absent > MAX_ABSENT_KEYS {
            bail!(
                "{} is too sparse for a table: its records lack over {MAX_ABSENT_KEYS} keys in all",
                self.source
            );
        }
        cells.into_iter().for_each(|value| self.push_json(value));
        self.end_row(number);
        Ok(())
    }

    pub(super) fn push_json(&mut self, value: &Value) {
        match value {
            Value::Null => self.push_cell(Kind::Null, ""),
            Value::String(text) => self.push_cell(Kind::Text, text),
            Value::Number(number) => match number.as_f64().filter(|_| number.is_f64()) {
                Some(real) => self.push_formatted(Kind::Real, real),
                None if number.is_i64() => self.push_formatted(Kind::Integer, number),
                None => self.push_formatted(Kind::Text, number),
            },
            nested => self.push_formatted(Kind::Json, nested),
        }
    }
}
