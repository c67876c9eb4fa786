//! The one pipeline that writes the turns of every simulated speaker:
//!
//! 1. `examples`: retrieve real dialogues like the one to be simulated.
//! 2. `prompt` or `template`: build the prompt.
//! 3. Sample several candidates, and `clean` each.
//! 4. `filter`: drop those with a fault, such as another person's name.
//! 5. `select`: draw one, weighted by how much it resembles real turns.

mod calibration;
mod clean;
mod examples;
mod filter;
mod prompt;
mod select;
mod speaker;
mod template;

use foldhash::HashMap;
use rand::Rng;

use super::keywords::{Keywords, find_topic};
use super::plan::Plan;
use super::settings::{Method, Population, Settings};
use super::steering::Steering;
use super::summaries::{self, Excerpt};
use super::turn::{Candidate, TurnContext, TurnGenerator};
use crate::client::ModelClient;
use crate::error::Result;
use crate::model::{ModelCapabilities, Prompt, Reply, Request, Task};
use crate::stats;
use crate::store::Store;
use crate::store::corpus::Dialogue;
use crate::store::simulation::{DialogueMeta, Grounding};
use clean::clean_reply;
use examples::{Example, ExamplePool};
use filter::CandidateFilter;
use select::{Features, Selector, TurnClassifier, extract_features, select_candidate};
use speaker::{Setting, SimulatedSpeaker};
use template::PromptTemplate;

/// Lower than the default, because selection needs varied candidates and drops the worst.
const MIN_P: f32 = 0.01;
/// At the full temperature, a small model too often contradicts its goal.
const TRANSCRIPT_TEMPERATURE_FACTOR: f64 = 0.9;
/// Token steering restores the variety of common words, so the others can be sampled more cautiously.
/// Still more cautious sampling makes pairs easier to detect.
const STEERED_TEMPERATURE_FACTOR: f64 = 0.8;
/// The fewest dialogues between two fits of the feedback classifier.
const MIN_BATCH_SIZE: usize = 16;

pub struct SpeakerPipeline<'a> {
    settings: &'a Settings,
    plan: &'a Plan,
    /// `None` for the grounded method.
    template: Option<PromptTemplate<'a>>,
    capabilities: ModelCapabilities,
    /// By the id of the simulated dialogue.
    examples: HashMap<String, Vec<Example>>,
    /// Present for grounded pairs of real people.
    pub steering: Option<Steering>,
    filter: CandidateFilter,
    selector: Selector,
    /// The real turns that the feedback classifier is fitted on. Empty if there is no selection.
    real_turns: Vec<Features>,
}

impl<'a> SpeakerPipeline<'a> {
    pub fn new(store: &Store, plan: &'a Plan, settings: &'a Settings) -> Result<Self> {
        let template = match &settings.method {
            Method::Template(template) => Some(PromptTemplate::new(template)?),
            Method::Grounded => None,
        };
        let is_steered = template.is_none()
            && !settings.is_one_sided()
            && matches!(settings.population, Population::Corpus);
        Ok(Self {
            steering: is_steered.then(|| Steering::new(store, plan, settings)).transpose()?,
            settings,
            plan,
            template,
            capabilities: ModelCapabilities::default(),
            examples: HashMap::default(),
            filter: CandidateFilter::default(),
            selector: Selector::default(),
            real_turns: Vec::new(),
        })
    }

    /// Completes `dialogues` with their topics, goals and examples, and fits the selector.
    pub fn prepare_dialogues(
        &mut self,
        client: &mut ModelClient,
        corpus: &str,
        dialogues: &mut [Dialogue],
    ) -> Result<()> {
        let (plan, is_one_sided) = (self.plan, self.settings.is_one_sided());
        let goal_sources = dialogues.iter_mut().filter_map(|dialogue| {
            let real = plan.find_origin(dialogue)?;
            Some((dialogue, &real.dialogue, real.get_user()?))
        });
        summaries::fill_goals(client, goal_sources)?;
        match &self.template {
            Some(template) if template.uses_topic(self.settings.target.is_some()) => {
                return summaries::fill_topics(client, corpus, dialogues, |dialogue| {
                    plan.find_origin(dialogue)
                        .map(|real| Excerpt::new(&real.dialogue.turns, real.held_out_turns))
                });
            }
            Some(_) => return Ok(()),
            None => {}
        }
        let real_turns =
            self.retrieve_examples(client.get_or_load_model()?.probe_capabilities()?, dialogues);
        let goal_sources =
            self.examples.values_mut().flatten().filter(|_| is_one_sided).map(|example| {
                (
                    &mut example.dialogue,
                    &plan.source[example.source_index].dialogue,
                    &*example.primary_speaker,
                )
            });
        summaries::fill_goals(client, goal_sources)?;
        if let Some((steering, codec)) =
            self.steering.as_mut().zip(client.get_or_load_model()?.get_token_codec())
        {
            steering.enable_token_steering(codec, plan, self.settings)?;
        }
        self.selector.calibration = self.fit_classifier(client, dialogues, real_turns)?;
        Ok(())
    }

    /// The part of [`Self::prepare_dialogues`] that needs no model. Returns the number of calibration requests.
    pub fn prepare_dry_run(
        &mut self,
        capabilities: ModelCapabilities,
        dialogues: &mut [Dialogue],
    ) -> usize {
        if self.template.is_none() {
            self.retrieve_examples(capabilities, dialogues);
        }
        self.list_calibration_turns(dialogues, usize::MAX).len()
            * calibration::count_samples(self.settings.candidates)
    }

    /// Gives each dialogue its examples and records them in its meta. Returns the features of
    /// real turns to calibrate on.
    fn retrieve_examples(
        &mut self,
        capabilities: ModelCapabilities,
        dialogues: &mut [Dialogue],
    ) -> Vec<Features> {
        let keywords = Keywords::new(self.plan.source.iter().map(|real| &real.dialogue));
        let pool = ExamplePool::new(self.plan, self.settings, &keywords);
        (self.capabilities, self.filter) =
            (capabilities, CandidateFilter::new(pool.iterate_dialogues()));
        for dialogue in dialogues {
            if let Some(real) =
                self.plan.find_origin(dialogue).filter(|real| real.get_user().is_none())
            {
                dialogue.topic = dialogue.topic.take().or_else(|| find_topic(&real.dialogue));
            }
            let examples = pool.retrieve_examples(dialogue);
            let steering = self
                .steering
                .as_ref()
                .and_then(|steering| steering.describe_dialogue(&dialogue.id));
            let grounding = Some(Grounding {
                examples: examples.iter().map(|example| example.dialogue.id.clone()).collect(),
                prompt_format: if capabilities.text_completion { "transcript" } else { "chat" }
                    .into(),
                ..steering.unwrap_or_default()
            });
            dialogue.update_meta(&DialogueMeta { grounding, ..dialogue.parse_meta() });
            self.examples.insert(dialogue.id.clone(), examples);
        }
        if self.settings.candidates == 1 {
            return Vec::new();
        }
        let is_one_sided = self.settings.is_one_sided();
        self.real_turns =
            calibration::extract_real_features(pool.iterate_full_examples(), is_one_sided);
        calibration::extract_real_features(pool.iterate_examples(), is_one_sided)
    }

    /// How many dialogues to finish before the next [`Self::learn_from_turns`]. The batches depend on
    /// nothing but `finished_count`, so the text does not depend on concurrency or interruptions.
    pub fn get_batch_size(&self, finished_count: usize) -> usize {
        if self.real_turns.is_empty() { usize::MAX } else { MIN_BATCH_SIZE.max(finished_count / 2) }
    }

    /// Fits the feedback classifier on the simulated turns so far, latest first.
    pub fn learn_from_turns<'t>(
        &mut self,
        turns: impl Iterator<Item = (TurnContext<'t>, &'t str)>,
    ) {
        let features = turns
            .take(calibration::MAX_TRAINING_TURNS)
            .map(|(context, text)| extract_features(&context, text));
        self.selector.feedback =
            TurnClassifier::fit_features(&self.real_turns, &features.collect::<Vec<_>>());
    }

    fn list_calibration_turns<'s>(
        &'s self,
        dialogues: &'s [Dialogue],
        token_limit: usize,
    ) -> Vec<(SimulatedSpeaker<'s>, &'s str)> {
        let list_turns = |dialogue: &'s Dialogue| {
            let seed = stats::create_rng(self.settings.seed, &dialogue.id).random();
            let context = TurnContext {
                dialogue,
                history: &[],
                speaker: "",
                role: None,
                attempt: 0,
                token_limit,
                seed,
            };
            calibration::list_calibration_turns(&self.create_speaker(&context))
        };
        let dialogues = &dialogues[..dialogues.len().min(calibration::MAX_DIALOGUES)];
        let groups = dialogues.chunks(calibration::INTERLEAVED_DIALOGUES).flat_map(|group| {
            let mut turns = Vec::from_iter(group.iter().flat_map(list_turns));
            turns.sort_by_key(|(speaker, _)| speaker.context.history.len());
            turns
        });
        groups.collect()
    }

    fn fit_classifier(
        &self,
        client: &mut ModelClient,
        dialogues: &[Dialogue],
        mut real: Vec<Features>,
    ) -> Result<Option<TurnClassifier>> {
        let sample_count = calibration::count_samples(self.settings.candidates);
        let token_limit = client
            .get_or_load_model()?
            .get_context_length()
            .saturating_sub(self.settings.max_tokens);
        let turns = self.list_calibration_turns(dialogues, token_limit);
        if turns.len() * sample_count < select::MIN_TRAINING_TURNS {
            return Ok(None);
        }
        let requests =
            turns.iter().map(|(speaker, _)| self.sample_candidates(speaker, sample_count));
        let requests = requests.collect::<Result<Vec<_>>>()?.concat();
        let outcomes = client.complete_all_requests("Calibrating", requests.len(), |index| {
            requests[index].clone()
        })?;
        let mut simulated = Vec::new();
        for ((speaker, text), outcomes) in turns.iter().zip(outcomes.chunks(sample_count)) {
            let candidates =
                outcomes.iter().flatten().filter_map(|reply| clean_reply(reply.clone(), speaker));
            let texts =
                candidates.map(|candidate| candidate.reply.text).filter(|text| !text.is_empty());
            simulated.extend(texts.map(|text| extract_features(&speaker.context, &text)));
            real.push(extract_features(&speaker.context, text));
        }
        Ok(TurnClassifier::fit_features(&real, &simulated))
    }

    fn create_speaker<'s>(&'s self, context: &TurnContext<'s>) -> SimulatedSpeaker<'s> {
        let first_speaker = context.history.first().map_or(context.speaker, |turn| &turn.speaker);
        let examples = self.examples.get(&context.dialogue.id).map_or(&[][..], Vec::as_slice);
        // A model that is asked what an example was asked copies the answer, however often it is
        // sampled. So each further attempt of a user shows one example fewer.
        let (setting, primary_speaker, dropped_examples) = match self.settings.target {
            Some(_) => (Setting::WithTarget, context.speaker, context.attempt),
            None if self.settings.is_one_sided() => {
                (Setting::WithRecording, context.speaker, context.attempt)
            }
            None => (Setting::InPair { turns: self.settings.turns }, first_speaker, 0),
        };
        SimulatedSpeaker {
            context: *context,
            setting,
            capabilities: self.capabilities,
            primary_speaker,
            must_state_goal: self
                .settings
                .target
                .as_ref()
                .is_some_and(|bot| !bot.agent.checks.is_empty()),
            examples: &examples[..examples.len().saturating_sub(dropped_examples)],
            target: self
                .steering
                .as_ref()
                .and_then(|steering| steering.plan_turn(context, self.settings.max_tokens)),
        }
    }

    fn build_prompt(&self, speaker: &SimulatedSpeaker) -> Result<Prompt> {
        Ok(match &self.template {
            Some(template) => Prompt::Chat(template.build_messages(speaker)?),
            None if self.capabilities.text_completion => {
                Prompt::Text(prompt::build_transcript(speaker))
            }
            None => Prompt::Chat(prompt::build_example_chat(speaker)),
        })
    }

    fn sample_candidates(&self, speaker: &SimulatedSpeaker, count: usize) -> Result<Vec<Request>> {
        let Settings { temperature, max_tokens, .. } = *self.settings;
        let max_tokens = speaker.limit_reply_tokens(max_tokens);
        let mut request =
            Request { temperature, max_tokens, ..Request::new(self.build_prompt(speaker)?) };
        if let Prompt::Text(transcript) = &request.prompt {
            (request.task, request.min_p) = (Task::WriteLine, MIN_P);
            request.temperature *= TRANSCRIPT_TEMPERATURE_FACTOR;
            let tokens = self.steering.as_ref().and_then(|steering| steering.tokens.as_ref());
            if let Some((tokens, target)) = tokens.zip(speaker.target.as_ref()) {
                let processor = tokens.create_processor(
                    transcript,
                    &speaker.list_own_sources(),
                    target,
                    speaker.context.history,
                )?;
                request.logits_processor = Some(std::sync::Arc::new(processor));
                (request.temperature, request.min_p) =
                    (temperature * STEERED_TEMPERATURE_FACTOR, 0.0);
            }
        }
        let mut rng = stats::create_rng(speaker.context.seed, "candidates");
        let seeds = std::iter::successors(Some(speaker.context.seed), |_| Some(rng.random()));
        Ok(seeds.take(count).map(|seed| Request { seed, ..request.clone() }).collect())
    }
}

impl TurnGenerator for SpeakerPipeline<'_> {
    fn build_requests(&self, context: &TurnContext) -> Result<Vec<Request>> {
        self.sample_candidates(&self.create_speaker(context), self.settings.candidates)
    }

    fn select_reply(&self, context: &TurnContext, mut replies: Vec<Reply>) -> Option<Candidate> {
        let speaker = self.create_speaker(context);
        if !replies.is_empty() && !self.capabilities.logit_bias {
            replies.extend(speaker.draw_own_acknowledgement());
        }
        let candidates =
            replies.into_iter().filter_map(|reply| clean_reply(reply, &speaker)).collect();
        select_candidate(
            &self.selector,
            &speaker,
            self.filter.filter_candidates(&speaker, candidates),
        )
    }
}
