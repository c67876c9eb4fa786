//! What goes with people's language: outcomes, groups, and their partners' language.

pub mod attributes;
pub mod conversation;
pub mod features;
pub mod population;
pub mod sample;
pub mod study;
