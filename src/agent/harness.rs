//! What the scheduler calls for a run against a bot: before a dialogue, at each reply, and at the end.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};

use super::checks::{Check, Evidence};
use super::database::ToolDatabase;
use super::tools::ToolSet;
use crate::error::{Error, Result, bail, invalid};
use crate::model::{
    Hook, Reply, RequestedCall, find_server_fingerprint, get_declared_capabilities,
};
use crate::stats;
use crate::store::Store;
use crate::store::checks::{RunCheck, ToolCall};
use crate::store::corpus::Dialogue;
use crate::store::job::compute_fingerprint;
use crate::store::simulation::{DialogueMeta, PartialTurn};

const MAX_CALLS_PER_TURN: usize = 32;

/// The tools and checks that a call asks for.
#[derive(Clone, Default)]
pub struct AgentSpec {
    pub tool_set: Option<String>,
    pub tool_database: Option<PathBuf>,
    /// The content fingerprint that `tool_database` must have, if the call did not name the file.
    pub expected_content: Option<String>,
    pub checks: Vec<RunCheck>,
}

pub struct Harness<'a> {
    store: &'a Store,
    spec: &'a AgentSpec,
    seed: u64,
    tools: Option<ToolSet>,
    database: ToolDatabase,
    checks: Vec<Check>,
    setup_hook: Option<Hook>,
    state_hook: Option<Hook>,
}

pub enum TurnProgress {
    /// The reply ends the bot's turn.
    Complete,
    /// The bot has to be sent the results of its calls.
    Incomplete,
    Failed(String),
}

impl<'a> Harness<'a> {
    /// Validates every tool and check, with no request to `target`.
    pub fn from_spec(
        store: &'a Store,
        spec: &'a AgentSpec,
        target: &str,
        seed: u64,
    ) -> Result<Self> {
        let mut database = ToolDatabase::from_path(spec.tool_database.as_deref())?;
        if let Some((path, expected)) =
            spec.tool_database.as_ref().zip(spec.expected_content.as_ref())
            && *expected != database.content_fingerprint
        {
            bail!(
                "{} has changed since the source run; to use it, name it in tool_database",
                path.display()
            );
        }
        let tools = (spec.tool_set.as_deref())
            .map(|name| ToolSet::new(&store.load_tools(name)?, &mut database))
            .transpose()?;
        // An unconfigured provider has an error of its own.
        let is_known = target.starts_with("local:") || find_server_fingerprint(target).is_some();
        if tools.is_some() && is_known && !get_declared_capabilities(target).tool_calls {
            bail!(
                "argument 'tools': {target} cannot take tools; use a chat API, a program, or a request template with {{{{tools}}}} and {{{{messages}}}}"
            );
        }
        let (setup_hook, state_hook) =
            (Hook::from_setting(target, "SETUP")?, Hook::from_setting(target, "STATE")?);
        let (dialogue, state) = (&Dialogue::default(), state_hook.as_ref().map(|_| &Value::Null));
        let mut evidence = Evidence { dialogue, database: &mut database, patch: &[], state };
        let checks = Check::compile_all(&spec.checks, tools.as_ref(), &mut evidence)?;
        Ok(Self { store, spec, seed, tools, database, checks, setup_hook, state_hook })
    }

    pub fn add_to_recipe(&self, recipe: &mut Value) {
        if let Some(tools) = &self.tools {
            recipe["tools"] = json!(tools.fingerprint);
        }
        if self.spec.tool_database.is_some() {
            recipe["tool database"] = json!(self.database.content_fingerprint);
        }
        let mut checks: Vec<_> = (self.spec.checks.iter())
            .map(|c| json!([c.scenario, c.name, c.kind, c.definition, c.required]).to_string())
            .collect();
        checks.sort();
        if !checks.is_empty() {
            recipe["checks"] = compute_fingerprint(checks).into();
        }
    }

    pub fn save_run_checks(&self, corpus: &str) -> Result<()> {
        self.spec.checks.iter().try_for_each(|check| self.store.save_run_check(corpus, check))
    }

    pub fn get_tool_definitions(&self) -> Option<Arc<Value>> {
        self.tools.as_ref().map(|tools| Arc::clone(&tools.definitions))
    }

    pub fn has_checks(&self) -> bool {
        !self.checks.is_empty()
    }

    pub fn has_hooks(&self) -> bool {
        self.setup_hook.is_some() || self.state_hook.is_some()
    }

    /// False if the tool database has the same rows in other bytes, so that the saved state is invalid.
    pub fn can_resume(&self, corpus: &str, dialogue: &str) -> Result<bool> {
        let state = self.store.load_tool_state(corpus, dialogue)?;
        Ok(state.is_none_or(|(layout, _)| layout == self.database.layout_fingerprint))
    }

    fn load_patch(&self, corpus: &str, dialogue: &str) -> Result<Vec<u8>> {
        Ok(self
            .store
            .load_tool_state(corpus, dialogue)?
            .map(|(_, patch)| patch)
            .unwrap_or_default())
    }

    pub fn set_up_dialogue(&self, dialogue: &Dialogue, meta: &DialogueMeta) -> Result<()> {
        let run = |hook: &Hook| hook.run_program(&build_hook_input(dialogue, meta)).map(drop);
        self.setup_hook.iter().try_for_each(run)
    }

    /// Stores the calls of the bot's `reply`. If the run has tools, runs those that have no result,
    /// and adds the messages to `turn`.
    pub fn handle_reply(
        &mut self,
        corpus: &str,
        dialogue: &mut Dialogue,
        turn: &mut PartialTurn,
        reply: &Reply,
    ) -> Result<TurnProgress> {
        let (position, mut results) = (dialogue.turns.len() + 1, Vec::new());
        let earlier_count = dialogue.tool_calls.iter().filter(|c| c.position == position).count();
        let needs_results =
            self.tools.is_some() && reply.tool_calls.iter().any(|call| call.result.is_none());
        let error = (needs_results && earlier_count + reply.tool_calls.len() > MAX_CALLS_PER_TURN)
            .then(|| format!("the bot made more than {MAX_CALLS_PER_TURN} tool calls in one turn"));
        for call in &reply.tool_calls {
            let result = match (&call.result, &error) {
                (Some(reported), _) => Some(reported.clone()),
                (None, Some(error)) => Some(json!({ "error": error }).to_string()),
                (None, None) => self.run_call(corpus, dialogue, call)?,
            };
            let id = call
                .id
                .clone()
                .unwrap_or_else(|| format!("call{:05}", dialogue.tool_calls.len() + 1));
            results.push(json!({"role": "tool", "tool_call_id": id, "content": result}));
            let (name, arguments) = (call.name.clone(), call.arguments.clone());
            let record = ToolCall { position, name, arguments, result };
            self.store.insert_tool_call(corpus, &dialogue.id, &record)?;
            dialogue.tool_calls.push(record);
        }
        if self.tools.is_some() {
            turn.meta.tool_messages.push(build_assistant_message(reply, &results));
            turn.meta.tool_messages.extend(results);
        }
        if needs_results && !reply.has_only_calls {
            turn.texts.push(reply.text.clone());
        }
        Ok(match error {
            Some(error) => TurnProgress::Failed(error),
            None if needs_results => TurnProgress::Incomplete,
            None => TurnProgress::Complete,
        })
    }

    /// `None` if the run has no tools.
    fn run_call(
        &mut self,
        corpus: &str,
        dialogue: &Dialogue,
        call: &RequestedCall,
    ) -> Result<Option<String>> {
        let Some(tools) = &self.tools else { return Ok(None) };
        let patch = self.load_patch(corpus, &dialogue.id)?;
        let rng = stats::create_rng(
            self.seed,
            &format!("tool call {} {}", dialogue.tool_calls.len(), dialogue.id),
        );
        let (result, new_patch) = tools.run_call(call, &mut self.database, &patch, rng)?;
        if let Some(new_patch) = new_patch.filter(|new_patch| *new_patch != patch) {
            let layout = &self.database.layout_fingerprint;
            self.store.save_tool_state(corpus, &dialogue.id, layout, &new_patch)?;
        }
        Ok(Some(result))
    }

    /// Whether the checks of this finished dialogue wait for [`Self::run_state_hook`].
    pub fn needs_state(&self, dialogue: &Dialogue) -> bool {
        self.state_hook.is_some() && !dialogue.is_pending() && !dialogue.is_broken()
    }

    /// Call it outside a transaction: the program may be slow, or may write to the database.
    pub fn run_state_hook(
        &self,
        dialogue: &Dialogue,
        meta: &DialogueMeta,
    ) -> Result<Option<Value>> {
        let input = build_hook_input(dialogue, meta);
        self.state_hook.as_ref().map(|hook| hook.read_json(&input)).transpose()
    }

    /// Saves the result of each check of a finished dialogue, and deletes its patch. `state` is the
    /// output of the state program.
    pub fn finish_dialogue(
        &mut self,
        corpus: &str,
        dialogue: &Dialogue,
        meta: &DialogueMeta,
        state: Option<&Value>,
    ) -> Result<()> {
        let patch = self.load_patch(corpus, &dialogue.id)?;
        let mut evidence =
            Evidence { dialogue, database: &mut self.database, patch: &patch, state };
        let scenario = meta.scenario.as_ref().map_or("", |scenario| &scenario.name);
        for check in self.checks.iter().filter(|check| check.row.scenario == scenario) {
            let result = check.evaluate_evidence(&mut evidence).map_err(|error| match error {
                Error::Interrupted => error,
                _ => invalid!("dialogue '{}': {error}", dialogue.id),
            })?;
            self.store.save_check_result(corpus, &dialogue.id, &result)?;
        }
        self.store.delete_tool_state(corpus, &dialogue.id)
    }
}

fn build_hook_input(dialogue: &Dialogue, meta: &DialogueMeta) -> Value {
    let session = meta.issued_session.as_ref().or(meta.session.as_ref());
    json!({"session": session, "dialogue": dialogue.id, "scenario": meta.scenario})
}

/// The server's own message if there is one, because some need back fields that colloq does not
/// read. `results` has the tool message for each call.
fn build_assistant_message(reply: &Reply, results: &[Value]) -> Value {
    let content = (!reply.has_only_calls).then_some(&reply.text);
    let mut message =
        reply.message.clone().unwrap_or_else(|| json!({"role": "assistant", "content": content}));
    message["role"] = "assistant".into();
    let received = message["tool_calls"].as_array().cloned().unwrap_or_default();
    let calls = reply.tool_calls.iter().zip(results).enumerate().map(|(index, (call, result))| {
        let function =
            json!({"name": call.name, "arguments": call.arguments.as_deref().unwrap_or("{}")});
        let is_same_call = |received: &&Value| received["function"]["name"] == call.name;
        let mut call = (received.get(index).filter(is_same_call).cloned())
            .unwrap_or_else(|| json!({"type": "function", "function": function}));
        call["id"] = result["tool_call_id"].clone();
        call
    });
    message["tool_calls"] = calls.collect();
    // OpenAI rejects an empty list.
    if let Some(fields) = message.as_object_mut().filter(|_| results.is_empty()) {
        fields.shift_remove("tool_calls");
    }
    message
}
