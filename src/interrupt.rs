//! The interrupt flag of the process. Ctrl-C raises it; SQLite and every long loop poll it.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};

static IS_RAISED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

thread_local! {
    /// Set inside [`run_with_timeout`].
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
    /// Set inside [`run_uninterruptible`].
    static IS_MASKED: Cell<bool> = const { Cell::new(false) };
}

/// The flag. While it is true, every statement in the process fails with [`Error::Interrupted`].
/// Reset it only when no statement is running.
pub fn share_flag() -> Arc<AtomicBool> {
    Arc::clone(&IS_RAISED)
}

pub fn clear() {
    IS_RAISED.store(false, Ordering::Relaxed);
}

pub fn is_raised() -> bool {
    IS_RAISED.load(Ordering::SeqCst) && !IS_MASKED.get()
        || DEADLINE.get().is_some_and(|deadline| Instant::now() > deadline)
}

pub fn check() -> Result<()> {
    if is_raised() { Err(Error::Interrupted) } else { Ok(()) }
}

/// Runs `operation`. After `timeout`, the flag reads as raised on this thread until it returns.
pub fn run_with_timeout<T>(timeout: Duration, operation: impl FnOnce() -> T) -> T {
    let outer_deadline = DEADLINE.replace(Some(Instant::now() + timeout));
    let result = operation();
    DEADLINE.set(outer_deadline);
    result
}

/// Runs `operation`, such as a rollback. If the flag is raised already, this thread ignores it meanwhile.
pub fn run_uninterruptible<T>(operation: impl FnOnce() -> T) -> T {
    let was_masked = IS_MASKED.replace(IS_RAISED.load(Ordering::SeqCst));
    let result = operation();
    IS_MASKED.set(was_masked);
    result
}
