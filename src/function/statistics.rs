//! Summary statistics.

use rusqlite::types::Value;

use super::{Accumulator, Body, Function, Input};
use crate::error::{Result, bail};
use crate::stats::interval::compute_mean_interval;
use crate::stats::summary::{compute_pearson, compute_quantile, compute_stddev, to_sorted};
use crate::store::table::Cell;

pub const FUNCTIONS: &[Function] = &[
    Function {
        name: "stddev",
        parameters: &["x"],
        summary: "The sample standard deviation, with n - 1.",
        example: ("SELECT stddev(value) FROM json_each('[1, 3, 5]')", "2.0"),
        body: Body::Aggregate(|| collect_numbers(|[x]| Ok(compute_stddev(x)))),
    },
    Function {
        name: "median",
        parameters: &["x"],
        summary: "The middle value, or the mean of the middle two.",
        example: ("SELECT median(value) FROM json_each('[1, 2, 3, 10]')", "2.5"),
        body: Body::Aggregate(|| collect_numbers(|[x]| Ok(compute_quantile(&to_sorted(x), 0.5)))),
    },
    Function {
        name: "percentile",
        parameters: &["x", "percent"],
        summary: "The value below which `percent` (0 to 100) of the values lie, interpolated linearly.",
        example: ("SELECT percentile(value, 25) FROM json_each('[0, 10, 20]')", "5.0"),
        body: Body::Aggregate(|| collect_numbers(compute_percentile)),
    },
    Function {
        name: "corr",
        parameters: &["x", "y"],
        summary: "Pearson's correlation; NULL if either column does not vary.",
        example: ("SELECT corr(column1, column2) FROM (VALUES (1, 1), (2, 3), (3, 2))", "0.5"),
        body: Body::Aggregate(|| collect_numbers(|[x, y]| Ok(compute_pearson(x, y)))),
    },
    Function {
        name: "mean_low",
        parameters: &["x", "minimum", "maximum"],
        summary: "The lower limit of the 95% interval of the mean of values on a bounded scale. It is valid for few values and for equal ones.",
        example: ("SELECT round(mean_low(value, 0, 1), 3) FROM json_each('[1, 1]')", "0.158"),
        body: Body::Aggregate(|| collect_numbers(|columns| compute_mean_limit(columns, 0))),
    },
    Function {
        name: "mean_high",
        parameters: &["x", "minimum", "maximum"],
        summary: "The upper limit of the interval of mean_low.",
        example: ("SELECT round(mean_high(value, 0, 1), 3) FROM json_each('[0, 0]')", "0.842"),
        body: Body::Aggregate(|| collect_numbers(|columns| compute_mean_limit(columns, 1))),
    },
];

/// `side` is 0 for the lower limit and 1 for the upper one.
fn compute_mean_limit([x, minima, maxima]: &[Vec<f64>; 3], side: usize) -> Result<Option<f64>> {
    let get_constant =
        |column: &[f64]| column.first().copied().filter(|first| column.iter().all(|x| x == first));
    match (get_constant(minima), get_constant(maxima)) {
        (Some(minimum), Some(maximum)) if minimum < maximum => {
            Ok(compute_mean_interval(x, Some([minimum, maximum])).map(|limits| limits[side]))
        }
        _ => bail!("'minimum' must be below 'maximum', and each the same in all rows of a group"),
    }
}

fn compute_percentile([x, percents]: &[Vec<f64>; 2]) -> Result<Option<f64>> {
    match percents[..] {
        [first, ..]
            if (0.0..=100.0).contains(&first)
                && percents.iter().all(|&percent| percent == first) =>
        {
            Ok(compute_quantile(&to_sorted(x), first / 100.0))
        }
        _ => bail!("'percent' must be from 0 to 100, and the same in all rows of a group"),
    }
}

type Summary<const N: usize> = fn(&[Vec<f64>; N]) -> Result<Option<f64>>;

/// An aggregate that collects `N` columns of numbers and summarises them.
pub fn collect_numbers<const N: usize>(summary: Summary<N>) -> Box<dyn Accumulator> {
    Box::new(Numbers { summary, columns: std::array::from_fn(|_| Vec::new()) })
}

struct Numbers<const N: usize> {
    summary: Summary<N>,
    columns: [Vec<f64>; N],
}

impl<const N: usize> Accumulator for Numbers<N> {
    fn add_row(&mut self, input: &Input) -> Result<()> {
        let mut row = [0.0; N];
        for (index, value) in row.iter_mut().enumerate() {
            *value = input.get_number(index)?;
        }
        self.columns.iter_mut().zip(row).for_each(|(column, value)| column.push(value));
        Ok(())
    }

    fn compute_result(&mut self) -> Result<Value> {
        (self.summary)(&self.columns).map(Cell::into_value)
    }
}
