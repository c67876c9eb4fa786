//! Removing a model's inline reasoning from its reply.

use std::sync::LazyLock;

use regex::{Match, Regex};

use crate::text::compile_pattern;

/// Each tag may need a scan of the remaining text. Later tags are text.
const MAX_TAGS: usize = 100;

static TAG: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(r"(?i:</?(?:\w+:)?(?:think|thinking|thought|reasoning)>)|\[/?THINK\]|◁/?think▷")
});
static OPEN_SENTENCE: LazyLock<Regex> = LazyLock::new(|| compile_pattern(r#"(?:[\w,:] |[`'"(])$"#));
static SENTENCE_CONTINUATION: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(r#"^(?: \p{Ll}|[.,;:!?`'")]|$)"#));

/// `content` without its reasoning blocks, trimmed. A tag that a sentence or a code block only
/// mentions is text. A block has no opening tag if the chat template put that in the prompt, and no
/// closing tag if the reply `is_cut_off`.
pub fn strip_reasoning(content: &str, is_cut_off: bool) -> String {
    let (mut answer, mut rest) = (String::new(), content);
    let (mut is_first_tag, mut is_in_code_block) = (true, false);
    for _ in 0..MAX_TAGS {
        let Some(tag) = TAG.find(rest) else { break };
        let (before, after) = (&rest[..tag.start()], &rest[tag.end()..]);
        answer += before;
        rest = after;
        is_in_code_block ^= before.matches("```").count() % 2 == 1;
        let is_in_sentence = OPEN_SENTENCE.is_match(before);
        let is_continued = SENTENCE_CONTINUATION.is_match(after);
        if tag.as_str().contains('/') {
            if is_first_tag && !is_in_code_block && !(is_in_sentence && is_continued) {
                answer.clear();
            } else {
                answer += tag.as_str();
            }
        } else if is_in_sentence || is_in_code_block {
            answer += tag.as_str();
        } else if let Some(end) = find_block_end(tag.as_str(), after) {
            rest = &after[end..];
        } else if is_continued && !after.is_empty() && !is_cut_off {
            answer += tag.as_str();
        } else {
            rest = "";
        }
        is_first_tag = false;
    }
    (answer + rest).trim().to_owned()
}

/// The index in `text` after the tag that closes `opening_tag`. The reasoning may mention that tag.
fn find_block_end(opening_tag: &str, text: &str) -> Option<usize> {
    let mut closing_tags = TAG.find_iter(text).filter(|tag| {
        tag.as_str().contains('/')
            && tag.as_str().replace('/', "").eq_ignore_ascii_case(opening_tag)
    });
    let first = closing_tags.next()?;
    let is_boundary = |tag: &Match| {
        !(OPEN_SENTENCE.is_match(&text[..tag.start()])
            && SENTENCE_CONTINUATION.is_match(&text[tag.end()..]))
    };
    Some(std::iter::once(first).chain(closing_tags).find(is_boundary).unwrap_or(first).end())
}

#[cfg(test)]
mod tests {
    use super::strip_reasoning;

    #[test]
    fn reasoning_blocks_are_removed() {
        for content in [
            "<think>hm</think>\nHi.",
            " <Thinking>use <think> here</Thinking> Hi.",
            "<think>I end with </think> and not </thought>.\n</think>Hi.",
            "[THINK]hm[/THINK]Hi.",
            "<think>a</think><thought>b</thought>Hi.",
            "hm</think>\n\nHi.",
            "so I greet them </think> Hi.",
            "Hi. <think>was that",
            "Hi.\n<reasoning>polite</reasoning>",
        ] {
            assert_eq!(strip_reasoning(content, false), "Hi.", "{content}");
        }
        assert_eq!(strip_reasoning("<think> the user wants", true), "");
    }

    #[test]
    fn mentioned_tags_are_text() {
        for content in [
            "Put your notes in <think> tags, then answer.",
            "Write <think>your notes</think> first.",
            "Close it with </think>, then answer.",
            "Use `[THINK]` and `[/THINK]`.",
            "<think> tags hold your notes.",
            "Like this:\n```\n<think>notes</think>\n```",
        ] {
            assert_eq!(strip_reasoning(content, false), content);
        }
    }
}
