//! A simulated speaker at one turn: all that the stages of the pipeline know about them.

use rand::seq::IteratorRandom;

use super::examples::{Example, shorten_text};
use crate::model::{ModelCapabilities, Reply};
use crate::simulate::steering::{DialogueAct, TurnTarget};
use crate::simulate::turn::{TurnContext, estimate_turn_tokens};
use crate::stats;
use crate::store::corpus::{Participant, Turn};
use crate::store::scenarios::ASSISTANT;

const MAX_LABEL_WORDS: usize = 4;
/// CANDOR's scale, from 1 to 9.
const AFFECT_LEVELS: [&str; 9] = [
    "extremely negative",
    "very negative",
    "moderately negative",
    "slightly negative",
    "neutral",
    "slightly positive",
    "moderately positive",
    "very positive",
    "extremely positive",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Setting {
    /// With another simulated speaker, for this many turns.
    InPair { turns: usize },
    /// With a bot, until the speaker leaves.
    WithTarget,
    /// With the other side of a real dialogue.
    WithRecording,
}

pub struct SimulatedSpeaker<'a> {
    /// Its dialogue has the speaker's goal and facts.
    pub context: TurnContext<'a>,
    pub setting: Setting,
    /// Of the model that writes the turn.
    pub capabilities: ModelCapabilities,
    /// The id that gets the first label in a transcript: the user, or the first of a pair.
    pub primary_speaker: &'a str,
    /// True in a run with checks, which would fail a bot that was never asked to act.
    pub must_state_goal: bool,
    pub examples: &'a [Example],
    /// The length, the dialogue act and the feature values to aim at.
    pub target: Option<TurnTarget<'a>>,
}

impl SimulatedSpeaker<'_> {
    pub fn is_in_pair(&self) -> bool {
        matches!(self.setting, Setting::InPair { .. })
    }

    /// Whether `next_turn` simulates the assistant's side of a log.
    pub fn is_assistant(&self) -> bool {
        self.setting == Setting::WithRecording && self.context.role == Some(ASSISTANT)
    }

    /// What a transcript calls the primary speaker and the other one. A pair with two roles is
    /// labelled by them, because with `A` and `B` a small model swaps the roles.
    pub fn list_labels(&self) -> [String; 2] {
        let find_roles = || {
            self.context.role?;
            let example = self.examples.last();
            let (dialogue, primary) = example
                .map_or((self.context.dialogue, self.primary_speaker), |example| {
                    (&example.dialogue, &*example.primary_speaker)
                });
            let [first, second] = [true, false].map(|is_primary| {
                let turn =
                    dialogue.turns.iter().find(|turn| (turn.speaker == primary) == is_primary)?;
                Some(shorten_text(&turn.role.as_ref()?.replace(':', " "), MAX_LABEL_WORDS))
            });
            Some([first?, second?]).filter(|[first, second]| first != second)
        };
        match self.setting {
            Setting::InPair { .. } => find_roles().unwrap_or(["A", "B"].map(String::from)),
            _ if self.is_assistant() => ["Assistant", "User"].map(String::from),
            _ => ["User", "Assistant"].map(String::from),
        }
    }

    pub fn find_participant(&self) -> Option<&Participant> {
        self.context
            .dialogue
            .participants
            .iter()
            .find(|person| person.speaker == self.context.speaker)
    }

    pub fn get_persona(&self) -> Option<&str> {
        self.find_participant().and_then(Participant::get_persona_text)
    }

    /// The texts that state what the speaker wants and knows.
    pub fn iterate_facts(&self) -> impl Iterator<Item = &str> {
        let dialogue = self.context.dialogue;
        [dialogue.goal.as_deref(), dialogue.facts.as_deref(), self.get_persona()]
            .into_iter()
            .flatten()
    }

    /// For a pair of real people, the visible turns of their own dialogue.
    fn iterate_own_turns(&self) -> impl Iterator<Item = &Turn> {
        let source = self.context.dialogue.source_dialogue.as_ref();
        let own = self.examples.iter().filter(move |example| Some(&example.dialogue.id) == source);
        own.flat_map(|example| &example.dialogue.turns)
    }

    /// The texts that come from the speaker's own source: their facts, topic and real turns.
    pub fn list_own_sources(&self) -> Vec<&str> {
        let texts = self.iterate_facts().chain(self.context.dialogue.topic.as_deref());
        texts.chain(self.iterate_own_turns().map(|turn| &*turn.text)).collect()
    }

    /// A real acknowledgement such as "Uh-huh.", if one is planned. A server's model rarely writes one.
    pub fn draw_own_acknowledgement(&self) -> Option<Reply> {
        let is_acknowledgement =
            |text: &str| DialogueAct::classify_text(text) == DialogueAct::Acknowledgement;
        let is_due = self.target.as_ref()?.act == DialogueAct::Acknowledgement
            && DialogueAct::classify_text(&self.context.history.last()?.text)
                != DialogueAct::Question;
        let turns =
            self.iterate_own_turns().filter(|turn| is_due && is_acknowledgement(&turn.text));
        let turn = turns.choose(&mut stats::create_rng(self.context.seed, "acknowledgement"))?;
        Some(Reply { text: turn.text.clone(), ..Reply::default() })
    }

    /// A candidate far longer than any turn of the examples would not be selected, so it is cut short.
    pub fn limit_reply_tokens(&self, max_tokens: usize) -> usize {
        let turns = self.examples.iter().flat_map(|example| {
            example
                .dialogue
                .turns
                .iter()
                .filter(|turn| turn.speaker == example.primary_speaker || self.is_in_pair())
        });
        let limit = match &self.target {
            Some(target) => Some(2 * target.words),
            None => turns.map(|turn| estimate_turn_tokens(&turn.text)).max(),
        };
        limit.map_or(max_tokens, |limit| max_tokens.min(limit + 30))
    }
}

pub fn describe_affect(affect: f64) -> Option<&'static str> {
    (1.0..=9.0).contains(&affect).then(|| AFFECT_LEVELS[affect.round() as usize - 1])
}
