use rusqlite::types::Value;

use crate::command::{Call, Command, Parameter};
use crate::compare::{self, Comparison, Level, Options, Scores, Windows};
use crate::error::Result;
use crate::store::table::{Table, row};

pub const HUMAN: Parameter = Parameter::new_required("human", "The real corpus.");
pub const SIMULATED: Parameter =
    Parameter::new_required("simulated", "The corpus to measure against it.");
pub const PAIRED: Parameter = Parameter::new_optional(
    "paired",
    "Whether to pair dialogues; by default, if all have a partner.",
);
pub const LEVEL: Parameter = Parameter::with_default(
    "level",
    "'speaker'",
    "Average over each 'speaker' in a dialogue, or over each 'turn'.",
);
pub const PARAMETERS: &[Parameter] = &[
    HUMAN,
    SIMULATED,
    LEVEL,
    Parameter::SIDE,
    Parameter::new_optional("features", "Names with commas between them; by default all."),
    PAIRED,
    Parameter::SEED,
];

pub const COMMAND: Command = Command {
    name: "compare",
    summary: "The gap between two corpora, feature by feature, with 95% intervals and the human floor.",
    parameters: PARAMETERS,
    example: "CALL compare('sample', 'sample', features => 'length, formality')",
    run: run_compare,
};

const COLUMNS: &[&str] = &[
    "feature",
    "n",
    "human_mean",
    "simulated_mean",
    "human_sd",
    "simulated_sd",
    "average_error",
    "error_of_average",
    "error_of_dispersion",
    "average_error_low",
    "average_error_high",
    "error_of_average_low",
    "error_of_average_high",
    "error_of_dispersion_low",
    "error_of_dispersion_high",
    "floor_of_average",
    "floor_of_average_low",
    "floor_of_average_high",
    "floor_of_dispersion",
    "floor_of_dispersion_low",
    "floor_of_dispersion_high",
    "difference_in_sd",
    "steered",
    "human_n",
    "zero_pairs",
    "human_tokens",
    "simulated_tokens",
    "cut_off_turns",
    "failed_dialogues",
    "lexicon",
];

fn run_compare(call: &Call) -> Result<Table> {
    Ok(Table::new(
        COLUMNS,
        for_each_feature(call, |windows, scores| vec![build_row(windows, scores)])?,
    ))
}

/// The turns that the first two arguments, whatever their names, are compared on.
pub fn load_windows<'a>(call: &Call<'a>, names: [&str; 2]) -> Result<Windows<'a>> {
    let options =
        Options { side: call.get("side")?, paired: call.get("paired")?, seed: call.get("seed")? };
    Windows::from_store(
        call.store,
        &call.get::<String>(names[0])?,
        &call.get::<String>(names[1])?,
        &options,
    )
}

pub fn parse_level(call: &Call) -> Result<Level> {
    call.arguments.get_choice("level", &[("speaker", Level::Speaker), ("turn", Level::Turn)])
}

pub fn for_each_feature(
    call: &Call,
    rows: impl Fn(&Windows, &Scores) -> Vec<Vec<Value>>,
) -> Result<Vec<Vec<Value>>> {
    let level = parse_level(call)?;
    let windows = load_windows(call, ["human", "simulated"])?;
    let names = call.arguments.get_list("features")?;
    let (features, missing) =
        compare::load_features(call.store, &call.get::<String>("human")?, names.as_deref())?;
    compare::report_missing_features(&missing);
    let mut all = Vec::new();
    for scores in Scores::from_windows(call.store, &windows, &features, level)? {
        crate::interrupt::check()?;
        all.extend(rows(&windows, &scores));
    }
    Ok(all)
}

fn build_row(windows: &Windows, scores: &Scores) -> Vec<Value> {
    let Comparison {
        means,
        deviations,
        average_error,
        error_of_average,
        error_of_dispersion,
        floor_of_average,
        floor_of_dispersion,
        difference_in_sd,
        zero_pairs,
    } = scores.compute_comparison(windows.seed);
    let Scores { feature, human, simulated, .. } = scores;
    let ends =
        |range: Option<[f64; 2]>| row![range.map(|[low, _]| low), range.map(|[_, high]| high)];
    let [human_tokens, simulated_tokens] =
        [human, simulated].map(|units| units.iter().map(|unit| unit.tokens).sum::<usize>());
    [
        row![&feature.name, simulated.len(), means[0], means[1], deviations[0], deviations[1]],
        row![average_error.0, error_of_average.0, error_of_dispersion.0],
        [average_error.1, error_of_average.1, error_of_dispersion.1].map(ends).concat(),
        [floor_of_average, floor_of_dispersion]
            .map(|(median, range)| [row![median], ends(range)].concat())
            .concat(),
        row![
            difference_in_sd,
            windows.corpus.steered.contains(&feature.name),
            human.len(),
            zero_pairs
        ],
        row![
            human_tokens,
            simulated_tokens,
            windows.cut_off_turns,
            windows.failed_dialogues,
            feature.basis.as_ref()
        ],
    ]
    .concat()
}
