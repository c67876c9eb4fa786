//! Finding a lexicon's words, stems and phrases among tokens. Each is identified by its entry's
//! index.

use std::hash::BuildHasher;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use foldhash::quality::FixedState;

use super::key::TokenKey;
use super::script::{EMOJI_VARIATION_SELECTOR, strip_emoji_modifiers};
use super::tokenizer::{Tokens, is_word};

/// A stem's bucket is five bits of each of its first two bytes.
const BUCKET_COUNT: usize = 1 << 10;

const CACHE_SLOT_COUNT: usize = 1 << 14;
const ENTRY_MASK: u64 = (1 << 24) - 1;
const NO_ENTRY: u32 = ENTRY_MASK as u32;
/// Marks a word that starts a phrase, or whose entry index does not fit in `ENTRY_MASK`.
const UNCACHEABLE: u32 = NO_ENTRY - 1;

pub struct Matcher {
    /// Whether terms are read as LIWC reads them, or else as DLATK does.
    is_dictionary: bool,
    /// Whether a term without spaces can be several tokens.
    splits_terms: bool,
    words: HashMap<TokenKey, Word>,
    stems: HashMap<TokenKey, u32>,
    /// The lengths of the stems in each bucket, in ascending order. Most buckets are empty.
    stem_lengths: Vec<Vec<usize>>,
    /// Direct-mapped: 40 bits of a token's hash, then an entry index, `NO_ENTRY` or `UNCACHEABLE`.
    /// The branch on a cache hit is predictable, unlike the branch on membership in the lexicon.
    cache: Box<[AtomicU64; CACHE_SLOT_COUNT]>,
}

#[derive(Default)]
struct Word {
    entry: Option<u32>,
    phrases: Option<Box<Phrases>>,
}

/// The phrases that have the same first token.
#[derive(Default)]
struct Phrases {
    by_second_token: HashMap<TokenKey, Vec<Phrase>>,
    with_second_stem: Vec<Phrase>,
}

struct Phrase {
    /// The tokens after the first.
    remaining_tokens: Vec<TokenPattern>,
    word_count: usize,
    entry: u32,
}

enum ParsedTerm<'a> {
    Word(&'a str),
    Stem(&'a str),
    /// The tokens, and whether the last is a stem.
    Phrase(Tokens, bool),
}

enum TokenPattern {
    Token(TokenKey),
    Stem(String),
}

fn compute_bucket(first: u8, second: u8) -> usize {
    usize::from(first & 31) << 5 | usize::from(second & 31)
}

impl Matcher {
    pub fn new(is_dictionary: bool, splits_terms: bool) -> Self {
        let (words, stems) = Default::default();
        let cache = Box::new([const { AtomicU64::new(0) }; CACHE_SLOT_COUNT]);
        Self {
            is_dictionary,
            splits_terms,
            words,
            stems,
            stem_lengths: vec![Vec::new(); BUCKET_COUNT],
            cache,
        }
    }

    pub fn add_term(&mut self, term: &str, entry: u32) {
        match self.parse_term(term) {
            ParsedTerm::Word("") => {}
            ParsedTerm::Word(word) => {
                self.words.entry(TokenKey::new(word)).or_default().entry = Some(entry);
                if word.contains(EMOJI_VARIATION_SELECTOR) {
                    let alias = TokenKey::new(word.replace(EMOJI_VARIATION_SELECTOR, ""));
                    self.words.entry(alias).or_default().entry.get_or_insert(entry);
                }
            }
            ParsedTerm::Stem(stem) => self.add_stem(stem, entry),
            ParsedTerm::Phrase(tokens, ends_in_stem) => {
                self.add_phrase(&tokens, ends_in_stem, entry)
            }
        }
    }

    /// Whether any text has tokens that match `term`, which is in lower case.
    pub fn can_match(&self, term: &str) -> bool {
        match self.parse_term(term) {
            ParsedTerm::Word(word) => Tokens::new(word).iter().eq([word]),
            ParsedTerm::Stem(_) | ParsedTerm::Phrase(..) => true,
        }
    }

    fn parse_term<'a>(&self, term: &'a str) -> ParsedTerm<'a> {
        let stem = term.strip_suffix('*').filter(|stem| self.is_dictionary && !stem.is_empty());
        let unstarred = stem.unwrap_or(term);
        // DLATK's terms are tokens already; a dictionary's, such as `a.m.`, may be several.
        if (self.splits_terms || term.contains(' '))
            && !unstarred.bytes().all(|b| b.is_ascii_lowercase())
        {
            let tokens = Tokens::new(unstarred);
            // A stem may end inside a token, as `haven'*` does.
            let is_partial_word =
                stem.is_some_and(|stem| Tokens::new(&format!("{stem}a")).len() == 1);
            if tokens.len() > 1 && !is_partial_word {
                return ParsedTerm::Phrase(tokens, stem.is_some());
            }
        }
        stem.map_or(ParsedTerm::Word(term), ParsedTerm::Stem)
    }

    fn add_phrase(&mut self, tokens: &Tokens, ends_in_stem: bool, entry: u32) {
        let patterns = (1..tokens.len()).map(|index| match tokens.get(index) {
            token if ends_in_stem && index + 1 == tokens.len() => {
                TokenPattern::Stem(token.text().into())
            }
            token if self.is_dictionary && token.text() == "*" => TokenPattern::Stem(String::new()),
            token => TokenPattern::Token(token.key()),
        });
        let phrase =
            Phrase { remaining_tokens: patterns.collect(), word_count: tokens.word_count(), entry };
        let word = self.words.entry(tokens.get(0).key()).or_default();
        let phrases = word.phrases.get_or_insert_default();
        match phrase.remaining_tokens[0] {
            TokenPattern::Token(key) => {
                phrases.by_second_token.entry(key).or_default().push(phrase)
            }
            TokenPattern::Stem(_) => phrases.with_second_stem.push(phrase),
        }
    }

    fn add_stem(&mut self, stem: &str, entry: u32) {
        self.stems.insert(TokenKey::new(stem), entry);
        let bytes = stem.as_bytes();
        for second in bytes.get(1).map_or(0..=31, |&second| second..=second) {
            let lengths = &mut self.stem_lengths[compute_bucket(bytes[0], second)];
            if let Err(index) = lengths.binary_search(&stem.len()) {
                lengths.insert(index, stem.len());
            }
        }
    }

    /// The stems that a word starts with, longest first.
    #[inline(always)]
    fn find_stems(&self, word: &[u8]) -> impl Iterator<Item = u32> {
        let bucket = compute_bucket(word[0], word.get(1).copied().unwrap_or(0));
        let lengths = self.stem_lengths[bucket].iter().rev();
        lengths.filter_map(|&length| self.stems.get(&TokenKey::new(word.get(..length)?)).copied())
    }

    /// The stems that match wherever a term of one token does, longest first.
    pub fn find_stems_of_term(&self, term: &str) -> Vec<u32> {
        match self.parse_term(term) {
            ParsedTerm::Word("") | ParsedTerm::Phrase(..) => Vec::new(),
            ParsedTerm::Word(word) | ParsedTerm::Stem(word) => {
                self.find_stems(word.as_bytes()).collect()
            }
        }
    }

    /// Adds to `entry_indices` the entry of each match. All terms must have been added.
    pub fn find_matches(&self, tokens: &Tokens, entry_indices: &mut Vec<u32>) {
        let (mut index, mut end, mut phrase_entries) = (0, entry_indices.len(), Vec::new());
        entry_indices.resize(end + tokens.len(), 0);
        let output = entry_indices.as_mut_slice();
        while index < tokens.len() {
            let hash = FixedState::default().hash_one(tokens.get(index).key());
            let slot = &self.cache[hash as usize % CACHE_SLOT_COUNT];
            let cached = slot.load(Relaxed);
            let (mut entry, mut length) = ((cached & ENTRY_MASK) as u32, 1);
            if (cached ^ hash) & !ENTRY_MASK != 0 || entry == UNCACHEABLE {
                let cache_value;
                (cache_value, entry, length) =
                    self.match_at_index(tokens, index, &mut phrase_entries);
                if hash & !ENTRY_MASK | u64::from(cache_value) != cached {
                    slot.store(hash & !ENTRY_MASK | u64::from(cache_value), Relaxed);
                }
            }
            // An unconditional write avoids a branch.
            output[end] = entry;
            end += usize::from(entry != NO_ENTRY);
            index += length;
        }
        entry_indices.truncate(end);
        entry_indices.append(&mut phrase_entries);
    }

    /// Appends the phrases that start at token `index`. Returns the value to cache, the token's own
    /// entry, and the number of tokens consumed.
    #[inline(never)]
    fn match_at_index(
        &self,
        tokens: &Tokens,
        index: usize,
        entry_indices: &mut Vec<u32>,
    ) -> (u32, u32, usize) {
        let token = tokens.get(index);
        let word = self.words.get(&token.key());
        let phrases = word.and_then(|word| word.phrases.as_ref());
        if let Some(matching) = phrases.map(|phrases| phrases.find_matching(tokens, index + 1)) {
            if !self.is_dictionary {
                entry_indices.extend(matching.map(|phrase| phrase.entry));
            } else if let Some(longest) =
                matching.rev().max_by_key(|phrase| phrase.remaining_tokens.len())
            {
                entry_indices.extend(std::iter::repeat_n(longest.entry, longest.word_count.max(1)));
                return (UNCACHEABLE, NO_ENTRY, 1 + longest.remaining_tokens.len());
            }
        }
        let find_by_stem = || self.find_stems(token.text().as_bytes()).next();
        let find_by_base_emoji = || {
            let emoji = Some(token.text()).filter(|text| !text.is_ascii() && !is_word(text))?;
            self.words.get(&TokenKey::new(strip_emoji_modifiers(emoji)))?.entry
        };
        match word.and_then(|word| word.entry).or_else(find_by_stem).or_else(find_by_base_emoji) {
            Some(entry) if entry >= UNCACHEABLE => {
                entry_indices.push(entry);
                (UNCACHEABLE, NO_ENTRY, 1)
            }
            entry => {
                let entry = entry.unwrap_or(NO_ENTRY);
                (if phrases.is_some() { UNCACHEABLE } else { entry }, entry, 1)
            }
        }
    }
}

impl Phrases {
    /// The phrases whose remaining tokens match from index `second`.
    fn find_matching(
        &self,
        tokens: &Tokens,
        second: usize,
    ) -> impl DoubleEndedIterator<Item = &Phrase> {
        let key = (second < tokens.len()).then(|| tokens.get(second).key());
        let exact =
            key.and_then(|key| self.by_second_token.get(&key)).map_or(&[][..], |phrases| phrases);
        exact.iter().chain(&self.with_second_stem).filter(move |phrase| {
            second + phrase.remaining_tokens.len() <= tokens.len()
                && phrase.remaining_tokens.iter().zip(second..).all(
                    |(pattern, index)| match pattern {
                        TokenPattern::Token(key) => tokens.get(index).key() == *key,
                        TokenPattern::Stem(stem) => tokens.get(index).text().starts_with(stem),
                    },
                )
        })
    }
}
