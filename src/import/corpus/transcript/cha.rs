//! TalkBank's CHAT format (MacWhinney 2000), as in CHILDES.

use std::sync::LazyLock;

use foldhash::HashMap;
use regex::Regex;
use serde_json::{Map, Value};

use crate::error::{Result, bail};
use crate::import::corpus::builder::{CorpusBuilder, TurnInput, build_local_speaker_id};
use crate::import::corpus::meta::build_meta;
use crate::import::corpus::request::Source;
use crate::import::corpus::survey::SurveyAnswers;
use crate::import::enumerate_nonblank_lines;
use crate::store::corpus::TurnTimes;
use crate::text::compile_pattern;

/// The fields of an `@ID` header.
const ID_FIELDS: [&str; 10] =
    ["language", "corpus", "code", "age", "sex", "group", "ses", "role", "education", "custom"];
/// Scopes, omitted sounds, lengthening, stress, pitch, overlaps and the like, within a word.
const WORD_MARKS: &str = "<>():^ˈˌ↑↓⌈⌉⌊⌋°∆∇≈≋∙⇗↗→↘⇘‡„“”☺⁎";

/// A start and an end in milliseconds, between two U+0015.
static BULLET: LazyLock<Regex> = LazyLock::new(|| compile_pattern(r"([0-9]+)_([0-9]+)\x15"));
/// Bullets, codes in brackets, pauses, and repeated segments of a word.
static ANNOTATION: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(r"\x15[^\x15]*\x15|\[[^\[\]]*\]|\([0-9:.]+\)|↫[^↫]*↫"));

/// A header, a main tier or a dependent tier, with its continuation lines.
struct Tier<'a> {
    line: usize,
    /// With its `@`, `*` or `%`.
    name: &'a str,
    content: String,
}

pub fn matches_format(text: &str) -> bool {
    enumerate_nonblank_lines(text)
        .next()
        .is_some_and(|(_, line)| matches!(line.trim(), "@UTF8" | "@Begin"))
}

fn parse_tiers<'a>(source: &str, text: &'a str) -> Result<Vec<Tier<'a>>> {
    let mut tiers: Vec<Tier> = Vec::new();
    for (line, content) in enumerate_nonblank_lines(text) {
        match (content.split_once(':'), tiers.last_mut()) {
            (_, Some(tier)) if content.starts_with(['\t', ' ']) => {
                tier.content.extend([" ", content.trim()])
            }
            (Some((name, rest)), _) if name.starts_with(['@', '*', '%']) && name.len() > 1 => {
                tiers.push(Tier { line, name: name.trim(), content: rest.trim().to_owned() });
            }
            _ if content.starts_with('@') => {}
            _ => bail!(
                "{source}, line {line}: a line of CHAT starts with @, with a tab, or with a code such as *CHI: or %com:"
            ),
        }
    }
    Ok(tiers)
}

/// The words that were spoken. Retraced words and fillers stay; events, fragments and omitted words go.
fn remove_markup(tier: &str) -> String {
    let mut text = String::new();
    for token in ANNOTATION.replace_all(tier, "").split_whitespace() {
        let token = token.trim_start_matches('<');
        let word = match token.strip_prefix('+') {
            Some(terminator) if terminator.ends_with("...") => "...".to_owned(),
            Some(terminator) => {
                terminator.matches(['.', '?', '!']).next_back().unwrap_or_default().to_owned()
            }
            None => {
                let (word, suffix) = token.split_once(['@', '$']).unwrap_or((token, ""));
                let word =
                    word.strip_prefix("&-").unwrap_or(word).replace(|c| WORD_MARKS.contains(c), "");
                let is_unspoken =
                    word.starts_with(['&', '0']) || matches!(&*word, "xxx" | "yyy" | "www");
                let word = if is_unspoken { String::new() } else { word.replace(['+', '_'], " ") };
                word + &suffix[suffix.trim_end_matches([',', '.', '?', '!']).len()..]
            }
        };
        let is_punctuation = word.chars().all(|c| ",.?!;".contains(c));
        if !is_punctuation || !text.is_empty() {
            text.extend([if is_punctuation || text.is_empty() { "" } else { " " }, &word]);
        }
    }
    text
}

fn read_times(tier: &str) -> TurnTimes {
    let bullets = Vec::from_iter(BULLET.captures_iter(tier));
    let parse =
        |digits: &str| digits.parse().ok().map(|milliseconds: u64| milliseconds as f64 / 1e3);
    TurnTimes {
        start_seconds: bullets.first().and_then(|bullet| parse(&bullet[1])),
        end_seconds: bullets.last().and_then(|bullet| parse(&bullet[2])),
    }
}

/// Years in `years;months.days`.
fn parse_age(age: &str) -> Option<f64> {
    let mut fields = age.split([';', '.']).map(|field| field.parse::<u8>().ok().map(f64::from));
    let years = fields.next()?? + fields.next().flatten().unwrap_or(0.0) / 12.0;
    Some((years * 100.0).round() / 100.0)
}

/// Dependent tiers go to the turn's meta, and headers to the dialogue's.
pub fn read_transcript(source: Source, text: &str) -> Result<CorpusBuilder> {
    let (mut builder, tiers) = (CorpusBuilder::default(), parse_tiers(source.name, text)?);
    let list_headers = |name: &'static str| tiers.iter().filter(move |tier| tier.name == name);
    let participants = list_headers("@Participants").flat_map(|tier| tier.content.split(','));
    let roles: HashMap<_, _> = participants
        .filter_map(|entry| {
            let mut words = entry.split_whitespace();
            words.next().zip(words.last())
        })
        .collect();
    // A code such as CHI is another person in each file.
    let build_id = |code: &str| {
        if source.is_in_directory {
            build_local_speaker_id(source.id, code)
        } else {
            code.to_owned()
        }
    };
    let collect_fields = |tiers: &mut dyn Iterator<Item = &Tier>| {
        let mut fields = Map::new();
        for Tier { name, content, .. } in tiers {
            match fields.entry(name[1..].to_lowercase()).or_insert(Value::Null) {
                Value::String(earlier) => earlier.extend(["\n", content]),
                empty => *empty = content.as_str().into(),
            }
        }
        fields
    };
    for group in tiers.chunk_by(|_, next| next.name.starts_with('%')) {
        let Some(code) = group[0].name.strip_prefix('*') else { continue };
        let (Tier { line, content, .. }, role) = (&group[0], roles.get(code).copied());
        let meta = collect_fields(&mut group[1..].iter());
        let turn = TurnInput {
            speaker: &build_id(code),
            role,
            text: &remove_markup(content),
            meta,
            times: read_times(content),
        };
        builder.add_turn(source.id, turn, format_args!("{}, line {line}", source.name));
    }
    for Tier { line, content, .. } in list_headers("@ID") {
        let fields =
            ID_FIELDS.into_iter().zip(content.split('|')).filter(|(_, value)| !value.is_empty());
        let mut fields =
            Map::from_iter(fields.map(|(name, value)| (name.to_owned(), value.into())));
        let code = fields.shift_remove("code").unwrap_or_default();
        let mut answers = SurveyAnswers::from_fields(fields);
        answers.age =
            answers.age.as_str().and_then(parse_age).map_or(answers.age.clone(), Value::from);
        builder.describe_participant(
            source.id,
            &build_id(code.as_str().unwrap_or_default()),
            answers,
            format_args!("{}, line {line}", source.name),
        );
    }
    if let Some(dialogue) = builder.get_dialogue_mut(source.id) {
        dialogue.meta = build_meta(collect_fields(
            &mut tiers.iter().filter(|tier| tier.name.starts_with('@') && tier.name != "@ID"),
        ));
    }
    Ok(builder)
}
