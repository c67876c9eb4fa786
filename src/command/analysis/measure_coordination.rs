use super::partner_scores::{LEXICON, build_table, load_markers};
use super::study_options::CORPUS;
use crate::analysis::conversation::coordination::measure_coordination;
use crate::analysis::population::Population;
use crate::command::{Call, Command, Parameter};
use crate::error::Result;
use crate::store::table::Table;

pub const COMMAND: Command = Command {
    name: "measure_coordination",
    summary: "How much each speaker echoes the function words of the turn that they reply to, beside a baseline with partners from other dialogues.",
    parameters: &[
        CORPUS,
        LEXICON,
        Parameter::with_default(
            "level",
            "'speaker'",
            "A row for each 'speaker' and partner in a dialogue, or for each 'person' over all their replies.",
        ),
        Parameter::SEED,
    ],
    example: "CALL measure_coordination('sample')",
    run: run_measure_coordination,
};

fn run_measure_coordination(call: &Call) -> Result<Table> {
    let is_pooled = call.arguments.get_choice("level", &[("speaker", false), ("person", true)])?;
    // The measure is defined on the other eight categories.
    let lexicon = load_markers(call, &["negation"])?;
    let population = Population::from_store(call.store, &call.get::<String>("corpus")?, None)?;
    let scores = measure_coordination(&population, &lexicon, is_pooled, call.get("seed")?)?;
    Ok(build_table(&population, &lexicon, "coordination", scores))
}
