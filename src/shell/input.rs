//! Splits input lines into dot commands and SQL, and handles SIGINT.

use std::io::{BufRead, Read};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::SIGINT;
use signal_hook::flag;

use crate::command::split::{LineScanner, is_complete};
use crate::error::{Error, Result, bail, invalid};
use crate::interrupt;

const MAX_STATEMENT_BYTES: usize = 32 << 20;

/// Set while nothing runs and the shell waits for a script's next line.
static IS_WAITING: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Ctrl-C stops the statement that runs. Without a prompt to go back to, it ends the program at
/// once if no statement runs, or if it is pressed again. SQLite's files are consistent at any time.
pub fn install_interrupt_handler(has_prompt: bool) -> std::io::Result<()> {
    let exit_code = Error::Interrupted.get_exit_code().into();
    let exit_if = |condition| flag::register_conditional_shutdown(SIGINT, exit_code, condition);
    // The actions run in the order of their registration.
    if !has_prompt {
        exit_if(interrupt::share_flag())?;
    }
    flag::register(SIGINT, interrupt::share_flag())?;
    if !has_prompt {
        exit_if(Arc::clone(&IS_WAITING))?;
    }
    Ok(())
}

/// Whether what was typed at the prompt leaves no statement open.
pub fn is_finished(text: &str) -> bool {
    !matches!(Chunks::new(text.as_bytes()).last(), Some((_, Ok(Chunk::Sql(sql)))) if !is_complete(&sql))
}

pub enum Chunk {
    /// One line, without its dot.
    Dot(String),
    /// Complete lines that contain any number of statements.
    Sql(String),
}

/// The chunks of a script, each with its first line's number. Each is yielded as soon as it is complete,
/// so that another program can drive the shell interactively through pipes.
pub struct Chunks<R> {
    reader: R,
    lines_read: usize,
    /// A dot command that was read to find the end of the SQL before it.
    pending_command: Option<String>,
}

impl<R: BufRead> Chunks<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, lines_read: 0, pending_command: None }
    }

    fn read_line(&mut self) -> Result<String> {
        let mut line = Vec::new();
        let mut reader = Read::take(&mut self.reader, MAX_STATEMENT_BYTES as u64 + 1);
        // In this order, either the handler sees the wait or the check sees Ctrl-C.
        IS_WAITING.swap(true, Ordering::SeqCst);
        let read = interrupt::check().and_then(|()| {
            reader.read_until(b'\n', &mut line).map_err(|error| invalid!("{error}"))
        });
        IS_WAITING.store(false, Ordering::SeqCst);
        self.lines_read += 1;
        check_length(read?)?;
        let mut line = String::from_utf8(line)
            .map_err(|_| invalid!("this is not UTF-8 text; save it as UTF-8"))?;
        if self.lines_read == 1 && line.starts_with('\u{feff}') {
            line.remove(0);
        }
        Ok(line)
    }

    fn read_chunk(&mut self) -> Result<Option<Chunk>> {
        if let Some(command) = self.pending_command.take() {
            return Ok(Some(Chunk::Dot(command)));
        }
        let (mut sql, mut scanner) = (String::new(), LineScanner::default());
        loop {
            let line = self.read_line()?;
            if line.is_empty() {
                return Ok((!sql.is_empty()).then_some(Chunk::Sql(sql)));
            }
            if self.lines_read == 1 && line.starts_with("#!") {
                sql.push('\n');
                continue;
            }
            if let Some(command) = line.trim().strip_prefix('.')
                && scanner.is_complete()
            {
                if sql.is_empty() {
                    return Ok(Some(Chunk::Dot(command.to_owned())));
                }
                self.pending_command = Some(command.to_owned());
                return Ok(Some(Chunk::Sql(sql)));
            }
            sql.push_str(&line);
            check_length(sql.len())?;
            scanner.scan_line(&line);
            if scanner.has_statement() && scanner.is_complete() {
                return Ok(Some(Chunk::Sql(sql)));
            }
        }
    }
}

fn check_length(bytes: usize) -> Result<()> {
    if bytes > MAX_STATEMENT_BYTES {
        bail!(
            "a statement is longer than {} MiB; close its quotes, or load its data with COPY",
            MAX_STATEMENT_BYTES >> 20
        );
    }
    Ok(())
}

impl<R: BufRead> Iterator for Chunks<R> {
    type Item = (usize, Result<Chunk>);

    fn next(&mut self) -> Option<Self::Item> {
        let first = self.lines_read + usize::from(self.pending_command.is_none());
        let chunk = self.read_chunk().transpose()?;
        Some((if chunk.is_ok() { first } else { self.lines_read }, chunk))
    }
}
