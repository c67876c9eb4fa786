//! Sorting sentences into dimensions, and by the kind of group that they name.

use std::sync::LazyLock;

use rayon::prelude::*;

use super::Cues;
use super::demographics::complete_profile;
use super::grammar::GrammaticalPerson;
use crate::import::personas::Draft;
use crate::store::personas::{Dimension, Persona, Sentence};

pub(super) static DIMENSIONS: LazyLock<Cues> =
    LazyLock::new(|| Cues::new(include_str!("../../assets/personas/dimension_cues.tsv")));
pub(super) static KINDS: LazyLock<Cues> =
    LazyLock::new(|| Cues::new(include_str!("../../assets/personas/identity_terms.tsv")));

pub(super) fn classify_dimension(text: &str, person: GrammaticalPerson) -> Dimension {
    DIMENSIONS
        .find_label(&person.normalize_text(text))
        .and_then(Dimension::from_name)
        .unwrap_or(Dimension::Personality)
}

/// Such as `religion`.
pub(super) fn find_group_kind(text: &str) -> Option<&'static str> {
    KINDS.find_label(&GrammaticalPerson::First.normalize_text(text))
}

/// Gives each sentence a dimension, and each persona the age and the gender that it states.
pub fn classify_sentences(drafts: Vec<Draft>) -> Vec<Persona> {
    let sorted = drafts.into_par_iter().map(|Draft { mut persona, sentences }| {
        let person = GrammaticalPerson::from_sentences(sentences.iter().map(|(_, text)| &**text));
        for (dimension, text) in sentences {
            let dimension = dimension.unwrap_or_else(|| classify_dimension(&text, person));
            persona.sentences.push(Sentence::new(dimension, text, "imported"));
        }
        complete_profile(&mut persona);
        persona
    });
    sorted.collect()
}
