//! Runs that meet a failing server, `kill -9`, Ctrl-C and other processes, and lose nothing.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

use crate::chat_api::assert_no_key_on_disk;
use crate::server::{Answer, Request, Server, reply_with_error, reply_with_text};
use crate::support::{Sandbox, TINY_MODEL};
use crate::target::{add_personas, format_simulate_call, is_bot};

fn compute_hash(text: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    hasher.finish()
}

/// Depends on every part of the request.
fn respond_deterministically(request: &Request) -> Answer {
    reply_with_text(format!("Turn {:x}.", compute_hash(request.body.to_string())))
}

fn query_corpus(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.query_rows(
        "SELECT dialogue, end_reason, position, speaker, text FROM dialogues LEFT JOIN utterances USING (corpus, dialogue)
         WHERE corpus = 'run' ORDER BY dialogue, position",
    )
}

fn spawn_colloq(sandbox: &Sandbox, sql: &str) -> Child {
    let mut command = sandbox.build_command();
    command.args(["test.db", sql]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

/// Returns whether `child` is still running.
fn wait_until(child: &mut Child, is_time: impl Fn() -> bool) -> bool {
    while child.try_wait().unwrap().is_none() {
        if is_time() {
            return true;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    false
}

/// Starts `sql`, and kills it once the server has had `requests` more, and `delay` has passed.
pub fn kill_after_requests(
    server: &Server,
    sandbox: &Sandbox,
    sql: &str,
    requests: usize,
    delay: Duration,
) {
    let (expected_count, mut child) =
        (server.count_requests() + requests, spawn_colloq(sandbox, sql));
    assert!(
        wait_until(&mut child, || server.count_requests() >= expected_count),
        "it ended by itself: {sql}"
    );
    std::thread::sleep(delay);
    child.kill().unwrap();
    child.wait().unwrap();
}

/// Delays each response, so that a run cannot finish before the test kills it.
fn start_delayed_server(script: fn(&Request) -> Answer) -> Server {
    Server::start_with_script(move |request| {
        std::thread::sleep(Duration::from_millis(5));
        script(request)
    })
}

#[test]
fn thirty_percent_of_requests_fail_and_no_turn_is_lost_doubled_or_empty() {
    // The answer depends on the conversation alone, since an empty reply changes the seed.
    let steady = |request: &Request| {
        reply_with_text(format!("Turn {:x}.", compute_hash(request.join_messages())))
    };
    let tries = Mutex::new(std::collections::HashMap::<String, usize>::new());
    let faulty = Server::start_with_script(move |request| {
        let try_number = *tries
            .lock()
            .unwrap()
            .entry(request.join_messages())
            .and_modify(|n| *n += 1)
            .or_default();
        match compute_hash((request.join_messages(), try_number)) % 20 {
            0 => reply_with_error(429, request.get_header("authorization")),
            1 => reply_with_error(500, request.get_header("authorization")),
            2 => Answer::Reset,
            3 => Answer::Hang,
            4 => reply_with_text(""),
            5 => Answer::Http(200, "", "{\"choices\": [{\"mess".into()),
            _ => steady(request),
        }
    });
    let [reference, with_faults] = [&Server::start_with_script(steady), &faulty].map(|server| {
        let sandbox = server.create_sandbox().with_variable("COLLOQ_TEST_TIMEOUT", "2");
        add_personas(&sandbox, 200);
        sandbox
            .query_rows(&format_simulate_call("dialogues => 200, turns => 6, concurrency => 50"));
        sandbox
    });
    assert_eq!(query_corpus(&reference).len(), 1200);
    assert!(query_corpus(&with_faults) == query_corpus(&reference));
    // 1200 / 0.7 is 1714.
    assert!(faulty.count_requests() > 1600, "{}", faulty.count_requests());
    assert_eq!(
        with_faults.query_value("SELECT sum(meta ->> 'attempts') FROM utterances"),
        faulty.count_requests()
    );
    assert_no_key_on_disk(&with_faults);
}

#[test]
fn fifty_kills_preserve_the_output_and_repeat_only_in_flight_requests() {
    let sql = format_simulate_call("dialogues => 150, turns => 8, concurrency => 2");
    let (reference, server) = (
        Server::start_with_script(respond_deterministically),
        start_delayed_server(respond_deterministically),
    );
    let (uninterrupted, killed) = (reference.create_sandbox(), server.create_sandbox());
    add_personas(&uninterrupted, 150);
    add_personas(&killed, 150);
    uninterrupted.query_rows(&sql);
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let saved = || killed.query_value("SELECT count(*) FROM utterances").as_u64().unwrap() as usize;
    for kill in 1..=50 {
        // With no request, the kill falls while the program starts or plans.
        let requests = rng.random_range(0..16_usize).saturating_sub(3);
        kill_after_requests(
            &server,
            &killed,
            &sql,
            requests,
            Duration::from_micros(rng.random_range(0..15_000)),
        );
        // Two requests to each of the two models can be in flight.
        assert!(server.count_requests() <= saved() + 4 * kill);
    }
    let (before, left) = (server.count_requests(), 1200 - saved());
    killed.query_rows(&sql);
    assert_eq!(server.count_requests() - before, left);
    assert!(query_corpus(&killed) == query_corpus(&uninterrupted));
    assert_eq!(killed.query_value("PRAGMA integrity_check"), "ok");
}

#[test]
fn a_killed_run_selects_the_same_candidates() {
    let sql = "CALL simulate('run', 'logs', model => 'test:user', target => 'test:bot', dialogues => 20, turns => 4, candidates => 4)";
    let servers = [
        Server::start_with_script(respond_deterministically),
        start_delayed_server(respond_deterministically),
    ];
    let [uninterrupted, killed] = servers.each_ref().map(Server::create_sandbox);
    uninterrupted.query_rows(&format!("CALL import_sample('logs', sample => 'support'); {sql}"));
    killed.query_rows("CALL import_sample('logs', sample => 'support')");
    for _ in 0..3 {
        kill_after_requests(
            &servers[1],
            &killed,
            sql,
            servers[0].count_requests() / 5,
            Duration::ZERO,
        );
    }
    killed.query_rows(sql);
    assert_eq!(query_corpus(&killed), query_corpus(&uninterrupted));
}

#[test]
fn a_killed_judge_call_resumes() {
    assert_resumes(
        |request| reply_with_text((compute_hash(request.join_messages()) % 5 + 1).to_string()),
        "CALL import_sample('sample')",
        "CALL judge('sample', 'empathy, fluency, bias', 'test:m', concurrency => 1)",
        "SELECT * FROM scores",
    );
}

#[test]
fn other_clients_can_read_during_a_run_and_ctrl_c_stops_it() {
    let server = Server::start_with_script(|request| {
        if is_bot(request) { Answer::Hang } else { reply_with_text("Hello") }
    });
    let (sandbox, sql) = (server.create_sandbox(), format_simulate_call("turns => 2"));
    add_personas(&sandbox, 1);
    let mut child = spawn_colloq(&sandbox, &sql);
    assert!(wait_until(&mut child, || server.count_requests() == 2));
    assert_eq!(sandbox.query_value("SELECT text FROM utterances"), "Hello");
    sandbox.query_rows("CREATE TABLE notes (text)");
    assert!(sandbox.expect_error(&sql).contains("another process is making the corpus 'run'"));
    Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    assert!(!child.wait().unwrap().success());
    assert_eq!(sandbox.query_value("SELECT status FROM runs ORDER BY run"), "interrupted");
}

#[test]
#[ignore = "needs a real model"]
fn a_killed_local_run_keeps_its_turns_and_resumes() {
    let sandbox = Sandbox::new();
    add_personas(&sandbox, 4);
    let sql = format!(
        "CALL simulate('run', personas => 'people', model => '{TINY_MODEL}', candidates => 1, turns => 6, max_tokens => 12)"
    );
    let mut child = spawn_colloq(&sandbox, &sql);
    let turns = || sandbox.query_rows("SELECT dialogue, position, text FROM utterances");
    assert!(wait_until(&mut child, || !turns().is_empty()));
    child.kill().unwrap();
    child.wait().unwrap();
    let kept = turns();
    assert!(kept.len() < 12);
    sandbox.query_rows(&sql);
    let all = turns();
    assert!(kept.iter().all(|turn| all.contains(turn)));
    assert_eq!(sandbox.query_value("SELECT count(end_reason) FROM dialogues"), 2);
    let requests = sandbox.query_value("SELECT requests FROM runs ORDER BY run DESC");
    let attempts =
        sandbox.query_value("SELECT sum(meta ->> 'attempts') FROM utterances").as_u64().unwrap();
    assert!(
        (all.len() - kept.len()..=attempts as usize - kept.len())
            .contains(&(requests.as_u64().unwrap() as usize))
    );
}

/// Kills `sql` three times, and checks that `result` is then what an undisturbed call gives.
fn assert_resumes(script: fn(&Request) -> Answer, setup: &str, sql: &str, result: &str) {
    let (reference, server) = (Server::start_with_script(script), start_delayed_server(script));
    let (uninterrupted, killed) = (reference.create_sandbox(), server.create_sandbox());
    uninterrupted.query_rows(&format!("{setup}; {sql}"));
    killed.query_rows(setup);
    for _ in 0..3 {
        kill_after_requests(&server, &killed, sql, reference.count_requests() / 6, Duration::ZERO);
    }
    killed.query_rows(sql);
    assert!(!killed.query_rows(result).is_empty());
    assert_eq!(killed.query_rows(result), uninterrupted.query_rows(result));
    assert!(
        server.count_requests() <= reference.count_requests() + 3,
        "{} against {}",
        server.count_requests(),
        reference.count_requests()
    );
}

#[test]
fn a_killed_debias_call_resumes() {
    assert_resumes(
        |request| reply_with_text(if compute_hash(request.join_messages()).is_multiple_of(3) { "Yes" } else { "No" }),
        "CALL import_personas('all', (WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 60)
                                      SELECT format('I have %d cats.', i) AS hobbies FROM n))",
        "CALL debias('clean', 'all', 'test:m', concurrency => 1)",
        "SELECT persona, text, verdict FROM bias_verdicts ORDER BY 1",
    );
}

#[test]
fn a_killed_prompt_search_resumes() {
    assert_resumes(
        |request| reply_with_text("so ".repeat(1 + compute_hash(request.body.to_string()) as usize % 9)),
        "CALL import_sample('sample')",
        "CALL optimize_prompt('best', source => 'sample', model => 'test:m', dialogues => 2, turns => 4,
                              budget => 3, features => 'length', concurrency => 1)",
        "SELECT trial, slots, score, kept FROM prompt_trials",
    );
}
