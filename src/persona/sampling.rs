//! Balanced sampling: a sample whose counts are as near to the expected ones as whole numbers allow.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};

use super::contradiction::Statement;
use super::distribution::{Distribution, Draw, Probabilities, get_drawn_ages, parse_age_band};
use super::grammar::{Gender, GrammaticalPerson};
use super::wording::SentenceBuilder;
use crate::stats::create_rng;
use crate::store::personas::{Dimension, Persona};

/// How many roundings of a group are tried for the one that best repays earlier groups' errors.
const ROUNDINGS: usize = 8;
const MAX_REDRAWS: usize = 30;

/// One drawn person: attributes by name, with the age as a number of years.
pub type Profile = BTreeMap<String, String>;

/// The persona with these attributes. A dimension's phrase is not an attribute.
pub(super) fn apply_profile(mut persona: Persona, profile: &Profile) -> Persona {
    for (name, value) in profile {
        match name.as_str() {
            "age" => persona.age = value.parse().ok(),
            "gender" => {
                persona.gender =
                    Some(Gender::from_name(value).get_name().unwrap_or(value).to_owned())
            }
            "country" => persona.country = Some(value.clone()),
            _ if Dimension::from_name(name).is_some() => {}
            _ => drop(persona.attributes.insert(name.clone(), value.as_str().into())),
        }
    }
    persona
}

impl Distribution {
    /// Draws each dimension's phrase in `profile` again while it contradicts `persona`, or is a
    /// stereotype of it. A phrase for which no draw fits is removed.
    pub(super) fn redraw_conflicting_phrases(
        &self,
        profile: &mut Profile,
        persona: &Persona,
        person: GrammaticalPerson,
        rng: &mut impl Rng,
    ) {
        let mut statements = Statement::list_from_profile(persona);
        statements.extend(persona.sentences.iter().map(|it| Statement::from_sentence(it, person)));
        for attribute in
            self.attributes.iter().filter(|it| Dimension::from_name(&it.name).is_some())
        {
            let Some(drawn) = profile.remove(&attribute.name) else { continue };
            let redraw = || {
                let attributes = self.attributes.iter();
                let draw = attributes.map(|it| it.find_index(profile.get(&it.name)?)).collect();
                let &(index, _) =
                    attribute.find_probabilities(&draw)?.choose_weighted(rng, |it| it.1).ok()?;
                Some(attribute.values[index].clone())
            };
            let mut phrases =
                [drawn].into_iter().chain(std::iter::from_fn(redraw).take(MAX_REDRAWS));
            let fitting = phrases.find_map(|phrase| {
                let (_, text) = SentenceBuilder { persona, person }
                    .describe_attribute(&attribute.name, &phrase);
                let statement = Statement::new(&text, person, true);
                statement.find_conflict(&statements).is_none().then_some((phrase, statement))
            });
            if let Some((phrase, statement)) = fitting {
                profile.insert(attribute.name.clone(), phrase);
                statements.push(statement);
            }
        }
    }

    pub(super) fn sample_profiles(&self, count: usize, seed: u64) -> Vec<Profile> {
        let mut draws: Vec<Draw> = vec![vec![None; self.attributes.len()]; count];
        let mut profiles = vec![Profile::new(); count];
        for (index, attribute) in self.attributes.iter().enumerate() {
            let rng = &mut create_rng(seed, &format!("sample {}", attribute.name));
            let mut groups: Vec<(&Probabilities, Vec<usize>)> = Vec::new();
            let mut group_indices = HashMap::default();
            for (person_index, draw) in draws.iter().enumerate() {
                let Some(probabilities) = attribute.find_probabilities(draw) else { continue };
                let group_index =
                    *group_indices.entry(std::ptr::from_ref(probabilities)).or_insert_with(|| {
                        groups.push((probabilities, Vec::new()));
                        groups.len() - 1
                    });
                groups[group_index].1.push(person_index);
            }
            let mut residuals = vec![0.0; attribute.values.len()];
            let mut indices_by_value = vec![Vec::new(); attribute.values.len()];
            for (probabilities, people) in groups {
                let values = apportion_counts(probabilities, people.len(), &mut residuals, rng);
                people
                    .into_iter()
                    .zip(values)
                    .for_each(|(person_index, value)| indices_by_value[value].push(person_index));
            }
            for (value, people) in indices_by_value.into_iter().enumerate() {
                let text = &attribute.values[value];
                let texts = match parse_age_band(text).filter(|_| attribute.name == "age") {
                    Some(band) => sample_ages(get_drawn_ages(band).collect(), people.len(), rng),
                    None => vec![text.clone(); people.len()],
                };
                for (person_index, text) in people.into_iter().zip(texts) {
                    draws[person_index][index] = Some(value);
                    profiles[person_index].insert(attribute.name.clone(), text);
                }
            }
        }
        profiles
    }
}

/// `count` ages, each about equally often.
fn sample_ages(ages: Vec<u32>, count: usize, rng: &mut impl Rng) -> Vec<String> {
    let even = (0..ages.len()).map(|index| (index, 1.0 / ages.len() as f64)).collect();
    let drawn = apportion_counts(&even, count, &mut vec![0.0; ages.len()], rng);
    drawn.into_iter().map(|index| ages[index].to_string()).collect()
}

/// `count` values in random order, each within one of its expected count. Systematic sampling gives
/// even a rare value its true chance. `residuals` carries the rounding errors from group to group, so
/// that many small groups are balanced as a whole too.
fn apportion_counts(
    probabilities: &Probabilities,
    count: usize,
    residuals: &mut [f64],
    rng: &mut impl Rng,
) -> Vec<usize> {
    let mut probabilities = probabilities.clone();
    let roundings = (0..ROUNDINGS).map(|_| {
        probabilities.shuffle(rng);
        let (mut values, mut cumulative_count) = (Vec::with_capacity(count), rng.random::<f64>());
        for &(value, probability) in &probabilities {
            cumulative_count += probability * count as f64;
            values.resize((cumulative_count as usize).min(count), value);
        }
        values.resize(count, probabilities[0].0);
        (values.iter().map(|&value| residuals[value]).sum::<f64>(), values)
    });
    let (_, mut values) = roundings.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
    probabilities
        .iter()
        .for_each(|&(value, probability)| residuals[value] += probability * count as f64);
    values.iter().for_each(|&value| residuals[value] -= 1.0);
    values.shuffle(rng);
    values
}
