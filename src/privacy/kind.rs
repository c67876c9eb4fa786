//! The kinds of personal data.

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    GivenName,
    /// Also a rare proper noun, which may be a person, an employer or a village.
    FamilyName,
    Email,
    Link,
    Username,
    /// A password, a PIN or a card's security code.
    Secret,
    Address,
    BirthDate,
    Phone,
    Card,
    Number,
    /// Letters and digits, such as a postcode or a booking code.
    Code,
    Health,
    /// A row of `pii_patterns`, by name.
    Custom(String),
}

impl Kind {
    pub fn get_label(&self) -> &str {
        match self {
            Self::GivenName | Self::FamilyName => "name",
            Self::Email => "email",
            Self::Link => "link",
            Self::Username => "username",
            Self::Secret => "secret",
            Self::Address => "address",
            Self::BirthDate => "birth_date",
            Self::Phone => "phone",
            Self::Card => "card",
            Self::Number => "number",
            Self::Code => "code",
            Self::Health => "health",
            Self::Custom(name) => name,
        }
    }

    pub fn is_name(&self) -> bool {
        matches!(self, Self::GivenName | Self::FamilyName)
    }
}

/// A personal value, as it is first written in a dialogue.
#[derive(Clone, Debug)]
pub struct Finding {
    pub kind: Kind,
    pub value: String,
}

impl Finding {
    pub fn new(kind: Kind, value: &str) -> Self {
        Self { kind, value: value.to_owned() }
    }
}
