//! The records of an SPSS system file that precede its data.

use std::ops::RangeInclusive;

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};

use super::cursor::Cursor;
use crate::error::{Result, bail};

/// A variable, or one segment of a string of more than 255 bytes.
#[derive(Default)]
pub struct VariableRecord<'a> {
    pub short_name: &'a [u8],
    /// The index of its first 8-byte slot in a case.
    pub slot: usize,
    /// In bytes; 0 for a number.
    pub width: usize,
    pub format_type: u8,
    pub missing_ranges: Vec<RangeInclusive<f64>>,
    /// An index into `Dictionary::label_sets`.
    pub label_set: Option<usize>,
}

#[derive(Default)]
pub struct Dictionary<'a> {
    pub variables: Vec<VariableRecord<'a>>,
    pub slot_count: usize,
    pub label_sets: Vec<Vec<(f64, &'a [u8])>>,
    /// `SHORT=Long`, separated by tabs.
    pub long_names: &'a [u8],
    /// `SHORT=width`, separated by a NUL and a tab.
    pub long_widths: &'a [u8],
    pub encoding: Option<&'static Encoding>,
}

impl<'a> Dictionary<'a> {
    pub fn from_cursor(cursor: &mut Cursor<'a>) -> Result<Self> {
        let mut dictionary = Self::default();
        loop {
            match cursor.read_i32()? {
                2 => dictionary.read_variable(cursor)?,
                3 => dictionary.read_label_set(cursor)?,
                4 => dictionary.read_labelled_slots(cursor)?,
                6 => {
                    let line_count = cursor.read_length()?;
                    cursor.read_bytes(line_count.saturating_mul(80))?;
                }
                7 => dictionary.read_extension(cursor)?,
                999 => return cursor.read_i32().map(|_| dictionary),
                other => bail!("it has a record of the unknown type {other}"),
            }
        }
    }

    fn read_variable(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        let (width, has_label, missing_count) =
            (cursor.read_i32()?, cursor.read_i32()?, cursor.read_i32()?);
        let (print_format, _write_format) = (cursor.read_i32()?, cursor.read_i32()?);
        let short_name = cursor.read_bytes(8)?.trim_ascii_end();
        if has_label != 0 {
            let length = cursor.read_length()?;
            cursor.read_bytes(length.next_multiple_of(4))?;
        }
        let mut missing_ranges = Vec::new();
        // A negative count means that the first two values are the ends of a range.
        if missing_count < 0 {
            missing_ranges.push(cursor.read_f64()?..=cursor.read_f64()?);
        }
        for _ in 2 * missing_ranges.len() as u32..missing_count.unsigned_abs() {
            let value = cursor.read_f64()?;
            missing_ranges.push(value..=value);
        }
        // The width -1 continues the previous string.
        if let Ok(width) = width.try_into() {
            let (slot, format_type) = (self.slot_count, (print_format >> 16) as u8);
            self.variables.push(VariableRecord {
                short_name,
                slot,
                width,
                format_type,
                missing_ranges,
                label_set: None,
            });
        }
        self.slot_count += 1;
        Ok(())
    }

    fn read_label_set(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        let labels = (0..cursor.read_length()?).map(|_| {
            let (value, length) = (cursor.read_f64()?, usize::from(cursor.read_bytes(1)?[0]));
            Ok((value, &cursor.read_bytes((length + 1).next_multiple_of(8) - 1)?[..length]))
        });
        self.label_sets.push(labels.collect::<Result<_>>()?);
        Ok(())
    }

    /// The variables of the last label set, by the number of their slot.
    fn read_labelled_slots(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        for _ in 0..cursor.read_length()? {
            let number = cursor.read_length()?;
            if let Ok(index) =
                self.variables.binary_search_by_key(&number, |variable| variable.slot + 1)
            {
                self.variables[index].label_set = self.label_sets.len().checked_sub(1);
            }
        }
        Ok(())
    }

    fn read_extension(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        let (subtype, size, count) =
            (cursor.read_i32()?, cursor.read_length()?, cursor.read_length()?);
        let content = cursor.read_bytes(size.saturating_mul(count))?;
        match subtype {
            3 if self.encoding.is_none() => {
                let code_page =
                    Cursor { rest: content.get(28..).unwrap_or_default(), ..*cursor }.read_i32()?;
                let windows = Encoding::for_label(format!("windows-{code_page}").as_bytes());
                self.encoding =
                    Some(if code_page == 65001 { UTF_8 } else { windows.unwrap_or(WINDOWS_1252) });
            }
            13 => self.long_names = content,
            14 => self.long_widths = content,
            20 => self.encoding = Encoding::for_label(content).or(self.encoding),
            _ => {}
        }
        Ok(())
    }
}
