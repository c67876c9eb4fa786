//! `audit_pii`.

use rayon::prelude::*;

use crate::command::{Call, Command, Parameter};
use crate::error::Result;
use crate::privacy::Pseudonymizer;
use crate::progress::note;
use crate::store::corpus::Dialogue;
use crate::store::table::{Table, row};

pub const COMMAND: Command = Command {
    name: "audit_pii",
    summary: "Each personal value that is found in a corpus, with its kind and the surrogate that replaces it in its dialogue.",
    parameters: &[Parameter::new_required("corpus", "The corpus.")],
    example: "CALL import_corpus('logs', (SELECT 1 AS dialogue, 'customer' AS speaker, 'Hi, I am Ada. Where is order 10293?' AS text));
CALL audit_pii('logs')",
    run: run_audit_pii,
};

fn run_audit_pii(call: &Call) -> Result<Table> {
    let corpus: String = call.get("corpus")?;
    if !call.store.load_corpus(&corpus)?.contains_pii {
        note(format!(
            "'{corpus}' has contains_pii = 0 in corpora, so these values are not replaced."
        ));
    }
    let dialogues = call.store.load_dialogues(&corpus)?;
    let pseudonymizer = Pseudonymizer::new(call.store, &corpus, &dialogues)?;
    let rows = dialogues.par_iter().flat_map_iter(|dialogue: &Dialogue| {
        let values = pseudonymizer.audit_dialogue(dialogue).into_iter();
        values.map(|[kind, value, surrogate]| row![&dialogue.id, kind, value, surrogate])
    });
    Ok(Table::new(&["dialogue", "kind", "value", "surrogate"], rows.collect::<Vec<_>>()))
}
