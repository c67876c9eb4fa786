//! One request in progress: its tokens, and the sampling of the next one.

use std::sync::Arc;
use std::time::Instant;

use rand::Rng;
use rand_chacha::ChaCha8Rng;

use super::decoder::DecoderOutput;
use super::stop_tokens::StopTokens;
use super::tokenizer::Tokenizer;
use crate::error::{Result, bail};
use crate::model::kernel::{Page, apply_softmax, find_max_abs, sum_values};
use crate::model::reasoning::strip_reasoning;
use crate::model::{Failure, FinishedRequest, Reply, Request, Task, Usage};
use crate::stats::run_vectorized;

/// A token is drawn in two steps: a chunk of this many, then one within it.
const SAMPLING_CHUNK: usize = 256;

pub struct Sequence {
    id: usize,
    request: Request,
    started: Instant,
    rng: ChaCha8Rng,
    /// The prompt, then what has been written.
    pub tokens: Vec<u32>,
    pub prompt_length: usize,
    /// The number of layers that its task needs.
    pub depth: usize,
    /// How many of the tokens are in the pages.
    pub cached_count: usize,
    pub pages: Vec<Arc<Page>>,
    /// The first token of each choice, or the tokens to score.
    target_tokens: Vec<u32>,
    reply: Reply,
}

impl Sequence {
    pub fn new(id: usize, request: Request, depth: usize, tokenizer: &Tokenizer) -> Result<Self> {
        let Request { prompt, prefill, .. } = &request;
        let (tokens, target_tokens) = match &request.task {
            Task::Score(text) => tokenizer.encode_continuation(prompt, prefill, text)?,
            Task::Choose(choices) => tokenizer.encode_choices(prompt, prefill, choices)?,
            Task::Write | Task::WriteLine | Task::ReadHiddenState(_) => {
                (tokenizer.encode_prompt(prompt, prefill)?, Vec::new())
            }
        };
        if tokens.is_empty() {
            bail!("a prompt cannot be empty");
        }
        let (rng, prompt_length) = (crate::stats::create_rng(request.seed, "tokens"), tokens.len());
        let reply = Reply::default();
        Ok(Self {
            id,
            request,
            started: Instant::now(),
            rng,
            tokens,
            prompt_length,
            depth,
            cached_count: 0,
            pages: Vec::new(),
            target_tokens,
            reply,
        })
    }

    /// The most tokens that it can come to hold.
    pub fn count_max_tokens(&self) -> usize {
        self.prompt_length.saturating_add(match self.request.task {
            Task::Write | Task::WriteLine => self.request.max_tokens,
            Task::Choose(_) | Task::ReadHiddenState(_) => 0,
            Task::Score(_) => self.target_tokens.len(),
        })
    }

    /// Takes the output for its last token, which is in `row`. Returns true if the request is finished.
    pub fn process_output(
        &mut self,
        output: &DecoderOutput,
        row: usize,
        stops: &StopTokens,
    ) -> bool {
        // Only a task that reads a hidden state can lack them.
        let logits = output.logits.as_ref().map_or(&[][..], |logits| logits.get_row(row));
        let written = self.tokens.len() - self.prompt_length;
        match &self.request.task {
            Task::Choose(choices) => {
                let scores = compute_log_probabilities(logits, &self.target_tokens);
                let best = choices.iter().zip(&scores).max_by(|a, b| a.1.total_cmp(b.1));
                self.reply.text = best.map(|(choice, _)| choice.clone()).unwrap_or_default();
                self.reply.values = scores;
                true
            }
            Task::Score(text) => {
                let next = &self.target_tokens[written..self.target_tokens.len().min(written + 1)];
                self.reply.values.extend(compute_log_probabilities(logits, next));
                self.tokens.extend(next);
                self.reply.text.clone_from(text);
                written + 1 >= self.target_tokens.len()
            }
            &Task::ReadHiddenState(depth) => {
                let layers = (1..).zip(&output.hidden_states);
                let layers = layers.filter(|&(count, _)| depth.is_none_or(|depth| depth == count));
                self.reply.values =
                    layers.flat_map(|(_, states)| states.get_row(row)).copied().collect();
                self.reply.text = "(hidden state)".into();
                true
            }
            Task::Write | Task::WriteLine => {
                let token = self.sample_token(&mut logits.to_vec(), stops);
                self.tokens.push(token);
                let ends_line = matches!(self.request.task, Task::WriteLine)
                    && stops.line_breaks.contains(&token);
                let has_ended = ends_line || stops.ends.contains(&token);
                self.reply.cut_off = !has_ended && written + 1 >= self.request.max_tokens;
                has_ended || self.reply.cut_off
            }
        }
    }

    fn sample_token(&mut self, logits: &mut [f32], stops: &StopTokens) -> u32 {
        let written = &self.tokens[self.prompt_length..];
        let too_early = stops.ends.iter().chain(&stops.line_breaks).filter(|_| written.is_empty());
        for &token in stops.banned.iter().chain(too_early) {
            logits[token as usize] = f32::NEG_INFINITY;
        }
        let is_greedy = self.request.temperature < 1e-3;
        let inverse_temperature =
            if is_greedy { 1.0 } else { 1.0 / self.request.temperature as f32 };
        run_vectorized(
            #[inline(always)]
            || {
                logits.iter_mut().for_each(|logit| *logit *= inverse_temperature);
                apply_softmax(logits);
            },
        );
        let weights = logits;
        if let Some(logits_processor) = &self.request.logits_processor {
            logits_processor.adjust_probabilities(written, weights);
        }
        let min_p = if is_greedy { 1.0 } else { self.request.min_p };
        let min_weight = find_max_abs(weights) * min_p;
        weights
            .iter_mut()
            .for_each(|weight| *weight = if *weight < min_weight { 0.0 } else { *weight });
        let mut offset = sum_values(weights) * self.rng.random::<f32>();
        let chunk_start = SAMPLING_CHUNK
            * find_weight_index(weights.chunks(SAMPLING_CHUNK).map(sum_values), &mut offset);
        (chunk_start
            + find_weight_index(
                weights[chunk_start..].iter().take(SAMPLING_CHUNK).copied(),
                &mut offset,
            )) as u32
    }

    pub fn into_finished_request(mut self, tokenizer: &Tokenizer) -> Result<FinishedRequest> {
        if matches!(self.request.task, Task::Write | Task::WriteLine) {
            let text = tokenizer.decode_tokens(&self.tokens[self.prompt_length..])?;
            let line = text.lines().next().filter(|_| matches!(self.request.task, Task::WriteLine));
            self.reply.text = line.unwrap_or(&text).trim().to_owned();
            // A model can spell a reasoning tag with ordinary tokens, which are not banned.
            let answer = strip_reasoning(&self.reply.text, self.reply.cut_off);
            self.reply = std::mem::take(&mut self.reply).with_text(answer);
        }
        let reply = std::mem::take(&mut self.reply);
        let empty = || Failure::Unusable("the reply is empty".into());
        Ok(self.finish_with_outcome(
            Some(reply).filter(|reply| !reply.text.is_empty()).ok_or_else(empty),
        ))
    }

    pub fn finish_with_outcome(self, outcome: Result<Reply, Failure>) -> FinishedRequest {
        let completion_tokens = self.tokens.len() - self.prompt_length;
        let usage = Usage { requests: 1, prompt_tokens: self.prompt_length, completion_tokens };
        FinishedRequest { id: self.id, outcome, usage, latency: self.started.elapsed() }
    }
}

/// The index at which the cumulative weight exceeds `offset`. The weights before it are subtracted
/// from `offset`. If rounding leaves `offset` past them all, it is the last positive weight.
fn find_weight_index(weights: impl Iterator<Item = f32>, offset: &mut f32) -> usize {
    let mut last = 0;
    for (index, weight) in weights.enumerate().filter(|&(_, weight)| weight > 0.0) {
        if *offset < weight {
            return index;
        }
        (last, *offset) = (index, *offset - weight);
    }
    *offset = f32::INFINITY;
    last
}

fn compute_log_probabilities(logits: &[f32], tokens: &[u32]) -> Vec<f32> {
    let max_logit = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let mut probabilities = logits.to_vec();
    run_vectorized(
        #[inline(always)]
        || apply_softmax(&mut probabilities),
    );
    let shift = find_max_abs(&probabilities).ln() - max_logit;
    tokens.iter().map(|&token| logits[token as usize] + shift).collect()
}
