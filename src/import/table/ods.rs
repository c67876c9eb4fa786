//! The size and the merged cells of an OpenDocument workbook.
//!
//! calamine allocates every cell between the corners of each sheet as it opens such a file, so the
//! corners are measured first. It does not report merged cells.

use std::error::Error;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use calamine::Dimensions;
use quick_xml::events::{BytesStart, Event};

use super::cell_address::format_cell_address;
use crate::error::{Result, bail};

/// In all sheets together. calamine takes up to 112 bytes for each.
const MAX_CELLS: u64 = 10_000_000;

/// Checks the number of cells, and returns the merged ranges of each sheet.
/// Passes a file of any other format, and a malformed one, which calamine then reports.
pub fn scan_sheets(path: &Path) -> Result<Vec<Vec<Dimensions>>> {
    let mut merges = Vec::new();
    let mut scan = || -> Result<_, Box<dyn Error>> {
        let mut archive = zip::ZipArchive::new(BufReader::new(File::open(path)?))?;
        find_cell_past_limit(BufReader::new(archive.by_name("content.xml")?), &mut merges)
    };
    if let Ok(Some((sheet_number, address))) = scan() {
        bail!(
            "{}, sheet {sheet_number}: with the value in cell {address}, the sheets span more than {MAX_CELLS} cells; delete that cell if it is stray, or save the file as .xlsx",
            path.display()
        );
    }
    Ok(merges)
}

/// The sheet's number and the cell's address. It adds each sheet's merged ranges to `merges`.
fn find_cell_past_limit(
    xml: impl BufRead,
    merges: &mut Vec<Vec<Dimensions>>,
) -> Result<Option<(usize, String)>, Box<dyn Error>> {
    let (mut reader, mut buffer) = (quick_xml::Reader::from_reader(xml), Vec::new());
    let (mut sheet_number, mut earlier_cell_count) = (0, 0);
    let (mut row_count, mut column_count, mut used_rows, mut used_columns) = (0, 0, 0, 0);
    loop {
        buffer.clear();
        let element = match reader.read_event_into(&mut buffer)? {
            Event::Start(element) | Event::Empty(element) => element,
            Event::Eof => return Ok(None),
            _ => continue,
        };
        match element.name().as_ref() {
            "table:table" => {
                sheet_number += 1;
                merges.push(Vec::new());
                earlier_cell_count += used_rows * used_columns;
                (row_count, used_rows, used_columns) = (0, 0, 0);
            }
            "table:table-row" => {
                row_count += read_repeat_count(&element, "table:number-rows-repeated")?;
                column_count = 0;
            }
            "table:table-cell" | "table:covered-table-cell" => {
                column_count += read_repeat_count(&element, "table:number-columns-repeated")?;
                let row_span = read_repeat_count(&element, "table:number-rows-spanned")?;
                if let Some(merges) = merges.last_mut().filter(|_| row_span > 1 && row_count > 0) {
                    let start = ((row_count - 1) as u32, (column_count - 1) as u32);
                    merges.push(Dimensions {
                        start,
                        end: (start.0.saturating_add(row_span as u32 - 1), start.1),
                    });
                }
                let has_value = element.attributes().flatten().any(|attribute| {
                    let name = attribute.key.as_ref();
                    name.starts_with("office:") || name == "table:formula"
                });
                if has_value {
                    (used_rows, used_columns) = (row_count, used_columns.max(column_count));
                    if used_rows.saturating_mul(used_columns) > MAX_CELLS - earlier_cell_count {
                        let position = ((row_count - 1) as u32, (column_count - 1) as u32);
                        return Ok(Some((sheet_number, format_cell_address(position))));
                    }
                }
            }
            _ => {}
        }
    }
}

fn read_repeat_count(element: &BytesStart, name: &str) -> Result<u64, Box<dyn Error>> {
    let Some(attribute) = element.try_get_attribute(name)? else { return Ok(1) };
    Ok(attribute.value.parse::<u64>()?.clamp(1, u32::MAX.into()))
}
