//! What a dialogue is about, from its most distinctive words. Unlike a summary, they cost no request.

use foldhash::{HashMap, HashSet};

use crate::store::corpus::Dialogue;
use crate::text::Tokens;

const SUBJECT_WORDS: usize = 30;
/// Document frequencies come from an even sample of a larger corpus.
const MAX_DIALOGUES: usize = 2000;

#[derive(Default)]
pub struct Keywords {
    doc_freq: HashMap<String, usize>,
    dialogue_count: usize,
}

fn list_content_words(dialogue: &Dialogue) -> Vec<String> {
    let is_content = |word: &&str| word.len() > 3 && word.chars().all(char::is_alphabetic);
    let list =
        |text| Tokens::new(text).iter().filter(is_content).map(String::from).collect::<Vec<_>>();
    dialogue.turns.iter().flat_map(|turn| list(&turn.text)).collect()
}

impl Keywords {
    pub fn new<'a>(corpus: impl ExactSizeIterator<Item = &'a Dialogue>) -> Self {
        let (mut keywords, step) = (Self::default(), corpus.len().div_ceil(MAX_DIALOGUES).max(1));
        for dialogue in corpus.step_by(step) {
            keywords.dialogue_count += 1;
            for word in list_content_words(dialogue).into_iter().collect::<HashSet<_>>() {
                *keywords.doc_freq.entry(word).or_default() += 1;
            }
        }
        keywords
    }

    /// The most distinctive words by tf-idf, best first.
    pub fn find_subject(&self, dialogue: &Dialogue) -> Vec<String> {
        let mut words = list_content_words(dialogue);
        words.sort_unstable();
        let weigh = |run: &[String]| {
            let doc_freq = self.doc_freq.get(&run[0]).copied().unwrap_or(0);
            run.len() as f64 * ((1 + self.dialogue_count) as f64 / (1 + doc_freq) as f64).ln()
        };
        let mut runs: Vec<_> =
            words.chunk_by(|a, b| a == b).map(|run| (weigh(run), &run[0])).collect();
        runs.sort_by(|a, b| b.0.total_cmp(&a.0));
        runs.into_iter().take(SUBJECT_WORDS).map(|(_, word)| word.clone()).collect()
    }
}

/// A dialogue's own topic, or what its survey calls one. Keywords are no substitute: a small model
/// forces them into its turns.
pub fn find_topic(dialogue: &Dialogue) -> Option<String> {
    let surveys =
        dialogue.participants.iter().filter_map(|person| person.meta.as_ref()?.as_object());
    let stated = surveys.flatten().find_map(|(column, value)| {
        let is_topic = column.to_lowercase().ends_with("topic");
        value.as_str().filter(|text| is_topic && text.contains(char::is_alphabetic))
    });
    dialogue.topic.as_deref().or(stated).map(String::from)
}
