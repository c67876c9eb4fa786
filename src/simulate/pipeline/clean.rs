//! From what a model wrote to the text of a turn.

use std::sync::LazyLock;

use regex::Regex;

use super::speaker::{Setting, SimulatedSpeaker};
use crate::model::Reply;
use crate::simulate::turn::Candidate;
use crate::text::{compile_pattern, count_words, split_sentences};

static LABEL: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(r"^\**(\w[\w ]{0,30}?)\**:\**\s+"));
/// Where a model goes on to write the other side's turn, or its own instructions.
static OTHER_SIDE: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"(?im)^\**(assistant|agent|bot|chatbot|ai|your goal|[ab])\**:|\(write | (?-i:Assistant|User):",
    )
});
static LEAVE_MARKER: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(r"(?i:\**[\[(]\s*(?:end|leaves?)\s*[\])])|^END\W*$"));
/// A note like those of the prompt. One word in brackets, such as `[laughter]`, may be real.
static NOTE: LazyLock<Regex> = LazyLock::new(|| compile_pattern(r"\[[^\[\]]* [^\[\]]*(\]|$)"));

/// `None` if nothing is left of the reply.
pub fn clean_reply(mut reply: Reply, speaker: &SimulatedSpeaker) -> Option<Candidate> {
    let text = strip_own_label(&reply.text, speaker);
    let text = OTHER_SIDE.split(text).next().unwrap_or_default();
    let marker = LEAVE_MARKER.find(text).filter(|_| !speaker.is_in_pair());
    let text = marker.map_or(text, |marker| &text[..marker.start()]);
    // Nobody leaves before the bot has answered them.
    let is_leaving = marker.is_some()
        && speaker.setting == Setting::WithTarget
        && speaker.context.history.len() >= 2;
    let mut text = if speaker.examples.is_empty() { text.to_owned() } else { strip_notes(text) };
    text = strip_quotes(text.trim()).trim().to_owned();
    let parts = split_sentences(&text);
    // The other speaker would finish a sentence that `max_tokens` broke off, instead of answering.
    let is_broken = reply.cut_off && parts.len() > 1 && !text.ends_with(['.', '!', '?']);
    let whole = &parts[..parts.len() - usize::from(is_broken)];
    let text = match speaker.target.as_ref().filter(|_| !speaker.capabilities.logit_bias) {
        // Without control of its tokens, a model does not end near the planned length.
        Some(target) => {
            reply.cut_off &= parts.len() == 1;
            let prefixes = (1..=whole.len()).map(|count| whole[..count].join(" "));
            prefixes.min_by_key(|text| count_words(text).abs_diff(target.words)).unwrap_or_default()
        }
        None if is_broken => text[..text.len() - parts[whole.len()].len()].trim_end().to_owned(),
        None => text,
    };
    (is_leaving || !text.is_empty()).then(|| Candidate { reply: reply.with_text(text), is_leaving })
}

/// Models write their own name before the line.
fn strip_own_label<'a>(text: &'a str, speaker: &SimulatedSpeaker) -> &'a str {
    let Some(label) = LABEL.captures(text) else { return text };
    let name = label[1].to_lowercase();
    let facts = speaker.iterate_facts().collect::<Vec<_>>().join(" ").to_lowercase();
    let is_own =
        ["user", "customer", "me", "you", "a", "b", &speaker.context.speaker.to_lowercase()]
            .contains(&&*name)
            || ["name is", "name:", "i am", "i'm"]
                .iter()
                .any(|cue| facts.contains(&format!("{cue} {name}")));
    if is_own { &text[label[0].len()..] } else { text }
}

/// A note that is the whole reply is taken as the turn.
fn strip_notes(text: &str) -> String {
    let outside = NOTE.replace_all(text, "");
    if outside.trim().is_empty() { text.replace(['[', ']'], "") } else { outside.into() }
}

/// Without the quotes around the whole of it. A turn that is cut off has only the first.
fn strip_quotes(text: &str) -> &str {
    let inner = text.strip_prefix('"').map(|rest| rest.strip_suffix('"').unwrap_or(rest));
    inner.filter(|inner| !inner.contains('"')).unwrap_or(text)
}
