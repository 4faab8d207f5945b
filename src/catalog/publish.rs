//! Making a received file part of a channel. Uploads, the drop folder and watched folders all end here.

use std::sync::Arc;

use super::keys::Reservation;
use super::record::Stored;
use super::{Catalog, Received};
use crate::blobs::{Bucket, Parts, Spooled};
use crate::crash;
use crate::db::Write;
use crate::model::access::{Caller, Role};
use crate::model::channel::Channel;
use crate::model::conflict::{self, Outcome};
use crate::model::entry::Entry;
use crate::model::refusal::{Refusal, Result};
use crate::model::time::Moment;
use crate::model::view::Scope;
use crate::packaging::filename::Filename;
use crate::packaging::variant::Variant;

/// Where a file is sent, and by whom.
#[derive(Clone)]
pub struct Destination {
    pub channel: Arc<Channel>,
    scope: Scope,
    pub(super) caller: Caller,
    pub(super) skip_existing: bool,
}

impl Destination {
    /// Refuses what the name alone rules out, before any byte is taken.
    pub fn precheck(&self, filename: &Filename) -> Result<()> {
        // Where an sdist's project name ends is only known from its archive.
        if filename.is_wheel() { self.place(filename).map(drop) } else { Ok(()) }
    }

    fn place(&self, filename: &Filename) -> Result<Variant> {
        self.caller.need_to_write(Role::Publish, self.channel.name.as_str(), &filename.project)?;
        self.scope.place(filename)
    }

    pub(super) async fn log(&self, write: &mut Write<'_>, outcome: Outcome, entry: &Entry, sha256: &str) -> Result<()> {
        let (action, note) = match outcome {
            Outcome::Identical => return Ok(()),
            Outcome::New => ("publish", String::new()),
            Outcome::Relisted => ("relist", String::new()),
            Outcome::Replaced => ("replace", format!("now sha256 {sha256}")),
            Outcome::Skipped => ("skip", format!("kept sha256 {}, not {sha256}", entry.sha256)),
        };
        write.log_file(self.caller.name(), action, self.channel.name.as_str(), entry, &note).await
    }
}

impl Catalog {
    pub async fn destination(&self, scope: Scope, caller: &Caller, skip_existing: bool) -> Result<Destination> {
        let channel = self.db.channel(scope.channel.as_str(), caller, Role::Publish).await?;
        Ok(Destination { channel, scope, caller: caller.clone(), skip_existing })
    }

    /// Gives the entry that holds the name afterwards. The bytes are durable before any row names them.
    pub async fn publish(&self, file: Received, to: &Destination, uploaded_at: Moment) -> Result<(Outcome, Entry)> {
        let published = self.store_and_record(file, to, uploaded_at).await;
        if let Ok((outcome, _)) = &published {
            self.metrics.count_upload(outcome.as_str());
        }
        if !matches!(published, Ok((Outcome::New, _))) && self.db.is_reachable() {
            // Bytes that turned out not to be needed are gone by the time of the answer. A job tries again.
            let _ = self.sweep().await;
        }
        published
    }

    async fn store_and_record(
        &self,
        file: Received,
        to: &Destination,
        uploaded_at: Moment,
    ) -> Result<(Outcome, Entry)> {
        let Received { spooled, inspection, in_bucket } = file;
        let placement = to.place(&inspection.filename)?;
        let (sha256, size) = (spooled.sha256.clone(), spooled.size);
        crash::point("publish-received");
        let reservation = self.store(spooled, in_bucket).await?;
        crash::point("publish-stored");

        self.recorder
            .record(Stored { reservation, inspection, sha256, size, to: to.clone(), placement, uploaded_at })
            .await
    }

    async fn store(&self, spooled: Spooled, started: Option<(Reservation, Parts)>) -> Result<Reservation> {
        let started = match self.blobs.bucket() {
            Some(bucket) if started.is_none() && Bucket::needs_parts(spooled.size) => {
                Some(self.start_parts(bucket).await?)
            }
            _ => started,
        };
        let (reservation, parts) = match started {
            Some((reservation, parts)) => (reservation, Some(parts)),
            None => (self.keys.reserve(&self.db).await?, None),
        };
        self.blobs.commit(&reservation.key, spooled, parts).await?;
        Ok(reservation)
    }

    /// Settles a file by its name and hash alone. None if its bytes are needed.
    pub async fn offer(&self, filename: &Filename, sha256: &str, to: &Destination) -> Result<Option<(Outcome, Entry)>> {
        if sha256.len() != 64 || !sha256.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')) {
            return Err(Refusal::invalid("A sha256 is 64 hex digits in lower case. Hash the file again."));
        }
        to.precheck(filename)?;
        let mut write = self.db.write().await?;
        let holder = write.holder_of(to.channel.id, filename.as_str(), &to.scope.place(filename)?).await?;
        let Some(mut holder) = holder else { return Ok(None) };
        to.place(&holder.filename)?;
        let outcome = conflict::decide(Some(&holder), sha256, &to.channel, to.skip_existing)?;
        let blob = write.blob(sha256).await?;
        if outcome == Outcome::Skipped {
            to.log(&mut write, outcome, &holder, sha256).await?;
        } else if outcome == Outcome::Identical && holder.pass_to(to.caller.name()) {
            write.update_entry(&holder).await?;
        }
        write.commit().await?;
        let is_settled = match blob.filter(|blob| outcome == Outcome::Identical && !blob.damaged) {
            Some(blob) => self.blobs.size(&blob.key).await? == Some(blob.size),
            None => outcome == Outcome::Skipped,
        };
        if is_settled {
            self.metrics.count_upload(outcome.as_str());
        }
        Ok(is_settled.then_some((outcome, holder)))
    }
}
