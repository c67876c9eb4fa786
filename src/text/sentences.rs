//! Sentence boundaries.

const ABBREVIATIONS: [&str; 14] =
    ["mr", "mrs", "ms", "dr", "prof", "st", "mt", "jr", "sr", "vs", "e.g", "i.e", "u.s", "u.k"];
const FULL_WIDTH_STOPS: [char; 3] = ['。', '！', '？'];
const FULL_WIDTH_CLOSERS: [char; 3] = ['」', '』', '）'];

/// Splits at line ends, and at white space after `.`, `!` or `?`. The case of the next word is
/// ignored, since much chat is typed in lower case. A full-width stop needs no space after it.
pub fn split_sentences(text: &str) -> Vec<&str> {
    let mut sentences = Vec::new();
    let (mut start, mut end) = (0, 0);
    let is_full_width_end = |c| FULL_WIDTH_STOPS.contains(&c) || FULL_WIDTH_CLOSERS.contains(&c);
    for piece in text.split_inclusive(|c: char| c.is_whitespace() || is_full_width_end(c)) {
        end += piece.len();
        let is_boundary = if piece.ends_with(is_full_width_end) {
            !text[end..].starts_with(is_full_width_end)
                && text[start..end].trim_end_matches(FULL_WIDTH_CLOSERS).ends_with(FULL_WIDTH_STOPS)
        } else {
            piece.ends_with('\n') || ends_sentence(piece.trim_end())
        };
        if is_boundary || end == text.len() {
            sentences.push(text[start..end].trim());
            start = end;
        }
    }
    sentences.retain(|sentence| !sentence.is_empty());
    sentences
}

fn ends_sentence(word: &str) -> bool {
    let word = word.trim_end_matches(['"', '\'', ')', '\u{201d}', '\u{2019}']);
    let Some(stem) = word.strip_suffix('.') else {
        return word.ends_with(['!', '?', '…', '؟', '।']);
    };
    let is_initial = stem.len() == 1 && stem != "I" && stem.starts_with(char::is_uppercase);
    !is_initial && !ABBREVIATIONS.iter().any(|abbreviation| abbreviation.eq_ignore_ascii_case(stem))
}
