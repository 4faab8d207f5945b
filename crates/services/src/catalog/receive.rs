//! Taking in a file's bytes, and checking them.

use std::fs::File;
use std::sync::Arc;

use boxed::boxed;
use tokio::task::spawn_blocking;

use model::access::actor::Actor;
use model::channel::Channel;
use model::refusal::{Cause, Refusal, Result};
use store::blobs::{Bucket, Parts, Spool, Spooled};
use store::budget::Permit;
use wheel::packaging::archive;
use wheel::packaging::archive::Depth;
use wheel::packaging::filename::Filename;
use wheel::packaging::text::human_bytes;

use super::Catalog;
use super::destination::Destination;
use super::examine::{Claims, Examination, Examined, Finding};
use super::keys::Reservation;

const CHECK_SPACE_EVERY: u64 = 1 << 20;

/// A file that is still arriving. Dropping it leaves nothing behind.
pub struct Upload<'a> {
    catalog: &'a Catalog,
    filename: Filename,
    sender: Actor,
    permit: Permit,
    spool: Spool,
    in_bucket: Option<(Reservation, Parts)>,
    /// The channel, if its quota may stop the upload, with the bytes that it listed at the start.
    quota: Option<(Arc<Channel>, u64)>,
    /// Its size when the disk's free space was last looked at.
    space_checked_at: u64,
}

/// A whole file that is what its name says.
pub struct Received {
    pub(super) spooled: Arc<Spooled>,
    pub(super) examined: Examined,
    pub(super) in_bucket: Option<(Reservation, Parts)>,
    pub(super) _permit: Option<Permit>,
}

impl Catalog {
    /// Waits until there is room for one more upload. `least_size` is what its request says that the file has at least.
    pub async fn receive(
        &self,
        filename: Filename,
        least_size: u64,
        to: &Destination,
    ) -> Result<Upload<'_>> {
        self.db.need_reachable()?;
        self.check_size(least_size)?;
        let quota = self.quota_for(&filename, least_size, to).await?;
        self.db.headroom.secure()?;
        self.blobs.need_space(least_size)?;
        let sender = to.caller.actor().clone();
        let permit = self.budget.uploads.enter(&sender).await?;
        let spool = Spool::new(self.blobs.new_spool_path(), self.budget.buffers.clone());
        Ok(Upload {
            catalog: self,
            filename,
            sender,
            permit,
            spool,
            in_bucket: None,
            quota,
            space_checked_at: 0,
        })
    }

    /// Refuses a file that does not fit the channel's quota. Gives the channel and the bytes that it lists, if the quota
    /// may yet stop the upload. A file whose name is there already may add nothing, which only its bytes can show.
    async fn quota_for(
        &self,
        filename: &Filename,
        least_size: u64,
        to: &Destination,
    ) -> Result<Option<(Arc<Channel>, u64)>> {
        if to.channel.settings.quota.is_none() || self.holds_name(filename, to).await? {
            return Ok(None);
        }
        let listed = self
            .db
            .read()
            .await?
            .summaries()
            .total_usage(&[to.channel.id])
            .await?
            .bytes;
        to.channel.admit_bytes(listed, least_size)?;
        Ok(Some((to.channel.clone(), listed)))
    }

    /// Takes a private copy of a file that someone may still be writing, and checks every byte of that.
    pub async fn receive_copy(
        &self,
        filename: Filename,
        source: File,
        to: &Destination,
    ) -> Finding<Received> {
        let size = source.metadata()?.len();
        self.check_size(size)?;
        self.quota_for(&filename, size, to).await?;
        self.db.headroom.secure()?;
        self.blobs.need_space(size)?;
        let name = filename.clone();
        let path = self.blobs.new_spool_path();
        let limit = self.limits.max_file_size;
        let copy = move || match archive::check_ending(&name, &source) {
            Ok(()) => Spooled::copy_of(&source, path, limit).map(Ok),
            Err(unfinished) => Ok(Err(unfinished)),
        };
        let spooled = match spawn_blocking(copy).await?? {
            Ok(spooled) => Arc::new(spooled),
            Err(unfinished) => return Ok(Err(unfinished)),
        };
        let examination = self.examination(
            filename,
            Claims::default(),
            Depth::Whole,
            to.caller.actor().clone(),
        );
        loop {
            let permit = examination.enter_quick_lane().await?;
            let looking = examination.clone();
            let copy = spooled.clone();
            let quick = spawn_blocking(move || looking.look_quickly(&copy)).await?;
            match examination.conclude(&spooled, quick, permit).await {
                // Nobody waits for an answer, and the copy was costly.
                Err(refusal) if refusal.cause == Cause::Busy => {}
                finding => {
                    return Ok(finding?.map(|examined| Received {
                        spooled,
                        examined,
                        in_bucket: None,
                        _permit: None,
                    }));
                }
            }
        }
    }

    fn examination(
        &self,
        filename: Filename,
        claims: Claims,
        depth: Depth,
        sender: Actor,
    ) -> Arc<Examination> {
        let limits = self.limits.archive();
        let budget = self.budget.clone();
        Arc::new(Examination {
            filename,
            claims,
            depth,
            limits,
            sender,
            budget,
        })
    }

    pub fn check_size(&self, size: u64) -> Result<()> {
        let (limit, cure) = match self.limits.max_file_size {
            limit if self.blobs.bucket().is_none() || limit <= Bucket::MAX_OBJECT_BYTES => {
                (limit, "Make it smaller, or raise max-file-size.")
            }
            _ => (
                Bucket::MAX_OBJECT_BYTES,
                "A bucket takes no more, whatever max-file-size says. Make it smaller.",
            ),
        };
        if size > limit {
            return Err(Refusal::new(
                Cause::TooLarge,
                format!("The file is over {}. {cure}", human_bytes(limit)),
            ));
        }
        Ok(())
    }
}

impl Upload<'_> {
    #[boxed]
    pub async fn push(&mut self, chunk: &[u8]) -> Result<()> {
        let catalog = self.catalog;
        let size = self.spool.size() + chunk.len() as u64;
        catalog.check_size(size)?;
        if let Some((channel, listed)) = &self.quota {
            channel.admit_bytes(*listed, size)?;
        }
        // Other uploads take space too, and a request need not declare its size.
        if size >= self.space_checked_at + CHECK_SPACE_EVERY {
            self.space_checked_at = size;
            catalog.blobs.need_space(CHECK_SPACE_EVERY)?;
        }
        self.spool.push(chunk).await?;
        let Some(bucket) = catalog.blobs.bucket() else {
            return self.spool.start_writeback().await;
        };
        let Some((file, written)) = self
            .spool
            .written()
            .filter(|(_, written)| Bucket::needs_parts(*written))
        else {
            return Ok(());
        };
        let (_, parts) = match &mut self.in_bucket {
            Some(started) => started,
            None => self.in_bucket.insert(catalog.start_parts(bucket).await?),
        };
        parts.advance(file, written).await
    }

    #[boxed]
    pub async fn finish(self, claims: Claims) -> Result<Received> {
        let examination =
            self.catalog
                .examination(self.filename, claims, Depth::Index, self.sender);
        let permit = examination.enter_quick_lane().await?;
        let looking = examination.clone();
        let (spooled, (quick, permit)) = self
            .spool
            .finish(move |spooled| (looking.look_quickly(spooled), permit))
            .await?;
        let spooled = Arc::new(spooled);
        let examined = examination.conclude(&spooled, quick, permit).await?;
        let examined = examined.map_err(|error| {
            Refusal::invalid(format!("{} {error}", examination.filename.as_str()))
        })?;
        Ok(Received {
            spooled,
            examined,
            in_bucket: self.in_bucket,
            _permit: Some(self.permit),
        })
    }
}

impl Catalog {
    /// The upload's id is recorded, so that its parts can be removed after a crash.
    pub(super) async fn start_parts(&self, bucket: &Bucket) -> Result<(Reservation, Parts)> {
        let reservation = self.keys.reserve(&self.db).await?;
        let parts = bucket.start_parts(&reservation.key).await?;
        let mut write = self.db.write().await?;
        write
            .blobs()
            .note_multipart(&reservation.key, &parts.id)
            .await?;
        write.commit().await?;
        Ok((reservation, parts))
    }
}
