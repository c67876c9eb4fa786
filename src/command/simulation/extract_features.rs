use crate::command::{Call, Command, Parameter};
use crate::compare::report_missing_features;
use crate::error::Result;
use crate::scoring::extract_features;
use crate::store::table::Table;

pub const COMMAND: Command = Command {
    name: "extract_features",
    summary: "Fills `features` for whole dialogues, scoring only what is new or has changed.",
    parameters: &[Parameter::new_required("corpus", "The corpus.")],
    example: "CALL extract_features('sample')",
    run: run_extract_features,
};

fn run_extract_features(call: &Call) -> Result<Table> {
    let corpus: String = call.get("corpus")?;
    call.store.update_speaker_features_view()?;
    extract_features(call.store, &corpus, true)?;
    report_missing_features(&call.store.list_unbound_features(&corpus)?);
    call.store.summarize_features(&corpus)
}
