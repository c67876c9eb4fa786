//! Reading and writing whole dialogues.

use std::ops::Range;

use serde_json::Value;

use super::Store;
use super::checks::ToolCall;
use super::connection::Erasure;
use super::job::{Kind, compute_fingerprint};
use super::table::get_text;
use crate::error::Result;

pub const ALL_TURNS: Range<usize> = 0..i64::MAX as usize;
pub const CORPUS: Kind = Kind {
    noun: "corpus",
    table: "corpora",
    reference_column: "corpus",
    content_table: "utterances",
    // In a run against a bot, an unanswered first turn does not count.
    progress_condition: "position > 1 OR recipe ->> 'target' IS NULL",
    has_cache_id: true,
    text_commands: &["import_corpus"],
    erasure_on_drop: Erasure::FileAndReplies,
    before_create: Some(Store::erase_private_corpus),
    on_complete: Some(Store::reattach_ratings),
};

/// Which turns of its source a simulation sees, and is scored against.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Protocol {
    /// Generation never sees the scored turns.
    HeldOut,
    /// Nothing is held out, and whole dialogues are scored.
    #[default]
    Paper,
    /// Each simulated turn answers the real dialogue so far.
    NextTurn,
}

impl Protocol {
    pub const ALL: [Self; 3] = [Self::HeldOut, Self::Paper, Self::NextTurn];

    pub fn get_name(self) -> &'static str {
        match self {
            Self::HeldOut => "held_out",
            Self::Paper => "paper",
            Self::NextTurn => "next_turn",
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Corpus {
    pub name: String,
    pub simulated: bool,
    /// The corpus that a simulation imitates.
    pub source: Option<String>,
    pub protocol: Protocol,
    pub contains_pii: bool,
    /// The features that generation was steered on.
    pub steered: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dialogue {
    pub id: String,
    pub topic: Option<String>,
    pub goal: Option<String>,
    pub facts: Option<String>,
    pub source_dialogue: Option<String>,
    pub end_reason: Option<String>,
    pub meta: Option<Value>,
    /// Everyone who has a turn is among them.
    pub participants: Vec<Participant>,
    pub turns: Vec<Turn>,
    /// In order. A `position` is the stored position of a turn, which may differ from its index.
    pub tool_calls: Vec<ToolCall>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Participant {
    pub speaker: String,
    pub age: Option<f64>,
    pub gender: Option<String>,
    pub affect: Option<f64>,
    pub meta: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Turn {
    pub speaker: String,
    pub role: Option<String>,
    pub text: String,
    pub meta: Option<Value>,
}

/// The columns `utterances.start_seconds` and `utterances.end_seconds`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TurnTimes {
    pub start_seconds: Option<f64>,
    pub end_seconds: Option<f64>,
}

/// A turn as SQLite holds it, for reading millions.
pub struct StoredTurn<'a>(&'a rusqlite::Row<'a>);

impl StoredTurn<'_> {
    pub fn get_speaker(&self) -> rusqlite::Result<&str> {
        get_text(self.0, 0)
    }

    pub fn get_role(&self) -> Option<&str> {
        self.0.get_ref(1).ok()?.as_str().ok()
    }

    pub fn get_text(&self) -> rusqlite::Result<&str> {
        get_text(self.0, 2)
    }

    pub fn get_meta(&self) -> Option<Value> {
        read_json(self.0, 3)
    }
}

/// Whether an id that takes part in `with_id` of a corpus's dialogues is a label, such as `A` or
/// `user`, and not one person.
pub fn is_label(with_id: usize, dialogues: usize) -> bool {
    with_id * 2 > dialogues
}

impl Dialogue {
    /// Each speaker's first turn, in order.
    pub fn find_first_turns(&self) -> Vec<&Turn> {
        let mut seen = foldhash::HashSet::default();
        self.turns.iter().filter(|turn| seen.insert(&turn.speaker)).collect()
    }

    /// NULL removes the key.
    pub fn set_meta(&mut self, key: &str, value: Value) {
        let mut meta = match self.meta.take() {
            Some(Value::Object(meta)) => meta,
            _ => serde_json::Map::new(),
        };
        meta.insert(key.to_owned(), value);
        meta.retain(|name, value| name != key || !value.is_null());
        self.meta = Some(meta.into());
    }
}

/// Stands for the whole content of some dialogues in a recipe.
pub fn fingerprint_dialogues(dialogues: &[Dialogue]) -> String {
    let json = |meta: &Option<Value>| meta.as_ref().map(Value::to_string).unwrap_or_default();
    compute_fingerprint(dialogues.iter().map(|dialogue| {
        let Dialogue { id, topic, goal, facts, meta, participants, turns, .. } = dialogue;
        let people = participants
            .iter()
            .map(|p| serde_json::json!([p.speaker, p.age, p.gender, p.affect, p.meta]).to_string());
        let turns = turns.iter().flat_map(|turn| {
            [turn.speaker.as_str(), turn.role.as_deref().unwrap_or_default(), &turn.text]
        });
        let fields =
            [id.clone(), topic.clone().unwrap_or_default(), json(meta), compute_fingerprint(turns)];
        // Appended only if present, so that the recipes of format 1 still match.
        let task = (goal.is_some() || facts.is_some())
            .then(|| serde_json::json!([goal, facts]).to_string());
        let calls = (dialogue.tool_calls.iter())
            .map(|c| serde_json::json!([c.position, c.name, c.arguments, c.result]).to_string());
        compute_fingerprint(fields.into_iter().chain(people).chain(task).chain(calls))
    }))
}

/// Users may have put anything in a `meta` column; what is not JSON is read as absent.
fn read_json(row: &rusqlite::Row, column: usize) -> Option<Value> {
    serde_json::from_str(row.get_ref(column).ok()?.as_str().ok()?).ok()
}

impl Store {
    pub fn load_corpus(&self, name: &str) -> Result<Corpus> {
        self.require_result(CORPUS, name)?;
        let sql = "SELECT kind = 'simulated', source, protocol, steered, contains_pii FROM corpora WHERE name = ?";
        Ok(self.connection.query_row(sql, [name], |row| {
            let protocol: Option<String> = row.get(2)?;
            let is_stored = |known: &Protocol| protocol.as_deref() == Some(known.get_name());
            Ok(Corpus {
                name: name.to_owned(),
                simulated: row.get(0)?,
                source: row.get(1)?,
                protocol: Protocol::ALL.into_iter().find(is_stored).unwrap_or_default(),
                contains_pii: row.get(4)?,
                steered: read_json(row, 3)
                    .and_then(|list| serde_json::from_value(list).ok())
                    .unwrap_or_default(),
            })
        })?)
    }

    /// The ids of a corpus's dialogues, in the order of its source.
    pub fn list_dialogue_ids(&self, corpus: &str) -> Result<Vec<String>> {
        self.require_result(CORPUS, corpus)?;
        self.query_column(
            "SELECT dialogue FROM dialogues WHERE corpus = ? ORDER BY rowid",
            [corpus],
        )
    }

    pub fn load_dialogues(&self, corpus: &str) -> Result<Vec<Dialogue>> {
        self.list_dialogue_ids(corpus)?.iter().map(|id| self.load_dialogue(corpus, id)).collect()
    }

    pub fn load_dialogue(&self, corpus: &str, id: &str) -> Result<Dialogue> {
        let mut dialogue = self.load_dialogue_without_turns(corpus, id)?;
        self.for_each_turn(corpus, id, &ALL_TURNS, |turn| {
            let (speaker, text) = (turn.get_speaker()?.to_owned(), turn.get_text()?.to_owned());
            let role = turn.get_role().map(String::from);
            dialogue.turns.push(Turn { speaker, role, text, meta: turn.get_meta() });
            Ok(())
        })?;
        dialogue.tool_calls = self.load_tool_calls(corpus, id)?;
        Ok(dialogue)
    }

    /// As [`Self::load_dialogue`], but the `position` of a tool call is the number of its turn in
    /// `turns`, from 1. The stored positions have gaps if turns were deleted.
    pub fn load_renumbered_dialogue(&self, corpus: &str, id: &str) -> Result<Dialogue> {
        let mut dialogue = self.load_dialogue(corpus, id)?;
        if !dialogue.tool_calls.is_empty() {
            let positions = self.load_positions(corpus, id)?;
            for call in &mut dialogue.tool_calls {
                call.position = 1 + positions.partition_point(|&position| position < call.position);
            }
        }
        Ok(dialogue)
    }

    /// Passes to `visit` a run of a dialogue's turns, counted from 0.
    pub fn for_each_turn(
        &self,
        corpus: &str,
        dialogue: &str,
        turns: &Range<usize>,
        mut visit: impl FnMut(StoredTurn) -> rusqlite::Result<()>,
    ) -> Result<()> {
        // The sums keep SQLite from planning the statement again for each limit.
        let sql =
            "SELECT speaker, role, text, meta FROM utterances WHERE corpus = ? AND dialogue = ?
                   ORDER BY position LIMIT ? + 0 OFFSET ? + 0";
        let parameters = (corpus, dialogue, turns.len() as i64, turns.start as i64);
        self.for_each_row(sql, parameters, |row| visit(StoredTurn(row)))
    }

    pub fn count_turns(&self, corpus: &str, dialogue: &str) -> Result<usize> {
        let sql = "SELECT count(*) FROM utterances WHERE corpus = ? AND dialogue = ?";
        Ok(self.query_column::<i64>(sql, [corpus, dialogue])?[0] as usize)
    }

    pub fn load_dialogue_without_turns(&self, corpus: &str, id: &str) -> Result<Dialogue> {
        let key = [corpus, id];
        let mut found = self.query_rows(
            "SELECT topic, source_dialogue, end_reason, meta, goal, facts FROM dialogues WHERE corpus = ? AND dialogue = ?",
            key,
            |row| {
                let (topic, source_dialogue, end_reason) = (row.get(0)?, row.get(1)?, row.get(2)?);
                let (meta, goal, facts) = (read_json(row, 3), row.get(4)?, row.get(5)?);
                Ok(Dialogue { id: id.to_owned(), topic, goal, facts, source_dialogue, end_reason, meta, ..Dialogue::default() })
            },
        )?;
        let Some(mut dialogue) = found.pop() else {
            return Err(crate::Error::unknown("dialogue", id, self.list_dialogue_ids(corpus)?));
        };
        dialogue.participants = self.query_rows(
            "SELECT speaker, age, gender, affect, meta FROM participants WHERE corpus = ? AND dialogue = ? ORDER BY speaker",
            key,
            |row| {
                let (age, affect) = (row.get(1).ok(), row.get(3).ok());
                Ok(Participant { speaker: row.get(0)?, age, gender: row.get(2)?, affect, meta: read_json(row, 4) })
            },
        )?;
        Ok(dialogue)
    }

    pub fn insert_corpus(&self, corpus: &Corpus) -> Result<()> {
        let kind = if corpus.simulated { "simulated" } else { "human" };
        let protocol = corpus.source.as_ref().map(|_| corpus.protocol.get_name());
        let steered = corpus.simulated.then(|| Value::from(corpus.steered.clone()));
        let sql = "INSERT INTO corpora (name, kind, source, protocol, steered, contains_pii) VALUES (?, ?, ?, ?, ?, ?)";
        self.execute_sql(
            sql,
            (&corpus.name, kind, &corpus.source, protocol, steered, corpus.contains_pii),
        )
        .map(drop)
    }

    pub fn insert_dialogue(&self, corpus: &str, dialogue: &Dialogue) -> Result<()> {
        let Dialogue {
            id,
            topic,
            goal,
            facts,
            source_dialogue,
            end_reason,
            meta,
            participants,
            turns,
            tool_calls,
        } = dialogue;
        self.execute_sql(
            "INSERT INTO dialogues (corpus, dialogue, topic, goal, facts, source_dialogue, end_reason, meta) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (corpus, id, topic, goal, facts, source_dialogue, end_reason, meta),
        )?;
        for Participant { speaker, age, gender, affect, meta } in participants {
            self.execute_sql(
                "INSERT INTO participants (corpus, dialogue, speaker, age, gender, affect, meta) VALUES (?, ?, ?, ?, ?, ?, ?)",
                (corpus, id, speaker, age, gender, affect, meta),
            )?;
        }
        tool_calls.iter().try_for_each(|call| self.insert_tool_call(corpus, id, call))?;
        self.insert_turns(corpus, id, 1, turns)
    }

    /// `first` is the position of the first of them, counted from 1.
    pub fn insert_turns(
        &self,
        corpus: &str,
        dialogue: &str,
        first: usize,
        turns: &[Turn],
    ) -> Result<()> {
        let mut insert = self.connection.prepare_cached(
            "INSERT INTO utterances (corpus, dialogue, position, speaker, role, text, meta) VALUES (?, ?, ?, ?, ?, ?, ?)",
        )?;
        for (position, Turn { speaker, role, text, meta }) in (first as i64..).zip(turns) {
            insert.execute((corpus, dialogue, position, speaker, role, text, meta))?;
        }
        Ok(())
    }

    /// Saves a dialogue's topic, goal, facts, end and meta; not its turns.
    pub fn update_dialogue(&self, corpus: &str, dialogue: &Dialogue) -> Result<()> {
        let sql = "UPDATE dialogues SET topic = ?, goal = ?, facts = ?, end_reason = ?, meta = ?
                   WHERE corpus = ? AND dialogue = ?";
        let Dialogue { id, topic, goal, facts, end_reason, meta, .. } = dialogue;
        self.execute_sql(sql, (topic, goal, facts, end_reason, meta, corpus, id)).map(drop)
    }

    /// The times of each turn of a dialogue, in order.
    pub fn load_turn_times(&self, corpus: &str, dialogue: &str) -> Result<Vec<TurnTimes>> {
        let sql = "SELECT start_seconds, end_seconds FROM utterances WHERE corpus = ? AND dialogue = ? ORDER BY position";
        self.query_rows(sql, [corpus, dialogue], |row| {
            Ok(TurnTimes { start_seconds: row.get(0).ok(), end_seconds: row.get(1).ok() })
        })
    }

    /// The position of each turn of a dialogue. They have gaps if turns were deleted.
    pub fn load_positions(&self, corpus: &str, dialogue: &str) -> Result<Vec<usize>> {
        let sql =
            "SELECT position FROM utterances WHERE corpus = ? AND dialogue = ? ORDER BY position";
        Ok(self
            .query_column::<i64>(sql, [corpus, dialogue])?
            .into_iter()
            .map(|p| p as usize)
            .collect())
    }
}
