//! Scoring and indexing what is stored: features, lexica, topics and BM25 collections.
//!
//! Scoring holds no write lock. Its results are saved in short transactions, each of which first
//! checks that their inputs are unchanged.

mod bindings;
pub mod collections;
mod corpus;
mod feature;
mod groups;
mod lexica;
pub mod ngrams;
pub mod on_demand;
pub mod people;
pub mod topics;
mod vector_arithmetic;

pub use corpus::extract_features;
pub use feature::{Feature, Method, load_feature};
pub use groups::{Group, score_groups};
pub use lexica::load_lexicon;
