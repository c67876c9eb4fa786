//! A bot's tool calls, run on a private copy of the tool database.

use std::time::Duration;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::server::{Answer, Request, Server, reply_with_json, reply_with_text};
use crate::support::Sandbox;
use crate::survival::kill_after_requests;
use crate::target::{add_personas, format_simulate_call, is_bot};

pub const TOOL_ARGUMENTS: &str = "tools => 'shop', tool_database => 'shop.db'";

/// Three orders, and the tools `cancel` and `find`.
pub fn add_shop(sandbox: &Sandbox) {
    let schema = "PRAGMA journal_mode = WAL;
        CREATE TABLE orders (id INTEGER PRIMARY KEY, status TEXT, cancel_count INTEGER DEFAULT 0);
        CREATE TABLE notes (text TEXT);
        INSERT INTO orders (id, status) VALUES (7, 'open'), (8, 'open'), (9, 'shipped')";
    rusqlite::Connection::open(sandbox.get_path("shop.db")).unwrap().execute_batch(schema).unwrap();
    let cancel = "UPDATE orders SET status = 'cancelled', cancel_count = cancel_count + 1 WHERE id = :id RETURNING cancel_count";
    add_tool(sandbox, "cancel", cancel);
    add_tool(sandbox, "find", "SELECT id FROM orders WHERE status = :status");
}

pub fn add_tool(sandbox: &Sandbox, name: &str, sql: &str) {
    let properties = json!({"id": {"type": "integer"}, "status": {"type": "string"}});
    let insert =
        "INSERT OR REPLACE INTO tools (tool_set, name, parameters, sql) VALUES ('shop', ?, ?, ?)";
    sandbox
        .open_connection()
        .execute(insert, (name, json!({"properties": properties}), sql))
        .unwrap();
}

pub fn add_check(sandbox: &Sandbox, name: &str, kind: &str, definition: &str) {
    let insert = "INSERT OR REPLACE INTO checks (name, kind, definition) VALUES (?, ?, ?)";
    sandbox.open_connection().execute(insert, [name, kind, definition]).unwrap();
}

pub fn request_calls(calls: &[(&str, &str)]) -> Answer {
    let calls = calls.iter().enumerate().map(|(index, (name, arguments))| {
        json!({"id": format!("c{index}"), "type": "function", "function": {"name": name, "arguments": arguments}, "extra_content": "signature"})
    });
    let message = json!({"role": "assistant", "content": null, "reasoning_content": "Hm", "tool_calls": Vec::from_iter(calls)});
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 20});
    reply_with_json(
        json!({"choices": [{"message": message, "finish_reason": "tool_calls"}], "usage": usage}),
    )
}

pub fn has_tool_result(request: &Request) -> bool {
    request.body["messages"].as_array().unwrap().last().unwrap()["role"] == "tool"
}

/// A bot that makes `calls` in each turn, and then says "Done."
pub fn start_agent(
    person_count: usize,
    calls: &'static [(&'static str, &'static str)],
) -> (Server, Sandbox) {
    let server = Server::start_with_script(move |request| {
        match (is_bot(request), has_tool_result(request)) {
            (false, _) => reply_with_text("Cancel it."),
            (true, false) => request_calls(calls),
            (true, true) => reply_with_text("Done."),
        }
    });
    let sandbox = server.create_sandbox();
    add_personas(&sandbox, person_count);
    add_shop(&sandbox);
    (server, sandbox)
}

pub fn list_values(sandbox: &Sandbox, sql: &str) -> Vec<Value> {
    let get_first = |row: &Value| row.as_object().unwrap().values().next().unwrap().clone();
    sandbox.query_rows(sql).iter().map(get_first).collect()
}

fn list_results(sandbox: &Sandbox) -> Vec<Value> {
    list_values(sandbox, "SELECT result FROM tool_calls ORDER BY dialogue, rowid")
}

#[test]
fn tool_state_is_per_dialogue_and_requests_include_earlier_calls() {
    let (server, sandbox) = start_agent(2, &[("cancel", r#"{"id": 7}"#)]);
    let file = std::fs::read(sandbox.get_path("shop.db")).unwrap();
    sandbox.query_rows(&format_simulate_call(&format!("turns => 4, {TOOL_ARGUMENTS}")));
    let [first, second] = [r#"[{"cancel_count":1}]"#, r#"[{"cancel_count":2}]"#];
    assert_eq!(list_results(&sandbox), [first, second, first, second]);
    assert!(std::fs::read(sandbox.get_path("shop.db")).unwrap() == file);
    assert_eq!(sandbox.query_value("SELECT count(*) FROM tool_states"), 0);

    let last = server.list_requests().into_iter().rfind(is_bot).unwrap().body;
    let messages = last["messages"].as_array().unwrap();
    let roles: Vec<_> = messages.iter().map(|message| message["role"].as_str().unwrap()).collect();
    assert_eq!(roles.join(" "), "user assistant tool assistant user assistant tool");
    assert_eq!(messages[1]["reasoning_content"], "Hm");
    assert_eq!(messages[1]["tool_calls"][0]["extra_content"], "signature");
    assert_eq!(messages[2], json!({"role": "tool", "tool_call_id": "c0", "content": first}));
    assert_eq!(last["tools"][0]["function"]["name"], "cancel");
    assert!(server.list_requests().iter().all(|r| is_bot(r) == r.body["tools"].is_array()));

    let turns = "SELECT DISTINCT format('%s %d %d %d', text, meta ->> 'attempts', meta ->> 'prompt_tokens', meta ->> 'completion_tokens')
                 FROM utterances WHERE role = 'assistant'";
    assert_eq!(list_values(&sandbox, turns), ["Done. 1 110 25"]);
    let output_text = String::from_utf8(sandbox.run_sql(".show run 1").stdout).unwrap();
    assert!(output_text.contains(r#"cancel({"id": 7}) -> [{"cancel_count":1}]"#), "{output_text}");
}

#[test]
fn a_failed_tool_call_returns_its_error_and_is_rolled_back() {
    let (_, sandbox) = start_agent(
        1,
        &[
            ("cancle", "{}"),
            ("cancel", "{id: 7"),
            ("cancel", r#"{"id": "7"}"#),
            ("partial", "{}"),
            ("spin", "{}"),
            ("grow", "{}"),
            ("dump", "{}"),
            ("sort", "{}"),
            ("find", r#"{"status": "' OR 1 --"}"#),
            ("find", r#"{"status": "open"}"#),
            ("note", "{}"),
        ],
    );
    let infinite_query = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)";
    add_tool(&sandbox, "partial", "DELETE FROM orders; SELECT json('{')");
    add_tool(&sandbox, "spin", &format!("{infinite_query} SELECT count(*) FROM n"));
    add_tool(
        &sandbox,
        "grow",
        &format!(
            "DELETE FROM orders; {infinite_query} INSERT INTO notes SELECT zeroblob(100000) FROM n"
        ),
    );
    add_tool(&sandbox, "dump", &format!("{infinite_query} SELECT i FROM n"));
    add_tool(
        &sandbox,
        "sort",
        &format!("{infinite_query} SELECT zeroblob(500000) || i FROM n ORDER BY -i"),
    );
    add_tool(&sandbox, "note", "INSERT INTO notes VALUES ('a'), ('b')");
    sandbox.query_rows(&format_simulate_call(&format!("turns => 2, {TOOL_ARGUMENTS}")));
    let expected = [
        "no tool 'cancle'; did you mean 'cancel'?",
        "not valid JSON",
        "at /id: want integer, but got string",
        "malformed JSON",
        "steps",
        "growth of the tool database",
        "64 KiB",
        "MiB of memory",
        "[]",
        r#"[{"id":7},{"id":8}]"#,
        r#"{"changes":2}"#,
    ];
    let results = list_results(&sandbox);
    assert_eq!(results.len(), expected.len());
    for (result, expected) in results.iter().zip(expected) {
        assert!(result.as_str().unwrap().contains(expected), "{result}");
    }
}

#[test]
fn an_invalid_tool_is_an_error_before_any_request() {
    let (server, sandbox) = start_agent(1, &[]);
    let run = format_simulate_call(TOOL_ARGUMENTS);
    for (sql, expected) in [
        ("ATTACH 'other.db' AS other", "only SELECT, INSERT"),
        ("PRAGMA temp_store = FILE", "only SELECT, INSERT"),
        ("SELECT ';'; /* Back up. */ VACUUM INTO 'copy.db'", "are allowed, not VACUUM"),
        ("EXPLAIN SELECT 1", "are allowed, not EXPLAIN"),
        ("SELECT llm('test:any', 'Hi')", "no such function: llm"),
        ("SELECT * FROM utterances", "no such table"),
        ("SELECT :order", ":order, which is not among the properties"),
    ] {
        add_tool(&sandbox, "bad", sql);
        let error = sandbox.expect_error(&run);
        assert!(error.contains("tool 'bad'") && error.contains(expected), "{error}");
    }
    assert!(!sandbox.get_path("other.db").exists() && !sandbox.get_path("copy.db").exists());
    sandbox.write_file("schema.json", "{}");
    let schema = json!({"$ref": format!("file://{}", sandbox.get_path("schema.json").display())});
    sandbox.query_rows(&format!(
        "UPDATE tools SET sql = 'SELECT 1', parameters = '{schema}' WHERE name = 'bad'"
    ));
    assert!(sandbox.expect_error(&run).contains("not a valid JSON Schema"));
    sandbox.query_rows("DELETE FROM tools WHERE name = 'bad'");
    assert!(sandbox.expect_error(&run.replace("shop.db", "none.db")).contains("none.db"));
    assert!(sandbox.expect_error(&run.replace("'shop'", "'shp'")).contains("no tool set 'shp'"));
    assert!(
        sandbox.expect_error(&run.replace("test:bot", "local:any")).contains("cannot take tools")
    );
    assert_eq!(
        (server.count_requests(), sandbox.query_value("SELECT count(*) FROM corpora")),
        (0, json!(0))
    );
}

#[test]
fn the_calls_of_one_turn_are_bounded() {
    let server = Server::start_with_script(|r| {
        if is_bot(r) { request_calls(&[("find", "{}")]) } else { reply_with_text("Hi") }
    });
    let sandbox = server.create_sandbox();
    add_personas(&sandbox, 1);
    add_shop(&sandbox);
    assert_eq!(sandbox.query_rows(&format_simulate_call(TOOL_ARGUMENTS))[0]["target_errors"], 1);
    let error = sandbox.query_value("SELECT meta ->> 'error' FROM dialogues");
    assert_eq!(
        (error, server.count_requests()),
        (json!("the bot made more than 32 tool calls in one turn"), 34)
    );
}

#[test]
fn tools_checks_trials_and_the_rows_of_the_database_are_in_the_recipe() {
    let (_, sandbox) = start_agent(1, &[("find", "{}")]);
    let get_recipe = |arguments: &str| {
        sandbox.query_rows(&format_simulate_call(&format!(
            "turns => 2, replace => true, {arguments}"
        )));
        serde_json::from_str::<Value>(
            sandbox.query_value("SELECT recipe FROM corpora").as_str().unwrap(),
        )
        .unwrap()
    };
    let keys = ["tools", "tool database", "checks", "trials", "scenario names"];
    let plain = get_recipe("seed => 0");
    assert!(keys.iter().all(|key| plain.get(key).is_none()), "{plain}");
    add_check(&sandbox, "polite", "regex", "Done");
    let arguments = format!(
        "{TOOL_ARGUMENTS}, trials => 2, dialogues => 1, scenario => (SELECT 'a' AS goal UNION SELECT 'b')"
    );
    let first = get_recipe(&arguments);
    assert_eq!(first["scenario names"], json!(["a", "b"]));
    let trials =
        "SELECT format('%s %d %s', dialogue, meta ->> 'trial', meta ->> 'task') FROM dialogues";
    assert_eq!(list_values(&sandbox, trials), ["1 1 1", "1~2 2 1"]);
    assert_eq!(list_values(&sandbox, "SELECT scenario FROM run_checks"), ["a", "b"]);
    // Replacing renames the corpus, which is no edit.
    assert_eq!(list_values(&sandbox, "SELECT passed FROM check_results"), [1, 1]);

    let edit_shop = |sql| {
        rusqlite::Connection::open(sandbox.get_path("shop.db")).unwrap().execute_batch(sql).unwrap()
    };
    edit_shop("PRAGMA journal_mode = DELETE; PRAGMA page_size = 1024; VACUUM");
    assert_eq!(get_recipe(&arguments), first);
    edit_shop("UPDATE orders SET status = 'lost' WHERE id = 9");
    add_tool(&sandbox, "find", "SELECT 1");
    add_check(&sandbox, "polite", "regex", "Thanks");
    let second = get_recipe(&arguments);
    assert!(keys[..3].iter().all(|key| first[key] != second[key]));
}

#[test]
fn killing_a_run_at_random_moments_changes_no_check_result() {
    let server = Server::start_with_script(|request| {
        std::thread::sleep(Duration::from_millis(5));
        match (is_bot(request), has_tool_result(request)) {
            (false, _) => reply_with_text("Go on."),
            (true, false) => request_calls(&[("stamp", "{}"), ("cancel", r#"{"id": 7}"#)]),
            (true, true) => reply_with_text("Done."),
        }
    });
    let [steady, killed] = [(); 2].map(|()| {
        let sandbox = server.create_sandbox();
        add_personas(&sandbox, 12);
        add_shop(&sandbox);
        add_tool(&sandbox, "stamp", "INSERT INTO notes VALUES (abs(random()) || ' ' || strftime('%H:%M:%f')) RETURNING text");
        let same_stamps = "SELECT (SELECT group_concat(text) FROM notes) = group_concat(result ->> '$[0].text')
                           FROM transcript.tool_calls WHERE name = 'stamp'";
        add_check(&sandbox, "stamps", "sql", same_stamps);
        add_check(&sandbox, "count", "sql", "SELECT cancel_count = 4 FROM orders WHERE id = 7");
        add_check(&sandbox, "even", "sql", "SELECT CAST(text AS INTEGER) % 2 = 0 FROM notes WHERE rowid = 4");
        sandbox
    });
    let run = format_simulate_call(&format!("turns => 8, concurrency => 2, {TOOL_ARGUMENTS}"));
    steady.query_rows(&run);
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for _ in 0..8 {
        let delay = Duration::from_micros(rng.random_range(0..8000));
        kill_after_requests(&server, &killed, &run, rng.random_range(3..12), delay);
    }
    killed.query_rows(&run);
    let results = "SELECT dialogue, name, passed, reason FROM check_results ORDER BY 1, 2";
    assert_eq!(killed.query_rows(results), steady.query_rows(results));
    assert_eq!(
        killed.query_value("SELECT sum(passed) FROM check_results WHERE name <> 'even'"),
        24
    );
    assert_eq!(
        killed.query_value("SELECT count(DISTINCT passed) FROM check_results WHERE name = 'even'"),
        2
    );
    assert_eq!(
        killed.query_value("SELECT count(*) FROM dialogues WHERE meta ->> 'abandoned' NOT NULL"),
        0
    );
}

#[test]
fn an_export_writes_tool_calls_or_reports_their_omission() {
    let (_, sandbox) = start_agent(1, &[("cancel", r#"{"id": 7}"#)]);
    sandbox.query_rows(&format_simulate_call(&format!("turns => 4, {TOOL_ARGUMENTS}")));
    // The deleted turns leave a gap in the positions.
    sandbox.query_rows(
        "DELETE FROM utterances WHERE position < 3; DELETE FROM tool_calls WHERE position < 3;
         CALL export_corpus('run', 'run.jsonl')",
    );
    let line: Value =
        serde_json::from_slice(&std::fs::read(sandbox.get_path("run.jsonl")).unwrap()).unwrap();
    let function = json!({"name": "cancel", "arguments": r#"{"id": 7}"#});
    let expected = json!([
        {"role": "user", "content": "Cancel it."},
        {"role": "assistant", "content": null, "tool_calls": [{"id": "call00001", "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": "call00001", "content": r#"[{"cancel_count":2}]"#},
        {"role": "assistant", "content": "Done."},
    ]);
    assert_eq!(line["messages"], expected);
    assert_eq!(sandbox.query_rows("CALL import_corpus('again', 'run.jsonl')")[0]["turns"], 2);
    let notes =
        String::from_utf8(sandbox.run_sql("CALL export_corpus('run', 'kit')").stderr).unwrap();
    assert!(notes.contains("1 tool calls are left out"), "{notes}");
}
