//! The one error type. A message names the cause, the location and, where there is one, the fix.

use std::path::{Path, PathBuf};

/// The result of anything in colloq that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a statement or a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input cannot be used as it is.
    #[error("{0}")]
    Invalid(String),
    /// A name that nothing has.
    #[error("no {kind} '{name}'{}", .nearest.as_ref().map(|n| format!("; did you mean '{n}'?")).unwrap_or_default())]
    Unknown {
        /// What was looked for, such as `lexicon`.
        kind: &'static str,
        /// The name as it was given.
        name: String,
        /// The most similar name that exists.
        nearest: Option<String>,
    },
    /// A file could not be read or written.
    #[error("{}: {source}", .path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// The operating system's error.
        source: std::io::Error,
    },
    /// Results could not be written.
    #[error("cannot write the output: {0}")]
    Output(#[from] std::io::Error),
    /// SQLite refused a statement.
    #[error("{}", format_sqlite_message(.0))]
    Sqlite(rusqlite::Error),
    /// A model could not be loaded, reached or run.
    #[error("{0}")]
    Model(String),
    /// `check_regression` found the candidate worse. Its rows are in `last_result`.
    #[error("'{candidate}' is a regression from '{baseline}':\n  {}", .reasons.join("\n  "))]
    Regression {
        /// The run that is trusted.
        baseline: String,
        /// The run under test.
        candidate: String,
        /// The tests that it failed.
        reasons: Vec<String>,
    },
    /// `check_regression` could not show that the candidate is no worse. Its rows are in `last_result`.
    #[error("the comparison of '{candidate}' with '{baseline}' is inconclusive:\n  {}", .reasons.join("\n  "))]
    Inconclusive {
        /// The run that is trusted.
        baseline: String,
        /// The run under test.
        candidate: String,
        /// The evidence that is missing.
        reasons: Vec<String>,
    },
    /// The user pressed Ctrl-C.
    #[error("interrupted")]
    Interrupted,
    /// An error in a script, with the line on which its statement starts.
    #[error("{script}, line {line}: {source}")]
    Script {
        /// The file or the stored command.
        script: String,
        /// Counted from 1.
        line: usize,
        /// What went wrong there.
        source: Box<Error>,
    },
}

impl Error {
    pub(crate) fn unknown<S: AsRef<str>>(
        kind: &'static str,
        name: &str,
        known: impl IntoIterator<Item = S>,
    ) -> Self {
        let lowercase_name = name.to_lowercase();
        let nearest = known
            .into_iter()
            .map(|known| known.as_ref().to_owned())
            .map(|known| (strsim::jaro_winkler(&lowercase_name, &known.to_lowercase()), known))
            .filter(|(similarity, _)| *similarity > 0.75)
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, known)| known);
        Self::Unknown { kind, name: name.to_owned(), nearest }
    }

    /// For `map_err` on an operation on the file at `path`.
    pub(crate) fn file(path: &Path) -> impl FnOnce(std::io::Error) -> Self + '_ {
        |source| Self::File { path: path.to_owned(), source }
    }

    /// The status with which the `colloq` program exits: 3 for a regression, 4 for an inconclusive
    /// comparison, 130 after Ctrl-C, as shells report it, and otherwise 1.
    pub fn get_exit_code(&self) -> u8 {
        match self.cause() {
            Self::Regression { .. } => 3,
            Self::Inconclusive { .. } => 4,
            Self::Interrupted => 130,
            _ => 1,
        }
    }

    /// The error itself, without the scripts that it passed through.
    pub fn cause(&self) -> &Self {
        match self {
            Self::Script { source, .. } => source.cause(),
            other => other,
        }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(rusqlite::ErrorCode::OperationInterrupted) => Self::Interrupted,
            _ => Self::Sqlite(error),
        }
    }
}

/// SQLite's message, or a clearer one if the cause is outside the statement.
fn format_sqlite_message(error: &rusqlite::Error) -> String {
    use rusqlite::ErrorCode::*;
    use rusqlite::ffi::{SQLITE_IOERR_SHMSIZE, SQLITE_IOERR_WRITE};

    if let rusqlite::Error::SqlInputError { msg, .. } = error {
        return msg.clone();
    }
    let advice = match error.sqlite_error().map(|error| (error.code, error.extended_code.get())) {
        Some((DatabaseBusy, _)) => {
            "another program is writing to it, so try again when that has finished"
        }
        Some((DiskFull, _)) => "make room and try again",
        Some((_, SQLITE_IOERR_WRITE | SQLITE_IOERR_SHMSIZE)) => {
            "the disk may be full, or a limit on the size of files reached"
        }
        Some((ReadOnly, _)) => {
            "it was opened with --readonly, or the file or its folder is protected"
        }
        Some((DatabaseCorrupt, _)) => {
            "the file is damaged or cut off, so restore it from a copy, or try .recover in sqlite3"
        }
        Some((TooBig, _)) => "a value or a row can have 1,000,000,000 bytes",
        _ => return error.to_string(),
    };
    format!("{error}; {advice}")
}

/// An [`Error::Invalid`] with a formatted message.
macro_rules! invalid {
    ($($message:tt)*) => { $crate::error::Error::Invalid(format!($($message)*)) };
}

/// Returns an [`Error::Invalid`] with a formatted message.
macro_rules! bail {
    ($($message:tt)*) => { return Err($crate::error::invalid!($($message)*)) };
}

pub(crate) use {bail, invalid};
