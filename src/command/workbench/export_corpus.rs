use std::path::Path;

use crate::command::{Call, Command, Parameter};
use crate::error::{Result, bail};
use crate::export::file::Destination;
use crate::export::overwrite::{check_overwrite, fingerprint_content};
use crate::export::{chat, convokit};
use crate::store::corpus::CORPUS;
use crate::store::table::{Table, row};
use crate::{interrupt, progress};

pub const COMMAND: Command = Command {
    name: "export_corpus",
    summary: "Writes a corpus as a ConvoKit folder, or as chat messages in JSON Lines.",
    parameters: &[
        Parameter::new_required("corpus", "The corpus to write."),
        Parameter::new_required("path", "A folder for ConvoKit, or a .jsonl file for messages."),
        Parameter::new_optional("format", "'convokit' or 'messages', if the path does not say."),
        Parameter::with_default(
            "replace",
            "false",
            "Overwrite a corpus or a file that is not an unmodified export from this database.",
        ),
    ],
    example: "CALL export_corpus('sample', 'sample.jsonl')",
    run: run_export_corpus,
};

fn run_export_corpus(call: &Call) -> Result<Table> {
    let (corpus, path): (String, String) = (call.get("corpus")?, call.get("path")?);
    let ids = call.store.list_dialogue_ids(&corpus)?;
    let destination = Destination::new(call.store, &path)?;
    let as_messages = match (call.get::<Option<String>>("format")?, &*destination.get_extension()) {
        (None, "") => false,
        (None, "jsonl" | "ndjson") => true,
        (None, _) => bail!(
            "{path} is neither a folder nor a .jsonl file; name a format, or use COPY for a table of turns"
        ),
        _ => call
            .arguments
            .get_choice("format", &[("convokit", false), ("messages", true), ("chat", true)])?,
    };
    if Path::new(&path).exists() && !call.store.has_content(CORPUS, &corpus)? {
        bail!("the corpus '{corpus}' has no turns, so it does not overwrite {path}");
    }
    let (mut turns, mut tool_call_count) = (0, 0);
    let dialogues =
        progress::create_bar("Writing dialogues", ids.len()).wrap_iter(ids.iter()).map(|id| {
            interrupt::check()?;
            call.store.load_renumbered_dialogue(&corpus, id).inspect(|dialogue| {
                turns += dialogue.turns.len();
                tool_call_count += dialogue.tool_calls.len();
            })
        });
    let (replace, mut fingerprint): (bool, _) = (call.get("replace")?, None);
    let check = |new_path: &Path| {
        let fingerprint = fingerprint.insert(fingerprint_content(new_path)?);
        if replace { Ok(()) } else { check_overwrite(call.store, &corpus, &path, fingerprint) }
    };
    if as_messages {
        chat::write_dialogues(&destination, dialogues, check)?;
    } else {
        let load_times = |id: &str| call.store.load_turn_times(&corpus, id);
        convokit::write_corpus(&destination, dialogues, load_times, check)?;
        if tool_call_count > 0 {
            progress::note(format!(
                "{tool_call_count} tool calls are left out of the ConvoKit corpus; format => 'messages' writes them."
            ));
        }
    }
    fingerprint.map_or(Ok(()), |fingerprint| call.store.record_export(&fingerprint, &corpus))?;
    Ok(Table::new(&["path", "dialogues", "turns"], [row![path, ids.len(), turns]]))
}
