//! The programs that run before and after each dialogue with an agent that has its own back end.

use std::io::{Read, Seek};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::completion::format_excerpt;
use super::process::{POLL_INTERVAL, Process};
use super::variables::Variables;
use crate::error::{Error, Result};
use crate::interrupt;

const MAX_OUTPUT_BYTES: u64 = 4 << 20;

/// `COLLOQ_X_SETUP` or `COLLOQ_X_STATE`.
pub struct Hook {
    variable: String,
    command: String,
    timeout: Duration,
}

impl Hook {
    /// The hook `setting` of the provider of `model`, if the environment has it.
    pub fn from_setting(model: &str, setting: &str) -> Result<Option<Self>> {
        let variables = Variables::from_environment(model.split(':').next().unwrap_or_default());
        let Some(command) = variables.get_setting(setting) else { return Ok(None) };
        let (variable, timeout) = (variables.format_name(setting), variables.parse_timeout()?);
        Ok(Some(Self { variable, command, timeout }))
    }

    /// Runs it with `input` on standard input, and returns its standard output.
    pub fn run_program(&self, input: &Value) -> Result<String> {
        let to_error = |error| self.create_error(input, &format!("cannot be run: {error}"));
        let start = || {
            let (mut stdin, stdout) = (tempfile::tempfile()?, tempfile::tempfile()?);
            std::io::Write::write_all(&mut stdin, format!("{input}\n").as_bytes())?;
            stdin.rewind()?;
            Ok((
                Process::spawn_command(&self.command, stdin.into(), stdout.try_clone()?.into())?,
                stdout,
            ))
        };
        let (mut process, mut stdout) = start().map_err(to_error)?;
        let started = Instant::now();
        let failure = loop {
            interrupt::check()?;
            match process.wait_for_exit(POLL_INTERVAL) {
                Some(status) if status.success() => break None,
                Some(status) => break Some(format!("failed with {status}")),
                None if started.elapsed() < self.timeout => {}
                None => break Some(format!("did not finish in {:.0?}", self.timeout)),
            }
        };
        if let Some(failure) = failure {
            return Err(self.create_error(input, &process.describe_failure(&failure)));
        }
        let mut output = Vec::new();
        (stdout.rewind())
            .and_then(|()| stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut output))
            .map_err(to_error)?;
        Ok(String::from_utf8_lossy(&output).into_owned())
    }

    /// Like [`Self::run_program`], for a program that must print JSON.
    pub fn read_json(&self, input: &Value) -> Result<Value> {
        let output = self.run_program(input)?;
        serde_json::from_str(&output).map_err(|error| {
            let (limit, excerpt) = (MAX_OUTPUT_BYTES >> 20, format_excerpt(&output));
            let description =
                format!("must print JSON of at most {limit} MiB, not '{excerpt}': {error}");
            self.create_error(input, &description)
        })
    }

    fn create_error(&self, input: &Value, description: &str) -> Error {
        Error::Model(format!("dialogue {}: {} {description}", input["dialogue"], self.variable))
    }
}
