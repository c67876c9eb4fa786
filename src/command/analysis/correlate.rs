use super::study_options::{
    ATTRIBUTE_OF, CONTROLS, CORPUS, FEATURES, LONGEST_PHRASE, METHOD, MIN_SHARE, MIN_WORDS,
    read_study_options,
};
use crate::analysis::sample::Contrast;
use crate::analysis::study::{FeatureResult, run_study};
use crate::command::{Call, Command, Parameter};
use crate::error::Result;
use crate::store::table::{Table, row};

pub const COMMAND: Command = Command {
    name: "correlate",
    summary: "The partial correlation over people of each language feature with an attribute, with a 95% interval and a p-value that is corrected for the number of features.",
    parameters: &[
        CORPUS,
        Parameter::with_default("attribute", "'age'", "A name that list_attributes shows."),
        FEATURES,
        CONTROLS,
        Parameter::SIDE,
        ATTRIBUTE_OF,
        METHOD,
        MIN_WORDS,
        MIN_SHARE,
        LONGEST_PHRASE,
    ],
    example: "CALL correlate('sample', 'age', features => 'ngrams', controls => 'gender')",
    run: run_correlate,
};

fn run_correlate(call: &Call) -> Result<Table> {
    let study = run_study(call.store, &read_study_options(call)?, &Contrast::Correlation)?;
    let rows = study.features.into_iter().map(|result| {
        let FeatureResult { feature, count, mean, association, p_adjusted, .. } = result;
        let (r, p) = association.map(|found| (found.r, found.p)).unzip();
        let [low, high] = [0, 1].map(|end| association.map(|found| found.interval[end]));
        row![feature, count, r, p, p_adjusted, low, high, mean, study.dropped_count]
    });
    Ok(Table::new(
        &["feature", "n", "r", "p", "p_adjusted", "low", "high", "mean", "dropped"],
        rows,
    ))
}
