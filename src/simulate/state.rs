//! One dialogue while it is being simulated: whose turn it is, and when it is over.

use std::time::Duration;

use rand::Rng;
use serde_json::json;

use super::plan::SourceDialogue;
use super::turn::{Candidate, TurnContext};
use crate::agent::Script;
use crate::error::{Result, invalid};
use crate::model::{Failure, Reply, Usage};
use crate::stats;
use crate::store::corpus::{Dialogue, Turn};
use crate::store::scenarios::{ASSISTANT, USER};
use crate::store::simulation::{AbandonedSession, DialogueMeta, PartialTurn, TurnMeta};
use crate::text::Tokens;
use crate::text::style::is_farewell;

/// Who answers the first simulated speaker.
#[derive(Clone, Copy)]
pub enum Counterpart<'a> {
    SimulatedSpeaker,
    TargetBot,
    /// The other side of this real dialogue.
    RecordedSpeaker(&'a SourceDialogue),
    /// The target, and nobody is simulated: the user's turns are stored ones.
    Replay(&'a Script),
}

/// The progress on the next turn, in this call.
#[derive(Default)]
pub struct PendingTurn {
    pub attempt: usize,
    /// A slot for each request of this attempt.
    pub outcomes: Vec<Option<Result<Reply, Failure>>>,
    /// Retries inside the model client.
    pub retries: usize,
    pub latency: Duration,
    pub usage: Usage,
}

pub struct DialogueState<'a> {
    /// Its `meta` is out of date until [`Self::sync_meta`].
    pub dialogue: Dialogue,
    pub meta: DialogueMeta,
    speakers: [(String, Option<String>); 2],
    counterpart: Counterpart<'a>,
    turn_limit: usize,
    /// The tokens that a prompt may have, for the simulated speakers and for the target. They shrink
    /// if a model's context proves smaller.
    pub token_limits: [usize; 2],
    pub pending: PendingTurn,
    /// How many of the turns are in the database.
    pub saved_turns: usize,
    /// In this call.
    pub restarts: usize,
    pub redraws: usize,
    /// Whether the setup program has run for this draft.
    pub is_set_up: bool,
}

impl<'a> DialogueState<'a> {
    pub fn new(
        dialogue: Dialogue,
        counterpart: Counterpart<'a>,
        turn_limit: usize,
        token_limits: [usize; 2],
    ) -> Result<Self> {
        let meta = dialogue.parse_meta();
        let speakers = meta.speakers.clone().ok_or_else(|| {
            invalid!(
                "dialogue '{}': meta has no valid 'speakers'; add replace => true",
                dialogue.id
            )
        })?;
        let (saved_turns, pending) = (dialogue.turns.len(), PendingTurn::default());
        let mut state = Self {
            dialogue,
            meta,
            speakers,
            counterpart,
            turn_limit,
            token_limits,
            pending,
            saved_turns,
            restarts: 0,
            redraws: 0,
            is_set_up: false,
        };
        if state.dialogue.is_pending() {
            state.copy_recorded_turns();
        }
        Ok(state)
    }

    pub fn sync_meta(&mut self) -> &Dialogue {
        self.dialogue.update_meta(&self.meta);
        &self.dialogue
    }

    /// The stored position of the turn with this index.
    pub fn get_position(&self, index: usize) -> usize {
        match self.counterpart {
            Counterpart::RecordedSpeaker(real) => real.positions[index],
            _ => index + 1,
        }
    }

    pub fn count_remaining_turns(&self) -> usize {
        let limit = match self.counterpart {
            _ if !self.dialogue.is_pending() => 0,
            Counterpart::RecordedSpeaker(real) => self.turn_limit.min(real.positions.len()),
            _ => self.turn_limit,
        };
        limit.saturating_sub(self.dialogue.turns.len())
    }

    pub fn awaits_target(&self) -> bool {
        let (_, role) = &self.speakers[self.dialogue.turns.len() % 2];
        matches!(self.counterpart, Counterpart::TargetBot | Counterpart::Replay(_))
            && role.as_deref() == Some(ASSISTANT)
    }

    /// 1 if the target is to speak, else 0.
    pub fn get_side(&self) -> usize {
        self.awaits_target().into()
    }

    /// Each turn so far that a simulated speaker wrote, with its context.
    pub fn iterate_simulated_turns(&self) -> impl Iterator<Item = (TurnContext<'_>, &str)> {
        let turns =
            self.dialogue.turns.iter().enumerate().filter(|(_, turn)| match self.counterpart {
                Counterpart::SimulatedSpeaker => true,
                Counterpart::Replay(_) => false,
                Counterpart::TargetBot => turn.speaker != ASSISTANT,
                Counterpart::RecordedSpeaker(real) => real.get_user() == Some(&turn.speaker),
            });
        turns.map(|(index, turn)| (self.create_context_at(index, 0), &*turn.text))
    }

    /// For the next turn.
    pub fn create_context(&self, seed: u64) -> TurnContext<'_> {
        self.create_context_at(self.dialogue.turns.len(), seed)
    }

    fn create_context_at(&self, index: usize, seed: u64) -> TurnContext<'_> {
        let dialogue = &self.dialogue;
        let (history, speaker, role) = match self.counterpart {
            Counterpart::RecordedSpeaker(SourceDialogue { dialogue: real, .. }) => {
                (&real.turns[..index], &real.turns[index].speaker, &real.turns[index].role)
            }
            _ => {
                (&dialogue.turns[..index], &self.speakers[index % 2].0, &self.speakers[index % 2].1)
            }
        };
        let attempt = self.meta.failed_attempts.unwrap_or(0) + self.pending.attempt;
        let mut label = format!("{} {index} {attempt}", dialogue.id);
        if let Some(drafts) = self.meta.redrawn.as_ref().filter(|_| speaker != ASSISTANT) {
            label += &format!(" draw {}", drafts.len());
        }
        TurnContext {
            dialogue,
            history,
            speaker,
            role: role.as_deref(),
            attempt: self.pending.attempt,
            token_limit: self.token_limits[self.get_side()],
            seed: stats::create_rng(seed, &label).random(),
        }
    }

    /// Identifies this draft of the dialogue to the bot's client.
    pub fn get_dialogue_key(&self) -> String {
        let drafts = [&self.meta.abandoned, &self.meta.redrawn].into_iter().flatten().flatten();
        format!("{} {}", drafts.count(), self.dialogue.id)
    }

    /// Moves the costs of the latest requests into the turn that is being written, and returns that.
    pub fn take_partial_turn(&mut self) -> PartialTurn {
        let PendingTurn { attempt, retries, latency, usage, .. } =
            std::mem::take(&mut self.pending);
        let mut turn = self.meta.partial_turn.take().unwrap_or_default();
        turn.meta.attempts += self.meta.failed_attempts.take().unwrap_or(0) + attempt + retries;
        turn.meta.latency_ms += latency.as_millis() as u64;
        if self.awaits_target() {
            *turn.meta.prompt_tokens.get_or_insert(0) += usage.prompt_tokens;
            *turn.meta.completion_tokens.get_or_insert(0) += usage.completion_tokens;
        }
        turn
    }

    /// Adds the candidate as a turn, unless it has no text, and decides whether the dialogue is over.
    pub fn accept_candidate(&mut self, Candidate { reply, is_leaving }: Candidate) {
        let context = self.create_context(0);
        let (speaker, role) = (context.speaker.to_owned(), context.role.map(String::from));
        let PartialTurn { mut texts, meta } = self.take_partial_turn();
        let mut meta = TurnMeta {
            attempts: meta.attempts + 1,
            cut_off: reply.cut_off,
            done: is_leaving,
            own_temperature: reply.uses_server_temperature,
            raw: reply.raw,
            ..meta
        };
        self.meta.error = None;
        if reply.text.is_empty() {
            self.dialogue.end_reason = Some("user_done".into());
            return;
        }
        texts.push(reply.text);
        let (text, Dialogue { turns, tool_calls, .. }) = (texts.join("\n"), &mut self.dialogue);
        if let Counterpart::Replay(script) = self.counterpart {
            script.mark_divergence(turns.len(), &text, tool_calls, &mut meta);
        }
        turns.push(Turn { speaker, role, text, meta: Some(json!(meta)) });
        self.dialogue.end_reason = self.find_end_reason().map(String::from);
        self.copy_recorded_turns();
    }

    /// In a replay, adds the user's stored turn if that is next.
    fn copy_scripted_turn(&mut self, script: &Script) {
        let index = self.dialogue.turns.len();
        if index < script.turn_count && !self.awaits_target() {
            let (speaker, role) = self.speakers[index % 2].clone();
            let text = script.get_text(index).to_owned();
            self.dialogue.turns.push(Turn { speaker, role, text, meta: None });
        }
        if self.dialogue.turns.len() >= script.turn_count {
            self.dialogue.end_reason = Some("source_ended".into());
        }
    }

    /// Adds the real turns up to the next one of the simulated speaker.
    fn copy_recorded_turns(&mut self) {
        let real = match self.counterpart {
            Counterpart::RecordedSpeaker(real) => real,
            Counterpart::Replay(script) => return self.copy_scripted_turn(script),
            _ => return,
        };
        let turns = &real.dialogue.turns[..real.positions.len().min(self.turn_limit)];
        let remaining = turns.iter().skip(self.dialogue.turns.len());
        let recorded = remaining.take_while(|turn| Some(&*turn.speaker) != real.get_user());
        self.dialogue.turns.extend(recorded.map(|turn| Turn { meta: None, ..turn.clone() }));
        if self.dialogue.turns.len() >= turns.len() {
            let is_whole = turns.len() == real.positions.len();
            self.dialogue.end_reason =
                Some(if is_whole { "source_ended" } else { "turn_limit" }.into());
        }
    }

    fn find_end_reason(&self) -> Option<&'static str> {
        let says_goodbye = |turn: &Turn| is_farewell(&Tokens::new(&turn.text));
        let is_user = |turn: &Turn| {
            matches!(self.counterpart, Counterpart::TargetBot) && turn.role.as_deref() == Some(USER)
        };
        match &self.dialogue.turns[..] {
            _ if matches!(
                self.counterpart,
                Counterpart::RecordedSpeaker(_) | Counterpart::Replay(_)
            ) =>
            {
                None
            }
            // The bot answers a user's last words, which may ask it to act.
            [.., last_words, _] if last_words.parse_meta().done => Some("user_done"),
            turns if turns.len() >= self.turn_limit => Some("turn_limit"),
            [.., a, b] if says_goodbye(a) && says_goodbye(b) => Some("goodbye"),
            [.., a, _, b] if is_user(b) && says_goodbye(a) && says_goodbye(b) => Some("goodbye"),
            _ => None,
        }
    }

    /// Starts again under a new session. The turns of the old one are kept in `abandoned`.
    pub fn open_session(&mut self, error: Option<String>) {
        let is_replay = matches!(self.counterpart, Counterpart::Replay(_));
        let is_unused = self.dialogue.turns.is_empty() || is_replay && self.saved_turns == 0;
        if error.is_some() || !is_unused {
            let draft = self.discard_draft(error);
            self.meta.abandoned.get_or_insert_default().push(draft);
        }
        self.meta.session = Some(generate_session_id());
    }

    /// Starts again with other seeds for the user. The old turns are kept in `redrawn`.
    pub fn resample_turn(&mut self, reason: String) {
        let draft = self.discard_draft(Some(reason));
        self.meta.session = draft.session.as_ref().map(|_| generate_session_id());
        self.meta.redrawn.get_or_insert_default().push(draft);
        self.redraws += 1;
    }

    fn discard_draft(&mut self, error: Option<String>) -> AbandonedSession {
        let turns = self.dialogue.turns.drain(..).map(|turn| turn.text).collect();
        let session = self.meta.issued_session.take().or(self.meta.session.take());
        (self.pending, self.meta.error, self.meta.failed_attempts, self.meta.partial_turn) =
            Default::default();
        (self.dialogue.tool_calls, self.dialogue.end_reason, self.saved_turns, self.is_set_up) =
            Default::default();
        self.copy_recorded_turns();
        AbandonedSession { session, error, turns }
    }

    /// Notes what the bot has issued. A dialogue with a session is restarted, and never resumed.
    pub fn record_session(&mut self, reply: &Reply) {
        self.meta.issued_session.clone_from(&reply.issued_session);
        if reply.has_cookies {
            self.meta.session.get_or_insert_with(generate_session_id);
        }
    }
}

/// Not from the seed: the bot would remember the session from the last run.
fn generate_session_id() -> String {
    format!("{:032x}", rand::random::<u128>())
}
