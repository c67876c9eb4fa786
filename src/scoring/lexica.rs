//! Lexica, compiled for matching.

use std::sync::Arc;

use crate::error::Result;
use crate::store::Store;
use crate::text::built_in;
use crate::text::lexicon::{Lexicon, LexiconBuilder};

/// It is compiled once for each version.
pub fn load_lexicon(store: &Store, name: &str) -> Result<Arc<Lexicon>> {
    let header = store.get_lexicon_header(name)?;
    store.cache.get_or_load(name, header.version, || {
        let mut builder = LexiconBuilder::default();
        if header.is_built_in {
            built_in::add_terms(name, &mut builder);
        }
        store.for_each_term(name, |term, category, weight| {
            builder.add_entry(term, category, weight)
        })?;
        Ok(builder.build(header.kind))
    })
}
