//! Values that are slow to load, such as lexica and models, kept for a connection's lifetime.

use std::any::{Any, TypeId};
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;

use crate::error::Result;

type Entry = (i64, Arc<dyn Any + Send + Sync>);

#[derive(Default)]
pub struct Cache(Mutex<HashMap<(TypeId, String), Entry>>);

impl Cache {
    /// The `T` of this name, loaded again if its version has changed.
    pub fn get_or_load<T: Any + Send + Sync>(
        &self,
        name: &str,
        version: i64,
        load: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let key = (TypeId::of::<T>(), name.to_owned());
        let lock_entries = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let cached = lock_entries()
            .get(&key)
            .filter(|(cached_version, _)| *cached_version == version)
            .cloned();
        if let Some(value) = cached.and_then(|(_, value)| value.downcast().ok()) {
            return Ok(value);
        }
        let value = Arc::new(load()?);
        lock_entries().insert(key, (version, value.clone()));
        Ok(value)
    }
}
