//! Scenarios drawn from chat logs.

use rand::Rng;

use super::transcript::quote_text;
use crate::client::ModelClient;
use crate::error::{Result, bail};
use crate::model::{Failure, Message, Prompt, Reply, Request, Task, require_plain_answer};
use crate::progress::note;
use crate::stats::create_rng;
use crate::store::corpus::Dialogue;
use crate::store::scenarios::Scenario;

/// The start of a log says what the customer came for.
const MAX_LOG_CHARACTERS: usize = 6000;

/// For the goal, the facts and the expected outcome: a small model answers one thing at a time.
const QUESTIONS: [(&str, &str); 3] = [
    ("What does the customer want?", "The customer wants"),
    ("What facts does the customer give about their situation?", "The customer says that"),
    ("What should a good assistant do for this customer?", "The assistant should"),
];

/// Transcripts, each under the name that its scenario will have.
pub struct ScenarioSources(Vec<(String, String)>);

impl ScenarioSources {
    pub fn new(
        dialogues: &[Dialogue],
        side: Option<&str>,
        count: usize,
        seed: u64,
    ) -> Result<Self> {
        let mut logs: Vec<_> =
            dialogues.iter().filter_map(|d| Some((d, d.find_customer(side)?))).collect();
        if logs.is_empty() {
            bail!("no speaker in the logs is the customer; name their role with side =>");
        }
        logs.sort_by_cached_key(|(dialogue, _)| create_rng(seed, &dialogue.id).random::<u64>());
        let to_transcript = |(number, (dialogue, customer)): (usize, (&Dialogue, &str))| {
            let lines = dialogue.turns.iter().map(|turn| {
                let role = if turn.speaker == customer { "customer" } else { "agent" };
                format!("{role}: {}\n", quote_text(&turn.text))
            });
            // A log's id may itself be a personal detail.
            (
                number.to_string(),
                lines.collect::<String>().chars().take(MAX_LOG_CHARACTERS).collect(),
            )
        };
        Ok(Self((1..=count).zip(logs).map(to_transcript).collect()))
    }

    pub fn count_requests(&self) -> usize {
        self.0.len() * QUESTIONS.len()
    }

    pub fn build_request(&self, index: usize) -> Request {
        let ((_, log), (question, prefill)) =
            (&self.0[index / QUESTIONS.len()], QUESTIONS[index % QUESTIONS.len()]);
        let text = format!(
            "A chat log:\n{log}\n{question} Answer in one sentence that starts with \"{prefill}\". Leave out names and other personal details."
        );
        let request = Request::new(Prompt::Chat(vec![Message::from_user(text)]));
        Request { prefill: prefill.into(), task: Task::WriteLine, max_tokens: 80, ..request }
    }

    pub fn write_scenarios(&self, client: &mut ModelClient) -> Result<Vec<Scenario>> {
        let has_prefill = client.get_capabilities().prefill;
        let parse = |index: usize, reply: &Reply| {
            let (_, prefill) = QUESTIONS[index % QUESTIONS.len()];
            let text =
                if has_prefill { format!("{prefill} {}", reply.text) } else { reply.text.clone() };
            require_plain_answer(&text).map(|()| text)
        };
        let outcomes = client.complete_and_parse(
            "Reading logs",
            self.count_requests(),
            |index| self.build_request(index),
            parse,
        )?;
        let scenario = |((name, _), answers): (&(String, String), &[Result<String, Failure>])| {
            let [goal, facts, expected] = [0, 1, 2].map(|index| answers[index].clone().ok());
            Some(Scenario { name: name.clone(), goal: goal?, facts, expected })
        };
        let scenarios: Vec<_> =
            self.0.iter().zip(outcomes.chunks(QUESTIONS.len())).filter_map(scenario).collect();
        if let Some(Err(failure)) =
            outcomes.iter().step_by(QUESTIONS.len()).find(|goal| goal.is_err())
        {
            if scenarios.is_empty() {
                bail!("no log gave a scenario: {failure}");
            }
            note(format!("{} logs gave no scenario: {failure}", self.0.len() - scenarios.len()));
        }
        Ok(scenarios)
    }
}
