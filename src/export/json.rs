//! JSON and JSON Lines: an object for each row.

use std::io::{self, Write};

use rusqlite::types::ValueRef;

use super::value::{as_vector, to_text};
use crate::error::Result;
use crate::store::table::{Column, Sink, deduplicate_names};

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// One array for each result.
    Array,
    Lines,
}

pub struct Json<W> {
    out: W,
    layout: Layout,
    /// Each with its key, quoted.
    columns: Vec<(Column, String)>,
    is_first: bool,
}

impl<W: Write> Json<W> {
    pub fn new(out: W, layout: Layout) -> Self {
        Self { out, layout, columns: Vec::new(), is_first: true }
    }
}

fn write_value(out: &mut impl Write, column: &Column, value: ValueRef) -> io::Result<()> {
    match value {
        ValueRef::Integer(number) => serde_json::to_writer(out, &number)?,
        // JSON has no infinity, and some readers refuse 1e999. Most languages parse these words.
        ValueRef::Real(f64::INFINITY) => serde_json::to_writer(out, "Infinity")?,
        ValueRef::Real(f64::NEG_INFINITY) => serde_json::to_writer(out, "-Infinity")?,
        ValueRef::Real(number) => serde_json::to_writer(out, &number)?,
        ValueRef::Blob(bytes) if let Some(vector) = as_vector(column, bytes) => {
            serde_json::to_writer(out, &vector)?
        }
        _ => serde_json::to_writer(out, &to_text(column, value))?,
    }
    Ok(())
}

impl<W: Write> Sink for Json<W> {
    fn begin(&mut self, columns: &[Column]) -> Result<()> {
        let keys = deduplicate_names(columns).into_iter().map(serde_json::Value::String);
        self.columns = columns.iter().cloned().zip(keys.map(|key| format!("{key}:"))).collect();
        self.is_first = true;
        Ok(())
    }

    fn row(&mut self, values: &[ValueRef]) -> Result<()> {
        let (open, close): (&[u8], &[u8]) = match self.layout {
            Layout::Array if self.is_first => (b"[{", b"}"),
            Layout::Array => (b",\n{", b"}"),
            Layout::Lines => (b"{", b"}\n"),
        };
        self.is_first = false;
        for (index, ((column, key), &value)) in self.columns.iter().zip(values).enumerate() {
            self.out.write_all(if index == 0 { open } else { b"," })?;
            self.out.write_all(key.as_bytes())?;
            write_value(&mut self.out, column, value)?;
        }
        Ok(self.out.write_all(close)?)
    }

    fn end(&mut self) -> Result<()> {
        if self.layout == Layout::Array {
            self.out.write_all(if self.is_first { b"[]\n" } else { b"]\n" })?;
        }
        Ok(self.out.flush()?)
    }
}
