//! `fill_personas`.

use foldhash::HashMap;
use ndarray::Array2;
use rusqlite::types::Value;
use serde_json::json;

use super::shared::{NAME, SOURCE};
use crate::command::{Call, Command, Parameter};
use crate::error::{Result, bail, invalid};
use crate::model::{DEFAULT_EMBEDDER, DEFAULT_NLI_MODEL, Encoder};
use crate::persona::Similarity;
use crate::persona::fill::{Filled, GapFiller, embed_personas};
use crate::persona::nli::NliModel;
use crate::stats::vector;
use crate::store::job::compute_fingerprint;
use crate::store::personas::{Outcome, Persona, fingerprint_personas};
use crate::store::table::Table;

pub const COMMAND: Command = Command {
    name: "fill_personas",
    summary: "UPCS phase 4: fills each empty dimension from the most similar persona that has it.",
    parameters: &[
        NAME,
        SOURCE,
        Parameter::with_default("alpha", "0.5", "The weight of the cosine in the similarity."),
        Parameter::with_default("beta", "0.5", "The weight of the Pearson correlation."),
        Parameter::with_default(
            "theta",
            "0.5",
            "The least BM25 score of a donor, as a share of the best of any other persona or of a full match, whichever is less.",
        ),
        Parameter::new_model(DEFAULT_EMBEDDER),
        Parameter::new_optional(
            "embeddings",
            "A (SELECT persona, vector ...) to use in place of the model.",
        ),
        Parameter::REPLACE,
        Parameter::new_optional(
            "nli_model",
            "The model that rejects a donor's contradictory sentences, or 'none'. By default cross-encoder/nli-MiniLM2-L6-H768, or none with `embeddings`.",
        ),
    ],
    example: "CALL import_personas('two', (SELECT 'I love chess.' AS text UNION SELECT 'I love chess. I live on a boat.'));\nCALL fill_personas('whole', source => 'two')",
    run: run_fill_personas,
};

fn run_fill_personas(call: &Call) -> Result<Table> {
    let (name, source): (String, String) = (call.get("name")?, call.get("source")?);
    let weight = |name| call.arguments.get_in_range(name, 0.0..=1000.0);
    let (alpha, beta, theta) =
        (weight("alpha")?, weight("beta")?, call.arguments.get_in_range("theta", 0.0..=1.0)?);
    if alpha + beta == 0.0 {
        bail!("alpha and beta cannot both be 0");
    }
    let (personas, model) = (call.store.load_personas(&source)?, call.get::<String>("model")?);
    let given = match call.arguments.get_rows("embeddings")? {
        Some(table) => Some(parse_embeddings(table, &personas)?),
        None if call.get::<Value>("embeddings")? == Value::Null => None,
        None => bail!("the argument 'embeddings' must be a (SELECT persona, vector ...)"),
    };
    let hash = |all: &Array2<f32>| {
        compute_fingerprint(all.rows().into_iter().map(|row| vector::to_bytes(&row.to_vec())))
    };
    let nli_model =
        super::shared::get_nli_model_name(call, given.is_none().then_some(DEFAULT_NLI_MODEL))?;
    let mut recipe = json!({
        "source": fingerprint_personas(&personas),
        "embeddings": given.as_ref().map_or_else(|| model.clone(), hash),
        "alpha": alpha,
        "beta": beta,
        "theta": theta,
    });
    // The default is not recorded, so that a set made before this argument existed counts as done.
    if let Some(name) = call.get::<Option<String>>("nli_model")? {
        recipe["nli_model"] = name.into();
    }
    let spec = super::shared::create_job_spec(call, &name, &[&source], recipe)?;
    if spec.replace || !call.store.is_done(&spec)? {
        let vectors = match given {
            Some(vectors) => vectors,
            None if personas.len() < 2 => Array2::zeros((personas.len(), 1)),
            None => embed_personas(&Encoder::from_name(&model)?, &personas)?,
        };
        let filler = GapFiller::new(&personas);
        let gaps = filler.find_gaps(vectors, Similarity { alpha, beta }, theta)?;
        let has_donation = gaps.iter().flatten().any(|gap| gap.outcome == Outcome::Filled);
        let nli_model = nli_model.filter(|_| has_donation).map(|name| NliModel::from_name(&name));
        let filled = filler.fill_gaps(gaps, nli_model.transpose()?.as_ref())?;
        call.store.create_result(&spec, || {
            call.store.insert_persona_set(&name, &[&source])?;
            filled.iter().try_for_each(|Filled { persona, gaps, edits }| {
                call.store.insert_persona(&name, persona)?;
                call.store.insert_edits(&name, &persona.id, edits)?;
                gaps.iter()
                    .try_for_each(|gap| call.store.insert_gap(&name, &persona.id, gap, &personas))
            })
        })?;
    }
    super::shared::summarize_set(
        call,
        &name,
        &[("filled_dimensions", call.store.count_filled(&name)?)],
    )
}

fn parse_embeddings(table: &Table, personas: &[Persona]) -> Result<Array2<f32>> {
    let mut blobs = HashMap::default();
    for row in &table.rows {
        match &row[..] {
            [Value::Text(id), Value::Blob(bytes)] => blobs.insert(id.clone(), bytes),
            [Value::Integer(id), Value::Blob(bytes)] => blobs.insert(id.to_string(), bytes),
            _ => bail!("each row of 'embeddings' must be a persona and a vector"),
        };
    }
    let width =
        personas.first().and_then(|first| blobs.get(&first.id)).map_or(0, |bytes| bytes.len() / 4);
    let mut vectors = Array2::zeros((personas.len(), width));
    for (Persona { id, .. }, mut row) in personas.iter().zip(vectors.rows_mut()) {
        let bytes = blobs
            .get(id)
            .ok_or_else(|| invalid!("'embeddings' has no row for the persona '{id}'"))?;
        let vector = vector::from_bytes(bytes)
            .filter(|vector| vector.len() == width && vector.iter().all(|x| x.is_finite()))
            .ok_or_else(|| {
                invalid!("the embedding of the persona '{id}' is not {width} finite numbers")
            })?;
        row.assign(&ndarray::aview1(&vector));
    }
    Ok(vectors)
}
