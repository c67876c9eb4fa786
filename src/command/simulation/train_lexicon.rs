use rusqlite::types::Value;

use crate::command::arguments::FromArgument;
use crate::command::{Call, Command, Parameter};
use crate::error::{Result, bail, invalid};
use crate::export::value::to_text;
use crate::progress::note;
use crate::scoring::people::enumerate_keys;
use crate::store::job::Origin;
use crate::store::table::{Table, row};
use crate::text::Tokens;
use crate::text::lexicon::LexiconKind;
use crate::text::train::{Example, RidgeTrainer};

pub const COMMAND: Command = Command {
    name: "train_lexicon",
    summary: "Fits a weighted lexicon to labelled texts by ridge regression, and reports its cross-validated correlation.",
    parameters: &[
        Parameter::new_required("name", "The new lexicon."),
        Parameter::new_required(
            "source",
            "A (SELECT text, label, group_id ...) with a number as the label. Rows of one group_id, such as a speaker, share a fold; that column is optional. Rows with a NULL are skipped.",
        ),
        Parameter::new_optional("category", "The lexicon's one category; by default its name."),
        Parameter::new_optional(
            "penalty",
            "The ridge penalty; by default the best in five-fold cross-validation.",
        ),
        Parameter::with_default("longest_phrase", "1", "The most tokens in a term."),
        Parameter::with_default("min_count", "2", "The fewest texts that a term must occur in."),
        Parameter::REPLACE,
    ],
    example: "CALL train_lexicon('asking', (SELECT text, text LIKE '%?' FROM utterances))",
    run: run_train_lexicon,
};

/// Without a `group_id`, rows with equal labels share a fold if no label has more than this
/// fraction of the rows.
const MAX_LABEL_SHARE: f64 = 0.1;

fn read_examples(call: &Call) -> Result<Vec<Example>> {
    let source = call.arguments.get_rows("source")?;
    let Some(source) = source.filter(|table| (2..=3).contains(&table.columns.len())) else {
        bail!(
            "'source' must be a query of two or three columns, (SELECT text, label, group_id FROM ...); COPY a file into a table first"
        );
    };
    let mut rows = Vec::new();
    for (number, row) in (1..).zip(&source.rows).filter(|(_, row)| !row.contains(&Value::Null)) {
        let example = String::from_value(&row[0]).zip(f64::from_value(&row[1]));
        let (text, label) = example
            .ok_or_else(|| invalid!("row {number} of 'source' is not a text and then a number"))?;
        rows.push((Tokens::new(&text), label, row.get(2)));
    }
    rows.retain(|(tokens, ..)| tokens.len() > 0);
    if rows.len() > 1 && rows.iter().all(|row| row.1 == rows[0].1) {
        bail!("every label of 'source' is {}, so there is nothing to learn", rows[0].1);
    }
    let groups = match source.columns.get(2) {
        Some(column) => {
            enumerate_keys(rows.iter().map(|row| row.2.and_then(|id| to_text(column, id.into())))).0
        }
        None => infer_groups(rows.iter().map(|row| row.1)),
    };
    let examples = rows.into_iter().zip(groups);
    Ok(examples.map(|((tokens, label, _), group)| Example { tokens, label, group }).collect())
}

/// Texts with the same label may be one person's, whom the model would recognise in another fold.
fn infer_groups(labels: impl Iterator<Item = f64>) -> Vec<usize> {
    let (groups, group_count) = enumerate_keys(labels.map(f64::to_bits));
    let mut sizes = vec![0; group_count];
    groups.iter().for_each(|&group| sizes[group] += 1);
    let max_size = sizes.into_iter().max().unwrap_or(0);
    if max_size <= 1 || f64::from(max_size) <= MAX_LABEL_SHARE * groups.len() as f64 {
        return groups;
    }
    note(
        "Cross-validation treats the texts as independent. If a person wrote several, cross_validated_r is too high; give their id as a third column, group_id.",
    );
    (0..groups.len()).collect()
}

fn run_train_lexicon(call: &Call) -> Result<Table> {
    let name: String = call.get("name")?;
    let examples = read_examples(call)?;
    let penalty: Option<f64> = call.get("penalty")?;
    let ridge = RidgeTrainer {
        penalty: penalty.map(|_| call.arguments.get_in_range("penalty", 1e-9..=1e9)).transpose()?,
        max_phrase_length: call.arguments.get_in_range("longest_phrase", 1..=3)?,
        min_doc_freq: call.get("min_count")?,
    };
    let fit = ridge
        .fit_lexicon(&examples, &call.get::<Option<String>>("category")?.unwrap_or(name.clone()))?;
    call.store.save_lexicon(
        &name,
        LexiconKind::Weighted,
        &fit.terms,
        Origin::Computed,
        call.get("replace")?,
    )?;
    let summary = row![name, examples.len(), fit.terms.len(), fit.penalty, fit.correlation];
    Ok(Table::new(&["lexicon", "texts", "terms", "penalty", "cross_validated_r"], [summary]))
}
