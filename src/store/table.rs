//! Query results: held in a [`Table`], or streamed to a [`Sink`].

use std::borrow::Cow;

use rusqlite::types::{Value, ValueRef};
use rusqlite::{Params, Row, Statement};

use super::{Store, quote_identifier};
use crate::error::Result;
use crate::text::measure::Score;

/// A column of a result.
#[derive(Clone, Debug)]
pub struct Column {
    /// Names can repeat within a result.
    pub name: String,
    /// The type in the table's definition, if the column comes straight from a table.
    pub declared_type: Option<String>,
}

/// Takes results as they are produced: for each, `begin`, then `row` for every row, then `end`.
pub trait Sink {
    /// A result starts.
    fn begin(&mut self, columns: &[Column]) -> Result<()>;
    /// One row, with a value for each column.
    fn row(&mut self, values: &[ValueRef]) -> Result<()>;
    /// The result is whole. Not called if its statement fails.
    fn end(&mut self) -> Result<()>;
}

/// A result in memory. As a [`Sink`], it keeps the last result that it is given.
#[derive(Clone, Debug, Default)]
pub struct Table {
    /// Empty if no statement returned rows.
    pub columns: Vec<Column>,
    /// Each has a value for each column.
    pub rows: Vec<Vec<Value>>,
}

/// A row of a [`Table`], from anything that SQLite can store.
macro_rules! row {
    ($($value:expr),* $(,)?) => { vec![$($crate::store::table::Cell::into_value($value)),*] };
}
pub(crate) use row;

/// What [`row!`] accepts.
pub trait Cell {
    fn into_value(self) -> Value;
}

macro_rules! cells {
    ($($type:ty: $convert:expr),* $(,)?) => {$(
        impl Cell for $type {
            fn into_value(self) -> Value {
                $convert(self)
            }
        }
    )*};
}

cells! {
    Value: |value| value,
    i64: Value::Integer,
    usize: |count| Value::Integer(count as i64),
    bool: Value::from,
    f64: |x: f64| if x.is_nan() { Value::Null } else { Value::Real(x) },
    String: Value::Text,
    &str: |text: &str| Value::Text(text.to_owned()),
    &String: |text: &String| Value::Text(text.clone()),
    Vec<f32>: |vector: Vec<f32>| Value::Blob(crate::stats::vector::to_bytes(&vector)),
}

impl Cell for Score {
    fn into_value(self) -> Value {
        match self {
            Self::Scalar(value) => value.into_value(),
            Self::Vector(vector) => vector.into_value(),
        }
    }
}

impl<T: Cell> Cell for Option<T> {
    fn into_value(self) -> Value {
        self.map_or(Value::Null, Cell::into_value)
    }
}

impl Table {
    pub(crate) fn new(columns: &[&str], rows: impl IntoIterator<Item = Vec<Value>>) -> Self {
        let column = |name: &&str| Column { name: (*name).to_owned(), declared_type: None };
        Self { columns: columns.iter().map(column).collect(), rows: rows.into_iter().collect() }
    }

    /// The index of the first column with this name, in any letter case.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name))
    }

    /// Gives `sink` this table as one result.
    pub fn send(&self, sink: &mut dyn Sink) -> Result<()> {
        sink.begin(&self.columns)?;
        for row in &self.rows {
            sink.row(&row.iter().map(ValueRef::from).collect::<Vec<_>>())?;
        }
        sink.end()
    }
}

impl Sink for Table {
    fn begin(&mut self, columns: &[Column]) -> Result<()> {
        *self = Self { columns: columns.to_vec(), rows: Vec::new() };
        Ok(())
    }

    fn row(&mut self, values: &[ValueRef]) -> Result<()> {
        self.rows.push(values.iter().map(|&value| to_owned_value(value)).collect());
        Ok(())
    }

    fn end(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Text, with any bytes that are not UTF-8 replaced.
pub fn decode_text(bytes: &[u8]) -> Cow<'_, str> {
    // Validation is several times faster than lossy conversion.
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from)
}

pub fn to_owned_value(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Real(number) => Value::Real(number),
        ValueRef::Text(bytes) => Value::Text(decode_text(bytes).into_owned()),
        ValueRef::Blob(bytes) => Value::Blob(bytes.to_vec()),
    }
}

/// A column that must be text, with no copy made.
#[inline]
pub fn get_text<'a>(row: &'a Row, index: usize) -> rusqlite::Result<&'a str> {
    Ok(row.get_ref(index)?.as_str()?)
}

/// Runs a bound statement. One that has no columns sends nothing.
pub fn stream_rows(statement: &mut Statement, sink: &mut dyn Sink) -> Result<()> {
    let describe_columns = |statement: &Statement| {
        Vec::from_iter(statement.columns().map(|column| Column {
            name: column.name().to_owned(),
            declared_type: column.decl_type().map(String::from),
        }))
    };
    // The first step may change the columns, if another process has changed the schema.
    let mut rows = statement.raw_query();
    let mut next = rows.next()?;
    let Some(first) = next else {
        drop(rows);
        let empty = Table { columns: describe_columns(statement), rows: Vec::new() };
        return if empty.columns.is_empty() { Ok(()) } else { empty.send(sink) };
    };
    let columns = describe_columns(first.as_ref());
    if columns.is_empty() {
        return Ok(());
    }
    sink.begin(&columns)?;
    let mut buffer = Vec::new();
    while let Some(row) = next {
        let mut values = buffer;
        values.extend((0..columns.len()).map(|index| row.get_ref_unwrap(index)));
        sink.row(&values)?;
        values.clear();
        // This keeps the allocation, and ends its borrow of the row.
        buffer = values.into_iter().map(|_| ValueRef::Null).collect();
        next = rows.next()?;
    }
    sink.end()
}

/// The columns' names, with `_1`, `_2`, ... after those that repeat in any letter case.
pub fn deduplicate_names(columns: &[Column]) -> Vec<String> {
    let original_names: foldhash::HashSet<_> =
        columns.iter().map(|c| c.name.to_lowercase()).collect();
    let mut used_names = foldhash::HashSet::default();
    let distinct = columns.iter().map(|Column { name, .. }| {
        let suffixed = (1..)
            .map(|n| format!("{name}_{n}"))
            .filter(|n| !original_names.contains(&n.to_lowercase()));
        let mut names = std::iter::once(name.clone()).chain(suffixed);
        names.find(|name| used_names.insert(name.to_lowercase())).unwrap_or_default()
    });
    distinct.collect()
}

impl Store {
    /// Calls `visit` with each row of a query.
    pub fn for_each_row(
        &self,
        sql: &str,
        parameters: impl Params,
        mut visit: impl FnMut(&Row) -> rusqlite::Result<()>,
    ) -> Result<()> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let mut rows = statement.query(parameters)?;
        while let Some(row) = rows.next()? {
            visit(row)?;
        }
        Ok(())
    }

    /// The whole result of a query.
    pub fn query_table(&self, sql: &str, parameters: &[&dyn rusqlite::ToSql]) -> Result<Table> {
        let (mut statement, mut table) = (self.connection.prepare(sql)?, Table::default());
        (1..).zip(parameters).try_for_each(|(index, value): (usize, _)| {
            statement.raw_bind_parameter(index, value)
        })?;
        stream_rows(&mut statement, &mut table).map(|()| table)
    }

    /// The columns that `column_list`, or else `*`, selects from `table`. Both are SQL as typed.
    pub fn probe_columns(&self, table: &str, column_list: Option<&str>) -> Result<Vec<Column>> {
        let sql = format!("SELECT {} FROM {table} LIMIT 0", column_list.unwrap_or("*"));
        Ok(self.query_table(&sql, &[])?.columns)
    }

    /// `name` is SQL as typed.
    pub fn create_table(&self, name: &str, columns: &[Column]) -> Result<()> {
        let definitions = columns.iter().map(|Column { name, declared_type }| {
            format!("{} {}", quote_identifier(name), declared_type.as_deref().unwrap_or_default())
        });
        let definitions = definitions.collect::<Vec<_>>().join(", ");
        Ok(self
            .connection
            .execute(&format!("CREATE TABLE {name} ({definitions})"), [])
            .map(drop)?)
    }

    /// Puts `table` in the temporary table `name`, in place of what was there.
    pub fn save_temporary_table(&self, name: &str, table: &Table) -> Result<()> {
        let name = quote_identifier(name);
        let columns: Vec<_> =
            deduplicate_names(&table.columns).iter().map(|name| quote_identifier(name)).collect();
        self.connection.execute_batch(&format!(
            "DROP TABLE IF EXISTS temp.{name}; CREATE TEMP TABLE {name} ({})",
            columns.join(", ")
        ))?;
        let placeholders = vec!["?"; columns.len()].join(", ");
        let mut insert =
            self.connection.prepare(&format!("INSERT INTO temp.{name} VALUES ({placeholders})"))?;
        for row in &table.rows {
            insert.execute(rusqlite::params_from_iter(row))?;
        }
        Ok(())
    }
}
