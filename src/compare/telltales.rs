//! The words and phrases that give one corpus away.
//!
//! A person's value for a term is their count, minus the count that the pooled rate predicts for
//! their number of tokens. So the test is of the pooled rates, with people as its units.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::windows::{Window, Windows};
use crate::error::Result;
use crate::interrupt;
use crate::scoring::Group;
use crate::scoring::ngrams::{MAX_NGRAM_LENGTH, Ngram, NgramCounts, count_ngrams};
use crate::scoring::people::{enumerate_keys, identify_people};
use crate::stats::association::{AssociationTest, Method, Observation};
use crate::stats::clustering::Cluster;
use crate::stats::summary::{adjust_p_values, compute_normal_p_value, compute_normal_score};

/// Rarer terms cannot be significant, and testing them would only weaken the correction.
const MIN_COUNT: usize = 5;
/// The prior of the log-odds ratio (Monroe, Colaresi and Quinn 2008) has the pooled frequencies of
/// this many tokens.
const PRIOR_TOKENS: f64 = 500.0;
/// Of each corpus. A larger one is sampled evenly by dialogue, which bounds memory.
const MAX_TURNS: usize = 150_000;

pub struct Telltale {
    pub term: String,
    pub counts: [usize; 2],
    pub per_thousand: [f64; 2],
    /// Positive if the second corpus uses it more.
    pub log_odds: f64,
    /// The normal score of the p-value, with the sign of `log_odds`.
    pub z: f64,
    pub q_value: f64,
}

/// One person in one corpus.
struct Document {
    /// 0 for the first corpus, 1 for the second.
    side: usize,
    person: usize,
    clusters: Vec<Cluster>,
}

/// The documents, the turns of each, and the number of people.
fn load_documents(windows: &Windows) -> Result<(Vec<Document>, Vec<Group>, usize)> {
    let sides = [&windows.human, &windows.simulated];
    let steps = sides.map(|side| {
        side.iter().map(|window| window.turns.len()).sum::<usize>().div_ceil(MAX_TURNS).max(1)
    });
    let steps = if windows.is_paired() { [steps[0].max(steps[1]); 2] } else { steps };
    let mut speakers: Vec<(usize, &Window, String, Group)> = Vec::new();
    for side in [0, 1] {
        for window in sides[side].iter().step_by(steps[side]) {
            interrupt::check()?;
            let mut groups: BTreeMap<String, Group> = BTreeMap::new();
            windows.for_each_text(window, |speaker, text| {
                groups.entry(speaker.to_owned()).or_default().push_turn(text)
            })?;
            speakers.extend(groups.into_iter().map(|(id, turns)| (side, window, id, turns)));
        }
    }
    let keys = speakers.chunk_by(|a, b| windows.is_paired() || a.0 == b.0).flat_map(|speakers| {
        let appearances = speakers.iter().map(|(_, window, id, _)| (window.source, id.as_str()));
        identify_people(&Vec::from_iter(appearances), |_| false)
    });
    let (people, person_count) = enumerate_keys(keys);
    let mut documents: BTreeMap<(usize, usize), (Vec<Cluster>, Group)> = BTreeMap::new();
    for ((side, window, _, turns), person) in speakers.into_iter().zip(people) {
        let (clusters, group) = documents.entry((side, person)).or_default();
        clusters.extend([Cluster::Dialogue(window.source), Cluster::Person(person)]);
        turns.iter().for_each(|text| group.push_turn(text));
    }
    let (documents, groups) = (documents.into_iter())
        .map(|((side, person), (clusters, group))| (Document { side, person, clusters }, group))
        .unzip();
    Ok((documents, groups, person_count))
}

/// The p-value if tokens were independent, where the second corpus has `token_share` of them. It
/// keeps a term with equal counts from being a finding just because other words were added.
fn compute_count_p_value([a, b]: [usize; 2], token_share: f64) -> f64 {
    let expected = (a + b) as f64 * token_share;
    compute_normal_p_value((b as f64 - expected) / (expected * (1.0 - token_share)).sqrt())
}

/// Every term that at least `min_share` of the people use, the most telling first.
pub fn find_telltales(windows: &Windows, min_share: f64) -> Result<Vec<Telltale>> {
    let (documents, groups, person_count) = load_documents(windows)?;
    let NgramCounts { mut ngrams, totals } = count_ngrams(&groups, MAX_NGRAM_LENGTH, min_share)?;
    let count_by_side = |ngram: &Ngram| {
        ngram.counts.iter().fold([0; 2], |mut sums, &(index, count)| {
            sums[documents[index as usize].side] += count as usize;
            sums
        })
    };
    ngrams.retain(|ngram| count_by_side(ngram).iter().sum::<usize>() >= MIN_COUNT);
    let token_counts = Vec::from_iter(totals.iter().map(|totals| totals[0] as f64));
    let mut side_tokens = [0.0; 2];
    documents.iter().zip(&token_counts).for_each(|(d, count)| side_tokens[d.side] += count);
    let total_tokens = side_tokens[0] + side_tokens[1];

    let is_paired = windows.is_paired();
    let test = if is_paired {
        let mut clusters = vec![Vec::new(); person_count];
        documents.iter().for_each(|d| clusters[d.person].extend(&d.clusters));
        AssociationTest::new_paired(&clusters)
    } else {
        let observations = Vec::from_iter(documents.iter().map(|document| Observation {
            outcome: document.side as f64,
            controls: Vec::new(),
            clusters: document.clusters.clone(),
        }));
        AssociationTest::new(&Vec::from_iter(&observations), Method::Pearson)
    };
    let Some(test) = test.filter(|_| !side_tokens.contains(&0.0)) else { return Ok(Vec::new()) };
    let compute_values = |ngram: &Ngram| {
        // Multiplied by `total_tokens`, these are integers, so equal rates give exactly 0.
        let total_count = count_by_side(ngram).iter().sum::<usize>() as f64;
        let mut excesses = Vec::from_iter(token_counts.iter().map(|tokens| -total_count * tokens));
        for &(document, count) in &ngram.counts {
            excesses[document as usize] += f64::from(count) * total_tokens;
        }
        if !is_paired {
            return excesses;
        }
        let mut differences = vec![0.0; person_count];
        for (document, excess) in documents.iter().zip(excesses) {
            differences[document.person] += if document.side == 1 { excess } else { -excess };
        }
        differences
    };
    // A term whose values do not vary has no evidence, and still counts in the correction.
    let p_values = ngrams.par_iter().map(|ngram| {
        interrupt::check()?;
        let p = test.test_feature(compute_values(ngram)).map_or(1.0, |association| association.p);
        Ok(p.max(compute_count_p_value(count_by_side(ngram), side_tokens[1] / total_tokens)))
    });
    let p_values: Vec<_> = p_values.collect::<Result<_>>()?;
    let q_values = adjust_p_values(&p_values);

    let mut telltales = Vec::new();
    for ((ngram, p), q_value) in ngrams.iter().zip(p_values).zip(q_values) {
        let counts = count_by_side(ngram);
        let prior = PRIOR_TOKENS * (counts[0] + counts[1]) as f64 / total_tokens;
        let [a, b] = [0, 1].map(|side| {
            let count = counts[side] as f64 + prior;
            (count / (side_tokens[side] + PRIOR_TOKENS - count)).ln()
        });
        telltales.push(Telltale {
            term: ngram.term.clone(),
            counts,
            per_thousand: [0, 1].map(|side| 1000.0 * counts[side] as f64 / side_tokens[side]),
            log_odds: b - a,
            z: compute_normal_score(p).copysign(b - a),
            q_value,
        });
    }
    telltales.sort_by(|a, b| {
        let by_effect = || b.log_odds.abs().total_cmp(&a.log_odds.abs());
        b.z.abs().total_cmp(&a.z.abs()).then_with(by_effect).then_with(|| a.term.cmp(&b.term))
    });
    Ok(telltales)
}
