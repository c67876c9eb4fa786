//! The measures that compute a feature from one speaker's turns.

use std::sync::Arc;

use super::language::{LexiconLanguage, TextLanguage};
use super::lexicon::{Lexicon, TermMatches};
pub use super::mean::compute_mean;
use super::style::Style;
use super::tokenizer::Tokens;

/// A turn's text, tokenized once for all measures.
pub struct TokenizedTurn {
    pub word_count: usize,
    pub tokens: Tokens,
}

impl TokenizedTurn {
    pub fn new(text: &str) -> Self {
        Self::from_tokens(Tokens::new(text))
    }

    pub fn from_tokens(tokens: Tokens) -> Self {
        Self { word_count: tokens.whitespace_word_count(), tokens }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Score {
    Scalar(f64),
    Vector(Vec<f32>),
}

impl Score {
    pub fn as_scalar(&self) -> Option<f64> {
        match self {
            Self::Scalar(value) => Some(*value),
            Self::Vector(_) => None,
        }
    }
}

#[derive(Clone)]
pub enum Measure {
    /// Mean words in a turn.
    Length,
    Style(Style),
    /// A category's score over all the turns, pooled.
    Pooled(Arc<Lexicon>, usize),
    /// 1 if the pooled score is above 0, else -1.
    Sign(Arc<Lexicon>, usize),
    /// The mean of each turn's score, clamped to 0..1.
    Rating(Arc<Lexicon>, usize),
    /// The pooled score of every category.
    Vector(Arc<Lexicon>),
}

/// The matches of each lexicon in one set of turns.
#[derive(Default)]
pub struct MatchCache(Vec<(*const Lexicon, TermMatches)>);

impl MatchCache {
    fn get_or_match(&mut self, lexicon: &Lexicon, turns: &[&TokenizedTurn]) -> &TermMatches {
        let cached = self.0.iter().position(|&(cached, _)| std::ptr::eq(cached, lexicon));
        let index = cached.unwrap_or_else(|| {
            self.0.push((lexicon, lexicon.match_texts(turns.iter().map(|turn| &turn.tokens))));
            self.0.len() - 1
        });
        &self.0[index].1
    }
}

impl Measure {
    /// False if the measure counts words of another language than `language`.
    pub fn applies_to(&self, language: TextLanguage) -> bool {
        match self {
            Self::Style(Style::Backchannels) => LexiconLanguage::English.applies_to(language),
            Self::Length | Self::Style(_) => true,
            Self::Pooled(lexicon, _)
            | Self::Sign(lexicon, _)
            | Self::Rating(lexicon, _)
            | Self::Vector(lexicon) => lexicon.language().applies_to(language),
        }
    }

    /// `None` if the measure is undefined for `turns`, as when they have no tokens.
    pub fn score_turns(&self, turns: &[&TokenizedTurn]) -> Option<Score> {
        self.score_with_cache(turns, &mut MatchCache::default())
    }

    /// Like [`Self::score_turns`]. Measures of the same `turns` can share `cache`.
    pub fn score_with_cache(
        &self,
        turns: &[&TokenizedTurn],
        cache: &mut MatchCache,
    ) -> Option<Score> {
        let tokens = turns.iter().map(|turn| &turn.tokens);
        let scalar = match self {
            Self::Length => compute_mean(turns.iter().map(|turn| turn.word_count as f64)),
            Self::Style(style) => style.score_turns(&tokens.collect::<Vec<_>>()),
            Self::Pooled(lexicon, category) => {
                lexicon.score_category(cache.get_or_match(lexicon, turns), *category)
            }
            Self::Sign(lexicon, category) => lexicon
                .score_category(cache.get_or_match(lexicon, turns), *category)
                .map(|score| if score > 0.0 { 1.0 } else { -1.0 }),
            Self::Rating(lexicon, category) => compute_mean(
                tokens
                    .filter_map(|turn| {
                        lexicon.score_category(&lexicon.match_texts([turn]), *category)
                    })
                    .map(|score| score.clamp(0.0, 1.0)),
            ),
            Self::Vector(lexicon) => {
                return lexicon
                    .score_all_categories(cache.get_or_match(lexicon, turns))
                    .map(Score::Vector);
            }
        };
        scalar.map(Score::Scalar)
    }
}
