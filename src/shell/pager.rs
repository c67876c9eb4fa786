//! Sends output that is longer than the terminal to the program in `PAGER`.

use std::io::{self, Write};
use std::process::{Child, Command, Stdio};

use crate::progress::note;

const DEFAULT_PAGER: &str = "less -FX";

pub struct Pager {
    /// The program and its arguments.
    command: Vec<String>,
    terminal_height: usize,
    /// The output so far, while it fits the terminal.
    pending: String,
    line_count: usize,
    process: Option<Child>,
}

impl Pager {
    /// `None` if `PAGER` is set and empty.
    pub fn from_environment(terminal_height: usize) -> Option<Self> {
        let command = std::env::var("PAGER").unwrap_or_else(|_| DEFAULT_PAGER.into());
        let command = Vec::from_iter(command.split_whitespace().map(String::from));
        let (pending, line_count, process) = Default::default();
        (!command.is_empty()).then_some(Self {
            command,
            terminal_height,
            pending,
            line_count,
            process,
        })
    }

    /// Fails, and keeps `text` for [`Self::finish_output`], if the program cannot be started.
    pub fn write_text(&mut self, text: &str) -> io::Result<()> {
        self.pending.push_str(text);
        self.line_count += text.matches('\n').count();
        if self.process.is_none() && self.line_count >= self.terminal_height {
            let (program, arguments) = (&self.command[0], &self.command[1..]);
            let process = Command::new(program).args(arguments).stdin(Stdio::piped()).spawn();
            self.process = Some(process.inspect_err(|error| {
                note(format!(
                    "Cannot run the pager '{program}': {error}. Set PAGER, or use .pager off."
                ))
            })?);
        }
        if let Some(input) = self.process.as_mut().and_then(|process| process.stdin.as_mut()) {
            // The reader may have quit. The statement still runs to its end.
            let _ = input.write_all(self.pending.as_bytes());
            self.pending.clear();
        }
        Ok(())
    }

    /// Waits for the reader to quit, or writes to `terminal` the output that needed no pager.
    pub fn finish_output(&mut self, terminal: &mut impl Write) -> io::Result<()> {
        self.line_count = 0;
        if let Some(mut process) = self.process.take() {
            process.wait()?;
        }
        terminal.write_all(std::mem::take(&mut self.pending).as_bytes())
    }
}
