//! Parameters that several commands share.

use crate::command::{Call, Parameter};
use crate::error::{Result, bail};
use crate::evaluate::substitute::substitute_personas;
use crate::import::convai2::{self, Episode};

pub const TOKEN_BUDGET: Parameter = Parameter::new_optional(
    "token_budget",
    "Stop, keeping the work so far, once this call has used this many tokens.",
);
pub const DRY_RUN: Parameter = Parameter::with_default(
    "dry_run",
    "false",
    "Show the prompts and the number of calls; make none.",
);
pub(super) const NO_RUBRIC: &str = "name at least one rubric; SELECT * FROM rubrics lists them";
pub(super) const SIDE: Parameter = Parameter::new_optional(
    "side",
    "The role to evaluate, or 'all'. By default the assistant, if there is one.",
);
pub(super) const PERSONAS: Parameter = Parameter::new_optional(
    "personas",
    "A persona set to use in place of the file's personas. The dialogues take several in turn.",
);
pub(super) const DIALOGUES: Parameter =
    Parameter::new_optional("dialogues", "Take only the first so many.");

/// The first `dialogues` of the ConvAI2 file that the argument `file` names, with the call's
/// `personas` in place of their own.
pub(super) fn load_episodes(call: &Call, file: &str) -> Result<Vec<Episode>> {
    let path: String = call.get(file)?;
    let mut episodes = convai2::read_episodes(path.as_ref())?;
    episodes.truncate(call.get::<Option<usize>>("dialogues")?.unwrap_or(usize::MAX));
    if episodes.iter().all(|episode| episode.exchanges.is_empty()) {
        bail!("there is no dialogue to take from {path}");
    }
    let sets = call.get::<Option<Vec<String>>>("personas")?.unwrap_or_default();
    substitute_personas(call.store, &mut episodes, &sets, call.get("seed")?)?;
    Ok(episodes)
}
