//! The reason that someone gives for a change.

use wheel::packaging::text::printable;

use crate::refusal::{Refusal, Result};

/// A yank's reason goes on every page that lists the file.
pub const MAX_REASON_CHARS: usize = 1000;

/// Checks a reason's length and returns it as one line, since installers print it to a terminal.
pub fn read_reason(text: &str) -> Result<String> {
    if text.chars().count() > MAX_REASON_CHARS {
        return Err(Refusal::invalid(format!(
            "The reason is over {MAX_REASON_CHARS} characters. Shorten it."
        )));
    }
    Ok(printable(
        &text.split_whitespace().collect::<Vec<_>>().join(" "),
    ))
}
