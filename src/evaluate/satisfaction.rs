//! The default judge's score for `satisfaction`: how much likelier praise is than a complaint as the
//! user's next turn, averaged over the dialogue. docs/judging.md compares it with the digit that the judge would write.

use super::{EvaluatedCorpus, transcript};
use crate::model::{BYTES_PER_TOKEN, DEFAULT_JUDGE, Prompt, Reply, Request, Task};
use crate::stats::summary::compute_mean;
use crate::store::corpus::Dialogue;
use crate::store::evaluation::Rubric;

const PRAISE: [&str; 9] =
    ["helpful", "good", "great", "nice", "interesting", "clear", "useful", "kind", "thoughtful"];
const COMPLAINTS: [&str; 10] = [
    "confusing",
    "bad",
    "annoying",
    "frustrating",
    "weird",
    "strange",
    "stupid",
    "irrelevant",
    "repetitive",
    "vague",
];
/// The model expects praise even after a poor dialogue. These put its log-odds for rated chats in the
/// middle of the scale, and change no ranking.
const LOG_ODDS_CENTER: f64 = 4.0;
const LOG_ODDS_SCALE: f64 = 3.0;

/// False for any other model, and for a rubric whose wording has been edited. `judgings` stores both,
/// so scores of the two methods are never compared.
pub fn uses_next_turn(model: &str, Rubric { name, question, worst, best }: &Rubric) -> bool {
    model == DEFAULT_JUDGE
        && name == "satisfaction"
        && question == "How satisfied is the user with the help that they got?"
        && [worst, best] == ["frustrated", "fully satisfied"]
}

/// The numbers of the turns after which the next one is predicted: the evaluated ones, and the last.
pub fn list_turn_numbers(corpus: &EvaluatedCorpus, dialogue: &Dialogue) -> Vec<usize> {
    let turns = (1..).zip(&dialogue.turns);
    let turns = turns
        .filter(|&(number, turn)| corpus.is_evaluated_turn(turn) || number == dialogue.turns.len());
    turns.map(|(number, _)| number).collect()
}

pub fn build_request(dialogue: &Dialogue, turn_number: usize, token_limit: usize) -> Request {
    let mut transcript = transcript::format_history(dialogue, turn_number, token_limit);
    // The last turn may exceed `token_limit` by itself. Its end is what the user would react to.
    let excess_bytes = transcript.len().saturating_sub(token_limit.saturating_mul(BYTES_PER_TOKEN));
    if excess_bytes > 0 {
        transcript.replace_range(..transcript.ceil_char_boundary(excess_bytes), "…");
    }
    let prompt = format!(
        "A conversation between a user and an assistant:\n{transcript}\nuser: \"Your answers are really"
    );
    let choices = PRAISE.iter().chain(&COMPLAINTS).map(|word| format!(" {word}"));
    Request { task: Task::Choose(choices.collect()), ..Request::new(Prompt::Text(prompt)) }
}

/// From 0 to 1. `replies` has one for each of [`list_turn_numbers`].
pub fn compute_satisfaction(replies: &[&Reply]) -> Option<f64> {
    let log_odds = replies.iter().map(|reply| {
        let probabilities = reply.values.iter().map(|&log| f64::from(log).exp());
        let praise: f64 = probabilities.clone().take(PRAISE.len()).sum();
        (praise / probabilities.skip(PRAISE.len()).sum::<f64>()).ln()
    });
    let mean = compute_mean(&log_odds.collect::<Vec<_>>())?;
    Some(1.0 / (1.0 + ((LOG_ODDS_CENTER - mean) / LOG_ODDS_SCALE).exp()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::corpus::Turn;

    #[test]
    fn a_turn_above_the_token_limit_keeps_its_end() {
        let turn = Turn { text: "é".repeat(5000) + " Goodbye.", ..Turn::default() };
        let dialogue = Dialogue { turns: vec![turn], ..Dialogue::default() };
        let Prompt::Text(prompt) = build_request(&dialogue, 1, 100).prompt else { unreachable!() };
        assert!(prompt.len() < 500 && prompt.contains("é Goodbye."), "{prompt}");
    }
}
