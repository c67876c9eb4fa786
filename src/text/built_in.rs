//! The lexica that need no download.

use super::lexicon::LexiconBuilder;

/// `term<TAB>weight` lines, written by `assets/fit_formality.py`.
const FORMALITY_TSV: &str = include_str!("../../assets/formality.tsv");
const FILLER_TERMS: [&str; 10] =
    ["uh", "um", "uhm", "umm", "er", "erm", "hmm", "you know", "i mean", "i guess"];
const POLITE_TERMS: [&str; 14] = [
    "please",
    "thanks",
    "thank",
    "sorry",
    "apologize",
    "apologise",
    "apologies",
    "appreciate",
    "pardon",
    "excuse me",
    "you're welcome",
    "would you",
    "could you",
    "may i",
];

pub fn add_terms(lexicon: &str, builder: &mut LexiconBuilder) {
    builder.is_known_english = true;
    match lexicon {
        "pavlick_formality" => {
            for (term, weight) in FORMALITY_TSV.lines().filter_map(|line| line.split_once('\t')) {
                builder.add_entry(term, "formality", weight.parse().unwrap_or_default());
            }
        }
        "vader_affect" => {
            vader_sentiment::LEXICON.keys().for_each(|term| builder.add_entry(term, "affect", 1.0))
        }
        "filler_words" => {
            FILLER_TERMS.iter().for_each(|term| builder.add_entry(term, "filler", 1.0))
        }
        "polite_words" => {
            POLITE_TERMS.iter().for_each(|term| builder.add_entry(term, "polite", 1.0))
        }
        _ => {}
    }
}
