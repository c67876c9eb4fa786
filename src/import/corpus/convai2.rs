//! ConvAI2's dialogues as a corpus. They are numbered from 1, and the personas go to `meta`.

use serde_json::Value;

use super::builder::{CorpusBuilder, TurnInput, build_local_speaker_id};
use super::survey::SurveyAnswers;
use crate::error::Result;
use crate::import::convai2::{Exchange, parse_episodes};

pub fn read_corpus(source: &str, text: &str) -> Result<CorpusBuilder> {
    let mut builder = CorpusBuilder::default();
    for (number, episode) in (1..).zip(parse_episodes(source, text)?) {
        let id = format!("{number}");
        let [partner, you] = ["partner", "self"].map(|label| build_local_speaker_id(&id, label));
        for Exchange { line, text, reply, .. } in &episode.exchanges {
            for (speaker, text) in text.iter().map(|text| (&partner, text)).chain([(&you, reply)]) {
                let turn = TurnInput { speaker, text, ..TurnInput::default() };
                builder.add_turn(&id, turn, format_args!("{source}, line {line}"));
            }
        }
        if episode.exchanges.is_empty() {
            builder
                .omissions
                .add_omission("dialogues with no speech", format_args!("dialogue {id}"));
        }
        for (speaker, persona) in [(partner, episode.partner_persona), (you, episode.your_persona)]
        {
            builder.describe_participant(&id, &speaker, build_persona_answers(persona), source);
        }
    }
    Ok(builder)
}

pub fn build_persona_answers(sentences: Vec<String>) -> SurveyAnswers {
    let persona = (!sentences.is_empty()).then(|| ("persona".into(), Value::from(sentences)));
    SurveyAnswers { others: persona.into_iter().collect(), ..SurveyAnswers::default() }
}
