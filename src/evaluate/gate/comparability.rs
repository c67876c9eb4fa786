//! Reasons why two runs are not a fair or a complete comparison. Each makes the gate inconclusive.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Comparison, Finding};
use crate::error::Result;
use crate::evaluate::corpus::get_scenario_name;
use crate::store::Store;
use crate::store::checks::RunCheck;
use crate::store::corpus::{CORPUS, Dialogue};
use crate::store::job::format_staging_name;

/// The recipe keys that describe the bot. Any other key describes the users or the test.
const BOT_KEYS: [&str; 7] = [
    "target",
    "target server",
    "target_version",
    "target_prompt",
    "target_temperature",
    "target_max_tokens",
    "tools",
];
/// Keys whose differences show elsewhere: in `source content`, or as unpaired dialogues and scenarios
/// that never ran. `examples`, in recipes of format 1, decides nothing.
const REDUNDANT_KEYS: [&str; 7] = [
    "source",
    "personas",
    "dialogues",
    "chosen dialogues",
    "scenarios",
    "scenario names",
    "examples",
];
/// A model is identified by its name: in CI its server often has a new address in each job.
const MODEL_SERVER_KEY: &str = "model server";

impl<'a> Comparison<'a> {
    /// Differences other than the bot that could explain a fall.
    pub(super) fn find_confounds(&self, store: &Store) -> Result<Vec<Finding<'a>>> {
        let [baseline, candidate] = self.get_names();
        let mut findings = self.find_check_differences();
        let mut add_difference = |key: &str, old: &Value, new: &Value| {
            let reason =
                format!("{old} in '{baseline}' and {new} in '{candidate}'; make both runs alike");
            findings
                .extend((old != new).then(|| Finding::new_inconclusive("setting", key, reason)));
        };
        let [old, new] = [load_recipe(store, baseline)?, load_recipe(store, candidate)?];
        // The recipe of an import describes its content, which is expected to differ.
        let is_simulated = old.get("target").or(new.get("target")).is_some();
        let keys =
            [&old, &new].into_iter().filter_map(Value::as_object).flat_map(|recipe| recipe.keys());
        for key in keys.filter(|_| is_simulated).map(String::as_str).collect::<BTreeSet<_>>() {
            if !BOT_KEYS.contains(&key) && !REDUNDANT_KEYS.contains(&key) && key != MODEL_SERVER_KEY
            {
                add_difference(key, &old[key], &new[key]);
            }
        }
        if let Some((old, new)) =
            store.find_check_judge(baseline)?.zip(store.find_check_judge(candidate)?)
        {
            add_difference("judge of llm_rubric checks", &old.into(), &new.into());
        }
        Ok(findings)
    }

    /// It has no verdict, since it matters only if one name stood for two models.
    pub(super) fn find_server_change(&self, store: &Store) -> Result<Option<Finding<'a>>> {
        let [baseline, candidate] = self.get_names();
        let [old, new] = [load_recipe(store, baseline)?, load_recipe(store, candidate)?];
        // A recipe of format 1 names no server.
        let servers = old[MODEL_SERVER_KEY].as_str().zip(new[MODEL_SERVER_KEY].as_str());
        let is_changed = old["model"] == new["model"] && servers.is_some_and(|(a, b)| a != b);
        Ok(is_changed.then(|| Finding {
            kind: "setting",
            measure: MODEL_SERVER_KEY.into(),
            reason: Some(format!(
                "the users' model {} had another address or other headers in '{candidate}' than in '{baseline}', and is assumed to be the same model",
                new["model"]
            )),
            ..Finding::default()
        }))
    }

    fn find_check_differences(&self) -> Vec<Finding<'a>> {
        let mut by_name = BTreeMap::<&str, [BTreeSet<_>; 2]>::new();
        for (side, run) in self.runs.iter().enumerate() {
            for RunCheck { scenario, name, kind, definition, required } in &run.checks {
                by_name.entry(name).or_default()[side]
                    .insert((scenario, kind, definition, required));
            }
        }
        let [baseline, candidate] = self.get_names();
        let findings =
            by_name.into_iter().filter(|(_, [old, new])| old != new).map(|(name, [old, new])| {
                let difference = match (old.is_empty(), new.is_empty()) {
                    (true, _) => format!("is missing from '{baseline}'"),
                    (_, true) => format!("is missing from '{candidate}'"),
                    _ => "was edited, or applies to other scenarios".to_owned(),
                };
                Finding::new_inconclusive(
                    "check definition",
                    name,
                    format!("{difference}; make both runs with the same checks"),
                )
            });
        findings.collect()
    }

    pub(super) fn find_missing_evidence(&self, store: &Store) -> Result<Vec<Finding<'a>>> {
        let mut findings = Vec::new();
        let mut unused_scenarios = BTreeMap::new();
        for run in self.runs {
            let name = run.corpus.name.as_str();
            let is_unfinished =
                store.get_state(CORPUS, name)?.is_some_and(|(_, is_complete)| !is_complete);
            // While a replacement is unfinished, the name still holds the earlier run.
            if is_unfinished || store.get_state(CORPUS, &format_staging_name(name))?.is_some() {
                let reason = "it or its replacement is unfinished; repeat the call that makes it";
                findings.push(Finding::new_inconclusive("run", name, reason.into()));
            }
            let recipe = load_recipe(store, name)?;
            let listed =
                recipe["scenario names"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let used: BTreeSet<_> = run.corpus.dialogues.iter().map(get_scenario_name).collect();
            for scenario in listed.chain(run.checks.iter().map(|check| &*check.scenario)) {
                if !used.contains(scenario) {
                    unused_scenarios.insert(scenario.to_owned(), name);
                }
            }
        }
        findings.extend(unused_scenarios.into_iter().map(|(scenario, run)| {
            let reason = format!(
                "never ran in '{run}'; simulate at least as many dialogues as there are scenarios"
            );
            Finding::new_inconclusive("scenario", &scenario, reason)
        }));
        findings.extend(self.find_missing_rubrics());
        findings.extend(self.find_unpaired_dialogues());
        Ok(findings)
    }

    fn find_missing_rubrics(&self) -> Vec<Finding<'a>> {
        let ([baseline, candidate], names) = (self.runs, self.get_names());
        if baseline.judgings.is_empty() && baseline.checks.is_empty() {
            let reason =
                "has no check and no score to compare; add checks, or CALL judge on both runs";
            return vec![Finding::new_inconclusive("run", names[0], reason.into())];
        }
        let missing =
            baseline.judgings.iter().filter(|judging| !candidate.judgings.contains(judging));
        let findings = missing.map(|judging| {
            let reason = match candidate.judgings.iter().any(|other| other.rubric == judging.rubric) {
                true => "the runs were judged with another model, level, side or wording; judge both alike".into(),
                false => format!("'{}' has no scores for it; CALL judge adds them", names[1]),
            };
            Finding::new_inconclusive("rubric", &judging.rubric, reason)
        });
        findings.collect()
    }

    /// A finding for each scenario that has dialogues with no counterpart.
    fn find_unpaired_dialogues(&self) -> Vec<Finding<'a>> {
        let mut by_scenario = BTreeMap::<&str, [Vec<&Dialogue>; 2]>::new();
        for (side, run) in self.runs.iter().enumerate() {
            let paired: BTreeSet<_> = self.pairs.iter().map(|pair| &pair[side].id).collect();
            for dialogue in run.corpus.dialogues.iter().filter(|d| !paired.contains(&d.id)) {
                by_scenario.entry(get_scenario_name(dialogue)).or_default()[side].push(dialogue);
            }
        }
        let names = self.get_names();
        let findings = by_scenario.into_iter().map(|(scenario, [old, new])| {
            let versions = self.runs.each_ref().map(|run| {
                run.corpus.dialogues.iter().find(|d| get_scenario_name(d) == scenario).map(Dialogue::get_scenario)
            });
            let cause = match versions {
                [None, _] => format!("the scenario is missing from '{}'", names[0]),
                [_, None] => format!("the scenario is missing from '{}'", names[1]),
                [old, new] if old != new => "the scenario was edited".to_owned(),
                _ => "the runs have other users".to_owned(),
            };
            let reason = format!(
                "{cause}, so {} dialogues of '{}' and {} of '{}' have no counterpart; make both runs from the same users, scenarios and seed",
                old.len(), names[0], new.len(), names[1]
            );
            let examples = (0..old.len().max(new.len())).map(|index| [old.get(index).copied(), new.get(index).copied()]);
            Finding {
                scenario: Some(scenario).filter(|name| !name.is_empty()),
                examples: examples.collect(),
                ..Finding::new_inconclusive("dialogues", "unpaired", reason)
            }
        });
        findings.collect()
    }
}

/// NULL for a corpus that has none.
fn load_recipe(store: &Store, name: &str) -> Result<Value> {
    Ok(store.get_state(CORPUS, name)?.map(|(recipe, _)| recipe).unwrap_or_default())
}
