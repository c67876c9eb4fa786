//! The tools of a set: validating their definitions, and running a call.

use std::sync::Arc;

use boon::{Compiler, SchemaIndex, Schemas, SchemeUrlLoader, ValidationError};
use rand_chacha::ChaCha8Rng;
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::Value as SqlValue;
use rusqlite::{Batch, Connection};
use serde_json::{Map, Value, json};

use super::database::{Patch, ToolDatabase};
use super::sandbox::convert_row;
use crate::error::{Error, Result, bail, invalid};
use crate::model::RequestedCall;
use crate::stats;
use crate::store::job::compute_fingerprint;
use crate::store::tools::ToolDefinition;
use crate::text::sql::{TokenKind, tokenize_sql};

const MAX_NAME_LENGTH: usize = 64;
const MAX_RESULT_BYTES: usize = 64 << 10;
const STATEMENT_KEYWORDS: [&str; 7] =
    ["SELECT", "VALUES", "WITH", "INSERT", "REPLACE", "UPDATE", "DELETE"];

pub struct ToolSet {
    tools: Vec<Tool>,
    schemas: Schemas,
    /// OpenAI's array `tools`.
    pub definitions: Arc<Value>,
    pub fingerprint: String,
}

pub struct Tool {
    name: String,
    sql: String,
    /// The `properties` of its JSON Schema.
    pub properties: Map<String, Value>,
    schema_index: SchemaIndex,
    is_read_only: bool,
}

impl ToolSet {
    /// Fails if a tool could not run on `database`.
    pub fn new(rows: &[ToolDefinition], database: &mut ToolDatabase) -> Result<Self> {
        let (mut schemas, mut tools, mut definitions) = (Schemas::new(), Vec::new(), Vec::new());
        for row in rows {
            let (tool, parameters) = compile_tool(row, &mut schemas, database)
                .map_err(|error| invalid!("tool '{}': {error}", row.name))?;
            let function =
                json!({"name": row.name, "description": row.description, "parameters": parameters});
            definitions.push(json!({"type": "function", "function": function}));
            tools.push(tool);
        }
        let definitions = Value::from(definitions);
        let texts = tools.iter().map(|tool| tool.sql.clone()).chain([definitions.to_string()]);
        Ok(Self {
            fingerprint: compute_fingerprint(texts),
            tools,
            schemas,
            definitions: definitions.into(),
        })
    }

    pub fn find_tool(&self, name: &str) -> Result<&Tool> {
        let names = self.tools.iter().map(|tool| &tool.name);
        (self.tools.iter().find(|tool| tool.name == name))
            .ok_or_else(|| Error::unknown("tool", name, names))
    }

    /// The JSON result for the bot, which is `{"error": ...}` if the call fails, and the new state
    /// if the call has changed it.
    pub fn run_call(
        &self,
        call: &RequestedCall,
        database: &mut ToolDatabase,
        patch: &[u8],
        rng: ChaCha8Rng,
    ) -> Result<(String, Option<Patch>)> {
        let result = self.find_tool(&call.name).and_then(|tool| {
            let arguments = self.parse_arguments(tool, call.arguments.as_deref())?;
            let execute = |connection: &Connection| tool.execute_statements(connection, &arguments);
            match tool.is_read_only {
                true => {
                    database.query_with_patch(patch, rng, None, execute).map(|rows| (rows, None))
                }
                false => database
                    .update_with_patch(patch, rng, execute)
                    .map(|(rows, new)| (rows, Some(new))),
            }
        });
        match result {
            Err(Error::Interrupted) => Err(Error::Interrupted),
            Err(error) => Ok((json!({ "error": error.to_string() }).to_string(), None)),
            success => success,
        }
    }

    fn parse_arguments(&self, tool: &Tool, text: Option<&str>) -> Result<Value> {
        let arguments: Value =
            serde_json::from_str(text.filter(|t| !t.trim().is_empty()).unwrap_or("{}"))
                .map_err(|error| invalid!("the arguments are not valid JSON: {error}"))?;
        if !arguments.is_object() {
            bail!("the arguments must be a JSON object");
        }
        if let Err(error) = self.schemas.validate(&arguments, tool.schema_index) {
            bail!("invalid arguments: {}", list_violations(&error).join("; "));
        }
        Ok(arguments)
    }
}

fn list_violations(error: &ValidationError) -> Vec<String> {
    match error.instance_location.to_string() {
        _ if !error.causes.is_empty() => error.causes.iter().flat_map(list_violations).collect(),
        location if location.is_empty() => vec![error.kind.to_string()],
        location => vec![format!("at {location}: {}", error.kind)],
    }
}

/// The tool and its JSON Schema.
fn compile_tool(
    row: &ToolDefinition,
    schemas: &mut Schemas,
    database: &mut ToolDatabase,
) -> Result<(Tool, Value)> {
    let ToolDefinition { name, sql, .. } = row.clone();
    let is_name_character = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    if !(1..=MAX_NAME_LENGTH).contains(&name.len()) || !name.chars().all(is_name_character) {
        bail!("a name must have 1 to {MAX_NAME_LENGTH} of the characters A-Z, a-z, 0-9, _ and -");
    }
    let parameters: Value = serde_json::from_str(&row.parameters)
        .map_err(|error| invalid!("'parameters' is not valid JSON: {error}"))?;
    let (mut compiler, location) = (Compiler::new(), format!("tool:///{name}"));
    // With no loader, `$ref` cannot read a file.
    compiler.use_loader(Box::new(SchemeUrlLoader::new()));
    let to_error = |error| invalid!("'parameters' is not a valid JSON Schema: {error:#}");
    compiler.add_resource(&location, parameters.clone()).map_err(to_error)?;
    let schema_index = compiler.compile(&location, schemas).map_err(to_error)?;
    let properties = parameters["properties"].as_object().cloned().unwrap_or_default();
    let is_read_only = database.query_with_patch(&[], stats::create_rng(0, ""), None, |connection| {
        let statements: Vec<_> = Batch::new(connection, &sql).collect()?;
        if statements.is_empty() {
            bail!("'sql' has no statement");
        }
        check_statement_kinds(&sql)?;
        for statement in &statements {
            for index in 1..=statement.parameter_count() {
                let parameter = statement.parameter_name(index).unwrap_or("?");
                if !properties.contains_key(&parameter[1..]) {
                    bail!(
                        "'sql' uses {parameter}, which is not among the properties of 'parameters'"
                    );
                }
            }
        }
        Ok(statements.iter().all(|statement| statement.readonly()))
    })?;
    Ok((Tool { name, sql, properties, schema_index, is_read_only }, parameters))
}

/// SQLite compiles some statements, such as `VACUUM`, without calling the authorizer.
fn check_statement_kinds(sql: &str) -> Result<()> {
    let tokens: Vec<_> =
        tokenize_sql(sql).filter(|token| token.kind != TokenKind::Unclosed).collect();
    let mut keywords =
        tokens.split(|token| token.matches_text(";")).filter_map(|tokens| tokens.first());
    match keywords.find(|keyword| !keyword.matches_any(&STATEMENT_KEYWORDS)) {
        Some(keyword) => {
            bail!("only SELECT, INSERT, UPDATE and DELETE are allowed, not {}", keyword.text)
        }
        None => Ok(()),
    }
}

impl Tool {
    /// The rows of the last statement that has columns, or else the number of changed rows.
    fn execute_statements(&self, connection: &Connection, arguments: &Value) -> Result<String> {
        let (mut batch, mut result, mut change_count) =
            (Batch::new(connection, &self.sql), None, 0);
        while let Some(mut statement) = batch.next()? {
            for index in 1..=statement.parameter_count() {
                let name = &statement.parameter_name(index).unwrap_or("?")[1..];
                let value =
                    arguments.get(name).or_else(|| self.properties.get(name)?.get("default"));
                statement.raw_bind_parameter(index, value.map(convert_argument))?;
            }
            let (has_columns, mut rows) = (statement.column_count() > 0, statement.raw_query());
            let (mut texts, mut byte_count) = (Vec::new(), 0);
            while let Some(row) = rows.next()? {
                let text = convert_row(row)?.to_string();
                byte_count += text.len() + 1;
                if byte_count > MAX_RESULT_BYTES {
                    bail!("the result exceeded the limit of {} KiB", MAX_RESULT_BYTES >> 10);
                }
                texts.push(text);
            }
            match has_columns {
                true => result = Some(format!("[{}]", texts.join(","))),
                false => change_count += connection.changes(),
            }
        }
        Ok(result.unwrap_or_else(|| json!({ "changes": change_count }).to_string()))
    }
}

/// An array or an object is bound as JSON text.
fn convert_argument(value: &Value) -> SqlValue {
    match value {
        Value::Null => SqlValue::Null,
        Value::Bool(value) => (*value).into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Into::into),
        Value::String(text) => text.clone().into(),
        other => other.to_string().into(),
    }
}
