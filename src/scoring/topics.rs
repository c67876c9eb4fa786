//! Topics that are fitted on a corpus.

use std::sync::Arc;

use super::load_lexicon;
use crate::error::{Error, Result};
use crate::store::Store;
use crate::store::corpus::CORPUS;
use crate::store::lexica::TopicsState;
use crate::text::lexicon::{Lexicon, LexiconKind, Term};
use crate::text::{Tokens, train};

/// Topics are fitted on an even sample of a larger corpus.
const MAX_DIALOGUES: usize = 5000;
const DEFAULT_TOPIC_COUNT: usize = 50;

/// A document is one speaker in one dialogue.
pub fn fit_topics(store: &Store, corpus: &str, topic_count: usize, seed: u64) -> Result<Vec<Term>> {
    let mut documents = Vec::new();
    store.run_in_deferred_transaction(|| {
        let ids = store.list_dialogue_ids(corpus)?;
        for id in ids.iter().step_by(ids.len().div_ceil(MAX_DIALOGUES).max(1)) {
            let dialogue = store.load_dialogue(corpus, id)?;
            for person in &dialogue.participants {
                let turns = dialogue.turns.iter().filter(|turn| turn.speaker == person.speaker);
                let text = turns.map(|turn| &*turn.text).collect::<Vec<_>>().join("\n");
                documents.push(Tokens::new(&text));
            }
        }
        Ok(())
    })?;
    train::fit_topics(&documents, topic_count, seed)
}

/// The name and the lexicon of the topics that measure `corpus` when no lexicon is bound; `None`
/// if their source has no words. They are fitted on first use and after any change to the source's
/// turns, and saved if the write lock is available.
pub fn load_default_topics(store: &Store, corpus: &str) -> Result<Option<(String, Arc<Lexicon>)>> {
    let Some(state) = store.get_topics_state(corpus)? else { return Ok(None) };
    if let Some(name) = state.lexicon.as_ref().filter(|_| state.is_current) {
        return Ok(Some((name.clone(), load_lexicon(store, name)?)));
    }
    let terms = fit_default_topics(store, &state)?;
    if terms.is_empty() {
        return Ok(None);
    }
    let name = store.choose_topics_name(&state)?;
    store.try_write(|| store.save_default_topics(corpus, &state, &terms))?;
    Ok(Some((name, Arc::new(Lexicon::new(LexiconKind::Weighted, &terms)))))
}

/// The terms of the lexicon that measures the feature `topic` in `corpus`.
pub fn load_topic_terms(store: &Store, corpus: &str) -> Result<Arc<Vec<Term>>> {
    store.require_result(CORPUS, corpus)?;
    if let Some(name) = store.get_bound_lexicon(corpus, "topic")? {
        return store.load_terms(&name).map(Arc::new);
    }
    let is_default = (store.load_definitions()?.iter()).any(|definition| {
        definition.feature.eq_ignore_ascii_case("topic") && definition.uses_default_topics()
    });
    let state = store.get_topics_state(corpus)?.filter(|_| is_default);
    state.map_or(Ok(Arc::default()), |state| fit_default_topics(store, &state))
}

/// The result is cached, so that saving it later takes no second fit.
fn fit_default_topics(store: &Store, state: &TopicsState) -> Result<Arc<Vec<Term>>> {
    store.cache.get_or_load(&state.source, state.source_version, || {
        match fit_topics(store, &state.source, DEFAULT_TOPIC_COUNT, 0) {
            Err(Error::Invalid(_)) => Ok(Vec::new()),
            terms => terms,
        }
    })
}
