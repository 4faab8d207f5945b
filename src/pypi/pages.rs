//! The index's pages as responses.

use std::cell::RefCell;

use axum::body::Body;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};

use model::refusal::Result;
use model::release::relayed::RELAY_HEADER;
use model::simple::Format;
use model::simple::accept::{allows_gzip, negotiate};
use model::simple::route::{Base, PageKind};
use services::app::App;
use services::index::{PageRequest, Reading};

use serving::Response;
use serving::answer::content_body;
use serving::connection::Connection;
use serving::headers::{is_unchanged, text};
use serving::peer::Site;

const NO_CACHE: HeaderValue = HeaderValue::from_static("private, no-cache");
const VARY: HeaderValue = HeaderValue::from_static("Accept, Accept-Encoding");

fn format(head: &Parts, kind: &PageKind) -> Format {
    // A plus in a query may or may not stand for a space.
    let asked = head.uri.query().and_then(|query| {
        url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == "format")
    });
    match (kind, asked) {
        (PageKind::Links, _) => Format::LegacyHtml,
        (PageKind::PypiJson(..), _) => Format::Json,
        (PageKind::Project(_), None) if head.headers.contains_key(RELAY_HEADER) => Format::Relay,
        (_, Some((_, format))) => negotiate(&format.replace(' ', "+")),
        (_, None) => accepted_format(&head.headers),
    }
}

/// The format that the `Accept` header asks for. The last answer is kept, since a fleet's installers all send the
/// same header, and parsing it costs as much as finding the page.
fn accepted_format(headers: &HeaderMap) -> Format {
    thread_local!(static LAST: RefCell<Option<(Vec<u8>, Format)>> = const { RefCell::new(None) });
    let accept = headers
        .get(header::ACCEPT)
        .map_or(&[][..], HeaderValue::as_bytes);
    LAST.with_borrow_mut(|last| {
        if let Some((header, format)) = last
            && header == accept
        {
            return *format;
        }
        let format = negotiate(text(headers, header::ACCEPT));
        *last = Some((accept.to_vec(), format));
        format
    })
}

pub async fn answer(
    app: &App,
    head: &Parts,
    connection: &Connection,
    reading: &Reading,
    kind: PageKind,
    mut base: Base,
) -> Result<Response> {
    let format = format(head, &kind);
    let mut content_type = format.content_type();
    if matches!(kind, PageKind::PypiJson(..)) {
        // The readers of PyPI's JSON do not resolve relative links.
        let site = Site::of(&app.config, connection, &head.headers);
        base = Base::Absolute(format!("{}/{}/", site.url(), reading.scope.of_downloads()));
        content_type = "application/json";
    }
    let page = app
        .index
        .page(reading, PageRequest { kind, format, base })
        .await?;
    let gzipped = match &page.gzipped {
        Some(gzipped) if allows_gzip(text(&head.headers, header::ACCEPT_ENCODING)) => Some(gzipped),
        _ => None,
    };
    let etag = if gzipped.is_some() {
        &page.gzipped_etag
    } else {
        &page.plain_etag
    };
    let mut headers = HeaderMap::with_capacity(6);
    headers.insert(header::CACHE_CONTROL, NO_CACHE);
    headers.insert(header::VARY, VARY);
    headers.insert(header::ETAG, etag.clone());
    // pip rejects its cached page if a 304 names a content type.
    let mut response = Response::new(Body::empty());
    if is_unchanged(&head.headers, etag) {
        *response.status_mut() = StatusCode::NOT_MODIFIED;
    } else {
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        if gzipped.is_some() {
            headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        }
        if let Some(serial) = page.last_serial {
            headers.insert(HeaderName::from_static("x-pypi-last-serial"), serial.into());
        }
        let content = gzipped.unwrap_or(&page.plain);
        *response.body_mut() = content_body(app, connection, content, 0..content.size())?;
    }
    *response.headers_mut() = headers;
    Ok(response)
}
