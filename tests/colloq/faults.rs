//! Disks, files and networks that fail. Each gets a clear message, and nothing is lost.
#![cfg(unix)]

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rusqlite::Connection;

use crate::import::assert_contains;
use crate::server::{Server, reply_with_error, reply_with_text};
use crate::support::Sandbox;
use crate::target::{add_personas, format_simulate_call, is_bot};

const COUNT: &str = "SELECT count(*) FROM utterances";

fn create_sample_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.query_rows("CALL import_sample('s')");
    sandbox
}

fn list_files(sandbox: &Sandbox, directory: &str) -> Vec<String> {
    let entries = fs::read_dir(sandbox.get_path(directory)).unwrap();
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// Standard error. The program must exit with 1, and so not by a signal or a panic.
#[track_caller]
pub fn expect_failure(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(output.status.code(), Some(1), "{command:?}\n{message:.500}");
    message
}

/// Under a limit of the shell's `ulimit`, such as `-v 1000`.
pub fn build_ulimit_command(sandbox: &Sandbox, limit: &str, arguments: &[&str]) -> Command {
    let (colloq, mut shell) = (sandbox.build_command(), Command::new("bash"));
    shell.args(["-c", &format!(r#"ulimit {limit} && exec "$@""#), "-"]).arg(colloq.get_program());
    shell.envs(colloq.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.args(arguments).current_dir(sandbox.get_path(""));
    shell
}

#[test]
fn a_full_disk_keeps_the_database_and_the_old_export() {
    let sandbox = create_sample_sandbox();
    let full = |sql: &str| {
        expect_failure(&mut build_ulimit_command(&sandbox, "-f 1000", &["test.db", sql]))
    };
    let large = "SELECT dialogue, speaker, hex(randomblob(9000)) AS text FROM utterances";
    assert_contains(
        &full(&format!("CALL import_corpus('s', ({large}), replace => true)")),
        "the disk may be full",
    );
    for name in ["a.arrow", "a.csv", "a.json", "a.parquet"] {
        sandbox.write_file(name, "old");
        assert_contains(
            &full(&format!("COPY ({large}) TO '{name}'")),
            &format!("{name}: File too large"),
        );
        assert_eq!(fs::read(sandbox.get_path(name)).unwrap(), b"old");
    }
    let growing = format!("PRAGMA max_page_count = 1; CREATE TABLE t AS {large}");
    assert_contains(&sandbox.expect_error(&growing), "disk is full; make room");

    assert_eq!(
        sandbox.query_value("SELECT count(*) FROM utterances WHERE length(text) < 1000"),
        192
    );
    assert_eq!(sandbox.query_value("PRAGMA integrity_check"), "ok");
    assert_eq!(list_files(&sandbox, ""), ["a.arrow", "a.csv", "a.json", "a.parquet", "test.db"]);
}

#[test]
fn a_run_resumes_after_a_disk_full_error() {
    let server = Server::start_with_script(|_| reply_with_text("so ".repeat(3000)));
    let (sandbox, sql) =
        (server.create_sandbox(), format_simulate_call("turns => 4, dialogues => 30"));
    add_personas(&sandbox, 30);
    assert_contains(
        &expect_failure(&mut build_ulimit_command(&sandbox, "-f 500", &["test.db", &sql])),
        "the disk may be full",
    );
    let turns = || sandbox.query_rows("SELECT dialogue, position, meta FROM utterances");
    let saved = turns();
    sandbox.query_rows(&sql);
    let all = turns();
    assert!(!saved.is_empty() && saved.iter().all(|turn| all.contains(turn)));
    assert_eq!(all.len(), 120);
}

/// A sandbox whose `data/test.db` has these permissions, and a command that they bind.
fn create_read_only_sandbox(
    directory: u32,
    file: u32,
) -> (Sandbox, impl Fn(&Sandbox, &[&str]) -> Command) {
    const NOBODY: u32 = 65534;
    let sandbox = create_sample_sandbox();
    sandbox.write_file("data/test.db", fs::read(sandbox.get_path("test.db")).unwrap());
    // Another user may have no access to the build directory.
    let (built, copy) = (env!("CARGO_BIN_EXE_colloq"), sandbox.get_path("colloq"));
    if fs::hard_link(built, &copy).is_err() {
        assert!(Command::new("cp").arg(built).arg(copy).status().unwrap().success());
    }
    for (path, mode) in [("", 0o755), ("data/test.db", file), ("data", directory)] {
        fs::set_permissions(sandbox.get_path(path), Permissions::from_mode(mode)).unwrap();
    }
    (sandbox, |sandbox: &Sandbox, arguments: &[&str]| {
        let mut command = Command::new(sandbox.get_path("colloq"));
        command.current_dir(sandbox.get_path("")).args(["--csv", "--noheader"]).args(arguments);
        if sandbox.get_path("").metadata().unwrap().uid() == 0 {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    })
}

fn restore_permissions(sandbox: &Sandbox) {
    for path in ["data", "data/test.db"] {
        fs::set_permissions(sandbox.get_path(path), Permissions::from_mode(0o755)).unwrap();
    }
}

#[test]
fn reading_a_write_protected_database_creates_no_files() {
    for (directory, file) in [(0o555, 0o444), (0o555, 0o666), (0o777, 0o444)] {
        let (sandbox, run) = create_read_only_sandbox(directory, file);
        for arguments in [&["data/test.db", COUNT][..], &["--readonly", "data/test.db", COUNT]] {
            assert_eq!(run(&sandbox, arguments).output().unwrap().stdout, b"192\n");
        }
        let message =
            expect_failure(&mut run(&sandbox, &["data/test.db", "CALL import_sample('t')"]));
        assert_contains(&message, "the file or its folder is protected");
        if directory == 0o555 {
            assert_contains(
                &expect_failure(&mut run(&sandbox, &["data/new.db", COUNT])),
                "new.db: Permission denied",
            );
            let copy = ["data/test.db", "COPY utterances TO 'data/a.csv'"];
            assert_contains(&expect_failure(&mut run(&sandbox, &copy)), "a.csv: Permission denied");
        }
        assert_eq!(list_files(&sandbox, "data"), ["test.db"]);
        restore_permissions(&sandbox);
    }
}

#[test]
fn reading_a_write_protected_database_fails_after_its_owner_modifies_it() {
    let (sandbox, run) = create_read_only_sandbox(0o555, 0o444);
    let mut reader = run(&sandbox, &["data/test.db"]);
    let mut reader =
        reader.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut input = reader.stdin.take().unwrap();
    writeln!(input, "{COUNT};").unwrap();
    BufReader::new(reader.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    restore_permissions(&sandbox);
    Connection::open(sandbox.get_path("data/test.db"))
        .unwrap()
        .execute_batch("CREATE TABLE t (x)")
        .unwrap();
    // It may have seen the change, and left, as its first statement ended.
    let _ = writeln!(input, "{COUNT};");
    drop(input);
    assert_contains(
        &String::from_utf8(reader.wait_with_output().unwrap().stderr).unwrap(),
        "has changed since",
    );
}

#[test]
fn an_invalid_database_path_reports_the_os_error() {
    let sandbox = Sandbox::new();
    for (arguments, reason) in [
        (&["no/test.db", "SELECT 1"][..], "no/test.db: No such file"),
        (&["--readonly", "test.db", "SELECT 1"], "test.db: No such file"),
        (&[".", "SELECT 1"], "Is a directory"),
    ] {
        assert_contains(&expect_failure(sandbox.build_command().args(arguments)), reason);
    }
    assert!(list_files(&sandbox, "").is_empty());
}

#[test]
fn a_locked_database_is_readable_and_writes_report_the_lock() {
    let sandbox = create_sample_sandbox();
    let other = Connection::open(sandbox.get_path("test.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE; CREATE TABLE theirs (x)").unwrap();
    assert_eq!(sandbox.query_value(COUNT), 192);
    let message = sandbox.expect_error("PRAGMA busy_timeout = 10; CALL import_sample('t')");
    assert_contains(&message, "another program is writing");
    other.execute_batch("COMMIT").unwrap();
    sandbox.query_rows("CALL import_sample('t'); SELECT * FROM theirs");
}

#[test]
fn a_truncated_database_is_rejected_and_unmodified() {
    let sandbox = create_sample_sandbox();
    let original_bytes = fs::read(sandbox.get_path("test.db")).unwrap();
    for length in [
        1,
        100,
        4096,
        original_bytes.len() / 2,
        original_bytes.len() - 4096,
        original_bytes.len() - 512,
        original_bytes.len() - 1,
    ] {
        sandbox.write_file("test.db", &original_bytes[..length]);
        assert_contains(&sandbox.expect_error("SELECT 1"), "cut off");
        assert!(fs::read(sandbox.get_path("test.db")).unwrap() == original_bytes[..length]);
    }
}

#[test]
fn network_errors_name_the_unreachable_resource() {
    // Bound and not listening, so that no other test can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let closed = format!("http://{}", socket.local_addr().unwrap());
    let variables = ["COLLOQ_MIRROR", "HF_ENDPOINT", "COLLOQ_TEST_URL"];
    let sandbox = (variables
        .iter()
        .fold(create_sample_sandbox(), |it, name| it.with_variable(name, &closed)))
    .with_variable("HF_HUB_CACHE", "cache")
    .with_variable("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    .with_variable("COLLOQ_TEST_BACKOFF", "0.001");
    for (sql, resource) in [
        ("CALL fetch('empath')", "cannot download categories.tsv"),
        ("CALL simulate('b', 's', model => 'local:some/model')", "cannot download some/model"),
        ("CALL simulate('b', 's', model => 'test:m')", &format!("cannot be reached at {closed}")),
    ] {
        let message = sandbox.expect_error(sql);
        assert_contains(&message, resource);
        assert_contains(&message, "Connection refused");
    }
}

#[test]
fn a_truncated_or_unbounded_download_leaves_no_file() {
    for (length, is_endless, reason) in [
        ("content-length: 135655\r\n", false, "broke off"),
        ("", false, "corrupt"),
        ("", true, "corrupt"),
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mirror = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(stream, "HTTP/1.1 200 OK\r\n{length}\r\nhelp\tchore\n").unwrap();
            while is_endless && stream.write_all(&[b'a'; 4096]).is_ok() {}
        });
        let sandbox =
            Sandbox::new().with_variable("COLLOQ_MIRROR", &mirror).with_variable("TMPDIR", ".");
        assert_contains(&sandbox.expect_error("CALL fetch('empath')"), reason);
        assert_eq!(sandbox.query_value("SELECT count(*) FROM lexica WHERE NOT built_in"), 0);
        assert_eq!(list_files(&sandbox, ""), ["test.db"]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_model_above_the_memory_limit_is_rejected_before_loading() {
    let sandbox = create_sample_sandbox();
    let config = r#"{"model_type": "llama", "vocab_size": 64, "max_position_embeddings": 64, "eos_token_id": 0,
        "hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 1, "rms_norm_eps": 1e-5}"#;
    sandbox.write_file("large/config.json", config);
    // A sparse file, which uses no disk space.
    fs::File::create(sandbox.get_path("large/model.safetensors"))
        .unwrap()
        .set_len(8 << 30)
        .unwrap();
    let call = ["test.db", "CALL simulate('b', 's', 'paper', 'local:large')"];
    assert_contains(
        &expect_failure(&mut build_ulimit_command(&sandbox, "-v 8000000", &call)),
        "MB of memory",
    );
    assert_eq!(sandbox.query_value("SELECT group_concat(name) FROM corpora"), "s");
}

#[test]
fn a_run_that_produced_nothing_does_not_block_its_name() {
    let server = Server::start_with_script(|request| match request.body["model"].as_str() {
        Some("typo") => reply_with_error(404, "no such model"),
        _ if request.join_messages().contains("Yes or No") => reply_with_text("No"),
        _ => reply_with_text("I like to walk by the sea."),
    });
    let sandbox = server.create_sandbox();
    sandbox.query_rows("CALL import_sample('s')");
    add_personas(&sandbox, 2);
    for sql in [
        "CALL simulate('a', source => 's', model => 'test:typo', method => 'paper', dialogues => 2, turns => 2)",
        "CALL simulate('b', personas => 'people', model => 'test:m', target => 'test:typo', turns => 2)",
        "CALL simulate('c', personas => 'people', model => 'test:typo', target => 'test:m', opener => 'target', turns => 2)",
        "CALL debias('d', 'people', model => 'test:typo')",
        "CALL generate_personas('e', count => 1, model => 'test:typo')",
        "CALL optimize_prompt('f', source => 's', model => 'test:typo', dialogues => 2, turns => 4, budget => 1, features => 'length')",
    ] {
        assert_contains(&sandbox.expect_error(sql), "no such model");
        sandbox.query_rows(&sql.replace("typo", "m"));
    }
    let sql = "SELECT group_concat(name, '' ORDER BY name) FROM (SELECT name, complete FROM corpora
               UNION SELECT name, complete FROM persona_sets UNION SELECT name, complete FROM prompts)
               WHERE complete AND length(name) = 1";
    assert_eq!(sandbox.query_value(sql), "abcdefs");
}

#[test]
fn a_run_that_has_replies_keeps_its_name() {
    let server = Server::start_with_script(|request| {
        match request.body["messages"].as_array().unwrap().len() {
            3.. if is_bot(request) => reply_with_error(401, "the key has expired"),
            _ => reply_with_text("Go on."),
        }
    });
    let sandbox = server.create_sandbox();
    add_personas(&sandbox, 1);
    assert_contains(&sandbox.expect_error(&format_simulate_call("turns => 6")), "expired");
    assert_contains(
        &sandbox.expect_error(&format_simulate_call("turns => 2")),
        "turns was 6, now 2",
    );
    assert_eq!(sandbox.query_value(COUNT), 3);
}

#[test]
fn the_reply_cache_has_the_permissions_of_its_database() {
    let server = Server::start_with_script(|_| reply_with_text("A secret."));
    let sandbox = server.create_sandbox();
    sandbox.query_rows("SELECT 1");
    std::fs::set_permissions(sandbox.get_path("test.db"), PermissionsExt::from_mode(0o600))
        .unwrap();
    assert_eq!(sandbox.query_value("SELECT llm('test:m', 'Tell me.')"), "A secret.");
    let replies = std::fs::metadata(sandbox.get_path("test.db-replies")).unwrap();
    assert_eq!(replies.permissions().mode() & 0o777, 0o600);
}
