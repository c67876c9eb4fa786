//! `replay_dialogues`.

use std::collections::BTreeSet;

use serde_json::Value;

use super::simulate::AMONG;
use super::target::{OPENERS, RESTARTS, TARGET_VERSION, parse_tools};
use crate::agent::{AgentSpec, ReplayPlan, resolve_checks};
use crate::client::ModelClient;
use crate::command::evaluation::{DRY_RUN, TOKEN_BUDGET};
use crate::command::{Call, Command, Parameter};
use crate::error::{Result, bail};
use crate::simulate::{Replay, TargetBot};
use crate::store::checks::RunCheck;
use crate::store::corpus::CORPUS;
use crate::store::table::Table;

pub const COMMAND: Command = Command {
    name: "replay_dialogues",
    summary: "Sends the stored user turns of a corpus to a bot, and marks where its replies depart from the stored ones.",
    parameters: &[
        Parameter::new_required("name", "The new corpus."),
        Parameter::new_required("source", "The corpus whose user turns are sent: logs, or a run."),
        Parameter::new_required("target", "The bot, as provider:name."),
        AMONG,
        Parameter::new_optional(
            "side",
            "The role of the users in the source; by default the customer's.",
        ),
        Parameter::new_optional(
            "tools",
            "A set of `tools` that the bot may call; by default the source run's.",
        ),
        Parameter::new_optional(
            "tool_database",
            "The SQLite file that the tools work on; by default the source run's.",
        ),
        Parameter::new_optional(
            "checks",
            "A scenario set whose current `checks` apply; by default the checks of the source run.",
        ),
        Parameter::new_optional(
            "target_prompt",
            "The bot's system prompt; by default the source run's.",
        ),
        Parameter::new_optional(
            "opener",
            "Who speaks first: 'user' or 'target'; by default as in the source run, or 'user'.",
        ),
        Parameter::new_optional(
            "target_opening",
            "What a bot that speaks first is sent; by default the source run's, or 'Hello'.",
        ),
        Parameter::new_optional(
            "target_temperature",
            "The bot's temperature; by default the source run's, or 1.",
        ),
        Parameter::new_optional(
            "target_max_tokens",
            "The most tokens in a reply; by default the source run's, or 512.",
        ),
        TARGET_VERSION,
        RESTARTS,
        Parameter::new_optional(
            "seed",
            "For the bot's requests and for random() in tools; by default the source run's, or 0.",
        ),
        TOKEN_BUDGET,
        DRY_RUN,
        Parameter::CONCURRENCY,
        Parameter::REPLACE,
    ],
    example: "CALL import_sample('logs', sample => 'support');\nCALL replay_dialogues('again', source => 'logs', target => 'shop:bot', among => 's01', dry_run => true)",
    run: run_replay_dialogues,
};

fn run_replay_dialogues(call: &Call) -> Result<Table> {
    let (name, source): (String, String) = (call.get("name")?, call.get("source")?);
    if name == source {
        bail!("a replay needs a name other than its source's");
    }
    call.store.require_result(CORPUS, &source)?;
    let recipe =
        call.store.get_state(CORPUS, &source)?.map(|(recipe, _)| recipe).unwrap_or_default();
    let mut bot = parse_bot(call, &source, &recipe)?;
    let (among, side) = (call.arguments.get_list("among")?, call.get::<Option<String>>("side")?);
    let plan =
        ReplayPlan::new(call.store, &source, among.as_deref(), side.as_deref(), bot.speaks_first)?;
    bot.agent.checks = load_checks(call, &source, &plan)?;
    let seed = call.get::<Option<u64>>("seed")?.or(recipe["seed"].as_u64()).unwrap_or(0);
    let mut client = ModelClient::new(
        call.run,
        bot.model.clone(),
        call.get("concurrency")?,
        call.get("token_budget")?,
    );
    let replay = Replay { name, source, plan, bot, seed, replace: call.get("replace")? };
    if call.get("dry_run")? {
        return replay.preview_requests(&client);
    }
    replay.run_dialogues(&mut client)?;
    call.store.summarize_replay(&replay.name)
}

/// An argument that is not given has its value in the source's `recipe`.
fn parse_bot(call: &Call, source: &str, recipe: &Value) -> Result<TargetBot> {
    let is_given = |name| call.arguments.to_json().get(name).is_some();
    let get_text = |name, default: &str| -> Result<String> {
        let given = call.get::<Option<String>>(name)?;
        Ok(given.unwrap_or_else(|| recipe[name].as_str().unwrap_or(default).to_owned()))
    };
    Ok(TargetBot {
        model: call.get("target")?,
        prompt: get_text("target_prompt", "")?,
        opening: get_text("target_opening", "Hello")?,
        speaks_first: match is_given("opener") {
            true => call.arguments.get_choice("opener", &OPENERS)?,
            false => recipe["target opens"] == true,
        },
        max_tokens: match is_given("target_max_tokens") {
            true => call.arguments.get_in_range("target_max_tokens", 1..=100_000)?,
            false => recipe["target_max_tokens"].as_u64().unwrap_or(512) as usize,
        },
        temperature: match is_given("target_temperature") {
            true => call.arguments.get_in_range("target_temperature", 0.0..=2.0)?,
            false => recipe["target_temperature"].as_f64().unwrap_or(1.0),
        },
        version: call.get("target_version")?,
        scenarios: Vec::new(),
        max_restarts: call.arguments.get_in_range("restarts", 0..=100)?,
        agent: inherit_tools(call, source, recipe)?,
    })
}

fn inherit_tools(call: &Call, source: &str, recipe: &Value) -> Result<AgentSpec> {
    let inherit = |argument: &str, recipe_key: &str| -> Result<Option<String>> {
        match call.get(argument)? {
            None if recipe[recipe_key].is_string() => {
                match call.store.find_run_argument(source, argument)? {
                    None => bail!(
                        "'{source}' ran with '{argument}', whose value is not in runs; add that argument"
                    ),
                    logged => Ok(logged),
                }
            }
            given => Ok(given),
        }
    };
    // The path comes from the database, so it is trusted only for the content that the source had.
    let is_inherited = call.get::<Option<String>>("tool_database")?.is_none();
    let expected_content =
        recipe["tool database"].as_str().filter(|_| is_inherited).map(String::from);
    let spec = parse_tools(inherit("tools", "tools")?, inherit("tool_database", "tool database")?)?;
    Ok(AgentSpec { expected_content, ..spec })
}

fn load_checks(call: &Call, source: &str, plan: &ReplayPlan) -> Result<Vec<RunCheck>> {
    let mut scenarios = Vec::new();
    for scenario in plan.dialogues.iter().map(|dialogue| dialogue.get_scenario()) {
        if !scenarios.contains(&scenario) {
            scenarios.push(scenario);
        }
    }
    let names: BTreeSet<_> =
        scenarios.iter().map(|s| s.as_ref().map_or("", |s| &*s.name)).collect();
    if let Some(set) = call.get::<Option<String>>("checks")? {
        let checks = names.iter().map(|name| call.store.load_checks(&set, name));
        let checks = checks.collect::<Result<Vec<_>>>()?.concat();
        if checks.is_empty() {
            bail!("argument 'checks': no check of the set '{set}' applies to these dialogues");
        }
        return Ok(checks);
    }
    let mut checks = call.store.load_run_checks(source)?;
    if checks.is_empty() {
        return resolve_checks(
            call.store,
            &Vec::from_iter(scenarios.iter().map(Option::as_ref)),
            &[],
        );
    }
    checks.retain(|check| names.contains(&*check.scenario));
    Ok(checks)
}
