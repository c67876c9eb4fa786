//! Makes a local model take up the words of a conversation as often as people do. Left alone, a
//! small model brings in new things to talk about, and the turns drift apart.

use foldhash::HashMap;

/// A token that is a larger share of the corpus than this carries no topic.
const MAX_CONTENT_SHARE: f64 = 1.0 / 1500.0;
/// In a small corpus, nor does one that occurs this often.
const MIN_COMMON_COUNT: f64 = 8.0;

/// Where a content word last occurred, from the least recent.
#[derive(Clone, Copy)]
pub enum Recency {
    Nowhere,
    /// In the examples or the topic.
    Elsewhere,
    Earlier,
    LastTurn,
}

/// A share for each [`Recency`], then one for all tokens that are not content words.
pub const CLASSES: usize = 5;

/// People also stay on a topic with related words, which a small model does less well. It makes up
/// for that by using words from the dialogue this much more often than they do.
const RECENT_WORD_BOOST: f32 = 1.6;

/// People's counts of each class, as the model should have them.
pub fn boost_recent_counts(mut counts: [f32; CLASSES]) -> [f32; CLASSES] {
    for recency in [Recency::LastTurn, Recency::Elsewhere] {
        let moved = (counts[recency as usize] * (RECENT_WORD_BOOST - 1.0))
            .min(counts[Recency::Nowhere as usize] / 4.0);
        counts[recency as usize] += moved;
        counts[Recency::Nowhere as usize] -= moved;
    }
    counts
}

/// Taking words up can run away into a loop. So each use of a content word in this many last tokens,
/// past the first few, makes another less likely.
const RECENT_TOKENS: usize = 150;
const FREE_USES: usize = 2;
const REPETITION_PENALTY: f32 = 0.35;

pub struct ContentWords {
    /// Tokens that start a word which can carry a topic.
    pub tokens: Vec<u32>,
    is_content: Vec<bool>,
}

impl ContentWords {
    pub fn new(vocabulary: &[String], counts: &[f64]) -> Self {
        let limit = (counts.iter().sum::<f64>() * MAX_CONTENT_SHARE).max(MIN_COMMON_COUNT);
        // "Yes" is no content word just because "yes" is the commoner spelling.
        let mut folded: HashMap<String, f64> = HashMap::default();
        vocabulary
            .iter()
            .zip(counts)
            .for_each(|(token, count)| *folded.entry(token.to_lowercase()).or_default() += count);
        let is_content: Vec<bool> = (vocabulary.iter())
            .map(|token| {
                let is_word = token
                    .strip_prefix(' ')
                    .is_some_and(|word| word.len() > 2 && word.chars().all(char::is_alphabetic));
                is_word && folded[&token.to_lowercase()] < limit
            })
            .collect();
        Self {
            tokens: (0..).zip(&is_content).filter(|(_, is)| **is).map(|(token, _)| token).collect(),
            is_content,
        }
    }

    /// The content words that occur before a turn, in the order of their tokens.
    pub fn list_recencies(&self, elsewhere: &[u32], turns: &[Vec<u32>]) -> Vec<(u32, Recency)> {
        let mut recencies: HashMap<u32, Recency> =
            elsewhere.iter().map(|&token| (token, Recency::Elsewhere)).collect();
        for (index, turn) in turns.iter().enumerate() {
            let recency =
                if index + 1 == turns.len() { Recency::LastTurn } else { Recency::Earlier };
            recencies.extend(turn.iter().map(|&token| (token, recency)));
        }
        let mut recencies: Vec<_> =
            recencies.into_iter().filter(|&(token, _)| self.is_content[token as usize]).collect();
        recencies.sort_unstable_by_key(|&(token, _)| token);
        recencies
    }

    pub fn apply_repetition_penalty(&self, before: &[u32], written: &[u32], weights: &mut [f32]) {
        let recent = before.iter().chain(written).rev().take(RECENT_TOKENS);
        let mut uses: HashMap<u32, usize> = HashMap::default();
        for &token in recent.filter(|&&token| self.is_content[token as usize]) {
            if *uses.entry(token).and_modify(|count| *count += 1).or_insert(1) > FREE_USES {
                weights[token as usize] *= REPETITION_PENALTY;
            }
        }
    }

    /// An index below [`CLASSES`].
    pub fn classify_token(&self, token: u32, recencies: &[(u32, Recency)]) -> usize {
        match recencies.binary_search_by_key(&token, |&(token, _)| token) {
            Ok(index) => recencies[index].1 as usize,
            Err(_) if self.is_content[token as usize] => Recency::Nowhere as usize,
            Err(_) => CLASSES - 1,
        }
    }
}
