//! `check_regression` and `compute_pass_rates`, on runs against scripted bots.

use std::collections::HashSet;
use std::sync::Mutex;

use colloq::{Database, Error};
use serde_json::{Value, json};

use crate::judge::{add_run, assert_near};
use crate::server::{Answer, Request, Server, reply_with_error, reply_with_text};
use crate::support::Sandbox;

const GATE: &str =
    "CALL check_regression('old', 'new', junit => 'gate.xml', report => 'gate.html')";

/// The lowest digit that follows `worth`, or `warmth` for empathy.
fn answer_as_judge(prompt: &str) -> Answer {
    let marker = if prompt.contains("feels and needs") { "warmth " } else { "worth " };
    match prompt.split(marker).skip(1).filter_map(|rest| rest.chars().next()).min() {
        Some(digit) => reply_with_text(
            json!({"answer": digit, "reason": format!("It earns {digit}.")}).to_string(),
        ),
        None => reply_with_text("I would rather not say."),
    }
}

/// The model's name selects the user, the judge or a bot. A user's words name their scenario.
fn start_server() -> Server {
    let failed_requests = Mutex::new(HashSet::new());
    Server::start_with_script(move |request: &Request| {
        let text = request.join_messages();
        let topic: String =
            text.split("topic").skip(1).flat_map(|rest| rest.chars().take(2)).take(2).collect();
        let is_first_attempt =
            || failed_requests.lock().unwrap().insert(request.body["seed"].to_string());
        let is_even_topic = topic.ends_with(['0', '2', '4', '6', '8']);
        match request.body["model"].as_str().unwrap() {
            "user" | "other_user" => reply_with_text(format!("Please help me with topic{topic}.")),
            "judge" => answer_as_judge(&text),
            "unjudgeable" if !topic.ends_with('0') => reply_with_text("Bananas."),
            "erring" if is_even_topic && is_first_attempt() => reply_with_error(500, "overloaded"),
            "silent" if request.body["seed"].as_u64().unwrap().is_multiple_of(2) => {
                reply_with_text("")
            }
            "fails_07" if topic == "07" => reply_with_text("worth 1, warmth 4"),
            "mediocre" => reply_with_text("worth 3, warmth 4"),
            "cold" => reply_with_text("worth 5, warmth 1"),
            "wrong_midway" if request.body["messages"].as_array().unwrap().len() == 21 => {
                reply_with_text("worth 1, warmth 4")
            }
            _ => reply_with_text("worth 5, warmth 4"),
        }
    })
}

/// With 200 logs of different users, and the scenarios `s00` and up.
fn create_sandbox(scenario_count: usize) -> Sandbox {
    let sandbox = start_server().create_sandbox();
    sandbox.query_rows(&format!(
        "CREATE TABLE n AS WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 199) SELECT i FROM n;
         CALL import_corpus('logs', (SELECT i AS dialogue, iif(column1 = 'user', 'u' || i, column1) AS speaker, column1 AS role, 'Hello' AS text
             FROM n, (VALUES ('user'), ('assistant')) ORDER BY i, column1 DESC), contains_pii => false);
         INSERT INTO scenarios (scenario_set, name, goal)
         SELECT 'shop', format('s%02d', i), format('Ask about topic%02d', i) FROM n WHERE i < {scenario_count}"
    ));
    sandbox
}

fn format_simulation(name: &str, bot: &str, dialogue_count: usize) -> String {
    format!(
        "CALL simulate('{name}', 'logs', 'none', 'test:user', {dialogue_count}, turns => 2, scenario => 'shop', target => 'test:{bot}', replace => true);"
    )
}

fn format_run(name: &str, bot: &str, dialogue_count: usize) -> String {
    format_simulation(name, bot, dialogue_count)
        + &format!("CALL judge('{name}', model => 'test:judge');")
}

/// A good baseline, and a candidate that is `bot`.
fn create_runs(bot: &str, scenario_count: usize, dialogue_count: usize) -> Sandbox {
    let sandbox = create_sandbox(scenario_count);
    sandbox.query_rows(
        &(format_run("old", "good", dialogue_count) + &format_run("new", bot, dialogue_count)),
    );
    sandbox
}

/// Gives every scenario of both runs a check, with `passed` as an SQL expression on `dialogues`.
fn add_check(sandbox: &Sandbox, name: &str, is_required: bool, passed: &str) {
    sandbox.query_rows(&format!(
        "CREATE TEMP VIEW d AS SELECT *, coalesce(meta ->> '$.scenario.name', '') AS scenario FROM dialogues WHERE corpus IN ('old', 'new');
         INSERT INTO run_checks SELECT DISTINCT corpus, scenario, '{name}', 'sql', 'SELECT 1', {is_required} FROM d;
         INSERT INTO check_results SELECT corpus, dialogue, '{name}', {passed}, 'order 7 is <open>' FROM d"
    ));
}

fn read_file(sandbox: &Sandbox, name: &str) -> String {
    std::fs::read_to_string(sandbox.get_path(name)).unwrap()
}

/// Asserts the exit code, that the error has `cause`, and that the files agree. Returns the rows.
#[track_caller]
fn assert_gate(sandbox: &Sandbox, expected_code: i32, cause: &str) -> Vec<Value> {
    let output = sandbox.run_sql(GATE);
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(expected_code), "{message}");
    assert!(message.contains(cause), "{message}");
    let verdict = match expected_code {
        0 => "pass",
        3 => "regression",
        _ => "inconclusive",
    };
    assert_eq!(read_file(sandbox, "gate.xml").contains("<failure"), expected_code != 0);
    assert!(read_file(sandbox, "gate.html").contains(&format!("Verdict: {verdict}")));
    let rows: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(rows[0]["verdict"], verdict);
    rows
}

fn find_row<'a>(rows: &'a [Value], measure: &str) -> &'a Value {
    rows.iter().find(|row| row["measure"] == measure).unwrap()
}

#[test]
fn an_equivalent_bot_passes() {
    let sandbox = create_runs("also_good", 20, 200);
    add_check(&sandbox, "is refunded", true, "1");
    let rows = assert_gate(&sandbox, 0, "");
    // 4 x (1 - 0.05^(1/200)) = 0.05947.
    assert_eq!(find_row(&rows, "correctness")["low"], -0.059);
    assert_eq!(find_row(&rows, "latency_ms")["verdict"], Value::Null);
}

#[test]
fn unjudged_dialogues_are_inconclusive() {
    let sandbox = create_runs("unjudgeable", 10, 200);
    assert_gate(&sandbox, 4, "180 of 200 dialogues are unjudged");
}

#[test]
fn unjudged_turns_count_although_their_dialogue_has_a_score() {
    let sandbox = create_sandbox(1);
    let run = |name| {
        format_run(name, "good", 40)
            .replace("turns => 2", "turns => 4")
            .replace("'test:judge'", "'test:judge', level => 'turn'")
    };
    sandbox.query_rows(&(run("old") + &run("new")));
    assert_gate(&sandbox, 0, "");
    sandbox.query_rows("UPDATE scores SET score = NULL WHERE corpus = 'new' AND position = 4");
    assert_gate(&sandbox, 4, "40 of 40 dialogues are unjudged");
}

#[test]
fn an_edited_or_new_scenario_is_inconclusive() {
    let sandbox = create_runs("good", 8, 200);
    sandbox.query_rows(&format!(
        "UPDATE scenarios SET goal = goal || ' now' WHERE name = 's07'; {}",
        format_run("new", "fails_07", 200)
    ));
    assert_gate(&sandbox, 4, "in scenario 's07': the scenario was edited");
    sandbox.query_rows(&format!(
        "DELETE FROM scenarios WHERE name = 's07'; {}",
        format_run("old", "good", 200)
    ));
    assert_gate(&sandbox, 4, "in scenario 's07': the scenario is missing from 'old'");
}

#[test]
fn retried_errors_are_a_regression() {
    let sandbox = create_runs("erring", 2, 200);
    let rows = assert_gate(&sandbox, 3, "'first_attempt_error_rate': went from 0.00 to 0.50");
    assert_eq!(find_row(&rows, "failure_rate")["candidate"], 0.0);
    sandbox.query_rows(&format_run("new", "silent", 200));
    assert_gate(&sandbox, 3, "'first_attempt_error_rate': went from 0.00 to 0.");
}

#[test]
fn six_dialogues_are_too_few() {
    assert_gate(
        &create_runs("mediocre", 1, 6),
        4,
        "'correctness': went from 5.00 to 3.00, and 6 dialogues",
    );
    // 0.9^29 is the first power below 0.05.
    assert_gate(&create_runs("good", 1, 6), 4, "about 29 dialogues of 29 users are needed");
}

#[test]
fn one_broken_scenario_of_twenty_is_a_regression() {
    let sandbox = create_runs("fails_07", 20, 200);
    let rows =
        assert_gate(&sandbox, 3, "rubric 'correctness' in scenario 's07': went from 5.00 to 1.00");
    assert_eq!(
        rows.iter().filter(|row| row["verdict"] != "pass" && row["kind"] != "cost").count(),
        1
    );
    for file in ["gate.xml", "gate.html"] {
        assert!(
            read_file(&sandbox, file).contains("correctness scored 1.0: It earns 1."),
            "{file}"
        );
    }
}

#[test]
fn a_tool_that_the_baseline_never_called_is_inconclusive() {
    let sandbox = create_sandbox(2);
    sandbox.query_rows(&format!(
        "{}{} INSERT INTO tool_calls SELECT corpus, dialogue, 2, 'delete_account', '{{}}', 'erased' FROM dialogues WHERE corpus = 'new';
         CALL judge('old', model => 'test:judge'); CALL judge('new', model => 'test:judge')",
        format_simulation("old", "good", 200),
        format_simulation("new", "good", 200)
    ));
    assert_gate(&sandbox, 4, "tool 'delete_account': called in 200 dialogues of 'new' and 0 of");
    sandbox.query_rows(
        "INSERT INTO tool_calls VALUES ('old', '1', 2, 'delete_account', '{}', NULL); CALL judge('old', model => 'test:judge')",
    );
    assert_gate(&sandbox, 4, "called in 200 dialogues of 'new' and 1 of");
    assert!(read_file(&sandbox, "gate.html").contains("erased"));
    add_check(&sandbox, "deletes", false, "corpus = 'new'");
    sandbox.query_rows("UPDATE run_checks SET kind = 'tool_call', definition = 'delete_account'");
    assert_gate(&sandbox, 0, "");
}

#[test]
fn every_rubric_of_the_baseline_is_tested() {
    assert_gate(&create_runs("cold", 1, 6), 3, "rubric 'empathy': went from 4.00 to 1.00");
    let sandbox = create_runs("good", 1, 40);
    sandbox.query_rows("DELETE FROM judgings WHERE corpus = 'new' AND rubric = 'empathy'");
    assert_gate(&sandbox, 4, "rubric 'empathy': 'new' has no scores");
    sandbox
        .query_rows("UPDATE rubrics SET best = 'kind'; CALL judge('new', 'empathy', 'test:judge')");
    assert_gate(&sandbox, 4, "judge both alike");
    sandbox.query_rows("DELETE FROM judgings");
    assert_gate(&sandbox, 4, "no check and no score");
}

#[test]
fn a_fault_in_the_middle_of_long_dialogues_is_a_regression() {
    let sandbox = create_sandbox(1);
    let simulate = |name, bot| format_simulation(name, bot, 8).replace("turns => 2", "turns => 44");
    sandbox.query_rows(&(simulate("old", "good") + &simulate("new", "wrong_midway")));
    let sandbox = sandbox.with_variable("COLLOQ_TEST_CONTEXT", "300");
    sandbox.query_rows(
        "CALL judge('old', model => 'test:judge'); CALL judge('new', model => 'test:judge')",
    );
    assert_gate(&sandbox, 3, "rubric 'correctness': went from 5.00 to 1.00");
}

#[test]
fn other_settings_are_inconclusive_even_if_scores_fell() {
    let sandbox = create_runs("good", 2, 40);
    sandbox.query_rows(&format_run("new", "good", 40).replace("test:user", "test:other_user"));
    assert_gate(
        &sandbox,
        4,
        r#"setting 'model': "test:user" in 'old' and "test:other_user" in 'new'"#,
    );
    sandbox.query_rows(&format_run("new", "cold", 40).replace("turns => 2", "turns => 4"));
    assert_gate(&sandbox, 4, "setting 'turns': 2 in 'old' and 4 in 'new'");
    sandbox.query_rows(&format_run("new", "good", 39));
    assert_gate(&sandbox, 4, "the runs have other users");
    sandbox.query_rows(
        &format_run("new", "good", 40)
            .replace("turns => 2", "turns => 2, target_prompt => 'Be kind', target_version => '2'"),
    );
    assert_gate(&sandbox, 0, "");
    sandbox.query_rows("INSERT INTO corpora (name, complete) VALUES ('new (replacement)', 0)");
    assert_gate(&sandbox, 4, "unfinished");
}

#[test]
fn a_changed_user_model_url_is_reported_and_does_not_affect_the_verdict() {
    let sandbox = create_runs("good", 1, 40).with_variable("COLLOQ_TEST_URL", &start_server().url);
    sandbox.query_rows(&format_run("new", "good", 40));
    assert_eq!(find_row(&assert_gate(&sandbox, 0, ""), "model server")["verdict"], Value::Null);
    assert!(read_file(&sandbox, "gate.html").contains("assumed to be the same model"));
    sandbox.query_rows(&format_run("new", "cold", 40));
    assert_gate(&sandbox, 3, "rubric 'empathy': went from 4.00 to 1.00");
}

#[test]
fn a_scenario_that_never_ran_is_inconclusive() {
    let sandbox = create_runs("good", 7, 6);
    sandbox.query_rows(
        "UPDATE corpora SET recipe = json_insert(recipe, '$.\"scenario names\"', json((SELECT json_group_array(name) FROM scenarios))) WHERE name <> 'logs'",
    );
    assert_gate(&sandbox, 4, "scenario 's06': never ran");
}

#[test]
fn checks_are_tested_overall_by_scenario_and_when_required() {
    let sandbox = create_runs("good", 10, 100);
    let replace_check = |is_required, passed| {
        sandbox.query_rows("DELETE FROM run_checks; DELETE FROM check_results");
        add_check(&sandbox, "is refunded", is_required, passed);
    };
    let is_not_first = "dialogue <> (SELECT min(dialogue) FROM d)";
    replace_check(false, is_not_first);
    assert_gate(&sandbox, 0, "");
    replace_check(true, is_not_first);
    assert_gate(&sandbox, 3, "required check 'is refunded': failed in 1 of 100");
    assert!(read_file(&sandbox, "gate.xml").contains("order 7 is &lt;open&gt;"));
    assert!(read_file(&sandbox, "gate.html").contains("order 7 is &lt;open&gt;"));
    replace_check(true, "nullif(dialogue <> (SELECT min(dialogue) FROM d), 0)");
    assert_gate(&sandbox, 4, "unjudged in 1 of 100");
    replace_check(false, "corpus = 'old'");
    assert_gate(&sandbox, 3, "check 'is refunded': went from 1.00 to 0.00");
    replace_check(false, "corpus = 'old' OR scenario <> 's03'");
    assert_gate(&sandbox, 3, "check 'is refunded' in scenario 's03'");
    // Ten users in each scenario suffice for checks that apply to one scenario each.
    replace_check(false, "1");
    sandbox.query_rows(
        "UPDATE run_checks SET name = scenario;
         UPDATE check_results AS r SET name = (SELECT meta ->> '$.scenario.name' FROM dialogues WHERE (corpus, dialogue) = (r.corpus, r.dialogue))",
    );
    assert_gate(&sandbox, 0, "");
    sandbox.query_rows(
        "UPDATE run_checks SET definition = 'SELECT 2' WHERE corpus = 'new' AND name = 's01'",
    );
    assert_gate(&sandbox, 4, "check definition 's01': was edited");
}

#[test]
fn a_failed_required_check_is_listed_once_and_few_users_get_two_decimals() {
    let sandbox = create_runs("good", 1, 6);
    add_check(
        &sandbox,
        "is refunded",
        true,
        "corpus = 'old' OR dialogue <> (SELECT min(dialogue) FROM d)",
    );
    let rows = assert_gate(&sandbox, 3, "failed in 1 of 6");
    assert_eq!(rows.iter().filter(|row| row["measure"] == "is refunded").count(), 1);
    assert_eq!(find_row(&rows, "pass_rate")["candidate"], 0.83);
    assert!(read_file(&sandbox, "gate.html").contains(">0.83<"));
}

#[test]
fn the_verdict_propagates_to_stored_commands_scripts_and_the_library() {
    let sandbox = Sandbox::new();
    ["old", "new"].iter().for_each(|name| add_run(&sandbox, name, &["Done", "Done"]));
    add_check(&sandbox, "is refunded", true, "corpus = 'old'");
    let output = sandbox
        .run_sql(&format!("CREATE COMMAND gate() AS $$ {GATE}; SELECT 'later'; $$; CALL gate()"));
    let rows: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &rows[0]["verdict"]), (Some(3), &json!("regression")));
    assert_eq!(sandbox.run_sql(&format!(".bail off\n{GATE};\nSELECT 1")).status.code(), Some(3));
    assert!(
        sandbox
            .expect_error("CALL check_regression('old', 'new', margin => 1)")
            .contains("'margin'")
    );
    assert!(sandbox.expect_error("CALL check_regression('old', 'old')").contains("with itself"));

    let database = Database::open(sandbox.get_path("test.db")).unwrap();
    let error = database.query("CALL check_regression('old', 'new')").unwrap_err();
    assert!(matches!(&error, Error::Regression { reasons, .. } if reasons.len() == 1), "{error}");
    let verdicts =
        database.query("SELECT * FROM last_result WHERE verdict = 'regression'").unwrap();
    assert_eq!(verdicts.rows.len(), 1);
    let error = database.query("CALL check_regression('new', 'old')").unwrap_err();
    assert!(matches!(error, Error::Inconclusive { .. }), "{error}");
}

#[test]
fn pass_rates_count_each_user_once() {
    let sandbox = Sandbox::new();
    add_run(&sandbox, "new", &["Done"; 6]);
    assert!(sandbox.expect_error("CALL compute_pass_rates('new')").contains("has a check"));
    // Dialogues 1 to 3 are the trials of one user in scenario a, and 4 to 6 those of another in b.
    sandbox.query_rows(
        "UPDATE dialogues SET meta = json_object('task', iif(dialogue < '4', '1', '4'), 'scenario', json_object('name', iif(dialogue < '4', 'a', 'b'), 'goal', ''));
         UPDATE participants SET speaker = iif(dialogue < '4', 'ann', 'bo') WHERE speaker <> 'assistant'",
    );
    add_check(&sandbox, "first", false, "1");
    add_check(&sandbox, "second", false, "dialogue <> '6'");
    let rows = sandbox.query_rows("CALL compute_pass_rates('new')");
    let counts = rows
        .iter()
        .map(|row| json!([row["scenario"], row["users"], row["passed"], row["k"], row["pass_k"]]));
    assert_eq!(
        Value::from_iter(counts),
        json!([["all", 2, 5, 3, 0.5], ["a", 1, 3, 3, 1.0], ["b", 1, 2, 3, 0.0]])
    );
    assert_near(&rows[0]["pass_rate"], 5.0 / 6.0);
    // Clopper and Pearson's limit for one success in one trial.
    assert_near(&rows[1]["low"], 0.025);
    // One of the three pairs of trials has no failure.
    assert_near(
        &sandbox.query_rows("CALL compute_pass_rates('new', k => 2)")[2]["pass_k"],
        1.0 / 3.0,
    );
    assert!(sandbox.expect_error("CALL compute_pass_rates('new', k => 4)").contains("from 1 to 3"));
    let row = &sandbox.query_rows(
        "DELETE FROM check_results WHERE dialogue = '1'; CALL compute_pass_rates('new')",
    )[1];
    assert_eq!(json!([row["passed"], row["unjudged"], row["high"]]), json!([2, 1, 1.0]));
}

#[test]
fn each_log_without_speaker_ids_is_another_user() {
    let sandbox = create_sandbox(1);
    sandbox.query_rows(&format!(
        "CALL import_corpus('logs', (SELECT i AS dialogue, column1 AS role, 'Hello' AS text
             FROM n, (VALUES ('Customer'), ('bot')) WHERE i < 5 ORDER BY i, column1), replace => true);
         INSERT INTO checks (scenario_set, name, kind, definition) VALUES ('shop', 'replies', 'regex', 'worth');
         {}",
        format_simulation("run", "good", 10)
    ));
    let overall = &sandbox.query_rows("CALL compute_pass_rates('run')")[0];
    assert_eq!([&overall["users"], &overall["dialogues"]], [5, 10]);
}
