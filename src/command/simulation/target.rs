//! The arguments of `simulate` that describe a bot under test.

use crate::agent::{AgentSpec, resolve_checks};
use crate::command::{Call, Parameter};
use crate::error::{Error, Result, bail};
use crate::import::table::Rows;
use crate::progress::note;
use crate::simulate::TargetBot;
use crate::store::scenarios::Scenario;

pub const RESTARTS: Parameter = Parameter::with_default(
    "restarts",
    "5",
    "How often a broken dialogue with a bot that keeps state starts again.",
);
pub const TARGET_VERSION: Parameter = Parameter::new_optional(
    "target_version",
    "The bot's version, stored with the run. With replace => true, an unfinished run resumes only if this is given and unchanged.",
);
/// Each value of `opener`, and whether the bot speaks first.
pub const OPENERS: [(&str, bool); 3] = [("user", false), ("target", true), ("assistant", true)];

pub fn parse_target(call: &Call) -> Result<Option<TargetBot>> {
    let Some(model) = call.get("target")? else {
        let given = call.arguments.to_json();
        let names =
            ["target_prompt", "scenario", "target_version", "tools", "tool_database", "trials"];
        if let Some(name) = names.into_iter().find(|name| given.get(name).is_some()) {
            bail!("argument '{name}' requires target => 'provider:name'");
        }
        return Ok(None);
    };
    let (scenarios, names) = parse_scenarios(call)?;
    let mut planned: Vec<_> = scenarios.iter().map(Some).collect();
    planned.extend(scenarios.is_empty().then_some(None));
    let checks = resolve_checks(call.store, &planned, &names)?;
    let agent =
        AgentSpec { checks, ..parse_tools(call.get("tools")?, call.get("tool_database")?)? };
    Ok(Some(TargetBot {
        model,
        prompt: call.get::<Option<String>>("target_prompt")?.unwrap_or_default(),
        opening: call.get("target_opening")?,
        speaks_first: call.arguments.get_choice("opener", &OPENERS)?,
        max_tokens: call.arguments.get_in_range("target_max_tokens", 1..=100_000)?,
        temperature: call.arguments.get_in_range("target_temperature", 0.0..=2.0)?,
        version: call.get("target_version")?,
        agent,
        scenarios,
        max_restarts: call.arguments.get_in_range("restarts", 0..=100)?,
    }))
}

pub fn parse_tools(tool_set: Option<String>, path: Option<String>) -> Result<AgentSpec> {
    if path.is_some() && tool_set.is_none() {
        bail!("argument 'tool_database' requires argument 'tools'");
    }
    Ok(AgentSpec { tool_set, tool_database: path.map(Into::into), ..AgentSpec::default() })
}

/// The scenarios, and the names that the argument gave, each of which may be that of a set.
fn parse_scenarios(call: &Call) -> Result<(Vec<Scenario>, Vec<String>)> {
    let query = call.arguments.get_rows("scenario")?;
    if query.is_some_and(|table| table.rows.is_empty()) {
        bail!("the query of scenarios gives no rows");
    }
    if let Some(table) = query.filter(|table| table.position("goal").is_some()) {
        let rows = Rows::from_query("the query of scenarios".into(), table)?;
        return Ok((parse_scenario_rows(&rows)?, Vec::new()));
    }
    let names = match query {
        Some(_) => call.arguments.get_list("scenario")?.unwrap_or_default(),
        None => Vec::from_iter(call.get::<Option<String>>("scenario")?),
    };
    let mut scenarios = Vec::new();
    for name in names.clone() {
        let found = call.store.load_scenarios(&name)?;
        if found.is_empty() && name.split_whitespace().count() < 3 {
            return Err(Error::unknown("scenario", &name, call.store.list_scenario_names()?));
        } else if found.is_empty() {
            note(format!("No scenario is called '{name}', so that is taken as the users' goal."));
            scenarios.push(Scenario { goal: name.clone(), name, facts: None, expected: None });
        }
        scenarios.extend(found);
    }
    Ok((scenarios, names))
}

fn parse_scenario_rows(rows: &Rows) -> Result<Vec<Scenario>> {
    let goal = rows.require_column(&["goal"])?;
    let scenarios = rows.iter().map(|row| {
        let optional = |name| row.get(rows.find_column(&[name])).map(String::from);
        let goal = row.require_text(goal)?.to_owned();
        let name = optional("name").unwrap_or_else(|| goal.clone());
        Ok(Scenario { name, goal, facts: optional("facts"), expected: optional("expected") })
    });
    scenarios.collect()
}
