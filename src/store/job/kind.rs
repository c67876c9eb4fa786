//! The kinds of result.

use crate::error::Result;
use crate::store::Store;
use crate::store::connection::Erasure;

/// Runs in the transaction that changes the named result.
type Hook = fn(&Store, &str) -> Result<()>;

/// A kind of result. Its table has the columns `name`, `recipe`, `complete`, `is_edited` and
/// `is_computed`. All that belongs to a row refers to it with `ON DELETE CASCADE ON UPDATE CASCADE`.
#[derive(Clone, Copy)]
pub struct Kind {
    pub noun: &'static str,
    pub table: &'static str,
    /// The column by which other tables refer to a result.
    pub(in crate::store) reference_column: &'static str,
    /// The table of the rows that a result consists of.
    pub(in crate::store) content_table: &'static str,
    /// Which of those rows make an incomplete job worth keeping.
    pub(in crate::store) progress_condition: &'static str,
    pub(in crate::store) has_cache_id: bool,
    /// The commands whose logged arguments may hold the text of a result.
    pub(in crate::store) text_commands: &'static [&'static str],
    pub(in crate::store) erasure_on_drop: Erasure,
    /// Before [`Store::create_result`] deletes what has the name.
    pub(in crate::store) before_create: Option<Hook>,
    pub(in crate::store) on_complete: Option<Hook>,
}
