//! Vectors: BLOBs of little-endian f32.

use super::{Body, Function, Input};
use crate::error::{Result, bail};
use crate::stats::summary::compute_pearson;
use crate::stats::vector::{compute_cosine, to_f64};
use crate::store::table::Cell;

pub const FUNCTIONS: &[Function] = &[
    Function {
        name: "vec",
        parameters: &["json"],
        summary: "A vector from a JSON array of numbers.",
        example: ("SELECT hex(vec('[1]'))", "0000803F"),
        body: Body::Pure(|input| Ok(input.get_vector(0)?.into_value())),
    },
    Function {
        name: "vec_to_json",
        parameters: &["vector"],
        summary: "A vector as a JSON array.",
        example: ("SELECT vec_to_json(vec('[0.1, 2]'))", "[0.1,2.0]"),
        body: Body::Pure(|input| {
            Ok(serde_json::to_string(&input.get_vector(0)?).ok().into_value())
        }),
    },
    Function {
        name: "cosine",
        parameters: &["a", "b"],
        summary: "The cosine similarity of two vectors; NULL if either is zero.",
        example: ("SELECT cosine(vec('[3, 4]'), vec('[1, 0]'))", "0.6"),
        body: Body::Pure(|input| {
            read_vector_pair(input).map(|(a, b)| compute_cosine(&a, &b).into_value())
        }),
    },
    Function {
        name: "pearson",
        parameters: &["a", "b"],
        summary: "The correlation of two vectors' elements; NULL if either is constant.",
        example: ("SELECT pearson(vec('[1, 2, 3]'), vec('[1, 3, 2]'))", "0.5"),
        body: Body::Pure(|input| {
            read_vector_pair(input)
                .map(|(a, b)| compute_pearson(&to_f64(&a), &to_f64(&b)).into_value())
        }),
    },
];

/// The first two arguments, as vectors of one length.
pub fn read_vector_pair(input: &Input) -> Result<(Vec<f32>, Vec<f32>)> {
    let (a, b) = (input.get_vector(0)?, input.get_vector(1)?);
    if a.len() != b.len() {
        bail!("the vectors have different lengths, {} and {}", a.len(), b.len());
    }
    Ok((a, b))
}
