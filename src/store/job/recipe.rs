//! Storing recipes, and comparing them.

use rusqlite::OptionalExtension;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{JobSpec, Kind, Origin};
use crate::error::{Result, bail};
use crate::progress::note;
use crate::store::Store;

/// The recipe key that lists the scenarios of a run in which some never ran.
pub const SCENARIO_NAMES_KEY: &str = "scenario names";

/// A short hash that stands for content in a recipe.
pub fn compute_fingerprint<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    let mut digest = Sha256::new();
    for part in parts {
        digest.update((part.as_ref().len() as u64).to_le_bytes());
        digest.update(part);
    }
    hex::encode(&digest.finalize()[..8])
}

impl Store {
    /// The recipe, and whether the work is complete.
    pub fn get_state(&self, kind: Kind, name: &str) -> Result<Option<(Value, bool)>> {
        let sql = format!("SELECT recipe, complete FROM {} WHERE name = ?", kind.table);
        let read = |row: &rusqlite::Row| {
            Ok((row.get::<_, Option<Value>>(0)?.unwrap_or_default(), row.get(1)?))
        };
        Ok(self.connection.query_row(&sql, [name], read).optional()?)
    }

    /// Whether the result is there and whole. Fails if the name holds another recipe.
    pub fn is_done(&self, spec: &JobSpec) -> Result<bool> {
        let JobSpec { kind: Kind { noun, .. }, name, .. } = spec;
        let Some((recipe, complete)) = self.get_state(spec.kind, name)? else { return Ok(false) };
        if recipe != spec.recipe && !self.is_empty_incomplete_job(spec.kind, name)? {
            bail!(
                "the {noun} '{name}' exists and was made differently ({}); choose another name, or add replace => true",
                describe_difference(&recipe, &spec.recipe)
            );
        }
        if complete {
            let sql = format!("SELECT is_edited FROM {} WHERE name = ?", spec.kind.table);
            if self.query_column::<bool>(&sql, [name])? == [true] {
                bail!(
                    "the {noun} '{name}' was made from these inputs, but has been edited since; add replace => true to make it again"
                );
            }
            note(format!("The {noun} '{name}' was already made from these inputs; nothing to do."));
        }
        Ok(complete)
    }

    pub(super) fn save_recipe(&self, spec: &JobSpec, name: &str, complete: bool) -> Result<()> {
        if spec.name.trim().is_empty() {
            bail!("the name of a {} cannot be empty", spec.kind.noun);
        }
        let sql = format!(
            "UPDATE {} SET recipe = ?, complete = ?, is_computed = ?, is_edited = 0 WHERE name = ?",
            spec.kind.table
        );
        self.execute_sql(&sql, (&spec.recipe, complete, spec.origin == Origin::Computed, name))
            .map(drop)
    }
}

fn describe_difference(old: &Value, new: &Value) -> String {
    let (Some(old_keys), Some(new_keys)) = (old.as_object(), new.as_object()) else {
        return "not by this command".into();
    };
    let keys = new_keys.keys().chain(old_keys.keys().filter(|key| !new_keys.contains_key(*key)));
    let changes = (keys.filter(|&key| old[key] != new[key])).map(|key| {
        match new[key].as_str().is_some_and(is_fingerprint) {
            true => format!("{key} changed"),
            false => format!("{key} was {}, now {}", old[key], new[key]),
        }
    });
    changes.collect::<Vec<_>>().join("; ")
}

fn is_fingerprint(text: &str) -> bool {
    text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
