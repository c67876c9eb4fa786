//! The list of built-in commands.

use super::call::Command;
use super::{analysis, data, evaluation, personas, simulation, workbench};

/// The commands that are written in Rust, under their family's title.
pub const FAMILIES: &[(&str, &[Command])] = &[
    ("Data", data::COMMANDS),
    ("Analysis", analysis::COMMANDS),
    ("Simulation", simulation::COMMANDS),
    ("Personas", personas::COMMANDS),
    ("Evaluation", evaluation::COMMANDS),
    ("Workbench", workbench::COMMANDS),
];

pub fn list_commands() -> impl Iterator<Item = &'static Command> {
    FAMILIES.iter().flat_map(|(_, commands)| *commands)
}
