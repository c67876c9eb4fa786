//! How each feature is measured in a corpus at present, which the stored stamps can lag behind.

use super::topics::load_default_topics;
use crate::error::{Error, Result};
use crate::store::Store;
use crate::store::features::Definition;

/// The inputs of all features at one moment.
#[derive(Clone)]
pub struct InputSnapshot {
    /// While it is the same, no other program has changed any input.
    data_version: i64,
    /// Each expression feature whose inputs differ from the stored ones, with their fingerprint.
    pub changed_expressions: Vec<(String, String)>,
}

#[derive(PartialEq)]
pub struct Binding {
    pub definition: Definition,
    /// `None` if the feature's lexicon does not exist.
    pub stamp: Option<String>,
    /// An input that `stamp` does not cover yet, and that outdates every stored value.
    pub unsaved_input: Option<UnsavedInput>,
}

#[derive(PartialEq)]
pub enum UnsavedInput {
    Expression { fingerprint: String },
    DefaultTopics { source_version: i64 },
}

impl InputSnapshot {
    pub fn from_store(store: &Store) -> Result<Self> {
        let (data_version, mut changed_expressions) = (store.get_data_version()?, Vec::new());
        for Definition { feature, measure, expression, .. } in store.load_definitions()? {
            let Some(expression) = expression.filter(|_| measure == "expression") else { continue };
            let fingerprint = match store.fingerprint_expression_inputs(&expression) {
                Err(Error::Interrupted) => return Err(Error::Interrupted),
                // Loading the feature reports the error, if a statement reads that feature.
                result => result.unwrap_or_else(|_| "invalid".into()),
            };
            if fingerprint != store.get_input_fingerprint(&feature)? {
                changed_expressions.push((feature, fingerprint));
            }
        }
        Ok(Self { data_version, changed_expressions })
    }

    pub fn is_current(&self, store: &Store) -> Result<bool> {
        Ok(store.get_data_version()? == self.data_version)
    }

    pub fn load_bindings(&self, store: &Store, corpus: &str) -> Result<Vec<Binding>> {
        let bind = |definition: Definition| {
            let unsaved_input = if definition.uses_default_topics() {
                let outdated = store.get_topics_state(corpus)?.filter(|state| !state.is_current);
                outdated.map(|state| UnsavedInput::DefaultTopics {
                    source_version: state.source_version,
                })
            } else {
                let changed =
                    self.changed_expressions.iter().find(|(name, _)| *name == definition.feature);
                changed.map(|(_, fingerprint)| UnsavedInput::Expression {
                    fingerprint: fingerprint.clone(),
                })
            };
            let stamp = store.get_stamp(corpus, &definition.feature)?;
            Ok(Binding { definition, stamp, unsaved_input })
        };
        store.load_definitions()?.into_iter().map(bind).collect()
    }
}

impl Binding {
    /// Stores the unsaved input, and takes the stamp that covers it. It needs a write transaction.
    pub fn save_input(&mut self, store: &Store, corpus: &str) -> Result<()> {
        let feature = &self.definition.feature;
        match self.unsaved_input.take() {
            None => return Ok(()),
            Some(UnsavedInput::Expression { fingerprint }) => {
                store.set_input_fingerprint(feature, &fingerprint)?
            }
            Some(UnsavedInput::DefaultTopics { .. }) => drop(load_default_topics(store, corpus)?),
        }
        self.stamp = store.get_stamp(corpus, feature)?;
        Ok(())
    }

    /// Whether `current` measures with the same inputs, be they saved by now or not.
    pub fn has_same_inputs(&self, current: &Self, store: &Store, corpus: &str) -> Result<bool> {
        Ok(match (&self.unsaved_input, &current.unsaved_input) {
            _ if self.definition != current.definition => false,
            (Some(UnsavedInput::DefaultTopics { source_version }), None) => store
                .get_topics_state(corpus)?
                .is_some_and(|state| state.source_version == *source_version),
            _ => self == current,
        })
    }
}
