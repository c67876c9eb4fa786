//! Topics and goals that a model summarises from real dialogues.

use crate::client::ModelClient;
use crate::error::{Result, bail};
use crate::model::{Message, Prompt, Reply, Request, Task, require_plain_answer};
use crate::privacy::{Kind, find_personal_values};
use crate::store::corpus::{Dialogue, Turn};
use crate::text::split_sentences;

/// Quoted from the DiverseDialogue paper.
const TOPIC_INSTRUCTION: &str =
    "Please summarize the topic of the following sentences in 4 words or less:";
/// The prefill and the token limit.
const TOPIC_REPLY: (&str, usize) = ("The speakers are talking about the topic of", 16);
/// The paper reads turns 51 to 70.
const FIRST_TURN: usize = 50;
const TURNS: usize = 20;
const MAX_CHARACTERS: usize = 6000;
const MAX_WORDS: usize = 4;
const ATTEMPTS: u64 = 3;
const TRAILING_FUNCTION_WORDS: [&str; 18] = [
    "a", "an", "the", "and", "or", "of", "in", "on", "for", "to", "with", "about", "their", "its",
    "that", "who", "is", "at",
];

const GOAL_PREFILL: &str = "The customer wants to";
/// The start of a log says what the customer came for.
const MAX_GOAL_CHARACTERS: usize = 800;

/// The turns that a topic is summarised from.
pub struct Excerpt {
    text: String,
    /// The positions of the first and the last.
    positions: [usize; 2],
}

impl Excerpt {
    /// `turns` are those that follow the `hidden` ones.
    pub fn new(turns: &[Turn], hidden: usize) -> Self {
        let middle = |count: usize| count.saturating_sub(TURNS) / 2;
        let whole = hidden + turns.len();
        let start = if whole >= FIRST_TURN + TURNS { FIRST_TURN } else { middle(whole) };
        let start = start.checked_sub(hidden).unwrap_or_else(|| middle(turns.len()));
        let lines: Vec<_> =
            turns[start..].iter().take(TURNS).map(|turn| turn.text.as_str()).collect();
        let text = lines.join("\n").chars().take(MAX_CHARACTERS).collect();
        Self { text, positions: [hidden + start + 1, hidden + start + lines.len()] }
    }

    pub fn is_empty(&self) -> bool {
        self.text.trim().is_empty()
    }

    /// The first request for its topic.
    pub fn build_request(&self) -> Request {
        let (prefill, max_tokens) = TOPIC_REPLY;
        build_summary_request(self.format_question(), prefill, max_tokens, 0)
    }

    fn format_question(&self) -> String {
        format!("{TOPIC_INSTRUCTION}\n\n{}", self.text)
    }
}

/// `prefill` starts the answer, because a small model otherwise retells the whole text.
fn build_summary_request(text: String, prefill: &str, max_tokens: usize, attempt: u64) -> Request {
    let temperature = if attempt == 0 { 0.0 } else { 0.7 };
    let request = Request::new(Prompt::Chat(vec![Message::from_user(text)]));
    Request {
        prefill: prefill.into(),
        task: Task::WriteLine,
        max_tokens,
        temperature,
        seed: attempt,
        ..request
    }
}

/// For each of `texts`, the first reply of which `parse` leaves something, or the last error. Before
/// the last attempt, a summary is rejected if `is_unfaithful` to its text.
fn summarize_texts(
    client: &mut ModelClient,
    label: &str,
    texts: &[String],
    (prefill, max_tokens): (&str, usize),
    parse: impl Fn(&str) -> String,
    is_unfaithful: fn(&str, &str) -> bool,
) -> Result<Vec<Result<String, String>>> {
    let mut summaries = vec![Err(String::new()); texts.len()];
    for attempt in 0..ATTEMPTS {
        let missing: Vec<_> = (0..texts.len()).filter(|&index| summaries[index].is_err()).collect();
        let build_request = |index: usize| {
            build_summary_request(texts[missing[index]].clone(), prefill, max_tokens, attempt)
        };
        let parse_reply = |index: usize, reply: &Reply| {
            require_plain_answer(&reply.text)?;
            let summary = parse(&reply.text);
            if summary.is_empty() {
                Err("the reply has no words".into())
            } else if attempt + 1 < ATTEMPTS && is_unfaithful(&summary, &texts[missing[index]]) {
                Err("the reply adds to the text".into())
            } else {
                Ok(summary)
            }
        };
        let outcomes =
            client.complete_and_parse(label, missing.len(), build_request, parse_reply)?;
        for (outcome, &index) in outcomes.into_iter().zip(&missing) {
            summaries[index] = outcome.map_err(|failure| failure.to_string());
        }
    }
    Ok(summaries)
}

/// Gives a topic of at most four words to each dialogue that has none, and saves it.
pub fn fill_topics(
    client: &mut ModelClient,
    corpus: &str,
    dialogues: &mut [Dialogue],
    find_excerpt: impl Fn(&Dialogue) -> Option<Excerpt>,
) -> Result<()> {
    let (dialogues, excerpts): (Vec<_>, Vec<_>) = (dialogues.iter_mut())
        .filter(|dialogue| dialogue.topic.is_none())
        .filter_map(|dialogue| find_excerpt(dialogue).map(|excerpt| (dialogue, excerpt)))
        .filter(|(_, excerpt)| !excerpt.is_empty())
        .unzip();
    let texts: Vec<_> = excerpts.iter().map(Excerpt::format_question).collect();
    let topics = summarize_texts(
        client,
        "Summarising topics",
        &texts,
        TOPIC_REPLY,
        shorten_topic,
        |_, _| false,
    )?;
    let mut failure = None;
    client.store.run_in_transaction(|| {
        for ((dialogue, excerpt), topic) in dialogues.into_iter().zip(excerpts).zip(topics) {
            match topic {
                Ok(topic) => {
                    dialogue.topic = Some(topic);
                    dialogue.set_topic_turns(excerpt.positions);
                    client.store.update_dialogue(corpus, dialogue)?;
                }
                Err(error) => {
                    failure = Some(format!("the dialogue '{}' got no topic: {error}", dialogue.id))
                }
            }
        }
        Ok(())
    })?;
    match failure {
        Some(failure) => bail!("{failure}. The others are saved; repeat the call to continue"),
        None => Ok(()),
    }
}

/// A dialogue that needs a goal, the real dialogue to take it from, and the user in that one.
pub type GoalSource<'a> = (&'a mut Dialogue, &'a Dialogue, &'a str);

/// Gives each dialogue that has no goal one that is summarised from the user's first turns. The
/// names, numbers and addresses that the user gave become its facts.
pub fn fill_goals<'a>(
    client: &mut ModelClient,
    sources: impl Iterator<Item = GoalSource<'a>>,
) -> Result<()> {
    let sources: Vec<_> = sources.filter(|(dialogue, ..)| dialogue.goal.is_none()).collect();
    let build_prompt = |(_, real, user): &GoalSource| {
        let turns = real.turns.iter().filter(|turn| turn.speaker == *user).map(|turn| &*turn.text);
        let log = real.topic.as_deref().into_iter().chain(turns).collect::<Vec<_>>().join("\n");
        let log: String = log.chars().take(MAX_GOAL_CHARACTERS).collect();
        format!(
            "What does this customer want? Answer in one sentence that starts with \"{GOAL_PREFILL}\". The customer's messages:\n\n{log}"
        )
    };
    let texts: Vec<_> = sources.iter().map(build_prompt).collect();
    let has_prefill = client.get_capabilities().prefill;
    let parse = |reply: &str| match split_sentences(reply).first() {
        Some(sentence) if has_prefill => format!("{GOAL_PREFILL} {sentence}"),
        sentence => sentence.copied().unwrap_or_default().to_owned(),
    };
    let goals = summarize_texts(
        client,
        "Summarising goals",
        &texts,
        (GOAL_PREFILL, 48),
        parse,
        adds_proper_noun,
    )?;
    for ((dialogue, real, user), goal) in sources.into_iter().zip(goals) {
        let goal =
            goal.or_else(|error| bail!("the dialogue '{}' got no goal: {error}", real.id))?;
        dialogue.goal = Some(goal);
        dialogue.facts = dialogue.facts.take().or_else(|| list_facts(real, user));
    }
    Ok(())
}

/// A small model invents days and places, and takes company names from its own system prompt.
fn adds_proper_noun(sentence: &str, text: &str) -> bool {
    let text = text.to_lowercase();
    let mut words = sentence.split(|c: char| !c.is_alphabetic()).skip(1);
    words.any(|word| word.starts_with(char::is_uppercase) && !text.contains(&word.to_lowercase()))
}

/// Such as `name: Dana; surname: Reyes; number: 48213`.
fn list_facts(real: &Dialogue, user: &str) -> Option<String> {
    let own_turns = real.turns.iter().filter(|turn| turn.speaker == user);
    let own_text = own_turns.map(|turn| &*turn.text).collect::<Vec<_>>().join("\n");
    let values =
        find_personal_values(real).into_iter().filter(|found| own_text.contains(&found.value));
    let facts = values.map(|found| match found.kind {
        Kind::FamilyName => format!("surname: {}", found.value),
        kind => format!("{}: {}", kind.get_label(), found.value),
    });
    Some(facts.collect::<Vec<_>>().join("; ")).filter(|facts| !facts.is_empty())
}

fn shorten_topic(reply: &str) -> String {
    let reply = reply.strip_prefix("Topic:").unwrap_or(reply);
    let reply = split_sentences(reply).first().copied().unwrap_or_default();
    let words = reply
        .split_whitespace()
        .map(|word| word.trim_matches(|c: char| !c.is_alphanumeric() && c != ','));
    let mut words: Vec<_> =
        words.filter(|word| word.contains(char::is_alphanumeric)).take(MAX_WORDS).collect();
    // A clause has begun, and there is no room to finish it.
    words.truncate(words.iter().position(|word| *word == "which").unwrap_or(MAX_WORDS));
    while words.len() > 1
        && words.pop_if(|word| TRAILING_FUNCTION_WORDS.contains(&&*word.to_lowercase())).is_some()
    {
    }
    words.join(" ").trim_end_matches(',').to_owned()
}
