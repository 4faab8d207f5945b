//! What a page says before it acts, and afterwards.

use model::history::diff::Difference;

use crate::visit::Fields;

#[derive(Default)]
pub struct Question {
    pub title: String,
    pub effect: String,
    pub warnings: Vec<String>,
    /// Each a heading, and the files below it.
    pub lists: Vec<(String, Vec<String>)>,
    pub difference: Option<Difference>,
    /// Where something must be chosen first: each a word and a link.
    pub choices: Vec<(String, String)>,
    /// Identifies the changes that are shown, so that only those are made.
    pub plan: String,
    /// The button's label. There is no button if there is nothing to do, or something must be chosen first.
    pub button: Option<String>,
    pub is_dangerous: bool,
    pub takes_reason: bool,
}

pub struct Done {
    pub text: String,
    /// The number by which it can be undone.
    pub action: Option<i64>,
    /// Where to go, if not back.
    pub next: Option<String>,
}

impl Done {
    /// The outcome of an action that cannot be undone.
    pub fn for_good(text: String) -> Self {
        Self {
            text,
            action: None,
            next: None,
        }
    }
}

/// The plan that a form sends back. A program that posts without having been shown anything has none.
pub fn plan_in(form: &Fields) -> Option<String> {
    form.given("plan").map(str::to_owned)
}
