//! The steps from a text to its embedding that a sentence-transformers model declares in
//! `modules.json`. A module or a field that is not implemented here is refused.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::checkpoint::Checkpoint;
use super::defaults::DEFAULT_EMBEDDER;
use super::hub::{Files, Lookup, read_json, read_optional_json};
use super::kernel::{I16, Linear, Matrix, apply_gelu};
use crate::error::{Error, Result};

/// The `max_seq_length` of [`DEFAULT_EMBEDDER`].
const DEFAULT_EMBEDDER_MAX_TOKENS: usize = 256;
/// Each mode's name, and its flag in older configurations, in the order of concatenation.
const POOLING_MODES: [(&str, &str, Pooling); 6] = [
    ("cls", "pooling_mode_cls_token", Pooling::First),
    ("max", "pooling_mode_max_tokens", Pooling::Max),
    ("mean", "pooling_mode_mean_tokens", Pooling::Mean),
    ("mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens", Pooling::SumOverSqrtLength),
    ("weightedmean", "pooling_mode_weightedmean_tokens", Pooling::PositionWeightedMean),
    ("lasttoken", "pooling_mode_lasttoken", Pooling::Last),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Pooling {
    First,
    Max,
    Mean,
    SumOverSqrtLength,
    PositionWeightedMean,
    Last,
}

enum Layer {
    Dense(Linear<I16>, fn(Matrix) -> Matrix),
    Normalize,
}

pub struct EmbeddingPipeline {
    /// Prepended to each text.
    pub prompt: String,
    /// Whether the tokens of `prompt` are pooled.
    pub includes_prompt: bool,
    pub is_lowercase: bool,
    pub max_tokens: Option<usize>,
    /// Their results are concatenated.
    pub pooling: Vec<Pooling>,
    layers: Vec<Layer>,
    max_dimension: Option<usize>,
}

#[derive(serde::Deserialize)]
struct Module {
    path: String,
    #[serde(rename = "type")]
    class: String,
}

impl EmbeddingPipeline {
    /// `config` is the content of `config.json`. A model without `modules.json` gets mean pooling.
    pub fn from_files(files: &Files, config: &Value) -> Result<Self> {
        let mut pipeline = Self {
            prompt: String::new(),
            includes_prompt: true,
            is_lowercase: false,
            max_tokens: None,
            pooling: vec![Pooling::Mean],
            layers: Vec::new(),
            max_dimension: None,
        };
        // sentence-transformers saves a model without its head.
        let has_head = config["architectures"][0].as_str().is_some_and(|it| it.contains("For"));
        match files.look_up_file("modules.json")? {
            Lookup::Found(path) => {
                let hidden_size = config["hidden_size"].as_u64().unwrap_or_default() as usize;
                pipeline.read_modules(files, &read_json::<Vec<_>>(&path)?, hidden_size)?;
                pipeline.read_model_config(files)?;
            }
            Lookup::Absent => {}
            // Version 0.1.0 did not cache modules.json.
            Lookup::Offline(_) if DEFAULT_EMBEDDER.strip_prefix("local:") == Some(&files.name) => {
                pipeline.max_tokens = Some(DEFAULT_EMBEDDER_MAX_TOKENS);
            }
            Lookup::Offline(_) if has_head => {}
            Lookup::Offline(error) => return Err(error),
        }
        Ok(pipeline)
    }

    /// From pooled states to embeddings of unit length.
    pub fn project_rows(&self, mut rows: Matrix) -> Matrix {
        for layer in &self.layers {
            rows = match layer {
                Layer::Dense(linear, activate) => activate(linear.forward(&rows)),
                Layer::Normalize => normalize_rows(rows),
            };
        }
        if let Some(dimension) = self.max_dimension.filter(|&it| it < rows.column_count()) {
            rows = Matrix::new(
                rows.iter_rows().flat_map(|row| &row[..dimension]).copied().collect(),
                dimension,
            );
        }
        normalize_rows(rows)
    }

    fn read_modules(
        &mut self,
        files: &Files,
        modules: &[Module],
        hidden_size: usize,
    ) -> Result<()> {
        let refuse =
            |problem: String| build_unsupported_field_error(files, "modules.json", &problem);
        if modules.len() < 2 {
            return Err(refuse("does not list a Transformer and a Pooling module".into()));
        }
        let mut dimension = hidden_size;
        for (index, Module { path, class }) in modules.iter().enumerate() {
            let name =
                class.strip_prefix("sentence_transformers.").and_then(|it| it.rsplit('.').next());
            let config_file = format!("{path}/config.json");
            match (index, name) {
                (0, Some("Transformer")) if path.is_empty() => self.read_transformer(files)?,
                (1, Some("Pooling")) => {
                    self.read_pooling(Config::from_file(files, &config_file)?)?;
                    dimension *= self.pooling.len();
                }
                (2.., Some("Dense")) => {
                    let config = Config::from_file(files, &config_file)?;
                    self.layers.push(read_dense(config, path, &mut dimension)?);
                }
                (2.., Some("Normalize")) => {
                    let fields = read_optional_json(files.find_override(&config_file)?)?;
                    Config { files, file: &config_file, fields }.finish_vector_module()?;
                    self.layers.push(Layer::Normalize);
                }
                _ => {
                    return Err(refuse(format!(
                        "has {class} with the path '{path}' at index {index}; colloq supports a Transformer with an empty path, then Pooling, then Dense and Normalize"
                    )));
                }
            }
        }
        Ok(())
    }

    fn read_transformer(&mut self, files: &Files) -> Result<()> {
        for family in ["bert", "roberta", "xlm-roberta"] {
            let file = format!("sentence_{family}_config.json");
            if files.find_file(&file)?.is_none() {
                continue;
            }
            let mut config = Config::from_file(files, &file)?;
            self.max_tokens = config.take_field("max_seq_length")?;
            self.is_lowercase = config.take_field("do_lower_case")?.unwrap_or(false);
            config.take_field::<bool>("unpad_inputs")?;
            config.require_value("transformer_task", json!("feature-extraction"))?;
            config.require_value("module_output_name", json!("token_embeddings"))?;
            let text = json!({"method": "forward", "method_output_name": "last_hidden_state"});
            config.require_value("modality_config", json!({"text": text}))?;
            return config.reject_unknown_fields();
        }
        Ok(())
    }

    fn read_pooling(&mut self, mut config: Config) -> Result<()> {
        let mut names = Vec::new();
        for (name, flag, _) in POOLING_MODES {
            names.extend((config.take_field(flag)? == Some(true)).then(|| json!(name)));
        }
        match config.take_field("pooling_mode")? {
            Some(Value::Array(list)) => names = list,
            Some(name) => names = vec![name],
            None => {}
        }
        let parse_mode = |name: &Value| {
            let mode = POOLING_MODES.iter().find(|mode| name == mode.0);
            mode.map(|mode| mode.2).ok_or_else(|| config.create_field_error("pooling_mode", name))
        };
        if !names.is_empty() {
            self.pooling = names.iter().map(parse_mode).collect::<Result<_>>()?;
        }
        self.includes_prompt = config.take_field("include_prompt")?.unwrap_or(true);
        config.take_field::<usize>("word_embedding_dimension")?;
        config.take_field::<usize>("embedding_dimension")?;
        config.reject_unknown_fields()
    }

    fn read_model_config(&mut self, files: &Files) -> Result<()> {
        let file = "config_sentence_transformers.json";
        let mut config =
            Config { files, file, fields: read_optional_json(files.find_file(file)?)? };
        config.require_value("model_type", json!("SentenceTransformer"))?;
        self.max_dimension =
            config.take_field::<std::num::NonZeroUsize>("truncate_dim")?.map(usize::from);
        if let Some(name) = config.take_field::<String>("default_prompt_name")? {
            let prompts: Value = config.take_field("prompts")?.unwrap_or_default();
            let prompt = prompts[&name].as_str();
            self.prompt = prompt
                .ok_or_else(|| config.create_field_error("default_prompt_name", &json!(name)))?
                .into();
        }
        Ok(())
    }
}

/// `dimension` is that of the layer's input, and becomes that of its output.
fn read_dense(mut config: Config, directory: &str, dimension: &mut usize) -> Result<Layer> {
    config.require_value("in_features", json!(*dimension))?;
    config.require_value("use_residual", json!(false))?;
    let output_count = config.take_field("out_features")?.unwrap_or_default();
    let has_bias = config.take_field("bias")?.unwrap_or(true);
    let class = config.take_field("activation_function")?.unwrap_or("torch.nn.Tanh".to_owned());
    let activate: fn(Matrix) -> Matrix =
        match class.strip_prefix("torch.nn.").and_then(|path| path.rsplit('.').next()) {
            Some("Identity") => |rows| rows,
            Some("Tanh") => |rows| map_values(rows, f32::tanh),
            Some("ReLU") => |rows| map_values(rows, |value| value.max(0.0)),
            Some("Sigmoid") => apply_sigmoid,
            Some("GELU") => apply_gelu,
            _ => return Err(config.create_field_error("activation_function", &json!(class))),
        };
    let files = config.files;
    config.finish_vector_module()?;
    let checkpoint = Checkpoint::open_directory(files, &format!("{directory}/"))?;
    let input_count = std::mem::replace(dimension, output_count);
    let linear =
        checkpoint.read_linear(&[("linear".into(), output_count)], input_count, has_bias)?;
    Ok(Layer::Dense(linear, activate))
}

impl Pooling {
    /// Appends the pooled `states` of one text to `output`. The first `skipped_count` are excluded.
    pub fn pool_states(self, states: &[&[f32]], skipped_count: usize, output: &mut Vec<f32>) {
        let skipped_count = skipped_count.min(states.len() - 1);
        let states = &states[skipped_count..];
        let start = output.len();
        output.extend(states[if self == Self::Last { states.len() - 1 } else { 0 }]);
        let pooled = &mut output[start..];
        let get_weight = |index: usize| match self {
            Self::PositionWeightedMean => (skipped_count + index + 1) as f32,
            _ => 1.0,
        };
        match self {
            Self::First | Self::Last => {}
            Self::Max => {
                for state in states {
                    pooled.iter_mut().zip(*state).for_each(|(max, &value)| *max = max.max(value));
                }
            }
            Self::Mean | Self::SumOverSqrtLength | Self::PositionWeightedMean => {
                pooled.fill(0.0);
                for (index, state) in states.iter().enumerate() {
                    let weight = get_weight(index);
                    pooled.iter_mut().zip(*state).for_each(|(sum, value)| *sum += weight * value);
                }
                let total: f32 = (0..states.len()).map(get_weight).sum();
                let divisor = if self == Self::SumOverSqrtLength { total.sqrt() } else { total };
                pooled.iter_mut().for_each(|sum| *sum /= divisor);
            }
        }
    }
}

pub fn apply_sigmoid(rows: Matrix) -> Matrix {
    map_values(rows, |value| 1.0 / (1.0 + (-value).exp()))
}

fn map_values(mut rows: Matrix, function: impl Fn(f32) -> f32) -> Matrix {
    rows.values_mut().iter_mut().for_each(|value| *value = function(*value));
    rows
}

fn normalize_rows(mut rows: Matrix) -> Matrix {
    for row in rows.iter_rows_mut() {
        let norm = row.iter().map(|value| value * value).sum::<f32>().sqrt();
        row.iter_mut().for_each(|value| *value /= norm.max(1e-12));
    }
    rows
}

fn build_unsupported_field_error(files: &Files, file: &str, problem: &str) -> Error {
    Error::Model(format!("{} cannot run in process: its {file} {problem}", files.name))
}

/// The fields of a configuration file that have not been read yet.
struct Config<'a> {
    files: &'a Files,
    file: &'a str,
    fields: Map<String, Value>,
}

impl<'a> Config<'a> {
    fn from_file(files: &'a Files, file: &'a str) -> Result<Self> {
        Ok(Self { files, file, fields: files.read_json(file)? })
    }

    fn create_field_error(&self, field: &str, value: &Value) -> Error {
        let problem = format!("sets {field} to {:.100}, which is not supported", value.to_string());
        build_unsupported_field_error(self.files, self.file, &problem)
    }

    fn take_field<T: DeserializeOwned>(&mut self, field: &str) -> Result<Option<T>> {
        let value = self.fields.remove(field).unwrap_or_default();
        serde::Deserialize::deserialize(&value).map_err(|_| self.create_field_error(field, &value))
    }

    /// Fails if `field` is set to anything but `supported`.
    fn require_value(&mut self, field: &str, supported: Value) -> Result<()> {
        match self.take_field(field)? {
            Some(value) if value != supported => Err(self.create_field_error(field, &value)),
            _ => Ok(()),
        }
    }

    /// Fails if an unread field is set.
    fn reject_unknown_fields(self) -> Result<()> {
        match self.fields.iter().find(|(_, value)| !value.is_null() && **value != json!({})) {
            Some((field, value)) => Err(self.create_field_error(field, value)),
            None => Ok(()),
        }
    }

    /// [`Self::reject_unknown_fields`] for a module that must transform the pooled vector.
    fn finish_vector_module(mut self) -> Result<()> {
        self.require_value("module_input_name", json!("sentence_embedding"))?;
        self.require_value("module_output_name", json!("sentence_embedding"))?;
        self.reject_unknown_fields()
    }
}
