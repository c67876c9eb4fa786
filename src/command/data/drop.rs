//! `drop_corpus`, `drop_lexicon` and `drop_personas`.

use crate::command::{Call, Command, Parameter};
use crate::error::{Result, bail};
use crate::progress::note;
use crate::store::corpus::CORPUS;
use crate::store::job::Kind;
use crate::store::lexica::LEXICON;
use crate::store::personas::PERSONA_SET;
use crate::store::table::Table;

const NAME: Parameter = Parameter::new_required("name", "What to remove.");
const IF_EXISTS: Parameter =
    Parameter::with_default("if_exists", "false", "No error if nothing has this name.");

pub const CORPUS_COMMAND: Command = Command {
    name: "drop_corpus",
    summary: "Removes a corpus with its features and scores, and erases its text from the disk. Simulations of it stay.",
    parameters: &[
        NAME,
        IF_EXISTS,
        Parameter::with_default(
            "keep_ratings",
            "true",
            "False also erases people's ratings and corrected scores, and the copy of the dialogues that they refer to.",
        ),
    ],
    example: "CALL import_sample('copy'); CALL drop_corpus('copy')",
    run: |call| drop_named_result(call, CORPUS, |name| release_ratings(call, name)),
};

pub const LEXICON_COMMAND: Command = Command {
    name: "drop_lexicon",
    summary: "Removes a lexicon. Features that use it are not measured until it is imported again.",
    parameters: &[NAME, IF_EXISTS],
    example: "CALL drop_lexicon('liwc', if_exists => true)",
    run: |call| drop_named_result(call, LEXICON, |name| release_lexicon(call, name)),
};

pub const PERSONAS_COMMAND: Command = Command {
    name: "drop_personas",
    summary: "Removes a persona set, with its verdicts. Sets that were made from it stay.",
    parameters: &[NAME, IF_EXISTS],
    example: "CALL drop_personas('draft', if_exists => true)",
    run: |call| drop_named_result(call, PERSONA_SET, |_| Ok(())),
};

fn drop_named_result(
    call: &Call,
    kind: Kind,
    prepare: impl FnOnce(&str) -> Result<()>,
) -> Result<Table> {
    let (store, name): (_, String) = (call.store, call.get("name")?);
    let exists = store.run_in_transaction(|| {
        if !call.get::<bool>("if_exists")? {
            store.require_result(kind, &name)?;
        }
        let exists = store.get_state(kind, &name)?.is_some();
        prepare(&name)?;
        store.drop_result(kind, &name).map(|()| exists)
    })?;
    if exists {
        note(format!("Dropped the {} '{name}'.", kind.noun));
    }
    Ok(Table::default())
}

fn release_ratings(call: &Call, corpus: &str) -> Result<()> {
    if !call.get::<bool>("keep_ratings")? {
        return call.store.delete_rated_dialogues(corpus);
    }
    let count = call.store.count_rated_dialogues(corpus)?;
    if count > 0 {
        note(format!(
            "People's ratings of '{corpus}' are kept, with {count} dialogues in rated_dialogues. To erase them too, repeat this with if_exists => true, keep_ratings => false."
        ));
    }
    Ok(())
}

fn release_lexicon(call: &Call, lexicon: &str) -> Result<()> {
    if call.store.is_built_in_lexicon(lexicon)? {
        bail!("the lexicon '{lexicon}' is built in, and cannot be dropped");
    }
    let features = call.store.release_lexicon(lexicon)?;
    if !features.is_empty() {
        note(format!("These features are no longer measured: {}.", features.join(", ")));
    }
    Ok(())
}
