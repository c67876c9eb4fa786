//! Counting and splitting text.

use super::{Body, Function};
use crate::store::table::{Cell, row};
use crate::text::{Tokens, count_words, split_sentences};

pub const FUNCTIONS: &[Function] = &[
    Function {
        name: "word_count",
        parameters: &["text"],
        summary: "The number of words, split on white space, or by a dictionary in a script without spaces.",
        example: ("SELECT word_count('Well, I guess so.')", "4"),
        body: Body::Pure(|input| Ok(count_words(&input.get_text(0)?).into_value())),
    },
    Function {
        name: "token_count",
        parameters: &["text"],
        summary: "The number of tokens, punctuation included, as DLATK counts them.",
        example: ("SELECT token_count('omg i love my new puppy so much!!! :)')", "12"),
        body: Body::Pure(|input| Ok(Tokens::new(&input.get_text(0)?).len().into_value())),
    },
    Function {
        name: "tokens",
        parameters: &["text"],
        summary: "The tokens, in lower case, numbered from 1.",
        example: (
            "SELECT group_concat(token, ' / ') FROM tokens('Don''t go... :(')",
            "don't / go / ... / :(",
        ),
        body: Body::Table(&["position", "token"], |input| {
            let tokens = Tokens::new(&input.get_text(0)?);
            Ok((1_usize..)
                .zip(tokens.iter())
                .map(|(position, token)| row![position, token])
                .collect())
        }),
    },
    Function {
        name: "sentences",
        parameters: &["text"],
        summary: "The sentences, numbered from 1.",
        example: (
            "SELECT sentence FROM sentences('Hi! I saw Dr. Lee. He is well.') WHERE position = 2",
            "I saw Dr. Lee.",
        ),
        body: Body::Table(&["position", "sentence"], |input| {
            let text = input.get_text(0)?;
            Ok((1_usize..)
                .zip(split_sentences(&text))
                .map(|(position, sentence)| row![position, sentence])
                .collect())
        }),
    },
];
