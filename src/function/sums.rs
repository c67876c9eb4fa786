//! `sum`, `total` and `avg`, in place of SQLite's, which read a vector's bytes as a number.
//!
//! On numbers and text they follow SQLite. On vectors they work element by element.

use rusqlite::Connection;
use rusqlite::functions::{Aggregate, Context, FunctionFlags, WindowAggregate};
use rusqlite::types::{Value, ValueRef};

use crate::error::Result;
use crate::stats::vector;
use crate::store::table::Cell;

#[derive(Clone, Copy, PartialEq)]
enum Summation {
    Sum,
    Total,
    Average,
}

#[derive(Default)]
struct Sums {
    count: i64,
    integers: i128,
    has_real: bool,
    reals: f64,
    /// The rounding error of `reals`, as in Neumaier's summation.
    compensation: f64,
    /// The sum of the vectors, if the values are vectors.
    elements: Option<Vec<f64>>,
}

pub fn register_sums(connection: &Connection) -> Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_INNOCUOUS;
    for (name, summation) in
        [("sum", Summation::Sum), ("total", Summation::Total), ("avg", Summation::Average)]
    {
        connection.create_window_function(name, 1, flags, summation)?;
    }
    Ok(())
}

fn create_error(message: &str) -> rusqlite::Error {
    rusqlite::Error::UserFunctionError(message.into())
}

/// As SQLite reads text: an integer if all of it is one, or else its longest numeric prefix.
fn parse_numeric_prefix(text: &[u8]) -> ValueRef<'static> {
    let text = text.trim_ascii();
    let length = text.iter().take_while(|byte| b"0123456789+-.eE".contains(byte)).count();
    let prefix = str::from_utf8(&text[..length]).unwrap_or_default();
    if let Some(integer) = prefix.parse().ok().filter(|_| length == text.len()) {
        return ValueRef::Integer(integer);
    }
    // No number has more than four characters that are not digits.
    let mut symbols = prefix.match_indices(|c: char| !c.is_ascii_digit()).map(|(index, _)| index);
    let ends = Vec::from_iter(symbols.by_ref().take(5).chain([length]));
    ValueRef::Real(ends.iter().rev().find_map(|&end| prefix[..end].parse().ok()).unwrap_or(0.0))
}

impl Sums {
    /// `sign` is -1 for a value that leaves a window.
    fn add_value(&mut self, value: ValueRef, sign: i8) -> rusqlite::Result<()> {
        let mismatch =
            || create_error("sum, total and avg need only numbers, or only vectors of one length");
        match value {
            ValueRef::Null => return Ok(()),
            ValueRef::Text(text) => return self.add_value(parse_numeric_prefix(text), sign),
            ValueRef::Blob(bytes) => {
                let vector = vector::from_bytes(bytes).ok_or_else(mismatch)?;
                if self.count == 0 {
                    self.elements = Some(vec![0.0; vector.len()]);
                }
                let sums = self.elements.as_mut().filter(|sums| sums.len() == vector.len());
                for (sum, element) in sums.ok_or_else(mismatch)?.iter_mut().zip(vector) {
                    *sum += f64::from(sign) * f64::from(element);
                }
            }
            _ if self.elements.is_some() => return Err(mismatch()),
            ValueRef::Integer(integer) => self.integers += i128::from(sign) * i128::from(integer),
            ValueRef::Real(real) => {
                (self.reals, self.compensation) = self.add_real(f64::from(sign) * real);
                self.has_real = true;
            }
        }
        self.count += i64::from(sign);
        self.elements.take_if(|_| self.count == 0);
        Ok(())
    }

    /// The new `reals` and `compensation`.
    fn add_real(&self, real: f64) -> (f64, f64) {
        let sum = self.reals + real;
        let (large, small) =
            if self.reals.abs() > real.abs() { (self.reals, real) } else { (real, self.reals) };
        (sum, self.compensation + ((large - sum) + small))
    }
}

impl Aggregate<Sums, Value> for Summation {
    fn init(&self, _: &mut Context) -> rusqlite::Result<Sums> {
        Ok(Sums::default())
    }

    fn step(&self, context: &mut Context, sums: &mut Sums) -> rusqlite::Result<()> {
        sums.add_value(context.get_raw(0), 1)
    }

    fn finalize(&self, _: &mut Context, mut sums: Option<Sums>) -> rusqlite::Result<Value> {
        self.value(sums.as_mut())
    }
}

impl WindowAggregate<Sums, Value> for Summation {
    fn value(&self, sums: Option<&mut Sums>) -> rusqlite::Result<Value> {
        let Some(sums) = sums.filter(|sums| sums.count > 0) else {
            return Ok((*self == Self::Total).then_some(0.0).into_value());
        };
        let divisor = if *self == Self::Average { sums.count as f64 } else { 1.0 };
        if let Some(elements) = &sums.elements {
            return Ok(Vec::from_iter(elements.iter().map(|x| (x / divisor) as f32)).into_value());
        }
        if *self == Self::Sum && !sums.has_real {
            let sum = i64::try_from(sums.integers).map_err(|_| create_error("integer overflow"));
            return sum.map(Value::Integer);
        }
        let (sum, compensation) = sums.add_real(sums.integers as f64);
        Ok(((if compensation.is_finite() { sum + compensation } else { sum }) / divisor)
            .into_value())
    }

    fn inverse(&self, context: &mut Context, sums: &mut Sums) -> rusqlite::Result<()> {
        sums.add_value(context.get_raw(0), -1)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::create_proptest_config())]

        #[test]
        fn numbers_and_text_sum_as_in_sqlite(
            values in prop::collection::vec(r"NULL|-?[0-9]{1,9}|-?[0-9]\.[0-9]{1,3}|' ?[-+]?[0-9.]{0,3}(e-?1)?[ x-]?'", 1..8),
        ) {
            let rows = format!("(VALUES ({}))", values.join("), ("));
            let sql = format!(
                "SELECT sum(column1), total(column1), avg(column1), sum(DISTINCT column1) FROM {rows}
                 UNION ALL SELECT sum(column1) OVER w, total(column1) OVER w, avg(column1) OVER w, 0
                 FROM {rows} WINDOW w AS (ROWS 2 PRECEDING)"
            );
            let [expected, actual] = [false, true].map(|is_replaced| {
                let connection = Connection::open_in_memory().unwrap();
                if is_replaced {
                    register_sums(&connection).unwrap();
                }
                let mut statement = connection.prepare(&sql).unwrap();
                let rows = statement.query_map([], |row| Ok([0, 1, 2, 3].map(|index| row.get_unwrap(index))));
                rows.unwrap().flat_map(Result::unwrap).collect::<Vec<Value>>()
            });
            for pair in expected.into_iter().zip(actual) {
                match pair {
                    (Value::Real(a), Value::Real(b)) => prop_assert!((a - b).abs() <= 1e-14 * a.abs().max(1.0)),
                    (expected, actual) => prop_assert_eq!(expected, actual),
                }
            }
        }
    }
}
