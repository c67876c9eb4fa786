//! The interface between the scheduler and whatever writes a turn, and fitting turns into a prompt.

use crate::error::Result;
use crate::model::{Message, Reply, Request, Role, estimate_tokens};
use crate::store::corpus::{Dialogue, Turn};

/// For one turn in one call.
pub const MAX_ATTEMPTS: usize = 4;
/// Old turns are dropped this many at a time, so that a model's prefix cache stays valid in between.
const DROP_STEP: usize = 8;

/// The turn that is to be written.
#[derive(Clone, Copy)]
pub struct TurnContext<'a> {
    /// For its id, topic, goal, facts and participants. The turns to answer are in `history`.
    pub dialogue: &'a Dialogue,
    pub history: &'a [Turn],
    /// The id and the role of whoever speaks.
    pub speaker: &'a str,
    pub role: Option<&'a str>,
    /// From 0, and below [`MAX_ATTEMPTS`].
    pub attempt: usize,
    /// How many tokens the prompt may have.
    pub token_limit: usize,
    /// Differs for each dialogue, turn and attempt.
    pub seed: u64,
}

impl TurnContext<'_> {
    pub fn get_previous_text(&self) -> &str {
        self.history.last().map_or("", |turn| &turn.text)
    }

    pub fn iterate_own_texts(&self) -> impl Iterator<Item = &str> {
        self.history.iter().filter(|turn| turn.speaker == self.speaker).map(|turn| &*turn.text)
    }
}

pub struct Candidate {
    /// Its text is empty if the speaker leaves without a word.
    pub reply: Reply,
    pub is_leaving: bool,
}

/// It keeps no state about a dialogue outside the context, so an interrupted run can resume.
pub trait TurnGenerator {
    /// A request for each candidate.
    fn build_requests(&self, context: &TurnContext) -> Result<Vec<Request>>;

    /// The turn, from the replies in the order of their requests. `None` asks for another attempt.
    fn select_reply(&self, context: &TurnContext, replies: Vec<Reply>) -> Option<Candidate>;
}

/// Somewhat more tokens than a model makes of `text` as a turn.
pub fn estimate_turn_tokens(text: &str) -> usize {
    estimate_tokens(text) * 4 / 3 + 5
}

/// How many of the oldest `texts` to drop so that the rest fit in `token_limit`. The last is kept.
pub fn count_turns_to_drop(texts: &[&str], token_limit: usize) -> usize {
    let mut total = 0;
    let fitting = texts.iter().rev().take_while(|text| {
        total += estimate_turn_tokens(text);
        total <= token_limit
    });
    let needed = texts.len() - fitting.count().max(1).min(texts.len());
    Some(needed.next_multiple_of(DROP_STEP)).filter(|&count| count < texts.len()).unwrap_or(needed)
}

/// Appends a turn as the speaker sees it: their own turns are the assistant's. Consecutive turns of
/// one side are joined, because chat templates require the roles to alternate.
pub fn push_chat_turn(messages: &mut Vec<Message>, is_own: bool, text: &str) {
    let role = if is_own { Role::Assistant } else { Role::User };
    match messages.last_mut().filter(|last| last.role == role) {
        Some(last) => last.content += &format!("\n{text}"),
        None => messages.push(Message::new(role, text)),
    }
}

/// The dialogue as a chat. `opening` is the message that the speaker answers when the other side
/// has said nothing. The system message and the first message are never dropped.
pub fn build_chat_messages(system: &str, opening: &str, context: &TurnContext) -> Vec<Message> {
    let mut messages = Vec::new();
    if context.history.first().is_none_or(|turn| turn.speaker == context.speaker) {
        push_chat_turn(&mut messages, false, opening);
    }
    for turn in context.history {
        push_chat_turn(&mut messages, turn.speaker == context.speaker, &turn.text);
    }
    if messages.len().is_multiple_of(2) {
        push_chat_turn(&mut messages, false, "(Go on.)");
    }
    let texts: Vec<_> = messages.iter().map(|message| &*message.content).collect();
    let fixed_tokens = estimate_turn_tokens(system) + estimate_turn_tokens(texts[0]);
    let dropped =
        count_turns_to_drop(&texts[1..], context.token_limit.saturating_sub(fixed_tokens));
    // In pairs, so that the roles still alternate.
    let dropped = dropped.next_multiple_of(2).min(texts.len().saturating_sub(3));
    messages.splice(1..1 + dropped, []);
    (!system.is_empty()).then(|| Message::from_system(system)).into_iter().chain(messages).collect()
}
