//! Keeping to `upstream-cache-size`, which counts the files on their way in too, and noting what is used.

use std::time::{Duration, Instant};

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

use model::hash::Sha256;
use model::refusal::{Refusal, Result};
use store::db::Use;

use super::{Upstreams, permits_for};

/// Smaller files never wait behind large ones. The memory for fetches bounds how many there are.
const UNCOUNTED_BYTES: u64 = 128 << 10;
const WAIT_FOR_ROOM: Duration = Duration::from_secs(60);
const NOTED_EARLY_LASTS: Duration = Duration::from_secs(1);
const MOST_UNSAVED_TIMES: usize = 50_000;

/// The part of the cache that one fetch may fill.
#[derive(Default)]
pub struct Room {
    bytes: u64,
    held: Vec<OwnedSemaphorePermit>,
}

impl Upstreams {
    /// Grows `room` to `bytes`, and evicts for it. A file larger than the whole cache comes alone, and evicts nothing.
    pub(super) async fn make_room(&self, room: &mut Room, bytes: u64) -> Result<()> {
        if bytes <= UNCOUNTED_BYTES || bytes <= room.bytes {
            return Ok(());
        }
        let whole = self.limits.upstream_cache_size;
        let more = permits_for(bytes.min(whole)).saturating_sub(permits_for(room.bytes.min(whole)));
        let taking = self.incoming.clone().acquire_many_owned(more);
        let Ok(Ok(permits)) = timeout(WAIT_FOR_ROOM, taking).await else {
            return Err(Refusal::busy("other files from upstreams"));
        };
        room.held.push(permits);
        room.bytes = bytes;
        let incoming = u64::from(permits_for(whole)) - self.incoming.available_permits() as u64;
        if bytes <= whole {
            self.evict(incoming << 10).await
        } else {
            Ok(())
        }
    }

    /// Makes room for a file whose length was not declared. It takes a quarter more, so that this is seldom needed.
    pub(super) async fn grow_room(&self, room: &mut Room, bytes: u64) -> Result<()> {
        if bytes <= room.bytes.max(UNCOUNTED_BYTES) {
            Ok(())
        } else {
            self.make_room(room, bytes + bytes / 4).await
        }
    }

    /// Leaves room for `incoming` more bytes.
    pub(super) async fn evict(&self, incoming: u64) -> Result<()> {
        let used_at = std::mem::take(&mut *self.used_at.lock());
        self.catalog
            .evict(
                self.limits.upstream_cache_size.saturating_sub(incoming),
                used_at,
            )
            .await
    }

    /// Records a download. It does not fail for want of this: the next one tries again.
    pub(super) async fn note_use(&self, used: Use, sha256: Option<Sha256>) {
        if let Some(sha256) = sha256 {
            let mut used_at = self.used_at.lock();
            if used_at.len() < MOST_UNSAVED_TIMES {
                used_at.insert(sha256, self.db.clock.now());
            }
        }
        let _ = self.noted_uses.remove_if(&used, |until| {
            until.is_some_and(|until| until <= Instant::now())
        });
        // A crowd that comes at once notes it once.
        let note = async {
            let is_fetched = Box::pin(self.catalog.note_use(&used)).await?;
            // Otherwise its fetch is under way. If that fails, collection removes the row.
            Ok::<_, Refusal>((!is_fetched).then(|| Instant::now() + NOTED_EARLY_LASTS))
        };
        if let Err(error) = self.noted_uses.get_or_insert_async(&used, note).await {
            tracing::warn!(%error, "the download of an upstream's file could not be noted")
        }
    }
}
