//! Phases 1 and 2: a character description, then the eight dimensions.
//!
//! A small model cannot write a whole profile, so it is interviewed, one sentence to a question.

use std::sync::Arc;

use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};

use super::contradiction::{Statement, find_conflicts};
use super::demographics::complete_profile;
use super::distribution::Distribution;
use super::grammar::GrammaticalPerson;
use super::one_sentence::OneSentence;
use super::sampling::apply_profile;
use super::wording::SentenceBuilder;
use crate::client::{ModelClient, preview_requests};
use crate::error::{Error, Result};
use crate::model::{LogitsProcessor, Message, Prompt, Reply, Request, Task, require_plain_answer};
use crate::stats::create_rng;
use crate::store::corpus::Dialogue;
use crate::store::personas::{Character, Dimension, Persona, Sentence};
use crate::store::table::Table;
use crate::text::{count_words, parse_asset_rows, split_sentences};

const INTERVIEW: &str = include_str!("../../assets/personas/interview.tsv");
const OCCUPATIONS: &str = include_str!("../../assets/personas/occupations.txt");
/// The pieces of [`INTERVIEW`] that are asked together. Each round sees the answers of phase 1 so far.
const ROUNDS: [(&str, std::ops::Range<usize>); 3] =
    [("Writing motives", 0..3), ("Writing descriptions", 3..4), ("Writing dimensions", 4..12)];
const ATTEMPTS: usize = 3;
const MAX_TOKENS: usize = 48;
/// How much of a seed text or of a speaker's talk the model reads.
const MAX_NOTE_WORDS: usize = 120;

/// What is known of a persona before the model writes.
pub struct Outline {
    pub persona: Persona,
    /// Told to the model.
    pub notes_text: String,
}

fn truncate_words(text: &str) -> String {
    text.split_whitespace().take(MAX_NOTE_WORDS).collect::<Vec<_>>().join(" ")
}

impl Outline {
    /// People drawn from a distribution, each with an occupation that is drawn apart from it.
    pub fn from_distribution(distribution: &Distribution, count: usize, seed: u64) -> Vec<Self> {
        let mut occupations: Vec<_> = OCCUPATIONS.trim().split('|').collect();
        occupations.shuffle(&mut create_rng(seed, "occupations"));
        let people = distribution
            .sample_profiles(count, seed)
            .into_iter()
            .zip(occupations.into_iter().cycle());
        let rng = &mut create_rng(seed, "redraw phrases");
        let outlines = people.map(|(mut profile, occupation)| {
            let persona = apply_profile(Persona::default(), &profile);
            distribution.redraw_conflicting_phrases(
                &mut profile,
                &persona,
                GrammaticalPerson::First,
                rng,
            );
            let builder = SentenceBuilder { persona: &persona, person: GrammaticalPerson::First };
            let stated = profile
                .iter()
                .filter(|(name, _)| !["special_skills", "habits"].contains(&&***name));
            let mut facts: Vec<_> =
                stated.map(|(name, value)| builder.describe_attribute(name, value).1).collect();
            facts.sort();
            facts.dedup();
            let notes_text = format!("{} My trade: {occupation}.", facts.join(" "));
            Self { persona, notes_text }
        });
        outlines.collect()
    }

    pub fn from_text(text: &str) -> Self {
        let sentences = split_sentences(text)
            .into_iter()
            .map(|text| Sentence::new(Dimension::Experience, text, ""));
        let mut persona = Persona { sentences: sentences.collect(), ..Persona::default() };
        complete_profile(&mut persona);
        persona.sentences.clear();
        Self { persona, notes_text: truncate_words(text) }
    }

    /// Each speaker once, from the first dialogue in which they speak. Ids such as `A` that recur
    /// with another age or gender are other people.
    pub fn from_speakers(dialogues: &[Dialogue]) -> Vec<Self> {
        let mut seen = foldhash::HashSet::default();
        let mut outlines = Vec::new();
        for (dialogue, participant) in
            dialogues.iter().flat_map(|d| d.participants.iter().map(move |p| (d, p)))
        {
            let turns = dialogue.turns.iter().filter(|turn| turn.speaker == participant.speaker);
            let mut turns: Vec<_> = turns.map(|turn| &*turn.text).collect();
            let (age, gender) = (participant.age.map(|age| age as u32), participant.gender.clone());
            if turns.is_empty() || !seen.insert((&participant.speaker, age, gender.clone())) {
                continue;
            }
            turns.sort_by_key(|turn| std::cmp::Reverse(count_words(turn)));
            let attributes = [("speaker", &participant.speaker), ("dialogue", &dialogue.id)];
            let attributes = attributes.map(|(name, id)| (name.into(), id.as_str().into())).into();
            let persona = Persona { age, gender, attributes, ..Persona::default() };
            let who = SentenceBuilder { persona: &persona, person: GrammaticalPerson::First }
                .describe_person();
            let notes_text =
                format!("I am {who}. Things I have said: {}", truncate_words(&turns.join(" ")));
            outlines.push(Self { persona, notes_text });
        }
        outlines
    }
}

pub struct PersonaGenerator<'a> {
    pub client: ModelClient<'a>,
    pub seed: u64,
    pub temperature: f64,
}

/// A sentence for each piece of the interview, where the model gave a valid one.
type Answers = [Option<String>; 12];

impl PersonaGenerator<'_> {
    pub fn write_personas(&mut self, outlines: Vec<Outline>) -> Result<Vec<(Persona, Character)>> {
        let questions: Vec<[&str; 3]> = parse_asset_rows(INTERVIEW).collect();
        let has_prefill = self.client.get_capabilities().prefill;
        let logits_processor = self
            .client
            .get_or_load_model()?
            .get_token_codec()
            .as_deref()
            .and_then(OneSentence::new);
        let logits_processor =
            logits_processor.map(|processor| Arc::new(processor) as Arc<dyn LogitsProcessor>);
        let mut answers = vec![Answers::default(); outlines.len()];
        let mut last_error = String::new();
        for ((label, round), attempt) in
            ROUNDS.iter().flat_map(|r| (0..ATTEMPTS).map(move |n| (r, n)))
        {
            let all = (0..outlines.len()).flat_map(|persona_index| {
                round.clone().map(move |question_index| (persona_index, question_index))
            });
            let open: Vec<_> = all
                .filter(|&(persona_index, question_index)| {
                    answers[persona_index][question_index].is_none()
                })
                .collect();
            let (seed, temperature) = (self.seed, self.temperature);
            let request = |index: usize| {
                let (persona_index, question_index) = open[index];
                let known = &answers[persona_index][..round.start.min(4)];
                let rng = &mut create_question_rng(seed, persona_index, question_index, attempt);
                let request = build_request(
                    &outlines[persona_index].notes_text,
                    known,
                    questions[question_index],
                    rng,
                );
                let logits_processor = logits_processor.clone();
                // The processor applies its own threshold.
                let (min_p, seed) = (0.0, rng.random());
                Request { temperature, min_p, seed, logits_processor, ..request }
            };
            let parse = |index: usize, reply: &Reply| {
                let text = match has_prefill {
                    true => join_prefill(&request(index).prefill, &reply.text),
                    false => reply.text.clone(),
                };
                require_plain_answer(&text)?;
                parse_sentence(
                    &text,
                    &outlines[open[index].0].persona,
                    has_prefill || reply.cut_off,
                )
                .ok_or_else(|| {
                    format!("the reply '{text:.80}' is not a whole sentence that fits the persona")
                })
            };
            let outcomes = self.client.complete_and_parse(label, open.len(), request, parse)?;
            for ((persona_index, question_index), outcome) in open.into_iter().zip(outcomes) {
                match outcome {
                    Ok(sentence) => answers[persona_index][question_index] = Some(sentence),
                    Err(failure) => last_error = failure.to_string(),
                }
            }
        }
        if answers.iter().any(|answers| answers[4..].iter().all(Option::is_none)) {
            return Err(Error::Model(format!(
                "the model wrote nothing for a persona: {last_error}"
            )));
        }
        Ok(outlines
            .into_iter()
            .zip(answers)
            .map(|(outline, answers)| assemble_persona(outline, answers))
            .collect())
    }
}

/// A dry run: the first attempt at each question. Later prompts lack the earlier answers.
pub fn preview_interviews(outlines: &[Outline], seed: u64) -> Table {
    let questions: Vec<[&str; 3]> = parse_asset_rows(INTERVIEW).collect();
    preview_requests(outlines.len() * questions.len(), |index| {
        let (persona, question_index) = (index / questions.len(), index % questions.len());
        build_request(
            &outlines[persona].notes_text,
            &[],
            questions[question_index],
            &mut create_question_rng(seed, persona, question_index, 0),
        )
    })
}

fn create_question_rng(
    seed: u64,
    persona: usize,
    question_index: usize,
    attempt: usize,
) -> impl Rng {
    create_rng(seed, &format!("persona {persona} piece {question_index} attempt {attempt}"))
}

fn build_request(
    notes_text: &str,
    known: &[Option<String>],
    interview_row: [&str; 3],
    rng: &mut impl Rng,
) -> Request {
    let [_, question, openings] = interview_row;
    let opening = *openings.split('|').collect::<Vec<_>>().choose(rng).unwrap_or(&"I");
    let notes: Vec<_> =
        std::iter::once(notes_text).chain(known.iter().flatten().map(String::as_str)).collect();
    let role = format!(
        "You play a fictional person. Answer as them, in one short, concrete sentence. Their notes:\n{}",
        notes.join(" ")
    );
    let messages = vec![
        Message::from_system(role),
        Message::from_user(format!("{question} Begin: {opening}")),
    ];
    let request = Request::new(Prompt::Chat(messages));
    Request {
        prefill: opening.to_owned(),
        task: Task::WriteLine,
        max_tokens: MAX_TOKENS,
        ..request
    }
}

fn join_prefill(prefill: &str, rest: &str) -> String {
    format!("{prefill}{}{rest}", if rest.starts_with(char::is_alphanumeric) { " " } else { "" })
}

/// The reply's first sentence, if it is whole, in character, and true to the profile.
fn parse_sentence(reply: &str, persona: &Persona, must_end: bool) -> Option<String> {
    let text =
        split_sentences(reply).first()?.trim_matches(['"', '“', '”', '*', '-', ' ']).to_owned();
    require_plain_answer(&text).ok()?;
    let lower = text.to_lowercase();
    let breaks_character = ["an ai", "language model", "fictional"].iter().any(|words| {
        lower
            .match_indices(words)
            .any(|(index, _)| !lower[index + words.len()..].starts_with(char::is_alphabetic))
    });
    // The logits processor stops at any full stop, even that of "St.".
    let ends = text.ends_with(['.', '!']) && split_sentences(&format!("{text} Next")).len() > 1;
    let is_whole = ends || (!must_end && count_words(&text) < MAX_TOKENS / 2);
    let profile = Statement::list_from_profile(persona);
    let fits =
        Statement::new(&text, GrammaticalPerson::First, false).find_conflict(&profile).is_none();
    (count_words(&text) >= 3 && is_whole && fits && !breaks_character).then_some(text)
}

fn assemble_persona(
    Outline { mut persona, .. }: Outline,
    answers: Answers,
) -> (Persona, Character) {
    let [motivation, ability, desire, description, dimensions @ ..] = answers;
    let mut texts =
        SentenceBuilder { persona: &persona, person: GrammaticalPerson::First }.describe_profile();
    let profile_count = texts.len();
    texts.extend(
        Dimension::ALL.into_iter().zip(dimensions).filter_map(|(d, text)| Some((d, text?))),
    );
    persona.sentences =
        texts.into_iter().map(|(d, text)| Sentence::new(d, text, "generated")).collect();
    // The dimensions are asked for together, so one answer can contradict another.
    for contradiction in find_conflicts(&persona, profile_count).iter().rev() {
        persona.sentences.remove(contradiction.sentence_index);
    }
    persona.sentences.sort_by_key(|sentence| sentence.dimension.get_reading_order());
    complete_profile(&mut persona);
    (persona, [motivation, ability, desire, description])
}
