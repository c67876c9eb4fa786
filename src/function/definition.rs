//! The definition of an SQL function.

use std::sync::Arc;

use rusqlite::functions::Context;
use rusqlite::types::{Value, ValueRef};

use super::input::{Caller, Input};
use crate::error::{Error, Result};
use crate::store::cache::Cache;

pub struct Function {
    pub name: &'static str,
    /// A name that ends in `?` may be left out, with all that follow it.
    pub parameters: &'static [&'static str],
    /// One sentence.
    pub summary: &'static str,
    /// A query of one value, and that value as text. The tests run it on the sample, imported as
    /// the corpus `sample`.
    pub example: (&'static str, &'static str),
    pub body: Body,
}

#[derive(Clone, Copy)]
pub enum Body {
    /// Depends on its arguments alone.
    Pure(fn(&Input) -> Result<Value>),
    /// Reads the database.
    Scalar(fn(&Input) -> Result<Value>),
    /// No view, trigger or expression in the file may call it, as when it runs a model.
    DirectOnly(fn(&Input) -> Result<Value>),
    /// As `DirectOnly`, but it is also called in a look-ahead, where it must have no side effect.
    Encoder(fn(&Input) -> Result<Value>),
    Aggregate(fn() -> Box<dyn Accumulator>),
    /// Its columns, and its rows.
    Table(&'static [&'static str], fn(&Input) -> Result<Vec<Vec<Value>>>),
}

/// The state of an aggregate. Over no rows the result is NULL, and `compute_result` is not called.
pub trait Accumulator: Send {
    fn add_row(&mut self, input: &Input) -> Result<()>;
    fn compute_result(&mut self) -> Result<Value>;
}

impl Function {
    pub(super) fn count_required_parameters(&self) -> usize {
        self.parameters.iter().take_while(|name| !name.ends_with('?')).count()
    }

    pub(super) fn convert_error(&self, error: Error) -> rusqlite::Error {
        match error {
            Error::Interrupted => rusqlite::Error::SqliteFailure(
                rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_INTERRUPT),
                None,
            ),
            _ => rusqlite::Error::UserFunctionError(format!("{}: {error}", self.name).into()),
        }
    }
}

/// A function on one connection.
#[derive(Clone)]
pub(super) struct BoundFunction {
    pub function: &'static Function,
    pub cache: Arc<Cache>,
}

impl BoundFunction {
    /// `None` if any value is NULL.
    pub fn create_input<'a>(
        &'a self,
        values: Vec<ValueRef<'a>>,
        caller: Caller<'a>,
    ) -> Option<Input<'a>> {
        Input::new(self.function.parameters, &self.cache, values, caller)
    }

    pub fn read_input<'a>(&'a self, context: &'a Context<'a>) -> Option<Input<'a>> {
        let values = (0..context.len()).map(|index| context.get_raw(index)).collect();
        self.create_input(values, Caller::Function(context))
    }
}
