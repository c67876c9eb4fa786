//! DiverseDialogue: commands that simulate people and measure the gap.

mod compare;
mod compared_values;
mod define_feature;
mod detect;
mod extract_features;
mod optimize_prompt;
mod replay_dialogues;
mod simulate;
mod summarize_topics;
mod target;
mod telltales;
mod train_lexicon;
mod train_topics;

use super::Command;

pub const COMMANDS: &[Command] = &[
    simulate::COMMAND,
    replay_dialogues::COMMAND,
    optimize_prompt::COMMAND,
    summarize_topics::COMMAND,
    compare::COMMAND,
    compared_values::COMMAND,
    detect::COMMAND,
    telltales::COMMAND,
    extract_features::COMMAND,
    define_feature::COMMAND,
    train_lexicon::COMMAND,
    train_topics::COMMAND,
];
