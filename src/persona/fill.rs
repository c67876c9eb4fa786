//! Phase 4: filling each empty dimension from the most similar persona that has it.

use ndarray::Array2;
use rayon::prelude::*;

use super::Similarity;
use super::contradiction::{Contradiction, find_contradictions};
use super::demographics::{DemographicConstraints, detect_grammatical_person};
use super::donors::{Dimensions, Donors};
use super::identity::states_identity;
use super::nli::NliModel;
use crate::error::Result;
use crate::model::Encoder;
use crate::store::personas::{Dimension, Edit, Gap, Outcome, Persona, Sentence};
use crate::text::bm25::{BagOfWords, Index};
use crate::{interrupt, progress};

const EMBEDDING_BATCH: usize = 256;
/// A BM25 score of this share of a persona's own, about one whole sentence, is a full match.
/// Without it, a near-copy of the persona would set a bar that no other donor can reach.
const FULL_MATCH: f64 = 0.25;
/// Attributes, each with the dimensions that do not pass between personas who differ in it.
const PROFILE: [(&str, &[Dimension]); 4] = [
    ("country", &[Dimension::LivingEnvironment, Dimension::CulturalBackground]),
    ("area", &[Dimension::LivingEnvironment]),
    ("religion", &[Dimension::CulturalBackground]),
    ("race", &[Dimension::CulturalBackground, Dimension::ExternalFeatures]),
];

/// A row for each persona.
pub fn embed_personas(encoder: &Encoder, personas: &[Persona]) -> Result<Array2<f32>> {
    let bar = progress::create_bar("Embedding", personas.len());
    let mut elements = Vec::new();
    for batch in personas.chunks(EMBEDDING_BATCH) {
        interrupt::check()?;
        let texts: Vec<_> = batch.iter().map(Persona::join_sentences).collect();
        let texts: Vec<_> = texts.iter().map(String::as_str).collect();
        elements.extend(encoder.embed_texts(&texts)?.into_iter().flatten());
        bar.inc(batch.len() as u64);
    }
    let shape = (personas.len(), elements.len() / personas.len().max(1));
    Ok(Array2::from_shape_vec(shape, elements).expect("an encoder's vectors have one length"))
}

/// What a persona is, and what it can give to others.
struct DonorInfo {
    constraints: DemographicConstraints,
    /// For each sentence, whether it may be given.
    is_transferable: Vec<bool>,
    /// For each dimension, what those sentences imply; `None` if there are none.
    offers: [Option<DemographicConstraints>; 8],
    /// The values of [`PROFILE`].
    profile: [Option<String>; 4],
}

impl DonorInfo {
    fn new(persona: &Persona) -> Self {
        let person = detect_grammatical_person(&persona.sentences);
        let mut info = Self {
            constraints: DemographicConstraints::from_profile(
                persona.age,
                persona.gender.as_deref(),
            ),
            is_transferable: Vec::new(),
            offers: [None; 8],
            profile: PROFILE.map(|(name, _)| persona.get_attribute(name)),
        };
        for sentence in &persona.sentences {
            let constraints = DemographicConstraints::from_text(&sentence.text, person);
            let is_transferable = !states_identity(sentence, person, constraints);
            info.constraints = info.constraints.intersect(constraints);
            info.is_transferable.push(is_transferable);
            if is_transferable {
                let offer = &mut info.offers[sentence.dimension as usize];
                *offer = Some(offer.map_or(constraints, |earlier| earlier.intersect(constraints)));
            }
        }
        info
    }

    /// A sentence that implies a gender goes only to someone who is known to have it.
    fn accepts(&self, donor: &Self, dimension: Dimension) -> bool {
        let fits = |offer: DemographicConstraints| {
            self.constraints.agrees_on_age(offer)
                && offer.gender.is_none_or(|gender| self.constraints.gender == Some(gender))
        };
        let conflicts = |index: usize| {
            let (own, other) = (&self.profile[index], &donor.profile[index]);
            PROFILE[index].1.contains(&dimension)
                && own.is_some()
                && other.is_some()
                && own != other
        };
        donor.offers[dimension as usize].is_some_and(fits) && !(0..PROFILE.len()).any(conflicts)
    }
}

fn to_bit_set(dimensions: impl Iterator<Item = Dimension>) -> Dimensions {
    dimensions.fold(0, |set, dimension| set | 1 << dimension as u8)
}

pub struct Filled {
    pub persona: Persona,
    pub gaps: Vec<Gap>,
    /// The donors' sentences that were left out.
    pub edits: Vec<Edit>,
}

pub struct GapFiller<'a> {
    personas: &'a [Persona],
    info: Vec<DonorInfo>,
}

impl<'a> GapFiller<'a> {
    pub fn new(personas: &'a [Persona]) -> Self {
        Self { personas, info: personas.par_iter().map(DonorInfo::new).collect() }
    }

    /// Each persona with those of its donors' sentences that do not contradict it.
    pub fn fill_gaps(&self, gaps: Vec<Vec<Gap>>, model: Option<&NliModel>) -> Result<Vec<Filled>> {
        let sources = self.personas.iter().zip(&gaps);
        let personas: Vec<_> =
            sources.map(|(it, gaps)| self.add_donor_sentences(it, gaps)).collect();
        let own_counts = self.personas.iter().map(|persona| persona.sentences.len());
        let checked: Vec<_> = personas.iter().zip(own_counts).collect();
        let contradictions = find_contradictions(&checked, model)?;
        let filled = personas.into_iter().zip(gaps).zip(contradictions);
        let filled = filled.map(|((mut persona, mut gaps), contradictions)| {
            let mut edits = Vec::new();
            for Contradiction { sentence_index, other_text, kind } in contradictions {
                let original = persona.sentences.remove(sentence_index - edits.len()).text;
                edits.push(Edit { original, text: None, reason: format!("{kind}: {other_text}") });
            }
            for gap in gaps.iter_mut().filter(|gap| gap.outcome == Outcome::Filled) {
                if persona.iterate_sentences(gap.dimension).next().is_none() {
                    gap.outcome = Outcome::Contradiction;
                }
            }
            Filled { persona, gaps, edits }
        });
        Ok(filled.collect())
    }

    /// For each persona, the donor for each of its empty dimensions.
    pub fn find_gaps(
        &self,
        vectors: Array2<f32>,
        similarity: Similarity,
        theta: f64,
    ) -> Result<Vec<Vec<Gap>>> {
        let donors = self.find_donors(vectors, similarity)?;
        let texts: Vec<_> = self.personas.par_iter().map(Persona::join_sentences).collect();
        let bm25_index = Index::new(&texts);
        let bags: Vec<_> = texts.into_par_iter().map(|text| BagOfWords::new(&text)).collect();
        let find_persona_gaps = |(index, donors): (usize, &Donors)| {
            interrupt::check()?;
            let score = |other: usize| bm25_index.score_document(&bags[index], &bags[other]);
            let best = std::cell::LazyCell::new(|| {
                let full_score = FULL_MATCH * score(index);
                if donors.iter().flatten().any(|&(donor, _)| score(donor) >= full_score) {
                    return Some(full_score);
                }
                let best_other = bm25_index
                    .search_top_k(&bags[index], 2)
                    .into_iter()
                    .find(|&(other, _)| other != index);
                best_other.map(|(other, _)| score(other).min(full_score))
            });
            let share = |donor| best.map_or(0.0, |best| (score(donor) / best).min(1.0));
            Ok(self.list_gaps(index, donors, share, theta))
        };
        donors.par_iter().enumerate().map(find_persona_gaps).collect()
    }

    fn find_donors(&self, vectors: Array2<f32>, similarity: Similarity) -> Result<Vec<Donors>> {
        let is_offered =
            |index: Dimension| self.info.iter().any(|f| f.offers[index as usize].is_some());
        // To look for what nobody gives would try every pair.
        let unavailable =
            to_bit_set(Dimension::ALL.into_iter().filter(|&index| !is_offered(index)));
        let has = |persona: &Persona| to_bit_set(persona.sentences.iter().map(|s| s.dimension));
        let has: Vec<_> = self.personas.iter().map(|persona| has(persona) | unavailable).collect();
        similarity.find_donors(&vectors, &has, |index, donor, dimension| {
            self.info[index].accepts(&self.info[donor], Dimension::ALL[dimension])
        })
    }

    fn list_gaps(
        &self,
        index: usize,
        donors: &Donors,
        share: impl Fn(usize) -> f64,
        theta: f64,
    ) -> Vec<Gap> {
        let is_empty =
            |&part: &Dimension| self.personas[index].iterate_sentences(part).next().is_none();
        let gaps = Dimension::ALL.into_iter().filter(is_empty).map(|dimension| {
            let donor = donors[dimension as usize]
                .map(|(donor, similarity)| (donor, f64::from(similarity), share(donor)));
            let outcome = match donor {
                None => Outcome::NoDonor,
                Some((.., bm25)) if bm25 < theta => Outcome::BelowTheta,
                Some(_) => Outcome::Filled,
            };
            Gap { dimension, donor, outcome }
        });
        gaps.collect()
    }

    fn add_donor_sentences(&self, persona: &Persona, gaps: &[Gap]) -> Persona {
        let mut filled = persona.clone();
        for gap in gaps {
            let (Outcome::Filled, Some((index, ..))) = (gap.outcome, gap.donor) else { continue };
            let donor = &self.personas[index];
            for (sentence, &is_transferable) in
                donor.sentences.iter().zip(&self.info[index].is_transferable)
            {
                if is_transferable && sentence.dimension == gap.dimension {
                    let given = Sentence::new(gap.dimension, &sentence.text, "filled");
                    filled.sentences.push(Sentence { donor: Some(donor.id.clone()), ..given });
                }
            }
        }
        filled
    }
}
