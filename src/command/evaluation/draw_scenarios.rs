use super::parameters::{DRY_RUN, TOKEN_BUDGET};
use crate::client::preview_requests;
use crate::command::{Call, Command, Parameter};
use crate::error::{Result, bail};
use crate::evaluate::scenarios::ScenarioSources;
use crate::model::DEFAULT_SPEAKER;
use crate::privacy;
use crate::store::table::{Table, row};

pub const COMMAND: Command = Command {
    name: "draw_scenarios",
    summary: "Writes a set of scenarios from chat logs, with personal data replaced by surrogates.",
    parameters: &[
        Parameter::new_required("name", "The set to make in `scenarios`."),
        Parameter::new_required("source", "The corpus of logs."),
        Parameter::with_default("count", "20", "How many logs to draw."),
        Parameter::new_optional("side", "The customer's role, if it is not evident."),
        Parameter::new_model(DEFAULT_SPEAKER),
        Parameter::SEED,
        Parameter::CONCURRENCY,
        TOKEN_BUDGET,
        DRY_RUN,
        Parameter::REPLACE,
    ],
    example: "CALL import_corpus('logs', (SELECT 1 AS dialogue, 'customer' AS speaker, 'Hi, I am Ada. Where is order 10293?' AS text));
CALL draw_scenarios('support', 'logs', dry_run => true)",
    run: run_draw_scenarios,
};

fn run_draw_scenarios(call: &Call) -> Result<Table> {
    let (store, name) = (call.store, call.get::<String>("name")?);
    let (count, side) =
        (call.arguments.get_in_range("count", 1..=1_000_000)?, call.get::<Option<String>>("side")?);
    let (dialogues, _) = privacy::load_dialogues(store, &call.get::<String>("source")?)?;
    let logs = ScenarioSources::new(&dialogues, side.as_deref(), count, call.get("seed")?)?;
    if call.get("dry_run")? {
        return Ok(preview_requests(logs.count_requests(), |index| logs.build_request(index)));
    }
    store.check_scenarios_replaceable(&name)?;
    let scenarios = logs.write_scenarios(&mut call.create_model_client()?)?;
    store.run_in_transaction(|| {
        let old = store.load_scenarios_by("scenario_set", &name)?;
        if !old.is_empty() && old != scenarios && !call.get::<bool>("replace")? {
            bail!("the scenario set '{name}' holds other scenarios; choose another name, or add replace => true");
        }
        store.save_computed_scenarios(&name, &scenarios)
    })?;
    let rows = scenarios.into_iter().map(|s| row![s.name, s.goal, s.facts, s.expected]);
    Ok(Table::new(&["name", "goal", "facts", "expected"], rows))
}
