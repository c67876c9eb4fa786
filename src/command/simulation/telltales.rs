use super::compare::{PAIRED, load_windows};
use crate::command::{Call, Command, Parameter};
use crate::compare::telltales::{Telltale, find_telltales};
use crate::error::Result;
use crate::progress::note;
use crate::store::table::{Table, row};

pub const COMMAND: Command = Command {
    name: "telltales",
    summary: "The words and phrases that give one corpus away, the most telling first.",
    parameters: &[
        Parameter::new_required("a", "A corpus; the real one, if there is one."),
        Parameter::new_required("b", "The other."),
        Parameter::with_default("top", "40", "The most terms to return."),
        Parameter::with_default(
            "false_discovery_rate",
            "0.05",
            "Only terms whose q-value is at most this.",
        ),
        Parameter::SIDE,
        PAIRED,
        Parameter::SEED,
        Parameter::with_default(
            "pseudonymize",
            "false",
            "Count the words of a corpus that contains personal data after pseudonymisation.",
        ),
        Parameter::with_default(
            "min_share",
            "0.01",
            "The least share of people who must use a term.",
        ),
    ],
    example: "CALL telltales('sample', 'sample', top => 5, false_discovery_rate => 1)",
    run: run_telltales,
};

fn run_telltales(call: &Call) -> Result<Table> {
    let names: [String; 2] = [call.get("a")?, call.get("b")?];
    let limit = call.arguments.get_in_range("false_discovery_rate", 0.0..=1.0)?;
    let mut windows = load_windows(call, ["a", "b"])?;
    match call.get("pseudonymize")? {
        true => windows.pseudonymize_texts()?,
        false => windows.match_pseudonymization()?,
    }
    let mut found = find_telltales(&windows, call.arguments.get_in_range("min_share", 0.0..=1.0)?)?;
    found.retain(|telltale| telltale.q_value <= limit);
    if found.is_empty() {
        note("No word or phrase differs significantly.");
    }
    let rows = found.into_iter().take(call.get("top")?).map(
        |Telltale { term, counts, per_thousand, log_odds, z, q_value }| {
            row![
                term,
                &names[usize::from(z > 0.0)],
                counts[0],
                counts[1],
                per_thousand[0],
                per_thousand[1],
                log_odds,
                z,
                q_value
            ]
        },
    );
    let columns = [
        "term",
        "typical_of",
        "a_count",
        "b_count",
        "a_per_1000",
        "b_per_1000",
        "log_odds",
        "z",
        "q_value",
    ];
    Ok(Table::new(&columns, rows))
}
