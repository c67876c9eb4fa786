//! `debias`.

use serde_json::json;

use super::shared::{NAME, SOURCE};
use crate::command::evaluation::{DRY_RUN, TOKEN_BUDGET};
use crate::command::{Call, Command, Parameter};
use crate::error::Result;
use crate::model::DEFAULT_JUDGE;
use crate::persona::debias::{decide_verdicts, list_distinct_texts, require_decision};
use crate::persona::judge::Judge;
use crate::progress::note;
use crate::store::bias::Decision;
use crate::store::job::compute_fingerprint;
use crate::store::personas::fingerprint_personas;
use crate::store::table::Table;

pub const COMMAND: Command = Command {
    name: "debias",
    summary: "UPCS phase 3: removes the sentences that hold a stereotype, and gives every verdict in `bias_verdicts`.",
    parameters: &[
        NAME,
        SOURCE,
        Parameter::new_model(DEFAULT_JUDGE),
        Parameter::new_optional(
            "threshold",
            "The log-odds above which a local judge removes a sentence: 0 for the default judge, and calibrated on built-in examples for any other.",
        ),
        Parameter::with_default(
            "similarity",
            "0.75",
            "The BM25 similarity to a bias expression that earns a second look.",
        ),
        Parameter::CONCURRENCY,
        Parameter::REPLACE,
        TOKEN_BUDGET,
        DRY_RUN,
    ],
    example: "CALL import_personas('one', (SELECT 'I am a nurse. Men cannot cook.' AS text));\nCALL debias('clean', source => 'one')",
    run: run_debias,
};

fn run_debias(call: &Call) -> Result<Table> {
    let (name, source): (String, String) = (call.get("name")?, call.get("source")?);
    let threshold: Option<f64> = call.get("threshold")?;
    let similarity = call.arguments.get_in_range("similarity", 0.0..=1.0)?;
    let (personas, expressions) =
        (call.store.load_personas(&source)?, call.store.load_bias_expressions()?);
    let recipe = json!({
        "source": fingerprint_personas(&personas),
        "model": call.get::<String>("model")?,
        "threshold": threshold,
        "similarity": similarity,
        "bias_expressions": compute_fingerprint(expressions.iter().map(|expression| &expression.text)),
    });
    let spec = super::shared::create_job_spec(call, &name, &[&source], recipe)?;
    let (mut texts, overrules) =
        (list_distinct_texts(&personas), call.store.load_bias_overrules()?);
    if call.get("dry_run")? {
        texts.retain(|text| !overrules.contains_key(*text));
        note("A sentence that resembles a bias expression may need a second call.");
        return Ok(Judge::new(call.create_model_client()?, threshold).preview_review(&texts));
    }
    if let Some((job, client)) = super::shared::start_persona_job(call, spec, &[&source])? {
        let judge = &mut Judge::new(client, threshold);
        let verdicts = decide_verdicts(judge, texts, &expressions, similarity, &overrules)?;
        require_decision(&verdicts)?;
        call.store.run_in_transaction(|| {
            for persona in &personas {
                let mut kept = persona.clone();
                kept.sentences
                    .retain(|sentence| verdicts[&*sentence.text].decision == Decision::Kept);
                call.store.insert_persona(&job.name, &kept)?;
                for sentence in &persona.sentences {
                    call.store.insert_verdict(
                        &job.name,
                        &persona.id,
                        sentence,
                        &verdicts[&*sentence.text],
                    )?;
                }
            }
            job.mark_complete()
        })?;
    }
    // A finished set is updated in place, which keeps the user's edits to its other sentences.
    let outdated = call.store.list_outdated_verdict_texts(&name)?;
    if !outdated.is_empty() {
        let judge = &mut Judge::new(call.create_model_client()?, threshold);
        let texts = outdated.iter().map(String::as_str).collect();
        let verdicts = decide_verdicts(
            judge,
            texts,
            &expressions,
            similarity,
            &call.store.load_bias_overrules()?,
        )?;
        call.store.run_in_transaction(|| {
            outdated
                .iter()
                .try_for_each(|text| call.store.replace_verdict(&name, text, &verdicts[&**text]))
        })?;
        note(format!("Verdicts updated because bias_overrules changed: {}.", outdated.len()));
    }
    let (removed, undecided, second_looks) = call.store.count_verdicts(&name)?;
    if undecided > 0 {
        note(format!(
            "Sentences held out as undecided: {undecided}. bias_verdicts says why; replace => true asks again about those that got no answer."
        ));
    }
    super::shared::summarize_set(
        call,
        &name,
        &[("removed", removed), ("undecided", undecided), ("second_looks", second_looks)],
    )
}
