//! The module `colloq._native`. It converts values and errors; the crate `colloq` does the work.

mod call;
mod connection;
mod error;
mod table;

use std::ffi::OsString;
use std::io::Write;

use pyo3::prelude::*;

/// Runs the `colloq` program, and returns its exit code.
#[pyfunction]
fn run_program(py: Python, arguments: Vec<OsString>) -> u8 {
    let exit_code = py.detach(|| colloq::shell::run_program(arguments));
    // Rust flushes at exit only in its own executables. The program has reported any write error.
    let _ = std::io::stdout().flush();
    exit_code
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    // SAFETY: this module has its own copy of SQLite, which nothing can use before it is loaded.
    unsafe { colloq::shell::disable_memory_statistics() };
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(run_program, module)?)?;
    module.add_function(wrap_pyfunction!(call::interrupt_statements, module)?)?;
    module.add_class::<call::BotRequest>()?;
    module.add_class::<call::Call>()?;
    module.add_class::<connection::Connection>()?;
    module.add_class::<table::Table>()
}
