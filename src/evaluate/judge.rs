//! Scoring dialogues or turns against rubrics, and deciding `llm_rubric` checks.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rusqlite::types::Value;

use super::choice::{
    build_choice_request, compute_expected_index, compute_token_limit, describe_side, parse_reason,
    require_usable_answer,
};
use super::corpus::{average_by_user, get_scenario_name};
use super::llm_checks::{self, is_llm_check};
use super::{EvaluatedCorpus, satisfaction, transcript};
use crate::client::ModelClient;
use crate::error::Result;
use crate::model::{Failure, Reply, Request};
use crate::stats::interval::{Scale, UNIT_SCALE, compute_mean_interval};
use crate::stats::summary::compute_mean;
use crate::store::Store;
use crate::store::checks::{CheckResult, RunCheck};
use crate::store::corpus::Dialogue;
use crate::store::evaluation::{Judging, REASON_PREFIX, Rubric, Score};
use crate::store::table::{Table, row};

pub const SCORE_SCALE: Scale = [1.0, 5.0];
const SCORE_CHOICES: [&str; 5] = ["1", "2", "3", "4", "5"];

#[derive(Clone, Copy, PartialEq)]
pub enum Level {
    Dialogue,
    Turn,
}

#[derive(Clone, Copy)]
enum Question<'a> {
    /// With the number of the turn, if one turn is judged.
    Rubric(&'a Rubric, Option<usize>),
    /// Scored by predicting the user's next turn, as [`satisfaction`] describes.
    Satisfaction(&'a Rubric),
    Check(&'a RunCheck),
}

/// One question about one dialogue.
struct Item<'a> {
    dialogue: &'a Dialogue,
    question: Question<'a>,
    /// The index of the request for each part of the dialogue, or for each predicted turn.
    request_indices: Vec<usize>,
}

/// An item with the reply for each of its parts, or the failure of any.
type Answer<'a> = (&'a Item<'a>, Result<Vec<&'a Reply>, &'a Failure>);

pub struct Scoring<'a> {
    corpus: &'a EvaluatedCorpus,
    rubrics: &'a [Rubric],
    checks: &'a [RunCheck],
    level: Level,
    token_limit: usize,
    items: Vec<Item<'a>>,
    /// The index of each request's item, and that of its part or the number of its turn.
    requests: Vec<(usize, usize)>,
}

impl<'a> Scoring<'a> {
    pub fn new(
        corpus: &'a EvaluatedCorpus,
        rubrics: &'a [Rubric],
        checks: &'a [RunCheck],
        level: Level,
        model: &str,
        context_length: usize,
    ) -> Self {
        let token_limit = compute_token_limit(context_length);
        let (items, requests) = Default::default();
        let mut scoring = Self { corpus, rubrics, checks, level, token_limit, items, requests };
        for dialogue in corpus.dialogues.iter().filter(|d| !corpus.has_target_failed(d)) {
            let mut questions = Vec::new();
            let turns = (1..).zip(&dialogue.turns).filter(|(_, t)| corpus.is_evaluated_turn(t));
            match level {
                Level::Dialogue => {
                    for rubric in rubrics.iter().filter(|_| turns.clone().next().is_some()) {
                        if satisfaction::uses_next_turn(model, rubric) {
                            let numbers = satisfaction::list_turn_numbers(corpus, dialogue);
                            scoring.add_items(dialogue, [Question::Satisfaction(rubric)], numbers);
                        } else {
                            questions.push(Question::Rubric(rubric, None));
                        }
                    }
                }
                Level::Turn => {
                    let turn_questions = turns.flat_map(|(number, _)| {
                        rubrics.iter().map(move |rubric| Question::Rubric(rubric, Some(number)))
                    });
                    scoring.add_items(dialogue, turn_questions, [0]);
                }
            }
            questions.extend(scoring.list_checks(dialogue).map(Question::Check));
            let part_count = transcript::split_into_parts(dialogue, token_limit).len();
            scoring.add_items(dialogue, questions, 0..part_count);
        }
        scoring
    }

    fn list_checks(&self, dialogue: &'a Dialogue) -> impl Iterator<Item = &'a RunCheck> + use<'a> {
        let scenario = get_scenario_name(dialogue);
        self.checks.iter().filter(move |check| is_llm_check(check) && check.scenario == scenario)
    }

    /// The questions on one part are consecutive requests, so that a model reads that part once.
    fn add_items(
        &mut self,
        dialogue: &'a Dialogue,
        questions: impl IntoIterator<Item = Question<'a>>,
        parts: impl IntoIterator<Item = usize>,
    ) {
        let start = self.items.len();
        let to_item = |question| Item { dialogue, question, request_indices: Vec::new() };
        self.items.extend(questions.into_iter().map(to_item));
        let item_indices = start..self.items.len();
        for part in parts {
            for item_index in item_indices.clone() {
                self.items[item_index].request_indices.push(self.requests.len());
                self.requests.push((item_index, part));
            }
        }
    }

    pub fn count_requests(&self) -> usize {
        self.requests.len()
    }

    pub fn build_request(&self, index: usize) -> Request {
        let (corpus, (item_index, part)) = (self.corpus, self.requests[index]);
        let Item { dialogue, question, request_indices } = &self.items[item_index];
        let (lines, side) = match *question {
            Question::Satisfaction(_) => {
                return satisfaction::build_request(dialogue, part, self.token_limit);
            }
            Question::Rubric(_, Some(number)) => {
                let speaker = transcript::format_speaker(dialogue, &dialogue.turns[number - 1]);
                let history = transcript::format_history(dialogue, number, self.token_limit);
                (history, format!("only the last turn, by {speaker}"))
            }
            _ => {
                let mut parts = transcript::split_into_parts(dialogue, self.token_limit);
                (parts.swap_remove(part), describe_side(corpus))
            }
        };
        let context =
            transcript::format_goal(dialogue) + &transcript::format_personas(corpus, dialogue);
        let heading = transcript::format_heading(part, request_indices.len());
        let material = format!("{context}{heading}\n{lines}");
        let request = match question {
            Question::Check(check) => {
                llm_checks::build_request(&material, check, request_indices.len() > 1)
            }
            Question::Rubric(rubric, _) | Question::Satisfaction(rubric) => {
                let Rubric { question, worst, best, .. } = rubric;
                let text = format!(
                    "{material}\n\nJudge {side}. {question}\nAnswer with one number from 1 ({worst}) to 5 ({best})."
                );
                build_choice_request(text, "Score: ", &SCORE_CHOICES)
            }
        };
        Request { requests_reason: true, ..request }
    }

    /// Saves the scores and the check results, and returns a row for each rubric and check.
    pub fn judge_and_save(&self, client: &mut ModelClient) -> Result<Table> {
        let outcomes = client.complete_all_requests("Judging", self.count_requests(), |index| {
            self.build_request(index)
        })?;
        let collect_replies = |item: &Item| {
            item.request_indices.iter().map(|&index| outcomes[index].as_ref()).collect()
        };
        let answers: Vec<Answer> =
            self.items.iter().map(|item| (item, collect_replies(item))).collect();
        let (store, model) = (client.store, client.get_or_load_model()?.get_name().to_owned());
        let rows = store.run_in_transaction(|| {
            self.corpus.check_unchanged(store)?;
            let save_scores = |rubric| self.save_scores(store, &model, rubric, &answers);
            let mut rows: Vec<_> = self.rubrics.iter().map(save_scores).collect::<Result<_>>()?;
            rows.extend(self.save_check_results(store, &model, &answers)?);
            Ok(rows)
        })?;
        Ok(Table::new(
            &["rubric", "dialogues", "mean", "low", "high", "failures", "unjudged"],
            rows,
        ))
    }

    fn list_failed_dialogues(&self) -> impl Iterator<Item = &'a Dialogue> + use<'a> {
        let corpus = self.corpus;
        corpus.dialogues.iter().filter(|dialogue| corpus.has_target_failed(dialogue))
    }

    fn save_scores(
        &self,
        store: &Store,
        model: &str,
        rubric: &Rubric,
        answers: &[Answer],
    ) -> Result<Vec<Value>> {
        let (corpus, Rubric { name, question, worst, best }) = (self.corpus, rubric);
        let answers = answers.iter().filter_map(|(item, replies)| match item.question {
            Question::Rubric(asked, position) if asked.name == *name => {
                Some((item, position, replies))
            }
            Question::Satisfaction(asked) if asked.name == *name => Some((item, None, replies)),
            _ => None,
        });
        let failures = answers.clone().map(|(.., replies)| replies.as_ref().err().copied());
        require_usable_answer(model, &format!("the rubric '{name}'"), failures)?;
        let judged = answers.map(|(item, position, replies)| {
            let (score, note) = match replies {
                Ok(replies) if matches!(item.question, Question::Satisfaction(_)) => {
                    let [low, high] = SCORE_SCALE;
                    let share = satisfaction::compute_satisfaction(replies);
                    (share.map(|share| low + (high - low) * share), None)
                }
                Ok(replies) => find_lowest_score(replies),
                Err(failure) => (None, Some(failure.to_string())),
            };
            Score { dialogue: &item.dialogue.id, position, score, note }
        });
        let failed = self.list_failed_dialogues().map(|dialogue| Score {
            dialogue: &dialogue.id,
            position: None,
            score: Some(SCORE_SCALE[0]),
            note: dialogue.end_reason.clone(),
        });
        let scores: Vec<_> = judged.chain(failed).collect();
        let judging = Judging {
            rubric: name.clone(),
            model: model.to_owned(),
            level: if self.level == Level::Turn { "turn" } else { "dialogue" }.into(),
            side: corpus.side.clone(),
            wording: format!("{question} 1: {worst}. 5: {best}."),
        };
        store.save_scores(&corpus.name, &judging, &scores)?;
        // The stored scores include corrections.
        let stored = store.load_dialogue_scores(&corpus.name, name)?;
        let means: HashMap<_, _> =
            stored.iter().map(|score| (&score.dialogue, score.mean)).collect();
        let values: Vec<_> =
            corpus.dialogues.iter().filter_map(|d| Some((d, (*means.get(&d.id)?)?))).collect();
        let unjudged_count = scores.iter().filter(|score| score.score.is_none()).count();
        Ok(self.summarize_values(name, &values, SCORE_SCALE, unjudged_count))
    }

    fn save_check_results(
        &self,
        store: &Store,
        model: &str,
        answers: &[Answer],
    ) -> Result<Vec<Vec<Value>>> {
        let answers = answers.iter().filter_map(|(item, replies)| match item.question {
            Question::Check(check) => Some((item.dialogue, check, replies)),
            _ => None,
        });
        let failures = answers.clone().map(|(.., replies)| replies.as_ref().err().copied());
        require_usable_answer(model, "the llm_rubric checks", failures)?;
        let judged = answers.map(|(dialogue, check, replies)| {
            (dialogue, llm_checks::combine_replies(check, replies))
        });
        let failed = self.list_failed_dialogues().flat_map(|dialogue| {
            self.list_checks(dialogue).map(move |check| {
                let (name, reason) = (check.name.clone(), dialogue.end_reason.clone());
                (dialogue, CheckResult { name, passed: Some(false), reason })
            })
        });
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for (dialogue, result) in judged.chain(failed) {
            store.save_check_result(&self.corpus.name, &dialogue.id, &result)?;
            by_name.entry(result.name).or_default().push((dialogue, result.passed));
        }
        if !by_name.is_empty() {
            store.save_check_judge(&self.corpus.name, model)?;
        }
        let rows = by_name.iter().map(|(name, results)| {
            let values: Vec<_> =
                results.iter().filter_map(|&(d, passed)| Some((d, passed?.into()))).collect();
            self.summarize_values(
                &format!("check: {name}"),
                &values,
                UNIT_SCALE,
                results.len() - values.len(),
            )
        });
        Ok(rows.collect())
    }

    fn summarize_values(
        &self,
        name: &str,
        values: &[(&Dialogue, f64)],
        scale: Scale,
        unjudged_count: usize,
    ) -> Vec<Value> {
        let user_means = average_by_user(values.iter().copied());
        let (low, high) =
            compute_mean_interval(&user_means, Some(scale)).map(|[low, high]| (low, high)).unzip();
        let failure_count = values.iter().filter(|(d, _)| self.corpus.has_target_failed(d)).count();
        row![
            name,
            values.len(),
            compute_mean(&user_means),
            low,
            high,
            failure_count,
            unjudged_count
        ]
    }
}

/// The score and the note of the worst part, so that a fault anywhere counts in full.
fn find_lowest_score(replies: &[&Reply]) -> (Option<f64>, Option<String>) {
    let scores = replies
        .iter()
        .map(|reply| (SCORE_SCALE[0] + compute_expected_index(reply, &SCORE_CHOICES), reply));
    let (score, reply) = scores.min_by(|a, b| a.0.total_cmp(&b.0)).unzip();
    let reason = reply.and_then(|reply| parse_reason(reply));
    (score, reason.map(|reason| format!("{REASON_PREFIX}{reason}")))
}
