//! Okapi BM25, with Lucene's idf. A text's terms are its words, in lower case and unstemmed.

mod search;
mod segment;

use foldhash::HashMap;
use rayon::prelude::*;

use super::Tokens;
use super::key::TokenKey;
pub use segment::Segment;

const K1: f64 = 1.2;
const B: f64 = 0.75;

/// The distinct terms of a text with their counts, in the order of their keys.
pub struct BagOfWords {
    counts: Vec<(TokenKey, u32)>,
    length: u32,
}

impl BagOfWords {
    pub fn new(text: &str) -> Self {
        let mut words: Vec<_> = Tokens::new(text).iter_word_keys().collect();
        words.sort_unstable();
        let counts = words.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as u32));
        Self { counts: counts.collect(), length: words.len() as u32 }
    }

    fn get_count(&self, term: TokenKey) -> Option<u32> {
        let index = self.counts.binary_search_by_key(&term, |&(key, _)| key).ok()?;
        Some(self.counts[index].1)
    }
}

pub struct Index {
    segments: Vec<Segment>,
    doc_freq: HashMap<TokenKey, usize>,
    document_count: usize,
    average_length: f64,
    /// Whether a term that is in no document has the maximum idf. Otherwise its idf is 0.
    is_background: bool,
}

impl Index {
    pub fn new<T: AsRef<str> + Sync>(documents: &[T]) -> Self {
        let chunks = documents.par_chunks(Segment::MAX_DOCUMENTS);
        Self::from_segments(chunks.map(|chunk| Segment::new(chunk.iter().map(T::as_ref))).collect())
    }

    pub fn from_segments(segments: Vec<Segment>) -> Self {
        let mut doc_freq = HashMap::default();
        for (term, count) in segments.iter().flat_map(Segment::iter_doc_freqs) {
            *doc_freq.entry(term).or_default() += count;
        }
        let lengths = segments.iter().flat_map(|segment| &segment.lengths);
        let (document_count, word_count) =
            lengths.fold((0, 0), |(n, sum), &x| (n + 1, sum + u64::from(x)));
        let average_length =
            if word_count > 0 { word_count as f64 / document_count as f64 } else { 1.0 };
        Self { segments, doc_freq, document_count, average_length, is_background: false }
    }

    /// Statistics for scoring texts outside `documents`, whose mean length is `average_length`.
    pub fn new_background(documents: &[&str], average_length: f64) -> Self {
        Self { average_length, is_background: true, ..Self::new(documents) }
    }

    fn compute_idf(&self, doc_freq: usize) -> f64 {
        (1.0 + ((self.document_count - doc_freq) as f64 + 0.5) / (doc_freq as f64 + 0.5)).ln()
    }

    fn get_idf(&self, term: TokenKey) -> f64 {
        match self.doc_freq.get(&term) {
            Some(&count) => self.compute_idf(count),
            None if self.is_background => self.compute_idf(0),
            None => 0.0,
        }
    }

    fn compute_saturation(&self, count: u32, length: u32) -> f64 {
        let count = f64::from(count);
        count * (K1 + 1.0) / (count + K1 * (1.0 - B + B * f64::from(length) / self.average_length))
    }

    /// A term that the query repeats counts each time. The document need not be in the index.
    pub fn score_document(&self, query: &BagOfWords, document: &BagOfWords) -> f64 {
        let term_scores = query.counts.iter().filter_map(|&(term, query_count)| {
            let saturation = self.compute_saturation(document.get_count(term)?, document.length);
            Some(f64::from(query_count) * self.get_idf(term) * saturation)
        });
        term_scores.fold(0.0, |sum, term_score| sum + term_score)
    }

    /// The score divided by the query's score against itself, at most 1.
    pub fn compute_similarity(&self, query: &BagOfWords, document: &BagOfWords) -> f64 {
        let score = self.score_document(query, document);
        if score > 0.0 { (score / self.score_document(query, query)).min(1.0) } else { 0.0 }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn document_indices_are_global_across_segments() {
        let mut documents = vec!["a"; Segment::MAX_DOCUMENTS + 3];
        documents[7] = "a b c";
        documents[Segment::MAX_DOCUMENTS + 1] = "b";
        let hits = Index::new(&documents).search_top_k(&BagOfWords::new("b a"), 3);
        assert_eq!(
            Vec::from_iter(hits.iter().map(|hit| hit.0)),
            [Segment::MAX_DOCUMENTS + 1, 7, 0]
        );
    }

    proptest! {
        #![proptest_config(crate::create_proptest_config())]

        #[test]
        fn pruned_search_agrees_with_exhaustive_scoring(
            documents in vec("(a |a |b |[a-e] |[a-z] ){0,8}", 0..120),
            query in "(a |[a-e] |[a-z] ){0,8}",
            k in 1..5_usize,
        ) {
            let (index, query) = (Index::new(&documents), BagOfWords::new(&query));
            let score = |text: &String| index.score_document(&query, &BagOfWords::new(text));
            let mut expected_scores: Vec<_> = documents.iter().map(score).filter(|&score| score > 0.0).collect();
            expected_scores.sort_by(|a, b| b.total_cmp(a));
            let hits = index.search_top_k(&query, k);
            prop_assert_eq!(hits.len(), expected_scores.len().min(k));
            for ((document, actual), expected) in hits.into_iter().zip(expected_scores) {
                prop_assert!((actual - expected).abs() < 1e-9);
                prop_assert!((actual - score(&documents[document])).abs() < 1e-9);
            }
        }
    }
}
