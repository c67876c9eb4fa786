//! Running statements.

use std::cell::Cell;
use std::path::Path;

use arrow_array::RecordBatchReader;
use rusqlite::types::Value;

use super::arguments::{Argument, Arguments, Fallback, Parameters};
use super::call::{Call, ScriptRunner};
use super::registered::RegisteredTables;
use super::split::split_statements;
use super::statement::{Definition, Statement, parse_statement};
use super::{copy_from, copy_to, script};
use crate::error::{Error, Result, bail};
use crate::export::arrow;
use crate::import::table::ArrowTable;
use crate::scoring::on_demand::run_with_features;
use crate::store::runs::{Run, RunLog};
use crate::store::table::{Sink, Table, stream_rows};
use crate::store::{self, Store, UnlockedFile};
use crate::text::sql::{TokenKind, tokenize_sql};
use crate::{function, interrupt, progress};

/// How deeply stored commands may call each other.
const MAX_DEPTH: usize = 32;
/// SQLite's limit for a table.
const MAX_COLUMNS: usize = 2000;

/// An open colloq database. It can move to another thread; to share one, open the file in each.
pub struct Database {
    pub(crate) store: Store,
    registered_tables: RegisteredTables,
    unlocked: Option<UnlockedFile>,
    run_log: RunLog,
    depth: Cell<usize>,
    /// Set by `return_if`, to end the innermost stored command.
    is_returning: Cell<bool>,
}

impl Drop for Database {
    fn drop(&mut self) {
        self.run_log.close_log(&self.store);
    }
}

impl Database {
    /// Opens a database, creating it if need be. Fails, and changes nothing, if the file belongs to
    /// another program or to a newer colloq.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(path.as_ref(), false)
    }

    /// Opens an existing database so that nothing can change it.
    pub fn open_read_only(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(path.as_ref(), true)
    }

    /// A new database that lasts as long as the value.
    pub fn open_in_memory() -> Result<Self> {
        Self::open(":memory:")
    }

    fn new(path: &Path, read_only: bool) -> Result<Self> {
        let (mut store, unlocked) = store::open_store(path, read_only)?;
        function::register_functions(&store.connection, &store.cache)?;
        function::register_sums(&store.connection)?;
        store::access::install_authorizer(&mut store.connection)?;
        let (registered_tables, run_log, depth, is_returning) = Default::default();
        Ok(Self { store, registered_tables, unlocked, run_log, depth, is_returning })
    }

    /// Runs a script and returns its last result, which has no columns if no statement gave one.
    pub fn query(&self, script: &str) -> Result<Table> {
        let mut table = Table::default();
        self.execute(script, &Parameters::new(), &mut table)?;
        Ok(table)
    }

    /// Runs a script and streams each result to `sink`. Stops at the first error; what the
    /// statements before it did is kept. A parameter with no value is an error.
    ///
    /// ```
    /// use colloq::{Database, Parameters, Table, Value};
    ///
    /// let parameters = Parameters::from([("text".into(), Value::Text("It's fine".into()))]);
    /// let mut table = Table::default();
    /// Database::open_in_memory()?.execute("SELECT word_count(:text)", &parameters, &mut table)?;
    /// assert_eq!(table.rows, [[Value::Integer(2)]]);
    /// # Ok::<(), colloq::Error>(())
    /// ```
    pub fn execute(
        &self,
        script: &str,
        parameters: &Parameters,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let result = split_statements(script)
            .try_for_each(|source| self.run_statement(source.text, parameters, sink));
        self.store.checkpoint_wal();
        result
    }

    /// Gives a note if a transaction is open. Call it before dropping the database, which rolls that back.
    pub fn warn_of_open_transaction(&self) {
        if !self.store.connection.is_autocommit() {
            progress::note("A transaction was still open, and is rolled back.");
        }
    }

    /// Makes `batches` a read-only temporary table, in place of any that was registered as `name`. Their
    /// buffers are shared, not copied. Fails if another table or view has that name.
    pub fn register_table(&self, name: &str, batches: impl RecordBatchReader) -> Result<()> {
        self.registered_tables.register_table(
            &self.store,
            name,
            ArrowTable::from_reader(name, batches)?,
        )
    }

    /// Runs one query or `CALL`, and returns its rows as Arrow batches, with the types that
    /// `COPY ... TO` gives them. The rows wait in a temporary file, so memory holds one batch at a
    /// time. With no rows there is a schema and no batch.
    ///
    /// ```
    /// let database = colloq::Database::open_in_memory()?;
    /// let batches = database.query_arrow("VALUES (NULL), (1), (2.5)", &Default::default())?;
    /// assert_eq!(batches.schema().field(0).data_type().to_string(), "Float64");
    /// assert_eq!(batches.map(|batch| batch.unwrap().num_rows()).sum::<usize>(), 3);
    /// # Ok::<(), colloq::Error>(())
    /// ```
    pub fn query_arrow(
        &self,
        sql: &str,
        parameters: &Parameters,
    ) -> Result<Box<dyn RecordBatchReader + Send>> {
        arrow::collect_batches(|sink| self.send_single_result(sql, parameters, sink))
    }

    /// Gives `sink` exactly one result.
    fn send_single_result(
        &self,
        sql: &str,
        parameters: &Parameters,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let mut sources = split_statements(sql);
        let (Some(source), None) = (sources.next(), sources.next()) else {
            bail!("expected one query or CALL")
        };
        match parse_statement(source.text)? {
            Statement::Call { name, .. } => {
                let mut table = Table::default();
                self.run_statement(source.text, parameters, &mut table)?;
                if table.columns.is_empty() {
                    bail!("{name} returns no rows to export");
                }
                table.send(sink)
            }
            Statement::Sqlite(sql) if !self.store.has_no_result(sql) => {
                self.run_sqlite_statement(sql, parameters, sink)
            }
            _ => bail!("the statement returns no rows to export"),
        }
    }

    /// Runs one statement.
    pub(crate) fn run_statement(
        &self,
        sql: &str,
        parameters: &Parameters,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        interrupt::check()?;
        let unchanged = || self.unlocked.as_ref().map_or(Ok(()), UnlockedFile::check_unmodified);
        unchanged()?;
        let result = self.dispatch_statement(sql, parameters, sink);
        // A failure leaves the entries in the log, whose closing reports them.
        let _ = self.run_log.flush_entries(&self.store);
        let erased = self.store.erase_deleted_text();
        unchanged().and(result).and(erased)
    }

    fn dispatch_statement(
        &self,
        sql: &str,
        parameters: &Parameters,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let evaluate_path = |expression| -> Result<String> {
            self.evaluate_argument(expression, parameters)?.convert_value("the file")
        };
        match parse_statement(sql)? {
            Statement::Sqlite(sql) => self.run_sqlite_statement(sql, parameters, sink),
            Statement::Call { name, arguments } => {
                self.call_command(&name, &arguments, parameters, sink)
            }
            Statement::CopyTo(copy) => {
                copy_to::run_copy_to(&self.store, &copy, &evaluate_path(copy.path)?, |sql, sink| {
                    self.send_single_result(sql, parameters, sink)
                })
            }
            Statement::CopyFrom(copy) => {
                copy_from::run_copy_from(&self.store, &copy, &evaluate_path(copy.path)?)
            }
            Statement::CreateCommand { script: Definition { name, .. }, replace } => {
                if script::list_built_in_names().any(|built_in| built_in == name) {
                    bail!("'{name}' is a built-in command; choose another name");
                }
                self.store.save_command(&name, sql, replace)
            }
            Statement::DropCommand { name, if_exists } => self.store.drop_command(&name, if_exists),
        }
    }

    /// Runs one statement of SQLite's own, computing the features that it reads if need be.
    fn run_sqlite_statement(
        &self,
        sql: &str,
        parameters: &Parameters,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        run_with_features(&self.store, sql, |statement| {
            let mut bound_values = foldhash::HashMap::default();
            for index in 1..=statement.parameter_count() {
                let name = statement.parameter_name(index).unwrap_or("?");
                let Some(value) = parameters.get(&name[1..]) else {
                    bail!(
                        "the parameter {name} has no value; give it one with -p, .parameter set or, in Python, a keyword argument"
                    );
                };
                bound_values.insert(name.to_owned(), value.clone());
                statement.raw_bind_parameter(index, value)?;
            }
            function::run_with_lookahead(&self.store, sql, bound_values, || {
                stream_rows(statement, sink)
            })
        })
    }

    /// The value of an SQL expression, or the rows of a `(SELECT ...)`. A lone `"name"` is text, as
    /// there is no column for it to name.
    fn evaluate_argument(&self, expression: &str, parameters: &Parameters) -> Result<Argument> {
        let mut tokens = tokenize_sql(expression);
        if let (Some(token), None) = (tokens.next(), tokens.next())
            && token.kind == TokenKind::QuotedIdentifier
            && token.text.starts_with('"')
        {
            return Ok(Argument::Value(Value::Text(token.unquote_text().into_owned())));
        }
        let mut table = Table::default();
        if let Some(query) = find_parenthesised_query(expression) {
            if let Some(batches) = self.registered_tables.find_selected_table(&self.store, query)?
                && batches.count_rows() > 1
            {
                return Ok(Argument::Registered(query.to_owned(), batches, Default::default()));
            }
            self.run_sqlite_statement(query, parameters, &mut table)?;
            return Ok(Argument::Rows(query.to_owned(), table));
        }
        self.run_sqlite_statement(&format!("SELECT ({expression})"), parameters, &mut table)?;
        Ok(Argument::Value(table.rows.into_iter().flatten().next().unwrap_or(Value::Null)))
    }

    fn call_command(
        &self,
        name: &str,
        given: &[(Option<String>, &str)],
        parameters: &Parameters,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let evaluate = |expression: &str| self.evaluate_argument(expression, parameters);
        if let Some(command) = super::registry::list_commands().find(|command| command.name == name)
        {
            let declared: Vec<_> =
                command.parameters.iter().map(|p| (p.name, p.fallback)).collect();
            let arguments = Arguments::bind_arguments(name, &declared, given, evaluate)?;
            let keeps_last_result = &Cell::new(false);
            let table = self.run_logged_command(name, arguments, |arguments, run| {
                let (store, deferred_error) = (&self.store, Cell::default());
                let call = Call {
                    database: self,
                    registered_tables: &self.registered_tables,
                    store,
                    arguments,
                    run,
                    deferred_error,
                    keeps_last_result,
                };
                let table = self.store.run_without_sync(|| (command.run)(&call))?;
                let Some(error) = call.deferred_error.take() else { return Ok(table) };
                // The error decides the exit code even if the rows cannot be written.
                let _ = self.send_result(&table, sink);
                Err(error)
            })?;
            return if keeps_last_result.get() {
                table.send(sink)
            } else {
                self.send_result(&table, sink)
            };
        }
        let Some(script) = script::find_script(&self.store, name)? else {
            let stored = self.store.list_stored_commands()?;
            return Err(Error::unknown(
                "command",
                name,
                script::list_built_in_names().map(String::from).chain(stored),
            ));
        };
        let declared: Vec<_> = (script.parameters.iter())
            .map(|(name, default)| {
                (name.as_str(), default.as_deref().map_or(Fallback::Required, Fallback::Sql))
            })
            .collect();
        let arguments = Arguments::bind_arguments(name, &declared, given, evaluate)?;
        if self.depth.get() == MAX_DEPTH {
            bail!("stored commands call each other more than {MAX_DEPTH} deep");
        }
        self.depth.set(self.depth.get() + 1);
        let result = self.run_logged_command(name, arguments, |arguments, _| {
            self.run_stored_command(&script, &arguments, sink)
        });
        self.depth.set(self.depth.get() - 1);
        result
    }

    /// A stored script shows what its queries return. A `CALL` shows its rows only as the last
    /// statement; earlier ones leave them in `last_result`.
    fn run_stored_command(
        &self,
        script: &Definition,
        arguments: &Arguments,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let values =
            arguments.0.iter().map(|(name, _)| Ok((name.clone(), arguments.get_value(name)?)));
        let parameters: Parameters = values.collect::<Result<_>>()?;
        let mut sources = split_statements(&script.body).peekable();
        let mut latest_call_rows = Table::default();
        while let Some(source) = sources.next() {
            let mut call_rows = Table::default();
            let is_last = sources.peek().is_none();
            let mut run = || match (parse_statement(source.text)?, is_last) {
                (Statement::Call { .. }, false) => {
                    self.run_statement(source.text, &parameters, &mut call_rows)
                }
                (Statement::Sqlite(sql), true) => {
                    let mut table = Table::default();
                    self.run_sqlite_statement(sql, &parameters, &mut table)?;
                    self.send_result(&table, sink)
                }
                _ => self.run_statement(source.text, &parameters, sink),
            };
            let result = run();
            if result.is_err() && !call_rows.columns.is_empty() {
                // These rows explain the error.
                let _ = call_rows.send(sink);
            }
            result.map_err(|error| match error {
                Error::Script { .. } => error,
                Error::Output(_) if is_last => error,
                _ => Error::Script {
                    script: script.name.clone(),
                    line: source.line,
                    source: Box::new(error),
                },
            })?;
            if self.is_returning.take() {
                return self.send_result(&latest_call_rows, sink);
            }
            if !call_rows.columns.is_empty() {
                latest_call_rows = call_rows;
            }
        }
        Ok(())
    }

    fn run_logged_command<T>(
        &self,
        name: &str,
        arguments: Arguments,
        operation: impl FnOnce(Arguments, Run) -> Result<T>,
    ) -> Result<T> {
        self.run_log.record_call(&self.store, name, arguments.to_json(), |run| {
            progress::deduplicate_notes(|| operation(arguments, run))
        })
    }

    fn send_result(&self, table: &Table, sink: &mut dyn Sink) -> Result<()> {
        if table.columns.is_empty() {
            return Ok(());
        }
        if table.columns.len() > MAX_COLUMNS {
            progress::note(format!(
                "A table has at most {MAX_COLUMNS} columns, so this result is not kept in last_result. COPY (CALL ...) TO can write it to a file."
            ));
            self.store.execute_sql("DROP TABLE IF EXISTS temp.last_result", [])?;
            return table.send(sink);
        }
        self.store.run_in_deferred_transaction(|| {
            self.store.save_temporary_table("last_result", table)
        })?;
        table.send(sink)
    }
}

impl ScriptRunner for Database {
    fn run_script(&self, script: &str, parameters: &Parameters, sink: &mut dyn Sink) -> Result<()> {
        self.execute(script, parameters, sink)
    }

    fn request_return(&self) -> bool {
        self.is_returning.set(self.depth.get() > 0);
        self.is_returning.get()
    }
}

/// The inside of `(SELECT ...)`, if that is the whole of `expression`.
fn find_parenthesised_query(expression: &str) -> Option<&str> {
    let inside = expression.strip_prefix('(')?.strip_suffix(')')?;
    let is_query = tokenize_sql(inside).next()?.matches_any(&["SELECT", "WITH", "VALUES"]);
    tokenize_sql(inside).try_fold(0_usize, |depth, token| match token.text {
        "(" => Some(depth + 1),
        ")" => depth.checked_sub(1),
        _ => Some(depth),
    })?;
    is_query.then_some(inside)
}
