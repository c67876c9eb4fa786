//! Next replies scored against what people said: Hits@1, F1 and BLEU.

use super::overlap::{Bleu, compute_token_f1};
use super::paired::{
    DialogueSums, add_to_dialogue, compute_change_interval, compute_totals, divide_by_count,
};
use crate::error::{Result, bail};
use crate::progress::note;
use crate::store::corpus::{Dialogue, Turn};
use crate::store::table::{Table, row};

const COLUMNS: [&str; 6] = ["corpus", "replies", "empty", "hits_at_1", "f1", "bleu"];
const INTERVAL_COLUMNS: [&str; 6] = [
    "hits_at_1_change_low",
    "hits_at_1_change_high",
    "f1_change_low",
    "f1_change_high",
    "bleu_change_low",
    "bleu_change_high",
];

#[derive(Default)]
pub struct ReplyScores<'a> {
    /// The dialogue id and the true reply of each exchange.
    references: Vec<(&'a str, &'a str)>,
    empty_count: usize,
    hits: DialogueSums<'a, 2>,
    f1: DialogueSums<'a, 2>,
    bleu: DialogueSums<'a, 9>,
}

impl<'a> ReplyScores<'a> {
    /// `dialogues` are those of [`super::replies::build_dialogues`].
    pub fn new(dialogues: &'a [Dialogue]) -> Self {
        let mut scores = Self::default();
        for Dialogue { id, turns, .. } in dialogues {
            for Turn { text, meta, .. } in turns {
                let Some(meta) = meta else { continue };
                let Some(reference) = meta["reference"].as_str() else { continue };
                scores.references.push((id, reference));
                scores.empty_count += usize::from(text.is_empty());
                if let Some(hit) = meta["hit"].as_f64() {
                    add_to_dialogue(&mut scores.hits, id, [hit, 1.0]);
                }
                add_to_dialogue(&mut scores.f1, id, [compute_token_f1(text, reference), 1.0]);
                // ConvAI2 is in lower case, and a model should lose nothing for using capitals.
                let mut bleu = Bleu::default();
                bleu.add_pair(&text.to_lowercase(), &reference.to_lowercase());
                add_to_dialogue(&mut scores.bleu, id, bleu.to_counts());
            }
        }
        scores
    }

    /// One row. With a `baseline`, it also has the interval of each figure's change from it.
    pub fn summarize_scores(&self, name: &str, baseline: Option<&Self>) -> Result<Table> {
        if self.hits.is_empty() {
            note("Hits@1 needs a file with candidates, and a local model or a column 'choice'.");
        }
        let compute_bleu = |counts| Some(Bleu::from_counts(counts).compute_score());
        let [hits, f1] = [&self.hits, &self.f1].map(|sums| divide_by_count(compute_totals(sums)));
        let bleu = compute_bleu(compute_totals(&self.bleu));
        let mut row = row![name, self.references.len(), self.empty_count, hits, f1, bleu];
        let Some(baseline) = baseline else { return Ok(Table::new(&COLUMNS, [row])) };
        if baseline.references != self.references {
            bail!(
                "argument 'against' must be a corpus that evaluate_replies made from the same dialogues as '{name}'"
            );
        }
        for [low, high] in [
            compute_change_interval(&baseline.hits, &self.hits, divide_by_count),
            compute_change_interval(&baseline.f1, &self.f1, divide_by_count),
            compute_change_interval(&baseline.bleu, &self.bleu, compute_bleu),
        ] {
            row.extend(row![low, high]);
        }
        Ok(Table::new(&[COLUMNS, INTERVAL_COLUMNS].concat(), [row]))
    }
}
