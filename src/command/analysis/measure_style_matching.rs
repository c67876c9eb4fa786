use super::partner_scores::{LEXICON, build_table, load_markers};
use super::study_options::CORPUS;
use crate::analysis::conversation::style_matching::measure_style_matching;
use crate::analysis::population::Population;
use crate::command::{Call, Command, Parameter};
use crate::error::Result;
use crate::store::table::Table;

pub const COMMAND: Command = Command {
    name: "measure_style_matching",
    summary: "Language style matching of each pair of partners, from 0 to 1, beside its baseline with partners from other dialogues.",
    parameters: &[CORPUS, LEXICON, Parameter::SEED],
    example: "CALL measure_style_matching('sample')",
    run: run_measure_style_matching,
};

fn run_measure_style_matching(call: &Call) -> Result<Table> {
    let lexicon = load_markers(call, &[])?;
    let population = Population::from_store(call.store, &call.get::<String>("corpus")?, None)?;
    let scores = measure_style_matching(&population, &lexicon, call.get("seed")?)?;
    Ok(build_table(&population, &lexicon, "style_matching", scores))
}
