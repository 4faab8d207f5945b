//! Removing bytes that nothing names. Rows go before their bytes.

use super::Catalog;
use crate::crash;
use crate::model::entry::State;
use crate::model::refusal::Result;
use crate::model::time::Moment;

/// Keeps each transaction short, so that uploads go on beside a large collection.
const BATCH: usize = 500;

impl Catalog {
    /// Gives up whatever this server was storing when it last stopped.
    pub async fn recover(&self) -> Result<()> {
        self.blobs.clear_spool()?;
        let mut write = self.db.write().await?;
        write.abandon_all_of(&self.keys.owner).await?;
        self.keys.litter.notify_one();
        write.commit().await
    }

    /// Ends the grace periods that are over, and removes what is then unused.
    pub async fn collect(&self) -> Result<()> {
        while self.expire_some().await? {}
        crash::point("collect-expired");
        let unused = self.db.read().await?.unused_blobs().await?;
        for batch in unused.chunks(BATCH) {
            let mut write = self.db.write().await?;
            for sha256 in batch {
                write.release_blob(sha256, Moment::now()).await?;
            }
            write.commit().await?;
            crash::point("collect-released");
        }
        let mut write = self.db.write().await?;
        write.delete_stale_rows(Moment::now()).await?;
        write.commit().await?;
        self.sweep().await
    }

    /// True if there may be more.
    async fn expire_some(&self) -> Result<bool> {
        let mut write = self.db.write().await?;
        let entries = write.entries_removed_before(Moment::now().minus(self.grace), BATCH as i64).await?;
        let (is_full, channels) = (entries.len() == BATCH, self.db.mirror.channels());
        for mut entry in entries {
            entry.expired = true;
            match entry.state {
                State::Replaced => write.delete_entry(entry.id).await?,
                _ => write.update_entry(&entry).await?,
            }
            let channel = channels.by_id(entry.channel_id).map_or("", |channel| channel.name.as_str());
            write.log_file("retention", "expire", channel, &entry, "its grace period is over").await?;
        }
        write.commit().await?;
        Ok(is_full)
    }

    /// Waits until there may be something for `sweep` to do.
    pub async fn litter(&self) {
        self.keys.litter.notified().await;
    }

    /// Removes the loose objects whose time has come.
    pub async fn sweep(&self) -> Result<()> {
        let abandoned = self.keys.abandoned.lock().clone();
        let mut write = self.db.write().await?;
        for key in &abandoned {
            write.abandon_loose(key).await?;
        }
        let due = write.take_due_loose(Moment::now()).await?;
        write.commit().await?;
        self.keys.abandoned.lock().retain(|key| !abandoned.contains(key));
        for batch in due.chunks(BATCH) {
            for object in batch {
                self.blobs.remove(&object.key, object.multipart_id.as_deref()).await?;
            }
            crash::point("collect-removed");
            let mut write = self.db.write().await?;
            for object in batch {
                write.claim_loose(&object.key, "").await?;
            }
            write.commit().await?;
        }
        Ok(())
    }
}
