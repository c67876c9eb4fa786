//! A corpus while it is being read.

use std::fmt::Display;
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use rayon::prelude::*;
use serde_json::{Map, Value};

use super::meta::build_meta;
use super::survey::SurveyAnswers;
use crate::error::{Result, bail};
use crate::import::Omissions;
use crate::import::spelling::{find_similar_names, normalize_id};
use crate::import::table::{Row, parse_number};
use crate::import::time::round_to_microseconds;
use crate::store::corpus::{Dialogue, Participant, Turn, TurnTimes, fingerprint_dialogues};
use crate::store::imports::{Extras, PackedTurn};
use crate::store::job::compute_fingerprint;
use crate::text::normalize_nfc;

/// Dialogues in the order of their first turns. Everyone who speaks is a participant.
#[derive(Default)]
pub struct CorpusBuilder {
    /// Without their turns, which are in `turns` at the same index.
    pub dialogues: Vec<Dialogue>,
    pub turns: Vec<Vec<PackedTurn>>,
    /// The text of the table that the turns point into.
    pub cells: Rc<String>,
    pub omissions: Omissions,
    /// Whether the format is known to hold what a model wrote.
    pub is_simulated: bool,
    /// These three are by [`normalize_id`].
    dialogue_indices: HashMap<String, usize>,
    /// Each speaker as the file first wrote them.
    spellings: HashMap<String, String>,
    /// For each dialogue, where each speaker is among its participants.
    speaker_indices: Vec<HashMap<String, usize>>,
}

/// A turn as a file gives it.
#[derive(Default)]
pub struct TurnInput<'a> {
    pub speaker: &'a str,
    pub role: Option<&'a str>,
    pub text: &'a str,
    pub meta: Map<String, Value>,
    pub times: TurnTimes,
}

impl CorpusBuilder {
    pub fn find_dialogue_index(&self, id: &str) -> Option<usize> {
        self.dialogue_indices.get(&*normalize_id(id)).copied()
    }

    pub fn get_dialogue_mut(&mut self, id: &str) -> Option<&mut Dialogue> {
        self.find_dialogue_index(id).map(|index| &mut self.dialogues[index])
    }

    pub fn find_speaker_index(&self, dialogue: usize, speaker: &str) -> Option<usize> {
        self.speaker_indices[dialogue].get(&*normalize_id(speaker)).copied()
    }

    /// Returns the index of the turn's dialogue, unless the turn is skipped for having no text.
    pub fn add_turn(&mut self, id: &str, turn: TurnInput, location: impl Display) -> Option<usize> {
        if turn.text.trim().is_empty() {
            self.omissions.add_omission("turns with no text", location);
            return None;
        }
        Some(self.add_input(id, turn, None))
    }

    /// Adds a turn whose text is a cell that is not blank, without copying it. All such turns must
    /// come from one table.
    pub fn add_cell(&mut self, id: &str, turn: TurnInput, row: Row, column: usize) -> usize {
        let (cells, cell) = row.get_cell_range(column);
        self.cells.clone_from(cells);
        self.add_input(id, turn, Some(cell))
    }

    fn add_input(&mut self, id: &str, turn: TurnInput, cell: Option<Range<u32>>) -> usize {
        let TurnInput { speaker, role, text, meta: fields, times } = turn;
        let is_latest = self.dialogues.last().is_some_and(|latest| latest.id == id);
        let known =
            if is_latest { Some(self.dialogues.len() - 1) } else { self.find_dialogue_index(id) };
        let index = known.unwrap_or_else(|| {
            self.dialogue_indices.insert(normalize_id(id).into(), self.dialogues.len());
            self.dialogues.push(Dialogue { id: normalize_nfc(id).into(), ..Dialogue::default() });
            self.turns.last_mut().map(Vec::shrink_to_fit);
            self.turns.push(Vec::new());
            self.speaker_indices.push(HashMap::default());
            self.dialogues.len() - 1
        });
        let speaker_index = self.find_speaker_index(index, speaker).unwrap_or_else(|| {
            let (people, key) =
                (&mut self.dialogues[index].participants, normalize_id(speaker).into_owned());
            self.speaker_indices[index].insert(key.clone(), people.len());
            let speaker =
                self.spellings.entry(key).or_insert_with(|| normalize_nfc(speaker).into());
            people.push(Participant { speaker: speaker.clone(), ..Participant::default() });
            people.len() - 1
        });
        let extras = Extras {
            role: role.map(Box::from),
            text: cell.is_none().then(|| text.into()),
            meta: build_meta(fields).map(|meta| meta.to_string().into()),
            times,
        };
        let extras = (extras != Extras::default()).then(|| extras.into());
        self.turns[index].push(PackedTurn {
            speaker_index: speaker_index as u32,
            cell: cell.unwrap_or(0..0),
            extras,
        });
        index
    }

    /// Adds the dialogues of `other`, which were read from the file `source`.
    pub fn append_corpus(&mut self, other: Self, source: impl Display) -> Result<()> {
        for (mut dialogue, mut turns) in other.dialogues.into_iter().zip(other.turns) {
            if self
                .dialogue_indices
                .insert(normalize_id(&dialogue.id).into(), self.dialogues.len())
                .is_some()
            {
                bail!(
                    "{source}: an earlier file also has the dialogue '{}'; if they are one transcript in two formats, import a path such as 'directory/*.vtt'",
                    dialogue.id
                );
            }
            for turn in &mut turns {
                let text = turn.unpack_cells(&other.cells)[1].map(Box::from);
                (turn.extras.get_or_insert_default().text, turn.cell) = (text, 0..0);
            }
            let mut speaker_indices = HashMap::default();
            for (index, Participant { speaker, .. }) in dialogue.participants.iter_mut().enumerate()
            {
                let key = normalize_id(speaker).into_owned();
                *speaker =
                    self.spellings.entry(key.clone()).or_insert_with(|| speaker.clone()).clone();
                speaker_indices.insert(key, index);
            }
            self.speaker_indices.push(speaker_indices);
            self.dialogues.push(dialogue);
            self.turns.push(turns);
        }
        self.omissions.append(other.omissions);
        self.is_simulated |= other.is_simulated;
        Ok(())
    }

    /// Turns Unix times into seconds from the earliest turn of each dialogue.
    pub fn make_times_relative(&mut self) {
        for turns in &mut self.turns {
            let starts = turns.iter().filter_map(|turn| turn.get_times().start_seconds);
            let Some(origin) = starts.min_by(f64::total_cmp) else { continue };
            for Extras { times, .. } in
                turns.iter_mut().filter_map(|turn| turn.extras.as_deref_mut())
            {
                for seconds in
                    [&mut times.start_seconds, &mut times.end_seconds].into_iter().flatten()
                {
                    *seconds = round_to_microseconds(*seconds - origin);
                }
            }
        }
    }

    /// Joins each run of turns by one speaker, which keeps the role and the meta of its first. A tool
    /// call ends a run.
    pub fn merge_consecutive_turns(&mut self) {
        for (dialogue, turns) in self.dialogues.iter_mut().zip(&mut self.turns) {
            let (mut merged, mut calls) =
                (Vec::<(PackedTurn, String)>::new(), dialogue.tool_calls.iter_mut().peekable());
            for (position, turn) in (1..).zip(turns.drain(..)) {
                let mut follows_call = false;
                while let Some(call) = calls.next_if(|call| call.position == position) {
                    (call.position, follows_call) = (merged.len() + 1, true);
                }
                let text = turn.unpack_cells(&self.cells)[1].unwrap_or_default().to_owned();
                match merged
                    .last_mut()
                    .filter(|(last, _)| last.speaker_index == turn.speaker_index && !follows_call)
                {
                    Some((last, joined)) => {
                        joined.extend([" ", &text]);
                        last.extras.get_or_insert_default().times.end_seconds =
                            turn.get_times().end_seconds;
                    }
                    None => merged.push((turn, text)),
                }
            }
            calls.for_each(|call| call.position = merged.len() + 1);
            turns.extend(merged.into_iter().map(|(mut turn, text)| {
                turn.extras.get_or_insert_default().text = Some(text.into());
                turn
            }));
        }
    }

    /// Fails if a spreadsheet has saved a long id as `1.23457E+17`, which several ids can become.
    pub fn check_rounded_ids(&self) -> Result<()> {
        let is_rounded = |id: &&String| {
            id.split_once("E+").is_some_and(|(mantissa, exponent)| {
                parse_number(mantissa).is_some() && exponent.parse::<u8>().is_ok()
            })
        };
        match self
            .dialogues
            .iter()
            .map(|dialogue| &dialogue.id)
            .chain(self.spellings.values())
            .filter(is_rounded)
            .min()
        {
            Some(id) => bail!(
                "the id '{id}' was rounded by a spreadsheet, so different ids may have merged; export its column as text"
            ),
            None => Ok(()),
        }
    }

    /// Adds to what is known of someone in a dialogue, if they speak in it.
    pub fn describe_participant(
        &mut self,
        id: &str,
        speaker: &str,
        answers: SurveyAnswers,
        location: impl Display,
    ) {
        if let Some((index, speaker_index)) = self
            .find_dialogue_index(id)
            .and_then(|index| Some((index, self.find_speaker_index(index, speaker)?)))
        {
            answers.apply_to_participant(
                &mut self.dialogues[index].participants[speaker_index],
                &mut self.omissions,
                location,
            );
        }
    }

    /// The speakers, if several dialogues all have the same ones, as labels such as `A` would.
    pub fn find_constant_speakers(&self) -> Option<Vec<&str>> {
        let [first, _, _, ..] = &self.dialogues[..] else { return None };
        let speakers: Vec<_> = first.participants.iter().map(|person| &*person.speaker).collect();
        let has_same_speakers = |speaker_indices: &HashMap<String, _>| {
            speaker_indices.len() == speakers.len()
                && speakers
                    .iter()
                    .all(|&speaker| speaker_indices.contains_key(&*normalize_id(speaker)))
        };
        self.speaker_indices.iter().all(has_same_speakers).then_some(speakers)
    }

    /// Two ids, of dialogues or of speakers, that differ only as `Ann` and `ann.` do.
    pub fn find_similar_ids(&self) -> Option<[&str; 2]> {
        let people = self.dialogues.iter().flat_map(|dialogue| &dialogue.participants);
        let mut seen = foldhash::HashSet::default();
        find_similar_names(people.map(|person| &*person.speaker).filter(|&id| seen.insert(id)))
            .or_else(|| find_similar_names(self.dialogues.iter().map(|dialogue| &*dialogue.id)))
    }

    /// Makes each speaker id that `is_label` unique to its dialogue. No turn can be added afterwards.
    pub fn make_speakers_local(&mut self, is_label: impl Fn(&str) -> bool) {
        for Dialogue { id, participants, .. } in &mut self.dialogues {
            for person in participants.iter_mut().filter(|person| is_label(&person.speaker)) {
                person.speaker = build_local_speaker_id(id, &person.speaker);
            }
        }
    }

    /// The dialogues with their turns, for a small corpus that is used without being stored.
    pub fn into_dialogues(mut self) -> Vec<Dialogue> {
        for (dialogue, turns) in self.dialogues.iter_mut().zip(&self.turns) {
            let unpack = |turn: &PackedTurn| {
                let [role, text, _] =
                    turn.unpack_cells(&self.cells).map(|part| part.map(String::from));
                let speaker = dialogue.participants[turn.speaker_index as usize].speaker.clone();
                Turn { speaker, role, text: text.unwrap_or_default(), meta: None }
            };
            dialogue.turns = turns.iter().map(unpack).collect();
        }
        self.dialogues
    }

    pub fn compute_fingerprint(&self) -> String {
        let cells = self.cells.as_str();
        let parts = self.dialogues.par_iter().zip(&self.turns).map(|(dialogue, turns)| {
            let header_fingerprint = fingerprint_dialogues(std::slice::from_ref(dialogue));
            let source = dialogue.source_dialogue.as_deref().unwrap_or_default();
            // The hash is faster on one run than on many. No text holds the byte between them.
            let mut content = Vec::new();
            for turn in turns {
                content.extend(turn.speaker_index.to_le_bytes());
                for part in turn.unpack_cells(cells) {
                    content.extend_from_slice(part.unwrap_or_default().as_bytes());
                    content.push(0xff);
                }
                let TurnTimes { start_seconds, end_seconds } = turn.get_times();
                for seconds in [start_seconds, end_seconds].into_iter().flatten() {
                    content.extend(seconds.to_le_bytes());
                }
            }
            compute_fingerprint([header_fingerprint.as_bytes(), source.as_bytes(), &content])
        });
        compute_fingerprint(parts.collect::<Vec<_>>())
    }
}

/// An id for someone whom the source labels only within a dialogue, as `A` or `user`. One id is
/// one person in the whole corpus.
pub fn build_local_speaker_id(dialogue: &str, label: &str) -> String {
    format!("{dialogue}_{label}")
}
