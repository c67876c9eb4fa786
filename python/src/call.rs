//! A statement that runs on a thread of its own. The calling thread stays free to handle Ctrl-C, to
//! show progress and to run bots.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use colloq::ColumnarTable;
use colloq::host::{self, Bot, Host, Progress};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::error::convert_error;
use crate::table::Table;

/// That of a main thread on Linux, for which colloq's limits on nesting are chosen.
const STACK_BYTES: usize = 8 << 20;

/// Each running call holds a read lock, so that the interrupt flag is reset only between calls.
static RUNNING_CALLS: RwLock<()> = RwLock::new(());

#[pyclass(frozen, module = "colloq._native")]
pub struct BotRequest(host::BotRequest);

#[pymethods]
impl BotRequest {
    #[getter]
    fn provider(&self) -> &str {
        &self.0.provider
    }

    #[getter]
    fn json(&self) -> &str {
        &self.0.json
    }

    fn send_reply(&self, json: String, seconds: f64) {
        self.0.respond(Ok(json), Duration::from_secs_f64(seconds));
    }

    fn send_failure(&self, description: String, seconds: f64) {
        self.0.respond(Err(description), Duration::from_secs_f64(seconds));
    }
}

#[derive(IntoPyObject)]
enum Event {
    Note(String),
    Request(BotRequest),
}

#[derive(Default)]
struct Display {
    steps: Vec<Progress>,
    plots: Vec<String>,
}

/// Dropping it closes the channel, which tells the calling thread that the statement has ended.
struct ChannelHost {
    events: Sender<Event>,
    display: Arc<Mutex<Display>>,
    bots: HashMap<String, Bot>,
}

// Sending fails only if the call has been dropped, and then nobody is left to tell.
impl Host for ChannelHost {
    fn show_note(&self, text: &str) {
        let _ = self.events.send(Event::Note(text.to_owned()));
    }

    fn show_plot(&self, svg: &str) {
        lock_mutex(&self.display).plots.push(svg.to_owned());
    }

    fn track_progress(&self, progress: Progress) {
        let steps = &mut lock_mutex(&self.display).steps;
        steps.retain(|step| step.get_state().is_some());
        steps.push(progress);
    }

    fn find_bot(&self, provider: &str) -> Option<Bot> {
        self.bots.get(provider).cloned()
    }

    fn submit_request(&self, request: host::BotRequest) {
        let _ = self.events.send(Event::Request(BotRequest(request)));
    }
}

type Outcome = (ColumnarTable, colloq::Result<()>);

#[pyclass(frozen, module = "colloq._native")]
pub struct Call {
    events: Mutex<Receiver<Event>>,
    display: Arc<Mutex<Display>>,
    thread: Mutex<Option<JoinHandle<Outcome>>>,
}

impl Call {
    pub fn spawn_thread(
        bots: HashMap<String, Bot>,
        operation: impl FnOnce(&mut ColumnarTable) -> colloq::Result<()> + Send + 'static,
    ) -> PyResult<Self> {
        let ((sender, events), display) = (mpsc::channel(), Arc::default());
        let host = ChannelHost { events: sender, display: Arc::clone(&display), bots };
        let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            let (_running, mut table) = (RUNNING_CALLS.read(), ColumnarTable::default());
            let result = host::run_with_host(Arc::new(host), || operation(&mut table));
            (table, result)
        })?;
        Ok(Self { events: events.into(), display, thread: Some(thread).into() })
    }
}

#[pymethods]
impl Call {
    /// Waits for up to `seconds`. Returns whether the statement is still running, and an event, if any.
    fn poll_event(&self, py: Python, seconds: f64) -> (bool, Option<Event>) {
        let event =
            py.detach(|| lock_mutex(&self.events).recv_timeout(Duration::from_secs_f64(seconds)));
        (!matches!(event, Err(RecvTimeoutError::Disconnected)), event.ok())
    }

    fn list_steps(&self) -> Vec<(String, u64, u64)> {
        lock_mutex(&self.display).steps.iter().filter_map(Progress::get_state).collect()
    }

    /// Waits for the end. Returns the last result, the plots, and the exception, if any.
    fn take_result(&self, py: Python) -> PyResult<(Table, Vec<String>, Option<PyErr>)> {
        let thread = lock_mutex(&self.thread).take();
        let Some(Ok((table, result))) = py.detach(|| thread.map(JoinHandle::join)) else {
            return Err(PyRuntimeError::new_err("the statement's thread ended without a result"));
        };
        let plots = std::mem::take(&mut lock_mutex(&self.display).plots);
        Ok((Table(table.into()), plots, result.err().map(convert_error)))
    }

    /// As [`interrupt_statements`], even if this call's thread has not started its statement yet.
    fn cancel_statement(&self, py: Python) {
        let thread = lock_mutex(&self.thread).take();
        if let Some(thread) = thread {
            py.detach(|| run_interrupted(|| drop(thread.join())));
        }
    }
}

/// Stops every running statement of the process, and waits until they have ended.
#[pyfunction]
pub fn interrupt_statements(py: Python) {
    py.detach(|| run_interrupted(|| ()));
}

/// Raises the interrupt flag until `wait` has returned and no call is running.
fn run_interrupted(wait: impl FnOnce()) {
    let flag = colloq::share_interrupt_flag();
    flag.store(true, Ordering::SeqCst);
    wait();
    let _idle = RUNNING_CALLS.write();
    flag.store(false, Ordering::SeqCst);
}

pub fn lock_mutex<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
