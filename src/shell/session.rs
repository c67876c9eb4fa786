//! The state of the shell, and running scripts in it.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::path::Path;
use std::time::Instant;

use super::arguments::Arguments;
use super::diagnose::diagnose_error;
use super::input::{Chunk, Chunks};
use super::output::Output;
use super::render::Style;
use crate::command::split::split_statements;
use crate::command::{Database, Parameters};
use crate::error::{Error, Result, bail};
use crate::progress::{escape_control_characters, note};

/// How deeply scripts may `.read` each other.
const MAX_DEPTH: usize = 32;

/// Runs a line without its leading dot. The session receives it as a value, because dot commands
/// such as `.read` call back into the session.
type DotCommandHandler = fn(&mut Session, &str) -> Result<()>;

pub struct Session {
    pub database: Database,
    pub is_read_only: bool,
    pub parameters: Parameters,
    pub style: Style,
    pub output: Output,
    pub timer: bool,
    /// Whether the prompt sends long output to a pager.
    pub uses_pager: bool,
    /// Whether a script stops at its first error.
    pub bail: bool,
    /// The lowest exit code of the errors after which a script continued, so that an error outranks a
    /// regression, and a regression an inconclusive comparison.
    pub failure_code: Option<u8>,
    /// The exit code, once `.quit` has asked for one.
    pub exit: Option<u8>,
    /// Set when the output pipe is closed. That is a failure only if statements remain.
    closed_pipe: Option<Error>,
    depth: usize,
    run_dot_command: DotCommandHandler,
}

pub fn report_error(error: &Error) {
    note(format!("Error: {error}"));
}

pub fn is_closed_pipe(error: &Error) -> bool {
    matches!(error.cause(), Error::Output(cause) if cause.kind() == ErrorKind::BrokenPipe)
}

pub fn open_database(path: Option<&Path>, read_only: bool) -> Result<Database> {
    match path {
        None => Database::open_in_memory(),
        Some(path) if is_sql(path) => {
            bail!("'{}' is SQL, not a database file; run it with -c", path.display())
        }
        Some(path) if read_only => Database::open_read_only(path),
        Some(path) => Database::open(path),
    }
}

/// `colloq 'CALL demo()'` would otherwise make a database of that name.
fn is_sql(path: &Path) -> bool {
    let text = path.to_string_lossy().to_uppercase();
    ["SELECT ", "CALL ", "COPY ", "WITH "].iter().any(|start| text.starts_with(start))
        && !path.exists()
        && !path.extension().is_some_and(|extension| extension == "db" || extension == "sqlite")
}

impl Session {
    pub fn new(arguments: &Arguments, run_dot_command: DotCommandHandler) -> Result<Self> {
        Ok(Self {
            database: open_database(arguments.database.as_deref(), arguments.readonly)?,
            is_read_only: arguments.readonly,
            parameters: arguments.parameters.iter().cloned().collect(),
            style: Style {
                mode: arguments.get_mode(),
                headers: !arguments.noheader,
                null: arguments.nullvalue.clone(),
                separator: arguments.separator,
                exact: arguments.exact,
                max_rows: None,
                max_width: None,
            },
            output: Output::new(),
            timer: false,
            uses_pager: true,
            bail: true,
            failure_code: None,
            exit: None,
            closed_pipe: None,
            depth: 0,
            run_dot_command,
        })
    }

    pub fn run_file(&mut self, path: &Path) -> Result<()> {
        let file = File::open(path).map_err(Error::file(path))?;
        if self.depth == MAX_DEPTH {
            bail!("scripts read each other more than {MAX_DEPTH} deep");
        }
        self.depth += 1;
        let result = self.run_script(Some(&path.display().to_string()), BufReader::new(file));
        self.depth -= 1;
        result
    }

    /// Errors carry the script's name and their line. What is typed at the prompt has no name.
    pub fn run_script(&mut self, name: Option<&str>, reader: impl BufRead) -> Result<()> {
        let mut chunks = Chunks::new(reader);
        while self.exit.is_none()
            && let Some((line, chunk)) = chunks.next()
        {
            match chunk.map_err(|error| add_script_location(error, name, line))? {
                Chunk::Dot(command) => {
                    self.run_step(name, line, |this| (this.run_dot_command)(this, &command))?
                }
                Chunk::Sql(sql) => split_statements(&sql).try_for_each(|source| {
                    self.run_step(name, line + source.line - 1, |this| {
                        this.run_statement(source.text)
                    })
                })?,
            }
        }
        Ok(())
    }

    fn run_step(
        &mut self,
        name: Option<&str>,
        line: usize,
        operation: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.closed_pipe.take().map_or(Ok(()), Err)?;
        let result = operation(self);
        // Outside a script file, the shell may now wait for input.
        if self.depth == 0 {
            self.database.store.checkpoint_wal();
        }
        let error = match result.and(self.output.finish_statement().map_err(Error::from)) {
            Ok(()) => return Ok(()),
            Err(error @ Error::Output(_)) if is_closed_pipe(&error) => {
                self.closed_pipe = Some(error);
                return Ok(());
            }
            Err(error) => add_script_location(error, name, line),
        };
        if self.bail || matches!(error.cause(), Error::Interrupted | Error::Output(_)) {
            return Err(error);
        }
        report_error(&error);
        self.failure_code = self.failure_code.into_iter().chain([error.get_exit_code()]).min();
        Ok(())
    }

    /// Runs the SQL that a dot command stands for.
    pub fn run_sql(&mut self, sql: &str) -> Result<()> {
        split_statements(sql).try_for_each(|source| self.run_statement(source.text))
    }

    fn run_statement(&mut self, sql: &str) -> Result<()> {
        let start = Instant::now();
        let mut sink = self.style.create_sink(&mut self.output);
        let result = self.database.run_statement(sql, &self.parameters, &mut *sink);
        if self.timer {
            note(format!("Run time: {:.3} s", start.elapsed().as_secs_f64()));
        }
        result.map_err(|error| diagnose_error(error, sql, &self.database.store))
    }

    /// Writes plain text to the current output.
    pub fn print_text(&mut self, text: &str) -> Result<()> {
        Ok(writeln!(
            self.output,
            "{}",
            escape_control_characters(&text.replace("\r\n", "\n").replace('\t', "    "))
        )?)
    }

    /// The width to which help text and transcripts are wrapped.
    pub fn get_wrap_width(&self) -> usize {
        self.style.get_max_width(self.output.is_terminal()).unwrap_or(usize::MAX)
    }
}

fn add_script_location(error: Error, script: Option<&str>, line: usize) -> Error {
    match script {
        Some(script) => Error::Script { script: script.into(), line, source: Box::new(error) },
        None => error,
    }
}
