//! A language model in process. Requests join and leave one running batch, token by token.

mod chat_template;
mod decoder;
mod decoder_config;
mod prefixes;
mod sequence;
mod stop_tokens;
#[cfg(test)]
mod tests;
mod tokenizer;

use std::collections::VecDeque;
use std::sync::Arc;

use super::hub::Files;
use super::kernel::{PAGE_TOKENS, Page, Span};
use super::memory::get_memory_limit;
use super::{
    Failure, FinishedRequest, LOCAL_CAPABILITIES, LanguageModel, ModelCapabilities, Request, Task,
    TokenCodec,
};
use crate::error::{Result, bail};
use decoder::Decoder;
use prefixes::{PrefixCache, count_common_prefix};
use sequence::Sequence;
use stop_tokens::StopTokens;
use tokenizer::Tokenizer;

/// Past this many rows a larger batch is no faster.
const BATCH_ROWS: usize = 192;
const DEFAULT_CONCURRENCY: usize = 64;
const MIN_CACHE_BYTES: usize = 1 << 30;

pub struct Local {
    name: String,
    revision: Option<String>,
    concurrency: usize,
    decoder: Decoder,
    tokenizer: Arc<Tokenizer>,
    stops: StopTokens,
    prefixes: PrefixCache,
    /// Requests wait, and old prefixes are evicted, to stay within it.
    max_pages: usize,
    page_counter: Arc<()>,
    waiting: VecDeque<Sequence>,
    running: Vec<Sequence>,
    finished: Vec<FinishedRequest>,
}

/// A step of decoding reads all the weights, so it is efficient only for many sequences at once. The
/// cache for them grows with the model, while both fit in half of the machine's memory.
fn compute_cache_bytes(weight_bytes: usize) -> usize {
    let available_bytes = (get_memory_limit() / 2).saturating_sub(weight_bytes);
    (2 * weight_bytes.max(MIN_CACHE_BYTES)).min(available_bytes).max(MIN_CACHE_BYTES)
}

impl Local {
    /// `name` is a directory, or a hub id with an optional `@REVISION`.
    pub fn from_name(name: &str, concurrency: Option<usize>) -> Result<Self> {
        let files = Files::new(name)?;
        let (decoder, tokenizer) = (Decoder::from_files(&files)?, Tokenizer::from_files(&files)?);
        let config = &decoder.config;
        let stops =
            StopTokens::from_files(&files, &tokenizer, &config.eos_token_id, config.vocab_size)?;
        Ok(Self {
            name: format!("local:{name}"),
            revision: files.get_revision(),
            concurrency: concurrency.unwrap_or(DEFAULT_CONCURRENCY).max(1),
            max_pages: compute_cache_bytes(decoder.count_bytes())
                / decoder.attention_shape.count_page_bytes(),
            decoder,
            tokenizer: Arc::new(tokenizer),
            stops,
            prefixes: PrefixCache::default(),
            page_counter: Arc::default(),
            waiting: VecDeque::new(),
            running: Vec::new(),
            finished: Vec::new(),
        })
    }

    /// Starts waiting requests while the batch has capacity.
    fn admit_requests(&mut self) {
        let mut index = 0;
        while let Some(next) = self.waiting.get(index) {
            let pending_rows: usize =
                self.running.iter().map(|s| s.tokens.len() - s.cached_count).sum();
            if pending_rows >= BATCH_ROWS || self.running.len() >= self.concurrency {
                break;
            }
            // The last token is always read, for its logits.
            let prefix = &next.tokens[..next.tokens.len() - 1];
            let (cached_count, pages) = self.prefixes.find_longest_prefix(prefix, next.depth);
            let mut reading =
                self.running.iter().filter(|other| other.cached_count < other.prompt_length);
            if reading.any(|other| count_common_prefix(&other.tokens, prefix) > cached_count + 1) {
                index += 1;
                continue;
            }
            let pages = pages.to_vec();
            if !self.reserve_pages(next.count_max_tokens().div_ceil(PAGE_TOKENS) + 1 - pages.len())
                && !self.running.is_empty()
            {
                break;
            }
            if let Some(mut next) = self.waiting.remove(index) {
                (next.cached_count, next.pages) = (cached_count, pages);
                self.running.push(next);
            }
        }
    }

    /// Evicts prefixes until `pages` more fit. False if they do not.
    fn reserve_pages(&mut self, pages: usize) -> bool {
        let reserved: usize = self
            .running
            .iter()
            .map(|s| s.count_max_tokens().div_ceil(PAGE_TOKENS).saturating_sub(s.pages.len()))
            .sum();
        while Arc::strong_count(&self.page_counter) + reserved + pages > self.max_pages {
            if !self.prefixes.evict_oldest_prefix() {
                return false;
            }
        }
        true
    }

    /// For each running sequence, the index of the first one with the same tokens. Candidates for
    /// one reply often start alike, and then one row of the batch serves them all.
    fn find_leaders(&self) -> Vec<usize> {
        let find_leader = |(index, sequence): (usize, &Sequence)| {
            let is_same = |other: &Sequence| {
                (other.cached_count, other.depth) == (sequence.cached_count, sequence.depth)
                    && other.tokens == sequence.tokens
            };
            self.running[..index].iter().position(is_same).unwrap_or(index)
        };
        self.running.iter().enumerate().map(find_leader).collect()
    }

    /// One forward pass: a token of each sequence that is writing, and as much of the prompts as fits.
    fn run_step(&mut self) -> Result<()> {
        let leaders = self.find_leaders();
        let depth = self.running.iter().map(|sequence| sequence.depth).max().unwrap_or_default();
        let mut free_rows = BATCH_ROWS.saturating_sub(self.running.len());
        let (mut tokens, mut spans, mut logit_rows) = (Vec::new(), Vec::new(), Vec::new());
        // For each leader, the index of its logits if this step reads its last token.
        let mut logit_indices = vec![None; leaders.len()];
        for (index, sequence) in self.running.iter_mut().enumerate() {
            let Sequence { tokens: own_tokens, cached_count, pages, .. } = sequence;
            if leaders[index] != index {
                // A shared page would be copied before the leader writes to it.
                pages.clear();
                continue;
            }
            let rows = (own_tokens.len() - *cached_count).min(1 + free_rows);
            free_rows -= rows - 1;
            tokens.extend(&own_tokens[*cached_count..][..rows]);
            if *cached_count + rows == own_tokens.len() {
                logit_indices[index] = Some(logit_rows.len());
                logit_rows.push(tokens.len() - 1);
            }
            pages.resize_with((*cached_count + rows).div_ceil(PAGE_TOKENS), || {
                Page::new(self.decoder.attention_shape, &self.page_counter)
            });
            spans.push(Span { pages, cached_count: *cached_count, row_count: rows });
            *cached_count += rows;
        }
        // Inside the pool, so that the many parallel steps need not wake a thread each.
        let output =
            rayon::scope(|_| self.decoder.forward(&tokens, &mut spans, &logit_rows, depth))?;
        for (index, &leader) in leaders.iter().enumerate().filter(|&(a, &b)| a != b) {
            let Sequence { cached_count, pages, .. } = &self.running[leader];
            (self.running[index].cached_count, self.running[index].pages) =
                (*cached_count, pages.clone());
        }
        for (mut sequence, leader) in std::mem::take(&mut self.running).into_iter().zip(leaders) {
            let is_finished = logit_indices[leader]
                .is_some_and(|row| sequence.process_output(&output, row, &self.stops));
            if is_finished || sequence.cached_count == sequence.prompt_length {
                self.prefixes.insert(
                    &sequence.tokens[..sequence.cached_count],
                    sequence.prompt_length,
                    sequence.depth,
                    &sequence.pages,
                );
            }
            if is_finished {
                self.finished.push(sequence.into_finished_request(&self.tokenizer)?);
            } else {
                self.running.push(sequence);
            }
        }
        Ok(())
    }
}

impl LanguageModel for Local {
    fn get_name(&self) -> &str {
        &self.name
    }

    fn get_revision(&self) -> Option<&str> {
        self.revision.as_deref()
    }

    fn get_concurrency(&self) -> usize {
        self.concurrency
    }

    fn get_context_length(&self) -> usize {
        self.decoder.config.max_position_embeddings
    }

    fn get_prefix_cache_capacity(&self) -> Option<usize> {
        Some(self.max_pages * PAGE_TOKENS)
    }

    fn probe_capabilities(&mut self) -> Result<ModelCapabilities> {
        Ok(LOCAL_CAPABILITIES)
    }

    fn get_token_codec(&self) -> Option<Arc<dyn TokenCodec>> {
        Some(self.tokenizer.clone())
    }

    fn submit_request(&mut self, id: usize, request: Request) -> Result<()> {
        let layer_count = self.decoder.attention_shape.layers;
        let depth = match request.task {
            Task::ReadHiddenState(Some(depth)) => depth,
            _ => layer_count,
        };
        if !(1..=layer_count).contains(&depth) {
            bail!("{} has the layers 1 to {layer_count}, not {depth}", self.name);
        }
        let sequence = Sequence::new(id, request, depth, &self.tokenizer)?;
        if sequence.count_max_tokens() > self.get_context_length() {
            self.finished.push(sequence.finish_with_outcome(Err(Failure::ContextExceeded)));
        } else {
            self.waiting.push_back(sequence);
        }
        Ok(())
    }

    fn poll_requests(&mut self) -> Result<Vec<FinishedRequest>> {
        self.admit_requests();
        if !self.running.is_empty() {
            self.run_step()?;
        }
        Ok(std::mem::take(&mut self.finished))
    }
}
