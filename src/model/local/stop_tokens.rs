//! The tokens that end a reply or never belong in one.

use serde_json::Value;

use super::tokenizer::Tokenizer;
use crate::error::{Error, Result};
use crate::model::TokenCodec;
use crate::model::hub::{Files, read_optional_json};

pub struct StopTokens {
    pub ends: Vec<u32>,
    pub line_breaks: Vec<u32>,
    /// Never sampled.
    pub banned: Vec<u32>,
}

impl StopTokens {
    /// `eos_token_id` and `vocab_size` are those of `config.json`.
    pub fn from_files(
        files: &Files,
        tokenizer: &Tokenizer,
        eos_token_id: &Value,
        vocab_size: usize,
    ) -> Result<Self> {
        let vocabulary = tokenizer.list_vocabulary();
        let is_valid = |id: &u32| (*id as usize) < vocab_size;
        if vocabulary.len() > vocab_size || !tokenizer.reserved_ids.iter().all(is_valid) {
            let name = &files.name;
            return Err(Error::Model(format!(
                "the tokenizer of {name} has more tokens than its weights"
            )));
        }
        let generation: Value = read_optional_json(files.find_override("generation_config.json")?)?;
        let ends = parse_ids(eos_token_id).chain(parse_ids(&generation["eos_token_id"]));
        let ends: Vec<_> = ends.chain(tokenizer.eos_id).filter(is_valid).collect();
        let banned = (tokenizer.reserved_ids.iter().copied())
            .chain(parse_ids(&generation["suppress_tokens"]).filter(is_valid))
            .chain(vocabulary.len() as u32..vocab_size as u32)
            .filter(|id| !ends.contains(id));
        let line_breaks = (0..).zip(&vocabulary).filter(|(_, text)| text.contains('\n'));
        Ok(Self {
            banned: banned.collect(),
            line_breaks: line_breaks.map(|(id, _)| id).collect(),
            ends,
        })
    }
}

/// `value` is one id, a list, or null.
fn parse_ids(value: &Value) -> impl Iterator<Item = u32> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().filter_map(|id| id.as_u64()?.try_into().ok())
}
