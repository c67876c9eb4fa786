//! Downloading a model or a dataset from a scripted hub.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use sha2::{Digest, Sha256};

use crate::support::Sandbox;

const CONFIG: &str = r#"{"model_type": "gpt2"}"#;
const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
const REPOSITORY: &str = "cache/models--some--model";
const QUERY: &str = "SELECT llm('local:some/model', 'Hi')";
/// The error that shows that `CONFIG` was downloaded and read.
const CONFIG_WAS_READ: &str = "cannot run in process";

#[derive(Clone)]
struct Request {
    is_head: bool,
    path: String,
    /// In lower case.
    headers: Vec<String>,
}

impl Request {
    fn get_range_start(&self) -> Option<usize> {
        let range = self.headers.iter().find_map(|it| it.strip_prefix("range: bytes="))?;
        range.trim_end_matches('-').parse().ok()
    }
}

struct Hub {
    sandbox: Sandbox,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Hub {
    /// `respond` returns the bytes to send before the connection closes.
    fn start_with_script(respond: impl Fn(&Request) -> String + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&requests);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let first_line = lines.next().unwrap();
                let request = Request {
                    is_head: first_line.starts_with("HEAD"),
                    path: first_line.split(' ').nth(1).unwrap().to_owned(),
                    headers: lines
                        .take_while(|it| !it.is_empty())
                        .map(|it| it.to_lowercase())
                        .collect(),
                };
                log.lock().unwrap().push(request.clone());
                let _ = stream.write_all(respond(&request).as_bytes());
            }
        });
        let variables = [
            ("HF_ENDPOINT", &*url),
            ("COLLOQ_MIRROR", &url),
            ("HF_HOME", "hf"),
            ("HF_HUB_CACHE", "cache"),
            ("HF_TOKEN", ""),
            ("XDG_CACHE_HOME", "xdg"),
        ];
        let sandbox = (variables.iter())
            .fold(Sandbox::new(), |sandbox, (name, value)| sandbox.with_variable(name, value));
        Self { sandbox, requests }
    }

    /// The start of the range of each GET request so far.
    fn list_range_starts(&self) -> Vec<Option<usize>> {
        let requests = self.requests.lock().unwrap();
        requests.iter().filter(|it| !it.is_head).map(Request::get_range_start).collect()
    }

    fn read_cached_file(&self, path: &str) -> String {
        std::fs::read_to_string(self.sandbox.get_path(&format!("{REPOSITORY}/{path}"))).unwrap()
    }
}

#[track_caller]
fn assert_error(sandbox: &Sandbox, sql: &str, expected: &str) {
    let message = sandbox.expect_error(sql);
    assert!(message.contains(expected), "{message}");
}

fn compute_hash(content: &str) -> String {
    hex::encode(Sha256::digest(content))
}

fn format_status(status: u16, headers: &str) -> String {
    format!("HTTP/1.1 {status} \r\nconnection: close\r\n{headers}content-length: 0\r\n\r\n")
}

/// The response that serves `content`, from the requested offset.
fn format_file(request: &Request, content: &str, hash: &str) -> String {
    let (length, start) = (content.len(), request.get_range_start().unwrap_or(0));
    let status = match start {
        0 => "200 OK".to_owned(),
        _ => format!("206 \r\ncontent-range: bytes {start}-{}/{length}", length - 1),
    };
    format!(
        "HTTP/1.1 {status}\r\nconnection: close\r\nx-repo-commit: {COMMIT}\r\netag: \"{hash}\"\r\ncontent-length: {}\r\n\r\n{}",
        length - start,
        if request.is_head { "" } else { &content[start..] }
    )
}

fn format_config(request: &Request) -> String {
    format_file(request, CONFIG, &compute_hash(CONFIG))
}

/// The response for `CONFIG`, cut after `byte_count` bytes of its body.
fn format_broken_config(request: &Request, byte_count: usize) -> String {
    let mut response = format_config(request);
    response.truncate(response.find("\r\n\r\n").unwrap() + 4 + byte_count);
    response
}

#[test]
fn a_download_is_saved_in_the_standard_cache_and_then_needs_no_network() {
    let hub = Hub::start_with_script(format_config);
    assert_error(&hub.sandbox, QUERY, CONFIG_WAS_READ);
    assert_eq!(hub.read_cached_file("refs/main"), COMMIT);
    assert_eq!(hub.read_cached_file(&format!("snapshots/{COMMIT}/config.json")), CONFIG);
    assert_error(&hub.sandbox.with_variable("HF_HUB_OFFLINE", "1"), QUERY, CONFIG_WAS_READ);
}

#[test]
fn a_corrupt_download_is_not_kept() {
    let hub = Hub::start_with_script(|request| {
        format_file(request, "something else", &compute_hash(CONFIG))
    });
    assert_error(&hub.sandbox, QUERY, "some/model/config.json is corrupt");
    let blobs = std::fs::read_dir(hub.sandbox.get_path(&format!("{REPOSITORY}/blobs")));
    assert_eq!(blobs.unwrap().count(), 0);
}

#[test]
fn an_invalid_name_or_revision_is_refused() {
    let hub = Hub::start_with_script(format_config);
    hub.sandbox.write_file("saved/config.json", CONFIG);
    for (name, expected) in [
        ("../no/such/directory", "neither a directory nor a hub id"),
        ("some/model@", "the revision '' is not"),
        ("some/model@../main", "the revision '../main' is not"),
        ("saved@v1", "only a hub id takes a revision"),
    ] {
        assert_error(&hub.sandbox, &format!("SELECT llm('local:{name}', 'Hi')"), expected);
    }
    assert_eq!(hub.requests.lock().unwrap().len(), 0);
}

#[test]
fn a_short_file_without_a_checksum_is_requested_again_from_its_start() {
    let hub =
        Hub::start_with_script(|it| format_file(it, if it.is_head { CONFIG } else { "{" }, "abc"));
    assert_error(&hub.sandbox, QUERY, "does not have the 22 bytes announced");
    assert_eq!(hub.list_range_starts(), [None; 6]);
    assert!(!hub.sandbox.get_path(&format!("{REPOSITORY}/blobs/abc")).exists());
}

#[test]
fn a_missing_file_comes_from_the_commit_that_is_cached() {
    let hub = Hub::start_with_script(|it| {
        format_file(it, if it.path.contains(COMMIT) { CONFIG } else { "new" }, "abc")
    });
    hub.sandbox.write_file(&format!("{REPOSITORY}/refs/main"), COMMIT);
    assert_error(&hub.sandbox, QUERY, CONFIG_WAS_READ);
}

#[test]
fn a_revision_selects_a_branch_or_a_commit() {
    let hub = Hub::start_with_script(|request| match request.path.contains("/v9/") {
        true => format_status(404, "x-error-code: RevisionNotFound\r\n"),
        false => format_config(request),
    });
    let format_query = |revision: &str| format!("SELECT llm('local:some/model@{revision}', 'Hi')");
    assert_error(&hub.sandbox, &format_query("refs/pr/1"), CONFIG_WAS_READ);
    assert_eq!(
        hub.requests.lock().unwrap()[0].path,
        "/some/model/resolve/refs%2Fpr%2F1/config.json"
    );
    assert_eq!(hub.read_cached_file("refs/refs/pr/1"), COMMIT);
    assert!(!hub.sandbox.get_path(&format!("{REPOSITORY}/refs/main")).exists());
    assert_error(&hub.sandbox, &format_query("v9"), "no revision 'v9'");
    assert_error(&hub.sandbox, &format_query(&"a".repeat(40)), "answered with the commit 0123");
    let offline = hub.sandbox.with_variable("HF_HUB_OFFLINE", "1");
    assert_error(&offline, &format_query(COMMIT), CONFIG_WAS_READ);
    assert_error(&offline, QUERY, "is not in the cache");
}

#[test]
fn transient_failures_are_retried_and_a_broken_body_is_resumed() {
    let request_count = AtomicUsize::new(0);
    let hub = Hub::start_with_script(move |request| {
        match request_count.fetch_add(1, Ordering::Relaxed) {
            0 => format_status(429, "retry-after: 0\r\n"),
            1 => String::new(),
            3 => format_status(503, ""),
            // More interruptions than the attempt limit, each with progress.
            _ => format_broken_config(request, 3),
        }
    });
    assert_error(&hub.sandbox, QUERY, CONFIG_WAS_READ);
    let resumed = [3, 6, 9, 12, 15, 18, 21].map(Some);
    assert_eq!(hub.list_range_starts(), [&[None, None], &resumed[..]].concat());
}

#[test]
fn retries_are_bounded() {
    for (retry_after, expected, request_count) in
        [(0, "in 6 attempts: HTTP status 429", 6), (86400, "Retry-After of 86400 s", 1)]
    {
        let hub = Hub::start_with_script(move |_| {
            format_status(429, &format!("retry-after: {retry_after}\r\n"))
        });
        assert_error(&hub.sandbox, QUERY, expected);
        assert_eq!(hub.requests.lock().unwrap().len(), request_count);
        assert_error(&hub.sandbox, "CALL fetch('empath')", expected);
        assert_eq!(hub.requests.lock().unwrap().len(), 2 * request_count);
    }
}

#[test]
#[cfg(unix)]
fn ctrl_c_ends_the_wait_for_a_retry() {
    let hub = Hub::start_with_script(|_| format_status(429, "retry-after: 200\r\n"));
    let mut command = hub.sandbox.build_command();
    let mut child =
        command.args(["test.db", QUERY]).stderr(std::process::Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
    assert!(lines.any(|line| line.contains("Retrying in 200 s")));
    std::process::Command::new("kill").args(["-INT", &child.id().to_string()]).status().unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(hub.requests.lock().unwrap().len(), 1);
}

#[test]
fn a_later_process_resumes_a_download() {
    let request_count = AtomicUsize::new(0);
    let hub = Hub::start_with_script(move |request| {
        match request_count.fetch_add(1, Ordering::Relaxed) {
            1 => format_broken_config(request, 10),
            2 => format_status(403, ""),
            _ => format_config(request),
        }
    });
    assert_error(&hub.sandbox, QUERY, "403");
    assert_error(&hub.sandbox, QUERY, CONFIG_WAS_READ);
    assert_eq!(hub.list_range_starts(), [None, Some(10), Some(10)]);
}

#[test]
fn a_corrupt_partial_file_or_an_ignored_range_restarts_the_download() {
    let ignore_range = |it: &Request| format_config(&Request { headers: Vec::new(), ..it.clone() });
    for (hub, expected) in [
        (Hub::start_with_script(format_config), &[Some(5), None][..]),
        (Hub::start_with_script(ignore_range), &[Some(5)]),
    ] {
        let partial_file = format!("{REPOSITORY}/blobs/{}.colloq.incomplete", compute_hash(CONFIG));
        hub.sandbox.write_file(&partial_file, "wrong");
        assert_error(&hub.sandbox, QUERY, CONFIG_WAS_READ);
        assert_eq!(hub.list_range_starts(), expected);
    }
}

#[test]
#[cfg(unix)]
fn directories_tokens_and_links_match_the_official_client() {
    let hub = Hub::start_with_script(|it| {
        match it.headers.contains(&"authorization: bearer hf_1".into()) {
            true => format_file(it, CONFIG, "abc"),
            false => format_status(401, ""),
        }
    });
    let home = hub.sandbox.get_path("home").display().to_string();
    let sandbox = (hub.sandbox.with_variable("HOME", &home))
        .with_variable("HF_HUB_CACHE", "~/models")
        .with_variable("HF_TOKEN_PATH", "~/token");
    assert_error(&sandbox, QUERY, "set HF_TOKEN");
    sandbox.write_file("home/token", "hf_1\n");
    assert_error(&sandbox, QUERY, CONFIG_WAS_READ);
    let link = sandbox
        .get_path(&format!("home/models/models--some--model/snapshots/{COMMIT}/config.json"));
    assert_eq!(link.read_link().unwrap().to_str(), Some("../../blobs/abc"));
    let get_permissions = |path: std::path::PathBuf| path.metadata().unwrap().permissions();
    assert_eq!(get_permissions(link), get_permissions(sandbox.get_path("home/token")));
}
