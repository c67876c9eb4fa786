//! Notes and progress bars, for the host or else on standard error. Bars are drawn on a terminal only.

use std::cell::RefCell;
use std::io::Write;
use std::sync::LazyLock;

use foldhash::HashSet;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use crate::host::{Progress, find_host};

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

thread_local! {
    /// The notes so far, inside [`deduplicate_notes`].
    static SHOWN_NOTES: RefCell<Option<HashSet<String>>> = const { RefCell::new(None) };
}

/// Runs `operation`, whose steps may give the same note, and drops the notes that repeat. It nests.
pub fn deduplicate_notes<T>(operation: impl FnOnce() -> T) -> T {
    if SHOWN_NOTES.with_borrow(Option::is_some) {
        return operation();
    }
    SHOWN_NOTES.set(Some(HashSet::default()));
    let result = operation();
    SHOWN_NOTES.set(None);
    result
}

/// Tells the user something that is not a result.
pub fn note(message: impl AsRef<str>) {
    let message = escape_control_characters(message.as_ref());
    if SHOWN_NOTES
        .with_borrow_mut(|shown| shown.as_mut().is_some_and(|shown| !shown.insert(message.clone())))
    {
        return;
    }
    if let Some(host) = find_host() {
        return host.show_note(&message);
    }
    // A closed standard error is no reason to stop the operation.
    let _ = BARS.suspend(|| writeln!(std::io::stderr(), "{message}"));
}

/// `text` with its control characters spelled out, so that a terminal does not obey them.
pub fn escape_control_characters(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() && c != '\n' {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// A bar over `total` items, which disappears when it is dropped.
pub fn create_bar(label: &str, total: usize) -> ProgressBar {
    create_styled_bar(label, total as u64, "{msg} {wide_bar} {pos}/{len}, {eta} left")
}

pub fn create_download_bar(label: &str, bytes: u64) -> ProgressBar {
    create_styled_bar(label, bytes, "{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left")
}

fn create_styled_bar(label: &str, total: u64, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates above are valid");
    let bar =
        ProgressBar::new(total).with_style(style).with_message(escape_control_characters(label));
    let Some(host) = find_host() else {
        return BARS.add(bar.with_finish(ProgressFinish::AndClear));
    };
    bar.set_draw_target(ProgressDrawTarget::hidden());
    host.track_progress(Progress(bar.downgrade()));
    bar
}
