//! Reading a query's rows for drawing.

use rusqlite::types::Value;

use crate::command::Call;
use crate::command::arguments::FromArgument;
use crate::error::{Result, bail, invalid};
use crate::export::value::to_text;
use crate::progress::note;
use crate::store::table::Table;

/// Past this, the arithmetic of an axis overflows.
const MAX_MAGNITUDE: f64 = 1e100;

/// The rows of the argument `data`.
pub fn get_data<'a>(call: &'a Call) -> Result<&'a Table> {
    call.arguments
        .get_rows("data")?
        .ok_or_else(|| invalid!("the argument 'data' must be a (SELECT ...)"))
}

/// A row, and the table that it is in.
pub struct Row<'a>(pub &'a Table, pub &'a [Value]);

impl Row<'_> {
    pub fn get_text(&self, index: usize) -> String {
        to_text(&self.0.columns[index], (&self.1[index]).into())
            .unwrap_or("NULL".into())
            .into_owned()
    }

    pub fn get_number(&self, index: usize) -> Result<f64> {
        f64::from_value(&self.1[index]).filter(|number| number.abs() <= MAX_MAGNITUDE).ok_or_else(
            || {
                let (name, value) = (&self.0.columns[index].name, self.get_text(index));
                invalid!(
                    "the column '{name}' holds {value:.40}, which is no number that can be drawn"
                )
            },
        )
    }
}

/// What `read` makes of each row's first `count` columns, split by the column after them if there
/// is one. A row with a NULL among them is left out.
pub fn group_rows<T>(
    table: &Table,
    count: usize,
    max_groups: usize,
    read: impl Fn(&Row) -> Result<T>,
) -> Result<Vec<(String, Vec<T>)>> {
    if !(count..=count + 1).contains(&table.columns.len()) {
        let found = table.columns.len();
        bail!(
            "the query gives {found} columns, but this needs {count}, and may have one more for the group"
        );
    }
    let mut groups: Vec<(String, Vec<T>)> = Vec::new();
    for values in table.rows.iter().filter(|values| !values[..count].contains(&Value::Null)) {
        let row = Row(table, values);
        let name = if values.len() > count { row.get_text(count) } else { String::new() };
        match groups.iter().position(|(known, _)| *known == name) {
            Some(index) => groups[index].1.push(read(&row)?),
            None if groups.len() < max_groups => groups.push((name, vec![read(&row)?])),
            None => bail!(
                "the column '{}' makes more than {max_groups} groups",
                table.columns[count].name
            ),
        }
    }
    match table.rows.len() - groups.iter().map(|(_, items)| items.len()).sum::<usize>() {
        0 => {}
        skipped => note(format!("Rows left out for a NULL: {skipped}.")),
    }
    Ok(groups)
}

/// The argument `bins`, if it is given.
pub fn parse_bin_count(call: &Call) -> Result<Option<usize>> {
    call.get::<Option<usize>>("bins")?
        .map(|_| call.arguments.get_in_range("bins", 1..=1000))
        .transpose()
}
