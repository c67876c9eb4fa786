//! A prompt from SQL. The function and the command make the same request, so each finds the
//! other's stored replies.

use crate::model::{Message, Prompt, Request};

pub const DEFAULT_MAX_TOKENS: usize = 512;

pub fn build_request(prompt: &str, max_tokens: usize) -> Request {
    Request { max_tokens, ..Request::new(Prompt::Chat(vec![Message::from_user(prompt)])) }
}
