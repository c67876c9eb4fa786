//! The grounded prompt: a transcript to continue or, for a model that only chats, the same
//! examples as earlier turns of the chat.

use super::examples::{Example, shorten_text};
use super::speaker::{Setting, SimulatedSpeaker, describe_affect};
use crate::model::Message;
use crate::simulate::turn::{count_turns_to_drop, estimate_turn_tokens, push_chat_turn};
use crate::store::corpus::{Dialogue, Participant};

/// What a user writes in place of a turn when they leave.
const LEAVE_MARKER: &str = "[leaves]";
/// A small model follows a long history worse than a short one, and more slowly.
const MAX_HISTORY_TOKENS: usize = 1500;
/// The most words of a turn of the other side in a transcript, and of a goal or a description.
const MAX_OTHER_TURN_WORDS: usize = 120;
const MAX_HEADING_WORDS: usize = 400;

/// Such as `34 years old, female, feeling very positive`, or a persona's sentences.
fn describe_person(person: &Participant) -> Option<String> {
    let facts = [
        person.age.map(|age| format!("{} years old", age.floor())),
        person.gender.clone(),
        person.affect.and_then(describe_affect).map(|affect| format!("feeling {affect}")),
    ];
    let survey = facts.into_iter().flatten().collect::<Vec<_>>().join(", ");
    let parts = [Some(&*survey).filter(|survey| !survey.is_empty()), person.get_persona_text()];
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join(". ")).filter(|text| !text.is_empty())
}

/// The lines above a dialogue's turns.
fn format_heading(
    speaker: &SimulatedSpeaker,
    dialogue: &Dialogue,
    primary_speaker: &str,
) -> String {
    let describe = |is_primary: bool| {
        let mut people = dialogue.participants.iter();
        people
            .find(|person| (person.speaker == primary_speaker) == is_primary)
            .and_then(describe_person)
    };
    let [about_first, about_second] = speaker.list_labels().map(|label| format!("About {label}"));
    let fields = match speaker.is_in_pair() {
        true => [
            (&*about_first, describe(true)),
            (&*about_second, describe(false)),
            ("Topic", dialogue.topic.clone()),
        ],
        false => [
            ("About the user", describe(true)),
            ("Goal", dialogue.goal.clone()),
            ("Facts", dialogue.facts.clone()),
        ],
    };
    let format_field = |(name, value): (&str, Option<String>)| {
        Some(format!("{name}: {}\n", shorten_text(&value?, MAX_HEADING_WORDS)))
    };
    fields.into_iter().filter_map(format_field).collect()
}

/// Each turn of an example, with whether the primary speaker wrote it.
fn iterate_example_turns<'a>(
    speaker: &SimulatedSpeaker,
    example: &'a Example,
) -> impl Iterator<Item = (bool, &'a str)> {
    let turns = example
        .dialogue
        .turns
        .iter()
        .map(|turn| (turn.speaker == example.primary_speaker, &*turn.text));
    let shows_leaving = example.is_complete && speaker.setting == Setting::WithTarget;
    turns.chain(shows_leaving.then_some((true, LEAVE_MARKER)))
}

/// The examples that fit in the prompt, and then the turns that fit after them.
fn fit_prompt<'a>(
    speaker: &SimulatedSpeaker<'a>,
    max_other_words: usize,
) -> (&'a [Example], Vec<(bool, String)>) {
    let context = &speaker.context;
    let count_tokens = |examples: &[Example]| -> usize {
        let headings = examples
            .iter()
            .map(|example| format_heading(speaker, &example.dialogue, &example.primary_speaker));
        let turns = examples.iter().flat_map(|example| &example.dialogue.turns);
        headings
            .map(|text| estimate_turn_tokens(&text))
            .chain(turns.map(|turn| estimate_turn_tokens(&turn.text)))
            .sum()
    };
    let mut examples = speaker.examples;
    while count_tokens(examples) > context.token_limit / 3 * 2 {
        examples = &examples[1..];
    }
    let mut turns: Vec<_> = (context.history.iter())
        .map(|turn| {
            let is_imitated = speaker.is_in_pair() || turn.speaker == context.speaker;
            let max_words = if is_imitated { usize::MAX } else { max_other_words };
            (turn.speaker == speaker.primary_speaker, shorten_text(&turn.text, max_words))
        })
        .collect();
    let heading = format_heading(speaker, context.dialogue, speaker.primary_speaker);
    let token_limit =
        context.token_limit.saturating_sub(count_tokens(examples) + estimate_turn_tokens(&heading));
    let texts: Vec<_> = turns.iter().map(|(_, text)| &**text).collect();
    turns.drain(..count_turns_to_drop(&texts, token_limit.min(MAX_HISTORY_TOKENS)));
    (examples, turns)
}

pub fn build_transcript(speaker: &SimulatedSpeaker) -> String {
    let labels = speaker.list_labels();
    let get_label = |is_primary: bool| &*labels[usize::from(!is_primary)];
    let format_turn =
        |(is_primary, text): (bool, &str)| format!("{}: {text}\n", get_label(is_primary));
    let (examples, turns) = fit_prompt(speaker, MAX_OTHER_TURN_WORDS);
    let start = if speaker.is_in_pair() { "The start of the conversation:\n" } else { "" };
    let mut text = String::from("Transcripts of real conversations.\n\n");
    for example in examples {
        text += &format_heading(speaker, &example.dialogue, &example.primary_speaker);
        text += if example.is_opening { start } else { "The middle of the conversation:\n" };
        text.extend(iterate_example_turns(speaker, example).map(format_turn));
        text += "\n";
    }
    text += &format_heading(speaker, speaker.context.dialogue, speaker.primary_speaker);
    text += start;
    text.extend(turns.iter().map(|(is_primary, text)| format_turn((*is_primary, text))));
    text + get_label(speaker.context.speaker == speaker.primary_speaker) + ":"
}

/// A model imitates its own earlier turns more closely than it follows a description.
pub fn build_example_chat(speaker: &SimulatedSpeaker) -> Vec<Message> {
    let role = match speaker.setting {
        Setting::InPair { .. } => "You are a person in a conversation, not an assistant. Talk about your own life and views, and do not say goodbye.".into(),
        Setting::WithRecording => "You are a person in a chat, not an assistant. Pursue your goal, and give your own facts when you are asked.".into(),
        Setting::WithTarget => format!("You are a person using a chat assistant. You are the user, never the assistant: do not offer help. Pursue your goal, and give your own facts when you are asked. Be as terse, vague or rude as this person would be. When you have what you came for, or give up, write {LEAVE_MARKER}"),
    };
    let person = speaker.find_participant().and_then(describe_person);
    let mut messages = vec![Message::from_system(format!(
        "{role}\nWrite only your next turn, with the same length, spelling and punctuation as your earlier turns. Notes in square brackets are not part of the conversation.{}",
        person.map(|text| format!("\nThis is who you are: {text}")).unwrap_or_default()
    ))];
    let format_note = |dialogue: &Dialogue| {
        let fields = [
            ("Topic", &dialogue.topic),
            ("Your goal", &dialogue.goal),
            ("Your facts", &dialogue.facts),
        ];
        let fields = fields
            .into_iter()
            .filter_map(|(name, value)| Some(format!(" {name}: {}", value.as_ref()?)));
        format!(
            "[A new conversation starts.{}]",
            shorten_text(&fields.collect::<String>(), MAX_HEADING_WORDS * 2)
        )
    };
    let is_speaker_primary = speaker.context.speaker == speaker.primary_speaker;
    let (examples, turns) = fit_prompt(speaker, usize::MAX);
    for example in examples {
        push_chat_turn(&mut messages, false, &format_note(&example.dialogue));
        for (is_primary, text) in iterate_example_turns(speaker, example) {
            push_chat_turn(&mut messages, is_primary == is_speaker_primary, text);
        }
    }
    push_chat_turn(&mut messages, false, &format_note(speaker.context.dialogue));
    for (is_primary, text) in &turns {
        push_chat_turn(&mut messages, *is_primary == is_speaker_primary, text);
    }
    match &speaker.target {
        Some(target) => {
            push_chat_turn(&mut messages, false, &format!("[Say about {} words.]", target.words))
        }
        None if messages.len() % 2 == 1 => push_chat_turn(&mut messages, false, "[Go on.]"),
        None => {}
    }
    messages
}
