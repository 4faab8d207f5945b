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
use services::index::{HostedFile, Reading};
use services::upstream::{Content, Growing};
use store::blobs::Opened;
use store::config::Downloads;

use model::range::{self, Wanted};
use serving::Response;
use serving::answer::{content_body, relayed, room_to_relay};
use serving::connection::Connection;
use serving::file_body::FileBody;
use serving::headers::{is_unchanged, text};

const IMMUTABLE: HeaderValue = HeaderValue::from_static("private, max-age=31536000, immutable");
const OCTETS: HeaderValue = HeaderValue::from_static("application/octet-stream");

pub struct Download<'a> {
    pub app: &'a App,
    pub head: &'a Parts,
    pub connection: &'a Connection,
    pub reading: &'a Reading,
}

fn file_response(etag: &HeaderValue) -> Response {
    let mut response = Response::new(Body::empty());
    let mut headers = HeaderMap::with_capacity(6);
    headers.insert(header::CACHE_CONTROL, IMMUTABLE);
    headers.insert(header::ETAG, etag.clone());
    headers.insert(header::CONTENT_TYPE, OCTETS);
    *response.headers_mut() = headers;
    response
}

/// Has clients ask again before they use their copy.
fn to_be_checked_again(mut response: Response) -> Response {
    if response.status() != StatusCode::FOUND {
        response.headers_mut().insert(
            header::CACHE_CONTROL,
            HeaderValue::from_static("private, no-cache"),
        );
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
    /// The response without its body, and the bytes that the body must have, if it has one.
    fn plan(&self, size: u64, etag: &HeaderValue) -> Result<(Response, Option<Range<u64>>)> {
        let asked = &self.head.headers;
        let mut response = file_response(etag);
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
            response = self.growing(bytes, &file.etag).await?;
        } else if let Some(redirect) = self
            .redirect(file.object_key.as_ref(), name, response.status())
            .await?
        {
            response = redirect;
        } else if let Some(content) = &file.content {
            *response.body_mut() = content_body(self.app, self.connection, content, range)?;
        } else {
            let part = (response.status() != StatusCode::OK).then(|| range.clone());
            *response.body_mut() = Box::pin(self.stored_body(&file, range, part)).await?;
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

    /// A body that reads `range` from the storage. `part` is the same range, or None if that is the whole file.
    async fn stored_body(
        &self,
        file: &HostedFile,
        range: Range<u64>,
        part: Option<Range<u64>>,
    ) -> Result<Body> {
        let mut room = None;
        if self.app.store.blobs.bucket().is_some() {
            room = Some(room_to_relay(self.app).await?);
        }
        match (self.app.index.open_bytes(file, part).await?, room) {
            (Opened::File(file), _) => Ok(self.file_body(Arc::new(file), range)),
            (Opened::Stream(stream), Some(room)) => Ok(relayed(stream, room)),
            (Opened::Stream(_), None) => Err(Refusal::internal("only a bucket gives a stream")),
        }
    }

    /// Serves a file by its name alone. The name may come to mean other bytes, so the answer must not be cached.
    pub async fn by_name(&self, name: &str) -> Result<Response> {
        let entry = self
            .app
            .index
            .file_at_path(self.reading, name.strip_suffix(".metadata").unwrap_or(name))
            .await?;
        Ok(to_be_checked_again(
            self.hosted(&entry.url_hash(), name).await?,
        ))
    }

    /// Serves an upstream's file by its own address, which may come to mean other bytes too.
    pub async fn by_address(&self, address: &Address) -> Result<Response> {
        let key = self.app.index.key_at(self.reading, address).await?;
        Ok(to_be_checked_again(
            self.upstream(&key, address.filename()).await?,
        ))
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
                return self.hosted(&entry.url_hash(), name).await;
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
            Content::InBucket(object_key, size) => {
                let (mut response, range) = self.plan(size, &etag)?;
                let Some(range) = range else {
                    return Ok(response);
                };
                if let Some(redirect) = self
                    .redirect(Some(&object_key), name, response.status())
                    .await?
                {
                    return Ok(redirect);
                }
                let room = room_to_relay(self.app).await?;
                let part = (response.status() != StatusCode::OK).then_some(range);
                let Some(Opened::Stream(stream)) =
                    self.app.store.blobs.read(&object_key, part).await?
                else {
                    return Err(Refusal::busy("other files from upstreams"));
                };
                *response.body_mut() = relayed(stream, room);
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
            Content::Growing(bytes) => self.growing(bytes, &etag).await,
        }
    }

    /// A file that has yet to pass its checks. A range could be complete before that, so none is offered.
    async fn growing(
        &self,
        Growing { size, bytes }: Growing,
        etag: &HeaderValue,
    ) -> Result<Response> {
        let room = room_to_relay(self.app).await?;
        let mut response = file_response(etag).map(|_| relayed(bytes, room));
        if let Some(size) = size {
            response
                .headers_mut()
                .insert(header::CONTENT_LENGTH, size.into());
        }
        Ok(response)
    }
}
