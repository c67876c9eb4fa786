//! What a call of `import_corpus` says besides where the turns are.

use super::columns::ColumnMapping;
use crate::import::table::{Options, Rows};
use crate::import::time::DateOrder;

#[derive(Default)]
pub struct ImportRequest {
    pub participants: Option<Rows>,
    pub dialogues: Option<Rows>,
    pub mapping: ColumnMapping,
    pub options: Options,
    /// Which of CANDOR's transcripts.
    pub transcript: &'static str,
    pub date_order: Option<DateOrder>,
    /// Each code with its gender.
    pub gender_codes: Vec<(String, String)>,
}

/// The file that a reader reads.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// For messages.
    pub name: &'a str,
    /// The id of its dialogue, if it holds one.
    pub id: &'a str,
    /// Whether it is one of several files, whose numbered dialogues must stay apart.
    pub is_in_directory: bool,
}
