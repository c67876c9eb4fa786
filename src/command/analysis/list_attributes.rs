use std::collections::BTreeMap;

use super::study_options::CORPUS;
use crate::analysis::attributes::{
    Attribute, AttributeType, Source, collect_attributes, format_values,
};
use crate::analysis::population::Population;
use crate::command::{Call, Command};
use crate::error::Result;
use crate::export::value::format_rounded;
use crate::stats::summary::{compute_quantile, to_sorted};
use crate::store::table::{Table, row};

pub const COMMAND: Command = Command {
    name: "list_attributes",
    summary: "Each survey and dialogue column of a corpus, with its type, its values, and the number of rows that lack one.",
    parameters: &[CORPUS],
    example: "CALL list_attributes('sample')",
    run: run_list_attributes,
};

fn run_list_attributes(call: &Call) -> Result<Table> {
    let population = Population::from_store(call.store, &call.get::<String>("corpus")?, None)?;
    let rows = collect_attributes(&population).into_iter().map(|attribute| {
        let (source, row_count) = match attribute.source {
            Source::Participants => ("participants", population.participations.len()),
            Source::Dialogues => ("dialogues", population.dialogues.len()),
        };
        let count = attribute.list_values().count();
        let (value_type, summary) = match attribute.value_type {
            _ if count == 0 => (None, None),
            AttributeType::Number => (Some("number"), summarize_numbers(&attribute)),
            AttributeType::Category => (Some("category"), Some(list_categories(&attribute))),
        };
        row![attribute.name, source, value_type, count, row_count - count, summary]
    });
    Ok(Table::new(&["attribute", "source", "type", "n", "missing", "summary"], rows))
}

fn summarize_numbers(attribute: &Attribute) -> Option<String> {
    let sorted = to_sorted(&Vec::from_iter(attribute.list_values().flat_map(str::parse)));
    let format_quantile = |probability| {
        compute_quantile(&sorted, probability)
            .map(|x| format_rounded(x).trim_end_matches(".0").to_owned())
    };
    let [minimum, median, maximum] = [0.0, 0.5, 1.0].map(format_quantile);
    Some(format!("{} to {}, median {}", minimum?, maximum?, median?))
}

/// The most frequent first.
fn list_categories(attribute: &Attribute) -> String {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    attribute.list_values().for_each(|value| *counts.entry(value).or_default() += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    format_values(counts.into_iter().map(|(value, _)| value))
}
