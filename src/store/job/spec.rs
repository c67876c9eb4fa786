//! The specification of a result.

use serde_json::Value;

use super::kind::Kind;

/// Where the content of a result comes from. It is stored as `is_computed`.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Imported,
    Computed,
}

/// The result that a call requests.
pub struct JobSpec<'a> {
    pub kind: Kind,
    pub name: &'a str,
    pub recipe: Value,
    pub origin: Origin,
    pub replace: bool,
}
