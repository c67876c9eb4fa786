//! A simulation as one resumable job, and its dry run.

use foldhash::HashSet;
use serde_json::{Value, json};

use super::personas::plan_personas;
use super::pipeline::SpeakerPipeline;
use super::plan::Plan;
use super::scheduler::{DialogueScheduler, Side};
use super::settings::{Method, Population, Settings};
use super::state::{Counterpart, DialogueState};
use super::target::TargetBot;
use super::turn::{Candidate, TurnGenerator};
use crate::agent::Harness;
use crate::client::{ModelClient, add_server_fingerprints};
use crate::error::{Result, bail, invalid};
use crate::model::{Reply, is_refusal};
use crate::progress::note;
use crate::store::Store;
use crate::store::corpus::{CORPUS, Corpus, Dialogue, Protocol};
use crate::store::job::{JobSpec, Origin, SCENARIO_NAMES_KEY, compute_fingerprint, format_1};
use crate::store::table::{Table, row};

fn create_plan(store: &Store, settings: &Settings) -> Result<Plan> {
    let mut plan = match &settings.population {
        Population::Corpus => Plan::for_corpus(store, settings)?,
        Population::Personas { style_source } => {
            plan_personas(store, settings, style_source.as_deref())?
        }
    };
    settings.trials.iter().for_each(|&count| plan.add_trials(count));
    Ok(plan)
}

fn load_harness<'a>(store: &'a Store, settings: &'a Settings) -> Result<Option<Harness<'a>>> {
    let load =
        |bot: &'a TargetBot| Harness::from_spec(store, &bot.agent, &bot.model, settings.seed);
    settings.target.as_ref().map(load).transpose()
}

/// The tokens that a prompt for the bot may have, and whether the bot keeps state.
pub fn load_bot(client: &mut ModelClient, bot: &TargetBot) -> Result<(usize, bool)> {
    let model = client.get_or_load_model()?;
    Ok((model.get_context_length().saturating_sub(bot.max_tokens), model.keeps_state()))
}

/// Completes `recipe`. Fails for a finished run against a bot, unless it is to be replaced.
pub fn create_job_spec<'a>(
    store: &Store,
    name: &'a str,
    replace: bool,
    mut recipe: Value,
) -> Result<JobSpec<'a>> {
    let stored = store.get_state(CORPUS, name)?;
    format_1::adapt_simulation_recipe(stored.as_ref(), replace, &mut recipe);
    add_server_fingerprints(store, CORPUS, name, replace, &mut recipe)?;
    if !recipe["target"].is_null() && !replace && stored == Some((recipe.clone(), true)) {
        bail!(
            "the run '{name}' is finished, and the bot may have changed since; choose another name, or add replace => true"
        );
    }
    Ok(JobSpec { kind: CORPUS, name, recipe, origin: Origin::Computed, replace })
}

fn build_recipe(
    settings: &Settings,
    model: &str,
    plan: &Plan,
    pipeline: &SpeakerPipeline,
    harness: Option<&Harness>,
) -> Value {
    let method = match (&settings.method, settings.candidates) {
        (Method::Grounded, count) => format!("grounded, selecting from {count} candidates"),
        (Method::Template(template), _) => {
            format!("the prompt {}", compute_fingerprint([json!(template).to_string()]))
        }
    };
    let source_key =
        if matches!(settings.population, Population::Corpus) { "source" } else { "personas" };
    let mut recipe = json!({
        source_key: settings.source,
        "source content": plan.content,
        "dialogues": plan.dialogues.len(),
        "chosen dialogues": compute_fingerprint(plan.dialogues.iter().flat_map(|dialogue| {
            dialogue.participants.iter().map(|person| &person.speaker).chain([&dialogue.id])
        })),
        "method": method,
    });
    settings.add_to_recipe(&mut recipe, model);
    if settings.is_one_sided() {
        recipe["side"] = json!(settings.side);
    }
    if let Some((target, harness)) = settings.target.as_ref().zip(harness) {
        target.add_to_recipe(&mut recipe, harness);
        recipe["scenarios"] = compute_fingerprint([json!(target.scenarios).to_string()]).into();
        let used: HashSet<_> =
            plan.dialogues.iter().filter_map(|d| Some(d.get_scenario()?.name)).collect();
        if target.scenarios.iter().any(|scenario| !used.contains(&scenario.name)) {
            recipe[SCENARIO_NAMES_KEY] = target.scenarios.iter().map(|s| &*s.name).collect();
        }
    }
    if let Some(trials) = settings.trials {
        recipe["trials"] = trials.into();
    }
    if matches!(settings.method, Method::Template(_)) && settings.candidates > 1 {
        recipe["candidates"] = settings.candidates.into();
    }
    if plan.is_pseudonymized {
        recipe["pseudonymized"] = true.into();
    }
    if let Some(steering) = &pipeline.steering {
        recipe["steered features"] = steering.compute_fingerprint().into();
    }
    recipe
}

fn create_state<'a>(
    dialogue: Dialogue,
    plan: &'a Plan,
    settings: &Settings,
    token_limits: [usize; 2],
) -> Result<DialogueState<'a>> {
    let counterpart = match (&settings.target, settings.protocol) {
        (Some(_), _) => Counterpart::TargetBot,
        (None, Protocol::NextTurn) => {
            Counterpart::RecordedSpeaker(plan.find_origin(&dialogue).ok_or_else(|| {
                invalid!(
                    "dialogue '{}' has no source_dialogue in this run; add replace => true",
                    dialogue.id
                )
            })?)
        }
        (None, _) => Counterpart::SimulatedSpeaker,
    };
    DialogueState::new(dialogue, counterpart, settings.turns, token_limits)
}

/// Makes the simulated corpus, or resumes it.
pub fn run_simulation(client: &mut ModelClient, settings: &Settings) -> Result<()> {
    let (store, name) = (client.store, &settings.name);
    let plan = create_plan(store, settings)?;
    let mut pipeline = SpeakerPipeline::new(store, &plan, settings)?;
    let harness = load_harness(store, settings)?;
    let recipe = build_recipe(settings, &client.name, &plan, &pipeline, harness.as_ref());
    let spec = create_job_spec(store, name, settings.replace, recipe)?;
    // Both models load first, so that a misspelt name leaves no empty corpus behind.
    let mut bot_client =
        settings.target.as_ref().map(|bot| client.create_secondary_client(&bot.model));
    let bot = bot_client.as_mut().zip(settings.target.as_ref());
    let (bot_token_limit, keeps_state) =
        bot.map_or(Ok((0, false)), |(client, bot)| load_bot(client, bot))?;
    if store.get_state(CORPUS, name)?.is_none() {
        client.get_or_load_model()?;
    }
    let insert_plan = |name: &str| {
        store.insert_corpus(&Corpus {
            name: name.to_owned(),
            simulated: true,
            source: matches!(settings.population, Population::Corpus)
                .then(|| settings.source.clone()),
            protocol: settings.protocol,
            contains_pii: false,
            steered: pipeline
                .steering
                .iter()
                .flat_map(|steering| steering.list_features())
                .collect(),
        })?;
        for fingerprint in &plan.source_fingerprints {
            store.save_source_fingerprint(name, fingerprint)?;
        }
        harness.iter().try_for_each(|harness| harness.save_run_checks(name))?;
        plan.dialogues.iter().try_for_each(|dialogue| store.insert_dialogue(name, dialogue))
    };
    let is_version_unknown = settings.target.as_ref().is_some_and(|bot| bot.version.is_none());
    let can_resume = !(settings.replace && is_version_unknown);
    let Some(job) = store.start_or_restart_job(spec, can_resume, insert_plan)? else {
        return Ok(());
    };

    let mut dialogues = store.load_dialogues(&job.name)?;
    pipeline.prepare_dialogues(client, &job.name, &mut dialogues)?;
    let token_limits = [
        client.get_or_load_model()?.get_context_length().saturating_sub(settings.max_tokens),
        bot_token_limit,
    ];
    let states =
        dialogues.into_iter().map(|dialogue| create_state(dialogue, &plan, settings, token_limits));
    let mut states = states.collect::<Result<Vec<_>>>()?;
    let mut scheduler = DialogueScheduler::new(store, &job.name, settings.seed, &states);
    if let Some((harness, bot)) = harness.zip(settings.target.as_ref()) {
        scheduler.set_target(harness, bot.max_restarts, keeps_state);
    }
    let mut start = 0;
    while start < states.len() {
        let (earlier, later) = states.split_at_mut(start);
        let size = pipeline.get_batch_size(start).min(later.len());
        pipeline.learn_from_turns(
            earlier.iter().rev().flat_map(DialogueState::iterate_simulated_turns),
        );
        let mut sides = vec![Side { client, generator: &pipeline }];
        if let Some((client, generator)) = bot_client.as_mut().zip(settings.target.as_ref()) {
            sides.push(Side { client, generator });
        }
        scheduler.run_batch(&mut sides, &mut later[..size])?;
        start += size;
    }
    scheduler.check_unfinished_dialogues(&mut states)?;
    let mut texts =
        states.iter().flat_map(DialogueState::iterate_simulated_turns).map(|(_, text)| text);
    if let Some(first) = texts.next().filter(|first| is_refusal(first))
        && texts.all(is_refusal)
    {
        store.delete_result(CORPUS, &job.name)?;
        bail!(
            "every simulated turn is a refusal, such as '{first:.80}', so nothing is saved; use another model"
        );
    }
    job.mark_complete()
}

/// Each speaker's first prompt and their number of calls, with no request to a model.
pub fn preview_simulation(client: &ModelClient, settings: &Settings) -> Result<Table> {
    let plan = create_plan(client.store, settings)?;
    let mut pipeline = SpeakerPipeline::new(client.store, &plan, settings)?;
    load_harness(client.store, settings)?;
    let mut dialogues = plan.dialogues.clone();
    let calibration_calls = pipeline.prepare_dry_run(client.get_capabilities(), &mut dialogues);
    let (mut rows, mut total) = (Vec::new(), 0);
    for dialogue in dialogues {
        let mut state = create_state(dialogue, &plan, settings, [usize::MAX; 2])?;
        for _ in 0..if settings.protocol == Protocol::NextTurn { 1 } else { 2 } {
            if !state.dialogue.is_pending() {
                break;
            }
            let context = state.create_context(settings.seed);
            let requests = match settings.target.as_ref().filter(|_| state.awaits_target()) {
                Some(bot) => bot.build_requests(&context)?,
                None => pipeline.build_requests(&context)?,
            };
            let calls = requests.len() * state.count_remaining_turns().div_ceil(2);
            let prompt = requests.first().map(|request| request.prompt.to_string());
            rows.push(row![&context.dialogue.id, context.speaker, context.role, calls, prompt]);
            total += calls;
            let reply = Reply { text: "(the first turn)".into(), ..Reply::default() };
            state.accept_candidate(Candidate { reply, is_leaving: false });
        }
    }
    note(format!(
        "A dry run: {} dialogues and at most {total} calls, besides {calibration_calls} for calibration, retries and any summaries of topics or goals.",
        plan.dialogues.len()
    ));
    Ok(Table::new(&["dialogue", "speaker", "role", "calls", "prompt"], rows))
}
