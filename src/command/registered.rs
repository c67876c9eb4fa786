//! Registered Arrow tables. Each is a temporary view of a virtual table that reads the batches in place.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ffi::{CStr, CString, c_int};
use std::sync::Arc;

use foldhash::HashMap;
use rusqlite::ffi;
use rusqlite::vtab::{Context, Filters, IndexInfo, Module, VTab, VTabConnection, VTabCursor};

use crate::error::{Result, bail};
use crate::import::table::{ArrowTable, visit_sql_value};
use crate::store::{Store, quote_identifier};
use crate::text::sql::tokenize_sql;

const MODULE_PREFIX: &str = "colloq_arrow_";

/// By name, in lower case.
#[derive(Default)]
pub struct RegisteredTables(RefCell<HashMap<String, Arc<ArrowTable>>>);

impl RegisteredTables {
    pub fn register_table(&self, store: &Store, name: &str, table: ArrowTable) -> Result<()> {
        const MODULE: Module<VirtualTable> = Module::eponymous_only_module();
        let names = store.list_table_names("%")?;
        // The view would hide the table, also from colloq's own statements.
        if names.iter().any(|known| known.eq_ignore_ascii_case(name))
            && self.find_table(store, name)?.is_none()
        {
            bail!("the database has a table or a view '{name}' already; choose another name");
        }
        let (key, table) = (name.to_ascii_lowercase(), Arc::new(table));
        let (view, module) =
            (quote_identifier(name), format!("{MODULE_PREFIX}{}", hex::encode(&key)));
        store.connection.create_module(&*module, &MODULE, Some(Arc::clone(&table)))?;
        // The offset keeps SQLite from flattening the view. It can then build an automatic index for
        // a join, which it never does on a virtual table.
        store.connection.execute_batch(&format!(
            "DROP VIEW IF EXISTS temp.{view};
             CREATE TEMP VIEW {view} AS SELECT * FROM {module} LIMIT -1 OFFSET 0"
        ))?;
        self.0.borrow_mut().insert(key, table);
        Ok(())
    }

    /// `None` also if its view has been dropped.
    pub fn find_table(&self, store: &Store, name: &str) -> Result<Option<Arc<ArrowTable>>> {
        let Some(table) = self.0.borrow().get(&name.to_ascii_lowercase()).cloned() else {
            return Ok(None);
        };
        let views: Vec<String> = store.query_column(
            "SELECT name FROM sqlite_temp_schema WHERE name = ? COLLATE NOCASE AND instr(sql, ?)",
            [name, MODULE_PREFIX],
        )?;
        Ok((!views.is_empty()).then_some(table))
    }

    /// The table of which `query` is `SELECT * FROM name`.
    pub fn find_selected_table(
        &self,
        store: &Store,
        query: &str,
    ) -> Result<Option<Arc<ArrowTable>>> {
        match &Vec::from_iter(tokenize_sql(query).take(5))[..] {
            [select, star, from, name]
                if select.matches_any(&["SELECT"])
                    && star.text == "*"
                    && from.matches_any(&["FROM"]) =>
            {
                self.find_table(store, &name.unquote_text())
            }
            _ => Ok(None),
        }
    }
}

#[repr(C)]
struct VirtualTable {
    base: ffi::sqlite3_vtab,
    table: Arc<ArrowTable>,
}

// SAFETY: the pointers in `base` belong to the connection, and move between threads only with it.
unsafe impl Send for VirtualTable {}

// A panic cannot leave the batches half changed, because nothing changes them.
impl std::panic::RefUnwindSafe for ArrowTable {}

// SAFETY: the struct is `repr(C)` and starts with `sqlite3_vtab`.
unsafe impl VTab for VirtualTable {
    type Aux = Arc<ArrowTable>;
    type Cursor<'a> = Cursor<'a>;

    fn connect(
        _: &mut VTabConnection,
        table: Option<&Self::Aux>,
        _: &str,
        _: &str,
        _: &str,
        _: &[&str],
    ) -> rusqlite::Result<(Cow<'static, CStr>, Self)> {
        let table = Arc::clone(table.ok_or(rusqlite::Error::InvalidQuery)?);
        let definitions = Vec::from_iter(table.list_columns().into_iter().map(|column| {
            format!(
                "{} {}",
                quote_identifier(&column.name),
                column.declared_type.unwrap_or_default()
            )
        }));
        let schema = CString::new(format!("CREATE TABLE x({})", definitions.join(", ")))?;
        Ok((schema.into(), Self { base: Default::default(), table }))
    }

    fn best_index(&self, info: &mut IndexInfo) -> rusqlite::Result<bool> {
        let row_count = self.table.count_rows();
        info.set_estimated_rows(row_count as i64);
        info.set_estimated_cost(row_count as f64);
        Ok(true)
    }

    fn open(&self) -> rusqlite::Result<Cursor<'_>> {
        Ok(Cursor { base: Default::default(), table: &self.table, batch_index: 0, row_index: 0 })
    }
}

#[repr(C)]
struct Cursor<'a> {
    base: ffi::sqlite3_vtab_cursor,
    table: &'a ArrowTable,
    batch_index: usize,
    /// Within the batch.
    row_index: usize,
}

// SAFETY: the struct is `repr(C)` and starts with `sqlite3_vtab_cursor`.
unsafe impl VTabCursor for Cursor<'_> {
    fn filter(&mut self, _: c_int, _: Option<&CStr>, _: &Filters) -> rusqlite::Result<()> {
        (self.batch_index, self.row_index) = (0, 0);
        Ok(())
    }

    fn next(&mut self) -> rusqlite::Result<()> {
        self.row_index += 1;
        if self.row_index == self.table.batches[self.batch_index].num_rows() {
            (self.batch_index, self.row_index) = (self.batch_index + 1, 0);
        }
        Ok(())
    }

    fn eof(&self) -> bool {
        self.batch_index == self.table.batches.len()
    }

    fn column(&self, context: &mut Context, column: c_int) -> rusqlite::Result<()> {
        let array = self.table.batches[self.batch_index].column(column as usize);
        visit_sql_value(array, self.row_index, |value| context.set_result(value))
            .map_err(|error| rusqlite::Error::ModuleError(error.to_string()))?
    }

    fn rowid(&self) -> rusqlite::Result<i64> {
        Ok((self.batch_index as i64) << 32 | self.row_index as i64)
    }
}
