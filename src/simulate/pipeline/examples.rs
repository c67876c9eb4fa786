//! Retrieving the real dialogues that a prompt shows as examples.

use foldhash::HashMap;
use rand::seq::{IndexedRandom, SliceRandom};

use crate::progress::note;
use crate::simulate::keywords::{Keywords, find_topic};
use crate::simulate::plan::{Plan, SourceDialogue};
use crate::simulate::settings::Settings;
use crate::simulate::turn::TurnContext;
use crate::stats;
use crate::store::corpus::{Dialogue, Participant, Turn};
use crate::text::bm25::{BagOfWords, Index};
use crate::text::count_words;

const EXAMPLE_COUNT: usize = 3;
/// Similar examples are drawn from this many nearest dialogues, so that users with one goal differ.
const USER_NEIGHBOR_COUNT: usize = 15;
const PAIR_NEIGHBOR_COUNT: usize = 4;
/// With fewer dialogues outside the run, the run's other dialogues are examples too.
const MIN_POOL_SIZE: usize = 8;
/// The most words of an example of a user, and of a pair. Each word costs time in every dialogue.
const USER_EXAMPLE_WORDS: usize = 200;
const PAIR_EXAMPLE_WORDS: usize = 100;
/// The most words of a turn that is imitated, and of a turn of the other side.
const OWN_TURN_WORDS: usize = 80;
const OTHER_TURN_WORDS: usize = 28;

/// The first turns of a real dialogue, each on one line.
pub struct Example {
    pub dialogue: Dialogue,
    /// The index of the whole dialogue in `Plan::source`.
    pub source_index: usize,
    /// The user, or the speaker who corresponds to the first of a pair.
    pub primary_speaker: String,
    /// False if it continues the held-out turns of the simulated pair's own dialogue.
    pub is_opening: bool,
    /// Whether it has the dialogue's last turn.
    pub is_complete: bool,
}

impl Example {
    /// The context in which the turn with this index was written.
    pub fn create_context(&self, index: usize) -> TurnContext<'_> {
        let (dialogue, turn) = (&self.dialogue, &self.dialogue.turns[index]);
        let (history, speaker, role) =
            (&dialogue.turns[..index], &*turn.speaker, turn.role.as_deref());
        TurnContext {
            dialogue,
            history,
            speaker,
            role,
            attempt: 0,
            token_limit: usize::MAX,
            seed: 0,
        }
    }
}

/// `text` on one line, so that it cannot pass for another speaker's turn. A text of more than
/// `max_words` words loses its middle, because a question usually comes last.
pub fn shorten_text(text: &str, max_words: usize) -> String {
    let mut words: Vec<_> = text.split_whitespace().collect();
    if words.len() > max_words {
        words.splice(max_words / 2..words.len() - max_words / 2, ["..."]);
    }
    words.join(" ")
}

pub struct ExamplePool<'a> {
    plan: &'a Plan,
    settings: &'a Settings,
    keywords: &'a Keywords,
    /// In random order.
    members: Vec<&'a SourceDialogue>,
    /// Of each member's goal or subject.
    index: Index,
    /// The indices in `plan.source` of each recurring person's dialogues.
    people: HashMap<&'a str, Vec<usize>>,
}

impl<'a> ExamplePool<'a> {
    pub fn new(plan: &'a Plan, settings: &'a Settings, keywords: &'a Keywords) -> Self {
        let is_usable = |real: &&SourceDialogue| match settings.is_one_sided() {
            true => real.get_user().is_some(),
            false => real.dialogue.find_first_turns().len() == 2,
        };
        let (scored, mut members): (Vec<_>, Vec<_>) =
            plan.source.iter().filter(is_usable).partition(|real| real.is_scored);
        if members.len() < MIN_POOL_SIZE && !scored.is_empty() {
            // Users with a scenario do not imitate their log, so nobody compares them with it.
            let has_scenarios =
                settings.target.as_ref().is_some_and(|bot| !bot.scenarios.is_empty());
            if settings.is_one_sided() && !has_scenarios {
                note(format!(
                    "Only {} dialogues of '{}' are outside the run, so its other dialogues are examples too. That flatters a comparison with the source; lower 'dialogues' to avoid it.",
                    members.len(),
                    settings.source
                ));
            }
            members.extend(scored);
        }
        members.shuffle(&mut stats::create_rng(settings.seed, "examples"));
        let describe = |real: &&SourceDialogue| match (real.get_user(), &real.dialogue.goal) {
            (Some(_), Some(goal)) => goal.clone(),
            _ => keywords.find_subject(&real.dialogue).join(" "),
        };
        let index = Index::new(&members.iter().map(describe).collect::<Vec<_>>());
        Self { plan, settings, keywords, members, index, people: plan.group_by_person() }
    }

    pub fn iterate_dialogues(&self) -> impl Iterator<Item = &Dialogue> {
        self.members.iter().map(|real| &real.dialogue)
    }

    /// All members in random order, each cut as for a prompt.
    pub fn iterate_examples(&self) -> impl Iterator<Item = Example> {
        self.members.iter().map(|real| self.create_example(real, None, self.get_max_words()))
    }

    /// The same, each with as many turns as a simulated dialogue may have.
    pub fn iterate_full_examples(&self) -> impl Iterator<Item = Example> {
        self.members.iter().map(|real| {
            let mut example = self.create_example(real, None, usize::MAX);
            example.dialogue.turns.truncate(self.settings.turns);
            example
        })
    }

    fn get_max_words(&self) -> usize {
        if self.settings.is_one_sided() { USER_EXAMPLE_WORDS } else { PAIR_EXAMPLE_WORDS }
    }

    /// Dialogues with a similar goal or subject, and one that shows the speakers' own style. For a
    /// user it is never the dialogue that the run is scored against.
    pub fn retrieve_examples(&self, simulated: &Dialogue) -> Vec<Example> {
        let origin = self.plan.find_origin(simulated);
        let personas = simulated.participants.iter().filter_map(Participant::get_persona_text);
        let query = match (&simulated.goal, origin) {
            (Some(goal), _) => goal.clone(),
            (None, Some(real)) if !self.settings.is_one_sided() => {
                self.keywords.find_subject(&real.dialogue).join(" ")
            }
            (None, _) => personas.chain(simulated.topic.as_deref()).collect::<Vec<_>>().join(" "),
        };
        let mut rng = stats::create_rng(self.settings.seed, &format!("examples {}", simulated.id));
        let neighbors =
            if self.settings.is_one_sided() { USER_NEIGHBOR_COUNT } else { PAIR_NEIGHBOR_COUNT };
        let hits = self
            .index
            .search_top_k(&BagOfWords::new(&query), neighbors.min(self.members.len() / 4 + 1));
        let mut similar: Vec<_> = hits.into_iter().map(|(index, _)| self.members[index]).collect();
        similar.shuffle(&mut rng);
        similar.extend(self.members.choose_multiple(&mut rng, EXAMPLE_COUNT + 2));

        let style = self.find_style_example(simulated, origin);
        let mut chosen = Vec::from_iter(style);
        for real in similar {
            let is_new = !chosen.iter().chain(&origin).any(|other| other.index == real.index);
            if is_new && chosen.len() < EXAMPLE_COUNT {
                chosen.push(real);
            }
        }
        // A small model follows the last example most. A user needs its task, and a pair its style.
        if style.is_some() && !self.settings.is_one_sided() {
            chosen.rotate_left(1);
        }
        let first = simulated.parse_meta().speakers.map(|[first, _]| first);
        chosen
            .into_iter()
            .map(|real| self.create_example(real, first.as_ref(), self.get_max_words()))
            .collect()
    }

    /// For a real pair, the rest of their dialogue. For a real user, another dialogue of theirs. For a
    /// persona, any dialogue. One person always gets the same, so their prompts share a prefix.
    fn find_style_example(
        &self,
        simulated: &Dialogue,
        origin: Option<&'a SourceDialogue>,
    ) -> Option<&'a SourceDialogue> {
        let Some(origin) = origin else {
            let persona =
                simulated.participants.iter().find(|person| person.get_persona_text().is_some())?;
            return self
                .members
                .choose(&mut stats::create_rng(self.settings.seed, &persona.speaker))
                .copied();
        };
        let Some(user) = origin.get_user() else { return Some(origin) };
        let others = self.people.get(user)?.iter().map(|&index| &self.plan.source[index]);
        let others: Vec<_> = others
            .filter(|real| {
                !real.is_scored && real.index != origin.index && real.get_user() == Some(user)
            })
            .collect();
        others.choose(&mut stats::create_rng(self.settings.seed, user)).copied()
    }

    /// `first` is the id and the role of the simulated dialogue's first speaker.
    fn create_example(
        &self,
        source: &SourceDialogue,
        first: Option<&(String, Option<String>)>,
        max_words: usize,
    ) -> Example {
        let real = &source.dialogue;
        let has_id = |turn: &&Turn| first.is_some_and(|(id, _)| *id == turn.speaker);
        let has_role = |turn: &&Turn| first.is_some_and(|(_, role)| *role == turn.role);
        // A person may have another role in another dialogue, so the role decides first.
        let counterpart = (real.turns.iter().find(|turn| has_id(turn) && has_role(turn)))
            .or(real.turns.iter().find(has_role))
            .or(real.turns.first());
        let primary_speaker =
            source.get_user().or(counterpart.map(|turn| &*turn.speaker)).unwrap_or_default();
        let (mut turns, mut words) = (Vec::new(), 0);
        for Turn { speaker, role, text, .. } in &real.turns {
            if words >= max_words {
                break;
            }
            let is_imitated = source.get_user().is_none_or(|user| user == speaker);
            let text =
                shorten_text(text, if is_imitated { OWN_TURN_WORDS } else { OTHER_TURN_WORDS });
            words += count_words(&text).max(1);
            turns.push(Turn { speaker: speaker.clone(), role: role.clone(), text, meta: None });
        }
        let copy = |person: &Participant| Participant {
            speaker: person.speaker.clone(),
            gender: person.gender.clone(),
            meta: None,
            ..*person
        };
        Example {
            source_index: source.index,
            primary_speaker: primary_speaker.into(),
            is_opening: source.held_out_turns == 0,
            is_complete: turns.len() == real.turns.len(),
            dialogue: Dialogue {
                id: real.id.clone(),
                topic: source.get_user().map_or_else(|| find_topic(real), |_| real.topic.clone()),
                goal: real.goal.clone(),
                facts: real.facts.clone(),
                participants: real.participants.iter().map(copy).collect(),
                turns,
                ..Dialogue::default()
            },
        }
    }
}
