//! The HTTP client of one endpoint: concurrency limit, timeouts and retries.

use std::mem::take;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use reqwest::header::COOKIE;
use reqwest::{Client, RequestBuilder, Url};
use tokio::sync::Semaphore;

use super::endpoint::Endpoint;
use super::limits::MAX_REPLY_BYTES;
use super::quirk::Quirk;
use super::request::RemoteRequest;
use super::response::{AttemptError, Response, decode_body};
use super::session::Session;
use super::{custom_api, openai, stream};
use crate::error::{Error, Result};
use crate::model::{Failure, FinishedRequest, Prompt, Reply, Request, Task, Usage};
use crate::{download, progress};

/// An event of some hundred bytes carries one token.
const MAX_STREAM_BYTES: usize = 4 * MAX_REPLY_BYTES;
/// A server that asks for a longer wait ends the run, which can be continued later.
const MAX_WAIT: Duration = Duration::from_secs(300);
/// The limit on timeouts and unusable replies for one request, if it is a choice or if the server
/// has never answered. Each such attempt costs minutes or tokens.
const MAX_EXPENSIVE_ATTEMPTS: usize = 4;
/// After this many server errors a request omits `response_format`, which may be their cause.
const MAX_JSON_ATTEMPTS: usize = 2;
const PROBE_ATTEMPTS: usize = 3;
/// The lower bound of the adaptive timeout.
const MIN_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Connection {
    pub endpoint: Endpoint,
    client: Client,
    semaphore: Semaphore,
    state: Mutex<ServerState>,
}

/// State shared by all requests to the endpoint.
struct ServerState {
    quirks: Vec<Quirk>,
    paused_until: Instant,
    has_connected: bool,
    /// The limit on the samples in one HTTP request.
    max_samples: usize,
    /// The highest latency of a successful request.
    max_latency: Option<Duration>,
    /// By dialogue key.
    sessions: HashMap<String, Session>,
}

impl Connection {
    pub fn new(endpoint: Endpoint, concurrency: usize) -> Result<Self> {
        download::install_tls();
        let builder = Client::builder()
            .user_agent(download::USER_AGENT)
            .connect_timeout(download::CONNECT_TIMEOUT)
            // A redirect would carry keys in headers to an address that the user never named.
            .redirect(reqwest::redirect::Policy::none());
        let builder = if endpoint.is_loopback() { builder.no_proxy() } else { builder };
        let client =
            builder.build().map_err(|error| Error::Model(download::format_error_chain(&error)))?;
        let state = ServerState {
            quirks: Vec::new(),
            paused_until: Instant::now(),
            has_connected: false,
            max_samples: usize::MAX,
            max_latency: None,
            sessions: HashMap::default(),
        };
        Ok(Self { endpoint, client, semaphore: Semaphore::new(concurrency), state: state.into() })
    }

    fn lock_state(&self) -> MutexGuard<'_, ServerState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the server continues plain text. A server that fails the probe is used for chat,
    /// and a fault that also affects chat is reported there.
    pub async fn probe_text_completion(&self) -> bool {
        let prompt = Prompt::Text("1, 2, 3,".into());
        let request = RemoteRequest::from(Request { max_tokens: 1, ..Request::new(prompt) });
        for attempts in 1..=PROBE_ATTEMPTS {
            match self.send_request(&request, &[], self.endpoint.timeout).await {
                Ok(Response { status, body, .. }) if status.is_success() => {
                    let body = serde_json::from_str(&body).unwrap_or_default();
                    return !openai::parse_completions(&body, &request).is_empty();
                }
                Ok(Response { status, .. }) if matches!(status.as_u16(), 400..=428 | 501) => break,
                _ => tokio::time::sleep(self.compute_backoff(attempts, 3)).await,
            }
        }
        false
    }

    /// A sample of `request` for each of `ids`, in as few HTTP requests as the server allows.
    pub async fn complete_samples(
        &self,
        mut ids: &[usize],
        mut request: RemoteRequest,
    ) -> Result<Vec<FinishedRequest>> {
        let (mut finished, mut usage) = (Vec::new(), Usage::default());
        while !ids.is_empty() {
            request.sample_count = ids.len().min(self.lock_state().max_samples);
            let (outcomes, latency) = self.send_with_retries(&mut request, &mut usage).await?;
            if request.sample_count > 1 && matches!(outcomes[..], [Err(Failure::Unavailable(_))]) {
                // llama-server rejects more samples than it has slots.
                self.lock_state().max_samples = request.sample_count / 2;
                continue;
            }
            let answered_count = outcomes.len();
            for (&id, outcome) in ids.iter().zip(outcomes) {
                finished.push(FinishedRequest { id, outcome, usage: take(&mut usage), latency });
            }
            ids = &ids[answered_count..];
            request.prepare_retry();
        }
        Ok(finished)
    }

    /// At least one outcome, and the latency of the last attempt.
    async fn send_with_retries(
        &self,
        request: &mut RemoteRequest,
        usage: &mut Usage,
    ) -> Result<(Vec<Result<Reply, Failure>>, Duration)> {
        let _permit = self.semaphore.acquire().await;
        let (mut attempts, mut expensive_attempts) = (0, 0);
        let fail_run =
            |description: &str| Err(Error::Model(self.endpoint.format_message(description)));
        loop {
            let paused_until = self.lock_state().paused_until;
            tokio::time::sleep_until(paused_until.into()).await;
            let (started, keeps_state) = (Instant::now(), self.keeps_state(request));
            let timeout = self.compute_timeout(request, expensive_attempts);
            let result = self.attempt_request(request, timeout, usage).await;
            let fail = |failure| Ok((vec![Err(failure)], started.elapsed()));
            let fail_unavailable = |description: &str| {
                fail(Failure::Unavailable(self.endpoint.format_message(description)))
            };
            let error = match result {
                Ok(outcomes) => {
                    let max_latency = &mut self.lock_state().max_latency;
                    *max_latency = Some(started.elapsed()).max(*max_latency);
                    return Ok((outcomes, started.elapsed()));
                }
                Err(error) => error,
            };
            attempts += usize::from(!matches!(error, AttemptError::Quirk(_)));
            expensive_attempts +=
                usize::from(matches!(error, AttemptError::TimedOut | AttemptError::Failed(_)));
            let is_exhausted = attempts >= self.endpoint.attempts;
            // The cookies of a failed first turn must not tie the retry to its session.
            if !keeps_state && self.has_state_cookies(request) {
                self.with_session(request, take);
            }
            let limits_expensive_attempts =
                self.lock_state().max_latency.is_none() || matches!(request.task, Task::Choose(_));
            // A bot that keeps state would receive the same turn twice.
            let is_last = is_exhausted
                || limits_expensive_attempts && expensive_attempts >= MAX_EXPENSIVE_ATTEMPTS
                || keeps_state;
            let backoff = self.compute_backoff(attempts, 3);
            match error {
                AttemptError::Quirk(quirk) => self.add_quirk(quirk),
                AttemptError::Fatal(description) => return fail_run(&description),
                AttemptError::Unreachable(description) => {
                    if is_exhausted || attempts >= 3 && !self.lock_state().has_connected {
                        return fail_run(&description);
                    }
                    tokio::time::sleep(backoff).await;
                }
                AttemptError::RateLimited(description, wait) => {
                    if is_exhausted || wait > Some(MAX_WAIT) {
                        return fail_run(&description);
                    }
                    let mut state = self.lock_state();
                    let until =
                        Instant::now() + wait.unwrap_or_else(|| self.compute_backoff(attempts, 6));
                    state.paused_until = state.paused_until.max(until);
                }
                AttemptError::ServerError(description, _) if is_last => {
                    return fail_unavailable(&description);
                }
                AttemptError::ServerError(_, wait) => {
                    request.requests_json &= attempts < MAX_JSON_ATTEMPTS;
                    tokio::time::sleep(wait.unwrap_or(backoff).min(MAX_WAIT)).await;
                }
                AttemptError::TimedOut if is_last => {
                    return fail_unavailable(&format!("gave no reply in {timeout:.0?}"));
                }
                AttemptError::TimedOut => {}
                AttemptError::Failed(Failure::Unusable(_)) if !is_last => request.prepare_retry(),
                AttemptError::Failed(failure) => return fail(failure),
            }
        }
    }

    /// Adapts to the observed latency, so that a hung request to a fast server is retried early. It
    /// doubles with `timeout_count`, in case the reply is only slow.
    fn compute_timeout(&self, request: &RemoteRequest, timeout_count: usize) -> Duration {
        let keeps_state = self.keeps_state(request);
        let max_latency = self.lock_state().max_latency.filter(|_| !keeps_state);
        let scale_latency = |max_latency: Duration| {
            (max_latency * 10).max(MIN_TIMEOUT) * (1 << timeout_count.min(16))
        };
        max_latency.map_or(Duration::MAX, scale_latency).min(self.endpoint.timeout)
    }

    /// With jitter, so that requests do not return together.
    fn compute_backoff(&self, attempts: usize, max_doublings: usize) -> Duration {
        let doubled = self.endpoint.backoff * (1 << attempts.saturating_sub(1).min(max_doublings));
        doubled.mul_f64(rand::random_range(0.75..=1.0))
    }

    fn add_quirk(&self, quirk: Quirk) {
        let mut state = self.lock_state();
        if !state.quirks.contains(&quirk) {
            state.quirks.push(quirk);
            if let Some(notice) = quirk.get_notice() {
                progress::note(format!("{}.", self.endpoint.format_message(notice)));
            }
        }
    }

    async fn attempt_request(
        &self,
        request: &RemoteRequest,
        timeout: Duration,
        usage: &mut Usage,
    ) -> Result<Vec<Result<Reply, Failure>>, AttemptError> {
        if self.endpoint.truncates_prompts
            && request.estimate_tokens() > self.endpoint.context_length
        {
            return Err(AttemptError::Failed(Failure::ContextExceeded));
        }
        let quirks = self.lock_state().quirks.clone();
        usage.requests += 1;
        let response = self.send_request(request, &quirks, timeout).await?;
        let mut outcomes = response.parse_outcomes(&self.endpoint, request, &quirks, usage)?;
        let issued_session = self.record_session_id(request, &response)?;
        for reply in outcomes.iter_mut().flatten() {
            reply.issued_session.clone_from(&issued_session);
            reply.has_cookies = self.has_state_cookies(request);
        }
        Ok(outcomes)
    }

    /// Applies `operation` to the session of the request's dialogue; `None` outside a dialogue.
    fn with_session<T>(
        &self,
        request: &RemoteRequest,
        operation: impl FnOnce(&mut Session) -> T,
    ) -> Option<T> {
        let key = request.dialogue_key.clone()?;
        Some(operation(self.lock_state().sessions.entry(key).or_default()))
    }

    pub fn close_session(&self, key: &str) {
        self.lock_state().sessions.remove(key);
    }

    /// A chat server gets the whole dialogue in each request, so its cookies only route requests.
    fn has_state_cookies(&self, request: &RemoteRequest) -> bool {
        self.endpoint.custom_api.is_some()
            && self.with_session(request, |session| session.has_cookies()) == Some(true)
    }

    fn keeps_state(&self, request: &RemoteRequest) -> bool {
        self.endpoint.keeps_state || self.has_state_cookies(request)
    }

    fn get_session_pointer(&self) -> Option<&str> {
        self.endpoint.custom_api.as_ref()?.session_pointer.as_deref()
    }

    /// Returns the latest id that the bot has issued to the request's dialogue.
    fn record_session_id(
        &self,
        request: &RemoteRequest,
        response: &Response,
    ) -> Result<Option<String>, AttemptError> {
        let Some(pointer) = self.get_session_pointer() else { return Ok(None) };
        let found = response.find_session_id(pointer);
        let issued = self.with_session(request, |session| {
            session.issued_id = found.or(session.issued_id.take());
            session.issued_id.as_ref().map(custom_api::format_value)
        });
        let create_error =
            || response.create_body_error(&self.endpoint, &format!("no session id at {pointer}"));
        issued.map(|id| id.ok_or_else(create_error)).transpose()
    }

    async fn send_request(
        &self,
        request: &RemoteRequest,
        quirks: &[Quirk],
        timeout: Duration,
    ) -> Result<Response, AttemptError> {
        let mut response = self
            .build_http_request(request, quirks)
            .timeout(timeout)
            .send()
            .await
            .map_err(|error| self.classify_transport_error(error))?;
        self.lock_state().has_connected = true;
        self.with_session(request, |session| {
            session.store_cookies(response.headers(), response.url());
        });
        let is_stream = stream::is_stream(response.headers());
        let byte_limit = if is_stream { MAX_STREAM_BYTES } else { MAX_REPLY_BYTES };
        let mut body = Vec::new();
        while let Some(chunk) =
            response.chunk().await.map_err(|e| self.classify_transport_error(e))?
        {
            body.extend_from_slice(&chunk);
            if is_stream && stream::ends_with_marker(&body) {
                break;
            } else if body.len() > byte_limit {
                let description = format!("sent a reply of more than {} MiB", byte_limit >> 20);
                return Err(AttemptError::Failed(Failure::Unavailable(
                    self.endpoint.format_message(&description),
                )));
            }
        }
        let body = decode_body(&body);
        Ok(Response { status: response.status(), headers: take(response.headers_mut()), body })
    }

    fn build_http_request(&self, request: &RemoteRequest, quirks: &[Quirk]) -> RequestBuilder {
        let endpoint = &self.endpoint;
        let mut values =
            custom_api::get_placeholder_values(&endpoint.model, &endpoint.key, request);
        if self.get_session_pointer().is_some() {
            let issued_id = self.with_session(request, |session| session.issued_id.clone());
            values["session"] = issued_id.flatten().unwrap_or_default();
        }
        let (url, body) = match (&endpoint.custom_api, &request.prompt) {
            (Some(api), _) => (api.build_address(&values), api.build_body(&values)),
            (None, Prompt::Chat(_)) => (
                endpoint.url.to_string(),
                openai::build_chat_body(&endpoint.model, request, quirks),
            ),
            (None, Prompt::Text(text)) => (
                endpoint.get_completion_url(),
                openai::build_text_body(&endpoint.model, text, request),
            ),
        };
        let mut cookies = (Url::parse(&url).ok())
            .and_then(|url| self.with_session(request, |session| session.list_cookies(&url)))
            .unwrap_or_default();
        let mut builder = self.client.post(url).json(&body);
        for (name, template) in &endpoint.headers {
            match custom_api::render_text(template, &values) {
                value if value.is_empty() && !template.is_empty() => {}
                value if name == COOKIE => cookies.push(value),
                value => builder = builder.header(name, value),
            }
        }
        if cookies.is_empty() { builder } else { builder.header(COOKIE, cookies.join("; ")) }
    }

    fn classify_transport_error(&self, error: reqwest::Error) -> AttemptError {
        let error = error.without_url();
        let cause = download::format_error_chain(&error);
        if error.is_connect() {
            let origin = self.endpoint.url.origin().ascii_serialization();
            AttemptError::Unreachable(format!("cannot be reached at {origin}: {cause}"))
        } else if error.is_builder() {
            AttemptError::Fatal(format!("cannot be sent this request: {cause}"))
        } else if error.is_timeout() {
            AttemptError::TimedOut
        } else {
            AttemptError::ServerError(format!("broke off: {cause}"), None)
        }
    }
}
