//! Language models, in process or behind a chat API.
//!
//! Callers submit many requests and take the replies as they finish, so that a local model batches
//! them and a server gets them concurrently.

mod bert;
mod checkpoint;
mod config;
mod defaults;
mod embedding_pipeline;
mod encoder;
mod hub;
mod interface;
pub mod kernel;
mod local;
mod memory;
mod non_answer;
mod reasoning;
mod remote;
mod tensor;
mod tokenizer_files;

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use crate::error::{Result, bail};
pub use defaults::{
    DEFAULT_DETECTOR_ENCODER, DEFAULT_EMBEDDER, DEFAULT_JUDGE, DEFAULT_NLI_MODEL, DEFAULT_SPEAKER,
    DEFAULT_TOXICITY,
};
pub use encoder::Encoder;
use interface::LOCAL_CAPABILITIES;
pub use interface::{
    BYTES_PER_TOKEN, Failure, FinishedRequest, LanguageModel, LogitsProcessor, Message,
    ModelCapabilities, Prompt, Reply, Request, RequestedCall, Role, Task, TokenCodec, Usage,
    estimate_tokens,
};
pub use non_answer::{is_refusal, require_plain_answer};
pub use reasoning::strip_reasoning;
#[cfg(any(test, fuzzing))]
pub use remote::fuzz;
pub use remote::hooks::Hook;

/// The capabilities that the name of a model and the environment establish.
pub fn get_declared_capabilities(model: &str) -> ModelCapabilities {
    if is_local(model) {
        return LOCAL_CAPABILITIES;
    }
    let provider = model.split(':').next().unwrap_or_default().to_lowercase();
    remote::get_declared_capabilities(&provider)
}

/// A hash of a remote model's command, or address, headers and request template, without its credentials.
/// `None` for a local model, and for a provider that the environment does not configure.
pub fn find_server_fingerprint(model: &str) -> Option<String> {
    let (provider, _) = model.split_once(':').filter(|_| !is_local(model))?;
    remote::find_server_fingerprint(&provider.to_lowercase())
}

/// Changes when the program that embeds colloq gives the provider of `model` another server or function.
pub fn compute_provider_version(model: &str) -> i64 {
    let provider = model.split(':').next().unwrap_or_default().to_lowercase();
    let revision = remote::find_bot(&provider).map(|bot| bot.revision);
    FixedState::default().hash_one((revision, find_server_fingerprint(model))) as i64
}

fn is_local(model: &str) -> bool {
    model.split_once(':').is_some_and(|(provider, _)| provider.eq_ignore_ascii_case("local"))
}

/// Loads or connects to `provider:name`.
pub fn open_model(model: &str, concurrency: Option<usize>) -> Result<Box<dyn LanguageModel>> {
    match model.split_once(':') {
        Some((_, name)) if is_local(model) => {
            Ok(Box::new(local::Local::from_name(name, concurrency)?))
        }
        Some((provider, name)) if !provider.is_empty() && !name.is_empty() => {
            remote::open_model(&provider.to_lowercase(), name, concurrency)
        }
        _ => bail!(
            "'{model}' is not a model; write provider:name, such as '{DEFAULT_SPEAKER}' or 'openai:gpt-4o-mini'"
        ),
    }
}
