//! A scripted chat server on the loopback interface.
//!
//! ```ignore
//! let server = Server::start_with_script(|request| reply_with_text(format!("You said: {}", request.get_last_message())));
//! server.create_sandbox().query_rows("SELECT llm('test:any', 'Hello')");
//! ```

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::Sandbox;

/// The key that [`Server::create_sandbox`] gives the provider `test`.
pub const KEY: &str = "sk-test-4f9a1c77e2b0";

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Value,
}

impl Request {
    fn iter_contents(&self) -> impl Iterator<Item = &str> {
        let messages = self.body["messages"].as_array().into_iter().flatten();
        messages.filter_map(|message| message["content"].as_str())
    }

    /// The last message.
    pub fn get_last_message(&self) -> &str {
        self.iter_contents().last().unwrap_or_default()
    }

    /// All the messages, one after another.
    pub fn join_messages(&self) -> String {
        self.iter_contents().collect::<Vec<_>>().join("\n")
    }

    pub fn get_header(&self, name: &str) -> &str {
        self.headers.iter().find(|(known, _)| known == name).map_or("", |(_, value)| value)
    }
}

pub enum Answer {
    /// A status, lines of further headers that each end in CRLF, and a body.
    Http(u16, &'static str, String),
    /// Closes the connection without a response.
    Reset,
    /// Sends nothing until the client disconnects.
    Hang,
}

/// A completion that counts 10 prompt tokens and 5 of its own.
pub fn reply_with_text(text: impl AsRef<str>) -> Answer {
    let message = json!({"role": "assistant", "content": text.as_ref()});
    let usage = json!({"prompt_tokens": 10, "completion_tokens": 5});
    reply_with_json(
        json!({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}),
    )
}

pub fn reply_with_json(body: Value) -> Answer {
    Answer::Http(200, "", body.to_string())
}

pub fn reply_with_error(status: u16, message: &str) -> Answer {
    Answer::Http(status, "", json!({"error": {"message": message}}).to_string())
}

/// Serves until the tests end.
pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    pub fn start_with_script(script: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let (log, script) = (Arc::clone(&requests), Arc::new(script));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (log, script) = (Arc::clone(&log), Arc::clone(&script));
                std::thread::spawn(move || {
                    let request = read_request(&stream)?;
                    log.lock().unwrap().push(request.clone());
                    write_response(&stream, script(&request)).ok()
                });
            }
        });
        Self { url, requests }
    }

    /// A sandbox in which `test:NAME` is this server, which only chats, and retries do not wait long.
    pub fn create_sandbox(&self) -> Sandbox {
        Sandbox::new()
            .with_variable("COLLOQ_TEST_URL", &self.url)
            .with_variable("COLLOQ_TEST_KEY", KEY)
            .with_variable("COLLOQ_TEST_COMPLETION", "false")
            .with_variable("COLLOQ_TEST_BACKOFF", "0.001")
    }

    pub fn count_requests(&self) -> usize {
        self.requests.lock().unwrap().len()
    }

    /// Every request so far, in the order of arrival.
    pub fn list_requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

fn read_request(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let mut lines = reader.by_ref().lines().map_while(Result::ok);
    let path = lines.next()?.split(' ').nth(1)?.to_owned();
    let header = |line: String| {
        line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()))
    };
    let mut request = Request { path, headers: lines.map_while(header).collect(), body: json!({}) };
    let length = request.get_header("content-length").parse().ok()?;
    request.body = serde_json::from_reader(reader.take(length)).ok()?;
    Some(request)
}

fn write_response(mut stream: &TcpStream, answer: Answer) -> std::io::Result<()> {
    match answer {
        Answer::Http(status, headers, body) => {
            let length = body.len();
            let head = format!("HTTP/1.1 {status} \r\nconnection: close\r\n{headers}");
            stream.write_all(format!("{head}content-length: {length}\r\n\r\n{body}").as_bytes())
        }
        Answer::Reset => Ok(()),
        Answer::Hang => stream.read(&mut [0]).map(drop),
    }
}

/// A server that gives every request the same reply, and the handle with which a test changes it.
pub fn start_switchable_server(text: &str) -> (Server, impl Fn(&str) + use<>) {
    let current = Arc::new(Mutex::new(text.to_owned()));
    let shared = Arc::clone(&current);
    let server = Server::start_with_script(move |_| reply_with_text(&*shared.lock().unwrap()));
    (server, move |text: &str| *current.lock().unwrap() = text.to_owned())
}
