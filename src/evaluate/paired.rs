//! The interval of the difference between two systems on the same dialogues, by the jackknife.
//!
//! Replies within a dialogue are correlated, so a whole dialogue is left out at a time, from both
//! systems. That serves any figure that is a function of sums, such as a mean or corpus BLEU.

use std::collections::BTreeMap;

use crate::stats::interval::compute_margin_of_error;

/// A system's sums for each dialogue id.
pub type DialogueSums<'a, const N: usize> = BTreeMap<&'a str, [f64; N]>;

pub fn add_to_dialogue<'a, const N: usize>(
    sums: &mut DialogueSums<'a, N>,
    dialogue: &'a str,
    terms: [f64; N],
) {
    let sums = sums.entry(dialogue).or_insert([0.0; N]);
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
}

pub fn compute_totals<const N: usize>(sums: &DialogueSums<N>) -> [f64; N] {
    std::array::from_fn(|index| sums.values().map(|sums| sums[index]).sum())
}

/// The 95% interval of `candidate`'s figure minus `baseline`'s. A system that lacks a dialogue has
/// zero sums for it. Both limits are `None` if the difference is undefined or never varies.
pub fn compute_change_interval<const N: usize>(
    baseline: &DialogueSums<N>,
    candidate: &DialogueSums<N>,
    compute_figure: impl Fn([f64; N]) -> Option<f64>,
) -> [Option<f64>; 2] {
    let systems = [baseline, candidate].map(|sums| (sums, compute_totals(sums)));
    let compute_change = |omitted: Option<&str>| {
        let [before, after] = systems.map(|(sums, totals)| {
            let omitted = omitted.and_then(|id| sums.get(id)).unwrap_or(&[0.0; N]);
            compute_figure(std::array::from_fn(|index| totals[index] - omitted[index]))
        });
        Some(after? - before?)
    };
    let new_ids = candidate.keys().filter(|id| !baseline.contains_key(*id));
    let ids: Vec<_> = baseline.keys().chain(new_ids).collect();
    // Up to a constant and a sign, these are the jackknife's pseudo-values.
    let scale = ids.len().saturating_sub(1) as f64;
    let values: Option<Vec<_>> =
        ids.iter().map(|id| Some(scale * compute_change(Some(id))?)).collect();
    let margin = values.and_then(|values| compute_margin_of_error(&values));
    [-1.0, 1.0].map(|sign| Some(compute_change(None)? + sign * margin?))
}

/// The figure for sums of a value and of a count.
pub fn divide_by_count([total, count]: [f64; 2]) -> Option<f64> {
    (count > 0.0).then(|| total / count)
}

#[test]
fn the_change_interval_of_a_mean_equals_the_paired_t_interval() {
    let to_sums =
        |values: [f64; 3]| ["a", "b", "c"].into_iter().zip(values.map(|x| [x, 1.0])).collect();
    let [low, high] = compute_change_interval(
        &to_sums([10.0, 20.0, 40.0]),
        &to_sums([11.0, 22.0, 43.0]),
        divide_by_count,
    );
    // The differences have mean 2 and deviation 1, and t(2) is 4.3027.
    let margin = 4.3027 / 3_f64.sqrt();
    assert!(
        (low.unwrap() - (2.0 - margin)).abs() < 1e-3
            && (high.unwrap() - (2.0 + margin)).abs() < 1e-3
    );
}
