//! One value of any Arrow type. The crate arrow-cast could widen the types first, but it would add
//! an eighth to the build time.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{
    Array, ArrayRef, downcast_dictionary_array, downcast_integer_array, downcast_run_array,
    downcast_temporal_array,
};
use arrow_buffer::ArrowNativeType;
use arrow_schema::{ArrowError, DataType, IntervalUnit, TimeUnit};
use rusqlite::types::ValueRef;
use serde_json::Value;

use super::rows::{Kind, Rows};
use crate::stats::vector;

enum Scalar<'a> {
    Text(&'a str),
    Bytes(&'a [u8]),
    /// Apart from JSON, which has no infinity.
    Real(f64),
    List(ArrayRef),
    Json(Value),
}

pub fn push_value(array: &dyn Array, index: usize, rows: &mut Rows) -> Result<(), ArrowError> {
    match read_scalar(array, index)? {
        Scalar::Text(text) => rows.push_cell(Kind::Text, text),
        Scalar::Bytes(bytes) => rows.push_cell(Kind::Blob, &hex::encode(bytes)),
        Scalar::Real(real) if real.is_infinite() => rows.push_formatted(Kind::Real, real),
        Scalar::List(items) if let Some(bytes) = encode_vector(&items) => {
            rows.push_cell(Kind::Blob, &hex::encode(bytes));
        }
        scalar => rows.push_json(&convert_to_json(scalar)?),
    }
    Ok(())
}

/// Calls `visit` with the value as SQLite holds it. Lists and structs are JSON text.
pub fn visit_sql_value<T>(
    array: &dyn Array,
    index: usize,
    visit: impl FnOnce(ValueRef) -> T,
) -> Result<T, ArrowError> {
    Ok(match read_scalar(array, index)? {
        Scalar::Text(text) => visit(text.into()),
        Scalar::Bytes(bytes) => visit(ValueRef::Blob(bytes)),
        Scalar::Real(real) if !real.is_nan() => visit(ValueRef::Real(real)),
        Scalar::List(items) if let Some(bytes) = encode_vector(&items) => {
            visit(ValueRef::Blob(&bytes))
        }
        scalar => match convert_to_json(scalar)? {
            Value::Null => visit(ValueRef::Null),
            Value::Bool(flag) => visit(ValueRef::Integer(flag.into())),
            Value::String(text) if let DataType::Timestamp(unit, Some(_)) = array.data_type() => {
                visit(pad_fraction(&text, *unit).as_str().into())
            }
            Value::String(text) => visit(text.as_str().into()),
            json if let Some(integer) = json.as_i64() => visit(ValueRef::Integer(integer)),
            json => visit(json.to_string().as_str().into()),
        },
    })
}

/// Gives every instant of `unit` the same width. Otherwise the final `Z` would put them out of order.
fn pad_fraction(instant: &str, unit: TimeUnit) -> String {
    let width = count_fraction_digits(unit);
    if width == 0 {
        return instant.to_owned();
    }
    let time = instant.trim_end_matches('Z');
    let (whole, fraction) = time.split_once('.').unwrap_or((time, ""));
    format!("{whole}.{fraction:0<width$}Z")
}

/// The decimal places of a second that `unit` holds.
pub fn count_fraction_digits(unit: TimeUnit) -> usize {
    match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    }
}

fn encode_vector(items: &dyn Array) -> Option<Vec<u8>> {
    let elements = items.as_primitive_opt::<Float32Type>().filter(|_| items.null_count() == 0)?;
    Some(vector::to_bytes(elements.values()))
}

fn read_json(array: &dyn Array, index: usize) -> Result<Value, ArrowError> {
    convert_to_json(read_scalar(array, index)?)
}

fn convert_to_json(scalar: Scalar) -> Result<Value, ArrowError> {
    Ok(match scalar {
        Scalar::Text(text) => text.into(),
        Scalar::Bytes(bytes) => hex::encode(bytes).into(),
        Scalar::Real(real) => real.into(),
        Scalar::List(items) => {
            (0..items.len()).map(|index| read_json(&items, index)).collect::<Result<_, _>>()?
        }
        Scalar::Json(value) => value,
    })
}

fn read_scalar(array: &dyn Array, index: usize) -> Result<Scalar<'_>, ArrowError> {
    use DataType::*;
    use Scalar::{Bytes, Json, Real, Text};
    if array.is_null(index) {
        return Ok(Json(Value::Null));
    }
    Ok(downcast_integer_array!(
        array => Json(array.value(index).into()),
        Null => Json(Value::Null),
        Boolean => Json(array.as_boolean().value(index).into()),
        Float16 => Real(array.as_primitive::<Float16Type>().value(index).into()),
        Float32 => Real(array.as_primitive::<Float32Type>().value(index).into()),
        Float64 => Real(array.as_primitive::<Float64Type>().value(index)),
        Decimal32(..) => read_decimal::<Decimal32Type>(array, index),
        Decimal64(..) => read_decimal::<Decimal64Type>(array, index),
        Decimal128(..) => read_decimal::<Decimal128Type>(array, index),
        Decimal256(..) => read_decimal::<Decimal256Type>(array, index),
        Utf8 => Text(array.as_string::<i32>().value(index)),
        LargeUtf8 => Text(array.as_string::<i64>().value(index)),
        Utf8View => Text(array.as_string_view().value(index)),
        Binary => Bytes(array.as_binary::<i32>().value(index)),
        LargeBinary => Bytes(array.as_binary::<i64>().value(index)),
        BinaryView => Bytes(array.as_binary_view().value(index)),
        FixedSizeBinary(_) => Bytes(array.as_fixed_size_binary().value(index)),
        List(_) => Scalar::List(array.as_list::<i32>().value(index)),
        LargeList(_) => Scalar::List(array.as_list::<i64>().value(index)),
        ListView(_) => Scalar::List(array.as_list_view::<i32>().value(index)),
        LargeListView(_) => Scalar::List(array.as_list_view::<i64>().value(index)),
        FixedSizeList(..) => Scalar::List(array.as_fixed_size_list().value(index)),
        Dictionary(..) => downcast_dictionary_array!(
            array => read_scalar(array.values(), array.keys().value(index).as_usize())?,
            _ => return Err(build_type_error(array)),
        ),
        RunEndEncoded(..) => downcast_run_array!(
            array => read_scalar(array.values(), array.get_physical_index(index))?,
            _ => return Err(build_type_error(array)),
        ),
        Union(..) => {
            let array = array.as_union();
            read_scalar(array.child(array.type_id(index)), array.value_offset(index))?
        }
        Struct(fields) => Json(
            (fields.iter().zip(array.as_struct().columns()))
                .map(|(field, column)| Ok((field.name(), read_json(column, index)?)))
                .collect::<Result<_, ArrowError>>()?,
        ),
        Map(..) => {
            let entries = array.as_map().value(index);
            let read_entry = |index| {
                let key = read_json(entries.column(0), index)?;
                let key = key.as_str().map_or_else(|| key.to_string(), String::from);
                Ok((key, read_json(entries.column(1), index)?))
            };
            Json((0..entries.len()).map(read_entry).collect::<Result<_, ArrowError>>()?)
        }
        _ => Json(format_temporal(array, index).ok_or_else(|| build_type_error(array))?.into()),
    ))
}

fn build_type_error(array: &dyn Array) -> ArrowError {
    ArrowError::CastError(format!("a value of type {} is out of range", array.data_type()))
}

fn read_decimal<T: DecimalType>(array: &dyn Array, index: usize) -> Scalar<'static> {
    let array = array.as_primitive::<T>();
    let text = array.value_as_string(index);
    match text.parse::<f64>() {
        Ok(real) if array.scale() != 0 => Scalar::Real(real),
        // Warehouses store ids as decimals, and a real would round them.
        _ => Scalar::Json(text.parse::<i64>().map_or_else(|_| text.into(), Value::from)),
    }
}

/// In the notation of ISO 8601.
fn format_temporal(array: &dyn Array, index: usize) -> Option<String> {
    use DataType::*;
    let data_type = array.data_type();
    if let Interval(unit) = data_type {
        let (months, days, seconds) = match unit {
            IntervalUnit::YearMonth => {
                (array.as_primitive::<IntervalYearMonthType>().value(index), 0, 0.0)
            }
            IntervalUnit::DayTime => {
                let value = array.as_primitive::<IntervalDayTimeType>().value(index);
                (0, value.days, f64::from(value.milliseconds) / 1e3)
            }
            IntervalUnit::MonthDayNano => {
                let value = array.as_primitive::<IntervalMonthDayNanoType>().value(index);
                (value.months, value.days, value.nanoseconds as f64 / 1e9)
            }
        };
        return Some(format!("P{months}M{days}DT{seconds}S"));
    }
    Some(downcast_temporal_array!(
        array => match data_type {
            Date32 => format!("{:?}", array.value_as_date(index)?),
            Time32(_) | Time64(_) => format!("{:?}", array.value_as_time(index)?),
            // Without a table of time zones, an instant can be shown only in UTC.
            Timestamp(_, Some(_)) => format!("{:?}Z", array.value_as_datetime(index)?),
            _ => format!("{:?}", array.value_as_datetime(index)?),
        },
        Duration(unit) => match unit {
            TimeUnit::Second => array.as_primitive::<DurationSecondType>().value_as_duration(index),
            TimeUnit::Millisecond => array.as_primitive::<DurationMillisecondType>().value_as_duration(index),
            TimeUnit::Microsecond => array.as_primitive::<DurationMicrosecondType>().value_as_duration(index),
            TimeUnit::Nanosecond => array.as_primitive::<DurationNanosecondType>().value_as_duration(index),
        }?.to_string(),
        _ => return None,
    ))
}
