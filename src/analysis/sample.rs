//! From participations to the observations of a test: who is included, and with which numbers.

use std::collections::BTreeSet;

use super::attributes::{Attribute, AttributeType, format_values, normalize_value};
use super::population::{Population, group_by_key};
use crate::error::{Error, Result, bail};
use crate::progress::note;
use crate::stats::association::Observation;
use crate::stats::clustering::Cluster;

/// Marks a control that is the partner's attribute.
pub const PARTNER_PREFIX: &str = "partner.";
/// Each one adds a pass over all people to the test of every feature.
const MAX_CONTROL_COLUMNS: usize = 200;

/// How the attribute becomes a number.
pub enum Contrast {
    Correlation,
    /// 1 for the first group and 0 for the second. With one name, the second is everybody else.
    /// With none, the attribute's two values are the groups.
    Groups(Vec<String>),
}

/// An attribute of the speaker or of their partner.
pub struct Variable<'a> {
    pub population: &'a Population,
    pub attribute: &'a Attribute,
    pub is_of_partner: bool,
}

impl<'a> Variable<'a> {
    /// The participation that gives the one at `index` its value.
    fn find_owner(&self, index: usize) -> Option<usize> {
        if self.is_of_partner { self.population.find_partner(index) } else { Some(index) }
    }

    fn get_text(&self, index: usize) -> Option<&'a str> {
        self.attribute.get_text(self.population, self.find_owner(index)?)
    }

    fn get_number(&self, index: usize) -> Option<f64> {
        self.attribute.get_number(self.population, self.find_owner(index)?)
    }

    fn list_levels(&self, indices: impl Iterator<Item = usize>) -> Vec<&'a str> {
        Vec::from_iter(BTreeSet::from_iter(indices.filter_map(|index| self.get_text(index))))
    }
}

/// The outcome of each participation.
pub struct Coding<'a> {
    variable: Variable<'a>,
    /// The level that is 1, and the level that is 0 or else `None` for all others.
    pub levels: Option<(&'a str, Option<&'a str>)>,
}

impl<'a> Coding<'a> {
    pub fn new(variable: Variable<'a>, contrast: &Contrast) -> Result<Self> {
        let Attribute { name, value_type, .. } = variable.attribute;
        let is_correlation = matches!(contrast, Contrast::Correlation);
        if is_correlation && *value_type == AttributeType::Number {
            return Ok(Self { variable, levels: None });
        }
        let levels = variable.list_levels(variable.population.list_speakers_with_turns());
        let find_level = |group: &String| {
            let value = normalize_value(group);
            let found = (levels.iter().find(|&&level| level == value))
                .or_else(|| levels.iter().find(|level| level.eq_ignore_ascii_case(&value)));
            found.copied().ok_or_else(|| Error::unknown("group", group, &levels))
        };
        let groups = if let Contrast::Groups(groups) = contrast { &groups[..] } else { &[] };
        let selected = match (groups, &levels[..]) {
            ([first], _) => (find_level(first)?, None),
            ([first, second], _) => (find_level(first)?, Some(find_level(second)?)),
            ([_, ..], _) => bail!("'groups' must name one or two values, not {}", groups.len()),
            _ if name == "gender" && ["female", "male"].iter().all(|x| levels.contains(x)) => {
                ("female", Some("male"))
            }
            // As 1 follows 0, `yes` follows `no` and `true` follows `false`.
            ([], &[first, second]) if is_correlation => (second, Some(first)),
            ([], &[first, second]) => (first, Some(second)),
            ([], [] | [_]) => bail!("the attribute '{name}' does not vary among these people"),
            ([], _) => bail!(
                "the attribute '{name}' has {} values ({}); name one or two of them in compare_groups(groups => ...)",
                levels.len(),
                format_values(levels.iter().copied())
            ),
        };
        if let (first, Some(second)) = selected
            && is_correlation
        {
            note(format!("The attribute {name} is 1 for '{first}' and 0 for '{second}'."));
        }
        Ok(Self { variable, levels: Some(selected) })
    }

    fn get_outcome(&self, index: usize) -> Option<f64> {
        let Some((first, second)) = self.levels else { return self.variable.get_number(index) };
        let value = self.variable.get_text(index)?;
        (value == first || second.is_none_or(|second| value == second))
            .then(|| f64::from(value == first))
    }
}

/// The participations of each unit, and the number of people who are in none. A unit is a person
/// or, if `splits_groups`, a person within one group.
pub fn select_units(
    coding: &Coding,
    controls: &[Variable],
    min_words: usize,
    splits_groups: bool,
) -> (Vec<Vec<usize>>, usize) {
    let population = coding.variable.population;
    let get_person = |index: usize| population.participations[index].person;
    let count_people =
        |indices: &[usize]| BTreeSet::from_iter(indices.iter().map(|&i| get_person(i))).len();
    let mut indices = Vec::from_iter(population.list_speakers_with_turns());
    let total = count_people(&indices);
    let (mut remaining, mut reasons) = (total, Vec::new());
    let mut record_dropped = |indices: &[usize], reason: String| {
        let dropped = std::mem::replace(&mut remaining, count_people(indices)) - remaining;
        reasons.extend((dropped > 0).then(|| format!("{dropped} {reason}")));
    };
    for variable in [&coding.variable].into_iter().chain(controls) {
        indices.retain(|&index| variable.get_text(index).is_some());
        let owner = if variable.is_of_partner { PARTNER_PREFIX } else { "" };
        record_dropped(&indices, format!("without {owner}{}", variable.attribute.name));
    }
    indices.retain(|&index| coding.get_outcome(index).is_some());
    record_dropped(&indices, "in neither group".into());
    let mut units = group_by_key(indices, |&index| {
        (get_person(index), splits_groups && coding.get_outcome(index) == Some(1.0))
    });
    units.retain(|unit| {
        let turns = unit.iter().flat_map(|&index| population.participations[index].turns.iter());
        turns.flat_map(str::split_whitespace).nth(min_words.max(1) - 1).is_some()
    });
    record_dropped(&units.concat(), "with fewer words than min_words".into());
    if remaining < total {
        note(format!("Dropped {} of {total} people: {}.", total - remaining, reasons.join(", ")));
    }
    (units, total - remaining)
}

/// A unit's outcome and controls are its means over its participations. A categorical control
/// becomes an indicator for each level but the first.
pub fn build_observations(
    coding: &Coding,
    controls: &[Variable],
    units: &[Vec<usize>],
) -> Result<Vec<Observation>> {
    let mut columns: Vec<(&Variable, Option<&str>)> = Vec::new();
    for control in controls {
        if control.attribute.value_type == AttributeType::Number {
            columns.push((control, None));
        } else {
            let levels = control.list_levels(units.iter().flatten().copied());
            columns.extend(levels.into_iter().skip(1).map(|level| (control, Some(level))));
        }
        if columns.len() > MAX_CONTROL_COLUMNS {
            bail!(
                "with '{}', the controls have {} numbers and indicators, and the limit is {MAX_CONTROL_COLUMNS}",
                control.attribute.name,
                columns.len()
            );
        }
    }
    let participations = &coding.variable.population.participations;
    let observations = units.iter().map(|unit| {
        let average = |get_value: &dyn Fn(usize) -> Option<f64>| {
            unit.iter().filter_map(|&index| get_value(index)).sum::<f64>() / unit.len() as f64
        };
        let controls = columns.iter().map(|(control, level)| match level {
            None => average(&|index| control.get_number(index)),
            Some(_) => average(&|index| Some(f64::from(control.get_text(index) == *level))),
        });
        let clusters = unit.iter().flat_map(|&index| {
            let participation = &participations[index];
            let partner = coding.variable.find_owner(index).filter(|&owner| owner != index);
            [Cluster::Dialogue(participation.dialogue), Cluster::Person(participation.person)]
                .into_iter()
                .chain(partner.map(|partner| Cluster::Partner(participations[partner].person)))
        });
        let outcome = average(&|index| coding.get_outcome(index));
        Observation { outcome, controls: controls.collect(), clusters: clusters.collect() }
    });
    Ok(observations.collect())
}
