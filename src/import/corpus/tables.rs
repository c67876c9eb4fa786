//! A table with a row for each turn.

use super::attributes::AttributeColumns;
use super::builder::{CorpusBuilder, TurnInput};
use super::chat;
use super::columns::{DIALOGUE, END, POSITION, ROLE, SPEAKER, START, TEXT};
use super::request::{ImportRequest, Source};
use super::times::{TableTimes, TimeColumn, contains_dates};
use super::transcript::UNKNOWN_SPEAKER;
use crate::error::Result;
use crate::import::table::{Row, Rows};
use crate::progress::note;

/// What orders the turns of a dialogue.
enum SortKey {
    RowOrder,
    Numbers(usize),
    /// For each row.
    Times(Vec<Option<f64>>),
}

pub fn read_corpus(rows: &Rows, source: Source, request: &ImportRequest) -> Result<CorpusBuilder> {
    let mut builder = CorpusBuilder::default();
    let mapping = &request.mapping;
    let (text, role) = (mapping.require_column(rows, TEXT)?, mapping.find_column(rows, ROLE));
    let times = TableTimes::from_rows(rows, text, mapping, request.date_order)?;
    let sort_key = find_sort_key(rows, text, request)?;
    let position = if let SortKey::Numbers(column) = sort_key { Some(column) } else { None };
    let mut used = vec![
        Some(text),
        role,
        position,
        rows.find_column(&START[..1]),
        rows.find_column(&END[..1]),
    ];
    let count_unread =
        |used: &[Option<usize>]| rows.list_other_columns(&[used, &times.columns].concat()).len();
    let speaker = match mapping.require_column(rows, SPEAKER) {
        // A speech recognizer's output without diarization.
        Err(_) if role.is_none() && times.is_one_recording() && count_unread(&used) == 0 => None,
        found => Some(found.or_else(|error| role.ok_or(error))?),
    };
    used.push(speaker);
    let dialogue = match mapping.require_column(rows, DIALOGUE) {
        Err(_)
            if source.is_in_directory || count_unread(&used) == 0 || times.is_one_recording() =>
        {
            None
        }
        found => Some(found?),
    };
    let attributes = AttributeColumns::from_mapping(rows, mapping)
        .retain_constant_columns(rows, dialogue, speaker);
    let has_attributes = attributes.list_columns().iter().any(Option::is_some);
    used.extend(attributes.list_columns().into_iter().chain([dialogue]));
    let others = rows.list_other_columns(&used);
    // Outside a chat log, `system` is a speaker like any other.
    let is_chat = role.is_some()
        && rows.iter().any(|row| {
            row.get(role).is_some_and(|role| role.eq_ignore_ascii_case(chat::ASSISTANT))
        });
    let default_id = if source.is_in_directory { source.id } else { "1" };
    let mut keys: Vec<Vec<f64>> = Vec::new();
    for (row_index, row) in rows.iter().enumerate() {
        let lowered = row.get(role).filter(|_| is_chat).map(str::to_lowercase);
        let role = lowered.as_deref().or(row.get(role));
        if row.get(text).is_none() {
            builder.omissions.add_omission("turns with no text", row);
            continue;
        } else if is_chat && !role.is_none_or(chat::is_speech) {
            builder.omissions.add_omission(chat::NOT_SPEECH, row);
            continue;
        }
        let id = dialogue.map_or(Ok(default_id), |column| row.require_text(column))?;
        let speaker = speaker.map_or(Ok(UNKNOWN_SPEAKER), |column| row.require_text(column))?;
        let turn = TurnInput {
            speaker,
            role,
            text: row.get_text(text),
            meta: row.build_meta(&others),
            times: times.get_turn_times(row_index),
        };
        let is_assistant = is_chat && role == Some(chat::ASSISTANT);
        let index = match is_assistant
            .then(|| chat::remove_reasoning(turn.text, &mut builder.omissions, row))
            .flatten()
        {
            Some(answer) => builder.add_turn(id, TurnInput { text: &answer, ..turn }, row),
            None => Some(builder.add_cell(id, turn, row, text)),
        };
        let Some(index) = index else { continue };
        if index == keys.len() {
            keys.last_mut().map(Vec::shrink_to_fit);
            keys.push(Vec::new());
        }
        keys[index].extend(match &sort_key {
            SortKey::Times(values) => values[row_index],
            _ => row.get_number(position)?,
        });
        if has_attributes {
            attributes.apply_to_participant(row, &[], &mut builder, index, speaker);
        }
    }
    sort_turns(&mut builder, keys);
    if let (true, Some(column)) = (times.is_unix, times.columns[0]) {
        builder.make_times_relative();
        let is_chronological = builder.turns.iter().all(|turns| {
            turns.iter().filter_map(|turn| turn.get_times().start_seconds).is_sorted()
        });
        if !is_chronological && matches!(sort_key, SortKey::RowOrder) {
            let name = &rows.columns[column];
            note(format!(
                "Turns keep the order of their rows, which is not that of '{name}'; position => '{name}' sorts them by it."
            ));
        }
    }
    Ok(builder)
}

fn sort_turns(builder: &mut CorpusBuilder, keys: Vec<Vec<f64>>) {
    for (turns, keys) in builder.turns.iter_mut().zip(keys).filter(|(_, keys)| !keys.is_sorted()) {
        let mut keyed: Vec<_> = keys.into_iter().zip(turns.drain(..)).collect();
        keyed.sort_by(|a, b| a.0.total_cmp(&b.0));
        turns.extend(keyed.into_iter().map(|(_, turn)| turn));
    }
}

/// The column `position`, if it has a number or a date for each turn.
fn find_sort_key(rows: &Rows, text: usize, request: &ImportRequest) -> Result<SortKey> {
    let Some(column) = request.mapping.find_column(rows, POSITION) else {
        return Ok(SortKey::RowOrder);
    };
    let require = |row: Row, key: Option<f64>| {
        key.map(drop).ok_or_else(|| row.create_error("the turn has no position"))
    };
    let mut turns = rows.iter().enumerate().filter(|(_, row)| row.get(text).is_some());
    let sort_key = if contains_dates(rows, column) {
        TimeColumn::from_column(rows, column, request.date_order).and_then(
            |TimeColumn { values, .. }| {
                turns
                    .try_for_each(|(index, row)| require(row, values[index]))
                    .map(|()| SortKey::Times(values))
            },
        )
    } else {
        turns
            .try_for_each(|(_, row)| require(row, row.get_number(column)?))
            .map(|()| SortKey::Numbers(column))
    };
    match sort_key {
        Err(error) if !request.mapping.has_field(POSITION) => {
            note(format!("Turns keep the order of their rows, because of {error}"));
            Ok(SortKey::RowOrder)
        }
        sort_key => sort_key,
    }
}
