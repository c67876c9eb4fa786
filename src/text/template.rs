//! Jinja templates from an untrusted database or model, within limits on time, memory and stack.
//!
//! minijinja's fuel bounds time and memory, but it recurses without a limit over long expressions
//! and nested values. `MAX_TOKENS` bounds the depth of both, except where a loop assigns to a
//! namespace. Those assignments pass through `copy_value`.

use std::collections::HashSet;

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::ValueKind;
use minijinja::{Environment, ErrorKind, State, Value};

use crate::error::{Error, Result, bail, invalid};

const MAX_SOURCE_BYTES: usize = 1 << 20;
const MAX_TOKENS: usize = 10_000;
const MAX_VALUE_DEPTH: usize = 32;
/// In minijinja's units, of which a macro call takes about five.
const RECURSION_LIMIT: usize = 100;
/// In addition to twice the size of the input.
const MAX_OUTPUT_BYTES: usize = 1 << 20;
/// Enough for `MAX_TOKENS` levels of recursion, whatever the stack of the calling thread.
const STACK_BYTES: usize = 64 << 20;
const TEMPLATE_NAME: &str = "template";
const COPY_FILTER: &str = "_copy_value";

pub struct BoundedTemplate {
    environment: Environment<'static>,
    /// The variables that it reads from its context.
    pub variables: HashSet<String>,
}

impl BoundedTemplate {
    /// `fuel` limits each rendering. One unit pays for an instruction or for 64 bytes.
    pub fn from_source(source: &str, syntax: SyntaxConfig, fuel: u64) -> Result<Self> {
        Self::compile_with_setup(source, syntax, fuel, |_| {})
    }

    /// `configure` adds functions and filters, which must consume fuel for what they allocate.
    pub fn compile_with_setup(
        source: &str,
        syntax: SyntaxConfig,
        fuel: u64,
        configure: fn(&mut Environment<'static>),
    ) -> Result<Self> {
        if source.len() > MAX_SOURCE_BYTES {
            bail!("it is longer than {} MiB", MAX_SOURCE_BYTES >> 20);
        }
        if tokenize(source, false, syntax.clone())
            .take(MAX_TOKENS + 1)
            .map_while(Result::ok)
            .count()
            > MAX_TOKENS
        {
            bail!("it has more than {MAX_TOKENS} tokens (names, values and operators)");
        }
        let source = guard_namespace_assignments(source, syntax.clone());
        run_on_large_stack(|| {
            let mut environment = Environment::new();
            environment.set_syntax(syntax);
            environment.set_fuel(Some(fuel));
            environment.set_recursion_limit(RECURSION_LIMIT);
            environment.set_debug(false);
            environment.add_filter(COPY_FILTER, |state: &State, value| copy_value(state, value, 0));
            configure(&mut environment);
            environment.add_template_owned(TEMPLATE_NAME, source)?;
            let variables = environment.get_template(TEMPLATE_NAME)?.undeclared_variables(false);
            Ok(Self { environment, variables })
        })
    }

    /// `input_bytes` is the size of the text in `context`.
    pub fn render_context(&self, context: Value, input_bytes: usize) -> Result<String> {
        let output =
            run_on_large_stack(|| self.environment.get_template(TEMPLATE_NAME)?.render(context))?;
        let max_bytes = MAX_OUTPUT_BYTES + 2 * input_bytes;
        if output.len() > max_bytes {
            bail!("its output has {} bytes, and the limit is {max_bytes}", output.len());
        }
        Ok(output)
    }
}

fn run_on_large_stack<T: Send>(
    operation: impl FnOnce() -> Result<T, minijinja::Error> + Send,
) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, || operation().map_err(|error| Error::Invalid(error.to_string())))
            .map_err(|error| invalid!("cannot start its thread: {error}"))?;
        thread.join().unwrap_or_else(|_| bail!("the template engine panicked"))
    })
}

/// Rewrites `{% set ns.key = value %}` as `{% set ns.key =(value)|_copy_value %}`.
fn guard_namespace_assignments(source: &str, syntax: SyntaxConfig) -> String {
    let tokens: Vec<_> = tokenize(source, false, syntax).map_while(Result::ok).collect();
    let (mut guarded, mut copied_bytes) = (String::new(), 0);
    let mut insert_at = |offset: u32, text: &str| {
        guarded.extend([&source[copied_bytes..offset as usize], text]);
        copied_bytes = offset as usize;
    };
    for tag in tokens.split(|(token, _)| matches!(token, Token::BlockStart | Token::BlockEnd)) {
        let [(Token::Ident("set"), _), .., (_, last_span)] = tag else { continue };
        // The target of a block assignment ends at its filter, or with the tag.
        let is_target = |(token, _): &&(Token, _)| !matches!(token, Token::Assign | Token::Pipe);
        let (target, value) = tag.split_at(tag.iter().take_while(is_target).count());
        if !target.iter().any(|(token, _)| matches!(token, Token::Dot)) {
            continue;
        }
        if let [(Token::Assign, span), ..] = value {
            insert_at(span.end_offset, "(");
            insert_at(last_span.end_offset, ")");
        }
        insert_at(last_span.end_offset, &format!("|{COPY_FILTER}"));
    }
    guarded + &source[copied_bytes..]
}

/// A deep copy as plain lists and maps, which can hold no cycle.
fn copy_value(state: &State, value: Value, depth: usize) -> Result<Value, minijinja::Error> {
    state.consume_fuel(1)?;
    if depth > MAX_VALUE_DEPTH {
        let message = format!("a value in a namespace is nested more than {MAX_VALUE_DEPTH} deep");
        return Err(minijinja::Error::new(ErrorKind::InvalidOperation, message));
    }
    let copy_child = |child| copy_value(state, child, depth + 1);
    match value.kind() {
        ValueKind::Seq | ValueKind::Iterable => value.try_iter()?.map(copy_child).collect(),
        ValueKind::Map => {
            let entries = value.try_iter()?.map(|key| {
                let item = copy_child(value.get_item(&key)?)?;
                Ok((copy_child(key)?, item))
            });
            entries.collect::<Result<Vec<_>, _>>().map(Value::from_pairs)
        }
        ValueKind::Plain => Ok(value.to_string().into()),
        _ => Ok(value),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn namespace_assignments_keep_their_values() {
        let source = "{% set ns = namespace(sum=0, items=[]) %}
            {%- for n in [1, 2, 3] %}
                {%- set ns.sum = ns.sum + n if n > 1 else 10 -%}
                {%- set ns.items = ns.items + [{'n': n}] %}
            {%- endfor %}
            {%- set ns.a, ns.b = 'x', 'y' %}
            {%- set ns.c | replace('z', 'w') %}z{% endset %}
            {{- ns.sum }} {{ ns.items[2].n }} {{ ns.a ~ ns.b ~ ns.c }}";
        let template = BoundedTemplate::from_source(source, SyntaxConfig::default(), 1000).unwrap();
        assert_eq!(template.render_context(Value::from(()), 0).unwrap(), "15 3 xyw");
    }

    #[test]
    fn a_namespace_cannot_contain_itself() {
        for assignment in ["{% set ns.a = ns %}", "{% set ns.a | default(ns, true) %}{% endset %}"]
        {
            let source =
                format!("{{% set ns = namespace(b=1) %}}{assignment}{{{{ ns | tojson }}}}");
            let template =
                BoundedTemplate::from_source(&source, SyntaxConfig::default(), 1000).unwrap();
            let output = template.render_context(Value::from(()), 0).unwrap();
            assert_eq!(output.replace(' ', ""), r#"{"a":{"b":1},"b":1}"#);
        }
    }
}
