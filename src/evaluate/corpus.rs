//! A corpus as an evaluation reads it: finished, pseudonymised, and with its tool calls.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use crate::error::{Error, Result, bail};
use crate::privacy::{self, Pseudonymizer};
use crate::progress::note;
use crate::stats::summary::compute_mean;
use crate::store::Store;
use crate::store::corpus::{CORPUS, Dialogue, Participant, Turn};
use crate::store::job::compute_fingerprint;
use crate::store::scenarios::ASSISTANT;

/// The finished dialogues of a corpus, and the role in them that is being evaluated.
pub struct EvaluatedCorpus {
    pub name: String,
    /// The `position` of a tool call is the number of its turn in `turns`, from 1.
    pub dialogues: Vec<Dialogue>,
    /// `None` for everyone.
    pub side: Option<String>,
    /// Of each dialogue before it was pseudonymised, by id.
    fingerprints: HashMap<String, String>,
    pseudonymizer: Option<Pseudonymizer>,
    /// For the surrogate ids that its simulations have.
    salt: Option<String>,
}

impl EvaluatedCorpus {
    /// With no `side`, the assistant's if there is one. `'all'` is everyone.
    pub fn from_store(store: &Store, name: &str, side: Option<&str>) -> Result<Self> {
        let mut corpus = Self::load_all_dialogues(store, name)?;
        let dialogues = &mut corpus.dialogues;
        if store.get_state(CORPUS, name)?.is_some_and(|(_, is_complete)| !is_complete) {
            let total_count = dialogues.len();
            dialogues.retain(|dialogue| !dialogue.is_pending());
            let count = dialogues.len();
            note(format!("'{name}' is unfinished: using {count} of {total_count} dialogues."));
        }
        if dialogues.is_empty() {
            bail!("the corpus '{name}' has no finished dialogue");
        }
        let turns = dialogues.iter().flat_map(|dialogue| &dialogue.turns);
        let mut roles: BTreeSet<_> = turns.filter_map(|turn| turn.role.as_deref()).collect();
        roles.extend(dialogues.iter().any(Dialogue::is_broken).then_some(ASSISTANT));
        let find_role = |side: &str| roles.iter().find(|role| role.eq_ignore_ascii_case(side));
        let side = match side {
            None => find_role(ASSISTANT),
            Some(side) if side.eq_ignore_ascii_case("all") => None,
            Some(side) => {
                Some(find_role(side).ok_or_else(|| Error::unknown("role", side, &roles))?)
            }
        };
        corpus.side = side.map(|side| (*side).to_owned());
        Ok(corpus)
    }

    fn load_all_dialogues(store: &Store, name: &str) -> Result<Self> {
        let ids = store.list_dialogue_ids(name)?;
        let dialogues = ids.iter().map(|id| store.load_renumbered_dialogue(name, id));
        let mut dialogues = dialogues.collect::<Result<Vec<_>>>()?;
        let fingerprints =
            ids.into_iter().zip(dialogues.iter().map(fingerprint_all_fields)).collect();
        let pseudonymizer = privacy::pseudonymize_dialogues(store, name, &mut dialogues)?;
        let salt = store.get_surrogate_salt(name)?;
        Ok(Self { name: name.to_owned(), dialogues, side: None, fingerprints, pseudonymizer, salt })
    }

    /// The id of `dialogue` for a report: its surrogate, if the id may name someone.
    pub fn format_public_id(&self, dialogue: &Dialogue) -> String {
        let mut stub = Dialogue { id: dialogue.id.clone(), ..Dialogue::default() };
        self.pseudonymizer.iter().for_each(|pseudonymizer| pseudonymizer.replace_ids(&mut stub));
        stub.id
    }

    /// Fails unless the corpus still has these dialogues. A verdict is saved in the same transaction.
    pub fn check_unchanged(&self, store: &Store) -> Result<()> {
        let current_ids: HashSet<_> = store.list_dialogue_ids(&self.name)?.into_iter().collect();
        for Dialogue { id, .. } in &self.dialogues {
            let load = || store.load_renumbered_dialogue(&self.name, id);
            let current = current_ids.contains(id).then(load).transpose()?;
            if current.as_ref().map(fingerprint_all_fields).as_ref() != self.fingerprints.get(id) {
                bail!(
                    "the dialogue '{id}' of '{}' changed while it was being judged, so nothing is saved; repeat the call, which asks only about what changed",
                    self.name
                );
            }
        }
        Ok(())
    }

    pub fn is_evaluated_turn(&self, turn: &Turn) -> bool {
        self.side.is_none() || self.side == turn.role
    }

    /// Whether a dialogue gets the worst result because the evaluated bot failed in it.
    pub fn has_target_failed(&self, dialogue: &Dialogue) -> bool {
        dialogue.is_broken() && self.side.as_deref().is_none_or(|side| side == ASSISTANT)
    }

    pub fn list_aliases(&self, id: &str) -> impl Iterator<Item = String> + use<> {
        privacy::list_id_aliases(self.salt.as_deref(), privacy::DIALOGUE_PREFIX, id)
    }

    /// Each dialogue with the one of the same id in `other`, where `matches` agrees.
    pub fn find_pairs<'a>(
        &'a self,
        other: &'a Self,
        matches: impl Fn(&Dialogue, &Dialogue) -> bool,
    ) -> Result<Vec<[&'a Dialogue; 2]>> {
        if self.name == other.name {
            bail!("'{}' cannot be compared with itself", self.name);
        }
        let by_id: HashMap<_, _> = (other.dialogues.iter())
            .flat_map(|d| other.list_aliases(&d.id).map(move |id| (id, d)))
            .collect();
        let pairs = self.dialogues.iter().filter_map(|first| {
            Some([first, *self.list_aliases(&first.id).find_map(|id| by_id.get(&id))?])
        });
        Ok(pairs.filter(|[first, second]| matches(first, second)).collect())
    }

    /// As [`Self::find_pairs`], but it fails if there is none, and notes the unpaired dialogues.
    pub fn require_pairs<'a>(
        &'a self,
        other: &'a Self,
        matches: impl Fn(&Dialogue, &Dialogue) -> bool,
    ) -> Result<Vec<[&'a Dialogue; 2]>> {
        let (a, b, pairs) = (&self.name, &other.name, self.find_pairs(other, matches)?);
        if pairs.is_empty() {
            bail!(
                "no dialogue of '{a}' has a counterpart in '{b}'; make both from the same users, scenarios and seed"
            );
        }
        let count = self.dialogues.len() + other.dialogues.len() - 2 * pairs.len();
        if count > 0 {
            note(format!("{count} dialogues of '{a}' and '{b}' have no counterpart; left out."));
        }
        Ok(pairs)
    }
}

/// It is never stored, so its encoding may change.
fn fingerprint_all_fields(dialogue: &Dialogue) -> String {
    compute_fingerprint([format!("{dialogue:?}")])
}

pub fn is_reply(turn: &Turn) -> bool {
    turn.role.as_deref() == Some(ASSISTANT)
}

/// Empty for a dialogue with no scenario, as in `run_checks`.
pub fn get_scenario_name(dialogue: &Dialogue) -> &str {
    dialogue.meta.as_ref().and_then(|meta| meta["scenario"]["name"].as_str()).unwrap_or_default()
}

/// The participants other than the bot.
fn list_users(dialogue: &Dialogue) -> impl Iterator<Item = &Participant> {
    dialogue.participants.iter().filter(|person| {
        let is_own_reply = |turn: &Turn| turn.speaker == person.speaker && is_reply(turn);
        person.speaker != ASSISTANT && !dialogue.turns.iter().any(is_own_reply)
    })
}

pub fn has_same_user_and_scenario(a: &Dialogue, b: &Dialogue) -> bool {
    let get_record = |p: &Participant| (p.speaker.clone(), p.age, p.gender.clone(), p.meta.clone());
    a.get_scenario() == b.get_scenario()
        && list_users(a).map(get_record).eq(list_users(b).map(get_record))
}

/// Equal for the dialogues of one user. Without an id that names a person, each log is another user.
pub fn get_user_key(dialogue: &Dialogue) -> Vec<&str> {
    let people = list_users(dialogue).filter(|person| !person.has_role_as_id());
    let speakers: Vec<_> = people.map(|person| &*person.speaker).collect();
    let log_id = dialogue.source_dialogue.as_ref().unwrap_or(&dialogue.id);
    if speakers.is_empty() { vec!["", log_id] } else { speakers }
}

/// Each user's mean. One user's dialogues are not independent, so every interval is over these.
pub fn average_by_user<'a>(values: impl IntoIterator<Item = (&'a Dialogue, f64)>) -> Vec<f64> {
    let mut by_user = BTreeMap::<_, Vec<_>>::new();
    for (dialogue, value) in values {
        by_user.entry(get_user_key(dialogue)).or_default().push(value);
    }
    by_user.values().filter_map(|values| compute_mean(values)).collect()
}
