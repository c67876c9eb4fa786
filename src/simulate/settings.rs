//! What a call asks to be simulated.

use serde_json::Value;

use super::target::TargetBot;
use crate::store::corpus::Protocol;
use crate::store::prompts::Template;

const DEFAULT_DIALOGUES: usize = 32;

#[derive(Clone)]
pub enum Method {
    /// Real dialogues in the prompt, and a choice among candidates.
    Grounded,
    /// A stored prompt, as are 'none' and 'paper'.
    Template(Template),
}

/// Who is simulated.
#[derive(Clone)]
pub enum Population {
    /// The people of the corpus `Settings::source`.
    Corpus,
    /// The persona set `Settings::source`. With no `style_source`, a bundled sample gives the style.
    Personas { style_source: Option<String> },
}

#[derive(Clone)]
pub struct Settings {
    pub name: String,
    pub source: String,
    pub population: Population,
    /// The ids of the source dialogues or personas to draw from, if not all.
    pub among: Option<Vec<String>>,
    /// The role of the people to imitate, if only one speaker is simulated.
    pub side: Option<String>,
    pub method: Method,
    /// How many replies are sampled for each turn.
    pub candidates: usize,
    pub dialogues: Option<usize>,
    pub turns: usize,
    pub seed: u64,
    pub temperature: f64,
    pub max_tokens: usize,
    pub protocol: Protocol,
    pub replace: bool,
    pub target: Option<TargetBot>,
    /// How often each dialogue with the target is run.
    pub trials: Option<usize>,
}

impl Settings {
    /// Whether only one speaker of each dialogue is simulated.
    pub fn is_one_sided(&self) -> bool {
        self.target.is_some() || self.protocol == Protocol::NextTurn
    }

    /// How many dialogues to make, if there are people for `available` different ones.
    pub fn count_dialogues(&self, available: usize) -> usize {
        let scenarios = self.target.as_ref().map_or(0, |target| target.scenarios.len());
        self.dialogues.unwrap_or(DEFAULT_DIALOGUES.min(available).max(scenarios))
    }

    pub fn add_to_recipe(&self, recipe: &mut Value, model: &str) {
        recipe["model"] = model.into();
        recipe["turns"] = self.turns.into();
        recipe["seed"] = self.seed.into();
        recipe["temperature"] = self.temperature.into();
        recipe["max_tokens"] = self.max_tokens.into();
        recipe["protocol"] = self.protocol.get_name().into();
    }
}
