use crate::command::{Call, Command, Parameter};
use crate::error::Result;
use crate::evaluate::runs;
use crate::store::table::Table;

pub const COMMAND: Command = Command {
    name: "compare_runs",
    summary: "Sets two versions of a bot side by side on the same users, with paired 95% intervals.",
    parameters: &[
        Parameter::new_required("baseline", "The corpus of the old version."),
        Parameter::new_required("candidate", "The corpus of the new one."),
    ],
    example: "CREATE TEMP VIEW turns AS SELECT dialogue, speaker, text FROM utterances WHERE corpus = 'sample';
CALL import_corpus('before', (SELECT * FROM turns));
CALL import_corpus('after', (SELECT * FROM turns));
CALL compare_runs('before', 'after')",
    run: run_compare_runs,
};

fn run_compare_runs(call: &Call) -> Result<Table> {
    runs::compare_runs(
        call.store,
        &call.get::<String>("baseline")?,
        &call.get::<String>("candidate")?,
    )
}
