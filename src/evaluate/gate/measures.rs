//! The tests of the candidate's results: overall, in each scenario, and on required checks.

use std::collections::{BTreeMap, BTreeSet};

use super::{Comparison, Example, Finding, Verdict};
use crate::evaluate::corpus::{average_by_user, get_scenario_name};
use crate::evaluate::results::{Measure, QualityBounds, UNJUDGED};
use crate::evaluate::runs::{PairedSummary, average_reply_meta};
use crate::stats::noninferiority::{NonInferiorityTest, find_regressed_groups};
use crate::stats::summary::compute_mean;
use crate::store::corpus::Dialogue;

/// One measure in one pair of dialogues.
#[derive(Clone, Copy)]
struct Observation<'a> {
    pair: [&'a Dialogue; 2],
    qualities: [QualityBounds; 2],
}

/// How unjudged dialogues are counted.
#[derive(Clone, Copy)]
enum Imputation {
    WorstCase,
    BestCase,
    /// A pair with an unjudged dialogue counts as unchanged.
    NoChange,
}

impl Observation<'_> {
    fn is_judged(&self) -> bool {
        self.qualities.iter().all(|[low, high]| low == high)
    }

    fn compute_difference(&self, imputation: Imputation) -> f64 {
        let [baseline, candidate] = self.qualities;
        let (worst, best) = (candidate[0] - baseline[1], candidate[1] - baseline[0]);
        match imputation {
            Imputation::WorstCase => worst,
            Imputation::BestCase => best,
            Imputation::NoChange => 0_f64.max(worst).min(best),
        }
    }
}

fn compute_user_differences(observations: &[Observation], imputation: Imputation) -> Vec<f64> {
    average_by_user(observations.iter().map(|o| (o.pair[0], o.compute_difference(imputation))))
}

impl<'a> Comparison<'a> {
    pub(super) fn test_measures(&self) -> Vec<Finding<'a>> {
        let [baseline, candidate] = self.runs;
        let judgings =
            baseline.judgings.iter().filter(|judging| candidate.judgings.contains(judging));
        let mut measures: Vec<_> =
            judgings.map(|judging| Measure::Rubric(&judging.rubric)).collect();
        measures.extend((!baseline.checks.is_empty()).then_some(Measure::AllChecks));
        measures.extend([Measure::FirstAttemptErrors, Measure::Failures]);
        let check_names: BTreeSet<_> = baseline.checks.iter().map(|check| &check.name).collect();
        let checks: Vec<_> = check_names.into_iter().map(|name| Measure::Check(name)).collect();

        let overall = measures
            .iter()
            .chain(&checks)
            .filter_map(|&measure| self.test_overall_difference(measure));
        let mut findings: Vec<_> = overall.collect();
        // The checks form one family, since a single one may apply to a single scenario.
        for family in measures.chunks(1).chain([&checks[..]]) {
            findings.extend(self.test_scenarios(family));
        }
        findings
    }

    /// `None` if `measure` does not apply to the pair.
    fn observe_pair(&self, measure: Measure, pair: [&'a Dialogue; 2]) -> Option<Observation<'a>> {
        let [baseline, candidate] =
            [0, 1].map(|side| self.runs[side].measure_quality(measure, pair[side]));
        Some(Observation { pair, qualities: [baseline?, candidate.unwrap_or(UNJUDGED)] })
    }

    fn test_overall_difference(&self, measure: Measure) -> Option<Finding<'a>> {
        // A dialogue that a check does not apply to has not failed it. So a check of one scenario is
        // weighed by that scenario's share of the run, and needs no more users than the run has.
        let observations = self.pairs.iter().map(|&pair| {
            self.observe_pair(measure, pair)
                .unwrap_or(Observation { pair, qualities: [[1.0; 2]; 2] })
        });
        let observations: Vec<_> = observations.collect();
        let create_test = |imputation| {
            NonInferiorityTest::new(
                &compute_user_differences(&observations, imputation),
                self.margin,
            )
        };
        let (worst_case, best_case) =
            (create_test(Imputation::WorstCase)?, create_test(Imputation::BestCase)?);
        let verdict = match (worst_case.compute_verdict(), best_case.compute_verdict()) {
            (Verdict::Pass, _) => Verdict::Pass,
            (_, Verdict::Regression) => Verdict::Regression,
            _ => Verdict::Inconclusive,
        };
        let mut finding = create_finding(measure, None, verdict, &observations);
        let [worst, best] = measure.get_scale();
        let limits = [worst_case.compute_limits()[0], best_case.compute_limits()[1]]
            .map(|limit| limit * (best - worst));
        if let Some(summary) = &mut finding.summary {
            summary.limits = Some([limits[0].min(limits[1]), limits[0].max(limits[1])]);
        }
        if verdict == Verdict::Inconclusive && observations.iter().all(Observation::is_judged) {
            let user_count = compute_user_differences(&observations, Imputation::NoChange).len();
            let advice = match worst_case.predict_user_count() {
                Some(needed) => format!(
                    "about {} dialogues of {needed} users are needed, or a wider margin",
                    (needed * observations.len()).div_ceil(user_count)
                ),
                None => {
                    "the difference is so near the margin that no practical number is enough".into()
                }
            };
            let (change, count) = (finding.reason.unwrap_or_default(), observations.len());
            finding.reason = Some(format!(
                "{change}, and {count} dialogues of {user_count} users are too few: {advice}"
            ));
        }
        Some(finding)
    }

    /// A finding for each measure of `family` in each scenario. One scenario alone is the whole run.
    fn test_scenarios(&self, family: &[Measure]) -> Vec<Finding<'a>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (index, &measure) in family.iter().enumerate() {
            for observation in
                self.pairs.iter().filter_map(|&pair| self.observe_pair(measure, pair))
            {
                groups
                    .entry((get_scenario_name(observation.pair[0]), index))
                    .or_default()
                    .push(observation);
            }
        }
        let scenarios: BTreeSet<_> =
            self.pairs.iter().map(|pair| get_scenario_name(pair[0])).collect();
        if scenarios.len() < 2 {
            return Vec::new();
        }
        let imputations = [Imputation::WorstCase, Imputation::NoChange, Imputation::BestCase];
        let differences = imputations.map(|imputation| {
            Vec::from_iter(groups.values().map(|group| compute_user_differences(group, imputation)))
        });
        let [worst_case, no_change] =
            [0, 1].map(|index| find_regressed_groups(&differences[index], self.margin));
        let findings =
            groups.iter().enumerate().map(|(index, (&(scenario, measure_index), group))| {
                let falls_in_best_case = compute_mean(&differences[2][index]) < Some(-self.margin);
                let verdict = if no_change[index] && falls_in_best_case {
                    Verdict::Regression
                } else if worst_case[index]
                    || no_change[index]
                    || group.iter().all(|o| o.qualities[1] == UNJUDGED)
                {
                    Verdict::Inconclusive
                } else {
                    Verdict::Pass
                };
                create_finding(family[measure_index], Some(scenario), verdict, group)
            });
        findings.collect()
    }

    /// These cover all the candidate's dialogues, whether or not the baseline has them.
    pub(super) fn test_required_checks(&self) -> Vec<Finding<'a>> {
        let candidate = &self.runs[1];
        let mut by_name = BTreeMap::<&str, Vec<_>>::new();
        for dialogue in &candidate.corpus.dialogues {
            for check in candidate.list_checks(dialogue).filter(|check| check.required) {
                let passed = candidate
                    .find_check_result(dialogue, &check.name)
                    .and_then(|result| result.passed);
                by_name.entry(&check.name).or_default().push((dialogue, passed));
            }
        }
        let findings = by_name.into_iter().map(|(name, results)| {
            let select = |status| {
                Vec::from_iter(
                    results.iter().filter(|(_, passed)| *passed == status).map(|&(d, _)| d),
                )
            };
            let (verdict, status, dialogues) = match (select(Some(false)), select(None)) {
                (failed, _) if !failed.is_empty() => (Verdict::Regression, "failed", failed),
                (_, unjudged) if !unjudged.is_empty() => {
                    (Verdict::Inconclusive, "unjudged", unjudged)
                }
                _ => (Verdict::Pass, "failed", Vec::new()),
            };
            Finding {
                kind: "required check",
                measure: name.to_owned(),
                verdict: Some(verdict),
                reason: Some(format!(
                    "{status} in {} of {} dialogues",
                    dialogues.len(),
                    results.len()
                )),
                examples: self.add_baselines(dialogues),
                ..Finding::default()
            }
        });
        findings.collect()
    }

    /// Latency and tokens for each reply, and tool calls for each dialogue. They have no verdict.
    pub(super) fn summarize_costs(&self) -> Vec<Finding<'a>> {
        let summarize_meta =
            |key| (key, PairedSummary::new(&self.pairs, None, |_, d| average_reply_meta(d, key)));
        let count_calls = |_, d: &Dialogue| Some(d.tool_calls.len() as f64);
        let summaries =
            ["latency_ms", "prompt_tokens", "completion_tokens"].map(summarize_meta).into_iter();
        let summaries =
            summaries.chain([("tool_calls", PairedSummary::new(&self.pairs, None, count_calls))]);
        let findings =
            summaries.filter(|(_, summary)| summary.dialogue_count > 0).map(|(name, summary)| {
                Finding {
                    kind: "cost",
                    measure: name.to_owned(),
                    summary: Some(summary),
                    ..Finding::default()
                }
            });
        findings.collect()
    }
}

/// With the means of the judged pairs and, for a failure, its reason and examples.
fn create_finding<'a>(
    measure: Measure,
    scenario: Option<&'a str>,
    verdict: Verdict,
    observations: &[Observation<'a>],
) -> Finding<'a> {
    let [worst, best] = measure.get_scale();
    let judged = observations.iter().filter(|o| o.is_judged());
    let values = judged
        .map(|o| (o.pair[0], o.qualities.map(|[quality, _]| worst + quality * (best - worst))));
    let summary = PairedSummary::from_values(&values.collect::<Vec<_>>(), None);
    let (mut reason, mut examples) = (None, Vec::new());
    if verdict != Verdict::Pass {
        let change = summary
            .baseline
            .zip(summary.candidate)
            .map(|(old, new)| format!("went from {old:.2} to {new:.2}"));
        let unjudged_count = observations.len() - summary.dialogue_count;
        reason = match verdict {
            Verdict::Inconclusive if unjudged_count > 0 => Some(format!(
                "{unjudged_count} of {} dialogues are unjudged in one run or both, which could change the verdict; CALL judge again",
                observations.len()
            )),
            _ => change.or_else(|| Some("fell, however its unjudged turns are scored".into())),
        };
        examples = list_worst_pairs(observations);
    }
    let (kind, name) = measure.get_kind_and_name();
    let summary = Some(PairedSummary { limits: None, ..summary });
    Finding {
        kind,
        measure: name.to_owned(),
        scenario,
        verdict: Some(verdict),
        summary,
        reason,
        examples,
    }
}

/// The pairs that fell, by the size of the fall, then those that may have fallen.
fn list_worst_pairs<'a>(observations: &[Observation<'a>]) -> Vec<Example<'a>> {
    let mut fallen: Vec<_> =
        observations.iter().filter(|o| o.compute_difference(Imputation::WorstCase) < 0.0).collect();
    let get_difference = |o: &Observation| o.compute_difference(Imputation::NoChange);
    fallen.sort_by(|a, b| get_difference(a).total_cmp(&get_difference(b)));
    fallen.into_iter().map(|o| o.pair.map(Some)).collect()
}
