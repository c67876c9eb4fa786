//! Linear and logarithmic axes.

use std::ops::Range;

use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint, Ranged};
use plotters::coord::types::RangedCoordf64;

use crate::export::value::format_rounded;

#[derive(Clone)]
pub struct Axis {
    pub range: Range<f64>,
    /// Whether the coordinates are the base-10 logarithms of the values.
    pub is_logarithmic: bool,
}

impl Axis {
    pub fn get_value(&self, coordinate: f64) -> f64 {
        if self.is_logarithmic { 10_f64.powf(coordinate) } else { coordinate }
    }

    pub fn format_tick(&self, coordinate: f64) -> String {
        let value = self.get_value(if coordinate.abs() < 1e-14 { 0.0 } else { coordinate });
        format_rounded(value).trim_end_matches(".0").to_owned()
    }

    /// At 1, 2 and 5 times each power of ten or, if those are too many, at evenly spaced powers.
    fn list_logarithmic_ticks(&self, max_count: usize) -> Vec<f64> {
        let powers = self.range.start.floor() as i32..=self.range.end.ceil() as i32;
        let list_ticks = |factors: &[f64]| {
            let ticks = powers.clone().flat_map(|power| {
                factors.iter().map(move |factor| f64::from(power) + factor.log10())
            });
            Vec::from_iter(ticks.filter(|tick| self.range.contains(tick)))
        };
        let (fine, coarse) = (list_ticks(&[1.0, 2.0, 5.0]), list_ticks(&[1.0]));
        if fine.len() < 3 {
            let values = self.get_value(self.range.start)..self.get_value(self.range.end);
            RangedCoordf64::from(values).key_points(max_count).into_iter().map(f64::log10).collect()
        } else if fine.len() <= max_count || coarse.len() < 2 {
            fine
        } else {
            coarse.iter().copied().step_by(coarse.len().div_ceil(max_count)).collect()
        }
    }
}

impl Ranged for Axis {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    fn map(&self, coordinate: &f64, limit: (i32, i32)) -> i32 {
        RangedCoordf64::from(self.range()).map(coordinate, limit)
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        match hint.max_num_points() {
            max_count @ 1.. if self.is_logarithmic => self.list_logarithmic_ticks(max_count),
            _ => RangedCoordf64::from(self.range()).key_points(hint),
        }
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}
