//! UPCS: commands that build and debias personas.

mod combine_personas;
mod debias;
mod distribution_distance;
mod fill_personas;
mod find_contradictions;
mod generate_personas;
mod import_distribution;
mod import_personas;
mod resample;
mod shared;

use super::Command;

pub const COMMANDS: &[Command] = &[
    import_personas::COMMAND,
    generate_personas::COMMAND,
    debias::COMMAND,
    fill_personas::COMMAND,
    resample::COMMAND,
    combine_personas::COMMAND,
    import_distribution::COMMAND,
    distribution_distance::COMMAND,
    find_contradictions::COMMAND,
];
