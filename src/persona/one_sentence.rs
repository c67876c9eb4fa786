//! Holding a small model to one plain sentence.

use std::sync::Arc;

use crate::model::{LogitsProcessor, TokenCodec};

const MIN_TOKENS: usize = 3;
/// After this many tokens, each further one makes a full stop likelier.
const TARGET_TOKENS: usize = 12;
const FULL_STOP_GROWTH: f32 = 1.6;
/// Tokens less likely than this share of the likeliest are never drawn.
const MIN_P: f32 = 0.08;

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Word,
    FullStop,
    Other,
}

#[derive(Clone)]
pub struct OneSentence {
    classes: Arc<[Class]>,
    line_break: usize,
}

impl OneSentence {
    /// `None` if the vocabulary has no token that is just a line break.
    pub fn new(decoder: &dyn TokenCodec) -> Option<Self> {
        let vocabulary = decoder.list_vocabulary();
        let is_plain = |c: char| c.is_alphanumeric() || " ,'-".contains(c);
        let class = |token: &String| match token.as_str() {
            "." => Class::FullStop,
            _ if !token.trim().is_empty() && token.chars().all(is_plain) => Class::Word,
            _ => Class::Other,
        };
        let line_break = vocabulary.iter().position(|token| token == "\n")?;
        Some(Self { classes: vocabulary.iter().map(class).collect(), line_break })
    }
}

impl LogitsProcessor for OneSentence {
    fn adjust_probabilities(&self, written: &[u32], probabilities: &mut [f32]) {
        let class = |token: usize| self.classes.get(token).copied().unwrap_or(Class::Other);
        if written.last().is_some_and(|&last| class(last as usize) == Class::FullStop) {
            probabilities.fill(0.0);
            probabilities[self.line_break] = 1.0;
            return;
        }
        let full_stop_weight =
            FULL_STOP_GROWTH.powi(written.len().saturating_sub(TARGET_TOKENS) as i32);
        for (token, probability) in probabilities.iter_mut().enumerate() {
            *probability = match class(token) {
                Class::Word => probability.max(f32::MIN_POSITIVE),
                Class::FullStop if written.len() >= MIN_TOKENS => *probability * full_stop_weight,
                _ => 0.0,
            };
        }
        let min_probability = probabilities.iter().copied().fold(0.0, f32::max) * MIN_P;
        probabilities
            .iter_mut()
            .filter(|probability| **probability < min_probability)
            .for_each(|p| *p = 0.0);
    }
}
