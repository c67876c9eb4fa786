//! PeaCoK (Gao et al. 2023): triples of a persona, a relation and an attribute.

use std::path::Path;

use foldhash::HashMap;
use serde_json::Value;

use super::{enumerate_nonblank_lines, get_extension, json, read_text};
use crate::error::{Error, Result, bail, invalid};
use crate::store::personas::{Dimension, Persona, Sentence};

/// Each relation's dimension, and the words that make a sentence of its attribute.
const RELATIONS: [(&str, Dimension, &str); 4] = [
    ("characteristic", Dimension::Personality, "A trait of mine"),
    ("routine_habit", Dimension::Habits, "Something I regularly do"),
    ("goal_plan", Dimension::Personality, "A goal of mine"),
    ("experience", Dimension::Experience, "Something I did"),
];

/// A persona for each head, with its first `limit` attributes of each relation. The file is lines
/// with tabs, or a JSON list of such lines or of lists of three.
pub fn read_personas(path: &Path, limit: usize) -> Result<Vec<Persona>> {
    let mut triples = Vec::new();
    let split = |line: &str| line.split('\t').map(String::from).collect::<Vec<_>>();
    if get_extension(path) == "json" {
        json::for_each_value(path, None, |_, value| {
            let Value::Array(items) = value else {
                bail!("{} must be a list of triples", path.display());
            };
            triples.extend((1..).zip(items).map(|(number, item)| match item {
                Value::String(line) => (number, split(&line)),
                other => (number, serde_json::from_value(other).unwrap_or_default()),
            }));
            Ok(())
        })?;
    } else {
        triples.extend(
            enumerate_nonblank_lines(&read_text(path, None)?)
                .map(|(number, line)| (number, split(line))),
        );
    }
    let (mut personas, mut index) = (Vec::new(), HashMap::default());
    for (number, triple) in triples {
        let build_error = |reason: &dyn std::fmt::Display| {
            invalid!("{}, triple {number}: {reason}", path.display())
        };
        let [head, relation, tail] = triple.iter().map(|part| part.trim()).collect::<Vec<_>>()[..]
        else {
            return Err(build_error(&"expected a head, a relation and a tail"));
        };
        let relation = relation.to_lowercase();
        // Each relation has a twin for attributes that involve other people.
        let kind =
            RELATIONS.iter().find(|(name, ..)| *name == relation.trim_end_matches("_relationship"));
        let Some(&(_, dimension, lead)) = kind else {
            if relation == "relation" {
                continue;
            }
            return Err(build_error(&Error::unknown(
                "relation",
                &relation,
                RELATIONS.map(|known| known.0),
            )));
        };
        let sentence = |dimension, text: &str| {
            Sentence::new(dimension, format!("{}.", text.trim_end_matches('.')), "imported")
        };
        let index = *index.entry(head.to_owned()).or_insert_with(|| {
            let sentences = vec![sentence(Dimension::Experience, head)];
            personas.push(Persona {
                id: (personas.len() + 1).to_string(),
                sentences,
                ..Persona::default()
            });
            personas.len() - 1
        });
        let (known, new) =
            (&mut personas[index].sentences, sentence(dimension, &format!("{lead}: {tail}")));
        let iter_same_prefix = || known.iter().filter(|old| old.text.starts_with(lead));
        if iter_same_prefix().count() < limit && iter_same_prefix().all(|old| old.text != new.text)
        {
            known.push(new);
        }
    }
    if personas.is_empty() {
        bail!("{} has no triples", path.display());
    }
    Ok(personas)
}
