//! SQL for dialogue: load real conversations, simulate the people in them, and measure the gap.
//!
//! A [`Database`] runs what the `colloq` program runs, apart from its dot commands. Results come as
//! a [`Table`], row by row to a [`Sink`], or [as Arrow batches](Database::query_arrow).
//! [`register_functions`] adds the SQL functions to a connection of your own.
//!
//! ```
//! let database = colloq::Database::open_in_memory()?;
//! let table = database.query("CALL import_sample('calls'); SELECT count(*) FROM dialogues")?;
//! assert_eq!(table.rows, [[colloq::Value::Integer(12)]]);
//! # Ok::<(), colloq::Error>(())
//! ```
//!
//! Notes, such as which rows an import skipped, go to standard error, or to a [`host::Host`].

#![warn(missing_docs)]

// A module uses only those below it.
#[cfg(any(test, fuzzing))]
mod fuzz;

/// For the binary and the Python package alone.
#[doc(hidden)]
pub mod shell;

mod command;

mod function;

mod analysis;
mod evaluate;
mod simulate;

mod agent;
mod compare;
mod persona;

mod client;
mod export;
mod privacy;

mod import;
mod scoring;

mod store;

mod model;

mod stats;
mod text;

mod download;
mod error;
mod interrupt;
mod progress;

pub mod host;

pub use command::{Database, Parameters};
pub use error::{Error, Result};
pub use export::columnar::ColumnarTable;
pub use export::value::as_vector;
pub use interrupt::share_flag as share_interrupt_flag;
pub use rusqlite::types::{Value, ValueRef};
pub use store::table::{Column, Sink, Table};
pub use {arrow_array, rusqlite};

/// Adds colloq's SQL functions to a connection, in place of any that have their names.
///
/// Those that take a lexicon or a collection read colloq's tables, and fail unless the connection
/// is to a colloq database or has one attached.
///
/// ```
/// let connection = colloq::rusqlite::Connection::open_in_memory()?;
/// colloq::register_functions(&connection)?;
/// let count: i64 = connection.query_row("SELECT token_count('omg i love it :)')", [], |row| row.get(0))?;
/// assert_eq!(count, 5);
/// # Ok::<(), colloq::Error>(())
/// ```
pub fn register_functions(connection: &rusqlite::Connection) -> Result<()> {
    function::register_functions(connection, &Default::default())
}

/// Property tests try the same cases on every run.
#[cfg(test)]
fn create_proptest_config() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
