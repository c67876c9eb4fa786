//! Aggregates over pairs of a human and a simulated value.

use ndarray::ArrayView2;
use rusqlite::types::{Value, ValueRef};

use super::statistics::collect_numbers;
use super::{Accumulator, Body, Function, Input};
use crate::error::{Result, bail, invalid};
use crate::stats::errors::{self, Sample};
use crate::stats::{summary, vector};
use crate::store::table::Cell;

const PAIR: &[&str] = &["human", "simulated"];

pub const FUNCTIONS: &[Function] = &[
    Function {
        name: "average_error",
        parameters: PAIR,
        summary: "The mean of abs(h - s) / abs(h), for scalars or vectors. Skips pairs in which h is 0.",
        example: (
            "SELECT average_error(column1, column2) FROM (VALUES (2, 3), (4, 4), (0, 9))",
            "0.25",
        ),
        body: Body::Aggregate(|| {
            collect_pairs(|human, simulated, _| errors::compute_average_error(human, simulated))
        }),
    },
    Function {
        name: "error_of_average",
        parameters: PAIR,
        summary: "abs(mean h - mean s) / abs(mean h), for scalars or vectors; NULL if mean h is 0.",
        example: ("SELECT error_of_average(column1, column2) FROM (VALUES (1, 2), (3, 4))", "0.5"),
        body: Body::Aggregate(|| {
            collect_pairs(|human, simulated, _| errors::compute_error_of_average(human, simulated))
        }),
    },
    Function {
        name: "error_of_dispersion",
        parameters: PAIR,
        summary: "The relative error of the standard deviation or, for vectors, of the covariance matrix; NULL if h does not vary.",
        example: (
            "SELECT error_of_dispersion(column1, column2) FROM (VALUES (1, 0), (2, 3), (3, 6))",
            "2.0",
        ),
        body: Body::Aggregate(|| collect_pairs(errors::compute_error_of_dispersion)),
    },
    Function {
        name: "wasserstein",
        parameters: PAIR,
        summary: "The earth mover's distance between the two columns' distributions.",
        example: ("SELECT wasserstein(column1, column2) FROM (VALUES (0, 5), (2, 1))", "2.0"),
        body: Body::Aggregate(|| {
            collect_numbers(|[human, simulated]| {
                Ok(summary::compute_wasserstein_distance(human, simulated))
            })
        }),
    },
    Function {
        name: "ks_statistic",
        parameters: PAIR,
        summary: "The widest gap between the two columns' distribution functions.",
        example: ("SELECT ks_statistic(column1, column2) FROM (VALUES (0, 5), (2, 1))", "0.5"),
        body: Body::Aggregate(|| {
            collect_numbers(|[human, simulated]| {
                Ok(summary::compute_ks_statistic(human, simulated))
            })
        }),
    },
];

/// The flag is true for vectors.
type Metric = fn(Sample, Sample, bool) -> Option<f64>;

fn collect_pairs(metric: Metric) -> Box<dyn Accumulator> {
    Box::new(Pairs { metric, length: None, rows: 0, sides: Default::default() })
}

struct Pairs {
    metric: Metric,
    /// Of the vectors; `None` for scalars.
    length: Option<usize>,
    rows: usize,
    sides: [Vec<f64>; 2],
}

impl Accumulator for Pairs {
    fn add_row(&mut self, input: &Input) -> Result<()> {
        for (index, side) in self.sides.iter_mut().enumerate() {
            let vector = match input.get_raw_value(index) {
                ValueRef::Blob(_) | ValueRef::Text([b'[', ..]) => {
                    Some(vector::to_f64(&input.get_vector(index)?))
                }
                _ => None,
            };
            let length = vector.as_ref().map(Vec::len);
            if (self.rows, index) != (0, 0) && length != self.length {
                let name = |length: Option<usize>| {
                    length.map_or("a number".into(), |n| format!("a vector of {n}"))
                };
                bail!("cannot compare {} with {}", name(self.length), name(length));
            }
            self.length = length;
            match vector {
                Some(vector) => side.extend(vector),
                None => side.push(input.get_number(index)?),
            }
        }
        self.rows += 1;
        Ok(())
    }

    fn compute_result(&mut self) -> Result<Value> {
        let shape = (self.rows, self.length.unwrap_or(1));
        let side = |index: usize| {
            ArrayView2::from_shape(shape, &self.sides[index]).map_err(|error| invalid!("{error}"))
        };
        Ok((self.metric)(side(0)?, side(1)?, self.length.is_some()).into_value())
    }
}
