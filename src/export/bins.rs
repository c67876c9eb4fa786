//! The bins of a histogram, on the terminal or in a plot.

/// Named sets of numbers, in the order in which they are drawn.
pub type Groups<T> = [(String, Vec<T>)];

/// Bins of one round width. Each holds its lower edge but not its upper one.
pub struct Bins {
    pub edges: Vec<f64>,
}

impl Bins {
    /// About `requested_count` bins that hold every group's values; by default, more for more values.
    pub fn new(groups: &Groups<f64>, requested_count: Option<usize>) -> Self {
        let values = || groups.iter().flat_map(|(_, values)| values).copied();
        let [low, high] = [f64::min, f64::max].map(|pick| values().reduce(pick).unwrap_or(0.0));
        let each = values().count() as f64 / groups.len().max(1) as f64;
        // Rice's rule.
        let requested_count = requested_count
            .map_or((2.0 * each.cbrt()).clamp(6.0, 24.0), |requested_count| requested_count as f64);
        let are_whole = values().all(|value| value.fract() == 0.0);
        let magnitude = low.abs().max(high.abs());
        let finest = if are_whole {
            1.0
        } else if low == high {
            magnitude / 10.0
        } else {
            0.0
        };
        let ideal = ((high - low) / requested_count).max(finest).max(magnitude * 1e-12).max(1e-300);
        let exponent = ideal.log10().floor() as i32;
        let digit = match ideal / 10_f64.powi(exponent) {
            ..1.4 => 1,
            ..3.2 => 2,
            ..7.0 => 5,
            _ => 10,
        };
        // Read from their digits, so that the edge 0.3 is the number 0.3.
        let edge = |index: i64| format!("{}e{exponent}", index * digit).parse().unwrap_or(f64::MAX);
        let near = (low / edge(1)).floor() as i64;
        let first = (near - 1..=near + 1).rfind(|&index| edge(index) <= low).unwrap_or(near - 2);
        let mut edges: Vec<_> = (first..).map(edge).take_while(|&edge| edge <= high).collect();
        edges.push(edge(first + edges.len() as i64));
        Self { edges }
    }

    /// How many of one group's values each bin holds.
    pub fn count_values(&self, values: &[f64]) -> Vec<usize> {
        let mut counts = vec![0; self.edges.len() - 1];
        for value in values {
            counts[self.edges.partition_point(|edge| edge <= value) - 1] += 1;
        }
        counts
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::create_proptest_config())]

        #[test]
        fn every_value_is_in_one_bin_and_the_bin_count_is_bounded(
            units in prop::collection::vec(-50..50, 1..30),
            scale in prop::sample::select(vec![1e-200, 0.1, 1.0, 7.0, 1e90]),
            offset in prop::sample::select(vec![0.0, 0.3, 1e17]),
        ) {
            let values: Vec<_> = units.iter().map(|&unit| f64::from(unit) * scale + offset).collect();
            let bins = Bins::new(&[(String::new(), values.clone())], Some(10));
            prop_assert!(bins.edges.len() <= 19 && bins.edges.is_sorted_by(|a, b| a < b));
            prop_assert_eq!(bins.count_values(&values).iter().sum::<usize>(), values.len());
        }
    }
}
