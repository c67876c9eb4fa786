//! WhatsApp's "Export chat", from Android and from iOS.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Map;

use crate::error::{Result, invalid};
use crate::import::corpus::builder::{CorpusBuilder, TurnInput};
use crate::import::corpus::request::Source;
use crate::import::time::{DateOrder, Timestamp, infer_interval_order};
use crate::import::{enumerate_lines, enumerate_nonblank_lines};
use crate::store::corpus::TurnTimes;
use crate::text::compile_pattern;

/// On iOS, it precedes whatever the app wrote and the user did not, in any language.
const LEFT_TO_RIGHT_MARK: char = '\u{200e}';

/// What Android writes in place of a message. `<Media omitted>` has its brackets in every language.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"^(?:<[^<>\d]+ [^<>]+>|[A-Z]{3}-\d{8}-WA\d+\.\w+ \([^()]+\)|.+ \(file attached\)|null|This message was deleted\.?|You deleted this message\.?|Missed (?:voice|video) call)(?:\n|$)",
    )
});
static EDIT_NOTICE: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(r"\s*(?:<This message was edited>|\x{200e}<[^<>]*>|\x{200e}\w+ omitted)$")
});

struct Message<'a> {
    line: usize,
    date: &'a str,
    /// `Name: text`, or a notice.
    content: String,
}

/// The date and the rest of `[date] rest` or `date - rest`.
fn split_header(line: &str) -> Option<(&str, Timestamp, &str)> {
    let line = line.trim_start_matches([LEFT_TO_RIGHT_MARK, '\u{200f}']);
    let (date, rest) = match line.strip_prefix('[') {
        Some(line) => line.split_once("] ")?,
        None => line.split_once(" - ").or_else(|| line.split_once(" – "))?,
    };
    // A line of a message may start with a date, but hardly with a date and a time.
    let number_count =
        date.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty()).count();
    Some((date, Timestamp::from_text(date).filter(|_| number_count >= 5)?, rest))
}

pub fn matches_format(text: &str) -> bool {
    enumerate_nonblank_lines(text).next().is_some_and(|(_, line)| split_header(line).is_some())
}

/// `text` must match the format.
pub fn read_transcript(
    source: Source,
    text: &str,
    date_order: Option<DateOrder>,
) -> Result<CorpusBuilder> {
    let (mut messages, mut timestamps) = (Vec::<Message>::new(), Vec::new());
    let is_bracketed =
        |line: &str| line.trim_start_matches([LEFT_TO_RIGHT_MARK, '\u{200f}']).starts_with('[');
    let is_ios = is_bracketed(text.trim_start());
    for (line, content) in enumerate_lines(text) {
        // A message that is pasted from another chat has brackets, on Android too.
        if let Some((date, timestamp, rest)) =
            split_header(content).filter(|_| is_bracketed(content) == is_ios)
        {
            messages.push(Message { line, date, content: rest.to_owned() });
            timestamps.push(timestamp);
        } else if let Some(message) = messages.last_mut() {
            message.content.extend(["\n", content]);
        }
    }
    let order = infer_interval_order(&timestamps, date_order).map_err(|error| {
        let Message { line, date, .. } = &messages[error.to_index()];
        invalid!("{}, line {line}: {}", source.name, error.format_error(date))
    })?;
    let mut builder = CorpusBuilder::default();
    for (Message { line, date, content }, timestamp) in messages.iter().zip(timestamps) {
        let location = format_args!("{}, line {line}", source.name);
        let parts = content.split_once(": ").filter(|(name, text)| {
            !name.contains(['"', '“', '\n']) && !text.starts_with(LEFT_TO_RIGHT_MARK)
        });
        let Some((name, text)) = parts else {
            builder.omissions.add_omission("notices and attachments", location);
            continue;
        };
        let text = EDIT_NOTICE.replace(text.trim(), "");
        // A caption follows its attachment.
        let caption = PLACEHOLDER.replace(&text, "");
        if caption.len() < text.len() {
            builder.omissions.add_omission("notices and attachments", location);
            if caption.is_empty() {
                continue;
            }
        }
        let speaker =
            name.replace(|c| matches!(c, '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}'), "");
        let meta = Map::from_iter([("timestamp".to_owned(), (*date).into())]);
        let times =
            TurnTimes { start_seconds: timestamp.to_unix_seconds(order), end_seconds: None };
        let text = caption.replace(['\u{2068}', '\u{2069}'], "");
        builder.add_turn(
            source.id,
            TurnInput {
                speaker: speaker.trim_start_matches('~').trim(),
                role: None,
                text: &text,
                meta,
                times,
            },
            location,
        );
    }
    builder.make_times_relative();
    Ok(builder)
}
