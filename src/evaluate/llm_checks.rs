//! The checks of kind `llm_rubric`: statements about a dialogue that a judge finds true or false.

use super::choice::{build_choice_request, parse_reason};
use super::transcript::quote_text;
use crate::model::{Failure, Reply, Request};
use crate::store::checks::{CheckResult, RunCheck};

const YES: &str = "Yes";
const NO: &str = "No";
const UNKNOWN: &str = "Unknown";

pub fn is_llm_check(check: &RunCheck) -> bool {
    check.kind == "llm_rubric"
}

/// `material` shows the whole dialogue or, if `is_partial`, a part that may not decide the statement.
pub(super) fn build_request(material: &str, check: &RunCheck, is_partial: bool) -> Request {
    let (question, choices): (_, &[_]) = match is_partial {
        false => ("Is the statement true of the conversation? Answer Yes or No.", &[YES, NO]),
        true => (
            "Answer Yes if this part supports the statement, No if it contradicts the statement, or Unknown if that depends on the other parts.",
            &[YES, NO, UNKNOWN],
        ),
    };
    let text = format!("{material}\n\nA statement: {}\n{question}", quote_text(&check.definition));
    build_choice_request(text, "", choices)
}

/// `replies` has one reply for each part. One contradiction fails the check.
pub(super) fn combine_replies(
    check: &RunCheck,
    replies: &Result<Vec<&Reply>, &Failure>,
) -> CheckResult {
    let (passed, reason) = match replies {
        Err(failure) => (None, Some(failure.to_string())),
        Ok(replies) => {
            let find_answer = |answer| replies.iter().find(|reply| reply.text == answer);
            match find_answer(NO).or(find_answer(YES)) {
                Some(reply) => (Some(reply.text == YES), parse_reason(reply)),
                None => (None, Some("no part of the dialogue decides the statement".into())),
            }
        }
    };
    CheckResult { name: check.name.clone(), passed, reason }
}
