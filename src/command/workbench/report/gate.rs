//! The report of `check_regression`.

use serde_json::{Value, json};

use super::page::render_page;
use crate::error::Result;
use crate::evaluate::gate::{Finding, Gate, RunResults, format_verdict, list_outcomes};
use crate::evaluate::transcript::list_lines;
use crate::store::Store;
use crate::store::corpus::Dialogue;
use crate::store::scenarios::ASSISTANT;

/// How many pairs of transcripts each failure shows.
const MAX_EXAMPLES: usize = 5;

pub fn render_gate_report(store: &Store, gate: &Gate) -> Result<String> {
    let [baseline, candidate] = gate.comparison.get_names();
    let verdict = format_verdict(gate.get_verdict());
    let failures = gate.findings.iter().filter(|finding| finding.is_failure());
    let figures = gate.list_notable_findings().filter_map(|finding| {
        let summary = finding.summary.as_ref()?;
        let [low, high] = [0, 1].map(|side| summary.limits.map(|limits| limits[side]));
        Some(json!({
            "measure": finding.format_title(), "verdict": finding.verdict.map_or("", format_verdict),
            "users": summary.user_count, "dialogues": summary.dialogue_count,
            "baseline": summary.baseline, "candidate": summary.candidate,
            "difference": summary.difference, "low": low, "high": high,
        }))
    });
    let mut fallen_scenarios: Vec<_> = failures
        .clone()
        .filter(|finding| finding.summary.is_some())
        .filter_map(|finding| finding.scenario)
        .collect();
    fallen_scenarios.sort_unstable();
    fallen_scenarios.dedup();
    let remarks = gate.findings.iter().filter(|finding| finding.verdict.is_none());
    let notes: Vec<_> = remarks.filter_map(|finding| finding.reason.as_ref()).collect();
    let section = json!({
        "kind": "gate", "title": format!("Verdict: {verdict}"), "verdict": verdict,
        "baseline": baseline, "candidate": candidate, "margin": gate.comparison.margin,
        "notes": notes, "scenarios": fallen_scenarios, "rows": figures.collect::<Vec<_>>(),
        "failures": failures.map(|finding| describe_failure(gate, finding)).collect::<Vec<_>>(),
    });
    render_page(store, &format!("{candidate} against {baseline}"), &[section])
}

fn describe_failure(gate: &Gate, finding: &Finding) -> Value {
    let examples = finding.examples.iter().take(MAX_EXAMPLES).map(|example| {
        let sides = gate.comparison.runs.iter().zip(example).zip(["Baseline", "Candidate"]);
        Vec::from_iter(
            sides.filter_map(|((run, &dialogue), side)| Some(quote_dialogue(side, run, dialogue?))),
        )
    });
    json!({
        "title": finding.format_title(), "verdict": finding.verdict.map(format_verdict), "reason": finding.reason,
        "example_count": finding.examples.len(), "examples": examples.collect::<Vec<_>>(),
    })
}

fn quote_dialogue(side: &str, run: &RunResults, dialogue: &Dialogue) -> Value {
    let turns = list_lines(dialogue).into_iter().map(|line| {
        let is_reply = line.is_tool || line.label == ASSISTANT;
        json!({"speaker": line.label, "text": line.text, "is_reply": is_reply, "is_tool": line.is_tool})
    });
    let outcomes = list_outcomes(run, dialogue).into_iter();
    let outcomes =
        outcomes.map(|outcome| json!({"text": outcome.text, "is_failure": outcome.is_failure}));
    json!({
        "corpus": format!("{side}: {}", run.corpus.name), "id": run.corpus.format_public_id(dialogue),
        "goal": dialogue.goal, "people": [], "outcomes": outcomes.collect::<Vec<_>>(), "turns": turns.collect::<Vec<_>>(),
    })
}
