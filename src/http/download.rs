//! Files as responses.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use axum::body::Body;
use axum::response::IntoResponse;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};

use super::Response;
use super::dispatch::Connection;
use super::file_body::FileBody;
use super::pages::{is_unchanged, text};
use super::range::{self, Wanted};
use crate::app::App;
use crate::blobs::Opened;
use crate::config::Downloads;
use crate::model::channel::Channel;
use crate::model::entry::URL_HASH_LENGTH;
use crate::model::refusal::{Refusal, Result};
use crate::packaging::variant::Variant;
use crate::upstream::{Content, Growing};

const IMMUTABLE: HeaderValue = HeaderValue::from_static("private, max-age=31536000, immutable");
const OCTETS: HeaderValue = HeaderValue::from_static("application/octet-stream");

pub struct Download<'a> {
    pub app: &'a App,
    pub head: &'a Parts,
    pub connection: &'a Connection,
    pub channel: &'a Arc<Channel>,
}

fn file_response(etag: &HeaderValue) -> Response {
    let (mut response, mut headers) = (Response::new(Body::empty()), HeaderMap::with_capacity(6));
    headers.insert(header::CACHE_CONTROL, IMMUTABLE);
    headers.insert(header::ETAG, etag.clone());
    headers.insert(header::CONTENT_TYPE, OCTETS);
    *response.headers_mut() = headers;
    response
}

impl Download<'_> {
    /// The response without its body, and the bytes that the body must have, if it has one.
    fn plan(&self, size: u64, etag: &HeaderValue) -> Result<(Response, Option<Range<u64>>)> {
        let (asked, mut response) = (&self.head.headers, file_response(etag));
        if is_unchanged(asked, etag) {
            *response.status_mut() = StatusCode::NOT_MODIFIED;
            response.headers_mut().remove(header::CONTENT_TYPE);
            return Ok((response, None));
        }
        let is_get = self.head.method == Method::GET;
        let ranges_apply = is_get && asked.get(header::IF_RANGE).is_none_or(|held| held == etag);
        let range = match range::parse(if ranges_apply { text(asked, header::RANGE) } else { "" }, size) {
            Wanted::Whole => 0..size,
            Wanted::Part(part) => {
                let described = format!("bytes {}-{}/{size}", part.start, part.end - 1);
                response.headers_mut().insert(header::CONTENT_RANGE, described.try_into().map_err(Refusal::internal)?);
                *response.status_mut() = StatusCode::PARTIAL_CONTENT;
                part
            }
            Wanted::Unsatisfiable => {
                let (described, message) =
                    (format!("bytes */{size}"), format!("The file has {size} bytes. Ask for a range within them.\n"));
                return Ok((
                    (StatusCode::RANGE_NOT_SATISFIABLE, [(header::CONTENT_RANGE, described)], message).into_response(),
                    None,
                ));
            }
        };
        response.headers_mut().insert(header::ACCEPT_RANGES, HeaderValue::from_static("bytes"));
        response.headers_mut().insert(header::CONTENT_LENGTH, (range.end - range.start).into());
        Ok((response, is_get.then_some(range)))
    }

    fn file_body(&self, file: Arc<File>, range: Range<u64>) -> Body {
        Body::new(FileBody::new(file, range, self.connection.handover.clone()))
    }

    /// `path` tells this URL from all others.
    pub async fn hosted(&self, path: &str, hash: &str, name: &str) -> Result<Response> {
        let index = &self.app.index;
        let file = match index.warm_file(path) {
            Some(file) => file,
            None => Box::pin(index.file(path, self.channel, hash, name)).await?,
        };
        let (mut response, range) = self.plan(file.size, &file.etag)?;
        let Some(range) = range else { return Ok(response) };
        let is_from_start = range.start == 0;
        let bucket = self.app.store.blobs.bucket().filter(|_| self.app.config.downloads == Downloads::Redirect);
        // uv does not follow a redirect of a ranged request, and would fetch the whole file for it.
        if let Some(bucket) = bucket.filter(|_| !file.object_key.is_empty() && response.status() == StatusCode::OK) {
            let location = String::from(Box::pin(bucket.presign(&file.object_key)).await?);
            response =
                (StatusCode::FOUND, [(header::LOCATION, location.as_str()), (header::CACHE_CONTROL, "no-store")])
                    .into_response();
        } else if let Some(content) = &file.content {
            *response.body_mut() = content.slice(range.start as usize..range.end as usize).into();
        } else {
            let part = (response.status() != StatusCode::OK).then(|| range.clone());
            *response.body_mut() = match Box::pin(index.open(path, &file, part)).await? {
                Opened::File(file) => self.file_body(Arc::new(file), range),
                Opened::Stream(stream) => Body::from_stream(stream),
            };
        }
        if is_from_start {
            index.count_download(&file);
        }
        Ok(response)
    }

    /// The name may come to mean other bytes, so this answer is not for keeping.
    pub async fn by_name(&self, view: &Variant, name: &str) -> Result<Response> {
        let entry =
            self.app.index.file_at_path(self.channel, view, name.strip_suffix(".metadata").unwrap_or(name)).await?;
        let hash = &entry.sha256[..URL_HASH_LENGTH];
        let mut response = self.hosted(&format!("/{}/+files/{hash}/{name}", self.channel.name), hash, name).await?;
        if response.status() != StatusCode::FOUND {
            response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("private, no-cache"));
        }
        Ok(response)
    }

    pub async fn upstream(&self, key: &str, name: &str) -> Result<Response> {
        let content = self.app.index.upstream_file(self.channel, key, name).await?;
        let etag = HeaderValue::try_from(format!("\"{key}\"")).map_err(Refusal::internal)?;
        match content {
            Content::Whole(file, size) => {
                let (response, range) = self.plan(size, &etag)?;
                Ok(response.map(|empty| range.map_or(empty, |range| self.file_body(file, range))))
            }
            // A range could be complete before the hash is known to be right, so none is offered yet.
            Content::Growing(Growing { size, bytes }) => {
                let mut response = file_response(&etag).map(|_| Body::from_stream(bytes));
                response.headers_mut().extend(size.map(|size| (header::CONTENT_LENGTH, size.into())));
                Ok(response)
            }
        }
    }
}
