//! The prompt, through a real pseudo-terminal.
#![cfg(unix)]

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::FromRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Child;
use std::ptr::null_mut;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use crate::chat_api::assert_no_key_on_disk;
use crate::server::{Server, reply_with_error};
use crate::shell::{DIALOGUE, ENDLESS};
use crate::support::Sandbox;

const WIDTH: u16 = 50;

struct Terminal {
    keyboard: File,
    screen: Receiver<Vec<u8>>,
    unread: Vec<u8>,
    child: Child,
}

impl Terminal {
    fn start_in_sandbox(sandbox: &Sandbox) -> Self {
        Self::start_with_pager(sandbox, "")
    }

    fn start_with_pager(sandbox: &Sandbox, pager: &str) -> Self {
        let (mut master_fd, mut slave_fd) = (0, 0);
        let mut size = libc::winsize { ws_row: 24, ws_col: WIDTH, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: the pointers are valid for the call, which opens both descriptors for us alone.
        let (keyboard, line) = unsafe {
            assert_eq!(
                libc::openpty(&mut master_fd, &mut slave_fd, null_mut(), null_mut(), &raw mut size),
                0
            );
            (File::from_raw_fd(master_fd), File::from_raw_fd(slave_fd))
        };
        let mut command = sandbox.build_command();
        command
            .arg("test.db")
            .env("TERM", "xterm")
            .env("PAGER", pager)
            .env("COLLOQ_HISTORY", "history")
            .env_remove("NO_COLOR");
        command.stdin(line.try_clone().unwrap()).stdout(line.try_clone().unwrap()).stderr(line);
        // SAFETY: both calls may be made between fork and exec. They let Ctrl-C reach the child.
        unsafe {
            command.pre_exec(|| {
                libc::setsid();
                libc::ioctl(0, libc::TIOCSCTTY as _, 0);
                Ok(())
            })
        };
        let (sender, screen) = channel();
        let mut reader = keyboard.try_clone().unwrap();
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(read @ 1..) = reader.read(&mut buffer)
                && sender.send(buffer[..read].to_vec()).is_ok()
            {}
        });
        let mut terminal =
            Self { keyboard, screen, unread: Vec::new(), child: command.spawn().unwrap() };
        terminal.read_until_prompt();
        terminal
    }

    /// What is shown from now until `text`.
    #[track_caller]
    fn read_until(&mut self, text: &str) -> String {
        loop {
            if let Some(index) =
                self.unread.windows(text.len()).position(|part| part == text.as_bytes())
            {
                return String::from_utf8(self.unread.drain(..index + text.len()).collect())
                    .unwrap();
            }
            let Ok(chunk) = self.screen.recv_timeout(Duration::from_secs(60)) else {
                panic!("never saw {text:?} in {:?}", String::from_utf8_lossy(&self.unread));
            };
            self.unread.extend(chunk);
        }
    }

    /// The editor turns bracketed paste on as it starts to read an entry, and only then.
    fn read_until_prompt(&mut self) -> String {
        self.read_until("\x1b[?2004h") + &self.read_until("> ")
    }

    fn send_keys(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Types `keys` and Enter, and returns what is shown up to the next prompt.
    fn submit_line(&mut self, keys: &str) -> String {
        self.send_keys(&format!("{keys}\r"));
        self.read_until("\x1b[?2004l");
        self.read_until_prompt()
    }

    fn quit_with_keys(mut self, keys: &str) {
        self.send_keys(keys);
        assert_eq!(self.child.wait().unwrap().code(), Some(0));
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn a_statement_runs_when_complete_and_an_error_does_not_end_the_session() {
    let sandbox = Sandbox::new();
    let mut terminal = Terminal::start_in_sandbox(&sandbox);
    assert!(terminal.submit_line("SELECT 6\r* 7 AS answer;").contains(" 42 │"));
    let error = terminal.submit_line("SELECT * FROM uterances;");
    assert!(
        error.contains("Error: no such table: uterances; did you mean 'utterances'?"),
        "{error}"
    );
    assert!(terminal.submit_line("BEGIN;").ends_with("colloq*> "));
    terminal.quit_with_keys(".quit\r");
}

#[test]
fn tab_completes_and_keywords_are_coloured() {
    let sandbox = Sandbox::new();
    let mut terminal = Terminal::start_in_sandbox(&sandbox);
    terminal.submit_line("CREATE TABLE zebras AS SELECT 77 stripes;");
    terminal.send_keys("SELECT ");
    terminal.read_until("\x1b[1;32mSELECT\x1b[0m");
    assert!(terminal.submit_line("strip\t + 1 FROM zeb\t;").contains(" 78 │"));
    terminal.quit_with_keys("exit\r");
}

#[test]
fn history_is_private_persistent_and_searchable() {
    let sandbox = Sandbox::new();
    let mut first = Terminal::start_in_sandbox(&sandbox);
    first.submit_line("SELECT 11 *\r11 AS needle;");
    first.submit_line("SELECT 12 * 12;");
    first.submit_line(" SELECT 'kept out';");
    first.quit_with_keys("\x04");
    let history = sandbox.get_path("history");
    assert_eq!(history.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!std::fs::read_to_string(history).unwrap().contains("kept out"));

    let mut second = Terminal::start_in_sandbox(&sandbox);
    assert!(second.submit_line("\x1b[A").contains(" 144 │"));
    assert!(second.submit_line("\x12needle").contains(" 121 │"));
}

#[test]
fn history_contains_no_api_key() {
    let server = Server::start_with_script(|request| {
        reply_with_error(401, request.get_header("authorization"))
    });
    let sandbox = server.create_sandbox();
    let mut terminal = Terminal::start_in_sandbox(&sandbox);
    assert!(
        terminal.submit_line("CALL llm_batch((SELECT 'Hi'), 'test:m');").contains("Bearer [key]")
    );
    terminal.quit_with_keys("\x04");
    assert!(std::fs::read_to_string(sandbox.get_path("history")).unwrap().contains("llm_batch"));
    assert_no_key_on_disk(&sandbox);
}

#[test]
fn no_mode_sends_a_terminal_an_escape() {
    let sandbox = Sandbox::new();
    let mut terminal = Terminal::start_in_sandbox(&sandbox);
    for mode in ["box", "csv", "tsv", "list", "json", "jsonlines", "markdown", "line"] {
        terminal.submit_line(&format!(".mode {mode}"));
        let output_text = terminal.submit_line("SELECT 'a' || char(27, 99, 155, 8) AS b, 1 AS c;");
        assert!(output_text.contains("u{9b}") && !output_text.contains("\x1bc"), "{output_text:?}");
        assert!(
            !output_text.contains(['\u{9b}', '\x08'])
                && output_text.contains('\t') == (mode == "tsv")
        );
    }
}

#[test]
fn ctrl_c_drops_the_line_or_stops_the_statement() {
    let sandbox = Sandbox::new();
    let mut terminal = Terminal::start_in_sandbox(&sandbox);
    terminal.send_keys("SELECT 'never closed\r\x03");
    terminal.read_until_prompt();
    for _ in 0..2 {
        terminal.send_keys(&format!("SELECT 1; {ENDLESS} SELECT count(*) FROM n;\r"));
        terminal.read_until("┘");
        terminal.send_keys("\x03");
        assert!(terminal.read_until_prompt().contains("Error: interrupted"));
    }
    assert!(terminal.submit_line("SELECT 6 * 7;").contains(" 42 │"));
}

#[test]
fn tables_fit_the_terminal() {
    let sandbox = Sandbox::new();
    sandbox.query_rows(DIALOGUE);
    let mut terminal = Terminal::start_in_sandbox(&sandbox);
    let output_text = terminal.submit_line("SELECT * FROM utterances;");
    let lines: Vec<_> = output_text.lines().filter(|line| line.starts_with('│')).collect();
    assert!(lines.iter().all(|line| line.chars().count() <= WIDTH.into()), "{output_text}");
    assert!(output_text.contains("meta") && output_text.contains("A café cat."), "{output_text}");
    let long = terminal.submit_line(&format!("{ENDLESS} SELECT i FROM n LIMIT 500;"));
    assert!(long.contains("500 rows, 40 shown") && long.contains(" 500 │"), "{long}");
}

#[test]
fn only_a_long_result_goes_to_the_pager() {
    let (sandbox, long_query) = (Sandbox::new(), format!("{ENDLESS} SELECT i FROM n LIMIT 500;"));
    let mut terminal = Terminal::start_with_pager(&sandbox, "sed s/^/paged/");
    assert!(!terminal.submit_line("SELECT 1;").contains("paged"));
    assert!(terminal.submit_line(&long_query).contains("paged│ 250 │"));
    terminal.submit_line(".pager off");
    assert!(terminal.submit_line(&long_query).contains("500 rows, 40 shown"));

    // A reader who quits early does not end the statement or the session.
    let mut terminal = Terminal::start_with_pager(&sandbox, "head -n 1");
    terminal.submit_line(".mode csv");
    let output_text =
        terminal.submit_line(&format!("{ENDLESS} SELECT i FROM n LIMIT 30000; SELECT 6 * 7;"));
    assert!(
        output_text.contains("42")
            && !output_text.contains("Error")
            && !output_text.contains("500"),
        "{output_text}"
    );

    let output_text = Terminal::start_with_pager(&sandbox, "./absent").submit_line(&long_query);
    assert!(
        output_text.contains("Cannot run the pager") && output_text.contains(" 250 │"),
        "{output_text}"
    );
}
