//! The documentation of each command, function and table, collected from the registries and
//! from the comments in `queries/` and `schema/`. `.help`, Tab and `docs/reference/` all use it.

use crate::command::split::split_statements;
use crate::command::{self, Command, Fallback, script};
use crate::error::Result;
use crate::function::{self, Body, Function};
use crate::store::{Store, list_migrations};

pub struct Entry {
    pub name: String,
    pub signature: String,
    pub description: String,
    /// Each parameter's name, default and meaning, or each column's name, type and meaning.
    pub parts: Vec<[String; 3]>,
    pub example: Option<String>,
}

/// A title, and the entries under it.
pub type Family = (&'static str, Vec<Entry>);

impl Entry {
    /// The first sentence.
    pub fn get_summary(&self) -> &str {
        self.description.split_inclusive(". ").next().unwrap_or_default().trim_end()
    }
}

pub fn describe_commands(store: &Store) -> Vec<Family> {
    let built_in = command::FAMILIES
        .iter()
        .map(|(title, all)| (*title, all.iter().map(describe_command).collect()));
    let stock = script::list_stock_scripts().filter_map(|(_, text)| describe_script(text));
    let stored = store.list_stored_commands().unwrap_or_default().into_iter();
    let stored =
        stored.filter_map(|name| describe_script(&store.load_stored_command(&name).ok()??));
    let scripts =
        [("Stock scripts", stock.collect()), ("Stored in this database", stored.collect())];
    built_in.chain(scripts).filter(|(_, entries): &Family| !entries.is_empty()).collect()
}

pub const REQUIRED: &str = "required";

fn describe_call(
    name: &str,
    description: String,
    parts: Vec<[String; 3]>,
    example: Option<String>,
) -> Entry {
    let required = parts.iter().filter(|[_, default, _]| default == REQUIRED);
    let mut names: Vec<_> = required.map(|[name, ..]| name.as_str()).collect();
    names.extend((names.len() < parts.len()).then_some("..."));
    let signature = format!("CALL {name}({})", names.join(", "));
    Entry { name: name.to_owned(), signature, description, parts, example }
}

fn with_semicolon(sql: &str) -> String {
    format!("{};", sql.trim().trim_end_matches(';'))
}

fn describe_command(command: &Command) -> Entry {
    let parts = command.parameters.iter().map(|parameter| {
        let default = match parameter.fallback {
            Fallback::Required => REQUIRED.to_owned(),
            Fallback::Null => String::new(),
            Fallback::Sql(sql) => sql.to_owned(),
            Fallback::Text(text) => format!("'{text}'"),
        };
        [parameter.name.into(), default, parameter.help.into()]
    });
    describe_call(
        command.name,
        command.summary.into(),
        parts.collect(),
        Some(with_semicolon(command.example)),
    )
}

/// The comments that open a script describe it; those from `Example:` on are SQL.
fn describe_script(text: &str) -> Option<Entry> {
    let definition = script::parse_script(text).ok()?;
    let comments = text.lines().map_while(|line| line.strip_prefix("--"));
    let comments = comments.map(str::trim).collect::<Vec<_>>().join("\n");
    let (description, example) = match comments.split_once("Example:") {
        Some((description, example)) => (description, Some(with_semicolon(example))),
        None => (comments.as_str(), None),
    };
    let parts = definition.parameters.into_iter();
    let parts =
        parts.map(|(name, default)| [name, default.unwrap_or(REQUIRED.into()), String::new()]);
    Some(describe_call(
        &definition.name,
        description.trim().replace('\n', " "),
        parts.collect(),
        example,
    ))
}

pub fn describe_functions() -> Vec<Family> {
    function::FAMILIES
        .iter()
        .map(|(title, all)| (*title, all.iter().map(describe_function).collect()))
        .collect()
}

fn describe_function(
    &Function { name, parameters, summary, example: (sql, value), body }: &Function,
) -> Entry {
    let format_parameter =
        |name: &&str| name.strip_suffix('?').map_or(name.to_string(), |name| format!("[{name}]"));
    let kind = match body {
        Body::Pure(_) | Body::Scalar(_) => String::new(),
        Body::DirectOnly(_) | Body::Encoder(_) => " Runs a model.".into(),
        Body::Aggregate(_) => " An aggregate.".into(),
        Body::Table(columns, _) => format!(" A table, with the columns {}.", columns.join(", ")),
    };
    Entry {
        name: name.into(),
        signature: format!(
            "{name}({})",
            parameters.iter().map(format_parameter).collect::<Vec<_>>().join(", ")
        ),
        description: format!("{summary}{kind}"),
        parts: Vec::new(),
        example: Some(format!("{}\n-- {value}", with_semicolon(sql))),
    }
}

/// The comment lines that come last in `lines`, as one paragraph.
fn extract_trailing_comment(lines: &[&str]) -> String {
    let mut comment: Vec<_> =
        lines.iter().rev().map_while(|line| line.trim().strip_prefix("--")).collect();
    comment.reverse();
    comment.concat().trim().to_owned()
}

/// The comment above the statement that makes `table`, and that statement.
fn find_table_definition(table: &str) -> Option<(String, &'static str)> {
    list_migrations().into_iter().find_map(|(_, file)| {
        let creates_table = |sql: &str| {
            let words: Vec<_> = sql.split([' ', '\n', '(']).take(3).collect();
            matches!(words[..], ["CREATE", "TABLE" | "VIEW", name] if name == table)
        };
        let source = split_statements(file).find(|source| creates_table(source.text))?;
        Some((
            extract_trailing_comment(&file.lines().take(source.line - 1).collect::<Vec<_>>()),
            source.text,
        ))
    })
}

/// The comment above the statement with which a migration adds a column.
fn find_added_column_comment(table: &str, column: &str) -> Option<String> {
    let statement = format!("ALTER TABLE {table} ADD COLUMN {column} ");
    list_migrations().into_iter().find_map(|(_, file)| {
        Some(extract_trailing_comment(&file.split_once(&statement)?.0.lines().collect::<Vec<_>>()))
    })
}

/// The program writes this view, so it has no comment in `schema/`.
const SPEAKER_FEATURES: &str =
    "The features of each participant, a column for each, beside the survey's answers.";

pub fn describe_tables(store: &Store) -> Result<Vec<Family>> {
    let (mut own, mut others) = (Vec::new(), Vec::new());
    for name in store.list_table_names("%")? {
        let found = find_table_definition(&name)
            .or_else(|| (name == "speaker_features").then(|| (SPEAKER_FEATURES.into(), "")));
        let family = if found.is_some() { &mut own } else { &mut others };
        let (description, sql) = found.unwrap_or_default();
        let lines: Vec<_> = sql.lines().collect();
        let parts = store.list_columns(&name).into_iter().map(|(column, declared)| {
            let line =
                lines.iter().position(|line| line.trim().split([' ', ',']).next() == Some(&column));
            let comment = match line {
                Some(line) => extract_trailing_comment(&lines[..line]),
                None => find_added_column_comment(&name, &column).unwrap_or_default(),
            };
            [column, declared, comment]
        });
        let parts = parts.collect();
        family.push(Entry { signature: name.clone(), name, description, parts, example: None });
    }
    let families = [("Tables and views", own), ("Your own", others)];
    Ok(families.into_iter().filter(|(_, entries)| !entries.is_empty()).collect())
}
