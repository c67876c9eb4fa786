//! The caches of sequences that were read recently, so that no prompt is read twice.
//!
//! A request continues from the longest prefix that any of them shares with it. That gives each
//! speaker of each dialogue a cache, and lets candidates and a judge's examples share theirs.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::model::kernel::{PAGE_TOKENS, Page};

struct Entry {
    /// A prompt, and any reply to it.
    tokens: Vec<u32>,
    prompt_length: usize,
    /// The number of layers whose keys and values the pages hold.
    depth: usize,
    pages: Vec<Arc<Page>>,
}

/// Oldest first.
#[derive(Default)]
pub struct PrefixCache(VecDeque<Entry>);

pub fn count_common_prefix(a: &[u32], b: &[u32]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

impl PrefixCache {
    /// How many of `tokens` are cached for `depth` layers, and the pages that hold them.
    pub fn find_longest_prefix(&self, tokens: &[u32], depth: usize) -> (usize, &[Arc<Page>]) {
        let entries = self.0.iter().filter(|entry| entry.depth >= depth);
        let matches = entries.map(|entry| (count_common_prefix(&entry.tokens, tokens), entry));
        let best = matches.max_by_key(|&(length, _)| length);
        best.map_or((0, &[]), |(length, entry)| {
            (length, &entry.pages[..length.div_ceil(PAGE_TOKENS)])
        })
    }

    /// Evicts the entries that `tokens` continue. A longer prompt also supersedes the other replies
    /// to a prompt that it extends: they were candidates that the dialogue did not take.
    pub fn insert(
        &mut self,
        tokens: &[u32],
        prompt_length: usize,
        depth: usize,
        pages: &[Arc<Page>],
    ) {
        self.0.retain(|entry| {
            let is_extended = entry.prompt_length < prompt_length;
            let length = if is_extended { entry.prompt_length } else { entry.tokens.len() };
            !tokens.starts_with(&entry.tokens[..length])
        });
        self.0.push_back(Entry {
            tokens: tokens.to_vec(),
            prompt_length,
            depth,
            pages: pages[..tokens.len().div_ceil(PAGE_TOKENS)].to_vec(),
        });
    }

    /// False if there was nothing to evict.
    pub fn evict_oldest_prefix(&mut self) -> bool {
        self.0.pop_front().is_some()
    }
}
