use foldhash::HashMap;

use super::simulate::AMONG;
use crate::client::preview_requests;
use crate::command::evaluation::{DRY_RUN, TOKEN_BUDGET};
use crate::command::{Call, Command, Parameter};
use crate::error::Result;
use crate::model::DEFAULT_SPEAKER;
use crate::privacy::Pseudonymizer;
use crate::simulate::summaries::{Excerpt, fill_topics};
use crate::store::corpus::Dialogue;
use crate::store::table::{Table, row};

pub const COMMAND: Command = Command {
    name: "summarize_topics",
    summary: "Gives each dialogue that has no topic one of at most four words, from its turns 51 to 70 or its middle 20.",
    parameters: &[
        Parameter::new_required("corpus", "The corpus."),
        Parameter::new_model(DEFAULT_SPEAKER),
        AMONG,
        Parameter::CONCURRENCY,
        Parameter::with_default(
            "replace",
            "false",
            "Summarise the dialogues that have a topic too.",
        ),
        TOKEN_BUDGET,
        DRY_RUN,
    ],
    example: "CALL summarize_topics('sample', among => (SELECT min(dialogue) FROM dialogues), replace => true)",
    run: run_summarize_topics,
};

fn run_summarize_topics(call: &Call) -> Result<Table> {
    let corpus: String = call.get("corpus")?;
    call.store.require_autocommit()?;
    let ids = call
        .arguments
        .get_list("among")?
        .map_or_else(|| call.store.list_dialogue_ids(&corpus), Ok)?;
    let mut dialogues: Vec<_> =
        ids.iter().map(|id| call.store.load_dialogue(&corpus, id)).collect::<Result<_>>()?;
    if call.get("replace")? {
        dialogues.iter_mut().for_each(|dialogue| dialogue.topic = None);
    }
    let mut prompted = dialogues.clone();
    if let Some(pseudonymizer) = Pseudonymizer::from_store(call.store, &corpus)? {
        prompted.iter_mut().try_for_each(|dialogue| pseudonymizer.replace_text(dialogue))?;
    }
    let turns: HashMap<_, _> =
        prompted.into_iter().map(|dialogue| (dialogue.id, dialogue.turns)).collect();
    let create_excerpt = |dialogue: &Dialogue| Excerpt::new(&turns[&dialogue.id], 0);
    if call.get("dry_run")? {
        let pending = dialogues.iter().filter(|dialogue| dialogue.topic.is_none());
        let excerpts: Vec<_> =
            pending.map(create_excerpt).filter(|excerpt| !excerpt.is_empty()).collect();
        return Ok(preview_requests(excerpts.len(), |index| excerpts[index].build_request()));
    }
    fill_topics(&mut call.create_model_client()?, &corpus, &mut dialogues, |dialogue| {
        Some(create_excerpt(dialogue))
    })?;
    Ok(Table::new(
        &["dialogue", "topic"],
        dialogues.into_iter().map(|dialogue| row![dialogue.id, dialogue.topic]),
    ))
}
