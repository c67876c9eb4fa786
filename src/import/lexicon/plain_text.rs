//! Lexica in text files that are not tables as they stand.

use crate::import::table::parse_number;
use crate::import::{enumerate_lines, enumerate_nonblank_lines};
use crate::progress::note;

/// `;;;`, `; text`, `# text` or `// text`, but not a term such as `;)` or `#blessed`.
fn is_comment(line: &str) -> bool {
    let rest = line.trim_start_matches([';', '#', '/']);
    let is_rule = rest.trim().is_empty();
    is_rule
        || (rest.len() < line.len()
            && rest.starts_with(char::is_whitespace)
            && parse_number(rest.trim()).is_none())
}

/// `text` with its opening comment lines made blank, so that line numbers hold.
pub fn remove_comments(source: &str, text: &str) -> String {
    let comments = enumerate_nonblank_lines(text).take_while(|(_, line)| is_comment(line));
    let Some((last, _)) = comments.last() else { return text.to_owned() };
    note(format!("Skipped comments ({source}, up to line {last})"));
    enumerate_lines(text)
        .flat_map(|(number, line)| [if number > last { line } else { "" }, "\n"])
        .collect()
}

/// `text` as CSV with the same line numbers, if it is a list of terms, of `term weight`, or of the
/// MPQA subjectivity lexicon's `word1=term ... priorpolarity=category`.
pub fn convert_to_csv(text: &str) -> Option<String> {
    let (line_count, delimited_count) =
        enumerate_nonblank_lines(text).fold((0, 0), |(all, delimited), (_, line)| {
            (all + 1, delimited + usize::from(line.trim().contains(['\t', ',', ';', '|'])))
        });
    if delimited_count * 2 >= line_count {
        return None;
    }
    let find_value = |line: &str, key: &str| {
        line.split(' ').find_map(|field| field.strip_prefix(key)).map(String::from)
    };
    let split_weight = |line: &str| {
        let (term, weight) =
            line.trim().rsplit_once(' ').filter(|(_, weight)| parse_number(weight).is_some())?;
        Some([term.trim().to_owned(), weight.to_owned()])
    };
    let has_weights =
        enumerate_nonblank_lines(text).filter(|(_, line)| split_weight(line).is_some()).count() * 2
            > line_count;
    let convert_line = |(_, line): (usize, &str)| {
        let cells = match find_value(line, "word1=").zip(find_value(line, "priorpolarity=")) {
            Some((term, polarity)) => vec![term, polarity],
            None if line.trim().is_empty() => Vec::new(),
            None if has_weights => split_weight(line)
                .map_or_else(|| line.split_whitespace().map(String::from).collect(), Vec::from),
            None => vec![line.trim().to_owned()],
        };
        Vec::from_iter(cells.iter().map(|cell| format!("\"{}\"", cell.replace('"', "\"\""))))
            .join(",")
            + "\n"
    };
    Some(enumerate_lines(text).map(convert_line).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::import::table::{self, Options};

    proptest! {
        #![proptest_config(crate::create_proptest_config())]

        #[test]
        fn each_line_of_a_list_is_one_term(terms in prop::collection::vec("[a-c\"é][a-c \"*']{0,4}[a-c]", 1..8)) {
            let text = remove_comments("list", &format!(";;;\r\n; Terms, one a line\r\n\r\n{}", terms.join("\r\n")));
            let options = Options { has_header: Some(false), ..Options::default() };
            let rows = table::parse_table("list", &convert_to_csv(&text).unwrap(), &options)?;
            prop_assert_eq!(Vec::from_iter(rows.iter().map(|row| row.get_text(0))), terms);
            prop_assert_eq!(rows.iter().next().unwrap().to_string(), "list, line 4");
        }
    }
}
