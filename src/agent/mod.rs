//! Testing an agent: running its tool calls, and checking what each dialogue did.
//!
//! `database` gives each dialogue a private state of the tool database, and `sandbox` limits the SQL
//! that runs on it. `tools` and `checks` validate and run the user's definitions. `harness` joins
//! them for the scheduler. `facts` finds simulated users who contradict their scenario, and `replay`
//! plans dialogues from stored turns.

mod checks;
mod database;
mod facts;
mod harness;
mod replay;
mod sandbox;
mod tools;

pub use checks::resolve_checks;
pub use facts::find_contradiction;
pub use harness::{AgentSpec, Harness, TurnProgress};
pub use replay::{ReplayPlan, Script};
