//! Refusals in words for those who use twine, uv or pip.

use http::HeaderValue;

use model::advice::Advice;
use model::refusal::Refusal;

use serving::{Response, error};

/// `accept` is the request's header of that name.
pub fn refuse(refusal: &Refusal, accept: Option<&HeaderValue>) -> Response {
    let message = refusal.worded(advise);
    let accepted = accept
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default();
    if accepted.to_ascii_lowercase().contains(error::PROBLEM_JSON) {
        return error::with_reason(error::problem(refusal, message.clone()), &message);
    }
    error::plain_saying(refusal, &message)
}

/// Whoever can act on the other advice runs the commands, so it stays in their words.
fn advise(advice: &Advice) -> String {
    match advice {
        Advice::NewVersionOrSkip => {
            "Use a new version, or add ?skip_existing=true to the upload URL to keep the first."
                .to_owned()
        }
        other => other.for_commands(),
    }
}
