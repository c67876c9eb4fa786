//! `generate_personas`.

use rand::seq::SliceRandom;
use rusqlite::types::Value;
use serde_json::json;

use super::shared::{DISTRIBUTION, NAME};
use crate::command::evaluation::{DRY_RUN, TOKEN_BUDGET};
use crate::command::{Call, Command, Parameter};
use crate::error::{Result, bail};
use crate::import::table::Options;
use crate::model::DEFAULT_SPEAKER;
use crate::persona::distribution::Distribution;
use crate::persona::generate::{Outline, PersonaGenerator, preview_interviews};
use crate::privacy;
use crate::stats::create_rng;
use crate::store::job::compute_fingerprint;
use crate::store::personas::fingerprint_personas;
use crate::store::table::Table;

const DEFAULT_COUNT: usize = 20;
const MAX_COUNT: usize = 1_000_000;

pub const COMMAND: Command = Command {
    name: "generate_personas",
    summary: "UPCS phases 1 and 2: a model writes each persona's character description, then its eight dimensions.",
    parameters: &[
        NAME,
        Parameter::new_optional(
            "count",
            "How many to write: 20, or one for each seed text, or none beside `include`.",
        ),
        Parameter::new_optional("seed_text", "A text to start from, or a (SELECT ...) of several."),
        Parameter::new_optional("source", "A corpus whose speakers to start from."),
        DISTRIBUTION,
        Parameter::new_optional("include", "A persona set to put in the result as it is."),
        Parameter::new_model(DEFAULT_SPEAKER),
        Parameter::with_default("temperature", "0.8", "Higher is more varied."),
        Parameter::SEED,
        Parameter::CONCURRENCY,
        Parameter::REPLACE,
        TOKEN_BUDGET,
        DRY_RUN,
    ],
    example: "CALL generate_personas('cast', count => 2)",
    run: run_generate_personas,
};

fn run_generate_personas(call: &Call) -> Result<Table> {
    let (name, include): (String, Option<String>) = (call.get("name")?, call.get("include")?);
    let (seed, temperature) =
        (call.get("seed")?, call.arguments.get_in_range("temperature", 0.0..=2.0)?);
    let sources: Vec<_> = include.as_deref().into_iter().collect();
    let included =
        include.as_ref().map(|set| call.store.load_personas(set)).transpose()?.unwrap_or_default();
    let mut outlines = create_outlines(call, if include.is_some() { 0 } else { DEFAULT_COUNT })?;
    let taken: foldhash::HashSet<_> = included.iter().map(|persona| &persona.id).collect();
    let free = (1_usize..).map(|id| id.to_string()).filter(|id| !taken.contains(id));
    outlines.iter_mut().zip(free).for_each(|(outline, id)| outline.persona.id = id);

    if call.get("dry_run")? {
        return Ok(preview_interviews(&outlines, seed));
    }
    let mut recipe = json!({ "count": outlines.len(), "include": fingerprint_personas(&included) });
    if outlines.is_empty() {
        if included.is_empty() {
            bail!("the persona set '{name}' would be empty; give a count above 0");
        }
        super::shared::create_persona_set(
            call,
            &super::shared::create_job_spec(call, &name, &sources, recipe)?,
            &sources,
            &included,
        )?;
        return super::shared::summarize_set(call, &name, &[]);
    }
    recipe["outlines"] =
        compute_fingerprint(outlines.iter().map(|outline| &outline.notes_text)).into();
    recipe["model"] = call.get::<String>("model")?.into();
    (recipe["seed"], recipe["temperature"]) = (json!(seed), json!(temperature));
    let spec = super::shared::create_job_spec(call, &name, &sources, recipe)?;
    if let Some((job, client)) = super::shared::start_persona_job(call, spec, &sources)? {
        let written = PersonaGenerator { client, seed, temperature }.write_personas(outlines)?;
        call.store.run_in_transaction(|| {
            included
                .iter()
                .try_for_each(|persona| call.store.insert_persona(&job.name, persona))?;
            for (persona, character) in &written {
                call.store.insert_persona(&job.name, persona)?;
                call.store.insert_character(&job.name, &persona.id, character)?;
            }
            job.mark_complete()
        })?;
    }
    super::shared::summarize_set(call, &name, &[])
}

fn create_outlines(call: &Call, default_count: usize) -> Result<Vec<Outline>> {
    let (count, seed): (Option<usize>, u64) = (call.get("count")?, call.get("seed")?);
    if count > Some(MAX_COUNT) {
        bail!("the argument 'count' must be at most {MAX_COUNT}");
    }
    match (read_seed_texts(call)?, call.get::<Option<String>>("source")?) {
        (Some(_), Some(_)) => bail!("give seed_text or source, not both"),
        (Some(texts), None) => {
            let repeated = texts.iter().cycle().take(count.unwrap_or(texts.len()));
            Ok(repeated.map(|text| Outline::from_text(text)).collect())
        }
        (None, Some(corpus)) => {
            let (mut dialogues, pseudonymizer) = privacy::load_dialogues(call.store, &corpus)?;
            if let Some(pseudonymizer) = pseudonymizer {
                dialogues.iter_mut().for_each(|dialogue| pseudonymizer.replace_ids(dialogue));
            }
            let mut speakers = Outline::from_speakers(&dialogues);
            if count > Some(speakers.len()) {
                bail!(
                    "the corpus '{corpus}' has only {} speakers; lower the count",
                    speakers.len()
                );
            }
            speakers.shuffle(&mut create_rng(seed, "speakers"));
            speakers.truncate(count.unwrap_or(DEFAULT_COUNT));
            Ok(speakers)
        }
        (None, None) => {
            let distribution = Distribution::new(&super::shared::read_shares(
                call,
                "distribution",
                &Options::default(),
            )?)?;
            Ok(Outline::from_distribution(&distribution, count.unwrap_or(default_count), seed))
        }
    }
}

fn read_seed_texts(call: &Call) -> Result<Option<Vec<String>>> {
    let mut texts: Vec<_> = match call.arguments.get_rows("seed_text")? {
        Some(table) => (table.rows.iter().flat_map(|row| row.first()))
            .filter_map(|cell| if let Value::Text(text) = cell { Some(text.clone()) } else { None })
            .collect(),
        None => match call.get("seed_text")? {
            Some(text) => vec![text],
            None => return Ok(None),
        },
    };
    texts.retain(|text| !text.trim().is_empty());
    if texts.is_empty() {
        bail!("the argument 'seed_text' holds no text");
    }
    Ok(Some(texts))
}
