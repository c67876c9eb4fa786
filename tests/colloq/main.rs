//! Behaviour, tested through SQL and through the binary.
//!
//! Tests that need a real model or the real corpora are `#[ignore]`d; `.ci/run` runs them too.

mod server;
mod support;

mod agent_checks;
mod agent_tools;
mod analysis;
mod bot_protocols;
mod chat_api;
mod concurrency;
mod convai2;
mod erasure;
mod examples;
mod export;
mod faults;
mod formats;
mod gate;
mod hosted_services;
mod hostile;
mod hub;
mod human_input;
mod import;
mod import_formats;
mod import_lexica;
mod import_tables;
mod import_transcripts;
mod judge;
mod library;
mod limits;
mod manual;
mod model_commands;
mod other_clients;
mod personas;
mod privacy;
mod prompt;
mod properties;
mod random_operations;
mod rating;
mod real_data;
mod replay;
mod reply_parsing;
mod report;
mod scripts;
mod shell;
mod shop_example;
mod simulate;
mod speakers;
mod spellings;
mod sql;
mod stale_replies;
mod stale_results;
mod store;
mod survival;
mod target;
