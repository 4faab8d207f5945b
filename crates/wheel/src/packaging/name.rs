//! Project names.

use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::text::quote;

const MAX_LENGTH: usize = 200;

/// A valid project name, normalised as in PEP 503.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ProjectName(Arc<str>);

#[derive(Debug, thiserror::Error)]
#[error(
    "{} is not a project name. Use up to {MAX_LENGTH} ASCII letters, digits, '.', '_' and '-', \
     with a letter or digit at each end.",
    quote(.0)
)]
pub struct InvalidName(String);

impl ProjectName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for ProjectName {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        let alphanumeric = |c: char| c.is_ascii_alphanumeric();
        let valid = text.len() <= MAX_LENGTH
            && text.starts_with(alphanumeric)
            && text.ends_with(alphanumeric)
            && text.chars().all(|c| alphanumeric(c) || is_separator(c));
        if valid {
            Ok(Self(normalize(text).into()))
        } else {
            Err(InvalidName(text.to_owned()))
        }
    }
}

/// Lowers the case and collapses separators. Globs over names are normalised the same way.
pub fn normalize(text: &str) -> String {
    let mut name = String::with_capacity(text.len());
    for c in text.chars() {
        if !is_separator(c) {
            name.push(c.to_ascii_lowercase());
        } else if !name.ends_with('-') {
            name.push('-');
        }
    }
    name
}

fn is_separator(c: char) -> bool {
    matches!(c, '.' | '_' | '-')
}

impl Borrow<str> for ProjectName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ProjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_name_are_equal() {
        for spelling in ["Tide.Tables", "tide_tables", "TIDE-_.tables"] {
            assert_eq!(
                spelling.parse::<ProjectName>().unwrap().as_str(),
                "tide-tables"
            );
        }
    }

    #[test]
    fn refuses_what_is_no_name() {
        for text in ["", "-a", "a.", "a b", "../a", "café", &"a".repeat(201)] {
            assert!(text.parse::<ProjectName>().is_err(), "{text}");
        }
    }
}
