//! The layouts of a table in one JSON object, among them each `orient` of pandas' `to_json`.

use std::mem::discriminant;

use serde_json::{Map, Value};

/// Keys under which programs put the array of a table.
const WRAPPERS: [&str; 5] = ["data", "records", "rows", "items", "results"];
/// The column for an index that is not the row number.
const INDEX_COLUMN: &str = "id";

type Object = Map<String, Value>;

/// An array of objects if `document` is a table in a known layout, and otherwise `document`.
pub fn convert_to_records(mut document: Value) -> Value {
    if let Some(key) = WRAPPERS.into_iter().find(|key| document[key][0].is_object()) {
        return document[key].take();
    }
    let records = document.as_object().and_then(|object| {
        convert_split(&document)
            .or_else(|| convert_lists(object))
            .or_else(|| convert_objects(object))
    });
    records.map_or(document, Value::from)
}

/// `{"columns": ["a"], "data": [[1], [2]]}`.
fn convert_split(document: &Value) -> Option<Vec<Object>> {
    let names = document["columns"].as_array()?.iter().map(crate::import::json::convert_to_text);
    let names: Vec<_> = names.collect::<Option<_>>()?;
    let convert_row = |(index, row): (usize, &Value)| {
        let cells = row.as_array().filter(|cells| cells.len() == names.len())?;
        let mut record = Object::from_iter(names.iter().cloned().zip(cells.iter().cloned()));
        add_index(&mut record, document["index"][index].as_str());
        Some(record)
    };
    document["data"].as_array()?.iter().enumerate().map(convert_row).collect()
}

/// `{"a": [1, 2], "b": [3, 4]}`.
fn convert_lists(object: &Object) -> Option<Vec<Object>> {
    let row_count = object.values().next()?.as_array()?.len();
    let is_column = |value: &Value| {
        value
            .as_array()
            .is_some_and(|cells| cells.len() == row_count && !cells.iter().any(Value::is_object))
    };
    let build_record = |index: usize| {
        object.iter().map(|(name, cells)| (name.clone(), cells[index].clone())).collect()
    };
    (object.len() > 1 && object.values().all(is_column))
        .then(|| (0..row_count).map(build_record).collect())
}

/// `{"a": {"0": 1, "1": 2}}`, or `{"0": {"a": 1}, "1": {"a": 2}}`.
fn convert_objects(object: &Object) -> Option<Vec<Object>> {
    let inner: Vec<&Object> = object.values().map(Value::as_object).collect::<Option<_>>()?;
    let first = *inner.first()?;
    let has_same_keys = inner.iter().all(|other| other.keys().eq(first.keys()));
    let is_numbered = |object: &Object| object.keys().all(|key| key.parse::<u64>().is_ok());
    let has_one_type = |object: &&Object| {
        let mut types = object.values().filter(|value| !value.is_null()).map(discriminant);
        types.next().is_none_or(|first| types.all(|other| other == first))
    };
    let is_by_column = has_same_keys
        && (is_numbered(first) || (!is_numbered(object) && inner.iter().all(has_one_type)));
    let index = if is_by_column { first } else { object };
    let is_row_number = index.keys().enumerate().all(|(number, key)| key.parse() == Ok(number));
    let build_record = |key: &String| {
        let mut record = if is_by_column {
            object.iter().map(|(name, cells)| (name.clone(), cells[key].clone())).collect()
        } else {
            object[key].as_object().cloned().unwrap_or_default()
        };
        add_index(&mut record, (!is_row_number).then_some(key));
        record
    };
    Some(index.keys().map(build_record).collect())
}

fn add_index(record: &mut Object, index: Option<&str>) {
    if let Some(index) = index {
        let name = if record.contains_key(INDEX_COLUMN) { "index" } else { INDEX_COLUMN };
        record.entry(name).or_insert(index.into());
    }
}
