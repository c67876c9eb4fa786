//! Chat logs, with a list of messages in each row: OpenAI's, Anthropic's, Gemini's and ShareGPT's, and
//! the exports of ChatGPT and Claude.

mod chatgpt;
mod messages;
mod tool_calls;

use foldhash::HashSet;
use serde_json::Value;

use super::builder::CorpusBuilder;
use super::columns::{ColumnMapping, DIALOGUE, SOURCE_DIALOGUE, TOPIC};
use super::meta::build_meta;
use super::request::Source;
use crate::error::Result;
use crate::import::spelling::normalize_id;
use crate::import::table::Rows;
use crate::progress::note;
pub use crate::store::scenarios::ASSISTANT;
pub use messages::{NOT_SPEECH, is_speech, remove_reasoning};

pub fn find_messages_column(rows: &Rows) -> Option<usize> {
    let names = [
        "messages",
        "conversations",
        "conversation",
        "chat",
        "chat_messages",
        "contents",
        chatgpt::TREE,
    ];
    let holds_lists = |&column: &usize| {
        rows.iter()
            .find(|row| row.get(column).is_some())
            .and_then(|row| row.get_nested_json(column))
            .is_some()
    };
    names.iter().filter_map(|name| rows.find_column(&[name])).find(holds_lists)
}

pub fn add_dialogues(
    builder: &mut CorpusBuilder,
    rows: &Rows,
    messages: usize,
    source: Source,
    mapping: &ColumnMapping,
) -> Result<()> {
    let ids = mapping
        .find_column(rows, DIALOGUE)
        .filter(|&column| column != messages)
        .or(rows.find_column(&["id", "uuid"]));
    let ids = ids.filter(|&column| {
        let mut seen = HashSet::default();
        let invalid_row = rows
            .iter()
            .find(|row| !row.get(column).is_some_and(|id| seen.insert(normalize_id(id))));
        invalid_row
            .inspect(|row| {
                note(format!("Dialogues are numbered, because an id is missing or repeats ({row})"))
            })
            .is_none()
    });
    let (topic, imitated) =
        (mapping.find_column(rows, TOPIC), mapping.find_column(rows, SOURCE_DIALOGUE));
    let others = rows.list_other_columns(&[Some(messages), ids, topic, imitated]);
    let (is_tree, current_node) =
        (rows.columns[messages] == chatgpt::TREE, rows.find_column(&["current_node"]));
    for (number, row) in (1..).zip(rows.iter()) {
        let id = match row.get(ids) {
            Some(id) => id.to_owned(),
            None if source.is_in_directory => format!("{}/{number}", source.id),
            None => format!("{number}"),
        };
        let list = match row.get_nested_json(messages) {
            Some(Value::Object(nodes)) if is_tree => {
                chatgpt::list_messages(&nodes, row.get(current_node), &mut builder.omissions, row)?
            }
            Some(Value::Array(list)) => list,
            None if row.get(messages).is_none() => Vec::new(),
            _ => {
                return Err(
                    row.create_error(format!("'{}' must be a list", rows.columns[messages]))
                );
            }
        };
        let tool_calls = messages::add_messages(builder, &id, list, row)?;
        match builder.get_dialogue_mut(&id) {
            Some(dialogue) => {
                dialogue.topic = row.get(topic).map(String::from);
                dialogue.source_dialogue = row.get(imitated).map(String::from);
                dialogue.meta = build_meta(row.build_meta(&others));
                dialogue.tool_calls = tool_calls;
            }
            None => builder.omissions.add_omission("dialogues with no speech", row),
        }
    }
    builder.make_times_relative();
    Ok(())
}
