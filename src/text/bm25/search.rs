//! The best documents for a query, exactly.
//!
//! Queries of dialogue are full of common words, so skipping postings saves little. Instead each
//! tile of documents gets a 16-bit bound, with vector instructions. The documents of a tile that
//! could reach the top get an estimate, and only those within the estimates' error of it are scored
//! exactly.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::num::NonZeroU64;

use super::segment::{Impacts, Posting, Segment, TILE_SIZE};
use super::{B, BagOfWords, Index, K1};
use crate::stats::run_vectorized;
use crate::text::key::TokenKey;

/// The sum of the factors of a query's terms.
const FACTOR_SUM: f64 = 60_000.0;
/// With this factor an impact of 1 adds 1, so only a document with no query term has estimate 0.
const MIN_FACTOR: f64 = 256.0;
/// Impacts take a byte for each document and common term, so later segments have none.
const SEGMENTS_WITH_IMPACTS: usize = 64;

/// Tiles whose bounds are tested together.
const TILES_PER_BLOCK: usize = u64::BITS as usize;

struct QueryTerm {
    key: TokenKey,
    /// Its idf, times its count in the query.
    weight: f64,
    factor: u16,
}

/// The documents whose estimates are within `max_error` of the best `k` so far.
struct Candidates {
    k: usize,
    max_error: u16,
    top_estimates: BinaryHeap<Reverse<u16>>,
    threshold: u16,
    documents: Vec<(usize, u16)>,
}

impl Candidates {
    /// Collects a segment's tiles in descending order of bound, so that `threshold` rises early.
    /// `estimates` and `bounds` do not yet include `common_terms`.
    #[inline(always)]
    fn collect_tiles(
        &mut self,
        first_document: usize,
        estimates: &[[u16; TILE_SIZE]],
        common_terms: &[(&Impacts, u16)],
        bounds: &mut [u16],
    ) {
        for &(Impacts { tile_maxima, .. }, factor) in common_terms {
            for (bound, &tile_maximum) in bounds.iter_mut().zip(tile_maxima) {
                add_impact(bound, tile_maximum, factor);
            }
        }
        let (mut round_threshold, mut round_tiles) = (find_max(bounds), Vec::with_capacity(256));
        while round_threshold >= self.threshold {
            round_threshold = (round_threshold - round_threshold / 4).max(self.threshold);
            for (start, block) in
                (0..).step_by(TILES_PER_BLOCK).zip(bounds.as_chunks_mut::<TILES_PER_BLOCK>().0)
            {
                for index in find_indices_at_least(block, round_threshold) {
                    block[index] = 0;
                    round_tiles.push((start + index, estimates[start + index]));
                }
            }
            // Term by term, so that the processor fetches many tiles at once.
            for &(Impacts { tiles, .. }, factor) in common_terms {
                for (tile, sums) in &mut round_tiles {
                    let impacts = tiles[*tile];
                    for lane in 0..TILE_SIZE {
                        add_impact(&mut sums[lane], impacts[lane], factor);
                    }
                }
            }
            for (tile, sums) in &round_tiles {
                if find_max(sums) >= self.threshold {
                    self.collect_documents(first_document + tile * TILE_SIZE, sums);
                }
            }
            round_tiles.clear();
            round_threshold -= 1;
        }
    }

    #[inline(never)]
    fn collect_documents(&mut self, first_document: usize, estimates: &[u16; TILE_SIZE]) {
        for lane in find_indices_at_least(estimates, self.threshold) {
            let (document, estimate) = (first_document + lane, estimates[lane]);
            self.documents.push((document, estimate));
            if self.top_estimates.len() < self.k {
                self.top_estimates.push(Reverse(estimate));
            } else if let Some(mut kth_best) = self.top_estimates.peek_mut() {
                kth_best.0 = kth_best.0.max(estimate);
            }
            if let Some(kth_best) =
                self.top_estimates.peek().filter(|_| self.top_estimates.len() == self.k)
            {
                self.threshold = kth_best.0.saturating_sub(self.max_error).max(1);
            }
        }
    }
}

/// Adds `impact * factor / 256`, in a form that takes only 16-bit instructions.
#[inline(always)]
fn add_impact(estimate: &mut u16, impact: u8, factor: u16) {
    let [high, low] = factor.to_be_bytes().map(|byte| u16::from(impact) * u16::from(byte));
    *estimate = estimate.saturating_add(high + (low >> 8));
}

#[inline(always)]
fn find_max(values: &[u16]) -> u16 {
    let mut max = 0;
    for &value in values {
        max = value.max(max);
    }
    max
}

/// The indices of the `values` (at most 64) that are at least `threshold`, without a branch per
/// value.
#[inline(always)]
fn find_indices_at_least<const N: usize>(
    values: &[u16; N],
    threshold: u16,
) -> impl Iterator<Item = usize> + use<N> {
    let mut flags = [0; N];
    for index in 0..N {
        flags[index] = u8::from(values[index] >= threshold);
    }
    // The product gathers the low bits of eight bytes in its top byte.
    let gather = |bytes: &[u8; 8]| u64::from_le_bytes(*bytes).wrapping_mul(0x0102_0408_1020_4080);
    let mut bits =
        flags.as_chunks().0.iter().rfold(0, |bits, bytes| bits << 8 | gather(bytes) >> 56);
    std::iter::from_fn(move || {
        let index = NonZeroU64::new(bits)?.trailing_zeros();
        bits &= bits - 1;
        Some(index as usize)
    })
}

impl Index {
    /// The `k` best documents that share a term with the query, best first; ties by index.
    pub fn search_top_k(&self, query: &BagOfWords, k: usize) -> Vec<(usize, f64)> {
        let indexed_terms = query.counts.iter().filter(|(key, _)| self.doc_freq.contains_key(key));
        let mut terms: Vec<_> = indexed_terms
            .map(|&(key, count)| QueryTerm {
                key,
                weight: f64::from(count) * self.get_idf(key),
                factor: 0,
            })
            .collect();
        if k == 0 || terms.is_empty() {
            return Vec::new();
        }
        let total: f64 = terms.iter().map(|term| term.weight).sum();
        let mut max_error = 0.0;
        for term in &mut terms {
            let exact = FACTOR_SUM * term.weight / total;
            let factor = exact.max(MIN_FACTOR);
            term.factor = factor as u16;
            // From raising the factor, rounding the impact up, and rounding the rest down.
            max_error += (factor - exact) + factor / 256.0 + 3.0;
        }
        let (top_estimates, documents) = Default::default();
        let mut candidates =
            Candidates { k, max_error: max_error as u16, top_estimates, threshold: 1, documents };
        let mut estimates =
            vec![[0; TILE_SIZE]; self.segments[0].lengths.len().div_ceil(TILE_SIZE)];
        for index in 0..self.segments.len() {
            self.estimate_segment(index, &terms, &mut estimates, &mut candidates);
        }
        let finalists =
            candidates.documents.iter().filter(|(_, estimate)| *estimate >= candidates.threshold);
        let mut hits: Vec<_> = finalists.map(|&(document, _)| (document, 0.0)).collect();
        self.score_exactly(&terms, &mut hits);
        let compare_hits =
            |a: &(usize, f64), b: &(usize, f64)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
        if hits.len() > k {
            hits.select_nth_unstable_by(k, compare_hits);
            hits.truncate(k);
        }
        hits.sort_unstable_by(compare_hits);
        hits
    }

    /// Collects the candidates of segment `index`. `estimates` is zero before and after.
    fn estimate_segment(
        &self,
        index: usize,
        terms: &[QueryTerm],
        estimates: &mut [[u16; TILE_SIZE]],
        candidates: &mut Candidates,
    ) {
        let segment = &self.segments[index];
        let estimates = &mut estimates[..segment.lengths.len().div_ceil(TILE_SIZE)];
        let (base, slope) = ((K1 * (1.0 - B)) as f32, (K1 * B / self.average_length) as f32);
        let compute_impact = |count: u16, length: u32| {
            let saturation = f32::from(count) / (f32::from(count) + base + slope * length as f32);
            (255.0 * saturation + 1.0) as u8
        };
        let build_single_impacts =
            || segment.lengths.iter().map(|&length| compute_impact(1, length)).collect();
        let single_impacts: &[u8] = segment.single_impacts.get_or_init(build_single_impacts);
        let impact = |&Posting { document, count }: &Posting| {
            let index = usize::from(document);
            (
                index,
                if count == 1 {
                    single_impacts[index]
                } else {
                    compute_impact(count, segment.lengths[index])
                },
            )
        };
        let (mut common_terms, mut rare_postings) = (Vec::new(), Vec::new());
        let mut bounds = [0; Segment::MAX_DOCUMENTS / TILE_SIZE];
        for &QueryTerm { key, factor, .. } in terms {
            match segment.find_postings(key) {
                Some((postings, Some(impacts))) if index < SEGMENTS_WITH_IMPACTS => {
                    let build_impacts =
                        || Impacts::new(estimates.len(), postings.iter().map(impact));
                    common_terms.push((impacts.get_or_init(build_impacts), factor));
                }
                Some((postings, _)) => {
                    let values = estimates.as_flattened_mut();
                    for (document, impact) in postings.iter().map(impact) {
                        add_impact(&mut values[document], impact, factor);
                        bounds[document / TILE_SIZE] =
                            values[document].max(bounds[document / TILE_SIZE]);
                    }
                    rare_postings.push(postings);
                }
                None => {}
            }
        }
        run_vectorized(
            #[inline(always)]
            || {
                candidates.collect_tiles(
                    index * Segment::MAX_DOCUMENTS,
                    estimates,
                    &common_terms,
                    &mut bounds,
                )
            },
        );
        let values = estimates.as_flattened_mut();
        rare_postings
            .into_iter()
            .flatten()
            .for_each(|posting| values[usize::from(posting.document)] = 0);
    }

    /// `hits` are in the order of their segments.
    fn score_exactly(&self, terms: &[QueryTerm], hits: &mut [(usize, f64)]) {
        for hits in
            hits.chunk_by_mut(|a, b| a.0 / Segment::MAX_DOCUMENTS == b.0 / Segment::MAX_DOCUMENTS)
        {
            let segment = &self.segments[hits[0].0 / Segment::MAX_DOCUMENTS];
            for term in terms {
                let Some((postings, impacts)) = segment.find_postings(term.key) else { continue };
                let impacts = impacts.and_then(|values| Some(values.get()?.tiles.as_flattened()));
                for (document, score) in hits.iter_mut() {
                    let document = *document % Segment::MAX_DOCUMENTS;
                    if impacts.is_none_or(|impacts| impacts[document] > 0)
                        && let Ok(index) =
                            postings.binary_search_by_key(&document, |p| p.document.into())
                    {
                        let (count, length) = (postings[index].count, segment.lengths[document]);
                        *score += term.weight * self.compute_saturation(count.into(), length);
                    }
                }
            }
        }
    }
}
