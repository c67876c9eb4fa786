//! What a turn does in a conversation, as far as its words and punctuation show.

use crate::text::style::{is_backchannel, is_question};
use crate::text::{Tokens, count_words};

/// A turn of at most this many words is an acknowledgement or a short answer, with its own grammar.
pub const MAX_SHORT_TURN_WORDS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum DialogueAct {
    Question,
    Acknowledgement,
    /// A turn that stops in mid-sentence.
    Unfinished,
    Statement,
}

impl DialogueAct {
    pub fn classify_text(text: &str) -> Self {
        let tokens = Tokens::new(text);
        if is_question(&tokens) {
            Self::Question
        } else if is_backchannel(&tokens) {
            Self::Acknowledgement
        } else if text.trim_end().ends_with(['.', '!']) {
            Self::Statement
        } else {
            Self::Unfinished
        }
    }
}

/// The plan for one turn.
#[derive(Clone, Copy)]
pub struct TurnPlan {
    pub words: usize,
    pub act: DialogueAct,
}

impl TurnPlan {
    pub fn from_text(text: &str) -> Self {
        Self { words: count_words(text).max(1), act: DialogueAct::classify_text(text) }
    }
}
