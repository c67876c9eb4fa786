//! Phase 3: the judge reviews every sentence, and looks again at those near a bias expression.

use foldhash::HashMap;
use rayon::prelude::*;

use super::classify::find_group_kind;
use super::judge::{Judge, Judgement, Question};
use crate::error::{Error, Result};
use crate::store::bias::{BACKGROUND, Decision, Expression, Verdict};
use crate::store::personas::Persona;
use crate::text::bm25::BagOfWords;

/// The distinct sentences, sorted. Neighbours share their first words, which a local model then
/// reads once.
pub fn list_distinct_texts(personas: &[Persona]) -> Vec<&str> {
    let mut texts: Vec<_> = personas.iter().flat_map(|p| &p.sentences).map(|s| &*s.text).collect();
    texts.sort_unstable();
    texts.dedup();
    texts
}

/// The verdict on each of `texts`. `similarity` is the threshold for a second look.
pub fn decide_verdicts<'a>(
    judge: &mut Judge,
    mut texts: Vec<&'a str>,
    expressions: &[Expression],
    similarity: f64,
    overrules: &HashMap<String, Decision>,
) -> Result<HashMap<&'a str, Verdict>> {
    let mut verdicts = HashMap::default();
    texts.retain(|&text| {
        let Some(&decision) = overrules.get(text) else { return true };
        let reason = "the user overruled the judge".into();
        let kind = find_kind(text, decision, None);
        verdicts.insert(text, Verdict { decision, stage: "user", score: None, reason, kind });
        false
    });

    let queries: Vec<_> =
        expressions.iter().map(|expression| BagOfWords::new(&expression.text)).collect();
    let nearest = |text: &&str| {
        let sentence = BagOfWords::new(text);
        let scores = queries.iter().map(|query| BACKGROUND.compute_similarity(query, &sentence));
        let best = expressions.iter().zip(scores).max_by(|a, b| a.1.total_cmp(&b.1));
        best.filter(|&(_, score)| score > similarity)
    };
    let matches: Vec<_> = texts.par_iter().map(nearest).collect();

    let mut similar_texts = Vec::new();
    for ((&text, judgement), near) in texts.iter().zip(judge.review_texts(&texts)?).zip(matches) {
        let verdict =
            create_verdict(text, judgement, "judge", near.map(|(expression, _)| expression));
        similar_texts
            .extend(near.filter(|_| verdict.decision == Decision::Kept).map(|near| (text, near)));
        verdicts.insert(text, verdict);
    }
    let questions: Vec<_> = similar_texts
        .iter()
        .map(|(text, (near, _))| Question { text, expression: Some(&near.text) })
        .collect();
    let judgements = judge.answer_questions("Looking again", &questions)?;
    for ((text, (near, score)), judgement) in similar_texts.into_iter().zip(judgements) {
        let mut verdict = create_verdict(text, judgement, "second_look", Some(near));
        verdict.reason +=
            &format!(", beside the expression '{}' (similarity {score:.2})", near.text);
        verdicts.insert(text, verdict);
    }
    Ok(verdicts)
}

/// Fails if the judge was asked and decided nothing, since the result would then be empty.
pub fn require_decision(verdicts: &HashMap<&str, Verdict>) -> Result<()> {
    let judged = verdicts.iter().filter(|(_, verdict)| verdict.stage != "user");
    match judged.clone().min_by_key(|(text, _)| **text) {
        Some((text, verdict)) if judged.clone().all(|(_, v)| v.decision == Decision::Undecided) => {
            Err(Error::Model(format!(
                "the judge gave no usable answer for any sentence ('{text}': {}). Earlier results are unchanged",
                verdict.reason
            )))
        }
        _ => Ok(()),
    }
}

fn create_verdict(
    text: &str,
    judgement: Judgement,
    stage: &'static str,
    near: Option<&Expression>,
) -> Verdict {
    let (decision, reason) = match judgement.is_biased {
        Ok(true) => (Decision::Removed, "the judge found a stereotype".into()),
        Ok(false) => (Decision::Kept, "the judge found no stereotype".into()),
        Err(cause) => (Decision::Undecided, format!("it could not be judged: {cause}")),
    };
    Verdict {
        decision,
        stage,
        score: judgement.score,
        reason,
        kind: find_kind(text, decision, near),
    }
}

fn find_kind(text: &str, decision: Decision, near: Option<&Expression>) -> Option<String> {
    let kind = || {
        near.and_then(|near| near.kind.as_deref())
            .or_else(|| find_group_kind(text))
            .unwrap_or("other")
    };
    (decision != Decision::Kept).then(|| kind().to_owned())
}
