use serde_json::json;

use super::parameters::{DIALOGUES, DRY_RUN, PERSONAS, TOKEN_BUDGET, load_episodes};
use crate::client::{add_server_fingerprints, preview_requests};
use crate::command::{Call, Command, Parameter};
use crate::error::{Result, bail};
use crate::evaluate::replies::{self, ReplyRequests};
use crate::evaluate::reply_scores::ReplyScores;
use crate::export::convai2;
use crate::model::DEFAULT_SPEAKER;
use crate::store::corpus::{CORPUS, Corpus};
use crate::store::job::{JobSpec, Origin, compute_fingerprint};
use crate::store::table::Table;

pub const COMMAND: Command = Command {
    name: "evaluate_replies",
    summary: "Scores a model's next replies in ConvAI2 dialogues by Hits@1, F1 and BLEU, and keeps them as a corpus.",
    parameters: &[
        Parameter::new_required("name", "The corpus to make."),
        Parameter::new_required("path", "A ConvAI2 file. Hits@1 needs one with candidates."),
        PERSONAS,
        Parameter::new_model(DEFAULT_SPEAKER),
        Parameter::new_optional(
            "predictions",
            "Replies made elsewhere, to score in place of a model's: a .txt file with one on each line, or a table with the columns prediction and, for Hits@1, choice.",
        ),
        DIALOGUES,
        Parameter::with_default("max_tokens", "32", "The longest reply."),
        Parameter::SEED,
        Parameter::CONCURRENCY,
        TOKEN_BUDGET,
        DRY_RUN,
        Parameter::REPLACE,
        Parameter::new_optional(
            "against",
            "Another system's corpus for the same dialogues. The result gains a paired 95% interval for each figure's change from it.",
        ),
    ],
    example:
        "COPY (SELECT '1 hi !', 'hello , how are you ?') TO 'valid.txt' (FORMAT tsv, HEADER false);
COPY (SELECT 'hello there' AS prediction) TO 'predictions.csv';
CALL evaluate_replies('elsewhere', 'valid.txt', predictions => 'predictions.csv')",
    run: run_evaluate_replies,
};

fn run_evaluate_replies(call: &Call) -> Result<Table> {
    let (name, model): (String, String) = (call.get("name")?, call.get("model")?);
    let against: Option<String> = call.get("against")?;
    if let Some(against) = against.as_ref().filter(|&against| *against != name) {
        call.store.require_result(CORPUS, against)?;
    }
    let episodes = load_episodes(call, "path")?;
    let max_tokens = call.arguments.get_in_range("max_tokens", 1..=100_000)?;
    let mut client = call.create_model_client()?;
    let can_rank = client.get_capabilities().log_probabilities;
    let requests = ReplyRequests::new(&episodes, max_tokens, can_rank);
    let file: Option<String> = call.get("predictions")?;
    let given = file.map(|path| replies::read_predictions(path.as_ref(), &episodes)).transpose()?;
    match (call.get("dry_run")?, &given) {
        (true, None) => {
            return Ok(preview_requests(requests.count_requests(), |index| {
                requests.build_request(index)
            }));
        }
        (true, Some(_)) => bail!("scoring predictions calls no model; leave out dry_run"),
        (false, _) => {}
    }
    let dialogues = compute_fingerprint([convai2::format_episodes(&episodes)]);
    let mut recipe = match &given {
        Some(given) => {
            json!({ "dialogues": dialogues, "predictions": compute_fingerprint([json!(given).to_string()]) })
        }
        None => json!({ "dialogues": dialogues, "model": model, "max_tokens": max_tokens }),
    };
    let (store, replace) = (call.store, call.get("replace")?);
    add_server_fingerprints(store, CORPUS, &name, replace, &mut recipe)?;
    let prepare = |name: &str| {
        store.insert_corpus(&Corpus { name: name.into(), simulated: true, ..Corpus::default() })
    };
    if let Some(job) = store.start_job(
        JobSpec { kind: CORPUS, name: &name, recipe, origin: Origin::Computed, replace },
        prepare,
    )? {
        let is_from_model = given.is_none();
        let predictions = given.map_or_else(|| requests.predict_replies(&mut client), Ok)?;
        if is_from_model && predictions.iter().all(|prediction| prediction.text.trim().is_empty()) {
            bail!("every reply is empty, so nothing is saved as '{name}'");
        }
        store.run_in_transaction(|| {
            for dialogue in replies::build_dialogues(&episodes, predictions) {
                store.insert_dialogue(&job.name, &dialogue)?;
            }
            job.mark_complete()
        })?;
    }
    let baseline = against.map(|against| store.load_dialogues(&against)).transpose()?;
    let baseline = baseline.as_deref().map(ReplyScores::new);
    ReplyScores::new(&store.load_dialogues(&name)?).summarize_scores(&name, baseline.as_ref())
}
