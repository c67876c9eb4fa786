//! `fetch`.

use std::path::PathBuf;

use super::{import_corpus, import_lexicon};
use crate::command::{Call, Command, Parameter};
use crate::error::{Error, Result};
use crate::import::catalog::{self, Dataset};
use crate::import::corpus::{CorpusBuilder, casino, persuasion};
use crate::import::lexicon::{CategoryNames, dlatk, empath};
use crate::import::read_text;
use crate::import::table::{self, Options};
use crate::progress::note;
use crate::store::corpus::Corpus;
use crate::store::table::{Table, row};

pub const COMMAND: Command = Command {
    name: "fetch",
    summary: "Downloads, verifies and imports public data; with no name, lists it with its licences.",
    parameters: &[
        Parameter::new_optional("name", "'dlatk', 'empath', 'persuasion' or 'casino'."),
        Parameter::REPLACE,
    ],
    example: "CALL fetch()",
    run: run_fetch,
};

type Import = fn(&Call, &[PathBuf]) -> Result<Table>;

const DATASETS: [(Dataset, Import); 4] = [
    (catalog::DLATK, import_dlatk),
    (catalog::EMPATH, import_empath),
    (catalog::PERSUASION, import_persuasion),
    (catalog::CASINO, import_casino),
];

fn run_fetch(call: &Call) -> Result<Table> {
    let Some(name) = call.get::<Option<String>>("name")? else {
        let rows = DATASETS.map(|(Dataset { name, holds, licence, repository, .. }, _)| {
            row![name, holds, licence, format!("https://github.com/{repository}")]
        });
        return Ok(Table::new(&["name", "holds", "licence", "source"], rows));
    };
    let found = DATASETS.into_iter().find(|(dataset, _)| dataset.name.eq_ignore_ascii_case(&name));
    let (dataset, import) = found
        .ok_or_else(|| Error::unknown("dataset", &name, DATASETS.map(|(known, _)| known.name)))?;
    let directory = tempfile::tempdir().map_err(Error::file(&std::env::temp_dir()))?;
    let files = dataset.download_files(directory.path())?;
    let table = call.store.run_in_transaction(|| import(call, &files))?;
    note(format!("{}. Licence: {}.", dataset.holds, dataset.licence));
    Ok(table)
}

fn import_dlatk(call: &Call, files: &[PathBuf]) -> Result<Table> {
    let import = |name, table| {
        import_lexicon::save_lexicon(
            call,
            name,
            dlatk::read_entries(
                &files[0],
                Some(table),
                &CategoryNames { stated: None, default: name },
            )?,
        )
    };
    let rows = [import("age_gender", "dd_emnlp14_ageGender")?, import("fb_topics", "fb2000_cp")?];
    if call.store.bind_default_topics("fb_topics")? {
        note("The feature 'topic' is now measured with fb_topics.");
    }
    Ok(Table::new(import_lexicon::COLUMNS, rows))
}

fn import_empath(call: &Call, files: &[PathBuf]) -> Result<Table> {
    let entries = empath::read_entries(&read_text(&files[0], None)?);
    Ok(Table::new(
        import_lexicon::COLUMNS,
        [import_lexicon::save_lexicon(call, "empath", entries)?],
    ))
}

fn import_persuasion(call: &Call, files: &[PathBuf]) -> Result<Table> {
    let read = |index: usize| table::read_table(&files[index], &Options::default());
    save_corpus(call, "persuasion", persuasion::read_corpus(&read(0)?, &read(1)?)?)
}

fn import_casino(call: &Call, files: &[PathBuf]) -> Result<Table> {
    let mut builder = CorpusBuilder::default();
    for file in files {
        casino::add_dialogues(&mut builder, &table::read_table(file, &Options::default())?)?;
    }
    save_corpus(call, "casino", builder)
}

fn save_corpus(call: &Call, name: &str, builder: CorpusBuilder) -> Result<Table> {
    let corpus = Corpus { name: name.to_owned(), ..Corpus::default() };
    Ok(Table::new(import_corpus::COLUMNS, [import_corpus::save_corpus(call, &corpus, builder)?]))
}
