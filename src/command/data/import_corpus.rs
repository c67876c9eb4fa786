//! `import_corpus`.

use std::path::Path;

use foldhash::HashSet;
use rusqlite::types::Value;
use serde_json::json;

use crate::command::file_arguments::{ENCODING, SHEET, read_file_options};
use crate::command::{Call, Command, Parameter};
use crate::error::{Result, bail};
use crate::import::corpus::{self, CorpusBuilder, FIELDS, ImportRequest, candor, codes};
use crate::import::table::Options;
use crate::import::time::DATE_ORDERS;
use crate::progress::note;
use crate::store::corpus::{CORPUS, Corpus};
use crate::store::job::{JobSpec, Origin};
use crate::store::table::{Table, row};

pub const COMMAND: Command = Command {
    name: "import_corpus",
    summary: "Imports dialogues, and what a survey says about the people in them.",
    parameters: &[
        Parameter::new_required("name", "The name of the corpus."),
        Parameter::new_required(
            "path",
            "A file, a directory, a pattern such as 'calls/*.vtt' or a (SELECT ...) that holds the turns.",
        ),
        Parameter::new_optional(
            "participants",
            "A table with a row for each person, or for each person in each dialogue.",
        ),
        Parameter::new_optional(
            "dialogue",
            "The column of dialogue ids. Give two, as 'a, b', if the tables differ.",
        ),
        Parameter::new_optional("speaker", "The column of speaker ids, likewise."),
        Parameter::new_optional("text", "The column of what was said."),
        Parameter::new_optional(
            "position",
            "The column of numbers or dates that orders the turns.",
        ),
        Parameter::new_optional("role", "The column of roles."),
        Parameter::new_optional("topic", "The column of topics."),
        Parameter::new_optional(
            "source_dialogue",
            "The column that names the dialogue which each one imitates.",
        ),
        Parameter::new_optional("age", "The column of ages, in years."),
        Parameter::new_optional("gender", "The column of genders."),
        Parameter::new_optional("affect", "The column of affect, from 1 to 9."),
        Parameter::new_optional(
            "kind",
            "'human' or 'simulated'; 'human' unless there is a source or the format is Synthetic-Persona-Chat.",
        ),
        Parameter::new_optional("source", "The corpus that a simulation made elsewhere imitates."),
        Parameter::with_default(
            "recurring",
            "true",
            "False if speaker ids are labels, such as A and B, that mean other people in each dialogue.",
        ),
        Parameter::with_default(
            "transcript",
            "'audiophile'",
            "Of CANDOR: 'audiophile', 'cliffhanger' or 'backbiter'.",
        ),
        ENCODING,
        SHEET,
        Parameter::new_optional("participants_sheet", "The sheet of participants, likewise."),
        Parameter::REPLACE,
        Parameter::new_optional(
            "dialogues",
            "A table with a row for each dialogue. Its columns goal, facts and topic are read, and the others go to `dialogues.meta`.",
        ),
        Parameter::new_optional("dialogues_sheet", "The sheet of dialogues, in a workbook."),
        Parameter::new_optional(
            "contains_pii",
            "False if the text needs no pseudonymisation, as in a public corpus; by default true.",
        ),
        Parameter::new_optional(
            "start_seconds",
            "The column of the times at which turns start: seconds, 1:02:03 or dates.",
        ),
        Parameter::new_optional(
            "end_seconds",
            "The column of the times at which turns end, likewise.",
        ),
        Parameter::new_optional(
            "date_order",
            "'dmy', 'mdy' or 'ymd', for dates such as 03/04/26 that can be read in two ways.",
        ),
        Parameter::new_optional(
            "gender_codes",
            "The genders that a survey's codes stand for, as '1=female, 2=male'.",
        ),
        Parameter::with_default(
            "merge_turns",
            "false",
            "Join a speaker's consecutive turns, such as the cues of a subtitle file.",
        ),
    ],
    example: "CALL import_corpus('openings', (SELECT * FROM utterances WHERE corpus = 'sample' AND position <= 4))",
    run: run_import_corpus,
};

pub const COLUMNS: &[&str] = &["corpus", "dialogues", "speakers", "turns", "skipped"];

fn run_import_corpus(call: &Call) -> Result<Table> {
    let source: Option<String> = call.get("source")?;
    source.as_ref().map(|source| call.store.require_result(CORPUS, source)).transpose()?;
    let kind = call.get::<Option<String>>("kind")?;
    let kinds = [("human", false), ("simulated", true)];
    let simulated = kind.map(|_| call.arguments.get_choice("kind", &kinds)).transpose()?;
    let request = build_request(call)?;
    let mut builder = match call.get_path("path")? {
        Some(path) => corpus::read_path(Path::new(&path), &request)?,
        None => corpus::read_rows(&call.require_table("path", &request.options)?, &request)?,
    };
    if let Some(rows) = &request.dialogues {
        corpus::dialogues::describe_dialogues(&mut builder, rows, &request.mapping)?;
    }
    if call.get("merge_turns")? {
        builder.merge_consecutive_turns();
    }
    let simulated = simulated.unwrap_or(source.is_some() || builder.is_simulated);
    let stated_pii: Option<bool> = call.get("contains_pii")?;
    let contains_pii = stated_pii.unwrap_or(true);
    let corpus =
        Corpus { name: call.get("name")?, simulated, source, contains_pii, ..Corpus::default() };
    if let Some([a, b]) = builder.find_similar_ids() {
        note(format!(
            "The ids '{a}' and '{b}' are kept apart; if they are one, correct the file and add replace => true."
        ));
    }
    if !call.get::<bool>("recurring")? {
        builder.make_speakers_local(|_| true);
    } else if let Some(speakers) = builder.find_constant_speakers() {
        note(format!(
            "Every dialogue has the speakers {}. If these are other people each time, add recurring => false.",
            speakers.join(", ")
        ));
    }
    let summary = save_corpus(call, &corpus, builder)?;
    // The flag is no part of the recipe, so the corpus may have been there with the other value.
    stated_pii.map_or(Ok(()), |flag| call.store.set_contains_pii(&corpus.name, flag))?;
    Ok(Table::new(COLUMNS, [summary]))
}

fn build_request(call: &Call) -> Result<ImportRequest> {
    let options = read_file_options(call)?;
    let of_participants =
        Options { sheet: call.get("participants_sheet")?, is_survey: true, ..options.clone() };
    let of_dialogues =
        Options { sheet: call.get("dialogues_sheet")?, is_survey: true, ..options.clone() };
    let [date_order, gender_codes] =
        ["date_order", "gender_codes"].map(|name| call.get::<Option<String>>(name));
    let mut request = ImportRequest {
        date_order: date_order?
            .map(|_| call.arguments.get_choice("date_order", &DATE_ORDERS))
            .transpose()?,
        gender_codes: gender_codes?
            .as_deref()
            .map(codes::parse_gender_codes)
            .transpose()?
            .unwrap_or_default(),
        dialogues: call.read_table("dialogues", &of_dialogues)?,
        participants: call.read_table("participants", &of_participants)?,
        transcript: call
            .arguments
            .get_choice("transcript", &candor::TRANSCRIPTS.map(|name| (name, name)))?,
        options,
        ..ImportRequest::default()
    };
    for field in FIELDS {
        if let Some(names) = call.get(field[0])? {
            request.mapping.insert(field, names);
        }
    }
    Ok(request)
}

/// Stores a corpus, identified by its content, and returns a row of [`COLUMNS`].
pub fn save_corpus(call: &Call, corpus: &Corpus, builder: CorpusBuilder) -> Result<Vec<Value>> {
    let CorpusBuilder { dialogues, turns, cells, omissions, .. } = &builder;
    let Corpus { name, simulated, source, .. } = corpus;
    let skipped = omissions.report_counts();
    if dialogues.is_empty() && skipped > 0 {
        bail!("every turn was skipped, so the corpus '{name}' was not imported");
    }
    let recipe = json!({ "content": builder.compute_fingerprint(), "simulated": simulated, "source": source });
    let spec = JobSpec {
        kind: CORPUS,
        name,
        recipe,
        origin: Origin::Imported,
        replace: call.get("replace")?,
    };
    let write = || {
        call.store.insert_corpus(corpus)?;
        call.store.insert_imported_corpus(name, dialogues, turns, cells)
    };
    let count = turns.iter().map(Vec::len).sum();
    call.store.run_bulk_import(count, || call.store.create_result(&spec, write))?;
    let people = dialogues.iter().flat_map(|dialogue| &dialogue.participants);
    let speakers: HashSet<_> = people.map(|person| &person.speaker).collect();
    Ok(row![name, dialogues.len(), speakers.len(), count, skipped])
}
