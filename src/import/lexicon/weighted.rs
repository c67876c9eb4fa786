//! A table of terms, with their categories, their weights or both.

use foldhash::HashMap;

use super::columns::{CategoryNames, Layout, find_layout, read_weight};
use super::entries::Entries;
use crate::error::Result;
use crate::import::table::{Row, Rows};
use crate::text::lexicon::{INTERCEPT, LexiconKind, Term};
use crate::text::tokenizer::fold_text;

pub fn read_entries(rows: &Rows, names: &CategoryNames) -> Result<Entries> {
    let (term_column, layout) = find_layout(rows, names)?;
    let mut entries = Entries::new(LexiconKind::Weighted);
    let (mut term_indices, mut has_weights) = (HashMap::default(), false);
    for (row_number, row) in (1..).zip(rows.iter()) {
        let Some(term) = row.get(term_column) else {
            entries.omissions.add_omission("rows with no term", row);
            continue;
        };
        let weights = read_weights(row, rows, &layout)?;
        if row_number == rows.iter().len() && is_total(term, &weights, &entries.terms) {
            entries.omissions.add_omission("rows of totals", row);
            continue;
        } else if weights.is_empty() {
            entries.omissions.add_omission("terms with no weight", row);
        }
        for (category, weight) in weights {
            has_weights |= weight != 1.0 && weight != 0.0;
            match *term_indices.entry((fold_text(term), category)).or_insert(entries.terms.len()) {
                new if new == entries.terms.len() => entries.add_entry(term, category, weight),
                earlier if entries.terms[earlier].weight == weight => {}
                earlier => {
                    entries.omissions.add_omission(
                        "weights that a later row replaces",
                        format_args!("'{term}' in {row}"),
                    );
                    entries.terms[earlier].weight = weight;
                }
            }
        }
    }
    // A list of words can mean nothing else by `happ*`. It may censor a word as `f***`.
    let is_stem = |term: &str| {
        term.strip_suffix('*')
            .is_some_and(|stem| stem.ends_with(|c: char| c.is_alphanumeric() || "'-".contains(c)))
    };
    let has_weight_column = rows.find_column(&["weight"]).is_some();
    if !has_weights && !has_weight_column && entries.terms.iter().any(|row| is_stem(&row.term)) {
        entries.kind = LexiconKind::Dictionary;
    }
    // An intercept shows a fitted model, and numbered categories a topic model.
    entries.is_tokenized = entries.terms.iter().any(|row| row.term == INTERCEPT)
        || entries.terms.iter().all(|row| row.category.parse::<u32>().is_ok());
    Ok(entries)
}

/// Whether a last row is a spreadsheet's sum of the `earlier` ones.
fn is_total(term: &str, weights: &[(&str, f64)], earlier: &[Term]) -> bool {
    let is_sum = |&(category, total): &(&str, f64)| {
        let sum: f64 =
            earlier.iter().filter(|row| row.category == category).map(|row| row.weight).sum();
        (sum - total).abs() < 0.01
    };
    matches!(term, "Total" | "TOTAL" | "Sum") && earlier.len() > 1 && weights.iter().all(is_sum)
}

/// The categories of a row's term, each with its weight.
fn read_weights<'a>(row: Row<'a>, rows: &Rows, layout: &'a Layout) -> Result<Vec<(&'a str, f64)>> {
    let read = |category, column: Option<usize>| {
        let weight =
            column.map_or(Ok(Some(1.0)), |column| read_weight(row, column, &rows.columns[column]));
        weight.map(|weight| weight.map(|weight| (category, weight))).transpose()
    };
    match layout {
        Layout::Long { category, weight } => {
            read(row.require_text(*category)?, *weight).into_iter().collect()
        }
        Layout::Wide(columns) => {
            columns.iter().filter_map(|(name, column)| read(name.as_str(), *column)).collect()
        }
    }
}
