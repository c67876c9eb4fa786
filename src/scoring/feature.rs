//! A feature's definition, loaded so that it can score any set of turns.

use std::sync::Arc;

use super::load_lexicon;
use super::topics::load_default_topics;
use crate::error::{Error, Result, bail, invalid};
use crate::model::Encoder;
use crate::store::Store;
use crate::store::features::Definition;
use crate::text::measure::Measure;
use crate::text::style::Style;

pub struct Feature {
    pub name: String,
    /// The lexicon, expression or model behind it, for results to name.
    pub basis: Option<String>,
    pub method: Method,
}

pub enum Method {
    Text(Measure),
    /// The mean over turns of an SQL expression in `text`.
    Expression(String),
    /// The mean over turns of a label's probability.
    Classifier(Arc<Encoder>, usize),
}

/// Loads what a definition needs to measure `corpus`; `None` if its lexicon does not exist.
pub fn load_feature(
    store: &Store,
    definition: &Definition,
    corpus: &str,
) -> Result<Option<Feature>> {
    let name = definition.feature.clone();
    match load_method(store, definition, corpus) {
        Ok(loaded) => Ok(loaded.map(|(basis, method)| Feature { name, basis, method })),
        Err(Error::Unknown { kind: "lexicon", .. }) => Ok(None),
        Err(error @ (Error::Unknown { .. } | Error::Invalid(_) | Error::Sqlite(_))) => {
            bail!("the feature '{name}': {error}")
        }
        Err(error) => Err(error),
    }
}

fn load_method(
    store: &Store,
    definition: &Definition,
    corpus: &str,
) -> Result<Option<(Option<String>, Method)>> {
    let Definition { measure, lexicon, category, expression, model, .. } = definition;
    let require = |value: &Option<String>, description| {
        value.clone().ok_or_else(|| invalid!("it needs {description}"))
    };
    let load = || load_lexicon(store, &require(lexicon, "a lexicon")?);
    let bind_category = |measure: fn(_, _) -> Measure| -> Result<Measure> {
        let lexicon = load()?;
        let category = lexicon.find_category(category.as_deref())?;
        Ok(measure(lexicon, category))
    };
    let measure = match measure.as_str() {
        "length" => Measure::Length,
        "questions" => Measure::Style(Style::Questions),
        "backchannels" => Measure::Style(Style::Backchannels),
        "lexical_diversity" => Measure::Style(Style::Diversity),
        "repetition" => Measure::Style(Style::Repetition),
        "pooled" => bind_category(Measure::Pooled)?,
        "sign" => bind_category(Measure::Sign)?,
        "rating" => bind_category(Measure::Rating)?,
        "vector" if lexicon.is_some() => Measure::Vector(load()?),
        "vector" => {
            let topics = load_default_topics(store, corpus)?;
            return Ok(
                topics.map(|(name, topics)| (Some(name), Method::Text(Measure::Vector(topics))))
            );
        }
        "expression" => {
            let sql = require(expression, "an expression")?;
            store.validate_expression(&sql)?;
            return Ok(Some((expression.clone(), Method::Expression(sql))));
        }
        "classifier" => {
            let name = require(model, "a model")?;
            let encoder = store.cache.get_or_load(&name, 0, || Encoder::from_name(&name))?;
            let label = encoder.find_label(&require(category, "a label as its category")?)?;
            return Ok(Some((model.clone(), Method::Classifier(encoder, label))));
        }
        other => bail!("there is no measure '{other}'"),
    };
    Ok(Some((lexicon.clone(), Method::Text(measure))))
}
