//! The labels that transcripts give to speakers whom they cannot name.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::compile_pattern;

pub const UNKNOWN_SPEAKER: &str = "unknown";

/// Whether `label` is one such as `SPEAKER_00` or `A`, which means another person in each file.
pub fn is_generic_label(label: &str) -> bool {
    static LABEL: LazyLock<Regex> = LazyLock::new(|| {
        compile_pattern(r"^(?i:(?:speaker|spk)[ _-]?(?:\d+|[a-z])|[a-z]|unknown(?: speaker)?)$")
    });
    LABEL.is_match(label)
}

/// Also `S1` and `1`, which in a table may be the id of a study's participant.
pub fn is_diarization_label(label: &str) -> bool {
    is_generic_label(label) || label.trim_start_matches('S').parse::<u8>().is_ok()
}
