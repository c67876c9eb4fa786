//! A replay as one resumable job, and its dry run.

use serde_json::json;

use super::run::{create_job_spec, load_bot};
use super::scheduler::{DialogueScheduler, Side};
use super::state::{Counterpart, DialogueState};
use super::target::TargetBot;
use super::turn::TurnGenerator;
use crate::agent::{Harness, ReplayPlan};
use crate::client::ModelClient;
use crate::error::{Result, bail};
use crate::progress::note;
use crate::store::corpus::{Corpus, Dialogue};
use crate::store::job::compute_fingerprint;
use crate::store::table::{Table, row};

pub struct Replay {
    pub name: String,
    pub source: String,
    pub plan: ReplayPlan,
    pub bot: TargetBot,
    pub seed: u64,
    pub replace: bool,
}

impl Replay {
    /// `client` is the bot's.
    pub fn run_dialogues(&self, client: &mut ModelClient) -> Result<()> {
        let Self { name, plan, bot, .. } = self;
        let store = client.store;
        let harness = Harness::from_spec(store, &bot.agent, &bot.model, self.seed)?;
        let mut recipe = json!({
            "source": self.source, "source content": plan.content_fingerprint,
            "dialogues": plan.dialogues.len(), "method": "replay", "seed": self.seed,
            "users": compute_fingerprint(plan.dialogues.iter().map(|d| &d.participants[0].speaker)),
        });
        bot.add_to_recipe(&mut recipe, &harness);
        if plan.is_pseudonymized {
            recipe["pseudonymized"] = true.into();
        }
        let spec = create_job_spec(store, name, self.replace, recipe)?;
        let (token_limit, keeps_state) = load_bot(client, bot)?;
        let insert_plan = |name: &str| {
            store.insert_corpus(&Corpus {
                name: name.into(),
                simulated: true,
                ..Corpus::default()
            })?;
            harness.save_run_checks(name)?;
            plan.dialogues.iter().try_for_each(|dialogue| store.insert_dialogue(name, dialogue))
        };
        let can_resume = !self.replace || bot.version.is_some();
        let Some(job) = store.start_or_restart_job(spec, can_resume, insert_plan)? else {
            return Ok(());
        };
        let mut states = self.create_states(store.load_dialogues(&job.name)?, token_limit)?;
        let mut scheduler = DialogueScheduler::new(store, &job.name, self.seed, &states);
        scheduler.set_target(harness, bot.max_restarts, keeps_state);
        scheduler.run_batch(&mut [Side { client, generator: bot }], &mut states)?;
        scheduler.check_unfinished_dialogues(&mut states)?;
        job.mark_complete()
    }

    /// Each dialogue's first prompt and its number of calls, with no request to the bot.
    pub fn preview_requests(&self, client: &ModelClient) -> Result<Table> {
        Harness::from_spec(client.store, &self.bot.agent, &self.bot.model, self.seed)?;
        let (mut rows, mut total) = (Vec::new(), 0);
        for state in self.create_states(self.plan.dialogues.clone(), usize::MAX)? {
            let requests = self.bot.build_requests(&state.create_context(self.seed))?;
            let calls = state.count_remaining_turns().div_ceil(2);
            rows.push(row![
                &state.dialogue.id,
                calls,
                requests.first().map(|r| r.prompt.to_string())
            ]);
            total += calls;
        }
        note(format!(
            "A dry run: {} dialogues and {total} calls, besides retries and the results of tools.",
            rows.len()
        ));
        Ok(Table::new(&["dialogue", "calls", "prompt"], rows))
    }

    fn create_states(
        &self,
        dialogues: Vec<Dialogue>,
        token_limit: usize,
    ) -> Result<Vec<DialogueState<'_>>> {
        if !dialogues.iter().map(|d| &d.id).eq(self.plan.dialogues.iter().map(|d| &d.id)) {
            bail!(
                "the dialogues of the unfinished replay '{}' were edited; drop it first",
                self.name
            );
        }
        let states = dialogues.into_iter().zip(&self.plan.scripts).map(|(dialogue, script)| {
            DialogueState::new(
                dialogue,
                Counterpart::Replay(script),
                script.turn_count,
                [token_limit; 2],
            )
        });
        states.collect()
    }
}
