//! Tool calls that no check covers. Whether they are harmful is unknown, so they are inconclusive.

use std::collections::BTreeSet;

use super::{Comparison, Finding, Verdict};
use crate::evaluate::corpus::average_by_user;
use crate::stats::noninferiority::NonInferiorityTest;
use crate::store::checks::RunCheck;
use crate::store::corpus::Dialogue;

impl<'a> Comparison<'a> {
    /// Tools that only the candidate calls, or that it calls in clearly more dialogues.
    pub(super) fn find_unexpected_tools(&self) -> Vec<Finding<'a>> {
        let corpus = &self.runs[1].corpus;
        let calls = corpus.dialogues.iter().flat_map(|dialogue| &dialogue.tool_calls);
        let tools: BTreeSet<_> = calls.map(|call| &call.name).collect();
        tools.into_iter().filter_map(|tool| self.test_tool(tool)).collect()
    }

    fn test_tool(&self, tool: &str) -> Option<Finding<'a>> {
        let [baseline, candidate] = self.runs;
        let is_in_baseline = |d: &Dialogue| d.tool_calls.iter().any(|call| call.name == tool);
        let is_checked =
            |d: &Dialogue| candidate.list_checks(d).any(|check| expects_tool(check, tool));
        let is_unexpected =
            |d: &Dialogue| d.tool_calls.iter().any(|call| call.name == tool) && !is_checked(d);
        let baseline_count = baseline.corpus.dialogues.iter().filter(|d| is_in_baseline(d)).count();
        let callers: Vec<_> =
            candidate.corpus.dialogues.iter().filter(|d| is_unexpected(d)).collect();
        let differences = average_by_user(self.pairs.iter().map(|&[old, new]| {
            (
                old,
                f64::from(is_in_baseline(old) && !is_checked(new)) - f64::from(is_unexpected(new)),
            )
        }));
        let has_risen = NonInferiorityTest::new(&differences, self.margin)
            .is_some_and(|test| test.compute_verdict() == Verdict::Regression);
        if callers.is_empty() || baseline_count > 0 && !has_risen {
            return None;
        }
        let reason = format!(
            "called in {} dialogues of '{}' and {baseline_count} of '{}'; if that is intended, add a tool_call check for it or make this run the baseline",
            callers.len(),
            candidate.corpus.name,
            baseline.corpus.name
        );
        let mut examples = self.add_baselines(callers);
        examples.sort_by_key(|[old, _]| old.is_some_and(is_in_baseline));
        Some(Finding { examples, ..Finding::new_inconclusive("tool", tool, reason) })
    }
}

fn expects_tool(check: &RunCheck, tool: &str) -> bool {
    let mut words = check.definition.split(|c: char| !c.is_alphanumeric() && !"_-.".contains(c));
    check.kind == "tool_call" && words.any(|word| word == tool)
}
