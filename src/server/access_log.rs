//! One line for each request, written when its response has been sent or its client has left.

use std::net::IpAddr;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use axum::body::Body;
use bytes::Bytes;
use http::Method;
use http::request::Parts;
use http_body::{Frame, SizeHint};

use model::access::Caller;

use serving::Response;
use serving::peer::SignedIn;

pub struct Line {
    method: Method,
    /// Without the query, which may hold a code from single sign-on.
    path: String,
    from: IpAddr,
    started: Instant,
}

/// A response's body, which counts its bytes.
struct Logged {
    body: Body,
    line: Line,
    status: u16,
    credential: String,
    bytes: u64,
}

impl Line {
    pub fn begin(head: &Parts, from: IpAddr) -> Self {
        Self {
            method: head.method.clone(),
            path: head.uri.path().to_owned(),
            from,
            started: Instant::now(),
        }
    }

    pub fn attach(self, response: Response, caller: &Caller) -> Response {
        let caller = response
            .extensions()
            .get::<SignedIn>()
            .map_or(caller, |signed_in| &signed_in.0);
        let credential = caller.0.as_ref().map_or_else(
            || caller.actor().to_string(),
            |identity| identity.credential(),
        );
        let status = response.status().as_u16();
        response.map(|body| {
            Body::new(Logged {
                body,
                line: self,
                status,
                credential,
                bytes: 0,
            })
        })
    }
}

impl http_body::Body for Logged {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        if let Some(Ok(frame)) = &frame
            && let Some(data) = frame.data_ref()
        {
            self.bytes += data.len() as u64;
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Logged {
    fn drop(&mut self) {
        let Self {
            line:
                Line {
                    method,
                    path,
                    from,
                    started,
                },
            status,
            credential,
            bytes,
            ..
        } = self;
        tracing::info!(%method, path, status, %from, credential, bytes, ms = started.elapsed().as_millis() as u64, "request");
    }
}
