//! The program's arguments.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{CommandFactory, FromArgMatches, Parser};
use rusqlite::types::Value;

use super::render::Mode;
use crate::export::csv::parse_delimiter;

/// SQL for dialogue. With no SQL, colloq reads a script from standard input, or gives a prompt.
#[derive(Parser)]
#[command(name = "colloq", version, args_override_self = true, after_help = AFTER_HELP)]
pub struct Arguments {
    /// The database file, created if need be [default: in memory]
    #[arg(value_name = "DB")]
    pub database: Option<PathBuf>,
    /// Statements to run, in place of the prompt
    #[arg(value_name = "SQL")]
    sql: Vec<String>,
    /// Run statements and exit
    #[arg(short, long, short_alias = 's', value_name = "SQL")]
    command: Vec<String>,
    /// Run a script and exit
    #[arg(short, long)]
    file: Vec<PathBuf>,
    /// Give :NAME a value
    #[arg(short, long = "parameter", alias = "param", value_name = "NAME=VALUE", value_parser = parse_parameter)]
    pub parameters: Vec<(String, Value)>,
    /// Run a script first, then go on
    #[arg(long, value_name = "FILE")]
    init: Vec<PathBuf>,
    /// Run statements first, then go on
    #[arg(long, value_name = "SQL")]
    cmd: Vec<String>,
    /// Open the database so that nothing can change it
    #[arg(long, alias = "read-only")]
    pub readonly: bool,
    /// Give no prompt, even on a terminal
    #[arg(long)]
    pub batch: bool,
    /// Stop a script at its first error, as is the default
    #[arg(long, hide = true)]
    bail: bool,

    /// Show results as tables (the default)
    #[arg(long = "box", aliases = ["table", "column"], group = "format", help_heading = "Output")]
    boxed: bool,
    /// As comma-separated values
    #[arg(long, group = "format", help_heading = "Output")]
    csv: bool,
    /// As tab-separated values
    #[arg(long, alias = "tabs", group = "format", help_heading = "Output")]
    tsv: bool,
    /// As values with | between them
    #[arg(long, group = "format", help_heading = "Output")]
    list: bool,
    /// As one JSON array of objects for each result
    #[arg(long, group = "format", help_heading = "Output")]
    json: bool,
    /// As one JSON object on each line
    #[arg(long, group = "format", help_heading = "Output")]
    jsonlines: bool,
    /// As Markdown tables
    #[arg(long, group = "format", help_heading = "Output")]
    markdown: bool,
    /// As one value on each line
    #[arg(long, group = "format", help_heading = "Output")]
    line: bool,
    /// Leave out the names of the columns
    #[arg(long, alias = "no-header", help_heading = "Output")]
    pub noheader: bool,
    #[arg(long, alias = "headers", hide = true, overrides_with = "noheader")]
    header: bool,
    /// What to show for NULL
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = "Output")]
    pub nullvalue: Option<String>,
    /// What to put between the values of --csv or --list
    #[arg(long, value_name = "CHARACTER", value_parser = parse_delimiter, help_heading = "Output")]
    pub separator: Option<char>,
    /// In CSV and TSV, put no ' before text that a spreadsheet would run as a formula
    #[arg(long, help_heading = "Output")]
    pub exact: bool,

    /// What runs before the sources, or before the prompt.
    #[arg(skip)]
    pub preludes: Vec<Source>,
    /// What runs in place of the prompt, in the order given.
    #[arg(skip)]
    pub sources: Vec<Source>,
}

const AFTER_HELP: &str = "\
Long options also work with one dash, as in sqlite3 and duckdb.

Examples:
  colloq -c 'CALL demo()'
  colloq study.db
  colloq --csv study.db \"CALL compare('calls', 'bots')\"
  colloq study.db -f report.sql -p corpus=calls
  colloq -c .help";

pub enum Source {
    Text(String),
    File(PathBuf),
}

impl Arguments {
    /// Exits, with the usage, if the arguments are wrong.
    pub fn from_command_line(words: impl IntoIterator<Item = OsString>) -> Self {
        let mut command = Self::command();
        command.build();
        let given: Vec<_> =
            words.into_iter().map(|word| normalize_argument(&command, word)).collect();
        let matches = command.get_matches_from(given);
        let mut this = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        let in_order = |texts: &[(&str, &[String])], (id, files): (&str, &[PathBuf])| {
            let indices = |id| matches.indices_of(id).into_iter().flatten();
            let mut all: Vec<_> =
                indices(id).zip(files.iter().cloned().map(Source::File)).collect();
            for &(id, texts) in texts {
                all.extend(indices(id).zip(texts.iter().cloned().map(Source::Text)));
            }
            all.sort_by_key(|&(index, _)| index);
            all.into_iter().map(|(_, source)| source).collect()
        };
        this.preludes = in_order(&[("cmd", &this.cmd)], ("init", &this.init));
        this.sources =
            in_order(&[("sql", &this.sql), ("command", &this.command)], ("file", &this.file));
        this
    }

    pub fn get_mode(&self) -> Mode {
        let flags = [
            (self.csv, Mode::Csv),
            (self.tsv, Mode::Tsv),
            (self.list || self.separator.is_some() && !self.boxed, Mode::List),
            (self.json, Mode::Json),
            (self.jsonlines, Mode::Jsonlines),
            (self.markdown, Mode::Markdown),
            (self.line, Mode::Line),
        ];
        flags.into_iter().find(|&(is_set, _)| is_set).map_or(Mode::Box, |(_, mode)| mode)
    }
}

/// Turns `-csv` into `--csv`, and keeps SQL that opens with a comment from looking like an option.
fn normalize_argument(command: &clap::Command, word: OsString) -> OsString {
    let Some(name) = word.to_str().and_then(|word| word.strip_prefix('-')) else { return word };
    let mut long_names = command.get_arguments().flat_map(|option| {
        option.get_long().into_iter().chain(option.get_all_aliases().unwrap_or_default())
    });
    if long_names.any(|long| long == name) {
        format!("--{name}").into()
    } else if name.starts_with('-') && name.contains('\n') {
        format!(" -{name}").into()
    } else {
        word
    }
}

fn parse_parameter(given: &str) -> Result<(String, Value), &'static str> {
    let (name, value) = given.split_once('=').ok_or("write it as name=value")?;
    Ok((parse_parameter_name(name), parse_parameter_value(value)))
}

pub fn parse_parameter_name(given: &str) -> String {
    given.trim_start_matches([':', '$', '@']).to_owned()
}

/// A number if it is written as one, and otherwise text: ids such as `007` and `5e77` stay as they
/// are. Single quotes make anything text.
pub fn parse_parameter_value(given: &str) -> Value {
    if let Some(text) = given.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
        return Value::Text(text.replace("''", "'"));
    }
    match (given.parse::<i64>(), given.parse()) {
        (Ok(number), _) if number.to_string() == given => Value::Integer(number),
        (_, Ok(number)) if given.contains('.') || given.contains("e-") => Value::Real(number),
        _ => Value::Text(given.to_owned()),
    }
}
