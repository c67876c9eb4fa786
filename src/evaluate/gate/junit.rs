//! The gate's findings as JUnit XML, which CI systems show as test results.

use super::{Finding, Gate, format_verdict, list_outcomes};

/// How many dialogues the text of a failure describes.
const MAX_EXAMPLES: usize = 10;

/// A test case for each finding that has a verdict. An inconclusive one is a failure too.
pub fn format_junit(gate: &Gate) -> String {
    let [baseline, candidate] = gate.comparison.get_names();
    let cases: Vec<_> =
        gate.findings.iter().filter_map(|finding| format_test_case(gate, finding)).collect();
    let failure_count = gate.findings.iter().filter(|finding| finding.is_failure()).count();
    let counts = format!(
        r#"tests="{}" failures="{failure_count}" errors="0" skipped="0" time="0""#,
        cases.len()
    );
    let name = escape_xml(&format!("{candidate} against {baseline}"));
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"check_regression\" {counts}>\n<testsuite name=\"{name}\" {counts}>\n{}</testsuite>\n</testsuites>\n",
        cases.concat()
    )
}

fn format_test_case(gate: &Gate, finding: &Finding) -> Option<String> {
    let verdict = format_verdict(finding.verdict?);
    let (class, name) = (finding.kind.replace(' ', "_"), escape_xml(&finding.format_title()));
    let start_tag = format!(r#"<testcase classname="colloq.{class}" name="{name}" time="0""#);
    if !finding.is_failure() {
        return Some(format!("{start_tag}/>\n"));
    }
    let message = format!("{verdict}: {}", finding.reason.as_deref().unwrap_or_default());
    let (candidate, mut lines) = (&gate.comparison.runs[1], vec![message.clone()]);
    for dialogue in finding.examples.iter().filter_map(|[_, dialogue]| *dialogue).take(MAX_EXAMPLES)
    {
        lines.push(format!("dialogue {}", candidate.corpus.format_public_id(dialogue)));
        lines.extend(
            list_outcomes(candidate, dialogue).iter().map(|outcome| format!("  {}", outcome.text)),
        );
    }
    let (message, text) = (escape_xml(&message), escape_xml(&lines.join("\n")));
    Some(format!(
        "{start_tag}>\n<failure type=\"{verdict}\" message=\"{message}\">{text}</failure>\n</testcase>\n"
    ))
}

/// Also removes the characters that XML 1.0 forbids even when they are escaped.
fn escape_xml(text: &str) -> String {
    let is_forbidden = |c| matches!(c, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}');
    quick_xml::escape::escape(text.replace(is_forbidden, "")).into_owned()
}
