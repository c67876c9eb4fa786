//! Pairwise rating by people: a blind sheet, and reading it back.

use std::collections::BTreeSet;

use rand::seq::SliceRandom;
use rusqlite::types::Value;

use super::pairwise::find_counterparts;
use super::{EvaluatedCorpus, transcript};
use crate::error::{Result, bail};
use crate::import::table::Rows;
use crate::progress::note;
use crate::stats::create_rng;
use crate::store::Store;
use crate::store::evaluation::{Preference, Rubric};
use crate::store::job::compute_fingerprint;
use crate::store::ratings::{PEOPLE, RatingItem};
use crate::store::table::{Table, row};

/// A sheet of at most `count` pairs, in which each corpus comes first equally often. Its key is
/// saved in the database, and nothing in the sheet tells the corpora apart.
pub fn create_sheet(
    store: &Store,
    subjects: &[EvaluatedCorpus; 2],
    rubrics: &[Rubric],
    count: usize,
    seed: u64,
) -> Result<Table> {
    subjects.iter().try_for_each(|subject| store.reattach_ratings(&subject.name))?;
    let mut pairs = find_counterparts(subjects)?;
    let mut rng = create_rng(seed, "rating sheet");
    pairs.shuffle(&mut rng);
    pairs.truncate(count);
    let mut orders: Vec<_> = (0..pairs.len()).map(|index| index % 2 == 0).collect();
    orders.shuffle(&mut rng);

    let format_heading = |Rubric { name, question, best, .. }: &Rubric| {
        format!("{name}: A, B or tie? {question} Choose the one nearer to: {best}")
    };
    let questions: Vec<_> = rubrics.iter().map(format_heading).collect();
    let columns = ["item", "conversation_a", "conversation_b"];
    let columns: Vec<_> = columns.into_iter().chain(questions.iter().map(String::as_str)).collect();
    let mut table = Table::new(&columns, []);
    for (pair, is_first) in pairs.into_iter().zip(orders) {
        let [a, b] = [!is_first, is_first]
            .map(|index| transcript::format_plain_transcript(pair[usize::from(index)]));
        let [corpus, against] = subjects.each_ref().map(|subject| subject.name.clone());
        let dialogue = pair[0].id.clone();
        // The letter keeps a spreadsheet from reading it as a number.
        let id = format!("r{}", compute_fingerprint([&corpus, &against, &dialogue, &a, &b]));
        let id = store.save_rating_item(id, &RatingItem { corpus, against, dialogue, is_first })?;
        let mut row = row![id, a, b];
        row.resize(columns.len(), Value::Null);
        table.rows.push(row);
    }
    Ok(table)
}

/// Saves a filled sheet and returns the win rates. The rater is that of the column `rater`, or else
/// `rater`, or else `path`. Two people may use one path, so it never overwrites an earlier answer.
pub fn import_sheet(store: &Store, rows: &Rows, rater: Option<&str>, path: &str) -> Result<Table> {
    let (item, raters) = (rows.require_column(&["item"])?, rows.find_column(&["rater"]));
    let rubrics = store.load_all_rubrics()?;
    let fixed_columns = [
        Some(item),
        raters,
        rows.find_column(&["conversation_a"]),
        rows.find_column(&["conversation_b"]),
    ];
    let mut rubric_columns = Vec::new();
    for column in rows.list_other_columns(&fixed_columns) {
        let name = rows.columns[column].split(':').next().unwrap_or_default();
        match rubrics.iter().find(|rubric| rubric.has_name(name)) {
            Some(rubric) => rubric_columns.push((column, rubric.name.as_str())),
            None => note(format!("The column '{name}' is not a rubric; left out.")),
        }
    }
    let (mut corpus_pairs, mut seen) = (BTreeSet::new(), BTreeSet::new());
    for row in rows.iter() {
        let named_rater = row.get(raters).or(rater);
        let (id, rater) = (row.require_text(item)?, named_rater.unwrap_or(path));
        let Some(RatingItem { corpus, against, dialogue, is_first }) =
            &store.find_rating_item(id)?
        else {
            return Err(row.create_error(format!(
                "no sheet of the corpora in this database has the item '{id}'"
            )));
        };
        if !seen.insert((id, rater)) {
            return Err(
                row.create_error(format!("the item '{id}' comes twice; add a column 'rater'"))
            );
        }
        for &(column, rubric) in &rubric_columns {
            let Some(answer) = row.get(column) else { continue };
            let outcome = Some(match answer.to_lowercase().trim_start_matches("conversation ") {
                "a" => f64::from(*is_first),
                "b" => f64::from(!is_first),
                "tie" | "=" | "same" | "equal" | "draw" | "both" | "neither" => 0.5,
                _ => {
                    return Err(
                        row.create_error(format!("{rubric} must be A, B or tie, not '{answer}'"))
                    );
                }
            });
            let preference =
                Preference { corpus, against, dialogue, rubric, judge: PEOPLE, rater, outcome };
            if named_rater.is_none() && store.has_conflicting_preference(&preference)? {
                return Err(row.create_error(format!(
                    "an earlier sheet with this path has another answer for {rubric}. If this is another person's, add rater => 'their name'; to correct the earlier one, add rater => '{path}'"
                )));
            }
            store.save_preference(&preference)?;
            corpus_pairs.insert([corpus.clone(), against.clone()]);
        }
    }
    if corpus_pairs.is_empty() {
        bail!("{} has no ratings; fill its columns with A, B or tie", rows.source);
    }
    let corpus_pairs: Vec<_> =
        corpus_pairs.iter().map(|pair| pair.each_ref().map(String::as_str)).collect();
    store.load_win_rates(
        PEOPLE,
        &corpus_pairs,
        &rubric_columns.iter().map(|&(_, rubric)| rubric).collect::<Vec<_>>(),
    )
}
