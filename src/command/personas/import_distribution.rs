//! `import_distribution`.

use crate::command::file_arguments::{ENCODING, SHEET, read_file_options};
use crate::command::{Call, Command, Parameter};
use crate::error::{Result, bail};
use crate::persona::distribution::Distribution;
use crate::store::table::{Table, row};

pub const COMMAND: Command = Command {
    name: "import_distribution",
    summary: "Stores a population of your own in `distributions`.",
    parameters: &[
        Parameter::new_required("name", "The name of the distribution."),
        Parameter::new_required(
            "source",
            "A file, a (SELECT ...), a corpus with a survey, or a distribution to copy.",
        ),
        ENCODING,
        SHEET,
        Parameter::REPLACE,
    ],
    example: "CALL import_distribution('callers', 'sample')",
    run: run_import_distribution,
};

fn run_import_distribution(call: &Call) -> Result<Table> {
    let name: String = call.get("name")?;
    let options = read_file_options(call)?;
    let shares = super::shared::read_shares(call, "source", &options)?;
    let attributes = Distribution::new(&shares)?.list_attribute_names().join(", ");
    let stored = call.store.load_shares(&name)?;
    if !stored.is_empty() && stored != shares && !call.get::<bool>("replace")? {
        bail!(
            "the distribution '{name}' exists with other rows; choose another name, or add replace => true"
        );
    }
    call.store.save_shares(&name, &shares)?;
    Ok(Table::new(&["distribution", "attributes", "rows"], [row![name, attributes, shares.len()]]))
}
