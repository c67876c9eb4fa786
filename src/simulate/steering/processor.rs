//! The logits processor of a steered turn: n-gram calibration, a bias toward the speaker's feature
//! targets, and a penalty on copying the prompt.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use rand::Rng;

use super::act::{DialogueAct, MAX_SHORT_TURN_WORDS, TurnPlan};
use super::ngrams::{NgramCalibration, Predecessor, TokenClass, TurnConditions};
use super::population::Opening;
use super::target::{SteeredFeature, TurnTarget};
use super::uptake::ContentWords;
use crate::error::Result;
use crate::model::{LogitsProcessor, TokenCodec};
use crate::stats;
use crate::store::corpus::Turn;
use crate::text::count_words;
use crate::text::measure::{Measure, TokenizedTurn};

/// N-grams are learned from openings. If they have fewer words than this, later turns are added.
const MIN_WORDS: usize = 40_000;
const MAX_WORDS: usize = 400_000;
/// The words after an opening that stand for the example in a simulated pair's prompt.
const EXAMPLE_WORDS: usize = 150;
/// Of one dialogue.
const MAX_TURNS: usize = 100;
/// Real turns are given a planned length this far off their own, so that the model learns to end
/// near its plan, where a sentence allows, and not exactly on it.
const PLAN_NOISE: f64 = 0.25;
/// For tokens with a character that the corpus never has, such as a digit in a transcript of speech.
const UNSEEN_CHARACTER_FACTOR: f32 = 0.003;
/// A character in fewer of its tokens than this share is noise.
const MAX_NOISE_SHARE: f64 = 2e-5;
/// For other tokens that its people never use.
const UNSEEN_TOKEN_FACTOR: f32 = 0.3;
/// A smaller corpus says too little about what its people never write.
const MIN_TOKENS_FOR_PRIORS: usize = 20_000;
/// Context settles most tokens, so a bias must be this much stronger than if all were free.
const GAIN: f64 = 1.5;
/// In standard deviations of a token's weight in the lexicon.
const MAX_BIAS: f64 = 0.5;
const MAX_WEIGHT: f64 = 3.0;
/// A token that would repeat this many tokens of the prompt, and one more, is made less likely.
const COPY_TOKENS: usize = 3;
const COPY_PENALTY: f32 = 0.15;

pub struct TokenSteering {
    codec: Arc<dyn TokenCodec>,
    calibration: Arc<Mutex<NgramCalibration>>,
    /// A factor for each token.
    priors: Vec<f32>,
    /// For each steered feature that a lexicon pools.
    lexicon_biases: Vec<Option<LexiconBias>>,
}

struct LexiconBias {
    /// The feature's value in the corpus, and the standard deviation of one token's part in it.
    mean: f64,
    spread: f64,
    /// Each token's part, in standard deviations from the mean.
    weights: Vec<f32>,
}

fn classify_token(token: &str) -> TokenClass {
    match token.chars().last() {
        None => TokenClass::Ends,
        _ if token.contains('\n') => TokenClass::Ends,
        _ if token.starts_with(' ') => TokenClass::StartsWord,
        Some('.' | '?' | '!') => TokenClass::Stop,
        Some(',' | ';' | ':' | '-') => TokenClass::Pause,
        _ => TokenClass::ContinuesWord,
    }
}

fn find_predecessor(before: &[Turn]) -> Predecessor {
    match before {
        [_, _, .., last] => Predecessor::After(DialogueAct::classify_text(&last.text)),
        _ => Predecessor::Opening(before.len()),
    }
}

impl TokenSteering {
    /// `own_turns` are the visible turns of the simulated speakers, whose words are never penalised.
    pub fn new<'a>(
        codec: Arc<dyn TokenCodec>,
        openings: &[Opening],
        own_turns: impl Iterator<Item = &'a Turn>,
        steered: &[SteeredFeature],
        seed: u64,
    ) -> Result<Self> {
        let vocabulary = codec.list_vocabulary();
        let turns = encode_training_turns(&*codec, openings)?;
        let mut counts = vec![0.0; vocabulary.len()];
        turns.iter().flatten().flatten().for_each(|&token| counts[token as usize] += 1.0);
        let content = ContentWords::new(&vocabulary, &counts);
        let mut rng = stats::create_rng(seed, "planned lengths");
        let (mut examples, mut texts) = (Vec::new(), Vec::new());
        for (opening, tokens) in openings.iter().zip(&turns) {
            let real = &opening.dialogue.turns;
            let later = real[tokens.len()..].iter().scan(0, |sum, turn| {
                let before = *sum;
                *sum += count_words(&turn.text);
                (before < EXAMPLE_WORDS).then_some(&*turn.text)
            });
            let elsewhere = encode_all(&*codec, later)?.concat();
            for position in 0..tokens.len() {
                let TurnPlan { words, act: planned_act } =
                    TurnPlan::from_text(&real[position].text);
                let perturbed = (words as f64 * rng.random_range(-PLAN_NOISE..PLAN_NOISE).exp())
                    .round() as usize;
                let planned_words = if words <= MAX_SHORT_TURN_WORDS {
                    words
                } else {
                    perturbed.max(MAX_SHORT_TURN_WORDS + 1)
                };
                let recencies = content.list_recencies(&elsewhere, &tokens[..position]);
                examples.push((
                    TurnConditions {
                        planned_words,
                        planned_act,
                        predecessor: find_predecessor(&real[..position]),
                        recencies,
                    },
                    &tokens[position][..],
                ));
                texts.push(TokenizedTurn::new(&real[position].text));
            }
        }
        let texts: Vec<_> = texts.iter().collect();
        Ok(Self {
            priors: compute_priors(&*codec, &vocabulary, &counts, own_turns)?,
            lexicon_biases: steered
                .iter()
                .map(|feature| LexiconBias::new(feature, &vocabulary, &counts, &texts))
                .collect(),
            calibration: Arc::new(Mutex::new(NgramCalibration::new(
                vocabulary.iter().map(|token| classify_token(token)).collect(),
                content,
                &examples,
            ))),
            codec,
        })
    }

    pub fn create_processor(
        &self,
        transcript: &str,
        own_texts: &[&str],
        target: &TurnTarget,
        history: &[Turn],
    ) -> Result<TurnProcessor> {
        let mut exponents = vec![0.0; self.priors.len()];
        for (bias, required) in self.lexicon_biases.iter().zip(target.compute_required_values()) {
            let Some(LexiconBias { mean, spread, weights }) = bias else { continue };
            let strength = (GAIN * (required - mean) / spread).clamp(-MAX_BIAS, MAX_BIAS) as f32;
            exponents
                .iter_mut()
                .zip(weights)
                .for_each(|(exponent, weight)| *exponent += strength * weight);
        }
        let mut continuations: HashMap<Vec<u32>, Vec<u32>> = HashMap::default();
        for run in self.codec.encode_text(transcript)?.windows(COPY_TOKENS + 1) {
            let followers = continuations.entry(run[..COPY_TOKENS].to_vec()).or_default();
            followers.extend(Some(run[COPY_TOKENS]).filter(|token| !followers.contains(token)));
        }
        let elsewhere = own_texts.iter().copied();
        let elsewhere = encode_all(&*self.codec, elsewhere)?.concat();
        let turns = encode_all(&*self.codec, history.iter().map(|turn| &*turn.text))?;
        let recencies =
            lock_calibration(&self.calibration).content.list_recencies(&elsewhere, &turns);
        Ok(TurnProcessor {
            calibration: Arc::clone(&self.calibration),
            conditions: TurnConditions {
                planned_words: target.words,
                planned_act: target.act,
                predecessor: find_predecessor(history),
                recencies,
            },
            factors: self
                .priors
                .iter()
                .zip(exponents)
                .map(|(prior, exponent)| prior * f32::exp(exponent))
                .collect(),
            continuations,
            before: turns.concat(),
        })
    }
}

/// As they stand in a transcript.
fn encode_all<'a>(
    codec: &dyn TokenCodec,
    texts: impl Iterator<Item = &'a str>,
) -> Result<Vec<Vec<u32>>> {
    texts
        .map(|text| {
            codec.encode_text(&format!(
                " {}\n",
                text.split_whitespace().collect::<Vec<_>>().join(" ")
            ))
        })
        .collect()
}

/// For each of the first openings, the tokens of the turns that n-grams are learned from.
fn encode_training_turns(
    codec: &dyn TokenCodec,
    openings: &[Opening],
) -> Result<Vec<Vec<Vec<u32>>>> {
    let words = |turns: &[Turn]| turns.iter().map(|turn| count_words(&turn.text)).sum::<usize>();
    let has_min_words =
        openings.iter().map(|opening| words(opening.turns)).sum::<usize>() >= MIN_WORDS;
    let (mut learned, mut total) = (Vec::new(), 0);
    for opening in openings {
        let is_whole = !has_min_words && total < MIN_WORDS;
        let turns = if is_whole { &opening.dialogue.turns } else { opening.turns };
        learned.push(encode_all(codec, turns.iter().take(MAX_TURNS).map(|turn| &*turn.text))?);
        total += words(turns);
        if total > MAX_WORDS {
            break;
        }
    }
    Ok(learned)
}

/// A turn can end only with a plain line break, so that there is one ending to correct.
fn compute_priors<'a>(
    codec: &dyn TokenCodec,
    vocabulary: &[String],
    counts: &[f64],
    own_turns: impl Iterator<Item = &'a Turn>,
) -> Result<Vec<f32>> {
    let mut used: Vec<bool> = counts.iter().map(|&count| count > 0.0).collect();
    for turn in own_turns.take(MAX_WORDS / 10) {
        codec
            .encode_text(&format!(" {}", turn.text))?
            .iter()
            .for_each(|&token| used[token as usize] = true);
    }
    let mut characters: HashMap<char, f64> = HashMap::default();
    for (token, count) in vocabulary.iter().zip(counts) {
        token.chars().for_each(|c| *characters.entry(c).or_default() += count);
    }
    let total: f64 = counts.iter().sum();
    let is_unseen =
        |c: char| characters.get(&c).is_none_or(|count| *count <= total * MAX_NOISE_SHARE);
    let is_large_corpus = total >= MIN_TOKENS_FOR_PRIORS as f64;
    let prior = |(token, &used): (&String, &bool)| match token.as_str() {
        "\n" => 1.0,
        _ if classify_token(token) == TokenClass::Ends => 0.0,
        _ if token.chars().any(|c| is_unseen(c) && (is_large_corpus || !c.is_alphanumeric())) => {
            UNSEEN_CHARACTER_FACTOR
        }
        // A model that is kept from ending a turn would otherwise go on with marks such as `.--`.
        _ if is_large_corpus && !used && !token.contains(char::is_alphanumeric) => {
            UNSEEN_CHARACTER_FACTOR
        }
        _ if is_large_corpus && !used => UNSEEN_TOKEN_FACTOR,
        _ => 1.0,
    };
    Ok(vocabulary.iter().zip(&used).map(prior).collect())
}

impl LexiconBias {
    fn new(
        feature: &SteeredFeature,
        vocabulary: &[String],
        counts: &[f64],
        texts: &[&TokenizedTurn],
    ) -> Option<Self> {
        let Measure::Pooled(..) = feature.measure else { return None };
        let mean = feature.compute_value(texts)?;
        // The inside of a word is no word of the lexicon.
        let part = |token: &String| match classify_token(token) {
            TokenClass::StartsWord | TokenClass::Pause | TokenClass::Stop => feature
                .compute_value(&[&TokenizedTurn::new(token)])
                .map_or(0.0, |value| value - mean),
            TokenClass::ContinuesWord | TokenClass::Ends => 0.0,
        };
        let parts: Vec<f64> = vocabulary.iter().map(part).collect();
        let squares: f64 = parts.iter().zip(counts).map(|(part, count)| part * part * count).sum();
        let spread =
            Some((squares / counts.iter().sum::<f64>()).sqrt()).filter(|&spread| spread > 0.0)?;
        Some(Self {
            mean,
            spread,
            weights: parts
                .iter()
                .map(|part| (part / spread).clamp(-MAX_WEIGHT, MAX_WEIGHT) as f32)
                .collect(),
        })
    }
}

pub struct TurnProcessor {
    calibration: Arc<Mutex<NgramCalibration>>,
    conditions: TurnConditions,
    factors: Vec<f32>,
    /// The dialogue so far.
    before: Vec<u32>,
    /// What followed each run of tokens in the prompt.
    continuations: HashMap<Vec<u32>, Vec<u32>>,
}

impl LogitsProcessor for TurnProcessor {
    fn is_stateful(&self) -> bool {
        true
    }

    fn adjust_probabilities(&self, written: &[u32], weights: &mut [f32]) {
        if let Some(run) = written.last_chunk::<COPY_TOKENS>() {
            let own = written
                .windows(COPY_TOKENS + 1)
                .filter(|earlier| earlier.starts_with(run))
                .map(|earlier| &earlier[COPY_TOKENS]);
            self.continuations
                .get(&run[..])
                .into_iter()
                .flatten()
                .chain(own)
                .for_each(|&token| weights[token as usize] *= COPY_PENALTY);
        }
        weights.iter_mut().zip(&self.factors).for_each(|(weight, factor)| *weight *= factor);
        let mut calibration = lock_calibration(&self.calibration);
        calibration.content.apply_repetition_penalty(&self.before, written, weights);
        if !written.is_empty() {
            calibration.apply_min_p(weights);
        }
        calibration.calibrate_weights(&self.conditions, written, weights);
    }
}

fn lock_calibration(calibration: &Mutex<NgramCalibration>) -> MutexGuard<'_, NgramCalibration> {
    calibration.lock().unwrap_or_else(PoisonError::into_inner)
}
