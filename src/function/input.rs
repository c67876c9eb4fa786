//! The arguments of one call of an SQL function.

use std::any::Any;
use std::borrow::Cow;
use std::cell::OnceCell;
use std::sync::Arc;

use rusqlite::functions::Context;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ffi};

use crate::error::{Error, Result, invalid};
use crate::stats::vector;
use crate::store::Store;
use crate::store::cache::Cache;
use crate::store::table::decode_text;

pub struct Input<'a> {
    parameters: &'static [&'static str],
    cache: &'a Arc<Cache>,
    values: Vec<ValueRef<'a>>,
    caller: Caller<'a>,
}

pub(super) enum Caller<'a> {
    Function(&'a Context<'a>),
    Table(*mut ffi::sqlite3, &'a ArgumentCache),
}

/// What a cursor has loaded from each argument, kept until the argument changes.
pub(super) type ArgumentCache = [OnceCell<Arc<dyn Any + Send + Sync>>];

impl<'a> Input<'a> {
    /// `None` if any value is NULL.
    pub(super) fn new(
        parameters: &'static [&'static str],
        cache: &'a Arc<Cache>,
        values: Vec<ValueRef<'a>>,
        caller: Caller<'a>,
    ) -> Option<Self> {
        (!values.contains(&ValueRef::Null)).then_some(Self { parameters, cache, values, caller })
    }

    /// Whether an optional argument was given.
    pub fn has_argument(&self, index: usize) -> bool {
        index < self.values.len()
    }

    pub fn get_raw_value(&self, index: usize) -> ValueRef<'a> {
        self.values[index]
    }

    pub fn create_type_error(&self, index: usize, expected: &str) -> Error {
        let name = self.parameters[index].trim_end_matches('?');
        match self.values[index] {
            ValueRef::Text(text) => {
                invalid!("'{name}' must be {expected}, not '{:.40}'", String::from_utf8_lossy(text))
            }
            ValueRef::Integer(number) => invalid!("'{name}' must be {expected}, not {number}"),
            ValueRef::Real(number) => invalid!("'{name}' must be {expected}, not {number}"),
            _ => invalid!("'{name}' must be {expected}, not this BLOB"),
        }
    }

    pub fn get_text(&self, index: usize) -> Result<Cow<'a, str>> {
        match self.values[index] {
            ValueRef::Text(text) => Ok(decode_text(text)),
            ValueRef::Integer(number) => Ok(number.to_string().into()),
            ValueRef::Real(number) => Ok(format!("{number:?}").into()),
            _ => Err(self.create_type_error(index, "text")),
        }
    }

    pub fn get_number(&self, index: usize) -> Result<f64> {
        let number = match self.values[index] {
            ValueRef::Integer(number) => Some(number as f64),
            ValueRef::Real(number) => Some(number),
            ValueRef::Text(text) => {
                String::from_utf8_lossy(text).trim().parse().ok().filter(|n: &f64| n.is_finite())
            }
            _ => None,
        };
        number.ok_or_else(|| self.create_type_error(index, "a number"))
    }

    /// A BLOB of f32, or a JSON array.
    pub fn get_vector(&self, index: usize) -> Result<Vec<f32>> {
        let vector = match self.values[index] {
            ValueRef::Blob(bytes) => vector::from_bytes(bytes),
            ValueRef::Text(json) => serde_json::from_slice(json).ok(),
            _ => None,
        };
        vector.ok_or_else(|| self.create_type_error(index, "a vector"))
    }

    /// The database that the statement runs on.
    pub fn get_store(&self) -> Result<Store> {
        // SAFETY: SQLite lets a function use its connection on the calling thread, and the handle
        // outlives the call. A connection made from a handle does not close it.
        let connection = unsafe {
            Connection::from_handle(match self.caller {
                Caller::Function(context) => context.get_connection()?.handle(),
                Caller::Table(handle, _) => handle,
            })?
        };
        Ok(Store::new(connection, Arc::clone(self.cache)))
    }

    /// What `load` makes of the argument at `index`, kept from row to row while that argument is a constant.
    /// Not for aggregates, in which SQLite keeps it even when the argument changes.
    pub fn get_or_load<T: Any + Send + Sync>(
        &self,
        index: usize,
        load: impl FnOnce() -> Result<Arc<T>>,
    ) -> Result<Arc<T>> {
        let context = match self.caller {
            Caller::Function(context) => context,
            Caller::Table(_, cache) => {
                let cached =
                    cache[index].get().and_then(|cached| Arc::clone(cached).downcast().ok());
                let value = cached.map_or_else(load, Ok)?;
                cache[index].get_or_init(|| value.clone());
                return Ok(value);
            }
        };
        let cached = match context.get_aux::<Arc<T>>(index as i32)? {
            Some(cached) => cached,
            None => context.set_aux(index as i32, load()?)?,
        };
        Ok(Arc::clone(&cached))
    }
}
