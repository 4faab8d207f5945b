//! Taking in a file's bytes, and checking them.

use std::fs::File;
use std::path::PathBuf;

use blake2::Blake2b;
use blake2::digest::consts::U32;
use bytes::Bytes;
use md5::Md5;

use super::Catalog;
use super::keys::Reservation;
use crate::blobs::{Bucket, Parts, Spool, Spooled};
use crate::model::refusal::{Cause, Refusal, Result};
use crate::packaging::archive::{self, ArchiveError, Depth, Inspection};
use crate::packaging::filename::Filename;
use crate::packaging::text::{human_bytes, quote};
use crate::random;

/// The digests that a client sent, as hex.
#[derive(Default)]
pub struct Claims {
    pub sha256: Option<String>,
    pub blake2_256: Option<String>,
    pub md5: Option<String>,
}

/// A file that is still arriving. Dropping it leaves nothing behind.
pub struct Upload<'a> {
    catalog: &'a Catalog,
    filename: Filename,
    spool: Spool,
    in_bucket: Option<(Reservation, Parts)>,
}

/// A whole file that is what its name says.
pub struct Received {
    pub(super) spooled: Spooled,
    pub(super) inspection: Inspection,
    pub(super) in_bucket: Option<(Reservation, Parts)>,
}

impl Claims {
    /// Only the strongest is checked: a second hash would cost a pass over the file and prove nothing more.
    fn check(&self, filename: &Filename, spooled: &Spooled) -> Result<()> {
        let (name, claimed, found) = match self {
            Self { sha256: Some(claimed), .. } => ("sha256", claimed, spooled.sha256.clone()),
            Self { blake2_256: Some(claimed), .. } => ("blake2_256", claimed, spooled.digest::<Blake2b<U32>>()?),
            Self { md5: Some(claimed), .. } => ("md5", claimed, spooled.digest::<Md5>()?),
            _ => return Ok(()),
        };
        if !claimed.trim().eq_ignore_ascii_case(&found) {
            return Err(Refusal::invalid(format!(
                "{} arrived with the {name} digest {found}, not {} as its sender said. Upload it again.",
                filename.as_str(),
                quote(claimed)
            )));
        }
        Ok(())
    }
}

impl Catalog {
    pub fn receive(&self, filename: Filename) -> Result<Upload<'_>> {
        self.db.need_reachable()?;
        Ok(Upload { catalog: self, filename, spool: Spool::new(self.new_spool_path()), in_bucket: None })
    }

    /// Takes a private copy of a file that someone may still be writing, and checks every byte of that.
    pub async fn receive_copy(&self, filename: Filename, source: File) -> Result<Result<Received, ArchiveError>> {
        self.check_size(source.metadata()?.len())?;
        let (path, limits) = (self.new_spool_path(), self.limits);
        tokio::task::spawn_blocking(move || {
            if let Err(unfinished) = archive::check_ending(&filename, &source) {
                return Ok(Err(unfinished));
            }
            let spooled = Spooled::copy_of(&source, path, limits.max_file_size)?;
            let inspection = archive::inspect(&filename, spooled.reader()?, limits.archive(), Depth::Whole);
            Ok(inspection.map(|inspection| Received { spooled, inspection, in_bucket: None }))
        })
        .await?
    }

    pub fn check_size(&self, size: u64) -> Result<()> {
        let (limit, cure) = match self.limits.max_file_size {
            limit if self.blobs.bucket().is_none() || limit <= Bucket::MAX_OBJECT_BYTES => {
                (limit, "Make it smaller, or raise max-file-size.")
            }
            _ => (Bucket::MAX_OBJECT_BYTES, "A bucket takes no more, whatever max-file-size says. Make it smaller."),
        };
        if size > limit {
            return Err(Refusal::new(Cause::TooLarge, format!("The file is over {}. {cure}", human_bytes(limit))));
        }
        Ok(())
    }

    fn new_spool_path(&self) -> PathBuf {
        self.blobs.spool_path(&random::hex(16))
    }
}

impl Upload<'_> {
    pub async fn push(&mut self, chunk: Bytes) -> Result<()> {
        let catalog = self.catalog;
        catalog.check_size(self.spool.size() + chunk.len() as u64)?;
        self.spool.push(&chunk).await?;
        let Some(bucket) = catalog.blobs.bucket() else { return self.spool.start_writeback().await };
        let Some((file, written)) = self.spool.written().filter(|(_, written)| Bucket::needs_parts(*written)) else {
            return Ok(());
        };
        let (_, parts) = match &mut self.in_bucket {
            Some(started) => started,
            None => self.in_bucket.insert(catalog.start_parts(bucket).await?),
        };
        parts.advance(file, written).await
    }

    pub async fn finish(self, claims: Claims) -> Result<Received> {
        let (filename, limits) = (self.filename, self.catalog.limits.archive());
        let check = move |spooled: &Spooled| {
            claims.check(&filename, spooled)?;
            archive::inspect(&filename, spooled.reader()?, limits, Depth::Index)
                .map_err(|error| Refusal::invalid(format!("{} {error}", filename.as_str())))
        };
        let (spooled, inspection) = self.spool.finish(check).await?;
        Ok(Received { spooled, inspection, in_bucket: self.in_bucket })
    }
}

impl Catalog {
    /// The upload's id is recorded, so that its parts can be removed after a crash.
    pub(super) async fn start_parts(&self, bucket: &Bucket) -> Result<(Reservation, Parts)> {
        let reservation = self.keys.reserve(&self.db).await?;
        let parts = bucket.start_parts(&reservation.key).await?;
        let mut write = self.db.write().await?;
        write.note_multipart(&reservation.key, &parts.id).await?;
        write.commit().await?;
        Ok((reservation, parts))
    }
}
