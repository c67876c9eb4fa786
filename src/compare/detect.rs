//! Two checks that the features cannot make: are turns copied, and do they answer each other?

use foldhash::{HashMap, HashSet};
use ndarray::Array1;
use rayon::prelude::*;

use super::classifier::{MAX_ENCODED_TURNS, MAX_NGRAM_TURNS};
use super::windows::{Window, Windows, sample_windows};
use crate::error::Result;
use crate::model::Encoder;
use crate::progress::note;
use crate::stats::summary::{compute_mean, compute_ratio, compute_stddev};
use crate::stats::vector;
use crate::store::Store;
use crate::store::corpus::ALL_TURNS;
use crate::text::Tokens;

/// A turn is a copy if it has this many words in a row from the source.
const COPIED_WORDS: usize = 8;

/// A hash of each run of words that would count as a copy.
pub fn hash_word_runs(tokens: &Tokens) -> HashSet<u64> {
    use std::hash::BuildHasher;
    let hasher = foldhash::quality::FixedState::default();
    let words: Vec<u64> = tokens.iter_word_keys().map(|word| hasher.hash_one(word)).collect();
    words.windows(COPIED_WORDS).map(|run| hasher.hash_one(run)).collect()
}

/// The texts of an even sample of one side, by window.
fn sample_texts(windows: &Windows, side: &[Window], turns: usize) -> Result<Vec<Vec<String>>> {
    sample_windows(side, turns).into_iter().map(|window| windows.load_texts(window)).collect()
}

/// The shares of human and of simulated turns that repeat a run of words from the `human` corpus.
/// A human turn must have it from another turn than itself.
pub fn compute_copy_rates(
    store: &Store,
    human: &str,
    windows: &Windows,
) -> Result<[Option<f64>; 2]> {
    let runs_of = |side: &[Window]| -> Result<Vec<HashSet<u64>>> {
        let texts = sample_texts(windows, side, MAX_NGRAM_TURNS)?.concat();
        Ok(texts.par_iter().map(|text| hash_word_runs(&Tokens::new(text))).collect())
    };
    let sides = [runs_of(&windows.human)?, runs_of(&windows.simulated)?];
    let mut occurrences: HashMap<u64, usize> =
        sides.iter().flatten().flatten().map(|&run| (run, 0)).collect();
    for id in store.list_dialogue_ids(human)? {
        store.for_each_turn(human, &id, &ALL_TURNS, |turn| {
            for run in hash_word_runs(&Tokens::new(turn.get_text()?)) {
                if let Some(count) = occurrences.get_mut(&run) {
                    *count += 1;
                }
            }
            Ok(())
        })?;
    }
    let rate = |turns: &[HashSet<u64>], min_count: usize| {
        let copies =
            turns.iter().filter(|runs| runs.iter().any(|run| occurrences[run] >= min_count));
        compute_ratio(copies.count() as f64, turns.len() as f64)
    };
    Ok([rate(&sides[0], 2), rate(&sides[1], 1)])
}

/// How much closer a simulated turn is to the turn before it than to the turns of other dialogues,
/// as a share of the same figure for people.
pub fn compute_coherence(encoder: &Encoder, windows: &Windows) -> Result<Option<f64>> {
    let of = |side| compute_margins(encoder, &sample_texts(windows, side, MAX_ENCODED_TURNS)?);
    let (human, simulated) = (of(&windows.human)?, of(&windows.simulated)?);
    let noise =
        compute_stddev(&human).map_or(f64::INFINITY, |sd| 2.0 * sd / (human.len() as f64).sqrt());
    let Some(human) = compute_mean(&human).filter(|&margin| margin > noise) else {
        note(
            "Coherence is NULL: these real turns are not clearly closer to the turn before them than to others. Use more dialogues.",
        );
        return Ok(None);
    };
    Ok(compute_mean(&simulated).map(|simulated| simulated / human))
}

fn compute_margins(encoder: &Encoder, windows: &[Vec<String>]) -> Result<Vec<f64>> {
    let texts: Vec<&str> = windows.iter().flatten().map(String::as_str).collect();
    let embeddings: Vec<Array1<f64>> =
        encoder.embed_texts(&texts)?.iter().map(|v| vector::to_f64(v).into()).collect();
    let total =
        |vectors: &[Array1<f64>]| vectors.iter().cloned().reduce(|a, b| a + b).unwrap_or_default();
    let (all, mut rest, mut margins) = (total(&embeddings), &embeddings[..], Vec::new());
    for window in windows {
        let window_embeddings;
        (window_embeddings, rest) = rest.split_at(window.len());
        if window_embeddings.len() > 1 && window_embeddings.len() < embeddings.len() {
            let other_mean = (&all - total(window_embeddings))
                / (embeddings.len() - window_embeddings.len()) as f64;
            margins.extend(
                window_embeddings
                    .windows(2)
                    .map(|pair| pair[1].dot(&pair[0]) - pair[1].dot(&other_mean)),
            );
        }
    }
    Ok(margins)
}
