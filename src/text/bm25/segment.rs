//! The inverted index of a range of documents. Segments are built in parallel and never merged.

use std::sync::OnceLock;

use foldhash::HashMap;

use crate::text::Tokens;
use crate::text::key::TokenKey;

/// A term is common if more than one document in this many contains it.
const COMMON_TERM_RATIO: usize = 64;
/// The number of documents that share one upper bound in a search.
pub(super) const TILE_SIZE: usize = 16;

#[derive(Clone, Copy, Default)]
pub(super) struct Posting {
    pub document: u16,
    /// Saturates at 65,535, above which the score does not change.
    pub count: u16,
}

/// A term's quantised saturation in each document, from 0 (absent) to 255.
pub(super) struct Impacts {
    pub tiles: Vec<[u8; TILE_SIZE]>,
    /// The maximum impact in each tile.
    pub tile_maxima: Vec<u8>,
}

impl Impacts {
    pub fn new(tile_count: usize, impacts: impl Iterator<Item = (usize, u8)>) -> Self {
        let mut tiles = vec![[0; TILE_SIZE]; tile_count];
        impacts.for_each(|(document, impact)| tiles.as_flattened_mut()[document] = impact);
        let tile_maxima = tiles.iter().map(|tile| tile.iter().copied().fold(0, u8::max)).collect();
        Self { tiles, tile_maxima }
    }
}

pub struct Segment {
    term_ids: HashMap<TokenKey, u32>,
    /// The offset of each term's postings, followed by `postings.len()`.
    posting_offsets: Vec<u32>,
    postings: Vec<Posting>,
    /// For the common terms, by term id. Initialised on first use.
    impacts: HashMap<u32, OnceLock<Impacts>>,
    /// For each document, the impact of a term with count 1. Initialised on first use.
    pub(super) single_impacts: OnceLock<Vec<u8>>,
    pub(super) lengths: Vec<u32>,
}

fn is_common(doc_freq: usize, lengths: &[u32]) -> bool {
    doc_freq * COMMON_TERM_RATIO > lengths.len()
}

impl Segment {
    /// The document count of every segment but the last.
    pub const MAX_DOCUMENTS: usize = 1 << 15;

    pub fn new<'a>(documents: impl Iterator<Item = &'a str>) -> Self {
        let (mut term_ids, mut word_ids, mut lengths) =
            (HashMap::default(), Vec::new(), Vec::new());
        // For each term: the last document that contained it, and its document frequency.
        let mut term_states: Vec<(u32, u32)> = Vec::new();
        let mut tokens = Tokens::default();
        for (text, document) in documents.zip(1..) {
            tokens = tokens.retokenize_text(text);
            lengths.push(tokens.word_count() as u32);
            word_ids.reserve(tokens.word_count());
            word_ids.extend(tokens.iter_word_keys().map(|key| {
                let term_id = term_ids.get(&key).copied().unwrap_or_else(|| {
                    term_ids.insert(key, term_states.len() as u32);
                    term_states.push((0, 0));
                    term_states.len() as u32 - 1
                });
                let (last_document, doc_freq) = &mut term_states[term_id as usize];
                *doc_freq += u32::from(std::mem::replace(last_document, document) != document);
                term_id
            }));
        }
        let (mut posting_offsets, mut impacts, mut posting_count) =
            (Vec::new(), HashMap::default(), 0);
        for (term_id, term) in (0..).zip(&mut term_states) {
            if is_common(term.1 as usize, &lengths) {
                impacts.insert(term_id, OnceLock::new());
            }
            posting_offsets.push(posting_count);
            // The second field now becomes the end offset of the term's postings written so far.
            posting_count += std::mem::replace(term, (0, posting_count)).1;
        }
        posting_offsets.push(posting_count);
        let (mut postings, mut word_ids) =
            (vec![Posting::default(); posting_count as usize], word_ids.iter());
        for (&length, document) in lengths.iter().zip(1..) {
            for &term_id in word_ids.by_ref().take(length as usize) {
                let (last_document, end) = &mut term_states[term_id as usize];
                *end += u32::from(std::mem::replace(last_document, document) != document);
                let posting = &mut postings[*end as usize - 1];
                *posting = Posting {
                    document: document as u16 - 1,
                    count: posting.count.saturating_add(1),
                };
            }
        }
        Self {
            term_ids,
            posting_offsets,
            postings,
            impacts,
            single_impacts: OnceLock::new(),
            lengths,
        }
    }

    fn get_postings(&self, term_id: u32) -> &[Posting] {
        let [start, end] =
            [term_id, term_id + 1].map(|index| self.posting_offsets[index as usize] as usize);
        &self.postings[start..end]
    }

    /// A term's postings in the order of their documents and, if it is common, its impacts.
    pub(super) fn find_postings(
        &self,
        term: TokenKey,
    ) -> Option<(&[Posting], Option<&OnceLock<Impacts>>)> {
        let term_id = self.term_ids.get(&term)?;
        let postings = self.get_postings(*term_id);
        Some((postings, is_common(postings.len(), &self.lengths).then(|| &self.impacts[term_id])))
    }

    /// Each term with its document frequency.
    pub(super) fn iter_doc_freqs(&self) -> impl Iterator<Item = (TokenKey, usize)> {
        self.term_ids.iter().map(|(&term, &term_id)| (term, self.get_postings(term_id).len()))
    }
}
