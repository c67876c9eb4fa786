use crate::command::workbench::report::{create_html_destination, render_gate_report};
use crate::command::{Call, Command, Parameter};
use crate::error::{Result, bail};
use crate::evaluate::gate::junit::format_junit;
use crate::evaluate::gate::{Gate, RunResults};
use crate::export::file::Destination;
use crate::store::table::Table;

pub const COMMAND: Command = Command {
    name: "check_regression",
    summary: "Fails unless a candidate run is shown to be no worse than a baseline: with exit code 3 for a regression, and 4 if the evidence is inconclusive.",
    parameters: &[
        Parameter::new_required("baseline", "The run of the version that you trust."),
        Parameter::new_required(
            "candidate",
            "The run of the new version, with the same users and settings.",
        ),
        Parameter::with_default(
            "margin",
            "0.1",
            "The fall to tolerate, as a share of each scale: 0.1 is 10 percentage points of a rate, and 0.4 on a rubric.",
        ),
        Parameter::new_optional("junit", "A JUnit XML file to write."),
        Parameter::new_optional(
            "report",
            "An .html file to write, with the transcripts of each failure.",
        ),
    ],
    example: "CALL import_corpus('same', (SELECT dialogue, speaker, text FROM utterances));
CALL import_corpus('again', (SELECT dialogue, speaker, text FROM utterances WHERE corpus = 'same'));
INSERT INTO run_checks SELECT name, '', 'greets', 'regex', 'hello', 0 FROM corpora;
INSERT INTO check_results SELECT corpus, dialogue, 'greets', 1, NULL FROM dialogues;
CALL check_regression('same', 'again', margin => 0.3, junit => 'gate.xml', report => 'gate.html')",
    run: run_check_regression,
};

fn run_check_regression(call: &Call) -> Result<Table> {
    let (store, margin) = (call.store, call.get::<f64>("margin")?);
    if margin <= 0.0 || margin >= 1.0 {
        bail!(
            "the argument 'margin' is a share of the scale, so it must be above 0 and below 1, not {margin}"
        );
    }
    let (junit, report): (Option<String>, Option<String>) =
        (call.get("junit")?, call.get("report")?);
    if junit.is_some() && junit == report {
        bail!("the arguments 'junit' and 'report' name the same file");
    }
    let junit = junit.map(|path| Destination::new(store, path)).transpose()?;
    let report = report.map(|path| create_html_destination(store, &path)).transpose()?;
    let load_run = |argument| RunResults::from_store(store, &call.get::<String>(argument)?);
    let runs = [load_run("baseline")?, load_run("candidate")?];
    let gate = Gate::from_runs(store, &runs, margin)?;
    if let Some(destination) = junit {
        destination.write_text(&format_junit(&gate))?;
    }
    if let Some(destination) = report {
        destination.write_text(&render_gate_report(store, &gate)?)?;
    }
    if let Some(error) = gate.to_error() {
        call.fail_after_result(error);
    }
    Ok(gate.to_table())
}
