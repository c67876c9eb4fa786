//! Which column of a table holds what.

use foldhash::HashMap;

use crate::error::{Error, Result, invalid};
use crate::import::table::Rows;

/// What a column can hold, by its usual names. The first is the argument that names another.
pub type Field = &'static [&'static str];

#[rustfmt::skip]
pub const DIALOGUE: Field = &[
    "dialogue", "dialogue_id", "dialog_id", "dialog", "conversation_id", "conversation", "convo_id",
    "conv_id", "chat_id", "call_id", "session_id", "thread_id", "transcript_id", "session", "ticket_id",
];
#[rustfmt::skip]
pub const SPEAKER: Field = &[
    "speaker", "speaker_id", "participant_id", "participant", "user_id", "user", "author_id",
    "author", "sender_id", "sender", "person_id", "person", "speaker_name", "from",
];
pub const TEXT: Field =
    &["text", "utterance", "message", "content", "utterance_text", "message_text", "body"];
pub const POSITION: Field =
    &["position", "turn", "turn_id", "turn_number", "turn_index", "turn_no"];
pub const ROLE: Field = &["role"];
pub const TOPIC: Field = &["topic"];
pub const SOURCE_DIALOGUE: Field = &["source_dialogue"];
pub const AGE: Field = &["age", "age_years", "age_in_years", "speaker_age"];
pub const GENDER: Field = &["gender", "sex", "speaker_gender", "speaker_sex"];
pub const AFFECT: Field = &["affect", "overall_affect"];

pub const START: Field = &["start_seconds", "start", "start_time", "start_ms", "onset"];
pub const END: Field = &["end_seconds", "end", "stop", "end_time", "stop_time", "end_ms"];
/// Names for the time at which a message was sent. No argument has the first.
#[rustfmt::skip]
pub const SENT: &[&str] = &[
    "timestamp", "created_at", "create_time", "sent_at", "datetime", "created", "sent", "ts", "time",
];

pub const FIELDS: [Field; 12] = [
    DIALOGUE,
    SPEAKER,
    TEXT,
    POSITION,
    ROLE,
    TOPIC,
    SOURCE_DIALOGUE,
    AGE,
    GENDER,
    AFFECT,
    START,
    END,
];

/// The columns that a call names. It may give a field one name for each table.
#[derive(Default)]
pub struct ColumnMapping(HashMap<&'static str, Vec<String>>);

impl ColumnMapping {
    pub fn from_pairs(names: &[(Field, &str)]) -> Self {
        Self(names.iter().map(|&(field, name)| (field[0], vec![name.to_owned()])).collect())
    }

    pub fn insert(&mut self, field: Field, names: Vec<String>) {
        self.0.insert(field[0], names);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_field(&self, field: Field) -> bool {
        self.0.contains_key(field[0])
    }

    /// The column that the call names, or else one with a usual name that is not named for
    /// something else.
    pub fn find_column(&self, rows: &Rows, field: Field) -> Option<usize> {
        let find_named =
            |names: &Vec<String>| names.iter().find_map(|name| rows.find_column(&[name]));
        let is_free =
            |&index: &usize| !self.0.values().any(|names| find_named(names) == Some(index));
        let usual = || field.iter().filter_map(|name| rows.find_column(&[name])).find(is_free);
        self.0.get(field[0]).and_then(find_named).or_else(usual)
    }

    pub fn require_column(&self, rows: &Rows, field: Field) -> Result<usize> {
        self.find_column(rows, field).ok_or_else(|| {
            let (source, argument, columns) = (&rows.source, field[0], rows.columns.join(", "));
            invalid!("{source} has no column for the {argument}; add {argument} => '...' with one of: {columns}")
        })
    }

    /// Fails if a name is in none of the tables.
    pub fn check_columns<'a>(&self, tables: impl Iterator<Item = &'a Rows> + Clone) -> Result<()> {
        let is_unknown =
            |name: &&String| !tables.clone().any(|rows| rows.find_column(&[name]).is_some());
        match self.0.values().flatten().find(is_unknown) {
            Some(name) => {
                Err(Error::unknown("column", name, tables.flat_map(|rows| &rows.columns)))
            }
            None => Ok(()),
        }
    }
}
