//! Making a received file part of a channel. Uploads, the drop folder and watched folders all end here.

use std::sync::Arc;

use boxed::boxed;
use model::access::{Caller, Role};
use model::api::Published;
use model::channel::conflict;
use model::channel::conflict::{Outcome, Skipping};
use model::channel::view::Scope;
use model::hash::Sha256;
use model::refusal::{Refusal, Result};
use model::release::binaries::{Binaries, Findings};
use model::release::choice::{commit_order_warning, is_ordered_by_commit, is_other_commit};
use model::release::entry::Entry;
use model::time::Moment;
use store::blobs::{Bucket, Parts, Spooled};
use system::crash;
use wheel::packaging::filename::Filename;
use wheel::packaging::variant::Variant;

use super::Catalog;
use super::destination::Destination;
use super::keys::Reservation;
use super::receive::Received;
use super::record::{Recorded, Stored};
use crate::inspector::warn_of_lost_kernels;
use crate::inspector::{Torches, Urgency};
use model::channel::gpu_gate::lacks_kernels;

/// The latest files of a project, among which other builds of a release are looked for.
const RIVALS_SOUGHT_AMONG: usize = 200;
/// A smaller wheel is read in about a second, which a page can wait for.
const READ_FIRST_FROM_BYTES: u64 = 64 << 20;

impl Catalog {
    #[boxed]
    pub async fn destination(
        &self,
        scope: Scope,
        caller: &Caller,
        skipping: Skipping,
    ) -> Result<Destination> {
        scope.need_writable()?;
        let channel = self
            .find_channel(&scope.channel, caller, Role::Publish)
            .await?;
        Ok(Destination {
            channel,
            scope,
            caller: caller.clone(),
            skipping,
            imported: Default::default(),
        })
    }

    /// Publishes a file, and returns the answer with the entry that holds its name afterwards.
    /// The bytes are durable before any row names them.
    /// `uploaded_at` is for a file that has a time of its own.
    #[boxed]
    pub async fn publish(
        &self,
        file: Received,
        to: &Destination,
        uploaded_at: Option<Moment>,
    ) -> Result<(Published, Entry)> {
        let Received {
            spooled,
            examined,
            in_bucket,
            _permit,
        } = file;
        let placement = to.place(&examined.inspection.filename)?;
        self.admit_name(&examined.inspection.filename, &to.channel, &to.caller)
            .await?;
        let sha256 = spooled.sha256;
        let size = spooled.size;
        let mut warnings = examined.inspection.warnings();
        let findings = self
            .read_if_required(&spooled, &examined.inspection.filename, &placement, to)
            .await?;
        crash::point("publish-received");
        let reservation = self.store(spooled, in_bucket).await?;
        crash::point("publish-stored");

        let uploaded_at = uploaded_at.or(to
            .imported
            .uploaded_at
            .map(|at| at.min(self.db.clock.now())));
        let stored = Stored {
            reservation,
            examined,
            findings,
            sha256,
            size,
            to: to.clone(),
            uploaded_at,
        };
        let Recorded { answer, unneeded } = self.recorder.record(stored).await?;
        if let Some(key) = unneeded {
            // The sweep makes up for a failure.
            let _ = self.blobs.remove(&key, None).await;
        }
        let (outcome, entry) = answer?;
        self.metrics.count_upload(outcome.into());
        self.inspector.note_new_file();
        warnings.extend(self.warn_of_published(&entry, to).await);
        let published = Published {
            warnings,
            ..Published::new(outcome, &entry, &to.channel.name)
        };
        Ok((published, entry))
    }

    /// The warnings about a file that has been published. One that cannot be worked out is left out.
    async fn warn_of_published(&self, entry: &Entry, to: &Destination) -> Vec<String> {
        let mut warnings = Vec::new();
        warnings.extend(self.warn_of_commit_order(entry).await.unwrap_or_default());
        if let Some(why) = self.db.policy_of(&to.channel).rule_against(entry) {
            warnings.push(format!(
                "{} is {why}, so no installer gets it.",
                entry.filename.as_str()
            ));
        }
        warnings.extend(self.warn_of_upstreams(entry, to).await.unwrap_or_default());
        warnings.extend(self.warn_of_kernels(entry).await.unwrap_or_default());
        warnings
    }

    async fn warn_of_kernels(&self, entry: &Entry) -> Result<Option<String>> {
        if !lacks_kernels(entry) {
            return Ok(None);
        }
        let mut conn = self.db.read().await?;
        let warning = warn_of_lost_kernels(&mut conn, entry).await?;
        Ok(warning.map(|warning| format!("{}: {}", entry.filename.as_str(), warning.note())))
    }

    /// Reads a wheel's binaries before it is listed: if the channel rejects mismatches, or if the wheel is a build that is
    /// too large for a page to wait for. Otherwise an installer could take a mislabelled one while it is being read.
    async fn read_if_required(
        &self,
        spooled: &Spooled,
        filename: &Filename,
        placement: &Variant,
        to: &Destination,
    ) -> Result<Option<(Findings, Binaries)>> {
        let variant = filename.variant().or(placement);
        let is_large_build = spooled.size >= READ_FIRST_FROM_BYTES && !variant.is_empty();
        let is_rejecting = to.confirmed(&self.db)?.channel.rejects_mismatches();
        if !filename.is_wheel() || !(is_rejecting || is_large_build) {
            return Ok(None);
        }
        let findings = self
            .inspector
            .read(
                spooled.file.clone(),
                filename,
                to.caller.actor(),
                Urgency::SomeoneWaits,
            )
            .await?;
        let torches = Torches::of(&to.channel);
        let inspector = &self.inspector;
        let binaries = if is_rejecting {
            inspector
                .check_unsaved_fully(&findings, filename, &variant, &torches)
                .await?
        } else {
            inspector
                .check_unsaved(&findings, filename, &variant, &torches)
                .await?
        };
        Ok(Some((findings, binaries)))
    }

    async fn warn_of_commit_order(&self, entry: &Entry) -> Result<Option<String>> {
        if !is_ordered_by_commit(&entry.filename) {
            return Ok(None);
        }
        let project = entry.filename.project.as_str();
        let others = self
            .db
            .read()
            .await?
            .entries()
            .latest(entry.channel_id, project, RIVALS_SOUGHT_AMONG)
            .await?;
        let is_rival = |other: &Entry| {
            other.variant == entry.variant && is_other_commit(&entry.filename, &other.filename)
        };
        Ok(others
            .iter()
            .any(is_rival)
            .then(|| commit_order_warning(&entry.filename)))
    }

    pub fn note_refusal(&self, caller: &Caller, refusal: &Refusal) {
        self.metrics.count_upload(if refusal.is_temporary() {
            "failed"
        } else {
            "refused"
        });
        tracing::info!(
            actor = caller.actor().to_string(),
            reason = refusal.to_string(),
            "an upload was refused"
        );
    }

    pub(super) async fn store(
        &self,
        spooled: Arc<Spooled>,
        started: Option<(Reservation, Parts)>,
    ) -> Result<Reservation> {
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

    #[boxed]
    pub async fn holds_name(&self, filename: &Filename, to: &Destination) -> Result<bool> {
        to.precheck(filename)?;
        let placement = to.scope.place(filename)?;
        Ok(self
            .db
            .read()
            .await?
            .entries()
            .holder_of(to.channel.id, filename.as_str(), &placement)
            .await?
            .is_some())
    }

    /// Settles a file by its name and hash alone. Returns `None` if its bytes are needed.
    #[boxed]
    pub async fn offer(
        &self,
        filename: &Filename,
        sha256: Sha256,
        to: &Destination,
    ) -> Result<Option<Published>> {
        to.precheck(filename)?;
        let mut write = self.db.write().await?;
        let to = to.confirmed(&self.db)?;
        let holder = write
            .entries()
            .holder_of(to.channel.id, filename.as_str(), &to.scope.place(filename)?)
            .await?;
        let Some(mut holder) = holder else {
            return Ok(None);
        };
        to.place(&holder.filename)?;
        let outcome = conflict::decide(Some(&holder), sha256, &to.channel, to.skipping)?;
        let outcome = to
            .unless_imported_before(&mut write, outcome, Some(&holder), sha256)
            .await?;
        let blob = write.blobs().get(sha256).await?;
        if outcome == Outcome::Skipped {
            to.log(&mut write, outcome, &holder, sha256);
        } else if outcome == Outcome::Identical && holder.pass_to(to.caller.actor()) {
            write.entries().update_sender(&holder).await?;
        }
        if outcome == Outcome::Identical {
            to.carry_marks(&mut write, &mut holder).await?;
        }
        write.commit().await?;
        let is_settled = match blob {
            Some(blob) if outcome == Outcome::Identical && !blob.damaged => {
                self.blobs.size(&blob.key).await? == Some(blob.size)
            }
            _ => outcome == Outcome::Skipped,
        };
        if is_settled {
            self.metrics.count_upload(outcome.into());
        }
        self.inspector
            .check_torch(std::slice::from_mut(&mut holder), &Torches::of(&to.channel))
            .await?;
        Ok(is_settled.then(|| Published::new(outcome, &holder, &to.channel.name)))
    }
}
