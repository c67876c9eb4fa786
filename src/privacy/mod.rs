//! Pseudonymisation: the one step between a corpus that contains personal data and any prompt,
//! simulation, persona, scenario or report.
//!
//! `find` locates the values in a dialogue, `surrogate` picks a plausible replacement for each, and
//! `replace` applies them, so that one value has one surrogate throughout a dialogue.

mod find;
mod identifiers;
mod kind;
mod names;
mod patterns;
mod pseudonymizer;
mod replace;
mod surrogate;
mod vocabulary;

pub use find::find_personal_values;
pub use identifiers::{DIALOGUE_PREFIX, SPEAKER_PREFIX, index_dialogue_ids, list_id_aliases};
pub use kind::Kind;
pub use pseudonymizer::{Pseudonymizer, load_dialogues, pseudonymize_dialogues};
pub use vocabulary::{WordClass, classify_word};
