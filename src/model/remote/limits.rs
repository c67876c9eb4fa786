//! Limits that apply to both servers and programs.

use std::time::Duration;

pub const MAX_REPLY_BYTES: usize = 4 << 20;
/// Short, because a caller may be waiting on a second model too.
pub const POLL_TIMEOUT: Duration = Duration::from_millis(10);
