//! CaSiNo (Chawla et al. 2021): campsite negotiations.

use serde_json::Value;

use super::builder::{CorpusBuilder, TurnInput, build_local_speaker_id};
use super::survey::SurveyAnswers;
use crate::error::Result;
use crate::import::table::Rows;

const MOVES: [&str; 4] = ["Submit-Deal", "Accept-Deal", "Reject-Deal", "Walk-Away"];
/// Spread evenly over the scale of affect.
const SATISFACTION: [(&str, u8); 5] = [
    ("Extremely dissatisfied", 1),
    ("Slightly dissatisfied", 3),
    ("Undecided", 5),
    ("Slightly satisfied", 7),
    ("Extremely satisfied", 9),
];

pub fn matches_format(rows: &Rows) -> bool {
    rows.find_column(&["chat_logs"]).is_some()
}

pub fn add_dialogues(builder: &mut CorpusBuilder, rows: &Rows) -> Result<()> {
    let (id, log) = (rows.require_column(&["dialogue_id"])?, rows.require_column(&["chat_logs"])?);
    let people = rows.require_column(&["participant_info"])?;
    for row in rows.iter() {
        let (id, log) = (row.require_text(id)?, row.get_nested_json(log).unwrap_or_default());
        for entry in log.as_array().into_iter().flatten() {
            let (Some(label), Some(text)) = (entry["id"].as_str(), entry["text"].as_str()) else {
                return Err(
                    row.create_error("each entry of 'chat_logs' needs an 'id' and a 'text'")
                );
            };
            if MOVES.contains(&text) {
                builder.omissions.add_omission(
                    "moves such as Submit-Deal, which are not speech",
                    format_args!("dialogue {id}"),
                );
            } else {
                let speaker = &build_local_speaker_id(id, label);
                builder.add_turn(id, TurnInput { speaker, text, ..TurnInput::default() }, row);
            }
        }
        let people = row.get_nested_json(people).unwrap_or_default();
        for (label, participant_info) in people.as_object().into_iter().flatten() {
            builder.describe_participant(
                id,
                &build_local_speaker_id(id, label),
                read_answers(participant_info),
                format_args!("dialogue {id}"),
            );
        }
    }
    Ok(())
}

fn read_answers(participant_info: &Value) -> SurveyAnswers {
    let level = SATISFACTION
        .iter()
        .find(|(words, _)| participant_info["outcomes"]["satisfaction"] == *words);
    let answers =
        SurveyAnswers::from_fields(participant_info.as_object().cloned().unwrap_or_default());
    SurveyAnswers { affect: level.map(|&(_, affect)| affect).into(), ..answers }
}
