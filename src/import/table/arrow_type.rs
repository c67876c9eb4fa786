//! The declared SQL type of an Arrow column.
//!
//! SQLite lacks most of Arrow's types. Their declared type quotes the Arrow type, as in
//! `TEXT 'Date32'`, so that a query which selects the column unchanged can restore it.

use arrow_schema::DataType;

/// Values above `i64::MAX` are text. A type name with `INT` would round them in a comparison.
const UNSIGNED_64_TYPE: &str = "BLOB 'Unsigned64'";
/// Arrow's parser of types recurses once for each parenthesis, with no limit.
const MAX_PARENTHESES: usize = 200;

pub fn declare_type(data_type: &DataType) -> String {
    use DataType::*;
    let quote_type = |name| format!("{name} '{}'", data_type.to_string().replace('\'', "''"));
    match data_type {
        Dictionary(_, values) => declare_type(values),
        RunEndEncoded(_, values) => declare_type(values.data_type()),
        // Their values have several SQL types, and a declared one would convert some in a comparison.
        Null | Union(..) => String::new(),
        UInt64 => UNSIGNED_64_TYPE.into(),
        Int64 => "INTEGER".into(),
        Float16 | Float64 => "REAL".into(),
        Utf8 | LargeUtf8 | Utf8View | Interval(_) => "TEXT".into(),
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => "BLOB".into(),
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _)
            if *item.data_type() == Float32 =>
        {
            "VECTOR".into()
        }
        Float32 => quote_type("REAL"),
        _ if data_type.is_integer() || *data_type == Boolean => quote_type("INTEGER"),
        _ if data_type.is_numeric() => quote_type("NUMERIC"),
        _ => quote_type("TEXT"),
    }
}

/// The Arrow type that [`declare_type`] quoted in `declared_type`, if any.
pub fn parse_quoted_type(declared_type: &str) -> Option<DataType> {
    if declared_type == UNSIGNED_64_TYPE {
        return Some(DataType::UInt64);
    }
    let (_, quoted) = declared_type.strip_suffix('\'')?.split_once(" '")?;
    let is_shallow = quoted.matches('(').count() <= MAX_PARENTHESES;
    is_shallow.then(|| quoted.replace("''", "'").parse().ok())?
}
