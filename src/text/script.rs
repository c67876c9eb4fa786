//! What the tokenizer needs to know about characters outside ASCII.

use std::sync::LazyLock;

use icu_properties::CodePointMapData;
use icu_properties::props::{GeneralCategory, GeneralCategoryGroup};
use icu_segmenter::{GraphemeClusterSegmenter, WordSegmenter, WordSegmenterBorrowed};

pub const EMOJI_VARIATION_SELECTOR: char = '\u{fe0f}';

/// Whether `c` is a letter, a digit or a mark of a script that has no spaces between words.
pub fn is_unspaced(c: char) -> bool {
    let is_in_block = matches!(c,
        '\u{0e00}'..='\u{0eff}' // Thai, Lao
        | '\u{1000}'..='\u{109f}' // Myanmar
        | '\u{1780}'..='\u{17ff}' // Khmer
        | '\u{3005}'..='\u{3007}' | '\u{3040}'..='\u{30ff}' | '\u{31f0}'..='\u{31ff}' // Kana
        | '\u{ff66}'..='\u{ff9f}' // Half-width kana
        | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}' // Han
    );
    is_in_block && (c.is_alphanumeric() || is_combining(c))
}

/// Whether `c` is a combining mark, or a joiner such as Persian and Indic words contain.
pub fn is_combining(c: char) -> bool {
    matches!(c, '\u{200c}' | '\u{200d}')
        || (c >= '\u{300}'
            && GeneralCategoryGroup::Mark
                .contains(CodePointMapData::<GeneralCategory>::new().get(c)))
}

/// Whether the first letter of `word` is Latin; `None` if it has no letter.
pub fn is_latin(word: &str) -> Option<bool> {
    let letter = word.chars().find(|c| c.is_alphabetic())?;
    Some(matches!(letter, 'A'..='\u{2af}' | '\u{1e00}'..='\u{1eff}'))
}

/// The length in bytes of the first grapheme cluster of `text`, such as an emoji sequence or a flag.
pub fn measure_grapheme(text: &str) -> usize {
    let length = GraphemeClusterSegmenter::new().segment_str(text).nth(1).unwrap_or(text.len());
    text[..length].find(char::is_whitespace).unwrap_or(length)
}

/// The offset at which each word of `run` ends, by ICU's dictionaries. They are static data, so
/// they are paged in on first use.
pub fn find_word_ends(run: &str) -> impl Iterator<Item = usize> {
    static SEGMENTER: LazyLock<WordSegmenterBorrowed<'static>> =
        LazyLock::new(|| WordSegmenter::new_dictionary(Default::default()));
    SEGMENTER.segment_str(run).skip(1)
}

/// `emoji` without variation selectors and skin tones.
pub fn strip_emoji_modifiers(emoji: &str) -> String {
    emoji.replace(|c| matches!(c, EMOJI_VARIATION_SELECTOR | '\u{1f3fb}'..='\u{1f3ff}'), "")
}
