//! The program that embeds colloq, such as the Python package: it shows notes, progress and plots,
//! and it may supply bots.

use std::cell::RefCell;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use indicatif::WeakProgressBar;

thread_local! {
    /// Set inside [`run_with_host`].
    static HOST: RefCell<Option<Arc<dyn Host>>> = const { RefCell::new(None) };
}

/// Its methods are called on the thread that runs the statement, and must not block.
pub trait Host {
    /// Takes a note that would otherwise go to standard error.
    fn show_note(&self, text: &str);

    /// Takes the SVG of a plot that has been written to its file.
    fn show_plot(&self, svg: &str);

    /// Takes a progress bar that would otherwise be drawn on the terminal.
    fn track_progress(&self, progress: Progress);

    /// The bot that answers for `provider`, which is in lower case.
    fn find_bot(&self, provider: &str) -> Option<Bot>;

    /// Takes a request for a bot that [`Self::find_bot`] returned.
    fn submit_request(&self, request: BotRequest);
}

/// Runs `operation` with `host` in place of the terminal.
pub fn run_with_host<T>(host: Arc<dyn Host>, operation: impl FnOnce() -> T) -> T {
    let outer_host = HOST.replace(Some(host));
    let result = operation();
    HOST.set(outer_host);
    result
}

pub(crate) fn find_host() -> Option<Arc<dyn Host>> {
    HOST.with_borrow(Option::clone)
}

/// A step of a statement that counts its work.
pub struct Progress(pub(crate) WeakProgressBar);

impl Progress {
    /// The step's label, its finished units and its total units. `None` once it has ended.
    pub fn get_state(&self) -> Option<(String, u64, u64)> {
        let bar = self.0.upgrade()?;
        Some((bar.message(), bar.position(), bar.length().unwrap_or_default()))
    }
}

/// A bot that the host runs.
#[derive(Clone)]
pub struct Bot {
    /// Part of the key of its cached replies, so it must differ for each implementation.
    pub revision: String,
    /// Whether it remembers each session. A failed dialogue is then restarted, not continued.
    pub keeps_state: bool,
}

/// The id of a request, the bot's JSON or the description of its failure, and its latency.
pub(crate) type BotResponse = (usize, Result<String, String>, Duration);

/// One request for a [`Bot`]. The statement waits until it is answered or interrupted.
pub struct BotRequest {
    /// As given to [`Host::find_bot`].
    pub provider: String,
    /// A JSON object with `session`, `message`, `messages` and, if there are any, `tools`.
    pub json: String,
    pub(crate) id: usize,
    pub(crate) responses: mpsc::Sender<BotResponse>,
}

impl BotRequest {
    /// `reply` is a JSON object with `text` and `tool_calls`, or the description of a failure.
    pub fn respond(&self, reply: Result<String, String>, latency: Duration) {
        // The statement may have ended already.
        let _ = self.responses.send((self.id, reply, latency));
    }
}
