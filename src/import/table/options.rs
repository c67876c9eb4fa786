//! How to read a table.

/// What a file cannot say about itself.
#[derive(Clone, Default)]
pub struct Options {
    /// In place of the file's extension.
    pub format: Option<String>,
    pub encoding: Option<String>,
    pub delimiter: Option<u8>,
    pub sheet: Option<String>,
    /// If false, the columns are `column1`, `column2`, ... By default true, unless the first row is all numbers.
    pub has_header: Option<bool>,
    /// Keep text as it is: the `'` before a formula, `#NAME?`, and `unknown` among numbers.
    pub exact: bool,
    /// The rows are people's answers, so any rare word or a code such as -99 among numbers is no answer.
    pub is_survey: bool,
}
