//! Commands that bring data in, and remove it.

mod audit_pii;
mod drop;
mod fetch;
mod import_corpus;
mod import_lexicon;
mod import_sample;

use super::Command;

pub const COMMANDS: &[Command] = &[
    import_sample::COMMAND,
    fetch::COMMAND,
    import_corpus::COMMAND,
    audit_pii::COMMAND,
    import_lexicon::COMMAND,
    drop::CORPUS_COMMAND,
    drop::LEXICON_COMMAND,
    drop::PERSONAS_COMMAND,
];
