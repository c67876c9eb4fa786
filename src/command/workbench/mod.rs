//! Commands for reports, plots and corpora on their way out.

mod export_corpus;
mod groups;
mod histogram;
mod plot;
pub(super) mod report;

use super::Command;

pub const COMMANDS: &[Command] =
    &[report::COMMAND, plot::COMMAND, histogram::COMMAND, export_corpus::COMMAND];
