//! The one way to use a language model. A [`ModelClient`] loads its model on first use, enforces
//! the token budget, logs usage, and caches replies so that none is paid for twice. The cache is
//! also what resumes an interrupted command: it sends the same requests and gets the stored replies.

mod budget;
mod corpus_bot;
mod recipe;

use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use foldhash::HashMap;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::error::{Error, Result};
use crate::model::{
    self, Failure, FinishedRequest, LanguageModel, ModelCapabilities, Prompt, Reply, Request, Task,
    estimate_tokens,
};
use crate::store::Store;
use crate::store::replies::Key;
use crate::store::runs::Run;
use crate::store::table::{Table, row};
use crate::{interrupt, progress};
use budget::Budget;
use corpus_bot::CorpusBot;
pub use recipe::add_server_fingerprints;

/// The reply, or the reason why the request has none.
pub type Outcome = Result<Reply, Failure>;

pub struct ModelClient<'a> {
    pub store: &'a Store,
    /// `provider:name`, as the call gave it.
    pub name: String,
    /// The row of `runs` that logs usage. An SQL function has none.
    run: Option<Run<'a>>,
    concurrency: Option<usize>,
    budget: Rc<RefCell<Budget>>,
    /// Whether `runs.model` names this model.
    is_primary: bool,
    model: Option<Box<dyn LanguageModel>>,
}

impl<'a> ModelClient<'a> {
    pub fn new(
        run: Run<'a>,
        name: String,
        concurrency: Option<usize>,
        token_budget: Option<usize>,
    ) -> Self {
        let budget = Rc::new(Budget::new(token_budget).into());
        Self { run: Some(run), concurrency, budget, ..Self::without_run(run.store, name, None) }
    }

    /// For an SQL function. `model` is the result of an earlier [`Self::into_model`], if any.
    pub fn without_run(
        store: &'a Store,
        name: String,
        model: Option<Box<dyn LanguageModel>>,
    ) -> Self {
        let budget = Rc::default();
        Self { store, name, run: None, concurrency: None, budget, is_primary: true, model }
    }

    pub fn into_model(self) -> Option<Box<dyn LanguageModel>> {
        self.model
    }

    /// A client of another model that shares this one's budget, concurrency and log.
    pub fn create_secondary_client(&self, name: &str) -> Self {
        let (name, budget) = (name.to_owned(), Rc::clone(&self.budget));
        Self { name, budget, is_primary: false, model: None, ..*self }
    }

    pub fn get_or_load_model(&mut self) -> Result<&mut dyn LanguageModel> {
        let model = match self.model.take() {
            Some(model) => model,
            None => self.open_model()?,
        };
        Ok(&mut **self.model.insert(model))
    }

    fn open_model(&self) -> Result<Box<dyn LanguageModel>> {
        self.run.map_or(Ok(()), |_| self.store.require_autocommit())?;
        let model = match self.name.split_once(':') {
            Some((provider, corpus)) if provider.eq_ignore_ascii_case(corpus_bot::PROVIDER) => {
                Box::new(CorpusBot::from_corpus(self.store, corpus)?)
            }
            _ => model::open_model(&self.name, self.concurrency)?,
        };
        self.run.filter(|_| self.is_primary).map_or(Ok(()), |run| run.log_model(&*model))?;
        Ok(model)
    }

    /// The capabilities that are known without loading the model or sending a request.
    pub fn get_capabilities(&self) -> ModelCapabilities {
        model::get_declared_capabilities(&self.name)
    }

    /// Starts a request that bypasses the cache. [`Self::poll_requests`] returns its result.
    pub fn submit_request(&mut self, id: usize, request: Request) -> Result<()> {
        let is_admitted = self.budget.borrow_mut().admit_request(&request);
        if is_admitted { self.get_or_load_model()?.submit_request(id, request) } else { Ok(()) }
    }

    /// Passes each finished request to `handle`, in the transaction that logs its usage.
    pub fn poll_requests(
        &mut self,
        mut handle: impl FnMut(FinishedRequest) -> Result<()>,
    ) -> Result<()> {
        self.budget.borrow().check_limit()?;
        let finished = self.get_or_load_model()?.poll_requests()?;
        finished.iter().for_each(|request| self.budget.borrow_mut().record_usage(request.usage));
        let Some(run) = self.run.filter(|_| !finished.is_empty()) else {
            return finished.into_iter().try_for_each(handle);
        };
        let log_and_handle =
            |request: FinishedRequest| run.log_usage(request.usage).and_then(|()| handle(request));
        interrupt::run_uninterruptible(|| {
            self.store.run_in_transaction(|| finished.into_iter().try_for_each(log_and_handle))
        })
    }

    /// The outcome of each of `count` requests. If the server fails on some, the others are still
    /// sent and cached, and then the call fails, so that no result silently rests on a subset.
    pub fn complete_all_requests(
        &mut self,
        label: &str,
        count: usize,
        build_request: impl Fn(usize) -> Request,
    ) -> Result<Vec<Outcome>> {
        require_any_reply(self.collect_outcomes(label, count, build_request, |_, _| true)?)
    }

    /// Like [`Self::complete_all_requests`], with `parse` applied to each reply and the index of its request.
    /// A reply that `parse` rejects is unusable: it is neither cached nor taken from the cache.
    pub fn complete_and_parse<T>(
        &mut self,
        label: &str,
        count: usize,
        build_request: impl Fn(usize) -> Request,
        parse: impl Fn(usize, &Reply) -> Result<T, String>,
    ) -> Result<Vec<Result<T, Failure>>> {
        let is_usable = |index, reply: &Reply| parse(index, reply).is_ok();
        let outcomes =
            require_any_reply(self.collect_outcomes(label, count, build_request, is_usable)?)?;
        let parse_outcome =
            |(index, outcome): (usize, Outcome)| parse(index, &outcome?).map_err(Failure::Unusable);
        Ok(outcomes.into_iter().enumerate().map(parse_outcome).collect())
    }

    /// For a caller that tolerates missing replies. It fails only if the server failed on all.
    pub fn complete_available_requests(
        &mut self,
        label: &str,
        count: usize,
        build_request: impl Fn(usize) -> Request,
    ) -> Result<Vec<Outcome>> {
        let outcomes = self.collect_outcomes(label, count, build_request, |_, _| true)?;
        let is_unavailable = |outcome: &Outcome| matches!(outcome, Err(Failure::Unavailable(_)));
        if outcomes.iter().all(is_unavailable) { require_any_reply(outcomes) } else { Ok(outcomes) }
    }

    fn collect_outcomes(
        &mut self,
        label: &str,
        count: usize,
        build_request: impl Fn(usize) -> Request,
        is_usable: impl Fn(usize, &Reply) -> bool,
    ) -> Result<Vec<Outcome>> {
        if count == 0 {
            return Ok(Vec::new());
        }
        let (name, concurrency) = (
            self.get_or_load_model()?.get_name().to_owned(),
            self.get_or_load_model()?.get_concurrency(),
        );
        let replies = self.store.open_reply_cache()?;
        let bar = (count > 1).then(|| progress::create_bar(label, count));
        let mut keys = Vec::with_capacity(count);
        // `None` while the request is in flight.
        let mut outcomes = HashMap::<Key, Option<Outcome>>::default();
        let (mut in_flight, mut has_cache_miss) = (0, false);
        while keys.len() < count || in_flight > 0 {
            while keys.len() < count && in_flight < concurrency {
                interrupt::check()?;
                let request = build_request(keys.len());
                let key = compute_cache_key(self.get_or_load_model()?, &request);
                if let Entry::Vacant(outcome) = outcomes.entry(key) {
                    let is_stateful =
                        request.logits_processor.as_ref().is_some_and(|p| p.is_stateful());
                    let stored = if is_stateful { None } else { replies.get_reply(&key)? };
                    let model = self.get_or_load_model()?;
                    let stored = stored
                        .and_then(|reply| model.reparse_cached_reply(&request, reply))
                        .filter(|reply| is_usable(keys.len(), reply));
                    if stored.is_none() {
                        self.submit_request(keys.len(), request)?;
                        in_flight += 1;
                        has_cache_miss = true;
                    }
                    outcome.insert(stored.map(Ok));
                }
                keys.push(key);
            }
            if in_flight > 0 {
                self.poll_requests(|FinishedRequest { id, outcome, usage, .. }| {
                    in_flight -= 1;
                    if let Ok(reply) = &outcome
                        && is_usable(id, reply)
                    {
                        replies.insert_reply(&keys[id], &name, reply, usage)?;
                    }
                    outcomes.insert(keys[id], Some(outcome));
                    Ok(())
                })?;
            }
            bar.iter().for_each(|bar| bar.set_position((keys.len() - in_flight) as u64));
        }
        // An SQL function's scope is all sources. It includes any valid scope that a cached reply has,
        // so recording it would keep no reply for longer.
        if self.run.is_some() || has_cache_miss {
            let arguments = self.run.map(|run| run.list_text_arguments()).unwrap_or_default();
            self.store.record_reply_use(&arguments, &keys)?;
        }
        Ok(keys.iter().filter_map(|key| outcomes[key].clone()).collect())
    }
}

fn require_any_reply(outcomes: Vec<Outcome>) -> Result<Vec<Outcome>> {
    let mut failures = outcomes.iter().filter_map(|outcome| match outcome {
        Err(Failure::Unavailable(reason)) => Some(reason),
        _ => None,
    });
    match (failures.next(), outcomes.len()) {
        (None, _) => Ok(outcomes),
        (Some(reason), 1) => Err(Error::Model(reason.clone())),
        (Some(reason), count) => Err(Error::Model(format!(
            "{} of {count} requests failed; the other replies are kept, and repeating the call asks for these alone. The first: {reason}",
            failures.count() + 1
        ))),
    }
}

fn compute_cache_key(model: &dyn LanguageModel, request: &Request) -> Key {
    let Request { prompt, prefill, task, max_tokens, temperature, seed, .. } = request;
    let prompt = match prompt {
        Prompt::Chat(messages) => json!(messages),
        Prompt::Text(text) => json!(text),
    };
    let task = match task {
        Task::Write => json!("write"),
        Task::WriteLine => json!("line"),
        Task::Choose(choices) => json!(choices),
        Task::Score(text) => json!({ "score": text }),
        Task::ReadHiddenState(depth) => json!({ "hidden_state": depth }),
    };
    let all = json!([
        model.get_name(),
        model.get_revision(),
        prompt,
        prefill,
        task,
        max_tokens,
        temperature,
        seed
    ]);
    Sha256::digest(all.to_string()).into()
}

/// A dry run: a row for each call, with its prompt.
pub fn preview_requests(count: usize, request: impl Fn(usize) -> Request) -> Table {
    let mut tokens = 0;
    let rows = (0..count).map(|index| {
        let prompt = request(index).prompt.to_string();
        tokens += estimate_tokens(&prompt);
        row![index + 1, estimate_tokens(&prompt), prompt]
    });
    let table = Table::new(&["call", "prompt_tokens", "prompt"], rows);
    progress::note(format!(
        "A dry run: {count} calls with about {tokens} prompt tokens, less any whose replies are stored."
    ));
    table
}
