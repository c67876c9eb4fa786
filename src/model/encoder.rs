//! Encoders of the BERT family: sentence embeddings and classifiers.

use std::sync::OnceLock;

use rayon::prelude::*;
use serde_json::{Value, json};
use tokenizers::{EncodeOptions, Tokenizer, TruncationDirection, TruncationParams};

use super::bert::Bert;
use super::config::require_supported;
use super::embedding_pipeline::{EmbeddingPipeline, Pooling, apply_sigmoid};
use super::hub::Files;
use super::kernel::{Matrix, apply_softmax};
use super::tokenizer_files::{TokenizerDefinition, encode_text};
use crate::error::{Error, Result, bail};
use crate::progress;

/// Tokens in one forward pass. More would push the activations out of the processor's cache.
const BATCH_TOKENS: usize = 192;

/// Texts longer than the model's context are truncated.
pub struct Encoder {
    files: Files,
    /// The content of `config.json`.
    config: Value,
    bert: Bert,
    tokenizer: Tokenizer,
    /// The tokenizer's `model_max_length`.
    max_tokens: usize,
    truncation_direction: TruncationDirection,
    labels: Vec<String>,
    /// Loaded by the first call of [`Self::embed_texts`], because nothing else needs its files.
    pipeline: OnceLock<EmbeddingPipeline>,
}

impl Encoder {
    /// `model` is a directory or a hub id, with or without `local:`.
    pub fn from_name(model: &str) -> Result<Self> {
        let files = Files::new(model.strip_prefix("local:").unwrap_or(model))?;
        let config: Value = files.read_json("config.json")?;
        let label_count = (config["id2label"].as_object().map(|labels| labels.len()))
            .or(config["num_labels"].as_u64().map(|count| count as usize))
            .unwrap_or(2);
        let get_label = |id: usize| {
            config["id2label"][id.to_string()]
                .as_str()
                .map_or_else(|| format!("LABEL_{id}"), String::from)
        };
        let bert = Bert::from_files(&files, &config, label_count)?;
        let definition = TokenizerDefinition::from_files(&files)?;
        let max_tokens = definition.config["model_max_length"].as_f64();
        Ok(Self {
            tokenizer: definition.build_tokenizer()?,
            max_tokens: max_tokens.map_or(usize::MAX, |count| count as usize),
            truncation_direction: match definition.config["truncation_side"].as_str() {
                Some("left") => TruncationDirection::Left,
                _ => TruncationDirection::Right,
            },
            labels: (0..if bert.is_classifier() { label_count } else { 0 })
                .map(get_label)
                .collect(),
            pipeline: OnceLock::new(),
            files,
            config,
            bert,
        })
    }

    /// Each text's embedding as sentence-transformers computes it, at unit length.
    pub fn embed_texts(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        let pipeline = match self.pipeline.get() {
            Some(pipeline) => pipeline,
            None => {
                let pipeline = EmbeddingPipeline::from_files(&self.files, &self.config)?;
                self.pipeline.get_or_init(|| pipeline)
            }
        };
        let tokenize = |text: &str| {
            let mut text = [&pipeline.prompt, text].concat();
            if pipeline.is_lowercase {
                text = text.chars().flat_map(char::to_lowercase).collect();
            }
            self.tokenize_text(&text, pipeline.max_tokens)
        };
        let skipped_count = match pipeline.includes_prompt || pipeline.prompt.is_empty() {
            true => 0,
            // The prompt's tokens without the final separator.
            false => tokenize("")?.len().saturating_sub(1),
        };
        self.encode_inputs(
            "Embedding",
            texts.as_chunks().0,
            |[text]| tokenize(text),
            |batch| {
                let pooled = match (&pipeline.pooling[..], skipped_count) {
                    ([Pooling::First], 0) => self.bert.compute_first_states(batch)?,
                    (modes, _) => {
                        self.pool_states(batch, self.bert.count_layers(), modes, skipped_count)?
                    }
                };
                Ok(pipeline.project_rows(pooled))
            },
        )
    }

    /// The mean of each text's hidden states at three quarters of the model's depth. The last
    /// layers are specialised for the training objective, and keep less of the style.
    pub fn pool_inner_layer(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        let depth = (self.bert.count_layers() * 3).div_ceil(4);
        let tokenize = |[text]: [&str; 1]| self.tokenize_text(text, None);
        self.encode_inputs("Encoding", texts.as_chunks().0, tokenize, |batch| {
            self.pool_states(batch, depth, &[Pooling::Mean], 0)
        })
    }

    fn pool_states(
        &self,
        sequences: &[&[u32]],
        depth: usize,
        modes: &[Pooling],
        skipped_count: usize,
    ) -> Result<Matrix> {
        let states = self.bert.compute_token_states(sequences, depth)?;
        let (mut rows, mut pooled) = (states.iter_rows(), Vec::new());
        for tokens in sequences {
            let token_states: Vec<_> = rows.by_ref().take(tokens.len()).collect();
            modes
                .iter()
                .for_each(|mode| mode.pool_states(&token_states, skipped_count, &mut pooled));
        }
        Ok(Matrix::new(pooled, modes.len() * states.column_count()))
    }

    /// For each text, the probability of each label, or the outputs of a regression model.
    pub fn classify_texts(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        self.classify_inputs(texts.as_chunks().0, |[text]| self.tokenize_text(text, None))
    }

    /// The same for pairs of texts, such as a premise and a hypothesis. Each may fill half of the
    /// context. BERT is refused, because it needs a segment id for the second text.
    pub fn classify_pairs(&self, pairs: &[[&str; 2]]) -> Result<Vec<Vec<f32>>> {
        let model_types = [json!("roberta"), json!("xlm-roberta")];
        require_supported(
            &self.files.name,
            "model_type",
            &self.config["model_type"],
            &model_types,
        )?;
        let max_tokens = Some(self.bert.get_max_tokens() / 2);
        self.classify_inputs(pairs, |[first, second]| {
            // `<s> first </s></s> second </s>`
            let mut tokens = self.tokenize_text(first, max_tokens)?;
            tokens.extend(tokens.last().copied());
            tokens.extend(self.tokenize_text(second, max_tokens)?.into_iter().skip(1));
            Ok(tokens)
        })
    }

    fn classify_inputs<const N: usize>(
        &self,
        inputs: &[[&str; N]],
        tokenize: impl Fn([&str; N]) -> Result<Vec<u32>> + Sync,
    ) -> Result<Vec<Vec<f32>>> {
        let activate = self.select_activation()?;
        self.encode_inputs("Classifying", inputs, tokenize, |batch| {
            Ok(activate(self.bert.compute_logits(batch)?))
        })
    }

    /// As the text-classification pipeline of transformers does, except that the pipeline ignores
    /// `function_to_apply` in a configuration without `problem_type`.
    fn select_activation(&self) -> Result<fn(Matrix) -> Matrix> {
        let (problem_type, function) =
            (&self.config["problem_type"], &self.config["function_to_apply"]);
        let problem_types =
            ["regression", "multi_label_classification", "single_label_classification"];
        require_supported(
            &self.files.name,
            "problem_type",
            problem_type,
            &problem_types.map(Value::from),
        )?;
        let functions = [json!("none"), json!("sigmoid"), json!("softmax"), json!("default")];
        require_supported(&self.files.name, "function_to_apply", function, &functions)?;
        Ok(match problem_type.as_str().or(function.as_str()) {
            Some("regression" | "none") => |logits| logits,
            Some("multi_label_classification" | "sigmoid") => apply_sigmoid,
            _ if self.labels.len() == 1 => apply_sigmoid,
            _ => |mut logits| {
                logits.iter_rows_mut().for_each(apply_softmax);
                logits
            },
        })
    }

    /// `max_tokens` overrides the tokenizer's limit. Special tokens in `text` stay text.
    fn tokenize_text(&self, text: &str, max_tokens: Option<usize>) -> Result<Vec<u32>> {
        let mut truncation = TruncationParams::new(
            max_tokens.unwrap_or(self.max_tokens).min(self.bert.get_max_tokens()),
        );
        truncation.direction = self.truncation_direction;
        let options =
            EncodeOptions::default().with_encode_special_tokens(true).with_truncation(truncation);
        encode_text(&self.tokenizer, text, &options)
    }

    /// The index of a label, named in any letter case.
    pub fn find_label(&self, name: &str) -> Result<usize> {
        if !self.bert.is_classifier() {
            bail!("{} is not a classifier", self.files.name);
        }
        let found = self.labels.iter().position(|label| label.eq_ignore_ascii_case(name));
        found.ok_or_else(|| {
            Error::Invalid(format!(
                "{} has no label '{name}', only {}",
                self.files.name,
                self.labels.join(", ")
            ))
        })
    }

    /// Toxicity classifiers have two names for it.
    pub fn find_toxicity_label(&self) -> Result<usize> {
        self.find_label("toxicity").or_else(|_| self.find_label("toxic"))
    }

    /// Each distinct input is read once, since short turns repeat a great deal. `forward` returns a
    /// row for each sequence.
    fn encode_inputs<const N: usize>(
        &self,
        label: &str,
        inputs: &[[&str; N]],
        tokenize: impl Fn([&str; N]) -> Result<Vec<u32>> + Sync,
        forward: impl Fn(&[&[u32]]) -> Result<Matrix> + Sync,
    ) -> Result<Vec<Vec<f32>>> {
        // Longest first, so that the threads finish on short texts, and at about the same time.
        let count_bytes = |input: &[&str; N]| input.iter().map(|text| text.len()).sum::<usize>();
        let compare =
            |a: &[&str; N], b: &[&str; N]| count_bytes(b).cmp(&count_bytes(a)).then(a.cmp(b));
        let mut distinct = inputs.to_vec();
        distinct.sort_unstable_by(compare);
        distinct.dedup();
        let sequences =
            distinct.par_iter().map(|&input| tokenize(input)).collect::<Result<Vec<_>>>()?;
        let sequences: Vec<_> = sequences.iter().map(Vec::as_slice).collect();
        let mut token_count = 0;
        let batches = sequences.split_inclusive(|tokens| {
            token_count = if token_count < BATCH_TOKENS { token_count } else { 0 } + tokens.len();
            token_count >= BATCH_TOKENS
        });
        let bar = (distinct.len() > 100).then(|| progress::create_bar(label, distinct.len()));
        let run_batch = |batch: &[&[u32]]| {
            let rows = forward(batch)?;
            bar.iter().for_each(|bar| bar.inc(batch.len() as u64));
            Ok(rows)
        };
        let batches = batches.collect::<Vec<_>>().into_par_iter().with_max_len(1);
        // Inside the pool, so that the many parallel steps need not wake a thread each.
        let results = rayon::scope(|_| batches.map(run_batch).collect::<Result<Vec<_>>>())?;
        let rows: Vec<_> = results.iter().flat_map(Matrix::iter_rows).collect();
        let get_row =
            |input| rows[distinct.partition_point(|other| compare(other, input).is_lt())].to_vec();
        Ok(inputs.iter().map(get_row).collect())
    }
}
