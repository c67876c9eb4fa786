//! Commands that evaluate a chatbot.

mod assert;
mod check_regression;
mod compare_bias;
mod compare_runs;
mod compute_pass_rates;
mod draw_scenarios;
mod drop_replies;
mod evaluate_replies;
mod export_convai2;
mod import_peacok;
mod import_ratings;
mod judge;
mod llm_batch;
mod parameters;
mod rating_sheet;
mod return_if;
mod validate_judge;

use super::Command;
pub use parameters::{DRY_RUN, TOKEN_BUDGET};

pub const COMMANDS: &[Command] = &[
    judge::COMMAND,
    validate_judge::COMMAND,
    compute_pass_rates::COMMAND,
    check_regression::COMMAND,
    compare_runs::COMMAND,
    assert::COMMAND,
    return_if::COMMAND,
    draw_scenarios::COMMAND,
    llm_batch::COMMAND,
    drop_replies::COMMAND,
    compare_bias::COMMAND,
    evaluate_replies::COMMAND,
    export_convai2::COMMAND,
    import_peacok::COMMAND,
    rating_sheet::COMMAND,
    import_ratings::COMMAND,
];
