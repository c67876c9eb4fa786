//! A population: attributes, each with weights that may depend on other attributes.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use foldhash::HashMap;

use super::demographics::MAX_AGE;
use crate::error::{Result, bail, invalid};
use crate::store::distributions::Share;
use crate::store::personas::{Dimension, Persona};

/// An open band such as `85+` is drawn from this many years, and up to 85 at least.
const OPEN_BAND: u32 = 10;

/// For each attribute, the index of a value.
pub(super) type Draw = Vec<Option<usize>>;
/// Values by index, with probabilities that sum to 1.
pub(super) type Probabilities = Vec<(usize, f64)>;

pub struct Distribution {
    /// Each comes after those that it depends on.
    pub(super) attributes: Vec<Attribute>,
}

pub(super) struct Attribute {
    pub name: String,
    pub values: Vec<String>,
    /// Those with more conditions come first.
    tables: Vec<Conditional>,
}

/// The probabilities for each combination of values of some earlier attributes.
struct Conditional {
    parents: Vec<usize>,
    probabilities: HashMap<Vec<usize>, Probabilities>,
}

type Conditions = BTreeMap<String, String>;

fn parse_conditions(given: &str) -> Result<Conditions> {
    let parts = given.split(';').filter(|part| !part.trim().is_empty());
    let pairs = parts.map(|part| {
        let (name, value) = part.split_once('=').ok_or_else(|| {
            invalid!("given must be like 'country=India; gender=female', not '{given}'")
        })?;
        Ok((name.trim().to_lowercase(), value.trim().to_owned()))
    });
    pairs.collect()
}

/// The rows of a distribution that are about one of its countries, if it has that country.
pub fn filter_by_country(shares: &[Share], country: &str) -> Option<Vec<Share>> {
    let is_other = |name: &String| name.to_lowercase() != country.trim().to_lowercase();
    let is_elsewhere = |share: &Share| {
        (share.is_country() && is_other(&share.value))
            || parse_conditions(&share.given)
                .is_ok_and(|given| given.get("country").is_some_and(is_other))
    };
    let kept: Vec<_> = shares.iter().filter(|share| !is_elsewhere(share)).cloned().collect();
    kept.iter().any(Share::is_country).then_some(kept)
}

/// `34`, `18-24`, `18 to 24`, `65+`, `65 and over` or `under 25`.
pub(super) fn parse_age_band(value: &str) -> Option<RangeInclusive<u32>> {
    let value = value.to_lowercase();
    let digits = value.trim_end_matches(".0").split(|c: char| !c.is_ascii_digit());
    let numbers: Vec<u32> = digits.filter_map(|digits| digits.parse().ok()).collect();
    let has = |marks: &[&str]| marks.iter().any(|mark| value.contains(mark));
    let band = match numbers[..] {
        [high] if has(&["under", "<"]) => (if high > 18 { 18 } else { 0 })..=high.checked_sub(1)?,
        [low] if has(&["+", "over", "older", "above", "plus", ">"]) => low..=MAX_AGE,
        [decade] if value.ends_with("0s") => decade..=decade.saturating_add(9),
        [age] => age..=age,
        [low, high] => low..=high,
        _ => return None,
    };
    Some(band).filter(|band| !band.is_empty() && *band.end() <= MAX_AGE)
}

/// The ages of a band that are drawn.
pub(super) fn get_drawn_ages(band: RangeInclusive<u32>) -> RangeInclusive<u32> {
    let (low, high) = band.into_inner();
    low..=if high == MAX_AGE { (low + OPEN_BAND).clamp(85, MAX_AGE) } else { high }
}

impl Attribute {
    fn new(name: String, rows: &[(Conditions, &Share)], earlier: &[Attribute]) -> Result<Self> {
        let mut attribute = Self { name, values: Vec::new(), tables: Vec::new() };
        let mut known = HashMap::default();
        for (conditions, Share { value, weight, given, .. }) in rows {
            let (name, value) = (&attribute.name, value.trim());
            if name == "age" && parse_age_band(value).is_none() {
                bail!("an age must be like 34, 18-24 or 65+, not '{value}'");
            }
            let (mut parents, mut key) = (Vec::new(), Vec::new());
            for (index, parent) in earlier.iter().enumerate() {
                let Some(expected) = conditions.get(&parent.name) else { continue };
                parents.push(index);
                key.push(parent.find_value_index(expected).ok_or_else(|| {
                    invalid!(
                        "'{name}' is given '{given}', but '{}' is never '{expected}'",
                        parent.name
                    )
                })?);
            }
            let index = *known.entry(value.to_lowercase()).or_insert_with(|| {
                attribute.values.push(value.to_owned());
                attribute.values.len() - 1
            });
            let tables = &mut attribute.tables;
            let table =
                tables.iter().position(|table| table.parents == parents).unwrap_or_else(|| {
                    tables.push(Conditional { parents, probabilities: HashMap::default() });
                    tables.len() - 1
                });
            tables[table].probabilities.entry(key).or_default().push((index, *weight));
        }
        for probabilities in
            attribute.tables.iter_mut().flat_map(|table| table.probabilities.values_mut())
        {
            let total: f64 = probabilities.iter().map(|(_, weight)| weight).sum();
            if !total.is_normal() {
                bail!("the weights of '{}' must have a sum above 0", attribute.name);
            }
            probabilities.iter_mut().for_each(|(_, weight)| *weight /= total);
        }
        attribute.tables.sort_by_key(|table| std::cmp::Reverse(table.parents.len()));
        Ok(attribute)
    }

    fn find_value_index(&self, value: &str) -> Option<usize> {
        self.values.iter().position(|known| known.eq_ignore_ascii_case(value))
    }

    /// The index of a value, or of the band that holds an age.
    pub fn find_index(&self, value: &str) -> Option<usize> {
        match value.parse().ok().filter(|_| self.name == "age") {
            Some(age) => self
                .values
                .iter()
                .position(|it| parse_age_band(it).is_some_and(|band| band.contains(&age))),
            None => self.find_value_index(value),
        }
    }

    /// The probabilities for someone with these earlier attributes.
    pub fn find_probabilities(&self, draw: &Draw) -> Option<&Probabilities> {
        self.tables.iter().find_map(|table| {
            let key: Option<Vec<_>> = table.parents.iter().map(|&parent| draw[parent]).collect();
            table.probabilities.get(&key?)
        })
    }

    fn list_parents(&self) -> impl Iterator<Item = usize> {
        self.tables.iter().flat_map(|table| table.parents.iter().copied())
    }
}

/// How far a set is from a distribution on one attribute.
pub struct Distance {
    pub attribute: String,
    /// How many personas have the attribute.
    pub known: usize,
    pub total_variation: Option<f64>,
}

impl Distribution {
    pub fn new(shares: &[Share]) -> Result<Self> {
        let mut pending: Vec<(String, Vec<_>)> = Vec::new();
        for share in shares {
            let name = share.attribute.trim().to_lowercase();
            if name == Dimension::Experience.get_name() {
                bail!("experience is never resampled; take it out of the distribution");
            }
            let row = (parse_conditions(&share.given)?, share);
            match pending.iter_mut().find(|(known, _)| *known == name) {
                Some((_, rows)) => rows.push(row),
                None => pending.push((name, vec![row])),
            }
        }
        let mut attributes: Vec<Attribute> = Vec::new();
        while let Some((first, rows)) = pending.first() {
            let unmet = |rows: &[(Conditions, &Share)]| {
                let mut parents = rows.iter().flat_map(|(conditions, _)| conditions.keys());
                parents.find(|&parent| attributes.iter().all(|a| a.name != *parent)).cloned()
            };
            let Some(ready) = pending.iter().position(|(_, rows)| unmet(rows).is_none()) else {
                let parent = unmet(rows).unwrap_or_default();
                bail!("'{first}' is given '{parent}', which has no rows or depends on it in turn");
            };
            let (name, rows) = pending.remove(ready);
            attributes.push(Attribute::new(name, &rows, &attributes)?);
        }
        Ok(Self { attributes })
    }

    pub fn list_attribute_names(&self) -> Vec<&str> {
        self.attributes.iter().map(|attribute| &*attribute.name).collect()
    }

    /// The share of each value of an attribute, among all who have one.
    fn compute_marginal(&self, target: usize) -> Vec<f64> {
        let mut is_ancestor = vec![false; target + 1];
        is_ancestor[target] = true;
        for index in (0..=target).rev() {
            if is_ancestor[index] {
                self.attributes[index].list_parents().for_each(|parent| is_ancestor[parent] = true);
            }
        }
        let mut people = vec![(vec![None; target + 1], 1.0)];
        for index in (0..=target).filter(|&index| is_ancestor[index]) {
            let split = people.into_iter().flat_map(|(draw, share): (Draw, f64)| {
                let Some(probabilities) = self.attributes[index].find_probabilities(&draw) else {
                    return vec![(draw, share)];
                };
                let with = |&(value, probability): &(usize, f64)| {
                    let mut draw = draw.clone();
                    draw[index] = Some(value);
                    (draw, share * probability)
                };
                probabilities.iter().map(with).collect()
            });
            people = split.collect();
        }
        let mut shares = vec![0.0; self.attributes[target].values.len()];
        for (draw, share) in people {
            draw[target].into_iter().for_each(|value| shares[value] += share);
        }
        let total: f64 = shares.iter().sum();
        shares.into_iter().map(|share| share / total).collect()
    }

    /// For each attribute that is not a dimension's list of phrases.
    pub fn compute_distances(&self, personas: &[Persona]) -> Vec<Distance> {
        let attributes = self.attributes.iter().enumerate();
        let measured = attributes.filter(|(_, a)| Dimension::from_name(&a.name).is_none());
        let distances = measured.map(|(index, attribute)| {
            let find_index = |persona: &Persona| {
                persona.get_attribute(&attribute.name).map(|value| attribute.find_index(&value))
            };
            let indices: Vec<_> = personas.iter().filter_map(find_index).collect();
            let mut shortfall = self.compute_marginal(index);
            indices
                .iter()
                .flatten()
                .for_each(|&index| shortfall[index] -= 1.0 / indices.len() as f64);
            let total = shortfall.iter().fold(0.0, |total, share| total + share.max(0.0));
            let total_variation = (!indices.is_empty()).then_some(total);
            Distance { attribute: attribute.name.clone(), known: indices.len(), total_variation }
        });
        distances.collect()
    }
}
