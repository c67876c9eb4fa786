//! The forward pass of a Llama-style decoder, with a cache and a position for each sequence of a batch.

use rayon::prelude::*;

use super::decoder_config::DecoderConfig;
use crate::error::{Error, Result};
use crate::interrupt;
use crate::model::checkpoint::Checkpoint;
use crate::model::hub::Files;
use crate::model::kernel::{
    AttentionShape, Linear, Mask, Matrix, Norm, Q8, Span, apply_swiglu, compute_attention,
    rotate_head,
};
use crate::model::tensor::Tensor;

struct Layer {
    attention_norm: Norm,
    qkv_projection: Linear<Q8>,
    /// For each head of the queries, and of the keys.
    qk_norms: Option<[Norm; 2]>,
    has_rotary_positions: bool,
    attention_output: Linear<Q8>,
    mlp_norm: Norm,
    mlp_input: Linear<Q8>,
    mlp_output: Linear<Q8>,
}

pub struct Decoder {
    pub config: DecoderConfig,
    pub attention_shape: AttentionShape,
    rotary_frequencies: Vec<f32>,
    embeddings: Tensor,
    layers: Vec<Layer>,
    final_norm: Norm,
    lm_head: Linear<Q8>,
}

/// Each matrix has a row for each of the requested tokens.
pub struct DecoderOutput {
    /// `None` if the pass stopped before the last layer.
    pub logits: Option<Matrix>,
    /// The residual stream after each layer that ran.
    pub hidden_states: Vec<Matrix>,
}

impl Layer {
    fn from_checkpoint(
        checkpoint: &Checkpoint,
        config: &DecoderConfig,
        AttentionShape { query_heads, kv_heads, head_dim, .. }: AttentionShape,
        index: usize,
    ) -> Result<Self> {
        let (hidden_size, inner_size) = (config.hidden_size, config.intermediate_size);
        let name = |suffix: &str| format!("model.layers.{index}.{suffix}");
        let read_norm =
            |suffix, size| checkpoint.read_rms_norm(&name(suffix), size, config.get_norm_epsilon());
        let read_linear = |layers: &[(&str, usize)], input_count, has_bias| {
            let layers: Vec<_> =
                layers.iter().map(|&(suffix, count)| (name(suffix), count)).collect();
            checkpoint.read_linear(&layers, input_count, has_bias)
        };
        let read_qk_norms = || {
            Ok::<_, Error>([
                read_norm("self_attn.q_norm", head_dim)?,
                read_norm("self_attn.k_norm", head_dim)?,
            ])
        };
        let query_size = query_heads.saturating_mul(head_dim);
        let key_size = kv_heads.saturating_mul(head_dim);
        let qkv = [
            ("self_attn.q_proj", query_size),
            ("self_attn.k_proj", key_size),
            ("self_attn.v_proj", key_size),
        ];
        let gate_and_up = [("mlp.gate_proj", inner_size), ("mlp.up_proj", inner_size)];
        Ok(Self {
            attention_norm: read_norm("input_layernorm", hidden_size)?,
            qkv_projection: read_linear(&qkv, hidden_size, config.has_qkv_bias())?,
            qk_norms: config.has_qk_norm().then(read_qk_norms).transpose()?,
            has_rotary_positions: config.has_rotary_positions(index)?,
            attention_output: read_linear(
                &[("self_attn.o_proj", hidden_size)],
                query_size,
                config.has_attention_output_bias(),
            )?,
            mlp_norm: read_norm("post_attention_layernorm", hidden_size)?,
            mlp_input: read_linear(&gate_and_up, hidden_size, config.has_mlp_bias())?,
            mlp_output: read_linear(
                &[("mlp.down_proj", hidden_size)],
                inner_size,
                config.has_mlp_bias(),
            )?,
        })
    }

    /// The queries, keys and values. Each row of `rotations` has a token's sines, then its cosines.
    fn project_states(&self, states: &Matrix, shape: AttentionShape, rotations: &Matrix) -> Matrix {
        let mut projected =
            self.qkv_projection.forward(&self.attention_norm.forward(states.clone()));
        projected.par_rows_mut().zip(rotations.par_rows()).for_each(|(row, rotation)| {
            let (sines, cosines) = rotation.split_at(shape.head_dim / 2);
            let heads = row.chunks_mut(shape.head_dim).take(shape.query_heads + shape.kv_heads);
            for (index, head) in heads.enumerate() {
                if let Some(norms) = &self.qk_norms {
                    norms[usize::from(index >= shape.query_heads)].normalize_row(head);
                }
                if self.has_rotary_positions {
                    rotate_head(head, sines, cosines);
                }
            }
        });
        projected
    }
}

impl Decoder {
    pub fn from_files(files: &Files) -> Result<Self> {
        let config = DecoderConfig::from_files(files)?;
        let (attention_shape, hidden_size) = (config.get_attention_shape()?, config.hidden_size);
        let checkpoint = Checkpoint::from_files(files)?;
        let layers = (0..attention_shape.layers)
            .into_par_iter()
            .map(|index| Layer::from_checkpoint(&checkpoint, &config, attention_shape, index));
        let is_tied = config.has_tied_embeddings() && !checkpoint.has_tensor("lm_head.weight");
        let lm_head = if is_tied { "model.embed_tokens" } else { "lm_head" };
        let decoder = Self {
            attention_shape,
            layers: layers.collect::<Result<_>>()?,
            rotary_frequencies: config.compute_rotary_frequencies(attention_shape.head_dim)?,
            final_norm: checkpoint.read_rms_norm(
                "model.norm",
                hidden_size,
                config.get_norm_epsilon(),
            )?,
            lm_head: checkpoint.read_linear(
                &[(lm_head.into(), config.vocab_size)],
                hidden_size,
                false,
            )?,
            embeddings: checkpoint
                .read_tensor("model.embed_tokens.weight", &[config.vocab_size, hidden_size])?
                .into_owned(),
            config,
        };
        // Old checkpoints store the rotary frequencies, which transformers computes anew too.
        match checkpoint.list_unused_tensors().find(|name| !name.ends_with("rotary_emb.inv_freq")) {
            Some(name) => Err(Error::Model(format!(
                "{} cannot run in process: its weights have the tensor {name}, which its config.json does not describe",
                files.name
            ))),
            None => Ok(decoder),
        }
    }

    /// The approximate memory of the weights.
    pub fn count_bytes(&self) -> usize {
        let linears = self.layers.iter().flat_map(|layer| {
            [&layer.qkv_projection, &layer.attention_output, &layer.mlp_input, &layer.mlp_output]
        });
        linears.chain([&self.lm_head]).map(Linear::count_bytes).sum::<usize>()
            + self.embeddings.count_bytes()
    }

    /// Reads `tokens`, which hold each span's rows in turn, through the first `depth` layers, and
    /// returns the results for `output_rows`.
    pub fn forward(
        &self,
        tokens: &[u32],
        spans: &mut [Span],
        output_rows: &[usize],
        depth: usize,
    ) -> Result<DecoderOutput> {
        let (shape, rotations) = (self.attention_shape, self.compute_rotations(spans));
        let mut states = self.embeddings.select_rows(tokens);
        let mut hidden_states = Vec::with_capacity(depth);
        for (index, layer) in self.layers[..depth].iter().enumerate() {
            interrupt::check()?;
            let projected = layer.project_states(&states, shape, &rotations);
            let mut attended = compute_attention(&projected, shape, index, spans, Mask::Causal);
            // After the last layer's keys and values, the other rows are not needed.
            let is_last = index + 1 == depth;
            if is_last {
                (states, attended) =
                    (states.select_rows(output_rows), attended.select_rows(output_rows));
            }
            states = layer.attention_output.forward_onto(&attended, states);
            let activations =
                apply_swiglu(&layer.mlp_input.forward(&layer.mlp_norm.forward(states.clone())));
            states = layer.mlp_output.forward_onto(&activations, states);
            hidden_states.push(if is_last {
                states.clone()
            } else {
                states.select_rows(output_rows)
            });
        }
        let logits = (depth == self.layers.len())
            .then(|| self.lm_head.forward(&self.final_norm.forward(states)));
        Ok(DecoderOutput { logits, hidden_states })
    }

    fn compute_rotations(&self, spans: &[Span]) -> Matrix {
        let positions = spans.iter().flat_map(|span| (span.cached_count..).take(span.row_count));
        let values = positions.flat_map(|position| {
            let angles =
                self.rotary_frequencies.iter().map(move |frequency| position as f32 * frequency);
            angles.clone().map(f32::sin).chain(angles.map(f32::cos))
        });
        Matrix::new(values.collect(), self.attention_shape.head_dim)
    }
}
