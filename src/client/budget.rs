//! A limit on the tokens that one call may spend, over all of its models.

use foldhash::HashSet;

use crate::error::{Result, bail};
use crate::model::{Request, Usage};

/// No request starts once the limit is reached. Requests in flight are paid for, so they finish
/// and are returned first; only then does [`Budget::check_limit`] fail.
#[derive(Default)]
pub struct Budget {
    limit: Option<usize>,
    spent: usize,
    in_flight: usize,
    has_rejected_request: bool,
    /// A session cannot be resumed later, so one that has started may finish.
    sessions: HashSet<String>,
}

impl Budget {
    pub fn new(limit: Option<usize>) -> Self {
        Self { limit, ..Self::default() }
    }

    /// Returns whether `request` may be sent.
    pub fn admit_request(&mut self, request: &Request) -> bool {
        let has_started = request.session.as_ref().is_some_and(|id| self.sessions.contains(id));
        if self.limit.is_some_and(|limit| self.spent >= limit) && !has_started {
            self.has_rejected_request = true;
            return false;
        }
        self.sessions.extend(request.session.clone());
        self.in_flight += 1;
        true
    }

    pub fn record_usage(&mut self, usage: Usage) {
        self.spent += usage.prompt_tokens + usage.completion_tokens;
        self.in_flight -= 1;
    }

    pub fn check_limit(&self) -> Result<()> {
        match self.limit {
            Some(limit) if self.has_rejected_request && self.in_flight == 0 => bail!(
                "the budget of {limit} tokens is spent ({} used); the work so far is kept, and repeating the call continues it",
                self.spent
            ),
            _ => Ok(()),
        }
    }
}
