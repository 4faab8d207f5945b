//! Making a received file part of a channel. Uploads, the drop folder and watched folders all end here.

use std::sync::Arc;

use super::keys::Reservation;
use super::{Catalog, Received};
use crate::blobs::{Bucket, Parts, Spooled};
use crate::crash;
use crate::db::{NewEntry, Write};
use crate::model::access::{Caller, Role};
use crate::model::channel::Channel;
use crate::model::conflict::{self, Outcome};
use crate::model::entry::{Entry, State};
use crate::model::refusal::{Cause, Refusal, Result};
use crate::model::time::Moment;
use crate::model::view::Scope;
use crate::packaging::filename::Filename;
use crate::packaging::variant::Variant;

/// Where a file is sent, and by whom.
pub struct Destination {
    pub channel: Arc<Channel>,
    scope: Scope,
    caller: Caller,
    skip_existing: bool,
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

    async fn log(&self, write: &mut Write<'_>, outcome: Outcome, entry: &Entry, sha256: &str) -> Result<()> {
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

        let mut write = self.db.write().await?;
        let holder = write.holder_of(to.channel.id, inspection.filename.as_str(), &placement).await?;
        let outcome = conflict::decide(holder.as_ref(), &sha256, &to.channel, to.skip_existing)?;
        let entry = match holder {
            Some(holder) if outcome == Outcome::Skipped => holder,
            holder => {
                if let Some(holder) = &holder
                    && write.blob(&sha256).await?.is_some_and(|blob| blob.damaged)
                {
                    write.log_file(to.caller.name(), "repair", to.channel.name.as_str(), holder, "").await?;
                }
                self.adopt(&mut write, &reservation, &sha256, size).await?;
                let (channel_id, added_by) = (to.channel.id, to.caller.name());
                let (inspection, sha256) = (&inspection, &sha256);
                let new = NewEntry { inspection, sha256, size, channel_id, placement, uploaded_at, added_by };
                let candidate = write.save_file(new).await?;
                admit(&mut write, outcome, holder, candidate).await?
            }
        };
        to.log(&mut write, outcome, &entry, &sha256).await?;
        crash::point("publish-recorded");
        write.commit().await?;
        crash::point("publish-committed");
        if outcome != Outcome::Skipped {
            reservation.keep();
        }
        Ok((outcome, entry))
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

    /// The new copy always takes the place of an old one, which repairs any damage to that.
    async fn adopt(&self, write: &mut Write<'_>, reservation: &Reservation, sha256: &str, size: u64) -> Result<()> {
        if !write.claim_loose(&reservation.key, &self.keys.owner).await? {
            return Err(Refusal::new(Cause::Unavailable, "The upload took too long and was given up. Send it again."));
        }
        let old: Vec<String> = write.save_blob(sha256, size, &reservation.key).await?.into_iter().collect();
        if !old.is_empty() {
            write.add_loose(&old, "", Moment::now().plus(self.blobs.readers_finish_within())).await?;
            self.keys.litter.notify_one();
        }
        Ok(())
    }

    /// Settles a file by its name and hash alone. None if its bytes are needed.
    pub async fn offer(&self, filename: &Filename, sha256: &str, to: &Destination) -> Result<Option<(Outcome, Entry)>> {
        if sha256.len() != 64 || !sha256.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')) {
            return Err(Refusal::invalid("A sha256 is 64 hex digits in lower case. Hash the file again."));
        }
        to.precheck(filename)?;
        let mut write = self.db.write().await?;
        let holder = write.holder_of(to.channel.id, filename.as_str(), &to.scope.place(filename)?).await?;
        let Some(holder) = holder else { return Ok(None) };
        to.place(&holder.filename)?;
        let outcome = conflict::decide(Some(&holder), sha256, &to.channel, to.skip_existing)?;
        let blob = write.blob(sha256).await?;
        if outcome == Outcome::Skipped {
            to.log(&mut write, outcome, &holder, sha256).await?;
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

/// Carries out what was decided for `candidate`, whose name `holder` has. Gives the entry that has it afterwards.
pub(super) async fn admit(
    write: &mut Write<'_>,
    outcome: Outcome,
    holder: Option<Entry>,
    mut candidate: Entry,
) -> Result<Entry> {
    let now = Moment::now();
    if let Some(mut holder) = holder {
        match outcome {
            Outcome::New | Outcome::Identical | Outcome::Skipped => return Ok(holder),
            Outcome::Relisted => {
                holder.relist(now);
                holder.yanked = holder.yanked.or(candidate.yanked);
                write.update_entry(&holder).await?;
                return Ok(holder);
            }
            // As a replaced file, a deleted one could be downloaded again.
            Outcome::Replaced if holder.state == State::Deleted || holder.expired => {
                write.delete_entry(holder.id).await?
            }
            Outcome::Replaced => {
                candidate.pinned = holder.pinned;
                holder.unlist(State::Replaced, now);
                write.update_entry(&holder).await?;
                crash::point("replace-unlisted");
            }
        }
    }
    write.insert_entry(&mut candidate).await?;
    Ok(candidate)
}
