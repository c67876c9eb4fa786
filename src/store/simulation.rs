//! The state of a simulation that is stored in `dialogues.meta` and `utterances.meta`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Store;
use super::corpus::{Dialogue, Turn};
use super::scenarios::Scenario;
use super::table::Table;
use crate::error::Result;

/// The keys of `dialogues.meta` that colloq reads: the fields of [`DialogueMeta`].
pub const RESERVED_META_KEYS: [&str; 13] = [
    "speakers",
    "held_out_turns",
    "scored",
    "scenario",
    "grounding",
    "topic_turns",
    "session",
    "abandoned",
    "error",
    "failed_attempts",
    "issued_session",
    "partial_turn",
    "redrawn",
];
/// The keys of `dialogues.meta` in a run with `trials`: the trial's number, and the first trial's id.
pub const TRIAL_KEYS: [&str; 2] = ["trial", "task"];

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DialogueMeta {
    /// Each speaker's id and role, in the order of their first turns.
    pub speakers: Option<[(String, Option<String>); 2]>,
    /// How many first turns of the source dialogue were removed before generation.
    pub held_out_turns: Option<usize>,
    /// Present if only one speaker is simulated.
    pub scored: Option<ScoredSpeaker>,
    pub scenario: Option<Scenario>,
    pub grounding: Option<Grounding>,
    /// The positions of the first and the last turn that the topic was summarised from.
    pub topic_turns: Option<[usize; 2]>,
    /// The session id that a bot with state receives.
    pub session: Option<String>,
    pub abandoned: Option<Vec<AbandonedSession>>,
    /// Why the latest turn failed.
    pub error: Option<String>,
    /// Attempts that earlier calls spent on the next turn. Their seeds are not used again.
    pub failed_attempts: Option<usize>,
    /// The session id that the bot has issued.
    pub issued_session: Option<String>,
    pub partial_turn: Option<PartialTurn>,
    /// The drafts in which the simulated user contradicted their facts. They are no failures of the bot.
    pub redrawn: Option<Vec<AbandonedSession>>,
}

/// A turn of the bot that has called tools and has yet to answer their results.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PartialTurn {
    /// What it has written beside its calls.
    pub texts: Vec<String>,
    pub meta: TurnMeta,
}

/// The simulated speaker, who is compared with their own turns in the source dialogue.
#[derive(Clone, Serialize, Deserialize)]
pub struct ScoredSpeaker {
    pub speaker: String,
    /// How many first turns of the source dialogue are compared, counting both speakers.
    pub turns: usize,
}

/// What the grounded method showed to the model, and what it aimed at.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Grounding {
    /// The ids of the dialogues that the prompt quotes.
    pub examples: Vec<String>,
    /// `transcript` for text completion, else `chat`.
    pub prompt_format: String,
    /// The dialogue whose turn lengths and acts are followed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matched_opening: Option<String>,
    /// For each speaker, the target value of each steered feature.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub targets: Option<[BTreeMap<String, f64>; 2]>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct AbandonedSession {
    pub session: Option<String>,
    pub error: Option<String>,
    pub turns: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TurnMeta {
    /// 1, and the number of failed requests.
    pub attempts: usize,
    pub latency_ms: u64,
    pub cut_off: bool,
    /// Whether the user leaves after the bot's answer to this turn.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub done: bool,
    /// Whether the server refused the requested temperature.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub own_temperature: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub raw: Option<String>,
    /// For the bot's turns, over all requests of the turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt_tokens: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_tokens: Option<usize>,
    /// In a run with tools, the bot's messages and the tools' results, as later requests repeat them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_messages: Vec<Value>,
    /// In a replay, whether the text or the tool calls differ from the stored turn's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub departs: Option<bool>,
    /// The stored turn's text, if this one departs from it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stored_reply: Option<String>,
}

impl Dialogue {
    /// A `meta` that does not have this form, as in an imported corpus, counts as empty.
    pub fn parse_meta(&self) -> DialogueMeta {
        self.meta.as_ref().and_then(|meta| DialogueMeta::deserialize(meta).ok()).unwrap_or_default()
    }

    /// Read apart from the other keys, which an imported corpus may use for its own values.
    pub fn get_topic_turns(&self) -> Option<[usize; 2]> {
        Deserialize::deserialize(&self.meta.as_ref()?["topic_turns"]).ok()
    }

    pub fn set_topic_turns(&mut self, positions: [usize; 2]) {
        self.set_meta("topic_turns", json!(positions));
    }

    /// For a simulated dialogue. Replaces the reserved keys of `meta`, and keeps the others.
    pub fn update_meta(&mut self, meta: &DialogueMeta) {
        if let Value::Object(fields) = json!(meta) {
            fields.into_iter().for_each(|(key, value)| self.set_meta(&key, value));
        }
    }
}

impl Turn {
    pub fn parse_meta(&self) -> TurnMeta {
        self.meta.as_ref().and_then(|meta| TurnMeta::deserialize(meta).ok()).unwrap_or_default()
    }
}

impl Store {
    /// One row with the size of a simulation and its failures.
    pub fn summarize_simulation(&self, corpus: &str) -> Result<Table> {
        self.query_table(
            "SELECT ?1 AS corpus, (SELECT count(*) FROM dialogues WHERE corpus = ?1) AS dialogues,
                    count(*) AS turns, count(*) FILTER (WHERE meta ->> 'cut_off') AS cut_off_turns,
                    (SELECT count(*) FROM dialogues WHERE corpus = ?1 AND end_reason = 'target_error') AS target_errors
             FROM utterances WHERE corpus = ?1",
            &[&corpus],
        )
    }

    /// A row for each dialogue of a replay, with its first departure.
    pub fn summarize_replay(&self, corpus: &str) -> Result<Table> {
        self.query_table(
            "SELECT d.dialogue, end_reason, u.position AS departs_at, u.meta ->> 'stored_reply' AS stored_reply, u.text AS reply,
                    (SELECT count(*) FROM check_results WHERE corpus = ?1 AND dialogue = d.dialogue AND NOT passed) AS failed_checks
             FROM dialogues AS d LEFT JOIN utterances AS u ON u.corpus = ?1 AND u.dialogue = d.dialogue AND u.position = (
                 SELECT min(position) FROM utterances WHERE corpus = ?1 AND dialogue = d.dialogue AND meta ->> 'departs')
             WHERE d.corpus = ?1 ORDER BY d.rowid",
            &[&corpus],
        )
    }

    /// The value of `argument` in the latest call that made `corpus` or, for a replay, its source.
    pub fn find_run_argument(&self, corpus: &str, argument: &str) -> Result<Option<String>> {
        let sql = "WITH RECURSIVE calls AS (
                       SELECT max(run), arguments ->> 'name' AS name, arguments ->> 'source' AS source, arguments ->> ?2 AS value
                       FROM runs WHERE command IN ('simulate', 'replay_dialogues') AND status = 'done'
                           AND NOT arguments ->> 'dry_run' GROUP BY 2
                   ), chain AS (
                       SELECT source, value FROM calls WHERE name = ?1
                       UNION SELECT calls.source, calls.value FROM calls JOIN chain ON calls.name = chain.source AND chain.value IS NULL
                   )
                   SELECT CAST(value AS TEXT) FROM chain WHERE value NOT NULL";
        Ok(self.query_column(sql, [corpus, argument])?.pop())
    }
}

#[test]
fn every_field_of_the_dialogue_meta_is_reserved() {
    let fields = json!(DialogueMeta::default());
    assert!(fields.as_object().unwrap().keys().eq(RESERVED_META_KEYS));
}
