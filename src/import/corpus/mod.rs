//! Dialogues, from each format that holds them. A format is known by its content.

mod attributes;
mod builder;
pub mod candor;
pub mod casino;
mod chat;
pub mod codes;
pub mod columns;
mod convai2;
mod convokit;
mod detect;
pub mod dialogues;
mod meta;
mod participants;
mod persona_chat;
pub mod persuasion;
mod request;
pub mod sample;
pub mod survey;
mod tables;
mod times;
mod transcript;

pub use builder::CorpusBuilder;
pub use columns::FIELDS;
pub use detect::{read_path, read_rows};
pub use request::ImportRequest;
