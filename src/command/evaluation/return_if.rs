use crate::command::{Call, Command, Parameter};
use crate::error::{Result, bail};
use crate::store::table::Table;

pub const COMMAND: Command = Command {
    name: "return_if",
    summary: "Ends a stored command early if a condition is true, with the rows of its latest CALL as the result.",
    parameters: &[Parameter::new_required(
        "condition",
        "An expression, or a query of one value. NULL is false.",
    )],
    example: "CREATE COMMAND rate(dry_run DEFAULT false) AS $$
CALL judge('sample', dry_run => :dry_run);
CALL return_if(:dry_run);
CALL scores_by_group('sample');
$$;
CALL rate(dry_run => true)",
    run: run_return_if,
};

fn run_return_if(call: &Call) -> Result<Table> {
    if call.get::<Option<bool>>("condition")? == Some(true) && !call.database.request_return() {
        bail!("return_if can only end a stored command; use .exit in a script file");
    }
    Ok(Table::default())
}
