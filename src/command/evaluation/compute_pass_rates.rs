use crate::command::{Call, Command, Parameter};
use crate::error::Result;
use crate::evaluate::pass_rates::compute_pass_rates;
use crate::store::table::Table;

pub const COMMAND: Command = Command {
    name: "compute_pass_rates",
    summary: "The share of a run's dialogues that pass all their checks, overall and in each scenario, with a 95% interval and pass^k.",
    parameters: &[
        Parameter::new_required("run", "A simulation with checks."),
        Parameter::new_optional(
            "k",
            "How many trials must all pass for pass_k; by default the run's trials.",
        ),
    ],
    example: "INSERT INTO run_checks VALUES ('sample', '', 'greets', 'regex', 'hello', 0);
INSERT INTO check_results SELECT corpus, dialogue, 'greets', rowid % 2, NULL FROM dialogues;
CALL compute_pass_rates('sample')",
    run: run_compute_pass_rates,
};

fn run_compute_pass_rates(call: &Call) -> Result<Table> {
    compute_pass_rates(call.store, &call.get::<String>("run")?, call.get("k")?)
}
