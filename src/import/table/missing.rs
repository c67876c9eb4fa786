//! The ways to write that a value is absent.

const MISSING_MARKS: [&str; 11] =
    ["", "NA", "N/A", "#N/A", "NaN", "<NA>", "NULL", "None", "\\N", "-", "."];
const ERROR_VALUES: [&str; 9] =
    ["#NAME?", "#VALUE!", "#DIV/0!", "#REF!", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"];
/// In lower case, without spaces and punctuation. The first two are Prolific's.
const NON_ANSWERS: &str = "consentrevoked dataexpired unknown unk missing na dk dontknow idontknow donotknow \
    notsure unsure refused refusal declined withheld undisclosed unspecified skipped redacted noanswer \
    noresponse nodata notapplicable notavailable notanswered notstated notspecified notgiven notprovided \
    notreported notdisclosed";
/// What "prefer not to say" and its variants contain.
const REFUSAL_PHRASES: [&str; 9] = [
    "prefernot",
    "rathernot",
    "choosenot",
    "declineto",
    "declinedto",
    "refuseto",
    "notwishto",
    "notwantto",
    "dontwantto",
];

/// Whether a survey answer or a number is absent. An utterance such as `NA` is not.
pub fn is_missing(text: &str) -> bool {
    let text = text.trim();
    MISSING_MARKS.iter().any(|mark| mark.eq_ignore_ascii_case(text))
}

/// Whether a spreadsheet wrote `text` for a formula that failed.
pub fn is_error_value(text: &str) -> bool {
    ERROR_VALUES.contains(&text)
}

/// Whether `text` says in words that an answer is unknown or withheld.
pub fn is_non_answer(text: &str) -> bool {
    let key: String =
        text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect();
    text.trim() == "?"
        || NON_ANSWERS.split_whitespace().any(|known| known == key)
        || REFUSAL_PHRASES.iter().any(|phrase| key.contains(phrase))
}

/// Whether `number` is one that survey programs and codebooks use for no answer.
pub fn is_missing_code(number: f64) -> bool {
    [-66.0, -77.0, -88.0, -97.0, -98.0, -99.0, -999.0, -9999.0].contains(&number)
}
