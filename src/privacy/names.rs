//! Finding people's names in a text, from word lists, letter case and the adjacent words.

use std::sync::LazyLock;

use foldhash::HashSet;
use regex::Regex;

use super::kind::{Finding, Kind};
use super::vocabulary::{WordClass, classify_word, is_family_name, is_listed};
use crate::text::compile_pattern;

/// Never a name, even with a capital after a cue.
const FUNCTION_WORDS: &str = "a about also am an and are as at be but by can could do for from have he her here his how i if in is it just me my no not of on or our please she so thank thanks that the there they this to under was we what when where who with would wrong yes you your";
/// These start a place name, as in San Francisco.
const PLACE_PREFIXES: &str =
    "san santa saint st los las el fort lake mount new north south east west";
/// These end the name of a business, as in Hilton Hotel, or of a street. They are no family name.
const VENUE_NOUNS: &str = "airport apartments bank cafe center centre college hospital hotel inn museum restaurant school station store university venue";
const STREET_NOUNS: &str = "ave avenue blvd boulevard crescent drive rd road st street";
/// These stand between a given name and a family name.
const NAME_PARTICLES: &str = "al bin da de del der di du el la le van von";
/// One-word replies to a question about a name that do not give one.
const SHORT_REPLIES: &str = "agent anonymous cancel help hello hey hi myself never nobody none nope ok okay pardon sorry stop sure why yeah yep";
const CALENDAR_WORDS: &str = "april may june august";
/// A capitalised first word of a sentence is a name if one of these follows it.
pub const PERSON_PREDICATES: &str =
    "is was has here speaking said says told called asked wants sent wrote and";
/// A reply of at most this many words to a question about a name is taken to be that name.
const MAX_NAME_ANSWER_WORDS: usize = 4;

static WORD: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"(?<stem>[\p{L}\p{M}]+(?:['’][\p{L}\p{M}]{3,})?)(?<suffix>['’]\p{L}{1,2}\b)?\d*",
    )
});
/// Any word that follows is a name.
static STRONG_CUE: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"(?i)\b(?:(?:sur)?names?(?: is| was|['’]s|:)|the name(?: of)?|named|call me|regards,?|sincerely,?)\s+",
    )
});
static TITLE: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(r"(?i)\b(?:mr|mrs|ms|mx|dr)\b\.?\s+"));
/// A word that follows is a name unless it is an ordinary word.
static WEAK_CUE: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"(?i)\b(?:i['’]?m|i am|this is|it['’]?s|it is|hi|hello|hey|dear|thanks|thank you|you are|(?:speak|spoke|talk|talked|speaking) (?:to|with)|wife|husband|partner|son|daughter|mother|father|brother|sister|friend),?\s+",
    )
});
static NAME_QUESTION: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"(?i)\b(?:your (?:\w+ )?(?:sur)?name|(?:what|which) name|name,? please|who\b[^.!]*\?)",
    )
});

pub struct Word<'a> {
    /// Without a suffix such as `'s`.
    pub text: &'a str,
    pub lower: String,
    start: usize,
    /// The text between the previous word and this one.
    gap: &'a str,
    is_possessive: bool,
    /// False for a contraction or a word with digits.
    is_plain: bool,
}

impl Word<'_> {
    pub fn is_capitalized(&self) -> bool {
        self.text.starts_with(char::is_uppercase) && self.text.contains(char::is_lowercase)
    }

    pub fn starts_sentence(&self) -> bool {
        self.start == self.gap.len() || self.gap.contains(['.', '!', '?', '\n', ':', '"', '“'])
    }
}

pub fn split_words(text: &str) -> Vec<Word<'_>> {
    let mut previous_end = 0;
    let words = WORD.captures_iter(text).map(|captures| {
        let (whole, stem) = (captures.get_match(), captures.name("stem"));
        let stem = stem.map_or("", |stem| stem.as_str());
        let gap = &text[std::mem::replace(&mut previous_end, whole.end())..whole.start()];
        let is_possessive = whole.len() > stem.len() && whole.as_str().ends_with(['s', 'S']);
        let is_plain = is_possessive || whole.len() == stem.len();
        let lower = stem.to_lowercase();
        Word { text: stem, lower, start: whole.start(), gap, is_possessive, is_plain }
    });
    words.collect()
}

/// `common_words` are words outside the dictionary that many people in the corpus use, such as
/// product names. `previous_turn` is empty for a text that is no turn.
pub fn find_names(text: &str, previous_turn: &str, common_words: &HashSet<String>) -> Vec<Finding> {
    let words = split_words(text);
    let find_cue_ends = |cue: &Regex| cue.find_iter(text).map(|m| m.end()).collect::<HashSet<_>>();
    let (strong_cues, weak_cues) = (find_cue_ends(&STRONG_CUE), find_cue_ends(&WEAK_CUE));
    let titles = find_cue_ends(&TITLE);
    let is_name_answer =
        words.len() <= MAX_NAME_ANSWER_WORDS && NAME_QUESTION.is_match(previous_turn);
    let classify = |word: &Word| match classify_word(&word.lower) {
        WordClass::Unknown if word.lower.len() < 3 || common_words.contains(&word.lower) => {
            WordClass::Known
        }
        class => class,
    };
    let (mut findings, mut previous_kind) = (Vec::new(), None);
    for (index, word) in words.iter().enumerate() {
        let previous = index.checked_sub(1).map(|index| &words[index]);
        let follows_initial =
            word.gap == ". " && previous.is_some_and(|previous| previous.lower.len() == 1);
        let follows_name =
            previous_kind.take().filter(|_| matches!(word.gap, " " | "-") || follows_initial);
        let is_initial = word.text.len() == 1 && !matches!(word.text, "I" | "i" | "a");
        if follows_name.is_some() && (is_initial || is_listed(NAME_PARTICLES, &word.lower)) {
            previous_kind = follows_name;
            continue;
        }
        let is_excluded = [FUNCTION_WORDS, VENUE_NOUNS, STREET_NOUNS]
            .iter()
            .any(|list| is_listed(list, &word.lower));
        if !word.is_plain || is_excluded || word.lower.len() < 2 {
            continue;
        }
        let next = words.get(index + 1).filter(|next| next.gap == " ");
        let is_place = next
            .is_some_and(|next| next.is_capitalized() && is_listed(VENUE_NOUNS, &next.lower))
            || previous.is_some_and(|previous| {
                word.gap == " " && is_listed(PLACE_PREFIXES, &previous.lower)
            });
        let ends_clause = next.is_none_or(|next| is_listed("and from here again", &next.lower));
        let precedes_name = next.is_some_and(|next| {
            classify(next) != WordClass::Known
                || next.is_capitalized() && is_family_name(&next.lower)
        });
        let is_subject = word.is_possessive
            || next.is_some_and(|next| is_listed(PERSON_PREDICATES, &next.lower));
        let is_proper_noun = word.is_capitalized()
            && (!word.starts_sentence() || is_subject || precedes_name)
            && !is_place;
        let has_title = titles.contains(&word.start);
        let has_strong_cue = has_title || strong_cues.contains(&word.start);
        let has_weak_cue = weak_cues.contains(&word.start)
            || is_name_answer
            || next.is_some_and(|next| next.lower == "here") && word.starts_sentence();
        let is_cued = has_strong_cue
            || has_weak_cue && (ends_clause || precedes_name || word.is_capitalized());
        // Many people may share a name, so a cue outweighs `common_words`.
        let class = if is_cued && word.lower.len() > 2 {
            classify_word(&word.lower)
        } else {
            classify(word)
        };
        let is_name = match class {
            WordClass::GivenName => !is_place || is_cued,
            WordClass::AmbiguousName => {
                let is_addressed =
                    word.is_capitalized() && word.starts_sentence() && next.is_none();
                let has_family_name = next.is_some_and(|next| {
                    classify(next) == WordClass::Unknown && is_family_name(&next.lower)
                });
                is_cued
                    || follows_name.is_some() && word.is_capitalized()
                    || (is_proper_noun || is_addressed || has_family_name)
                        && !is_listed(CALENDAR_WORDS, &word.lower)
            }
            WordClass::Unknown => is_cued || is_proper_noun || follows_name.is_some(),
            WordClass::Known => {
                let is_family = is_family_name(&word.lower);
                let is_name_like = word.is_capitalized()
                    || is_family && (ends_clause || has_title || follows_name.is_some());
                is_name_like && (has_strong_cue || follows_name == Some(Kind::GivenName))
                    || is_name_answer
                        && words.len() == 1
                        && (is_family
                            || word.is_capitalized() && !is_listed(SHORT_REPLIES, &word.lower))
            }
        };
        if is_name {
            let is_given = follows_name.is_none()
                && (matches!(class, WordClass::GivenName | WordClass::AmbiguousName)
                    || is_cued && !has_title && !is_family_name(&word.lower));
            let kind = if is_given { Kind::GivenName } else { Kind::FamilyName };
            findings.push(Finding::new(kind.clone(), word.text));
            previous_kind = (!word.is_possessive).then_some(kind);
        }
    }
    findings
}
