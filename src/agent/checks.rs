//! Checks: finding those of a run, validating them, and evaluating them on a finished dialogue.

use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use foldhash::HashMap;
use regex::Regex;
use rusqlite::Connection;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::database::ToolDatabase;
use super::sandbox::convert_row;
use super::tools::ToolSet;
use crate::error::{Error, Result, bail, invalid};
use crate::progress::note;
use crate::stats;
use crate::store::Store;
use crate::store::checks::{CheckResult, RunCheck, ToolCall};
use crate::store::corpus::Dialogue;
use crate::store::job::compute_fingerprint;
use crate::store::scenarios::{ASSISTANT, Scenario};

/// Its checks apply to dialogues whose scenario is in no set, and to those with no scenario.
const DEFAULT_SET: &str = "default";
const STATE_PARAMETER: &str = ":state";
const MAX_EXCERPT_CHARACTERS: usize = 400;
/// SQL without these words depends on the tool database alone.
const DIALOGUE_WORDS: [&str; 5] = ["turns", "tool_calls", STATE_PARAMETER, "now", "current_"];

/// The rows of `run_checks` for a run with `scenarios`. If several sets have a scenario, those among
/// `named_sets` count, or else those in which it has the same goal.
pub fn resolve_checks(
    store: &Store,
    scenarios: &[Option<&Scenario>],
    named_sets: &[String],
) -> Result<Vec<RunCheck>> {
    let mut checks: Vec<RunCheck> = Vec::new();
    let mut unused_sets = store.list_check_sets_without_scenarios()?;
    for scenario in scenarios {
        let (name, goal) = scenario.map_or(("", ""), |found| (&*found.name, &*found.goal));
        let mut sets = store.find_scenario_sets(name, goal, named_sets)?;
        if sets.is_empty() {
            sets.push(DEFAULT_SET.into());
        }
        for set in sets {
            unused_sets.retain(|unused| *unused != set);
            let is_in_run = |other: &str| scenarios.iter().flatten().any(|s| s.name == other);
            let orphans = store.list_checks_without_scenario(&set)?;
            if let Some((check, missing)) = orphans.iter().find(|(_, other)| !is_in_run(other)) {
                bail!("check '{check}': the set '{set}' has no scenario '{missing}'");
            }
            for check in store.load_checks(&set, name)? {
                match checks.iter().find(|known| known.scenario == name && known.name == check.name)
                {
                    None => checks.push(check),
                    Some(known) if *known == check => {}
                    Some(_) => bail!(
                        "two checks named '{}' apply to the scenario '{name}'; rename one",
                        check.name
                    ),
                }
            }
        }
    }
    for set in unused_sets {
        note(format!(
            "The checks with scenario_set '{set}' are not evaluated: that set has no scenarios."
        ));
    }
    Ok(checks)
}

pub struct Check {
    pub row: RunCheck,
    condition: Rc<Condition>,
}

enum Condition {
    Regex(Regex),
    NotRegex(Regex),
    ToolCall(CallPattern),
    NotToolCall(CallPattern),
    /// Holds the outcome for each state of the tool database, if nothing else decides it. Many
    /// dialogues end in the same state, and a check may scan whole tables.
    Sql(Option<RefCell<HashMap<String, Option<String>>>>),
    LlmRubric,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CallPattern {
    name: String,
    #[serde(default)]
    arguments: Map<String, Value>,
}

/// What checks read.
pub struct Evidence<'a> {
    pub dialogue: &'a Dialogue,
    pub database: &'a mut ToolDatabase,
    pub patch: &'a [u8],
    /// The output of the state program.
    pub state: Option<&'a Value>,
}

impl Check {
    /// Fails if a check could not be evaluated. `evidence` is that of an empty dialogue.
    pub fn compile_all(
        rows: &[RunCheck],
        tools: Option<&ToolSet>,
        evidence: &mut Evidence,
    ) -> Result<Vec<Self>> {
        // A check of a whole set has a row for each scenario.
        let mut conditions = HashMap::default();
        let compile = |row: &RunCheck| {
            let condition = match conditions.entry((row.kind.clone(), row.definition.clone())) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(Rc::new(
                    parse_condition(row, tools, evidence)
                        .map_err(|error| add_check_name(row, error))?,
                )),
            };
            Ok(Self { row: row.clone(), condition: Rc::clone(condition) })
        };
        rows.iter().map(compile).collect()
    }

    pub fn evaluate_evidence(&self, evidence: &mut Evidence) -> Result<CheckResult> {
        let (dialogue, name) = (evidence.dialogue, self.row.name.clone());
        let is_prohibition =
            matches!(*self.condition, Condition::NotRegex(_) | Condition::NotToolCall(_));
        let failure = match &*self.condition {
            _ if dialogue.is_broken() && !is_prohibition => {
                Some(format!("target_error: {}", dialogue.parse_meta().error.unwrap_or_default()))
            }
            Condition::LlmRubric => return Ok(CheckResult { name, passed: None, reason: None }),
            _ => self.find_failure(evidence).map_err(|error| add_check_name(&self.row, error))?,
        };
        Ok(CheckResult { name, passed: Some(failure.is_none()), reason: failure })
    }

    /// What was expected and what was found, if the check fails.
    fn find_failure(&self, evidence: &mut Evidence) -> Result<Option<String>> {
        let Dialogue { turns, tool_calls, .. } = evidence.dialogue;
        let mut replies = (1..).zip(turns).filter(|(_, turn)| turn.speaker == ASSISTANT);
        let definition = format_excerpt(&self.row.definition);
        Ok(match &*self.condition {
            Condition::Regex(pattern) => {
                let last_reply = replies.clone().last().map(|(_, turn)| format_excerpt(&turn.text));
                (!replies.any(|(_, turn)| pattern.is_match(&turn.text))).then(|| {
                    let last_reply = last_reply.unwrap_or_default();
                    format!("expected a reply that matches `{definition}`, found none; the last reply is '{last_reply}'")
                })
            }
            Condition::NotRegex(pattern) => replies.find_map(|(position, turn)| {
                let found = format_excerpt(pattern.find(&turn.text)?.as_str());
                Some(format!("expected no reply that matches `{definition}`, found '{found}' in turn {position}"))
            }),
            Condition::ToolCall(pattern) => {
                let is_found = tool_calls.iter().any(|call| pattern.matches_call(call) && !has_failed(call));
                (!is_found).then(|| {
                    format!("expected a successful call of {pattern}, found {}", format_calls(tool_calls))
                })
            }
            Condition::NotToolCall(pattern) => {
                tool_calls.iter().find(|call| pattern.matches_call(call)).map(|call| {
                    format!("expected no call of {pattern}, found {} in turn {}", format_call(call), call.position)
                })
            }
            Condition::Sql(cache) => {
                let key = compute_fingerprint([evidence.patch]);
                let cached = cache.as_ref().and_then(|cache| cache.borrow().get(&key).cloned());
                let found = cached.map_or_else(|| run_query(&self.row.definition, evidence), Ok)?;
                if let Some(cache) = cache {
                    cache.borrow_mut().insert(key, found.clone());
                }
                found.map(|found| {
                    format!("expected true from `{definition}`, found {found}; the bot made {}", format_calls(tool_calls))
                })
            }
            Condition::LlmRubric => None,
        })
    }
}

fn add_check_name(check: &RunCheck, error: Error) -> Error {
    match (error, &check.name, &*check.scenario) {
        (Error::Interrupted, ..) => Error::Interrupted,
        (error, name, "") => invalid!("check '{name}': {error}"),
        (error, name, scenario) => invalid!("check '{name}' of scenario '{scenario}': {error}"),
    }
}

fn parse_condition(
    check: &RunCheck,
    tools: Option<&ToolSet>,
    evidence: &mut Evidence,
) -> Result<Condition> {
    let definition = &check.definition;
    let parse_regex =
        || Regex::new(definition).map_err(|error| invalid!("invalid regular expression: {error}"));
    Ok(match &*check.kind {
        _ if definition.trim().is_empty() => bail!("the definition is empty"),
        "regex" => Condition::Regex(parse_regex()?),
        "not_regex" => Condition::NotRegex(parse_regex()?),
        "tool_call" => Condition::ToolCall(CallPattern::from_definition(definition.trim(), tools)?),
        "not_tool_call" => {
            Condition::NotToolCall(CallPattern::from_definition(definition.trim(), tools)?)
        }
        "llm_rubric" => Condition::LlmRubric,
        "sql" => {
            run_query(definition, evidence)?;
            let lowercase = definition.to_lowercase();
            let is_cacheable = !DIALOGUE_WORDS.iter().any(|word| lowercase.contains(word));
            Condition::Sql(is_cacheable.then(RefCell::default))
        }
        kind => bail!("unknown kind '{kind}'"),
    })
}

impl CallPattern {
    fn from_definition(definition: &str, tools: Option<&ToolSet>) -> Result<Self> {
        let is_name = definition.chars().all(|c| c.is_alphanumeric() || "_-.:/".contains(c));
        let pattern = match is_name {
            true => Self { name: definition.into(), arguments: Map::new() },
            false => serde_json::from_str(definition).map_err(|error| {
                invalid!(r#"the definition must be a tool's name, or JSON such as {{"name": "cancel", "arguments": {{"id": 7}}}}: {error}"#)
            })?,
        };
        if let Some(tool) = tools.map(|tools| tools.find_tool(&pattern.name)).transpose()?
            && let Some(key) =
                pattern.arguments.keys().find(|key| !tool.properties.contains_key(*key))
        {
            return Err(Error::unknown("tool argument", key, tool.properties.keys()));
        }
        Ok(pattern)
    }

    fn matches_call(&self, call: &ToolCall) -> bool {
        let arguments = parse_json(call.arguments.as_deref());
        call.name == self.name && contains_fields(&arguments, &self.arguments)
    }
}

impl std::fmt::Display for CallPattern {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.arguments.is_empty() {
            true => f.write_str(&self.name),
            false => write!(f, "{} with {}", self.name, Value::from(self.arguments.clone())),
        }
    }
}

/// An object may have further fields. The number 7 equals 7.0 and "7".
fn contains_fields(actual: &Value, expected: &Map<String, Value>) -> bool {
    expected.iter().all(|(key, expected)| match (expected, &actual[key]) {
        (Value::Object(fields), actual) => contains_fields(actual, fields),
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Number(number), Value::String(text))
        | (Value::String(text), Value::Number(number)) => number.to_string() == *text,
        (expected, actual) => expected == actual,
    })
}

fn parse_json(text: Option<&str>) -> Value {
    text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

fn has_failed(call: &ToolCall) -> bool {
    !matches!(parse_json(call.result.as_deref())["error"], Value::Null | Value::Bool(false))
}

fn format_call(call: &ToolCall) -> String {
    let text = format!("{}({})", call.name, call.arguments.as_deref().unwrap_or_default());
    let error = call.result.as_ref().filter(|_| has_failed(call));
    format_excerpt(&error.map_or(text.clone(), |error| format!("{text} -> {error}")))
}

fn format_calls(calls: &[ToolCall]) -> String {
    let texts: Vec<_> = calls.iter().map(format_call).collect();
    match texts.len() {
        0 => "no tool calls".into(),
        1 => format!("the call {}", texts[0]),
        count => format!("{count} calls: {}", format_excerpt(&texts.join(", "))),
    }
}

/// On one line.
fn format_excerpt(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(MAX_EXCERPT_CHARACTERS) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}

/// `None` if the query has rows, and the first column of each is true. Otherwise what it returned.
fn run_query(sql: &str, evidence: &mut Evidence) -> Result<Option<String>> {
    let (dialogue, state) = (evidence.dialogue, evidence.state);
    let prepare = |connection: &Connection| attach_transcript(connection, dialogue);
    evidence.database.query_with_patch(evidence.patch, stats::create_rng(0, ""), Some(&prepare), |connection| {
        let mut statement = connection.prepare(sql)?;
        if !statement.readonly() || statement.column_count() == 0 {
            bail!("the definition must be one SELECT");
        }
        for index in 1..=statement.parameter_count() {
            match (statement.parameter_name(index).unwrap_or("?"), state) {
                (STATE_PARAMETER, Some(state)) => statement.raw_bind_parameter(index, state.to_string())?,
                (STATE_PARAMETER, None) => {
                    bail!("{STATE_PARAMETER} requires the target's state program, COLLOQ_<PROVIDER>_STATE")
                }
                (name, _) => bail!("unknown parameter {name}; only {STATE_PARAMETER} is bound"),
            }
        }
        let (mut rows, mut has_rows) = (statement.raw_query(), false);
        while let Some(row) = rows.next()? {
            let Ok(verdict) = row.get::<_, Option<f64>>(0) else {
                bail!("the first column must be true or false, but a row is {}", format_excerpt(&convert_row(row)?.to_string()));
            };
            if verdict.is_none_or(|verdict| verdict == 0.0) {
                return format_failed_row(row, verdict).map(Some);
            }
            has_rows = true;
        }
        Ok((!has_rows).then(|| "no rows".to_owned()))
    })
}

/// The columns after the first explain the failure.
fn format_failed_row(row: &rusqlite::Row, verdict: Option<f64>) -> Result<String> {
    let (fields, verdict) = (convert_row(row)?, if verdict.is_some() { "false" } else { "NULL" });
    let details = fields.as_object().into_iter().flatten().skip(1);
    let details: Vec<_> = details.map(|(name, value)| format!("{name} = {value}")).collect();
    Ok(match details.is_empty() {
        true => verdict.to_owned(),
        false => format!("{verdict} with {}", format_excerpt(&details.join(", "))),
    })
}

fn attach_transcript(connection: &Connection, dialogue: &Dialogue) -> Result<()> {
    connection.execute_batch(
        "ATTACH ':memory:' AS transcript;
         CREATE TABLE transcript.turns (position INTEGER PRIMARY KEY, speaker TEXT, role TEXT, text TEXT, latency_ms INTEGER, meta TEXT);
         CREATE TABLE transcript.tool_calls (position INTEGER, name TEXT, arguments TEXT, result TEXT)",
    )?;
    let mut insert = connection.prepare(
        "INSERT INTO transcript.turns VALUES (NULL, ?1, ?2, ?3, ?4 ->> 'latency_ms', ?4)",
    )?;
    for turn in &dialogue.turns {
        insert.execute((&turn.speaker, &turn.role, &turn.text, &turn.meta))?;
    }
    // Malformed arguments become a JSON string, so that `arguments ->> 'id'` is NULL and no error.
    let mut insert = connection.prepare(
        "INSERT INTO transcript.tool_calls VALUES (?1, ?2, iif(NOT json_valid(?3), json_quote(?3), ?3), ?4)",
    )?;
    for ToolCall { position, name, arguments, result } in &dialogue.tool_calls {
        insert.execute((*position as i64, name, arguments, result))?;
    }
    Ok(())
}
