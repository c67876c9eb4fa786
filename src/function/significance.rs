//! Significance tests.

use super::{Body, Function};
use crate::error::bail;
use crate::stats::correlation::compute_p_value;
use crate::store::table::Cell;

pub const FUNCTIONS: &[Function] = &[Function {
    name: "corr_p_value",
    parameters: &["r", "n"],
    summary: "The two-sided p-value of Pearson's r over n independent pairs; NULL for fewer than 3.",
    example: ("SELECT round(corr_p_value(0.5, 20), 4)", "0.0248"),
    body: Body::Pure(|input| {
        let (r, n) = (input.get_number(0)?, input.get_number(1)?);
        if !(-1.0..=1.0).contains(&r) {
            bail!("'r' must be from -1 to 1, not {r}");
        }
        Ok(compute_p_value(r, n).into_value())
    }),
}];
