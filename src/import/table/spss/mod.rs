//! SPSS system files, `.sav` and `.zsav`, as the GNU PSPP Developers Guide describes them.
//!
//! The crates that read them would each add a second Arrow, or Polars, to the build.

mod cursor;
mod dictionary;

use std::io::Read;
use std::path::Path;

use encoding_rs::WINDOWS_1252;
use flate2::bufread::ZlibDecoder;
use foldhash::HashMap;

use super::labelled::{Datum, NumberFormat, Variable};
use super::rows::Rows;
use crate::error::{Error, Result, bail, invalid};
use crate::progress::note;
use cursor::Cursor;
use dictionary::Dictionary;

const SYSTEM_MISSING: f64 = f64::MIN;
/// 14 October 1582.
const EPOCH: f64 = -12_219_379_200.0;
/// A long string has a segment for each 252 bytes of its width, although a segment holds 255.
const SEGMENT_WIDTH: usize = 252;
const MAX_SLOT_COUNT: usize = 500_000_000;

pub fn read_rows(path: &Path, rows: &mut Rows) -> Result<()> {
    let bytes = std::fs::read(path).map_err(Error::file(path))?;
    let variables = parse_variables(&bytes, &rows.source)
        .map_err(|error| invalid!("{} cannot be read as an SPSS file: {error}", path.display()))?;
    rows.push_variables(variables)
}

fn parse_variables(bytes: &[u8], source: &str) -> Result<Vec<Variable>> {
    if !bytes.starts_with(b"$FL2") && !bytes.starts_with(b"$FL3") {
        bail!("it does not start with $FL2 or $FL3; save it again without encryption");
    }
    let mut cursor = Cursor { rest: bytes, is_big_endian: false };
    cursor.read_bytes(64)?;
    cursor.is_big_endian = !matches!(cursor.read_i32()?, 2 | 3);
    let (_case_size, compression, _weight_index) =
        (cursor.read_i32()?, cursor.read_i32()?, cursor.read_i32()?);
    let (case_count, bias) = (cursor.read_i32()?, cursor.read_f64()?);
    cursor.read_bytes(84)?;
    let dictionary = Dictionary::from_cursor(&mut cursor)?;
    let mut slots = match compression {
        0 => cursor.rest.as_chunks().0.to_vec(),
        1 => expand_bytecode(cursor, bias)?,
        _ => expand_bytecode(Cursor { rest: &inflate_blocks(cursor)?, ..cursor }, bias)?,
    };
    // A writer that did not count its cases gives -1.
    let case_count =
        usize::try_from(case_count).unwrap_or(slots.len().div_ceil(dictionary.slot_count.max(1)));
    let expected_count = case_count.saturating_mul(dictionary.slot_count);
    if expected_count > slots.len() || dictionary.slot_count == 0 {
        bail!("it ends before the last of its {case_count} cases");
    }
    slots.truncate(expected_count);
    build_variables(&dictionary, &slots, cursor, source)
}

/// The zlib streams of a `.zsav`, which follow a header of 24 bytes and precede a trailer.
fn inflate_blocks(mut cursor: Cursor) -> Result<Vec<u8>> {
    let mut read_offset =
        || cursor.read_array().map(|bytes| cursor.decode_f64(bytes).to_bits() as usize);
    let (header_offset, trailer_offset, _trailer_length) =
        (read_offset()?, read_offset()?, read_offset()?);
    let mut blocks =
        cursor.read_bytes(trailer_offset.saturating_sub(header_offset).saturating_sub(24))?;
    let mut bytecode = Vec::new();
    while !blocks.is_empty() {
        let mut decoder =
            ZlibDecoder::new(&mut blocks).take((8 * MAX_SLOT_COUNT - bytecode.len()) as u64);
        if decoder.read_to_end(&mut bytecode).map_err(|error| invalid!("{error}"))? == 0 {
            bail!("a compressed block is empty, or the data exceeds 4 GB");
        }
    }
    Ok(bytecode)
}

/// Groups of eight commands, each followed by the slots that its commands could not encode.
fn expand_bytecode(mut cursor: Cursor, bias: f64) -> Result<Vec<[u8; 8]>> {
    let mut slots = Vec::new();
    while let Ok(commands) = cursor.read_array::<8>() {
        for command in commands {
            slots.push(match command {
                0 => continue,
                252 => return Ok(slots),
                253 => cursor.read_array()?,
                254 => [b' '; 8],
                255 => cursor.encode_f64(SYSTEM_MISSING),
                _ => cursor.encode_f64(f64::from(command) - bias),
            });
        }
        if slots.len() > MAX_SLOT_COUNT {
            bail!("the data exceeds 4 GB");
        }
    }
    Ok(slots)
}

fn split_pairs(list: &[u8]) -> HashMap<&[u8], &[u8]> {
    let pairs = list.split(|byte| matches!(byte, b'\t' | 0));
    pairs
        .filter_map(|pair| {
            memchr::memchr(b'=', pair).map(|index| (&pair[..index], &pair[index + 1..]))
        })
        .collect()
}

fn build_variables(
    dictionary: &Dictionary,
    slots: &[[u8; 8]],
    cursor: Cursor,
    source: &str,
) -> Result<Vec<Variable>> {
    let encoding = dictionary.encoding.unwrap_or(WINDOWS_1252);
    let decode = |bytes: &[u8]| {
        encoding.decode_without_bom_handling(bytes).0.trim_end_matches([' ', '\0']).to_owned()
    };
    let (long_names, long_widths) =
        (split_pairs(dictionary.long_names), split_pairs(dictionary.long_widths));
    let (mut records, mut variables, mut declared_missing_count) =
        (&dictionary.variables[..], Vec::new(), 0);
    while let Some(record) = records.first() {
        let name = decode(long_names.get(record.short_name).unwrap_or(&record.short_name));
        let long_width = long_widths
            .get(record.short_name)
            .and_then(|digits| decode(digits).parse::<usize>().ok());
        let segments =
            records.split_off(..long_width.map_or(1, |width| width.div_ceil(SEGMENT_WIDTH).max(1)));
        let fits = |segments: &&[_]| {
            let ends = segments.iter().map(|segment: &dictionary::VariableRecord| {
                segment.slot + segment.width.div_ceil(8)
            });
            ends.max() <= Some(dictionary.slot_count)
        };
        let Some(segments) = segments.filter(fits) else {
            bail!("the string '{name}' is wider than a case")
        };
        let values = slots.chunks_exact(dictionary.slot_count).map(|case| {
            if record.width > 0 {
                let parts = segments
                    .iter()
                    .map(|segment| &case[segment.slot..].as_flattened()[..segment.width]);
                return Datum::Text(decode(&Vec::from_iter(parts).concat()));
            }
            let number = cursor.decode_f64(case[record.slot]);
            let is_absent = number == SYSTEM_MISSING || !number.is_finite();
            let is_declared_missing =
                !is_absent && record.missing_ranges.iter().any(|range| range.contains(&number));
            declared_missing_count += usize::from(is_declared_missing);
            if is_absent || is_declared_missing { Datum::Missing } else { Datum::Number(number) }
        });
        let values = values.collect();
        let format = match record.format_type {
            // DATE, DATETIME, ADATE, JDATE, MOYR, QYR, WKYR, EDATE, SDATE and YMDHMS.
            20 | 22..=24 | 28..=30 | 38 | 39 | 41 => NumberFormat::Date { epoch: EPOCH, unit: 1.0 },
            // TIME, DTIME and MTIME.
            21 | 25 | 40 => NumberFormat::Seconds,
            _ => NumberFormat::Plain,
        };
        let labels = record.label_set.iter().flat_map(|&index| &dictionary.label_sets[index]);
        let labels = labels.map(|&(value, label)| (value.to_bits(), decode(label))).collect();
        variables.push(Variable { name, format, labels, values });
    }
    if declared_missing_count > 0 {
        note(format!(
            "{source}: values that are declared missing and read as NULL: {declared_missing_count}"
        ));
    }
    Ok(variables)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::create_proptest_config())]

        #[test]
        fn a_corrupt_file_is_rejected_or_has_rows_of_equal_length(
            name in prop::sample::select(&["survey.sav", "survey.zsav"][..]),
            edits in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
        ) {
            let mut bytes = std::fs::read(Path::new("tests/fixtures/surveys").join(name))?;
            edits.into_iter().for_each(|(index, byte)| *index.get_mut(&mut bytes) = byte);
            let variables = parse_variables(&bytes, name).unwrap_or_default();
            prop_assert!(variables.windows(2).all(|pair| pair[0].values.len() == pair[1].values.len()));
        }
    }
}
