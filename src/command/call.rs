//! The definition of a command, and the context in which it runs.

use std::cell::Cell;

use super::arguments::{Arguments, FromArgument, Parameter, Parameters};
use super::registered::RegisteredTables;
use crate::client::ModelClient;
use crate::error::{Error, Result};
use crate::store::Store;
use crate::store::runs::Run;
use crate::store::table::{Sink, Table};

pub struct Command {
    pub name: &'static str,
    /// One sentence.
    pub summary: &'static str,
    /// In positional order.
    pub parameters: &'static [Parameter],
    /// SQL that the tests run on the sample, imported as the corpus `sample`.
    pub example: &'static str,
    pub run: fn(&Call) -> Result<Table>,
}

/// The operations of the database that a running command can call.
pub trait ScriptRunner {
    /// Runs a script and streams each result to `sink`.
    fn run_script(&self, script: &str, parameters: &Parameters, sink: &mut dyn Sink) -> Result<()>;

    /// Ends the running stored command after its current statement. False if none is running.
    fn request_return(&self) -> bool;
}

/// What a command runs with.
pub struct Call<'a> {
    pub database: &'a dyn ScriptRunner,
    pub store: &'a Store,
    pub arguments: Arguments,
    pub run: Run<'a>,
    pub(super) registered_tables: &'a RegisteredTables,
    pub(super) deferred_error: Cell<Option<Error>>,
    pub(super) keeps_last_result: &'a Cell<bool>,
}

impl<'a> Call<'a> {
    /// A client of the call's `model`, within its `concurrency` and `token_budget`.
    pub fn create_model_client(&self) -> Result<ModelClient<'a>> {
        let token_budget = self.get("token_budget")?;
        Ok(ModelClient::new(self.run, self.get("model")?, self.get("concurrency")?, token_budget))
    }

    /// Makes the statement fail with `error` once the command's rows have been delivered.
    pub fn fail_after_result(&self, error: Error) {
        self.deferred_error.set(Some(error));
    }

    /// Leaves `last_result` as it is, so that further commands can read the same rows.
    pub fn keep_last_result(&self) {
        self.keeps_last_result.set(true);
    }

    /// The argument of this name. Ask for an `Option` where it may be absent or NULL.
    pub fn get<T: FromArgument>(&self, name: &str) -> Result<T> {
        self.arguments.get_value(name)
    }
}
