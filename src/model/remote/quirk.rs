//! Deviations of a server from the standard chat request, detected from its responses.

/// A change to the request that a server requires. It applies for the rest of the run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quirk {
    MaxCompletionTokens,
    NoTemperature,
    NoSeed,
    NoSystemMessage,
    NoResponseFormat,
    ReasoningTokens,
}

impl Quirk {
    /// A note for the user, if the quirk can affect the result.
    pub fn get_notice(self) -> Option<&'static str> {
        match self {
            Self::MaxCompletionTokens => None,
            Self::NoTemperature => Some("takes no temperature, so its own is used"),
            Self::NoSeed => Some("takes no seed"),
            Self::NoSystemMessage => Some("takes no system message, so that joins the first one"),
            Self::NoResponseFormat => {
                Some("takes no response_format, so its answers are parsed as text")
            }
            Self::ReasoningTokens => Some("reasons before it writes, so it is given more tokens"),
        }
    }

    /// The quirks that the body of an error indicates.
    pub fn find_in_error(error: &str) -> impl Iterator<Item = Self> {
        let error = error.to_lowercase();
        let contains_any = |words: &[&str]| words.iter().any(|word| error.contains(word));
        let rejects = contains_any(&[
            "support",
            "unknown",
            "unrecognized",
            "not allowed",
            "not permitted",
            "deprecated",
            "is allowed",
            "only be set",
        ]);
        let system = contains_any(&["system", "developer instruction"])
            && (rejects || contains_any(&["not enabled"]));
        let patterns = [
            (Self::NoResponseFormat, contains_any(&["response_format", "schema", "grammar"])),
            (Self::MaxCompletionTokens, rejects && contains_any(&["max_tokens"])),
            (Self::NoTemperature, rejects && contains_any(&["temperature"])),
            (Self::NoSeed, rejects && contains_any(&["seed"])),
            (Self::NoSystemMessage, system || contains_any(&["must alternate"])),
        ];
        patterns.into_iter().filter_map(|(quirk, named)| named.then_some(quirk))
    }
}
