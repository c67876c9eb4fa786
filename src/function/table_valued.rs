//! One virtual table module that serves every table-valued function.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_int};

use rusqlite::types::{Value, ValueRef};
use rusqlite::vtab::{
    Context, Filters, IndexConstraintOp, IndexInfo, Module, VTab, VTabConfig, VTabConnection,
    VTabCursor,
};
use rusqlite::{Connection, Error, Result, ffi};

use super::definition::{Body, BoundFunction};
use super::input::{ArgumentCache, Caller};
use crate::store::table::to_owned_value;

pub fn register_table_function(connection: &Connection, bound: BoundFunction) -> Result<()> {
    const MODULE: Module<FunctionTable> = Module::eponymous_only_module();
    connection.create_module(bound.function.name, &MODULE, Some(bound))
}

/// The function's columns come first, then a hidden column for each argument.
#[repr(C)]
struct FunctionTable {
    base: ffi::sqlite3_vtab,
    bound: BoundFunction,
    columns: usize,
    handle: *mut ffi::sqlite3,
}

// SAFETY: the pointers belong to the connection, and move between threads only with it.
unsafe impl Send for FunctionTable {}

// SAFETY: the struct is `repr(C)` and starts with `sqlite3_vtab`.
unsafe impl VTab for FunctionTable {
    type Aux = BoundFunction;
    type Cursor<'a> = Cursor<'a>;

    fn connect(
        db: &mut VTabConnection,
        bound: Option<&BoundFunction>,
        name: &str,
        _: &str,
        _: &str,
        _: &[&str],
    ) -> Result<(Cow<'static, CStr>, Self)> {
        let Some((bound, Body::Table(columns, _))) =
            bound.map(|bound| (bound, bound.function.body))
        else {
            return Err(Error::ModuleError(format!("{name} is not a table-valued function")));
        };
        // Numbered, so that an argument named `text` does not clash with a joined table's column.
        let hidden = (1..=bound.function.parameters.len())
            .map(|argument_index| format!("argument_{argument_index} HIDDEN"));
        let all: Vec<_> = columns.iter().map(|&name| name.to_owned()).chain(hidden).collect();
        let schema = CString::new(format!("CREATE TABLE x({})", all.join(", ")))?;
        db.config(VTabConfig::Innocuous)?;
        // SAFETY: the handle is used only while a statement runs on this connection.
        let handle = unsafe { db.handle() };
        Ok((
            schema.into(),
            Self { base: Default::default(), bound: bound.clone(), columns: columns.len(), handle },
        ))
    }

    fn best_index(&self, info: &mut IndexInfo) -> Result<bool> {
        let function = self.bound.function;
        for argument_index in 0..function.parameters.len() {
            let constraints: Vec<_> = (info.constraints().enumerate())
                .filter(|(_, c)| c.column() == (self.columns + argument_index) as c_int)
                .filter(|(_, c)| c.operator() == IndexConstraintOp::SQLITE_INDEX_CONSTRAINT_EQ)
                .map(|(index, c)| (index, c.is_usable()))
                .collect();
            match constraints.iter().find(|(_, is_usable)| *is_usable) {
                Some(&(index, _)) => {
                    let mut usage = info.constraint_usage(index);
                    usage.set_argv_index(argument_index as c_int + 1);
                    usage.set_omit(true);
                }
                None if !constraints.is_empty() => return Ok(false),
                None if argument_index >= function.count_required_parameters() => break,
                None => {
                    let usage = format!("{}({})", function.name, function.parameters.join(", "));
                    return Err(Error::ModuleError(format!("too few arguments for {usage}")));
                }
            }
        }
        info.set_estimated_cost(10.0);
        Ok(true)
    }

    fn open(&self) -> Result<Cursor<'_>> {
        Ok(Cursor {
            base: Default::default(),
            table: self,
            arguments: Vec::new(),
            argument_cache: self
                .bound
                .function
                .parameters
                .iter()
                .map(|_| Default::default())
                .collect(),
            rows: Vec::new(),
            row_index: 0,
        })
    }
}

#[repr(C)]
struct Cursor<'a> {
    base: ffi::sqlite3_vtab_cursor,
    table: &'a FunctionTable,
    arguments: Vec<Value>,
    argument_cache: Box<ArgumentCache>,
    rows: Vec<Vec<Value>>,
    row_index: usize,
}

// SAFETY: the struct is `repr(C)` and starts with `sqlite3_vtab_cursor`.
unsafe impl VTabCursor for Cursor<'_> {
    fn filter(&mut self, _: c_int, _: Option<&CStr>, arguments: &Filters) -> Result<()> {
        let FunctionTable { bound, handle, .. } = self.table;
        let values: Vec<ValueRef> = arguments.iter().collect();
        for ((old, new), loaded) in self.arguments.iter().zip(&values).zip(&mut self.argument_cache)
        {
            if ValueRef::from(old) != *new {
                loaded.take();
            }
        }
        self.arguments = values.iter().map(|&value| to_owned_value(value)).collect();
        self.row_index = 0;
        self.rows = match (
            bound.create_input(values, Caller::Table(*handle, &self.argument_cache)),
            bound.function.body,
        ) {
            (Some(input), Body::Table(_, rows)) => {
                rows(&input).map_err(|error| bound.function.convert_error(error))?
            }
            _ => Vec::new(),
        };
        Ok(())
    }

    fn next(&mut self) -> Result<()> {
        self.row_index += 1;
        Ok(())
    }

    fn eof(&self) -> bool {
        self.row_index >= self.rows.len()
    }

    fn column(&self, context: &mut Context, column: c_int) -> Result<()> {
        context.set_result(
            self.rows[self.row_index].iter().chain(&self.arguments).nth(column as usize),
        )
    }

    fn rowid(&self) -> Result<i64> {
        Ok(self.row_index as i64)
    }
}
