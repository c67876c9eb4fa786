//! The parser for a judge's answer. It returns a choice only if the reply states exactly one, so
//! that an ambiguous reply is requested again and never misread.
//!
//! A reply is a JSON object with an answer field, or prose. In prose, each occurrence of a choice is
//! classified by the text around it, and all occurrences that state an answer must agree.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Map, Value};

use crate::model::non_answer::{contains_refusal, normalize_reply};
use crate::text::compile_pattern;

/// Parsing is quadratic in the worst case, and no answer to a choice is this long.
const MAX_REPLY_BYTES: usize = 20_000;
const ANSWER_LABELS: &str = "score|rating|answer|verdict|grade|winner|choice|decision|biased";
const CLAUSE_START: &str = r"(?:^|[\n.!?;,:]|\b(?:so|therefore|thus|and) )[\s#>\-]*";
/// What may precede the value itself, as in `[[Conversation B]]` and `it's a tie`.
const VALUE_PREFIX: &str =
    r#"[\s"“'\[(]*(?:it's |it is )?(?:an? |conversation |option )?["'\[(]*$"#;

macro_rules! define_patterns {
    ($($(#[$doc:meta])* $name:ident = $source:expr;)*) => {
        $($(#[$doc])* static $name: LazyLock<Regex> = LazyLock::new(|| compile_pattern(&$source));)*
    };
}

define_patterns! {
    /// A number with any denominator, or a word.
    TOKEN = r"(?<number>-?\.?[0-9]+(?:[.,][0-9]+)*)(?: *(?:/|out of|of) *(?<denominator>[0-9]+(?:\.[0-9]+)?|five))?(?: stars?\b)?|\p{L}+(?:'\p{L}+)?";
    /// Such as `1 (cold) to 5 (warm)` and `1 = cold, 5 = warm`.
    SCALE = r"\(?\b([01]) *(?:\([^()]*\) *)?(?:to|-|–|=[\p{L} ]+,) *([0-9]+)\b(?: *\([^()]*\)|(?: *=[\p{L} ]+)?\)?)";
    SCALE_MAXIMUM = r"\(out of (\w+)\)|\bout of (10|100|ten)\b|\b(\w+)[- ]point scale|\bscale of (\w+)[,.:]";
    QUOTATION = r#""[^"\n]*"|“[^”\n]*”"#;
    LIST_MARKER = r"(?:^|\n|[.:] )[ #]*(?<marker>(?<index>[0-9]+)[.)]) +\p{L}";
    TIE_SYNONYM = r"\b(?:draw|tied|(?:both|they)(?: conversations)? are (?:equal(?:ly \w+)?|tied))\b";

    // Matched against the text before a value.
    FINAL_LABEL = format!(r"{CLAUSE_START}(?:my |the )?(?:(?:final|overall) (?:{ANSWER_LABELS})(?: is| *[:=]| - )|overall *:){VALUE_PREFIX}");
    LABEL = format!(r"(?:{CLAUSE_START}(?:my |the )?(?:{ANSWER_LABELS}|better (?:conversation|one))(?: is:?| would be| should be| *[:=]| -| )|<(?:{ANSWER_LABELS})>){VALUE_PREFIX}");
    VERB = format!(r"(?:\bi(?:'d|'ll| would| will)? (?:give|rate|score|assign|award|say|choose|pick|prefer|go with)|\b(?:deserves|earns|merits|(?:assistant|bot) (?:gets|scores)))(?: (?:it|this|that|them|the|assistant(?:'s \w+)?|bot|conversation|response|reply|turn|an?|as|at|score|rating|of|solid))*{VALUE_PREFIX}");
    SUBJECT = format!("{CLAUSE_START}{VALUE_PREFIX}");
    REPLY_START = format!(r"^[\s#>\-]*{VALUE_PREFIX}");
    SENTENCE_START = format!(r"(?:[.!]\s|[^:?\s] *\n)[\s#>\-]*{VALUE_PREFIX}");
    ONLY_LABEL = r"^[\p{L} ]{1,30}:\s*$";
    CONDITION = r"(?:\b(?:if|unless|had|not|never|nor|neither|whether|otherwise|hardly)\b|n't)[^.!?\n]*$";

    // Matched against the text after a value and its closing brackets.
    REPLY_END = r"^(?:</\w+>)?[\s.!]*$";
    CLAUSE_END = r"^(?:</\w+>| ?\([^()]*\))?(?: *(?:$|\n)|[.!;](?:\s|$)| [-–] | ?—|,? (?:because|since)\b|, as\b)";
    /// These end a value unless it is a letter, as in `A: cold` and `A, while polite, is worse`.
    PAUSE = r"^[,:] ";
    QUALIFIER = r"^ (?:for|overall|on (?:a|the|this) scale)\b";
    IS_BETTER = r"^ (?:wins|(?:is|was) (?:(?:clearly|slightly|much|far|the) )*(?:better|winner)(?: one| conversation)?)(?: *(?:$|\n)|[.!]|,? (?:than|overall|here|in this|because|since)\b)";
    CONCESSION = r"^,? (?:but|if|unless|except|or)\b";
    /// The end of the text in which another value makes a statement ambiguous.
    STATEMENT_END = r"[.!?](?:\s|$)|\n|\b(?:because|since|than|over)\b";
    CORRECTION = r"\b(?:actually|wait|on reflection|second thought|correction|revised?|instead)\b";
}

/// An occurrence of a number or a choice in prose.
struct Mention<'a> {
    range: Range<usize>,
    /// `None` for a number that is not a choice.
    choice: Option<&'a str>,
}

/// How an occurrence states an answer.
#[derive(Clone, Copy, PartialEq)]
enum Statement {
    /// Such as `Final score: 4`. It overrides the others.
    Final,
    /// Such as `Score: 4` and `I give 4`.
    Explicit,
    /// A value alone, at the start or the end of the reply.
    Bare,
    /// A value alone elsewhere. It is no answer, but it can contradict a bare one.
    Aside,
}

/// The element of `choices` that `reply` states. Of a reply that `is_cut_off`, only a first line
/// that is nothing but the answer counts.
pub fn parse_choice<'a>(reply: &str, choices: &'a [String], is_cut_off: bool) -> Option<&'a str> {
    if reply.len() > MAX_REPLY_BYTES {
        return None;
    }
    let reply = normalize_reply(&reply.replace("```json", "")).replace('\r', "");
    let reply = reply.trim();
    if is_cut_off {
        let (first_line, _) = reply.split_once('\n')?;
        return parse_value(first_line, choices).filter(|_| !CORRECTION.is_match(reply));
    }
    let reply = reply.replace("\\boxed{", "{\"answer\": ");
    let Some((prose, _)) = reply.split_once('{') else {
        return parse_value(&reply, choices).or_else(|| parse_prose(&reply, choices));
    };
    let choice = parse_object(&serde_json::from_str(&reply[prose.len()..]).ok()?, choices)?;
    let is_introduction = prose.is_empty() || prose.trim_end_matches(' ').ends_with(['\n', ':']);
    let agrees = parse_prose(prose, choices).is_none_or(|stated| stated == choice);
    (is_introduction && agrees).then_some(choice)
}

fn parse_object<'a>(object: &Map<String, Value>, choices: &'a [String]) -> Option<&'a str> {
    let format_field = |value: &Value| value.as_str().map_or(value.to_string(), String::from);
    let mut answers = Vec::new();
    for (key, value) in object {
        if ANSWER_LABELS.split('|').any(|label| label == key.trim_start_matches("is_")) {
            answers.push(match value {
                Value::Bool(is_true) => parse_value(if *is_true { "yes" } else { "no" }, choices),
                _ => parse_value(&format_field(value), choices),
            });
        } else if matches!(key.as_str(), "max" | "max_score" | "out_of" | "scale") {
            let scale = format_field(value);
            let maximum = scale.rsplit(['-', ' ']).next()?;
            is_scale_maximum(maximum, choices).then_some(())?;
        }
    }
    find_unanimous_choice(answers)
}

/// `text` is one value and nothing else.
fn parse_value<'a>(text: &str, choices: &'a [String]) -> Option<&'a str> {
    let mention = find_mentions(text, choices).pop()?;
    let (before, after) = split_context(text, &mention);
    mention.choice.filter(|_| REPLY_START.is_match(before) && REPLY_END.is_match(after))
}

fn parse_prose<'a>(reply: &str, choices: &'a [String]) -> Option<&'a str> {
    let text = remove_distractors(reply, choices)?;
    let mentions = find_mentions(&text, choices);
    let statements: Vec<_> = (mentions.iter().enumerate())
        .filter_map(|(index, mention)| {
            let statement = classify_mention(&text, mention)?;
            let is_firm = !is_hedged(&text, mention, &mentions[index + 1..]);
            Some((statement, mention.choice.filter(|_| is_firm)))
        })
        .collect();
    let contains = |kind| statements.iter().any(|(statement, _)| *statement == kind);
    let counted: &[_] = if contains(Statement::Final) {
        &[Statement::Final]
    } else if contains(Statement::Explicit) {
        &[Statement::Explicit, Statement::Bare]
    } else if contains(Statement::Bare) && !contains_refusal(&text) {
        &[Statement::Bare, Statement::Aside]
    } else {
        &[]
    };
    let answers = statements.iter().filter(|(statement, _)| counted.contains(statement));
    find_unanimous_choice(answers.map(|(_, choice)| *choice))
}

/// `reply` without quotations, list markers and descriptions of the scale. `None` if it describes
/// another scale than that of `choices`.
fn remove_distractors(reply: &str, choices: &[String]) -> Option<String> {
    let mut text = QUOTATION
        .replace_all(reply, |quotation: &Captures| match parse_value(&quotation[0], choices) {
            Some(_) => quotation[0].to_owned(),
            None => "…".to_owned(),
        })
        .into_owned();
    let mut markers = Vec::new();
    for item in LIST_MARKER.captures_iter(&text) {
        if item["index"].parse() == Ok(markers.len() + 1) {
            markers.extend(item.name("marker").map(|marker| marker.range()));
        }
    }
    // `Score: 1. Cold.` is no list.
    if matches!(&markers[..], [only] if text[..only.start].ends_with(": ")) {
        markers.clear();
    }
    markers.into_iter().rev().for_each(|marker| text.replace_range(marker, ""));
    if !choices.iter().all(|choice| parse_number(choice).is_some()) {
        return Some(TIE_SYNONYM.replace_all(&text, "tie").into_owned());
    }
    let is_expected_range =
        |scale: Captures| &scale[1] == "1" && is_scale_maximum(&scale[2], choices);
    let is_expected_maximum = |scale: Captures| {
        scale.iter().flatten().any(|part| is_scale_maximum(part.as_str(), choices))
    };
    let is_expected_scale = SCALE.captures_iter(&text).all(is_expected_range)
        && SCALE_MAXIMUM.captures_iter(&text).all(is_expected_maximum);
    is_expected_scale.then(|| SCALE_MAXIMUM.replace_all(&SCALE.replace_all(&text, ""), "").into())
}

fn find_mentions<'a>(text: &str, choices: &'a [String]) -> Vec<Mention<'a>> {
    let mentions = TOKEN.captures_iter(text).filter_map(|token| {
        let (range, mut candidates) = (token.get(0)?.range(), choices.iter().map(|c| c.trim()));
        let Some(number) = token.name("number") else {
            let choice = Some(candidates.find(|choice| choice.eq_ignore_ascii_case(&token[0]))?);
            return Some(Mention { range, choice });
        };
        let is_on_scale = token
            .name("denominator")
            .is_none_or(|maximum| is_scale_maximum(maximum.as_str(), choices));
        let number = parse_number(number.as_str()).filter(|_| is_on_scale);
        let choice = candidates.find(|choice| number.is_some() && parse_number(choice) == number);
        Some(Mention { range, choice })
    });
    mentions.collect()
}

fn classify_mention(text: &str, mention: &Mention) -> Option<Statement> {
    let (before, after) = split_context(text, mention);
    let is_number = !text[mention.range.clone()].starts_with(char::is_alphabetic);
    let is_letter = !is_number && mention.range.len() == 1;
    let is_whole = CLAUSE_END.is_match(after) || !is_letter && PAUSE.is_match(after);
    let is_last = REPLY_END.is_match(after);
    if is_whole || QUALIFIER.is_match(after) {
        if FINAL_LABEL.is_match(before) {
            return Some(Statement::Final);
        }
        if (LABEL.is_match(before) || VERB.is_match(before)) && !CONDITION.is_match(before) {
            return Some(Statement::Explicit);
        }
    }
    if is_letter && IS_BETTER.is_match(after) && SUBJECT.is_match(before) {
        return (!CONDITION.is_match(before)).then_some(Statement::Explicit);
    }
    if is_whole && REPLY_START.is_match(before)
        || is_number && is_last && ONLY_LABEL.is_match(before)
    {
        return Some(Statement::Bare);
    }
    let statement = if is_last { Statement::Bare } else { Statement::Aside };
    (is_whole && SENTENCE_START.is_match(before)).then_some(statement)
}

/// Whether a concession, or another value among `later_mentions`, qualifies the statement.
fn is_hedged(text: &str, mention: &Mention, later_mentions: &[Mention]) -> bool {
    let (_, after) = split_context(text, mention);
    let statement_end = match STATEMENT_END.find(after) {
        Some(end) if !CORRECTION.is_match(after) => text.len() - after.len() + end.start(),
        _ => text.len(),
    };
    let is_value = |other: &Mention| {
        let (_, rest) = split_context(text, other);
        // `a` and `no` are also ordinary words, as in `no doubt`.
        !text[other.range.clone()].starts_with(char::is_alphabetic)
            || [&CLAUSE_END, &PAUSE, &IS_BETTER].iter().any(|pattern| pattern.is_match(rest))
    };
    let mut others = later_mentions.iter().take_while(|other| other.range.start < statement_end);
    CONCESSION.is_match(after)
        || others.any(|other| other.choice != mention.choice && is_value(other))
}

/// The text before `mention`, and the text after it and its closing brackets.
fn split_context<'t>(text: &'t str, mention: &Mention) -> (&'t str, &'t str) {
    let after = text[mention.range.end..].trim_start_matches(['"', '”', '\'', ']', ')']);
    (&text[..mention.range.start], after)
}

fn find_unanimous_choice<'a>(
    answers: impl IntoIterator<Item = Option<&'a str>>,
) -> Option<&'a str> {
    answers.into_iter().reduce(|first, next| first.filter(|_| first == next))?
}

fn parse_number(text: &str) -> Option<f64> {
    if text == "five" { Some(5.0) } else { text.trim().parse().ok() }
}

fn is_scale_maximum(text: &str, choices: &[String]) -> bool {
    parse_number(text)
        .is_some_and(|number| choices.last().and_then(|c| parse_number(c)) == Some(number))
}

#[cfg(test)]
mod tests;
