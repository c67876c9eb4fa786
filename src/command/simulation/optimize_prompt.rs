use super::compare::{LEVEL, parse_level};
use super::simulate::{
    AMONG, DEFAULT_TURNS, MAX_TOKENS, PROTOCOL, TEMPERATURE, TURNS, parse_settings,
};
use crate::command::evaluation::{DRY_RUN, TOKEN_BUDGET};
use crate::command::{Call, Command, Parameter};
use crate::compare::PAPER_FEATURES;
use crate::error::{Result, bail};
use crate::model::DEFAULT_SPEAKER;
use crate::simulate::Method;
use crate::simulate::optimize::{Search, optimize_prompt};
use crate::store::corpus::Protocol;
use crate::store::table::Table;

pub const COMMAND: Command = Command {
    name: "optimize_prompt",
    summary: "The paper's Algorithm 1: tries the candidates for a prompt's slots, and stores the best prompt for `simulate` to use as its method.",
    parameters: &[
        Parameter::new_required("name", "The new prompt."),
        Parameter::new_required("source", "The corpus to come close to."),
        Parameter::with_default(
            "start",
            "'paper'",
            "The prompt to start from. Its candidates are its rows in `prompt_slots`.",
        ),
        Parameter::new_optional(
            "slots",
            "The slots to vary, with commas between them; by default all.",
        ),
        Parameter::new_optional(
            "features",
            "The score is the mean error of average over these; by default the paper's six.",
        ),
        LEVEL,
        Parameter::with_default("budget", "12", "The most candidates to try."),
        Parameter::with_default(
            "proposals",
            "2",
            "Candidates that the model proposes in each round.",
        ),
        Parameter::with_default(
            "confirm",
            "true",
            "Keep the winner only if it also wins on speakers whom the search never saw.",
        ),
        Parameter::new_model(DEFAULT_SPEAKER),
        Parameter::new_optional(
            "dialogues",
            "In each trial; by default 16, and at most half the source.",
        ),
        TURNS,
        Parameter::SEED,
        TEMPERATURE,
        MAX_TOKENS,
        PROTOCOL,
        AMONG,
        Parameter::CONCURRENCY,
        Parameter::REPLACE,
        TOKEN_BUDGET,
        DRY_RUN,
    ],
    example: "CALL optimize_prompt('tuned', source => 'sample', budget => 1, dialogues => 2, turns => 2, max_tokens => 12)",
    run: run_optimize_prompt,
};

fn run_optimize_prompt(call: &Call) -> Result<Table> {
    let start: String = call.get("start")?;
    let search = Search {
        settings: parse_settings(
            call,
            Method::Template(call.store.load_template(&start)?),
            DEFAULT_TURNS,
        )?,
        start,
        slots: call.arguments.get_list("slots")?,
        features: call
            .arguments
            .get_list("features")?
            .unwrap_or(PAPER_FEATURES.map(String::from).into()),
        level: parse_level(call)?,
        budget: call.get("budget")?,
        proposals: call.arguments.get_in_range("proposals", 0..=100)?,
        confirm: call.get("confirm")?,
    };
    if search.settings.protocol == Protocol::NextTurn {
        bail!(
            "optimize_prompt simulates pairs, so the argument 'protocol' must be 'held_out' or 'paper'"
        );
    }
    optimize_prompt(&mut call.create_model_client()?, &search, call.get("dry_run")?)
}
