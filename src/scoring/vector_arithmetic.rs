//! Refuses scalar arithmetic on a vector feature. SQLite would read the
//! vector's bytes as a number, and its operators cannot be overridden.

use crate::error::{Result, bail};
use crate::store::access::Accesses;
use crate::text::sql::{Token, tokenize_sql};

const OPERATORS: [&str; 5] = ["+", "-", "*", "/", "%"];
const SCALAR_FUNCTIONS: [&str; 3] = ["abs", "round", "sign"];
/// Their result is a vector too.
const AGGREGATES: [&str; 5] = ["avg", "sum", "total", "min", "max"];

/// `vectors` are the vector features, and `accesses` is what `sql` reads.
pub fn check_vector_arithmetic(sql: &str, vectors: &[String], accesses: &Accesses) -> Result<()> {
    let tokens: Vec<Token> = tokenize_sql(sql).collect();
    // Each column that holds a vector, with its feature.
    let read_vectors = vectors.iter().filter(|name| accesses.feature_columns.contains(*name));
    let mut columns = Vec::from_iter(read_vectors.map(|name| (name.as_str(), name)));
    if accesses.names.contains("features") {
        columns.extend(find_selected_vector(&tokens, vectors).map(|name| ("value", name)));
    }
    let matches =
        |index: usize, texts: &[&str]| tokens.get(index).is_some_and(|t| t.matches_any(texts));
    for (index, token) in tokens.iter().enumerate().filter(|(_, token)| token.is_identifier()) {
        let Some((_, name)) =
            columns.iter().find(|(column, _)| token.unquote_text().eq_ignore_ascii_case(column))
        else {
            continue;
        };
        // The expression that has a vector as its value is `tokens[start..end]`.
        let (mut start, mut end) = (index, index + 1);
        let precedes = |start: usize, distance, texts: &[&str]| {
            start.checked_sub(distance).is_some_and(|index| matches(index, texts))
        };
        if matches(end, &[".", "("]) {
            continue;
        }
        while start >= 2 && precedes(start, 1, &["."]) {
            start -= 2;
        }
        if precedes(start, 2, &AGGREGATES) && precedes(start, 1, &["("]) && matches(end, &[")"]) {
            (start, end) = (start - 2, end + 1);
        }
        let is_argument = precedes(start, 2, &SCALAR_FUNCTIONS) && precedes(start, 1, &["("]);
        if is_argument || precedes(start, 1, &OPERATORS) || matches(end, &OPERATORS) {
            bail!(
                "the feature '{name}' is a vector, so arithmetic on it has no meaning; CALL extract_lexicon_scores(corpus, '{name}') gives a column for each of its elements"
            );
        }
    }
    Ok(())
}

/// The vector feature in `feature = 'name'`, if that is the statement's only such condition.
fn find_selected_vector<'a>(tokens: &[Token], vectors: &'a [String]) -> Option<&'a String> {
    let mut conditions = tokens
        .windows(3)
        .filter(|window| window[0].matches_text("feature") && window[1].matches_text("="));
    let (condition, None) = (conditions.next()?, conditions.next()) else { return None };
    vectors.iter().find(|name| condition[2].unquote_text() == **name)
}
