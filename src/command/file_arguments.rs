//! Arguments that name a file, or give a table as a query.

use std::path::Path;
use std::sync::Arc;

use super::arguments::Parameter;
use super::call::Call;
use crate::error::{Result, invalid};
use crate::import::table::{self, ArrowTable, Options, Rows};

pub(super) const ENCODING: Parameter =
    Parameter::new_optional("encoding", "Of text that is not UTF-8, such as 'windows-1252'.");
pub(super) const SHEET: Parameter =
    Parameter::new_optional("sheet", "Of a workbook; the first if left out.");

/// The arguments [`ENCODING`] and [`SHEET`].
pub(super) fn read_file_options(call: &Call) -> Result<Options> {
    Ok(Options { encoding: call.get("encoding")?, sheet: call.get("sheet")?, ..Options::default() })
}

impl Call<'_> {
    pub fn require_table(&self, name: &str, options: &Options) -> Result<Rows> {
        self.read_table(name, options)?.ok_or_else(|| {
            invalid!("the argument '{name}' must be a file or a (SELECT ...), not NULL")
        })
    }

    /// The table in an argument that is a file's path, a registered table or a `(SELECT ...)`; `None` for NULL.
    pub fn read_table(&self, name: &str, options: &Options) -> Result<Option<Rows>> {
        if let Some(table) = self.find_registered_table(name)? {
            return table.to_rows().map(Some);
        }
        match (self.get_path(name)?, self.arguments.get_rows(name)?) {
            (Some(path), _) => table::read_table(Path::new(&path), options).map(Some),
            (None, rows) => rows
                .map(|rows| Rows::from_query(format!("the query for '{name}'"), rows))
                .transpose(),
        }
    }

    /// The path in an argument, unless it is NULL, a registered table, or a query that gives no path.
    pub fn get_path(&self, name: &str) -> Result<Option<String>> {
        if self.find_registered_table(name)?.is_some() {
            return Ok(None);
        }
        match self.arguments.get_rows(name)? {
            Some(_) => Ok(self.get(name).ok().filter(|path: &String| Path::new(path).exists())),
            None => self.get(name),
        }
    }

    /// The registered table that an argument names, or selects whole.
    fn find_registered_table(&self, name: &str) -> Result<Option<Arc<ArrowTable>>> {
        match self.get::<String>(name) {
            Ok(table_name) => self.registered_tables.find_table(self.store, &table_name),
            Err(_) => Ok(self.arguments.find_registered_table(name)),
        }
    }
}
