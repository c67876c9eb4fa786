//! `distribution_distance`.

use super::shared::DISTRIBUTION;
use crate::command::{Call, Command, Parameter};
use crate::error::Result;
use crate::import::table::Options;
use crate::persona::distribution::Distribution;
use crate::store::table::{Table, row};

pub const COMMAND: Command = Command {
    name: "distribution_distance",
    summary: "For each attribute, the total variation distance from a persona set to a distribution.",
    parameters: &[Parameter::new_required("personas", "A persona set."), DISTRIBUTION],
    example: "CALL import_personas('aged', (SELECT 'I am 30 years old.' AS text));\nCALL distribution_distance('aged', 'us_adults')",
    run: run_distribution_distance,
};

fn run_distribution_distance(call: &Call) -> Result<Table> {
    let personas = call.store.load_personas(&call.get::<String>("personas")?)?;
    let distribution =
        Distribution::new(&super::shared::read_shares(call, "distribution", &Options::default())?)?;
    let rows = (distribution.compute_distances(&personas).into_iter())
        .map(|d| row![d.attribute, d.known, personas.len() - d.known, d.total_variation]);
    Ok(Table::new(&["attribute", "known", "unknown", "total_variation"], rows))
}
