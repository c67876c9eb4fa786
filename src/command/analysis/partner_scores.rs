//! What `measure_style_matching` and `measure_coordination` share.

use std::sync::Arc;

use crate::analysis::conversation::{PartnerScore, build_function_words};
use crate::analysis::population::Population;
use crate::command::{Call, Parameter};
use crate::error::Result;
use crate::scoring::load_lexicon;
use crate::store::table::{Cell, Table, row};
use crate::text::lexicon::Lexicon;

pub const LEXICON: Parameter = Parameter::new_optional(
    "lexicon",
    "A lexicon whose categories replace the built-in English function words.",
);

/// The argument `lexicon`, or else the function words without the `excluded` categories.
pub fn load_markers(call: &Call, excluded: &[&str]) -> Result<Arc<Lexicon>> {
    match call.get::<Option<String>>("lexicon")? {
        Some(name) => load_lexicon(call.store, &name),
        None => Ok(Arc::new(build_function_words(excluded))),
    }
}

/// The dialogue and the partner of a pooled score are NULL.
pub fn build_table(
    population: &Population,
    lexicon: &Lexicon,
    measure: &str,
    scores: Vec<PartnerScore>,
) -> Table {
    let mut columns =
        vec!["dialogue", "speaker", "partner", "role", "replies", measure, "baseline"];
    columns.extend(lexicon.categories().iter().map(String::as_str));
    let rows = scores.into_iter().map(|result| {
        let [speaker, partner] =
            [result.speaker, result.partner].map(|index| &population.participations[index]);
        let mut row = row![
            (!result.is_pooled).then_some(&population.dialogues[speaker.dialogue].id),
            &speaker.record.speaker,
            (!result.is_pooled).then_some(&partner.record.speaker),
            speaker.role.as_ref(),
            result.reply_count,
            result.score,
            result.baseline
        ];
        row.extend(result.categories.into_iter().map(Cell::into_value));
        row
    });
    Table::new(&columns, rows)
}
