//! Converting a server's completion into the reply that the task requires.

use serde_json::Value;

use super::choice::parse_choice;
use crate::model::reasoning::strip_reasoning;
use crate::model::{Failure, Reply, RequestedCall, Task};

#[derive(Default)]
pub struct Completion {
    pub content: String,
    /// Reasoning that came in a field of its own.
    pub reasoning: Option<String>,
    pub refusal: Option<String>,
    pub tool_calls: Vec<RequestedCall>,
    /// See [`Reply::has_only_calls`] and [`Reply::message`].
    pub has_only_calls: bool,
    pub message: Option<Value>,
    pub cut_off: bool,
}

impl Completion {
    pub fn has_reasoning(&self) -> bool {
        self.reasoning.is_some() || self.extract_answer() != self.content.trim()
    }

    pub fn extract_answer(&self) -> String {
        strip_reasoning(&self.content, self.cut_off)
    }

    pub fn parse_reply(&self, task: &Task) -> Result<Reply, Failure> {
        if let Some(refusal) = &self.refusal {
            return Err(Failure::Refused(refusal.clone()));
        }
        let answer = self.extract_answer();
        let (text, cut_off) = match (task, answer.split_once('\n')) {
            _ if answer.is_empty() => return Err(Failure::Unusable("the reply was empty".into())),
            (Task::WriteLine, Some((line, _))) => (line.trim(), false),
            (Task::Choose(choices), _) => match parse_choice(&answer, choices, self.cut_off) {
                Some(choice) => (choice, false),
                None => {
                    let (start, choices) = (format_excerpt(&answer), choices.join(", "));
                    return Err(Failure::Unusable(format!("'{start}' is not one of {choices}")));
                }
            },
            _ => (&*answer, self.cut_off),
        };
        let raw = match &self.reasoning {
            Some(reasoning) => Some(format!("<think>{reasoning}</think>{}", self.content)),
            None => (text != self.content.trim()).then(|| self.content.clone()),
        };
        Ok(Reply {
            text: text.to_owned(),
            raw,
            cut_off,
            tool_calls: self.tool_calls.clone(),
            has_only_calls: self.has_only_calls,
            message: self.message.clone(),
            ..Reply::default()
        })
    }
}

/// The start of a text, on one line.
pub fn format_excerpt(text: &str) -> String {
    let words: Vec<_> = text.split_whitespace().take(100).collect();
    words.join(" ").chars().take(300).collect()
}
