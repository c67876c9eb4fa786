//! How a value is spelled in the formats that are text.

use std::borrow::Cow;

use rusqlite::types::ValueRef;

use crate::stats::vector;
use crate::store::table::{Column, decode_text};

/// Whether the column's BLOBs are plain bytes, whatever they look like.
fn is_binary(column: &Column) -> bool {
    column.declared_type.as_ref().is_some_and(|name| name.eq_ignore_ascii_case("BLOB"))
}

/// The vector that a BLOB holds. Bytes that read as NaN or infinity are none, since their digits
/// would not give the bytes back.
pub fn as_vector(column: &Column, bytes: &[u8]) -> Option<Vec<f32>> {
    vector::from_bytes(bytes).filter(|v| !is_binary(column) && v.iter().all(|x| x.is_finite()))
}

/// A real has the shortest digits that read back the same, a vector is a JSON array, and other
/// BLOBs are hexadecimal. `None` for NULL.
pub fn to_text<'a>(column: &Column, value: ValueRef<'a>) -> Option<Cow<'a, str>> {
    Some(match value {
        ValueRef::Null => return None,
        ValueRef::Integer(number) => number.to_string().into(),
        ValueRef::Real(number) => format!("{number:?}").into(),
        ValueRef::Text(bytes) => decode_text(bytes),
        ValueRef::Blob(bytes) => as_vector(column, bytes)
            .and_then(|vector| serde_json::to_string(&vector).ok())
            .unwrap_or_else(|| format!("\\x{}", hex::encode(bytes)))
            .into(),
    })
}

/// A real for people to read: four significant digits, and all of those before the point.
pub fn format_rounded(number: f64) -> String {
    let magnitude = number.abs();
    if magnitude == 0.0 || !magnitude.is_finite() {
        format!("{number:?}")
    } else if !(1e-4..1e12).contains(&magnitude) {
        format!("{number:.3e}")
    } else {
        let decimal_count = (3.0 - magnitude.log10().floor()).max(1.0) as usize;
        let digits = format!("{number:.decimal_count$}");
        let digits = digits.trim_end_matches('0');
        format!("{digits}{}", if digits.ends_with('.') { "0" } else { "" })
    }
}
