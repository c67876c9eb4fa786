//! Who talks in each simulated dialogue, and which real turns generation may see.

use foldhash::{HashMap, HashSet};
use rand::Rng;

use super::settings::Settings;
use super::target::TargetBot;
use crate::compare::count_held_out_turns;
use crate::error::{Error, Result, bail};
use crate::privacy::{self, Pseudonymizer};
use crate::progress::note;
use crate::stats;
use crate::store::Store;
use crate::store::corpus::{Dialogue, Participant, Protocol, fingerprint_dialogues, is_label};
use crate::store::scenarios::{ASSISTANT, USER};
use crate::store::simulation::{DialogueMeta, ScoredSpeaker, TRIAL_KEYS};

/// A real dialogue, as far as generation may see it.
pub struct SourceDialogue {
    /// In [`Plan::source`].
    pub index: usize,
    /// Pseudonymised, and without the turns that are held out for a pair.
    pub dialogue: Dialogue,
    /// The index among the participants of the speaker to imitate, if only one is simulated.
    user_index: Option<usize>,
    pub held_out_turns: usize,
    /// Whether a dialogue of the run is scored against it.
    pub is_scored: bool,
    /// For `next_turn`, the position of each turn.
    pub positions: Vec<usize>,
}

impl SourceDialogue {
    pub fn get_user(&self) -> Option<&str> {
        self.user_index.map(|index| &*self.dialogue.participants[index].speaker)
    }
}

#[derive(Default)]
pub struct Plan {
    /// The simulated dialogues, with no turns yet.
    pub dialogues: Vec<Dialogue>,
    /// The source corpus or, for personas, the corpus that gives their style.
    pub source: Vec<SourceDialogue>,
    /// The index in `source` of each scored dialogue, by its id.
    origins: HashMap<String, usize>,
    /// A fingerprint of what the run is drawn from.
    pub content: String,
    /// The result of `Store::fingerprint_turns` for each source dialogue that is imitated.
    pub source_fingerprints: Vec<String>,
    pub is_pseudonymized: bool,
}

impl Plan {
    /// Plans dialogues between the people of `settings.source`, or of each with the other side.
    pub fn for_corpus(store: &Store, settings: &Settings) -> Result<Self> {
        if settings.name == settings.source {
            bail!("a simulation needs a name other than its source's");
        }
        let (dialogues, pseudonymizer) = privacy::load_dialogues(store, &settings.source)?;
        let mut plan = Self::with_source(dialogues, settings, &settings.source)?;
        let mut chosen = plan.list_usable_dialogues(settings)?;
        let count = settings.count_dialogues(chosen.len());
        chosen.truncate(count);
        for &index in &chosen {
            let SourceDialogue { dialogue, positions, .. } = &mut plan.source[index];
            plan.source_fingerprints.push(store.fingerprint_turns(&settings.source, &dialogue.id)?);
            if settings.protocol == Protocol::NextTurn {
                *positions = store.load_positions(&settings.source, &dialogue.id)?;
            }
        }
        plan.replace_ids(pseudonymizer.as_ref());
        for (number, &index) in chosen.iter().cycle().take(count).enumerate() {
            let (round, slot) = (number / chosen.len(), number % chosen.len());
            if settings.target.is_some() && plan.source[index].get_user() == Some(ASSISTANT) {
                bail!(
                    "the speaker '{ASSISTANT}' cannot be simulated against a target, which has that id; choose another 'side'"
                );
            }
            let mut dialogue = plan.plan_dialogue(&plan.source[index], round, settings);
            settings.target.iter().for_each(|bot| add_target(&mut dialogue, bot, round + slot));
            plan.dialogues.push(dialogue);
        }
        for index in chosen {
            let real = &mut plan.source[index];
            real.is_scored = settings.protocol != Protocol::Paper;
            real.held_out_turns = count_hidden_turns(&real.dialogue, settings);
            real.dialogue.turns.drain(..real.held_out_turns);
            real.dialogue.topic.take_if(|_| real.held_out_turns > 0);
            plan.origins.insert(real.dialogue.id.clone(), index);
        }
        Ok(plan)
    }

    /// A plan with no dialogues yet. `corpus` names `dialogues` in an error.
    pub fn with_source(
        dialogues: Vec<Dialogue>,
        settings: &Settings,
        corpus: &str,
    ) -> Result<Self> {
        let users = match settings.is_one_sided() {
            true => find_users(&dialogues, settings, corpus)?,
            false => vec![None; dialogues.len()],
        };
        let content = fingerprint_dialogues(&dialogues);
        let source =
            dialogues.into_iter().zip(users).zip(0..).map(|((dialogue, user_index), index)| {
                SourceDialogue {
                    index,
                    dialogue,
                    user_index,
                    held_out_turns: 0,
                    is_scored: false,
                    positions: Vec::new(),
                }
            });
        Ok(Self { source: source.collect(), content, ..Self::default() })
    }

    /// Repeats the planned dialogues. All first trials come first, and keep their ids.
    pub fn add_trials(&mut self, trial_count: usize) {
        let tasks = std::mem::take(&mut self.dialogues);
        for trial in 1..=trial_count {
            for task in &tasks {
                let id = if trial == 1 { task.id.clone() } else { format!("{}~{trial}", task.id) };
                let mut dialogue = Dialogue { id, ..task.clone() };
                let [trial_key, task_key] = TRIAL_KEYS;
                dialogue.set_meta(trial_key, trial.into());
                dialogue.set_meta(task_key, task.id.clone().into());
                self.dialogues.push(dialogue);
            }
        }
    }

    pub fn replace_ids(&mut self, pseudonymizer: Option<&Pseudonymizer>) {
        if let Some(pseudonymizer) = pseudonymizer {
            self.source.iter_mut().for_each(|real| pseudonymizer.replace_ids(&mut real.dialogue));
            self.is_pseudonymized = true;
        }
    }

    /// The indices of the source dialogues that can be simulated, in the order that the seed gives.
    pub fn list_usable_dialogues(&self, settings: &Settings) -> Result<Vec<usize>> {
        let get_id = |index: usize| &*self.source[index].dialogue.id;
        let indices: HashMap<&str, usize> =
            (0..self.source.len()).map(|i| (get_id(i), i)).collect();
        let find = |id: &String| {
            indices
                .get(&**id)
                .copied()
                .ok_or_else(|| Error::unknown("dialogue", id, indices.keys()))
        };
        let mut usable: Vec<usize> = match &settings.among {
            Some(ids) => ids.iter().map(find).collect::<Result<_>>()?,
            None => (0..self.source.len()).collect(),
        };
        usable.sort_by_cached_key(|&index| {
            stats::create_rng(settings.seed, get_id(index)).random::<u64>()
        });
        usable.dedup();
        let (offered, is_one_sided) = (usable.len(), settings.is_one_sided());
        usable.retain(|&index| match self.source[index].dialogue.find_first_turns().len() {
            speaker_count if is_one_sided => {
                speaker_count > 1 && self.source[index].user_index.is_some()
            }
            speaker_count => speaker_count == 2,
        });
        let requirement =
            if is_one_sided { "a customer and a second speaker" } else { "exactly two speakers" };
        if usable.is_empty() {
            bail!("'{}' has no dialogue with {requirement} to simulate", settings.source);
        } else if usable.len() < offered {
            note(format!(
                "{} dialogues do not have {requirement} and are left out.",
                offered - usable.len()
            ));
        }
        Ok(usable)
    }

    /// The real dialogue that a simulated one imitates.
    pub fn find_origin(&self, simulated: &Dialogue) -> Option<&SourceDialogue> {
        Some(&self.source[*self.origins.get(simulated.source_dialogue.as_ref()?)?])
    }

    /// The indices of the source dialogues of each person who has several.
    pub fn group_by_person(&self) -> HashMap<&str, Vec<usize>> {
        let mut people: HashMap<&str, Vec<usize>> = HashMap::default();
        for (index, real) in self.source.iter().enumerate() {
            for person in &real.dialogue.participants {
                people.entry(&person.speaker).or_default().push(index);
            }
        }
        people
            .retain(|_, indices| indices.len() > 1 && !is_label(indices.len(), self.source.len()));
        people
    }

    /// Of the scored turns, only who speaks first and in what role is used.
    fn plan_dialogue(
        &self,
        source: &SourceDialogue,
        round: usize,
        settings: &Settings,
    ) -> Dialogue {
        let (real, user) = (&source.dialogue, source.get_user());
        let (first_turns, hidden) = (real.find_first_turns(), count_hidden_turns(real, settings));
        let speakers: HashSet<_> = match user.filter(|_| settings.target.is_some()) {
            Some(user) => HashSet::from_iter([user]),
            None => first_turns.iter().map(|turn| &*turn.speaker).collect(),
        };
        let copy = |person: &Participant| Participant {
            speaker: person.speaker.clone(),
            gender: person.gender.clone(),
            meta: if self.is_pseudonymized { None } else { person.meta.clone() },
            ..*person
        };
        let participants = real.participants.iter().filter(|p| speakers.contains(&*p.speaker));
        let is_topic_hidden = real.get_topic_turns().is_some_and(|[first, _]| first <= hidden);
        let mut dialogue = Dialogue {
            id: if round == 0 { real.id.clone() } else { format!("{}#{}", real.id, round + 1) },
            topic: real.topic.clone().filter(|_| !is_topic_hidden),
            goal: user.and(real.goal.clone()),
            facts: user.and(real.facts.clone()),
            source_dialogue: Some(real.id.clone()),
            participants: participants.map(copy).collect(),
            ..Dialogue::default()
        };
        dialogue.update_meta(&DialogueMeta {
            speakers: Some(
                [0, 1].map(|i| (first_turns[i].speaker.clone(), first_turns[i].role.clone())),
            ),
            held_out_turns: user.is_none().then_some(hidden),
            scored: user.map(|user| ScoredSpeaker { speaker: user.into(), turns: settings.turns }),
            ..DialogueMeta::default()
        });
        dialogue
    }
}

/// A pair sees the rest of its dialogue. A single simulated speaker sees none of it as an example.
fn count_hidden_turns(real: &Dialogue, settings: &Settings) -> usize {
    match settings.protocol {
        Protocol::HeldOut if !settings.is_one_sided() => {
            count_held_out_turns(settings.turns, real.turns.len())
        }
        _ => 0,
    }
}

/// For each dialogue, the participant to imitate: the customer or, between equals, either one.
fn find_users(
    dialogues: &[Dialogue],
    settings: &Settings,
    corpus: &str,
) -> Result<Vec<Option<usize>>> {
    let mut users: Vec<_> =
        dialogues.iter().map(|real| real.find_customer(settings.side.as_deref())).collect();
    if users.iter().all(Option::is_none) {
        if let Some(side) = &settings.side {
            bail!("nobody in '{corpus}' has the role '{side}'");
        }
        if dialogues.iter().flat_map(|real| &real.turns).any(|turn| turn.role.is_some()) {
            note(
                "No role is evidently the customer's, so users come from both; side => names one.",
            );
        }
        for (user, real) in users.iter_mut().zip(dialogues) {
            let index = usize::from(
                stats::create_rng(settings.seed, &format!("side {}", real.id)).random::<bool>(),
            );
            *user = real.find_first_turns().get(index).map(|turn| turn.speaker.as_str());
        }
    }
    let find_index = |(user, real): (Option<&str>, &Dialogue)| {
        real.participants.iter().position(|person| Some(&*person.speaker) == user)
    };
    Ok(users.into_iter().zip(dialogues).map(find_index).collect())
}

/// Adds the bot opposite the one participant, who gets the scenario with this index, cyclically.
pub fn add_target(dialogue: &mut Dialogue, bot: &TargetBot, scenario_index: usize) {
    let user =
        dialogue.participants.first().map(|person| person.speaker.clone()).unwrap_or_default();
    let mut speakers = [(user, Some(USER.into())), (ASSISTANT.into(), Some(ASSISTANT.into()))];
    speakers.rotate_left(usize::from(bot.speaks_first));
    dialogue.participants.push(Participant { speaker: ASSISTANT.into(), ..Participant::default() });
    let scenario =
        scenario_index.checked_rem(bot.scenarios.len()).map(|i| bot.scenarios[i].clone());
    if let Some(scenario) = &scenario {
        (dialogue.topic, dialogue.goal) = (None, Some(scenario.goal.clone()));
        dialogue.facts.clone_from(&scenario.facts);
    }
    dialogue.update_meta(&DialogueMeta {
        speakers: Some(speakers),
        scenario,
        ..dialogue.parse_meta()
    });
}
