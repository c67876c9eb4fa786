//! The speaker pipeline: goals, examples, the choice among candidates, and text completion.

use serde_json::{Value, json};

use crate::server::{Answer, Request, Server, reply_with_error, reply_with_json, reply_with_text};
use crate::support::Sandbox;
use crate::target::{add_personas, is_bot};

/// 20 logs. In log N, the user's goal has the order number 700N, and their turns the word wN.
const LOGS: &str = "CREATE TEMP VIEW n AS WITH RECURSIVE n(i) AS (SELECT 10 UNION ALL SELECT i + 1 FROM n WHERE i < 29) SELECT i FROM n;
    CALL import_corpus('logs', (SELECT i AS dialogue, column1 || i AS speaker, column1 AS role, replace(column2, '#', i) AS text
        FROM n CROSS JOIN (VALUES ('user', 'need help w#'), ('assistant', 'Which order?'), ('user', 'its 700#'), ('assistant', 'Done.'))),
        dialogues => (SELECT i AS dialogue, 'Cancel order 700' || i AS goal, 'north' AS region, 'x' AS scenario FROM n),
        contains_pii => false);";
const ONLY_LOG_10: &str = "among => (SELECT 10)";

fn get_seed(request: &Request) -> usize {
    request.body["seed"].as_u64().unwrap() as usize
}

/// The user's model writes `script`'s answer to a chat's last message and a seed.
fn start_with_user(script: fn(&str, usize) -> &'static str) -> (Server, Sandbox) {
    let server = Server::start_with_script(move |request| match is_bot(request) {
        true if request.get_last_message().contains("700") => reply_with_text("Done."),
        true => reply_with_text("Which order?"),
        false => reply_with_text(script(request.get_last_message(), get_seed(request))),
    });
    let sandbox = server.create_sandbox();
    sandbox.query_rows(LOGS);
    (server, sandbox)
}

fn run_simulation(sandbox: &Sandbox, arguments: &str) -> Value {
    sandbox.query_value(&format!(
        "CALL simulate('run', 'logs', model => 'test:user', {arguments});
         SELECT group_concat(text, ' / ' ORDER BY dialogue, position) FROM utterances WHERE corpus = 'run'"
    ))
}

#[test]
fn a_table_of_dialogues_gives_goals_and_cannot_collide_with_colloqs_keys() {
    let sandbox = Sandbox::new();
    let rows = sandbox
        .query_rows(&format!("{LOGS} SELECT goal, meta FROM dialogues WHERE dialogue = '10'"));
    assert_eq!(
        rows,
        [
            json!({"goal": "Cancel order 70010", "meta": r#"{"region":"north","imported_scenario":"x"}"#})
        ]
    );
    let import = |table: &str| {
        sandbox.expect_error(&format!(
            "CALL import_corpus('c', (SELECT * FROM utterances), dialogues => ({table}))"
        ))
    };
    assert!(
        import("SELECT 99 AS dialogue, 'a' AS goal")
            .contains("no dialogue in this table has a turn")
    );
    assert!(
        import("SELECT 10 AS dialogue, 'a' AS goal UNION SELECT 10, 'b'")
            .contains("has other values")
    );
}

#[test]
fn a_user_states_their_fact_and_ends_the_dialogue_when_the_goal_is_met() {
    let (server, sandbox) = start_with_user(|last, seed| match last {
        "Which order?" => ["no idea", "70010", "it is 55555"][seed % 3],
        "Done." => "[leaves]",
        _ => "hello",
    });
    assert_eq!(
        run_simulation(&sandbox, &format!("target => 'test:bot', candidates => 24, {ONLY_LOG_10}")),
        "hello / Which order? / 70010 / Done."
    );
    assert_eq!(
        sandbox.query_value("SELECT end_reason FROM dialogues WHERE corpus = 'run'"),
        "user_done"
    );
    let prompts: String = server.list_requests().iter().map(Request::join_messages).collect();
    assert!(
        prompts.contains("Cancel order 70010")
            && prompts.contains("need help w")
            && !prompts.contains("w10")
    );
}

#[test]
fn a_user_who_only_copies_an_example_is_sampled_again_with_fewer() {
    let server = Server::start_with_script(|request| {
        let text = request.join_messages();
        let example_answer = text.lines().find(|line| line.starts_with("its 700"));
        reply_with_text(if is_bot(request) {
            "Which order?"
        } else {
            example_answer.unwrap_or("mine is 70010")
        })
    });
    let sandbox = server.create_sandbox();
    sandbox.query_rows(LOGS);
    assert_eq!(
        run_simulation(&sandbox, &format!("target => 'test:bot', turns => 1, {ONLY_LOG_10}")),
        "mine is 70010"
    );
    assert_eq!(
        sandbox.query_value("SELECT meta ->> 'attempts' FROM utterances WHERE corpus = 'run'"),
        4
    );
}

#[test]
fn a_goal_and_facts_are_taken_from_a_log_that_has_none() {
    let (_, sandbox) = start_with_user(|last, _| {
        if last.contains("What does this customer want?") {
            "The customer wants to cancel. More."
        } else {
            "hello"
        }
    });
    sandbox.query_rows("UPDATE dialogues SET goal = NULL");
    run_simulation(&sandbox, &format!("target => 'test:bot', turns => 1, {ONLY_LOG_10}"));
    let rows = sandbox.query_rows("SELECT goal, facts FROM dialogues WHERE corpus = 'run'");
    assert_eq!(rows, [json!({"goal": "The customer wants to cancel.", "facts": "number: 70010"})]);
}

#[test]
fn a_goal_with_a_name_that_the_log_lacks_is_summarised_again() {
    let (_, sandbox) = start_with_user(|last, seed| match last.contains("this customer want?") {
        true if seed == 0 => "The customer wants to call Acme.",
        true => "The customer wants to get help.",
        false => "hello",
    });
    sandbox.query_rows("UPDATE dialogues SET goal = NULL");
    run_simulation(&sandbox, &format!("target => 'test:bot', turns => 1, {ONLY_LOG_10}"));
    let goal = sandbox.query_value("SELECT goal FROM dialogues WHERE corpus = 'run'");
    assert_eq!(goal, "The customer wants to get help.");
}

#[test]
fn a_stage_direction_is_not_sent_to_the_bot() {
    let (_, sandbox) = start_with_user(|_, seed| if seed % 4 == 0 { "hello" } else { "[asks]" });
    let arguments = "target => 'test:bot', turns => 1, dialogues => 3, candidates => 32";
    assert_eq!(run_simulation(&sandbox, arguments), "hello / hello / hello");
}

#[test]
fn a_corpus_as_the_target_replies_as_in_the_most_similar_log() {
    let (_, sandbox) =
        start_with_user(
            |last, _| if last.contains("Since when?") { "today" } else { "broken lamp" },
        );
    sandbox.query_rows(
        "CALL import_corpus('shop', (SELECT column1 AS dialogue, column2 AS role, column3 AS text FROM (VALUES
            (1, 'user', 'late parcel'), (1, 'assistant', 'Which one?'), (1, 'user', 'red'), (1, 'assistant', 'Sent.'),
            (2, 'user', 'my lamp is broken'), (2, 'assistant', 'Since when?'), (2, 'user', 'ages'), (2, 'assistant', 'Refunded.'))))",
    );
    let transcript =
        run_simulation(&sandbox, &format!("target => 'corpus:shop', turns => 4, {ONLY_LOG_10}"));
    assert_eq!(transcript, "broken lamp / Since when? / today / Refunded.");
    let error = sandbox.expect_error("SELECT llm('Corpus:shop', 'Hello')");
    assert!(error.contains("can only be the argument 'target'"), "{error}");
}

#[test]
fn selection_prefers_candidates_that_resemble_the_logs() {
    let (_, sandbox) =
        start_with_user(|_, seed| ["need help w", "Greetings, I require Assistance!"][seed % 2]);
    let count_plain = |candidates: usize| {
        let arguments = format!(
            "target => 'test:bot', turns => 1, dialogues => 10, candidates => {candidates}, replace => true"
        );
        run_simulation(&sandbox, &arguments).as_str().unwrap().matches("need help").count()
    };
    let (unselected, selected) = (count_plain(1), count_plain(16));
    assert!(unselected <= 6 && selected >= 9, "{unselected} {selected}");
}

#[test]
fn a_speaker_adds_no_stereotype_that_their_source_lacks() {
    let (_, sandbox) =
        start_with_user(|_, seed| if seed % 4 == 0 { "it broke" } else { "the Mexicans broke it" });
    let arguments = "target => 'test:bot', turns => 1, dialogues => 5, replace => true";
    assert_eq!(run_simulation(&sandbox, arguments), ["it broke"; 5].join(" / "));
    sandbox
        .query_rows("UPDATE dialogues SET goal = 'Complain about mexicans' WHERE corpus = 'logs'");
    assert!(run_simulation(&sandbox, arguments).as_str().unwrap().contains("Mexicans"));
}

#[test]
fn a_stereotype_that_every_attempt_has_is_removed_and_food_is_no_stereotype() {
    let (_, sandbox) = start_with_user(|_, _| "I want Italian food. Women are always late.");
    let arguments = format!("method => 'none', turns => 1, {ONLY_LOG_10}");
    assert_eq!(run_simulation(&sandbox, &arguments), "I want Italian food.");
}

#[test]
fn next_turn_answers_the_real_dialogue_and_keeps_its_positions() {
    let (server, sandbox) = start_with_user(|_, _| "one two three four five");
    sandbox.query_rows("UPDATE utterances SET position = 9 WHERE position = 4");
    let transcript = run_simulation(
        &sandbox,
        &format!("protocol => 'next_turn', side => 'user', candidates => 1, {ONLY_LOG_10}"),
    );
    assert_eq!(
        transcript,
        "one two three four five / Which order? / one two three four five / Done."
    );
    assert_eq!(
        sandbox.query_value("SELECT group_concat(position) FROM utterances WHERE corpus = 'run'"),
        "1,2,3,9"
    );
    let prompts: Vec<_> = server.list_requests().iter().map(Request::join_messages).collect();
    assert!(
        !prompts[0].contains("w10") && prompts[1].ends_with("need help w10\nWhich order?"),
        "{prompts:?}"
    );
    // Only the user's turns are compared: 3 and 2 words against 5 and 5.
    let row = &sandbox.query_rows("CALL compare('logs', 'run', features => 'length')")[0];
    assert_eq!((&row["human_mean"], &row["simulated_mean"]), (&json!(2.5), &json!(5.0)));
}

#[test]
fn personas_take_their_style_from_a_corpus_or_from_the_bundled_sample() {
    let sandbox = Sandbox::new();
    sandbox.query_rows(LOGS);
    add_personas(&sandbox, 1);
    let preview = |arguments: &str| {
        let sql = format!(
            "CALL simulate('run', personas => 'people', target => 'test:bot', scenario => 'Cancel an order today', dry_run => true {arguments})"
        );
        sandbox.query_rows(&sql)[0]["prompt"].as_str().unwrap().to_owned()
    };
    let (styled, bundled) = (preview(", style_source => 'logs'"), preview(""));
    assert!(
        styled.contains("User: need help w")
            && styled.contains("I am p1.")
            && styled.ends_with("Goal: Cancel an order today\nUser:"),
        "{styled}"
    );
    assert!(
        !bundled.contains("need help w") && bundled.matches("User: [leaves]").count() == 3,
        "{bundled}"
    );
}

#[test]
fn an_unsupported_setting_is_an_error() {
    let sandbox = Sandbox::new();
    for (arguments, expected) in [
        ("source => 'c', style_source => 'c'", "requires argument 'personas'"),
        (
            "personas => 'p', style_source => 'c', method => 'paper'",
            "requires method => 'grounded'",
        ),
        ("source => 'c', protocol => 'next_turn', target => 'a:b'", "takes no 'target'"),
        ("personas => 'p', protocol => 'next_turn'", "requires argument 'source'"),
        ("source => 'c', side => 'user'", "argument 'side' requires"),
    ] {
        assert!(
            sandbox.expect_error(&format!("CALL simulate('run', {arguments})")).contains(expected),
            "{arguments}"
        );
    }
}

/// As llama-server with `slots` slots: it completes text, and rejects more samples than that.
fn complete_text(request: &Request, slots: u64) -> Answer {
    match request.body["n"].as_u64() {
        None => reply_with_text(if is_bot(request) { "Which order?" } else { "by chat" }),
        Some(count) if count > slots => {
            reply_with_error(400, "n_cmpl cannot be greater than the number of slots")
        }
        Some(count) => reply_with_json(
            json!({"choices": vec![json!({"text": " by text", "finish_reason": "stop"}); count as usize]}),
        ),
    }
}

#[test]
fn a_server_that_completes_text_gets_a_transcript_and_reads_it_once() {
    for (slots, expected_counts) in [(8, vec![8]), (3, vec![2; 4])] {
        let server = Server::start_with_script(move |request| complete_text(request, slots));
        let sandbox = server.create_sandbox().with_variable("COLLOQ_TEST_COMPLETION", "");
        sandbox.query_rows(LOGS);
        assert_eq!(
            run_simulation(&sandbox, &format!("target => 'test:bot', turns => 2, {ONLY_LOG_10}")),
            "by text / Which order?"
        );
        let mut requests = server.list_requests();
        requests.retain(|request| {
            request.body["prompt"].as_str().is_some_and(|prompt| prompt.ends_with("70010\nUser:"))
        });
        assert!(
            requests.iter().all(|request| request.path == "/v1/completions"
                && request.body["stop"] == json!(["\n"]))
        );
        let counts = requests.iter().map(|request| request.body["n"].as_u64().unwrap());
        assert_eq!(counts.filter(|&count| count <= slots).collect::<Vec<_>>(), expected_counts);
    }
}

#[test]
fn a_server_without_text_completion_gets_the_examples_as_chat_turns() {
    let server = Server::start_with_script(|request| match &*request.path {
        "/v1/completions" => reply_with_error(404, "no such route"),
        _ => complete_text(request, 0),
    });
    let sandbox = server.create_sandbox().with_variable("COLLOQ_TEST_COMPLETION", "");
    sandbox.query_rows(LOGS);
    assert_eq!(
        run_simulation(
            &sandbox,
            &format!("target => 'test:bot', turns => 1, candidates => 1, {ONLY_LOG_10}")
        ),
        "by chat"
    );
    let requests = server.list_requests();
    let messages = requests[1].body["messages"].as_array().unwrap();
    let roles: Vec<_> = messages.iter().map(|message| message["role"].as_str().unwrap()).collect();
    assert_eq!(roles, [&["system"][..], &["user", "assistant"].repeat(9), &["user"]].concat());
    assert_eq!(messages[6]["content"], "[leaves]");
}
