//! Running many dialogues at once, and saving each turn as it arrives.

use std::collections::VecDeque;

use foldhash::HashMap;
use indicatif::ProgressBar;
use serde_json::Value;

use super::state::DialogueState;
use super::turn::{MAX_ATTEMPTS, TurnGenerator, estimate_turn_tokens};
use super::working_set::WorkingSet;
use crate::agent::{Harness, TurnProgress, find_contradiction};
use crate::client::ModelClient;
use crate::error::{Error, Result};
use crate::model::{Failure, FinishedRequest, Request};
use crate::progress;
use crate::store::Store;
use crate::store::scenarios::{ASSISTANT, SIMULATOR_ERROR, TARGET_ERROR};

/// How often in one call a dialogue is drawn again because its user contradicted their facts.
const MAX_REDRAWS: usize = 5;

/// A model, and what makes its requests.
pub struct Side<'a, 'b> {
    pub client: &'a mut ModelClient<'b>,
    pub generator: &'a dyn TurnGenerator,
}

pub struct DialogueScheduler<'a> {
    store: &'a Store,
    corpus: &'a str,
    seed: u64,
    bar: ProgressBar,
    /// Present in a run against a target.
    harness: Option<Harness<'a>>,
    /// How often a failed dialogue with a session is restarted.
    max_restarts: usize,
    /// Whether every dialogue has a session. Otherwise only those in which the target set a cookie do.
    target_keeps_state: bool,
    /// Until the target has answered once, its failures may be the fault of the configuration.
    has_target_answered: bool,
}

impl<'a> DialogueScheduler<'a> {
    pub fn new(store: &'a Store, corpus: &'a str, seed: u64, states: &[DialogueState]) -> Self {
        let turn_count = states.iter().map(DialogueState::count_remaining_turns).sum();
        let has_target_answered = states.iter().any(|DialogueState { dialogue, .. }| {
            !dialogue.tool_calls.is_empty() || dialogue.turns.iter().any(|t| t.speaker == ASSISTANT)
        });
        let bar = progress::create_bar("Simulating turns", turn_count);
        let (harness, max_restarts, target_keeps_state) = (None, 0, false);
        Self {
            store,
            corpus,
            seed,
            bar,
            harness,
            max_restarts,
            target_keeps_state,
            has_target_answered,
        }
    }

    pub fn set_target(&mut self, harness: Harness<'a>, max_restarts: usize, keeps_state: bool) {
        self.target_keeps_state = keeps_state || harness.has_hooks();
        (self.harness, self.max_restarts) = (Some(harness), max_restarts);
    }

    /// Finishes the pending dialogues. One that cannot be finished keeps its turns and its error, and
    /// the others go on. `sides` are any simulated speakers', then any target's.
    pub fn run_batch(&mut self, sides: &mut [Side], states: &mut [DialogueState]) -> Result<()> {
        let mut pending = states.iter_mut().filter(|state| state.dialogue.is_pending());
        self.store
            .run_in_transaction(|| pending.try_for_each(|state| self.resume_dialogue(state)))?;
        let (bar, last_side) = (self.bar.clone(), sides.len() - 1);
        // With hooks, `concurrency => 1` must keep two dialogues from using the back end at once.
        let has_hooks = self.harness.as_ref().is_some_and(Harness::has_hooks);
        let capacity: usize = sides[if has_hooks { last_side } else { 0 }..]
            .iter_mut()
            .map(|side| Ok(side.client.get_or_load_model()?.get_concurrency()))
            .sum::<Result<_>>()?;
        // Started dialogues go first, so that few prefix caches are in use at a time.
        let mut ready: VecDeque<_> =
            (0..states.len()).filter(|&index| states[index].dialogue.is_pending()).collect();
        // For each side, the dialogue and the outcome slot of each request id.
        let mut in_flight: [HashMap<usize, (usize, usize)>; 2] = Default::default();
        let mut ids = 0..;
        let mut working_set = WorkingSet::new(
            sides[0].client.get_or_load_model()?.get_prefix_cache_capacity(),
            self.harness.is_some(),
        );
        for side in (0..sides.len()).cycle() {
            while in_flight[0].len() + in_flight[1].len() < capacity
                && ready.front().is_some_and(|&index| working_set.can_admit(index))
                && let Some(index) = ready.pop_front()
            {
                let state = &mut states[index];
                if let Some(harness) = self.harness.as_ref().filter(|_| !state.is_set_up) {
                    harness.set_up_dialogue(&state.dialogue, &state.meta)?;
                    state.is_set_up = true;
                }
                let (side, harness) = (
                    state.get_side().min(last_side),
                    self.harness.as_ref().filter(|_| state.awaits_target()),
                );
                let Side { client, generator } = &mut sides[side];
                let requests = generator.build_requests(&state.create_context(self.seed))?;
                working_set
                    .activate_dialogue(index, if state.awaits_target() { &[] } else { &requests });
                for ((slot, request), id) in requests.into_iter().enumerate().zip(&mut ids) {
                    let request = Request {
                        session: state.meta.session.clone(),
                        dialogue_key: harness.map(|_| state.get_dialogue_key()),
                        tools: harness.and_then(Harness::get_tool_definitions),
                        ..request
                    };
                    client.submit_request(id, request)?;
                    in_flight[side].insert(id, (index, slot));
                    state.pending.outcomes.push(None);
                }
            }
            match (in_flight[side].len(), in_flight[1 - side].len()) {
                (0, 0) => break,
                (0, _) => continue,
                _ => {}
            }
            let Side { client, generator } = &mut sides[side];
            let (mut closed_keys, mut stopped_indices) = (Vec::new(), Vec::new());
            client.poll_requests(|FinishedRequest { id, outcome, usage, latency }| {
                let Some((index, slot)) = in_flight[side].remove(&id) else { return Ok(()) };
                let state = &mut states[index];
                state.pending.outcomes[slot] = Some(outcome);
                state.pending.latency = state.pending.latency.max(latency);
                state.pending.retries += usage.requests.saturating_sub(1);
                state.pending.usage.prompt_tokens += usage.prompt_tokens;
                state.pending.usage.completion_tokens += usage.completion_tokens;
                let before = state.count_remaining_turns() as u64;
                if state.pending.outcomes.iter().all(Option::is_some) {
                    working_set.deactivate_dialogue(index);
                    let key = state.get_dialogue_key();
                    let is_continued = self.finish_attempt(state, *generator)?;
                    if is_continued {
                        ready.push_front(index);
                    } else {
                        stopped_indices.push(index);
                    }
                    if !is_continued || key != state.get_dialogue_key() {
                        closed_keys.push(key);
                    }
                }
                bar.set_position(
                    (bar.position() + before).saturating_sub(state.count_remaining_turns() as u64),
                );
                Ok(())
            })?;
            for index in stopped_indices {
                self.run_state_hook(&mut states[index])?;
            }
            let target = sides[last_side].client.get_or_load_model()?;
            closed_keys.iter().for_each(|key| target.close_dialogue(key));
        }
        Ok(())
    }

    /// Acts on the outcomes of an attempt. Returns whether the dialogue needs another request.
    fn finish_attempt(
        &mut self,
        state: &mut DialogueState,
        generator: &dyn TurnGenerator,
    ) -> Result<bool> {
        let outcomes: Vec<_> = state.pending.outcomes.drain(..).flatten().collect();
        let failure = outcomes.iter().find_map(|outcome| outcome.as_ref().err()).cloned();
        let replies = outcomes.into_iter().flatten().collect();
        let Some(candidate) = generator.select_reply(&state.create_context(self.seed), replies)
        else {
            let failure =
                failure.unwrap_or_else(|| Failure::Unusable("no reply was usable".into()));
            return self.handle_failure(state, &failure);
        };
        if state.awaits_target()
            && let Some(harness) = &mut self.harness
        {
            self.has_target_answered = true;
            state.record_session(&candidate.reply);
            let mut turn = state.take_partial_turn();
            let progress = harness.handle_reply(
                self.corpus,
                &mut state.dialogue,
                &mut turn,
                &candidate.reply,
            )?;
            (state.meta.partial_turn, state.meta.error) = (Some(turn), None);
            match progress {
                TurnProgress::Complete => {}
                TurnProgress::Incomplete => return self.save_state(state).map(|()| true),
                TurnProgress::Failed(error) => return self.fail_dialogue(state, error),
            }
        }
        state.accept_candidate(candidate);
        let has_checks = self.harness.as_ref().is_some_and(Harness::has_checks);
        let is_simulated = state.iterate_simulated_turns().next().is_some();
        if has_checks
            && is_simulated
            && let Some(reason) = find_contradiction(&state.dialogue)
        {
            state.resample_turn(reason.clone());
            self.store.clear_dialogue(self.corpus, &state.dialogue.id)?;
            if state.redraws > MAX_REDRAWS {
                state.meta.error = Some(format!(
                    "{reason}; {MAX_REDRAWS} earlier draws had such a contradiction too"
                ));
                state.dialogue.end_reason = Some(SIMULATOR_ERROR.into());
                return self.save_state(state).map(|()| false);
            }
        }
        self.save_state(state).map(|()| state.dialogue.is_pending())
    }

    /// Retries, restarts or gives up. Returns whether the dialogue needs another request.
    fn handle_failure(&mut self, state: &mut DialogueState, failure: &Failure) -> Result<bool> {
        let is_target = state.awaits_target();
        let has_session = is_target && state.meta.session.is_some();
        if has_session && state.restarts < self.max_restarts {
            state.restarts += 1;
            return self.restart_dialogue(state, Some(failure.to_string())).map(|()| true);
        }
        let is_retryable = match failure {
            Failure::ContextExceeded => {
                let history = state.create_context(self.seed).history;
                let history_tokens =
                    history.iter().map(|turn| estimate_turn_tokens(&turn.text)).sum();
                let limit = &mut state.token_limits[state.get_side()];
                *limit = (*limit).min(history_tokens) / 2;
                !has_session
            }
            // The model client has retried already.
            Failure::Unavailable(_) => false,
            Failure::Refused(_) | Failure::Unusable(_) => !is_target,
        };
        if is_retryable {
            state.pending.attempt += 1;
            if state.pending.attempt < MAX_ATTEMPTS {
                return Ok(true);
            }
            *state.meta.failed_attempts.get_or_insert(0) += state.pending.attempt;
        }
        self.fail_dialogue(state, failure.to_string())
    }

    /// Returns false: the dialogue gets no further request in this call.
    fn fail_dialogue(&mut self, state: &mut DialogueState, error: String) -> Result<bool> {
        state.meta.error = Some(error);
        let end_reason = match state.awaits_target() {
            true => self.has_target_answered.then_some(TARGET_ERROR),
            false => self.harness.is_some().then_some(SIMULATOR_ERROR),
        };
        state.dialogue.end_reason = end_reason.map(String::from);
        self.save_state(state).map(|()| false)
    }

    fn resume_dialogue(&mut self, state: &mut DialogueState) -> Result<()> {
        let can_resume = (self.harness.as_ref())
            .map_or(Ok(true), |harness| harness.can_resume(self.corpus, &state.dialogue.id))?;
        // What the bot remembers of an interrupted session is unknown.
        match self.target_keeps_state || state.meta.session.is_some() || !can_resume {
            true => self.restart_dialogue(state, None),
            false => self.save_state(state),
        }
    }

    fn restart_dialogue(&mut self, state: &mut DialogueState, error: Option<String>) -> Result<()> {
        state.open_session(error);
        self.store.clear_dialogue(self.corpus, &state.dialogue.id)?;
        self.save_state(state)
    }

    /// Call it in a transaction. It leaves a dialogue that needs the state program to
    /// [`Self::run_state_hook`], so that one is still pending if the process is killed.
    fn save_state(&mut self, state: &mut DialogueState) -> Result<()> {
        if self.harness.as_ref().is_some_and(|harness| harness.needs_state(&state.dialogue)) {
            return Ok(());
        }
        self.write_dialogue(state, None)
    }

    /// Runs any state program without the write lock, and then saves the finished dialogue.
    fn run_state_hook(&mut self, state: &mut DialogueState) -> Result<()> {
        let Some(harness) = self.harness.as_ref().filter(|h| h.needs_state(&state.dialogue)) else {
            return Ok(());
        };
        let (store, output) = (self.store, harness.run_state_hook(&state.dialogue, &state.meta)?);
        store.run_in_transaction(|| self.write_dialogue(state, output.as_ref()))
    }

    /// Call it in a transaction, so that a finished dialogue always has its check results.
    fn write_dialogue(
        &mut self,
        state: &mut DialogueState,
        hook_output: Option<&Value>,
    ) -> Result<()> {
        let (id, turns) = (&state.dialogue.id, &state.dialogue.turns);
        for index in state.saved_turns..turns.len() {
            self.store.insert_turns(
                self.corpus,
                id,
                state.get_position(index),
                &turns[index..=index],
            )?;
        }
        state.saved_turns = turns.len();
        self.store.update_dialogue(self.corpus, state.sync_meta())?;
        match self.harness.as_mut().filter(|_| !state.dialogue.is_pending()) {
            Some(harness) => {
                harness.finish_dialogue(self.corpus, &state.dialogue, &state.meta, hook_output)
            }
            None => Ok(()),
        }
    }

    /// Charges a target that works with its early failures, and fails if any dialogue is pending.
    pub fn check_unfinished_dialogues(&mut self, states: &mut [DialogueState]) -> Result<()> {
        let mut unfinished = Vec::new();
        for state in states.iter_mut().filter(|state| state.dialogue.is_pending()) {
            if state.awaits_target() && self.has_target_answered {
                state.dialogue.end_reason = Some(TARGET_ERROR.into());
                self.store.run_in_transaction(|| self.save_state(state))?;
            } else {
                unfinished.push(state);
            }
        }
        let Some(first) = unfinished.first() else { return Ok(()) };
        let (id, error) = (&first.dialogue.id, first.meta.error.as_deref().unwrap_or_default());
        Err(Error::Model(format!(
            "{} dialogues are unfinished ('{id}': {error}). Every turn is saved; repeat the call to continue",
            unfinished.len()
        )))
    }
}
