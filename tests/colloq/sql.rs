//! Runs each file in `tests/sql/` on a database of its own.

use colloq::{Database, Error, Value};
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};

struct Colloq(Database);

impl DB for Colloq {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        let table = self.0.query(sql)?;
        let rows = table.rows.iter().map(|row| row.iter().map(format_value).collect()).collect();
        Ok(DBOutput::Rows { types: vec![DefaultColumnType::Any; table.columns.len()], rows })
    }
}

/// Reals are rounded to six places, with no trailing zeros.
fn format_value(value: &Value) -> String {
    match value {
        Value::Null => "NULL".into(),
        Value::Integer(number) => number.to_string(),
        Value::Real(number) => ((number * 1e6).round() / 1e6 + 0.0).to_string(),
        Value::Text(text) if text.is_empty() => "(empty)".into(),
        Value::Text(text) => text.clone(),
        Value::Blob(bytes) => format!("({} bytes)", bytes.len()),
    }
}

#[test]
fn sql_files_return_their_expected_rows() {
    let mut failures = Vec::new();
    for file in std::fs::read_dir("tests/sql").unwrap() {
        let mut runner = Runner::new(|| async { Database::open_in_memory().map(Colloq) });
        failures.extend(
            runner
                .run_file(file.unwrap().path())
                .err()
                .map(|error| error.display(false).to_string()),
        );
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
