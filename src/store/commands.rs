//! The user's own stored commands.

use super::Store;
use crate::error::{Error, Result, bail};

impl Store {
    pub fn list_stored_commands(&self) -> Result<Vec<String>> {
        self.query_column("SELECT name FROM stored_commands ORDER BY name", [])
    }

    /// Its `CREATE COMMAND` statement.
    pub fn load_stored_command(&self, name: &str) -> Result<Option<String>> {
        Ok(self
            .query_column("SELECT definition FROM stored_commands WHERE name = ?", [name])?
            .pop())
    }

    pub fn save_command(&self, name: &str, definition: &str, replace: bool) -> Result<()> {
        if !replace && self.load_stored_command(name)?.is_some() {
            bail!("the command '{name}' exists; use CREATE OR REPLACE COMMAND");
        }
        self.execute_sql("INSERT OR REPLACE INTO stored_commands VALUES (?, ?)", [name, definition])
            .map(drop)
    }

    pub fn drop_command(&self, name: &str, if_exists: bool) -> Result<()> {
        if self.execute_sql("DELETE FROM stored_commands WHERE name = ?", [name])? == 0
            && !if_exists
        {
            return Err(Error::unknown("stored command", name, self.list_stored_commands()?));
        }
        Ok(())
    }
}
