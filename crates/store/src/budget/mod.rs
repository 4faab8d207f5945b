//! What requests may make the server hold, all of them together: memory, descriptors and threads.
//!
//! Each kind of work has a share or a lane of its own, so that a flood of one kind leaves the others their room.

mod background;
mod lane;
mod share;
mod weighed;

use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, getrlimit};
use tokio::sync::Semaphore;

use model::access::actor::Actor;
use model::refusal::Result;

pub use background::{blocking, is_in_background, run_in_background};
pub use lane::{Lane, Permit};
pub use share::{Share, Taken, holding};
pub use weighed::{Weighed, WeighedCache, weighed_cache};

/// How long a read waits for room. pip gives up on a silent server after 15 s.
pub const READ_PATIENCE: Duration = Duration::from_secs(10);
/// An upload waits longer, since sending it again costs more.
pub const UPLOAD_PATIENCE: Duration = Duration::from_secs(60);
/// A read that holds less is bounded by the number of permits in its lane.
pub const LIGHT_READ_BYTES: u64 = 2 << 20;
/// What an upload holds when there are no spare buffers for it.
const BYTES_PER_UPLOAD: u64 = 64 << 10;
/// What a connection holds while it waits in line.
const BYTES_PER_WAITING_CONNECTION: u64 = 1 << 10;
/// For the database, the log, folders, upstreams and the bucket.
const SERVERS_OWN_DESCRIPTORS: u64 = 96;
const MOST_OPEN_PAGES: u64 = 1024;

pub struct Budget {
    /// What each open connection holds, however little it does.
    pub connections: Share,
    /// What those under TLS hold besides, from their first request on.
    pub tls_connections: Share,
    /// Large buffers, which make transfers fast. Nothing waits for these.
    pub buffers: Share,
    /// The bodies of requests that are no uploads.
    pub bodies: Share,
    /// Pages and reports that are being built.
    pub reads: Share,
    /// Unpacked metadata, and decompressors.
    checks: Share,
    /// For the one check at a time that needs more than its part of that.
    oversized_check: Share,
    pub bucket_parts: Share,
    /// Transfers from the bucket or an upstream.
    pub relays: Share,

    pub uploads: Lane,
    pub quick_checks: Lane,
    pub long_checks: Lane,
    pub small_pages: Lane,
    pub large_pages: Lane,
    /// The web pages, and what the API reads.
    pub reports: Lane,
    /// Whoever holds an upstream's stored page.
    pub upstream_pages: Lane,
    /// Lock files that are being checked.
    pub environments: Lane,
    pub prunes: Lane,
    pub collections: Lane,

    /// Each connection may have one file open besides its socket.
    pub connection_descriptors: Arc<Semaphore>,
    /// For cached pages that keep their file open.
    pub page_descriptors: Arc<Semaphore>,
}

impl Budget {
    pub fn new(work_memory: u64) -> Self {
        let sixteenths = |count: u64| work_memory / 16 * count;
        let uploads = (sixteenths(2) / BYTES_PER_UPLOAD) as usize;
        let descriptors = getrlimit(Resource::Nofile)
            .current
            .unwrap_or(u64::MAX)
            .min(u32::MAX.into());
        let open_pages = (descriptors / 16).min(MOST_OPEN_PAGES);
        let connections = descriptors.saturating_sub(SERVERS_OWN_DESCRIPTORS + open_pages) / 2;
        let connections = connections.min(sixteenths(2) / BYTES_PER_WAITING_CONNECTION);
        Self {
            connections: Share::new(sixteenths(5), "other connections"),
            buffers: Share::new(sixteenths(2), "other transfers"),
            bodies: Share::new(sixteenths(1), "other large requests"),
            reads: Share::new(sixteenths(3), "other large pages"),
            checks: Share::new(sixteenths(3), "checking other archives"),
            oversized_check: Share::new(1, "checking other archives"),
            // These three come on top, where there is TLS, a bucket or an upstream.
            tls_connections: Share::new(sixteenths(8), "other connections"),
            bucket_parts: Share::new(sixteenths(3), "other uploads"),
            relays: Share::new(sixteenths(8), "other downloads"),

            uploads: Lane::new(uploads, uploads * 3 / 4, UPLOAD_PATIENCE, "other uploads"),
            quick_checks: Lane::new(8, 4, UPLOAD_PATIENCE, "checking other archives"),
            long_checks: Lane::new(3, 2, UPLOAD_PATIENCE, "checking other archives"),
            small_pages: Lane::new(8, 3, READ_PATIENCE, "other pages"),
            large_pages: Lane::new(2, 1, READ_PATIENCE, "other large pages"),
            reports: Lane::new(4, 2, READ_PATIENCE, "other reports"),
            upstream_pages: Lane::new(128, 96, READ_PATIENCE, "other pages of upstreams"),
            environments: Lane::new(3, 2, UPLOAD_PATIENCE, "checking other environments"),
            prunes: Lane::new(1, 1, UPLOAD_PATIENCE, "pruning"),
            collections: Lane::new(1, 1, UPLOAD_PATIENCE, "collecting"),

            connection_descriptors: Arc::new(Semaphore::new(connections.max(8) as usize)),
            page_descriptors: Arc::new(Semaphore::new(open_pages as usize)),
        }
    }

    /// Runs `work`, which builds a page or the like in about `bytes` of memory: here if that is little, else in the background.
    pub async fn build<T: Send + 'static>(
        self: &Arc<Self>,
        client: &Actor,
        bytes: u64,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        if bytes <= LIGHT_READ_BYTES {
            let _permit = self.small_pages.enter(client).await?;
            return work.await;
        }
        let permit = self.large_pages.enter(client).await?;
        let budget = self.clone();
        run_in_background(permit, async move {
            budget.hold_for_read(bytes).await?;
            work.await
        })
        .await
    }

    /// Takes the memory for checking an archive.
    /// A check may run for minutes, so none is charged more than a quarter of the share, which leaves room for the
    /// quick ones. Of those that need more, one runs at a time.
    pub async fn hold_for_check(&self, bytes: u64) -> Result<Vec<Taken>> {
        let most = self.checks.size() / 4;
        let mut held = Vec::new();
        if bytes > most {
            held.push(self.oversized_check.take(1, UPLOAD_PATIENCE).await?);
        }
        held.push(self.checks.take(bytes.min(most), UPLOAD_PATIENCE).await?);
        Ok(held)
    }

    /// Counts what a read is about to build. One that is not light must run in the background, and holds it to its end.
    pub async fn hold_for_read(&self, bytes: u64) -> Result<()> {
        if bytes <= LIGHT_READ_BYTES {
            Ok(())
        } else {
            background::hold(&self.reads, bytes, READ_PATIENCE).await
        }
    }
}
