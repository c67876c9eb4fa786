//! The regression gate: whether a candidate run is shown to be no worse than a baseline.
//!
//! Each test gives a [`Finding`], and the most severe verdict among them is the gate's. Missing
//! evidence is a finding too, so nothing passes by being left out.

mod comparability;
pub mod junit;
mod measures;
mod tools;

use super::corpus::has_same_user_and_scenario;
pub use super::results::RunResults;
use super::runs::PairedSummary;
use crate::error::{Error, Result};
pub use crate::stats::noninferiority::Verdict;
use crate::store::Store;
use crate::store::corpus::Dialogue;
use crate::store::table::{Table, row};

/// How many findings an error message lists.
const MAX_LISTED_FINDINGS: usize = 10;

/// A baseline's dialogue and the candidate's, either of which may be missing.
pub type Example<'a> = [Option<&'a Dialogue>; 2];

#[derive(Default)]
pub struct Finding<'a> {
    /// Such as `rubric`, `check` or `settings`.
    pub kind: &'static str,
    pub measure: String,
    /// `None` for the whole run.
    pub scenario: Option<&'a str>,
    /// `None` for a figure that is only shown.
    pub verdict: Option<Verdict>,
    pub summary: Option<PairedSummary>,
    pub reason: Option<String>,
    /// The dialogues that caused a failure, worst first.
    pub examples: Vec<Example<'a>>,
}

impl Finding<'_> {
    fn new_inconclusive(kind: &'static str, measure: &str, reason: String) -> Self {
        let (measure, verdict) = (measure.to_owned(), Some(Verdict::Inconclusive));
        Self { kind, measure, verdict, reason: Some(reason), ..Self::default() }
    }

    pub fn is_failure(&self) -> bool {
        self.verdict > Some(Verdict::Pass)
    }

    /// Such as `rubric 'empathy' in scenario 'return'`.
    pub fn format_title(&self) -> String {
        let scenario =
            self.scenario.map(|name| format!(" in scenario '{name}'")).unwrap_or_default();
        format!("{} '{}'{scenario}", self.kind, self.measure)
    }
}

pub fn format_verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Pass => "pass",
        Verdict::Inconclusive => "inconclusive",
        Verdict::Regression => "regression",
    }
}

/// What the tests read.
pub struct Comparison<'a> {
    /// The baseline and the candidate.
    pub runs: &'a [RunResults; 2],
    /// As a share of each measure's scale.
    pub margin: f64,
    pairs: Vec<[&'a Dialogue; 2]>,
}

pub struct Gate<'a> {
    pub comparison: Comparison<'a>,
    /// The most severe first.
    pub findings: Vec<Finding<'a>>,
}

impl<'a> Gate<'a> {
    pub fn from_runs(store: &Store, runs: &'a [RunResults; 2], margin: f64) -> Result<Self> {
        let pairs = runs[0].corpus.find_pairs(&runs[1].corpus, has_same_user_and_scenario)?;
        let comparison = Comparison { runs, margin, pairs };
        let confounds = comparison.find_confounds(store)?;
        let mut measured = comparison.test_measures();
        for finding in &mut measured {
            if !confounds.is_empty() && finding.verdict == Some(Verdict::Regression) {
                finding.verdict = Some(Verdict::Inconclusive);
                let reason = finding.reason.get_or_insert_default();
                reason.push_str(", but the runs differ in more than the bot");
            }
        }
        let mut findings = comparison.test_required_checks();
        // More users would not undo the failure of a required check, so its rate needs no advice.
        measured.retain(|rate| {
            let is_failed = |required: &Finding| {
                required.verdict == Some(Verdict::Regression) && required.measure == rate.measure
            };
            rate.kind != "check"
                || rate.verdict != Some(Verdict::Inconclusive)
                || !findings.iter().any(is_failed)
        });
        findings.extend(confounds);
        findings.extend(comparison.find_missing_evidence(store)?);
        findings.extend(comparison.find_unexpected_tools());
        findings.extend(measured);
        findings.extend(comparison.find_server_change(store)?);
        findings.extend(comparison.summarize_costs());
        findings
            .iter_mut()
            .flat_map(|finding| &mut finding.summary)
            .for_each(PairedSummary::round_figures);
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.verdict));
        Ok(Self { comparison, findings })
    }

    pub fn get_verdict(&self) -> Verdict {
        self.findings
            .iter()
            .filter_map(|finding| finding.verdict)
            .max()
            .unwrap_or(Verdict::Inconclusive)
    }

    /// Every finding but the scenarios that passed.
    pub fn list_notable_findings(&self) -> impl Iterator<Item = &Finding<'a>> {
        self.findings.iter().filter(|finding| finding.scenario.is_none() || finding.is_failure())
    }

    pub fn to_table(&self) -> Table {
        let columns =
            [&["kind", "measure", "scenario", "verdict"][..], &PairedSummary::COLUMNS, &["reason"]];
        let rows = self.list_notable_findings().map(|finding| {
            let Finding { kind, measure, scenario, verdict, summary, reason, .. } = finding;
            let no_figures = || vec![rusqlite::types::Value::Null; PairedSummary::COLUMNS.len()];
            let figures = summary.as_ref().map_or_else(no_figures, PairedSummary::to_row);
            [
                row![*kind, measure, *scenario, verdict.map(format_verdict)],
                figures,
                row![reason.as_ref()],
            ]
            .concat()
        });
        Table::new(&columns.concat(), rows)
    }

    /// `None` if the candidate passes.
    pub fn to_error(&self) -> Option<Error> {
        let verdict = self.get_verdict();
        let causes = self.findings.iter().filter(|finding| finding.verdict == Some(verdict));
        let format_cause = |finding: &Finding| {
            format!("{}: {}", finding.format_title(), finding.reason.as_deref().unwrap_or_default())
        };
        let mut reasons: Vec<_> = causes.map(format_cause).collect();
        if reasons.len() > MAX_LISTED_FINDINGS {
            let omitted_count = reasons.drain(MAX_LISTED_FINDINGS..).count();
            reasons.push(format!("and {omitted_count} more, which the result lists"));
        }
        let [baseline, candidate] = self.comparison.get_names().map(String::from);
        match verdict {
            Verdict::Pass => None,
            Verdict::Inconclusive => Some(Error::Inconclusive { baseline, candidate, reasons }),
            Verdict::Regression => Some(Error::Regression { baseline, candidate, reasons }),
        }
    }
}

impl<'a> Comparison<'a> {
    pub fn get_names(&self) -> [&'a str; 2] {
        self.runs.each_ref().map(|run| run.corpus.name.as_str())
    }

    /// Each of the candidate's `dialogues` with its counterpart, if it has one.
    fn add_baselines(&self, dialogues: impl IntoIterator<Item = &'a Dialogue>) -> Vec<Example<'a>> {
        let baselines: foldhash::HashMap<_, _> =
            self.pairs.iter().map(|&[a, b]| (&b.id, a)).collect();
        dialogues.into_iter().map(|d| [baselines.get(&d.id).copied(), Some(d)]).collect()
    }
}

/// A score, a check or an error of one dialogue, for a person to read.
pub struct Outcome {
    pub text: String,
    pub is_failure: bool,
}

pub fn list_outcomes(run: &RunResults, dialogue: &Dialogue) -> Vec<Outcome> {
    let to_outcome = |label: String, reason: Option<&String>, is_failure| Outcome {
        text: reason.map_or(label.clone(), |reason| format!("{label}: {reason}")),
        is_failure,
    };
    let mut outcomes = Vec::new();
    let meta = dialogue.parse_meta();
    if dialogue.is_broken() {
        outcomes.push(to_outcome("the bot failed".into(), meta.error.as_ref(), true));
    }
    for error in meta.abandoned.iter().flatten().filter_map(|session| session.error.as_ref()) {
        outcomes.push(to_outcome("a session was restarted".into(), Some(error), true));
    }
    for (number, turn) in
        (1..).zip(&dialogue.turns).filter(|(_, turn)| super::corpus::is_reply(turn))
    {
        if let attempts @ 2.. = turn.parse_meta().attempts {
            outcomes.push(to_outcome(
                format!("turn {number} took {attempts} attempts"),
                None,
                true,
            ));
        }
    }
    for check in run.list_checks(dialogue) {
        let result = run.find_check_result(dialogue, &check.name);
        let passed = result.and_then(|result| result.passed);
        let status =
            passed.map_or("is unjudged", |passed| if passed { "passed" } else { "failed" });
        let reason = result.and_then(|result| result.reason.as_ref());
        outcomes.push(to_outcome(
            format!("check '{}' {status}", check.name),
            reason,
            passed != Some(true),
        ));
    }
    for judging in &run.judgings {
        let score = run.find_score(dialogue, &judging.rubric);
        let mean = score.and_then(|score| score.mean);
        let status = mean.map_or("is unjudged".into(), |mean| format!("scored {mean:.1}"));
        let reason = score.and_then(|score| score.reason.as_ref());
        outcomes.push(to_outcome(format!("{} {status}", judging.rubric), reason, mean.is_none()));
    }
    outcomes
}
