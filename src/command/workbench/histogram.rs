use std::cmp::Reverse;
use std::collections::BTreeMap;

use rusqlite::types::Value;

use super::groups::{get_data, group_rows, parse_bin_count};
use crate::command::{Call, Command, Parameter};
use crate::error::Result;
use crate::export::bins::{Bins, Groups};
use crate::store::table::{Table, row};

pub const BINS: Parameter =
    Parameter::new_optional("bins", "About how many bins of numbers to make.");

pub const COMMAND: Command = Command {
    name: "histogram",
    summary: "A distribution as rows with bars, for the terminal: bins of numbers, or counts of text.",
    parameters: &[
        Parameter::new_required("data", "A (SELECT value) or a (SELECT value, group)."),
        BINS,
    ],
    example: "CALL histogram((SELECT word_count(text) FROM utterances))",
    run: run_histogram,
};

const MAX_GROUPS: usize = 20;
/// The longest bar, in characters.
const MAX_BAR_WIDTH: f64 = 24.0;

/// The values that name each bin, and each group's name and count in each bin.
type Counts = (Vec<Vec<Value>>, Vec<(String, Vec<usize>)>);

fn run_histogram(call: &Call) -> Result<Table> {
    let table = get_data(call)?;
    let is_text = table.rows.iter().any(|row| matches!(row[0], Value::Text(_)));
    let (mut columns, (keys, groups)) = if is_text {
        (vec!["value"], count_texts(&group_rows(table, 1, MAX_GROUPS, |row| Ok(row.get_text(0)))?))
    } else {
        let groups = group_rows(table, 1, MAX_GROUPS, |row| row.get_number(0))?;
        (vec!["low", "high"], count_numbers(&groups, parse_bin_count(call)?))
    };
    let group = table.columns.get(1).map(|column| column.name.as_str());
    columns.extend(group.into_iter().chain(["count", "share", "bar"]));

    let totals: Vec<usize> = groups.iter().map(|(_, counts)| counts.iter().sum()).collect();
    let cells = || {
        let bins = (0..keys.len())
            .flat_map(|bin| groups.iter().zip(&totals).map(move |group| (bin, group)));
        bins.map(|(bin, ((name, counts), &total))| {
            (bin, name, counts[bin], counts[bin] as f64 / total as f64)
        })
    };
    let largest = cells().map(|(.., share)| share).fold(0.0, f64::max);
    let rows = cells().map(|(bin, name, count, share)| {
        let name = group.map_or(Vec::new(), |_| row![name]);
        let values = row![count, (share * 1e4).round() / 1e4, format_bar(share / largest)];
        [keys[bin].clone(), name, values].concat()
    });
    Ok(Table::new(&columns, rows))
}

fn count_numbers(groups: &Groups<f64>, bin_count: Option<usize>) -> Counts {
    let bins = Bins::new(groups, bin_count);
    let keys = bins.edges.windows(2).map(|edges| row![edges[0], edges[1]]).collect();
    (keys, groups.iter().map(|(name, values)| (name.clone(), bins.count_values(values))).collect())
}

/// The most frequent first.
fn count_texts(groups: &Groups<String>) -> Counts {
    let mut counts: BTreeMap<&String, Vec<usize>> = BTreeMap::new();
    for (index, (_, texts)) in groups.iter().enumerate() {
        texts.iter().for_each(|text| {
            counts.entry(text).or_insert_with(|| vec![0; groups.len()])[index] += 1
        });
    }
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|(_, counts)| Reverse(counts.iter().sum::<usize>()));
    let of_group = |index: usize| counts.iter().map(|(_, counts)| counts[index]).collect();
    let groups =
        groups.iter().enumerate().map(|(index, (name, _))| (name.clone(), of_group(index)));
    (counts.iter().map(|&(text, _)| row![text]).collect(), groups.collect())
}

/// `length` is within 0..1. It is rounded up, so that a rare value shows.
fn format_bar(length: f64) -> String {
    let eighths = (length * MAX_BAR_WIDTH * 8.0).ceil() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}
