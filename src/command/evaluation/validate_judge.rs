use super::parameters::NO_RUBRIC;
use crate::command::{Call, Command, Parameter};
use crate::error::{Result, invalid};
use crate::evaluate::validation::validate_judge;
use crate::import::table::Options;
use crate::store::table::Table;

pub const COMMAND: Command = Command {
    name: "validate_judge",
    summary: "Measures how well stored scores agree with your own ratings: Spearman's correlation, and the AUC between the best-rated and worst-rated thirds, with 95% intervals.",
    parameters: &[
        Parameter::new_required("corpus", "A judged corpus."),
        Parameter::new_required("rubric", "The rubric whose scores are validated."),
        Parameter::new_required(
            "ratings",
            "A file or a (SELECT ...) with the columns dialogue and rating, on any scale on which higher is better.",
        ),
    ],
    example: "INSERT INTO judgings VALUES ('sample', 'satisfaction', 'example', 'dialogue', NULL, '');
INSERT INTO scores SELECT corpus, dialogue, NULL, 'satisfaction', 1 + rowid % 5, NULL FROM dialogues;
CALL validate_judge('sample', 'satisfaction', (SELECT dialogue, rowid % 10 AS rating FROM dialogues))",
    run: run_validate_judge,
};

fn run_validate_judge(call: &Call) -> Result<Table> {
    let rubric = call.store.load_rubrics(&[call.get("rubric")?])?.pop();
    let rubric = rubric.ok_or_else(|| invalid!("{NO_RUBRIC}"))?;
    let ratings = call.require_table("ratings", &Options::default())?;
    validate_judge(call.store, &call.get::<String>("corpus")?, &rubric.name, &ratings)
}
