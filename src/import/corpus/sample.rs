//! The bundled samples, which a model wrote.

use super::builder::CorpusBuilder;
use super::detect::read_rows;
use super::dialogues::describe_dialogues;
use super::request::ImportRequest;
use crate::error::Result;
use crate::import::table::parse_table;

#[derive(Clone, Copy)]
pub enum Sample {
    /// Open chat between two people.
    Strangers,
    /// Customers of a shop, with its support assistant.
    Support,
}

impl Sample {
    pub fn read_corpus(self) -> Result<CorpusBuilder> {
        let parse = |text| parse_table("the sample", text, &Default::default());
        match self {
            Self::Strangers => {
                let participants =
                    Some(parse(include_str!("../../../assets/sample/participants.csv"))?);
                let turns = parse(include_str!("../../../assets/sample/turns.tsv"))?;
                read_rows(&turns, &ImportRequest { participants, ..ImportRequest::default() })
            }
            Self::Support => {
                let request = ImportRequest::default();
                let mut builder = read_rows(
                    &parse(include_str!("../../../assets/sample/support_turns.tsv"))?,
                    &request,
                )?;
                let goals = parse(include_str!("../../../assets/sample/support_goals.tsv"))?;
                describe_dialogues(&mut builder, &goals, &request.mapping)?;
                builder.make_speakers_local(|_| true);
                Ok(builder)
            }
        }
    }
}
