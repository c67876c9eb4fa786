//! Algorithm 1 of the paper: change one slot of a prompt at a time, and keep what scores better.
//!
//! Every trial is an ordinary simulation with the same speakers and seed. A repeated call takes the
//! same path and finds the finished ones done, which is how an interrupted search continues.

use serde_json::{Value, json};

use super::plan::Plan;
use super::run::{preview_simulation, run_simulation};
use super::settings::{Method, Settings};
use crate::client::{ModelClient, add_server_fingerprints};
use crate::compare::telltales::find_telltales;
use crate::compare::{self, Level, Options, Scores, Windows};
use crate::error::{Result, bail};
use crate::model::{Message, Prompt, Reply, Request, Task, require_plain_answer};
use crate::progress::note;
use crate::scoring::Feature;
use crate::stats::summary::compute_mean;
use crate::store::corpus::CORPUS;
use crate::store::job::{JobSpec, Origin, compute_fingerprint};
use crate::store::prompts::{Candidate, PROMPT, Slots, Template, Trial};
use crate::store::table::Table;
use crate::text::{count_words, split_sentences};

const DEFAULT_DIALOGUES: usize = 16;
const TELLTALES: usize = 8;
/// For a feature that has no slot of its name.
const GENERAL_SLOT: &str = "style";

pub struct Search {
    /// For each trial. Its name is that of the new prompt.
    pub settings: Settings,
    /// The stored prompt to start from.
    pub start: String,
    /// The slots to vary, if not all.
    pub slots: Option<Vec<String>>,
    /// The score is the mean error of average over these.
    pub features: Vec<String>,
    pub level: Level,
    /// The most candidates to try.
    pub budget: usize,
    /// Candidates that the model proposes in each round.
    pub proposals: usize,
    pub confirm: bool,
}

/// How a prompt did.
#[derive(Clone)]
struct TrialResult {
    slots: Slots,
    score: f64,
    /// The feature that is furthest off, and whether the simulation has too much of it.
    worst: (String, Option<bool>),
    /// Phrases that the simulation overuses.
    telltales: Vec<String>,
}

struct PromptOptimizer<'a, 'b> {
    client: &'a mut ModelClient<'b>,
    search: &'a Search,
    template: Template,
    features: Vec<Feature>,
    /// The name that the prompt has while it is being made.
    prompt: String,
    /// Tells this search's corpora from those of a search that it replaces.
    tag: String,
    trials: usize,
}

/// With `is_dry_run`, returns the preview of the first trial. Otherwise returns the table of trials.
pub fn optimize_prompt(
    client: &mut ModelClient,
    search: &Search,
    is_dry_run: bool,
) -> Result<Table> {
    let (store, settings) = (client.store, &search.settings);
    if [&search.start, "grounded"].contains(&&*settings.name) {
        bail!("'{}' is a method already; choose another name for the new prompt", settings.name);
    }
    let (template, candidates) =
        (store.load_template(&search.start)?, store.load_candidates(&search.start)?);
    if let Some(slot) =
        search.slots.iter().flatten().find(|slot| !template.slots.contains_key(*slot))
    {
        return Err(crate::Error::unknown("slot", slot, template.slots.keys()));
    }
    let (features, missing) =
        compare::load_features(store, &settings.source, Some(&search.features))?;
    compare::report_missing_features(&missing);
    let (source, _) = crate::privacy::load_dialogues(store, &settings.source)?;
    let plan = Plan::with_source(source, settings, &settings.source)?;
    let [searched, unseen] = split_speakers(&plan, search)?;
    if is_dry_run {
        let trial_count = search.budget.saturating_add(if search.confirm { 3 } else { 1 });
        note(format!("The search runs at most {trial_count} trials. This is the first."));
        return preview_simulation(
            client,
            &create_trial_settings(settings, settings.name.clone(), template, &searched),
        );
    }
    let mut recipe = json!({
        "source": settings.source,
        "source content": plan.content,
        "dialogues": compute_fingerprint(searched.iter().chain(&unseen)),
        "start": compute_fingerprint([json!([template, candidates, search.slots]).to_string()]),
        "features": features.iter().map(|feature| json!([feature.name, feature.basis])).collect::<Vec<_>>(),
        "by turn": search.level == Level::Turn,
        "proposals": search.proposals,
    });
    settings.add_to_recipe(&mut recipe, &client.name);
    add_server_fingerprints(store, PROMPT, &settings.name, settings.replace, &mut recipe)?;
    let tag = compute_fingerprint([recipe.to_string()])[..4].to_owned();
    if store.get_state(PROMPT, &settings.name)?.is_none() {
        client.get_or_load_model()?;
    }
    let spec = JobSpec {
        kind: PROMPT,
        name: &settings.name,
        recipe,
        origin: Origin::Computed,
        replace: settings.replace,
    };
    let prepare = |name: &str| {
        store.insert_prompt(name, &template)?;
        candidates.iter().try_for_each(|candidate| store.add_candidate(name, candidate))?;
        store.choose_slots(name, &template.slots)
    };
    let Some(job) = store.start_job(spec, prepare)? else {
        return store.list_trials(&settings.name);
    };
    let mut optimizer = PromptOptimizer {
        client,
        search,
        template,
        features,
        prompt: job.name.clone(),
        tag,
        trials: 0,
    };
    let mut winner = optimizer.search_candidates(candidates, &searched)?;
    if search.confirm && winner != optimizer.template.slots {
        winner = optimizer.confirm_winner(winner, &unseen)?;
    }
    store.run_in_transaction(|| {
        store.choose_slots(&job.name, &winner)?;
        let kept_count = store.copy_user_candidates(&settings.name, &job.name)?;
        if kept_count > 0 {
            note(format!(
                "{kept_count} rows that were added by hand to the slots of '{}' are kept, but were not tried. The search tries those of '{}'.",
                settings.name, search.start
            ));
        }
        job.mark_complete()
    })?;
    store.list_trials(&settings.name)
}

fn create_trial_settings(
    base: &Settings,
    name: String,
    template: Template,
    among: &[String],
) -> Settings {
    Settings {
        name,
        among: Some(among.to_vec()),
        dialogues: Some(among.len()),
        method: Method::Template(template),
        ..base.clone()
    }
}

/// The dialogues of the search, and as many others in which none of their speakers takes part.
fn split_speakers(plan: &Plan, search: &Search) -> Result<[Vec<String>; 2]> {
    let usable = plan.list_usable_dialogues(&search.settings)?;
    let max_count = if search.confirm { usable.len().div_ceil(2) } else { usable.len() };
    let (searched, others) =
        usable.split_at(search.settings.dialogues.unwrap_or(DEFAULT_DIALOGUES).min(max_count));
    let recurring = plan.group_by_person();
    let people = |&index: &usize| {
        plan.source[index]
            .dialogue
            .participants
            .iter()
            .map(|person| &*person.speaker)
            .filter(|id| recurring.contains_key(id))
    };
    let seen: foldhash::HashSet<_> = searched.iter().flat_map(people).collect();
    let unseen: Vec<_> = others
        .iter()
        .copied()
        .filter(|index| !people(index).any(|id| seen.contains(id)))
        .take(searched.len())
        .collect();
    if search.confirm && unseen.is_empty() {
        bail!(
            "no dialogue has speakers whom the search does not see; lower 'dialogues', or add confirm => false"
        );
    }
    Ok([searched, &unseen].map(|indices| {
        indices.iter().map(|&index| plan.source[index].dialogue.id.clone()).collect()
    }))
}

impl PromptOptimizer<'_, '_> {
    /// Rounds over all candidates, until one brings nothing better or the budget is spent.
    fn search_candidates(
        &mut self,
        mut candidates: Vec<Candidate>,
        among: &[String],
    ) -> Result<Slots> {
        let mut best =
            self.run_trial("start", 0, None, self.template.slots.clone(), among, f64::INFINITY)?;
        let mut tried = vec![best.slots.clone()];
        for round in 1.. {
            let before = best.slots.clone();
            if tried.len() <= self.search.budget {
                // First, so that a small budget reaches them: they answer the last round's faults.
                candidates.splice(..0, self.propose_candidates(round, &best)?);
            }
            for candidate in &candidates {
                let mut slots = best.slots.clone();
                slots.insert(candidate.slot.clone(), candidate.text.clone());
                if !self.varies_slot(&candidate.slot)
                    || tried.contains(&slots)
                    || tried.len() > self.search.budget
                {
                    continue;
                }
                tried.push(slots.clone());
                let outcome =
                    self.run_trial("search", round, Some(candidate), slots, among, best.score)?;
                if outcome.score < best.score {
                    best = outcome;
                }
            }
            if best.slots == before {
                break;
            }
        }
        Ok(best.slots)
    }

    /// The winner, if it also beats the first prompt on new speakers; else that prompt.
    fn confirm_winner(&mut self, winner: Slots, among: &[String]) -> Result<Slots> {
        let first =
            self.run_trial("confirm", 0, None, self.template.slots.clone(), among, f64::INFINITY)?;
        let second = self.run_trial("confirm", 1, None, winner, among, first.score)?;
        if second.score < first.score {
            return Ok(second.slots);
        }
        note(
            "The best prompt of the search was no better on new speakers, so the first one is kept.",
        );
        Ok(first.slots)
    }

    fn varies_slot(&self, slot: &str) -> bool {
        self.search.slots.as_ref().is_none_or(|slots| slots.iter().any(|varied| varied == slot))
    }

    fn run_trial(
        &mut self,
        stage: &'static str,
        round: usize,
        change: Option<&Candidate>,
        slots: Slots,
        among: &[String],
        best_score: f64,
    ) -> Result<TrialResult> {
        let (store, base) = (self.client.store, &self.search.settings);
        self.trials += 1;
        let template = Template { slots: slots.clone(), ..self.template.clone() };
        let key = compute_fingerprint([json!([slots, among]).to_string()]);
        let corpus = format!("{} {}{}", base.name, self.tag, &key[..6]);
        // With `replace`, a corpus that the replaced search left under this name is simulated again.
        let is_reusable = !base.replace || store.has_trial(&self.prompt, &corpus)?;
        if !(is_reusable && store.get_state(CORPUS, &corpus)?.is_some_and(|(_, complete)| complete))
        {
            run_simulation(
                self.client,
                &create_trial_settings(base, corpus.clone(), template, among),
            )?;
        }
        let mut windows = Windows::from_store(store, &base.source, &corpus, &Options::default())?;
        windows.pseudonymize_texts()?;
        let scores = Scores::from_windows(store, &windows, &self.features, self.search.level)?;
        let errors: Vec<_> = scores
            .iter()
            .filter_map(|scores| Some((scores, scores.compute_error_of_average()?)))
            .collect();
        let values: Vec<_> = errors.iter().map(|&(_, error)| error).collect();
        let (Some(score), Some((worst, _))) =
            (compute_mean(&values), errors.iter().max_by(|a, b| a.1.total_cmp(&b.1)))
        else {
            bail!("none of the features has an error of average to score a prompt by");
        };
        note(format!("Trial {} ({stage}): {score:.3}", self.trials));
        let errors = errors.iter().map(|(scores, error)| {
            let [human, simulated] = scores.compute_means();
            (scores.feature.name.clone(), json!({ "human_mean": human, "simulated_mean": simulated, "error_of_average": error }))
        });
        let errors = Value::Object(errors.collect());
        let trial = Trial {
            stage,
            round,
            change: change.cloned(),
            slots: slots.clone(),
            corpus,
            score,
            errors,
            kept: score < best_score,
        };
        store.save_trial(&self.prompt, self.trials, &trial)?;
        let overused = find_telltales(&windows, 0.0)?
            .into_iter()
            .filter(|found| found.z > 0.0 && crate::text::is_word(&found.term));
        let telltales = overused.take(TELLTALES).map(|found| found.term).collect();
        let [human, simulated] = worst.compute_means();
        Ok(TrialResult {
            slots,
            score,
            worst: (
                worst.feature.name.clone(),
                human.zip(simulated).map(|(human, simulated)| simulated > human),
            ),
            telltales,
        })
    }

    /// Asks the model for instructions that would mend the best prompt's faults. They are saved, so
    /// a search that is continued asks only once.
    fn propose_candidates(&mut self, round: usize, best: &TrialResult) -> Result<Vec<Candidate>> {
        let (store, origin) = (self.client.store, format!("model, round {round}"));
        let saved = |prompt: &str| {
            Ok::<Vec<_>, crate::Error>(
                store.load_candidates(prompt)?.into_iter().filter(|c| c.origin == origin).collect(),
            )
        };
        let (feature, is_too_high) = &best.worst;
        let mut slots = [feature.as_str(), GENERAL_SLOT]
            .into_iter()
            .chain(best.slots.keys().map(String::as_str));
        let slot = slots.find(|slot| best.slots.contains_key(*slot) && self.varies_slot(slot));
        let Some(slot) = slot.filter(|_| self.search.proposals > 0) else { return Ok(Vec::new()) };
        if saved(&self.prompt)?.is_empty() {
            let question = format!(
                "A chatbot must talk like a real person, but {}. It overuses these words: {}.\n\
                 Write one short instruction to the chatbot that would fix this.",
                describe_gap(feature, *is_too_high),
                best.telltales.join(", ")
            );
            let request = |index: usize| {
                let (prompt, seed) = (
                    Prompt::Chat(vec![Message::from_user(&question)]),
                    self.search.settings.seed ^ (round * 1000 + index) as u64,
                );
                Request {
                    prefill: "Instruction to the chatbot:".into(),
                    task: Task::WriteLine,
                    max_tokens: 60,
                    temperature: 0.8,
                    seed,
                    ..Request::new(prompt)
                }
            };
            let parse = |_, reply: &Reply| {
                require_plain_answer(&reply.text)?;
                let text =
                    split_sentences(&reply.text).first().map_or("", |text| text.trim_matches('"'));
                if count_words(text) > 2 { Ok(text.to_owned()) } else { Err("too short".into()) }
            };
            let outcomes = self.client.complete_and_parse(
                "Proposing prompts",
                self.search.proposals,
                request,
                parse,
            )?;
            store.run_in_transaction(|| {
                outcomes.into_iter().flatten().try_for_each(|text| {
                    store.add_candidate(
                        &self.prompt,
                        &Candidate { slot: slot.into(), text, origin: origin.clone() },
                    )
                })
            })?;
        }
        saved(&self.prompt)
    }
}

fn describe_gap(feature: &str, is_too_high: Option<bool>) -> String {
    let [low, high] = match (feature, is_too_high) {
        (_, None) => return "it talks about other things than real people do".into(),
        ("length", _) => ["its replies are too short", "its replies are far too long"],
        ("formality", _) => ["it is too casual", "it is too formal"],
        ("age", _) => ["it sounds too young", "it sounds too old"],
        ("affect", _) => ["it shows too little feeling", "it uses too many emotional words"],
        (_, Some(is_too_high)) => {
            return format!(
                "its score for '{feature}' is too {}",
                if is_too_high { "high" } else { "low" }
            );
        }
    };
    if is_too_high == Some(true) { high } else { low }.into()
}
