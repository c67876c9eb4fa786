//! Scoring groups of turns on all cores.

use std::cell::RefCell;

use rayon::prelude::*;

use super::{Feature, Method};
use crate::error::{Error, Result, invalid};
use crate::interrupt;
use crate::progress::note;
use crate::store::Store;
use crate::text::Tokens;
use crate::text::language::TextLanguage;
use crate::text::measure::{MatchCache, Score, TokenizedTurn, compute_mean};

/// Dialogues scored at a time, which bounds memory.
const BATCH_SIZE: usize = 64;
/// The most turns whose memory a thread keeps for the next group.
const SPARE_TURNS: usize = 256;

/// The texts of some turns that are scored as one, such as a speaker's.
#[derive(Clone, Default, Hash)]
pub struct Group {
    joined: String,
    ends: Vec<usize>,
}

impl Group {
    pub fn push_turn(&mut self, text: &str) {
        self.joined.push_str(text);
        self.ends.push(self.joined.len());
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        let mut start = 0;
        self.ends.iter().map(move |&end| &self.joined[std::mem::replace(&mut start, end)..end])
    }
}

impl<'a> FromIterator<&'a str> for Group {
    fn from_iter<T: IntoIterator<Item = &'a str>>(texts: T) -> Self {
        let mut group = Self::default();
        texts.into_iter().for_each(|text| group.push_turn(text));
        group
    }
}

/// The scores of one group of turns.
pub struct Scored {
    pub tokens: usize,
    /// One for each feature.
    pub scores: Vec<Option<Score>>,
    language: TextLanguage,
}

/// Scores the groups that `read` makes of each item, and passes each batch of scores, with their
/// labels, to `consume`. The other cores score one batch while this thread consumes the previous
/// one and reads the next.
pub fn score_groups<'a, T, L>(
    store: &Store,
    features: &[&Feature],
    items: &'a [T],
    read: impl Fn(&'a T) -> Result<Vec<(L, Group)>>,
    mut consume: impl FnMut(Vec<(L, Scored)>) -> Result<()>,
) -> Result<()> {
    let mut batches = items.chunks(BATCH_SIZE).map(|items| -> Result<(Vec<L>, Vec<Group>)> {
        let groups: Vec<_> =
            store.run_in_deferred_transaction(|| items.iter().map(&read).collect())?;
        Ok(groups.into_iter().flatten().unzip())
    });
    let (mut next, mut finished) = (batches.next().transpose()?, None);
    let mut is_reported = vec![false; features.len()];
    while let Some((labels, groups)) = next {
        interrupt::check()?;
        let mut scored = Vec::new();
        next = rayon::in_place_scope(|scope| {
            scope.spawn(|_| {
                scored.par_extend(groups.par_iter().map(|turns| score_text(features, turns)));
            });
            finished.take().map(&mut consume).transpose()?;
            batches.next().transpose()
        })?;
        score_each_turn(store, features, &groups, &mut scored)?;
        report_inapplicable_features(features, &scored, &mut is_reported);
        finished = Some(labels.into_iter().zip(scored).collect());
    }
    finished.map_or(Ok(()), consume)
}

/// Names the features that are NULL because of a group's language, unless `is_reported` has them.
fn report_inapplicable_features(
    features: &[&Feature],
    scored: &[Scored],
    is_reported: &mut [bool],
) {
    let mut names = Vec::new();
    for (feature, is_reported) in features.iter().zip(is_reported) {
        if let Method::Text(measure) = &feature.method
            && !*is_reported
            && scored.iter().any(|group| !measure.applies_to(group.language))
        {
            *is_reported = true;
            names.push(&*feature.name);
        }
    }
    if !names.is_empty() {
        note(format!(
            "Some text is not English, and these features are NULL for it because their lexicon does not apply: {}. define_feature binds a lexicon in another language.",
            names.join(", ")
        ));
    }
}

/// Fills in the expressions and the classifiers.
fn score_each_turn(
    store: &Store,
    features: &[&Feature],
    groups: &[Group],
    scored: &mut [Scored],
) -> Result<()> {
    let list_texts = || groups.iter().flat_map(Group::iter).collect::<Vec<_>>();
    for (index, feature) in features.iter().enumerate() {
        let values = match &feature.method {
            Method::Text(_) => continue,
            Method::Expression(sql) => {
                store.evaluate_expression(sql, &list_texts()).map_err(|error| match error {
                    Error::Interrupted => error,
                    _ => invalid!("the feature '{}': {error}", feature.name),
                })?
            }
            Method::Classifier(encoder, label) => {
                let probabilities = encoder.classify_texts(&list_texts())?;
                probabilities.iter().map(|by_label| Some(f64::from(by_label[*label]))).collect()
            }
        };
        let mut values = values.into_iter();
        for (group, turns) in scored.iter_mut().zip(groups) {
            group.scores[index] =
                compute_mean(values.by_ref().take(turns.iter().len()).flatten()).map(Score::Scalar);
        }
    }
    Ok(())
}

fn score_text(features: &[&Feature], turns: &Group) -> Scored {
    thread_local! {
        /// To allocate for each turn would take as long as to tokenize it.
        static SPARE: RefCell<Vec<Tokens>> = const { RefCell::new(Vec::new()) };
    }
    let mut spare = SPARE.take();
    let analyse =
        |text| TokenizedTurn::from_tokens(spare.pop().unwrap_or_default().retokenize_text(text));
    let analysed: Vec<_> = turns.iter().map(analyse).collect();
    let (turns, mut tallies) = (Vec::from_iter(&analysed), MatchCache::default());
    let language = TextLanguage::from_turns(analysed.iter().map(|turn| &turn.tokens));
    let scores = features.iter().map(|feature| match &feature.method {
        Method::Text(measure) if measure.applies_to(language) => {
            measure.score_with_cache(&turns, &mut tallies)
        }
        _ => None,
    });
    let tokens = turns.iter().map(|turn| turn.tokens.len()).sum();
    let scored = Scored { scores: scores.collect(), tokens, language };
    spare.extend(analysed.into_iter().take(SPARE_TURNS).map(|turn| turn.tokens));
    SPARE.set(spare);
    scored
}
