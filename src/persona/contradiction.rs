//! The contradiction check that generation, filling, resampling and audits share.
//!
//! Two sentences contradict each other if their [`Facts`] conflict, which needs no model. An
//! [`NliModel`] also finds contradictions that no pattern describes.

use std::sync::LazyLock;

use rayon::prelude::*;
use regex::Regex;

use super::compile_word_pattern;
use super::demographics::detect_grammatical_person;
use super::facts::Facts;
use super::grammar::GrammaticalPerson;
use super::nli::NliModel;
use super::wording::SentenceBuilder;
use crate::error::Result;
use crate::store::personas::{Persona, Sentence};
use crate::text::parse_asset_rows;

/// The patterns of a group and of a trait.
static STEREOTYPES: LazyLock<Vec<[Regex; 2]>> = LazyLock::new(|| {
    let rows = parse_asset_rows(include_str!("../../assets/personas/stereotyped_pairs.tsv"));
    rows.map(|patterns: [&str; 2]| patterns.map(compile_word_pattern)).collect()
});

/// A sentence of a persona, or one that states part of its profile.
pub struct Statement {
    pub text: String,
    pub normalized: String,
    pub facts: Facts,
    /// The groups of which it would be a stereotype. Empty unless colloq assigned the sentence.
    stereotyped_groups: Vec<&'static Regex>,
}

pub struct Contradiction {
    pub sentence_index: usize,
    /// The earlier sentence, or a statement of the profile.
    pub other_text: String,
    /// An attribute such as `diet`, or `stereotype`, or `other` from a model.
    pub kind: &'static str,
}

impl Statement {
    pub fn new(text: &str, person: GrammaticalPerson, is_assigned: bool) -> Self {
        let normalized = person.normalize_text(text);
        let stereotypes = STEREOTYPES
            .iter()
            .filter(|[_, behavior]| is_assigned && behavior.is_match(&normalized));
        let stereotyped_groups = stereotypes.map(|[group, _]| group).collect();
        let facts = Facts::from_text(text, &normalized, person);
        Self { text: text.to_owned(), normalized, facts, stereotyped_groups }
    }

    pub fn from_sentence(sentence: &Sentence, person: GrammaticalPerson) -> Self {
        Self::new(&sentence.text, person, matches!(&*sentence.origin, "filled" | "resampled"))
    }

    pub fn list_from_profile(persona: &Persona) -> Vec<Self> {
        let sentences =
            SentenceBuilder { persona, person: GrammaticalPerson::First }.describe_profile();
        sentences.iter().map(|(_, text)| Self::new(text, GrammaticalPerson::First, false)).collect()
    }

    /// The first of `others` that rules this statement out, and the kind of contradiction.
    pub fn find_conflict<'a>(
        &self,
        others: impl IntoIterator<Item = &'a Self>,
    ) -> Option<(&'a Self, &'static str)> {
        let is_stereotype_of = |a: &Self, b: &Self| {
            a.stereotyped_groups.iter().any(|group| group.is_match(&b.normalized))
        };
        others.into_iter().find_map(|other| {
            let is_stereotype = is_stereotype_of(self, other) || is_stereotype_of(other, self);
            let kind = self.facts.find_conflict(&other.facts);
            Some((other, kind.or(is_stereotype.then_some("stereotype"))?))
        })
    }
}

/// The sentences from `start_index` on that conflict with an earlier one or with the profile.
pub fn find_conflicts(persona: &Persona, start_index: usize) -> Vec<Contradiction> {
    if start_index >= persona.sentences.len() {
        return Vec::new();
    }
    let (person, profile) =
        (detect_grammatical_person(&persona.sentences), Statement::list_from_profile(persona));
    let statements: Vec<_> =
        persona.sentences.iter().map(|it| Statement::from_sentence(it, person)).collect();
    let conflicts = (start_index..statements.len()).filter_map(|sentence_index| {
        let others = statements[..sentence_index].iter().chain(&profile);
        let (other, kind) = statements[sentence_index].find_conflict(others)?;
        Some(Contradiction { sentence_index, other_text: other.text.clone(), kind })
    });
    conflicts.collect()
}

/// [`find_conflicts`] for each persona and start index, and what `model` finds besides. A sentence
/// has at most one contradiction, and they are in the order of the sentences.
pub fn find_contradictions(
    personas: &[(&Persona, usize)],
    model: Option<&NliModel>,
) -> Result<Vec<Vec<Contradiction>>> {
    let mut contradictions: Vec<_> =
        personas.par_iter().map(|&(persona, start)| find_conflicts(persona, start)).collect();
    let Some(model) = model else { return Ok(contradictions) };
    let (mut locations, mut pairs) = (Vec::new(), Vec::new());
    for (persona_index, &(Persona { sentences, .. }, start_index)) in personas.iter().enumerate() {
        for (sentence_index, sentence) in sentences.iter().enumerate().skip(start_index) {
            for earlier in &sentences[..sentence_index] {
                locations.push((persona_index, sentence_index));
                pairs.push([&*earlier.text, &*sentence.text]);
            }
        }
    }
    for pair_index in model.find_contradictory_pairs(&pairs)? {
        let (persona_index, sentence_index) = locations[pair_index];
        let other_text = pairs[pair_index][0].to_owned();
        let contradiction = Contradiction { sentence_index, other_text, kind: "other" };
        contradictions[persona_index].push(contradiction);
    }
    for list in &mut contradictions {
        list.sort_by_key(|contradiction| contradiction.sentence_index);
        list.dedup_by_key(|contradiction| contradiction.sentence_index);
    }
    Ok(contradictions)
}
