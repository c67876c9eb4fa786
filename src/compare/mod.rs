//! How far one corpus is from another, and how far real people are from each other.

pub mod classifier;
pub mod detect;
mod errors;
mod pairing;
pub mod telltales;
mod units;
mod windows;

use crate::error::{Error, Result};
use crate::progress::note;
use crate::scoring::{Feature, load_feature};
use crate::store::Store;
pub use errors::Comparison;
pub use units::{Level, Scores};
pub use windows::{Options, Windows, count_held_out_turns};

/// Those of the DiverseDialogue paper.
pub const PAPER_FEATURES: [&str; 6] = ["length", "formality", "age", "gender", "affect", "topic"];

/// The named features, or all, ready to measure `corpus`; and the names of those whose lexicon is
/// not there.
pub fn load_features(
    store: &Store,
    corpus: &str,
    names: Option<&[String]>,
) -> Result<(Vec<Feature>, Vec<String>)> {
    let mut definitions = store.load_definitions()?;
    if let Some(names) = names {
        let find = |name: &String| {
            let found =
                definitions.iter().find(|definition| definition.feature.eq_ignore_ascii_case(name));
            found.cloned().ok_or_else(|| {
                Error::unknown("feature", name, definitions.iter().map(|d| &d.feature))
            })
        };
        definitions = names.iter().map(find).collect::<Result<_>>()?;
    }
    let (mut features, mut missing) = (Vec::new(), Vec::new());
    for definition in definitions {
        match load_feature(store, &definition, corpus)? {
            Some(feature) => features.push(feature),
            None => missing.push(definition.feature),
        }
    }
    Ok((features, missing))
}

pub fn report_missing_features(missing: &[String]) {
    if !missing.is_empty() {
        let is_dlatk = missing.iter().any(|name| name == "age" || name == "gender");
        let fix = if is_dlatk {
            " CALL fetch('dlatk') adds age and gender, under a non-commercial licence."
        } else {
            ""
        };
        note(format!("Not measured, for lack of a lexicon: {}.{fix}", missing.join(", ")));
    }
}
