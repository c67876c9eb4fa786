//! A corpus as a ConvoKit directory.
//!
//! ConvoKit has no record for one person in one dialogue, so survey answers go in the conversation's
//! `participants`. A speaker's own metadata has those answers that never change.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use foldhash::HashSet;
use serde_json::{Map, Value, json};

use super::file::Destination;
use crate::error::Result;
use crate::store::corpus::{Dialogue, TurnTimes};

const FILES: [&str; 5] =
    ["utterances.jsonl", "speakers.json", "conversations.json", "corpus.json", "index.json"];

const REPLY_KEYS: [&str; 2] = ["reply-to", "reply_to"];

type Meta = Map<String, Value>;

/// The Python types of each key of some kind of object's metadata.
#[derive(Default, serde::Serialize)]
struct Index(BTreeMap<String, BTreeSet<String>>);

impl Index {
    fn add_meta(&mut self, meta: &Meta) {
        for (key, value) in meta {
            let class = match value {
                Value::Null => "NoneType",
                Value::Bool(_) => "bool",
                Value::Number(number) if number.is_f64() => "float",
                Value::Number(_) => "int",
                Value::String(_) => "str",
                Value::Array(_) => "list",
                Value::Object(_) => "dict",
            };
            self.0.entry(key.clone()).or_default().insert(format!("<class '{class}'>"));
        }
    }
}

/// The keys of a `meta` column, and those of `own` that have a value.
fn merge_meta(stored: &Option<Value>, own: Value) -> Meta {
    let mut meta = stored.as_ref().and_then(Value::as_object).cloned().unwrap_or_default();
    if let Value::Object(own) = own {
        meta.extend(own.into_iter().filter(|(_, value)| !value.is_null()));
    }
    meta
}

fn build_objects(all: BTreeMap<String, Meta>, index: &mut Index) -> Value {
    all.values().for_each(|meta| index.add_meta(meta));
    all.into_iter().map(|(id, meta)| (id, json!({"meta": meta, "vectors": []}))).collect()
}

pub fn write_corpus(
    destination: &Destination,
    dialogues: impl Iterator<Item = Result<Dialogue>>,
    load_times: impl Fn(&str) -> Result<Vec<TurnTimes>>,
    check: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    let fill = |directory: &Path| {
        let mut utterances = BufWriter::new(File::create(directory.join(FILES[0]))?);
        let (mut speakers, mut conversations) = (BTreeMap::new(), BTreeMap::new());
        let [mut of_utterances, mut of_speakers, mut of_conversations]: [Index; 3] =
            Default::default();
        let mut utterance_ids = HashSet::default();
        for dialogue in dialogues {
            let dialogue = dialogue?;
            let times = load_times(&dialogue.id)?;
            let keeps_links = reserve_source_ids(&dialogue, &mut utterance_ids);
            write_turns(&mut utterances, &dialogue, &times, keeps_links, &mut of_utterances)?;
            let mut surveys = Meta::new();
            for person in &dialogue.participants {
                let own =
                    json!({"age": person.age, "gender": person.gender, "affect": person.affect});
                let survey = merge_meta(&person.meta, own);
                let constant_fields =
                    speakers.entry(person.speaker.clone()).or_insert_with(|| survey.clone());
                constant_fields.retain(|key, value| survey.get(key) == Some(value));
                surveys.insert(person.speaker.clone(), survey.into());
            }
            let Dialogue { id, topic, goal, facts, source_dialogue, end_reason, meta, .. } =
                dialogue;
            let own = json!({
                "topic": topic, "source_dialogue": source_dialogue, "end_reason": end_reason,
                "goal": goal, "facts": facts, "participants": surveys,
            });
            conversations.insert(id, merge_meta(&meta, own));
        }
        utterances.flush()?;
        let speakers = build_objects(speakers, &mut of_speakers);
        let conversations = build_objects(conversations, &mut of_conversations);
        let index = json!({
            "utterances-index": of_utterances, "speakers-index": of_speakers,
            "conversations-index": of_conversations, "overall-index": {}, "version": 1, "vectors": [],
        });
        for (name, content) in FILES[1..].iter().zip([speakers, conversations, json!({}), index]) {
            fs::write(directory.join(name), format_ascii_json(&content))?;
        }
        Ok(())
    };
    destination.write_directory(&FILES, fill, check)
}

/// Whether the turns came from ConvoKit, and have ids that are not in `used_ids`. It adds them there.
fn reserve_source_ids(dialogue: &Dialogue, used_ids: &mut HashSet<String>) -> bool {
    let mut metas = dialogue.turns.iter().map(|turn| turn.meta.as_ref().unwrap_or(&Value::Null));
    metas.clone().any(|meta| REPLY_KEYS.iter().any(|key| meta.get(key).is_some()))
        && metas.all(|meta| !meta["id"].is_null() && used_ids.insert(meta["id"].to_string()))
}

/// Unless it `keeps_links`, each turn replies to the one before, and its timestamp is its position.
fn write_turns(
    out: &mut impl Write,
    dialogue: &Dialogue,
    times: &[TurnTimes],
    keeps_links: bool,
    index: &mut Index,
) -> Result<()> {
    let build_id = |position: usize| format!("{}/{position}", dialogue.id);
    for ((position, turn), times) in (1..).zip(&dialogue.turns).zip(times) {
        let mut meta = merge_meta(&turn.meta, json!({"role": turn.role}));
        let [id, reply_to, timestamp] = if keeps_links {
            [&["id"][..], &REPLY_KEYS, &["timestamp"]]
                .map(|keys| keys.iter().find_map(|key| meta.shift_remove(*key)).unwrap_or_default())
        } else {
            [
                json!(build_id(position)),
                json!((position > 1).then(|| build_id(position - 1))),
                json!(position),
            ]
        };
        // A start alone came from the source's timestamp.
        if !keeps_links || times.end_seconds.is_some() {
            meta = merge_meta(
                &Some(meta.into()),
                json!({"start_seconds": times.start_seconds, "end_seconds": times.end_seconds}),
            );
        }
        index.add_meta(&meta);
        let utterance = json!({
            "id": id, "conversation_id": dialogue.id, "text": turn.text, "speaker": turn.speaker,
            "meta": meta, "reply-to": reply_to, "timestamp": timestamp, "vectors": [],
        });
        writeln!(out, "{}", format_ascii_json(&utterance))?;
    }
    Ok(())
}

/// ConvoKit opens its files in the locale's encoding, so they must be ASCII, as its own are.
fn format_ascii_json(value: &Value) -> String {
    let mut escaped = String::new();
    for unit in value.to_string().encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => escaped.push(byte.into()),
            _ => escaped += &format!("\\u{unit:04x}"),
        }
    }
    escaped
}
