//! Scoring text with a lexicon.

use std::sync::Arc;

use rusqlite::types::Value;

use super::{Accumulator, Body, Function, Input};
use crate::error::{Result, bail};
use crate::scoring::load_lexicon;
use crate::scoring::topics::load_topic_terms;
use crate::store::table::{Cell, row};
use crate::text::Tokens;
use crate::text::lexicon::{Lexicon, TermMatches};

pub const FUNCTIONS: &[Function] = &[
    Function {
        name: "lexicon_score",
        parameters: &["lexicon", "category", "text"],
        summary: "intercept + sum(weight x count) / tokens for one text; NULL if it has no tokens.",
        example: ("SELECT lexicon_score('vader_affect', 'affect', 'I love it!')", "0.25"),
        body: Body::Scalar(|input| {
            let (lexicon, category, tally) = match_text(input)?;
            Ok(lexicon.score_category(&tally, category).into_value())
        }),
    },
    Function {
        name: "lexicon_pooled",
        parameters: &["lexicon", "category", "text"],
        summary: "The score of all the group's texts as one, which is not the mean of their scores.",
        example: (
            "SELECT lexicon_pooled('vader_affect', 'affect', column1) FROM (VALUES ('Great'), ('See you then.'))",
            "0.2",
        ),
        body: Body::Aggregate(|| Box::new(Pool::default())),
    },
    Function {
        name: "lexicon_vector",
        parameters: &["lexicon", "text"],
        summary: "The pooled score of every category, ordered by number and then by name.",
        example: ("SELECT vec_to_json(lexicon_vector('vader_affect', 'I love it!'))", "[0.25]"),
        body: Body::Aggregate(|| Box::new(Pool::default())),
    },
    Function {
        name: "lexicon_explain",
        parameters: &["lexicon", "category", "text"],
        summary: "Each term's part in `lexicon_score`, largest first.",
        example: (
            "SELECT term FROM lexicon_explain('vader_affect', 'affect', 'I love it!')",
            "love",
        ),
        body: Body::Table(&["term", "count", "weight", "contribution"], |input| {
            let (lexicon, category, tally) = match_text(input)?;
            let parts = lexicon.explain_score(&tally, category);
            Ok(parts
                .iter()
                .map(|part| row![part.term, part.count, part.weight, part.contribution])
                .collect())
        }),
    },
    Function {
        name: "topic_terms",
        parameters: &["corpus"],
        summary: "The terms of the lexicon that measures the feature `topic` in a corpus.",
        example: ("SELECT count(DISTINCT category) FROM topic_terms('sample')", "50"),
        body: Body::Table(&["term", "category", "weight"], |input| {
            let terms = load_topic_terms(&input.get_store()?, &input.get_text(0)?)?;
            Ok(terms.iter().map(|term| row![&term.term, &term.category, term.weight]).collect())
        }),
    },
];

fn match_text(input: &Input) -> Result<(Arc<Lexicon>, usize, TermMatches)> {
    let lexicon =
        input.get_or_load(0, || load_lexicon(&input.get_store()?, &input.get_text(0)?))?;
    let category = lexicon.find_category(Some(&input.get_text(1)?))?;
    let tally = lexicon.match_texts([&Tokens::new(&input.get_text(2)?)]);
    Ok((lexicon, category, tally))
}

#[derive(Default)]
struct Pool {
    /// The lexicon's name and the category's, as the group's first row gave them.
    names: (String, Option<String>),
    lexicon: Option<Arc<Lexicon>>,
    tally: TermMatches,
}

impl Accumulator for Pool {
    fn add_row(&mut self, input: &Input) -> Result<()> {
        let (category, text) =
            if input.has_argument(2) { (Some(input.get_text(1)?), 2) } else { (None, 1) };
        let name = input.get_text(0)?;
        let lexicon = match &self.lexicon {
            Some(lexicon)
                if (&*self.names.0, self.names.1.as_deref()) == (&name, category.as_deref()) =>
            {
                lexicon
            }
            Some(_) => {
                bail!("the lexicon and the category must be the same in all rows of a group")
            }
            None => {
                self.names = (name.to_string(), category.map(String::from));
                self.lexicon.insert(load_lexicon(&input.get_store()?, &name)?)
            }
        };
        lexicon.add_matches(&Tokens::new(&input.get_text(text)?), &mut self.tally);
        Ok(())
    }

    fn compute_result(&mut self) -> Result<Value> {
        let Some(lexicon) = &self.lexicon else { return Ok(Value::Null) };
        Ok(match &self.names.1 {
            Some(category) => lexicon
                .score_category(&self.tally, lexicon.find_category(Some(category))?)
                .into_value(),
            None => lexicon.score_all_categories(&self.tally).into_value(),
        })
    }
}
