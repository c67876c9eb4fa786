//! Scoring the dialogues of a corpus that lack current feature values, and saving those values.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::ops::Range;

use super::bindings::{Binding, InputSnapshot};
use super::{Feature, Group, load_feature, score_groups};
use crate::error::{Result, bail};
use crate::progress;
use crate::store::Store;
use crate::store::corpus::{ALL_TURNS, CORPUS};
use crate::store::features::FeatureValue;
use crate::store::job::compute_fingerprint;
use crate::text::measure::Score;

/// Dialogues that are checked for stale values at a time.
const CHUNK_SIZE: usize = 2048;
/// How often `extract_features` starts again because another program changed its inputs.
const MAX_ATTEMPTS: usize = 3;

pub struct CorpusScorer {
    corpus: String,
    inputs: InputSnapshot,
    pub bindings: Vec<Binding>,
    /// The dialogues that may lack a current value, in byte order.
    pub dialogue_ids: Vec<String>,
}

/// The new scores of one speaker in one dialogue.
pub struct SpeakerScores {
    pub dialogue: String,
    pub speaker: String,
    /// Of the dialogue's speakers and texts, as they were scored.
    content_hash: u64,
    /// Each with its index in `CorpusScorer::bindings`.
    pub scores: Vec<(usize, Option<Score>)>,
}

/// What a range of `CorpusScorer::dialogue_ids` lacks.
struct ScoringTask {
    range: Range<usize>,
    stale_ids: Vec<String>,
    /// Each with its index in `CorpusScorer::bindings`.
    features: Vec<(usize, Feature)>,
}

/// Stores every missing or outdated feature value of `corpus`.
pub fn extract_features(store: &Store, corpus: &str, runs_models: bool) -> Result<()> {
    store.require_result(CORPUS, corpus)?;
    for _ in 0..MAX_ATTEMPTS {
        let inputs = InputSnapshot::from_store(store)?;
        let mut bindings = inputs.load_bindings(store, corpus)?;
        bindings.retain(|binding| runs_models || !binding.definition.uses_model());
        let mut scorer = CorpusScorer::new(store, corpus, inputs, bindings)?;
        if store.defer_checkpoints(|| scorer.score_and_save(store))? {
            return Ok(());
        }
    }
    bail!(
        "another program kept changing the corpus '{corpus}' or the inputs of its features, so some values are not stored; repeat the call when it has finished"
    )
}

impl CorpusScorer {
    pub fn new(
        store: &Store,
        corpus: &str,
        inputs: InputSnapshot,
        bindings: Vec<Binding>,
    ) -> Result<Self> {
        let mut scorer = Self { corpus: corpus.into(), inputs, bindings, dialogue_ids: Vec::new() };
        let is_saved = scorer.bindings.iter().all(|binding| binding.unsaved_input.is_none());
        let stamps = is_saved.then(|| scorer.fingerprint_stamps());
        scorer.dialogue_ids = store.list_unmarked_dialogues(corpus, stamps.as_deref())?;
        Ok(scorer)
    }

    /// The value of `scored_dialogues.stamps` for a dialogue that has all these features.
    fn fingerprint_stamps(&self) -> String {
        compute_fingerprint(self.bindings.iter().flat_map(
            |Binding { definition, stamp, .. }| {
                [&*definition.feature, stamp.as_deref().unwrap_or_default()]
            },
        ))
    }

    /// The range of `dialogue_ids` that holds `index`.
    pub fn get_chunk_range(&self, index: usize) -> Range<usize> {
        let start = index - index % CHUNK_SIZE;
        start..self.dialogue_ids.len().min(start + CHUNK_SIZE)
    }

    /// Returns false if another program's change left a value unsaved.
    fn score_and_save(&mut self, store: &Store) -> Result<bool> {
        let mut is_complete = true;
        for start in (0..self.dialogue_ids.len()).step_by(CHUNK_SIZE) {
            let task = self.plan_task(store, self.get_chunk_range(start))?;
            let corpus = self.corpus.clone();
            task.run_batches(store, &corpus, self.dialogue_ids.len(), |batch| {
                store.run_in_transaction(|| self.save_scores(store, batch))
            })?;
            is_complete &=
                store.run_in_transaction(|| self.mark_dialogues(store, task.range.clone()))?;
        }
        Ok(is_complete)
    }

    fn plan_task(&self, store: &Store, range: Range<usize>) -> Result<ScoringTask> {
        let (mut stale_ids, mut features) = (BTreeSet::new(), Vec::new());
        for (index, binding) in self.bindings.iter().enumerate() {
            let ids = self.list_stale_dialogues(store, binding, range.clone())?;
            if !ids.is_empty()
                && let Some(feature) = load_feature(store, &binding.definition, &self.corpus)?
            {
                features.push((index, feature));
                stale_ids.extend(ids);
            }
        }
        Ok(ScoringTask { range, stale_ids: Vec::from_iter(stale_ids), features })
    }

    /// Scores a range of `dialogue_ids` in memory. The result is ordered by dialogue and speaker.
    pub fn score_dialogues(
        &self,
        store: &Store,
        range: Range<usize>,
    ) -> Result<Vec<SpeakerScores>> {
        let mut speakers = Vec::new();
        self.plan_task(store, range)?.run_batches(
            store,
            &self.corpus,
            self.dialogue_ids.len(),
            |batch| {
                speakers.extend(batch);
                Ok(())
            },
        )?;
        Ok(speakers)
    }

    fn list_stale_dialogues(
        &self,
        store: &Store,
        binding: &Binding,
        range: Range<usize>,
    ) -> Result<Vec<String>> {
        let (ids, feature) = (&self.dialogue_ids[range], &binding.definition.feature);
        match &binding.stamp {
            None => Ok(Vec::new()),
            Some(_) if binding.unsaved_input.is_some() => Ok(ids.to_vec()),
            Some(stamp) => store.list_stale_dialogues(&self.corpus, ids, feature, stamp),
        }
    }

    /// Saves the bindings' inputs. Returns false, and saves nothing, if any of them has changed.
    fn verify_and_save_inputs(&mut self, store: &Store) -> Result<bool> {
        if !self.inputs.is_current(store)? {
            let current = InputSnapshot::from_store(store)?.load_bindings(store, &self.corpus)?;
            for binding in &self.bindings {
                let Some(current) =
                    current.iter().find(|other| other.definition == binding.definition)
                else {
                    return Ok(false);
                };
                if !binding.has_same_inputs(current, store, &self.corpus)? {
                    return Ok(false);
                }
            }
        }
        self.bindings.iter_mut().try_for_each(|binding| binding.save_input(store, &self.corpus))?;
        Ok(true)
    }

    /// Saves the scores whose inputs are unchanged. It needs a write transaction.
    pub fn save_scores(&mut self, store: &Store, mut speakers: Vec<SpeakerScores>) -> Result<()> {
        if !self.verify_and_save_inputs(store)? {
            return Ok(());
        }
        let is_current = self.inputs.is_current(store)?;
        for speakers in speakers.chunk_by_mut(|a, b| a.dialogue == b.dialogue) {
            let SpeakerScores { dialogue, content_hash, .. } = &speakers[0];
            if !is_current && load_groups(store, &self.corpus, dialogue)?.1 != *content_hash {
                continue;
            }
            let values = speakers.iter_mut().flat_map(
                |SpeakerScores { dialogue, speaker, scores, .. }| {
                    let (dialogue, speaker) = (&**dialogue, &**speaker);
                    let bindings = &self.bindings;
                    scores.drain(..).filter_map(move |(index, score)| {
                        let Binding { definition, stamp, .. } = &bindings[index];
                        let (feature, stamp) = (&*definition.feature, stamp.as_deref()?);
                        Some(FeatureValue { dialogue, speaker, feature, stamp, score })
                    })
                },
            );
            store.insert_feature_values(&self.corpus, values)?;
        }
        Ok(())
    }

    /// Marks the dialogues of a scored range that have every value, and returns whether all do. It
    /// needs a write transaction.
    pub fn mark_dialogues(&mut self, store: &Store, range: Range<usize>) -> Result<bool> {
        if !self.verify_and_save_inputs(store)? {
            return Ok(false);
        }
        let is_current = self.inputs.is_current(store)?;
        let stale_ids =
            if is_current { Vec::new() } else { self.plan_task(store, range.clone())?.stale_ids };
        let ids = self.dialogue_ids[range].iter();
        let ids = Vec::from_iter(ids.filter(|id| stale_ids.binary_search(id).is_err()));
        store.mark_dialogues(&self.corpus, &ids, &self.fingerprint_stamps())?;
        Ok(stale_ids.is_empty())
    }
}

impl ScoringTask {
    /// Passes the scores to `consume` in batches of whole dialogues. `total_count` is for the progress bar.
    fn run_batches(
        &self,
        store: &Store,
        corpus: &str,
        total_count: usize,
        mut consume: impl FnMut(Vec<SpeakerScores>) -> Result<()>,
    ) -> Result<()> {
        let bar = progress::create_bar("Scoring dialogues", total_count)
            .with_position(self.range.start as u64);
        bar.reset_eta();
        let (indices, features): (Vec<usize>, Vec<&Feature>) =
            self.features.iter().map(|(index, feature)| (*index, feature)).unzip();
        let read = |id: &String| {
            bar.inc(1);
            let (groups, content_hash) = load_groups(store, corpus, id)?;
            let label = |(speaker, group)| ((id.clone(), speaker, content_hash), group);
            Ok(groups.into_iter().map(label).collect())
        };
        score_groups(store, &features, &self.stale_ids, read, |batch| {
            let speakers = batch.into_iter().map(|((dialogue, speaker, content_hash), scored)| {
                let scores = indices.iter().copied().zip(scored.scores).collect();
                SpeakerScores { dialogue, speaker, content_hash, scores }
            });
            consume(speakers.collect())
        })
    }
}

/// Each participant of a dialogue with their turns, and a hash of all that.
fn load_groups(store: &Store, corpus: &str, dialogue: &str) -> Result<(Vec<(String, Group)>, u64)> {
    let speakers = store.list_speakers(corpus, dialogue)?.into_iter();
    let mut groups: Vec<_> = speakers.map(|speaker| (speaker, Group::default())).collect();
    store.for_each_turn(corpus, dialogue, &ALL_TURNS, |turn| {
        let speaker = turn.get_speaker()?;
        if let Ok(index) = groups.binary_search_by_key(&speaker, |(name, _)| name) {
            groups[index].1.push_turn(turn.get_text()?);
        }
        Ok(())
    })?;
    let content_hash = foldhash::quality::FixedState::default().hash_one(&groups);
    Ok((groups, content_hash))
}
