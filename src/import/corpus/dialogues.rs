//! A table with a row for each dialogue.

use foldhash::HashMap;

use super::builder::CorpusBuilder;
use super::columns::{ColumnMapping, DIALOGUE, TOPIC};
use crate::error::{Result, bail};
use crate::import::spelling::report_similar_categories;
use crate::import::table::{Rows, is_missing};
use crate::progress::note;
use crate::store::simulation::RESERVED_META_KEYS;

/// Goes before the name of a column that colloq itself uses as a key of `dialogues.meta`.
pub const COLLISION_PREFIX: &str = "imported_";

pub fn describe_dialogues(
    builder: &mut CorpusBuilder,
    rows: &Rows,
    mapping: &ColumnMapping,
) -> Result<()> {
    let id_column = mapping
        .require_column(rows, DIALOGUE)
        .or_else(|error| rows.find_column(&["id"]).ok_or(error))?;
    let fields = [
        mapping.find_column(rows, TOPIC),
        rows.find_column(&["goal"]),
        rows.find_column(&["facts"]),
    ];
    let other_columns = rows.list_other_columns(&[&fields[..], &[Some(id_column)]].concat());
    let is_reserved = |key: &str| RESERVED_META_KEYS.contains(&key);
    for key in rows.columns.iter().filter(|key| is_reserved(key)) {
        note(format!(
            "The column '{key}' is stored in meta as '{COLLISION_PREFIX}{key}', because colloq uses that key."
        ));
    }
    report_similar_categories(rows, other_columns.iter().copied().chain(fields[0]));
    let mut first_rows = HashMap::default();
    for row in rows.iter() {
        let id = row.require_text(id_column)?;
        let Some(index) = builder.find_dialogue_index(id) else {
            builder.omissions.add_omission("dialogues that have no turn", row);
            continue;
        };
        let first_row = *first_rows.entry(index).or_insert(row);
        if (0..rows.columns.len()).any(|column| row.get(column) != first_row.get(column)) {
            return Err(
                row.create_error(format!("the dialogue '{id}' has other values in {first_row}"))
            );
        }
        let dialogue = &mut builder.dialogues[index];
        let values = [&mut dialogue.topic, &mut dialogue.goal, &mut dialogue.facts];
        for (value, column) in values.into_iter().zip(fields) {
            let given = row.get(column).filter(|text| !is_missing(text));
            *value = given.map(String::from).or(value.take());
        }
        for (key, value) in row.build_meta(&other_columns) {
            let prefix = if is_reserved(&key) { COLLISION_PREFIX } else { "" };
            dialogue.set_meta(&format!("{prefix}{key}"), value);
        }
    }
    match (rows.iter().next(), builder.dialogues.first()) {
        (Some(row), Some(dialogue)) if first_rows.is_empty() => Err(row.create_error(format!(
            "no dialogue in this table has a turn; the turns have dialogue ids such as '{}'",
            dialogue.id
        ))),
        (None, _) => bail!("{} has a header but no rows of dialogues", rows.source),
        _ => Ok(()),
    }
}
