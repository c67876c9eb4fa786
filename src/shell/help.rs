//! `.help`.

use comfy_table::{ColumnConstraint, ContentArrangement, Table, presets};

use super::reference::{self, Entry, Family};
use crate::error::{Error, Result};
use crate::progress::escape_control_characters;
use crate::store::Store;

const INTRODUCTION: &str = "\
colloq runs SQLite's SQL, and three more statements:
  CALL command(value, name => value);       its rows stay in last_result
  COPY table | (query) TO | FROM 'file';    the extension picks the format
  CREATE COMMAND name(parameter) AS $$ script $$;

.help commands, .help functions and .help tables list what there is.
To see it all at work, type CALL demo();
";

/// Rows as plain columns, with the last one wrapped to fit `width`.
pub fn format_columns<const N: usize>(
    rows: impl IntoIterator<Item = [String; N]>,
    width: usize,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    table.set_width(u16::try_from(width).unwrap_or(u16::MAX));
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| escape_control_characters(&cell))));
    let widths = table.column_max_content_widths();
    for (column, content) in table.column_iter_mut().zip(widths).take(N - 1) {
        if usize::from(content) <= width / 3 {
            column.set_constraint(ColumnConstraint::ContentWidth);
        }
    }
    table.trim_fmt()
}

/// `dot_commands` has the name, usage and summary of each dot command.
pub fn format_help(
    store: &Store,
    dot_commands: &[[&str; 3]],
    topic: &str,
    width: usize,
) -> Result<String> {
    let dot_rows = |commands: &[[&str; 3]]| {
        let rows = commands
            .iter()
            .map(|&[name, usage, summary]| [format!(".{name} {usage}"), summary.into()]);
        format_columns(rows, width)
    };
    let topic = topic.trim_end_matches(['(', ')']).to_lowercase();
    let all = [
        reference::describe_commands(store),
        reference::describe_functions(),
        reference::describe_tables(store)?,
    ];
    match topic.as_str() {
        "" => return Ok(format!("{INTRODUCTION}\n{}", dot_rows(dot_commands))),
        "call" | "copy" => return Ok(INTRODUCTION.trim_end().into()),
        "commands" => return Ok(format_families(&all[0], width)),
        "functions" => return Ok(format_families(&all[1], width)),
        "tables" => return Ok(format_families(&all[2], width)),
        _ => {}
    }
    let entries = || all.iter().flatten().flat_map(|(_, entries)| entries);
    let found = entries().filter(|entry| entry.name.eq_ignore_ascii_case(&topic));
    let mut pages: Vec<_> = found.map(|entry| format_entry(entry, width)).collect();
    let dots = dot_commands.iter().filter(|[name, ..]| *name == topic.trim_start_matches('.'));
    pages.extend(dots.map(|dot| dot_rows(std::slice::from_ref(dot))));
    if !pages.is_empty() {
        Ok(pages.join("\n\n"))
    } else if store.list_function_names()?.contains(&topic) {
        Ok(format!("{topic} is SQLite's own function: see https://sqlite.org/lang.html"))
    } else {
        Err(Error::unknown("help on", &topic, entries().map(|entry| &entry.name)))
    }
}

fn format_families(families: &[Family], width: usize) -> String {
    let lists = families.iter().map(|(title, entries)| {
        let rows = entries.iter().map(|entry| [entry.name.clone(), entry.get_summary().into()]);
        format!("{title}\n{}\n", format_columns(rows, width))
    });
    lists.chain([".help NAME says more.".into()]).collect::<Vec<_>>().join("\n")
}

fn format_entry(entry: &Entry, width: usize) -> String {
    let paragraph = |text: &String| format_columns([[text.clone()]], width);
    let mut sections = vec![paragraph(&entry.signature)];
    sections.extend((!entry.description.is_empty()).then(|| paragraph(&entry.description)));
    let parts = entry.parts.iter().map(|[name, detail, meaning]| match detail.as_str() {
        "" => [name.clone(), meaning.clone()],
        _ => [name.clone(), format!("{meaning} [{detail}]").trim_start().to_owned()],
    });
    sections.extend((!entry.parts.is_empty()).then(|| format_columns(parts, width)));
    sections.extend(entry.example.as_ref().map(|sql| format!(" {}", sql.replace('\n', "\n "))));
    sections.join("\n\n")
}
