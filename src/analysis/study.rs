//! Language against one attribute, with controls: each feature's test and effect size.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::attributes::{collect_attributes, find_attribute, format_values};
use super::features::FeatureSelection;
use super::population::Population;
use super::sample::{Coding, Contrast, PARTNER_PREFIX, Variable, build_observations, select_units};
use crate::error::{Result, bail};
use crate::interrupt;
use crate::progress::note;
use crate::stats::association::{Association, AssociationTest, Method, Observation};
use crate::stats::summary::{adjust_p_values, compute_mean};
use crate::store::Store;

/// One person with this fraction of the outcome's variance leaves Pearson's r little power.
const DOMINANT_VARIANCE_SHARE: f64 = 0.25;
/// In a smaller sample, such a share is usual.
const MIN_PEOPLE_FOR_DOMINANCE: usize = 50;

pub struct StudyOptions {
    pub corpus: String,
    pub attribute: String,
    pub is_partner_attribute: bool,
    pub controls: Vec<String>,
    pub side: Option<String>,
    pub min_words: usize,
    pub method: Method,
    pub features: FeatureSelection,
}

#[derive(Default)]
pub struct FeatureResult {
    pub feature: String,
    /// The number of people who have a value.
    pub count: usize,
    pub mean: Option<f64>,
    pub association: Option<Association>,
    pub p_adjusted: Option<f64>,
    /// For `Contrast::Groups`: the size and the mean of each group.
    pub groups: [(usize, Option<f64>); 2],
    /// For `Contrast::Groups`: Cohen's d, and the limits of its interval.
    pub effect_sizes: Option<[f64; 3]>,
}

pub struct StudyResult {
    /// In ascending order of p.
    pub features: Vec<FeatureResult>,
    /// The values that are coded 1 and 0, unless the attribute is taken as a number.
    pub group_names: Option<[String; 2]>,
    /// People who have turns, but lack a value or have too few words.
    pub dropped_count: usize,
}

/// Speakers of different roles differ in their language, and often in their outcome.
fn report_mixed_roles(population: &Population, options: &StudyOptions) {
    let roles = population.participations.iter().filter_map(|p| p.role.as_deref());
    let roles = BTreeSet::from_iter(roles);
    let mut names = options.controls.iter().chain([&options.attribute]);
    if options.side.is_none() && roles.len() > 1 && !names.any(|x| x.eq_ignore_ascii_case("role")) {
        note(format!(
            "The roles {} are pooled. Choose one with side, or add role to controls.",
            format_values(roles.into_iter())
        ));
    }
}

/// Fails unless the outcome can be tested on the whole sample.
fn validate_outcome(observations: &[Observation], options: &StudyOptions) -> Result<()> {
    let (name, count) = (&options.attribute, observations.len());
    let control_count = observations.first().map_or(0, |first| first.controls.len());
    let Some(test) = AssociationTest::new(&Vec::from_iter(observations), options.method) else {
        if count < control_count + 3 {
            bail!(
                "a test of '{name}' with {control_count} control columns needs {} people, and the sample has {count}",
                control_count + 3
            );
        }
        let condition = if control_count > 0 { ", given the controls" } else { "" };
        bail!("the attribute '{name}' does not vary among these {count} people{condition}");
    };
    let share = test.compute_max_variance_share();
    if options.method == Method::Pearson
        && count >= MIN_PEOPLE_FOR_DOMINANCE
        && share >= DOMINANT_VARIANCE_SHARE
    {
        note(format!(
            "One person has {:.0}% of the variance of {name}, so little can be significant. Try method => 'spearman'.",
            100.0 * share
        ));
    }
    Ok(())
}

pub fn run_study(
    store: &Store,
    options: &StudyOptions,
    contrast: &Contrast,
) -> Result<StudyResult> {
    let population = &Population::from_store(store, &options.corpus, options.side.as_deref())?;
    let attributes = collect_attributes(population);
    let find_variable = |name: &str, is_of_partner| {
        Ok(Variable { population, attribute: find_attribute(&attributes, name)?, is_of_partner })
    };
    let coding =
        Coding::new(find_variable(&options.attribute, options.is_partner_attribute)?, contrast)?;
    let controls = options.controls.iter().map(|name| match name.strip_prefix(PARTNER_PREFIX) {
        Some(name) => find_variable(name, true),
        None => find_variable(name, false),
    });
    let controls: Vec<_> = controls.collect::<Result<_>>()?;
    report_mixed_roles(population, options);
    let has_groups = matches!(contrast, Contrast::Groups(_));
    let (units, dropped_count) = select_units(&coding, &controls, options.min_words, has_groups);
    let observations = build_observations(&coding, &controls, &units)?;
    validate_outcome(&observations, options)?;

    let turns = Vec::from_iter(units.iter().map(|unit| population.pool_turns(unit)));
    let mut features = Vec::new();
    for block in options.features.extract_blocks(store, &options.corpus, &turns)? {
        let observations = Vec::from_iter(block.rows.iter().map(|&row| &observations[row]));
        let test = AssociationTest::new(&observations, options.method);
        let results = (0..block.names.len()).into_par_iter().map(|column| {
            interrupt::check()?;
            let (feature, values) = (block.names[column].clone(), block.get_column(column));
            let (count, mean) = (values.len(), compute_mean(&values));
            let mut result = FeatureResult { feature, count, mean, ..Default::default() };
            if has_groups {
                result.groups = summarize_groups(&values, &observations);
            }
            if let Some(test) = &test {
                result.association = test.test_feature(values);
                result.effect_sizes =
                    result.association.map(|Association { r, interval, .. }| {
                        [r, interval[0], interval[1]].map(|r| test.convert_to_cohens_d(r))
                    });
            }
            Ok(result)
        });
        features.extend(results.collect::<Result<Vec<_>>>()?);
    }
    sort_and_adjust_p_values(&mut features);
    let group_names = coding.levels.map(|(first, second)| {
        [first.to_owned(), second.map_or_else(|| format!("not {first}"), String::from)]
    });
    Ok(StudyResult { features, group_names, dropped_count })
}

fn summarize_groups(values: &[f64], observations: &[&Observation]) -> [(usize, Option<f64>); 2] {
    [1.0, 0.0].map(|outcome| {
        let members = values.iter().zip(observations).filter(|(_, row)| row.outcome == outcome);
        let values = Vec::from_iter(members.map(|(value, _)| *value));
        (values.len(), compute_mean(&values))
    })
}

/// Sorts by p, with the untested features last, and corrects for the number of tests.
fn sort_and_adjust_p_values(features: &mut [FeatureResult]) {
    let get_keys = |result: &FeatureResult| {
        result.association.map_or((f64::INFINITY, 0.0), |found| (found.p, -found.r.abs()))
    };
    features.sort_by(|a, b| {
        let (first, second) = (get_keys(a), get_keys(b));
        (first.0.total_cmp(&second.0).then(first.1.total_cmp(&second.1)))
            .then_with(|| a.feature.cmp(&b.feature))
    });
    let p_values = Vec::from_iter(features.iter().filter_map(|result| Some(result.association?.p)));
    let adjusted = adjust_p_values(&p_values);
    features.iter_mut().zip(adjusted).for_each(|(result, p)| result.p_adjusted = Some(p));
}
