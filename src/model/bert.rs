//! The forward pass of BERT and RoBERTa, over concatenated sequences with no padding.

use std::sync::Arc;

use rayon::prelude::*;
use serde_json::{Value, json};

use super::checkpoint::Checkpoint;
use super::config::{build_unsupported_error, require_supported};
use super::hub::Files;
use super::kernel::{
    AttentionShape, I16, Linear, Mask, Matrix, Norm, PAGE_TOKENS, Page, Span, apply_gelu,
    compute_attention,
};
use super::tensor::Tensor;
use crate::error::{Error, Result, bail};
use crate::interrupt;

#[derive(serde::Deserialize)]
struct Config {
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    max_position_embeddings: usize,
    type_vocab_size: usize,
    layer_norm_eps: f32,
    pad_token_id: Option<usize>,
}

struct Layer {
    qkv_projection: Linear<I16>,
    attention_output: Linear<I16>,
    attention_norm: Norm,
    mlp_input: Linear<I16>,
    mlp_output: Linear<I16>,
    mlp_norm: Norm,
}

pub struct Bert {
    attention_shape: AttentionShape,
    word_embeddings: Tensor,
    /// From the first position that a token can have, with the first token type added.
    position_embeddings: Matrix,
    embedding_norm: Norm,
    layers: Vec<Layer>,
    /// The pooler and the output layer.
    classifier: Option<[Linear<I16>; 2]>,
}

fn validate_config(model: &str, json: &Value) -> Result<()> {
    let model_types = [json!("bert"), json!("roberta"), json!("xlm-roberta")];
    if !model_types.contains(&json["model_type"]) {
        return Err(build_unsupported_error(
            model,
            "model_type",
            &json["model_type"],
            &model_types,
        ));
    }
    let require =
        |field, supported: &[Value]| require_supported(model, field, &json[field], supported);
    require("hidden_act", &[json!("gelu"), json!("gelu_python")])?;
    require("position_embedding_type", &[json!("absolute")])?;
    require("is_decoder", &[json!(false)])?;
    require("quantization_config", &[])
}

impl Bert {
    pub fn from_files(files: &Files, json: &Value, label_count: usize) -> Result<Self> {
        validate_config(&files.name, json)?;
        let is_roberta = json["model_type"] != "bert";
        let config: Config = files.read_json("config.json")?;
        let (hidden_size, head_count) = (config.hidden_size, config.num_attention_heads);
        let head_dim = hidden_size.checked_div(head_count).unwrap_or(0);
        let attention_shape =
            AttentionShape { layers: 1, query_heads: head_count, kv_heads: head_count, head_dim }
                .validate_shape()?;
        if head_count * head_dim != hidden_size {
            bail!("config.json: hidden_size must be a multiple of num_attention_heads");
        }
        let checkpoint = Checkpoint::from_files(files)?;
        let has_embeddings = |root: &&str| {
            checkpoint.has_tensor(&format!("{root}embeddings.word_embeddings.weight"))
        };
        let root = ["bert.", "roberta."].into_iter().find(has_embeddings).unwrap_or_default();
        let read_norm =
            |name: String| checkpoint.read_layer_norm(&name, hidden_size, config.layer_norm_eps);
        let read_linear = |name: String, output_count, input_count| {
            checkpoint.read_linear(&[(name, output_count)], input_count, true)
        };
        let layers = (0..config.num_hidden_layers).into_par_iter().map(|index| {
            let name = |suffix: &str| format!("{root}encoder.layer.{index}.{suffix}");
            let projections = ["query", "key", "value"]
                .map(|kind| (name(&format!("attention.self.{kind}")), hidden_size));
            let inner_size = config.intermediate_size;
            Ok(Layer {
                qkv_projection: checkpoint.read_linear(&projections, hidden_size, true)?,
                attention_output: read_linear(
                    name("attention.output.dense"),
                    hidden_size,
                    hidden_size,
                )?,
                attention_norm: read_norm(name("attention.output.LayerNorm"))?,
                mlp_input: read_linear(name("intermediate.dense"), inner_size, hidden_size)?,
                mlp_output: read_linear(name("output.dense"), hidden_size, inner_size)?,
                mlp_norm: read_norm(name("output.LayerNorm"))?,
            })
        });
        let read_embeddings = |kind: &str, row_count| {
            let name = format!("{root}embeddings.{kind}_embeddings.weight");
            checkpoint.read_tensor(&name, &[row_count, hidden_size])
        };
        let first_position = if is_roberta { config.pad_token_id.unwrap_or(1) + 1 } else { 0 };
        let mut position_embeddings = read_embeddings("position", config.max_position_embeddings)?
            .select_rows(&Vec::from_iter(
                first_position as u32..config.max_position_embeddings as u32,
            ));
        let token_type = read_embeddings("token_type", config.type_vocab_size)?.select_rows(&[0]);
        position_embeddings.iter_rows_mut().for_each(|row| add_row(row, token_type.values()));
        let (pooler, output) = match is_roberta {
            true => ("classifier.dense".into(), "classifier.out_proj"),
            false => (format!("{root}pooler.dense"), "classifier"),
        };
        let read_classifier = || {
            Ok::<_, Error>([
                read_linear(pooler, hidden_size, hidden_size)?,
                read_linear(output.into(), label_count, hidden_size)?,
            ])
        };
        let is_classifier = checkpoint.has_tensor(&format!("{output}.weight"));
        Ok(Self {
            attention_shape,
            word_embeddings: read_embeddings("word", config.vocab_size)?.into_owned(),
            position_embeddings,
            embedding_norm: read_norm(format!("{root}embeddings.LayerNorm"))?,
            layers: layers.collect::<Result<_>>()?,
            classifier: is_classifier.then(read_classifier).transpose()?,
        })
    }

    pub fn get_max_tokens(&self) -> usize {
        self.position_embeddings.count_rows()
    }

    pub fn is_classifier(&self) -> bool {
        self.classifier.is_some()
    }

    pub fn count_layers(&self) -> usize {
        self.layers.len()
    }

    /// The hidden state of each token after `depth` layers, sequence after sequence.
    pub fn compute_token_states(&self, sequences: &[&[u32]], depth: usize) -> Result<Matrix> {
        self.forward(sequences, depth, None)
    }

    /// The last hidden state of each sequence's first token.
    pub fn compute_first_states(&self, sequences: &[&[u32]]) -> Result<Matrix> {
        let starts = (sequences.iter())
            .scan(0, |next, tokens| Some(std::mem::replace(next, *next + tokens.len())));
        self.forward(sequences, self.layers.len(), Some(&starts.collect::<Vec<_>>()))
    }

    /// The logits of the labels, with a row for each sequence.
    pub fn compute_logits(&self, sequences: &[&[u32]]) -> Result<Matrix> {
        let [pooler, output] = (self.classifier.as_ref())
            .ok_or_else(|| Error::Model("the model is not a classifier".into()))?;
        let mut pooled = pooler.forward(&self.compute_first_states(sequences)?);
        pooled.values_mut().iter_mut().for_each(|value| *value = value.tanh());
        Ok(output.forward(&pooled))
    }

    /// The hidden states after `depth` layers: of all tokens, or of `output_rows`.
    fn forward(
        &self,
        sequences: &[&[u32]],
        depth: usize,
        output_rows: Option<&[usize]>,
    ) -> Result<Matrix> {
        let mut states = self.embed_tokens(sequences)?;
        // Every layer overwrites the same pages.
        let page_counter = Arc::default();
        let create_pages = |tokens: &&[u32]| {
            let page_count = tokens.len().div_ceil(PAGE_TOKENS);
            (0..page_count).map(|_| Page::new(self.attention_shape, &page_counter)).collect()
        };
        let mut pages: Vec<Vec<_>> = sequences.iter().map(create_pages).collect();
        let mut spans: Vec<_> = (pages.iter_mut().zip(sequences))
            .map(|(pages, tokens)| Span { pages, cached_count: 0, row_count: tokens.len() })
            .collect();
        for (index, layer) in self.layers[..depth].iter().enumerate() {
            interrupt::check()?;
            let projected = layer.qkv_projection.forward(&states);
            let mut attended = compute_attention(
                &projected,
                self.attention_shape,
                0,
                &mut spans,
                Mask::Bidirectional,
            );
            if let Some(rows) = output_rows.filter(|_| index + 1 == depth) {
                (states, attended) = (states.select_rows(rows), attended.select_rows(rows));
            }
            states = layer
                .attention_norm
                .forward(layer.attention_output.forward_onto(&attended, states));
            let activations = apply_gelu(layer.mlp_input.forward(&states));
            states = layer.mlp_norm.forward(layer.mlp_output.forward_onto(&activations, states));
        }
        Ok(states)
    }

    fn embed_tokens(&self, sequences: &[&[u32]]) -> Result<Matrix> {
        let (tokens, vocab_size) = (sequences.concat(), self.word_embeddings.count_rows());
        if let Some(token) = tokens.iter().find(|&&token| token as usize >= vocab_size) {
            bail!(
                "the model's tokenizer gave the token id {token}, but vocab_size is {vocab_size}"
            );
        }
        let length_range = 1..=self.get_max_tokens();
        if let Some(tokens) = sequences.iter().find(|tokens| !length_range.contains(&tokens.len()))
        {
            bail!(
                "a text has {} tokens, but the model takes 1 to {}",
                tokens.len(),
                self.get_max_tokens()
            );
        }
        let mut states = self.word_embeddings.select_rows(&tokens);
        let positions = sequences.iter().flat_map(|tokens| 0..tokens.len());
        for (row, position) in states.iter_rows_mut().zip(positions) {
            add_row(row, self.position_embeddings.get_row(position));
        }
        Ok(self.embedding_norm.forward(states))
    }
}

fn add_row(row: &mut [f32], addend: &[f32]) {
    row.iter_mut().zip(addend).for_each(|(value, addend)| *value += addend);
}
