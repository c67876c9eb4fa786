//! Dot commands.

use std::path::Path;

use clap::ValueEnum;

use super::arguments::{parse_parameter_name, parse_parameter_value};
use super::render::Mode;
use super::session::{Session, open_database};
use super::{help, show};
use crate::error::{Error, Result, bail, invalid};
use crate::export::csv::parse_delimiter;
use crate::export::file::Destination;
use crate::store::quote_identifier;
use crate::store::table::{Table, row};

pub struct DotCommand {
    pub name: &'static str,
    pub usage: &'static str,
    pub summary: &'static str,
    pub argument_kind: ArgumentKind,
    /// Receives the text after the command's name.
    run: fn(&mut Session, &str) -> Result<()>,
}

/// Selects the completions for a dot command's arguments.
#[derive(Clone, Copy)]
pub enum ArgumentKind {
    Words(&'static [&'static str]),
    File,
    Table,
    Data,
    Topic,
}

const NO_COMPLETION: ArgumentKind = ArgumentKind::Words(&[]);
const ON_OFF: ArgumentKind = ArgumentKind::Words(&["on", "off"]);
const MODES: &[&str] =
    &["box", "csv", "tsv", "list", "json", "jsonlines", "markdown", "latex", "line"];

const fn define_command(
    (name, usage, argument_kind): (&'static str, &'static str, ArgumentKind),
    summary: &'static str,
    run: fn(&mut Session, &str) -> Result<()>,
) -> DotCommand {
    DotCommand { name, usage, summary, argument_kind, run }
}

pub const COMMANDS: &[DotCommand] = &[
    define_command(
        ("bail", "on|off", ON_OFF),
        "Whether a script stops at its first error (on).",
        |session, rest| parse_on_off(rest).map(|on| session.bail = on),
    ),
    define_command(
        ("exact", "on|off", ON_OFF),
        "Whether CSV and TSV leave formulas unguarded (off).",
        |session, rest| parse_on_off(rest).map(|on| session.style.exact = on),
    ),
    define_command(("exit", "[CODE]", NO_COMPLETION), "Leave, with this exit code.", run_quit),
    define_command(
        ("headers", "on|off", ON_OFF),
        "Whether tables, CSV and TSV name their columns (on).",
        |session, rest| parse_on_off(rest).map(|on| session.style.headers = on),
    ),
    define_command(
        ("help", "[NAME]", ArgumentKind::Topic),
        "Explain a command, function or table.",
        run_help,
    ),
    define_command(
        ("histogram", "QUERY", ArgumentKind::Table),
        "Draw the distribution of a query's values.",
        |session, rest| {
            session.run_sql(&format!(
                "CALL histogram(({}\n))",
                require_argument(rest)?.trim_end_matches(';')
            ))
        },
    ),
    define_command(
        ("import", "FILE TABLE", ArgumentKind::File),
        "Read a file into a table, as COPY FROM does.",
        run_import,
    ),
    define_command(
        ("maxrows", "COUNT", NO_COMPLETION),
        "Abridge longer tables (40 on a terminal, 2,000 in the pager); 0 shows all.",
        |session, rest| parse_number(rest).map(|count| session.style.max_rows = Some(count)),
    ),
    define_command(
        ("maxwidth", "COUNT", NO_COMPLETION),
        "Fit tables to this width (the terminal's); 0 is no limit.",
        |session, rest| parse_number(rest).map(|count| session.style.max_width = Some(count)),
    ),
    define_command(
        ("mode", "[MODE]", ArgumentKind::Words(MODES)),
        "box, csv, tsv, list, json, jsonlines, markdown, latex or line.",
        run_mode,
    ),
    define_command(
        ("nullvalue", "TEXT", NO_COMPLETION),
        "What to show for NULL.",
        |session, rest| parse_single_word(rest).map(|text| session.style.null = Some(text)),
    ),
    define_command(
        ("once", "FILE", ArgumentKind::File),
        "Send the next result to a file.",
        |session, rest| {
            create_output_file(session, rest).map(|file| session.output.redirect_once(file))
        },
    ),
    define_command(
        ("open", "[--readonly] [FILE]", ArgumentKind::File),
        "Switch to another database.",
        run_open,
    ),
    define_command(
        ("output", "[FILE]", ArgumentKind::File),
        "Send results to a file, or back to the screen.",
        |session, rest| {
            let file = (!matches!(rest, "" | "stdout"))
                .then(|| create_output_file(session, rest))
                .transpose()?;
            session.output.redirect_to_file(file);
            Ok(())
        },
    ),
    define_command(
        ("pager", "on|off", ON_OFF),
        "Whether the prompt shows long output in the program that PAGER names (on).",
        |session, rest| parse_on_off(rest).map(|on| session.uses_pager = on),
    ),
    define_command(
        (
            "parameter",
            "set|unset|list|clear",
            ArgumentKind::Words(&["set", "unset", "list", "clear"]),
        ),
        "Manage the values of parameters: .parameter set NAME VALUE.",
        run_parameter,
    ),
    define_command(("print", "[TEXT]", NO_COMPLETION), "Write a line.", |session, rest| {
        session.print_text(&split_words(rest)?.join(" "))
    }),
    define_command(("quit", "", NO_COMPLETION), "Leave.", run_quit),
    define_command(("read", "FILE", ArgumentKind::File), "Run a script.", |session, rest| {
        session.run_file(Path::new(&parse_single_word(rest)?))
    }),
    define_command(
        ("schema", "[PATTERN]", ArgumentKind::Table),
        "Show how tables and stored commands were made.",
        run_schema,
    ),
    define_command(
        ("separator", "CHARACTER", NO_COMPLETION),
        "What goes between the values of CSV and list mode.",
        |session, rest| {
            parse_delimiter(&parse_single_word(rest)?)
                .map(|separator| session.style.separator = Some(separator))
        },
    ),
    define_command(
        ("show", "CORPUS|SET [ID]", ArgumentKind::Data),
        "Show a dialogue as a transcript, or a persona as a card.",
        |session, rest| {
            session.print_text(&show::format_record(
                &session.database.store,
                &split_words(require_argument(rest)?)?,
                session.get_wrap_width(),
            )?)
        },
    ),
    define_command(
        ("tables", "[PATTERN]", ArgumentKind::Table),
        "List tables and views.",
        run_tables,
    ),
    define_command(
        ("timer", "on|off", ON_OFF),
        "Whether to time each statement (off).",
        |session, rest| parse_on_off(rest).map(|on| session.timer = on),
    ),
];

/// `name` is a command's name or a unique prefix of it.
pub fn find_command(name: &str) -> Result<&'static DotCommand> {
    let name = name.to_lowercase();
    let matches: Vec<_> =
        COMMANDS.iter().filter(|command| command.name.starts_with(&name)).collect();
    match matches[..] {
        [command] => Ok(command),
        _ => {
            let names = COMMANDS.iter().map(|command| format!(".{}", command.name));
            Err(Error::unknown("dot command", &format!(".{name}"), names))
        }
    }
}

/// The message of a dot command that was given the wrong arguments.
const USAGE_ERROR: &str = "wrong arguments";

pub fn run_command(session: &mut Session, line: &str) -> Result<()> {
    // A trailing semicolon is removed, unless it is the entire last argument.
    let line = line.strip_suffix(';').filter(|line| !line.ends_with(' ')).unwrap_or(line);
    let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let DotCommand { name, usage, run, .. } = find_command(name)?;
    run(session, rest.trim()).map_err(|error| match error {
        Error::Invalid(message) if message == USAGE_ERROR => invalid!("usage: .{name} {usage}"),
        other => other,
    })
}

/// Split at white space, except inside quotes that open a word.
pub fn split_words(text: &str) -> Result<Vec<String>> {
    let (mut words, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let (word, after) = match first {
            '\'' | '"' => {
                rest[1..].split_once(first).ok_or_else(|| invalid!("a quote is never closed"))?
            }
            _ => rest.split_once(char::is_whitespace).unwrap_or((rest, "")),
        };
        words.push(word.to_owned());
        rest = after.trim_start();
    }
    Ok(words)
}

fn require_argument(text: &str) -> Result<&str> {
    if text.is_empty() { Err(invalid!("{USAGE_ERROR}")) } else { Ok(text) }
}

fn parse_single_word(text: &str) -> Result<String> {
    let [word] = split_words(text)?.try_into().map_err(|_| invalid!("{USAGE_ERROR}"))?;
    Ok(word)
}

fn parse_number<T: std::str::FromStr>(text: &str) -> Result<T> {
    text.parse().map_err(|_| invalid!("{USAGE_ERROR}"))
}

fn parse_on_off(text: &str) -> Result<bool> {
    crate::text::parse_bool(text).ok_or_else(|| invalid!("{USAGE_ERROR}"))
}

fn create_output_file(session: &Session, rest: &str) -> Result<std::fs::File> {
    let path = parse_single_word(rest)?;
    if path.starts_with('|') {
        bail!("colloq runs no other programs; pipe its standard output instead");
    }
    Destination::new(&session.database.store, path)?.create_file()
}

fn run_quit(session: &mut Session, rest: &str) -> Result<()> {
    session.exit =
        Some(if rest.is_empty() { session.failure_code.unwrap_or(0) } else { parse_number(rest)? });
    Ok(())
}

fn run_help(session: &mut Session, rest: &str) -> Result<()> {
    let commands: Vec<_> = COMMANDS.iter().map(|c| [c.name, c.usage, c.summary]).collect();
    let width = session.get_wrap_width();
    session.print_text(&help::format_help(&session.database.store, &commands, rest, width)?)
}

fn run_mode(session: &mut Session, rest: &str) -> Result<()> {
    if rest.is_empty() {
        return session.print_text(&format!("{:?}", session.style.mode).to_lowercase());
    }
    session.style.mode =
        Mode::from_str(rest, true).map_err(|_| Error::unknown("mode", rest, MODES))?;
    session.style.separator = None;
    Ok(())
}

fn run_import(session: &mut Session, rest: &str) -> Result<()> {
    let (file, table, options) = match &split_words(rest)?[..] {
        [file, table] => (file.clone(), table.clone(), ""),
        [flag, file, table] if flag.trim_start_matches('-') == "csv" => {
            (file.clone(), table.clone(), "(FORMAT csv)")
        }
        _ => bail!("{USAGE_ERROR}"),
    };
    session.run_sql(&format!(
        "COPY {} FROM '{}' {options}",
        quote_identifier(&table),
        file.replace('\'', "''")
    ))
}

fn run_open(session: &mut Session, rest: &str) -> Result<()> {
    let (flags, paths): (Vec<_>, Vec<_>) =
        split_words(rest)?.into_iter().partition(|w| w.starts_with('-'));
    if paths.len() > 1 || flags.iter().any(|flag| flag.trim_start_matches('-') != "readonly") {
        bail!("{USAGE_ERROR}");
    }
    let database =
        open_database(paths.first().map(Path::new), session.is_read_only || !flags.is_empty())?;
    session.database.warn_of_open_transaction();
    session.database = database;
    Ok(())
}

fn run_parameter(session: &mut Session, rest: &str) -> Result<()> {
    let (action, rest) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    match (action, rest.trim().split_once(char::is_whitespace)) {
        ("set", Some((name, value))) => {
            // sqlite3 takes the value in double quotes too.
            let value = value.trim();
            let value = if value.starts_with('"') { &parse_single_word(value)? } else { value };
            session.parameters.insert(parse_parameter_name(name), parse_parameter_value(value));
        }
        ("unset", None) => {
            drop(session.parameters.remove(&parse_parameter_name(require_argument(rest.trim())?)))
        }
        ("clear", None) => session.parameters.clear(),
        // sqlite3 scripts start with this.
        ("init", None) => {}
        ("list" | "", None) => {
            let sorted: std::collections::BTreeMap<_, _> = session.parameters.iter().collect();
            let rows = sorted.into_iter().map(|(name, value)| row![name, value.clone()]);
            let mut sink = session.style.create_sink(&mut session.output);
            Table::new(&["name", "value"], rows).send(&mut *sink)?;
        }
        _ => bail!("{USAGE_ERROR}"),
    }
    Ok(())
}

fn parse_pattern(rest: &str) -> Result<String> {
    if rest.is_empty() { Ok("%".into()) } else { Ok(parse_single_word(rest)?.replace('*', "%")) }
}

fn run_schema(session: &mut Session, rest: &str) -> Result<()> {
    let definitions = session.database.store.list_schema_definitions(&parse_pattern(rest)?)?;
    if definitions.is_empty() {
        return Err(Error::unknown("table", rest, session.database.store.list_table_names("%")?));
    }
    definitions.iter().try_for_each(|sql| session.print_text(&format!("{sql};")))
}

fn run_tables(session: &mut Session, rest: &str) -> Result<()> {
    let names = session.database.store.list_table_names(&parse_pattern(rest)?)?;
    let cell = names.iter().map(|name| name.chars().count()).max().unwrap_or(0) + 2;
    let names_per_line =
        if session.output.is_terminal() { (session.get_wrap_width() / cell).max(1) } else { 1 };
    names.chunks(names_per_line).try_for_each(|names| {
        let line: String = names.iter().map(|name| format!("{name:cell$}")).collect();
        session.print_text(line.trim_end())
    })
}
