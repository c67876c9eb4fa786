//! SQL functions: thin adapters over the modules below, and their registry.
//!
//! NULL in gives NULL out, no rows from a table-valued function, and a skipped row in an aggregate.
//! `Input::new` rejects NULL, so a function's body never sees it.

mod definition;
mod input;
mod lookahead;
mod output_cache;
mod sums;
mod table_valued;

mod bm25;
mod encoders;
mod errors;
mod features;
mod lexica;
mod math;
mod replies;
mod significance;
mod statistics;
mod text;
mod vectors;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use rusqlite::Connection;
use rusqlite::functions::{Aggregate, Context, FunctionFlags};
use rusqlite::types::Value;

use crate::error::Result;
use crate::store::cache::Cache;
use definition::BoundFunction;
pub use definition::{Accumulator, Body, Function};
pub use input::Input;
pub use lookahead::run_with_lookahead;
pub use sums::register_sums;

/// Every function, under its family's title.
pub const FAMILIES: &[(&str, &[Function])] = &[
    ("Text", text::FUNCTIONS),
    ("Lexica", lexica::FUNCTIONS),
    ("BM25", bm25::FUNCTIONS),
    ("Errors", errors::FUNCTIONS),
    ("Vectors", vectors::FUNCTIONS),
    ("Replies", replies::FUNCTIONS),
    ("Encoders", encoders::FUNCTIONS),
    ("Statistics", statistics::FUNCTIONS),
    ("Significance", significance::FUNCTIONS),
    ("Mathematics", math::FUNCTIONS),
];

pub fn list_functions() -> impl Iterator<Item = &'static Function> {
    FAMILIES.iter().flat_map(|(_, functions)| *functions)
}

pub fn register_functions(connection: &Connection, cache: &Arc<Cache>) -> Result<()> {
    let innocuous = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_INNOCUOUS;
    for function in list_functions().chain(features::FUNCTIONS) {
        let bound = || BoundFunction { function, cache: Arc::clone(cache) };
        let (body, flags) = match function.body {
            Body::Pure(body) => (Some(body), innocuous | FunctionFlags::SQLITE_DETERMINISTIC),
            Body::Scalar(body) => (Some(body), innocuous),
            Body::DirectOnly(body) | Body::Encoder(body) => {
                (Some(body), FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DIRECTONLY)
            }
            Body::Aggregate(_) => (None, innocuous),
            Body::Table(..) => {
                table_valued::register_table_function(connection, bound())?;
                continue;
            }
        };
        for count in function.count_required_parameters()..=function.parameters.len() {
            let (name, count, bound) = (function.name, count as i32, bound());
            match body {
                None => connection.create_aggregate_function(name, count, flags, bound)?,
                Some(body) => {
                    connection.create_scalar_function(name, count, flags, move |context| {
                        if matches!(function.body, Body::DirectOnly(_))
                            && lookahead::is_looking_ahead()
                        {
                            return Ok(None);
                        }
                        let value = bound.read_input(context).map(|input| body(&input));
                        value.transpose().map_err(|error| function.convert_error(error))
                    })?
                }
            }
        }
    }
    Ok(())
}

type AggregateState = AssertUnwindSafe<Option<Box<dyn Accumulator>>>;

impl Aggregate<AggregateState, Option<Value>> for BoundFunction {
    fn init(&self, _: &mut Context) -> rusqlite::Result<AggregateState> {
        Ok(AssertUnwindSafe(None))
    }

    fn step(&self, context: &mut Context, state: &mut AggregateState) -> rusqlite::Result<()> {
        if let (Some(input), Body::Aggregate(new)) = (self.read_input(context), self.function.body)
        {
            state
                .get_or_insert_with(new)
                .add_row(&input)
                .map_err(|error| self.function.convert_error(error))?;
        }
        Ok(())
    }

    fn finalize(
        &self,
        _: &mut Context,
        state: Option<AggregateState>,
    ) -> rusqlite::Result<Option<Value>> {
        let value =
            state.and_then(|state| state.0).map(|mut accumulator| accumulator.compute_result());
        value.transpose().map_err(|error| self.function.convert_error(error))
    }
}
