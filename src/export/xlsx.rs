//! Excel workbooks. Text is stored as text, so it is never a formula and needs no guard.

use std::fs::File;

use rusqlite::types::ValueRef;
use rust_xlsxwriter::{Format, Workbook, XlsxError};

use super::value::to_text;
use crate::error::{Error, Result, invalid};
use crate::store::table::{Column, Sink, deduplicate_names};

/// Excel keeps 15 digits, so a longer integer is written as text.
const LARGEST_INTEGER: u64 = 999_999_999_999_999;

pub struct Xlsx<'a> {
    file: &'a File,
    workbook: Workbook,
    columns: Vec<Column>,
    row: u32,
}

impl<'a> Xlsx<'a> {
    pub fn new(file: &'a File) -> Self {
        Self { file, workbook: Workbook::new(), columns: Vec::new(), row: 0 }
    }
}

fn convert_error(error: XlsxError) -> Error {
    Error::Output(std::io::Error::other(error))
}

impl Sink for Xlsx<'_> {
    fn begin(&mut self, columns: &[Column]) -> Result<()> {
        self.columns = columns.to_vec();
        let bold = Format::new().set_bold();
        // This kind of sheet writes each finished row to a temporary file.
        let sheet = self.workbook.add_worksheet_with_constant_memory().map_err(convert_error)?;
        sheet
            .write_row_with_format(0, 0, deduplicate_names(columns), &bold)
            .map_err(convert_error)?;
        sheet.set_freeze_panes(1, 0).map(drop).map_err(convert_error)
    }

    fn row(&mut self, values: &[ValueRef]) -> Result<()> {
        self.row += 1;
        let (sheet, row) =
            (self.workbook.worksheet_from_index(0).map_err(convert_error)?, self.row);
        for (index, (column, &value)) in (0..).zip(self.columns.iter().zip(values)) {
            let written = match value {
                ValueRef::Integer(number) if number.unsigned_abs() <= LARGEST_INTEGER => {
                    sheet.write_number(row, index, number as f64)
                }
                ValueRef::Real(number) if number.is_finite() => {
                    sheet.write_number(row, index, number)
                }
                _ => sheet.write_string(row, index, to_text(column, value).unwrap_or_default()),
            };
            written.map_err(|error| {
                let location = format!("row {row}, column {}", column.name);
                invalid!("{location} does not fit in a workbook; use CSV or Parquet. {error}")
            })?;
        }
        Ok(())
    }

    fn end(&mut self) -> Result<()> {
        self.workbook.save_to_writer(self.file).map_err(convert_error)
    }
}
