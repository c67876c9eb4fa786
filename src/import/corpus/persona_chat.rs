//! Synthetic-Persona-Chat (Jandaghi et al. 2023): two personas and a whole transcript in each row.

use regex::Regex;

use super::builder::{CorpusBuilder, TurnInput, build_local_speaker_id};
use super::convai2::build_persona_answers;
use crate::error::Result;
use crate::import::enumerate_nonblank_lines;
use crate::import::table::Rows;

const TRANSCRIPT: &[&str] = &["Best Generated Conversation"];

pub fn matches_format(rows: &Rows) -> bool {
    rows.find_column(TRANSCRIPT).is_some()
}

pub fn add_dialogues(builder: &mut CorpusBuilder, rows: &Rows) -> Result<()> {
    let transcript = rows.require_column(TRANSCRIPT)?;
    builder.is_simulated = true;
    // Some transcripts are in Markdown: `*User 1:* Hi` and `* User 1: Hi *`.
    let labelled = Regex::new(r"(?i)^[*\s]*user ?(\d+)\**:(?:\*+\s)?(.*?)(?: \*)?$")
        .expect("the pattern is valid");
    for (number, row) in (1..).zip(rows.iter()) {
        let id = format!("{number}");
        let speaker = |user: &str| build_local_speaker_id(&id, &format!("user{user}"));
        let mut turns: Vec<(String, String)> = Vec::new();
        for (_, line) in enumerate_nonblank_lines(row.get_text(transcript)) {
            let line = line.trim();
            match (labelled.captures(line), turns.last_mut()) {
                (Some(parts), _) => turns.push((speaker(&parts[1]), parts[2].trim().to_owned())),
                (None, Some((_, text))) if !is_stage_direction(line) => text.extend(["\n", line]),
                _ => builder.omissions.add_omission("lines that nobody speaks", row),
            }
        }
        for (speaker, text) in &turns {
            builder.add_turn(
                &id,
                TurnInput { speaker, text: text.trim(), ..TurnInput::default() },
                row,
            );
        }
        if turns.is_empty() {
            builder.omissions.add_omission("dialogues with no speech", row);
        }
        for user in ["1", "2"] {
            let persona =
                row.get(rows.find_column(&[&format!("user {user} personas")])).unwrap_or_default();
            let sentences =
                enumerate_nonblank_lines(persona).map(|(_, sentence)| sentence.trim().to_owned());
            builder.describe_participant(
                &id,
                &speaker(user),
                build_persona_answers(sentences.collect()),
                row,
            );
        }
    }
    Ok(())
}

fn is_stage_direction(line: &str) -> bool {
    line.starts_with(['[', '(', '*']) && line.ends_with([']', ')', '*'])
}
