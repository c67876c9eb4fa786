//! Scoring a chatbot's dialogues, and comparing systems.

pub mod bias;
mod choice;
mod corpus;
pub mod gate;
pub mod judge;
pub mod llm;
pub mod llm_checks;
pub mod overlap;
mod paired;
pub mod pairwise;
pub mod pass_rates;
pub mod rating;
pub mod replies;
pub mod reply_scores;
mod results;
pub mod runs;
mod satisfaction;
pub mod scenarios;
pub mod substitute;
pub mod transcript;
pub mod validation;

pub use corpus::EvaluatedCorpus;
