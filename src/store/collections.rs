//! What BM25 searches: a corpus's turns, a set's personas, or the bias expressions.

use super::Store;
use super::corpus::CORPUS;
use super::personas::PERSONA_SET;
use super::table::get_text;
use crate::error::{Error, Result, bail};

const EXPRESSIONS: &str = "bias_expressions";

/// A dialogue and a speaker for a turn, only the second for a persona, and neither for an expression.
pub type Owner<T> = (Option<T>, Option<T>);

pub struct CollectionHeader {
    /// `corpus`, `personas`, or empty for the bias expressions.
    pub kind: String,
    pub name: String,
    /// It changes with any document.
    pub version: i64,
}

impl Store {
    /// `corpus:` or `personas:` before a name selects the kind where both have that name.
    pub fn find_collection(&self, qualified_name: &str) -> Result<CollectionHeader> {
        let mut headers = self.query_rows(
            "SELECT c.kind, name, v.version FROM (
                 SELECT 'corpus' AS kind, name FROM corpora
                 UNION ALL SELECT 'personas', name FROM persona_sets
                 UNION ALL SELECT '', 'bias_expressions') AS c
             JOIN collection_versions AS v USING (name)
             WHERE ?1 IN (name, c.kind || ':' || name) ORDER BY c.kind DESC",
            [qualified_name],
            |row| {
                row.try_into().map(|(kind, name, version)| CollectionHeader { kind, name, version })
            },
        )?;
        match headers.pop() {
            Some(header) if headers.is_empty() || qualified_name == EXPRESSIONS => Ok(header),
            Some(CollectionHeader { name, .. }) => bail!(
                "'{name}' is a corpus and a persona set; write 'corpus:{name}' or 'personas:{name}'"
            ),
            None => {
                let names = [
                    self.list_names(CORPUS)?,
                    self.list_names(PERSONA_SET)?,
                    vec![EXPRESSIONS.into()],
                ];
                Err(Error::unknown("collection", qualified_name, names.concat()))
            }
        }
    }

    /// Calls `visit` with each document's text, position and owner.
    pub fn for_each_document(
        &self,
        CollectionHeader { kind, name, .. }: &CollectionHeader,
        visit: &mut dyn FnMut(&str, i64, Owner<&str>),
    ) -> Result<()> {
        match kind.as_str() {
            "corpus" => {
                let sql =
                    "SELECT text, position, dialogue, speaker FROM utterances WHERE corpus = ?";
                self.for_each_row(sql, [name], |row| {
                    let owner = (Some(get_text(row, 2)?), Some(get_text(row, 3)?));
                    visit(get_text(row, 0)?, row.get(1)?, owner);
                    Ok(())
                })?
            }
            "personas" => (self.load_personas(name)?.iter())
                .for_each(|persona| visit(&persona.join_sentences(), 0, (None, Some(&persona.id)))),
            _ => (self.load_bias_expressions()?.iter())
                .for_each(|expression| visit(&expression.text, 0, (None, None))),
        }
        Ok(())
    }
}
