//! The variables of a statistical package, with their value labels, as a table.

use std::collections::BTreeMap;

use chrono::DateTime;

use super::missing::{is_missing_code, is_non_answer};
use super::rows::{Kind, Rows};
use crate::error::Result;
use crate::import::time::format_duration;
use crate::progress::note;

/// Appended to the name of a labelled variable, for the column of its codes.
pub const CODE_SUFFIX: &str = "_code";

pub enum Datum {
    Missing,
    Number(f64),
    Text(String),
}

#[derive(Clone, Copy, Default)]
pub enum NumberFormat {
    #[default]
    Plain,
    /// The Unix time of the value 0, and the seconds in one unit.
    Date {
        epoch: f64,
        unit: f64,
    },
    Seconds,
}

#[derive(Default)]
pub struct Variable {
    pub name: String,
    pub format: NumberFormat,
    /// By the bits of the number.
    pub labels: BTreeMap<u64, String>,
    pub values: Vec<Datum>,
}

impl Variable {
    fn get_label(&self, value: &Datum) -> Option<&str> {
        match value {
            Datum::Number(number) => self.labels.get(&number.to_bits()).map(String::as_str),
            _ => None,
        }
    }

    /// Makes a value missing if its label is one such as "Refused", or if it is an unlabelled code such
    /// as -99 beside labelled values.
    fn remove_non_answers(&mut self, source: &str) {
        let all_labels = std::mem::take(&mut self.labels).into_iter();
        let non_answers: BTreeMap<_, _>;
        (non_answers, self.labels) = all_labels.partition(|(_, label)| is_non_answer(label));
        let mut count = 0;
        for value in &mut self.values {
            let Datum::Number(number) = *value else { continue };
            let is_code = !self.labels.is_empty()
                && is_missing_code(number)
                && !self.labels.contains_key(&number.to_bits());
            if is_code || non_answers.contains_key(&number.to_bits()) {
                (*value, count) = (Datum::Missing, count + 1);
            }
        }
        if count > 0 {
            note(format!(
                "{source}: values of '{}' that stand for no answer and are read as NULL: {count}",
                self.name
            ));
        }
    }

    /// Whether the labels name categories: most values have one, and no unlabelled value lies between
    /// two labels, as on a scale with labels at its ends.
    fn is_categorical(&self) -> bool {
        let codes = self.labels.keys().map(|&bits| f64::from_bits(bits));
        let labelled_range = codes.clone().fold(f64::MAX, f64::min)..codes.fold(f64::MIN, f64::max);
        let numbers = self.values.iter().filter_map(|value| {
            if let Datum::Number(number) = value { Some(*number) } else { None }
        });
        let unlabelled =
            numbers.clone().filter(|number| !self.labels.contains_key(&number.to_bits()));
        self.labels.len() > 1
            && unlabelled.clone().count() * 2 < numbers.count()
            && !{ unlabelled }.any(|number| labelled_range.contains(&number))
    }
}

impl Rows {
    /// A categorical variable is two columns: its labels, then its codes. Any other keeps its numbers.
    pub(super) fn push_variables(&mut self, mut variables: Vec<Variable>) -> Result<()> {
        variables.iter_mut().for_each(|variable| variable.remove_non_answers(&self.source));
        let is_labelled = Vec::from_iter(variables.iter().map(Variable::is_categorical));
        let labelled = Vec::from_iter(
            variables
                .iter()
                .zip(&is_labelled)
                .filter(|(_, is_labelled)| **is_labelled)
                .map(|(variable, _)| variable),
        );
        self.columns.extend(variables.iter().map(|variable| variable.name.clone()));
        self.columns
            .extend(labelled.iter().map(|variable| format!("{}{CODE_SUFFIX}", variable.name)));
        self.check_width(self.columns.len())?;
        for index in 0..variables.iter().map(|variable| variable.values.len()).min().unwrap_or(0) {
            for (variable, &is_labelled) in variables.iter().zip(&is_labelled) {
                match variable.get_label(&variable.values[index]).filter(|_| is_labelled) {
                    Some(label) => self.push_cell(Kind::Text, label),
                    None => self.push_datum(&variable.values[index], variable.format),
                }
            }
            labelled
                .iter()
                .for_each(|variable| self.push_datum(&variable.values[index], NumberFormat::Plain));
            self.end_row(index + 1);
        }
        Ok(())
    }

    fn push_datum(&mut self, datum: &Datum, format: NumberFormat) {
        match (datum, format) {
            (Datum::Text(text), _) if !text.is_empty() => self.push_cell(Kind::Text, text),
            (Datum::Missing | Datum::Text(_), _) => self.push_cell(Kind::Null, ""),
            (&Datum::Number(seconds), NumberFormat::Seconds) => {
                self.push_cell(Kind::Text, &format_duration(seconds))
            }
            (&Datum::Number(number), NumberFormat::Date { epoch, unit })
                if let Some(time) = DateTime::from_timestamp_millis(
                    ((epoch + number * unit) * 1e3).round() as i64,
                ) =>
            {
                self.push_cell(
                    Kind::Text,
                    time.naive_utc().to_string().trim_end_matches(" 00:00:00"),
                );
            }
            // SPSS has one type of number, and shows a whole one with no fraction.
            (Datum::Number(number), _) => self.push_formatted(Kind::Integer, number),
        }
    }
}
