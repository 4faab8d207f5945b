//! One fetch of an upstream's file, which any number of clients read while it runs.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use model::refusal::{Cause, Refusal, Result};
use store::blobs::growing::{Fetch, Progress, follow};
use store::db::Use;

use super::Upstreams;
use super::content::{Content, Growing};
use super::listed::{Listed, Purpose, Request};
use crate::catalog::Arrival;

/// An answer waits for this much, so that a small file that is wrong gets a plain error.
const HEAD_START: u64 = 64 << 10;
/// pip gives up after 15 s without a byte. So long at most does a client wait for another replica's fetch, and its
/// last byte for the storage.
const LONGEST_SILENCE: Duration = Duration::from_secs(10);
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(200);
const LEASE: Duration = Duration::from_secs(10 * 60);

/// What is fetched for a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Itself,
    Metadata,
    /// The `variants.json` of its release.
    Variants,
}

#[derive(Clone)]
pub struct Wanted {
    /// The file. Where its `.metadata` is wanted, the link and filename are still the wheel's.
    pub file: Listed,
    pub part: Part,
    /// Whether a view with GPUs waits for the wheel's binaries to be read.
    pub is_awaited: bool,
    /// The request that started the fetch.
    pub used: Use,
    pub purpose: Purpose,
    /// The most bytes, and the setting that says so.
    pub limit: (u64, &'static str),
}

impl Wanted {
    pub fn new(file: Listed, request: Request, limit: (u64, &'static str)) -> Self {
        let used = Use {
            key: file.key.clone(),
            source: file.source.clone(),
            channel_id: request.channel.id,
            actor: request.client.to_string(),
            is_kept: file.is_to_be_kept,
            snapshot_at: request.snapshot_at,
            offered_on: request.offered_on.cloned(),
        };
        Self {
            file,
            part: Part::Itself,
            is_awaited: request.is_awaited,
            used,
            purpose: request.purpose,
            limit,
        }
    }

    /// Whether it is kept, and so is stored even if it is larger than the whole cache.
    pub fn is_kept(&self) -> bool {
        let was_kept = self
            .file
            .fetched
            .as_ref()
            .is_some_and(|file| file.is_kept());
        was_kept
            || self.purpose == Purpose::Keep
            || self.used.is_kept
            || self.used.snapshot_at.is_some()
    }

    /// The name of a fetch. It has the source in it, so that what one password fetched is not served under another.
    pub fn name_of(file: &Listed) -> String {
        format!("{}-{}", file.source, file.key)
    }
}

impl Upstreams {
    pub(super) async fn content(self: &Arc<Self>, wanted: Wanted) -> Result<Content> {
        let name = Wanted::name_of(&wanted.file);
        let mut fetch = self
            .fetches
            .lock()
            .entry(name)
            .or_insert_with(|| self.start(wanted.clone()))
            .clone();
        let started =
            fetch.wait_for(|progress| progress.readable >= HEAD_START || progress.end.is_some());
        let progress = started.await.map_err(Refusal::internal)?.clone();
        if let Some(Err(refusal)) = &progress.end
            && refusal.cause == Cause::StorageFull
            && wanted.may_be_passed_on()
        {
            return Box::pin(self.pass_on(&wanted)).await.map(Content::Growing);
        }
        let is_whole = progress.end.transpose()?.is_some();
        Ok(match (progress.file, progress.stored) {
            (_, Some(sha256)) => self
                .stored(sha256)
                .await?
                .ok_or_else(|| Refusal::busy("other files from upstreams"))?,
            (Some(file), _) if is_whole => Content::Whole(file, progress.readable),
            (Some(file), _) => Content::Growing(Growing {
                size: progress.size,
                pieces: follow(file, fetch, 0..u64::MAX),
            }),
            (None, None) => return Err(Refusal::internal("a fetch has no file")),
        })
    }

    /// Returns once no fetch of the file is under way, and so all that one has found is recorded.
    pub async fn await_fetch(&self, file: &Listed) {
        let fetch = self.fetches.lock().get(&Wanted::name_of(file)).cloned();
        if let Some(mut fetch) = fetch {
            // Its task drops the sender when it is done.
            while fetch.changed().await.is_ok() {}
        }
    }

    /// Starts a fetch as a task of its own, so that a client who leaves does not end it.
    fn start(self: &Arc<Self>, wanted: Wanted) -> Fetch {
        let this = self.clone();
        let (progress, fetch) = watch::channel(Progress::default());
        tokio::spawn(async move {
            let name = Wanted::name_of(&wanted.file);
            // After a panic too, the next client must start a fetch of its own.
            let fetched = AssertUnwindSafe(this.fetch_once(wanted, &name, &progress))
                .catch_unwind()
                .await;
            let fetched = fetched.unwrap_or_else(|_| Err(Refusal::internal("a fetch panicked")));
            this.fetches.lock().remove(&name);
            progress.send_modify(|progress| progress.finish(fetched));
        });
        fetch
    }

    /// Replicas take turns by a lease, so that the first fetches the file for all.
    async fn fetch_once(
        self: &Arc<Self>,
        wanted: Wanted,
        name: &str,
        progress: &watch::Sender<Progress>,
    ) -> Result<()> {
        let lease = format!("fetch:{name}");
        let deadline = Instant::now() + LONGEST_SILENCE;
        let mut is_held = self.db.hold_lease(&lease, &self.node, LEASE).await;
        while !is_held && Instant::now() < deadline {
            sleep(LOOK_AGAIN_AFTER).await;
            is_held = self.db.hold_lease(&lease, &self.node, LEASE).await;
        }
        let outcome = self.fetch_unless_stored(wanted, progress).await;
        if is_held {
            self.db.release_lease(&lease, &self.node).await;
        }
        outcome
    }

    /// Looks in the storage again first, since another replica may just have fetched the file.
    async fn fetch_unless_stored(
        self: &Arc<Self>,
        mut wanted: Wanted,
        progress: &watch::Sender<Progress>,
    ) -> Result<()> {
        wanted.file.fetched = self
            .db
            .read()
            .await?
            .fetched()
            .get(
                &[wanted.used.channel_id],
                &wanted.file.key,
                &wanted.file.source,
            )
            .await?;
        if let Some(known) = &wanted.file.fetched
            && self.stored(known.sha256).await?.is_some()
        {
            progress.send_modify(|progress| progress.stored = Some(known.sha256));
            return Ok(());
        }
        self.fetch(&wanted, progress).await
    }

    async fn fetch(
        self: &Arc<Self>,
        wanted: &Wanted,
        progress: &watch::Sender<Progress>,
    ) -> Result<()> {
        self.db.headroom.secure()?;
        let (link, spooled, _room) = self.receive(wanted, progress).await?;
        let arrival = self.check(wanted, link, spooled).await?;
        if arrival.is_rebuilt {
            let filename = arrival.file.link.filename.clone();
            self.record(arrival).await?;
            return Err(Refusal::new(
                Cause::Gone,
                format!(
                    "The upstream has rebuilt {filename}, and its earlier bytes were not kept. Resolve it again from the index."
                ),
            ));
        }
        let mut recording = std::pin::pin!(self.record(arrival));
        let recorded = match timeout(LONGEST_SILENCE, &mut recording).await {
            Ok(recorded) => recorded,
            Err(_) => {
                progress.send_modify(|progress| progress.finish(Ok(())));
                recording.await
            }
        };
        // Its clients have the right bytes all the same.
        if let Err(error) = recorded {
            tracing::warn!(file = wanted.file.link.filename, %error, "an upstream's file could not be stored");
        }
        Ok(())
    }

    /// A file larger than the whole cache serves those who wait for it, and is stored only for a channel that keeps it.
    /// The same holds for any file on a disk that is nearly full.
    pub(super) async fn record(&self, arrival: Arrival) -> Result<()> {
        let fits_cache = arrival.is_kept || arrival.spooled.size <= self.limits.upstream_cache_size;
        let fits_disk = arrival.is_kept
            || self.blobs.bucket().is_some()
            || self.blobs.has_space_to_cache(0, false);
        if !fits_disk {
            tracing::warn!(
                file = arrival.file.link.filename,
                "the disk is nearly full, so an upstream's file is not stored"
            );
        }
        let is_stored = fits_cache && fits_disk;
        self.catalog.record_fetched(arrival, is_stored).await?;
        self.evict(0).await
    }
}
