//! What one Wheelyard tells another that has it as an upstream, beyond what the Simple API can say of a file.

use serde::{Deserialize, Serialize};

use wheel::native::{READER_VERSION, Summary};
use wheel::packaging::variant::Variant;

/// The header by which a Wheelyard asks for such a page.
pub const RELAY_HEADER: &str = "wheelyard-relay";

/// It holds only for the channels that have that upstream, and is never taken as a fact about the file's hash.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Relayed {
    /// The view that it was placed in.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub placement: String,
    /// Why it is blocked there, in words that follow "is".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked: Option<String>,
    /// What its binaries show, and which version of the reader says so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub facts: Option<(i64, Summary)>,
}

impl Relayed {
    pub fn placement(&self) -> Variant {
        Variant::from_words(&self.placement).unwrap_or_default()
    }

    /// None if another version has read the wheel, whose summary may mean something else.
    pub fn summary(&self) -> Option<&Summary> {
        let (reader, summary) = self.facts.as_ref()?;
        (*reader == READER_VERSION).then_some(summary)
    }
}
