use rusqlite::types::Value;

use super::parameters::{DRY_RUN, TOKEN_BUDGET};
use crate::client::preview_requests;
use crate::command::{Call, Command, Parameter};
use crate::error::{Result, bail};
use crate::evaluate::llm;
use crate::model::DEFAULT_SPEAKER;
use crate::store::table::{Table, row};

pub const COMMAND: Command = Command {
    name: "llm_batch",
    summary: "Does what llm() does for every row of a query, concurrently, and adds the columns reply, cut_off and error.",
    parameters: &[
        Parameter::new_required("query", "A (SELECT ...) with one column, or one named prompt."),
        Parameter::new_model(DEFAULT_SPEAKER),
        Parameter::new_optional("max_tokens", "The longest reply; by default 512, as for llm()."),
        Parameter::CONCURRENCY,
        TOKEN_BUDGET,
        DRY_RUN,
    ],
    example: "CALL llm_batch((SELECT dialogue, 'Name the mood of: ' || text AS prompt FROM utterances LIMIT 3), dry_run => true)",
    run: run_llm_batch,
};

fn run_llm_batch(call: &Call) -> Result<Table> {
    let Some(query) = call.arguments.get_rows("query")? else {
        bail!("the argument 'query' must be a query in parentheses: (SELECT ... AS prompt)");
    };
    let Some(column) = query.position("prompt").or((query.columns.len() == 1).then_some(0)) else {
        bail!("the query has several columns; name one of them prompt");
    };
    let max_tokens = match call.get::<Option<usize>>("max_tokens")? {
        Some(_) => call.arguments.get_in_range("max_tokens", 1..=1_000_000)?,
        None => llm::DEFAULT_MAX_TOKENS,
    };
    let mut prompts = Vec::new();
    for (index, row) in query.rows.iter().enumerate() {
        match &row[column] {
            Value::Text(prompt) => prompts.push((index, prompt)),
            Value::Null => {}
            _ => bail!("the prompt in row {} is not text", index + 1),
        }
    }
    let request = |index: usize| llm::build_request(prompts[index].1, max_tokens);
    if call.get("dry_run")? {
        return Ok(preview_requests(prompts.len(), request));
    }
    let outcomes =
        call.create_model_client()?.complete_all_requests("Asking", prompts.len(), request)?;
    let mut table = query.clone();
    table.columns.extend(Table::new(&["reply", "cut_off", "error"], []).columns);
    for ((index, _), outcome) in prompts.iter().zip(outcomes) {
        table.rows[*index].extend(match outcome {
            Ok(reply) => row![reply.text, reply.cut_off, Value::Null],
            Err(failure) => row![Value::Null, Value::Null, failure.to_string()],
        });
    }
    table.rows.iter_mut().for_each(|row| row.resize(table.columns.len(), Value::Null));
    Ok(table)
}
