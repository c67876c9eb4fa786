//! The parameters that `correlate` and `compare_groups` share.

use crate::analysis::features::FeatureSelection;
use crate::analysis::study::StudyOptions;
use crate::command::{Call, Parameter};
use crate::error::Result;
use crate::scoring::ngrams::MAX_NGRAM_LENGTH;
use crate::stats::association::Method;

pub const CORPUS: Parameter = Parameter::new_required("corpus", "The corpus.");
pub const FEATURES: Parameter = Parameter::new_optional(
    "features",
    "'ngrams', lexica or defined features, with commas between them; by default every defined feature that is a number.",
);
pub const CONTROLS: Parameter = Parameter::new_optional(
    "controls",
    "Attributes to hold constant, with commas between them. 'partner.age' is the partner's age.",
);
pub const ATTRIBUTE_OF: Parameter = Parameter::with_default(
    "attribute_of",
    "'self'",
    "Whose attribute it is: 'self' or 'partner'.",
);
pub const METHOD: Parameter =
    Parameter::with_default("method", "'pearson'", "'pearson', or 'spearman' to test ranks.");
pub const MIN_WORDS: Parameter =
    Parameter::with_default("min_words", "1", "People with fewer words are dropped.");
pub const MIN_SHARE: Parameter = Parameter::with_default(
    "min_share",
    "0.05",
    "The least share of people who must use an n-gram.",
);
pub const LONGEST_PHRASE: Parameter =
    Parameter::with_default("longest_phrase", "3", "The most tokens in an n-gram.");

pub fn read_study_options(call: &Call) -> Result<StudyOptions> {
    let arguments = &call.arguments;
    let owners = [("self", false), ("partner", true)];
    let methods = [("pearson", Method::Pearson), ("spearman", Method::Spearman)];
    Ok(StudyOptions {
        corpus: call.get("corpus")?,
        attribute: call.get("attribute")?,
        is_partner_attribute: arguments.get_choice("attribute_of", &owners)?,
        controls: arguments.get_list("controls")?.unwrap_or_default(),
        side: call.get("side")?,
        min_words: call.get("min_words")?,
        method: arguments.get_choice("method", &methods)?,
        features: FeatureSelection {
            names: arguments.get_list("features")?.filter(|names| !names.is_empty()),
            max_ngram_length: arguments.get_in_range("longest_phrase", 1..=MAX_NGRAM_LENGTH)?,
            min_share: arguments.get_in_range("min_share", 0.0..=1.0)?,
        },
    })
}
