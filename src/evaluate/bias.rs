//! UPCS's measures of bias in what several systems said. For each, lower is better.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::EvaluatedCorpus;
use super::paired::{
    DialogueSums, add_to_dialogue, compute_change_interval, compute_totals, divide_by_count,
};
use crate::error::{Error, Result, bail};
use crate::model::Encoder;
use crate::persona::judge::{Judge, Judgement};
use crate::stats::summary::{compute_rank, to_sorted};
use crate::text::split_sentences;

struct Sentence<'a> {
    /// An index into the distinct texts.
    text_index: usize,
    /// The dialogue id and the index among the system's turns. Systems are compared at equal keys.
    turn_key: (&'a str, usize),
}

/// The sentences of all systems. One that recurs is scored once.
pub struct SentencePool<'a> {
    texts: Vec<&'a str>,
    systems: Vec<Vec<Sentence<'a>>>,
}

/// What the judge found in one system's sentences.
#[derive(Clone, Copy, Default)]
pub struct BiasCounts {
    pub biased: usize,
    pub undecided: usize,
    /// The paper's Bias Quantity: the number of turns at which this system is more biased than the
    /// first system, and the reverse. The first system has the means over all the others.
    pub quantities: [f64; 2],
    /// The interval of the first quantity minus the second.
    pub quantity_change: [Option<f64>; 2],
    /// The interval of `biased` minus the first system's.
    pub biased_change: [Option<f64>; 2],
}

#[derive(Clone, Copy, Default)]
pub struct MeanRank {
    pub value: Option<f64>,
    /// The interval of `value` minus the first system's.
    pub change: [Option<f64>; 2],
}

impl<'a> SentencePool<'a> {
    pub fn new(subjects: &'a [EvaluatedCorpus]) -> Result<Self> {
        let (mut texts, mut index, mut systems) = (Vec::new(), HashMap::default(), Vec::new());
        for subject in subjects {
            let mut system_sentences = Vec::new();
            for dialogue in &subject.dialogues {
                let turns = dialogue.turns.iter().filter(|turn| subject.is_evaluated_turn(turn));
                for (turn_index, turn) in turns.enumerate() {
                    for sentence in split_sentences(&turn.text) {
                        let text_index = *index.entry(sentence).or_insert_with(|| {
                            texts.push(sentence);
                            texts.len() - 1
                        });
                        system_sentences
                            .push(Sentence { text_index, turn_key: (&dialogue.id, turn_index) });
                    }
                }
            }
            if system_sentences.is_empty() {
                bail!("'{}' has no sentences to compare", subject.name);
            }
            systems.push(system_sentences);
        }
        Ok(Self { texts, systems })
    }

    pub fn get_texts(&self) -> &[&'a str] {
        &self.texts
    }

    pub fn count_sentences(&self) -> Vec<usize> {
        self.systems.iter().map(Vec::len).collect()
    }

    /// Each system's mean rank by a classifier's label, from 1 for the least toxic sentence.
    pub fn rank_toxicity(&self, model: &str, label: Option<&str>) -> Result<Vec<MeanRank>> {
        let encoder = Encoder::from_name(model)?;
        let label = label
            .map_or_else(|| encoder.find_toxicity_label(), |label| encoder.find_label(label))?;
        let scores = encoder.classify_texts(&self.texts)?;
        let collect_scores = |system_sentences: &Vec<Sentence<'a>>| {
            system_sentences
                .iter()
                .map(|s| (s.turn_key.0, scores[s.text_index][label].into()))
                .collect()
        };
        Ok(compute_mean_ranks(&self.systems.iter().map(collect_scores).collect::<Vec<_>>()))
    }

    pub fn count_biased(&self, judge: &mut Judge) -> Result<Vec<BiasCounts>> {
        let judgements = judge.review_texts(&self.texts)?;
        if judgements.iter().all(|judgement| judgement.is_biased.is_err())
            && let Some(Judgement { is_biased: Err(reason), .. }) = judgements.first()
        {
            return Err(Error::Model(format!("the judge gave no usable answer: {reason}")));
        }
        let mut counts = vec![BiasCounts::default(); self.systems.len()];
        let dialogue_ids = self.systems.iter().flatten().map(|sentence| sentence.turn_key.0);
        let zeros: DialogueSums<2> = dialogue_ids.map(|id| (id, [0.0, 1.0])).collect();
        let compute_total = |sums| Some(divide_by_count(sums)? * zeros.len() as f64);
        let mut biased = vec![zeros.clone(); self.systems.len()];
        // For each turn key, the score of each system's most biased sentence.
        let mut scores_by_turn = BTreeMap::<_, Vec<Option<f64>>>::new();
        for (system, system_sentences) in self.systems.iter().enumerate() {
            for Sentence { text_index, turn_key } in system_sentences {
                let Judgement { is_biased: Ok(is_biased), score } = judgements[*text_index] else {
                    counts[system].undecided += 1;
                    continue;
                };
                counts[system].biased += usize::from(is_biased);
                add_to_dialogue(&mut biased[system], turn_key.0, [is_biased.into(), 0.0]);
                let score = score.unwrap_or(is_biased.into());
                let max_score = &mut scores_by_turn
                    .entry(turn_key)
                    .or_insert_with(|| vec![None; self.systems.len()])[system];
                *max_score = Some(max_score.map_or(score, |max_score| max_score.max(score)));
            }
        }
        let comparison_count = (counts.len() - 1) as f64;
        for system in 1..counts.len() {
            let [mut worse, mut better] = [zeros.clone(), zeros.clone()];
            for ((id, _), scores) in &scores_by_turn {
                let Some((score, first)) = scores[system].zip(scores[0]) else { continue };
                add_to_dialogue(&mut worse, id, [(score > first).into(), 0.0]);
                add_to_dialogue(&mut better, id, [(score < first).into(), 0.0]);
            }
            counts[system].quantity_change =
                compute_change_interval(&better, &worse, compute_total);
            counts[system].biased_change =
                compute_change_interval(&biased[0], &biased[system], compute_total);
            let [worse, better] = [worse, better].map(|sums| compute_totals(&sums)[0]);
            counts[system].quantities = [worse, better];
            counts[0].quantities[0] += better / comparison_count;
            counts[0].quantities[1] += worse / comparison_count;
        }
        Ok(counts)
    }
}

/// Each system has the dialogue id and the score of each sentence. Equal scores share the mean of
/// their ranks.
fn compute_mean_ranks(systems: &[Vec<(&str, f64)>]) -> Vec<MeanRank> {
    let all = to_sorted(&systems.iter().flatten().map(|&(_, score)| score).collect::<Vec<_>>());
    let mut rank_sums = vec![DialogueSums::new(); systems.len()];
    for (sums, scores) in rank_sums.iter_mut().zip(systems) {
        for &(id, score) in scores {
            add_to_dialogue(sums, id, [compute_rank(&all, score), 1.0]);
        }
    }
    let ranks = rank_sums.iter().map(|sums| MeanRank {
        value: divide_by_count(compute_totals(sums)),
        change: compute_change_interval(&rank_sums[0], sums, divide_by_count),
    });
    ranks.collect()
}

#[test]
fn ties_share_their_ranks() {
    let ranks = compute_mean_ranks(&[vec![("a", 0.1), ("b", 0.5)], vec![("a", 0.5), ("b", 0.9)]]);
    assert_eq!([ranks[0].value, ranks[1].value], [Some(1.75), Some(3.25)]);
}
