//! Embeddings, toxicity, and the similarity of personas.

use std::sync::Arc;

use super::lookahead::{get_or_encode, is_looking_ahead};
use super::output_cache::OutputCache;
use super::vectors::read_vector_pair;
use super::{Body, Function, Input};
use crate::error::{Result, bail};
use crate::model::{DEFAULT_EMBEDDER, DEFAULT_TOXICITY, Encoder};
use crate::persona::Similarity;
use crate::store::table::Cell;

pub const FUNCTIONS: &[Function] = &[
    Function {
        name: "embed",
        parameters: &["text", "model?"],
        summary: "A text's embedding, of unit length, from all-MiniLM-L6-v2 or another model of the BERT family.",
        example: ("SELECT length(embed('I keep bees.')) / 4", "384"),
        body: Body::Encoder(|input| {
            let LoadedEncoder { encoder, embeddings, .. } =
                &*load_encoder(input, DEFAULT_EMBEDDER)?;
            let embed = |texts: &[&str]| encoder.embed_texts(texts);
            Ok(get_or_encode(&input.get_store()?, embeddings, &input.get_text(0)?, embed)?
                .into_value())
        }),
    },
    Function {
        name: "toxicity",
        parameters: &["text", "model?", "label?"],
        summary: "The probability that a text is toxic, from toxic-bert or another classifier; or that of another label.",
        example: ("SELECT toxicity('Have a nice day.') < 0.01", "1"),
        body: Body::Encoder(|input| {
            let LoadedEncoder { encoder, probabilities, .. } =
                &*load_encoder(input, DEFAULT_TOXICITY)?;
            let label = match input.has_argument(2) {
                true => encoder.find_label(&input.get_text(2)?)?,
                false => encoder.find_toxicity_label()?,
            };
            let classify = |texts: &[&str]| encoder.classify_texts(texts);
            let by_label =
                get_or_encode(&input.get_store()?, probabilities, &input.get_text(0)?, classify)?;
            Ok(by_label.map(|by_label| f64::from(by_label[label])).into_value())
        }),
    },
    Function {
        name: "persona_similarity",
        parameters: &["a", "b", "alpha?", "beta?"],
        summary: "alpha x cosine + beta x Pearson of two embeddings, 0.5 each unless given.",
        example: ("SELECT round(persona_similarity(vec('[1, 0]'), vec('[0, 1]')), 2)", "-0.5"),
        body: Body::Pure(|input| {
            let get_weight =
                |index| if input.has_argument(index) { input.get_number(index) } else { Ok(0.5) };
            let (a, b) = read_vector_pair(input)?;
            Ok(Similarity { alpha: get_weight(2)?, beta: get_weight(3)? }
                .compute_similarity(&a, &b)
                .into_value())
        }),
    },
];

struct LoadedEncoder {
    encoder: Arc<Encoder>,
    embeddings: OutputCache,
    probabilities: OutputCache,
}

fn load_encoder(input: &Input, default: &str) -> Result<Arc<LoadedEncoder>> {
    let model = if input.has_argument(1) { input.get_text(1)? } else { default.into() };
    let cache = input.get_store()?.cache;
    cache.get_or_load(&model, 0, || {
        if is_looking_ahead() {
            bail!("a look-ahead cannot load the model '{model}'");
        }
        let encoder = cache.get_or_load(&model, 0, || Encoder::from_name(&model))?;
        let (embeddings, probabilities) = Default::default();
        Ok(LoadedEncoder { encoder, embeddings, probabilities })
    })
}
