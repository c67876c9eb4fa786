//! The JSON of Whisper, WhisperX, whisper.cpp and the Transformers pipeline: a list of segments.

use serde_json::Value;

use super::speakers::UNKNOWN_SPEAKER;
use crate::error::Result;
use crate::import::corpus::builder::{CorpusBuilder, TurnInput};
use crate::import::corpus::meta::build_meta;
use crate::import::corpus::request::Source;
use crate::import::json::convert_to_text;
use crate::import::table::Rows;
use crate::store::corpus::TurnTimes;

/// Keys of a segment that are read, or that repeat its text.
const READ_KEYS: [&str; 9] =
    ["text", "speaker", "start", "end", "timestamp", "timestamps", "offsets", "tokens", "words"];

pub fn find_segments_column(rows: &Rows) -> Option<usize> {
    let holds_segments = |&column: &usize| {
        let segments = rows.iter().next().and_then(|row| row.get_nested_json(column));
        segments.is_some_and(|list| {
            list == Value::Array(Vec::new()) || read_times(&list[0]).start_seconds.is_some()
        })
    };
    ["segments", "transcription", "chunks"]
        .iter()
        .filter_map(|name| rows.find_column(&[name]))
        .find(holds_segments)
}

fn read_times(segment: &Value) -> TurnTimes {
    let read = |key: &str, index: usize, offset_key: &str| {
        let milliseconds = segment["offsets"][offset_key].as_f64();
        segment[key]
            .as_f64()
            .or(segment["timestamp"][index].as_f64())
            .or(milliseconds.map(|value| value / 1e3))
    };
    TurnTimes { start_seconds: read("start", 0, "from"), end_seconds: read("end", 1, "to") }
}

/// Each row is a recording.
pub fn add_segments(
    builder: &mut CorpusBuilder,
    rows: &Rows,
    segments: usize,
    source: Source,
) -> Result<()> {
    let others = rows.list_other_columns(&[
        Some(segments),
        rows.find_column(&["text"]),
        rows.find_column(&["word_segments"]),
        rows.find_column(&["words"]),
    ]);
    for (number, row) in (1..).zip(rows.iter()) {
        let id = if rows.iter().len() == 1 {
            source.id.to_owned()
        } else {
            format!("{}/{number}", source.id)
        };
        let Some(Value::Array(list)) = row.get_nested_json(segments) else {
            return Err(row.create_error(format!("'{}' must be a list", rows.columns[segments])));
        };
        for (number, segment) in (1..).zip(&list) {
            let (Some(fields), Some(text)) = (segment.as_object(), segment["text"].as_str()) else {
                return Err(row.create_error(format!("segment {number} has no 'text'")));
            };
            let speaker =
                convert_to_text(&segment["speaker"]).filter(|speaker| !speaker.trim().is_empty());
            let meta = fields.iter().filter(|(key, _)| !READ_KEYS.contains(&key.as_str()));
            let meta = meta.map(|(key, value)| (key.clone(), value.clone())).collect();
            let speaker = speaker.as_deref().unwrap_or(UNKNOWN_SPEAKER);
            let turn = TurnInput {
                speaker,
                role: None,
                text: text.trim(),
                meta,
                times: read_times(segment),
            };
            builder.add_turn(&id, turn, format_args!("{}, segment {number}", rows.source));
        }
        match builder.get_dialogue_mut(&id) {
            Some(dialogue) => dialogue.meta = build_meta(row.build_meta(&others)),
            None => builder.omissions.add_omission("dialogues with no speech", row),
        }
    }
    Ok(())
}
