//! `combine_personas`.

use serde_json::json;

use super::shared::NAME;
use crate::command::{Call, Command, Parameter};
use crate::error::{Result, bail};
use crate::store::personas::fingerprint_personas;
use crate::store::table::Table;

pub const COMMAND: Command = Command {
    name: "combine_personas",
    summary: "Two persona sets as one. Each id gets its set's name and a slash before it.",
    parameters: &[
        NAME,
        Parameter::new_required("first", "A persona set."),
        Parameter::new_required("second", "Another."),
        Parameter::REPLACE,
    ],
    example: "CALL import_personas('cooks', (SELECT 'I am a cook.' AS text));\nCALL import_personas('pilots', (SELECT 'I am a pilot.' AS text));\nCALL combine_personas('crew', 'cooks', 'pilots')",
    run: run_combine_personas,
};

fn run_combine_personas(call: &Call) -> Result<Table> {
    let (name, first, second): (String, String, String) =
        (call.get("name")?, call.get("first")?, call.get("second")?);
    if first == second {
        bail!("give two different persona sets, not '{first}' twice");
    }
    let sources = [&*first, &*second];
    let mut personas = Vec::new();
    for set in sources {
        for mut persona in call.store.load_personas(set)? {
            let donors =
                persona.sentences.iter_mut().filter_map(|sentence| sentence.donor.as_mut());
            donors.chain([&mut persona.id]).for_each(|id| *id = format!("{set}/{id}"));
            personas.push(persona);
        }
    }
    let spec = super::shared::create_job_spec(
        call,
        &name,
        &sources,
        json!({ "personas": fingerprint_personas(&personas) }),
    )?;
    super::shared::create_persona_set(call, &spec, &sources, &personas)?;
    super::shared::summarize_set(call, &name, &[])
}
