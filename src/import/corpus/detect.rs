//! Choosing the reader for a path or a table, by its content.

use std::path::{Path, PathBuf};

use super::builder::CorpusBuilder;
use super::columns::{DIALOGUE, TEXT};
use super::request::{ImportRequest, Source};
use super::transcript::{
    cha, is_diarization_label, is_generic_label, slack, subtitles, whatsapp, whisper,
};
use super::{
    candor, casino, chat, codes, convai2, convokit, participants, persona_chat, persuasion, tables,
};
use crate::error::{Result, bail};
use crate::import::table::{self, Rows};
use crate::import::{self, get_extension, list_files, read_text};
use crate::{interrupt, progress};

/// In a directory, other files are skipped.
const TABLE_EXTENSIONS: [&str; 10] =
    ["csv", "tsv", "json", "jsonl", "ndjson", "parquet", "arrow", "xlsx", "xls", "ods"];

/// `path` is a file, a directory, or a pattern such as `directory/*.vtt`.
pub fn read_path(path: &Path, request: &ImportRequest) -> Result<CorpusBuilder> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let builder = if convokit::matches_format(path) {
        convokit::read_corpus(path, request.date_order)?
    } else if candor::matches_format(path) {
        candor::read_corpus(path, request.transcript)?
    } else if stem == "*" && !path.exists() {
        let root =
            path.parent().filter(|root| !root.as_os_str().is_empty()).unwrap_or(".".as_ref());
        let mut paths = list_files(root)?;
        paths.retain(|file| get_extension(file) == get_extension(path));
        return read_directory(root, &paths, request);
    } else if path.is_dir() {
        let paths = list_files(path)?;
        if paths.iter().any(|path| table::is_parquet(path)) {
            return read_rows(&table::read_table(path, &request.options)?, request);
        }
        return read_directory(path, &paths, request);
    } else {
        let source =
            Source { name: &path.display().to_string(), id: &stem, is_in_directory: false };
        match read_transcript(path, source, request)? {
            Some(builder) => builder,
            None => {
                return read_table(&table::read_table(path, &request.options)?, source, request);
            }
        }
    };
    check_mapping(request, [])?;
    add_participant_table(builder, request)
}

pub fn read_rows(rows: &Rows, request: &ImportRequest) -> Result<CorpusBuilder> {
    read_table(rows, Source { name: &rows.source, id: "1", is_in_directory: false }, request)
}

fn read_table(rows: &Rows, source: Source, request: &ImportRequest) -> Result<CorpusBuilder> {
    if let Some(people) = &request.participants
        && request.mapping.is_empty()
        && persuasion::matches_format(rows)
    {
        return persuasion::read_corpus(rows, people);
    }
    check_mapping(request, [rows])?;
    let builder = match read_known_layout(rows, source, request)? {
        Some(builder) => builder,
        None => tables::read_corpus(rows, source, request)?,
    };
    add_participant_table(builder, request)
}

/// `None` unless the file is in a text format that is no table.
fn read_transcript(
    path: &Path,
    source: Source,
    request: &ImportRequest,
) -> Result<Option<CorpusBuilder>> {
    let extension = get_extension(path);
    if !matches!(&*extension, "txt" | "vtt" | "srt" | "cha") {
        return Ok(None);
    }
    let text = read_text(path, request.options.encoding.as_deref())?;
    Ok(Some(match &*extension {
        "cha" => cha::read_transcript(source, &text)?,
        "vtt" | "srt" => subtitles::read_transcript(source, &text)?,
        _ if import::convai2::matches_format(&text) => convai2::read_corpus(source.name, &text)?,
        _ if subtitles::matches_format(&text) => subtitles::read_transcript(source, &text)?,
        _ if cha::matches_format(&text) => cha::read_transcript(source, &text)?,
        _ if whatsapp::matches_format(&text) => {
            whatsapp::read_transcript(source, &text, request.date_order)?
        }
        _ => return Ok(None),
    }))
}

/// `None` unless the table has the layout of a particular program or corpus.
fn read_known_layout(
    rows: &Rows,
    source: Source,
    request: &ImportRequest,
) -> Result<Option<CorpusBuilder>> {
    let mut builder = CorpusBuilder::default();
    if let Some(column) = chat::find_messages_column(rows) {
        chat::add_dialogues(&mut builder, rows, column, source, &request.mapping)?;
    } else if casino::matches_format(rows) {
        casino::add_dialogues(&mut builder, rows)?;
    } else if persona_chat::matches_format(rows) {
        persona_chat::add_dialogues(&mut builder, rows)?;
    } else if let Some(column) =
        whisper::find_segments_column(rows).filter(|_| !request.mapping.has_field(TEXT))
    {
        whisper::add_segments(&mut builder, rows, column, source)?;
    } else if slack::matches_format(rows) && request.mapping.find_column(rows, DIALOGUE).is_none() {
        builder = slack::read_messages(rows, source.id)?;
    } else {
        return Ok(None);
    }
    Ok(Some(builder))
}

/// A file's dialogue is named by its path below `root`, without the extension.
fn read_directory(
    root: &Path,
    paths: &[PathBuf],
    request: &ImportRequest,
) -> Result<CorpusBuilder> {
    if slack::is_export(paths) {
        return add_participant_table(slack::read_export(root, paths)?, request);
    }
    let mut corpus = CorpusBuilder::default();
    for path in progress::create_bar("Reading files", paths.len()).wrap_iter(paths.iter()) {
        interrupt::check()?;
        let id = path.strip_prefix(root).unwrap_or(path).with_extension("");
        let source = Source {
            name: &path.display().to_string(),
            id: &id.to_string_lossy(),
            is_in_directory: true,
        };
        match read_directory_entry(path, source, request)? {
            Some(builder) => corpus.append_corpus(builder, source.name)?,
            None => corpus.omissions.add_omission("files that hold no turns", source.name),
        }
    }
    if corpus.dialogues.is_empty() {
        bail!(
            "{} has no turns; expected transcripts, tables with a column of text, a Slack export, ConvoKit (utterances.jsonl) or CANDOR (*/transcription)",
            root.display()
        );
    }
    add_participant_table(corpus, request)
}

fn read_directory_entry(
    path: &Path,
    source: Source,
    request: &ImportRequest,
) -> Result<Option<CorpusBuilder>> {
    let mut builder = read_transcript(path, source, request)?;
    let mut is_label: fn(&str) -> bool = is_diarization_label;
    if builder.is_none() && TABLE_EXTENSIONS.contains(&&*get_extension(path)) {
        let rows = table::read_table(path, &request.options)?;
        builder = read_known_layout(&rows, source, request)?;
        if builder.is_none() && request.mapping.find_column(&rows, TEXT).is_some() {
            check_mapping(request, [&rows])?;
            (builder, is_label) =
                (Some(tables::read_corpus(&rows, source, request)?), is_generic_label);
        }
    }
    // A table of participants refers to the ids as the files have them.
    if let Some(builder) = builder
        .as_mut()
        .filter(|builder| builder.dialogues.len() == 1 && request.participants.is_none())
    {
        builder.make_speakers_local(is_label);
    }
    Ok(builder)
}

/// Fails if an argument names a column that no table has.
fn check_mapping<const N: usize>(request: &ImportRequest, turns: [&Rows; N]) -> Result<()> {
    request
        .mapping
        .check_columns(request.participants.iter().chain(&request.dialogues).chain(turns))
}

fn add_participant_table(
    mut builder: CorpusBuilder,
    request: &ImportRequest,
) -> Result<CorpusBuilder> {
    builder.check_rounded_ids()?;
    if let Some(rows) = &request.participants {
        let Some(row) = rows.iter().next() else {
            bail!("{} has a header but no rows of participants", rows.source)
        };
        if !participants::add_participants(&mut builder, rows, &request.mapping)?
            && let Some(first) = builder.dialogues.first()
        {
            return Err(row.create_error(format!(
                "neither this person nor any other in the table has a turn; the turns have ids such as speaker '{}' in dialogue '{}'",
                first.participants[0].speaker, first.id
            )));
        }
    }
    codes::resolve_codes(&mut builder, &request.gender_codes);
    Ok(builder)
}
