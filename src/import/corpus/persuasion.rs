//! PersuasionForGood (Wang et al. 2019): `full_dialog.csv` and `full_info.csv`.

use foldhash::HashMap;
use serde_json::Value;

use super::builder::{CorpusBuilder, TurnInput};
use super::columns::{AGE, ColumnMapping, DIALOGUE, GENDER, SPEAKER};
use super::participants::add_participants;
use crate::error::Result;
use crate::import::table::Rows;

const TURN_COLUMNS: [&str; 3] = ["B2", "B4", "Unit"];
/// In US dollars.
const DONATION_COLUMN: &str = "B6";

pub fn matches_format(turns: &Rows) -> bool {
    TURN_COLUMNS.iter().all(|name| turns.find_column(&[name]).is_some())
}

pub fn read_corpus(turns: &Rows, people: &Rows) -> Result<CorpusBuilder> {
    let [dialogue, side, person] = ["B2", "B4", "B3"].map(|name| people.require_column(&[name]));
    let (dialogue, side, person) = (dialogue?, side?, person?);
    let ids: HashMap<_, _> = people
        .iter()
        .map(|row| ((row.get_text(dialogue), row.get_text(side)), row.get_text(person)))
        .collect();
    let [dialogue, side, text] = TURN_COLUMNS.map(|name| turns.require_column(&[name]));
    let (dialogue, side, text) = (dialogue?, side?, text?);
    let mut builder = CorpusBuilder::default();
    for row in turns.iter() {
        let (id, side) = (row.require_text(dialogue)?, row.require_text(side)?);
        let Some(&speaker) = ids.get(&(id, side)) else {
            return Err(row.create_error(format!("{} does not say who this is", people.source)));
        };
        let role = Some(if side == "0" { "persuader" } else { "persuadee" });
        builder.add_turn(
            id,
            TurnInput { speaker, role, text: row.get_text(text), ..TurnInput::default() },
            row,
        );
    }
    let mapping = ColumnMapping::from_pairs(&[
        (DIALOGUE, "B2"),
        (SPEAKER, "B3"),
        (AGE, "age.x"),
        (GENDER, "sex.x"),
    ]);
    add_participants(&mut builder, people, &mapping)?;
    for person in builder.dialogues.iter_mut().flat_map(|dialogue| &mut dialogue.participants) {
        if let Some(Value::Object(meta)) = &mut person.meta
            && let Some(donation) = meta.get(DONATION_COLUMN).cloned()
        {
            meta.insert("donation".into(), donation);
        }
    }
    Ok(builder)
}
