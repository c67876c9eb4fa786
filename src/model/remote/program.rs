//! A bot that is a program: it reads one JSON line for each request, and writes one.
//!
//! Each dialogue has its own process, so a crash or a hang affects no other dialogue.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::Stdio;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::fingerprint::compute_command_fingerprint;
use super::json_protocol::{self, DEFAULT_CONTEXT_LENGTH};
use super::limits::{MAX_REPLY_BYTES, POLL_TIMEOUT};
use super::process::{POLL_INTERVAL, Process};
use super::request::RemoteRequest;
use super::response::decode_body;
use super::secrets::Secrets;
use super::variables::Variables;
use crate::error::{Error, Result, bail};
use crate::interrupt;
use crate::model::{Failure, FinishedRequest, LanguageModel, ModelCapabilities, Request, Usage};

/// How long a program has to exit after its standard input or output is closed.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

pub struct ProgramModel {
    name: String,
    command: String,
    fingerprint: String,
    secrets: Secrets,
    timeout: Duration,
    concurrency: usize,
    context_length: usize,
    queued: VecDeque<(usize, RemoteRequest)>,
    active: Vec<Exchange>,
    /// The processes that wait for their next request, by dialogue key.
    idle: HashMap<String, Worker>,
    /// Processes whose standard input is closed, each with its deadline.
    closing: Vec<(Process, Instant)>,
}

/// A process, and the thread that blocks on its pipes.
struct Worker {
    process: Process,
    input: mpsc::Sender<String>,
    /// The line that answers each input, and its latency. It is empty at the end of the output.
    output: mpsc::Receiver<(Vec<u8>, Duration)>,
}

struct Exchange {
    id: usize,
    request: RemoteRequest,
    worker: Worker,
    is_reused: bool,
    started: Instant,
}

impl Worker {
    fn spawn_command(command: &str) -> io::Result<Self> {
        let mut process = Process::spawn_command(command, Stdio::piped(), Stdio::piped())?;
        let pipes = process.child.stdin.take().zip(process.child.stdout.take());
        let (mut stdin, stdout) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let ((input, requests), (replies, output)) = (mpsc::channel::<String>(), mpsc::channel());
        std::thread::Builder::new().spawn(move || {
            let mut stdout = BufReader::new(stdout);
            for request in requests {
                let (started, mut line) = (Instant::now(), Vec::new());
                // A failure of either pipe shows as the end of the output.
                let _ = stdin.write_all(request.as_bytes());
                let _ = (&mut stdout).take(MAX_REPLY_BYTES as u64).read_until(b'\n', &mut line);
                // A second line makes the reply invalid. Otherwise it would answer the next request.
                line.extend(stdout.buffer());
                stdout.consume(stdout.buffer().len());
                let _ = replies.send((line, started.elapsed()));
            }
        })?;
        Ok(Self { process, input, output })
    }
}

impl ProgramModel {
    /// `None` if the provider has no `COMMAND`.
    pub fn from_provider(provider: &str, model: &str, concurrency: usize) -> Result<Option<Self>> {
        let variables = Variables::from_environment(provider);
        let Some(command) = variables.get_setting("COMMAND") else { return Ok(None) };
        if variables.get_setting("URL").is_some() {
            let [command, url] = ["COMMAND", "URL"].map(|setting| variables.format_name(setting));
            bail!("both {command} and {url} are set; unset one");
        }
        let mut secrets = Secrets::default();
        secrets.add_secret(&variables.get_setting("KEY").unwrap_or_default());
        Ok(Some(Self {
            name: format!("{provider}:{model}"),
            fingerprint: compute_command_fingerprint(&command),
            command,
            secrets,
            timeout: variables.parse_timeout()?,
            concurrency,
            context_length: variables.parse_positive("CONTEXT", DEFAULT_CONTEXT_LENGTH)?,
            queued: VecDeque::new(),
            active: Vec::new(),
            idle: HashMap::default(),
            closing: Vec::new(),
        }))
    }

    fn start_exchange(&mut self, id: usize, request: RemoteRequest) -> Result<()> {
        let idle = request.dialogue_key.as_ref().and_then(|key| self.idle.remove(key));
        let is_reused = idle.is_some();
        let worker = (idle.map_or_else(|| Worker::spawn_command(&self.command), Ok))
            .map_err(|error| Error::Model(format!("{} cannot be started: {error}", self.name)))?;
        let line = json_protocol::serialize_request(&request);
        // The thread receives until the worker is dropped.
        let _ = worker.input.send(format!("{line}\n"));
        self.active.push(Exchange { id, request, worker, is_reused, started: Instant::now() });
        Ok(())
    }

    /// `None` if the exchange is still active.
    fn poll_exchange(&mut self, mut exchange: Exchange) -> Result<Option<FinishedRequest>> {
        let received = exchange.worker.output.try_recv().ok();
        let latency = received.as_ref().map_or(exchange.started.elapsed(), |(_, time)| *time);
        let mut usage = Usage { requests: 1, ..Usage::default() };
        let result = match received {
            None if latency < self.timeout => {
                self.active.push(exchange);
                return Ok(None);
            }
            None => Err(format!("wrote and flushed no line in {:.0?}", self.timeout)),
            Some((line, _)) if line.is_empty() => {
                match exchange.worker.process.wait_for_exit(EXIT_TIMEOUT) {
                    // A program may answer one request and exit.
                    Some(status) if status.success() && exchange.is_reused => {
                        return self.start_exchange(exchange.id, exchange.request).map(|()| None);
                    }
                    Some(status) => Err(format!("ended without a reply ({status})")),
                    None => Err("closed its standard output without a reply".into()),
                }
            }
            Some((line, _)) => {
                let line = decode_body(&line);
                json_protocol::parse_reply(
                    &self.secrets.redact_reply(&line),
                    &exchange.request,
                    &mut usage,
                )
            }
        };
        let Exchange { id, request, mut worker, .. } = exchange;
        let outcome = result.map_err(|description| {
            let description = worker.process.describe_failure(&description);
            let description = self.secrets.redact_error(&description);
            Failure::Unavailable(format!("{} {description}", self.name))
        });
        match (&outcome, request.dialogue_key) {
            (Ok(_), Some(key)) => self.idle.extend([(key, worker)]),
            (Ok(_), None) => self.close_worker(worker),
            (Err(_), _) => {}
        }
        Ok(Some(FinishedRequest { id, outcome, usage, latency }))
    }

    fn close_worker(&mut self, worker: Worker) {
        self.closing.push((worker.process, Instant::now() + EXIT_TIMEOUT));
    }
}

impl LanguageModel for ProgramModel {
    fn get_name(&self) -> &str {
        &self.name
    }

    fn get_revision(&self) -> Option<&str> {
        Some(&self.fingerprint)
    }

    fn get_concurrency(&self) -> usize {
        self.concurrency
    }

    fn get_context_length(&self) -> usize {
        self.context_length
    }

    fn keeps_state(&self) -> bool {
        true
    }

    fn close_dialogue(&mut self, key: &str) {
        self.idle.remove(key).into_iter().for_each(|worker| self.close_worker(worker));
    }

    fn probe_capabilities(&mut self) -> Result<ModelCapabilities> {
        Ok(json_protocol::get_capabilities())
    }

    fn submit_request(&mut self, id: usize, request: Request) -> Result<()> {
        self.queued.push_back((id, json_protocol::convert_request(&self.name, request)?));
        Ok(())
    }

    fn poll_requests(&mut self) -> Result<Vec<FinishedRequest>> {
        let (started, mut finished) = (Instant::now(), Vec::new());
        self.closing.retain_mut(|(process, deadline)| {
            process.wait_for_exit(Duration::ZERO).is_none() && started < *deadline
        });
        loop {
            interrupt::check()?;
            while self.active.len() < self.concurrency
                && let Some((id, request)) = self.queued.pop_front()
            {
                self.start_exchange(id, request)?;
            }
            for exchange in std::mem::take(&mut self.active) {
                finished.extend(self.poll_exchange(exchange)?);
            }
            if !finished.is_empty() || started.elapsed() >= POLL_TIMEOUT {
                return Ok(finished);
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}

impl Drop for ProgramModel {
    fn drop(&mut self) {
        std::mem::take(&mut self.idle).into_values().for_each(|worker| self.close_worker(worker));
        for (process, deadline) in &mut self.closing {
            process.wait_for_exit(deadline.saturating_duration_since(Instant::now()));
        }
    }
}
