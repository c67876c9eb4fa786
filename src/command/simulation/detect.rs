use super::compare::{HUMAN, PAIRED, SIMULATED, load_windows};
use crate::command::{Call, Command, Parameter};
use crate::compare::classifier::{Detection, detect_by_encoder, detect_by_ngrams};
use crate::compare::detect::{compute_coherence, compute_copy_rates};
use crate::error::{Error, Result};
use crate::model::{DEFAULT_DETECTOR_ENCODER, DEFAULT_EMBEDDER, Encoder};
use crate::progress::note;
use crate::store::table::{Table, row};

pub const COMMAND: Command = Command {
    name: "detect",
    summary: "Whether classifiers can tell simulated turns and conversations from human ones, how many turns are copied, and how well they follow on.",
    parameters: &[
        HUMAN,
        SIMULATED,
        Parameter::SIDE,
        Parameter::with_default("coherence", "true", "false leaves coherence out."),
        Parameter {
            help: "The embedding model for coherence.",
            ..Parameter::new_model(DEFAULT_EMBEDDER)
        },
        PAIRED,
        Parameter::SEED,
        Parameter::new_optional(
            "encoder",
            "The BERT or RoBERTa model behind `encoder_auc`, or 'none'. By default 'local:FacebookAI/roberta-base', if it can be loaded.",
        ),
    ],
    example: "CALL detect('sample', 'sample', coherence => false)",
    run: run_detect,
};

const COLUMNS: &[&str] = &[
    "auc",
    "copy_rate",
    "coherence",
    "human_auc",
    "human_copy_rate",
    "turns",
    "encoder_auc",
    "human_encoder_auc",
    "conversation_auc",
    "human_conversation_auc",
];

fn run_detect(call: &Call) -> Result<Table> {
    let mut windows = load_windows(call, ["human", "simulated"])?;
    windows.match_pseudonymization()?;
    let coherence = match call.get("coherence")? {
        true => compute_coherence(&Encoder::from_name(&call.get::<String>("model")?)?, &windows)?,
        false => None,
    };
    let by_encoder = match load_encoder(call)? {
        Some(encoder) => detect_by_encoder(&windows, &encoder)?,
        None => Detection::default(),
    };
    let by_ngrams = detect_by_ngrams(&windows)?;
    let [human_copy_rate, copy_rate] =
        compute_copy_rates(call.store, &call.get::<String>("human")?, &windows)?;
    let take_higher = |a: Option<f64>, b| a.into_iter().chain(b).reduce(f64::max);
    Ok(Table::new(
        COLUMNS,
        [row![
            by_ngrams.simulated.turn,
            copy_rate,
            coherence,
            by_ngrams.control.turn,
            human_copy_rate,
            windows.simulated_turns,
            by_encoder.simulated.turn,
            by_encoder.control.turn,
            take_higher(by_ngrams.simulated.conversation, by_encoder.simulated.conversation),
            take_higher(by_ngrams.control.conversation, by_encoder.control.conversation)
        ]],
    ))
}

/// The default encoder is optional, so that `detect` and `report` work without a network.
fn load_encoder(call: &Call) -> Result<Option<Encoder>> {
    match call.get::<Option<String>>("encoder")? {
        Some(name) if name.eq_ignore_ascii_case("none") => Ok(None),
        Some(name) => Encoder::from_name(&name).map(Some),
        None => match Encoder::from_name(DEFAULT_DETECTOR_ENCODER) {
            Err(error) if !matches!(error.cause(), Error::Interrupted) => {
                note(format!(
                    "encoder_auc is NULL, and conversation_auc rests on n-grams alone, which flatters a simulation. Cause: {error}"
                ));
                Ok(None)
            }
            result => result.map(Some),
        },
    }
}
