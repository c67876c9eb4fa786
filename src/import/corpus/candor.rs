//! CANDOR (Reece et al. 2023): a directory for each conversation, with a survey in it or at the root.

use std::path::{Path, PathBuf};

use super::builder::{CorpusBuilder, TurnInput};
use super::columns::{AFFECT, AGE, ColumnMapping, DIALOGUE, GENDER, SPEAKER};
use super::participants::add_participants;
use super::times::TableTimes;
use crate::error::{Error, Result, bail};
use crate::import::table::{self, Options, Rows};
use crate::progress;

pub const TRANSCRIPTS: [&str; 3] = ["audiophile", "cliffhanger", "backbiter"];

pub fn matches_format(root: &Path) -> bool {
    list_conversations(root)
        .is_ok_and(|all| all.iter().any(|one| one.join("transcription").is_dir()))
}

fn list_conversations(root: &Path) -> Result<Vec<PathBuf>> {
    if root.join("transcription").is_dir() {
        return Ok(vec![root.canonicalize().map_err(Error::file(root))?]);
    }
    let directory = Some(root.join("raw")).filter(|raw| raw.is_dir()).unwrap_or(root.to_owned());
    let entries = directory.read_dir().map_err(Error::file(&directory))?;
    let mut paths: Vec<_> = entries
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<_, _>>()
        .map_err(Error::file(&directory))?;
    paths.retain(|path| path.is_dir());
    paths.sort();
    Ok(paths)
}

pub fn read_corpus(root: &Path, transcript: &str) -> Result<CorpusBuilder> {
    let mut builder = CorpusBuilder::default();
    let (name, shared_survey) = (format!("transcript_{transcript}.csv"), root.join("survey.tsv"));
    let directories = list_conversations(root)?;
    for directory in progress::create_bar("CANDOR", directories.len()).wrap_iter(directories.iter())
    {
        let id = directory.file_name().unwrap_or_default().to_string_lossy();
        let (path, survey) =
            (directory.join("transcription").join(&name), directory.join("survey.csv"));
        if !path.metadata().is_ok_and(|file| file.len() > 0) {
            builder.omissions.add_omission(&format!("directories with no {name}"), id);
            continue;
        }
        add_transcript(&mut builder, &id, &table::read_table(&path, &Options::default())?)?;
        if survey.is_file() {
            add_survey(&mut builder, &survey)?;
        } else if !shared_survey.is_file() {
            builder.omissions.add_omission("surveys that are missing", id);
        }
    }
    if builder.dialogues.is_empty() {
        bail!("no conversation in {} has a {name}", root.display());
    }
    if shared_survey.is_file() {
        add_survey(&mut builder, &shared_survey)?;
    }
    Ok(builder)
}

fn add_transcript(builder: &mut CorpusBuilder, id: &str, rows: &Rows) -> Result<()> {
    let (speaker, text) =
        (rows.require_column(&["speaker"])?, rows.require_column(&["utterance"])?);
    let others =
        rows.list_other_columns(&[Some(speaker), Some(text), rows.find_column(&["turn_id"])]);
    let table_times = TableTimes::from_rows(rows, text, &ColumnMapping::default(), None)?;
    for (row_index, row) in rows.iter().enumerate() {
        match row.get(speaker) {
            Some(speaker) => {
                let (meta, times) =
                    (row.build_meta(&others), table_times.get_turn_times(row_index));
                let turn = TurnInput { speaker, role: None, text: row.get_text(text), meta, times };
                builder.add_turn(id, turn, row);
            }
            None => builder.omissions.add_omission("turns with no speaker", row),
        }
    }
    Ok(())
}

fn add_survey(builder: &mut CorpusBuilder, path: &Path) -> Result<()> {
    // The survey also has a column `affect`, which the paper does not use.
    let mapping = ColumnMapping::from_pairs(&[
        (DIALOGUE, "convo_id"),
        (SPEAKER, "user_id"),
        (AGE, "age"),
        (GENDER, "sex"),
        (AFFECT, "overall_affect"),
    ]);
    add_participants(builder, &table::read_table(path, &Options::default())?, &mapping).map(drop)
}
