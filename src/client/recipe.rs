//! The servers of remote models, as part of a recipe.

use serde_json::Value;

use crate::error::Result;
use crate::model::find_server_fingerprint;
use crate::store::Store;
use crate::store::job::{Kind, format_1};

/// Each recipe key that names a model, with the key for its server.
const SERVER_KEYS: [(&str, &str); 2] = [("model", "model server"), ("target", "target server")];

/// Completes `recipe`, for the result `name`, with the fingerprint of each remote model's server.
pub fn add_server_fingerprints(
    store: &Store,
    kind: Kind,
    name: &str,
    replace: bool,
    recipe: &mut Value,
) -> Result<()> {
    if format_1::is_stored_without_server(store, kind, name, replace, recipe)? {
        return Ok(());
    }
    let stored = store.get_state(kind, name)?;
    for (model_key, server_key) in SERVER_KEYS {
        let Some(model) = recipe[model_key].as_str() else { continue };
        // A finished result needs no server, so the provider need not be configured any more.
        let get_stored_fingerprint = || {
            let (old, _) = stored.as_ref().filter(|(old, _)| old[model_key] == model)?;
            old[server_key].as_str().map(String::from)
        };
        if let Some(fingerprint) = find_server_fingerprint(model).or_else(get_stored_fingerprint) {
            recipe[server_key] = fingerprint.into();
        }
    }
    Ok(())
}
