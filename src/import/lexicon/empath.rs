//! Empath (Fast et al. 2016): a line is a category, then its terms.

use super::columns::TERM;
use super::entries::Entries;
use crate::import::enumerate_nonblank_lines;
use crate::import::table::is_same_name;
use crate::text::lexicon::LexiconKind;

/// Lines of words and tabs, with no header and no weights.
pub fn matches_format(text: &str) -> bool {
    let rows: Vec<Vec<_>> = enumerate_nonblank_lines(text)
        .take(10)
        .map(|(_, line)| line.trim().split('\t').collect())
        .collect();
    let is_header = |row: &Vec<&str>| TERM.iter().any(|name| is_same_name(name, row[0]));
    let has_weight = |row: &Vec<&str>| row.iter().any(|cell| cell.parse::<f64>().is_ok());
    rows.iter().any(|row| row.len() > 2)
        && !rows.iter().any(is_header)
        && rows.iter().filter(|row| has_weight(row)).count() * 2 < rows.len()
}

pub fn read_entries(text: &str) -> Entries {
    let mut entries = Entries::new(LexiconKind::Dictionary);
    for (_, line) in enumerate_nonblank_lines(text) {
        let mut cells = line.split('\t').map(str::trim).filter(|cell| !cell.is_empty());
        let category = cells.next().unwrap_or_default();
        cells.for_each(|term| entries.add_entry(&term.replace('_', " "), category, 1.0));
    }
    entries
}
