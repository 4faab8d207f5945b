//! A plan: a short text that stands for exactly the changes that a dry run has shown.
//!
//! Whoever asks first sends it back with the real request. The service works the changes out again, and refuses if they
//! differ. So nothing that came in between is changed unseen.

use crate::hash::Hasher;
use crate::refusal::{Refusal, Result};

const DIGITS: usize = 16;

/// The plan for some changes, each of which is given as one line.
pub fn of(changes: impl IntoIterator<Item = String>) -> String {
    let mut hasher = Hasher::default();
    for change in changes {
        hasher.update(change.as_bytes());
        hasher.update(b"\n");
    }
    hasher.finish().first_digits(DIGITS)
}

/// Refuses unless `actual` is the plan that was `shown`. A request that was shown nothing has no plan to keep to.
pub fn need_as_shown(shown: Option<&str>, actual: &str) -> Result<()> {
    if shown.is_some_and(|shown| shown != actual) {
        return Err(Refusal::invalid(
            "The files have changed since you were asked, so nothing was done. Look again.",
        ));
    }
    Ok(())
}
