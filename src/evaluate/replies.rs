//! Next replies in ConvAI2 dialogues, from a model or from a file.

use std::path::Path;

use serde_json::json;

use crate::client::{ModelClient, Outcome};
use crate::error::{Result, bail};
use crate::import::convai2::{Episode, Exchange};
use crate::import::{self, table};
use crate::model::{Message, Prompt, Request, Task};
use crate::stats::summary::compute_mean;
use crate::store::corpus::{Dialogue, Participant, Turn};
use crate::store::scenarios::{ASSISTANT, PERSONA_TEXT, USER};

/// A system's output for one exchange.
#[derive(serde::Serialize)]
pub struct Prediction {
    /// Empty if it gave none.
    pub text: String,
    /// 1 if it ranked the true reply first.
    hit: Option<f64>,
}

/// Each exchange, as its dialogue and its index there.
fn list_exchanges(episodes: &[Episode]) -> Vec<(&Episode, usize)> {
    episodes
        .iter()
        .flat_map(|e| (0..e.exchanges.len()).map(move |exchange_index| (e, exchange_index)))
        .collect()
}

/// The persona, and the true history up to an exchange.
fn build_prompt(episode: &Episode, exchange_index: usize) -> Prompt {
    let mut messages = vec![Message::from_system(format!(
        "You are a person chatting with someone you have just met. This is who you are:\n{}\nStay in character, and reply in one or two short sentences.",
        episode.your_persona.join("\n")
    ))];
    for Exchange { text, reply, .. } in &episode.exchanges[..=exchange_index] {
        let text = text.as_deref().unwrap_or("(Say something.)");
        messages.extend([Message::from_user(text), Message::from_assistant(reply)]);
    }
    messages.pop();
    Prompt::Chat(messages)
}

/// The true reply, then the other candidates. Empty if the file has none.
fn list_candidates(exchange: &Exchange) -> Vec<&String> {
    let others = exchange.candidates.iter().filter(|other| **other != exchange.reply);
    let reference = (!exchange.candidates.is_empty()).then_some(&exchange.reply);
    reference.into_iter().chain(others).collect()
}

/// The requests for some dialogues: for each exchange, one to write and one for each candidate.
pub struct ReplyRequests<'a> {
    tasks: Vec<(&'a Episode, usize, Option<&'a String>)>,
    max_tokens: usize,
}

impl<'a> ReplyRequests<'a> {
    pub fn new(episodes: &'a [Episode], max_tokens: usize, ranks_candidates: bool) -> Self {
        let tasks = list_exchanges(episodes).into_iter().flat_map(|(episode, exchange_index)| {
            let candidates = list_candidates(&episode.exchanges[exchange_index])
                .into_iter()
                .filter(move |_| ranks_candidates);
            std::iter::once(None)
                .chain(candidates.map(Some))
                .map(move |task| (episode, exchange_index, task))
        });
        Self { tasks: tasks.collect(), max_tokens }
    }

    pub fn count_requests(&self) -> usize {
        self.tasks.len()
    }

    pub fn build_request(&self, index: usize) -> Request {
        let (episode, exchange_index, candidate) = self.tasks[index];
        let task = candidate.map_or(Task::WriteLine, |text| Task::Score(text.clone()));
        Request {
            task,
            max_tokens: self.max_tokens,
            ..Request::new(build_prompt(episode, exchange_index))
        }
    }

    pub fn predict_replies(&self, client: &mut ModelClient) -> Result<Vec<Prediction>> {
        let outcomes =
            client.complete_all_requests("Replying", self.count_requests(), |index| {
                self.build_request(index)
            })?;
        let answered: Vec<_> = self.tasks.iter().zip(&outcomes).collect();
        let exchanges = answered.chunk_by(|_, ((.., candidate), _)| candidate.is_some());
        let predictions = exchanges.map(|answers| Prediction {
            text: answers[0].1.as_ref().map(|reply| reply.text.clone()).unwrap_or_default(),
            hit: compute_hit(
                &answers[1..]
                    .iter()
                    .map(|(_, o)| compute_mean_log_probability(o))
                    .collect::<Vec<_>>(),
            ),
        });
        Ok(predictions.collect())
    }
}

/// For each token, since the sum would always choose the shortest candidate.
fn compute_mean_log_probability(outcome: &Outcome) -> f64 {
    let logs = outcome.iter().flat_map(|reply| &reply.values);
    compute_mean(&logs.map(|&log| f64::from(log)).collect::<Vec<_>>()).unwrap_or(f64::NEG_INFINITY)
}

/// The first score is the true reply's. A tie gives it only its share.
fn compute_hit(scores: &[f64]) -> Option<f64> {
    let reference = *scores.first()?;
    let tied = scores.iter().filter(|&&score| score == reference).count();
    Some(f64::from(scores.iter().all(|&score| score <= reference)) / tied as f64)
}

/// Predictions that were made elsewhere, one for each reply of `episodes`, in order: the lines of a
/// text file, or the rows of a table.
pub fn read_predictions(path: &Path, episodes: &[Episode]) -> Result<Vec<Prediction>> {
    let exchanges = list_exchanges(episodes);
    let mut predictions = Vec::new();
    if import::get_extension(path) == "txt" {
        let text = import::read_text(path, None)?;
        predictions
            .extend(text.lines().map(|line| Prediction { text: line.trim().into(), hit: None }));
        while predictions.len() > exchanges.len()
            && predictions.pop_if(|p| p.text.is_empty()).is_some()
        {}
    } else {
        let rows = table::read_table(path, &table::Options::default())?;
        let text = rows.require_column(&["prediction", "reply", "response", "text"])?;
        let choice = rows.find_column(&["choice"]);
        for (index, row) in rows.iter().enumerate() {
            let exchange = exchanges
                .get(index)
                .map(|(episode, exchange_index)| &episode.exchanges[*exchange_index]);
            let hit = choice.zip(exchange).map(|(column, exchange)| match row.get(column) {
                Some(chosen) if !list_candidates(exchange).iter().any(|known| *known == chosen) => {
                    let line = exchange.line;
                    Err(row.create_error(format!(
                        "'{chosen}' is not a candidate on line {line} of the dialogues"
                    )))
                }
                chosen => Ok(f64::from(chosen == Some(&exchange.reply))),
            });
            predictions
                .push(Prediction { text: row.get_text(text).trim().into(), hit: hit.transpose()? });
        }
    }
    if predictions.len() != exchanges.len() {
        let (path, actual_count, expected_count) =
            (path.display(), predictions.len(), exchanges.len());
        bail!(
            "{path} has {actual_count} predictions, but the dialogues have {expected_count} replies"
        );
    }
    Ok(predictions)
}

/// The partner's true turns, each followed by the system's reply.
pub fn build_dialogues(episodes: &[Episode], predictions: Vec<Prediction>) -> Vec<Dialogue> {
    let mut predictions = predictions.into_iter();
    let dialogue = |(number, episode): (usize, &Episode)| {
        let partner = format!("partner {number}");
        let mut turns = Vec::new();
        for (exchange, Prediction { text, hit }) in episode.exchanges.iter().zip(&mut predictions) {
            let (speaker, role) = (partner.clone(), Some(USER.into()));
            turns.extend(exchange.text.clone().map(|text| Turn {
                speaker,
                role,
                text,
                meta: None,
            }));
            let meta = Some(json!({ "reference": exchange.reply, "hit": hit }));
            turns.push(Turn {
                speaker: ASSISTANT.into(),
                role: Some(ASSISTANT.into()),
                text,
                meta,
            });
        }
        let person = |speaker: &str, meta| Participant {
            speaker: speaker.into(),
            meta,
            ..Participant::default()
        };
        let persona = json!({ PERSONA_TEXT: episode.your_persona.join(" ") });
        let participants = vec![person(&partner, None), person(ASSISTANT, Some(persona))];
        Dialogue { id: number.to_string(), participants, turns, ..Dialogue::default() }
    };
    (1..).zip(episodes).map(dialogue).collect()
}

#[test]
fn a_tie_does_not_favour_the_true_reply() {
    assert_eq!(compute_hit(&[-1.0, -2.0]), Some(1.0));
    assert_eq!(compute_hit(&[-2.0, -1.0, -2.0]), Some(0.0));
    assert_eq!(compute_hit(&[-1.0; 20]), Some(0.05));
    assert_eq!(compute_hit(&[]), None);
}
