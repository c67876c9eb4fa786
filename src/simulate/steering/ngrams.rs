//! Makes a local model use words, short phrases and turn endings as often as the corpus's people do.
//!
//! For each context that is common in the corpus, the model's probabilities are multiplied by the
//! ratio of how often people continue with a token to how often the model has been about to. This is
//! iterative proportional fitting, done as the run goes. It moves the model's averages and keeps its
//! sense of what suits this place in this dialogue.

use foldhash::HashMap;

use super::act::{DialogueAct, MAX_SHORT_TURN_WORDS};
use super::uptake::{CLASSES, ContentWords, Recency, boost_recent_counts};

/// A context needs this many real occurrences, and a continuation this many, to be corrected.
const MIN_CONTEXT: f32 = 20.0;
const MIN_CONTINUATION: f32 = 3.0;
const MIN_WORD: f32 = 8.0;
/// Taken off each count, since the counts that pass a threshold are biased upward.
const DISCOUNT: f32 = 0.4;
/// How many occurrences the evidence must outweigh before a correction acts. It is higher for single
/// words, which come in bursts with a topic.
const SMOOTHING: f32 = 0.3;
const WORD_SMOOTHING: f32 = 3.0;
const MIN_P: f32 = 0.003;
/// If this share of turns ends in a comma or a dash, the corpus is speech, in which turns break off.
const MIN_BROKEN_SHARE: f64 = 0.02;
/// The upper ends of the bins of a planned length, in words, and of the words so far as a share of it.
const LENGTH_BINS: [usize; 5] = [1, 2, MAX_SHORT_TURN_WORDS, 7, 20];
const PROGRESS_BINS: [f64; 6] = [0.4, 0.7, 0.85, 1.0, 1.15, 1.35];
const NO_TOKEN: u32 = u32::MAX;

/// What is known of a turn before it is written.
#[derive(Clone)]
pub struct TurnConditions {
    pub planned_words: usize,
    pub planned_act: DialogueAct,
    pub predecessor: Predecessor,
    pub recencies: Vec<(u32, Recency)>,
}

impl TurnConditions {
    fn is_short(&self) -> bool {
        self.planned_words <= MAX_SHORT_TURN_WORDS
    }
}

/// What a turn responds to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Predecessor {
    /// It is one of a dialogue's first turns, at this position from 0.
    Opening(usize),
    After(DialogueAct),
}

/// What a token does to the text.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum TokenClass {
    StartsWord,
    ContinuesWord,
    Pause,
    Stop,
    /// A line break, or a control token.
    Ends,
}

/// Contexts are corrected in this order, each on top of those before it. The flags say whether the
/// turn is a short one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Context {
    Anywhere(bool),
    After(bool, u32),
    AfterTwo(bool, u32, u32),
    Start(usize),
    StartAfter(bool, Predecessor),
    StartOf(bool, DialogueAct),
    /// Decides only punctuation and the end of the turn.
    Progress {
        /// The bin of the planned length, by [`LENGTH_BINS`].
        length_bin: usize,
        /// The words so far of a short turn; for another, their bin by [`PROGRESS_BINS`].
        progress_bin: usize,
        last: TokenClass,
        /// Whether the turn is to break off. `None` is the context for both.
        is_unfinished: Option<bool>,
    },
}

impl Context {
    fn get_smoothing(self) -> f32 {
        if matches!(self, Self::Anywhere(_)) { WORD_SMOOTHING } else { SMOOTHING }
    }
}

/// People's shares of some classes of token, and the model's so far. The last class is all others.
struct ShareEstimator {
    shares: Vec<f32>,
    expected: Vec<f32>,
    visits: f32,
}

pub struct NgramCalibration {
    token_classes: Vec<TokenClass>,
    /// For each context, the continuations that are a class each.
    tables: HashMap<Context, (Vec<u32>, ShareEstimator)>,
    pub content: ContentWords,
    /// For long turns, and for short ones.
    uptake: [ShareEstimator; 2],
    can_break_off: bool,
}

fn list_contexts(
    token_classes: &[TokenClass],
    conditions: &TurnConditions,
    written: &[u32],
    words: usize,
) -> [Context; 5] {
    let planned = conditions.planned_words;
    let is_short = conditions.is_short();
    let length_bin = LENGTH_BINS.partition_point(|&maximum| maximum < planned);
    let progress_bin = if is_short {
        words.min(planned + 1)
    } else {
        PROGRESS_BINS.partition_point(|&share| share * planned as f64 <= words as f64)
    };
    match *written {
        [] => [
            Context::Anywhere(is_short),
            Context::After(is_short, NO_TOKEN),
            Context::Start(length_bin),
            Context::StartAfter(is_short, conditions.predecessor),
            Context::StartOf(is_short, conditions.planned_act),
        ],
        [.., last] => {
            let before = written.len().checked_sub(2).map_or(NO_TOKEN, |index| written[index]);
            let create_progress = |is_unfinished| Context::Progress {
                length_bin,
                progress_bin,
                last: token_classes[last as usize],
                is_unfinished,
            };
            [
                Context::Anywhere(is_short),
                Context::After(is_short, last),
                Context::AfterTwo(is_short, before, last),
                create_progress(None),
                create_progress(Some(conditions.planned_act == DialogueAct::Unfinished)),
            ]
        }
    }
}

impl NgramCalibration {
    /// Each real turn's tokens end with the line break.
    pub fn new(
        token_classes: Vec<TokenClass>,
        content: ContentWords,
        turns: &[(TurnConditions, &[u32])],
    ) -> Self {
        let mut counts: HashMap<Context, HashMap<u32, f32>> = HashMap::default();
        let mut uptake = [[0.0; CLASSES]; 2];
        for (conditions, tokens) in turns {
            let mut words = 0;
            for (index, &token) in tokens.iter().enumerate() {
                for context in list_contexts(&token_classes, conditions, &tokens[..index], words) {
                    *counts.entry(context).or_default().entry(token).or_default() += 1.0;
                }
                uptake[usize::from(conditions.is_short())]
                    [content.classify_token(token, &conditions.recencies)] += 1.0;
                words += usize::from(token_classes[token as usize] == TokenClass::StartsWord);
            }
        }
        let marks: Vec<u32> =
            (counts.iter().filter(|(context, _)| matches!(context, Context::Anywhere(_))))
                .flat_map(|(_, counts)| {
                    counts.iter().filter(|(_, count)| **count >= MIN_WORD).map(|(&token, _)| token)
                })
                .filter(|&token| {
                    matches!(
                        token_classes[token as usize],
                        TokenClass::Pause | TokenClass::Stop | TokenClass::Ends
                    )
                })
                .collect();
        let tables = counts.into_iter().filter_map(|(context, counts)| {
            let total: f32 = counts.values().sum();
            let frequent = |minimum: f32| {
                counts
                    .iter()
                    .filter(|(_, count)| **count >= minimum)
                    .map(|(&token, _)| token)
                    .collect()
            };
            let mut tokens: Vec<u32> = match context {
                _ if total < MIN_CONTEXT => return None,
                Context::Progress { .. } => marks.clone(),
                Context::Anywhere(_) => frequent(MIN_WORD),
                _ => frequent(MIN_CONTINUATION),
            };
            // How often a content word is due depends on the topic, not on the corpus's average.
            if matches!(context, Context::Anywhere(false)) {
                tokens.retain(|&token| content.classify_token(token, &[]) == CLASSES - 1);
            }
            tokens.sort_unstable();
            tokens.dedup();
            let listed =
                tokens.iter().map(|token| counts.get(token).map_or(0.0, |count| count - DISCOUNT));
            let estimator = ShareEstimator::new(listed, total);
            Some((context, (tokens, estimator)))
        });
        let uptake = uptake.map(|counts| {
            ShareEstimator::new(
                boost_recent_counts(counts).into_iter().take(CLASSES - 1),
                counts.iter().sum(),
            )
        });
        let tables = tables.collect();
        let broken = turns.iter().filter(|(_, tokens)| {
            matches!(tokens, [.., last, _] if token_classes[*last as usize] == TokenClass::Pause)
        });
        let can_break_off = broken.count() as f64 >= MIN_BROKEN_SHARE * turns.len() as f64;
        Self { tables, token_classes, content, uptake, can_break_off }
    }

    /// Rules out tokens far less likely than the likeliest. A correction would otherwise force a common
    /// word or a full stop in where it makes no sense. Speech can still pause or break off anywhere.
    pub fn apply_min_p(&self, weights: &mut [f32]) {
        let minimum = weights.iter().copied().fold(0.0, f32::max) * MIN_P;
        for (weight, class) in weights.iter_mut().zip(&self.token_classes) {
            let is_free =
                self.can_break_off && matches!(class, TokenClass::Pause | TokenClass::Ends);
            *weight = if !is_free && *weight < minimum { 0.0 } else { *weight };
        }
    }

    /// Corrects `weights`, and learns from them.
    pub fn calibrate_weights(
        &mut self,
        conditions: &TurnConditions,
        written: &[u32],
        weights: &mut [f32],
    ) {
        let mut total = weights.iter().map(|&weight| f64::from(weight)).sum();
        let words = written
            .iter()
            .filter(|&&token| self.token_classes[token as usize] == TokenClass::StartsWord)
            .count();
        for context in list_contexts(&self.token_classes, conditions, written, words) {
            if let Some((tokens, estimator)) = self.tables.get_mut(&context) {
                let masses =
                    tokens.iter().map(|&token| f64::from(weights[token as usize])).collect();
                let factors = estimator.update_factors(masses, &mut total, context.get_smoothing());
                tokens
                    .iter()
                    .zip(factors)
                    .for_each(|(&token, factor)| weights[token as usize] *= factor);
            }
        }
        let mut masses = vec![0.0; CLASSES - 1];
        let unseen = Recency::Nowhere as usize;
        masses[unseen] =
            self.content.tokens.iter().map(|&token| f64::from(weights[token as usize])).sum();
        for &(token, recency) in &conditions.recencies {
            masses[recency as usize] += f64::from(weights[token as usize]);
            masses[unseen] -= f64::from(weights[token as usize]);
        }
        let factors = self.uptake[usize::from(conditions.is_short())].update_factors(
            masses,
            &mut total,
            WORD_SMOOTHING,
        );
        self.content.tokens.iter().for_each(|&token| weights[token as usize] *= factors[unseen]);
        for &(token, recency) in &conditions.recencies {
            weights[token as usize] *= factors[recency as usize] / factors[unseen];
        }
    }
}

impl ShareEstimator {
    fn new(counts: impl Iterator<Item = f32>, total: f32) -> Self {
        let mut shares: Vec<f32> = counts.map(|count| count / total.max(1.0)).collect();
        shares.push((1.0 - shares.iter().sum::<f32>()).max(0.0));
        Self { expected: vec![0.0; shares.len()], shares, visits: 0.0 }
    }

    /// What to multiply each listed class by, relative to all others, given the model's `masses` of
    /// them. `total` becomes the sum of all weights after that.
    fn update_factors(
        &mut self,
        mut masses: Vec<f64>,
        total: &mut f64,
        smoothing: f32,
    ) -> Vec<f32> {
        masses.push((*total - masses.iter().sum::<f64>()).max(*total * 1e-6));
        let ratios: Vec<f64> = (self.shares.iter().zip(&self.expected))
            .map(|(share, expected)| {
                f64::from((self.visits * share + smoothing) / (expected + smoothing))
            })
            .collect();
        let corrected: f64 = masses.iter().zip(&ratios).map(|(mass, ratio)| mass * ratio).sum();
        self.expected
            .iter_mut()
            .zip(&masses)
            .for_each(|(expected, mass)| *expected += (mass / corrected) as f32);
        self.visits += 1.0;
        let others = ratios[ratios.len() - 1];
        *total = corrected / others;
        ratios.iter().map(|ratio| (ratio / others) as f32).collect()
    }
}
