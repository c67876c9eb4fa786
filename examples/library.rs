//! Runs a script with a parameter, then reads a result as Arrow batches.
//!
//! `cargo run --example library`

use std::error::Error;
use std::io::{Write, stdout};

use colloq::arrow_array::cast::AsArray;
use colloq::arrow_array::types::Float64Type;
use colloq::{Database, Parameters, Table, Value};

fn main() -> Result<(), Box<dyn Error>> {
    let database = Database::open_in_memory()?;
    let parameters = Parameters::from([("corpus".into(), Value::Text("calls".into()))]);

    let mut imported = Table::default();
    database.execute("CALL import_sample(:corpus)", &parameters, &mut imported)?;
    for (column, value) in imported.columns.iter().zip(&imported.rows[0]) {
        writeln!(stdout(), "{}: {value:?}", column.name)?;
    }

    let query = "SELECT speaker, length FROM speaker_features WHERE corpus = :corpus LIMIT 3";
    for batch in database.query_arrow(query, &parameters)? {
        let batch = batch?;
        let speakers = batch["speaker"].as_string::<i32>();
        let lengths = batch["length"].as_primitive::<Float64Type>();
        for (speaker, length) in speakers.iter().flatten().zip(lengths.values()) {
            writeln!(stdout(), "{speaker} says {length:.1} words a turn")?;
        }
    }
    Ok(())
}
