use rusqlite::types::Value;

use crate::command::{Call, Command, Parameter};
use crate::error::{Result, bail};
use crate::store::table::Table;

pub const COMMAND: Command = Command {
    name: "assert",
    summary: "Fails a script unless a condition is true. NULL fails too.",
    parameters: &[
        Parameter::new_required("condition", "An expression, or a query of one value."),
        Parameter::with_default("message", "'the condition does not hold'", "What the error says."),
    ],
    example: "CALL assert((SELECT count(*) > 0 FROM dialogues), 'there are no dialogues')",
    run: run_assert,
};

fn run_assert(call: &Call) -> Result<Table> {
    let message: String = call.get("message")?;
    let holds = match call.get("condition")? {
        Value::Null => bail!("assertion failed: {message} (the condition is NULL)"),
        Value::Integer(number) => number != 0,
        Value::Real(number) => number != 0.0,
        _ => call.get("condition")?,
    };
    if !holds {
        bail!("assertion failed: {message}");
    }
    Ok(Table::default())
}
