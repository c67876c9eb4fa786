//! Which turns of two corpora are scored against each other. Only their ranges are held, and the
//! turns are read when they are needed, so that a corpus need not fit in memory.

use std::ops::Range;

use rand::Rng;

use super::pairing::{Partner, find_partners};
use crate::error::{Result, bail};
use crate::privacy::Pseudonymizer;
use crate::progress::note;
use crate::stats;
use crate::store::Store;
use crate::store::corpus::{CORPUS, Corpus, Dialogue, Protocol, StoredTurn};
use crate::store::scenarios::USER;
use crate::store::simulation::ScoredSpeaker;

/// How many first turns of a real dialogue a simulation of `turns` turns is scored against.
pub fn count_held_out_turns(turns: usize, real_turns: usize) -> usize {
    turns.min(real_turns / 2)
}

#[derive(Default)]
pub struct Options {
    /// Only turns with this role.
    pub side: Option<String>,
    /// Whether to pair dialogues; by default, if they can be.
    pub paired: Option<bool>,
    pub seed: u64,
}

/// A run of one dialogue's turns.
#[derive(Clone)]
pub struct Window {
    pub dialogue: String,
    is_human: bool,
    /// Numbers the real dialogue; a simulation and its source have the same one.
    pub source: usize,
    /// From 0, counting the turns of every role.
    pub turns: Range<usize>,
    pub participants: usize,
    /// If present, only this speaker's turns count, whatever their role.
    speaker: Option<String>,
    /// The id that a speaker has in the real dialogue, where this window has a surrogate.
    aliases: Vec<[String; 2]>,
}

impl Window {
    /// The same for a speaker in both windows of a pair.
    pub fn resolve_speaker<'a>(&'a self, speaker: &'a str) -> &'a str {
        self.aliases.iter().find(|[alias, _]| alias == speaker).map_or(speaker, |[_, id]| id)
    }

    fn includes_speaker(&self, side: Option<&str>, speaker: &str, role: Option<&str>) -> bool {
        match (&self.speaker, side) {
            (Some(included), _) => included == speaker,
            (None, Some(side)) => role.is_some_and(|role| role.eq_ignore_ascii_case(side)),
            (None, None) => true,
        }
    }
}

pub struct Windows<'a> {
    store: &'a Store,
    human_corpus: String,
    side: Option<String>,
    /// For the simulated corpus, then the human one. See [`Self::load_texts`].
    pseudonymizers: [Option<Pseudonymizer>; 2],
    pub human: Vec<Window>,
    /// If paired, each is the partner of the human window at its index.
    pub simulated: Vec<Window>,
    /// If paired: for each pair, two disjoint and equal windows of the real dialogue.
    pub floor: Option<[Vec<Window>; 2]>,
    pub corpus: Corpus,
    pub seed: u64,
    pub simulated_turns: usize,
    pub cut_off_turns: usize,
    /// Simulated dialogues that a failure ended.
    pub failed_dialogues: usize,
}

impl<'a> Windows<'a> {
    pub fn from_store(
        store: &'a Store,
        human: &str,
        simulated: &str,
        options: &Options,
    ) -> Result<Self> {
        let ids = store.list_dialogue_ids(human)?;
        let simulated_dialogues = load_finished_dialogues(store, simulated)?;
        let has_failed = |d: &&Dialogue| d.end_reason.as_ref().is_some_and(|r| r.contains("error"));
        let mut windows = Self {
            store,
            human_corpus: human.to_owned(),
            side: options.side.clone(),
            pseudonymizers: [None, None],
            human: Vec::new(),
            simulated: Vec::new(),
            floor: None,
            corpus: store.load_corpus(simulated)?,
            seed: options.seed,
            simulated_turns: 0,
            cut_off_turns: 0,
            failed_dialogues: simulated_dialogues.iter().filter(has_failed).count(),
        };
        let partners = if options.paired == Some(false) {
            None
        } else {
            find_partners(store, human, &ids, &windows.corpus, &simulated_dialogues)?
        };
        match partners {
            Some(partners) => windows.pair_windows(&simulated_dialogues, &partners)?,
            None if options.paired == Some(true) => {
                bail!("the dialogues of '{simulated}' have no partners in '{human}'")
            }
            None => {
                for (source, id) in ids.iter().enumerate() {
                    let real = store.load_dialogue_without_turns(human, id)?;
                    windows.human.push(windows.create_full_window(&real, true, source)?);
                }
                for (source, simulated_dialogue) in (ids.len()..).zip(&simulated_dialogues) {
                    windows.simulated.push(windows.create_full_window(
                        simulated_dialogue,
                        false,
                        source,
                    )?);
                }
            }
        }
        windows.count_turns()?;
        Ok(windows)
    }

    pub fn is_paired(&self) -> bool {
        self.floor.is_some()
    }

    /// Lends `visit` the turns of a window that are on the side being compared.
    pub fn for_each_turn(
        &self,
        window: &Window,
        mut visit: impl FnMut(StoredTurn) -> rusqlite::Result<()>,
    ) -> Result<()> {
        let corpus = self.get_corpus_name(window.is_human);
        self.store.for_each_turn(corpus, &window.dialogue, &window.turns, |turn| {
            let has_filter = self.side.is_some() || window.speaker.is_some();
            if has_filter
                && !window.includes_speaker(
                    self.side.as_deref(),
                    turn.get_speaker()?,
                    turn.get_role(),
                )
            {
                return Ok(());
            }
            visit(turn)
        })
    }

    /// Makes [`Self::load_texts`] pseudonymise each corpus that contains personal data.
    pub fn pseudonymize_texts(&mut self) -> Result<()> {
        let load = |is_human| Pseudonymizer::from_store(self.store, self.get_corpus_name(is_human));
        self.pseudonymizers = [load(false)?, load(true)?];
        Ok(())
    }

    /// Pseudonymises the human corpus if the simulation was made from that form of it. Its
    /// surrogates would otherwise give it away.
    pub fn match_pseudonymization(&mut self) -> Result<()> {
        let state = self.store.get_state(CORPUS, &self.corpus.name)?;
        let is_pseudonymized = state.is_some_and(|(recipe, _)| recipe["pseudonymized"] == true);
        if is_pseudonymized && self.corpus.source.as_ref() == Some(&self.human_corpus) {
            self.pseudonymize_texts()?;
        }
        Ok(())
    }

    pub fn load_texts(&self, window: &Window) -> Result<Vec<String>> {
        let mut texts = Vec::new();
        self.for_each_text(window, |_, text| texts.push(text.to_owned()))?;
        Ok(texts)
    }

    /// Passes to `visit` the speaker and the text of each turn of [`Self::load_texts`].
    pub fn for_each_text(&self, window: &Window, mut visit: impl FnMut(&str, &str)) -> Result<()> {
        let Some(pseudonymizer) = &self.pseudonymizers[usize::from(window.is_human)] else {
            return self.for_each_turn(window, |turn| {
                visit(window.resolve_speaker(turn.get_speaker()?), turn.get_text()?);
                Ok(())
            });
        };
        let mut dialogue =
            self.store.load_dialogue(self.get_corpus_name(window.is_human), &window.dialogue)?;
        pseudonymizer.replace_text(&mut dialogue)?;
        let turns = dialogue.turns.into_iter().take(window.turns.end).skip(window.turns.start);
        let side = self.side.as_deref();
        let turns =
            turns.filter(|turn| window.includes_speaker(side, &turn.speaker, turn.role.as_deref()));
        turns.for_each(|turn| visit(window.resolve_speaker(&turn.speaker), &turn.text));
        Ok(())
    }

    fn get_corpus_name(&self, is_human: bool) -> &str {
        if is_human { &self.human_corpus } else { &self.corpus.name }
    }

    fn create_full_window(
        &self,
        dialogue: &Dialogue,
        is_human: bool,
        source: usize,
    ) -> Result<Window> {
        let turns = 0..self.store.count_turns(self.get_corpus_name(is_human), &dialogue.id)?;
        let participants = dialogue.participants.len();
        Ok(Window {
            dialogue: dialogue.id.clone(),
            is_human,
            source,
            turns,
            participants,
            speaker: None,
            aliases: Vec::new(),
        })
    }

    /// Fails if either corpus has none.
    fn count_turns(&mut self) -> Result<()> {
        let (mut turns, mut cut_off) = (0, 0);
        for window in &self.simulated {
            self.for_each_turn(window, |turn| {
                turns += 1;
                cut_off += usize::from(turn.get_meta().is_some_and(|meta| meta["cut_off"] == true));
                Ok(())
            })?;
        }
        (self.simulated_turns, self.cut_off_turns) = (turns, cut_off);
        let mut texts = self.human.iter().map(|window| self.load_texts(window));
        let first_nonempty = texts.find(|texts| !texts.as_ref().is_ok_and(Vec::is_empty));
        let has_human = first_nonempty.transpose()?.is_some();
        if !has_human || turns == 0 {
            let role = self.side.as_ref().map(|role| format!(" with the role '{role}'"));
            let name = self.get_corpus_name(!has_human);
            bail!("'{name}' has no turns{} to compare", role.unwrap_or_default());
        }
        Ok(())
    }

    /// In a run that simulates one speaker, only that speaker is compared, unless `side` names
    /// another role. `user` always names the simulated user, whatever the log calls that role.
    fn find_scored_speaker(
        &self,
        dialogue: &Dialogue,
        partner: &Partner,
    ) -> Result<Option<[String; 2]>> {
        let Some(ScoredSpeaker { speaker, .. }) = dialogue.parse_meta().scored else {
            return Ok(None);
        };
        let Some(ids) = partner.shared_speakers.iter().find(|[id, _]| *id == speaker) else {
            return Ok(None);
        };
        let Some(side) = &self.side else { return Ok(Some(ids.clone())) };
        let real = self.store.load_dialogue(&self.human_corpus, &partner.dialogue.id)?;
        let is_user = side.eq_ignore_ascii_case(USER)
            && (self.corpus.protocol != Protocol::NextTurn
                || real.find_customer(None) == Some(&ids[1]));
        Ok((is_user || real.find_customer(Some(side)) == Some(&ids[1])).then(|| ids.clone()))
    }

    fn pair_windows(&mut self, dialogues: &[Dialogue], partners: &[Partner]) -> Result<()> {
        let mut floor = [Vec::new(), Vec::new()];
        for (dialogue, partner) in dialogues.iter().zip(partners) {
            let Partner { index, dialogue: real, shared_speakers } = partner;
            let mut human = self.create_full_window(real, true, *index)?;
            let mut simulated = self.create_full_window(dialogue, false, *index)?;
            simulated.aliases = shared_speakers.iter().filter(|[a, b]| a != b).cloned().collect();
            if let Some(ids) = self.find_scored_speaker(dialogue, partner)? {
                [simulated.speaker, human.speaker] = ids.map(Some);
            }
            let count = count_held_out_turns(simulated.turns.len(), human.turns.len());
            let start = stats::create_rng(self.seed, &real.id)
                .random_range(count..=human.turns.len() - count);
            floor[0].push(Window { turns: 0..count, ..human.clone() });
            floor[1].push(Window { turns: start..start + count, ..human.clone() });
            // Against another simulation of the same source, nothing was held out.
            if self.corpus.protocol != Protocol::Paper && real.source_dialogue.is_none() {
                match dialogue.parse_meta().scored {
                    Some(scored) => human.turns.end = human.turns.end.min(scored.turns),
                    None => (human.turns, simulated.turns) = (0..count, 0..count),
                }
            }
            self.human.push(human);
            self.simulated.push(simulated);
        }
        self.floor = Some(floor);
        Ok(())
    }
}

/// Without their turns. Those that an interrupted run has yet to finish are left out, with a note.
fn load_finished_dialogues(store: &Store, corpus: &str) -> Result<Vec<Dialogue>> {
    let ids = store.list_dialogue_ids(corpus)?;
    let all = ids.iter().map(|id| store.load_dialogue_without_turns(corpus, id));
    let mut dialogues = all.collect::<Result<Vec<_>>>()?;
    if let Some((_, false)) = store.get_state(CORPUS, corpus)? {
        dialogues.retain(|dialogue| dialogue.end_reason.is_some());
        let (unfinished, hint) = (ids.len() - dialogues.len(), "repeat the call that makes it");
        if dialogues.is_empty() {
            bail!("'{corpus}' has no finished dialogue; {hint}");
        } else if unfinished > 0 {
            let all = ids.len();
            note(format!(
                "Left out {unfinished} of the {all} dialogues of '{corpus}' as unfinished; {hint}."
            ));
        }
    }
    Ok(dialogues)
}

/// An even sample of whole windows, with about `turns` turns at most.
pub fn sample_windows(windows: &[Window], turns: usize) -> Vec<&Window> {
    let total: usize = windows.iter().map(|window| window.turns.len()).sum();
    windows.iter().step_by(total.div_ceil(turns).max(1)).collect()
}
