//! Scoring just the dialogues whose features a statement reads.
//!
//! The statement runs against shadow views (see `store::feature_views`), which call
//! [`compute_feature`] for each value that is not stored. Scores stay in memory while it runs, so
//! it needs no write lock. They are saved afterwards if that lock is available.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use rusqlite::Statement;

use super::bindings::{Binding, InputSnapshot};
use super::corpus::{CorpusScorer, SpeakerScores};
use super::extract_features;
use super::topics::load_default_topics;
use super::vector_arithmetic::check_vector_arithmetic;
use crate::error::{Error, Result, invalid};
use crate::progress::note;
use crate::store::Store;
use crate::store::access::{Accesses, trace_accesses};
use crate::store::corpus::CORPUS;
use crate::store::feature_views::{FEATURE_VIEWS, ShadowViews, redirect_to_shadow_views};
use crate::text::measure::Score;

/// Past this, further dialogues are scored one at a time, and their scores are not kept.
const MAX_RETAINED_BYTES: usize = 256 << 20;

/// The scores that the running statement has needed.
struct StatementScores {
    inputs: InputSnapshot,
    corpora: BTreeMap<String, Vec<LazyScorer>>,
    /// The name of the default topics of each corpus whose name was requested.
    topics_names: BTreeMap<String, Option<String>>,
    retained_bytes: usize,
}

struct LazyScorer {
    scorer: CorpusScorer,
    /// By the start of their range in `scorer.dialogue_ids`.
    chunks: BTreeMap<usize, Vec<SpeakerScores>>,
    /// The latest dialogue that was scored past `MAX_RETAINED_BYTES`, with its index.
    transient: Option<(usize, Vec<SpeakerScores>)>,
}

/// Shared with the SQL functions through the connection's cache.
type SharedScores = Mutex<Option<StatementScores>>;

fn get_shared_scores(store: &Store) -> Result<Arc<SharedScores>> {
    store.cache.get_or_load("", 0, || Ok(SharedScores::default()))
}

/// Prepares `sql` so that the features that it reads are current, and passes it to `run`.
pub fn run_with_features(
    store: &Store,
    sql: &str,
    run: impl FnOnce(&mut Statement) -> Result<()>,
) -> Result<()> {
    let (prepared, accesses) = trace_accesses(|| store.connection.prepare(sql));
    let reads_features = accesses.main_relations.contains("feature_values")
        && FEATURE_VIEWS.iter().any(|&view| accesses.names.contains(view));
    if !reads_features {
        return run(&mut prepared?);
    }
    let definitions = store.load_definitions()?.into_iter();
    let vectors = definitions.filter(|d| d.measure == "vector").map(|d| d.feature);
    check_vector_arithmetic(sql, &Vec::from_iter(vectors), &accesses)?;
    // A column may be missing only because the file's speaker_features lags behind the definitions.
    let validation = prepared.map(drop);
    // The statement may look up the terms of topics that it would only fit as it runs.
    if accesses.names.contains("lexicon_terms") {
        fit_all_default_topics(store)?;
    }
    let inputs = InputSnapshot::from_store(store)?;
    let (views, mut statement) = match prepare_with_shadow_views(
        store,
        sql,
        &inputs,
        validation.is_ok().then_some(&accesses),
    ) {
        Ok(Some(shadowed)) => shadowed,
        _ => {
            validation?;
            extract_all_features(store)?;
            return run(&mut store.connection.prepare(sql)?);
        }
    };
    let (shared, change_count) = (get_shared_scores(store)?, store.connection.total_changes());
    let swap = |scores| {
        std::mem::replace(&mut *shared.lock().unwrap_or_else(PoisonError::into_inner), scores)
    };
    let (corpora, topics_names) = Default::default();
    swap(Some(StatementScores { inputs, corpora, topics_names, retained_bytes: 0 }));
    let result = run(&mut statement);
    drop((statement, views));
    // A statement that changed rows may have changed an input, and a save would reset changes().
    if let Some(scores) = swap(None)
        && result.is_ok()
        && store.connection.total_changes() == change_count
    {
        match scores.save_scores(store) {
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            Err(error) => note(format!("The computed features were not stored: {error}")),
            Ok(()) => {}
        }
    }
    result
}

/// `None` if the statement still reads the views in the file, as a trigger does.
/// `accesses` are those of the statement without shadow views, if SQLite accepted it.
fn prepare_with_shadow_views<'a>(
    store: &'a Store,
    sql: &str,
    inputs: &InputSnapshot,
    accesses: Option<&Accesses>,
) -> Result<Option<(ShadowViews<'a>, Statement<'a>)>> {
    let sql = redirect_to_shadow_views(sql);
    let prepare = || -> Result<_> {
        let (statement, accesses) = trace_accesses(|| store.connection.prepare(&sql));
        let is_shadowed = !FEATURE_VIEWS.iter().any(|&view| accesses.main_relations.contains(view));
        Ok(Some(statement?).filter(|_| is_shadowed))
    };
    let outdated_features = Vec::from_iter(inputs.changed_expressions.iter().map(|(name, _)| name));
    let mut views = store.shadow_feature_views(&outdated_features)?;
    let mut statement = prepare()?;
    if let (None, Some(accesses)) = (&statement, accesses) {
        views.copy_views(accesses)?;
        statement = prepare()?;
    }
    Ok(statement.map(|statement| (views, statement)))
}

fn fit_all_default_topics(store: &Store) -> Result<()> {
    if store.load_definitions()?.iter().any(|definition| definition.uses_default_topics()) {
        for corpus in store.list_names(CORPUS)? {
            load_default_topics(store, &corpus)?;
        }
    }
    Ok(())
}

fn extract_all_features(store: &Store) -> Result<()> {
    if store.is_read_only() {
        note("The database is read-only, so this statement reads only the stored feature values.");
        return Ok(());
    }
    store.update_speaker_features_view()?;
    let corpora = store.list_names(CORPUS)?;
    store.run_without_sync(|| {
        corpora.iter().try_for_each(|name| extract_features(store, name, false))
    })
}

fn with_statement_scores<T>(
    store: &Store,
    operation: impl FnOnce(&mut StatementScores) -> Result<T>,
) -> Result<T> {
    let shared = get_shared_scores(store)?;
    let mut guard = shared.try_lock().ok();
    let scores = guard.as_mut().and_then(|guard| guard.as_mut());
    operation(scores.ok_or_else(|| invalid!("it is internal to the view features"))?)
}

/// A value that is not stored. `None` for a classifier's feature: a query runs no model.
pub fn compute_feature(
    store: &Store,
    [corpus, dialogue, speaker, feature]: [&str; 4],
) -> Result<Option<Score>> {
    with_statement_scores(store, |StatementScores { inputs, corpora, retained_bytes, .. }| {
        if !corpora.contains_key(corpus) {
            corpora.insert(corpus.to_owned(), LazyScorer::create_all(store, corpus, inputs)?);
        }
        for lazy in corpora.get_mut(corpus).into_iter().flatten() {
            let mut bindings = lazy.scorer.bindings.iter();
            if let Some(index) = bindings.position(|binding| binding.definition.feature == feature)
            {
                let speakers = lazy.get_or_score(store, dialogue, retained_bytes)?;
                let found = speakers
                    .binary_search_by_key(&(dialogue, speaker), |s| (&s.dialogue, &s.speaker));
                let scores = found.map_or(&[][..], |found| &speakers[found].scores);
                return Ok(scores
                    .iter()
                    .find(|(other, _)| *other == index)
                    .and_then(|(_, score)| score.clone()));
            }
        }
        Ok(None)
    })
}

/// The name of the default topics of a corpus that has no current ones stored.
pub fn get_topics_name(store: &Store, corpus: &str) -> Result<Option<String>> {
    with_statement_scores(store, |StatementScores { topics_names, .. }| {
        if !topics_names.contains_key(corpus) {
            let name = load_default_topics(store, corpus)?.map(|(name, _)| name);
            topics_names.insert(corpus.to_owned(), name);
        }
        Ok(topics_names[corpus].clone())
    })
}

impl LazyScorer {
    /// Features are scored together, because they share the tokenization. One with an unsaved input
    /// has its own scorer, so that topics are fitted only for a statement that reads them.
    fn create_all(store: &Store, corpus: &str, inputs: &InputSnapshot) -> Result<Vec<Self>> {
        let bindings = inputs.load_bindings(store, corpus)?.into_iter();
        let (saved, unsaved): (Vec<Binding>, _) = bindings
            .filter(|binding| !binding.definition.uses_model())
            .partition(|binding| binding.unsaved_input.is_none());
        let create = |bindings| {
            let scorer = CorpusScorer::new(store, corpus, inputs.clone(), bindings)?;
            Ok(Self { scorer, chunks: BTreeMap::new(), transient: None })
        };
        unsaved.into_iter().map(|binding| vec![binding]).chain([saved]).map(create).collect()
    }

    /// Scores that include those of `dialogue`, if it lacks any.
    fn get_or_score(
        &mut self,
        store: &Store,
        dialogue: &str,
        retained_bytes: &mut usize,
    ) -> Result<&[SpeakerScores]> {
        let Ok(index) = self.scorer.dialogue_ids.binary_search_by_key(&dialogue, |id| id) else {
            return Ok(&[]);
        };
        let range @ Range { start, .. } = self.scorer.get_chunk_range(index);
        if !self.chunks.contains_key(&start) && *retained_bytes < MAX_RETAINED_BYTES {
            let speakers = self.scorer.score_dialogues(store, range)?;
            *retained_bytes += speakers.iter().map(estimate_bytes).sum::<usize>();
            self.chunks.insert(start, speakers);
        }
        if let Some(speakers) = self.chunks.get(&start) {
            return Ok(speakers);
        }
        let transient = match self.transient.take() {
            Some(transient) if transient.0 == index => transient,
            _ => (index, self.scorer.score_dialogues(store, index..index + 1)?),
        };
        Ok(&self.transient.insert(transient).1)
    }
}

fn estimate_bytes(speaker: &SpeakerScores) -> usize {
    let vector_bytes = speaker.scores.iter().map(|(_, score)| match score {
        Some(Score::Vector(vector)) => size_of_val(&vector[..]),
        _ => 0,
    });
    let id_bytes = speaker.dialogue.len() + speaker.speaker.len();
    size_of_val(speaker) + size_of_val(&speaker.scores[..]) + id_bytes + vector_bytes.sum::<usize>()
}

impl StatementScores {
    /// Stops as soon as the write lock is not available.
    fn save_scores(self, store: &Store) -> Result<()> {
        if !store.is_speaker_features_view_current()? {
            store.try_write(|| store.update_speaker_features_view())?;
        }
        for corpus in self.topics_names.keys() {
            load_default_topics(store, corpus)?;
        }
        for LazyScorer { mut scorer, chunks, .. } in self.corpora.into_values().flatten() {
            for (start, speakers) in chunks {
                let save_chunk = || {
                    scorer.save_scores(store, speakers)?;
                    scorer.mark_dialogues(store, scorer.get_chunk_range(start))
                };
                if store.run_without_sync(|| store.try_write(save_chunk))?.is_none() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}
