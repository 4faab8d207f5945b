//! Removing bytes and rows that nothing needs. Rows go before their bytes.

use boxed::boxed;
use futures_util::{StreamExt, stream};
use strum::IntoEnumIterator;

use model::access::actor::System;
use model::journal::event::FileChange;
use model::refusal::Result;
use model::release::entry::Entry;
use model::upstream::Upstream;
use store::db::{Batch, Circumstances, Conn, Leftover, LooseObject};
use system::crash;

use super::Catalog;

/// Keeps each transaction short, so that uploads go on beside a large collection.
const BATCH: usize = 200;
/// A row of metadata may have many megabytes.
const METADATA_BATCH: usize = 25;
const REMOVALS_AT_ONCE: usize = 4;
/// An object that cannot be removed goes to the end of the line.
const RETRY_REMOVAL_AFTER: std::time::Duration = std::time::Duration::from_secs(5);

impl Catalog {
    /// Gives up whatever this server was storing when it last stopped.
    pub async fn recover(&self) -> Result<()> {
        let mut write = self.db.write().await?;
        write.blobs().abandon_all_of(&self.keys.owner).await?;
        self.keys.sweep_wanted.notify_one();
        write.commit().await
    }

    /// Ends the grace periods that are over, and removes what is then unused.
    #[boxed]
    pub async fn collect(&self) -> Result<()> {
        self.expire().await?;
        crash::point("collect-expired");
        self.release_unused_blobs().await?;
        for kind in Leftover::iter() {
            self.delete_leftovers(kind).await?;
        }
        self.forget_old_counts().await?;
        let mut write = self.db.write().await?;
        let now = write.now;
        write
            .blobs()
            .abandon_overdue_keys(&self.keys.owner, now)
            .await?;
        write.commit().await?;
        self.sweep().await
    }

    /// Expires the entries whose grace period is over.
    /// It looks without the lock, since snapshots may keep many entries past their time. All batches are logged as one action.
    async fn expire(&self) -> Result<()> {
        let graces = self
            .db
            .in_memory
            .channels()
            .iter()
            .map(|channel| channel.settings.grace(self.grace))
            .min();
        let latest = self.db.clock.now().minus(graces.unwrap_or(self.grace));
        let mut last = None;
        let mut action = None;
        loop {
            let mut conn = self.db.read().await?;
            let batch = conn
                .entries()
                .removed_by(latest, last.as_ref(), BATCH)
                .await?;
            let Some(end) = batch.last().cloned() else {
                return Ok(());
            };
            let ids: Vec<i64> = self
                .overdue(&mut conn, batch)
                .await?
                .iter()
                .map(|entry| entry.id)
                .collect();
            drop(conn);
            if !ids.is_empty() {
                action = self.expire_if_still_due(&ids, action).await?;
            }
            last = Some(end);
        }
    }

    /// The entries whose grace period is over, and that no snapshot keeps. No snapshot keeps a deleted file.
    async fn overdue(&self, conn: &mut Conn, mut entries: Vec<Entry>) -> Result<Vec<Entry>> {
        let channels = self.db.in_memory.channels();
        let now = self.db.clock.now();
        entries.retain(|entry| {
            let grace = channels
                .by_id(entry.channel_id)
                .map(|channel| channel.settings.grace(self.grace));
            !entry.expired
                && entry
                    .removed_at
                    .zip(grace)
                    .is_some_and(|(at, grace)| at.plus(grace) <= now)
        });
        let held = conn
            .snapshots()
            .held_among(&entries.iter().map(|entry| entry.id).collect::<Vec<_>>())
            .await?;
        entries.retain(|entry| entry.is_deleted() || !held.contains(&entry.id));
        Ok(entries)
    }

    async fn expire_if_still_due(&self, ids: &[i64], action: Option<i64>) -> Result<Option<i64>> {
        let mut write = self.db.write().await?;
        let entries = write.entries().by_ids(ids).await?;
        let channels = self.db.in_memory.channels();
        let at = write.at;
        let entries = self.overdue(&mut write, entries).await?;
        write
            .entries()
            .expire(
                &entries.iter().map(|entry| entry.id).collect::<Vec<_>>(),
                at,
            )
            .await?;
        write.set_action(action);
        for entry in &entries {
            if let Some(channel) = channels.by_id(entry.channel_id) {
                write.log_file(
                    &System::Retention.into(),
                    &channel.name,
                    entry,
                    FileChange::Expire,
                );
            }
        }
        let action = write.action();
        write.commit().await.map(|()| action)
    }

    async fn release_unused_blobs(&self) -> Result<()> {
        let mut last = None;
        loop {
            let unused = self
                .db
                .read()
                .await?
                .blobs()
                .unused_after(last, BATCH)
                .await?;
            if unused.is_empty() {
                return Ok(());
            }
            let mut write = self.db.write().await?;
            let now = write.now;
            write.blobs().release(&unused, now).await?;
            write.commit().await?;
            crash::point("collect-released");
            last = unused.last().copied();
        }
    }

    async fn delete_leftovers(&self, kind: Leftover) -> Result<()> {
        let most = if matches!(kind, Leftover::Metadata) {
            METADATA_BATCH
        } else {
            BATCH
        };
        let mut batch = Batch::default();
        loop {
            batch = self
                .db
                .read()
                .await?
                .housekeeping()
                .find_leftovers(kind, &batch, most, &self.circumstances())
                .await?;
            if batch.is_empty() {
                return Ok(());
            }
            let mut write = self.db.write().await?;
            write
                .housekeeping()
                .delete_leftovers(kind, &batch, &self.circumstances())
                .await?;
            write.commit().await?;
        }
    }

    fn circumstances(&self) -> Circumstances {
        let channels = self.db.in_memory.channels();
        let upstreams = channels
            .iter()
            .flat_map(|channel| &channel.settings.upstreams);
        Circumstances {
            now: self.db.clock.now(),
            sources: upstreams.map(Upstream::source).collect(),
        }
    }

    async fn forget_old_counts(&self) -> Result<()> {
        loop {
            let mut write = self.db.write().await?;
            let first_kept = write.now.minus(self.download_retention).day();
            if !write.downloads().forget_a_day_of_counts(first_kept).await? {
                return Ok(());
            }
            write.commit().await?;
        }
    }

    /// Waits until there may be something for `sweep` to do.
    pub async fn wait_until_sweep_is_wanted(&self) {
        self.keys.sweep_wanted.notified().await;
    }

    /// Removes the objects whose time has come. One that fails holds up no other, and its error comes at the end.
    pub async fn sweep(&self) -> Result<()> {
        self.keys.give_up_abandoned(&self.db).await?;
        let began = self.db.clock.now();
        let mut outcome = Ok(());
        loop {
            let due = self
                .db
                .read()
                .await?
                .blobs()
                .due_objects(began, BATCH)
                .await?;
            if due.is_empty() {
                return outcome;
            }
            let remove = |object: LooseObject| async move {
                let removal = self
                    .blobs
                    .remove(&object.key, object.multipart_id.as_deref())
                    .await;
                (object.key, removal)
            };
            let mut removals = stream::iter(due)
                .map(remove)
                .buffer_unordered(REMOVALS_AT_ONCE);
            let mut removed = Vec::new();
            let mut failed = Vec::new();
            while let Some((key, removal)) = removals.next().await {
                if removal.is_ok() {
                    removed.push(key);
                } else {
                    failed.push(key);
                }
                outcome = outcome.and(removal);
            }
            crash::point("collect-removed");
            let mut write = self.db.write().await?;
            let later = write.now.max(began).plus(RETRY_REMOVAL_AFTER);
            write.blobs().forget_keys(&removed).await?;
            write.blobs().remove_at(&failed, later).await?;
            write.commit().await?;
            // The storage itself is down.
            if removed.is_empty() {
                return outcome;
            }
        }
    }
}
