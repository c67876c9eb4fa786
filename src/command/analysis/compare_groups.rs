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
    name: "compare_groups",
    summary: "Each language feature in two groups of people: the means, Cohen's d with a 95% interval, and a p-value that is corrected for the number of features.",
    parameters: &[
        CORPUS,
        Parameter::with_default("attribute", "'gender'", "A name that list_attributes shows."),
        FEATURES,
        CONTROLS,
        Parameter::SIDE,
        ATTRIBUTE_OF,
        METHOD,
        MIN_WORDS,
        MIN_SHARE,
        LONGEST_PHRASE,
        Parameter::new_optional(
            "groups",
            "The two values to compare, with a comma between them, or one to compare with all others. It is needed if there are more than two.",
        ),
    ],
    example: "CALL compare_groups('sample', 'gender', controls => 'age')",
    run: run_compare_groups,
};

const COLUMNS: &[&str] = &[
    "feature",
    "group_a",
    "group_b",
    "n_a",
    "n_b",
    "mean_a",
    "mean_b",
    "effect_size",
    "low",
    "high",
    "p",
    "p_adjusted",
    "dropped",
];

fn run_compare_groups(call: &Call) -> Result<Table> {
    let contrast = Contrast::Groups(call.arguments.get_list("groups")?.unwrap_or_default());
    let study = run_study(call.store, &read_study_options(call)?, &contrast)?;
    let [name_a, name_b] = &study.group_names.unwrap_or_default();
    let rows = study.features.into_iter().map(|result| {
        let FeatureResult { feature, groups: [a, b], effect_sizes, p_adjusted, .. } = result;
        let [d, low, high] = [0, 1, 2].map(|index| effect_sizes.map(|sizes| sizes[index]));
        let (p, dropped) = (result.association.map(|found| found.p), study.dropped_count);
        row![feature, name_a, name_b, a.0, b.0, a.1, b.1, d, low, high, p, p_adjusted, dropped]
    });
    Ok(Table::new(COLUMNS, rows))
}
