//! The bot under test. It sees its own prompt and the conversation, and nothing about the user.

use serde::Serialize;
use serde_json::{Value, json};

use super::turn::{Candidate, TurnContext, TurnGenerator, build_chat_messages};
use crate::agent::{AgentSpec, Harness};
use crate::error::Result;
use crate::model::{Message, Prompt, Reply, Request, Role};
use crate::store::scenarios::Scenario;

/// Serialised, it is the part of a run's recipe that concerns the bot.
#[derive(Clone, Serialize)]
pub struct TargetBot {
    #[serde(rename = "target")]
    pub model: String,
    #[serde(rename = "target_prompt")]
    pub prompt: String,
    /// The message that the bot answers when it speaks first.
    #[serde(rename = "target_opening")]
    pub opening: String,
    #[serde(rename = "target opens")]
    pub speaks_first: bool,
    #[serde(rename = "target_max_tokens")]
    pub max_tokens: usize,
    #[serde(rename = "target_temperature")]
    pub temperature: f64,
    /// What the caller says the bot's version is.
    #[serde(rename = "target_version", skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(skip)]
    pub agent: AgentSpec,
    #[serde(skip)]
    pub scenarios: Vec<Scenario>,
    /// How often in one call a failed dialogue with a bot that keeps state is restarted.
    #[serde(skip)]
    pub max_restarts: usize,
}

impl TargetBot {
    pub fn add_to_recipe(&self, recipe: &mut Value, harness: &Harness) {
        for (key, value) in json!(self).as_object().into_iter().flatten() {
            recipe[key] = value.clone();
        }
        harness.add_to_recipe(recipe);
    }

    fn build_messages(&self, context: &TurnContext) -> Vec<Message> {
        let mut messages = build_chat_messages(&self.prompt, &self.opening, context);
        // Only the oldest turns are dropped, so messages and turns align from the end.
        let own_messages = messages.iter_mut().filter(|message| message.role == Role::Assistant);
        let own_turns = context.history.iter().filter(|turn| turn.speaker == context.speaker);
        for (message, turn) in own_messages.rev().zip(own_turns.rev()) {
            message.tool_messages = turn.parse_meta().tool_messages;
        }
        if let Some(turn) = context.dialogue.parse_meta().partial_turn {
            messages.push(Message {
                tool_messages: turn.meta.tool_messages,
                ..Message::from_assistant("")
            });
        }
        messages
    }
}

impl TurnGenerator for TargetBot {
    fn build_requests(&self, context: &TurnContext) -> Result<Vec<Request>> {
        let prompt = Prompt::Chat(self.build_messages(context));
        let Self { max_tokens, temperature, .. } = *self;
        Ok(vec![Request { max_tokens, temperature, seed: context.seed, ..Request::new(prompt) }])
    }

    fn select_reply(&self, _: &TurnContext, mut replies: Vec<Reply>) -> Option<Candidate> {
        replies.pop().map(|reply| Candidate { reply, is_leaving: false })
    }
}
