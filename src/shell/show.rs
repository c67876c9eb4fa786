//! A dialogue as a transcript, and a persona as a card.

use super::help::format_columns;
use crate::error::{Error, Result, bail};
use crate::store::Store;
use crate::store::checks::{CheckResult, ToolCall};

/// `words` are a corpus or a persona set, an id, or both. With no id, the first is shown.
pub fn format_record(store: &Store, words: &[String], width: usize) -> Result<String> {
    let (name, id) = match words {
        [word] => (word, None),
        [name, id] => (name, Some(id)),
        _ => bail!("give a corpus and a dialogue, or a persona set and a persona"),
    };
    let mut found = store.find_dialogues_and_personas(Some(name), id)?;
    if found.is_empty() && id.is_none() {
        found = store.find_dialogues_and_personas(None, Some(name))?;
    }
    if found.is_empty() {
        let owners =
            store.find_dialogues_and_personas(None, None)?.into_iter().map(|(_, owner, _)| owner);
        let owners: Vec<_> = owners.collect();
        match id {
            Some(id) if owners.contains(name) => {
                bail!("'{name}' has no dialogue or persona '{id}'")
            }
            _ => return Err(Error::unknown("corpus, persona set or id", name, owners)),
        }
    }
    let formatted = found.iter().map(|(is_dialogue, owner, id)| match is_dialogue {
        true => format_transcript(store, owner, id, width),
        false => format_persona(store, owner, id, width),
    });
    Ok(formatted.collect::<Result<Vec<_>>>()?.join("\n\n"))
}

fn format_transcript(store: &Store, corpus: &str, id: &str, width: usize) -> Result<String> {
    let dialogue = store.load_dialogue(corpus, id)?;
    let fields = [("topic", &dialogue.topic), ("goal", &dialogue.goal), ("facts", &dialogue.facts)];
    let mut header_rows: Vec<_> =
        fields.into_iter().filter_map(|(name, text)| Some([name.into(), text.clone()?])).collect();
    let surveys = dialogue.participants.iter().map(|p| [p.speaker.clone(), p.format_survey()]);
    header_rows.extend(surveys.filter(|[_, survey]| !survey.is_empty()));
    header_rows.extend(dialogue.end_reason.map(|reason| ["ended".into(), reason]));
    if !header_rows.is_empty() {
        header_rows.push(Default::default());
    }
    let (mut lines, mut calls) = (header_rows, dialogue.tool_calls.iter().peekable());
    for (turn, position) in dialogue.turns.into_iter().zip(store.load_positions(corpus, id)?) {
        lines.extend(
            std::iter::from_fn(|| calls.next_if(|c| c.position <= position)).map(format_call),
        );
        lines.push([format!("{}:", turn.speaker), turn.text]);
    }
    lines.extend(calls.map(format_call));
    let results = store.load_check_results(corpus, id)?;
    lines.extend((!results.is_empty()).then(Default::default));
    lines.extend(results.into_iter().map(format_check_result));
    Ok(format!("{corpus}, dialogue {id}\n{}", format_columns(lines.into_iter(), width)))
}

fn format_call(call: &ToolCall) -> [String; 2] {
    let result = call.result.as_ref().map(|result| format!(" -> {result}")).unwrap_or_default();
    let arguments = call.arguments.as_deref().unwrap_or_default();
    ["(tool)".into(), format!("{}({arguments}){result}", call.name)]
}

fn format_check_result(CheckResult { name, passed, reason }: CheckResult) -> [String; 2] {
    let label = passed.map_or("undecided", |passed| if passed { "passed" } else { "failed" });
    [label.into(), reason.map_or(name.clone(), |reason| format!("{name}: {reason}"))]
}

fn format_persona(store: &Store, set: &str, id: &str, width: usize) -> Result<String> {
    let rows = store
        .load_persona_fields(set, id)?
        .into_iter()
        .map(|[name, text]| [name.replace('_', " "), text]);
    Ok(format!("{set}, persona {id}\n{}", format_columns(rows, width)))
}
