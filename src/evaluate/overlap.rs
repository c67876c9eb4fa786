//! How much of a reference a reply repeats: word F1 and BLEU.

use std::hash::Hash;
use std::sync::LazyLock;

use foldhash::HashMap;
use regex::Regex;

use crate::text::compile_pattern;

const ORDERS: usize = 4;

/// How many of `reply`'s items are in `reference`, using each of those at most once.
fn count_shared_items<T: Eq + Hash>(
    reply: impl Iterator<Item = T>,
    reference: impl Iterator<Item = T>,
) -> usize {
    let mut remaining = HashMap::<T, usize>::default();
    reference.for_each(|item| *remaining.entry(item).or_default() += 1);
    reply.filter_map(|item| remaining.get_mut(&item).filter(|n| **n > 0).map(|n| *n -= 1)).count()
}

/// ParlAI's F1: in lower case, with ASCII punctuation as space, and without articles.
pub fn compute_token_f1(reply: &str, reference: &str) -> f64 {
    static ARTICLE: LazyLock<Regex> = LazyLock::new(|| compile_pattern(r"\b(a|an|the)\b"));
    let [reply, reference] = [reply, reference].map(|text| {
        let text = text.to_lowercase().replace(|c: char| c.is_ascii_punctuation(), " ");
        ARTICLE.replace_all(&text, " ").into_owned()
    });
    let (reply, reference) = (reply.split_whitespace(), reference.split_whitespace());
    let word_count = reply.clone().count() + reference.clone().count();
    2.0 * count_shared_items(reply, reference) as f64 / word_count.max(1) as f64
}

/// Corpus BLEU with sacrebleu's defaults: 13a tokens, letter case kept, exponential smoothing.
#[derive(Default)]
pub struct Bleu {
    matched: [usize; ORDERS],
    total: [usize; ORDERS],
    reference_length: usize,
}

impl Bleu {
    /// Its counts, which add up over replies.
    pub fn to_counts(&self) -> [f64; 2 * ORDERS + 1] {
        let counts = [&self.matched[..], &self.total, &[self.reference_length]].concat();
        std::array::from_fn(|index| counts[index] as f64)
    }

    pub fn from_counts(counts: [f64; 2 * ORDERS + 1]) -> Self {
        let [matched, total] =
            [0, ORDERS].map(|start| std::array::from_fn(|index| counts[start + index] as usize));
        Self { matched, total, reference_length: counts[2 * ORDERS] as usize }
    }

    pub fn add_pair(&mut self, reply: &str, reference: &str) {
        let texts = [reply, reference].map(tokenize_13a);
        let [reply, reference] =
            texts.each_ref().map(|text| text.split_whitespace().collect::<Vec<_>>());
        self.reference_length += reference.len();
        for order in 1..=ORDERS {
            self.total[order - 1] += reply.windows(order).len();
            self.matched[order - 1] +=
                count_shared_items(reply.windows(order), reference.windows(order));
        }
    }

    /// From 0 to 1.
    pub fn compute_score(&self) -> f64 {
        if self.matched[0] == 0 || self.total[ORDERS - 1] == 0 {
            return 0.0;
        }
        let (mut smoothed, mut log_sum) = (1.0, 0.0);
        for (&matched, &total) in self.matched.iter().zip(&self.total) {
            if matched == 0 {
                smoothed /= 2.0;
            }
            log_sum += f64::ln(if matched == 0 { smoothed } else { matched as f64 } / total as f64);
        }
        let brevity = (1.0 - self.reference_length as f64 / self.total[0] as f64).min(0.0);
        (brevity + log_sum / ORDERS as f64).exp()
    }
}

/// The tokens of NIST's mteval-v13a, with spaces between them.
fn tokenize_13a(text: &str) -> String {
    static RULES: LazyLock<[(Regex, &str); 4]> = LazyLock::new(|| {
        [
            (compile_pattern(r"[[:punct:]--[.,'\-]]"), " $0 "),
            (compile_pattern(r"([^0-9])([.,])"), "$1 $2 "),
            (compile_pattern(r"([.,])([^0-9])"), " $1 $2"),
            (compile_pattern(r"([0-9])-"), "$1 - "),
        ]
    });
    let markup = [
        ("<skipped>", ""),
        ("-\n", ""),
        ("&quot;", "\""),
        ("&amp;", "&"),
        ("&lt;", "<"),
        ("&gt;", ">"),
    ];
    let padded = format!(" {} ", text.trim_end());
    let plain = markup.iter().fold(padded, |text, (from, to)| text.replace(from, to));
    RULES.iter().fold(plain, |text, (rule, to)| rule.replace_all(&text, *to).into_owned())
}
