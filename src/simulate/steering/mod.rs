//! Feature targets for pairs of real people. Examples alone do not hold a small model to a corpus
//! in open chat: the two speakers drift into acknowledging each other.
//!
//! - `population` learns how conversations open in this corpus, from dialogues outside the run.
//! - `matching` gives each dialogue a real opening, whose turn lengths and dialogue acts it follows.
//! - `target` works out what the next turn needs for the speaker to meet their feature targets.
//! - `processor`, `ngrams` and `uptake` adjust a local model's choice of each token.

mod act;
mod matching;
mod ngrams;
mod population;
mod processor;
mod target;
#[cfg(test)]
mod tests;
mod uptake;

use std::sync::Arc;

use foldhash::HashMap;
use rayon::prelude::*;

use super::plan::Plan;
use super::settings::Settings;
use super::turn::TurnContext;
use crate::error::Result;
use crate::model::TokenCodec;
use crate::store::Store;
use crate::store::corpus::{Dialogue, Turn};
use crate::store::job::compute_fingerprint;
use crate::store::simulation::Grounding;
pub use act::DialogueAct;
use act::TurnPlan;
use matching::match_openings;
use population::{Opening, Population, list_openings};
pub use processor::TokenSteering;
pub use target::TurnTarget;
use target::{DialogueSpec, SteeredFeature};

/// For speakers with no visible turn, in a corpus with no other dialogue.
const FALLBACK_TURN: TurnPlan = TurnPlan { words: 10, act: DialogueAct::Statement };

pub struct Steering {
    features: Vec<SteeredFeature>,
    /// By the id of the simulated dialogue.
    specs: HashMap<String, DialogueSpec>,
    /// Present if the model has logit bias.
    pub tokens: Option<TokenSteering>,
}

impl Steering {
    /// A prediction alone would make people too alike, because it leaves out the chance variation of
    /// one opening. So each dialogue is matched with a real opening whose speakers had similar
    /// predictions, and its targets include how far that opening was from its own prediction.
    pub fn new(store: &Store, plan: &Plan, settings: &Settings) -> Result<Self> {
        let mut features = target::load_features(store, &settings.source)?;
        let population = Population::new(plan, settings, &features);
        let origins: Vec<_> = (plan.dialogues.iter())
            .filter_map(|d| {
                Some((&d.id, plan.find_origin(d)?, d.parse_meta().speakers?.map(|(id, _)| id)))
            })
            .collect();
        let predictions: Vec<_> = origins
            .par_iter()
            .map(|(_, real, [a, b])| population.predict_values(&real.dialogue, [a, b]))
            .collect();
        let matches = match_openings(&population, &predictions, settings.seed);
        let mut specs = HashMap::default();
        for (index, ((id, real, [a, b]), predicted)) in origins.iter().zip(predictions).enumerate()
        {
            let matched = matches.as_ref().map(|matches| matches[index]);
            let opening = matched.map(|index| &population.openings[index]);
            let spec = DialogueSpec {
                targets: matched
                    .map(|index| population.compute_targets(&predicted, index))
                    .unwrap_or(predicted),
                turn_plans: plan_turns(opening, &real.dialogue, [a, b], settings.turns),
                opening_turns: if real.held_out_turns > 0 {
                    real.held_out_turns
                } else {
                    settings.turns
                },
                matched_opening: opening.map(|opening| opening.dialogue.id.clone()),
            };
            specs.insert((*id).clone(), spec);
        }
        let spreads = population.spreads;
        features.iter_mut().zip(spreads).for_each(|(feature, spread)| feature.spread = spread);
        Ok(Self { features, specs, tokens: None })
    }

    /// Topics count as steered: they are in the prompt, and word frequencies are calibrated.
    pub fn list_features(&self) -> Vec<String> {
        self.features.iter().map(|feature| feature.name.clone()).chain(["topic".into()]).collect()
    }

    /// It changes when the measure of a steered feature does.
    pub fn compute_fingerprint(&self) -> String {
        compute_fingerprint(
            self.features.iter().map(|feature| format!("{} {:.5e}", feature.name, feature.spread)),
        )
    }

    pub fn describe_dialogue(&self, id: &str) -> Option<Grounding> {
        let DialogueSpec { matched_opening, targets, .. } = self.specs.get(id)?;
        let name_values = |values: &Vec<f64>| {
            self.features.iter().map(|f| f.name.clone()).zip(values.clone()).collect()
        };
        let targets = Some(targets.each_ref().map(name_values));
        Some(Grounding {
            matched_opening: matched_opening.clone(),
            targets,
            ..Grounding::default()
        })
    }

    pub fn enable_token_steering(
        &mut self,
        codec: Arc<dyn TokenCodec>,
        plan: &Plan,
        settings: &Settings,
    ) -> Result<()> {
        let own_turns =
            plan.source.iter().filter(|real| real.is_scored).flat_map(|real| &real.dialogue.turns);
        let openings = list_openings(plan, settings);
        self.tokens =
            Some(TokenSteering::new(codec, &openings, own_turns, &self.features, settings.seed)?);
        Ok(())
    }

    pub fn plan_turn(&self, context: &TurnContext, max_tokens: usize) -> Option<TurnTarget<'_>> {
        Some(TurnTarget::new(
            &self.features,
            self.specs.get(&context.dialogue.id)?,
            context.history,
            max_tokens,
        ))
    }
}

/// The matched opening's turns, and after them the speakers' own, repeated as needed.
fn plan_turns(
    opening: Option<&Opening>,
    real: &Dialogue,
    speakers: [&str; 2],
    count: usize,
) -> Vec<TurnPlan> {
    let list_plans = |turns: &[Turn], speaker: &str| -> Vec<TurnPlan> {
        turns
            .iter()
            .filter(|turn| turn.speaker == speaker)
            .map(|turn| TurnPlan::from_text(&turn.text))
            .collect()
    };
    let mut sides = [0, 1].map(|side| {
        let first = opening
            .map(|opening| list_plans(opening.turns, opening.speakers[side]))
            .unwrap_or_default();
        let own = Some(list_plans(&real.turns, speakers[side])).filter(|own| !own.is_empty());
        first.clone().into_iter().chain(own.unwrap_or(first).into_iter().cycle())
    });
    (0..count).map(|index| sides[index % 2].next().unwrap_or(FALLBACK_TURN)).collect()
}
