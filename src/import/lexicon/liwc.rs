//! LIWC's `.dic` and `.dicx`.

use std::fmt::Display;
use std::sync::LazyLock;

use foldhash::HashMap;
use regex::Regex;

use super::columns::{TERM, read_weight};
use super::entries::Entries;
use crate::error::{Result, bail};
use crate::import::enumerate_nonblank_lines;
use crate::import::table::Rows;
use crate::text::lexicon::LexiconKind;

pub const DICX_TERM: &[&str] = &["DicTerm"];

/// A term may hold spaces and digits, so a wide gap is the surer sign of its end.
static SHAPES: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [r"^(.+?)(?: *\t| {2})\s*([\d(<].*)$", r"^(.+?) ([\d(<].*)$"].map(compile_regex)
});
static CONDITION: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"(?:\([^)]*\)|<[^>]*>)\S*"));

fn compile_regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the patterns are valid")
}

pub fn read_dic(source: &str, text: &str) -> Result<Entries> {
    // A spreadsheet pads every line to the width of the longest.
    let mut lines = enumerate_nonblank_lines(text).map(|(number, line)| (number, line.trim()));
    let categories = read_categories(source, &mut lines)?;
    let mut entries = Entries::new(LexiconKind::Dictionary);
    for (number, line) in lines {
        let location = format!("{source}, line {number}");
        let Some(parts) = SHAPES.iter().find_map(|shape| shape.captures(line)) else {
            entries.omissions.add_omission(&format!("'{line}', which has no category"), location);
            continue;
        };
        let term = &parts[1];
        if !entries.can_match(term, &location) {
            continue;
        }
        for rule in CONDITION.find_iter(&parts[2]).map(|rule| rule.as_str()) {
            entries
                .omissions
                .add_omission(&format!("the conditional rule {rule} of '{term}'"), &location);
        }
        for id in
            CONDITION.replace_all(&parts[2], "").split([' ', '\t', ',']).filter(|id| !id.is_empty())
        {
            match id.parse().ok().and_then(|id| categories.get(&id)) {
                Some(category) => entries.add_entry(term, category, 1.0),
                None => entries
                    .omissions
                    .add_omission(&format!("the undeclared category {id} of '{term}'"), &location),
            }
        }
    }
    Ok(entries)
}

/// Reads up to the second `%`.
fn read_categories<'a>(
    source: &str,
    lines: &mut impl Iterator<Item = (usize, &'a str)>,
) -> Result<HashMap<u64, &'a str>> {
    if !matches!(lines.next(), Some((_, "%"))) {
        bail!(
            "{source} does not start with a line '%', as a .dic does; an encrypted one cannot be read"
        );
    }
    let mut categories = HashMap::default();
    for (number, line) in lines {
        if line == "%" {
            return Ok(categories);
        }
        let parts = line.split_once(char::is_whitespace);
        let Some((Ok(id), name)) = parts.map(|(id, name)| (id.parse(), name.trim())) else {
            bail!("{source}, line {number}: expected a category's number and name, or '%'");
        };
        // LIWC2015 writes `31 posemo (Positive Emotions)`.
        let name = name.split_once(" (").map_or(name, |(name, _)| name.trim());
        if let Some(other) = categories.insert(id, name).filter(|&other| other != name) {
            bail!("{source}, line {number}: the number {id} already belongs to '{other}'");
        }
    }
    bail!("{source} has no second line '%' to end its categories")
}

pub fn read_dicx(rows: &Rows) -> Result<Entries> {
    let term = rows.require_column(TERM)?;
    let categories = rows.list_other_columns(&[Some(term)]);
    let mut entries = Entries::new(LexiconKind::Dictionary);
    for row in rows.iter() {
        let Some(term) = row.get(term) else {
            entries.omissions.add_omission("rows with no term", row);
            continue;
        };
        if !entries.can_match(term, row) {
            continue;
        }
        for &column in &categories {
            let name = &rows.columns[column];
            read_weight(row, column, name)?
                .inspect(|&weight| entries.add_entry(term, name, weight));
        }
    }
    Ok(entries)
}

impl Entries {
    /// Reports a term that uses more of LIWC's syntax than phrases and a last `*`.
    fn can_match(&mut self, term: &str, location: impl Display) -> bool {
        let has_context = term.contains(' ') && term.contains('(') && term.contains(')');
        let has_inner_wildcard =
            term.trim_end_matches('*').contains('*') && term.contains(char::is_alphabetic);
        if has_context {
            self.omissions
                .add_omission(&format!("'{term}', which depends on its context"), location);
        } else if has_inner_wildcard {
            self.omissions
                .add_omission(&format!("'{term}', whose wildcard is not at its end"), location);
        }
        !has_context && !has_inner_wildcard
    }
}
