//! Judging which of two systems had the better dialogue. Judges favour one position, so each pair is
//! shown in both orders. Long dialogues are compared part by part, and the margins are summed.

use std::ops::Range;

use super::choice::{
    build_choice_request, compute_expected_index, compute_token_limit, describe_side,
    require_usable_answer,
};
use super::{EvaluatedCorpus, transcript};
use crate::client::{ModelClient, Outcome};
use crate::error::Result;
use crate::model::{Failure, Request};
use crate::store::corpus::Dialogue;
use crate::store::evaluation::{Preference, Rubric};
use crate::store::table::Table;

const LABELS: [&str; 2] = ["A", "B"];
const TIE: &str = "Tie";

type Pair<'a> = [&'a Dialogue; 2];

pub struct PairwiseComparison<'a> {
    corpora: &'a [EvaluatedCorpus; 2],
    rubrics: &'a [Rubric],
    /// For each of the two transcripts.
    token_limit: usize,
    /// Each with its range in `parts`.
    judged_pairs: Vec<(Pair<'a>, Range<usize>)>,
    /// For each pair of parts, its index in `judged_pairs`.
    parts: Vec<usize>,
    /// Pairs in which a bot failed, and so lost.
    failed_pairs: Vec<Pair<'a>>,
}

/// Dialogues of the same id that began from the same source dialogue and scenario.
pub fn find_counterparts([first, second]: &[EvaluatedCorpus; 2]) -> Result<Vec<Pair<'_>>> {
    let list_origins = |corpus: &EvaluatedCorpus, d: &Dialogue| {
        corpus.list_aliases(d.source_dialogue.as_ref().unwrap_or(&d.id))
    };
    first.require_pairs(second, |a, b| {
        let is_shared = |id| list_origins(second, b).any(|other| other == id);
        list_origins(first, a).any(is_shared) && a.get_scenario() == b.get_scenario()
    })
}

impl<'a> PairwiseComparison<'a> {
    pub fn new(
        corpora: &'a [EvaluatedCorpus; 2],
        pairs: Vec<Pair<'a>>,
        rubrics: &'a [Rubric],
        context_length: usize,
    ) -> Self {
        let token_limit = compute_token_limit(context_length) / 2;
        let (mut judged_pairs, mut parts, mut failed_pairs) = (Vec::new(), Vec::new(), Vec::new());
        for pair in pairs {
            if [0, 1].iter().any(|&side| corpora[side].has_target_failed(pair[side])) {
                failed_pairs.push(pair);
                continue;
            }
            let [a, b] =
                [0, 1].map(|side| transcript::split_into_parts(pair[side], token_limit).len());
            let range = parts.len()..parts.len() + a.max(b);
            parts.resize(range.end, judged_pairs.len());
            judged_pairs.push((pair, range));
        }
        Self { corpora, rubrics, token_limit, judged_pairs, parts, failed_pairs }
    }

    pub fn count_requests(&self) -> usize {
        self.parts.len() * 2 * self.rubrics.len()
    }

    /// By pair of parts, then order, then rubric.
    pub fn build_request(&self, index: usize) -> Request {
        let Rubric { question, worst, best, .. } = &self.rubrics[index % self.rubrics.len()];
        let presentation = index / self.rubrics.len();
        let (part_index, order) = (presentation / 2, presentation % 2);
        let (pair, range) = &self.judged_pairs[self.parts[part_index]];
        let [a, b] = [order, 1 - order].map(|side| {
            let (corpus, dialogue) = (&self.corpora[side], pair[side]);
            let parts = transcript::split_into_parts(dialogue, self.token_limit);
            // The shorter dialogue repeats parts, so that both advance in proportion.
            let index = (part_index - range.start) * parts.len() / range.len();
            let heading = match parts.len() {
                1 => String::new(),
                part_count => transcript::format_heading(index, part_count) + "\n",
            };
            transcript::format_personas(corpus, dialogue) + &heading + &parts[index]
        });
        let (goal, side) = (transcript::format_goal(pair[0]), describe_side(&self.corpora[0]));
        let text = format!(
            "{goal}Conversation A:\n{a}\n\nConversation B:\n{b}\n\nJudge {side}. {question}\nThe worst is: {worst}. The best is: {best}.\nWhich conversation is better in this? Answer with one letter, A or B."
        );
        Request { tie_choice: Some(TIE), ..build_choice_request(text, "", &LABELS) }
    }

    /// Saves the preferences, and returns their rows of `win_rates`.
    pub fn compare_and_save(&self, client: &mut ModelClient) -> Result<Table> {
        let outcomes = client.complete_all_requests("Judging", self.count_requests(), |index| {
            self.build_request(index)
        })?;
        let (store, [first, second]) = (client.store, self.corpora);
        let judge = client.get_or_load_model()?.get_name().to_owned();
        let (corpus, against, judge) = (&*first.name, &*second.name, &*judge);
        let names: Vec<_> = self.rubrics.iter().map(|rubric| rubric.name.as_str()).collect();
        store.run_in_transaction(|| {
            self.corpora.iter().try_for_each(|corpus| corpus.check_unchanged(store))?;
            for (rubric_index, rubric) in names.iter().enumerate() {
                let get_outcome = |part: usize, order: usize| {
                    &outcomes[(2 * part + order) * names.len() + rubric_index]
                };
                let judged = self.judged_pairs.iter().map(|(pair, range)| {
                    let margins = range
                        .clone()
                        .map(|part| compute_margin(get_outcome(part, 0), get_outcome(part, 1)));
                    (pair[0], margins.sum::<Result<f64, _>>())
                });
                let failures = judged.clone().map(|(_, margin)| margin.err());
                require_usable_answer(judge, &format!("the rubric '{rubric}'"), failures)?;
                let failed = self.failed_pairs.iter().map(|&[a, b]| {
                    (
                        a,
                        Ok(f64::from(second.has_target_failed(b))
                            - f64::from(first.has_target_failed(a))),
                    )
                });
                for (Dialogue { id: dialogue, .. }, margin) in judged.chain(failed) {
                    let outcome = margin.ok().map(to_outcome);
                    store.save_preference(&Preference {
                        corpus,
                        against,
                        dialogue,
                        rubric,
                        judge,
                        rater: "",
                        outcome,
                    })?;
                }
            }
            Ok(())
        })?;
        store.load_win_rates(judge, &[[corpus, against]], &names)
    }
}

/// Positive if the first corpus is preferred. A server's judge that names the same position both
/// times gives 0. A local one's probabilities still show a preference.
fn compute_margin<'o>(
    original_order: &'o Outcome,
    swapped_order: &'o Outcome,
) -> Result<f64, &'o Failure> {
    let compute_preference_for_b = |outcome: &'o Outcome| {
        outcome.as_ref().map(|reply| {
            if reply.text == TIE { 0.5 } else { compute_expected_index(reply, &LABELS) }
        })
    };
    Ok(compute_preference_for_b(swapped_order)? - compute_preference_for_b(original_order)?)
}

fn to_outcome(margin: f64) -> f64 {
    if margin == 0.0 { 0.5 } else { f64::from(margin > 0.0) }
}
