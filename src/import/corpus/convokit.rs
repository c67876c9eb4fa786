//! A ConvoKit directory (Chang et al. 2020), in the current layout or the one before version 2.3.

use std::path::{Path, PathBuf};

use foldhash::HashMap;
use serde_json::{Map, Value};

use super::builder::{CorpusBuilder, TurnInput};
use super::dialogues::COLLISION_PREFIX;
use super::meta::build_meta;
use super::survey::SurveyAnswers;
use super::times::{TimeColumn, TimeScale};
use crate::error::{Error, Result, bail};
use crate::import::table::{self, Options, Row, Rows};
use crate::import::time::{DateOrder, round_to_microseconds};
use crate::import::{Omissions, json};
use crate::progress::note;
use crate::store::corpus::TurnTimes;

type Fields = Map<String, Value>;
/// With its timestamp.
type Utterance<'a> = (Row<'a>, Option<f64>);

const UTTERANCES: [&str; 2] = ["utterances.jsonl", "utterances.json"];

fn find_file(directory: &Path, names: &[&str]) -> Option<PathBuf> {
    names.iter().map(|name| directory.join(name)).find(|path| path.is_file())
}

pub fn matches_format(directory: &Path) -> bool {
    find_file(directory, &UTTERANCES).is_some()
}

pub fn read_corpus(directory: &Path, date_order: Option<DateOrder>) -> Result<CorpusBuilder> {
    let mut builder = CorpusBuilder::default();
    let rows = table::read_table(
        &find_file(directory, &UTTERANCES).unwrap_or_default(),
        &Options::default(),
    )?;
    if rows.iter().len() > 0 {
        add_utterances(&mut builder, &rows, date_order)?;
    }
    let speakers = read_metadata(find_file(directory, &["speakers.json", "users.json"]))?;
    let mut conversations = read_metadata(find_file(directory, &["conversations.json"]))?;
    let CorpusBuilder { dialogues, omissions, .. } = &mut builder;
    for dialogue in dialogues {
        let mut conversation_meta = conversations.remove(&dialogue.id).unwrap_or_default();
        let mut take =
            |key, has_type: fn(&Value) -> bool| take_field(&mut conversation_meta, key, has_type);
        dialogue.topic = take("topic", Value::is_string).as_ref().and_then(json::convert_to_text);
        dialogue.goal = take("goal", Value::is_string).as_ref().and_then(json::convert_to_text);
        dialogue.facts = take("facts", Value::is_string).as_ref().and_then(json::convert_to_text);
        dialogue.source_dialogue =
            take("source_dialogue", Value::is_string).as_ref().and_then(json::convert_to_text);
        // Where colloq's export puts each person's answers about one dialogue.
        let surveys = take("participants", Value::is_object).unwrap_or_default();
        for person in &mut dialogue.participants {
            let mut fields = speakers.get(&person.speaker).cloned().unwrap_or_default();
            fields.extend(surveys[&person.speaker].as_object().cloned().unwrap_or_default());
            let location = format!("speaker {}", person.speaker);
            SurveyAnswers::from_fields(fields).apply_to_participant(person, omissions, location);
        }
        dialogue.meta = build_meta(conversation_meta);
    }
    Ok(builder)
}

/// By id. An object's metadata is inside `meta`, or flat in older dumps.
fn read_metadata(path: Option<PathBuf>) -> Result<HashMap<String, Fields>> {
    let mut all = HashMap::default();
    let Some(path) = path else { return Ok(all) };
    json::for_each_value(&path, None, |_, value| {
        let Value::Object(objects) = value else {
            bail!("{} must be a JSON object with a key for each id", path.display());
        };
        for (id, object) in objects {
            let fields = object["meta"].as_object().or(object.as_object());
            all.insert(id, fields.cloned().unwrap_or_default());
        }
        Ok(())
    })?;
    Ok(all)
}

fn add_utterances(
    builder: &mut CorpusBuilder,
    rows: &Rows,
    date_order: Option<DateOrder>,
) -> Result<()> {
    let dialogue = rows.require_column(&["conversation_id", "root"])?;
    let (speaker, text) =
        (rows.require_column(&["speaker", "user"])?, rows.require_column(&["text"])?);
    let (inner, reply_to) = (rows.find_column(&["meta"]), rows.find_column(&["reply-to"]));
    let others = rows.list_other_columns(&[
        Some(dialogue),
        Some(speaker),
        Some(text),
        inner,
        rows.find_column(&["vectors"]),
    ]);
    let timestamps = rows.find_column(&["timestamp"]).and_then(|column| {
        let report =
            |error: &Error| note(format!("Turns keep the order of the file, because of {error}"));
        TimeColumn::from_column(rows, column, date_order).inspect_err(report).ok()
    });
    // Many corpora use a turn's index as its timestamp.
    let is_unix = timestamps.as_ref().is_some_and(|column| column.scale == TimeScale::Unix);
    let mut thread_indices = HashMap::default();
    let mut threads: Vec<Vec<Utterance>> = Vec::new();
    for (row_index, row) in rows.iter().enumerate() {
        let index = *thread_indices.entry(row.require_text(dialogue)?).or_insert(threads.len());
        threads.resize_with(thread_indices.len(), Vec::new);
        threads[index].push((row, timestamps.as_ref().and_then(|column| column.values[row_index])));
    }
    for mut thread in threads {
        if thread.iter().all(|(_, time)| time.is_some()) {
            thread.sort_by(|a, b| a.1.unwrap_or_default().total_cmp(&b.1.unwrap_or_default()));
        }
        let origin =
            thread.iter().filter_map(|&(_, time)| time).min_by(f64::total_cmp).filter(|_| is_unix);
        for (row, time) in sort_parents_first(&thread, rows, &mut builder.omissions) {
            let mut meta = row.build_meta(&others);
            // The key tells an export that the links are the source's own.
            if let Some(column) = reply_to {
                meta.entry(&rows.columns[column]).or_insert(Value::Null);
            }
            for (key, value) in row.build_meta(inner.as_slice()) {
                meta.insert(
                    if meta.contains_key(&key) { format!("{COLLISION_PREFIX}{key}") } else { key },
                    value,
                );
            }
            let role = take_field(&mut meta, "role", Value::is_string);
            let [start_seconds, end_seconds] = ["start_seconds", "end_seconds"]
                .map(|key| take_field(&mut meta, key, Value::is_number)?.as_f64());
            let offset =
                time.zip(origin).map(|(time, origin)| round_to_microseconds(time - origin));
            let times = TurnTimes { start_seconds: start_seconds.or(offset), end_seconds };
            let role = role.as_ref().and_then(Value::as_str);
            let turn = TurnInput {
                speaker: row.require_text(speaker)?,
                role,
                text: row.get_text(text),
                meta,
                times,
            };
            builder.add_turn(row.require_text(dialogue)?, turn, row);
        }
    }
    Ok(())
}

/// Removes and returns the value of `key`, if it has the expected type.
fn take_field(fields: &mut Fields, key: &str, has_type: fn(&Value) -> bool) -> Option<Value> {
    fields.get(key).is_some_and(has_type).then(|| fields.shift_remove(key))?
}

/// Keeps the order, except that an utterance comes before the replies to it.
fn sort_parents_first<'a>(
    thread: &[Utterance<'a>],
    rows: &Rows,
    omissions: &mut Omissions,
) -> Vec<Utterance<'a>> {
    let (id, reply_to) = (rows.find_column(&["id"]), rows.find_column(&["reply-to"]));
    let utterance_indices: HashMap<_, _> =
        thread.iter().enumerate().map(|(index, (row, _))| (row.get(id), index)).collect();
    let mut reached_from = vec![None; thread.len()];
    let mut ordered = Vec::with_capacity(thread.len());
    for start in 0..thread.len() {
        let first = ordered.len();
        let mut next = Some(start);
        while let Some(index) = next.filter(|&index| reached_from[index].is_none()) {
            let (row, _) = thread[index];
            reached_from[index] = Some(start);
            ordered.push(thread[index]);
            let Some(parent) = row.get(reply_to) else { break };
            next = utterance_indices.get(&Some(parent)).copied();
            match next {
                None => {
                    omissions.add_omission("reply links that lead out of their conversation", row)
                }
                Some(parent) if reached_from[parent] == Some(start) => {
                    omissions.add_omission("reply links that form a loop", row);
                }
                Some(_) => {}
            }
        }
        ordered[first..].reverse();
    }
    ordered
}
