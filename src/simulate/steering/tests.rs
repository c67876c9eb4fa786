//! Token steering, with a fake model whose vocabulary is a few words.

use std::sync::Arc;

use super::population::Opening;
use super::processor::TokenSteering;
use super::target::{DialogueSpec, SteeredFeature, TurnTarget};
use super::{DialogueAct, TurnPlan};
use crate::error::Result;
use crate::model::{LogitsProcessor, TokenCodec};
use crate::store::corpus::{Dialogue, Turn};
use crate::text::lexicon::{LexiconBuilder, LexiconKind};
use crate::text::measure::Measure;

const VOCABULARY: [&str; 7] = ["\n", " uh", " well", " good", " bad", " it", " €"];

/// Each word of [`VOCABULARY`] is one token.
struct FakeCodec;

fn find_token(text: &str) -> usize {
    VOCABULARY.iter().position(|token| token.trim_start_matches(' ') == text).unwrap()
}

impl TokenCodec for FakeCodec {
    fn encode_text(&self, text: &str) -> Result<Vec<u32>> {
        let words = text.split_whitespace().chain(text.ends_with('\n').then_some("\n"));
        Ok(words.map(|word| find_token(word) as u32).collect())
    }

    fn list_vocabulary(&self) -> Vec<String> {
        VOCABULARY.map(String::from).into()
    }
}

/// Steering that is fitted on 100 dialogues, each with these turns.
fn fit_steering(texts: &[&str], features: &[SteeredFeature]) -> TokenSteering {
    let turns = texts.iter().map(|&text| Turn { text: text.into(), ..Turn::default() });
    let dialogue = Dialogue { turns: turns.collect(), ..Dialogue::default() };
    let create_opening = |_| Opening {
        dialogue: &dialogue,
        turns: &dialogue.turns,
        rest: &[],
        speakers: ["a", "b"],
        length_changes: 0,
    };
    let openings: Vec<_> = (0..100).map(create_opening).collect();
    TokenSteering::new(Arc::new(FakeCodec), &openings, [].iter(), features, 0).unwrap()
}

/// The next token's distribution, for a model that finds all tokens equally likely.
fn predict_probabilities(
    steering: &TokenSteering,
    prompt: &str,
    target: &TurnTarget,
    written: &str,
) -> Vec<f32> {
    let processor = steering.create_processor(prompt, &[], target, &[]).unwrap();
    let mut weights = vec![1.0 / VOCABULARY.len() as f32; VOCABULARY.len()];
    processor.adjust_probabilities(&FakeCodec.encode_text(written).unwrap(), &mut weights);
    let total: f32 = weights.iter().sum();
    weights.iter().map(|weight| weight / total).collect()
}

/// The same, once the calibration has seen this context often.
fn predict_calibrated(steering: &TokenSteering, target: &TurnTarget, written: &str) -> Vec<f32> {
    (0..500).for_each(|_| drop(predict_probabilities(steering, "", target, written)));
    predict_probabilities(steering, "", target, written)
}

#[test]
fn first_words_converge_to_those_of_the_corpus() {
    let steering = fit_steering(&["uh", "uh", "uh", "well", "uh", "uh", "uh", "well"], &[]);
    let create_turn = |_| Turn { text: "uh".into(), ..Turn::default() };
    let (target, history) = (TurnTarget::from_text("well"), [0; 3].map(create_turn));
    let processor = steering.create_processor("", &[], &target, &history).unwrap();
    let sample = |_| {
        let mut weights = vec![1.0 / 7.0; 7];
        processor.adjust_probabilities(&[], &mut weights);
        (weights[find_token("uh")] + weights[find_token("well")]) / weights.iter().sum::<f32>()
    };
    let shares: Vec<f32> = (0..500).map(sample).collect();
    assert!(shares[0] < 0.4 && shares[499] > 0.95, "{} {}", shares[0], shares[499]);
}

#[test]
fn a_turn_ends_near_its_planned_length() {
    let text = "it it it it it it it it it it";
    let (steering, target) = (fit_steering(&[text, text], &[]), TurnTarget::from_text(text));
    let [early, late] = ["it it", text]
        .map(|written| predict_calibrated(&steering, &target, written)[find_token("\n")]);
    assert!(early < 0.02 && late > 0.3, "{early} {late}");
}

#[test]
fn a_symbol_absent_from_the_corpus_has_near_zero_probability() {
    let weights = predict_probabilities(
        &fit_steering(&["uh", "well"], &[]),
        "",
        &TurnTarget::from_text("uh"),
        "",
    );
    assert!((weights[find_token("€")] / weights[find_token("good")] - 0.003).abs() < 1e-6);
}

#[test]
fn a_token_that_would_copy_the_prompt_is_less_likely() {
    let target = TurnTarget::from_text("uh well it good bad");
    let weights = predict_probabilities(
        &fit_steering(&["uh"], &[]),
        "uh well uh good",
        &target,
        "uh well uh",
    );
    assert!((weights[find_token("good")] / weights[find_token("bad")] - 0.15).abs() < 1e-6);
}

#[test]
fn a_lexicon_biases_tokens_toward_the_speakers_target() {
    let mut builder = LexiconBuilder::default();
    builder.add_entry("good", "mood", 1.0);
    builder.add_entry("bad", "mood", -1.0);
    let measure = Measure::Pooled(Arc::new(builder.build(LexiconKind::Weighted)), 0);
    let features = [SteeredFeature { name: "mood".into(), measure, spread: 1.0, is_sign: false }];
    let compute_odds = |mood: f64| {
        let turn_plans = vec![TurnPlan { words: 4, act: DialogueAct::Statement }];
        let spec = DialogueSpec {
            turn_plans,
            opening_turns: 1,
            targets: [vec![mood], vec![0.0]],
            matched_opening: None,
        };
        let steering = fit_steering(&["good bad", "bad good"], &features);
        let weights =
            predict_probabilities(&steering, "", &TurnTarget::new(&features, &spec, &[], 200), "");
        weights[find_token("good")] / weights[find_token("bad")]
    };
    assert!(compute_odds(0.3) > 1.5 && compute_odds(-0.3) < 1.0 / 1.5);
    assert!((compute_odds(0.0) - 1.0).abs() < 1e-6);
}
