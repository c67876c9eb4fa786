//! Allowances for the recipes of format 1. Their results stay finished or resumable until `replace`
//! makes them again.

use serde_json::Value;

use super::{Kind, SCENARIO_NAMES_KEY, format_staging_name};
use crate::error::Result;
use crate::store::Store;

/// Gives a simulation's `recipe` the keys of the `stored` one, if that is of format 1.
pub fn adapt_simulation_recipe(stored: Option<&(Value, bool)>, replace: bool, recipe: &mut Value) {
    let Some((old, is_complete)) = stored else { return };
    // Format 1 has this key, which decides nothing now.
    if let Some(value) = old.get("examples") {
        recipe["examples"] = value.clone();
    }
    // It lacks this one, which follows from the others.
    let has_same_plan = ["scenarios", "chosen dialogues"].iter().all(|key| old[key] == recipe[key]);
    if has_same_plan && old[SCENARIO_NAMES_KEY].is_null() && !(*is_complete && replace) {
        recipe.as_object_mut().and_then(|keys| keys.shift_remove(SCENARIO_NAMES_KEY));
    }
}

/// Whether the call continues a result, or its replacement, that is stored with exactly `recipe`,
/// which names no server yet. Format 1 names none, so such a result is valid with any.
pub fn is_stored_without_server(
    store: &Store,
    kind: Kind,
    name: &str,
    replace: bool,
    recipe: &Value,
) -> Result<bool> {
    let has_recipe = |name: &str| -> Result<bool> {
        let state = store.get_state(kind, name)?;
        Ok(state.is_some_and(|(old, is_complete)| old == *recipe && !(is_complete && replace)))
    };
    Ok(has_recipe(name)? || replace && has_recipe(&format_staging_name(name))?)
}
