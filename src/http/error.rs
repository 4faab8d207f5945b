//! Refusals as responses.

use axum::response::IntoResponse;
use http::{HeaderValue, StatusCode, header};
use hyper::ext::ReasonPhrase;

use super::Response;
use crate::model::api::Problem;
use crate::model::refusal::{Cause, Refusal};
use crate::packaging::text::ascii_line;

/// Proxies refuse a longer status line.
const LONGEST_REASON: usize = 1000;

pub fn status(refusal: &Refusal) -> StatusCode {
    match refusal.cause {
        Cause::Invalid => StatusCode::BAD_REQUEST,
        Cause::Unauthenticated => StatusCode::UNAUTHORIZED,
        Cause::Forbidden => StatusCode::FORBIDDEN,
        Cause::Absent => StatusCode::NOT_FOUND,
        Cause::WrongMethod => StatusCode::METHOD_NOT_ALLOWED,
        Cause::TimedOut => StatusCode::REQUEST_TIMEOUT,
        Cause::Conflict => StatusCode::CONFLICT,
        Cause::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Cause::Incomplete => StatusCode::UNPROCESSABLE_ENTITY,
        Cause::Throttled => StatusCode::TOO_MANY_REQUESTS,
        Cause::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        Cause::UpstreamFailed => StatusCode::BAD_GATEWAY,
        Cause::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        Cause::StorageFull => StatusCode::INSUFFICIENT_STORAGE,
    }
}

fn respond(refusal: &Refusal, content_type: &'static str, body: String) -> Response {
    let mut response =
        (status(refusal), [(header::CONTENT_TYPE, content_type), (header::CACHE_CONTROL, "no-store")], body)
            .into_response();
    let extra = match refusal.cause {
        Cause::Unauthenticated => Some((header::WWW_AUTHENTICATE, "Basic realm=\"Wheelyard\", charset=\"UTF-8\"")),
        Cause::Unavailable | Cause::Throttled => Some((header::RETRY_AFTER, "5")),
        _ => None,
    };
    response.headers_mut().extend(extra.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

/// twine shows only the reason phrase, and uv only the body.
pub fn plain(refusal: &Refusal) -> Response {
    let line = ascii_line(&refusal.message);
    let reason = ReasonPhrase::try_from(&line.as_bytes()[..line.len().min(LONGEST_REASON)]);
    let mut response = respond(refusal, "text/plain; charset=utf-8", format!("{line}\n"));
    if let Ok(reason) = reason {
        response.extensions_mut().insert(reason);
    }
    response
}

/// The management API answers with problem details.
impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = status(&self);
        let title = status.canonical_reason().unwrap_or_default().to_owned();
        let problem = Problem { title, status: status.as_u16(), detail: self.message.clone() };
        respond(&self, "application/problem+json", serde_json::to_string(&problem).unwrap_or_default())
    }
}

pub fn wrong_method(allowed: &str) -> Refusal {
    Refusal::new(Cause::WrongMethod, format!("This address takes no such method. Use {allowed}."))
}
