//! The language features of groups of turns: defined features, a lexicon's categories, or n-grams.

use crate::compare::{load_features, report_missing_features};
use crate::error::{Error, Result};
use crate::progress::note;
use crate::scoring::ngrams::{NgramCounts, count_ngrams};
use crate::scoring::{Feature, Group, Method, load_lexicon, score_groups};
use crate::store::Store;
use crate::store::lexica::LEXICON;
use crate::text::measure::{Measure, Score};

const NGRAMS: &str = "ngrams";

pub struct FeatureSelection {
    /// `ngrams`, lexica and defined features. `None` is every defined feature that is a number.
    pub names: Option<Vec<String>>,
    pub max_ngram_length: usize,
    /// The least fraction of the groups that must contain an n-gram.
    pub min_share: f64,
}

/// Features that the same groups have a value for.
pub struct FeatureBlock {
    pub names: Vec<String>,
    /// The indices of the groups that have values.
    pub rows: Vec<usize>,
    values: BlockValues,
}

enum BlockValues {
    /// One for each of `rows`.
    Scores(Vec<Score>),
    Ngrams(NgramCounts),
}

impl FeatureBlock {
    /// The value of the feature at `column` for each of `rows`. As in DLATK, an n-gram's value is
    /// its share of the group's n-grams of that length.
    pub fn get_column(&self, column: usize) -> Vec<f64> {
        match &self.values {
            BlockValues::Scores(scores) => Vec::from_iter(scores.iter().map(|score| match score {
                Score::Scalar(value) => *value,
                Score::Vector(vector) => f64::from(vector[column]),
            })),
            BlockValues::Ngrams(NgramCounts { ngrams, totals }) => {
                let (ngram, mut rates) = (&ngrams[column], vec![0.0; totals.len()]);
                for (row, count) in ngram.counts.iter().map(|&(row, count)| (row as usize, count)) {
                    rates[row] = f64::from(count) / totals[row][ngram.length - 1] as f64;
                }
                rates
            }
        }
    }
}

/// The lexicon of this name as a vector of its categories, or else the defined feature. `None` if
/// that feature's lexicon does not exist.
pub fn load_named_feature(store: &Store, corpus: &str, name: &str) -> Result<Option<Feature>> {
    let lexica = store.list_names(LEXICON)?;
    if lexica.iter().any(|lexicon| lexicon == name) {
        let method = Method::Text(Measure::Vector(load_lexicon(store, name)?));
        return Ok(Some(Feature { name: name.to_owned(), basis: Some(name.to_owned()), method }));
    }
    let defined = Vec::from_iter(store.load_definitions()?.into_iter().map(|d| d.feature));
    if !defined.iter().any(|feature| feature.eq_ignore_ascii_case(name)) {
        let known = lexica.into_iter().chain(defined).chain([NGRAMS.to_owned()]);
        return Err(Error::unknown("lexicon or feature", name, known));
    }
    let (mut features, missing) = load_features(store, corpus, Some(&[name.to_owned()]))?;
    report_missing_features(&missing);
    Ok(features.pop())
}

/// A vector's hundreds of tests would hide the findings among the other features, so vectors are
/// left out unless there is nothing else.
fn load_default_features(store: &Store, corpus: &str) -> Result<Vec<Feature>> {
    let (mut vectors, mut scalars) = (Vec::new(), Vec::new());
    for definition in store.load_definitions()? {
        let names = if definition.measure == "vector" { &mut vectors } else { &mut scalars };
        names.push(definition.feature);
    }
    let names = if scalars.is_empty() { std::mem::take(&mut vectors) } else { scalars };
    let (features, missing) = load_features(store, corpus, Some(&names))?;
    report_missing_features(&missing);
    for name in vectors {
        note(format!("The feature {name} is a vector; features => '{name}' tests its elements."));
    }
    Ok(features)
}

/// Each group's token count, and its score for each of `features`.
pub fn score_features(
    store: &Store,
    features: &[&Feature],
    groups: &[Group],
    mut consume: impl FnMut(usize, Vec<Option<Score>>),
) -> Result<()> {
    let read = |group: &Group| Ok(vec![((), group.clone())]);
    score_groups(store, features, groups, read, |batch| {
        batch.into_iter().for_each(|((), scored)| consume(scored.tokens, scored.scores));
        Ok(())
    })
}

impl FeatureSelection {
    pub fn extract_blocks(
        &self,
        store: &Store,
        corpus: &str,
        groups: &[Group],
    ) -> Result<Vec<FeatureBlock>> {
        let mut features =
            if self.names.is_none() { load_default_features(store, corpus)? } else { Vec::new() };
        let mut blocks = Vec::new();
        for name in self.names.iter().flatten() {
            if !name.eq_ignore_ascii_case(NGRAMS) {
                features.extend(load_named_feature(store, corpus, name)?);
                continue;
            }
            let counts = count_ngrams(groups, self.max_ngram_length, self.min_share)?;
            if counts.ngrams.is_empty() {
                note("No n-gram is used by min_share of the people, and by at least three.");
            }
            let names = counts.ngrams.iter().map(|ngram| ngram.term.clone()).collect();
            let rows = (0..groups.len()).collect();
            blocks.push(FeatureBlock { names, rows, values: BlockValues::Ngrams(counts) });
        }
        if features.is_empty() {
            return Ok(blocks);
        }
        let mut columns = vec![Vec::new(); features.len()];
        score_features(store, &Vec::from_iter(&features), groups, |_, scores| {
            columns.iter_mut().zip(scores).for_each(|(column, score)| column.push(score))
        })?;
        // Two lexica can have a category of the same name.
        let needs_prefix = blocks.len() + features.len() > 1;
        for (Feature { name, method, .. }, scores) in features.into_iter().zip(columns) {
            let names = match &method {
                Method::Text(Measure::Vector(lexicon)) if needs_prefix => lexicon
                    .categories()
                    .iter()
                    .map(|category| format!("{name}.{category}"))
                    .collect(),
                Method::Text(Measure::Vector(lexicon)) => lexicon.categories().to_vec(),
                _ => vec![name],
            };
            let scores = scores.into_iter().enumerate();
            let (rows, scores) = scores.filter_map(|(row, score)| Some((row, score?))).unzip();
            blocks.push(FeatureBlock { names, rows, values: BlockValues::Scores(scores) });
        }
        Ok(blocks)
    }
}
