//! A distribution from a table or a survey.

use std::collections::BTreeMap;

use super::corpus::columns::{AGE, GENDER};
use super::corpus::survey::{is_code, normalize_gender};
use super::spelling::report_similar_categories;
use super::table::{Row, Rows, is_missing};
use crate::error::Result;
use crate::store::distributions::Share;

const WEIGHT: &[&str] = &[
    "weight",
    "share",
    "probability",
    "proportion",
    "percent",
    "percentage",
    "count",
    "n",
    "frequency",
    "population",
];

/// A combination of values, some perhaps unknown, and its weight.
type Cell = (Vec<Option<String>>, f64);

/// Either rows of `attribute, value[, weight][, given]`, or a column for each attribute and a row
/// for each person or each weighted combination.
pub fn from_table(rows: &Rows) -> Result<Vec<Share>> {
    let weight_column = rows.find_column(WEIGHT);
    let weight = |row: Row| {
        let Some(column) = weight_column else { return Ok(1.0) };
        let percent =
            row.require_text(column)?.strip_suffix('%').and_then(|n| n.trim().parse().ok());
        let weight = if percent.is_some() { percent } else { row.get_number(column)? };
        weight
            .filter(|&weight| weight >= 0.0)
            .ok_or_else(|| row.create_error("a weight must be 0 or more"))
    };
    if let Some(attribute) = rows.find_column(&["attribute"]) {
        let (value, given) = (rows.require_column(&["value"])?, rows.find_column(&["given"]));
        report_similar_categories(rows, [attribute]);
        let share = |row: Row| {
            let (attribute, value) =
                (row.require_text(attribute)?.into(), row.require_text(value)?.into());
            let given = row.get(given).unwrap_or_default().into();
            Ok(Share { attribute, value, weight: weight(row)?, given })
        };
        return rows.iter().map(share).collect();
    }
    let columns = rows.list_other_columns(&[weight_column, rows.find_column(&["id"])]);
    let age = rows.find_column(&[AGE, &["age_band", "age_group", "age_range"]].concat());
    let sex = rows.find_column(GENDER);
    let name = |index: usize| match Some(index) {
        column if column == age => "age".to_owned(),
        column if column == sex => "gender".to_owned(),
        _ => rows.columns[index].to_lowercase().replace(' ', "_"),
    };
    report_similar_categories(rows, columns.iter().copied().filter(|&column| Some(column) != sex));
    let cell = |row: Row| {
        if let Some(code) = row.get(sex).filter(|gender| is_code(gender)) {
            return Err(row.create_error(format!(
                "the gender '{code}' is a code; replace the codes with words such as 'female'"
            )));
        }
        let value = |&index: &usize| match row.get(index)? {
            answer if Some(index) == sex => normalize_gender(answer.into()),
            // "None" is an answer about religion.
            answer if is_missing(answer) && !answer.eq_ignore_ascii_case("none") => None,
            answer => Some(answer.replace(';', ",")),
        };
        Ok((columns.iter().map(value).collect(), weight(row)?))
    };
    let cells = rows.iter().map(cell).collect::<Result<Vec<_>>>()?;
    Ok(factorize_joint_table(&columns.iter().map(|&index| name(index)).collect::<Vec<_>>(), &cells))
}

/// From each person's age and gender.
pub fn from_survey(people: Vec<(Option<u32>, Option<String>)>) -> Vec<Share> {
    let cell =
        |(age, gender): (Option<u32>, _)| (vec![gender, age.map(|age| age.to_string())], 1.0);
    factorize_joint_table(
        &["gender".into(), "age".into()],
        &people.into_iter().map(cell).collect::<Vec<_>>(),
    )
}

/// A joint table as each attribute given all those before it, and alone for whomever that misses.
fn factorize_joint_table(names: &[String], cells: &[Cell]) -> Vec<Share> {
    let mut weights = BTreeMap::<_, f64>::new();
    for (values, weight) in cells.iter().filter(|(_, weight)| *weight > 0.0) {
        let mut given = Some(Vec::new());
        for (index, value) in values.iter().enumerate() {
            let Some(value) = value else {
                given = None;
                continue;
            };
            *weights.entry((index, String::new(), value)).or_default() += weight;
            if let Some(given) = &mut given {
                if index > 0 {
                    *weights.entry((index, given.join("; "), value)).or_default() += weight;
                }
                given.push(format!("{}={value}", names[index]));
            }
        }
    }
    let shares = weights.into_iter().map(|((index, given, value), weight)| Share {
        attribute: names[index].clone(),
        value: value.clone(),
        weight,
        given,
    });
    shares.collect()
}
