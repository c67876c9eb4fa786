//! Builds the tokenizer that transformers builds from a model's files.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Map, Value, json};
use tokenizers::{EncodeOptions, Tokenizer};

use super::hub::{Files, read_json, read_optional_json, read_text};
use crate::error::{Error, Result};

const CONFIG_FILE: &str = "tokenizer_config.json";

pub struct TokenizerDefinition {
    /// In the format 2.0 of `tokenizer.json`, without padding or truncation.
    json: Value,
    /// The content of `tokenizer_config.json`, or null.
    pub config: Value,
    /// The text of each named token, such as `eos_token`.
    pub special_tokens: BTreeMap<String, String>,
}

pub fn wrap_tokenizer_error(error: impl std::fmt::Display) -> Error {
    Error::Model(format!("the model's tokenizer: {error}"))
}

pub fn encode_text(tokenizer: &Tokenizer, text: &str, options: &EncodeOptions) -> Result<Vec<u32>> {
    let mut tokens = Vec::new();
    tokenizer.encode_into(text, options, &mut tokens).map_err(wrap_tokenizer_error)?;
    Ok(tokens.into_iter().map(u32::from).collect())
}

impl TokenizerDefinition {
    /// Older models publish only a vocabulary: BERT's `vocab.txt`, or RoBERTa's `vocab.json` with
    /// `merges.txt`.
    pub fn from_files(files: &Files) -> Result<Self> {
        let model_config: Value = files.read_json("config.json")?;
        let alternatives: &[_] = match model_config["model_type"].as_str() {
            Some("bert") => &["tokenizer.json", "vocab.txt"],
            Some("roberta") => &["tokenizer.json", "vocab.json"],
            _ => &["tokenizer.json"],
        };
        let path = files.require_first_file(alternatives)?;
        let is_complete = path.ends_with("tokenizer.json");
        let config_path = if is_complete {
            files.find_override(CONFIG_FILE)?
        } else {
            files.find_file(CONFIG_FILE)?
        };
        let config = read_optional_json(config_path)?;
        let special_tokens = parse_special_tokens(&config);
        let mut definition = Self { json: Value::Null, config, special_tokens };
        definition.json = match is_complete {
            true => read_json(&path)?,
            false if path.ends_with("vocab.txt") => definition.define_wordpiece(&path)?,
            false => definition
                .define_byte_level_bpe(&path, &files.require_first_file(&["merges.txt"])?)?,
        };
        definition.apply_byte_level_config();
        tokenizers::canonicalize_value(&mut definition.json)
            .map_err(|error| wrap_tokenizer_error(format!("{}: {error}", path.display())))?;
        for (role, token) in parse_special_tokens(&definition.json["role_to_token"]) {
            definition.special_tokens.entry(role).or_insert(token);
        }
        definition.apply_config();
        let vocabulary_size = definition.json["model"]["vocab"].as_object().map_or(0, Map::len);
        if !is_complete && model_config["vocab_size"].as_u64() > Some(vocabulary_size as u64) {
            let ids: BTreeMap<String, u64> =
                read_optional_json(files.find_file("added_tokens.json")?)?;
            let tokens = ids.into_iter().map(|(content, id)| (id, json!({"content": content})));
            definition.add_tokens(definition.read_added_tokens().into_iter().chain(tokens));
        } else {
            definition.add_tokens(definition.read_added_tokens());
        }
        Ok(definition)
    }

    /// Adds the named tokens of `special_tokens_map.json` that no other file has.
    pub fn read_legacy_special_tokens(&mut self, files: &Files) -> Result<()> {
        let map = read_optional_json(files.find_override("special_tokens_map.json")?)?;
        for (role, token) in parse_special_tokens(&map) {
            self.special_tokens.entry(role).or_insert(token);
        }
        self.add_tokens([]);
        Ok(())
    }

    pub fn added_tokens_mut(&mut self) -> &mut [Value] {
        self.json["added_tokens"].as_array_mut().map_or(&mut [], Vec::as_mut_slice)
    }

    pub fn prepend_normalizer(&mut self, normalizer: Value) {
        let normalizers = [normalizer, self.json["normalizer"].take()];
        let normalizers: Vec<_> = normalizers.into_iter().filter(|it| !it.is_null()).collect();
        self.json["normalizer"] = json!({"type": "Sequence", "normalizers": normalizers});
    }

    pub fn build_tokenizer(&self) -> Result<Tokenizer> {
        tokenizers::from_json(&self.json.to_string()).map_err(wrap_tokenizer_error)
    }

    fn get_special_token<'a>(&'a self, role: &str, default: &'a str) -> &'a str {
        self.special_tokens.get(role).map_or(default, String::as_str)
    }

    /// The post-processor that encloses a text in `cls_token` and `sep_token`.
    fn define_post_processor(&self, vocabulary: &Map<String, Value>, defaults: [&str; 2]) -> Value {
        let define_token = |role, default| {
            let token = self.get_special_token(role, default);
            json!([token, vocabulary.get(token)])
        };
        let (cls, sep) =
            (define_token("cls_token", defaults[0]), define_token("sep_token", defaults[1]));
        json!({"type": "BertProcessing", "cls": cls, "sep": sep})
    }

    fn define_wordpiece(&self, path: &Path) -> Result<Value> {
        let vocabulary: Map<_, _> =
            read_text(path)?.lines().zip(0..).map(|(word, id)| (word.into(), json!(id))).collect();
        Ok(json!({
            "normalizer": {
                "type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true,
                "strip_accents": null, "lowercase": true,
            },
            "pre_tokenizer": {"type": "BertPreTokenizer"},
            "post_processor": self.define_post_processor(&vocabulary, ["[CLS]", "[SEP]"]),
            "model": {
                "type": "WordPiece", "unk_token": self.get_special_token("unk_token", "[UNK]"),
                "continuing_subword_prefix": "##", "max_input_chars_per_word": 100,
                "vocab": vocabulary,
            },
        }))
    }

    fn define_byte_level_bpe(&self, vocabulary_path: &Path, merges_path: &Path) -> Result<Value> {
        let (vocabulary, merges) = (read_json(vocabulary_path)?, read_text(merges_path)?);
        let merges: Vec<_> = merges.lines().filter(|line| !line.is_empty()).collect();
        Ok(json!({
            "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
            "post_processor": self.define_post_processor(&vocabulary, ["<s>", "</s>"]),
            "model": {"type": "BPE", "vocab": vocabulary, "merges": merges},
        }))
    }

    fn has_class(&self, prefix: &str) -> bool {
        self.config["tokenizer_class"].as_str().is_some_and(|class| class.starts_with(prefix))
    }

    /// Applies `add_prefix_space` to a definition in the format 1.0.
    fn apply_byte_level_config(&mut self) {
        let is_generic =
            self.has_class("PreTrainedTokenizer") || self.has_class("TokenizersBackend");
        if let Some(add_prefix_space) = self.config["add_prefix_space"].as_bool()
            && self.json["pre_tokenizer"]["type"] == "ByteLevel"
            && !is_generic
        {
            self.json["pre_tokenizer"]["add_prefix_space"] = add_prefix_space.into();
        }
    }

    /// The tokenizer classes of transformers rebuild these components from `tokenizer_config.json`.
    fn apply_config(&mut self) {
        let is_sentencepiece =
            self.has_class("LlamaTokenizer") && self.json["model"]["byte_fallback"] == true;
        let Self { json, config, .. } = self;
        (json["padding"], json["truncation"]) = (Value::Null, Value::Null);
        if json["normalizer"]["type"] == "BertNormalizer" {
            for (option, field) in [
                ("do_lower_case", "lowercase"),
                ("strip_accents", "strip_accents"),
                ("tokenize_chinese_chars", "handle_chinese_chars"),
            ] {
                if let Some(value) = config[option].as_bool() {
                    json["normalizer"][field] = value.into();
                }
            }
        }
        if is_sentencepiece {
            let prepend = match (config["add_prefix_space"] != false, config["legacy"] == true) {
                (false, _) => "never",
                (true, true) => "always",
                (true, false) => "first",
            };
            (json["normalizer"], json["pre_tokenizer"]) = (Value::Null, Value::Null);
            json["piece_normalizer"] = json!({
                "type": "Metaspace", "replacement": "▁", "prepend": prepend,
                "whitespace_match": "only_space",
            });
        }
    }

    fn read_added_tokens(&self) -> Vec<(u64, Value)> {
        let tokens = self.config["added_tokens_decoder"].as_object().into_iter().flatten();
        tokens.filter_map(|(id, token)| Some((id.parse().ok()?, token.clone()))).collect()
    }

    /// Merges `tokens` by id into `added_tokens`, and marks the named tokens as special.
    fn add_tokens(&mut self, tokens: impl IntoIterator<Item = (u64, Value)>) {
        let existing = self.added_tokens_mut().iter_mut().map(Value::take);
        let existing = existing.filter_map(|token| Some((token["id"].as_u64()?, token)));
        let mut merged: BTreeMap<u64, Map<String, Value>> = BTreeMap::new();
        for (id, token) in existing.chain(tokens) {
            let fields = token.as_object().cloned().unwrap_or_default();
            merged.entry(id).or_default().extend(fields);
        }
        for content in self.special_tokens.values() {
            if let Some(id) = self.json["model"]["vocab"][content].as_u64() {
                let token = merged.entry(id).or_default();
                token.entry("content").or_insert(json!(content));
                token.insert("special".into(), true.into());
            }
        }
        let complete_token = |(id, mut token): (u64, Map<String, Value>)| {
            token.insert("id".into(), id.into());
            for flag in ["single_word", "lstrip", "rstrip", "special", "control"] {
                token.entry(flag).or_insert(false.into());
            }
            let is_normalized = token["special"] != true;
            token.entry("normalized").or_insert(is_normalized.into());
            Value::Object(token)
        };
        self.json["added_tokens"] = merged.into_iter().map(complete_token).collect();
    }
}

/// The fields such as `eos_token`, each a string or an object with `content`.
fn parse_special_tokens(config: &Value) -> BTreeMap<String, String> {
    let fields = config.as_object().into_iter().flatten().filter(|it| it.0.ends_with("_token"));
    let parse_field = |(role, token): (&String, &Value)| {
        Some((role.clone(), token.as_str().or(token["content"].as_str())?.to_owned()))
    };
    fields.filter_map(parse_field).collect()
}
