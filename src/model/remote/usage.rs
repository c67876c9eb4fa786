//! The token counts that a server reports.

use serde_json::Value;

/// Each count is `None` if the server omits it.
pub struct ReportedUsage {
    pub prompt_tokens: Option<usize>,
    /// Reasoning included.
    pub completion_tokens: Option<usize>,
    pub has_reasoning: bool,
}

/// OpenAI counts reasoning within the completion. xAI counts it beside the completion, and Gemini
/// only in the total.
pub fn parse_usage(body: &Value) -> ReportedUsage {
    let get_count = |pointers: &[&str]| {
        let count = pointers.iter().find_map(|pointer| body["usage"].pointer(pointer)?.as_u64());
        count.map(|count| count.min(1 << 32) as usize)
    };
    let prompt_tokens = get_count(&["/prompt_tokens", "/input_tokens"]);
    let stated = get_count(&["/completion_tokens", "/output_tokens"]);
    let reasoning = get_count(&[
        "/completion_tokens_details/reasoning_tokens",
        "/output_tokens_details/reasoning_tokens",
        "/reasoning_tokens",
    ]);
    let completion_tokens = match get_count(&["/total_tokens"]).zip(prompt_tokens) {
        Some((total, prompt)) => stated.max(Some(total.saturating_sub(prompt))),
        None if reasoning > stated => reasoning.map(|count| count + stated.unwrap_or(0)),
        None => stated,
    };
    let has_reasoning = reasoning > Some(0) || completion_tokens > Some(stated.unwrap_or(0));
    ReportedUsage { prompt_tokens, completion_tokens, has_reasoning }
}
