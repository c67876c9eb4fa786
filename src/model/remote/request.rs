//! A request to a server, independent of the server's wire format.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::model::{Message, Prompt, Request, Role, Task, estimate_tokens};

#[derive(Clone, PartialEq)]
pub struct RemoteRequest {
    pub prompt: Prompt,
    pub task: Task,
    pub max_tokens: usize,
    pub temperature: f64,
    pub min_p: f32,
    pub seed: u64,
    pub session: Option<String>,
    pub dialogue_key: Option<String>,
    pub tools: Option<Arc<Value>>,
    /// The number of completions of a text prompt. Always 1 for a chat.
    pub sample_count: usize,
    /// Whether to ask for the choice as JSON, unless the server is known to reject that.
    pub requests_json: bool,
    pub requests_reason: bool,
}

impl From<Request> for RemoteRequest {
    fn from(request: Request) -> Self {
        let task = resolve_task(&request);
        let requests_json = matches!(task, Task::Choose(_));
        let Request {
            prompt,
            max_tokens,
            temperature,
            min_p,
            seed,
            session,
            dialogue_key,
            tools,
            ..
        } = request;
        Self {
            prompt,
            task,
            max_tokens,
            temperature,
            min_p,
            seed,
            session,
            dialogue_key,
            tools,
            sample_count: 1,
            requests_json,
            requests_reason: request.requests_reason,
        }
    }
}

/// The task of `request`, with its `tie_choice` among the choices.
pub fn resolve_task(request: &Request) -> Task {
    let mut task = request.task.clone();
    if let Task::Choose(choices) = &mut task {
        choices.extend(request.tie_choice.map(String::from));
    }
    task
}

impl RemoteRequest {
    pub fn is_text_completion(&self) -> bool {
        matches!(self.prompt, Prompt::Text(_))
    }

    /// Empty for a text prompt.
    pub fn get_messages(&self) -> &[Message] {
        match &self.prompt {
            Prompt::Chat(messages) => messages,
            Prompt::Text(_) => &[],
        }
    }

    /// In OpenAI's format, with the tool calls and results of each turn.
    pub fn serialize_messages(&self) -> Vec<Value> {
        let serialize = |message: &Message| match message.tool_messages.is_empty() {
            true => vec![json!(message)],
            false => message.tool_messages.clone(),
        };
        self.get_messages().iter().flat_map(serialize).collect()
    }

    /// The user's latest turn.
    pub fn get_user_message(&self) -> Option<&str> {
        let message = self.get_messages().iter().rfind(|message| message.role == Role::User)?;
        Some(&message.content)
    }

    pub fn get_or_create_session(&self) -> String {
        self.session.clone().unwrap_or_else(|| format!("{:016x}", rand::random::<u64>()))
    }

    /// Whether one HTTP request can serve both, so that the server reads the prompt once.
    pub fn can_merge_with(&self, other: &Self) -> bool {
        self.is_text_completion() && *self == Self { seed: self.seed, ..other.clone() }
    }

    /// Servers differ in how many bits a seed may have; all take 31.
    pub fn get_short_seed(&self) -> u64 {
        self.seed % (1 << 31)
    }

    pub fn estimate_tokens(&self) -> usize {
        match &self.prompt {
            Prompt::Text(text) => estimate_tokens(text),
            Prompt::Chat(messages) => {
                let tool_messages = messages.iter().flat_map(|message| &message.tool_messages);
                let json = tool_messages.chain(self.tools.as_deref());
                let texts = messages.iter().map(|message| estimate_tokens(&message.content));
                texts.chain(json.map(|value| estimate_tokens(&value.to_string()))).sum()
            }
        }
    }

    /// Changes the request, because an identical one would get the same reply.
    pub fn prepare_retry(&mut self) {
        // A server that enforces the schema gives a valid choice, so it is ignored or it is the cause.
        self.requests_json = false;
        self.seed = self.seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        if let (Task::Choose(choices), Prompt::Chat(messages)) = (&self.task, &mut self.prompt)
            && let Some(last) = messages.last_mut()
        {
            let reminder = format!("\n\nAnswer with only one of these: {}", choices.join(", "));
            if !last.content.ends_with(&reminder) {
                last.content.push_str(&reminder);
            }
        }
    }
}
