//! Parameters and steps that the persona commands share.

use std::path::Path;

use rusqlite::types::Value;

use crate::client::{ModelClient, add_server_fingerprints};
use crate::command::{Call, Parameter};
use crate::error::{Error, Result, bail};
use crate::import::population;
use crate::import::table::Options;
use crate::persona::distribution::filter_by_country;
use crate::store::corpus::CORPUS;
use crate::store::distributions::{Share, WORLD};
use crate::store::job::{Job, JobSpec, Origin, compute_fingerprint};
use crate::store::personas::{PERSONA_SET, Persona};
use crate::store::table::{Table, row};

pub(super) const NAME: Parameter =
    Parameter::new_required("name", "The name of the new persona set.");
pub(super) const SOURCE: Parameter =
    Parameter::new_required("source", "The persona set to start from.");
pub(super) const DISTRIBUTION: Parameter = Parameter::with_default(
    "distribution",
    "'world_adults'",
    "A distribution's name, a country, a corpus with a survey, a file or a (SELECT ...).",
);

/// The job specification of the persona set `name`. A command never changes its source.
pub(super) fn create_job_spec<'a>(
    call: &Call,
    name: &'a str,
    sources: &[&str],
    mut recipe: serde_json::Value,
) -> Result<JobSpec<'a>> {
    if sources.contains(&name) {
        bail!("the persona set '{name}' is the source; give the result another name");
    }
    let replace = call.get("replace")?;
    add_server_fingerprints(call.store, PERSONA_SET, name, replace, &mut recipe)?;
    Ok(JobSpec { kind: PERSONA_SET, name, recipe, origin: Origin::Computed, replace })
}

/// Makes a set in one transaction, unless it is there already.
pub(super) fn create_persona_set(
    call: &Call,
    spec: &JobSpec,
    sources: &[&str],
    personas: &[Persona],
) -> Result<bool> {
    call.store.create_result(spec, || {
        call.store.insert_persona_set(spec.name, sources)?;
        personas.iter().try_for_each(|persona| call.store.insert_persona(spec.name, persona))
    })
}

/// Starts or continues a set that a model works on; `None` if it is finished already.
pub(super) fn start_persona_job<'a>(
    call: &Call<'a>,
    spec: JobSpec<'a>,
    sources: &[&str],
) -> Result<Option<(Job<'a>, ModelClient<'a>)>> {
    call.store.require_autocommit()?;
    let mut client = call.create_model_client()?;
    // A misspelt model must not leave an unfinished set behind, nor a finished set load a model.
    if spec.replace || call.store.get_state(PERSONA_SET, spec.name)?.is_none() {
        client.get_or_load_model()?;
    }
    let job = call.store.start_job(spec, |name| call.store.insert_persona_set(name, sources))?;
    Ok(job.map(|job| (job, client)))
}

/// The argument `nli_model`, or else `default`. `None` for 'none'.
pub(super) fn get_nli_model_name(call: &Call, default: Option<&str>) -> Result<Option<String>> {
    let name = call.get::<Option<String>>("nli_model")?.or(default.map(String::from));
    Ok(name.filter(|name| !name.eq_ignore_ascii_case("none")))
}

/// The size of a set, followed by a command's own columns.
pub(super) fn summarize_set(
    call: &Call,
    name: &str,
    extra_columns: &[(&str, i64)],
) -> Result<Table> {
    let (personas, sentences, empty) = call.store.count_personas(name)?;
    let mut columns = vec!["persona_set", "personas", "sentences", "empty_dimensions"];
    let mut row = row![name, personas, sentences, empty];
    columns.extend(extra_columns.iter().map(|&(column, _)| column));
    row.extend(extra_columns.iter().map(|&(_, count)| Value::Integer(count)));
    Ok(Table::new(&columns, [row]))
}

/// The rows of the distribution in an argument.
pub(super) fn read_shares(call: &Call, argument: &str, options: &Options) -> Result<Vec<Share>> {
    if let Ok(name) = call.get::<String>(argument) {
        let stored = call.store.load_shares(&name)?;
        if !stored.is_empty() {
            return Ok(stored);
        }
        if call.store.get_state(CORPUS, &name)?.is_some() {
            let shares = population::from_survey(call.store.load_survey(&name)?);
            if shares.is_empty() {
                bail!("the corpus '{name}' has nobody's age or gender");
            }
            return Ok(shares);
        }
        let world = call.store.load_shares(WORLD)?;
        if let Some(shares) = filter_by_country(&world, &name) {
            return Ok(shares);
        }
        if call.arguments.get_rows(argument)?.is_none() && Path::new(&name).extension().is_none() {
            let mut known =
                [call.store.list_distribution_names()?, call.store.list_names(CORPUS)?].concat();
            known.extend(world.into_iter().filter(Share::is_country).map(|share| share.value));
            return Err(Error::unknown("distribution", &name, known));
        }
    }
    match call.read_table(argument, options)?.as_ref().map(population::from_table).transpose()? {
        Some(shares) if !shares.is_empty() => Ok(shares),
        _ => bail!("the distribution has no rows"),
    }
}

pub(super) fn fingerprint_shares(shares: &[Share]) -> String {
    compute_fingerprint(shares.iter().flat_map(|Share { attribute, value, weight, given }| {
        [attribute.clone(), value.clone(), weight.to_string(), given.clone()]
    }))
}
