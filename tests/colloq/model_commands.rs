//! `token_budget`, `concurrency` and `dry_run` of the commands that call a language model.

use crate::import::assert_contains;
use crate::judge::add_run;
use crate::server::{Server, reply_with_text};
use crate::support::Sandbox;
use crate::target::add_personas;

/// Each lacks its closing parenthesis.
const CALLS: [&str; 11] = [
    "debias('d', 'people'",
    "generate_personas('g', count => 1",
    "compare_bias('new', 'old', tb_model => 'none'",
    "summarize_topics('s', replace => true",
    "optimize_prompt('o', 's', features => 'length', dialogues => 2, turns => 2",
    "formality_experiment('s', dialogues => 2, turns => 2",
    "upcs('u', count => 1",
    "upcs('v', source => 'people'",
    "ablation('a', 'valid.txt', 'x', judge => 'none', tb_model => 'none'",
    "demo_personas(replace => false",
    "demo(dialogues => 2, turns => 2",
];

fn set_up_sandbox() -> (Server, Sandbox) {
    let server = Server::start_with_script(|request| {
        reply_with_text(if request.get_last_message().contains("Yes or No") {
            "No"
        } else {
            "I like tea."
        })
    });
    let sandbox = server.create_sandbox().with_variable("HF_HUB_OFFLINE", "1");
    add_personas(&sandbox, 3);
    add_run(&sandbox, "new", &["One.", "Two."]);
    add_run(&sandbox, "old", &["Three.", "Four."]);
    sandbox.write_file("valid.txt", "1 hi !\thello .\n2 tea ?\tyes .\n");
    sandbox.query_rows(
        "CALL import_sample('s');
         CALL import_personas('x_debiased', (SELECT 'I cook.' AS text));
         CALL import_personas('x_unbiased', (SELECT 'I sail.' AS text))",
    );
    (server, sandbox)
}

#[test]
fn a_dry_run_shows_prompts_and_sends_no_request() {
    let (server, sandbox) = set_up_sandbox();
    for call in CALLS {
        let rows = sandbox.query_rows(&format!("CALL {call}, model => 'test:m', dry_run => true)"));
        assert!(
            !rows.is_empty() && rows.iter().all(|row| row["prompt"].is_string()),
            "{call}: {rows:?}"
        );
    }
    assert_eq!(server.count_requests(), 0);
    let names = "SELECT group_concat(name, ' ' ORDER BY name) FROM
                 (SELECT name FROM corpora UNION SELECT name FROM persona_sets UNION SELECT name FROM prompts)";
    assert_eq!(
        sandbox.query_value(names),
        "demo_logs demo_people new none old paper people s x_debiased x_unbiased"
    );
}

#[test]
fn a_token_budget_stops_the_call() {
    let (server, sandbox) = set_up_sandbox();
    for (index, call) in CALLS.into_iter().enumerate() {
        let sql =
            format!("CALL {call}, model => 'test:m{index}', concurrency => 1, token_budget => 15)");
        let previous_count = server.count_requests();
        assert_contains(&sandbox.expect_error(&sql), "the budget of 15 tokens is spent");
        // A user and a bot may each have one request in flight.
        let expected = if call.starts_with("demo(") { 2 } else { 1 };
        assert_eq!(server.count_requests() - previous_count, expected, "{call}");
    }
}

#[test]
fn the_steps_of_a_script_share_its_budget() {
    let (server, sandbox) = set_up_sandbox();
    let call = "CALL upcs('u', count => 1, model => 'test:m', concurrency => 1";
    // Generation takes 12 requests of 15 tokens, which leaves one for the judge.
    assert_contains(
        &sandbox.expect_error(&format!("{call}, token_budget => 195)")),
        "budget of 15 tokens",
    );
    assert_eq!(server.count_requests(), 13);
    assert_eq!(sandbox.query_rows(&format!("{call})")).len(), 5);
}

#[test]
fn return_if_ends_only_the_innermost_stored_command() {
    let sandbox = Sandbox::new();
    sandbox.query_rows(
        "CREATE COMMAND step(done) AS $$ CALL return_if(:done); CALL assert(false, 'continued'); $$;
         CREATE COMMAND whole(done) AS $$ CALL step(:done); SELECT 7; $$",
    );
    assert_eq!(sandbox.query_value("CALL whole(true)"), 7);
    assert_contains(&sandbox.expect_error("CALL whole(NULL)"), "continued");
    assert_contains(&sandbox.expect_error("CALL return_if(true)"), "only end a stored command");
}
