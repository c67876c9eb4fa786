//! The interactive prompt.

use std::borrow::Cow;
use std::path::PathBuf;

use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{CompletionType, Config, Context, Editor, Helper, Hinter};

use super::highlight::highlight_sql;
use super::input::is_finished;
use super::pager::Pager;
use super::session::{Session, is_closed_pipe, report_error};
use super::vocabulary::Vocabulary;
use crate::error::{Error, Result, invalid};
use crate::interrupt;
use crate::progress::note;

const PROMPT: &str = "colloq> ";
/// While a transaction is open, as in psql.
const TRANSACTION_PROMPT: &str = "colloq*> ";
const HISTORY_LENGTH: usize = 5000;

#[derive(Helper, Hinter)]
struct EditorHelper(Vocabulary);

impl Completer for EditorHelper {
    type Candidate = String;

    fn complete(
        &self,
        text: &str,
        cursor: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let (start, mut candidates) = self.0.complete_word(text, cursor);
        // Names come from files and databases, and go to the terminal as they are.
        candidates.retain(|candidate| !candidate.contains(char::is_control));
        Ok((start, candidates))
    }
}

impl Highlighter for EditorHelper {
    fn highlight<'l>(&self, text: &'l str, _: usize) -> Cow<'l, str> {
        highlight_sql(text).into()
    }

    fn highlight_char(&self, _: &str, _: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor
    }
}

impl Validator for EditorHelper {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let is_finished = is_finished(expand_alias(context.input()));
        Ok(if is_finished { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

/// Maps `exit`, `quit` and `help` to dot commands. They would otherwise start an incomplete statement.
fn expand_alias(entry: &str) -> &str {
    match entry.trim().trim_end_matches(';') {
        "exit" | "quit" | "\\q" => ".quit",
        "help" => ".help",
        _ => entry,
    }
}

/// `COLLOQ_HISTORY`, where empty means none, or a file in the home directory.
fn get_history_path() -> Option<PathBuf> {
    match std::env::var_os("COLLOQ_HISTORY") {
        Some(path) => (!path.is_empty()).then(|| path.into()),
        None => Some(std::env::home_dir()?.join(".colloq_history")),
    }
}

fn convert_readline_error(error: ReadlineError) -> Error {
    invalid!("cannot read from the terminal: {error}")
}

pub fn run_prompt(session: &mut Session) -> Result<()> {
    let config = Config::builder().completion_type(CompletionType::List).history_ignore_space(true);
    let config = config.max_history_size(HISTORY_LENGTH).map_err(convert_readline_error)?.build();
    let mut editor =
        Editor::<EditorHelper, FileHistory>::with_config(config).map_err(convert_readline_error)?;
    let mut history = get_history_path();
    // There is none on the first run.
    let _ = history.as_ref().map(|path| editor.load_history(path));

    note(format!(
        "colloq {}. End statements with ; and type .help for help.",
        env!("CARGO_PKG_VERSION")
    ));
    if session.database.store.list_open_files()?.is_empty() {
        note("This database is in memory. To keep your work, start with .open FILE.");
    }
    while session.exit.is_none() {
        let store = &session.database.store;
        editor.set_helper(Some(EditorHelper(Vocabulary::from_store(store))));
        let prompt = if store.connection.is_autocommit() { PROMPT } else { TRANSACTION_PROMPT };
        let entry = match editor.readline(prompt) {
            Ok(entry) => entry,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => break,
            Err(error) => return Err(convert_readline_error(error)),
        };
        editor.add_history_entry(&entry).map_err(convert_readline_error)?;
        if let Some(Err(error)) = history.as_ref().map(|path| editor.append_history(path)) {
            note(format!("History will not be saved: {error}"));
            history = None;
        }
        let terminal_size = editor.dimensions().filter(|_| session.uses_pager);
        session.output.pager =
            terminal_size.and_then(|(_, height)| Pager::from_environment(height.into()));
        interrupt::clear();
        match session.run_script(None, expand_alias(&entry).as_bytes()) {
            Err(error) if is_closed_pipe(&error) => return Err(error),
            Err(error) => report_error(&error),
            Ok(()) => {}
        }
        interrupt::clear();
    }
    Ok(())
}
