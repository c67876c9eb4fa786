//! Statements, and the registry of commands.
//!
//! A command is one file that exports a [`Command`], and one line in its family's `mod.rs`.

mod arguments;
mod call;
mod copy_from;
mod copy_to;
mod database;
mod file_arguments;
mod registered;
mod registry;
pub mod script;
pub mod split;
pub mod statement;

mod analysis;
mod data;
mod evaluation;
mod personas;
mod simulation;
mod workbench;

pub use arguments::{Fallback, Parameter, Parameters};
pub use call::{Call, Command};
pub use database::Database;
pub use registry::FAMILIES;

#[test]
fn every_command_that_calls_a_language_model_has_a_budget_concurrency_and_a_dry_run() {
    // Their `model` is an encoder, which runs in process and generates no tokens.
    const ENCODER_COMMANDS: [&str; 3] = ["define_feature", "detect", "fill_personas"];
    let mut signatures: Vec<(String, Vec<String>)> = registry::list_commands()
        .map(|command| {
            (command.name.into(), command.parameters.iter().map(|p| p.name.into()).collect())
        })
        .collect();
    let takes_model = |parameters: &[String]| parameters.iter().any(|name| name == "model");
    signatures.retain(|(name, parameters)| {
        takes_model(parameters) && !ENCODER_COMMANDS.contains(&&**name)
    });
    // A script may call a model without having a parameter for it.
    let calls: Vec<_> = signatures.iter().map(|(name, _)| format!("CALL {name}(")).collect();
    for script in script::list_stock_scripts().map(|(_, text)| script::parse_script(text).unwrap())
    {
        let parameters: Vec<_> = script.parameters.iter().map(|(name, _)| name.clone()).collect();
        if takes_model(&parameters) || calls.iter().any(|call| script.body.contains(call)) {
            signatures.push((script.name.clone(), parameters));
        }
    }
    assert!(signatures.len() >= 15, "{signatures:?}");
    for (command, parameters) in signatures {
        for expected in ["token_budget", "concurrency", "dry_run"] {
            assert!(parameters.iter().any(|name| name == expected), "{command} has no {expected}");
        }
    }
}
