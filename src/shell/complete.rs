//! Tab completion.

use std::path::Path;

use super::dot::{self, ArgumentKind};
use super::highlight::KEYWORDS;
use super::vocabulary::{Vocabulary, get_identifier, list_names};
use crate::text::sql::{Token, TokenKind, tokenize_sql};

fn with_suffix(words: &[String], suffix: &str) -> Vec<String> {
    words.iter().map(|word| format!("{word}{suffix}")).collect()
}

impl Vocabulary {
    /// The start offset of the word before `cursor`, and its completions.
    pub fn complete_word(&self, text: &str, cursor: usize) -> (usize, Vec<String>) {
        let before = &text[..cursor];
        let start_after =
            |is_boundary: fn(char) -> bool| before.trim_end_matches(|c| !is_boundary(c)).len();
        let (start, mut candidates) = if before.starts_with('.') {
            let start = start_after(char::is_whitespace);
            (start, self.complete_dot_command(&before[1..start.max(1)], &before[start..]))
        } else if tokenize_sql(before).any(|token| token.kind == TokenKind::Unclosed) {
            let start = start_after(|c| c == '\'');
            (start, [self.data.clone(), complete_path(&before[start..])].concat())
        } else {
            let start = start_after(|c| !c.is_alphanumeric() && c != '_');
            (start, self.complete_sql(text, &before[..start], &before[start..]))
        };
        let prefix = before[start..].to_lowercase();
        candidates.retain(|candidate| candidate.to_lowercase().starts_with(&prefix));
        candidates.sort();
        candidates.dedup();
        (start, candidates)
    }

    fn complete_dot_command(&self, preceding_text: &str, prefix: &str) -> Vec<String> {
        let Some(name) = preceding_text.split_whitespace().next() else {
            return dot::COMMANDS.iter().map(|command| format!(".{}", command.name)).collect();
        };
        match dot::find_command(name)
            .map_or(ArgumentKind::Words(&[]), |command| command.argument_kind)
        {
            ArgumentKind::Words(words) => words.iter().map(|&word| word.to_owned()).collect(),
            ArgumentKind::File => complete_path(prefix),
            ArgumentKind::Table => list_names(&self.tables),
            ArgumentKind::Data => self.data.clone(),
            ArgumentKind::Topic => {
                [list_names(&self.commands), self.list_relations(), self.functions.clone()].concat()
            }
        }
    }

    fn complete_sql(&self, text: &str, preceding_text: &str, prefix: &str) -> Vec<String> {
        let tokens: Vec<_> = tokenize_sql(preceding_text).collect();
        let statement = tokens.rsplit(|token| token.text == ";").next().unwrap_or_default();
        if let Some(parameters) = self.find_call_parameters(statement) {
            return with_suffix(parameters, " => ");
        }
        let mut columns = self.list_referenced_columns(text);
        // The select list is typed before the `FROM` clause.
        if columns.is_empty() {
            columns = self.tables.iter().flat_map(|(_, columns)| columns.clone()).collect();
        }
        let is_lower = prefix.chars().any(char::is_lowercase);
        let keywords = KEYWORDS.iter().map(|k| if is_lower { k.to_lowercase() } else { k.clone() });
        match statement.last().map(|last| (last.text, get_identifier(last))) {
            None => keywords.collect(),
            Some((".", _)) => columns,
            Some((_, Some(word))) if word == "call" => {
                with_suffix(&list_names(&self.commands), "(")
            }
            Some((_, Some(word)))
                if ["from", "join", "into", "update", "table", "copy"].contains(&&*word) =>
            {
                self.list_relations()
            }
            _ => [columns, with_suffix(&self.functions, "("), keywords.collect()].concat(),
        }
    }

    /// The parameters of the command, if `statement` ends where one of its arguments starts.
    fn find_call_parameters(&self, statement: &[Token]) -> Option<&[String]> {
        let call = statement.iter().position(|token| token.matches_text("CALL"))?;
        let [name, rest @ ..] = &statement[call + 1..] else { return None };
        let count = |symbol| rest.iter().filter(|token| token.text == symbol).count();
        let is_at_argument = count("(") == count(")") + 1 && matches!(rest.last()?.text, "(" | ",");
        let name = get_identifier(name).filter(|_| is_at_argument)?;
        self.commands
            .iter()
            .find(|(known, _)| *known == name)
            .map(|(_, parameters)| &parameters[..])
    }
}

/// The paths in the directory part of `prefix`.
fn complete_path(prefix: &str) -> Vec<String> {
    let directory = prefix.trim_end_matches(|c| c != '/');
    let entries = Path::new(".").join(directory).read_dir().into_iter().flatten().flatten();
    let paths = entries.map(|entry| {
        let end = if entry.path().is_dir() { "/" } else { "" };
        format!("{directory}{}{end}", entry.file_name().display())
    });
    paths.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `|` marks the cursor.
    fn list_completions(text: &str) -> Vec<String> {
        let database = crate::Database::open_in_memory().unwrap();
        database.query("INSERT INTO corpora (name) VALUES ('calls')").unwrap();
        Vocabulary::from_store(&database.store)
            .complete_word(&text.replace('|', ""), text.find('|').unwrap())
            .1
    }

    #[test]
    fn completions_match_the_cursor_context() {
        for (text, expected) in [
            ("sele|", "select"),
            ("SELECT 1; SELE|", "SELECT"),
            ("SELECT * FROM utter|", "utterances"),
            ("SELECT u.po| FROM utterances u", "position"),
            ("SELECT end_rea|", "end_reason"),
            ("SELECT 'é', word_c|", "word_count("),
            ("CALL export_cor|", "export_corpus("),
            ("CALL export_corpus(lower('A'), pa|", "path => "),
            ("CALL corpus_summary(|", "corpus => "),
            ("CALL corpus_summary('cal|", "calls"),
            ("COPY t FROM 'src/li|", "src/lib.rs"),
            (".nu|", ".nullvalue"),
            (".mode mar|", "markdown"),
            (".show cal|", "calls"),
        ] {
            assert_eq!(list_completions(text), [expected], "{text}");
        }
    }
}
