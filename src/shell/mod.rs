//! The command line and the prompt.

mod arguments;
mod boxed;
mod complete;
mod diagnose;
mod dot;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod help;
mod highlight;
mod input;
mod output;
mod pager;
mod prompt;
mod reference;
#[cfg(test)]
mod reference_pages;
mod render;
mod session;
mod show;
mod vocabulary;

use std::ffi::OsString;
use std::io::{IsTerminal, stdin};

use crate::error::{Result, invalid};
use crate::export::columnar::ColumnarTable;
use crate::store::table::Sink;
use arguments::{Arguments, Source};
use session::{Session, is_closed_pipe};

/// What shells report for a program that a closed pipe stopped. A script whose checks never ran must not pass.
const BROKEN_PIPE_EXIT_CODE: u8 = 141;

/// Runs the program, and returns its exit code. The first of `arguments` is its name.
pub fn run_program(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    // A write past `ulimit -f` then fails as one to a full disk does, and is cleaned up.
    #[cfg(unix)]
    // SAFETY: ignoring a signal installs no handler.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN)
    };
    match run_shell(&Arguments::from_command_line(arguments)) {
        Ok(code) => code,
        Err(error) if is_closed_pipe(&error) => BROKEN_PIPE_EXIT_CODE,
        Err(error) => {
            session::report_error(&error);
            error.get_exit_code()
        }
    }
}

/// Stops SQLite from taking a lock in each allocation, to keep a count that nothing reads.
///
/// # Safety
///
/// No other thread may be using SQLite.
pub unsafe fn disable_memory_statistics() {
    // SAFETY: the caller excludes other threads, and this option takes one integer.
    unsafe { rusqlite::ffi::sqlite3_config(rusqlite::ffi::SQLITE_CONFIG_MEMSTATUS, 0) };
}

/// The first `max_rows` rows of `table` as the prompt shows them.
pub fn format_table(table: &ColumnarTable, max_rows: usize, max_width: usize) -> Result<String> {
    let mut bytes = Vec::new();
    let mut sink =
        boxed::BoxTable::new(&mut bytes, true, "NULL".into(), Some(max_rows), Some(max_width));
    sink.begin(table.columns())?;
    table.visit_rows(max_rows, |row| sink.row(row))?;
    sink.end()?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn run_shell(arguments: &Arguments) -> Result<u8> {
    let reads_input = arguments.sources.is_empty();
    let has_prompt = reads_input && !arguments.batch && stdin().is_terminal();
    input::install_interrupt_handler(has_prompt)
        .map_err(|error| invalid!("cannot install the SIGINT handler: {error}"))?;
    let mut session = Session::new(arguments, dot::run_command)?;
    for source in arguments.preludes.iter().chain(&arguments.sources) {
        match source {
            Source::Text(text) => session.run_script(Some("command line"), text.as_bytes())?,
            Source::File(path) => session.run_file(path)?,
        }
    }
    if reads_input {
        session.database.store.checkpoint_wal();
    }
    if has_prompt {
        prompt::run_prompt(&mut session)?;
    } else if reads_input {
        session.run_script(Some("standard input"), stdin().lock())?;
    }
    session.database.warn_of_open_transaction();
    Ok(session.exit.or(session.failure_code.filter(|_| !has_prompt)).unwrap_or(0))
}
