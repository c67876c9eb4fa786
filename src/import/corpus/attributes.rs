//! The columns that describe a person or a dialogue.

use foldhash::HashMap;
use serde_json::Value;

use super::builder::CorpusBuilder;
use super::columns::{AFFECT, AGE, ColumnMapping, GENDER, SOURCE_DIALOGUE, TOPIC};
use super::survey::SurveyAnswers;
use crate::import::spelling::{normalize_id, report_similar_categories};
use crate::import::table::{CODE_SUFFIX, Row, Rows, is_missing};
use crate::progress::note;
use crate::text::normalize_nfc;

/// The table of turns or that of participants may have them.
pub struct AttributeColumns {
    person: [Option<usize>; 3],
    dialogue: [Option<usize>; 2],
}

impl AttributeColumns {
    pub fn from_mapping(rows: &Rows, mapping: &ColumnMapping) -> Self {
        let find = |field| mapping.find_column(rows, field);
        // SPSS and Stata give a labelled scale as its labels and its codes.
        let affect = find(AFFECT).map(|column| {
            rows.find_column(&[&format!("{}{CODE_SUFFIX}", rows.columns[column])]).unwrap_or(column)
        });
        let person = [find(AGE), find(GENDER), affect];
        report_similar_categories(rows, find(TOPIC));
        Self { person, dialogue: [TOPIC, SOURCE_DIALOGUE].map(find) }
    }

    pub fn list_columns(&self) -> Vec<Option<usize>> {
        [&self.person[..], &self.dialogue].concat()
    }

    /// Less the columns that change from turn to turn, such as a label for each turn's affect.
    pub fn retain_constant_columns(
        self,
        turns: &Rows,
        dialogue: Option<usize>,
        speaker: Option<usize>,
    ) -> Self {
        let is_constant = |index: usize, speaker: Option<usize>| {
            let mut first = HashMap::default();
            let changed = turns.iter().filter(|row| !is_missing(row.get_text(index))).find(|row| {
                let key = (row.get(dialogue).map(normalize_id), row.get(speaker).map(normalize_id));
                *first.entry(key).or_insert(row.get(index)) != row.get(index)
            });
            let name = &turns.columns[index];
            changed
                .inspect(|row| note(format!("'{name}' changes within a dialogue ({row}), so it stays in each turn's meta")))
                .is_none()
        };
        Self {
            person: self.person.map(|index| index.filter(|&index| is_constant(index, speaker))),
            dialogue: self.dialogue.map(|index| index.filter(|&index| is_constant(index, None))),
        }
    }

    pub fn apply_to_participant(
        &self,
        row: Row,
        others: &[usize],
        builder: &mut CorpusBuilder,
        index: usize,
        speaker: &str,
    ) {
        let Some(speaker_index) = builder.find_speaker_index(index, speaker) else { return };
        let CorpusBuilder { dialogues, omissions, .. } = builder;
        let dialogue = &mut dialogues[index];
        let known = [&mut dialogue.topic, &mut dialogue.source_dialogue];
        for (known, given) in known.into_iter().zip(self.dialogue.map(|index| row.get(index))) {
            let given = given.filter(|given| !is_missing(given)).map(normalize_nfc);
            match (known.as_deref(), given) {
                (None, given) => *known = given.map(String::from),
                (Some(known), Some(given)) if known != given => {
                    omissions.add_omission("second topics or sources of a dialogue", row);
                }
                _ => {}
            }
        }
        let [age, gender, affect] = self.person;
        let number =
            |index| row.get_number(index).map_or_else(|_| Value::from(row.get(index)), Value::from);
        let (age, affect, others) = (number(age), number(affect), row.build_meta(others));
        let answers = SurveyAnswers { age, gender: row.get(gender).into(), affect, others };
        answers.apply_to_participant(&mut dialogue.participants[speaker_index], omissions, row);
    }
}
