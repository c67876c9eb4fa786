//! Commands that relate language to outcomes, to groups and to partners.

mod compare_groups;
mod correlate;
mod extract_lexicon_scores;
mod list_attributes;
mod measure_coordination;
mod measure_style_matching;
mod partner_scores;
mod study_options;

use super::Command;

pub const COMMANDS: &[Command] = &[
    list_attributes::COMMAND,
    correlate::COMMAND,
    compare_groups::COMMAND,
    extract_lexicon_scores::COMMAND,
    measure_style_matching::COMMAND,
    measure_coordination::COMMAND,
];
