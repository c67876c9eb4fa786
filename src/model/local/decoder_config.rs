//! The settings that make the decoder a Llama, Qwen2, Qwen3 or SmolLM3, with the defaults of the
//! transformers library. Any other setting that would change the output is refused.

use serde_json::{Value, json};

use crate::error::{Result, bail};
use crate::model::config::{build_unsupported_error, require_supported};
use crate::model::hub::Files;
use crate::model::kernel::AttentionShape;

#[derive(Clone, Copy, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
enum Family {
    Llama,
    Qwen2,
    Qwen3,
    SmolLm3,
}

#[derive(serde::Deserialize)]
pub struct DecoderConfig {
    model_type: Family,
    pub vocab_size: usize,
    pub max_position_embeddings: usize,
    /// One id or a list.
    #[serde(default)]
    pub eos_token_id: Value,
    pub hidden_size: usize,
    pub intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    rms_norm_eps: Option<f32>,
    attention_bias: Option<bool>,
    mlp_bias: Option<bool>,
    tie_word_embeddings: Option<bool>,
    rope_theta: Option<f32>,
    /// The name of `rope_parameters` before transformers 5.
    rope_scaling: Option<RopeParameters>,
    rope_parameters: Option<RopeParameters>,
    /// Despite the name, 1 marks a layer that has rotary positions.
    no_rope_layers: Option<Vec<u8>>,
    no_rope_layer_interval: Option<usize>,
}

#[derive(Default, serde::Deserialize)]
struct RopeParameters {
    rope_type: Option<String>,
    #[serde(rename = "type")]
    legacy_type: Option<String>,
    rope_theta: Option<f32>,
    factor: Option<f32>,
    low_freq_factor: Option<f32>,
    high_freq_factor: Option<f32>,
    original_max_position_embeddings: Option<f32>,
}

impl DecoderConfig {
    pub fn from_files(files: &Files) -> Result<Self> {
        let (model, json) = (&files.name, files.read_json::<Value>("config.json")?);
        let model_types = ["llama", "qwen2", "qwen3", "smollm3"].map(Value::from);
        if !model_types.contains(&json["model_type"]) {
            return Err(build_unsupported_error(
                model,
                "model_type",
                &json["model_type"],
                &model_types,
            ));
        }
        let require = |field: &str, supported: &[Value]| {
            let value = field.split('.').fold(&json, |value, key| &value[key]);
            require_supported(model, field, value, supported)
        };
        require("hidden_act", &[json!("silu"), json!("swish")])?;
        require("quantization_config", &[])?;
        require("use_sliding_window", &[json!(false)])?;
        require("is_causal", &[json!(true)])?;
        for parent in ["", "rope_scaling.", "rope_parameters."] {
            require(&format!("{parent}partial_rotary_factor"), &[json!(1.0), json!(1)])?;
        }
        for field in [
            "rope_scaling.rope_type",
            "rope_scaling.type",
            "rope_parameters.rope_type",
            "rope_parameters.type",
        ] {
            require(field, &["default", "linear", "llama3"].map(Value::from))?;
        }
        for layer_type in json["layer_types"].as_array().into_iter().flatten() {
            require_supported(model, "layer_types", layer_type, &[json!("full_attention")])?;
        }
        files.read_json("config.json")
    }

    pub fn get_attention_shape(&self) -> Result<AttentionShape> {
        let query_heads = self.num_attention_heads;
        let default_head_dim = match self.model_type {
            Family::Qwen3 => 128,
            _ => self.hidden_size.checked_div(query_heads).unwrap_or(0),
        };
        let shape = AttentionShape {
            layers: self.num_hidden_layers,
            query_heads,
            kv_heads: self.num_key_value_heads.unwrap_or(query_heads),
            head_dim: self.head_dim.unwrap_or(default_head_dim),
        };
        if shape.layers == 0 {
            bail!("config.json: num_hidden_layers must be at least 1");
        }
        shape.validate_shape()
    }

    pub fn get_norm_epsilon(&self) -> f32 {
        self.rms_norm_eps.unwrap_or(1e-6)
    }

    pub fn has_qkv_bias(&self) -> bool {
        self.model_type == Family::Qwen2 || self.attention_bias == Some(true)
    }

    pub fn has_attention_output_bias(&self) -> bool {
        self.model_type != Family::Qwen2 && self.attention_bias == Some(true)
    }

    pub fn has_mlp_bias(&self) -> bool {
        matches!(self.model_type, Family::Llama | Family::SmolLm3) && self.mlp_bias == Some(true)
    }

    /// Whether each head's query and key are normalised.
    pub fn has_qk_norm(&self) -> bool {
        self.model_type == Family::Qwen3
    }

    pub fn has_tied_embeddings(&self) -> bool {
        self.tie_word_embeddings.unwrap_or(self.model_type == Family::SmolLm3)
    }

    pub fn has_rotary_positions(&self, layer: usize) -> Result<bool> {
        match &self.no_rope_layers {
            _ if self.model_type != Family::SmolLm3 => Ok(true),
            None => Ok(!(layer + 1).is_multiple_of(self.no_rope_layer_interval.unwrap_or(4))),
            Some(flags) if layer < flags.len() => Ok(flags[layer] != 0),
            Some(_) => bail!("config.json: no_rope_layers is shorter than num_hidden_layers"),
        }
    }

    /// The angle per position, for each pair of a head's dimensions.
    pub fn compute_rotary_frequencies(&self, head_dim: usize) -> Result<Vec<f32>> {
        let default = RopeParameters::default();
        let rope = self.rope_scaling.as_ref().or(self.rope_parameters.as_ref()).unwrap_or(&default);
        let default_theta = if self.model_type == Family::SmolLm3 { 2e6 } else { 1e4 };
        let theta = rope.rope_theta.or(self.rope_theta).unwrap_or(default_theta);
        let rope_type =
            rope.rope_type.as_deref().or(rope.legacy_type.as_deref()).unwrap_or("default");
        let require = |field: &str, value: Option<f32>| match value {
            Some(value) if value > 0.0 => Ok(value),
            _ => {
                bail!("config.json: rotary positions of type '{rope_type}' need a positive {field}")
            }
        };
        let theta = require("rope_theta", Some(theta))?;
        let compute_frequency = |index: usize| {
            let frequency = theta.powf(-2.0 * index as f32 / head_dim as f32);
            if rope_type == "default" {
                return Ok(frequency);
            }
            let scaled = frequency / require("factor", rope.factor)?;
            if rope_type == "linear" {
                return Ok(scaled);
            }
            // Llama 3 scales the low frequencies, keeps the high ones, and interpolates between.
            let low = require("low_freq_factor", rope.low_freq_factor)?;
            let high = require("high_freq_factor", rope.high_freq_factor)?;
            let context_length = rope
                .original_max_position_embeddings
                .unwrap_or(self.max_position_embeddings as f32);
            let rotation_count = context_length * frequency / std::f32::consts::TAU;
            let weight = ((rotation_count - low) / (high - low)).clamp(0.0, 1.0);
            Ok((1.0 - weight) * scaled + weight * frequency)
        };
        (0..head_dim / 2).map(compute_frequency).collect()
    }
}
