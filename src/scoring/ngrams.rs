//! A sparse matrix of documents by n-grams, for the n-grams that enough documents contain.
//!
//! An n-gram is frequent only if its prefix is. So the positions of each frequent n-gram are sorted
//! by the next token, which yields its extensions, and no table of rare phrases is ever built.

use foldhash::HashMap;
use rayon::prelude::*;

use super::Group;
use crate::error::{Result, bail};
use crate::interrupt;
use crate::text::Tokens;
use crate::text::key::TokenKey;

pub const MAX_NGRAM_LENGTH: usize = 3;
/// A term of fewer documents cannot be tested, whatever `min_share` is.
const MIN_DOCUMENT_COUNT: usize = 3;
/// The token id that follows each turn, so that no n-gram spans two.
const END_OF_TURN: u32 = u32::MAX;

pub struct Ngram {
    /// The tokens, joined by spaces.
    pub term: String,
    pub length: usize,
    /// (document, count), in the order of the documents and without zeros.
    pub counts: Vec<(u32, u32)>,
}

pub struct NgramCounts {
    pub ngrams: Vec<Ngram>,
    /// For each document, its number of n-grams of each length from 1, rare ones included.
    pub totals: Vec<[usize; MAX_NGRAM_LENGTH]>,
}

/// Numbers tokens in the order in which they first occur.
#[derive(Default)]
struct Vocabulary {
    ids: HashMap<TokenKey, u32>,
    terms: Vec<String>,
}

impl Vocabulary {
    fn intern_token<'a>(&mut self, key: TokenKey, get_text: impl FnOnce() -> &'a str) -> u32 {
        *self.ids.entry(key).or_insert_with(|| {
            self.terms.push(get_text().to_owned());
            self.terms.len() as u32 - 1
        })
    }
}

#[derive(Default)]
struct TokenizedDocuments {
    vocabulary: Vocabulary,
    /// The token id and the document at each position.
    tokens: Vec<(u32, u32)>,
    totals: Vec<[usize; MAX_NGRAM_LENGTH]>,
}

impl TokenizedDocuments {
    fn new(documents: &[Group]) -> Result<Self> {
        let (mut result, mut tokens) = (Self::default(), Tokens::default());
        for (document, turns) in (0..).zip(documents) {
            interrupt::check()?;
            let mut totals = [0; MAX_NGRAM_LENGTH];
            for text in turns.iter() {
                tokens = tokens.retokenize_text(text);
                for token in (0..tokens.len()).map(|index| tokens.get(index)) {
                    let id = result.vocabulary.intern_token(token.key(), || token.text());
                    result.tokens.push((id, document));
                }
                result.tokens.push((END_OF_TURN, document));
                (0..).zip(&mut totals).for_each(|(n, sum)| *sum += tokens.len().saturating_sub(n));
            }
            result.totals.push(totals);
        }
        Ok(result)
    }

    fn merge_counts(mut self, other: Self) -> Self {
        let terms = other.vocabulary.terms.iter();
        let ids =
            Vec::from_iter(terms.map(|t| self.vocabulary.intern_token(TokenKey::new(t), || t)));
        let offset = self.totals.len() as u32;
        self.tokens.extend(other.tokens.iter().map(|&(id, document)| {
            (ids.get(id as usize).copied().unwrap_or(END_OF_TURN), offset + document)
        }));
        self.totals.extend(other.totals);
        self
    }
}

struct NgramFinder<'a> {
    documents: &'a TokenizedDocuments,
    max_length: usize,
    min_document_count: usize,
}

impl NgramFinder<'_> {
    /// Adds the n-gram that ends at each of the ascending `positions`, and its extensions.
    fn collect_ngrams(&self, positions: &[u32], length: usize, ngrams: &mut Vec<Ngram>) {
        let TokenizedDocuments { tokens, vocabulary, .. } = self.documents;
        let get_document = |position: &u32| tokens[*position as usize].1;
        let runs = positions.chunk_by(|a, b| get_document(a) == get_document(b));
        let counts = Vec::from_iter(runs.map(|run| (get_document(&run[0]), run.len() as u32)));
        if counts.len() < self.min_document_count {
            return;
        }
        let ids = tokens[positions[0] as usize + 1 - length..][..length].iter();
        let term = Vec::from_iter(ids.map(|&(id, _)| &*vocabulary.terms[id as usize])).join(" ");
        ngrams.push(Ngram { term, length, counts });
        if length == self.max_length {
            return;
        }
        let mut successors = Vec::from_iter(positions.iter().map(|position| {
            u64::from(tokens[*position as usize + 1].0) << 32 | u64::from(position + 1)
        }));
        successors.sort_unstable();
        for run in successors.chunk_by(|a, b| a >> 32 == b >> 32) {
            if run.len() >= self.min_document_count && (run[0] >> 32) as u32 != END_OF_TURN {
                let positions = Vec::from_iter(run.iter().map(|&successor| successor as u32));
                self.collect_ngrams(&positions, length + 1, ngrams);
            }
        }
    }
}

/// Counts the n-grams of up to `max_length` tokens that at least `min_share` of `documents` contain.
pub fn count_ngrams(documents: &[Group], max_length: usize, min_share: f64) -> Result<NgramCounts> {
    let chunk_size = documents.len().div_ceil(2 * rayon::current_num_threads()).max(1);
    let chunks = documents.par_chunks(chunk_size).map(TokenizedDocuments::new);
    let chunks = chunks.collect::<Result<Vec<_>>>()?.into_iter();
    let tokenized = chunks.reduce(TokenizedDocuments::merge_counts).unwrap_or_default();
    if u32::try_from(tokenized.tokens.len()).is_err() {
        bail!("n-grams are counted in at most {} tokens; analyse a part of the corpus", u32::MAX);
    }
    let mut positions = vec![Vec::new(); tokenized.vocabulary.terms.len()];
    for (position, &(id, _)) in (0..).zip(&tokenized.tokens).filter(|(_, t)| t.0 != END_OF_TURN) {
        positions[id as usize].push(position);
    }
    // The subtraction keeps a product such as 0.07 * 100 from being rounded up to 8.
    let share_count = (min_share * documents.len() as f64 - 1e-9).ceil() as usize;
    let min_document_count = share_count.max(MIN_DOCUMENT_COUNT);
    let finder = NgramFinder { documents: &tokenized, max_length, min_document_count };
    // The first ids are the most frequent tokens, so large tasks would be unbalanced.
    let ngrams = positions.into_par_iter().with_max_len(8).flat_map_iter(|positions: Vec<u32>| {
        let mut ngrams = Vec::new();
        if !interrupt::is_raised() {
            finder.collect_ngrams(&positions, 1, &mut ngrams);
        }
        ngrams
    });
    let ngrams = ngrams.collect();
    interrupt::check().map(|()| NgramCounts { ngrams, totals: tokenized.totals })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;
    use crate::text::train::list_ngrams;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, ..crate::create_proptest_config() })]

        #[test]
        fn counts_match_a_table_of_all_ngrams(
            documents in prop::collection::vec(prop::collection::vec("[ab,?]?( [abc]){0,9}", 0..4), 0..12),
        ) {
            let mut expected: BTreeMap<String, BTreeMap<u32, u32>> = BTreeMap::new();
            for (document, turns) in (0..).zip(&documents) {
                for term in turns.iter().flat_map(|text| list_ngrams(&Tokens::new(text), 3)) {
                    *expected.entry(term).or_default().entry(document).or_default() += 1;
                }
            }
            let groups = Vec::from_iter(documents.iter().map(|turns| turns.iter().map(String::as_str).collect()));
            let NgramCounts { ngrams, totals } = count_ngrams(&groups, 3, 0.4).unwrap();
            let total: u32 = expected.values().flat_map(BTreeMap::values).sum();
            prop_assert_eq!(totals.iter().flatten().sum::<usize>(), total as usize);
            expected.retain(|_, counts| counts.len() >= 3 && 5 * counts.len() >= 2 * documents.len());
            let actual = ngrams.into_iter().map(|ngram| (ngram.term, BTreeMap::from_iter(ngram.counts)));
            prop_assert_eq!(BTreeMap::from_iter(actual), expected);
        }
    }
}
