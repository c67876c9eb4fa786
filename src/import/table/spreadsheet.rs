//! Excel and OpenDocument workbooks.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use calamine::{Cell, Data, DataRef, Dimensions, ExcelDateTime, Reader, Sheets};

use super::cell_address::{Position, format_cell_address};
use super::header::MAX_COLUMNS;
use super::ods;
use super::options::Options;
use super::rows::{Kind, Rows};
use crate::error::{Error, Result, bail, invalid};
use crate::import::time::format_duration;
use crate::progress::note;

/// Counting the empty cells to the left of each value.
const MAX_CELLS: usize = 100_000_000;
const MAX_MERGED_CELLS: usize = 10_000_000;

pub fn read_rows(path: &Path, options: &Options, rows: &mut Rows) -> Result<()> {
    let ods_merges = ods::scan_sheets(path)?;
    rows.is_sheet = true;
    let unreadable = |error| invalid!("{} cannot be read as a workbook: {error}", path.display());
    let mut workbook = calamine::open_workbook_auto(path).map_err(unreadable)?;
    let names = workbook.sheet_names();
    let requested = options.sheet.as_deref();
    let found = names.iter().find(|name| requested.is_none_or(|w| w.eq_ignore_ascii_case(name)));
    let name =
        found.ok_or_else(|| Error::unknown("sheet", requested.unwrap_or_default(), &names))?;
    if names.len() > 1 {
        rows.source = format!("{}, sheet '{name}'", rows.source);
        note(format!("Reading {} (of {})", rows.source, names.join(", ")));
    }
    let mut cells = read_cells(&mut workbook, name).map_err(unreadable)?;
    cells.sort_by_key(|&(position, _)| position);
    cells.dedup_by_key(|&mut (position, _)| position);
    let merges = match &mut workbook {
        Sheets::Xlsx(workbook) => {
            workbook.merge_cells_by_sheet_name(name).map_err(|error| unreadable(error.into()))?
        }
        Sheets::Xls(workbook) => {
            workbook.merge_cells_by_sheet_name(name).map_err(|error| unreadable(error.into()))?
        }
        _ => names
            .iter()
            .zip(ods_merges)
            .find(|(sheet, _)| *sheet == name)
            .map(|(_, merges)| merges)
            .unwrap_or_default(),
    };
    fill_merged_cells(&mut cells, merges, &rows.source)?;
    let mut errors = cells.iter().filter(|(_, value)| matches!(value, Data::Error(_)));
    if let Some((position, value)) = errors.next() {
        let (count, address) = (1 + errors.count(), format_cell_address(*position));
        note(format!(
            "Error cells that are read as NULL: {count}, such as {value} ({}, cell {address})",
            rows.source
        ));
    }
    let first_column = cells.iter().map(|&((_, column), _)| column).min().unwrap_or(0);
    for row_cells in cells.chunk_by(|((a, _), _), ((b, _), _)| a == b) {
        let row_start = rows.ends.len();
        for (position, value) in row_cells {
            let column_index = (position.1 - first_column) as usize;
            if column_index >= MAX_COLUMNS || row_start + column_index >= MAX_CELLS {
                bail!(
                    "{}: with the value in cell {}, the table has more than {MAX_COLUMNS} columns or {MAX_CELLS} cells; delete that cell if it is stray",
                    rows.source,
                    format_cell_address(*position)
                );
            }
            (rows.ends.len()..row_start + column_index)
                .for_each(|_| rows.push_cell(Kind::Null, ""));
            match value {
                // A workbook has one type of number, and shows a whole one with no fraction.
                Data::Int(_) | Data::Float(_) => rows.push_formatted(Kind::Integer, value),
                Data::Error(_) => rows.push_cell(Kind::Null, ""),
                Data::Bool(_) => rows.push_formatted(Kind::Json, value),
                Data::DateTime(time) => rows.push_cell(Kind::Text, &format_date_time(time)),
                _ => rows.push_formatted(Kind::Text, value),
            }
        }
        rows.end_row(row_cells[0].0.0 as usize + 1);
    }
    rows.take_header(options, |row, column_count| {
        let position = (row.span.number - 1, first_column + row.get_width() as u32 - 1);
        format!(
            "cell {} has a value, but the header names only {column_count} columns; delete the cell, or name its column",
            format_cell_address(position)
        )
    })
}

/// Copies each merged value down to the rows of its range that have other values. It is not copied
/// across, since a merged title would then pass for a header. `cells` is sorted, and stays so.
fn fill_merged_cells(
    cells: &mut Vec<(Position, Data)>,
    mut merges: Vec<Dimensions>,
    source: &str,
) -> Result<()> {
    let mut row_indices = Vec::from_iter(cells.iter().map(|&((row, _), _)| row));
    row_indices.dedup();
    merges.sort_by_key(|merge| merge.start);
    merges.dedup_by_key(|merge| merge.start);
    let mut copies = Vec::new();
    for Dimensions { start, end } in merges {
        let Ok(index) = cells.binary_search_by_key(&start, |&(position, _)| position) else {
            continue;
        };
        let rows_below = &row_indices[row_indices.partition_point(|&row| row <= start.0)..];
        copies.extend(
            rows_below
                .iter()
                .take_while(|&&row| row <= end.0)
                .map(|&row| ((row, start.1), cells[index].1.clone())),
        );
        if copies.len() > MAX_MERGED_CELLS {
            bail!("{source}: merged ranges cover more than {MAX_MERGED_CELLS} cells");
        }
    }
    cells.append(&mut copies);
    cells.sort_by_key(|&(position, _)| position);
    cells.dedup_by_key(|&mut (position, _)| position);
    Ok(())
}

/// The cells that are not empty. Where calamine can stream them, the empty ones take no memory.
fn read_cells(
    workbook: &mut Sheets<BufReader<File>>,
    sheet: &str,
) -> Result<Vec<(Position, Data)>, calamine::Error> {
    let mut cells = Vec::new();
    let mut add_cell = |cell: Cell<DataRef>| {
        if *cell.get_value() != DataRef::Empty {
            cells.push((cell.get_position(), cell.get_value().clone().into()));
        }
    };
    match workbook {
        Sheets::Xlsx(workbook) => {
            let mut reader = workbook.worksheet_cells_reader(sheet)?;
            while reader.next_cell()?.map(&mut add_cell).is_some() {}
        }
        Sheets::Xlsb(workbook) => {
            let mut reader = workbook.worksheet_cells_reader(sheet)?;
            while reader.next_cell()?.map(&mut add_cell).is_some() {}
        }
        _ => {
            let range = workbook.worksheet_range(sheet)?;
            let (first_row, first_column) = range.start().unwrap_or_default();
            cells.extend(range.used_cells().map(|(row, column, value)| {
                ((first_row + row as u32, first_column + column as u32), value.clone())
            }));
        }
    }
    Ok(cells)
}

fn format_date_time(time: &ExcelDateTime) -> String {
    if time.is_duration() || time.as_f64() < 1.0 {
        return format_duration(time.as_f64() * 86_400.0);
    }
    let (year, month, day, hour, minute, second, millisecond) = time.to_ymd_hms_milli();
    let seconds = f64::from(hour) * 3600.0
        + f64::from(minute) * 60.0
        + f64::from(second)
        + f64::from(millisecond) / 1e3;
    let text = format!("{year}-{month:02}-{day:02} {}", format_duration(seconds));
    text.trim_end_matches(" 00:00:00").to_owned()
}
