//! A model's chat template, rendered as transformers renders it, with thinking disabled.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Enumerator, Kwargs, Object, ValueKind};
use minijinja::{Environment, ErrorKind, State, Value, context};

use crate::error::{Error, Result, bail, invalid};
use crate::model::hub::{Files, read_text};
use crate::model::{Message, Role};
use crate::text::compile_pattern;
use crate::text::template::BoundedTemplate;

const TEMPLATE_FILE: &str = "chat_template.jinja";
const FUEL: u64 = 2_000_000;
/// What `strftime_now` formats. The real date would change seeded output from day to day.
const CURRENT_DATE: chrono::NaiveDate = chrono::NaiveDate::from_ymd_opt(2026, 1, 1).unwrap();

type TemplateResult<T> = Result<T, minijinja::Error>;

pub struct ChatTemplate {
    template: BoundedTemplate,
    /// Variables such as `bos_token`.
    special_tokens: BTreeMap<String, String>,
}

/// The source of the default template. `config` is the content of `tokenizer_config.json`.
pub fn find_template_source(files: &Files, config: &serde_json::Value) -> Result<Option<String>> {
    let configured = match &config["chat_template"] {
        serde_json::Value::Array(templates) => {
            templates.iter().find(|it| it["name"] == "default").map(|it| &it["template"])
        }
        serde_json::Value::Object(templates) => templates.get("default"),
        template => Some(template),
    };
    let configured = configured.and_then(serde_json::Value::as_str);
    let path = match configured {
        Some(_) => files.find_override(TEMPLATE_FILE)?,
        None => files.find_file(TEMPLATE_FILE)?,
    };
    Ok(path.map(|path| read_text(&path)).transpose()?.or(configured.map(String::from)))
}

impl ChatTemplate {
    pub fn from_source(
        source: Option<&str>,
        special_tokens: BTreeMap<String, String>,
    ) -> Result<Self> {
        let Some(source) = source else {
            bail!("it has no chat template, or none named 'default'; choose an instruct model");
        };
        // A `generation` block only marks text for training, and has its own scope.
        let generation_tag = compile_pattern(r"(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})");
        // Jinja2 normalizes the line endings of its source.
        let source = generation_tag.replace_all(source, "${1}with${2}").replace("\r\n", "\n");
        let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
        let syntax = syntax.map_err(|error| invalid!("{error}"))?;
        let template = BoundedTemplate::compile_with_setup(&source, syntax, FUEL, add_extensions);
        Ok(Self { template: template.map_err(wrap_error)?, special_tokens })
    }

    /// The prompt for the assistant's next message.
    pub fn render_messages(&self, messages: Vec<Message>) -> Result<String> {
        let input_bytes = messages.iter().map(|message| message.content.len()).sum();
        let messages: Vec<_> = messages.into_iter().map(Value::from_object).collect();
        let context = context! {
            messages,
            tools => (),
            documents => (),
            add_generation_prompt => true,
            enable_thinking => false,
            ..Value::from_pairs(self.special_tokens.clone())
        };
        self.template.render_context(context, input_bytes).map_err(wrap_error)
    }
}

/// A map whose keys are in the usual order, which `tojson` shows.
impl Object for Message {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        Some(Value::from(match (key.as_str()?, self.role) {
            ("role", Role::System) => "system",
            ("role", Role::User) => "user",
            ("role", Role::Assistant) => "assistant",
            ("content", _) => &self.content,
            _ => return None,
        }))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Str(&["role", "content"])
    }
}

fn wrap_error(error: Error) -> Error {
    invalid!("its chat template: {error}")
}

fn build_error(message: impl Into<String>) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, message.into())
}

fn add_extensions(environment: &mut Environment<'static>) {
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_function("raise_exception", |message: String| -> TemplateResult<()> {
        Err(build_error(message))
    });
    environment.add_function("strftime_now", format_current_date);
    environment.add_filter("tojson", format_json);
}

fn format_current_date(state: &State, format: &str) -> TemplateResult<String> {
    state.consume_fuel(format.len() as u64)?;
    let mut text = String::new();
    write!(text, "{}", CURRENT_DATE.and_time(chrono::NaiveTime::MIN).format(format))
        .map_err(|_| build_error(format!("strftime_now: invalid format '{format}'")))?;
    Ok(text)
}

/// Python's `json.dumps`. The built-in filter escapes HTML characters and has other options.
fn format_json(state: &State, value: &Value, options: Kwargs) -> TemplateResult<String> {
    let indent: Option<u8> = options.get("indent")?;
    let separators: Option<Vec<String>> = options.get("separators")?;
    let default_separators = [if indent.is_some() { "," } else { ", " }, ": "].map(String::from);
    let separators = separators.map_or(Ok(default_separators), TryInto::try_into);
    let format = JsonFormat {
        indent: indent.map(usize::from),
        separators: separators.map_err(|_| build_error("tojson: expected two separators"))?,
        sort_keys: options.get::<Option<bool>>("sort_keys")?.unwrap_or_default(),
        ensure_ascii: options.get::<Option<bool>>("ensure_ascii")?.unwrap_or_default(),
    };
    options.assert_all_used()?;
    format.format_value(state, value, 0)
}

struct JsonFormat {
    indent: Option<usize>,
    /// Between items, and after a key.
    separators: [String; 2],
    sort_keys: bool,
    ensure_ascii: bool,
}

impl JsonFormat {
    fn format_value(&self, state: &State, value: &Value, depth: usize) -> TemplateResult<String> {
        const MAX_DEPTH: usize = 32;
        if depth > MAX_DEPTH {
            return Err(build_error(format!("tojson: nested more than {MAX_DEPTH} deep")));
        }
        let [item_separator, key_separator] = &self.separators;
        state.consume_fuel(1 + (item_separator.len() + key_separator.len()) as u64 / 64)?;
        let format_child = |child: Value| self.format_value(state, &child, depth + 1);
        let text = match value.kind() {
            ValueKind::None => "null".to_owned(),
            ValueKind::Bool => value.is_true().to_string(),
            ValueKind::Number => value.to_string(),
            ValueKind::String => self.format_string(&value.to_string()),
            ValueKind::Seq | ValueKind::Iterable => {
                let items = value.try_iter()?.map(format_child).collect::<Result<_, _>>()?;
                format!("[{}]", self.join_items(state, items, depth)?)
            }
            ValueKind::Map => {
                let mut keys: Vec<_> = value.try_iter()?.collect();
                if self.sort_keys {
                    keys.sort();
                }
                let items = keys.iter().map(|key| {
                    let item = format_child(value.get_item(key)?)?;
                    Ok(format!("{}{key_separator}{item}", self.format_string(&key.to_string())))
                });
                format!(
                    "{{{}}}",
                    self.join_items(state, items.collect::<TemplateResult<_>>()?, depth)?
                )
            }
            kind => return Err(build_error(format!("tojson: cannot serialize {kind}"))),
        };
        state.consume_fuel(text.len() as u64 / 64)?;
        Ok(text)
    }

    fn join_items(
        &self,
        state: &State,
        items: Vec<String>,
        depth: usize,
    ) -> TemplateResult<String> {
        let Some(indent) = self.indent.filter(|_| !items.is_empty()) else {
            return Ok(items.join(&self.separators[0]));
        };
        let [outer, inner] = [depth, depth + 1].map(|it| format!("\n{}", " ".repeat(indent * it)));
        state.consume_fuel((items.len() * inner.len()) as u64 / 64)?;
        Ok(format!("{inner}{}{outer}", items.join(&format!("{}{inner}", self.separators[0]))))
    }

    fn format_string(&self, text: &str) -> String {
        let quoted = serde_json::Value::from(text).to_string();
        if !self.ensure_ascii {
            return quoted;
        }
        let escape_unit = |unit: u16| match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        };
        quoted.encode_utf16().map(escape_unit).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render_source(source: &str) -> Result<String> {
        ChatTemplate::from_source(Some(source), BTreeMap::new())?
            .render_messages(vec![Message::from_user("<é>")])
    }

    #[test]
    fn the_extensions_of_transformers_are_available() {
        for (source, expected) in [
            ("{% for m in messages %}\n{{ m.role }}: {{ m.content }}{% endfor %}", "user: <é>"),
            ("{%- generation -%} {{ ' a b'.strip().split(' ')[-1] }}{% endgeneration %}", "b"),
            ("{{ messages[0].get('name', 'x') }}{{ 'name' in messages[0] or 1 }}", "x1"),
            ("{{ strftime_now('%d %b %Y, %-d %B') }}", "01 Jan 2026, 1 January"),
            ("{{ messages | tojson }}", r#"[{"role": "user", "content": "<é>"}]"#),
            ("{{ [1, [], none] | tojson(indent=1) }}", "[\n 1,\n [],\n null\n]"),
            (
                "{{ messages[0] | tojson(ensure_ascii=true, sort_keys=true, separators=(',', ':')) }}",
                r#"{"content":"<\u00e9>","role":"user"}"#,
            ),
            ("{% if enable_thinking is false and tools is none %}off{% endif %}", "off"),
        ] {
            assert_eq!(render_source(source).unwrap(), expected, "{source}");
        }
    }

    #[test]
    fn errors_and_limits_are_reported() {
        let nesting = "{% set ns = namespace(a=1) %}{% for i in range(99999) %}{% set ns.a = [ns.a] %}{% endfor %}";
        for (source, expected) in [
            (&*format!("{{{{ bos_token{} }}}}", " ~ bos_token".repeat(50_000)), "10000 tokens"),
            (nesting, "nested more than 32 deep"),
            ("{{ 'a' * 50000000 }}", "its output has 50000000 bytes"),
            ("{% for i in range(99) %}{{ 'a' * 50000000 }}{% endfor %}", "out of fuel"),
            ("{{ (['a' * 50000000] * 99) | tojson }}", "out of fuel"),
            ("{{ raise_exception('System role not supported') }}", "System role not supported"),
            ("{{ strftime_now('%Q') }}", "invalid format '%Q'"),
        ] {
            let message = render_source(source).unwrap_err().to_string();
            assert!(
                message.contains("its chat template") && message.contains(expected),
                "{message}"
            );
        }
    }
}
