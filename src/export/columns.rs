//! Giving each column an Arrow type that holds all of its values.

use std::sync::Arc;

use arrow_array::builder::{
    BinaryBuilder, Float32Builder, Float64Builder, Int64Builder, ListBuilder, StringBuilder,
};
use arrow_array::{ArrayRef, NullArray, RecordBatch, StringArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};
use rusqlite::types::ValueRef;

use super::restored_type::restore_array;
use super::spool::Chunk;
use super::value::{as_vector, to_text};
use crate::import::table::parse_quoted_type;
use crate::store::table::{Column, deduplicate_names};

/// The kinds of value that a column has held.
#[derive(Default)]
struct ObservedTypes {
    /// The type in a registered table, as long as every value fits it.
    restored: Option<DataType>,
    integer: bool,
    /// An integer that a real would round.
    long: bool,
    real: bool,
    text: bool,
    vector: bool,
    bytes: bool,
}

impl ObservedTypes {
    fn new(column: &Column) -> Self {
        let restored = column.declared_type.as_deref().and_then(parse_quoted_type);
        Self { restored, ..Self::default() }
    }

    fn add_value(&mut self, column: &Column, value: ValueRef) {
        match value {
            ValueRef::Null => {}
            ValueRef::Integer(number) => {
                self.integer = true;
                self.long |= number.unsigned_abs() > 1 << f64::MANTISSA_DIGITS;
            }
            ValueRef::Real(_) => self.real = true,
            ValueRef::Text(bytes) if bytes.is_ascii() || str::from_utf8(bytes).is_ok() => {
                self.text = true;
            }
            ValueRef::Blob(bytes) if as_vector(column, bytes).is_some() => self.vector = true,
            ValueRef::Text(_) | ValueRef::Blob(_) => self.bytes = true,
        }
    }

    /// The column's type, and whether its vectors need a column of their own beside its numbers.
    fn resolve_type(&self, column: &Column) -> (DataType, bool) {
        match *self {
            Self { restored: Some(ref data_type), .. } => (data_type.clone(), false),
            Self { bytes: true, .. } => (DataType::Binary, false),
            Self { text: true, .. } | Self { long: true, real: true, .. } => {
                (DataType::Utf8, false)
            }
            Self { real: true, vector, .. } => (DataType::Float64, vector),
            Self { integer: true, vector, .. } => (DataType::Int64, vector),
            Self { vector: true, .. } => (build_vector_type(), false),
            _ => (convert_declared_type(column), false),
        }
    }
}

fn build_vector_type() -> DataType {
    DataType::new_list(DataType::Float32, true)
}

/// Close to SQLite's rules of affinity, except that dates are text.
fn convert_declared_type(column: &Column) -> DataType {
    let name = column.declared_type.as_deref().unwrap_or_default().to_uppercase();
    let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    match () {
        () if name.is_empty() => DataType::Null,
        () if has(&["INT", "BOOL"]) => DataType::Int64,
        () if has(&["BLOB"]) => DataType::Binary,
        () if has(&["VECTOR"]) => build_vector_type(),
        () if has(&["REAL", "FLOA", "DOUB", "NUM", "DEC"]) => DataType::Float64,
        () => DataType::Utf8,
    }
}

/// A result's columns, with what is known of their types so far.
#[derive(Default)]
pub struct Columns(Vec<(Column, ObservedTypes)>);

impl Columns {
    pub fn observe_chunk(&mut self, columns: &[Column], chunk: &Chunk) {
        if self.0.is_empty() {
            self.0 =
                columns.iter().map(|column| (column.clone(), ObservedTypes::new(column))).collect();
        }
        for ((column, seen), cells) in self.0.iter_mut().zip(chunk) {
            // The arrays are built again later, because a later chunk may rule the type out.
            seen.restored
                .take_if(|data_type| restore_array(data_type, cells.iter_values()).is_none());
            match cells.as_texts().filter(|_| cells.bytes.is_ascii()) {
                Some(mut are_there) => seen.text |= are_there.any(|is_there| is_there),
                None => cells.iter_values().for_each(|value| seen.add_value(column, value)),
            }
        }
    }

    pub fn build_schema(&self) -> SchemaRef {
        let mut columns = Vec::new();
        let mut types = Vec::new();
        for (column, seen) in &self.0 {
            let (data_type, is_split) = seen.resolve_type(column);
            columns.push(column.clone());
            types.push(data_type);
            if is_split {
                columns
                    .push(Column { name: format!("{}_vector", column.name), declared_type: None });
                types.push(build_vector_type());
            }
        }
        let fields = deduplicate_names(&columns).into_iter().zip(types);
        Arc::new(Schema::new(Vec::from_iter(fields.map(|(name, of)| Field::new(name, of, true)))))
    }

    /// `chunk` must have been observed.
    pub fn build_batch(&self, chunk: Chunk) -> Result<RecordBatch, ArrowError> {
        let mut arrays = Vec::new();
        for ((column, seen), cells) in self.0.iter().zip(chunk) {
            if let Some(data_type) = &seen.restored {
                arrays.extend(restore_array(data_type, cells.iter_values()));
                continue;
            }
            let (data_type, is_split) = seen.resolve_type(column);
            let build = |data_type: &DataType| {
                let mut builder = Builder::new(data_type);
                cells.iter_values().for_each(|value| builder.append_value(column, value));
                builder.into_array()
            };
            let texts = cells.as_texts().filter(|_| data_type == DataType::Utf8);
            if let Some(are_there) = texts.map(NullBuffer::from_iter) {
                let offsets =
                    [0].into_iter().chain(cells.iter_end_offsets()).map(|end| end as i32).collect();
                let texts = StringArray::try_new(
                    OffsetBuffer::new(offsets),
                    cells.bytes.into(),
                    Some(are_there),
                );
                arrays.push(Arc::new(texts?) as ArrayRef);
            } else {
                arrays.push(build(&data_type));
                arrays.extend(is_split.then(|| build(&build_vector_type())));
            }
        }
        RecordBatch::try_new(self.build_schema(), arrays)
    }
}

enum Builder {
    Null(usize),
    Integer(Int64Builder),
    Real(Float64Builder),
    Text(StringBuilder),
    Binary(BinaryBuilder),
    Vector(ListBuilder<Float32Builder>),
}

impl Builder {
    fn new(data_type: &DataType) -> Self {
        match data_type {
            DataType::Int64 => Self::Integer(Default::default()),
            DataType::Float64 => Self::Real(Default::default()),
            DataType::Utf8 => Self::Text(Default::default()),
            DataType::Binary => Self::Binary(Default::default()),
            DataType::List(_) => Self::Vector(Default::default()),
            _ => Self::Null(0),
        }
    }

    fn append_value(&mut self, column: &Column, value: ValueRef) {
        match (self, value) {
            (Self::Null(count), _) => *count += 1,
            (Self::Integer(builder), _) => builder.append_option(value.as_i64().ok()),
            (Self::Real(builder), ValueRef::Integer(number)) => builder.append_value(number as f64),
            (Self::Real(builder), _) => builder.append_option(value.as_f64().ok()),
            (Self::Text(builder), _) => builder.append_option(to_text(column, value)),
            (Self::Binary(builder), ValueRef::Text(bytes) | ValueRef::Blob(bytes)) => {
                builder.append_value(bytes);
            }
            (Self::Binary(builder), _) => builder.append_option(to_text(column, value).as_deref()),
            (Self::Vector(builder), _) => {
                let vector = value.as_blob().ok().and_then(|bytes| as_vector(column, bytes));
                builder.values().append_slice(vector.as_deref().unwrap_or_default());
                builder.append(vector.is_some());
            }
        }
    }

    fn into_array(self) -> ArrayRef {
        match self {
            Self::Null(count) => Arc::new(NullArray::new(count)),
            Self::Integer(mut builder) => Arc::new(builder.finish()),
            Self::Real(mut builder) => Arc::new(builder.finish()),
            Self::Text(mut builder) => Arc::new(builder.finish()),
            Self::Binary(mut builder) => Arc::new(builder.finish()),
            Self::Vector(mut builder) => Arc::new(builder.finish()),
        }
    }
}
