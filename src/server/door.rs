//! How many connections are let in. When there is no room, those that are idle are asked to leave, and new ones wait
//! in the system's queue.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use store::budget::{Budget, Taken};

/// The memory of a connection's task and of hyper's small buffers.
const BYTES_PER_CONNECTION: u64 = 16 << 10;
/// The same under TLS, which adds the session and a record each way.
const BYTES_PER_TLS_CONNECTION: u64 = 64 << 10;
/// How long a new connection is spared, since it looks idle until its request has come.
const TIME_TO_BEGIN: Duration = Duration::from_secs(1);

pub struct Door {
    budget: Arc<Budget>,
    bytes_each: u64,
    closing: CancellationToken,
    /// Cancelled, and then replaced, when room is needed.
    crowded: CancellationToken,
}

/// The memory and file descriptors that one connection holds.
pub struct Ticket {
    _memory: Taken,
    _descriptors: OwnedSemaphorePermit,
    closing: CancellationToken,
    crowded: CancellationToken,
}

impl Door {
    pub fn new(budget: Arc<Budget>, is_tls: bool) -> Self {
        let bytes_each = if is_tls {
            BYTES_PER_TLS_CONNECTION
        } else {
            BYTES_PER_CONNECTION
        };
        let closing = CancellationToken::new();
        Self {
            budget,
            bytes_each,
            crowded: closing.child_token(),
            closing,
        }
    }

    /// Waits until there is room for one more.
    pub async fn admit(&mut self) -> Ticket {
        let mut patience = Duration::ZERO;
        loop {
            let descriptors = timeout(
                patience,
                self.budget.connection_descriptors.clone().acquire_owned(),
            )
            .await;
            if let Ok(Ok(_descriptors)) = descriptors
                && let Ok(_memory) = self
                    .budget
                    .connections
                    .take(self.bytes_each, patience)
                    .await
            {
                return Ticket {
                    _memory,
                    _descriptors,
                    closing: self.closing.clone(),
                    crowded: self.crowded.child_token(),
                };
            }
            tracing::debug!("there is no room for another connection, so the idle ones are closed");
            std::mem::replace(&mut self.crowded, self.closing.child_token()).cancel();
            patience = TIME_TO_BEGIN;
        }
    }

    pub fn close(&self) {
        self.closing.cancel();
    }
}

impl Ticket {
    /// Waits until the connection should close, which it does once it has no request under way.
    pub async fn asked_to_leave(&self) {
        let came_at = Instant::now();
        self.crowded.cancelled().await;
        // Boxed, since few connections ever get here.
        Box::pin(
            self.closing
                .run_until_cancelled(sleep_until(came_at + TIME_TO_BEGIN)),
        )
        .await;
    }
}
