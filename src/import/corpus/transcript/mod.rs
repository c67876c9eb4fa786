//! Transcripts of recordings, and exports of messengers.

pub mod cha;
pub mod slack;
mod speakers;
pub mod subtitles;
#[cfg(test)]
mod tests;
pub mod whatsapp;
pub mod whisper;

pub use speakers::{UNKNOWN_SPEAKER, is_diarization_label, is_generic_label};
