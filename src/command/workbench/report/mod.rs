//! `report`: the results of other commands, on one page. No figure is computed here.

mod comparison;
mod gate;
mod page;
mod sections;

use std::path::Path;

use crate::command::{Call, Command, Parameter};
use crate::error::{Error, Result, bail};
use crate::export::file::Destination;
use crate::store::Store;
use crate::store::table::{Table, row};
pub use gate::render_gate_report;
use page::Page;

pub const COMMAND: Command = Command {
    name: "report",
    summary: "Writes one self-contained HTML page with plots. If nothing is named, it covers every simulation, persona set and judged corpus.",
    parameters: &[
        Parameter::new_required("path", "The .html file to write."),
        Parameter::new_optional("human", "The real corpus; by default each simulation's source."),
        Parameter::new_optional(
            "simulated",
            "The corpora to measure against it, with commas between them.",
        ),
        Parameter::new_optional("personas", "Persona sets to audit, with commas between them."),
        Parameter::new_optional(
            "judged",
            "Corpora whose scores to show by group, with commas between them.",
        ),
        Parameter::with_default("title", "'Dialogue report'", "The page's heading."),
        Parameter::with_default(
            "dialogues",
            "3",
            "How many dialogues of each corpus to quote; 0 quotes none.",
        ),
        Parameter::new_optional("plots", "A directory in which to save each plot as SVG too."),
        Parameter::new_optional("level", "As in compare."),
        Parameter::new_optional("side", "As in compare."),
        Parameter::new_optional("features", "As in compare."),
        Parameter::new_optional("paired", "As in compare."),
        Parameter::SEED,
        Parameter::new_optional("encoder", "As in detect."),
    ],
    example: "CALL report('report.html', 'sample')",
    run: run_report,
};

/// What a report covers.
struct Subjects {
    /// Each real corpus, with a corpus to measure against it if there is one.
    pairs: Vec<(String, Option<String>)>,
    personas: Vec<String>,
    judged: Vec<String>,
}

fn select_subjects(call: &Call) -> Result<Subjects> {
    let store = call.store;
    let human: Option<String> = call.get("human")?;
    let [simulated, personas, judged] =
        ["simulated", "personas", "judged"].map(|name| call.arguments.get_list(name));
    let (simulated, personas, judged) = (simulated?, personas?, judged?);
    let covers_all =
        human.is_none() && simulated.is_none() && personas.is_none() && judged.is_none();
    let mut all_judged = store.list_judged_corpora()?;
    let all_personas = store.list_complete_persona_sets()?;
    all_judged
        .retain(|name| covers_all || simulated.as_ref().is_some_and(|named| named.contains(name)));

    let mut pairs = Vec::new();
    if let Some(simulated) = simulated {
        for name in simulated {
            match human.clone().or(store.load_corpus(&name)?.source) {
                Some(human) => pairs.push((human, Some(name))),
                None if all_judged.contains(&name) => {}
                None => pairs.push((name, None)),
            }
        }
    } else if covers_all || human.is_some() {
        human.as_ref().map(|name| store.load_corpus(name)).transpose()?;
        pairs = store.list_simulation_pairs(human.as_deref())?;
    }
    let personas = personas.unwrap_or(if covers_all { all_personas } else { Vec::new() });
    Ok(Subjects { pairs, personas, judged: judged.unwrap_or(all_judged) })
}

pub fn create_html_destination(store: &Store, path: &str) -> Result<Destination> {
    let destination = Destination::new(store, path)?;
    if !matches!(&*destination.get_extension(), "html" | "htm") {
        bail!("a report is an HTML page, so {path} must end in .html");
    }
    Ok(destination)
}

fn run_report(call: &Call) -> Result<Table> {
    let path: String = call.get("path")?;
    let destination = create_html_destination(call.store, &path)?;
    let Subjects { pairs, personas, judged } = select_subjects(call)?;
    let mut page = Page::new(call)?;
    let mut sections = Vec::new();
    for (human, simulated) in &pairs {
        sections.push(match simulated {
            Some(simulated) => comparison::build_section(&mut page, human, simulated)?,
            None => sections::build_corpus_section(&mut page, human)?,
        });
    }
    for name in &personas {
        sections.push(sections::build_audit_section(&mut page, name)?);
    }
    for name in &judged {
        sections.push(sections::build_scores_section(&mut page, name)?);
    }
    if sections.is_empty() {
        bail!("there is nothing to report on yet; import a corpus or personas first");
    }
    let html = page::render_page(call.store, &call.get::<String>("title")?, &sections)?;

    let mut written = vec![row![path]];
    if let Some(plot_directory) = call.get::<Option<String>>("plots")? {
        let plot_directory = Path::new(&plot_directory);
        std::fs::create_dir_all(plot_directory).map_err(Error::file(plot_directory))?;
        for (name, svg) in &page.plots {
            Destination::new(call.store, plot_directory.join(name))?.write_text(svg)?;
            written.push(row![plot_directory.join(name).display().to_string()]);
        }
    }
    destination.write_text(&html)?;
    Ok(Table::new(&["path"], written))
}
