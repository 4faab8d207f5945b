//! What a connection is doing, and since when. It tells a client that stalls from one that is being served.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use axum::body::Body;
use http_body::{Frame, SizeHint};
use parking_lot::Mutex;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// It has sent nothing yet.
    Silent,
    /// It waits for the server to have room.
    InLine,
    /// From its first byte of TLS until its first request begins.
    Handshaking,
    /// The server waits for a request, or for the rest of its headers.
    Idle,
    Answering,
    /// The response is whole, and some of it has yet to be sent.
    Finishing,
}

#[derive(Clone)]
pub struct CurrentStage(Arc<Mutex<(Stage, Instant)>>);

impl Default for CurrentStage {
    fn default() -> Self {
        Self(Arc::new(Mutex::new((Stage::Silent, Instant::now()))))
    }
}

impl CurrentStage {
    pub fn get(&self) -> Stage {
        self.0.lock().0
    }

    /// The stage, with how long it has lasted. That is known only of the stages in which the client is waited for.
    pub fn with_age(&self) -> (Stage, Duration) {
        let (stage, since) = *self.0.lock();
        (stage, since.elapsed())
    }

    pub fn wait_for_client(&self, stage: Stage) {
        *self.0.lock() = (stage, Instant::now());
    }

    pub fn set(&self, stage: Stage) {
        self.0.lock().0 = stage;
    }

    /// Notes that the socket has taken all that was written.
    pub fn flushed(&self) {
        let mut current = self.0.lock();
        if current.0 == Stage::Finishing {
            *current = (Stage::Idle, Instant::now());
        }
    }

    /// Wraps a response's body, so that its end is noted here.
    pub fn until_sent(&self, body: Body) -> StagedBody {
        StagedBody {
            body,
            stage: self.clone(),
        }
    }
}

pub struct StagedBody {
    body: Body,
    stage: CurrentStage,
}

impl http_body::Body for StagedBody {
    type Data = bytes::Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Self::Data>, Self::Error>>> {
        Pin::new(&mut self.body).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for StagedBody {
    fn drop(&mut self) {
        self.stage.set(Stage::Finishing);
    }
}
