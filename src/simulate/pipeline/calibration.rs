//! Fitting the selector before a run: the model writes some real turns again, from the turns before
//! them, and the selector learns how its versions differ from people's.

use rand::Rng;

use super::examples::Example;
use super::select::{Features, extract_features};
use super::speaker::SimulatedSpeaker;
use crate::simulate::steering::TurnTarget;
use crate::simulate::turn::TurnContext;
use crate::stats;

/// The turns come from the examples of this many dialogues. Their prompts stay in the prefix cache.
pub const MAX_DIALOGUES: usize = 48;
/// The requests of this many dialogues are interleaved, because a server reads a shared prefix again
/// for each concurrent request that has it.
pub const INTERLEAVED_DIALOGUES: usize = 8;
/// Real turns need no request, so up to this many from other dialogues are added.
pub const MAX_TRAINING_TURNS: usize = 3000;
const MAX_TURNS: usize = 16;
const MAX_SAMPLES: usize = 3;

/// How often each turn is written again. With one candidate there is nothing to select.
pub fn count_samples(candidates: usize) -> usize {
    (candidates / 2).min(MAX_SAMPLES)
}

/// The context and the text of each turn of an example that a simulated speaker could have written.
fn iterate_turns(
    example: &Example,
    is_one_sided: bool,
) -> impl Iterator<Item = (TurnContext<'_>, &str)> {
    let turns = example.dialogue.turns.iter().enumerate();
    let turns =
        turns.filter(move |(_, turn)| !is_one_sided || turn.speaker == example.primary_speaker);
    turns.map(|(index, turn)| (example.create_context(index), &*turn.text))
}

/// The speakers of the turns of `speaker`'s last example, each with their real text. That example's
/// prompt is a prefix of `speaker`'s own, so a model with a prefix cache reads nothing twice.
pub fn list_calibration_turns<'a>(
    speaker: &SimulatedSpeaker<'a>,
) -> Vec<(SimulatedSpeaker<'a>, &'a str)> {
    let Some(index) = speaker.examples.iter().rposition(|example| example.is_opening) else {
        return Vec::new();
    };
    let (examples, example) = (&speaker.examples[..index], &speaker.examples[index]);
    let mut rng = stats::create_rng(speaker.context.seed, "calibration");
    let turns = iterate_turns(example, !speaker.is_in_pair())
        .take_while(|(context, _)| context.history.len() < MAX_TURNS)
        .map(|(context, text)| {
            let context = TurnContext {
                seed: rng.random(),
                token_limit: speaker.context.token_limit,
                ..context
            };
            let target = speaker.target.as_ref().map(|_| TurnTarget::from_text(text));
            (
                SimulatedSpeaker {
                    context,
                    primary_speaker: &example.primary_speaker,
                    examples,
                    target,
                    ..*speaker
                },
                text,
            )
        });
    turns.collect()
}

pub fn extract_real_features(
    examples: impl Iterator<Item = Example>,
    is_one_sided: bool,
) -> Vec<Features> {
    let features = examples.flat_map(|example| {
        Vec::from_iter(
            iterate_turns(&example, is_one_sided)
                .map(|(context, text)| extract_features(&context, text)),
        )
    });
    features.take(MAX_TRAINING_TURNS).collect()
}
