//! Planning a replay: the stored user turns of each dialogue, and the replies that they had.

use foldhash::HashSet;
use serde_json::Value;

use crate::error::{Error, Result, bail};
use crate::privacy;
use crate::progress::note;
use crate::store::Store;
use crate::store::checks::ToolCall;
use crate::store::corpus::{Dialogue, Participant, fingerprint_dialogues};
use crate::store::scenarios::{ASSISTANT, USER};
use crate::store::simulation::{DialogueMeta, TRIAL_KEYS, TurnMeta};

pub struct ReplayPlan {
    /// With no turns yet.
    pub dialogues: Vec<Dialogue>,
    /// One for each of `dialogues`.
    pub scripts: Vec<Script>,
    pub content_fingerprint: String,
    pub is_pseudonymized: bool,
}

/// The turns of a stored dialogue, in which the user and the bot alternate. Consecutive turns of one
/// side are joined.
pub struct Script {
    turns: Vec<ScriptTurn>,
    /// With the reply to the user's last turn, which the stored dialogue may lack.
    pub turn_count: usize,
}

#[derive(Default)]
struct ScriptTurn {
    text: String,
    tool_calls: Vec<ToolCall>,
}

impl Script {
    pub fn get_text(&self, index: usize) -> &str {
        self.turns.get(index).map_or("", |turn| &turn.text)
    }

    /// Records in `meta` how the bot's turn with this index compares with the stored one.
    pub fn mark_divergence(
        &self,
        index: usize,
        text: &str,
        calls: &[ToolCall],
        meta: &mut TurnMeta,
    ) {
        let Some(stored) = self.turns.get(index).filter(|turn| !turn.text.is_empty()) else {
            return;
        };
        let parse_call = |call: &ToolCall| {
            let arguments = call.arguments.as_deref().unwrap_or("{}");
            (call.name.clone(), serde_json::from_str(arguments).unwrap_or(Value::from(arguments)))
        };
        let calls = calls.iter().filter(|call| call.position == index + 1).map(parse_call);
        let departs = !text.split_whitespace().eq(stored.text.split_whitespace())
            || !calls.eq(stored.tool_calls.iter().map(parse_call));
        (meta.departs, meta.stored_reply) = (Some(departs), departs.then(|| stored.text.clone()));
    }
}

impl ReplayPlan {
    /// `side` is the role of the users in `source`. If `bot_opens`, each dialogue starts with the bot.
    pub fn new(
        store: &Store,
        source: &str,
        among: Option<&[String]>,
        side: Option<&str>,
        bot_opens: bool,
    ) -> Result<Self> {
        let (mut stored, pseudonymizer) = privacy::load_dialogues(store, source)?;
        if let Some(ids) = among {
            let known: HashSet<_> = stored.iter().map(|dialogue| &dialogue.id).collect();
            if let Some(unknown) = ids.iter().find(|id| !known.contains(id)) {
                return Err(Error::unknown("dialogue", unknown, known));
            }
            let ids: HashSet<_> = ids.iter().collect();
            stored.retain(|dialogue| ids.contains(&dialogue.id));
        }
        let (mut dialogues, mut scripts) = (Vec::new(), Vec::new());
        for dialogue in &mut stored {
            let positions = store.load_positions(source, &dialogue.id)?;
            // The id of a speaker may be what identifies the customer.
            let user = dialogue.find_customer(side).filter(|user| *user != ASSISTANT);
            let Some(index) = dialogue.turns.iter().position(|turn| Some(&*turn.speaker) == user)
            else {
                continue;
            };
            pseudonymizer.iter().for_each(|pseudonymizer| pseudonymizer.replace_ids(dialogue));
            let user = &dialogue.turns[index].speaker;
            scripts.push(build_script(dialogue, &positions, user, bot_opens));
            dialogues.push(plan_dialogue(dialogue, user, bot_opens));
        }
        if stored.is_empty() {
            bail!("there is no dialogue of '{source}' to replay");
        } else if dialogues.is_empty() {
            bail!(
                "no selected dialogue of '{source}' has a user's turn; side => names the users' role"
            );
        } else if dialogues.len() < stored.len() {
            note(format!(
                "{} dialogues have no user's turn and are left out.",
                stored.len() - dialogues.len()
            ));
        }
        let (content_fingerprint, is_pseudonymized) =
            (fingerprint_dialogues(&stored), pseudonymizer.is_some());
        Ok(Self { dialogues, scripts, content_fingerprint, is_pseudonymized })
    }
}

fn build_script(stored: &Dialogue, positions: &[usize], user: &str, bot_opens: bool) -> Script {
    let is_user_index = |index: usize| index.is_multiple_of(2) != bot_opens;
    let (mut turns, mut calls) = (Vec::<ScriptTurn>::new(), stored.tool_calls.iter().peekable());
    for (turn, &position) in stored.turns.iter().zip(positions) {
        let is_user = turn.speaker == user;
        if turns.is_empty() && is_user && bot_opens {
            turns.push(ScriptTurn::default());
        }
        if is_user == is_user_index(turns.len()) {
            turns.push(ScriptTurn::default());
        }
        let turn_calls: Vec<_> =
            std::iter::from_fn(|| calls.next_if(|call| call.position <= position))
                .cloned()
                .collect();
        // A greeting is dropped if the user speaks first.
        if let Some(last) = turns.last_mut() {
            last.text = format!("{}\n{}", last.text, turn.text).trim_start().to_owned();
            last.tool_calls.extend(turn_calls);
        }
    }
    // If a turn limit ended the dialogue, the bot never saw the last turn.
    let awaits_reply =
        !is_user_index(turns.len()) && stored.end_reason.as_deref() != Some("turn_limit");
    Script { turn_count: (turns.len() + usize::from(awaits_reply)).max(2), turns }
}

fn plan_dialogue(stored: &Dialogue, user: &str, bot_opens: bool) -> Dialogue {
    let person = stored.participants.iter().find(|person| person.speaker == user).cloned();
    let mut person = Participant { speaker: user.into(), ..person.unwrap_or_default() };
    person
        .meta
        .take_if(|_| stored.get_scenario().is_none() && stored.parse_meta().speakers.is_none());
    let bot = Participant { speaker: ASSISTANT.into(), ..Participant::default() };
    let mut dialogue = Dialogue {
        id: stored.id.clone(),
        goal: stored.goal.clone(),
        facts: stored.facts.clone(),
        source_dialogue: Some(stored.id.clone()),
        participants: vec![person, bot],
        ..Dialogue::default()
    };
    let mut speakers =
        [(user.into(), Some(USER.into())), (ASSISTANT.into(), Some(ASSISTANT.into()))];
    speakers.rotate_left(usize::from(bot_opens));
    let (speakers, scenario) = (Some(speakers), stored.get_scenario());
    dialogue.update_meta(&DialogueMeta { speakers, scenario, ..DialogueMeta::default() });
    if let Some(meta) = stored.meta.as_ref().filter(|_| stored.parse_meta().speakers.is_some()) {
        TRIAL_KEYS.iter().for_each(|key| dialogue.set_meta(key, meta[key].clone()));
    }
    dialogue
}
