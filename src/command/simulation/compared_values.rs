use super::compare::{PARAMETERS, for_each_feature};
use crate::command::{Call, Command};
use crate::error::Result;
use crate::store::table::{Table, row};

pub const COMMAND: Command = Command {
    name: "compared_values",
    summary: "The scores behind `compare`: a row for each feature of each speaker or turn.",
    parameters: PARAMETERS,
    example: "CALL compared_values('sample', 'sample', features => 'length')",
    run: run_compared_values,
};

fn run_compared_values(call: &Call) -> Result<Table> {
    let rows = for_each_feature(call, |_, scores| {
        let sides = [("human", &scores.human), ("simulated", &scores.simulated)];
        let units =
            sides.into_iter().flat_map(|(side, units)| units.iter().map(move |unit| (side, unit)));
        let name = &scores.feature.name;
        units
            .map(|(side, unit)| {
                row![
                    name,
                    &unit.source_window.dialogue,
                    &*unit.speaker,
                    side,
                    unit.score.clone(),
                    unit.tokens
                ]
            })
            .collect()
    })?;
    Ok(Table::new(&["feature", "dialogue", "speaker", "side", "value", "tokens"], rows))
}
