//! Matching a call's arguments to a command's parameters, and reading them as Rust types.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::Arc;

use rusqlite::types::Value;
use serde_json::json;

use crate::error::{Error, Result, bail, invalid};
use crate::import::table::ArrowTable;
use crate::store::table::Table;

/// The values of `:name` parameters, by name without the colon.
pub type Parameters = HashMap<String, Value>;

pub struct Parameter {
    pub name: &'static str,
    pub fallback: Fallback<'static>,
    pub help: &'static str,
}

/// What a parameter is when a call leaves it out or gives NULL.
#[derive(Clone, Copy)]
pub enum Fallback<'a> {
    Required,
    Null,
    /// An SQL expression.
    Sql(&'a str),
    Text(&'a str),
}

impl Parameter {
    pub const REPLACE: Self =
        Self::with_default("replace", "false", "Make it again, in place of what has this name.");
    pub const SEED: Self = Self::with_default("seed", "0", "Decides every random choice.");
    pub const SIDE: Self = Self::new_optional("side", "Only turns with this role, such as 'user'.");
    pub const CONCURRENCY: Self =
        Self::new_optional("concurrency", "How many requests the model works on at once.");

    pub const fn new_required(name: &'static str, help: &'static str) -> Self {
        Self { name, fallback: Fallback::Required, help }
    }

    pub const fn new_optional(name: &'static str, help: &'static str) -> Self {
        Self { name, fallback: Fallback::Null, help }
    }

    /// `default` is SQL, so text needs its quotes.
    pub const fn with_default(
        name: &'static str,
        default: &'static str,
        help: &'static str,
    ) -> Self {
        Self { name, fallback: Fallback::Sql(default), help }
    }

    pub const fn new_model(default: &'static str) -> Self {
        Self {
            name: "model",
            fallback: Fallback::Text(default),
            help: "The model, as provider:name.",
        }
    }
}

pub enum Argument {
    Value(Value),
    /// A `(SELECT ...)` and its rows. One row of one column also serves as a value.
    Rows(String, Table),
    /// A `(SELECT * FROM name)` of a registered table with several rows. An import reads the batches,
    /// so the rows are converted only for another use.
    Registered(String, Arc<ArrowTable>, OnceCell<Table>),
}

impl Argument {
    /// `description` names the argument in an error.
    pub fn convert_value<T: FromArgument>(&self, description: &str) -> Result<T> {
        let value = match self {
            Self::Value(value) => value,
            Self::Registered(_, table, _) => {
                bail!(
                    "{description} must be one value, but its query gives {} rows",
                    table.count_rows()
                )
            }
            Self::Rows(_, table) => match &table.rows[..] {
                [] => &Value::Null,
                [row] if row.len() == 1 => &row[0],
                rows => bail!(
                    "{description} must be one value, but its query gives {} rows of {} columns",
                    rows.len(),
                    table.columns.len()
                ),
            },
        };
        T::from_value(value).ok_or_else(|| match value {
            Value::Text(text) => invalid!("{description} must be {}, not '{text}'", T::EXPECTED),
            _ => invalid!("{description} must be {}, not {}", T::EXPECTED, to_json(value)),
        })
    }
}

/// A value for every parameter of a command, in its order.
pub struct Arguments(pub Vec<(String, Argument)>);

impl Arguments {
    pub fn bind_arguments<'a>(
        command: &str,
        parameters: &[(&str, Fallback<'a>)],
        given: &[(Option<String>, &'a str)],
        evaluate: impl Fn(&str) -> Result<Argument>,
    ) -> Result<Self> {
        let names = || parameters.iter().map(|&(name, _)| name);
        let mut slots = vec![None; parameters.len()];
        for (index, (name, expression)) in given.iter().enumerate() {
            let slot_index = match name {
                Some(name) => (names().position(|known| known == name))
                    .ok_or_else(|| Error::unknown("argument", name, names()))?,
                None if index > 0 && given[index - 1].0.is_some() => {
                    bail!("{expression} follows a named argument, so it needs a name too")
                }
                None if index >= slots.len() => {
                    bail!("{command} takes at most {} arguments", slots.len())
                }
                None => index,
            };
            if slots[slot_index].replace(*expression).is_some() {
                bail!("the argument '{}' is given twice", parameters[slot_index].0);
            }
        }
        let bound = parameters.iter().zip(slots).map(|(&(name, fallback), expression)| {
            let argument = match (expression.map(&evaluate).transpose()?, fallback) {
                (None, Fallback::Required) => bail!("{command} needs the argument '{name}'"),
                (None | Some(Argument::Value(Value::Null)), Fallback::Sql(sql)) => evaluate(sql)?,
                (None | Some(Argument::Value(Value::Null)), Fallback::Text(text)) => {
                    Argument::Value(Value::Text(text.into()))
                }
                (None, Fallback::Null) => Argument::Value(Value::Null),
                (Some(argument), _) => argument,
            };
            Ok((name.to_owned(), argument))
        });
        Ok(Self(bound.collect::<Result<_>>()?))
    }

    fn find_argument(&self, name: &str) -> Result<&Argument> {
        let found = self.0.iter().find(|(known, _)| known == name);
        found.map(|(_, argument)| argument).ok_or_else(|| invalid!("there is no argument '{name}'"))
    }

    pub fn get_value<T: FromArgument>(&self, name: &str) -> Result<T> {
        self.find_argument(name)?.convert_value(&format!("the argument '{name}'"))
    }

    /// The rows of an argument that was given as `(SELECT ...)`.
    pub fn get_rows(&self, name: &str) -> Result<Option<&Table>> {
        Ok(match self.find_argument(name)? {
            Argument::Rows(_, table) => Some(table),
            Argument::Registered(_, batches, table) => match table.get() {
                None => Some(batches.to_table().map(|rows| table.get_or_init(|| rows))?),
                converted => converted,
            },
            Argument::Value(_) => None,
        })
    }

    /// The table of an [`Argument::Registered`].
    pub fn find_registered_table(&self, name: &str) -> Option<Arc<ArrowTable>> {
        match self.find_argument(name) {
            Ok(Argument::Registered(_, table, _)) => Some(Arc::clone(table)),
            _ => None,
        }
    }

    /// The first column of a `(SELECT ...)`, or names with commas between them.
    pub fn get_list(&self, name: &str) -> Result<Option<Vec<String>>> {
        let Some(table) = self.get_rows(name)? else { return self.get_value(name) };
        let text = |row: &Vec<Value>| {
            Argument::Value(row[0].clone()).convert_value(&format!("each row of '{name}'"))
        };
        table.rows.iter().map(text).collect::<Result<_>>().map(Some)
    }

    /// An argument that must be one of `choices`, in any letter case.
    pub fn get_choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let given: String = self.get_value(name)?;
        let found = choices.iter().find(|(choice, _)| choice.eq_ignore_ascii_case(&given));
        found.map(|&(_, value)| value).ok_or_else(|| {
            let choices: Vec<_> = choices.iter().map(|(choice, _)| format!("'{choice}'")).collect();
            invalid!("the argument '{name}' must be {}, not '{given}'", choices.join(" or "))
        })
    }

    /// A number that must lie in `range`.
    pub fn get_in_range<T>(&self, name: &str, range: std::ops::RangeInclusive<T>) -> Result<T>
    where
        T: FromArgument + PartialOrd + std::fmt::Display,
    {
        let value = self.get_value(name)?;
        if !range.contains(&value) {
            bail!(
                "the argument '{name}' must be from {} to {}, not {value}",
                range.start(),
                range.end()
            );
        }
        Ok(value)
    }

    /// For the log. A query that gave a table is logged as its text.
    pub fn to_json(&self) -> serde_json::Value {
        let logged =
            self.0.iter().map(|(name, argument)| match (argument, argument.convert_value(name)) {
                (Argument::Rows(sql, _) | Argument::Registered(sql, ..), Err(_)) => {
                    (name.clone(), json!(sql))
                }
                (_, value) => (name.clone(), to_json(&value.unwrap_or(Value::Null))),
            });
        serde_json::Value::Object(logged.filter(|(_, value)| !value.is_null()).collect())
    }
}

fn to_json(value: &Value) -> serde_json::Value {
    match value {
        Value::Null => serde_json::Value::Null,
        Value::Integer(number) => json!(number),
        Value::Real(number) => json!(number),
        Value::Text(text) => json!(text),
        Value::Blob(bytes) => json!(format!("{} bytes", bytes.len())),
    }
}

/// Parameters from the command line may be text, so text that spells a number is read as one.
pub trait FromArgument: Sized {
    const EXPECTED: &str;
    fn from_value(value: &Value) -> Option<Self>;
}

impl FromArgument for Value {
    const EXPECTED: &str = "a value";
    fn from_value(value: &Value) -> Option<Self> {
        Some(value.clone())
    }
}

impl FromArgument for String {
    const EXPECTED: &str = "text";
    fn from_value(value: &Value) -> Option<Self> {
        match value {
            Value::Text(text) => Some(text.clone()),
            Value::Integer(number) => Some(number.to_string()),
            _ => None,
        }
    }
}

impl FromArgument for f64 {
    const EXPECTED: &str = "a number";
    fn from_value(value: &Value) -> Option<Self> {
        let number = match value {
            Value::Integer(number) => Some(*number as f64),
            Value::Real(number) => Some(*number),
            Value::Text(text) => text.trim().parse().ok(),
            _ => None,
        };
        number.filter(|number| number.is_finite())
    }
}

impl FromArgument for u64 {
    const EXPECTED: &str = "a whole number, 0 or more";
    fn from_value(value: &Value) -> Option<Self> {
        match value {
            Value::Integer(number) => (*number).try_into().ok(),
            _ => f64::from_value(value).filter(|n| n.fract() == 0.0 && *n >= 0.0).map(|n| n as u64),
        }
    }
}

impl FromArgument for usize {
    const EXPECTED: &str = u64::EXPECTED;
    fn from_value(value: &Value) -> Option<Self> {
        u64::from_value(value)?.try_into().ok()
    }
}

impl FromArgument for bool {
    const EXPECTED: &str = "true or false";
    fn from_value(value: &Value) -> Option<Self> {
        crate::text::parse_bool(&String::from_value(value)?)
    }
}

/// Names, as `'a, b'`.
impl FromArgument for Vec<String> {
    const EXPECTED: &str = "names with commas between them";
    fn from_value(value: &Value) -> Option<Self> {
        let list = String::from_value(value)?;
        Some(
            list.split(',')
                .map(str::trim)
                .filter(|name| !name.is_empty())
                .map(String::from)
                .collect(),
        )
    }
}

impl<T: FromArgument> FromArgument for Option<T> {
    const EXPECTED: &str = T::EXPECTED;
    fn from_value(value: &Value) -> Option<Self> {
        if *value == Value::Null { Some(None) } else { T::from_value(value).map(Some) }
    }
}
