//! The error rates of the gate. `--nocapture` prints the table of docs/regression-gate.md.

use rand::Rng;
use rand_chacha::ChaCha8Rng;

use super::*;

const MARGIN: f64 = 0.1;
const SIMULATION_COUNT: usize = 1000;
const DIALOGUE_COUNT: usize = 200;
const SCENARIO_COUNT: usize = 20;

#[derive(Clone, Copy, Debug)]
enum Measure {
    /// A true score of 4 plus normal noise of this standard deviation, rounded to 1, 2, 3, 4 or 5.
    Judge(f64),
    /// A check that passes with this probability, independently in each run.
    Check(f64),
    /// A check that passes half the time in this many scenarios, and always in the others.
    FlakyScenarios(usize),
}

#[derive(Clone, Copy, PartialEq)]
enum Change {
    None,
    TwiceTheMargin,
    BrokenScenario,
}

fn draw_value(measure: Measure, change: Change, scenario: usize, rng: &mut ChaCha8Rng) -> f64 {
    let is_broken = change == Change::BrokenScenario && scenario == SCENARIO_COUNT - 1;
    let decrease = if change == Change::TwiceTheMargin { 2.0 * MARGIN } else { 0.0 };
    let pass_rate = match measure {
        Measure::Check(pass_rate) => pass_rate,
        Measure::FlakyScenarios(count) if scenario < count => 0.5,
        Measure::FlakyScenarios(_) => 1.0,
        Measure::Judge(deviation) => {
            let radius = (-2.0 * (1.0 - rng.random::<f64>()).ln()).sqrt();
            let noise = deviation * radius * (std::f64::consts::TAU * rng.random::<f64>()).cos();
            let score = if is_broken { 1.0 } else { 4.0 - 4.0 * decrease } + noise;
            return (score.round().clamp(1.0, 5.0) - 1.0) / 4.0;
        }
    };
    f64::from(!is_broken && rng.random_bool(pass_rate - decrease))
}

/// How many simulations end in a pass, inconclusively, and in a regression.
fn count_verdicts(measure: Measure, change: Change, user_count: usize) -> [usize; 3] {
    let (mut rng, mut counts) = (crate::stats::create_rng(0, "gate"), [0; 3]);
    for _ in 0..SIMULATION_COUNT {
        let (mut users, mut scenarios) = (vec![vec![]; user_count], vec![vec![]; SCENARIO_COUNT]);
        for index in 0..DIALOGUE_COUNT {
            let (user, round) = (index % user_count, index / user_count);
            let scenario = (user + round) % SCENARIO_COUNT;
            let difference = draw_value(measure, change, scenario, &mut rng)
                - draw_value(measure, Change::None, scenario, &mut rng);
            users[user].push(difference);
            scenarios[scenario].push(difference);
        }
        let differences: Vec<_> = users.iter().filter_map(|values| compute_mean(values)).collect();
        let mut verdict = NonInferiorityTest::new(&differences, MARGIN).unwrap().compute_verdict();
        if verdict != Verdict::Regression
            && find_regressed_groups(&scenarios, MARGIN).contains(&true)
        {
            verdict = Verdict::Regression;
        }
        counts[verdict as usize] += 1;
    }
    counts
}

#[test]
fn error_rates_meet_their_targets() {
    // The last two values say whether 200 dialogues have the power to pass an unchanged bot 90% of
    // the time, and to catch a broken scenario 95% of the time.
    for (measure, user_count, passes_unchanged, catches_scenario) in [
        (Measure::Judge(0.5), 200, true, true),
        (Measure::Judge(1.0), 200, true, true),
        (Measure::Judge(1.5), 200, true, false),
        (Measure::Judge(1.0), 50, true, true),
        (Measure::Check(0.99), 200, true, true),
        (Measure::Check(0.95), 200, true, true),
        (Measure::Check(0.9), 200, true, true),
        (Measure::Check(0.8), 200, false, false),
        (Measure::FlakyScenarios(3), 200, true, true),
    ] {
        let [unchanged, decreased, broken] =
            [Change::None, Change::TwiceTheMargin, Change::BrokenScenario]
                .map(|change| count_verdicts(measure, change, user_count));
        println!("{measure:?}, {user_count} users: {unchanged:?} {decreased:?} {broken:?}");
        assert!(unchanged[Verdict::Regression as usize] <= 50);
        assert!(decreased[Verdict::Pass as usize] <= 10);
        assert!(!passes_unchanged || unchanged[Verdict::Pass as usize] >= 900);
        assert!(!catches_scenario || broken[Verdict::Regression as usize] >= 950);
    }
}

#[test]
fn identical_results_need_29_users() {
    // 0.9^28 = 0.052 and 0.9^29 = 0.047: the chance of missing a tenth of users who are failed.
    let create_test = |count| NonInferiorityTest::new(&vec![0.0; count], MARGIN).unwrap();
    assert_eq!(create_test(28).compute_verdict(), Verdict::Inconclusive);
    assert_eq!(create_test(29).compute_verdict(), Verdict::Pass);
    assert_eq!(create_test(6).predict_user_count(), Some(29));
}

#[test]
fn the_tail_bound_is_exact_for_the_largest_possible_decrease() {
    // A draw is -1 with probability 1/8.
    let probability = bound_tail_probability(&[1.0, 0.0, 0.0, 0.0], 3, 1.0);
    assert!((probability - 1.0 / 512.0).abs() < 1e-9);
}
