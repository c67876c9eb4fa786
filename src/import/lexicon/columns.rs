//! Which columns of a lexicon's table hold its terms, its categories and its weights.

use crate::error::{Result, bail};
use crate::import::table::{Row, Rows, is_missing, is_same_name, parse_number};
use crate::progress::note;

#[rustfmt::skip]
pub const TERM: &[&str] = &[
    "term", "DicTerm", "word", "token", "phrase", "feat", "ngram", "feature", "entry", "words",
    "terms", "lemma", "expression", "english word", "pattern", "stem", "emoji", "emoticon",
];
/// Their values are categories even if they are numbers.
const CATEGORY_ID: &[&str] = &["category", "class", "topic", "topic_id", "category_id"];
const CATEGORY_NAME: &[&str] = &[
    "label",
    "emotion",
    "sentiment",
    "polarity",
    "affect",
    "affect dimension",
    "affect category",
    "dimension",
    "foundation",
];
const WEIGHT: &[&str] = &["weight", "score", "value", "coefficient", "rating"];
/// The name of a scale, which is also the usual name of a lexicon's only column of weights.
const VALENCE: &[&str] = &["valence"];
const ROW_NUMBER: &[&str] =
    &["id", "index", "row", "no", "word no", "seq_num", "Unnamed: 0", "column1"];

/// How many values show what a column holds.
const SAMPLE_SIZE: usize = 1000;

/// The argument `category`, and the lexicon's name.
pub struct CategoryNames<'a> {
    pub stated: Option<&'a str>,
    pub default: &'a str,
}

pub enum Layout {
    /// A row for each term in each category. With no weights they are 1.
    Long { category: usize, weight: Option<usize> },
    /// A column of weights for each named category. A list of terms has one category, and no column.
    Wide(Vec<(String, Option<usize>)>),
}

/// Whether a cell puts its term in the category `name` without a weight.
fn is_mark(cell: &str, name: &str) -> bool {
    ["x", "true", "yes", name].iter().any(|mark| mark.eq_ignore_ascii_case(cell))
}

/// A number, or 1 for a mark such as `X`.
pub fn read_weight(row: Row, column: usize, name: &str) -> Result<Option<f64>> {
    match row.get(column) {
        Some(cell) if is_mark(cell, name) => Ok(Some(1.0)),
        Some(cell) if ["false", "no"].iter().any(|word| word.eq_ignore_ascii_case(cell)) => {
            Ok(None)
        }
        _ => row.get_number(column),
    }
}

/// Whether at least half the values of `column` are weights. A stray word among them is then an error.
fn contains_weights(rows: &Rows, column: usize) -> bool {
    let name = &rows.columns[column];
    let given = rows.iter().filter(|row| !is_missing(row.get_text(column))).take(SAMPLE_SIZE);
    let is_weight = |row: &Row| {
        read_weight(*row, column, name).is_ok() || row.get(column).and_then(parse_number).is_some()
    };
    let weight_count = given.clone().filter(is_weight).count();
    weight_count > 0 && weight_count * 2 >= given.count()
}

/// Whether the row that was read as the header is a term, as in AFINN, VADER and the NRC lexica.
pub fn lacks_header(rows: &Rows) -> bool {
    let is_number = |name: &String| parse_number(name).is_some();
    if rows.find_column(TERM).is_some() {
        // The first term may be "word" itself. `term,0,1` is a header of topics.
        return match &rows.columns[..] {
            [_, weight] => is_number(weight),
            [_, category, weight] => is_number(weight) && !is_number(category),
            _ => false,
        };
    }
    rows.columns.iter().skip(1).any(is_number)
        || (rows.find_column(&[CATEGORY_ID, WEIGHT].concat()).is_none()
            && !(0..rows.columns.len()).any(|column| contains_weights(rows, column)))
}

/// Names the columns of a table that has no header.
pub fn assign_column_names(rows: &mut Rows) -> Result<()> {
    let width = rows
        .iter()
        .map(|row| {
            (0..rows.columns.len())
                .rfind(|&column| row.get(column).is_some())
                .map_or(0, |last| last + 1)
        })
        .max();
    rows.columns.truncate(width.unwrap_or(0).max(1));
    let is_numeric =
        Vec::from_iter((1..rows.columns.len()).map(|column| contains_weights(rows, column)));
    let has_ratings = rows.iter().all(|row| row.get_text(3).starts_with('['));
    let names: &[&str] = match is_numeric[..] {
        [] => &["term"],
        [true] => &["term", "weight"],
        [false] => &["term", "category"],
        [false, true] => &["term", "category", "weight"],
        [true, false] => &["term", "weight", "category"],
        [true, true, false] if has_ratings => &["term", "weight", "standard deviation", "ratings"],
        // A topic's number, then a probability.
        [true, true] if rows.iter().all(|row| row.get_text(1).trim().parse::<u32>().is_ok()) => {
            &["term", "category", "weight"]
        }
        _ if !is_numeric.contains(&false) => &["term"],
        _ => bail!(
            "{} has no header; add one with the columns term, category and weight",
            rows.source
        ),
    };
    rows.columns.iter_mut().zip(names).for_each(|(column, name)| *column = name.to_string());
    Ok(())
}

/// The column of terms, and where their weights are. It reports the columns that are not read.
pub fn find_layout(rows: &Rows, names: &CategoryNames) -> Result<(usize, Layout)> {
    let (numeric, textual): (Vec<_>, Vec<_>) =
        (0..rows.columns.len()).partition(|&column| contains_weights(rows, column));
    let term = match textual[..] {
        [only]
            if rows.find_column(&[TERM, CATEGORY_ID, CATEGORY_NAME].concat()) != Some(only)
                && rows.find_column(TERM).is_none() =>
        {
            only
        }
        _ => rows.require_column(TERM)?,
    };
    let is_row_number =
        |column: usize| ROW_NUMBER.iter().any(|name| is_same_name(name, &rows.columns[column]));
    let category = rows.find_column(CATEGORY_ID).or_else(|| {
        CATEGORY_NAME
            .iter()
            .filter_map(|name| rows.find_column(&[name]))
            .find(|column| textual.contains(column))
    });
    let category = category.filter(|&column| column != term);
    let candidates =
        Vec::from_iter(numeric.into_iter().filter(|&column| {
            column != term && Some(column) != category && !is_row_number(column)
        }));
    let weight = rows
        .find_column(WEIGHT)
        .or(rows.find_column(VALENCE).filter(|_| category.is_some() || candidates.len() < 2));
    let only_category =
        |column| Layout::Wide(vec![(names.stated.unwrap_or(names.default).to_owned(), column)]);
    let layout = match (category, weight, &candidates[..]) {
        (Some(category), Some(weight), _) | (Some(category), None, &[weight]) => {
            Layout::Long { category, weight: Some(weight) }
        }
        (None, Some(weight), _) => only_category(Some(weight)),
        (_, None, []) | (Some(_), None, _) => {
            let other = rows
                .list_other_columns(&[Some(term), category])
                .into_iter()
                .find(|&column| !is_row_number(column));
            if let Some(name) = other.map(|column| &rows.columns[column]) {
                bail!(
                    "{} has no column 'weight'; rename '{name}' if it holds the weights or the categories, or remove it",
                    rows.source
                );
            }
            category.map_or_else(
                || only_category(None),
                |category| Layout::Long { category, weight: None },
            )
        }
        (None, None, columns) => {
            let own_names = columns.iter().map(|&column| rows.columns[column].as_str());
            let names = names.stated.map_or_else(
                || Vec::from_iter(own_names),
                |list| list.split(',').map(str::trim).collect(),
            );
            if names.len() != columns.len() {
                bail!(
                    "{} has {} columns of weights, but the argument 'category' has {} names",
                    rows.source,
                    columns.len(),
                    names.len()
                );
            }
            Layout::Wide(
                names
                    .into_iter()
                    .zip(columns)
                    .map(|(name, &column)| (name.to_owned(), Some(column)))
                    .collect(),
            )
        }
    };
    let mut used = match &layout {
        Layout::Long { category, weight } => vec![Some(*category), *weight],
        Layout::Wide(columns) => columns.iter().map(|&(_, column)| column).collect(),
    };
    used.push(Some(term));
    let unused =
        rows.list_other_columns(&used).into_iter().filter(|&column| !is_row_number(column));
    let unused = Vec::from_iter(unused.map(|column| rows.columns[column].as_str()));
    if !unused.is_empty() {
        note(format!("Skipped columns of {}: {}", rows.source, unused.join(", ")));
    }
    Ok((term, layout))
}
