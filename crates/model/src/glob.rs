//! Patterns over channel and project names, in which `*` stands for any text.

use std::fmt;
use std::str::FromStr;

use wildmatch::WildMatch;

use wheel::packaging::name::normalize;
use wheel::packaging::text::quote;

use crate::refusal::Refusal;

const MAX_LENGTH: usize = 200;
/// For every list of patterns, channels or upstreams in a setting.
pub const MAX_LIST: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub struct Glob(WildMatch);

impl Glob {
    /// `name` is normalised.
    pub fn matches(&self, name: &str) -> bool {
        self.0.matches(name)
    }

    /// The one name that it matches, if it has no wildcard.
    pub fn literal(&self) -> Option<String> {
        let text = self.to_string();
        if text.contains('*') { None } else { Some(text) }
    }

    /// Whether this matches all that `other` does. With `*` as the only wildcard, matching its text shows that.
    pub fn covers(&self, other: &Self) -> bool {
        self.matches(&other.to_string())
    }
}

pub fn any_matches(globs: &[Glob], name: &str) -> bool {
    globs.iter().any(|glob| glob.matches(name))
}

pub fn check_list_length(what: &str, length: usize) -> Result<(), Refusal> {
    if length > MAX_LIST {
        return Err(Refusal::invalid(format!(
            "There are {length} {what}. Give at most {MAX_LIST}."
        )));
    }
    Ok(())
}

impl FromStr for Glob {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let pattern = normalize(text.trim());
        let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '*');
        if pattern.is_empty() || pattern.len() > MAX_LENGTH || !pattern.chars().all(allowed) {
            return Err(Refusal::invalid(format!(
                "{} is not a name pattern. Write one name of up to {MAX_LENGTH} characters, with * for any text: 'acme-*'.",
                quote(text)
            )));
        }
        Ok(Self(WildMatch::new(&pattern)))
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

wheel::serde_as_text!(Glob);

/// Reads a list of texts, and counts them before it parses them, since a short expectation stands for many cells.
pub(crate) fn short_list<'de, D: serde::Deserializer<'de>, T: FromStr<Err = Refusal>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    let texts = <Vec<String> as serde::Deserialize>::deserialize(deserializer)?;
    let parsed = check_list_length("expectations", texts.len())
        .and_then(|()| texts.iter().map(|text| text.parse()).collect());
    parsed.map_err(serde::de::Error::custom)
}
