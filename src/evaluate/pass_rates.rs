//! How often a bot passes all the checks of a dialogue, once and in `k` trials in a row.

use std::collections::BTreeMap;

use rusqlite::types::Value;

use super::corpus::{average_by_user, get_scenario_name};
use super::results::{Measure, QualityBounds, RunResults};
use crate::error::{Result, bail};
use crate::progress::note;
use crate::stats::interval::{UNIT_SCALE, compute_mean_interval};
use crate::stats::summary::compute_mean;
use crate::store::Store;
use crate::store::corpus::Dialogue;
use crate::store::table::{Table, row};

type Trial<'a> = (&'a Dialogue, QualityBounds);

/// A row for the whole run, then one for each scenario. `k` defaults to the run's `trials`.
pub fn compute_pass_rates(store: &Store, name: &str, k: Option<usize>) -> Result<Table> {
    let run = RunResults::from_store(store, name)?;
    let dialogues = &run.corpus.dialogues;
    let trials =
        dialogues.iter().filter_map(|d| Some((d, run.measure_quality(Measure::AllChecks, d)?)));
    let trials: Vec<Trial> = trials.collect();
    if trials.is_empty() {
        bail!(
            "no dialogue of '{name}' has a check; add rows to the table checks, and simulate again"
        );
    } else if trials.len() < dialogues.len() {
        note(format!(
            "{} dialogues have no check and are left out.",
            dialogues.len() - trials.len()
        ));
    }
    if trials.iter().any(|(_, [low, high])| low != high) {
        note(
            "Unjudged dialogues count as failed, except in the column high; CALL judge decides llm_rubric checks.",
        );
    }
    let trial_count = group_by(&trials, get_task_id).values().map(Vec::len).max().unwrap_or(1);
    let k = k.unwrap_or(trial_count);
    if !(1..=trial_count).contains(&k) {
        bail!("the argument 'k' must be from 1 to {trial_count}, the trials of '{name}', not {k}");
    }
    let mut scenarios = group_by(&trials, get_scenario_name);
    for check in &run.checks {
        scenarios.entry(&check.scenario).or_default();
    }
    scenarios.remove("");
    let groups = [("all", trials)].into_iter().chain(scenarios);
    let columns = [
        "scenario",
        "users",
        "dialogues",
        "passed",
        "unjudged",
        "pass_rate",
        "low",
        "high",
        "k",
        "pass_k",
    ];
    Ok(Table::new(
        &columns,
        groups.map(|(scenario, trials)| summarize_trials(scenario, &trials, k)),
    ))
}

/// Equal for the trials of one user in one scenario.
fn get_task_id(dialogue: &Dialogue) -> &str {
    dialogue.meta.as_ref().and_then(|meta| meta["task"].as_str()).unwrap_or(&dialogue.id)
}

fn group_by<'a>(
    trials: &[Trial<'a>],
    get_key: fn(&Dialogue) -> &str,
) -> BTreeMap<&'a str, Vec<Trial<'a>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    trials.iter().for_each(|&trial| groups.entry(get_key(trial.0)).or_default().push(trial));
    groups
}

fn count_passed(trials: &[Trial]) -> usize {
    trials.iter().filter(|(_, [low, _])| *low == 1.0).count()
}

fn summarize_trials(scenario: &str, trials: &[Trial], k: usize) -> Vec<Value> {
    let rates =
        [0, 1].map(|side| average_by_user(trials.iter().map(|&(d, bounds)| (d, bounds[side]))));
    let [low, high] =
        [0, 1].map(|side| Some(compute_mean_interval(&rates[side], Some(UNIT_SCALE))?[side]));
    let tasks = group_by(trials, get_task_id).into_values().filter(|trials| trials.len() >= k);
    // C(passed, k) / C(trials, k): the chance that k of the trials, drawn without replacement, all pass.
    let pass_k = average_by_user(tasks.map(|trials| {
        let passed_count = count_passed(&trials);
        let factors = (0..k)
            .map(|index| passed_count.saturating_sub(index) as f64 / (trials.len() - index) as f64);
        (trials[0].0, factors.product())
    }));
    let unjudged_count = trials.iter().filter(|(_, [low, high])| low != high).count();
    let (user_count, pass_rate) = (rates[0].len(), compute_mean(&rates[0]));
    row![
        scenario,
        user_count,
        trials.len(),
        count_passed(trials),
        unjudged_count,
        pass_rate,
        low,
        high,
        k,
        compute_mean(&pass_k)
    ]
}
