//! The SQL expressions of features: evaluating one, and fingerprinting what it reads.

use std::collections::BTreeSet;

use rusqlite::types::ValueRef;
use rusqlite::{PrepFlags, Statement};
use sha2::{Digest, Sha256};

use super::access::trace_accesses;
use super::job::compute_fingerprint;
use super::{Store, quote_identifier};
use crate::error::{Result, bail};

/// The start of the names of the functions that read the database, with a query of the versions of
/// all that they can read. Fitting default topics outdates only the expressions that name them.
const FUNCTION_INPUTS: [(&str, &str); 4] = [
    ("lexicon_", "SELECT name, version FROM main.lexica WHERE topics_of IS NULL ORDER BY name"),
    ("bm25_", "SELECT * FROM main.collection_versions"),
    ("topic_terms", "SELECT * FROM main.collection_versions"),
    ("topic_terms", "SELECT * FROM main.feature_bindings"),
];

impl Store {
    fn prepare_expression(&self, prefix: &str, expression: &str) -> Result<Statement<'_>> {
        // The expression may come from an untrusted file: FROM_DDL bars DIRECTONLY functions.
        let sql = format!("{prefix}SELECT (\n{expression}\n) FROM (SELECT ?1 AS text)");
        Ok(self.connection.prepare_with_flags(&sql, PrepFlags::SQLITE_PREPARE_FROM_DDL)?)
    }

    /// Fails unless `expression` can be evaluated.
    pub fn validate_expression(&self, expression: &str) -> Result<()> {
        self.list_expression_relations(expression).map(drop)
    }

    pub fn evaluate_expression(
        &self,
        expression: &str,
        texts: &[&str],
    ) -> Result<Vec<Option<f64>>> {
        let mut statement = self.prepare_expression("", expression)?;
        let values = texts.iter().map(|text| match statement.query_row([text], |row| row.get(0)) {
            Err(rusqlite::Error::InvalidColumnType(.., actual_type)) => {
                bail!("its expression gave {actual_type}, not a number")
            }
            value => Ok(value?),
        });
        self.run_in_deferred_transaction(|| values.collect())
    }

    /// A hash of all that `expression` reads besides `text`; empty if that is nothing.
    pub fn fingerprint_expression_inputs(&self, expression: &str) -> Result<String> {
        let (mut parts, mut all_sql) = (Vec::new(), expression.to_lowercase());
        for name in self.list_expression_relations(expression)? {
            let sql = "SELECT schema, type = 'view' FROM pragma_table_list(?)";
            for (schema, is_view) in
                self.query_rows(sql, [&name], |row| <(String, bool)>::try_from(row))?
            {
                let schema = quote_identifier(&schema);
                let sql = format!("SELECT sql FROM {schema}.sqlite_schema WHERE name = ?");
                let definition = self.query_column::<String>(&sql, [&name])?.concat();
                if is_view {
                    all_sql += &definition.to_lowercase();
                } else {
                    parts.push(self.fingerprint_rows(&format!(
                        "SELECT * FROM {schema}.{}",
                        quote_identifier(&name)
                    ))?);
                }
                parts.push(definition);
            }
        }
        for (_, sql) in FUNCTION_INPUTS.iter().filter(|(prefix, _)| all_sql.contains(prefix)) {
            parts.push(self.fingerprint_rows(sql)?);
        }
        Ok(if parts.is_empty() { String::new() } else { compute_fingerprint(parts) })
    }

    /// The names of the tables and views that `expression` reads.
    fn list_expression_relations(&self, expression: &str) -> Result<BTreeSet<String>> {
        let (program, accesses) =
            trace_accesses(|| self.prepare_expression("EXPLAIN ", expression));
        let mut names = accesses.names;
        if names.contains("feature_values") {
            bail!("an expression cannot read features; copy the values that it needs to a table");
        }
        // The authorizer misses a table that is read only through USING; the program opens it.
        let mut program = program?;
        let mut instructions = program.raw_query();
        while let Some(instruction) = instructions.next()? {
            if matches!(&*instruction.get::<_, String>("opcode")?, "OpenRead" | "ReopenIdx") {
                let schema = self.connection.db_name(instruction.get::<_, u32>("p3")? as usize)?;
                let sql = format!(
                    "SELECT tbl_name FROM {}.sqlite_schema WHERE rootpage = ?",
                    quote_identifier(&schema)
                );
                names.extend(self.query_column(&sql, [instruction.get::<_, i64>("p2")?])?);
            }
        }
        Ok(names)
    }

    fn fingerprint_rows(&self, sql: &str) -> Result<String> {
        let mut digest = Sha256::new();
        let mut add_value = |type_tag: u8, bytes: &[u8]| {
            digest.update([type_tag]);
            digest.update((bytes.len() as u32).to_le_bytes());
            digest.update(bytes);
        };
        self.for_each_row(sql, [], |row| {
            for index in 0..row.as_ref().column_count() {
                match row.get_ref(index)? {
                    ValueRef::Null => add_value(0, &[]),
                    ValueRef::Integer(number) => add_value(1, &number.to_le_bytes()),
                    ValueRef::Real(number) => add_value(2, &number.to_le_bytes()),
                    ValueRef::Text(bytes) => add_value(3, bytes),
                    ValueRef::Blob(bytes) => add_value(4, bytes),
                }
            }
            Ok(())
        })?;
        Ok(hex::encode(digest.finalize()))
    }
}
