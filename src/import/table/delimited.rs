//! CSV and its relatives.
//!
//! The csv crate silently joins the rows after a stray quote, and miscounts lines after a blank one.
//! Checking for both took longer than parsing, so one pass here does all three.

use std::ops::Range;
use std::rc::Rc;

use super::formula_escape::is_spreadsheet_mark;
use super::header::{SAMPLE_ROW_COUNT, find_mode};
use super::options::Options;
use super::row::Row;
use super::rows::Rows;
use crate::error::{Result, invalid};
use crate::interrupt;

/// Of those that fit equally well, the last is the least likely to be part of the text.
const DELIMITERS: [u8; 4] = *b",;|\t";

/// How a quote inside a quoted field is written.
#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    /// `""`, as in RFC 4180.
    Doubled,
    /// `\"`, as R's `write.table` and Spark write it.
    Backslash,
    /// No field is quoted.
    None,
}

/// An offset in the text, before a row or a field.
#[derive(Clone, Copy)]
struct Scanner {
    delimiter: u8,
    quoting: Quoting,
    offset: usize,
    line: usize,
}

struct Field {
    /// Inside any quotes.
    content: Range<usize>,
    has_escapes: bool,
    is_last: bool,
}

impl Scanner {
    /// Steps over line ends, and so over blank lines. False at the end of the text.
    fn find_row(&mut self, text: &[u8]) -> bool {
        while let Some(b'\r' | b'\n') = text.get(self.offset) {
            self.skip_line_end(text);
        }
        self.offset < text.len()
    }

    fn skip_line_end(&mut self, text: &[u8]) {
        self.offset += if text[self.offset..].starts_with(b"\r\n") { 2 } else { 1 };
        self.line += 1;
    }

    /// `None` if the field opens with a quote and does not end with one.
    #[inline(always)]
    fn scan_field(&mut self, text: &[u8]) -> Option<Field> {
        let (start, mut has_escapes) = (self.offset, false);
        let content = if self.quoting != Quoting::None && text.get(start) == Some(&b'"') {
            self.offset += 1;
            loop {
                let rest = &text[self.offset..];
                self.offset += if self.quoting == Quoting::Backslash {
                    rest.iter().position(|byte| b"\"\\\r\n".contains(byte))?
                } else {
                    memchr::memchr3(b'"', b'\r', b'\n', rest)?
                };
                match text[self.offset..] {
                    [b'\\', b'"' | b'\\', ..] => {
                        (self.offset, has_escapes) = (self.offset + 2, true)
                    }
                    [b'\\', ..] => self.offset += 1,
                    [b'"', b'"', ..] => (self.offset, has_escapes) = (self.offset + 2, true),
                    [b'"', ..] => break,
                    _ => self.skip_line_end(text),
                }
            }
            let content = start + 1..self.offset;
            let is_layout = |&&byte: &&u8| byte == b' ' && byte != self.delimiter;
            self.offset += 1 + text[self.offset + 1..].iter().take_while(is_layout).count();
            content
        } else {
            let length = memchr::memchr3(self.delimiter, b'\r', b'\n', &text[start..]);
            self.offset = length.map_or(text.len(), |length| start + length);
            start..self.offset
        };
        let is_last = match text.get(self.offset) {
            Some(&byte) if byte == self.delimiter => false,
            Some(b'\r' | b'\n') | None => true,
            Some(_) => return None,
        };
        self.offset += usize::from(!is_last);
        Some(Field { content, has_escapes, is_last })
    }

    /// The number of rows; `None` if there is a stray quote.
    fn count_rows(mut self, text: &[u8]) -> Option<usize> {
        let mut row_count = 0;
        while self.find_row(text) {
            while !self.scan_field(text)?.is_last {}
            row_count += 1;
        }
        Some(row_count)
    }

    /// The quoting with which all of `text` parses. If none fits, the read reports the stray quote.
    fn detect_quoting(self, text: &[u8]) -> Quoting {
        let has_backslash = memchr::memmem::find(text, b"\\\"").is_some();
        if !has_backslash && self.delimiter != b'\t' {
            return Quoting::Doubled;
        }
        // Tab-separated files are often written with no quoting at all.
        let may_be_unquoted = self.delimiter == b'\t' && text.get(self.offset) != Some(&b'"');
        match self.count_rows(text) {
            Some(row_count)
                if may_be_unquoted && has_more_whole_lines(&text[self.offset..], row_count) =>
            {
                Quoting::None
            }
            None if has_backslash
                && (Self { quoting: Quoting::Backslash, ..self }).count_rows(text).is_some() =>
            {
                Quoting::Backslash
            }
            None if may_be_unquoted => Quoting::None,
            _ => Quoting::Doubled,
        }
    }
}

fn split_lines(text: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    text.split(|byte| matches!(byte, b'\r' | b'\n')).filter(|line| !line.is_empty())
}

/// Whether `text` has more lines than `row_count`, and as many tabs on each. Two stray quotes have
/// then joined rows.
fn has_more_whole_lines(text: &[u8], row_count: usize) -> bool {
    let mut tab_counts = split_lines(text).map(|line| memchr::memchr_iter(b'\t', line).count());
    let first = tab_counts.next().unwrap_or(0);
    first > 0
        && tab_counts.try_fold(1, |line_count, count| (count == first).then_some(line_count + 1))
            > Some(row_count)
}

/// Whether each further line of a quoted cell looks like a row that follows `row`: it starts with
/// the same id or the next number, and has the fields up to `column`.
fn contains_rows(row: Row, column: usize, delimiter: u8) -> bool {
    let id = row.get_text(0);
    let mut lines = (1..).zip(split_lines(row.get_text(column).as_bytes()).skip(1)).peekable();
    lines.peek().is_some()
        && lines.all(|(offset, line): (u64, _)| {
            let mut fields = line.split(|&byte| byte == delimiter);
            let first = str::from_utf8(fields.next().unwrap_or_default()).unwrap_or_default();
            let is_next =
                id.parse::<u64>().is_ok_and(|id| first.parse().ok() == id.checked_add(offset));
            (first == id || is_next) && fields.count() >= column
        })
}

/// The cells take the place of the text that they come from, so a file is in memory only once.
pub fn read_rows(text: String, options: &Options, rows: &mut Rows) -> Result<()> {
    rows.check_size(text.len())?;
    let mut text = text.into_bytes();
    // Excel's way to name the separator.
    let (declared, offset) = match text[..] {
        [b's', b'e', b'p', b'=', byte, b'\r' | b'\n', ..] => (Some(byte), 5),
        _ => (None, 0),
    };
    let delimiter = options.delimiter.or(declared).unwrap_or_else(|| detect_delimiter(&text));
    let mut scanner = Scanner { delimiter, quoting: Quoting::Doubled, offset, line: 1 };
    scanner.quoting = scanner.detect_quoting(&text);
    let starts_with_quote = text.first() == Some(&b'"');
    (rows.unit, rows.decimal_comma) = ("line", delimiter == b';');
    // A header such as `a, b` shows that the spaces around fields are layout.
    let is_padded = {
        let mut header = scanner;
        header.find_row(&text);
        let mut is_more = header.scan_field(&text).is_some_and(|first| !first.is_last);
        let rest = std::iter::from_fn(|| {
            let field = is_more.then(|| header.scan_field(&text))??;
            is_more = !field.is_last;
            Some(field)
        });
        { rest }.any(|field| text[field.content].starts_with(b" "))
    };
    let (mut end, mut has_spreadsheet_marks, mut multiline_rows) = (0, false, Vec::new());
    while scanner.find_row(&text) {
        interrupt::check()?;
        let first_line = scanner.line;
        loop {
            let line = scanner.line;
            let Some(field) = scanner.scan_field(&text) else {
                return Err(invalid!(
                    "{}, line {line}: a field opens with a quote and does not end with one; quotes inside it must be doubled",
                    rows.source
                ));
            };
            let start = end;
            end = move_field(&mut text, &field, scanner.quoting, is_padded, end);
            has_spreadsheet_marks |= is_spreadsheet_mark(&text[start..end]);
            rows.ends.push(end as u32);
            if field.is_last {
                break;
            }
        }
        if scanner.line > first_line {
            multiline_rows.push(rows.spans.len());
        }
        rows.end_row(first_line);
    }
    text.truncate(end);
    text.shrink_to_fit();
    let text = String::from_utf8(text).map_err(|error| invalid!("{}: {error}", rows.source))?;
    rows.text = Rc::new(text);
    if !options.exact {
        check_joined_rows(rows, &multiline_rows, delimiter)?;
    }
    if has_spreadsheet_marks && !options.exact {
        rows.remove_formula_escapes();
        rows.remove_error_values();
    }
    if starts_with_quote && options.has_header != Some(false) && rows.take_header_of_row_names() {
        return Ok(());
    }
    rows.take_header(options, |row, column_count| {
        format!(
            "there are {} fields for {column_count} columns; text that holds the separator needs quotes",
            row.get_width()
        )
    })
}

fn check_joined_rows(rows: &Rows, row_indices: &[usize], delimiter: u8) -> Result<()> {
    for row in row_indices.iter().map(|&index| Row { rows, span: rows.spans[index] }) {
        if (1..row.count_cells()).any(|column| contains_rows(row, column, delimiter)) {
            return Err(row.create_error(
                "a quote opens a field that contains the following rows; enclose the field in quotes and double that quote, or use COPY ... FROM with (EXACT) if the field is right",
            ));
        }
    }
    Ok(())
}

/// Moves the content of a field back to `destination`, and returns where it then ends.
fn move_field(
    text: &mut [u8],
    field: &Field,
    quoting: Quoting,
    is_padded: bool,
    mut destination: usize,
) -> usize {
    let Range { mut start, mut end } = field.content;
    if is_padded {
        start = end - text[start..end].trim_ascii_start().len();
        end = start + text[start..end].trim_ascii_end().len();
    }
    if !field.has_escapes {
        text.copy_within(start..end, destination);
        return destination + (end - start);
    }
    while start < end {
        let is_escape = match text[start..end] {
            [b'"', _, ..] => true,
            [b'\\', b'"' | b'\\', ..] => quoting == Quoting::Backslash,
            _ => false,
        };
        start += usize::from(is_escape);
        (text[destination], destination, start) = (text[start], destination + 1, start + 1);
    }
    destination
}

/// The one that splits the most rows into the same number of fields.
fn detect_delimiter(text: &[u8]) -> u8 {
    let measure_fit = |&delimiter: &u8| {
        let mut reader = csv::ReaderBuilder::new();
        reader.delimiter(delimiter).has_headers(false).flexible(true);
        let records = reader.from_reader(text).into_byte_records();
        let field_counts: Vec<_> =
            records.take(SAMPLE_ROW_COUNT).flatten().map(|record| record.len()).collect();
        let split: Vec<_> = field_counts.iter().copied().filter(|&width| width > 1).collect();
        // A lone column may hold semicolons and pipes, but its header does not.
        let is_plausible = field_counts.first() > Some(&1) || split.len() * 2 > field_counts.len();
        (is_plausible && !split.is_empty()).then(|| (find_mode(split).1, delimiter))
    };
    DELIMITERS
        .iter()
        .filter_map(measure_fit)
        .max_by_key(|&(rows, _)| rows)
        .map_or(b',', |(_, best)| best)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::create_proptest_config())]

        #[test]
        fn reads_quotes_with_a_backslash(cells in vec("[a,\" \\\\]{0,5}", 1..5)) {
            let escape = |cell: &String| format!("1,\"<\\\"{}>\"\n", cell.replace('\\', "\\\\").replace('"', "\\\""));
            let mut rows = Rows::new(String::new());
            read_rows(format!("a,b\n1,\"\\\"x\"\n{}", cells.iter().map(escape).collect::<String>()), &Options::default(), &mut rows)?;
            let expected = Vec::from_iter(cells.iter().map(|cell| format!("<\"{cell}>")));
            prop_assert_eq!(Vec::from_iter(rows.iter().skip(1).map(|row| row.get_text(1))), expected);
        }

        #[test]
        fn reads_what_the_csv_crate_writes(
            table in vec(vec("[a,\t\"\r\n\\\\ é]{0,5}", 2), 1..6),
            delimiter in prop::sample::select(&DELIMITERS[..]),
        ) {
            let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
            table.iter().try_for_each(|row| writer.write_record(["x", &format!("y{}", row[0]), &row[1].replace(' ', "")]))?;
            let text = String::from_utf8(writer.into_inner()?)?;
            prop_assume!(!has_more_whole_lines(text.as_bytes(), table.len()));
            let options = Options { delimiter: Some(delimiter), has_header: Some(false), ..Options::default() };
            let mut rows = Rows::new(String::new());
            read_rows(text, &options, &mut rows)?;
            prop_assert_eq!(rows.iter().len(), table.len());
            for (found, row) in rows.iter().zip(&table) {
                prop_assert_eq!((&found.get_text(1)[1..], found.get_text(2)), (&*row[0], &*row[1].replace(' ', "")));
            }
        }
    }
}
