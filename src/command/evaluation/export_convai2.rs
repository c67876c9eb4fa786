use std::fs::canonicalize;

use super::parameters::{DIALOGUES, PERSONAS, load_episodes};
use crate::command::{Call, Command, Parameter};
use crate::error::{Result, bail};
use crate::export::convai2;
use crate::export::file::Destination;
use crate::store::table::{Table, row};

pub const COMMAND: Command = Command {
    name: "export_convai2",
    summary: "Copies a ConvAI2 file with a set's personas in place of its own, for training a model such as P2Bot.",
    parameters: &[
        Parameter::new_required("path", "The file to write."),
        Parameter::new_required("source", "The ConvAI2 file to read."),
        PERSONAS,
        DIALOGUES,
        Parameter::SEED,
    ],
    example: "COPY (SELECT '1 hi !', 'hello , how are you ?') TO 'train.txt' (FORMAT tsv, HEADER false);
INSERT INTO persona_sets (name) VALUES ('mine');
INSERT INTO persona_profiles (persona_set, persona) VALUES ('mine', '1');
INSERT INTO persona_sentences (persona_set, persona, dimension, text) VALUES ('mine', '1', 'hobbies', 'I sail.');
CALL export_convai2('train_mine.txt', 'train.txt', personas => 'mine')",
    run: run_export_convai2,
};

fn run_export_convai2(call: &Call) -> Result<Table> {
    let (path, source): (String, String) = (call.get("path")?, call.get("source")?);
    let episodes = load_episodes(call, "source")?;
    if canonicalize(&path).ok() == canonicalize(&source).ok() {
        bail!("{path} is the source; choose another name");
    }
    Destination::new(call.store, &path)?.write_text(&convai2::format_episodes(&episodes))?;
    Ok(Table::new(&["path", "dialogues"], [row![path, episodes.len()]]))
}
