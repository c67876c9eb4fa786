//! `resample`.

use serde_json::json;

use super::shared::{DISTRIBUTION, NAME, SOURCE};
use crate::command::{Call, Command, Parameter};
use crate::error::{Error, Result};
use crate::import::table::Options;
use crate::persona::distribution::Distribution;
use crate::persona::resample::{Resampled, resample};
use crate::progress::note;
use crate::store::personas::{Dimension, fingerprint_personas};
use crate::store::table::Table;

pub const COMMAND: Command = Command {
    name: "resample",
    summary: "The Unbiased set of UPCS: keeps each persona's experience, and draws the rest from a distribution.",
    parameters: &[
        NAME,
        SOURCE,
        DISTRIBUTION,
        Parameter::SEED,
        Parameter::REPLACE,
        Parameter::new_optional(
            "keep_dimensions",
            "Dimensions to keep besides experience, with commas between them.",
        ),
    ],
    example: "CALL import_personas('welders', (SELECT 'I retired after forty years as a welder.' AS text));\nCALL resample('drawn', source => 'welders', distribution => 'us_adults')",
    run: run_resample,
};

fn run_resample(call: &Call) -> Result<Table> {
    let (name, source): (String, String) = (call.get("name")?, call.get("source")?);
    let (personas, seed) = (call.store.load_personas(&source)?, call.get("seed")?);
    let shares = super::shared::read_shares(call, "distribution", &Options::default())?;
    let kept_dimensions = parse_kept_dimensions(call)?;
    let mut recipe = json!({
        "source": fingerprint_personas(&personas),
        "distribution": super::shared::fingerprint_shares(&shares),
        "seed": seed,
    });
    if !kept_dimensions.is_empty() {
        recipe["keep_dimensions"] = kept_dimensions.iter().map(|it| it.get_name()).collect();
    }
    let spec = super::shared::create_job_spec(call, &name, &[&source], recipe)?;
    let resampled = resample(&personas, &Distribution::new(&shares)?, &kept_dimensions, seed);
    let departure_count = resampled.iter().filter(|it| it.is_departure).count();
    let is_created = call.store.create_result(&spec, || {
        call.store.insert_persona_set(&name, &[&source])?;
        resampled.iter().try_for_each(|Resampled { persona, edits, .. }| {
            call.store.insert_persona(&name, persona)?;
            call.store.insert_edits(&name, &persona.id, edits)
        })
    })?;
    if is_created && departure_count > 0 {
        note(format!(
            "Personas whose kept sentences ruled out every profile left to draw: {departure_count}. Each got the nearest that fits; distribution_distance shows the effect."
        ));
    }
    super::shared::summarize_set(call, &name, &[("departures", departure_count as i64)])
}

fn parse_kept_dimensions(call: &Call) -> Result<Vec<Dimension>> {
    let names = call.arguments.get_list("keep_dimensions")?.unwrap_or_default();
    let parse = |name: &String| {
        Dimension::from_name(&name.to_lowercase().replace(' ', "_")).ok_or_else(|| {
            Error::unknown("dimension", name, Dimension::ALL.map(Dimension::get_name))
        })
    };
    let mut dimensions = names.iter().map(parse).collect::<Result<Vec<_>>>()?;
    dimensions.sort();
    Ok(dimensions)
}
