//! WebVTT and SubRip (SRT), with speakers as Teams, Zoom and WhisperX write them.

use std::sync::LazyLock;

use foldhash::HashSet;
use regex::Regex;

use super::speakers::{UNKNOWN_SPEAKER, is_generic_label};
use crate::error::{Result, bail};
use crate::import::corpus::builder::{CorpusBuilder, TurnInput};
use crate::import::corpus::request::Source;
use crate::import::time::parse_duration;
use crate::import::{Omissions, enumerate_nonblank_lines};
use crate::store::corpus::TurnTimes;
use crate::text::compile_pattern;

const ARROW: &str = "-->";
const MAX_LABEL_WORDS: usize = 8;

static VOICE: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(r"<v(?:\.[^ \t>]*)?[ \t]+([^>]*)>"));
/// Ruby annotations, tags, inner timestamps and SubStation's overrides. `<3` is text.
static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"<rt>[^<]*|</?(?i:[biuvc]|font|lang|ruby|rt)(?:[. \t][^<>]*)?>|<[0-9:.]{7,}>|\{\\[^{}]*\}",
    )
});

struct Cue<'a> {
    line: usize,
    times: TurnTimes,
    payload: Vec<&'a str>,
}

/// Whether `text` starts as either format does.
pub fn matches_format(text: &str) -> bool {
    text.starts_with("WEBVTT")
        || enumerate_nonblank_lines(text).take(2).any(|(_, line)| parse_timing(line).is_some())
}

fn parse_timing(line: &str) -> Option<TurnTimes> {
    let (start, rest) = line.split_once(ARROW)?;
    let (start, end) =
        (parse_duration(start.trim())?, parse_duration(rest.split_whitespace().next()?)?);
    Some(TurnTimes { start_seconds: Some(start), end_seconds: Some(end) })
}

fn parse_cues<'a>(source: &str, text: &'a str, omissions: &mut Omissions) -> Result<Vec<Cue<'a>>> {
    let is_webvtt = text.trim_start().starts_with("WEBVTT");
    let lines =
        Vec::from_iter(enumerate_nonblank_lines(text).map(|(number, line)| (number, line.trim())));
    let mut cues: Vec<Cue> = Vec::new();
    for block in lines.chunk_by(|a, b| a.0 + 1 == b.0) {
        let keyword = block[0].1.split_whitespace().next().filter(|_| is_webvtt);
        if let Some("NOTE" | "STYLE" | "REGION") = keyword {
            omissions
                .add_omission("comments and styles", format_args!("{source}, line {}", block[0].0));
            continue;
        }
        let mut is_header = keyword == Some("WEBVTT");
        for (index, &(number, line)) in block.iter().enumerate() {
            let precedes_timing =
                block.get(index + 1).is_some_and(|(_, next)| parse_timing(next).is_some());
            if let Some(times) = parse_timing(line) {
                cues.push(Cue { line: number, times, payload: Vec::new() });
                is_header = false;
            } else if is_header || (precedes_timing && (index == 0 || line.parse::<u64>().is_ok()))
            {
                // The file's header, or a cue's identifier.
            } else if line.contains(ARROW)
                && line.starts_with(|c: char| c.is_ascii_digit())
                && (index < 2 && cues.last().is_none_or(|cue| cue.line < block[0].0))
            {
                bail!(
                    "{source}, line {number}: expected times such as 00:01:02.500 --> 00:01:04.000"
                );
            } else if let Some(cue) = cues.last_mut() {
                cue.payload.push(line);
            } else {
                bail!("{source}, line {number}: there is text before the times of the first cue");
            }
        }
    }
    Ok(cues)
}

/// The label and the text of `Name: text` or `[Name]: text`.
fn split_label(line: &str) -> Option<(&str, &str)> {
    let line = line.trim_start_matches(['-', '>', ' ']);
    let (label, text) = line
        .split_once(": ")
        .or_else(|| line.split_once('：'))
        .or_else(|| Some((line.strip_suffix(':')?, "")))?;
    let label =
        label.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(label).trim();
    let is_name = (1..=MAX_LABEL_WORDS).contains(&label.split_whitespace().count())
        && !label.contains(['?', '!', '"']);
    is_name.then_some((label, text.trim()))
}

fn remove_markup(line: &str) -> String {
    let text = MARKUP.replace_all(line, "");
    html_escape::decode_html_entities(&text).replace(['\u{200e}', '\u{200f}'], "").trim().to_owned()
}

/// The parts of a line, each with the name in its `<v>` tag.
fn split_voices(line: &str) -> impl Iterator<Item = (Option<String>, String)> {
    let names = VOICE
        .captures_iter(line)
        .map(|voice| Some(remove_markup(&voice[1])).filter(|name| !name.is_empty()));
    [None].into_iter().chain(names).zip(VOICE.split(line).map(remove_markup))
}

/// The labels that are speakers, and not words before a colon as in "Note: ...". If most cues start
/// with a label, all those are.
fn find_speaker_labels(cues: &[Cue]) -> HashSet<String> {
    let labels = cues.iter().filter_map(|cue| {
        split_label(&remove_markup(cue.payload.first()?)).map(|(label, _)| label.to_owned())
    });
    let labels = Vec::from_iter(labels);
    if labels.len() * 2 >= cues.len() {
        return HashSet::from_iter(labels);
    }
    // A transcript may name its speaker only where the speaker changes.
    let mut seen = HashSet::default();
    let names_first_cue = cues
        .first()
        .and_then(|cue| cue.payload.first())
        .is_some_and(|line| split_label(&remove_markup(line)).is_some());
    let is_capitalized =
        |label: &str| label.split(' ').all(|word| word.starts_with(char::is_uppercase));
    labels
        .into_iter()
        .filter(|label| names_first_cue && (!seen.insert(label.clone()) || is_capitalized(label)))
        .collect()
}

/// A cue is a turn, or several if it has several speakers. One that names nobody continues the last speaker.
pub fn read_transcript(source: Source, text: &str) -> Result<CorpusBuilder> {
    let mut builder = CorpusBuilder::default();
    let cues = parse_cues(source.name, text, &mut builder.omissions)?;
    let (has_voices, labels) = (VOICE.is_match(text), find_speaker_labels(&cues));
    let is_upper_case =
        |label: &str| label.contains(char::is_uppercase) && !label.contains(char::is_lowercase);
    let is_speaker = |label: &str| {
        !has_voices && (labels.contains(label) || is_generic_label(label) || is_upper_case(label))
    };
    // YouTube's automatic captions repeat each line in the next two cues.
    let (is_rolling, mut previous_line) = (text.contains("><c>"), String::new());
    let mut speaker = UNKNOWN_SPEAKER.to_owned();
    for Cue { line, times, payload } in &cues {
        let location = format!("{}, line {line}", source.name);
        let mut turns = vec![(speaker.clone(), String::new())];
        for (voice, part) in payload.iter().flat_map(|line| split_voices(line)) {
            if is_rolling
                && !part.is_empty()
                && std::mem::replace(&mut previous_line, part.clone()) == part
            {
                builder.omissions.add_omission("lines that rolling captions repeat", &location);
                continue;
            }
            let (name, part) = match split_label(&part).filter(|(label, _)| is_speaker(label)) {
                Some((label, rest)) => (Some(label.to_owned()), rest),
                None => (voice, part.as_str()),
            };
            if let Some(name) = name.filter(|name| *name != speaker) {
                speaker = name;
                turns.push((speaker.clone(), String::new()));
            }
            if let Some((_, text)) = turns.last_mut().filter(|_| !part.is_empty()) {
                text.extend([if text.is_empty() { "" } else { " " }, part]);
            }
        }
        turns.retain(|(_, text)| !text.is_empty());
        if turns.is_empty() && !is_rolling {
            builder.omissions.add_omission("turns with no text", &location);
        }
        for (speaker, text) in &turns {
            builder.add_turn(
                source.id,
                TurnInput { speaker, text, times: *times, ..TurnInput::default() },
                &location,
            );
        }
    }
    Ok(builder)
}
