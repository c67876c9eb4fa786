//! The further header rows that Qualtrics and SurveyMonkey write below the names of the columns.

use super::row::Row;
use super::rows::is_same_name;

/// Columns of Qualtrics, current and legacy, each with its label.
const QUALTRICS_LABELS: [(&str, &str); 6] = [
    ("StartDate", "Start Date"),
    ("EndDate", "End Date"),
    ("RecordedDate", "Recorded Date"),
    ("ResponseId", "Response ID"),
    ("Status", "Response Type"),
    ("V1", "ResponseID"),
];

/// How many of the rows `following` the header are labels and not responses.
pub fn count_label_rows(header: Row, following: &[Row]) -> usize {
    let has_import_ids = |row: &Row| {
        (0..row.get_width()).any(|column| {
            row.get_text(column).starts_with('{') && row.get_text(column).contains("ImportId")
        })
    };
    if let Some(index) = following.iter().position(has_import_ids) {
        return index + 1;
    }
    let Some(&row) = following.first() else { return 0 };
    let mut pairs =
        (0..header.get_width()).map(|column| (header.get_text(column), row.get_text(column)));
    let is_label = |(name, cell): (&str, &str)| {
        let is_survey_monkey =
            matches!(cell, "Response" | "Open-Ended Response") && row.get(0).is_none();
        // A repeated header has the name itself.
        is_survey_monkey
            || (cell != name
                && QUALTRICS_LABELS
                    .iter()
                    .any(|&(known, label)| name == known && is_same_name(cell, label)))
    };
    usize::from(pairs.any(is_label))
}
