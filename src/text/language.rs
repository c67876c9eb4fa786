//! Whether a lexicon's language can be that of a text.

use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};

use super::key::TokenKey;
use super::script::is_latin;
use super::tokenizer::Tokens;

const ENGLISH_FUNCTION_WORDS: &str = "the and you that it of to i i'm it's don't this with what have \
    my your are but not they yeah for be can just like know how";
/// Of Spanish, Portuguese, French, Italian, German, Dutch, Swedish, Polish, Turkish, Indonesian and
/// Vietnamese. None is a common word of English chat.
const OTHER_FUNCTION_WORDS: &str = "que el los las una pero por para muy es está estoy qué y yo mi como \
    de la en un se del gracias não você uma eu muito é com mas \
    le les des une est je tu vous nous pas et avec c'est très suis il du \
    che non sono di della molto anche è ho \
    der das und ich nicht ist ein eine mit wir sie auch sehr zu es habe \
    het een ik niet dat zijn maar ook voor och jag att det är inte på \
    nie się jest że bir ve bu çok için yang saya tidak ini itu của và không tôi là";
/// Most English lexica of general use have half of these.
const ENGLISH_CONTENT_WORDS: [&str; 8] =
    ["happy", "love", "good", "friend", "hate", "angry", "afraid", "beautiful"];
/// The most words of a text that are examined.
const SAMPLE_SIZE: usize = 200;
/// A lead of this many function words identifies English, which ends the search early.
const ENGLISH_LEAD: usize = 6;
/// Distinct ones, since a single word such as `la` also recurs in English.
const MIN_OTHER_FUNCTION_WORDS: usize = 3;

/// What is known of a text's language.
#[derive(Clone, Copy, PartialEq)]
pub enum TextLanguage {
    /// Also a text that is too short to identify.
    English,
    OtherLatinScript,
    OtherScript,
}

/// What is known of a lexicon's language.
#[derive(Clone, Copy, PartialEq)]
pub enum LexiconLanguage {
    English,
    LatinScript,
    Any,
}

impl TextLanguage {
    pub fn from_turns<'a>(turns: impl Iterator<Item = &'a Tokens>) -> Self {
        static IS_ENGLISH: LazyLock<HashMap<TokenKey, bool>> = LazyLock::new(|| {
            let lists = [(ENGLISH_FUNCTION_WORDS, true), (OTHER_FUNCTION_WORDS, false)].into_iter();
            let words = lists.flat_map(|(list, is_english)| {
                list.split_whitespace().map(move |word| (TokenKey::new(word), is_english))
            });
            words.collect()
        });
        let (mut english_count, mut other_count, mut latin_count, mut non_latin_count) =
            (0, 0, 0, 0);
        let mut other_words = HashSet::default();
        for word in turns.flat_map(Tokens::iter_words).take(SAMPLE_SIZE) {
            match (is_latin(word), IS_ENGLISH.get(&TokenKey::new(word))) {
                (None, _) => continue,
                (Some(false), _) => {
                    non_latin_count += 1;
                    continue;
                }
                (_, Some(true)) => english_count += 1,
                (_, Some(false)) => {
                    other_count += 1;
                    other_words.insert(word);
                }
                (_, None) => {}
            }
            latin_count += 1;
            if english_count >= other_count + non_latin_count + ENGLISH_LEAD {
                return Self::English;
            }
        }
        if non_latin_count > latin_count {
            Self::OtherScript
        } else if other_words.len() >= MIN_OTHER_FUNCTION_WORDS && other_count > 2 * english_count {
            Self::OtherLatinScript
        } else {
            Self::English
        }
    }
}

impl LexiconLanguage {
    pub fn from_terms<'a>(terms: impl Iterator<Item = &'a str>, is_known_english: bool) -> Self {
        let (mut latin_count, mut non_latin_count, mut english_count) = (0_usize, 0, 0);
        for term in terms {
            latin_count += usize::from(is_latin(term) == Some(true));
            non_latin_count += usize::from(is_latin(term) == Some(false));
            english_count +=
                usize::from(ENGLISH_CONTENT_WORDS.contains(&term.trim_end_matches('*')));
        }
        // Lexica from social media have a few letters of other scripts, from emoticons.
        if non_latin_count * 100 >= latin_count {
            Self::Any
        } else if is_known_english || english_count * 2 >= ENGLISH_CONTENT_WORDS.len() {
            Self::English
        } else {
            Self::LatinScript
        }
    }

    pub fn applies_to(self, text: TextLanguage) -> bool {
        match self {
            Self::English => text == TextLanguage::English,
            Self::LatinScript => text != TextLanguage::OtherScript,
            Self::Any => true,
        }
    }
}
