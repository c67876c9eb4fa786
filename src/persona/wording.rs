//! Putting attributes into sentences.

use super::classify::classify_dimension;
use super::grammar::{Gender, GrammaticalPerson};
use crate::store::personas::{Dimension, Persona};

const ADULT: u32 = 18;

/// The dimension that an attribute takes over. Any other attribute only adds a sentence.
pub fn get_attribute_dimension(attribute: &str) -> Option<Dimension> {
    match attribute {
        "age" | "gender" | "race" => Some(Dimension::ExternalFeatures),
        "country" | "area" => Some(Dimension::LivingEnvironment),
        "religion" | "language" | "other_languages" => Some(Dimension::CulturalBackground),
        _ => Dimension::from_name(attribute),
    }
}

/// A country's name as it follows "in".
pub fn add_article(country: &str) -> String {
    let markers = [
        "United ",
        "Republic",
        "Islands",
        "Philippines",
        "Netherlands",
        "Bahamas",
        "Gambia",
        "Maldives",
    ];
    let article = if markers.iter().any(|marker| country.contains(marker)) { "the " } else { "" };
    format!("{article}{country}")
}

pub struct SentenceBuilder<'a> {
    pub persona: &'a Persona,
    pub person: GrammaticalPerson,
}

impl SentenceBuilder<'_> {
    fn get_gender(&self) -> Gender {
        self.persona.gender.as_deref().map_or(Gender::Other, Gender::from_name)
    }

    /// A sentence with the persona as its subject. `verb` is as it follows "I".
    fn build_sentence(&self, verb: &str, rest: &str) -> String {
        let subject = ["She", "He", "They"][self.get_gender() as usize];
        match (self.person, subject, verb) {
            (GrammaticalPerson::First, ..) => format!("I {verb} {rest}."),
            (_, "They", "am") => format!("They are {rest}."),
            (_, "They", _) => format!("They {verb} {rest}."),
            (.., "am") => format!("{subject} is {rest}."),
            (.., "have") => format!("{subject} has {rest}."),
            _ => format!("{subject} {verb}s {rest}."),
        }
    }

    /// The sentence that tells of an attribute. Those that share a sentence give the same one.
    pub fn describe_attribute(&self, attribute: &str, value: &str) -> (Dimension, String) {
        let text = match (attribute, value.to_lowercase().as_str()) {
            ("age" | "gender", _) => self.build_sentence("am", &self.describe_person()),
            ("country" | "area", _) => self.build_sentence("live", &self.describe_residence()),
            _ if value.ends_with(['.', '!']) && value.contains(' ') => value.to_owned(),
            ("language" | "other_languages", _) => {
                self.build_sentence("speak", &self.format_languages())
            }
            ("race", "other race") => {
                self.build_sentence("am", "of a race that the census does not list")
            }
            ("religion", "unaffiliated" | "none") => self.build_sentence("have", "no religion"),
            ("religion", "folk religion") => {
                self.build_sentence("follow", "a traditional folk religion")
            }
            ("religion", "other religion" | "other") => {
                self.build_sentence("follow", "one of the world's smaller religions")
            }
            ("religion", name)
                if name.ends_with("ism") || name.ends_with("ity") || name == "islam" =>
            {
                self.build_sentence("follow", value)
            }
            ("race" | "religion" | "personality", _) => self.build_sentence("am", value),
            ("hobbies", _) => self.build_sentence("enjoy", value),
            ("special_skills", _) => self.build_sentence("am", &format!("good at {value}")),
            ("habits", _) => self.build_sentence("have", &format!("a habit of {value}")),
            _ => {
                let third = ["Her", "His", "Their"][self.get_gender() as usize];
                let owner = if self.person == GrammaticalPerson::First { "My" } else { third };
                format!("{owner} {} is {value}.", attribute.replace('_', " "))
            }
        };
        let sorted =
            || Some(classify_dimension(&text, self.person)).filter(|&d| d != Dimension::Experience);
        (
            get_attribute_dimension(attribute)
                .or_else(sorted)
                .unwrap_or(Dimension::CulturalBackground),
            text,
        )
    }

    /// The sentences that state the persona's age, gender, race, residence, religion and languages.
    pub fn describe_profile(&self) -> Vec<(Dimension, String)> {
        let names = ["age", "gender", "race", "country", "area", "religion", "language"];
        let describe =
            |name| Some(self.describe_attribute(name, &self.persona.get_attribute(name)?));
        let mut sentences: Vec<_> = names.into_iter().filter_map(describe).collect();
        sentences.dedup();
        sentences
    }

    /// Such as "Dutch, English and German".
    fn format_languages(&self) -> String {
        let lists = ["language", "other_languages"].map(|name| self.persona.get_attribute(name));
        let languages = lists.iter().flatten().flat_map(|list| list.split(", "));
        match languages.filter(|language| *language != "none").collect::<Vec<_>>().as_slice() {
            [] => "no other language".into(),
            [only] => (*only).into(),
            [first @ .., last] => format!("{} and {last}", first.join(", ")),
        }
    }

    /// Such as "a 34-year-old woman".
    pub fn describe_person(&self) -> String {
        let is_child = self.persona.age.is_some_and(|age| age < ADULT);
        let noun = match (self.get_gender(), &self.persona.gender) {
            (Gender::Female, _) => if is_child { "girl" } else { "woman" }.to_owned(),
            (Gender::Male, _) => if is_child { "boy" } else { "man" }.to_owned(),
            (_, Some(gender)) if !gender.eq_ignore_ascii_case("other") => {
                format!("{gender} person")
            }
            _ => "person".to_owned(),
        };
        match self.persona.age {
            Some(age @ (8 | 11 | 18 | 80..=89)) => format!("an {age}-year-old {noun}"),
            Some(age) => format!("a {age}-year-old {noun}"),
            None if noun.starts_with(['a', 'e', 'i', 'o', 'u']) => format!("an {noun}"),
            None => format!("a {noun}"),
        }
    }

    /// Such as "in the countryside in the Philippines".
    pub fn describe_residence(&self) -> String {
        let country = self.persona.country.as_deref().map(add_article);
        let area =
            self.persona.get_attribute("area").map(|area| match area.to_lowercase().as_str() {
                "urban" => "a town or city".to_owned(),
                "rural" => "the countryside".to_owned(),
                "suburban" => "the suburbs".to_owned(),
                _ => area,
            });
        let places: Vec<_> =
            area.into_iter().chain(country).map(|place| format!("in {place}")).collect();
        places.join(" ")
    }
}
