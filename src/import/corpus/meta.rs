//! The `meta` columns.

use serde_json::{Map, Value};

/// The value of a `meta` column.
pub fn build_meta(fields: Map<String, Value>) -> Option<Value> {
    (!fields.is_empty()).then(|| fields.into())
}
