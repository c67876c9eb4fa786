//! The Unbiased set: every dimension but experience, drawn again from a distribution.
//!
//! The sentences that a persona keeps decide which profile it is [assigned](super::assignment). If
//! that profile does not fit, a gender or a place is reworded. If no rewording helps, the profile
//! departs from the draw.

use rand::Rng;
use rayon::prelude::*;

use super::assignment::{AGE_MARGIN, MATCHED_ATTRIBUTES, assign_profiles};
use super::contradiction::Statement;
use super::demographics::{DemographicConstraints, detect_grammatical_person};
use super::distribution::Distribution;
use super::facts::Facts;
use super::grammar::{Gender, GrammaticalPerson, find_name};
use super::identity::{is_same_sex_attracted, states_undrawn_identity};
use super::partner::{find_partner_gender, swap_partner_gender};
use super::places::{find_country, find_location};
use super::sampling::{Profile, apply_profile};
use super::wording::{SentenceBuilder, get_attribute_dimension};
use crate::stats::create_rng;
use crate::store::personas::{Dimension, Edit, Persona, Sentence};

pub struct Resampled {
    pub persona: Persona,
    pub edits: Vec<Edit>,
    /// Whether its age, gender, religion or area is not the drawn one.
    pub is_departure: bool,
}

/// A persona with only what it keeps.
struct Source {
    persona: Persona,
    person: GrammaticalPerson,
    requirements: Facts,
}

pub fn resample(
    personas: &[Persona],
    distribution: &Distribution,
    kept_dimensions: &[Dimension],
    seed: u64,
) -> Vec<Resampled> {
    let is_drawn =
        |name: &str| get_attribute_dimension(name).is_none_or(|it| !kept_dimensions.contains(&it));
    let mut profiles = distribution.sample_profiles(personas.len(), seed);
    profiles.iter_mut().for_each(|profile| profile.retain(|name, _| is_drawn(name)));
    let names = distribution.list_attribute_names().into_iter().filter(|name| is_drawn(name));
    let redrawn_dimensions: Vec<_> = names.filter_map(get_attribute_dimension).collect();

    let sources: Vec<_> =
        personas.par_iter().map(|it| Source::new(it, &redrawn_dimensions)).collect();
    let requirements: Vec<_> = sources.iter().map(|source| source.requirements.clone()).collect();
    let describe_profile = |profile| {
        merge_facts(&Statement::list_from_profile(&apply_profile(Persona::default(), profile)))
    };
    let offers: Vec<_> = profiles.par_iter().map(describe_profile).collect();
    let assignment =
        assign_profiles(&requirements, &offers, &mut create_rng(seed, "match profiles"));

    let resampled = sources.into_par_iter().zip(assignment).map(|(source, index)| {
        let rng = &mut create_rng(seed, &format!("fit profile {index}"));
        let mut profile = profiles[index].clone();
        source.fit_profile(&mut profile, &offers[index], rng);
        let is_departure = profile != profiles[index];
        let (mut persona, edits) = source.reword_sentences(&profile);
        distribution.redraw_conflicting_phrases(&mut profile, &persona, source.person, rng);
        add_drawn_sentences(&mut persona, &profile, source.person);
        Resampled { persona, edits, is_departure }
    });
    resampled.collect()
}

fn merge_facts(statements: &[Statement]) -> Facts {
    statements
        .iter()
        .fold(Facts::NONE, |all, next| all.merge_attributes(&next.facts, &MATCHED_ATTRIBUTES))
}

impl Source {
    fn new(original: &Persona, redrawn_dimensions: &[Dimension]) -> Self {
        let (mut persona, person) =
            (original.clone(), detect_grammatical_person(&original.sentences));
        persona.attributes.retain(|name, _| {
            get_attribute_dimension(name)
                .is_none_or(|dimension| !redrawn_dimensions.contains(&dimension))
        });
        persona.sentences.retain(|Sentence { dimension, text, .. }| {
            !redrawn_dimensions.contains(dimension)
                || states_undrawn_identity(&person.normalize_text(text))
        });
        let statements: Vec<_> =
            persona.sentences.iter().map(|it| Statement::from_sentence(it, person)).collect();
        let mut requirements = merge_facts(&statements);
        let implied = infer_gender(original, &statements);
        requirements.demographics = requirements.demographics.intersect(implied);
        Self { persona, person, requirements }
    }

    /// Changes each drawn value that the kept sentences rule out, and that no rewording can fit.
    fn fit_profile(&self, profile: &mut Profile, offered: &Facts, rng: &mut impl Rng) {
        let (required, drawn) = (self.requirements.demographics, offered.demographics);
        let mut replace = |name: &str, value: &str| {
            profile.entry(name.into()).and_modify(|drawn_value| *drawn_value = value.into());
        };
        if !required.agrees_on_age(drawn) {
            let DemographicConstraints { min_age, max_age, .. } = required;
            let margin = rng.random_range(0..=AGE_MARGIN.min(max_age - min_age));
            let age = if drawn.min_age < min_age { min_age + margin } else { max_age - margin };
            replace("age", &age.to_string());
        }
        if required.gender_is_fixed && required.gender != drawn.gender {
            let stated = self.persona.gender.as_deref();
            let gender = required.gender.and_then(Gender::get_name).or(stated);
            replace("gender", gender.unwrap_or("nonbinary"));
        }
        for name in ["religion", "area"] {
            let values = self.requirements.get_values(name).unwrap_or_default();
            if !self.requirements.agrees_on(offered, name) {
                replace(name, values.split('|').next().unwrap_or(values));
            }
        }
    }

    /// The persona with `profile`, and with its kept sentences reworded to fit it.
    fn reword_sentences(&self, profile: &Profile) -> (Persona, Vec<Edit>) {
        let (mut persona, person) = (apply_profile(self.persona.clone(), profile), self.person);
        let old_gender = self.requirements.demographics.gender;
        let new_gender = profile.get("gender").map(|name| Gender::from_name(name));
        let gender_change = old_gender.zip(new_gender).filter(|(old, new)| old != new);
        let mut edits = Vec::new();
        for sentence in &mut persona.sentences {
            let (mut text, mut reasons) = (sentence.text.clone(), Vec::new());
            let mut apply = |text: &mut String, reworded: String, reason| {
                reasons.extend((*text != reworded).then_some(reason));
                *text = reworded;
            };
            if let Some((old, new)) = gender_change {
                let pronoun = if old == Gender::Male { "He" } else { "She" };
                let unnamed =
                    find_name(&text).map_or(text.clone(), |it| text.replacen(it, pronoun, 1));
                apply(&mut text, person.convert_gender(&unnamed, new), "gender");
                // Changing both partners keeps a couple mixed-sex or same-sex, as it was.
                if new == old.get_opposite() {
                    let swapped = swap_partner_gender(&text, person);
                    apply(&mut text, swapped, "partner");
                }
            }
            if let Some(country) = profile.get("country")
                && let Some(place) = find_location(&text, &person.normalize_text(&text))
                && find_country(country) != Some(place.country)
            {
                let moved = place.replace_locations(&text, country);
                apply(&mut text, moved, "place");
            }
            if !reasons.is_empty() {
                let original = std::mem::replace(&mut sentence.text, text.clone());
                sentence.origin = "reworded".into();
                edits.push(Edit { original, text: Some(text), reason: reasons.join(", ") });
            }
        }
        (persona, edits)
    }
}

/// The gender that a persona needs because of a name or a partner in its `kept` sentences, or because
/// it is one that no built-in table draws.
fn infer_gender(original: &Persona, kept: &[Statement]) -> DemographicConstraints {
    let stated = DemographicConstraints::from_persona(original).gender;
    if original.gender.as_deref().is_some_and(|it| states_undrawn_identity(&it.to_lowercase())) {
        return DemographicConstraints {
            gender: stated,
            gender_is_fixed: true,
            ..DemographicConstraints::NONE
        };
    }
    let partner =
        kept.iter().find_map(|it| Some((find_partner_gender(&it.normalized)?, &it.normalized)));
    let Some((partner_gender, normalized)) = partner else {
        let is_named = kept.iter().any(|statement| find_name(&statement.text).is_some());
        return DemographicConstraints {
            gender: stated.filter(|_| is_named),
            ..DemographicConstraints::NONE
        };
    };
    // A couple is same-sex only if the source says so.
    let is_same_sex = kept.iter().any(|statement| is_same_sex_attracted(&statement.normalized));
    let implied = if is_same_sex { partner_gender } else { partner_gender.get_opposite() };
    let gender_is_fixed = normalized.contains("pregnan");
    DemographicConstraints {
        gender: stated.or(Some(implied)),
        gender_is_fixed,
        ..DemographicConstraints::NONE
    }
}

fn add_drawn_sentences(persona: &mut Persona, profile: &Profile, person: GrammaticalPerson) {
    let mut sentences: Vec<Sentence> = Vec::new();
    for (name, value) in profile {
        let (dimension, text) = SentenceBuilder { persona, person }.describe_attribute(name, value);
        if sentences.iter().all(|known| known.text != text) {
            sentences.push(Sentence::new(dimension, text, "resampled"));
        }
    }
    persona.sentences.splice(..0, sentences);
    persona.sentences.sort_by_key(|sentence| sentence.dimension.get_reading_order());
}
