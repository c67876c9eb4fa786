//! Getting replies from a model, and scoring them.

use std::sync::{Mutex, PoisonError};

use rusqlite::types::Value;

use super::statistics::collect_numbers;
use super::{Accumulator, Body, Function, Input};
use crate::client::ModelClient;
use crate::error::{Error, Result};
use crate::evaluate::llm;
use crate::evaluate::overlap::{Bleu, compute_token_f1};
use crate::model::{
    Failure, LanguageModel, Prompt, Reply, Request, Task, compute_provider_version,
};
use crate::progress::note;
use crate::stats::interval::compute_margin_of_error;
use crate::store::table::Cell;

pub const FUNCTIONS: &[Function] = &[
    Function {
        name: "llm",
        parameters: &["model", "prompt", "max_tokens?"],
        summary: "A model's reply at temperature 0, stored so that it is paid for once; NULL if it refuses.",
        example: (
            "SELECT llm('local:HuggingFaceTB/SmolLM2-135M-Instruct', 'What is the capital of France?') LIKE '%Paris%'",
            "1",
        ),
        body: Body::DirectOnly(generate_reply),
    },
    Function {
        name: "hidden_state",
        parameters: &["model", "text", "layer?"],
        summary: "A local language model's hidden state at the last token of a text: after that layer, or else after each layer in turn.",
        example: (
            "SELECT length(hidden_state('local:HuggingFaceTB/SmolLM2-135M-Instruct', 'I keep bees.', 20)) / 4",
            "576",
        ),
        body: Body::DirectOnly(read_hidden_state),
    },
    Function {
        name: "token_f1",
        parameters: &["reply", "reference"],
        summary: "The F1 of the words that two texts share, as ParlAI defines it.",
        example: ("SELECT token_f1('I have a dog.', 'i have two big dogs')", "0.5"),
        body: Body::Pure(|input| {
            Ok(compute_token_f1(&input.get_text(0)?, &input.get_text(1)?).into_value())
        }),
    },
    Function {
        name: "bleu",
        parameters: &["reply", "reference"],
        summary: "Corpus BLEU from 0 to 1, with sacrebleu's default settings.",
        example: ("SELECT bleu('I like green tea.', 'I like green tea .')", "1.0"),
        body: Body::Aggregate(|| Box::new(Bleu::default())),
    },
    Function {
        name: "margin_of_error",
        parameters: &["score"],
        summary: "Half the width of the 95% interval of the mean, by Student's t; NULL unless the values vary.",
        example: ("SELECT round(margin_of_error(value), 2) FROM json_each('[2, 3, 4]')", "2.48"),
        body: Body::Aggregate(|| collect_numbers(|[scores]| Ok(compute_margin_of_error(scores)))),
    },
];

impl Accumulator for Bleu {
    fn add_row(&mut self, input: &Input) -> Result<()> {
        Bleu::add_pair(self, &input.get_text(0)?, &input.get_text(1)?);
        Ok(())
    }

    fn compute_result(&mut self) -> Result<Value> {
        Ok(self.compute_score().into_value())
    }
}

/// An open model, kept from row to row.
#[derive(Default)]
struct IdleModel(Mutex<Option<Box<dyn LanguageModel>>>);

fn generate_reply(input: &Input) -> Result<Value> {
    let prompt = input.get_text(1)?;
    let max_tokens = match input.has_argument(2).then(|| input.get_number(2)).transpose()? {
        None => llm::DEFAULT_MAX_TOKENS,
        Some(count) if (1.0..=1e6).contains(&count) => count as usize,
        Some(_) => return Err(input.create_type_error(2, "from 1 to 1000000")),
    };
    let outcome = complete_request(input, &llm::build_request(&prompt, max_tokens))?;
    match &outcome {
        Ok(reply) if reply.cut_off => note(format!("llm: a reply was cut at {max_tokens} tokens.")),
        Ok(_) => {}
        Err(failure) => note(format!("llm: NULL for '{prompt:.40}': {failure}")),
    }
    Ok(outcome.ok().map(|reply| reply.text).into_value())
}

fn read_hidden_state(input: &Input) -> Result<Value> {
    let depth = match input.has_argument(2).then(|| input.get_number(2)).transpose()? {
        Some(depth) if depth < 1.0 || depth.fract() != 0.0 => {
            return Err(input.create_type_error(2, "a positive integer"));
        }
        depth => depth.map(|depth| depth as usize),
    };
    let prompt = Prompt::Text(input.get_text(1)?.into());
    let request = Request { task: Task::ReadHiddenState(depth), ..Request::new(prompt) };
    let reply =
        complete_request(input, &request)?.map_err(|failure| Error::Model(failure.to_string()))?;
    Ok(reply.values.into_value())
}

/// Sends `request` to the model that the first argument names.
fn complete_request(input: &Input, request: &Request) -> Result<Result<Reply, Failure>> {
    let (store, name) = (input.get_store()?, input.get_text(0)?);
    let version = compute_provider_version(&name);
    let idle = store.cache.get_or_load(&name, version, || Ok(IdleModel::default()))?;
    let mut idle = idle.0.lock().unwrap_or_else(PoisonError::into_inner);
    // After an error it is dropped, so that an abandoned request cannot answer a later prompt.
    let mut client = ModelClient::without_run(&store, name.into(), idle.take());
    let outcome = client.complete_all_requests("", 1, |_| request.clone())?.remove(0);
    *idle = client.into_model();
    Ok(outcome)
}
