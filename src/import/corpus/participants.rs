//! A table with a row for each participant.

use foldhash::HashMap;

use super::attributes::AttributeColumns;
use super::builder::CorpusBuilder;
use super::columns::{ColumnMapping, DIALOGUE, SPEAKER};
use crate::error::Result;
use crate::import::spelling::{normalize_id, report_similar_categories};
use crate::import::table::Rows;

/// A row with no dialogue describes that person in all of theirs. Returns whether any row
/// describes someone who has a turn.
pub fn add_participants(
    builder: &mut CorpusBuilder,
    rows: &Rows,
    mapping: &ColumnMapping,
) -> Result<bool> {
    let dialogue = mapping.find_column(rows, DIALOGUE);
    let speaker = mapping
        .require_column(rows, SPEAKER)
        .or_else(|error| rows.find_column(&["id", "role"]).ok_or(error))?;
    let attributes = AttributeColumns::from_mapping(rows, mapping);
    let others = rows
        .list_other_columns(&[&[dialogue, Some(speaker)], &attributes.list_columns()[..]].concat());
    report_similar_categories(rows, others.iter().copied());
    let (mut seen, mut dialogues_of) = (HashMap::default(), None);
    for row in rows.iter() {
        let (id, person) = (row.get(dialogue), row.get(speaker).unwrap_or_default());
        let found = match id {
            Some(id) => Vec::from_iter(
                builder
                    .find_dialogue_index(id)
                    .filter(|&index| builder.find_speaker_index(index, person).is_some()),
            ),
            None => (dialogues_of
                .get_or_insert_with(|| index_dialogues_by_speaker(builder))
                .get(&*normalize_id(person)))
            .cloned()
            .unwrap_or_default(),
        };
        if found.is_empty() {
            builder.omissions.add_omission("participants who have no turn", row);
        } else if let Some(earlier) = seen.insert((id.map(normalize_id), normalize_id(person)), row)
        {
            if (0..rows.columns.len()).any(|index| row.get(index) != earlier.get(index)) {
                let advice = if id.is_none() { "; name the column of dialogues" } else { "" };
                return Err(
                    row.create_error(format!("'{person}' has other answers in {earlier}{advice}"))
                );
            }
        } else {
            found.into_iter().for_each(|index| {
                attributes.apply_to_participant(row, &others, builder, index, person)
            });
        }
    }
    Ok(!seen.is_empty())
}

fn index_dialogues_by_speaker(builder: &CorpusBuilder) -> HashMap<String, Vec<usize>> {
    let mut dialogues_of: HashMap<_, Vec<_>> = HashMap::default();
    for (index, dialogue) in builder.dialogues.iter().enumerate() {
        for person in &dialogue.participants {
            dialogues_of.entry(normalize_id(&person.speaker).into_owned()).or_default().push(index);
        }
    }
    dialogues_of
}
