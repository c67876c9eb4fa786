//! `import_lexicon`.

use std::path::Path;

use foldhash::HashSet;
use rusqlite::types::Value;

use crate::command::file_arguments::{ENCODING, SHEET, read_file_options};
use crate::command::{Call, Command, Parameter};
use crate::error::{Result, bail};
use crate::import::lexicon::{self, CategoryNames, Entries};
use crate::store::job::Origin;
use crate::store::table::{Table, row};
use crate::text::lexicon::{INTERCEPT, LexiconKind};

pub const COMMAND: Command = Command {
    name: "import_lexicon",
    summary: "Imports a lexicon: a table of weights, a word list, or a file of DLATK, LIWC, Empath, NRC, VADER or AFINN.",
    parameters: &[
        Parameter::new_required("name", "The name of the lexicon."),
        Parameter::new_required("path", "A file or a (SELECT ...)."),
        Parameter::new_optional("table", "Which lexicon of a DLATK file."),
        Parameter::new_optional(
            "category",
            "The category, if the file has none; the lexicon's name if left out. For several columns of weights, a name for each, as 'a, b'.",
        ),
        Parameter::new_optional(
            "kind",
            "'weighted' to score as DLATK does, or 'dictionary' as LIWC does; the format decides if left out.",
        ),
        ENCODING,
        SHEET,
        Parameter::REPLACE,
    ],
    example: "CALL import_lexicon('pets', (SELECT 'dog' AS term, 1 AS weight UNION SELECT 'cat', 2))",
    run: run_import_lexicon,
};

pub const COLUMNS: &[&str] = &["lexicon", "kind", "categories", "terms", "skipped"];

fn run_import_lexicon(call: &Call) -> Result<Table> {
    let name: String = call.get("name")?;
    let stated: Option<String> = call.get("category")?;
    let category = CategoryNames { stated: stated.as_deref(), default: &name };
    let (table, options) = (call.get::<Option<String>>("table")?, read_file_options(call)?);
    let mut entries = match call.get_path("path")? {
        Some(path) => lexicon::read_path(Path::new(&path), &options, table.as_deref(), &category)?,
        None => lexicon::read_rows(&call.require_table("path", &options)?, &category)?,
    };
    if call.get::<Option<String>>("kind")?.is_some() {
        let kinds = [("weighted", LexiconKind::Weighted), ("dictionary", LexiconKind::Dictionary)];
        entries.kind = call.arguments.get_choice("kind", &kinds)?;
    }
    Ok(Table::new(COLUMNS, [save_lexicon(call, &name, entries)?]))
}

/// Stores a lexicon, and returns a row of [`COLUMNS`].
pub fn save_lexicon(call: &Call, name: &str, mut entries: Entries) -> Result<Vec<Value>> {
    entries.resolve_matching();
    let Entries { kind, terms, omissions, .. } = entries;
    let skipped = omissions.report_counts();
    let words: HashSet<_> =
        terms.iter().map(|row| &row.term).filter(|&term| term != INTERCEPT).collect();
    if words.is_empty() {
        bail!("the lexicon '{name}' would have no terms, so it was not imported");
    }
    call.store.save_lexicon(name, kind, &terms, Origin::Imported, call.get("replace")?)?;
    let categories: HashSet<_> = terms.iter().map(|row| row.category.to_lowercase()).collect();
    Ok(row![name, kind.get_name(), categories.len(), words.len(), skipped])
}
