//! `import_sample`.

use super::import_corpus::{COLUMNS, save_corpus};
use crate::command::{Call, Command, Parameter};
use crate::error::Result;
use crate::import::corpus::sample::Sample;
use crate::store::corpus::Corpus;
use crate::store::table::Table;

pub const COMMAND: Command = Command {
    name: "import_sample",
    summary: "Imports a bundled sample of short dialogues between invented people, written by a model.",
    parameters: &[
        Parameter::with_default("name", "'sample'", "The name of the corpus."),
        Parameter::REPLACE,
        Parameter::with_default(
            "sample",
            "'strangers'",
            "'strangers' has 12 open chats; 'support' has 32 chats with a shop's assistant, each with a goal.",
        ),
    ],
    example: "CALL import_sample('toy')",
    run: run_import_sample,
};

fn run_import_sample(call: &Call) -> Result<Table> {
    let samples = [("strangers", Sample::Strangers), ("support", Sample::Support)];
    let sample = call.arguments.get_choice("sample", &samples)?;
    let corpus = Corpus { name: call.get("name")?, ..Corpus::default() };
    Ok(Table::new(COLUMNS, [save_corpus(call, &corpus, sample.read_corpus()?)?]))
}
