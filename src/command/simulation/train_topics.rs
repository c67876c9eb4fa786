use crate::command::{Call, Command, Parameter};
use crate::error::Result;
use crate::scoring::topics::fit_topics;
use crate::store::job::Origin;
use crate::store::table::{Table, row};
use crate::text::lexicon::LexiconKind;

pub const COMMAND: Command = Command {
    name: "train_topics",
    summary: "Fits topics to a corpus, as a lexicon in which a weight is p(topic given word).",
    parameters: &[
        Parameter::new_required("name", "The new lexicon."),
        Parameter::new_required("source", "The corpus. A document is one speaker in one dialogue."),
        Parameter::with_default("topics", "50", "How many."),
        Parameter::SEED,
        Parameter::REPLACE,
    ],
    example: "CALL train_topics('themes', source => 'sample', topics => 5)",
    run: run_train_topics,
};

fn run_train_topics(call: &Call) -> Result<Table> {
    let (name, count): (String, _) =
        (call.get("name")?, call.arguments.get_in_range("topics", 2..=2000)?);
    let terms = fit_topics(call.store, &call.get::<String>("source")?, count, call.get("seed")?)?;
    call.store.save_lexicon(
        &name,
        LexiconKind::Weighted,
        &terms,
        Origin::Computed,
        call.get("replace")?,
    )?;
    let words = terms.chunk_by(|a, b| a.term == b.term).count();
    Ok(Table::new(&["lexicon", "topics", "words"], [row![name, count, words]]))
}
