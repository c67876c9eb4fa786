//! Names and ids that can be written in more than one way.

use std::borrow::Cow;

use foldhash::HashMap;
use icu_normalizer::ComposingNormalizerBorrowed;

use super::table::Rows;
use crate::progress::note;

/// A column with more distinct values holds free text or ids, and no categories.
const MAX_CATEGORY_COUNT: usize = 200;

/// The same for every Unicode form of an id, composed or not and in wide letters or narrow, and for
/// `30` and the `30.0` that pandas writes in a column with a missing value.
pub fn normalize_id(id: &str) -> Cow<'_, str> {
    if !id.is_ascii() {
        return ComposingNormalizerBorrowed::new_nfkc().normalize(id);
    }
    let is_integer =
        |digits: &&str| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    id.strip_suffix(".0").filter(is_integer).unwrap_or(id).into()
}

/// As [`normalize_id`], in lower case and without a final full stop.
pub fn normalize_category(name: &str) -> String {
    normalize_id(name).trim_end_matches('.').trim().to_lowercase()
}

/// Two of `names` that differ only as `Ann` and `ann.` do.
pub fn find_similar_names<'a>(mut names: impl Iterator<Item = &'a str>) -> Option<[&'a str; 2]> {
    let mut seen = HashMap::default();
    names.find_map(|name| Some([seen.insert(normalize_category(name), name)?, name]))
}

/// Reports each of `columns` that has two spellings of a category.
pub fn report_similar_categories(rows: &Rows, columns: impl IntoIterator<Item = usize>) {
    for column in columns {
        let mut seen = foldhash::HashSet::default();
        let values =
            rows.iter().filter_map(|row| row.get(column)).filter(|&value| seen.insert(value));
        let values = Vec::from_iter(values.take(MAX_CATEGORY_COUNT + 1));
        if values.len() <= MAX_CATEGORY_COUNT
            && let Some([first, second]) = find_similar_names(
                values.into_iter().filter(|value| value.contains(char::is_alphabetic)),
            )
        {
            let (source, name) = (&rows.source, &rows.columns[column]);
            note(format!(
                "{source}: the values '{first}' and '{second}' of '{name}' are kept apart; correct the file if they are one category."
            ));
        }
    }
}
