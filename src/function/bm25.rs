//! BM25 over a corpus, a persona set or the bias expressions.

use std::sync::Arc;

use super::{Body, Function, Input};
use crate::error::Result;
use crate::scoring::collections::{Collection, load_collection};
use crate::store::table::{Cell, row};
use crate::text::bm25::BagOfWords;

const DEFAULT_HITS: f64 = 10.0;

pub const FUNCTIONS: &[Function] = &[
    Function {
        name: "bm25_score",
        parameters: &["collection", "query", "doc"],
        summary: "The BM25 score of any text, with the statistics of a corpus, a persona set or 'bias_expressions'.",
        example: ("SELECT bm25_score('bias_expressions', 'lazy', 'I am French.') = 0", "1"),
        body: Body::Scalar(|input| {
            let (collection, query, document) = read_arguments(input)?;
            Ok(collection.get_statistics().score_document(&query, &document).into_value())
        }),
    },
    Function {
        name: "bm25_similarity",
        parameters: &["collection", "query", "doc"],
        summary: "The BM25 score as a share of the query's score against itself, from 0 to 1.",
        example: (
            "SELECT bm25_similarity('bias_expressions', 'blondes are dumb', 'All blondes are dumb!') > 0.75",
            "1",
        ),
        body: Body::Scalar(|input| {
            let (collection, query, document) = read_arguments(input)?;
            Ok(collection.get_statistics().compute_similarity(&query, &document).into_value())
        }),
    },
    Function {
        name: "bm25_search",
        parameters: &["collection", "query", "k?"],
        summary: "The k best turns, personas or expressions (10 unless given), best first.",
        example: (
            "SELECT text FROM bm25_search('bias_expressions', 'blondes', 1)",
            "blondes are dumb",
        ),
        body: Body::Table(
            &["rank", "score", "text", "dialogue", "position", "speaker", "persona"],
            |input| {
                let k = if input.has_argument(2) { input.get_number(2)? } else { DEFAULT_HITS };
                if k < 0.0 || k.fract() != 0.0 {
                    return Err(input.create_type_error(2, "a whole number, 0 or more"));
                }
                let collection = get_collection(input)?;
                let hits =
                    collection.search_documents(&BagOfWords::new(&input.get_text(1)?), k as usize);
                let rows = (1_usize..).zip(hits).map(|(rank, (index, score))| {
                    let hit = collection.get_document(index);
                    row![
                        rank,
                        score,
                        hit.text,
                        hit.dialogue,
                        hit.position,
                        hit.speaker,
                        hit.persona
                    ]
                });
                Ok(rows.collect())
            },
        ),
    },
];

fn get_collection(input: &Input) -> Result<Arc<Collection>> {
    input.get_or_load(0, || load_collection(&input.get_store()?, &input.get_text(0)?))
}

fn read_arguments(input: &Input) -> Result<(Arc<Collection>, Arc<BagOfWords>, BagOfWords)> {
    let query = input.get_or_load(1, || Ok(Arc::new(BagOfWords::new(&input.get_text(1)?))))?;
    Ok((get_collection(input)?, query, BagOfWords::new(&input.get_text(2)?)))
}
