//! `import_personas`.

use std::path::Path;

use serde_json::json;

use super::shared::NAME;
use crate::command::file_arguments::{ENCODING, SHEET, read_file_options};
use crate::command::{Call, Command, Parameter};
use crate::error::{Result, bail};
use crate::import::{Omissions, get_extension, personas, read_text};
use crate::persona::classify::classify_sentences;
use crate::store::job::{JobSpec, Origin};
use crate::store::personas::fingerprint_personas;
use crate::store::table::Table;

pub const COMMAND: Command = Command {
    name: "import_personas",
    summary: "Imports personas from a table, a ConvAI2 file or a plain list, and sorts their sentences into the eight dimensions.",
    parameters: &[
        NAME,
        Parameter::new_required("path", "A file or a (SELECT ...)."),
        Parameter::new_optional("count", "Take only the first so many."),
        ENCODING,
        SHEET,
        Parameter::REPLACE,
    ],
    example: "CALL import_personas('pair', (SELECT 'I am a nurse. I love chess.' AS text UNION SELECT 'I live on a boat.'))",
    run: run_import_personas,
};

fn run_import_personas(call: &Call) -> Result<Table> {
    let name: String = call.get("name")?;
    let options = read_file_options(call)?;
    let mut omissions = Omissions::default();
    let mut drafts = match call.get_path("path")? {
        Some(path) if ["txt", ""].contains(&&*get_extension(Path::new(&path))) => {
            personas::from_text(&path, &read_text(Path::new(&path), options.encoding.as_deref())?)?
        }
        _ => personas::from_table(&call.require_table("path", &options)?, &mut omissions)?,
    };
    for empty in drafts.extract_if(.., |draft| draft.sentences.is_empty()) {
        omissions.add_omission("personas with no sentences", empty.persona.id);
    }
    drafts.truncate(call.get::<Option<usize>>("count")?.unwrap_or(usize::MAX));
    let skipped = omissions.report_counts();
    if drafts.is_empty() {
        bail!("the persona set '{name}' would be empty, so it was not imported");
    }
    let personas = classify_sentences(drafts);
    let recipe = json!({ "personas": fingerprint_personas(&personas) });
    let spec = JobSpec {
        origin: Origin::Imported,
        ..super::shared::create_job_spec(call, &name, &[], recipe)?
    };
    super::shared::create_persona_set(call, &spec, &[], &personas)?;
    super::shared::summarize_set(call, &name, &[("skipped", skipped as i64)])
}
