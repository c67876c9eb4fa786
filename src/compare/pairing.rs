//! Finding the real dialogue that each simulated one imitates.

use crate::error::{Result, bail};
use crate::privacy::{SPEAKER_PREFIX, index_dialogue_ids, list_id_aliases};
use crate::progress::note;
use crate::store::Store;
use crate::store::corpus::{Corpus, Dialogue};

/// A real dialogue, without its turns.
pub struct Partner {
    /// Its index in the human corpus.
    pub index: usize,
    pub dialogue: Dialogue,
    /// Each speaker who is in both dialogues: their id in the simulated one, then in the real one.
    pub shared_speakers: Vec<[String; 2]>,
}

/// For each of `simulated`, the dialogue of `human` that it names as its source, or else the one
/// with its id and its speakers. `None` unless all have one. `ids` are those of `human`.
/// Fails if `human` is the source of `corpus`, and one of those dialogues has changed since.
pub fn find_partners(
    store: &Store,
    human: &str,
    ids: &[String],
    corpus: &Corpus,
    simulated: &[Dialogue],
) -> Result<Option<Vec<Partner>>> {
    let (is_same_corpus, is_source) =
        (corpus.name == human, corpus.source.as_deref() == Some(human));
    let salt = store.get_surrogate_salt(human)?.filter(|_| is_source);
    let list_aliases = |id: &str| list_id_aliases(salt.as_deref(), SPEAKER_PREFIX, id);
    let indices = index_dialogue_ids(ids, salt.as_deref());
    let fingerprints =
        if is_source { store.load_source_fingerprints(&corpus.name)? } else { Default::default() };
    let mut partners = Vec::new();
    for Dialogue { id, source_dialogue, participants, .. } in simulated {
        let id = source_dialogue.as_ref().filter(|_| !is_same_corpus).unwrap_or(id);
        let index = indices.get(id).copied();
        if !fingerprints.is_empty() && source_dialogue.is_some() {
            let current =
                index.map(|index| store.fingerprint_turns(human, &ids[index])).transpose()?;
            if !current.is_some_and(|current| fingerprints.contains(&current)) {
                bail!(
                    "the dialogue '{id}' of '{human}' has changed or is gone since '{}' was simulated, so its scored turns may be ones that the prompt showed; simulate again with replace => true, or delete the simulated dialogues with that source_dialogue",
                    corpus.name
                );
            }
        }
        let Some(index) = index else { return Ok(None) };
        let dialogue = store.load_dialogue_without_turns(human, &ids[index])?;
        let shared_speakers: Vec<_> = (dialogue.participants.iter())
            .flat_map(|real| list_aliases(&real.speaker).map(|alias| [alias, real.speaker.clone()]))
            .filter(|[alias, _]| participants.iter().any(|person| person.speaker == *alias))
            .collect();
        if shared_speakers.len() < if is_source { 1 } else { participants.len() } {
            return Ok(None);
        }
        partners.push(Partner { index, dialogue, shared_speakers });
    }
    if !is_same_corpus && simulated.iter().any(|dialogue| dialogue.source_dialogue.is_none()) {
        note(
            "The corpora have the same dialogue and speaker ids, so they are paired; paired => false compares them whole.",
        );
    }
    Ok(Some(partners))
}
