//! A bot that is a function of the program that embeds colloq.

use std::collections::VecDeque;
use std::sync::mpsc;

use foldhash::HashMap;

use super::json_protocol::{self, DEFAULT_CONTEXT_LENGTH};
use super::limits::POLL_TIMEOUT;
use super::request::RemoteRequest;
use super::variables::Variables;
use crate::error::{Result, bail};
use crate::host::{Bot, BotRequest, BotResponse, find_host};
use crate::interrupt;
use crate::model::{Failure, FinishedRequest, LanguageModel, ModelCapabilities, Request, Usage};

/// In a recipe it stands for any function, as an address stands for any version of a server.
pub const FINGERPRINT: &str = "function";

pub fn find_bot(provider: &str) -> Option<Bot> {
    find_host()?.find_bot(provider)
}

pub struct HostedModel {
    name: String,
    provider: String,
    bot: Bot,
    concurrency: usize,
    context_length: usize,
    queued: VecDeque<(usize, RemoteRequest)>,
    active: HashMap<usize, RemoteRequest>,
    sender: mpsc::Sender<BotResponse>,
    responses: mpsc::Receiver<BotResponse>,
}

impl HostedModel {
    pub fn new(provider: &str, model: &str, bot: Bot, concurrency: usize) -> Result<Self> {
        let variables = Variables::from_environment(provider);
        let (sender, responses) = mpsc::channel();
        Ok(Self {
            name: format!("{provider}:{model}"),
            provider: provider.to_owned(),
            bot,
            concurrency,
            context_length: variables.parse_positive("CONTEXT", DEFAULT_CONTEXT_LENGTH)?,
            queued: VecDeque::new(),
            active: HashMap::default(),
            sender,
            responses,
        })
    }
}

impl LanguageModel for HostedModel {
    fn get_name(&self) -> &str {
        &self.name
    }

    fn get_revision(&self) -> Option<&str> {
        Some(&self.bot.revision)
    }

    fn get_concurrency(&self) -> usize {
        self.concurrency
    }

    fn get_context_length(&self) -> usize {
        self.context_length
    }

    fn keeps_state(&self) -> bool {
        self.bot.keeps_state
    }

    fn probe_capabilities(&mut self) -> Result<ModelCapabilities> {
        Ok(json_protocol::get_capabilities())
    }

    fn submit_request(&mut self, id: usize, request: Request) -> Result<()> {
        self.queued.push_back((id, json_protocol::convert_request(&self.name, request)?));
        Ok(())
    }

    fn poll_requests(&mut self) -> Result<Vec<FinishedRequest>> {
        interrupt::check()?;
        let Some(host) = find_host() else { bail!("{} is no longer registered", self.name) };
        while self.active.len() < self.concurrency
            && let Some((id, request)) = self.queued.pop_front()
        {
            let (provider, responses) = (self.provider.clone(), self.sender.clone());
            let json = json_protocol::serialize_request(&request);
            host.submit_request(BotRequest { provider, json, id, responses });
            self.active.insert(id, request);
        }
        let first = self.responses.recv_timeout(POLL_TIMEOUT).ok();
        let responses = first.into_iter().chain(self.responses.try_iter());
        let finished = responses.filter_map(|(id, reply, latency)| {
            let (request, mut usage) =
                (self.active.remove(&id)?, Usage { requests: 1, ..Usage::default() });
            let outcome = reply
                .and_then(|json| json_protocol::parse_reply(&json, &request, &mut usage))
                .map_err(|description| {
                    Failure::Unavailable(format!("{} {description}", self.name))
                });
            Some(FinishedRequest { id, outcome, usage, latency })
        });
        Ok(finished.collect())
    }
}
