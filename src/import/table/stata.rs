//! Stata's `.dta` files.

use std::error::Error;
use std::io::Cursor;
use std::path::Path;

use dta::stata::dta::dta_reader::DtaReader;
use dta::stata::dta::long_string_table::LongStringTable;
use dta::stata::dta::value::Value;
use dta::stata::dta::value_label_table::ValueLabelTable;
use dta::stata::temporal::TemporalKind;
use memchr::memmem;

use super::labelled::{Datum, NumberFormat, Variable};
use super::rows::Rows;
use crate::error::{Result, invalid};

/// 1 January 1960.
const EPOCH: f64 = -315_619_200.0;

pub fn read_rows(path: &Path, rows: &mut Rows) -> Result<()> {
    let variables = read_variables(path)
        .map_err(|error| invalid!("{} cannot be read as a Stata file: {error}", path.display()))?;
    rows.push_variables(variables)
}

/// The dta crate allocates the size that the file declares before it reads a section.
fn check_declared_sizes(bytes: &[u8]) -> Result<(), &'static str> {
    let section =
        memmem::rfind(bytes, b"<value_labels>").map_or(&[][..], |offset| &bytes[offset..]);
    let is_big_endian = memmem::find(&bytes[..bytes.len().min(80)], b"<byteorder>MSF").is_some();
    let decode = if is_big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
    let header = &bytes[..bytes.len().min(100)];
    // Only the formats for more than 32,767 variables have four bytes here.
    let variable_count = memmem::find(header, b"<K>")
        .and_then(|offset| header[offset + 3..].split_first_chunk())
        .filter(|(_, rest)| rest.starts_with(b"</K>"));
    if variable_count.is_some_and(|(&count, _)| decode(count) as usize > bytes.len()) {
        return Err("it declares more variables than the file can hold");
    }
    let mut lengths = memmem::find_iter(section, b"<lbl>")
        .filter_map(|offset| section[offset + 5..].first_chunk());
    if lengths.any(|&length| decode(length) as usize > section.len()) {
        return Err("a set of value labels is longer than the file");
    }
    Ok(())
}

fn read_variables(path: &Path) -> Result<Vec<Variable>, Box<dyn Error>> {
    let bytes = std::fs::read(path)?;
    check_declared_sizes(&bytes)?;
    let mut reader =
        DtaReader::new().from_reader(Cursor::new(bytes)).read_header()?.read_schema()?;
    reader.skip_to_end()?;
    let mut reader = reader.into_record_reader()?;
    let (schema, encoding) = (reader.schema().clone(), reader.encoding());
    let mut variables = Vec::from_iter(schema.variables().iter().map(|variable| {
        let format = match TemporalKind::from_format(variable.format()) {
            Some(TemporalKind::Date) => NumberFormat::Date { epoch: EPOCH, unit: 86_400.0 },
            Some(TemporalKind::DateTime) => NumberFormat::Date { epoch: EPOCH, unit: 1e-3 },
            _ => NumberFormat::Plain,
        };
        Variable { name: variable.name().to_owned(), format, ..Variable::default() }
    }));
    let mut long_string_cells = Vec::new();
    while !variables.is_empty()
        && let Some(record) = reader.read_record()?
    {
        for (column, (variable, value)) in variables.iter_mut().zip(record.values()).enumerate() {
            let number = match value {
                Value::Byte(number) => number.present().map(f64::from),
                Value::Int(number) => number.present().map(f64::from),
                Value::Long(number) => number.present().map(f64::from),
                // Through its shortest decimal form, so that 0.1 stays 0.1.
                Value::Float(number) => {
                    number.present().and_then(|number| number.to_string().parse().ok())
                }
                Value::Double(number) => number.present(),
                Value::String(text) => {
                    variable.values.push(Datum::Text(text.to_string()));
                    continue;
                }
                Value::LongStringRef(reference) => {
                    long_string_cells.push((column, variable.values.len(), *reference));
                    None
                }
            };
            variable.values.push(number.map_or(Datum::Missing, Datum::Number));
        }
    }
    let (mut reader, mut long_strings) =
        (reader.into_long_string_reader()?, LongStringTable::for_reading());
    reader.read_remaining_into(&mut long_strings)?;
    for (column, row, reference) in long_string_cells {
        if let Some(string) = long_strings.get(&reference) {
            let text = string.data_str(encoding).ok_or("a strL value is not text")?;
            variables[column].values[row] = Datum::Text(text.into_owned());
        }
    }
    let mut label_sets = ValueLabelTable::new();
    reader.into_value_label_reader()?.read_remaining_into(&mut label_sets)?;
    for (variable, definition) in variables.iter_mut().zip(schema.variables()) {
        let entries =
            label_sets.get(definition.value_label_name()).into_iter().flat_map(|set| set.entries());
        variable.labels.extend(
            entries.map(|entry| (f64::from(entry.value()).to_bits(), entry.label().to_owned())),
        );
    }
    Ok(variables)
}
