//! Simulated users talking to a bot, and to each other.

use std::collections::HashMap;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::server::{Answer, Request, Server, reply_with_error, reply_with_json, reply_with_text};
use crate::support::Sandbox;

/// The persona set `people`, of `count` personas who each name their number.
pub fn add_personas(sandbox: &Sandbox, count: usize) {
    sandbox.query_rows(&format!(
        "INSERT INTO persona_sets (name) VALUES ('people');
         WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < {count})
         INSERT INTO persona_profiles SELECT 'people', 'p' || i, 20 + i % 60, 'female', 'Peru', NULL FROM n;
         INSERT INTO persona_sentences (persona_set, persona, dimension, text)
         SELECT 'people', persona, 'personality', 'I am ' || persona || '.' FROM persona_profiles"
    ));
}

fn start_with_personas(
    people: usize,
    script: impl Fn(&Request) -> Answer + Send + Sync + 'static,
) -> (Server, Sandbox) {
    let server = Server::start_with_script(script);
    let sandbox = server.create_sandbox();
    add_personas(&sandbox, people);
    (server, sandbox)
}

pub fn is_bot(request: &Request) -> bool {
    request.body["model"] == "bot"
}

pub fn format_simulate_call(extra_arguments: &str) -> String {
    format!(
        "CALL simulate('run', personas => 'people', model => 'test:user', target => 'test:bot', candidates => 1, {extra_arguments})"
    )
}

fn query_transcript(sandbox: &Sandbox) -> Value {
    sandbox.query_value("SELECT group_concat(role || ': ' || text, ' / ' ORDER BY dialogue, position) FROM utterances WHERE corpus = 'run'")
}

fn query_end_reasons(sandbox: &Sandbox) -> Value {
    sandbox.query_value("SELECT group_concat(coalesce(end_reason, 'pending'), ' ' ORDER BY end_reason) FROM dialogues")
}

/// The user says these in order, whatever the attempt; the bot always says "Noted."
fn create_scripted_sandbox(lines: &'static [&str]) -> Sandbox {
    let next = Mutex::new(lines.iter().cycle());
    let script = move |r: &Request| {
        reply_with_text(if is_bot(r) { "Noted." } else { next.lock().unwrap().next().unwrap() })
    };
    start_with_personas(1, script).1
}

fn respond_with_model_name(request: &Request) -> Answer {
    reply_with_text(format!("I am the {}.", request.body["model"].as_str().unwrap()))
}

#[test]
fn each_side_gets_its_own_prompt_and_no_other() {
    let (server, sandbox) = start_with_personas(1, respond_with_model_name);
    sandbox.query_rows("INSERT INTO scenarios (name, goal, facts, expected) VALUES ('refund', 'GOAL {{ age }}', 'FACTS', 'OUTCOME')");
    let run = format_simulate_call("target_prompt => 'SECRET', scenario => 'refund', turns => 3");
    sandbox.query_rows(&run);
    assert_eq!(
        query_transcript(&sandbox),
        "user: I am the user. / assistant: I am the bot. / user: I am the user."
    );
    assert_eq!(query_end_reasons(&sandbox), "turn_limit");
    let requests = server.list_requests();
    let seen = json!([{"role": "system", "content": "SECRET"}, {"role": "user", "content": "I am the user."}]);
    assert_eq!(requests[1].body["messages"], seen);
    let user = requests[2].join_messages();
    assert!(
        ["I am p1.", "Peru", "21 years", "GOAL {{ age }}", "FACTS"]
            .iter()
            .all(|part| user.contains(part)),
        "{user}"
    );
    assert!(!user.contains("SECRET") && !user.contains("OUTCOME"));
    let judged = sandbox.query_rows("CALL judge('run', 'correctness', dry_run => true)");
    assert!(judged[0]["prompt"].as_str().unwrap().contains("OUTCOME"));
    assert!(sandbox.expect_error(&run).contains("the bot may have changed"));
    assert!(
        sandbox
            .expect_error(&run.replace("SECRET", "NEW"))
            .contains(r#"target_prompt was "SECRET", now "NEW""#)
    );
}

#[test]
fn the_bot_can_have_the_first_turn() {
    let (server, sandbox) = start_with_personas(1, respond_with_model_name);
    sandbox.query_rows(&format_simulate_call(
        "opener => 'target', target_opening => '/start', turns => 2",
    ));
    assert_eq!(query_transcript(&sandbox), "assistant: I am the bot. / user: I am the user.");
    assert_eq!(server.list_requests()[0].join_messages(), "/start");
}

#[test]
fn the_bot_replies_to_the_final_user_turn() {
    let sandbox = create_scripted_sandbox(&[
        "User: \"Hi\" [END]",
        "How can I help you?",
        "Cancel it. [end]\nAssistant: Done",
    ]);
    sandbox.query_rows(&format_simulate_call("turns => 10"));
    assert_eq!(
        query_transcript(&sandbox),
        "user: Hi / assistant: Noted. / user: Cancel it. / assistant: Noted."
    );
    assert_eq!(query_end_reasons(&sandbox), "user_done");
    assert_eq!(
        sandbox.query_value("SELECT meta ->> 'attempts' FROM utterances WHERE position = 3"),
        2
    );
}

#[test]
fn a_user_who_leaves_ends_the_dialogue() {
    for (lines, turns, reason) in
        [(&["[END]", "Hi"][..], 2, "user_done"), (&["Bye!"], 3, "goodbye")]
    {
        let sandbox = create_scripted_sandbox(lines);
        assert_eq!(sandbox.query_rows(&format_simulate_call("turns => 10"))[0]["turns"], turns);
        assert_eq!(query_end_reasons(&sandbox), reason);
    }
}

#[test]
fn personas_talk_in_pairs_and_two_farewells_end_it() {
    let (server, sandbox) = start_with_personas(4, |_| reply_with_text("Bye!"));
    sandbox.query_rows(
        "CALL simulate('run', personas => 'people', method => 'paper', model => 'test:m')",
    );
    assert_eq!(query_end_reasons(&sandbox), "goodbye goodbye");
    assert_eq!(
        sandbox.query_value("SELECT count(DISTINCT speaker) || ' ' || count(*) FROM utterances"),
        "4 4"
    );
    assert!(
        server.list_requests().iter().all(|request| request
            .join_messages()
            .matches("I am p")
            .count()
            == 1)
    );
}

#[test]
fn a_bot_that_never_answers_fails_the_run() {
    for status in [404, 500] {
        let (_, sandbox) = start_with_personas(2, move |r| {
            if is_bot(r) { reply_with_error(status, "not here") } else { reply_with_text("Hi") }
        });
        assert!(sandbox.expect_error(&format_simulate_call("turns => 4")).contains("not here"));
        assert_eq!(query_end_reasons(&sandbox), "pending pending");
        assert_eq!(sandbox.query_value("SELECT count(*) FROM utterances WHERE role != 'user'"), 0);
        assert_eq!(sandbox.query_value("SELECT status FROM runs"), "failed");
    }
}

#[test]
fn the_end_reason_identifies_the_failed_side() {
    let is_well = std::sync::Arc::new(Mutex::new(false));
    let switch = is_well.clone();
    let (_, sandbox) =
        start_with_personas(3, move |request| match (is_bot(request), request.join_messages()) {
            (true, text) if text == "crash" => reply_with_error(500, "oops"),
            (false, text) if text.contains("I am p1.") => reply_with_text("crash"),
            (false, text) if text.contains("I am p2.") && !*is_well.lock().unwrap() => {
                reply_with_error(500, "down")
            }
            _ => reply_with_text("Fine"),
        });
    assert!(sandbox.expect_error(&format_simulate_call("turns => 2")).contains("down"));
    assert_eq!(query_end_reasons(&sandbox), "simulator_error target_error turn_limit");
    *switch.lock().unwrap() = true;
    assert_eq!(sandbox.query_rows(&format_simulate_call("turns => 2"))[0]["target_errors"], 1);
    assert_eq!(query_end_reasons(&sandbox), "target_error turn_limit turn_limit");
}

/// A bot that counts each session's messages, and breaks on the second one of its first session.
fn configure_stateful_bot(sandbox: Sandbox) -> (Server, Sandbox) {
    let sessions = Mutex::new(HashMap::<String, usize>::new());
    let bot = Server::start_with_script(move |request| {
        let mut sessions = sessions.lock().unwrap();
        let count = *sessions.entry(request.path.clone()).and_modify(|n| *n += 1).or_insert(1);
        if (sessions.len(), count) == (1, 2) {
            Answer::Reset
        } else {
            reply_with_json(json!({"text": format!("No. {count}")}))
        }
    });
    let sandbox = sandbox
        .with_variable("COLLOQ_SHOP_URL", &format!("{}/{{{{session}}}}", bot.url))
        .with_variable("COLLOQ_SHOP_REQUEST", r#"{"text": "{{message}}"}"#)
        .with_variable("COLLOQ_SHOP_REPLY", "/text");
    (bot, sandbox)
}

#[test]
fn a_stateful_bot_restarts_in_a_new_session() {
    let (bot, sandbox) = configure_stateful_bot(create_scripted_sandbox(&["Hi"]));
    let run = format_simulate_call("turns => 4").replace("test:bot", "shop:bot");
    sandbox.query_rows(&run);
    assert_eq!(
        query_transcript(&sandbox),
        "user: Hi / assistant: No. 1 / user: Hi / assistant: No. 2"
    );
    assert_eq!(bot.list_requests().len(), 4);
    let abandoned = sandbox.query_value("SELECT meta ->> '$.abandoned[0].turns' FROM dialogues");
    assert_eq!(abandoned, r#"["Hi","No. 1","Hi"]"#);
    // A session that has begun may finish, although the budget is spent.
    sandbox.query_rows(&run.replace("turns", "replace => true, token_budget => 1, turns"));
    assert_eq!(
        query_transcript(&sandbox),
        "user: Hi / assistant: No. 1 / user: Hi / assistant: No. 2"
    );
    let error = sandbox
        .expect_error(&run.replace("turns", "replace => true, target_prompt => 'Be kind', turns"));
    assert!(error.contains("would never see its prompt"), "{error}");
}

#[test]
fn a_dry_run_counts_the_calls_and_a_budget_limits_them() {
    let (server, sandbox) = start_with_personas(10, respond_with_model_name);
    let rows = sandbox.query_rows(&format_simulate_call("turns => 3, dry_run => true"));
    assert_eq!(rows.iter().map(|row| row["calls"].as_u64().unwrap()).sum::<u64>(), 30);
    assert_eq!(
        (server.list_requests().len(), sandbox.query_value("SELECT count(*) FROM corpora")),
        (0, json!(0))
    );
    assert!(
        sandbox
            .expect_error(&format_simulate_call("turns => 3, concurrency => 1, token_budget => 60"))
            .contains("budget of 60")
    );
    // Each costs 15, and one more may have been under way.
    assert!((4..=5).contains(&server.list_requests().len()));
    sandbox.query_rows(&format_simulate_call("turns => 3"));
    assert_eq!(server.list_requests().len(), 30);
    assert_eq!(sandbox.query_value("SELECT sum(prompt_tokens + completion_tokens) FROM runs"), 450);
}

#[test]
fn a_reused_persona_gets_another_scenario() {
    let (_, sandbox) = start_with_personas(2, respond_with_model_name);
    sandbox.query_rows(&format_simulate_call(
        "turns => 1, dialogues => 4, scenario => (SELECT 'a' AS goal UNION SELECT 'b')",
    ));
    let pairs = "SELECT count(DISTINCT speaker || (d.meta ->> '$.scenario.goal')) FROM dialogues d JOIN utterances USING (dialogue)";
    assert_eq!(sandbox.query_value(pairs), 4);
    assert!(
        sandbox
            .expect_error(&format_simulate_call("scenario => 'refnd'"))
            .contains("no scenario 'refnd'")
    );
}

#[test]
fn customers_and_scenarios_are_derived_from_logs() {
    let server = Server::start_with_script(|request| match request.get_last_message() {
        log if log.starts_with("A chat log") => reply_with_text(log.replace('\n', " ")),
        _ => reply_with_text("Hello"),
    });
    let sandbox = server.create_sandbox();
    sandbox.write_file(
        "logs.csv",
        "dialogue,speaker,role,text\n1,s7,agent,Welcome to the shop\n1,c1,customer,hi my name is zora\n\
         1,s7,agent,What is wrong\n1,c1,customer,parcel 99887766 is late so mail zora@example.org\n",
    );
    sandbox.query_rows("CALL import_corpus('logs', 'logs.csv'); CALL draw_scenarios('late', 'logs', model => 'test:m')");
    let is_plausible = "SELECT goal GLOB '*parcel [0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9] is late*' AND goal NOT GLOB '*9988*' FROM scenarios";
    assert_eq!(sandbox.query_value(is_plausible), 1);
    sandbox.query_rows("CALL simulate('run', 'logs', 'grounded', 'test:user', target => 'test:bot', scenario => 'late', turns => 2)");
    let speakers =
        "SELECT group_concat(speaker, ' ' ORDER BY position) FROM utterances WHERE corpus = 'run'";
    assert_eq!(sandbox.query_value(speakers), "c1 assistant");
    // The run calls the customer `user`, and the log does not.
    let rows =
        sandbox.query_rows("CALL compare('logs', 'run', side => 'user', features => 'length')");
    assert_eq!((&rows[0]["human_mean"], &rows[0]["simulated_mean"]), (&json!(5.0), &json!(1.0)));
}
