//! A dialogue as a judge or a rater reads it. Speakers go by role or by number, since an id could
//! give away which system spoke.

use serde_json::Value;

use super::EvaluatedCorpus;
use crate::model::{BYTES_PER_TOKEN, estimate_tokens};
use crate::store::corpus::{Dialogue, Turn};
use crate::store::scenarios::Scenario;

pub fn format_speaker(dialogue: &Dialogue, turn: &Turn) -> String {
    let number = || {
        let mut speakers: Vec<&str> = Vec::new();
        for earlier in dialogue.turns.iter().take_while(|earlier| earlier.speaker != turn.speaker) {
            if !speakers.contains(&earlier.speaker.as_str()) {
                speakers.push(&earlier.speaker);
            }
        }
        format!("speaker {}", speakers.len() + 1)
    };
    // On one line, so that a role cannot pose as a turn either.
    turn.role.as_ref().map_or_else(number, |role| role.replace(char::is_whitespace, " "))
}

/// For a person.
pub fn format_plain_transcript(dialogue: &Dialogue) -> String {
    let line =
        |turn| format!("{}: {}", format_speaker(dialogue, turn), turn.text.replace('\n', "\n    "));
    let end = dialogue.is_broken().then(|| "(The assistant failed to reply.)".to_owned());
    dialogue.turns.iter().map(line).chain(end).collect::<Vec<_>>().join("\n")
}

/// A turn, a tool call or a tool result.
pub struct Line {
    /// From 1. A call belongs to the turn that it precedes.
    pub turn_number: usize,
    pub is_tool: bool,
    pub label: String,
    pub text: String,
}

/// `dialogue` is one of an [`EvaluatedCorpus`], whose tool calls have turn numbers.
pub fn list_lines(dialogue: &Dialogue) -> Vec<Line> {
    let calls = dialogue.tool_calls.iter().flat_map(|call| {
        let to_line = |kind, text: &str| Line {
            turn_number: call.position,
            is_tool: true,
            label: format!("{kind} {}", quote_text(&call.name)),
            text: text.to_owned(),
        };
        let arguments = to_line("tool call", call.arguments.as_deref().unwrap_or_default());
        let result = call.result.as_deref().map(|result| to_line("tool result", result));
        [arguments].into_iter().chain(result)
    });
    let turns = (1..).zip(&dialogue.turns);
    let turns = turns.map(|(turn_number, turn)| Line {
        turn_number,
        is_tool: false,
        label: format_speaker(dialogue, turn),
        text: turn.text.clone(),
    });
    let mut lines: Vec<_> = calls.chain(turns).collect();
    // The sort is stable, so a turn follows its calls.
    lines.sort_by_key(|line| line.turn_number);
    lines
}

/// The text is quoted, so that it cannot pass for another turn or an instruction.
fn format_line(Line { label, text, .. }: &Line) -> String {
    format!("{label}: {}", quote_text(text))
}

/// How many of the first `lines` fit in `token_limit`.
fn count_fitting_lines<'a>(lines: impl Iterator<Item = &'a String>, token_limit: usize) -> usize {
    let totals = lines.scan(0, |total, line| {
        *total += estimate_tokens(line) + 1;
        Some(*total)
    });
    totals.take_while(|total| *total <= token_limit).count()
}

/// The whole dialogue in parts of about `token_limit` tokens at most. Each part repeats the end of
/// the previous one, so that a reply is read with its question.
pub fn split_into_parts(dialogue: &Dialogue, token_limit: usize) -> Vec<String> {
    let entries = list_lines(dialogue);
    let lines: Vec<_> = entries.iter().map(format_line).collect();
    if count_fitting_lines(lines.iter(), token_limit) == lines.len() {
        return vec![lines.join("\n")];
    }
    let overlap_tokens = token_limit / 4;
    let max_line_bytes = (overlap_tokens / 2 * BYTES_PER_TOKEN).max(64);
    let mut lines = Vec::new();
    for Line { label, text, .. } in &entries {
        for (index, chunk) in split_text(text, max_line_bytes).into_iter().enumerate() {
            let label = if index == 0 { label.clone() } else { format!("{label} (continued)") };
            lines.push(format!("{label}: {}", quote_text(chunk)));
        }
    }
    let (mut parts, mut start) = (Vec::new(), 0);
    loop {
        let end = start + count_fitting_lines(lines[start..].iter(), token_limit).max(1);
        parts.push(lines[start..end].join("\n"));
        if end == lines.len() {
            return parts;
        }
        start = end - count_fitting_lines(lines[start + 1..end].iter().rev(), overlap_tokens);
    }
}

/// Chunks of at most `max_bytes`, which is at least 4. Each ends at a space if it has one.
fn split_text(mut text: &str, max_bytes: usize) -> Vec<&str> {
    let mut chunks = Vec::new();
    while text.len() > max_bytes {
        let limit = text.floor_char_boundary(max_bytes);
        let (chunk, rest) =
            text.split_at(text[..limit].rfind(' ').map_or(limit, |index| index + 1));
        chunks.push(chunk);
        text = rest;
    }
    chunks.push(text);
    chunks
}

/// The dialogue up to the turn `turn_count`, for judging that turn. Where the turns before it would
/// exceed `token_limit`, their middle is left out.
pub fn format_history(dialogue: &Dialogue, turn_count: usize, token_limit: usize) -> String {
    let entries = list_lines(dialogue);
    let turns = entries.chunk_by(|a, b| a.turn_number == b.turn_number).take(turn_count);
    let mut turns: Vec<_> =
        turns.map(|lines| Vec::from_iter(lines.iter().map(format_line)).join("\n")).collect();
    if count_fitting_lines(turns.iter(), token_limit) < turn_count {
        let head = count_fitting_lines(turns.iter(), token_limit / 2);
        let tail = count_fitting_lines(turns.iter().rev(), token_limit / 2).max(1);
        if head + tail < turn_count {
            let gap = format!("({} turns are left out here.)", turn_count - head - tail);
            turns.splice(head..turn_count - tail, [gap]);
        }
    }
    turns.join("\n")
}

/// What introduces part `index` of `part_count`.
pub fn format_heading(index: usize, part_count: usize) -> String {
    match part_count {
        1 => "The conversation:".to_owned(),
        _ => format!(
            "Part {} of {part_count} of the conversation. The other parts are judged separately, so do not count anything as missing:",
            index + 1
        ),
    }
}

pub fn quote_text(text: &str) -> String {
    Value::from(text).to_string()
}

/// What the user came for, in lines; empty if the dialogue has no goal.
pub fn format_goal(dialogue: &Dialogue) -> String {
    let (goal, facts, expected) = match dialogue.get_scenario() {
        Some(Scenario { goal, facts, expected, .. }) => (Some(goal), facts, expected),
        None => (dialogue.goal.clone(), dialogue.facts.clone(), None),
    };
    let fields = [("The user's goal", goal), ("Facts", facts), ("The expected outcome", expected)];
    fields
        .into_iter()
        .filter_map(|(title, text)| Some(format!("{title}: {}\n", quote_text(&text?))))
        .collect()
}

/// The personas of those who are being evaluated, in lines.
pub fn format_personas(corpus: &EvaluatedCorpus, dialogue: &Dialogue) -> String {
    let lines = dialogue.participants.iter().filter_map(|person| {
        let turn = dialogue.turns.iter().find(|turn| turn.speaker == person.speaker)?;
        let persona = person.get_persona_text()?;
        let line =
            format!("The persona of {}: {}\n", format_speaker(dialogue, turn), quote_text(persona));
        corpus.is_evaluated_turn(turn).then_some(line)
    });
    lines.collect()
}
