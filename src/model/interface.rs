//! The interface of a language model: its requests, replies and capabilities.

use std::sync::Arc;

use serde_json::Value;

use crate::error::Result;

/// What a model supports besides replying to chat messages.
#[derive(Clone, Copy, Debug, Default)]
pub struct ModelCapabilities {
    /// [`Prompt::Text`].
    pub text_completion: bool,
    /// [`Request::prefill`].
    pub prefill: bool,
    /// [`Request::logits_processor`], with a [`TokenCodec`].
    pub logit_bias: bool,
    /// [`Task::Score`] and [`Reply::values`].
    pub log_probabilities: bool,
    /// [`Request::tools`].
    pub tool_calls: bool,
}

pub(super) const LOCAL_CAPABILITIES: ModelCapabilities = ModelCapabilities {
    text_completion: true,
    prefill: true,
    logit_bias: true,
    log_probabilities: true,
    tool_calls: false,
};

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    System,
    User,
    Assistant,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Message {
    pub role: Role,
    pub content: String,
    /// The assistant's messages and the tools' results that this turn consists of, in OpenAI's
    /// format. If there are any, they are sent in place of `content`.
    #[serde(skip)]
    pub tool_messages: Vec<Value>,
}

impl Message {
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        Self { role, content: content.into(), tool_messages: Vec::new() }
    }

    pub fn from_system(content: impl Into<String>) -> Self {
        Self::new(Role::System, content)
    }

    pub fn from_user(content: impl Into<String>) -> Self {
        Self::new(Role::User, content)
    }

    pub fn from_assistant(content: impl Into<String>) -> Self {
        Self::new(Role::Assistant, content)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Prompt {
    /// At most one system message, then user and assistant in turn, starting and ending with user.
    /// An assistant turn that waits for an answer to its `tool_messages` may follow.
    Chat(Vec<Message>),
    /// Plain text to continue, with no chat template.
    Text(String),
}

/// As a person would read it.
impl std::fmt::Display for Prompt {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Chat(messages) => {
                let formatted = messages.iter().map(|m| format!("[{:?}]\n{}", m.role, m.content));
                f.write_str(&formatted.collect::<Vec<_>>().join("\n"))
            }
        }
    }
}

/// What the model is to do with a prompt.
#[derive(Clone, Debug, PartialEq)]
pub enum Task {
    /// Write until it stops.
    Write,
    /// Write up to the end of the first line.
    WriteLine,
    /// Answer with one of these. A local model scores their first tokens, which must differ; a
    /// server is asked for JSON, and its reply is parsed or else fails as unusable.
    Choose(Vec<String>),
    /// Score this as the reply.
    Score(String),
    /// Return the hidden state of the prompt's last token after this many layers, or else after
    /// each layer.
    ReadHiddenState(Option<usize>),
}

impl Task {
    pub(super) fn requires_local_model(&self) -> bool {
        matches!(self, Self::Score(_) | Self::ReadHiddenState(_))
    }
}

#[derive(Clone)]
pub struct Request {
    pub prompt: Prompt,
    /// The reply's first words, which a local model continues and a server never sees. They are
    /// not part of [`Reply::text`].
    pub prefill: String,
    pub task: Task,
    /// A further answer to [`Task::Choose`] that is accepted from a server. A local model expresses
    /// a tie in its probabilities. It is not part of the cache key.
    pub tie_choice: Option<&'static str>,
    /// Whether a server's JSON answer to [`Task::Choose`] also has the field `reason`, which
    /// [`Reply::raw`] keeps. It is not part of the cache key.
    pub requests_reason: bool,
    pub max_tokens: usize,
    /// 0 takes the likeliest token.
    pub temperature: f64,
    /// Tokens less likely than this share of the likeliest are never sampled. A chat server
    /// applies its own setting.
    pub min_p: f32,
    /// Derive it from what the request is for, never from the order of requests.
    pub seed: u64,
    /// Names the conversation, for a bot that keeps state.
    pub session: Option<String>,
    /// Requests with the same key share cookies, an issued session id or a process, until
    /// [`LanguageModel::close_dialogue`].
    pub dialogue_key: Option<String>,
    /// What the model may call, as OpenAI's array `tools`. It is not part of the cache key.
    pub tools: Option<Arc<Value>>,
    pub logits_processor: Option<Arc<dyn LogitsProcessor>>,
}

impl Request {
    /// A greedy reply of up to 256 tokens.
    pub fn new(prompt: Prompt) -> Self {
        let (prefill, task) = (String::new(), Task::Write);
        Self {
            prompt,
            prefill,
            task,
            tie_choice: None,
            requests_reason: false,
            max_tokens: 256,
            temperature: 0.0,
            // A small model's long tail is mostly noise.
            min_p: 0.02,
            seed: 0,
            session: None,
            dialogue_key: None,
            tools: None,
            logits_processor: None,
        }
    }
}

/// Reshapes a local model's choice of each token.
pub trait LogitsProcessor: Send + Sync {
    /// `probabilities` sum to 1 and have an element for each token of the vocabulary. They may be
    /// left with any positive sum.
    fn adjust_probabilities(&self, written: &[u32], probabilities: &mut [f32]);

    /// Whether it learns from the tokens that it sees. Its requests are then sent even if cached.
    fn is_stateful(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// Retries included.
    pub requests: usize,
    pub prompt_tokens: usize,
    pub completion_tokens: usize,
}

/// A tool call in a bot's reply.
#[derive(Clone, Debug, PartialEq)]
pub struct RequestedCall {
    pub id: Option<String>,
    pub name: String,
    /// JSON, unless the bot wrote something else.
    pub arguments: Option<String>,
    /// Present if the bot has run the call itself.
    pub result: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Reply {
    /// Trimmed, never empty, and without any reasoning. For [`Task::Choose`], the choice.
    pub text: String,
    /// The reply as it came, where that differs from `text` by more than white space.
    pub raw: Option<String>,
    /// Whether `max_tokens` ended it.
    pub cut_off: bool,
    /// Whether a server refused the temperature that was asked for, and used its own.
    pub uses_server_temperature: bool,
    /// The reply cache omits these, and the next four fields.
    pub tool_calls: Vec<RequestedCall>,
    /// Whether `text` is only a label for `tool_calls`.
    pub has_only_calls: bool,
    /// The whole message of a chat server, if the request had tools.
    pub message: Option<Value>,
    /// The session id that the bot has issued to this dialogue.
    pub issued_session: Option<String>,
    /// Whether the bot has set a cookie, by which it may remember the dialogue.
    pub has_cookies: bool,
    /// From a local model, the log-probability of each choice, or of each token that was scored; or
    /// the hidden state.
    pub values: Vec<f32>,
}

impl Reply {
    /// With another text. The first one is kept as [`Self::raw`].
    pub fn with_text(mut self, text: String) -> Self {
        if text != self.text {
            self.raw.get_or_insert(std::mem::replace(&mut self.text, text));
        }
        self
    }
}

/// Why one request got no reply. The others go on.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("the prompt is longer than the model's context")]
    ContextExceeded,
    #[error("the model refused: {0}")]
    Refused(String),
    /// Empty, or not one of the choices.
    #[error("{0}")]
    Unusable(String),
    /// The server still failed when the retries ran out.
    #[error("{0}")]
    Unavailable(String),
}

pub struct FinishedRequest {
    /// As given to [`LanguageModel::submit_request`].
    pub id: usize,
    pub outcome: Result<Reply, Failure>,
    pub usage: Usage,
    pub latency: std::time::Duration,
}

/// A model that replies. Dropping it abandons the requests that are under way.
pub trait LanguageModel: Send {
    /// `provider:name`.
    fn get_name(&self) -> &str;

    /// Which weights, if that is known.
    fn get_revision(&self) -> Option<&str>;

    /// How many requests keep it busy. More may be submitted; they wait.
    fn get_concurrency(&self) -> usize;

    /// How many tokens a prompt and its reply may have together.
    fn get_context_length(&self) -> usize;

    /// How many tokens of recent prompts it keeps, so that a continuation does not read them again.
    /// `None` if that is unknown.
    fn get_prefix_cache_capacity(&self) -> Option<usize> {
        None
    }

    /// Whether it remembers each [`Request::session`]. A request that it may have heard is then
    /// never sent again.
    fn keeps_state(&self) -> bool {
        false
    }

    /// Releases what it holds for a [`Request::dialogue_key`].
    fn close_dialogue(&mut self, _key: &str) {}

    /// Derives a cached reply from its raw form again, so that the result does not depend on the
    /// version of the parser that stored it. `None` if it is unusable.
    fn reparse_cached_reply(&self, _request: &Request, reply: Reply) -> Option<Reply> {
        Some(reply)
    }

    /// Unlike [`super::get_declared_capabilities`], this may send a request to a server.
    fn probe_capabilities(&mut self) -> Result<ModelCapabilities>;

    /// Present if the model has [`ModelCapabilities::logit_bias`].
    fn get_token_codec(&self) -> Option<Arc<dyn TokenCodec>> {
        None
    }

    fn submit_request(&mut self, id: usize, request: Request) -> Result<()>;

    /// Does a short stretch of work, or waits for a moment, and returns the requests that have
    /// finished, if any. An error, such as a bad key or Ctrl-C, ends the whole run.
    fn poll_requests(&mut self) -> Result<Vec<FinishedRequest>>;
}

/// A local model's tokens.
pub trait TokenCodec: Send + Sync {
    /// Control tokens in `text` stay text.
    fn encode_text(&self, text: &str) -> Result<Vec<u32>>;

    /// The text of each token of the vocabulary; empty for control tokens.
    fn list_vocabulary(&self) -> Vec<String>;
}

/// The approximate mean for English.
pub const BYTES_PER_TOKEN: usize = 4;

/// For text whose tokens nobody has counted.
pub fn estimate_tokens(text: &str) -> usize {
    text.len().div_ceil(BYTES_PER_TOKEN)
}
