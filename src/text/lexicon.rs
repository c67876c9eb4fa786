//! The lexicon engine: a score is `intercept + sum(weight * count) / tokens`.

use std::cell::RefCell;

use foldhash::HashMap;
use rayon::prelude::*;

use super::language::LexiconLanguage;
use super::matcher::Matcher;
use super::tokenizer::{Tokens, fold_text, is_word};
use crate::error::{Error, Result, bail};

/// The term that holds a category's intercept.
pub const INTERCEPT: &str = "_intercept";

/// How terms are matched against text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LexiconKind {
    /// As in DLATK: every word and phrase that occurs counts, `*` is literal, and the denominator
    /// counts all tokens.
    Weighted,
    /// As `Weighted`, but a term is text and not a token: `:)))` matches as a phrase of three tokens.
    WeightedText,
    /// As in LIWC: the longest phrase wins, a trailing `*` is a wildcard, a word counts once in a
    /// category, and the denominator excludes punctuation that no term matches.
    Dictionary,
}

impl LexiconKind {
    /// The value of `lexica.kind`.
    pub fn get_name(self) -> &'static str {
        if self == Self::Dictionary { "dictionary" } else { "weighted" }
    }

    fn build_matcher(self) -> Matcher {
        Matcher::new(self == Self::Dictionary, self != Self::Weighted)
    }

    /// The terms that no text can match in a lexicon of this kind.
    pub fn find_unmatchable_terms<'a>(self, terms: &[&'a str]) -> Vec<&'a str> {
        let matcher = self.build_matcher();
        terms.iter().copied().filter(|term| !matcher.can_match(&fold_text(term.trim()))).collect()
    }
}

/// One row of a lexicon.
#[derive(Clone, Debug)]
pub struct Term {
    pub term: String,
    pub category: String,
    pub weight: f64,
}

/// A term with its weight in each category that has it, in the categories' order.
struct Entry {
    term: String,
    weights: Vec<(u32, f64)>,
}

pub struct Lexicon {
    kind: LexiconKind,
    categories: Vec<String>,
    /// The index of each category, by its name in lower case.
    category_indices: HashMap<String, usize>,
    intercepts: Vec<f64>,
    entries: Vec<Entry>,
    matcher: Matcher,
    language: LexiconLanguage,
    /// The entries of a dictionary that have no word, such as `:)`, in ascending order.
    symbol_entries: Vec<u32>,
}

/// The entries that some text matched, and the denominator of its scores.
#[derive(Default)]
pub struct TermMatches {
    entry_indices: Vec<u32>,
    token_count: usize,
}

/// One term's contribution to a score.
pub struct Contribution<'a> {
    pub term: &'a str,
    pub count: usize,
    pub weight: f64,
    pub contribution: f64,
}

/// Collects the rows of a lexicon. A later row for a term and category replaces an earlier one.
#[derive(Default)]
pub struct LexiconBuilder {
    categories: HashMap<String, u32>,
    entry_indices: HashMap<String, usize>,
    entries: Vec<Entry>,
    pub is_known_english: bool,
}

impl LexiconBuilder {
    pub fn add_entry(&mut self, term: &str, category: &str, weight: f64) {
        let category = self.categories.get(category).copied().unwrap_or_else(|| {
            let next_index = self.categories.len() as u32;
            *self.categories.entry(category.to_owned()).or_insert(next_index)
        });
        // The rows of a stored lexicon are grouped by term.
        let last_entry = self.entries.last().filter(|last_entry| last_entry.term == term);
        let last_entry = last_entry.map(|_| self.entries.len() - 1);
        let entry =
            last_entry.or_else(|| self.entry_indices.get(term).copied()).unwrap_or_else(|| {
                let term = fold_text(term.trim());
                *self.entry_indices.entry(term.clone()).or_insert_with(|| {
                    self.entries.push(Entry { term, weights: Vec::new() });
                    self.entries.len() - 1
                })
            });
        self.entries[entry].weights.push((category, weight));
    }

    /// Categories are ordered by number, then by name, so that topic 105 is element 105.
    pub fn build(mut self, kind: LexiconKind) -> Lexicon {
        let mut sorted_categories: Vec<_> = self.categories.into_iter().collect();
        sorted_categories.sort_by_cached_key(|(name, _)| {
            (name.parse().unwrap_or(u64::MAX), name.to_lowercase(), name.clone())
        });
        let mut categories: Vec<String> = Vec::new();
        let (mut final_indices, mut category_indices) =
            (vec![0; sorted_categories.len()], HashMap::default());
        for (name, insertion_index) in sorted_categories {
            final_indices[insertion_index as usize] =
                *category_indices.entry(fold_text(&name)).or_insert_with(|| {
                    categories.push(name);
                    categories.len() - 1
                }) as u32;
        }
        self.entries.par_iter_mut().with_min_len(1024).for_each(|Entry { weights, .. }| {
            weights
                .iter_mut()
                .for_each(|(category, _)| *category = final_indices[*category as usize]);
            weights.reverse();
            keep_first_of_each_category(weights);
        });
        let terms = || self.entries.iter().map(|entry| &*entry.term);
        let symbol_entries = (0..)
            .zip(terms())
            .filter(|(_, term)| kind == LexiconKind::Dictionary && !is_word(term));
        let mut lexicon = Lexicon {
            kind,
            language: LexiconLanguage::from_terms(
                terms().filter(|&term| term != INTERCEPT),
                self.is_known_english,
            ),
            symbol_entries: symbol_entries.map(|(entry, _)| entry).collect(),
            intercepts: vec![0.0; categories.len()],
            categories,
            category_indices,
            entries: self.entries,
            matcher: kind.build_matcher(),
        };
        lexicon.build_matcher();
        lexicon
    }
}

fn keep_first_of_each_category(weights: &mut Vec<(u32, f64)>) {
    weights.sort_by_key(|&(category, _)| category);
    weights.dedup_by_key(|&mut (category, _)| category);
}

impl Lexicon {
    pub fn new(kind: LexiconKind, terms: &[Term]) -> Self {
        let mut builder = LexiconBuilder::default();
        terms.iter().for_each(|row| builder.add_entry(&row.term, &row.category, row.weight));
        builder.build(kind)
    }

    fn build_matcher(&mut self) {
        for (entry, Entry { term, weights }) in (0..).zip(&self.entries) {
            if term == INTERCEPT {
                weights
                    .iter()
                    .for_each(|&(index, weight)| self.intercepts[index as usize] = weight);
            } else {
                self.matcher.add_term(term, entry);
            }
        }
        if self.kind == LexiconKind::Dictionary {
            self.inherit_from_stems();
        }
    }

    /// Gives each word and stem the categories of the shorter stems that match it, so that one
    /// entry is all that a token needs.
    fn inherit_from_stems(&mut self) {
        let inherited = self.entries.iter().map(|Entry { term, weights }| {
            let mut weights = weights.clone();
            for stem in self.matcher.find_stems_of_term(term) {
                weights.extend(&self.entries[stem as usize].weights);
            }
            keep_first_of_each_category(&mut weights);
            weights
        });
        let inherited: Vec<_> = inherited.collect();
        self.entries.iter_mut().zip(inherited).for_each(|(entry, weights)| entry.weights = weights);
    }

    pub fn language(&self) -> LexiconLanguage {
        self.language
    }

    pub fn categories(&self) -> &[String] {
        &self.categories
    }

    /// Finds a category in any letter case. A lexicon with one category needs no name for it.
    pub fn find_category(&self, name: Option<&str>) -> Result<usize> {
        match name {
            None if self.categories.len() == 1 => Ok(0),
            None => bail!("the lexicon has {} categories; name one", self.categories.len()),
            Some(name) => (self.category_indices.get(&fold_text(name)).copied())
                .ok_or_else(|| Error::unknown("category", name, &self.categories)),
        }
    }

    /// Adds a text to `matches`. A phrase cannot span two texts.
    pub fn add_matches(&self, tokens: &Tokens, matches: &mut TermMatches) {
        matches.token_count +=
            if self.kind == LexiconKind::Dictionary { tokens.word_count() } else { tokens.len() };
        let start = matches.entry_indices.len();
        self.matcher.find_matches(tokens, &mut matches.entry_indices);
        if !self.symbol_entries.is_empty() {
            let is_symbol = |entry: &&u32| self.symbol_entries.binary_search(entry).is_ok();
            matches.token_count += matches.entry_indices[start..].iter().filter(is_symbol).count();
        }
    }

    pub fn match_texts<'a>(
        &self,
        texts: impl IntoIterator<Item = &'a Tokens> + Clone,
    ) -> TermMatches {
        let capacity = texts.clone().into_iter().map(Tokens::len).sum();
        let mut matches =
            TermMatches { entry_indices: Vec::with_capacity(capacity), token_count: 0 };
        texts.into_iter().for_each(|tokens| self.add_matches(tokens, &mut matches));
        matches
    }

    fn get_weight(&self, entry: u32, category: usize) -> Option<f64> {
        let weights = &self.entries[entry as usize].weights;
        let index = weights.binary_search_by_key(&(category as u32), |&(category, _)| category);
        index.ok().map(|index| weights[index].1)
    }

    /// `None` for text with no tokens.
    pub fn score_category(&self, matches: &TermMatches, category: usize) -> Option<f64> {
        let compute_contribution =
            |(entry, count)| Some(self.get_weight(entry, category)? * count as f64);
        let sum: f64 =
            self.count_entries(matches).into_iter().filter_map(compute_contribution).sum();
        (matches.token_count > 0)
            .then(|| self.intercepts[category] + sum / matches.token_count as f64)
    }

    /// The score in every category; `None` for text with no tokens.
    pub fn score_all_categories(&self, matches: &TermMatches) -> Option<Vec<f32>> {
        let mut scores = self.intercepts.clone();
        for (entry, count) in self.count_entries(matches) {
            let frequency = count as f64 / matches.token_count as f64;
            for &(category, weight) in &self.entries[entry as usize].weights {
                scores[category as usize] += frequency * weight;
            }
        }
        (matches.token_count > 0).then(|| scores.into_iter().map(|score| score as f32).collect())
    }

    /// The contributions that sum to [`Self::score_category`], largest first.
    pub fn explain_score(&self, matches: &TermMatches, category: usize) -> Vec<Contribution<'_>> {
        let mut contributions: Vec<_> = (self.count_entries(matches).into_iter())
            .filter_map(|(entry, count)| {
                let weight = self.get_weight(entry, category)?;
                let contribution = weight * count as f64 / matches.token_count as f64;
                let term = &self.entries[entry as usize].term;
                Some(Contribution { term, count, weight, contribution })
            })
            .collect();
        let weight = self.intercepts[category];
        if weight != 0.0 && matches.token_count > 0 {
            contributions.push(Contribution {
                term: INTERCEPT,
                count: 1,
                weight,
                contribution: weight,
            });
        }
        contributions.sort_by(|a, b| {
            b.contribution.abs().total_cmp(&a.contribution.abs()).then(a.term.cmp(b.term))
        });
        contributions
    }

    /// Each matched entry with its count, in the order of first matches.
    fn count_entries(&self, matches: &TermMatches) -> Vec<(u32, usize)> {
        thread_local! {
            /// A count for each entry. All are zero between calls, so no call has to clear them all.
            static COUNTS: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
        }
        COUNTS.with_borrow_mut(|counts| {
            counts.resize(counts.len().max(self.entries.len()), 0);
            let (mut distinct_entries, mut distinct_count) =
                (vec![0; matches.entry_indices.len().min(counts.len() + 1)], 0);
            for &entry in &matches.entry_indices {
                distinct_entries[distinct_count] = entry;
                distinct_count += usize::from(counts[entry as usize] == 0);
                counts[entry as usize] += 1;
            }
            let take_count = |&entry: &u32| (entry, std::mem::take(&mut counts[entry as usize]));
            distinct_entries[..distinct_count].iter().map(take_count).collect()
        })
    }
}
