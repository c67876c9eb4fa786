//! Models that colloq does not run: OpenAI-compatible servers, bots with an API of their own, programs,
//! and the host's functions.

mod choice;
mod completion;
mod connection;
mod custom_api;
mod endpoint;
mod error_body;
mod fingerprint;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod hooks;
mod hosted;
mod json_protocol;
mod limits;
mod message;
mod openai;
mod process;
mod program;
mod quirk;
mod request;
mod response;
mod secrets;
mod session;
mod stream;
mod usage;
mod variables;

use std::sync::{Arc, mpsc};

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use super::{
    Failure, FinishedRequest, LanguageModel, ModelCapabilities, Prompt, Reply, Request, Role,
};
use crate::error::{Error, Result, bail};
use crate::interrupt;
use completion::Completion;
use connection::Connection;
use custom_api::CustomApi;
use endpoint::Endpoint;
use hosted::HostedModel;
pub use hosted::find_bot;
use limits::POLL_TIMEOUT;
use program::ProgramModel;
use request::{RemoteRequest, resolve_task};
use variables::Variables;

const DEFAULT_CONCURRENCY: usize = 8;
const MAX_CONCURRENCY: usize = 1024;
/// A server that fails this many requests before it answers one is taken to be broken.
const MAX_INITIAL_FAILURES: usize = 16;

pub fn get_declared_capabilities(provider: &str) -> ModelCapabilities {
    if find_bot(provider).is_some()
        || Variables::from_environment(provider).get_setting("COMMAND").is_some()
    {
        return json_protocol::get_capabilities();
    }
    let endpoint = Endpoint::new(provider, "", &|name| std::env::var(name).ok());
    endpoint.map(|endpoint| endpoint.get_capabilities()).unwrap_or_default()
}

/// `None` if the environment does not configure `provider`.
pub fn find_server_fingerprint(provider: &str) -> Option<String> {
    if find_bot(provider).is_some() {
        return Some(hosted::FINGERPRINT.into());
    }
    if let Some(command) = Variables::from_environment(provider).get_setting("COMMAND") {
        return Some(fingerprint::compute_command_fingerprint(&command));
    }
    let endpoint = Endpoint::new(provider, "", &|name| std::env::var(name).ok());
    endpoint.ok().map(|endpoint| endpoint.fingerprint)
}

pub fn open_model(
    provider: &str,
    model: &str,
    concurrency: Option<usize>,
) -> Result<Box<dyn LanguageModel>> {
    let concurrency = concurrency.unwrap_or(DEFAULT_CONCURRENCY);
    if !(1..=MAX_CONCURRENCY).contains(&concurrency) {
        bail!("concurrency must be from 1 to {MAX_CONCURRENCY}, not {concurrency}");
    }
    if let Some(bot) = find_bot(provider) {
        return Ok(Box::new(HostedModel::new(provider, model, bot, concurrency)?));
    }
    Ok(match ProgramModel::from_provider(provider, model, concurrency)? {
        Some(program) => Box::new(program),
        None => Box::new(RemoteModel::new(provider, model, concurrency)?),
    })
}

/// Requests run on a thread of their own, so that they go on, and their latency is exact, while the caller
/// saves a turn or runs a local model.
struct RemoteModel {
    name: String,
    concurrency: usize,
    connection: Arc<Connection>,
    runtime: Handle,
    sender: mpsc::Sender<Result<Vec<FinishedRequest>>>,
    receiver: mpsc::Receiver<Result<Vec<FinishedRequest>>>,
    /// Requests since the last poll, each with the ids that it serves.
    queued_requests: Vec<(Vec<usize>, RemoteRequest)>,
    /// `None` until the server has been probed.
    text_completion: Option<bool>,
    /// `None` once a request has been answered.
    initial_failure_count: Option<usize>,
    /// Ends the run, after the replies that came before it have been returned.
    fatal_error: Option<Error>,
    _stop_on_drop: oneshot::Sender<()>,
}

impl RemoteModel {
    fn new(provider: &str, model: &str, concurrency: usize) -> Result<Self> {
        let endpoint = Endpoint::new(provider, model, &|name| std::env::var(name).ok())?;
        let to_start_error = |error| Error::Model(format!("cannot start the HTTP client: {error}"));
        let runtime = Builder::new_current_thread().enable_all().build().map_err(to_start_error)?;
        let handle = runtime.handle().clone();
        let (stop, stopped) = oneshot::channel();
        std::thread::Builder::new()
            .spawn(move || runtime.block_on(stopped))
            .map_err(to_start_error)?;
        let (sender, receiver) = mpsc::channel();
        Ok(Self {
            name: format!("{provider}:{model}"),
            concurrency,
            queued_requests: Vec::new(),
            text_completion: endpoint.text_completion,
            connection: Arc::new(Connection::new(endpoint, concurrency)?),
            runtime: handle,
            sender,
            receiver,
            initial_failure_count: Some(0),
            fatal_error: None,
            _stop_on_drop: stop,
        })
    }

    fn count_initial_failures(&mut self, finished: &FinishedRequest) {
        match (&finished.outcome, &mut self.initial_failure_count) {
            (Err(Failure::Unavailable(reason)), Some(failures)) => {
                *failures += 1;
                if *failures == MAX_INITIAL_FAILURES {
                    let message =
                        format!("the first {MAX_INITIAL_FAILURES} requests all failed: {reason}");
                    self.fatal_error = Some(Error::Model(message));
                }
            }
            _ => self.initial_failure_count = None,
        }
    }
}

impl LanguageModel for RemoteModel {
    fn get_name(&self) -> &str {
        &self.name
    }

    fn get_revision(&self) -> Option<&str> {
        Some(&self.connection.endpoint.fingerprint)
    }

    fn get_concurrency(&self) -> usize {
        self.concurrency
    }

    fn get_context_length(&self) -> usize {
        self.connection.endpoint.context_length
    }

    fn keeps_state(&self) -> bool {
        self.connection.endpoint.keeps_state
    }

    fn close_dialogue(&mut self, key: &str) {
        self.connection.close_session(key);
    }

    fn reparse_cached_reply(&self, request: &Request, reply: Reply) -> Option<Reply> {
        let content = reply.raw.unwrap_or(reply.text);
        let completion = Completion { content, cut_off: reply.cut_off, ..Completion::default() };
        completion.parse_reply(&resolve_task(request)).ok()
    }

    fn probe_capabilities(&mut self) -> Result<ModelCapabilities> {
        if self.text_completion.is_none() {
            let (connection, (sender, receiver)) = (Arc::clone(&self.connection), mpsc::channel());
            self.runtime
                .spawn(async move { sender.send(connection.probe_text_completion().await) });
            while self.text_completion.is_none() {
                interrupt::check()?;
                self.text_completion = receiver.recv_timeout(POLL_TIMEOUT).ok();
            }
        }
        let text_completion = self.text_completion == Some(true);
        Ok(ModelCapabilities { text_completion, ..self.connection.endpoint.get_capabilities() })
    }

    fn submit_request(&mut self, id: usize, request: Request) -> Result<()> {
        let needs_local_model = request.logits_processor.is_some()
            || request.task.requires_local_model()
            || matches!(request.prompt, Prompt::Text(_)) && self.text_completion != Some(true);
        if needs_local_model {
            bail!("this needs a local model; {} only writes replies to messages", self.name);
        }
        let request = RemoteRequest::from(request);
        let drops_system = |custom: &CustomApi| {
            !custom.uses_placeholder("system") && !custom.uses_placeholder("messages")
        };
        if request.get_messages().iter().any(|message| message.role == Role::System)
            && self.connection.endpoint.custom_api.as_ref().is_some_and(drops_system)
        {
            bail!(
                "{} would never see its prompt; put {{{{system}}}} in its request template",
                self.name
            );
        }
        match self.queued_requests.last_mut().filter(|(_, last)| last.can_merge_with(&request)) {
            Some((ids, _)) => ids.push(id),
            None => self.queued_requests.push((vec![id], request)),
        }
        Ok(())
    }

    fn poll_requests(&mut self) -> Result<Vec<FinishedRequest>> {
        self.fatal_error.take().map_or(Ok(()), Err)?;
        interrupt::check()?;
        for (ids, request) in self.queued_requests.drain(..) {
            let (connection, sender) = (Arc::clone(&self.connection), self.sender.clone());
            self.runtime.spawn(async move {
                sender.send(connection.complete_samples(&ids, request).await).is_ok()
            });
        }
        let first = self.receiver.recv_timeout(POLL_TIMEOUT).ok();
        let results: Vec<_> = first.into_iter().chain(self.receiver.try_iter()).collect();
        let mut finished = Vec::new();
        for result in results {
            match result {
                Ok(group) => {
                    group.iter().for_each(|request| self.count_initial_failures(request));
                    finished.extend(group);
                }
                Err(error) => self.fatal_error = self.fatal_error.take().or(Some(error)),
            }
        }
        Ok(finished)
    }
}
