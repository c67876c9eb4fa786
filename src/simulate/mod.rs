//! Simulated dialogues: between the people of a corpus or a persona set, between them and a bot
//! under test, or in answer to a recorded dialogue.
//!
//! `plan` decides who talks and which real turns generation may see. `pipeline` writes the turns of
//! every simulated speaker. `scheduler` runs many dialogues at once and saves each turn. `run` joins
//! them into one resumable job. `replay` is the job in which the user's turns are stored ones.

pub mod optimize;

mod replay;
mod run;

mod scheduler;
mod state;

mod pipeline;
mod steering;
pub mod summaries;

mod personas;
mod plan;

mod keywords;
mod settings;
mod target;
mod turn;
mod working_set;

pub use replay::Replay;
pub use run::{preview_simulation, run_simulation};
pub use settings::{Method, Population, Settings};
pub use target::TargetBot;
