//! The address of a cell in a workbook.

/// A row index and a column index.
pub type Position = (u32, u32);

/// Such as `CQ1048576`.
pub fn format_cell_address((row, column): Position) -> String {
    let column_name = rust_xlsxwriter::utility::column_number_to_name(column.min(16_383) as u16);
    format!("{column_name}{}", u64::from(row) + 1)
}
