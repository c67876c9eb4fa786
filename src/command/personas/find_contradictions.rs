//! `find_contradictions`.

use crate::command::{Call, Command, Parameter};
use crate::error::Result;
use crate::persona::contradiction::{Contradiction, find_contradictions};
use crate::persona::nli::NliModel;
use crate::store::table::{Table, row};

pub const COMMAND: Command = Command {
    name: "find_contradictions",
    summary: "Lists each sentence that contradicts its persona's profile or an earlier sentence.",
    parameters: &[
        Parameter::new_required("personas", "A persona set."),
        Parameter::new_optional(
            "nli_model",
            "A RoBERTa inference model, such as 'local:cross-encoder/nli-MiniLM2-L6-H768'. It finds more, with many false alarms.",
        ),
    ],
    example: "CALL import_personas('eaters', (SELECT 'I am a vegan. I love steak.' AS text));\nCALL find_contradictions('eaters')",
    run: run_find_contradictions,
};

fn run_find_contradictions(call: &Call) -> Result<Table> {
    let personas = call.store.load_personas(&call.get::<String>("personas")?)?;
    let model = super::shared::get_nli_model_name(call, None)?;
    let model = model.map(|name| NliModel::from_name(&name)).transpose()?;
    let checked: Vec<_> = personas.iter().map(|persona| (persona, 0)).collect();
    let mut rows = Vec::new();
    for (persona, contradictions) in
        personas.iter().zip(find_contradictions(&checked, model.as_ref())?)
    {
        for Contradiction { sentence_index, other_text, kind } in contradictions {
            rows.push(row![&persona.id, kind, &persona.sentences[sentence_index].text, other_text]);
        }
    }
    Ok(Table::new(&["persona", "kind", "text", "contradicts"], rows))
}
