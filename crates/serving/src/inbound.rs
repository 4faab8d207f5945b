//! A request's body: never silent for long, and read to its end even when it is refused.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http::{HeaderMap, header};
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout, timeout_at};

use model::refusal::{Cause, Refusal, Result};
use services::app::App;
use store::budget::{READ_PATIENCE, Share, Taken};
use store::config::Config;
use wheel::packaging::text::human_bytes;

use super::connection::Backlog;

/// How long the rest of a refused body is read and thrown away. Clients read no answer until they have sent
/// everything, and a closed socket would show them only a broken pipe.
const DRAIN_FOR: Duration = Duration::from_secs(10 * 60);

/// What a connection may hold of a body without being counted.
const UNCOUNTED_BYTES: u64 = 8 << 10;

/// Wraps every body as it arrives, so that no handler can forget to drain it.
pub struct Drained {
    body: Option<hyper::body::Incoming>,
    /// The client holds the body back until it is asked for, which the first read does.
    is_held_back: bool,
    silence: Duration,
    silent_since: Option<Instant>,
    backlog: Backlog,
}

impl Drained {
    pub fn wrap(
        body: hyper::body::Incoming,
        headers: &HeaderMap,
        config: &Config,
        backlog: &Backlog,
    ) -> Body {
        if body.is_end_stream() {
            return Body::empty();
        }
        Body::new(Self {
            body: Some(body),
            is_held_back: headers.contains_key(header::EXPECT),
            silence: config.times.body_timeout,
            silent_since: None,
            backlog: backlog.clone(),
        })
    }
}

impl HttpBody for Drained {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: std::pin::Pin<&mut Self>,
        cx: &mut std::task::Context<'_>,
    ) -> std::task::Poll<Option<hyper::Result<http_body::Frame<Bytes>>>> {
        self.is_held_back = false;
        self.backlog.clear();
        let frame = self
            .body
            .as_mut()
            .map_or(std::task::Poll::Ready(None), |body| {
                std::pin::Pin::new(body).poll_frame(cx)
            });
        if frame.is_ready() {
            self.silent_since = None;
        } else if self.silent_since.is_none() {
            self.silent_since = Some(Instant::now());
        }
        frame
    }

    fn size_hint(&self) -> http_body::SizeHint {
        self.body
            .as_ref()
            .map(HttpBody::size_hint)
            .unwrap_or_default()
    }
}

impl Drop for Drained {
    fn drop(&mut self) {
        // A client that has been silent gets no second period for it.
        let silence = self.silence;
        let mut since = self.silent_since.unwrap_or_else(Instant::now);
        if let Some(mut body) = self.body.take()
            && !self.is_held_back
            && !body.is_end_stream()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let backlog = self.backlog.clone();
            runtime.spawn(timeout(DRAIN_FOR, async move {
                while let Ok(Some(Ok(_))) = timeout_at(since + silence, body.frame()).await {
                    since = Instant::now();
                    backlog.clear();
                }
            }));
        }
    }
}

pub struct Inbound {
    body: Body,
    silence: Duration,
    memory: Share,
    is_from_anyone: bool,
}

impl Inbound {
    pub fn new(body: Body, app: &App) -> Self {
        Self {
            body,
            silence: app.config.times.body_timeout,
            memory: app.budget.bodies.clone(),
            is_from_anyone: false,
        }
    }

    /// Wraps a body that needs no credential. It gets only spare memory, so a crowd that stalls holds up nobody else.
    pub fn from_anyone(body: Body, app: &App) -> Self {
        Self {
            is_from_anyone: true,
            ..Self::new(body, app)
        }
    }

    /// Waits for room to keep `bytes` of the body in memory.
    pub async fn room_for(&mut self, bytes: u64) -> Result<Taken> {
        if self.is_from_anyone {
            return self
                .memory
                .take_spare(bytes)
                .ok_or_else(|| self.memory.refusal());
        }
        self.memory.take(bytes, READ_PATIENCE).await
    }

    /// The size that the client declared for the body, or zero if it did not say.
    pub fn declared_size(&self) -> u64 {
        self.body.size_hint().lower()
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        loop {
            let frame = timeout(self.silence, self.body.frame())
                .await
                .map_err(|_| {
                    let silence = humantime::format_duration(self.silence);
                    Refusal::new(
                        Cause::TimedOut,
                        format!(
                            "Nothing came for {silence}. Send it again, or raise body-timeout."
                        ),
                    )
                })?;
            let frame = frame
                .transpose()
                .map_err(|_| Refusal::invalid("The request was cut short. Send it again."))?;
            match frame.map(http_body::Frame::into_data) {
                Some(Err(_trailers)) => {}
                data => return Ok(data.and_then(Result::ok)),
            }
        }
    }

    /// Reads the whole body, or refuses one of over `limit` bytes with `cure` as the advice. The body holds memory as
    /// it comes, so all of it gets one `body-timeout`.
    pub async fn read_all(self, limit: u64, cure: &str) -> Result<Vec<u8>> {
        let too_slow = || {
            Refusal::new(
                Cause::TimedOut,
                "The request came too slowly. Send it again, or raise body-timeout.",
            )
        };
        timeout(self.silence + READ_PATIENCE, self.collect(limit, cure))
            .await
            .map_err(|_| too_slow())?
    }

    async fn collect(mut self, limit: u64, cure: &str) -> Result<Vec<u8>> {
        let mut all = Vec::new();
        let mut room = None;
        while let size = all.len() as u64 + self.declared_size()
            && size <= limit
        {
            if room.is_none() && size > UNCOUNTED_BYTES {
                let is_size_known = self.body.size_hint().exact().is_some();
                let most = if is_size_known { size } else { limit };
                room = Some(self.room_for(most).await?);
            }
            match self.next().await? {
                Some(chunk) => all.extend_from_slice(&chunk),
                None => return Ok(all),
            }
        }
        Err(Refusal::new(
            Cause::TooLarge,
            format!("The request is over {}. {cure}", human_bytes(limit)),
        ))
    }
}
