//! Commands that are SQL scripts: the stock ones in `queries/`, and the user's own.

use include_dir::{Dir, include_dir};

use super::split::split_statements;
use super::statement::{Definition, Statement, parse_statement};
use crate::error::{Result, bail};
use crate::store::Store;

static QUERIES: Dir = include_dir!("$CARGO_MANIFEST_DIR/queries");

/// Each stock script's name and text: comments that describe it, then its `CREATE COMMAND`.
pub fn list_stock_scripts() -> impl Iterator<Item = (&'static str, &'static str)> {
    QUERIES
        .files()
        .filter_map(|file| Some((file.path().file_stem()?.to_str()?, file.contents_utf8()?)))
}

pub fn list_built_in_names() -> impl Iterator<Item = &'static str> {
    super::registry::list_commands()
        .map(|command| command.name)
        .chain(list_stock_scripts().map(|(name, _)| name))
}

/// Stock scripts come first, so that a database cannot put its own in their place.
pub fn find_script(store: &Store, name: &str) -> Result<Option<Definition>> {
    match list_stock_scripts().find(|&(stock, _)| stock == name) {
        Some((_, text)) => parse_script(text).map(Some),
        None => store.load_stored_command(name)?.as_deref().map(parse_script).transpose(),
    }
}

pub fn parse_script(text: &str) -> Result<Definition> {
    match split_statements(text).next().map(|source| parse_statement(source.text)).transpose()? {
        Some(Statement::CreateCommand { script, .. }) => Ok(script),
        _ => bail!("a stored command's definition must be a CREATE COMMAND statement"),
    }
}
