//! What sentences imply about their persona's age and gender.

use std::sync::LazyLock;

use regex::{Regex, RegexSet};

use super::compile_word_pattern;
use super::grammar::{Gender, GrammaticalPerson};
use crate::store::personas::{Persona, Sentence};
use crate::text::parse_asset_rows;

pub const MAX_AGE: u32 = 120;
/// "In 1992" is counted back from the year of the population tables, so results never drift.
const REFERENCE_YEAR: u32 = 2025;
const WORKING_AGE: u32 = 18;
const EARLIEST_MEMORY: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DemographicConstraints {
    pub min_age: u32,
    pub max_age: u32,
    /// An age above this is unusual but no contradiction: a student of 60.
    pub typical_max_age: u32,
    pub gender: Option<Gender>,
    /// Whether no change of words could give it another gender, as with a pregnancy.
    pub gender_is_fixed: bool,
}

struct Patterns {
    cues: RegexSet,
    /// For each cue: its constraints, and whether it holds in a sentence about a relative.
    cue_constraints: Vec<(DemographicConstraints, bool)>,
    about_relative: Regex,
    age: Regex,
    decade: Regex,
    grade: Regex,
    past_age: Regex,
    childs_age: Regex,
    span: Regex,
    lifelong: Regex,
    year: Regex,
    always_female: Regex,
    transgender: Regex,
    nonbinary: Regex,
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    let rows: Vec<[&str; 4]> =
        parse_asset_rows(include_str!("../../assets/personas/age_cues.tsv")).collect();
    let cue_constraints = rows.iter().map(|[min_age, usual, max_age, pattern]| {
        let ages = DemographicConstraints::from_age_range(
            min_age.parse().unwrap_or(0),
            max_age.parse().unwrap_or(MAX_AGE),
        );
        let constraints =
            DemographicConstraints { typical_max_age: usual.parse().unwrap_or(MAX_AGE), ..ages };
        (constraints, pattern.trim_start_matches('^').starts_with("my "))
    });
    Patterns {
        cues: super::compile_word_patterns(rows.iter().map(|row| row[3])),
        cue_constraints: cue_constraints.collect(),
        about_relative: compile_word_pattern(
            r"^my (\w+ )?(mom|mother|mum|dad|father|parents?|brothers?|sisters?|husband|wife|sons?|daughters?|kids|children|grand\w+|uncle|aunt|friends?|dogs?|cats?)",
        ),
        age: compile_word_pattern(
            r"(?:i am|i just turned|i turned) (?:only |almost |now |just )?(\d{1,3})(?: years? old| years of age| years young|$| and| but)|(?:i am an?|as an?|^an?|^) ?(\d{1,3}) years? old|^aged? (\d{1,3})",
        ),
        decade: compile_word_pattern(
            r"(i am (?:an? (?:\w+ ){1,3})?)?in my (?:early |mid |late )?(\d0) ?s",
        ),
        grade: compile_word_pattern(
            r"i (?:am (?:\w+ )?in|go to|goes to|just started) (?:the )?(\d\d?)(?:st|nd|rd|th) grade",
        ),
        past_age: compile_word_pattern(
            r"(?:when i was|at the age of|at age|since i was|until i was) (\d\d)",
        ),
        childs_age: compile_word_pattern(
            r"my (?:\w+ )?(?:son|daughter|child) is (\d\d?)|(?:my|have an?) (\d\d?) years? old (?:son|daughter|child)",
        ),
        span: compile_word_pattern(
            r"(\d\d?|a|several) (?:\w+ )??(years?|decades?)( old| older| younger| from now)?",
        ),
        lifelong: compile_word_pattern(
            "lived?|lives|living|known|played|playing|friends?|born|moved|grew|of high school",
        ),
        year: compile_word_pattern(
            r"(born )?(?:in|since|from|of) (?:the )?(19[3-9]\d|20[012]\d)s?",
        ),
        always_female: compile_word_pattern(
            r"(am|was|got) (\w+ ){0,2}pregnant|gave birth|my pregnancy|maternity leave|am an? nun|am (an? )?(\w+ )?lesbian",
        ),
        transgender: compile_word_pattern(
            r"trans(?:gender)? (?:(woman|girl)|man|guy)|transitioned to (?:an? )?(?:(female|woman)|male|man)",
        ),
        nonbinary: compile_word_pattern(
            r"i am (an? )?(\d+ year old )?(non ?binary|genderfluid|genderqueer|agender)",
        ),
    }
});

impl DemographicConstraints {
    pub const NONE: Self = Self::from_age_range(0, MAX_AGE);

    pub const fn from_age_range(min_age: u32, max_age: u32) -> Self {
        Self { min_age, max_age, typical_max_age: MAX_AGE, gender: None, gender_is_fixed: false }
    }

    pub fn from_profile(age: Option<u32>, gender: Option<&str>) -> Self {
        let ages = age.map_or(Self::NONE, |age| Self::from_age_range(age, age));
        Self { gender: gender.map(Gender::from_name), ..ages }
    }

    /// The profile has the last word, then the earlier sentence.
    pub fn from_persona(persona: &Persona) -> Self {
        let profile = Self::from_profile(persona.age, persona.gender.as_deref());
        profile.intersect(Self::from_sentences(
            &persona.sentences,
            detect_grammatical_person(&persona.sentences),
        ))
    }

    pub fn from_sentences<'a>(
        sentences: impl IntoIterator<Item = &'a Sentence>,
        person: GrammaticalPerson,
    ) -> Self {
        sentences
            .into_iter()
            .fold(Self::NONE, |all, next| all.intersect(Self::from_text(&next.text, person)))
    }

    pub fn from_text(text: &str, person: GrammaticalPerson) -> Self {
        Self::from_normalized(text, &person.normalize_text(text), person)
    }

    /// `normalized` is [`GrammaticalPerson::normalize_text`] of `text`.
    pub fn from_normalized(text: &str, normalized: &str, person: GrammaticalPerson) -> Self {
        let patterns = &*PATTERNS;
        let is_own = !patterns.about_relative.is_match(normalized);
        let mut constraints = if is_own { Self::from_numbers(normalized) } else { Self::NONE };
        if let Some(age) = capture_number(&patterns.childs_age, normalized) {
            constraints = constraints.intersect(Self::from_age_range(age + WORKING_AGE, MAX_AGE));
        }
        for (cue, holds_of_relative) in
            patterns.cues.matches(normalized).iter().map(|index| patterns.cue_constraints[index])
        {
            if is_own || holds_of_relative {
                constraints = constraints.intersect(cue);
            }
        }
        let fixed_gender = find_fixed_gender(normalized).filter(|_| is_own);
        constraints.gender_is_fixed = fixed_gender.is_some();
        constraints.gender = fixed_gender.or_else(|| person.find_gender(text, normalized));
        constraints
    }

    fn from_numbers(normalized: &str) -> Self {
        let patterns = &*PATTERNS;
        if !normalized.contains(|c: char| c.is_ascii_digit()) && !normalized.contains("decade") {
            return Self::NONE;
        }
        if let Some(age) = capture_number(&patterns.age, normalized).filter(|&age| age <= MAX_AGE) {
            return Self::from_age_range(age, age);
        }
        if let Some(grade) = capture_number(&patterns.grade, normalized) {
            return Self::from_age_range(grade + 5, grade + 6);
        }
        let mut min_age = capture_number(&patterns.past_age, normalized).unwrap_or(0);
        if let Some(captures) = patterns.decade.captures(normalized) {
            min_age = min_age.max(captures[2].parse().unwrap_or(0));
            if captures.get(1).is_some() {
                return Self::from_age_range(min_age, min_age + 9);
            }
        }
        let start =
            if patterns.lifelong.is_match(normalized) { EARLIEST_MEMORY } else { WORKING_AGE };
        for captures in
            patterns.span.captures_iter(normalized).filter(|captures| captures.get(3).is_none())
        {
            let count = captures[1].parse().unwrap_or(if &captures[1] == "a" { 1 } else { 3 });
            let years = if captures[2].starts_with('d') { count * 10 } else { count };
            // A few years fit in a childhood too.
            min_age = min_age.max(if years < 4 { 0 } else { start + years });
        }
        for captures in patterns.year.captures_iter(normalized) {
            let ago = REFERENCE_YEAR.saturating_sub(captures[2].parse().unwrap_or(REFERENCE_YEAR));
            if captures.get(1).is_some() && !captures[0].ends_with('s') {
                return Self::from_age_range(ago.saturating_sub(1), ago + 2);
            }
            min_age = min_age.max(ago + start);
        }
        Self::from_age_range(min_age.min(100), MAX_AGE)
    }

    pub fn get_exact_age(self) -> Option<u32> {
        (self.min_age == self.max_age).then_some(self.min_age)
    }

    pub fn agrees_on_age(self, other: Self) -> bool {
        self.min_age.max(other.min_age) <= self.max_age.min(other.max_age)
    }

    pub fn agrees_on_gender(self, other: Self) -> bool {
        self.gender.zip(other.gender).is_none_or(|(a, b)| a == b)
    }

    /// Both together. Where they disagree, `self` stands.
    pub fn intersect(mut self, other: Self) -> Self {
        if self.agrees_on_age(other) {
            self.min_age = self.min_age.max(other.min_age);
            self.max_age = self.max_age.min(other.max_age);
            self.typical_max_age = self.typical_max_age.min(other.typical_max_age);
        }
        if self.agrees_on_gender(other) {
            self.gender = self.gender.or(other.gender);
            self.gender_is_fixed |= other.gender_is_fixed;
        }
        self
    }
}

fn find_fixed_gender(normalized: &str) -> Option<Gender> {
    if PATTERNS.always_female.is_match(normalized) {
        return Some(Gender::Female);
    }
    if PATTERNS.nonbinary.is_match(normalized) {
        return Some(Gender::Other);
    }
    let captures =
        PATTERNS.transgender.captures(normalized).filter(|_| normalized.starts_with("i "))?;
    Some(if captures.get(1).or(captures.get(2)).is_some() { Gender::Female } else { Gender::Male })
}

pub fn detect_grammatical_person(sentences: &[Sentence]) -> GrammaticalPerson {
    GrammaticalPerson::from_sentences(sentences.iter().map(|sentence| &*sentence.text))
}

/// Gives a persona the age and the gender that its sentences state, where it has none.
pub fn complete_profile(persona: &mut Persona) {
    if persona.age.is_none() || persona.gender.is_none() {
        let constraints = DemographicConstraints::from_persona(persona);
        persona.age = constraints.get_exact_age();
        persona.gender =
            persona.gender.take().or_else(|| constraints.gender?.get_name().map(String::from));
    }
}

fn capture_number(pattern: &Regex, normalized: &str) -> Option<u32> {
    // Most sentences do not match, and finding that out is far cheaper than capturing.
    let captures = pattern.is_match(normalized).then(|| pattern.captures(normalized))??;
    captures.iter().skip(1).flatten().next()?.as_str().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn extract_constraints(text: &str) -> DemographicConstraints {
        DemographicConstraints::from_text(text, GrammaticalPerson::from_sentences([text]))
    }

    #[test]
    fn age_constraints_are_extracted_from_text() {
        for (text, min_age, max_age) in [
            ("i'm twenty-five years old.", 25, 25),
            ("i m 32.", 32, 32),
            ("She is a 70-year-old widow.", 70, 70),
            ("I am in my late forties.", 40, 49),
            ("I retired after forty years as a welder.", 58, MAX_AGE),
            ("He spent three decades at sea.", 48, MAX_AGE),
            ("i won a gold medal in the 1992 olympics.", 51, MAX_AGE),
            ("My son is 30 years old.", 48, MAX_AGE),
            ("i am in third grade.", 8, 9),
            ("My dad retired after forty years.", 0, MAX_AGE),
            ("I have a 12 year old dog.", 0, MAX_AGE),
            ("I am 6 feet tall.", 0, MAX_AGE),
        ] {
            assert_eq!(
                (extract_constraints(text).min_age, extract_constraints(text).max_age),
                (min_age, max_age),
                "{text}"
            );
        }
    }

    #[test]
    fn mentioning_a_partner_does_not_constrain_gender() {
        for (text, gender) in [
            ("I am a 30-year-old Asian woman.", Some(Gender::Female)),
            ("i'm a stay at home dad.", Some(Gender::Male)),
            ("His shop sells maps.", Some(Gender::Male)),
            ("I gave birth in May.", Some(Gender::Female)),
            ("My wife is a pilot.", None),
            ("I am married to a wonderful man.", None),
        ] {
            assert_eq!(extract_constraints(text).gender, gender, "{text}");
        }
    }
}
