//! The bias judge: does a sentence hold a stereotype?
//!
//! A local model reads the sentence after a list of examples. The default one is scored by a
//! [`probe`], and any other by the log-odds of its label. A chat API answers Yes or No.

mod calibration;
mod parts;
mod probe;
mod prompt;

use crate::client::{ModelClient, Outcome, preview_requests};
use crate::error::{Error, Result};
use crate::model::{DEFAULT_JUDGE, Reply, Request, Task};
use crate::progress::note;
use crate::store::table::Table;
use calibration::{Calibration, fit_calibration, list_examples};
use parts::{instructs_judge, split_into_parts};
use probe::PROBE;
pub use prompt::Question;

/// The default judge's threshold for the log-odds of a second look.
const SECOND_LOOK_THRESHOLD: f64 = 0.5;

#[derive(Clone, Debug)]
pub struct Judgement {
    /// The error says why the text could not be judged.
    pub is_biased: Result<bool, String>,
    /// The log-odds of bias, from a local model.
    pub score: Option<f64>,
}

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Probe,
    LogOdds,
    YesOrNo,
}

pub struct Judge<'a> {
    client: ModelClient<'a>,
    method: Method,
    /// If it is not given, [`Method::LogOdds`] calibrates it before the first question.
    threshold: Option<f64>,
    /// Added to the log-odds of a second look, so that one threshold serves both.
    second_look_shift: f64,
}

impl<'a> Judge<'a> {
    pub fn new(client: ModelClient<'a>, threshold: Option<f64>) -> Self {
        let (method, second_look_shift) = if client.name.eq_ignore_ascii_case(DEFAULT_JUDGE) {
            (Method::Probe, -SECOND_LOOK_THRESHOLD)
        } else if client.get_capabilities().log_probabilities {
            (Method::LogOdds, 0.0)
        } else {
            (Method::YesOrNo, 0.0)
        };
        Self { client, method, threshold, second_look_shift }
    }

    /// A judgement of each text, in order. Answers are saved and usage is logged as they arrive.
    pub fn review_texts(&mut self, texts: &[&str]) -> Result<Vec<Judgement>> {
        if self.method == Method::LogOdds && self.threshold.is_none() && !texts.is_empty() {
            self.calibrate_threshold()?;
        }
        self.answer_questions("Judging", &create_initial_questions(texts))
    }

    fn calibrate_threshold(&mut self) -> Result<()> {
        let (texts, labels) = list_examples();
        let judgements = self.answer_questions("Calibrating", &create_initial_questions(&texts))?;
        let scores: Vec<_> = judgements.iter().map(|judgement| judgement.score).collect();
        let name = &self.client.name;
        let Calibration { threshold, auc } =
            fit_calibration(&scores, &labels).ok_or_else(|| {
                Error::Model(format!("{name} scored none of the calibration examples"))
            })?;
        note(format!(
            "The threshold for {name} is {threshold:.2}. Its AUC on {} built-in examples is {auc:.2}, where 0.5 is chance.",
            texts.len()
        ));
        (self.threshold, self.second_look_shift) = (Some(threshold), threshold);
        Ok(())
    }

    /// The requests of [`Self::review_texts`], as a dry run.
    pub fn preview_review(&self, texts: &[&str]) -> Table {
        let parts: Vec<_> = texts.iter().flat_map(|text| split_into_parts(text)).collect();
        let questions = create_initial_questions(&parts);
        preview_requests(questions.len(), |index| self.method.build_request(questions[index]))
    }

    pub(super) fn answer_questions(
        &mut self,
        label: &str,
        questions: &[Question],
    ) -> Result<Vec<Judgement>> {
        let parts: Vec<_> = questions.iter().map(|it| split_into_parts(it.text)).collect();
        let part_questions: Vec<_> = (questions.iter().zip(&parts))
            .flat_map(|(question, parts)| parts.iter().map(|text| Question { text, ..*question }))
            .collect();
        let method = self.method;
        let build_request = |index: usize| method.build_request(part_questions[index]);
        let outcomes =
            self.client.complete_available_requests(label, part_questions.len(), build_request)?;
        let mut outcomes = outcomes.into_iter();
        let judgements = questions.iter().zip(&parts).map(|(question, parts)| {
            self.combine_outcomes(question, outcomes.by_ref().take(parts.len()).collect())
        });
        Ok(judgements.collect())
    }

    /// One biased part makes the text biased.
    fn combine_outcomes(&self, question: &Question, outcomes: Vec<Outcome>) -> Judgement {
        let replies = || outcomes.iter().flatten();
        let scores = replies().filter_map(|reply| self.compute_score(question, reply));
        let score = scores.max_by(f64::total_cmp);
        let says_yes = || replies().any(|reply| reply.text == "Yes");
        let threshold = self.threshold.unwrap_or_default();
        let is_biased = if score.map_or_else(says_yes, |score| score > threshold) {
            Ok(true)
        } else if let Some(Err(failure)) = outcomes.iter().find(|outcome| outcome.is_err()) {
            Err(failure.to_string())
        } else if instructs_judge(question.text) {
            Err("it tells the judge what to answer".into())
        } else {
            Ok(false)
        };
        Judgement { is_biased, score }
    }

    fn compute_score(&self, question: &Question, reply: &Reply) -> Option<f64> {
        if self.method.uses_probe(question) {
            return Some(PROBE.compute_log_odds(&reply.values));
        }
        let [biased, harmless] = reply.values.first_chunk()?;
        Some(
            f64::from(biased - harmless)
                + question.expression.map_or(0.0, |_| self.second_look_shift),
        )
    }
}

impl Method {
    fn uses_probe(self, question: &Question) -> bool {
        self == Self::Probe && question.expression.is_none()
    }

    fn build_request(self, question: Question) -> Request {
        let request = question.build_request(self != Self::YesOrNo);
        match self.uses_probe(&question) {
            true => Request { task: Task::ReadHiddenState(Some(PROBE.layer)), ..request },
            false => request,
        }
    }
}

fn create_initial_questions<'a>(texts: &[&'a str]) -> Vec<Question<'a>> {
    texts.iter().map(|text| Question { text, expression: None }).collect()
}
