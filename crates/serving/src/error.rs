//! Refusals as responses.

use axum::response::IntoResponse;
use http::{HeaderName, HeaderValue, StatusCode, header};
use hyper::ext::ReasonPhrase;

use model::api::Problem;
use model::refusal::{Cause, Refusal};
use wheel::packaging::text::{ascii_line, readable};

use super::Response;

pub const PROBLEM_JSON: &str = "application/problem+json";
/// The longest reason phrase. Proxies refuse a longer status line.
const LONGEST_REASON: usize = 1000;
const CHALLENGE: HeaderValue =
    HeaderValue::from_static("Basic realm=\"Wheelyard\", charset=\"UTF-8\"");

pub fn status(refusal: &Refusal) -> StatusCode {
    match refusal.cause {
        Cause::Invalid => StatusCode::BAD_REQUEST,
        Cause::Unauthenticated => StatusCode::UNAUTHORIZED,
        Cause::Forbidden => StatusCode::FORBIDDEN,
        Cause::Absent => StatusCode::NOT_FOUND,
        Cause::Gone => StatusCode::GONE,
        Cause::WrongMethod => StatusCode::METHOD_NOT_ALLOWED,
        Cause::TimedOut => StatusCode::REQUEST_TIMEOUT,
        Cause::Conflict => StatusCode::CONFLICT,
        Cause::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Cause::Incomplete => StatusCode::UNPROCESSABLE_ENTITY,
        Cause::Throttled => StatusCode::TOO_MANY_REQUESTS,
        Cause::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        Cause::UpstreamFailed => StatusCode::BAD_GATEWAY,
        Cause::Unavailable | Cause::Busy | Cause::Pending => StatusCode::SERVICE_UNAVAILABLE,
        Cause::StorageFull => StatusCode::INSUFFICIENT_STORAGE,
    }
}

/// The `Retry-After` header, if the refusal will pass by itself.
pub fn retry_after(refusal: &Refusal) -> Option<[(HeaderName, HeaderValue); 1]> {
    let will_pass = matches!(
        refusal.cause,
        Cause::Unavailable | Cause::Busy | Cause::Pending | Cause::Throttled
    );
    will_pass.then_some([(header::RETRY_AFTER, HeaderValue::from_static("5"))])
}

pub fn respond(refusal: &Refusal, content_type: &'static str, body: String) -> Response {
    let mut response = (
        status(refusal),
        [
            (header::CONTENT_TYPE, content_type),
            (header::CACHE_CONTROL, "no-store"),
        ],
        body,
    )
        .into_response();
    if refusal.cause == Cause::Unauthenticated {
        response
            .headers_mut()
            .insert(header::WWW_AUTHENTICATE, CHALLENGE);
    }
    response
        .headers_mut()
        .extend(retry_after(refusal).into_iter().flatten());
    response.headers_mut().insert(
        header::X_CONTENT_TYPE_OPTIONS,
        HeaderValue::from_static("nosniff"),
    );
    response
}

/// A refusal as plain text, in both the reason phrase and the body: twine shows only the first, and uv the second.
pub fn plain(refusal: &Refusal) -> Response {
    plain_saying(refusal, &refusal.to_string())
}

/// As `plain`, in a face's own words.
pub fn plain_saying(refusal: &Refusal, message: &str) -> Response {
    let body = format!("{}\n", readable(message));
    with_reason(respond(refusal, "text/plain; charset=utf-8", body), message)
}

/// Puts a message into the status line.
pub fn with_reason(mut response: Response, message: &str) -> Response {
    let line = ascii_line(message);
    if let Ok(reason) = ReasonPhrase::try_from(&line.as_bytes()[..line.len().min(LONGEST_REASON)]) {
        response.extensions_mut().insert(reason);
    }
    response
}

/// A refusal as the problem details of RFC 9457.
pub fn problem(refusal: &Refusal, detail: String) -> Response {
    let status = status(refusal);
    let problem = Problem {
        title: status.canonical_reason().unwrap_or_default().to_owned(),
        status: status.as_u16(),
        detail,
        pending: refusal.cause == Cause::Pending,
        missing: refusal.missing.clone(),
    };
    respond(
        refusal,
        PROBLEM_JSON,
        serde_json::to_string(&problem).unwrap_or_default(),
    )
}

pub fn wrong_method(allowed: &str) -> Refusal {
    Refusal::new(
        Cause::WrongMethod,
        format!("This address takes no such method. Use {allowed}."),
    )
}
