//! Reading other programs' files. Nothing here writes to the database.

pub mod catalog;
pub mod convai2;
pub mod corpus;
mod file;
pub mod json;
pub mod lexicon;
mod omissions;
pub mod peacok;
pub mod personas;
pub mod population;
mod spelling;
pub mod table;
pub mod time;

pub use file::{enumerate_lines, enumerate_nonblank_lines, get_extension, list_files, read_text};
pub use omissions::Omissions;
