//! The rule that every command which makes something follows.
//!
//! A result is identified by its recipe: the JSON of all that decides its content. The same recipe
//! again continues unfinished work, or does nothing. Another recipe under the same name is an error
//! that shows the difference, unless the call says `replace => true` or the name holds only an
//! incomplete job with no content. So is the same recipe for a result that was edited since.

pub mod format_1;
mod kind;
mod lock;
mod recipe;
mod replace;
mod results;
mod spec;

use super::Store;
use crate::error::{Result, bail};
use crate::progress::note;
pub use kind::Kind;
use lock::Lock;
pub use recipe::{SCENARIO_NAMES_KEY, compute_fingerprint};
pub use replace::format_staging_name;
pub use spec::{JobSpec, Origin};

/// Long work that is saved as it goes. Dropping it unfinished leaves it to be continued.
pub struct Job<'a> {
    store: &'a Store,
    spec: JobSpec<'a>,
    /// The name to write under. A replacement has a name of its own until it is whole.
    pub name: String,
    _lock: Option<Lock>,
}

impl Store {
    /// Makes something in one transaction. `write` inserts its row and its content. Returns false
    /// if it was there already.
    pub fn create_result(
        &self,
        spec: &JobSpec,
        write: impl FnOnce() -> Result<()>,
    ) -> Result<bool> {
        self.run_in_transaction(|| {
            if !spec.replace && self.is_done(spec)? {
                return Ok(false);
            }
            let is_unfinished = matches!(self.get_state(spec.kind, spec.name)?, Some((_, false)));
            let _lock =
                is_unfinished.then(|| Lock::try_acquire(self, spec.kind, spec.name)).transpose()?;
            self.check_replaceable(spec)?;
            spec.kind.before_create.map_or(Ok(()), |hook| hook(self, spec.name))?;
            self.replace_result(spec, write)?;
            Ok(true)
        })
    }

    /// Starts or continues long work; `None` if it is finished already. `prepare` runs only at the
    /// first start, in one transaction, and inserts the row under the name that it is given.
    pub fn start_job<'a>(
        &'a self,
        spec: JobSpec<'a>,
        prepare: impl FnOnce(&str) -> Result<()>,
    ) -> Result<Option<Job<'a>>> {
        self.start_or_restart_job(spec, true, prepare)
    }

    /// Like [`Self::start_job`], but unless `can_resume`, unfinished work is discarded. That is for work
    /// with an input that no recipe can describe, such as a bot of unknown version.
    pub fn start_or_restart_job<'a>(
        &'a self,
        spec: JobSpec<'a>,
        can_resume: bool,
        prepare: impl FnOnce(&str) -> Result<()>,
    ) -> Result<Option<Job<'a>>> {
        self.require_autocommit()?;
        let lock = Lock::try_acquire(self, spec.kind, spec.name)?;
        let name = self.run_in_transaction(|| {
            self.check_replaceable(&spec)?;
            if !spec.replace && self.is_done(&spec)? {
                return Ok(None);
            }
            let unfinished = Some((spec.recipe.clone(), false));
            let name = match self.get_state(spec.kind, spec.name)? {
                state if state.is_none() || state == unfinished => spec.name.to_owned(),
                _ if self.is_empty_incomplete_job(spec.kind, spec.name)? => spec.name.to_owned(),
                _ => format_staging_name(spec.name),
            };
            let noun = spec.kind.noun;
            match self.get_state(spec.kind, &name)? {
                Some((_, true)) => bail!(
                    "the {noun} '{name}' has the name that the replacement needs; rename or drop it"
                ),
                state if state == unfinished && can_resume => {
                    note(format!("Continuing the unfinished {noun} '{}'.", spec.name));
                }
                _ => {
                    self.delete_result(spec.kind, &name)?;
                    prepare(&name)?;
                    self.save_recipe(&spec, &name, false)?;
                }
            }
            Ok(Some(name))
        })?;
        Ok(name.map(|name| Job { store: self, spec, name, _lock: lock }))
    }
}

impl Job<'_> {
    /// Marks the result whole, and only then removes the one that it replaces.
    pub fn mark_complete(self) -> Result<()> {
        let Self { store, spec, name, .. } = &self;
        store.run_in_transaction(|| {
            if name == spec.name {
                return store.complete_result(spec);
            }
            let rename = format!("UPDATE {} SET name = ? WHERE name = ?", spec.kind.table);
            store.replace_result(spec, || store.execute_sql(&rename, [spec.name, name]).map(drop))
        })
    }
}
