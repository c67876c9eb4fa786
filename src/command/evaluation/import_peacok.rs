use serde_json::json;

use crate::command::{Call, Command, Parameter};
use crate::error::Result;
use crate::import::peacok;
use crate::store::job::{JobSpec, Origin};
use crate::store::personas::{PERSONA_SET, fingerprint_personas};
use crate::store::table::{Table, row};

pub const COMMAND: Command = Command {
    name: "import_peacok",
    summary: "Makes a persona set of PeaCoK's triples: a persona for each head.",
    parameters: &[
        Parameter::new_required("name", "The new set."),
        Parameter::new_required("path", "Triples of head, relation and tail, with tabs or as a JSON list."),
        Parameter::with_default("attributes", "2", "The most attributes to take of each of the four relations."),
        Parameter::REPLACE,
    ],
    example: "COPY (SELECT 'i am a singer', 'routine_habit', 'write songs') TO 'peacok.tsv' (HEADER false);
CALL import_peacok('peacok', 'peacok.tsv')",
    run: run_import_peacok,
};

fn run_import_peacok(call: &Call) -> Result<Table> {
    let (store, name) = (call.store, call.get::<String>("name")?);
    let personas =
        peacok::read_personas(call.get::<String>("path")?.as_ref(), call.get("attributes")?)?;
    let recipe = json!({ "content": fingerprint_personas(&personas) });
    let spec = JobSpec {
        kind: PERSONA_SET,
        name: &name,
        recipe,
        origin: Origin::Imported,
        replace: call.get("replace")?,
    };
    store.create_result(&spec, || {
        store.insert_persona_set(&name, &[])?;
        personas.iter().try_for_each(|persona| store.insert_persona(&name, persona))
    })?;
    Ok(Table::new(&["persona_set", "personas"], [row![name, personas.len()]]))
}
