//! A lexicon while it is being read.

use foldhash::{HashMap, HashSet};

use crate::import::Omissions;
use crate::import::spelling::normalize_category;
use crate::progress::note;
use crate::text::lexicon::{LexiconKind, Term};
use crate::text::normalize_nfc;

const MAX_EXAMPLES: usize = 5;

/// A lexicon as it was read.
pub struct Entries {
    pub kind: LexiconKind,
    pub terms: Vec<Term>,
    pub omissions: Omissions,
    /// Whether the terms came out of DLATK's tokenizer, so that DLATK matches each as it is or never.
    pub is_tokenized: bool,
}

impl Entries {
    pub(super) fn new(kind: LexiconKind) -> Self {
        Self { kind, terms: Vec::new(), omissions: Omissions::default(), is_tokenized: false }
    }

    /// Gives all spellings of a category the shortest one, or the first of those.
    pub(super) fn unify_categories(&mut self) {
        let mut seen = HashSet::default();
        let spellings =
            self.terms.iter().map(|row| &row.category).filter(|&name| seen.insert(name));
        let mut spellings =
            Vec::from_iter(spellings.map(|name| (normalize_category(name), name.clone())));
        spellings.sort_by(|a, b| (&a.0, a.1.len()).cmp(&(&b.0, b.1.len())));
        let mut replacements = HashMap::default();
        for group in spellings.chunk_by(|a, b| a.0 == b.0) {
            for (_, spelling) in &group[1..] {
                note(format!("The category '{spelling}' is read as '{}'.", group[0].1));
                replacements.insert(spelling, &group[0].1);
            }
        }
        for Term { category, .. } in &mut self.terms {
            if let Some(name) = replacements.get(&*category) {
                category.clone_from(name);
            }
        }
    }

    /// Decides whether weighted terms are split into tokens, and reports the terms that never match.
    pub fn resolve_matching(&mut self) {
        let mut seen = HashSet::default();
        let terms = Vec::from_iter(
            self.terms.iter().map(|row| &*row.term).filter(|&term| seen.insert(term)),
        );
        let mut unmatchable = self.kind.find_unmatchable_terms(&terms);
        if self.kind == LexiconKind::Weighted && !self.is_tokenized && !unmatchable.is_empty() {
            self.kind = LexiconKind::WeightedText;
            unmatchable = self.kind.find_unmatchable_terms(&unmatchable);
        }
        if !unmatchable.is_empty() {
            let examples = unmatchable[..unmatchable.len().min(MAX_EXAMPLES)].join("', '");
            note(format!(
                "Terms that never match, because the tokenizer splits them: {}, such as '{examples}'",
                unmatchable.len()
            ));
        }
    }

    pub(super) fn add_entry(&mut self, term: &str, category: &str, weight: f64) {
        self.terms.push(Term {
            term: term.to_owned(),
            category: normalize_nfc(category).into(),
            weight,
        });
    }
}
