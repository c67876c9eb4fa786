//! From prompts to tokens and back. Only the chat template can write a control token.

use regex::Regex;
use serde_json::json;
use tokenizers::{DecodeOptions, EncodeOptions};

use super::chat_template::{ChatTemplate, find_template_source};
use super::prefixes::count_common_prefix;
use crate::error::{Result, bail};
use crate::model::hub::Files;
use crate::model::tokenizer_files::{TokenizerDefinition, encode_text, wrap_tokenizer_error};
use crate::model::{Message, Prompt, TokenCodec};

/// A noncharacter that is inserted into the control tokens in a text. Control tokens are matched
/// before normalization, which removes it.
const ESCAPE: char = '\u{FDD0}';
const REASONING_TAGS: [&str; 2] = ["<think>", "</think>"];
/// In a system message, this would override `enable_thinking` in SmolLM3's template.
const THINKING_SWITCH: &str = "/think";

pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    /// An error is reported only for a chat: a text prompt needs no template.
    template: Result<ChatTemplate>,
    control_pattern: Regex,
    /// The special tokens and the reasoning tags, which a reply never contains.
    pub reserved_ids: Vec<u32>,
    pub eos_id: Option<u32>,
}

impl Tokenizer {
    pub fn from_files(files: &Files) -> Result<Self> {
        let mut definition = TokenizerDefinition::from_files(files)?;
        if !definition.special_tokens.contains_key("eos_token") {
            definition.read_legacy_special_tokens(files)?;
        }
        let source = find_template_source(files, &definition.config)?;
        let mut control_tokens = vec![THINKING_SWITCH.to_owned()];
        let mut reserved_tokens = Vec::new();
        for token in definition.added_tokens_mut() {
            let content = token["content"].as_str().unwrap_or_default().to_owned();
            let is_reserved = token["special"] == true || REASONING_TAGS.contains(&&*content);
            let is_in_template = source.as_ref().is_some_and(|source| source.contains(&content));
            if is_reserved {
                reserved_tokens.push(content.clone());
            }
            if (is_reserved || is_in_template || token["control"] == true)
                && !content.trim().is_empty()
            {
                token["normalized"] = false.into();
                control_tokens.push(content);
            }
        }
        definition.prepend_normalizer(
            json!({"type": "Replace", "pattern": {"String": ESCAPE}, "content": ""}),
        );
        let inner = definition.build_tokenizer()?;
        control_tokens.sort_by_key(|token| std::cmp::Reverse(token.len()));
        let patterns: Vec<_> = control_tokens.iter().map(|token| regex::escape(token)).collect();
        let eos_token = definition.special_tokens.get("eos_token");
        Ok(Self {
            control_pattern: Regex::new(&patterns.join("|")).map_err(wrap_tokenizer_error)?,
            reserved_ids: reserved_tokens.iter().filter_map(|it| inner.token_to_id(it)).collect(),
            eos_id: eos_token.and_then(|token| inner.token_to_id(token)),
            template: ChatTemplate::from_source(source.as_deref(), definition.special_tokens),
            inner,
        })
    }

    /// The tokens of `prompt` and of the reply's `prefill`.
    pub fn encode_prompt(&self, prompt: &Prompt, prefill: &str) -> Result<Vec<u32>> {
        self.encode_with_reply(prompt, &self.render_prompt(prompt)?, prefill)
    }

    /// The tokens that precede the choice, and the first token of each choice. A choice is encoded
    /// in context: alone it may gain a prefix space, or fail to merge with the end of `prefill`.
    pub fn encode_choices(
        &self,
        prompt: &Prompt,
        prefill: &str,
        choices: &[String],
    ) -> Result<(Vec<u32>, Vec<u32>)> {
        let rendered = self.render_prompt(prompt)?;
        let encode_choice =
            |choice| self.encode_with_reply(prompt, &rendered, &format!("{prefill}{choice}"));
        let encodings = choices.iter().map(encode_choice).collect::<Result<Vec<_>>>()?;
        let Some(first) = encodings.first() else { bail!("there are no choices") };
        let prefix_lengths = encodings
            .iter()
            .map(|it| count_common_prefix(first, it).min(it.len().saturating_sub(1)));
        let prefix_length = prefix_lengths.min().unwrap_or_default();
        let mut choice_ids = Vec::new();
        for (choice, tokens) in choices.iter().zip(&encodings) {
            match tokens.get(prefix_length) {
                Some(id) if !choice.is_empty() && !choice_ids.contains(id) => choice_ids.push(*id),
                _ => bail!("the choice '{choice}' is empty or starts like another"),
            }
        }
        Ok((first[..prefix_length].to_vec(), choice_ids))
    }

    /// The tokens that precede `reply`, and those of `reply` in that context.
    pub fn encode_continuation(
        &self,
        prompt: &Prompt,
        prefill: &str,
        reply: &str,
    ) -> Result<(Vec<u32>, Vec<u32>)> {
        let rendered = self.render_prompt(prompt)?;
        let context = self.encode_with_reply(prompt, &rendered, prefill)?;
        let mut tokens = self.encode_with_reply(prompt, &rendered, &format!("{prefill}{reply}"))?;
        let reply_tokens = tokens.split_off(count_common_prefix(&context, &tokens));
        Ok((tokens, reply_tokens))
    }

    pub fn decode_tokens(&self, tokens: &[u32]) -> Result<String> {
        self.inner.decode(tokens, &DecodeOptions::default()).map_err(wrap_tokenizer_error)
    }

    fn render_prompt(&self, prompt: &Prompt) -> Result<String> {
        let messages = match prompt {
            Prompt::Text(text) => return Ok(self.escape_control_tokens(text)),
            Prompt::Chat(messages) => messages.iter(),
        };
        let messages =
            messages.map(|it| Message::new(it.role, self.escape_control_tokens(&it.content)));
        let template = self.template.as_ref().map_err(wrap_tokenizer_error)?;
        let mut rendered =
            template.render_messages(messages.collect()).map_err(wrap_tokenizer_error)?;
        // Some templates ignore `enable_thinking`, and always open a reasoning block.
        let [opening_tag, closing_tag] = REASONING_TAGS;
        if rendered.trim_end().ends_with(opening_tag) {
            rendered.extend(["\n", closing_tag, "\n\n"]);
        }
        Ok(rendered)
    }

    fn encode_with_reply(&self, prompt: &Prompt, rendered: &str, reply: &str) -> Result<Vec<u32>> {
        // A chat template writes its own BOS token.
        let options =
            EncodeOptions::default().with_add_special_tokens(matches!(prompt, Prompt::Text(_)));
        encode_text(&self.inner, &[rendered, &self.escape_control_tokens(reply)].concat(), &options)
    }

    fn escape_control_tokens(&self, text: &str) -> String {
        let escape_match = |captures: &regex::Captures| -> String {
            captures[0].chars().flat_map(|character| [character, ESCAPE]).collect()
        };
        self.control_pattern.replace_all(text, escape_match).into_owned()
    }
}

impl TokenCodec for Tokenizer {
    fn encode_text(&self, text: &str) -> Result<Vec<u32>> {
        encode_text(&self.inner, &self.escape_control_tokens(text), &EncodeOptions::no_specials())
    }

    fn list_vocabulary(&self) -> Vec<String> {
        // Each token is decoded after another, because SentencePiece drops a text's leading space.
        let context = self.encode_text("a").unwrap_or_default();
        let context_text = self.decode_tokens(&context).unwrap_or_default();
        let decode_token = |id| {
            let text = self.decode_tokens(&[&context[..], &[id]].concat()).unwrap_or_default();
            text.strip_prefix(&context_text).unwrap_or(&text).to_owned()
        };
        (0..self.inner.get_vocab_size(true) as u32).map(decode_token).collect()
    }
}
