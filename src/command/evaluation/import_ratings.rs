use crate::command::file_arguments::{ENCODING, SHEET, read_file_options};
use crate::command::{Call, Command, Parameter};
use crate::error::Result;
use crate::evaluate::rating;
use crate::import::table;
use crate::store::table::Table;

pub const COMMAND: Command = Command {
    name: "import_ratings",
    summary: "Reads a filled rating sheet, and returns the win rates over all raters so far.",
    parameters: &[
        Parameter::new_required("path", "The sheet, with A, B or tie under each rubric."),
        Parameter::new_optional("rater", "Who filled it. Their earlier answers are replaced. By default the path, and then none is replaced."),
        ENCODING,
        SHEET,
    ],
    example: "CALL import_corpus('other', (SELECT dialogue, speaker, upper(text) AS text FROM utterances));
CALL rating_sheet('blank.csv', 'sample', 'other');
COPY (SELECT item, 'A' AS fluency FROM rating_items) TO 'filled.csv';
CALL import_ratings('filled.csv')",
    run: run_import_ratings,
};

fn run_import_ratings(call: &Call) -> Result<Table> {
    let path: String = call.get("path")?;
    let rows = table::read_table(path.as_ref(), &read_file_options(call)?)?;
    let rater = call.get::<Option<String>>("rater")?;
    call.store
        .run_in_transaction(|| rating::import_sheet(call.store, &rows, rater.as_deref(), &path))
}
