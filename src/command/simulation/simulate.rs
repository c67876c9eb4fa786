use super::target::{RESTARTS, TARGET_VERSION, parse_target};
use crate::command::evaluation::{DRY_RUN, TOKEN_BUDGET};
use crate::command::{Call, Command, Parameter};
use crate::error::{Result, bail};
use crate::model::DEFAULT_SPEAKER;
use crate::simulate::{Method, Population, Settings, preview_simulation, run_simulation};
use crate::store::corpus::Protocol;
use crate::store::table::Table;

pub const DEFAULT_TURNS: usize = 16;
/// A grounded user leaves when they are done, so the limit only has to stop a loop.
const DEFAULT_TARGET_TURNS: usize = 40;
const MAX_TURNS: usize = 10_000;
const DEFAULT_USER_CANDIDATES: usize = 8;
/// Token steering does most of the work for a pair, so more candidates gain little.
const DEFAULT_PAIR_CANDIDATES: usize = 2;

pub const AMONG: Parameter =
    Parameter::new_optional("among", "A (SELECT ...) of dialogue ids: use only these.");
pub const TURNS: Parameter = Parameter::with_default("turns", "16", "The turns of each dialogue.");
pub const TEMPERATURE: Parameter =
    Parameter::with_default("temperature", "1.0", "0 always takes the likeliest token.");
pub const MAX_TOKENS: Parameter =
    Parameter::with_default("max_tokens", "200", "The most tokens in a turn.");
pub const PROTOCOL: Parameter = Parameter::with_default(
    "protocol",
    "'held_out'",
    "'held_out' keeps the scored turns from generation; 'paper' scores against whole dialogues.",
);

pub const COMMAND: Command = Command {
    name: "simulate",
    summary: "Makes a corpus of new conversations between the people of a real one or of a persona set, or between them and a bot.",
    parameters: &[
        Parameter::new_required("name", "The new corpus."),
        Parameter::new_optional("source", "The corpus whose people are simulated."),
        Parameter::with_default(
            "method",
            "'grounded'",
            "'grounded', 'paper', 'none', or the name of a row of `prompts`.",
        ),
        Parameter::new_model(DEFAULT_SPEAKER),
        Parameter::new_optional(
            "dialogues",
            "How many; by default 32, or all of a smaller source.",
        ),
        Parameter::new_optional(
            "turns",
            "The most turns in a dialogue. By default 16; 40 for grounded users of a bot; all for 'next_turn'.",
        ),
        Parameter::SEED,
        TEMPERATURE,
        MAX_TOKENS,
        Parameter {
            help: "'held_out' keeps the scored turns from generation; 'paper' scores against whole dialogues; 'next_turn' answers the real dialogue at each turn of one side.",
            ..PROTOCOL
        },
        AMONG,
        Parameter::new_optional(
            "candidates",
            "The replies that each turn is selected from. By default 8 for a grounded user, 2 for a grounded pair, and 1 for a prompt.",
        ),
        Parameter::new_optional("personas", "A persona set, in place of a source."),
        Parameter::new_optional("target", "A bot for the people to talk to, as provider:name."),
        Parameter::new_optional("target_prompt", "The bot's system prompt."),
        Parameter::new_optional(
            "scenario",
            "What users come for: a set or a name in `scenarios`, a goal in words, or a (SELECT ...) with the column goal.",
        ),
        Parameter::new_optional(
            "side",
            "The role in the source of the people to simulate, with a target or 'next_turn'; by default the customer's.",
        ),
        Parameter::with_default("opener", "'user'", "Who speaks first: 'user' or 'target'."),
        Parameter::with_default(
            "target_opening",
            "'Hello'",
            "What a bot that speaks first is sent. It is no turn.",
        ),
        Parameter::with_default("target_temperature", "1.0", "The bot's temperature."),
        Parameter::with_default(
            "target_max_tokens",
            "512",
            "The most tokens in a turn of the bot's.",
        ),
        RESTARTS,
        TOKEN_BUDGET,
        DRY_RUN,
        Parameter::CONCURRENCY,
        Parameter::REPLACE,
        Parameter::new_optional(
            "style_source",
            "The corpus from which personas take their writing style; by default a small bundled, model-written one.",
        ),
        TARGET_VERSION,
        Parameter::new_optional("tools", "A set of `tools` that the bot may call."),
        Parameter::new_optional(
            "tool_database",
            "The SQLite file that the tools work on. Each dialogue gets a private copy.",
        ),
        Parameter::new_optional(
            "trials",
            "How often each dialogue with the bot is run, for pass^k.",
        ),
    ],
    example: "CALL simulate('bots', source => 'sample', dialogues => 2, turns => 2, max_tokens => 20)",
    run: run_simulate,
};

fn run_simulate(call: &Call) -> Result<Table> {
    let style_source: Option<String> = call.get("style_source")?;
    let (source, population) = match (call.get("source")?, call.get("personas")?) {
        (Some(_), None) if style_source.is_some() => {
            bail!(
                "argument 'style_source' requires argument 'personas'; the people of a source have their own style"
            )
        }
        (Some(corpus), None) => (corpus, Population::Corpus),
        (None, Some(set)) => (set, Population::Personas { style_source: style_source.clone() }),
        _ => bail!("simulate needs either source => a corpus or personas => a persona set"),
    };
    let (target, protocol) = (parse_target(call)?, parse_protocol(call)?);
    let (method, default_candidates) = match call.get::<String>("method")?.as_str() {
        "grounded" if target.is_some() || protocol == Protocol::NextTurn => {
            (Method::Grounded, DEFAULT_USER_CANDIDATES)
        }
        "grounded" => (Method::Grounded, DEFAULT_PAIR_CANDIDATES),
        name if style_source.is_some() => {
            bail!(
                "argument 'style_source' requires method => 'grounded'; the prompt '{name}' shows no examples"
            )
        }
        name => (Method::Template(call.store.load_template(name)?), 1),
    };
    let default_turns = match (protocol, &target, &method, &population) {
        (Protocol::NextTurn, Some(_), ..) => {
            bail!("protocol 'next_turn' answers a recorded dialogue, so it takes no 'target'")
        }
        (Protocol::NextTurn, .., Population::Personas { .. }) => {
            bail!(
                "protocol 'next_turn' answers a recorded dialogue, so it requires argument 'source'"
            )
        }
        (Protocol::NextTurn, ..) => MAX_TURNS,
        (_, Some(_), Method::Grounded, _) => DEFAULT_TARGET_TURNS,
        _ => DEFAULT_TURNS,
    };
    let settings = Settings {
        source,
        population,
        target,
        trials: parse_count(call, "trials", 100)?,
        side: call.get("side")?,
        candidates: parse_count(call, "candidates", 64)?.unwrap_or(default_candidates),
        ..parse_settings(call, method, default_turns)?
    };
    if settings.side.is_some() && !settings.is_one_sided() {
        bail!("argument 'side' requires target => 'provider:name' or protocol => 'next_turn'");
    }
    let mut client = call.create_model_client()?;
    if call.get("dry_run")? {
        return preview_simulation(&client, &settings);
    }
    run_simulation(&mut client, &settings)?;
    call.store.summarize_simulation(&settings.name)
}

fn parse_count(call: &Call, name: &str, max: usize) -> Result<Option<usize>> {
    call.get::<Option<usize>>(name)?.map(|_| call.arguments.get_in_range(name, 1..=max)).transpose()
}

fn parse_protocol(call: &Call) -> Result<Protocol> {
    call.arguments
        .get_choice("protocol", &Protocol::ALL.map(|protocol| (protocol.get_name(), protocol)))
}

/// The settings of a simulation of pairs from a corpus, with one candidate for each turn.
pub fn parse_settings(call: &Call, method: Method, default_turns: usize) -> Result<Settings> {
    Ok(Settings {
        name: call.get("name")?,
        source: call.get::<Option<String>>("source")?.unwrap_or_default(),
        population: Population::Corpus,
        among: call.arguments.get_list("among")?,
        side: None,
        method,
        candidates: 1,
        dialogues: parse_count(call, "dialogues", 1_000_000)?,
        turns: parse_count(call, "turns", MAX_TURNS)?.unwrap_or(default_turns),
        seed: call.get("seed")?,
        temperature: call.arguments.get_in_range("temperature", 0.0..=2.0)?,
        max_tokens: call.arguments.get_in_range("max_tokens", 1..=100_000)?,
        protocol: parse_protocol(call)?,
        replace: call.get("replace")?,
        target: None,
        trials: None,
    })
}
