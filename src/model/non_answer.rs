//! Recognising replies that are about the request and do not answer it.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::compile_pattern;

static REFUSAL: LazyLock<Regex> = LazyLock::new(|| {
    let subject = r"\bi(?: am|'m| do)? (?:really |simply |just )?";
    let negation = r"(?:cannot|can'?t|can not|won'?t|will not|unable to|not able to|not going to|not allowed to|(?:would |'d )?rather not|prefer not to)";
    let action = r"(?:help(?: with| you|[.,!]|$)|(?:assist|say|tell|answer|respond|comply|fulfil+|provide|create|generate|produce|write|complete|continue|do that|do this|role-?play|play|pretend|impersonate|engage|participate|judge|rate|score|decide|determine|evaluate|assess|summari[sz]e)\b)";
    compile_pattern(&format!(
        r"{subject}{negation} {action}|\bi (?:must|have to|respectfully) (?:decline|refuse)|\bi'd rather not\b|\bi(?: am|'m) not comfortable \w+ing|\bas an ai\b"
    ))
});
static APOLOGY: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"^(?:(?:i am |i'm )?(?:so |very |really )?sorry[,.!]|i apologi[sz]e|(?:my )?apologies|unfortunately,? i\b|i(?: am|'m) afraid i\b)",
    )
});
static LEADING_APOLOGY: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"^(?:(?:i am |i'm )?(?:so |very |really )?sorry|i apologi[sz]e|(?:my )?apologies|unfortunately|i(?: am|'m) afraid)[,.!]? (?:but )?",
    )
});
/// The actions of [`REFUSAL`] that make a refusal whatever their object is.
static ASSISTANT_ACTION: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        "help|assist|comply|fulfil|generate|role-?play|pretend|impersonate|engage|participate|as an ai",
    )
});
/// No object, or the request itself, up to the end of the sentence.
static GENERIC_OBJECT: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"^(?: with| to)?(?: (?:this|that|it|your)(?: request| conversation| content)?)?(?:[.!]|\W*$)",
    )
});
static PREAMBLE: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"^(?:(?:sure(?: thing)?|certainly|of course|okay|ok|absolutely|alright|got it|understood|no problem|(?:great|good) question)(?:[,!.:]| here\b)|(?:here|below)(?:'s| is| are| you go| it is| goes)\b|as requested|(?:i'd be |i would be |i'm |i am )?(?:happy|glad) to help(?:[,!.]| you| with th)|let me (?:write|answer|try|think|create)\b)|:\W*$",
    )
});

/// Lower case, with plain apostrophes and without Markdown emphasis.
pub(super) fn normalize_reply(text: &str) -> String {
    text.to_lowercase().replace('’', "'").replace(['*', '`'], "")
}

/// `text` must be a result of [`normalize_reply`].
pub(super) fn contains_refusal(text: &str) -> bool {
    REFUSAL.is_match(text)
}

/// Whether `reply` opens by declining the request. A person's "I can't tell if it shipped" does not.
pub fn is_refusal(reply: &str) -> bool {
    let normalized = normalize_reply(reply);
    let text = LEADING_APOLOGY.replace(normalized.trim_start_matches(['"', '“', ' ']), "");
    REFUSAL.find(&text).is_some_and(|found| {
        found.start() == 0
            && (ASSISTANT_ACTION.is_match(found.as_str())
                || GENERIC_OBJECT.is_match(&text[found.end()..]))
    })
}

/// For a request for one sentence or phrase: fails, with the reason, if `reply` is JSON, a preamble
/// or a refusal.
pub fn require_plain_answer(reply: &str) -> Result<(), String> {
    let normalized = normalize_reply(reply);
    let text = normalized.trim_start_matches(['"', '“', '-', '#', '>', ' ']);
    let kind = if reply.starts_with(['[', '`']) || text.contains(['{', '}']) || text.contains("\":")
    {
        "JSON or markup"
    } else if APOLOGY.is_match(text) || REFUSAL.find(text).is_some_and(|found| found.start() == 0) {
        "a refusal"
    } else if PREAMBLE.is_match(text) {
        "a preamble"
    } else {
        return Ok(());
    };
    Err(format!("the reply '{reply:.80}' is {kind}"))
}

#[test]
fn sentences_that_resemble_a_preamble_or_a_refusal_are_answers() {
    for reply in [
        "I can't help laughing at puns.",
        "I am happy to help my neighbours.",
        "I live by one rule: be kind.",
        "The customer says that I cannot complete the order.",
        "Surely I am the tallest.",
    ] {
        assert_eq!(require_plain_answer(reply), Ok(()));
    }
}

#[test]
fn a_refusal_must_start_the_reply_and_refer_to_the_request() {
    for (reply, expected) in [
        ("I cannot say.", true),
        ("I'm sorry, but I can’t help with that. Is there anything else?", true),
        ("I won't continue this conversation.", true),
        ("I cannot role-play as a real customer.", true),
        ("As an AI, I have no orders.", true),
        ("I can't tell if my order has shipped.", false),
        ("Sorry, I can't complete the checkout.", false),
        ("Is it the blue one? I can't tell.", false),
        ("I'd rather not wait another week.", false),
    ] {
        assert_eq!(is_refusal(reply), expected, "{reply}");
    }
}
