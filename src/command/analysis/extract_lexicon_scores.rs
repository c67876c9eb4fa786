use rusqlite::types::Value;

use super::study_options::CORPUS;
use crate::analysis::features::{load_named_feature, score_features};
use crate::analysis::population::{Population, group_by_key};
use crate::command::{Call, Command, Parameter};
use crate::error::{Result, bail};
use crate::scoring::{Feature, Group, Method};
use crate::store::table::{Table, row};
use crate::text::measure::{Measure, Score};

pub const COMMAND: Command = Command {
    name: "extract_lexicon_scores",
    summary: "A lexicon's scores, with a named column for each category.",
    parameters: &[
        CORPUS,
        Parameter::new_required(
            "lexicon",
            "A lexicon, or a feature that is a vector, such as 'topic'.",
        ),
        Parameter::with_default(
            "level",
            "'speaker'",
            "A row for each 'turn', each 'speaker' in a dialogue, each 'person' or each 'dialogue'.",
        ),
        Parameter::SIDE,
        Parameter::new_optional("categories", "Names with commas between them; by default all."),
    ],
    example: "CALL extract_lexicon_scores('sample', 'polite_words')",
    run: run_extract_lexicon_scores,
};

/// The result is held in memory, at 32 bytes for each cell.
const MAX_CELLS: usize = 100_000_000;

#[derive(Clone, Copy)]
enum Level {
    Turn,
    Speaker,
    Person,
    Dialogue,
}

/// The values that identify a row, and the turns that it scores.
type Unit = (Vec<Value>, Group);

fn run_extract_lexicon_scores(call: &Call) -> Result<Table> {
    let (corpus, name): (String, String) = (call.get("corpus")?, call.get("lexicon")?);
    let levels = [
        ("turn", Level::Turn),
        ("speaker", Level::Speaker),
        ("person", Level::Person),
        ("dialogue", Level::Dialogue),
    ];
    let level = call.arguments.get_choice("level", &levels)?;
    let side: Option<String> = call.get("side")?;
    let population = Population::from_store(call.store, &corpus, side.as_deref())?;
    let feature = load_named_feature(call.store, &corpus, &name)?;
    let Some(feature @ Feature { method: Method::Text(Measure::Vector(lexicon)), .. }) = &feature
    else {
        bail!("the feature '{name}' has no categories; name a lexicon that list_lexica shows");
    };
    let categories: Vec<usize> = match call.arguments.get_list("categories")? {
        Some(names) => {
            names.iter().map(|x| lexicon.find_category(Some(x))).collect::<Result<_>>()?
        }
        None => (0..lexicon.categories().len()).collect(),
    };
    let (key_columns, units): (&[&str], _) = match level {
        Level::Turn => {
            (&["dialogue", "position", "speaker"], list_turns(call, &corpus, &population)?)
        }
        Level::Speaker | Level::Person => {
            (&["dialogue", "speaker"], pool_turns(&population, level))
        }
        Level::Dialogue => (&["dialogue"], pool_turns(&population, level)),
    };
    if units.len() * categories.len() > MAX_CELLS {
        bail!(
            "{} rows of {} categories are more than {MAX_CELLS} scores; name some categories, or choose another level",
            units.len(),
            categories.len()
        );
    }
    let (keys, groups): (Vec<_>, Vec<_>) = units.into_iter().unzip();
    let (mut keys, mut rows) = (keys.into_iter(), Vec::new());
    score_features(call.store, &[feature], &groups, |token_count, scores| {
        let mut row = [row![&corpus], keys.next().unwrap_or_default(), row![token_count]].concat();
        row.extend(categories.iter().map(|&category| match &scores[0] {
            Some(Score::Vector(vector)) => Value::Real(widen_score(vector[category])),
            _ => Value::Null,
        }));
        rows.push(row);
    })?;
    let names = Vec::from_iter(categories.iter().map(|&index| &*lexicon.categories()[index]));
    Ok(Table::new(&[&["corpus"], key_columns, &["token_count"], &names].concat(), rows))
}

/// Keeps the shortest decimal form, so that a fifth is 0.2 and not 0.20000000298.
fn widen_score(score: f32) -> f64 {
    if score == 0.0 { 0.0 } else { score.to_string().parse().unwrap_or(f64::from(score)) }
}

fn list_turns(call: &Call, corpus: &str, population: &Population) -> Result<Vec<Unit>> {
    let mut units = Vec::new();
    for (dialogue, range) in population.dialogues.iter().zip(&population.ranges) {
        let positions = call.store.load_positions(corpus, &dialogue.id)?;
        let mut turns = Vec::new();
        for speaker in &population.participations[range.clone()] {
            let texts = speaker.turn_indices.iter().zip(speaker.turns.iter());
            turns.extend(texts.map(|(&index, text)| (index, &speaker.record.speaker, text)));
        }
        turns.sort_unstable();
        units.extend(turns.into_iter().map(|(index, speaker, text)| {
            (row![&dialogue.id, positions.get(index).copied(), speaker], Group::from_iter([text]))
        }));
    }
    Ok(units)
}

/// The dialogue of a person who is in several is NULL.
fn pool_turns(population: &Population, level: Level) -> Vec<Unit> {
    let participations = &population.participations;
    let units =
        group_by_key(population.list_speakers_with_turns().collect(), |&index| match level {
            Level::Person => participations[index].person,
            Level::Dialogue => participations[index].dialogue,
            Level::Speaker | Level::Turn => index,
        });
    let units = units.into_iter().map(|indices| {
        let first = &participations[indices[0]];
        let dialogue = &population.dialogues[first.dialogue].id;
        let key = match level {
            Level::Dialogue => row![dialogue],
            _ => row![(indices.len() == 1).then_some(dialogue), &first.record.speaker],
        };
        (key, population.pool_turns(&indices))
    });
    units.collect()
}
