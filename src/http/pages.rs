//! The index's pages as responses.

use std::cell::RefCell;
use std::sync::Arc;

use axum::body::Body;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};

use super::Response;
use super::dispatch::Connection;
use super::file_body::FileBody;
use super::peer::Site;
use super::route::Route;
use crate::app::App;
use crate::index::{PageKind, PageRequest};
use crate::model::channel::Channel;
use crate::model::refusal::Result;
use crate::simple::Format;
use crate::simple::accept::{allows_gzip, negotiate};

const NO_CACHE: HeaderValue = HeaderValue::from_static("private, no-cache");
const VARY: HeaderValue = HeaderValue::from_static("Accept, Accept-Encoding");

pub fn text(headers: &HeaderMap, name: HeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// Whether the client holds this representation already. Proxies that compress make an ETag weak.
pub fn is_unchanged(headers: &HeaderMap, etag: &HeaderValue) -> bool {
    text(headers, header::IF_NONE_MATCH)
        .split(',')
        .map(str::trim)
        .any(|held| held == "*" || etag == held.trim_start_matches("W/"))
}

fn format(head: &Parts, kind: &PageKind) -> Format {
    // A plus in a query may or may not stand for a space.
    let asked = head
        .uri
        .query()
        .and_then(|query| url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == "format"));
    match (kind, asked) {
        (PageKind::Links, _) => Format::LegacyHtml,
        (PageKind::PypiJson(..), _) => Format::Json,
        (_, Some((_, format))) => negotiate(&format.replace(' ', "+")),
        (_, None) => accepted_format(&head.headers),
    }
}

/// A fleet's installers all send one header, and reading it costs as much as finding the page.
fn accepted_format(headers: &HeaderMap) -> Format {
    thread_local!(static LAST: RefCell<Option<(Vec<u8>, Format)>> = const { RefCell::new(None) });
    let accept = headers.get(header::ACCEPT).map_or(&[][..], HeaderValue::as_bytes);
    LAST.with_borrow_mut(|last| match last {
        Some((header, format)) if header == accept => *format,
        _ => last.insert((accept.to_vec(), negotiate(text(headers, header::ACCEPT)))).1,
    })
}

pub async fn answer(
    app: &App,
    path: &str,
    head: &Parts,
    connection: &Connection,
    channel: &Arc<Channel>,
    route: &Route<'_>,
    kind: &PageKind,
) -> Result<Response> {
    let format = format(head, kind);
    // The readers of PyPI's JSON do not resolve relative links.
    let site = matches!(kind, PageKind::PypiJson(..)).then(|| Site::of(&app.config, connection, &head.headers).url());
    let key = [["h", "v", "j"][format as usize], site.as_deref().unwrap_or_default(), " ", path].concat();
    let page = match app.index.warm_page(&key) {
        Some(page) => page,
        None => {
            let base = site.as_ref().map_or_else(|| route.channel_base(), |site| format!("{site}/{}/", channel.name));
            Box::pin(app.index.page(PageRequest { key: &key, channel, view: &route.scope.view, kind, format, base }))
                .await?
        }
    };
    let gzipped = page.gzipped.as_ref().filter(|_| allows_gzip(text(&head.headers, header::ACCEPT_ENCODING)));
    let etag = &page.etags[usize::from(gzipped.is_some())];
    let mut headers = HeaderMap::with_capacity(6);
    headers.insert(header::CACHE_CONTROL, NO_CACHE);
    headers.insert(header::VARY, VARY);
    headers.insert(header::ETAG, etag.clone());
    // pip rejects its cached page if a 304 names a content type.
    let mut response = Response::new(Body::empty());
    if is_unchanged(&head.headers, etag) {
        *response.status_mut() = StatusCode::NOT_MODIFIED;
    } else {
        let content_type = if site.is_some() { "application/json" } else { format.content_type() };
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        headers.extend(gzipped.map(|_| (header::CONTENT_ENCODING, HeaderValue::from_static("gzip"))));
        headers.extend(page.last_serial.map(|serial| (HeaderName::from_static("x-pypi-last-serial"), serial.into())));
        *response.body_mut() = match (gzipped, &page.gzipped_file, &connection.handover) {
            (Some(body), Some(file), Some(handover)) => {
                Body::new(FileBody::new(file.clone(), 0..body.len() as u64, Some(handover.clone())).assuming_memory())
            }
            _ => gzipped.unwrap_or(&page.plain).clone().into(),
        };
    }
    *response.headers_mut() = headers;
    Ok(response)
}
