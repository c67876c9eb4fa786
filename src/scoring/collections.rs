//! BM25 indexes of stored collections.

use std::sync::{Arc, mpsc};

use crate::error::Result;
use crate::store::Store;
use crate::store::bias::BACKGROUND;
use crate::store::collections::Owner;
use crate::text::bm25::{BagOfWords, Index, Segment};

/// How far back to look for the same speaker before writing their ids down again.
const RECENT_OWNERS: usize = 8;

pub struct Document<'a> {
    pub text: &'a str,
    pub dialogue: Option<&'a str>,
    pub position: Option<i64>,
    pub speaker: Option<&'a str>,
    pub persona: Option<&'a str>,
}

/// The documents of one segment of the index, packed for collections of millions.
#[derive(Default)]
struct Page {
    text: String,
    /// For each document: where its text ends, its position and its owner.
    documents: Vec<(usize, i64, u32)>,
    owners: Vec<Owner<String>>,
}

impl Page {
    fn push_document(&mut self, text: &str, position: i64, (dialogue, person): Owner<&str>) {
        let mut recent = self.owners.iter().enumerate().rev().take(RECENT_OWNERS);
        let known = recent.find(|(_, (a, b))| (b.as_deref(), a.as_deref()) == (person, dialogue));
        let owner = known.map(|(index, _)| index).unwrap_or_else(|| {
            self.owners.push((dialogue.map(String::from), person.map(String::from)));
            self.owners.len() - 1
        });
        self.text.push_str(text);
        self.documents.push((self.text.len(), position, owner as u32));
    }

    fn get_text(&self, index: usize) -> &str {
        let start = index.checked_sub(1).map_or(0, |before| self.documents[before].0);
        &self.text[start..self.documents[index].0]
    }

    fn iter_texts(&self) -> impl Iterator<Item = &str> {
        (0..self.documents.len()).map(|index| self.get_text(index))
    }
}

pub struct Collection {
    pages: Vec<Page>,
    /// `None` for the bias expressions, which are scored against a fixed background.
    index: Option<Index>,
}

impl Collection {
    /// Indexes each page on another core while `read` goes on to the next.
    fn new(
        has_index: bool,
        read: impl FnOnce(&mut dyn FnMut(&str, i64, Owner<&str>)) -> Result<()>,
    ) -> Result<Self> {
        let (sender, indexed) = mpsc::channel();
        rayon::in_place_scope(|scope| {
            let (mut page, mut pages) = (Page::default(), 0);
            let mut index_page = |mut page: Page| {
                let (index, sender) = (pages, &sender);
                pages += 1;
                page.text.shrink_to_fit();
                scope.spawn(move |_| {
                    drop(sender.send((index, Segment::new(page.iter_texts()), page)))
                });
            };
            read(&mut |text, position, owner| {
                if page.documents.len() == Segment::MAX_DOCUMENTS {
                    index_page(std::mem::take(&mut page));
                }
                page.push_document(text, position, owner);
            })
            .map(|()| index_page(page))
        })?;
        let mut indexed: Vec<_> = indexed.try_iter().collect();
        indexed.sort_by_key(|&(index, ..)| index);
        let (segments, pages) =
            indexed.into_iter().map(|(_, segment, page)| (segment, page)).unzip();
        Ok(Self { pages, index: has_index.then(|| Index::from_segments(segments)) })
    }

    pub fn get_statistics(&self) -> &Index {
        self.index.as_ref().unwrap_or_else(|| &BACKGROUND)
    }

    pub fn get_document(&self, index: usize) -> Document<'_> {
        let (page, index) =
            (&self.pages[index / Segment::MAX_DOCUMENTS], index % Segment::MAX_DOCUMENTS);
        let (_, position, owner) = page.documents[index];
        let (dialogue, person) = &page.owners[owner as usize];
        let (dialogue, person) = (dialogue.as_deref(), person.as_deref());
        Document {
            text: page.get_text(index),
            dialogue,
            position: dialogue.and(Some(position)),
            speaker: dialogue.and(person),
            persona: person.filter(|_| dialogue.is_none()),
        }
    }

    /// The `k` best documents and their scores, best first.
    pub fn search_documents(&self, query: &BagOfWords, k: usize) -> Vec<(usize, f64)> {
        if let Some(index) = &self.index {
            return index.search_top_k(query, k);
        }
        let texts = self.pages.iter().flat_map(Page::iter_texts);
        let scores = texts.map(|text| BACKGROUND.score_document(query, &BagOfWords::new(text)));
        let mut hits: Vec<_> = scores.enumerate().filter(|&(_, score)| score > 0.0).collect();
        hits.sort_by(|a, b| b.1.total_cmp(&a.1));
        hits.truncate(k);
        hits
    }
}

/// It is indexed once for each version.
pub fn load_collection(store: &Store, qualified_name: &str) -> Result<Arc<Collection>> {
    let header = store.find_collection(qualified_name)?;
    store.cache.get_or_load(&format!("{}:{}", header.kind, header.name), header.version, || {
        Collection::new(!header.kind.is_empty(), |add| store.for_each_document(&header, add))
    })
}
