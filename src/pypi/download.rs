//! Files as responses.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use axum::body::Body;
use axum::response::IntoResponse;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};

use model::object_key::ObjectKey;
use model::refusal::{Cause, Refusal, Result};
use model::upstream::address::Address;
use services::app::App;
use services::index::Reading;
use services::upstream::{Content, Growing};
use store::blobs::Source;
use store::config::Downloads;

use model::range::{self, Wanted};
use serving::Response;
use serving::answer::{content_body, pieces_body};
use serving::connection::Connection;
use serving::file_body::FileBody;
use serving::headers::{is_unchanged, text};

const IMMUTABLE: HeaderValue = HeaderValue::from_static("private, max-age=31536000, immutable");
/// A shared cache asks again after five minutes, so that a block reaches its clients.
const SHARED: HeaderValue =
    HeaderValue::from_static("public, max-age=31536000, s-maxage=300, immutable");
const OCTETS: HeaderValue = HeaderValue::from_static("application/octet-stream");

pub struct Download<'a> {
    pub app: &'a App,
    pub head: &'a Parts,
    pub connection: &'a Connection,
    pub reading: &'a Reading,
}

/// Has clients ask again before they use their copy. `may_be_shared` says whether a shared cache may keep one.
fn to_be_checked_again(mut response: Response, may_be_shared: bool) -> Response {
    if response.status() != StatusCode::FOUND {
        let rule = if may_be_shared {
            "public, max-age=0, s-maxage=300"
        } else {
            "private, no-cache"
        };
        response
            .headers_mut()
            .insert(header::CACHE_CONTROL, HeaderValue::from_static(rule));
    }
    response
}

/// The answer to a range that lies outside a file of `size` bytes.
fn unsatisfiable(size: u64) -> Response {
    let headers = [(header::CONTENT_RANGE, format!("bytes */{size}"))];
    let message = format!("The file has {size} bytes. Ask for a range within them.\n");
    (StatusCode::RANGE_NOT_SATISFIABLE, headers, message).into_response()
}

impl Download<'_> {
    fn file_response(&self, etag: &HeaderValue) -> Response {
        let mut response = Response::new(Body::empty());
        let mut headers = HeaderMap::with_capacity(6);
        headers.insert(
            header::CACHE_CONTROL,
            if self.reading.is_open_to_all() {
                SHARED
            } else {
                IMMUTABLE
            },
        );
        headers.insert(header::ETAG, etag.clone());
        headers.insert(header::CONTENT_TYPE, OCTETS);
        *response.headers_mut() = headers;
        response
    }

    /// The response without its body, and the bytes that the body must have, if it has one.
    fn plan(&self, size: u64, etag: &HeaderValue) -> Result<(Response, Option<Range<u64>>)> {
        let asked = &self.head.headers;
        let mut response = self.file_response(etag);
        if is_unchanged(asked, etag) {
            *response.status_mut() = StatusCode::NOT_MODIFIED;
            response.headers_mut().remove(header::CONTENT_TYPE);
            return Ok((response, None));
        }
        let is_get = self.head.method == Method::GET;
        let ranges_apply = is_get && asked.get(header::IF_RANGE).is_none_or(|held| held == etag);
        let asked_range = if ranges_apply {
            text(asked, header::RANGE)
        } else {
            ""
        };
        let range = match range::parse(asked_range, size) {
            Wanted::Whole => 0..size,
            Wanted::Part(part) => {
                let described = format!("bytes {}-{}/{size}", part.start, part.end - 1);
                response.headers_mut().insert(
                    header::CONTENT_RANGE,
                    described.try_into().map_err(Refusal::internal)?,
                );
                *response.status_mut() = StatusCode::PARTIAL_CONTENT;
                part
            }
            Wanted::Unsatisfiable => return Ok((unsatisfiable(size), None)),
        };
        response
            .headers_mut()
            .insert(header::ACCEPT_RANGES, HeaderValue::from_static("bytes"));
        response
            .headers_mut()
            .insert(header::CONTENT_LENGTH, (range.end - range.start).into());
        Ok((response, is_get.then_some(range)))
    }

    fn file_body(&self, file: Arc<File>, range: Range<u64>) -> Body {
        Body::new(FileBody::new(
            file,
            range,
            self.connection.handover.clone(),
            self.app.budget.buffers.clone(),
        ))
    }

    pub async fn hosted(&self, hash: &str, name: &str) -> Result<Response> {
        let index = &self.app.index;
        let file = index.file(self.reading, hash, name).await?;
        let (mut response, range) = self.plan(file.size, &file.etag)?;
        let Some(range) = range else {
            return Ok(response);
        };
        let is_from_start = range.start == 0;
        if file.lacks_verdict {
            let bytes = index
                .hosted_until_judged(self.reading, &file, hash, name)
                .await?;
            response = self.growing(bytes, &file.etag);
        } else if let Some(redirect) = self
            .redirect(file.object_key.as_ref(), name, response.status())
            .await?
        {
            response = redirect;
        } else if let Some(content) = &file.content {
            *response.body_mut() = content_body(self.app, self.connection, content, range)?;
        } else {
            let source = index.open_bytes(&file, range.clone()).await?;
            *response.body_mut() = self.stored_body(source, range);
        }
        if is_from_start && let Some(counted) = &file.counted {
            index.count_download(self.reading, counted);
        }
        Ok(response)
    }

    /// A redirect to the bucket, if that is the setting and the whole file is wanted. uv does not follow one for a
    /// range, and would fetch the whole file.
    async fn redirect(
        &self,
        key: Option<&ObjectKey>,
        name: &str,
        planned: StatusCode,
    ) -> Result<Option<Response>> {
        if self.app.config.downloads != Downloads::Redirect || planned != StatusCode::OK {
            return Ok(None);
        }
        let Some((bucket, key)) = self.app.store.blobs.bucket().zip(key) else {
            return Ok(None);
        };
        let location = String::from(Box::pin(bucket.presign(key, name)).await?);
        let headers = [
            (header::LOCATION, location.as_str()),
            (header::CACHE_CONTROL, "no-store"),
        ];
        Ok(Some((StatusCode::FOUND, headers).into_response()))
    }

    fn stored_body(&self, source: Source, range: Range<u64>) -> Body {
        match source {
            Source::File(file) => self.file_body(file, range),
            Source::Pieces(pieces) => pieces_body(self.app, self.connection, pieces, true),
        }
    }

    /// Serves a file by its name alone. The name may come to mean other bytes, so the answer must not be cached.
    pub async fn by_name(&self, name: &str) -> Result<Response> {
        let entry = self
            .app
            .index
            .file_at_path(self.reading, name.strip_suffix(".metadata").unwrap_or(name))
            .await?;
        let response = self.hosted(&entry.url_hash(), name).await?;
        Ok(to_be_checked_again(response, self.reading.is_open_to_all()))
    }

    /// Serves an upstream's file by its own address, which may come to mean other bytes too.
    pub async fn by_address(&self, address: &Address) -> Result<Response> {
        let key = self.app.index.key_at(self.reading, address).await?;
        let response = self.upstream(&key, address.filename()).await?;
        // Those with a credential may get the proxy where visitors do not.
        let may_be_shared = self.reading.is_open_to_all() && !self.reading.is_by_insider();
        Ok(to_be_checked_again(response, may_be_shared))
    }

    pub async fn upstream(&self, key: &str, name: &str) -> Result<Response> {
        let index = &self.app.index;
        let (content, counted) = match index
            .upstream_file(self.reading, key, name, self.head.method == Method::GET)
            .await
        {
            Err(refusal) if refusal.cause == Cause::Absent => {
                let entry = index
                    .hosted_in_place_of(self.reading, key, name)
                    .await?
                    .ok_or(refusal)?;
                return Box::pin(self.hosted(&entry.url_hash(), name)).await;
            }
            content => content?,
        };
        let response = self.upstream_content(key, name, content).await?;
        let is_from_start = match response.status() {
            StatusCode::PARTIAL_CONTENT => {
                text(response.headers(), header::CONTENT_RANGE).starts_with("bytes 0-")
            }
            status => matches!(status, StatusCode::OK | StatusCode::FOUND),
        };
        if is_from_start && let Some(counted) = counted {
            index.count_download(self.reading, &counted);
        }
        Ok(response)
    }

    async fn upstream_content(&self, key: &str, name: &str, content: Content) -> Result<Response> {
        let etag = HeaderValue::try_from(format!("\"{key}\"")).map_err(Refusal::internal)?;
        match content {
            Content::Whole(file, size) => {
                let (mut response, range) = self.plan(size, &etag)?;
                if let Some(range) = range {
                    *response.body_mut() = self.file_body(file, range);
                }
                Ok(response)
            }
            Content::InBucket(object) => {
                let (mut response, range) = self.plan(object.size, &etag)?;
                let Some(range) = range else {
                    return Ok(response);
                };
                if let Some(redirect) = self
                    .redirect(Some(&object.key), name, response.status())
                    .await?
                {
                    return Ok(redirect);
                }
                let source = self
                    .app
                    .store
                    .blobs
                    .download(&object, range.clone())
                    .await?;
                let source = source.ok_or_else(|| Refusal::busy("other files from upstreams"))?;
                *response.body_mut() = self.stored_body(source, range);
                Ok(response)
            }
            Content::Metadata(sha256) => {
                let content = self.app.index.core_metadata(self.reading, sha256).await?;
                let (mut response, range) = self.plan(content.size(), &etag)?;
                if let Some(range) = range {
                    *response.body_mut() =
                        content_body(self.app, self.connection, &content, range)?;
                }
                Ok(response)
            }
            Content::Growing(bytes) => Ok(self.growing(bytes, &etag)),
        }
    }

    /// A file that has yet to pass its checks. A range could be complete before that, so none is offered.
    fn growing(&self, Growing { size, pieces }: Growing, etag: &HeaderValue) -> Response {
        let mut response = self.file_response(etag);
        *response.body_mut() = pieces_body(self.app, self.connection, pieces, size.is_some());
        if let Some(size) = size {
            response
                .headers_mut()
                .insert(header::CONTENT_LENGTH, size.into());
        }
        response
    }
}
