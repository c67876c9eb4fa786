//! Replacing a result. An empty result never replaces one with content, and a computed result never
//! replaces what a person imported or wrote.

use super::{JobSpec, Origin};
use crate::error::{Result, bail};
use crate::store::Store;

/// The name of a replacement until it is whole.
pub fn format_staging_name(name: &str) -> String {
    format!("{name} (replacement)")
}

impl Store {
    pub(super) fn check_replaceable(&self, spec: &JobSpec) -> Result<()> {
        match spec.origin {
            Origin::Imported => Ok(()),
            Origin::Computed => self.reject_imported(spec.kind.noun, spec.kind.table, spec.name),
        }
    }

    /// Fails if `table` has a row `name` that is not marked `is_computed`.
    pub(in crate::store) fn reject_imported(
        &self,
        noun: &str,
        table: &str,
        name: &str,
    ) -> Result<()> {
        let sql = format!("SELECT is_computed FROM {table} WHERE name = ?");
        if self.query_column::<bool>(&sql, [name])? == [false] {
            bail!(
                "the {noun} '{name}' was imported or written by hand, so a computed one cannot replace it; choose another name, or remove it first"
            );
        }
        Ok(())
    }

    /// Deletes what has the name, and runs `write`, which puts the finished result there.
    pub(super) fn replace_result(
        &self,
        spec: &JobSpec,
        write: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let JobSpec { kind, name, .. } = *spec;
        let had_content = self.has_content(kind, name)?;
        let sql = format!("SELECT cache_id FROM {} WHERE name = ?", kind.table);
        let cache_id: Option<Option<i64>> =
            if kind.has_cache_id { self.query_column(&sql, [name])?.pop() } else { None };
        self.delete_result(kind, name)?;
        write()?;
        if let Some(cache_id) = cache_id {
            self.execute_sql(
                &format!("UPDATE {} SET cache_id = ? WHERE name = ?", kind.table),
                (cache_id, name),
            )?;
        }
        if had_content && !self.has_content(kind, name)? {
            bail!("the new {} '{name}' would be empty, so the old one is kept", kind.noun);
        }
        self.complete_result(spec)
    }

    pub(super) fn complete_result(&self, spec: &JobSpec) -> Result<()> {
        self.delete_staged(spec.kind, spec.name)?;
        spec.kind.on_complete.map_or(Ok(()), |hook| hook(self, spec.name))?;
        self.save_recipe(spec, spec.name, true)
    }
}
