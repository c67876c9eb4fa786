//! Uses colloq's SQL functions on a program's own database.
//!
//! `cargo run --example own_connection`

use std::error::Error;
use std::io::{Write, stdout};

use colloq::rusqlite::Connection;

fn main() -> Result<(), Box<dyn Error>> {
    let connection = Connection::open_in_memory()?;
    colloq::register_functions(&connection)?;
    connection.execute_batch(
        "CREATE TABLE answers (reply, expected);
         INSERT INTO answers VALUES ('I have a dog.', 'i have two big dogs'), ('No idea!', 'no idea')",
    )?;

    let mean = "SELECT avg(token_f1(reply, expected)) FROM answers";
    let f1: f64 = connection.query_row(mean, [], |row| row.get(0))?;
    Ok(writeln!(stdout(), "F1: {f1}")?)
}
