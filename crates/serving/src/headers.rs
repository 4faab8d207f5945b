//! Reading a request's headers.

use http::{HeaderMap, HeaderName, HeaderValue, header};

/// A header's value, which is empty if the header is missing or not ASCII.
pub fn text(headers: &HeaderMap, name: HeaderName) -> &str {
    headers
        .get(name)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
}

/// Whether the client holds this representation already. Proxies that compress make an ETag weak.
pub fn is_unchanged(headers: &HeaderMap, etag: &HeaderValue) -> bool {
    text(headers, header::IF_NONE_MATCH)
        .split(',')
        .map(str::trim)
        .any(|held| held == "*" || etag == held.trim_start_matches("W/"))
}
