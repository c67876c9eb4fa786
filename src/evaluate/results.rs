//! The stored evidence about a run, and the value of each measure in each of its dialogues.

use foldhash::HashMap;

use super::EvaluatedCorpus;
use super::corpus::{get_scenario_name, is_reply};
use super::judge::SCORE_SCALE;
use super::runs::count_restarts;
use crate::error::Result;
use crate::stats::interval::{Scale, UNIT_SCALE};
use crate::store::Store;
use crate::store::checks::{CheckResult, RunCheck};
use crate::store::corpus::Dialogue;
use crate::store::evaluation::{DialogueScore, Judging};

/// The lowest and the highest quality that a dialogue may have, from 0 (worst) to 1 (best). They
/// differ where it is unjudged.
pub type QualityBounds = [f64; 2];
pub const UNJUDGED: QualityBounds = [0.0, 1.0];

#[derive(Clone, Copy)]
pub enum Measure<'a> {
    Rubric(&'a str),
    Check(&'a str),
    /// Whether the bot finished the dialogue and passed all its checks.
    AllChecks,
    /// The share of the bot's requests whose first attempt failed.
    FirstAttemptErrors,
    /// Whether the dialogue ended in `target_error`.
    Failures,
}

impl<'a> Measure<'a> {
    pub fn get_kind_and_name(self) -> (&'static str, &'a str) {
        match self {
            Self::Rubric(name) => ("rubric", name),
            Self::Check(name) => ("check", name),
            Self::AllChecks => ("checks", "pass_rate"),
            Self::FirstAttemptErrors => ("errors", "first_attempt_error_rate"),
            Self::Failures => ("errors", "failure_rate"),
        }
    }

    /// The values that are shown for the qualities 0 and 1.
    pub fn get_scale(self) -> Scale {
        match self {
            Self::Rubric(_) => SCORE_SCALE,
            Self::Check(_) | Self::AllChecks => UNIT_SCALE,
            Self::FirstAttemptErrors | Self::Failures => [1.0, 0.0],
        }
    }
}

pub struct RunResults {
    pub corpus: EvaluatedCorpus,
    pub checks: Vec<RunCheck>,
    pub judgings: Vec<Judging>,
    /// By dialogue id.
    check_results: HashMap<String, Vec<CheckResult>>,
    /// By rubric in lower case, then by dialogue id.
    scores: HashMap<String, HashMap<String, DialogueScore>>,
}

impl RunResults {
    pub fn from_store(store: &Store, name: &str) -> Result<Self> {
        let (corpus, judgings) =
            (EvaluatedCorpus::from_store(store, name, None)?, store.load_judgings(name)?);
        let (mut check_results, mut scores) = (HashMap::default(), HashMap::default());
        for Dialogue { id, .. } in &corpus.dialogues {
            check_results.insert(id.clone(), store.load_check_results(name, id)?);
        }
        for Judging { rubric, .. } in &judgings {
            let rows = store.load_dialogue_scores(name, rubric)?.into_iter();
            scores.insert(
                rubric.to_lowercase(),
                rows.map(|row| (row.dialogue.clone(), row)).collect(),
            );
        }
        Ok(Self { corpus, checks: store.load_run_checks(name)?, judgings, check_results, scores })
    }

    /// The checks of the dialogue's scenario.
    pub fn list_checks<'a>(&'a self, dialogue: &'a Dialogue) -> impl Iterator<Item = &'a RunCheck> {
        let scenario = get_scenario_name(dialogue);
        self.checks.iter().filter(move |check| check.scenario == scenario)
    }

    pub fn find_check_result(&self, dialogue: &Dialogue, name: &str) -> Option<&CheckResult> {
        self.check_results.get(&dialogue.id)?.iter().find(|result| result.name == name)
    }

    pub fn find_score(&self, dialogue: &Dialogue, rubric: &str) -> Option<&DialogueScore> {
        self.scores.get(&rubric.to_lowercase())?.get(&dialogue.id)
    }

    /// `None` if `measure` does not apply to the dialogue.
    pub fn measure_quality(&self, measure: Measure, dialogue: &Dialogue) -> Option<QualityBounds> {
        let measure_check = |check: &RunCheck| {
            let passed =
                self.find_check_result(dialogue, &check.name).and_then(|result| result.passed);
            passed.map_or(UNJUDGED, |passed| [passed.into(); 2])
        };
        match measure {
            Measure::Rubric(rubric) => Some(match self.find_score(dialogue, rubric) {
                Some(&DialogueScore { mean: Some(mean), judged_share, .. }) => {
                    let [min, max] = SCORE_SCALE;
                    let low = judged_share * ((mean - min) / (max - min)).clamp(0.0, 1.0);
                    [low, low + (1.0 - judged_share)]
                }
                _ => UNJUDGED,
            }),
            Measure::Check(name) => {
                self.list_checks(dialogue).find(|check| check.name == name).map(measure_check)
            }
            Measure::AllChecks => {
                let bounds = self.list_checks(dialogue).map(measure_check);
                let bounds = bounds.reduce(|a, b| [a[0].min(b[0]), a[1].min(b[1])])?;
                Some(if dialogue.is_broken() { [0.0; 2] } else { bounds })
            }
            Measure::FirstAttemptErrors => {
                let replies = dialogue.turns.iter().filter(|turn| is_reply(turn));
                let retried_count =
                    replies.clone().filter(|turn| turn.parse_meta().attempts > 1).count();
                let unanswered_count = count_restarts(dialogue) + usize::from(dialogue.is_broken());
                let request_count = (replies.count() + unanswered_count).max(1);
                Some([1.0 - (retried_count + unanswered_count) as f64 / request_count as f64; 2])
            }
            Measure::Failures => Some([(!dialogue.is_broken()).into(); 2]),
        }
    }
}
