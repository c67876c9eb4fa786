use rand::Rng;
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::stats::create_rng;

fn draw_normal(rng: &mut ChaCha8Rng) -> f64 {
    let angle = std::f64::consts::TAU * rng.random::<f64>();
    (-2.0 * (1.0 - rng.random::<f64>()).ln()).sqrt() * angle.cos()
}

fn draw_heavy_tailed(rng: &mut ChaCha8Rng) -> f64 {
    (2.0 * draw_normal(rng)).exp()
}

/// The rate of a term that a tenth of people use.
fn draw_rare_rate(rng: &mut ChaCha8Rng) -> f64 {
    if rng.random_bool(0.1) { draw_normal(rng).exp() } else { 0.0 }
}

/// `cluster_size` consecutive observations share a dialogue.
fn create_test(outcomes: impl Iterator<Item = f64>, cluster_size: usize) -> AssociationTest {
    let observations = Vec::from_iter(outcomes.enumerate().map(|(index, outcome)| Observation {
        outcome,
        controls: Vec::new(),
        clusters: vec![Cluster::Dialogue(index / cluster_size)],
    }));
    AssociationTest::new(&Vec::from_iter(&observations), Method::Pearson).unwrap()
}

/// Asserts that p-values under the null hypothesis are not too small, at 5% and far in the tail.
#[track_caller]
fn assert_valid(test: &AssociationTest, draw_feature: impl Fn(&mut ChaCha8Rng) -> Vec<f64>) {
    let mut rng = create_rng(0, "features");
    let associations = (0..4000).filter_map(|_| test.test_feature(draw_feature(&mut rng)));
    let p_values = Vec::from_iter(associations.map(|found| found.p));
    // The expected count, plus 2.5 standard deviations.
    for (level, max_count) in [(0.05, 235), (0.005, 31), (0.0005, 5)] {
        let count = p_values.iter().filter(|&&p| p <= level).count();
        assert!(count <= max_count, "{count} of {} at {level}", p_values.len());
    }
    assert!(p_values.len() > 3000);
}

#[test]
fn rare_terms_are_not_significant_for_a_skewed_outcome() {
    let mut rng = create_rng(0, "outcome");
    for count in [24, 100] {
        let draw_feature = |rng: &mut _| (0..count).map(|_| draw_rare_rate(rng)).collect();
        assert_valid(
            &create_test((0..count).map(|_| draw_heavy_tailed(&mut rng)), 1),
            draw_feature,
        );
        assert_valid(&create_test((0..count).map(|index| f64::from(index < 3)), 1), draw_feature);
    }
}

#[test]
fn a_small_group_with_a_larger_variance_is_not_significant() {
    let test = create_test((0..100).map(|index| f64::from(index < 20)), 1);
    let get_deviation = |index| if index < 20 { 4.0 } else { 1.0 };
    assert_valid(&test, |rng| (0..100).map(|i| get_deviation(i) * draw_normal(rng)).collect());
}

#[test]
fn partners_who_share_their_outcome_and_their_terms_count_once() {
    let mut rng = create_rng(0, "outcome");
    let test = create_test((0..50).flat_map(|_| [draw_heavy_tailed(&mut rng); 2]), 2);
    assert_valid(&test, |rng| (0..50).flat_map(|_| [draw_rare_rate(rng); 2]).collect());
}

#[test]
fn few_pairs_with_differences_of_similar_size_are_not_significant() {
    let test = AssociationTest::new_paired(&vec![Vec::new(); 6]).unwrap();
    let draw_difference =
        |rng: &mut ChaCha8Rng| draw_normal(rng).signum() * rng.random_range(0.9..1.1);
    assert_valid(&test, |rng| (0..6).map(|_| draw_difference(rng)).collect());
}

#[test]
fn a_correlation_of_a_fifth_among_500_people_is_found_and_covered() {
    let mut rng = create_rng(0, "power");
    let outcomes = Vec::from_iter((0..500).map(|_| draw_normal(&mut rng)));
    let test = create_test(outcomes.iter().copied(), 2);
    let associations = Vec::from_iter((0..200).filter_map(|_| {
        let feature = outcomes.iter().map(|y| 0.2 * y + 0.96_f64.sqrt() * draw_normal(&mut rng));
        test.test_feature(feature.collect())
    }));
    // Bonferroni's level for the 11 stock features that are numbers.
    assert!(associations.iter().filter(|found| found.p < 0.05 / 11.0).count() >= 170);
    let is_covered = |found: &&Association| (found.interval[0]..found.interval[1]).contains(&0.2);
    assert!(associations.iter().filter(is_covered).count() >= 184);
}
