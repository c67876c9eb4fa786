//! Arrays of a registered table's original types, from the SQL values that stand for them.
//!
//! This is the inverse of `import::table::visit_sql_value`. Each function returns `None` if the type
//! is not supported, or if a value does not fit it exactly.

use arrow_array::types::Date32Type;
use arrow_array::{
    Array, ArrayRef, BinaryArray, BinaryViewArray, BooleanArray, Float32Array, Float64Array,
    LargeBinaryArray, LargeStringArray, NullArray, StringArray, StringViewArray, make_array,
};
use arrow_buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow_data::{ArrayData, ArrayDataBuilder};
use arrow_schema::{DataType, TimeUnit};
use chrono::{NaiveDateTime, NaiveTime, TimeDelta};
use rusqlite::types::ValueRef;
use serde_json::Value;

use crate::import::table::count_fraction_digits;

/// A NULL list of fixed size takes as much memory as any other, so a declared size is limited.
const MAX_LIST_SIZE: i32 = 1 << 14;

pub fn restore_array<'a>(
    data_type: &DataType,
    values: impl Iterator<Item = ValueRef<'a>>,
) -> Option<ArrayRef> {
    let values = values.map(|value| match value {
        ValueRef::Null => Some(Value::Null),
        ValueRef::Integer(integer) => Some(integer.into()),
        ValueRef::Real(real) => real.is_finite().then(|| real.into()),
        ValueRef::Text(json) if data_type.is_nested() => serde_json::from_slice(json).ok(),
        ValueRef::Text(_) => value.as_str().ok().map(Value::from),
        ValueRef::Blob(_) => None,
    });
    build_data(data_type, values.collect::<Option<_>>()?).map(make_array)
}

fn build_data(data_type: &DataType, values: Vec<Value>) -> Option<ArrayData> {
    use DataType::*;
    let decode_hex = |value: &Value| hex::decode(value.as_str()?).ok();
    let nulls = NullBuffer::from_iter(values.iter().map(|value| !value.is_null()));
    let builder = ArrayData::builder(data_type.clone()).len(values.len()).nulls(Some(nulls));
    match data_type {
        Null => values.iter().all(Value::is_null).then(|| NullArray::new(values.len()).into()),
        Boolean => collect_array::<BooleanArray, _>(&values, parse_bool),
        Float32 => collect_array::<Float32Array, _>(&values, |value| {
            value.as_f64().filter(|&real| f64::from(real as f32) == real).map(|real| real as f32)
        }),
        Float64 => collect_array::<Float64Array, _>(&values, Value::as_f64),
        Utf8 => collect_array::<StringArray, _>(&values, Value::as_str),
        LargeUtf8 => collect_array::<LargeStringArray, _>(&values, Value::as_str),
        Utf8View => collect_array::<StringViewArray, _>(&values, Value::as_str),
        Binary => collect_array::<BinaryArray, _>(&values, decode_hex),
        LargeBinary => collect_array::<LargeBinaryArray, _>(&values, decode_hex),
        BinaryView => collect_array::<BinaryViewArray, _>(&values, decode_hex),
        _ if data_type.is_nested() => add_children(builder, data_type, values)?.build().ok(),
        _ => builder.add_buffer(encode_integers(data_type, &values)?).build().ok(),
    }
}

fn collect_array<'a, A: Array + FromIterator<Option<T>>, T>(
    values: &'a [Value],
    convert: impl Fn(&'a Value) -> Option<T>,
) -> Option<ArrayData> {
    let items = values.iter().map(|v| if v.is_null() { Some(None) } else { convert(v).map(Some) });
    Some(A::from_iter(items.collect::<Option<Vec<_>>>()?).into_data())
}

fn parse_bool(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| value.as_u64().filter(|&flag| flag < 2).map(|flag| flag == 1))
}

fn add_children(
    mut builder: ArrayDataBuilder,
    data_type: &DataType,
    mut values: Vec<Value>,
) -> Option<ArrayDataBuilder> {
    use DataType::*;
    let item = match data_type {
        Struct(fields) if !fields.is_empty() => {
            for field in fields {
                let column = values.iter_mut().map(|value| match value {
                    Value::Object(object) if object.len() == fields.len() => {
                        object.get_mut(field.name()).map(Value::take)
                    }
                    _ => value.is_null().then_some(Value::Null),
                });
                let child = build_data(field.data_type(), column.collect::<Option<_>>()?)?;
                builder = builder.add_child_data(child);
            }
            return Some(builder);
        }
        List(item) | LargeList(item) | FixedSizeList(item, 1..=MAX_LIST_SIZE) | Map(item, _) => {
            item.data_type()
        }
        _ => return None,
    };
    let lists = values.into_iter().map(|value| split_list(data_type, value));
    let lists = lists.collect::<Option<Vec<_>>>()?;
    let lengths = lists.iter().map(Vec::len);
    let offsets: Option<Buffer> = match data_type {
        FixedSizeList(..) => None,
        LargeList(_) => Some(OffsetBuffer::<i64>::from_lengths(lengths).into_inner().into()),
        _ => Some(OffsetBuffer::<i32>::from_lengths(lengths).into_inner().into()),
    };
    let items = build_data(item, lists.into_iter().flatten().collect())?;
    Some(builder.add_buffers(offsets).add_child_data(items))
}

/// The items of a list. Those of a map are objects with the names of its entries' two fields.
fn split_list(data_type: &DataType, value: Value) -> Option<Vec<Value>> {
    match (data_type, value) {
        (DataType::FixedSizeList(_, size), Value::Null) => Some(vec![Value::Null; *size as usize]),
        (DataType::FixedSizeList(_, size), Value::Array(items)) => {
            (items.len() == *size as usize).then_some(items)
        }
        (DataType::Map(entry, _), Value::Object(object)) => {
            let DataType::Struct(fields) = entry.data_type() else { return None };
            let [key_field, value_field] = &fields[..] else { return None };
            let entries = object.into_iter().map(|(key, value)| {
                let is_number = key_field.data_type().is_numeric();
                let key = if is_number { key.parse().ok()? } else { Value::from(key) };
                Some(Value::from_iter([(key_field.name(), key), (value_field.name(), value)]))
            });
            entries.collect()
        }
        (_, Value::Array(items)) => Some(items),
        (_, value) => value.is_null().then(Vec::new),
    }
}

/// The buffer of a type that stores each value as a little-endian integer.
fn encode_integers(data_type: &DataType, values: &[Value]) -> Option<Buffer> {
    let width = data_type.primitive_width().filter(|&width| width <= size_of::<i128>())?;
    let max = i128::MAX >> (128 - 8 * width);
    let range = if data_type.is_unsigned_integer() { 0..=2 * max + 1 } else { -max - 1..=max };
    let mut bytes = arrow_buffer::MutableBuffer::new(width * values.len());
    for value in values {
        let integer = if value.is_null() { 0 } else { encode_integer(data_type, value)? };
        bytes.extend_from_slice(&range.contains(&integer).then(|| integer.to_le_bytes())?[..width]);
    }
    Some(bytes.into())
}

fn encode_integer(data_type: &DataType, value: &Value) -> Option<i128> {
    use DataType::*;
    let text = value.as_str();
    match data_type {
        UInt64 if let Some(digits) = text => digits.parse().ok().filter(|&n| n > i64::MAX.into()),
        _ if data_type.is_integer() => value.as_number()?.as_i128(),
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale) => {
            let integer = parse_fixed_point(&format_decimal(value)?, (*scale).try_into().ok()?)?;
            (integer.unsigned_abs() < 10_u128.checked_pow((*precision).into())?).then_some(integer)
        }
        Date32 => Some(Date32Type::from_naive_date(text?.parse().ok()?).into()),
        Date64 => encode_timestamp(text?, TimeUnit::Millisecond),
        Timestamp(unit, None) => encode_timestamp(text?, *unit),
        Timestamp(unit, Some(_)) => encode_timestamp(text?.strip_suffix('Z')?, *unit),
        Time32(unit) | Time64(unit) => {
            count_ticks(text?.parse::<NaiveTime>().ok()? - NaiveTime::MIN, *unit)
        }
        Duration(_) if text == Some("P0D") => Some(0),
        Duration(unit) => {
            let (sign, seconds) = text?.strip_suffix('S')?.split_once("PT")?;
            parse_fixed_point(&format!("{sign}{seconds}"), count_fraction_digits(*unit))
        }
        _ => None,
    }
}

/// `None` for a real with so many digits that the decimal may have been rounded to give it.
fn format_decimal(value: &Value) -> Option<String> {
    if !value.is_f64() {
        return Some(value.as_str().map_or_else(|| value.to_string(), String::from));
    }
    let text = value.as_f64()?.to_string();
    let digit_count = text.replace(['-', '.'], "").trim_matches('0').len();
    (digit_count <= f64::DIGITS as usize).then_some(text)
}

/// The number in `text` times 10 to the power of `scale`.
fn parse_fixed_point(text: &str, scale: usize) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let is_exact = !whole.is_empty() && fraction.len() <= scale;
    format!("{whole}{fraction:0<scale$}").parse().ok().filter(|_| is_exact)
}

fn encode_timestamp(text: &str, unit: TimeUnit) -> Option<i128> {
    count_ticks(
        text.parse::<NaiveDateTime>().ok()? - chrono::DateTime::UNIX_EPOCH.naive_utc(),
        unit,
    )
}

fn count_ticks(duration: TimeDelta, unit: TimeUnit) -> Option<i128> {
    let nanoseconds =
        i128::from(duration.num_seconds()) * 1_000_000_000 + i128::from(duration.subsec_nanos());
    let tick_length = 10_i128.pow(9 - count_fraction_digits(unit) as u32);
    (nanoseconds % tick_length == 0).then_some(nanoseconds / tick_length)
}
