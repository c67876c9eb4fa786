//! Attention over paged keys and values, for a batch in which each sequence has its own length.
//!
//! Keys and values are 16-bit integers with a scale for each token and head, laid out as the panels
//! of a linear layer, so that both products use its instructions.

use std::sync::Arc;

use rayon::prelude::*;

use super::instruction_set::{Backend, InstructionSet, Kernel, Line};
use super::int16::{I16, Pair, multiply_segments};
use super::matrix::Matrix;
use super::precision::{CACHE_LINE_BYTES, Precision, Prefetch, TILE_ROWS};
use super::vector::{LANES, apply_softmax, find_max_abs, quantize_values, sum_values};
use crate::error::{Result, bail};
use crate::stats::run_vectorized;

pub const PAGE_TOKENS: usize = LANES;
/// The greatest value, and the greatest sum of attention weights. Their product fits an i32, with
/// a margin for rounding a million weights.
const MAX_VALUE: f32 = 2047.0;
const MAX_WEIGHT_SUM: f32 = 500_000.0;

#[derive(Clone, Copy)]
pub struct AttentionShape {
    pub layers: usize,
    pub query_heads: usize,
    /// Several query heads may share a head of keys and values.
    pub kv_heads: usize,
    pub head_dim: usize,
}

impl AttentionShape {
    pub fn validate_shape(self) -> Result<Self> {
        let Self { query_heads, kv_heads, head_dim, .. } = self;
        if head_dim == 0 || !head_dim.is_multiple_of(LANES) {
            bail!("config.json: head_dim is {head_dim}, but must be a multiple of {LANES}");
        }
        if query_heads == 0 || !query_heads.is_multiple_of(kv_heads) {
            bail!(
                "config.json: num_attention_heads is {query_heads}, but must be a multiple of num_key_value_heads, {kv_heads}"
            );
        }
        Ok(self)
    }

    pub fn count_page_bytes(self) -> usize {
        let head_bytes = self.head_dim * size_of::<i16>() + size_of::<f32>();
        self.layers * self.kv_heads * 2 * PAGE_TOKENS * head_bytes
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mask {
    /// A token attends to itself and to earlier tokens.
    Causal,
    /// A token attends to its whole sequence.
    Bidirectional,
}

/// The keys and values of [`PAGE_TOKENS`] tokens in every layer. Sequences with a common prefix share
/// pages, and a shared page is copied before it is written.
#[derive(Clone)]
pub struct Page {
    /// For each layer and head: a panel of keys, then a segment of a panel for each [`LANES`]
    /// dimensions of the values.
    lines: Vec<Line<Pair>>,
    /// For each layer and head: the keys' scales, then the values'.
    scales: Vec<[[f32; PAGE_TOKENS]; 2]>,
    /// Its strong count is the number of pages in memory.
    _page_counter: Arc<()>,
}

impl Page {
    pub fn new(shape: AttentionShape, page_counter: &Arc<()>) -> Arc<Self> {
        let slot_count = shape.layers * shape.kv_heads;
        Arc::new(Self {
            lines: vec![Line::default(); slot_count * shape.head_dim],
            scales: vec![[[0.0; PAGE_TOKENS]; 2]; slot_count],
            _page_counter: Arc::clone(page_counter),
        })
    }

    #[inline(always)]
    fn write_token(&mut self, slot: usize, token: usize, key: &[f32], value: &[f32]) {
        let head_dim = key.len();
        let (keys, values) = self.lines[slot * head_dim..][..head_dim].split_at_mut(head_dim / 2);
        let scale = (find_max_abs(value) / MAX_VALUE).max(1e-10);
        self.scales[slot][0][token] = I16::quantize_weights(key, token, keys);
        self.scales[slot][1][token] = scale;
        for (segment, value) in values.chunks_mut(PAGE_TOKENS / 2).zip(value.as_chunks::<LANES>().0)
        {
            let mut integers = [0; LANES];
            quantize_values(value, 1.0 / scale, &mut integers);
            let pairs = segment[token / 2].0.iter_mut();
            pairs.zip(integers).for_each(|(pair, integer)| pair[token % 2] = integer);
        }
    }
}

/// One sequence's rows in a batch.
pub struct Span<'a> {
    /// With capacity for the new tokens.
    pub pages: &'a mut [Arc<Page>],
    /// How many tokens the pages hold already.
    pub cached_count: usize,
    pub row_count: usize,
}

/// Stores the new keys and values, and attends. `projected` has a row for each token of each span:
/// its queries, keys and values.
pub fn compute_attention(
    projected: &Matrix,
    shape: AttentionShape,
    layer: usize,
    spans: &mut [Span],
    mask: Mask,
) -> Matrix {
    store_keys_and_values(projected, shape, layer, spans);
    let AttentionShape { query_heads, kv_heads, head_dim, .. } = shape;
    let mut output = Matrix::new_zeroed(projected.count_rows(), query_heads * head_dim);
    // By head first, so that a prefix which sequences share is still in the processor's cache.
    let query_count = projected.count_rows() * query_heads / kv_heads;
    let mut queries: Vec<_> = (0..kv_heads).map(|_| Vec::with_capacity(query_count)).collect();
    let mut rows = projected.iter_rows().zip(output.iter_rows_mut());
    for (sequence, span) in spans.iter().enumerate() {
        for (count, (vectors, outputs)) in (1..=span.row_count).zip(&mut rows) {
            let key_count =
                span.cached_count + if mask == Mask::Causal { count } else { span.row_count };
            let mut heads = outputs.chunks_mut(head_dim).zip(vectors.chunks(head_dim));
            for queries in &mut queries {
                for (output, vector) in heads.by_ref().take(query_heads / kv_heads) {
                    queries.push(Query { sequence, key_count, vector, output });
                }
            }
        }
    }
    let tiles: Vec<_> = (queries.iter_mut().enumerate())
        .flat_map(|(head, queries)| {
            let sequences = queries.chunk_by_mut(|a, b| a.sequence == b.sequence);
            sequences
                .flat_map(|queries| queries.chunks_mut(TILE_ROWS))
                .map(move |tile| (head, tile))
        })
        .collect();
    tiles.into_par_iter().for_each_init(Buffers::default, |buffers, (head, queries)| {
        let (pages, slot) = (&*spans[queries[0].sequence].pages, layer * kv_heads + head);
        Backend::get_fastest().run_kernel(QueryTile { pages, slot, queries, buffers });
    });
    output
}

fn store_keys_and_values(
    projected: &Matrix,
    AttentionShape { query_heads, kv_heads, head_dim, .. }: AttentionShape,
    layer: usize,
    spans: &mut [Span],
) {
    let mut rows = projected.iter_rows();
    let tasks: Vec<_> = (spans.iter_mut())
        .map(|span| (rows.by_ref().take(span.row_count).collect::<Vec<_>>(), span))
        .collect();
    tasks.into_par_iter().for_each(|(rows, span)| {
        for (position, row) in (span.cached_count..).zip(rows) {
            let page = Arc::make_mut(&mut span.pages[position / PAGE_TOKENS]);
            let (keys, values) = row[query_heads * head_dim..].split_at(kv_heads * head_dim);
            run_vectorized(
                #[inline(always)]
                || {
                    let heads = keys.chunks(head_dim).zip(values.chunks(head_dim));
                    for (slot, (key, value)) in (layer * kv_heads..).zip(heads) {
                        page.write_token(slot, position % PAGE_TOKENS, key, value);
                    }
                },
            );
        }
    });
}

/// One head of one token.
struct Query<'a> {
    sequence: usize,
    /// How many tokens it attends to.
    key_count: usize,
    vector: &'a [f32],
    output: &'a mut [f32],
}

#[derive(Default)]
struct Buffers {
    scores: Vec<[f32; PAGE_TOKENS]>,
    integers: Vec<Pair>,
}

/// Up to [`TILE_ROWS`] queries in the order of their tokens, which share the reading of the pages.
struct QueryTile<'a, 'q> {
    pages: &'a [Arc<Page>],
    /// The index of the layer and head in a page.
    slot: usize,
    queries: &'a mut [Query<'q>],
    buffers: &'a mut Buffers,
}

impl Kernel for QueryTile<'_, '_> {
    #[inline(always)]
    fn run<I: InstructionSet>(self, instructions: I) {
        match self.queries.len() {
            1 => self.compute_outputs::<I, 1>(instructions),
            2 => self.compute_outputs::<I, 2>(instructions),
            3 => self.compute_outputs::<I, 3>(instructions),
            4 => self.compute_outputs::<I, 4>(instructions),
            5 => self.compute_outputs::<I, 5>(instructions),
            _ => self.compute_outputs::<I, TILE_ROWS>(instructions),
        }
    }
}

impl QueryTile<'_, '_> {
    #[inline(always)]
    fn compute_outputs<I: InstructionSet, const N: usize>(self, instructions: I) {
        let Self { pages, slot, queries, buffers: Buffers { scores, integers } } = self;
        let head_dim = queries[0].vector.len();
        let pages = &pages[..queries[N - 1].key_count.div_ceil(PAGE_TOKENS)];
        let (page_count, stride) = (pages.len(), head_dim.max(pages.len() * PAGE_TOKENS) / 2);
        scores.resize(N * page_count, [0.0; PAGE_TOKENS]);
        integers.resize(N * stride, [0; 2]);

        let mut scales = [0.0; N];
        for (row, query) in queries.iter().enumerate() {
            let scale = I16::quantize_inputs(query.vector, &mut integers[row * stride..]);
            scales[row] = scale / (head_dim as f32).sqrt();
        }
        let rows = std::array::from_fn::<_, N, _>(|row| &integers[row * stride..]);
        for (index, page) in pages.iter().enumerate() {
            let (keys, values) = page.lines[slot * head_dim..][..head_dim].split_at(head_dim / 2);
            let next_page = &pages[(index + 1).min(page_count - 1)];
            prefetch_from(&next_page.scales[slot]).prefetch_lines(2);
            prefetch_from(&values[0]).prefetch_lines(values.len());
            let prefetch = prefetch_from(&next_page.lines[slot * head_dim]);
            let [products] = I16::multiply_tile(instructions, [keys], rows, prefetch);
            for row in 0..N {
                scores[row * page_count + index] =
                    scale_lanes(products[row], &page.scales[slot][0], scales[row]);
            }
        }

        for (row, scores) in scores.chunks_mut(page_count).enumerate() {
            scores.as_flattened_mut()[queries[row].key_count..].fill(f32::NEG_INFINITY);
            apply_softmax(scores.as_flattened_mut());
            for (weights, page) in scores.iter_mut().zip(pages) {
                *weights = scale_lanes(*weights, &page.scales[slot][1], 1.0);
            }
            let weights = scores.as_flattened();
            scales[row] = (sum_values(weights) / MAX_WEIGHT_SUM)
                .max(find_max_abs(weights) / f32::from(i16::MAX));
            quantize_values(
                weights,
                1.0 / scales[row],
                integers[row * stride..].as_flattened_mut(),
            );
        }

        let rows = std::array::from_fn::<_, N, _>(|row| &integers[row * stride..]);
        for panel_index in 0..head_dim / LANES {
            let start = slot * head_dim + (head_dim + panel_index * PAGE_TOKENS) / 2;
            let segments = pages.iter().map(|page| [&page.lines[start..][..PAGE_TOKENS / 2]]);
            let [products] = multiply_segments(instructions, segments, rows, Prefetch::NONE);
            for (row, query) in queries.iter_mut().enumerate() {
                query.output.as_chunks_mut().0[panel_index] =
                    scale_lanes(products[row], &[1.0; LANES], scales[row]);
            }
        }
    }
}

/// Consecutive cache lines from the address of `value`.
#[inline(always)]
fn prefetch_from<T>(value: &T) -> Prefetch {
    Prefetch::new(std::ptr::from_ref(value).cast(), CACHE_LINE_BYTES)
}

#[inline(always)]
fn scale_lanes(mut values: [f32; LANES], scales: &[f32; LANES], factor: f32) -> [f32; LANES] {
    for lane in 0..LANES {
        values[lane] *= scales[lane] * factor;
    }
    values
}
