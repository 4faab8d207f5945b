//! The rows of a published file. Files that arrive together share a transaction, and so one sync of the database.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use model::api::Owner;
use model::channel::conflict::Outcome;
use model::channel::{Channel, conflict};
use model::hash::Sha256;
use model::journal::event::FileChange;
use model::object_key::ObjectKey;
use model::refusal::{Cause, Refusal, Result};
use model::release::binaries::{Binaries, Findings};
use model::release::entry::{Entry, State};
use model::time::Moment;
use store::db::{Db, NewEntry, UnreadFile, Write};
use system::crash;
use wheel::packaging::variant::Variant;

use super::destination::Destination;
use super::examine::Examined;
use super::keys::{Keys, Reservation};
use crate::inspector::warn_of_lost_kernels;
use crate::inspector::{Inspector, Torches};
use model::access::actor::System;

/// The most files in one transaction, which keeps other writers from waiting long.
const MOST_TOGETHER: usize = 64;

/// A file whose bytes are durable.
pub struct Stored {
    pub reservation: Reservation,
    pub examined: Examined,
    /// What was read from its binaries, where that was done first.
    pub findings: Option<(Findings, Binaries)>,
    pub sha256: Sha256,
    pub size: u64,
    pub to: Destination,
    /// The upload time to record, or `None` for the moment at which it is recorded.
    pub uploaded_at: Option<Moment>,
}

impl Stored {
    fn check_binaries(&self, channel: &Channel, placement: &Variant) -> Result<()> {
        let filename = &self.examined.inspection.filename;
        match &self.findings {
            Some((_, binaries)) => channel.admit_mismatches(
                filename,
                &binaries.mismatches(filename, &filename.variant().or(placement)),
            ),
            None if filename.is_wheel() && channel.rejects_mismatches() => Err(Refusal::new(
                Cause::Unavailable,
                "The channel's settings changed during the upload. Send it again.",
            )),
            None => Ok(()),
        }
    }
}

/// What a committed transaction made of a file.
pub struct Recorded {
    /// The outcome, with the entry that holds the file's name afterwards.
    pub answer: Result<(Outcome, Entry)>,
    /// An object that nothing names and nobody reads: the file's own, or the copy that it has displaced.
    pub unneeded: Option<ObjectKey>,
}

pub struct Recorder {
    db: Arc<Db>,
    keys: Arc<Keys>,
    inspector: Arc<Inspector>,
    readers_finish_within: Duration,
    waiting: Mutex<Vec<(Stored, oneshot::Sender<Result<Recorded>>)>>,
    turn: tokio::sync::Mutex<()>,
}

impl Recorder {
    pub fn new(
        db: Arc<Db>,
        keys: Arc<Keys>,
        inspector: Arc<Inspector>,
        readers_finish_within: Duration,
    ) -> Self {
        Self {
            db,
            keys,
            inspector,
            readers_finish_within,
            waiting: Mutex::default(),
            turn: Default::default(),
        }
    }

    pub async fn record(self: &Arc<Self>, file: Stored) -> Result<Recorded> {
        let (reply, answer) = oneshot::channel();
        self.waiting.lock().push((file, reply));
        // A task of its own, so that a client that leaves does not undo the others' files.
        tokio::spawn(self.clone().take_turn());
        answer.await.map_err(Refusal::internal)?
    }

    async fn take_turn(self: Arc<Self>) {
        let _turn = self.turn.lock().await;
        let (files, replies): (Vec<_>, Vec<_>) = {
            let mut waiting = self.waiting.lock();
            let count = waiting.len().min(MOST_TOGETHER);
            waiting.drain(..count).unzip()
        };
        if files.is_empty() {
            return;
        }
        let answers = self.commit_together_or_singly(&files).await;
        for ((file, reply), answer) in files.into_iter().zip(replies).zip(answers) {
            self.settle_key(file.reservation, &answer);
            let _ = reply.send(answer);
        }
    }

    /// Returns one answer for each file. After an internal error each is tried alone, since the fault may be one file's.
    async fn commit_together_or_singly(&self, files: &[Stored]) -> Vec<Result<Recorded>> {
        let mut answers = Vec::new();
        match self.commit(files).await {
            Ok(all) => answers.extend(all.into_iter().map(Ok)),
            Err(error) if error.cause == Cause::Internal && files.len() > 1 => {
                for file in files.chunks(1) {
                    answers.push(self.commit(file).await.map(|mut one| one.remove(0)));
                }
            }
            Err(error) => answers.resize_with(files.len(), || Err(error.clone())),
        }
        answers
    }

    /// Keeps a file's key if a row now names it, and wakes the sweep if an object is left over.
    fn settle_key(&self, reservation: Reservation, answer: &Result<Recorded>) {
        if let Ok(recorded) = answer
            && let Ok((outcome, _)) = &recorded.answer
            && *outcome != Outcome::Skipped
        {
            reservation.keep();
        } else {
            drop(reservation);
        }
        if let Ok(recorded) = answer
            && recorded.unneeded.is_some()
        {
            self.keys.sweep_wanted.notify_one();
        }
    }

    async fn commit(&self, files: &[Stored]) -> Result<Vec<Recorded>> {
        let mut write = self.db.write().await?;
        let mut answers = Vec::new();
        for file in files {
            answers.push(self.add(&mut write, file).await?);
        }
        crash::point("publish-recorded");
        write.commit().await?;
        crash::point("publish-committed");
        Ok(answers)
    }

    /// Records one file. A refusal in the answer is of this file alone, and comes before anything is written for it.
    async fn add(&self, write: &mut Write<'_>, file: &Stored) -> Result<Recorded> {
        let inspection = &file.examined.inspection;
        let key = &file.reservation.key;
        let not_stored = |answer| {
            Ok(Recorded {
                answer,
                unneeded: Some(key.clone()),
            })
        };
        let allowed = file
            .to
            .confirmed(&self.db)
            .and_then(|to| Ok((to.place(&inspection.filename)?, to)));
        let (placement, to) = match allowed {
            Ok(allowed) => allowed,
            Err(refusal) => return not_stored(Err(refusal)),
        };
        let holder = write
            .entries()
            .holder_of(to.channel.id, inspection.filename.as_str(), &placement)
            .await?;
        let outcome = match conflict::decide(holder.as_ref(), file.sha256, &to.channel, to.skipping)
        {
            Ok(outcome) => {
                to.unless_imported_before(write, outcome, holder.as_ref(), file.sha256)
                    .await?
            }
            Err(refusal) => return not_stored(Err(refusal)),
        };
        write.set_action(None);
        if outcome == Outcome::Skipped
            && let Some(holder) = &holder
        {
            to.log(write, outcome, holder, file.sha256);
            return not_stored(Ok((outcome, holder.clone())));
        }
        if outcome != Outcome::Identical
            && let Err(refusal) = file.check_binaries(&to.channel, &placement)
        {
            return not_stored(Err(refusal));
        }
        if to.channel.settings.quota.is_some() {
            let freed = holder
                .as_ref()
                .filter(|holder| holder.is_listed())
                .map_or(0, |holder| holder.size);
            let listed = write.listed_bytes(to.channel.id).await?;
            if let Err(refusal) = to
                .channel
                .admit_bytes(listed, file.size.saturating_sub(freed))
            {
                return not_stored(Err(refusal));
            }
        }
        if !write.blobs().claim_key(key, &self.keys.owner).await? {
            self.keys.discard_spare();
            let message =
                "The upload took too long, or the database has failed over. Send it again.";
            return not_stored(Err(Refusal::new(Cause::Unavailable, message)));
        }
        let unneeded = self.adopt_bytes(write, file, holder.as_ref()).await?;
        let candidate = self.save_candidate(write, file, &to, placement).await?;
        let binaries = candidate.binaries.clone();
        let mut entry = admit(write, outcome, holder, candidate).await?;
        entry.binaries = binaries;
        to.log(write, outcome, &entry, file.sha256);
        to.carry_marks(write, &mut entry).await?;
        if outcome != Outcome::Identical {
            log_findings(write, &to.channel, &entry).await?;
        }
        Ok(Recorded {
            answer: Ok((outcome, entry)),
            unneeded,
        })
    }

    /// Saves the facts of a file, and returns the entry that would list it, with what is known of its binaries.
    async fn save_candidate(
        &self,
        write: &mut Write<'_>,
        file: &Stored,
        to: &Destination,
        placement: Variant,
    ) -> Result<Entry> {
        let inspection = &file.examined.inspection;
        let now = write.now;
        let new = NewEntry {
            inspection,
            sha256: file.sha256,
            size: file.size,
            channel_id: to.channel.id,
            placement,
            uploaded_at: file.uploaded_at.unwrap_or(now),
            added_at: now,
            added_by: to.caller.actor(),
        };
        let mut candidate = write.entries().save_file(new).await?;
        candidate.is_third_party = to.imported.owner == Some(Owner::ThirdParty);
        if let Some((findings, binaries)) = &file.findings {
            let filename = inspection.filename.as_str().to_owned();
            let unread = UnreadFile {
                id: candidate.file_id,
                filename,
                sha256: file.sha256,
                size: file.size,
            };
            write
                .binaries()
                .save_findings(&unread, Some(findings))
                .await?;
            candidate.binaries = binaries.clone();
        } else {
            let torches = Torches::of(&to.channel);
            self.inspector
                .check_torch(std::slice::from_mut(&mut candidate), &torches)
                .await?;
        }
        Ok(candidate)
    }

    /// Makes the new object the copy of its bytes, which repairs any damage to an old one. Returns the old one's key, if
    /// that may go at once.
    async fn adopt_bytes(
        &self,
        write: &mut Write<'_>,
        file: &Stored,
        holder: Option<&Entry>,
    ) -> Result<Option<ObjectKey>> {
        let Some(old) = write
            .blobs()
            .save(file.sha256, file.size, &file.reservation.key)
            .await?
        else {
            return Ok(None);
        };
        if old.damaged
            && let Some(holder) = holder
        {
            write.log_file(
                file.to.caller.actor(),
                &file.to.channel.name,
                holder,
                FileChange::Repair,
            );
        }
        let due_at = write.now.plus(self.readers_finish_within);
        write
            .blobs()
            .remove_at(std::slice::from_ref(&old.key), due_at)
            .await?;
        Ok(self.readers_finish_within.is_zero().then_some(old.key))
    }
}

/// Logs what is known to be wrong with the binaries of an entry that has just been listed.
async fn log_findings(write: &mut Write<'_>, channel: &Channel, entry: &Entry) -> Result<()> {
    write.log_mismatches(&channel.name, entry);
    if let Some(warning) = warn_of_lost_kernels(write, entry).await? {
        write.log_file(&System::Server.into(), &channel.name, entry, warning);
    }
    Ok(())
}

/// Carries out what was decided for `candidate`, whose name `holder` has. Gives the entry that has it afterwards.
pub(super) async fn admit(
    write: &mut Write<'_>,
    outcome: Outcome,
    holder: Option<Entry>,
    mut candidate: Entry,
) -> Result<Entry> {
    let now = write.now;
    if let Some(mut holder) = holder {
        let was = holder.state;
        match outcome {
            Outcome::New | Outcome::Skipped => return Ok(holder),
            Outcome::Identical => {
                if holder.pass_to(&candidate.added_by) {
                    write.entries().update_sender(&holder).await?;
                }
                return Ok(holder);
            }
            Outcome::Relisted => {
                holder.pass_to(&candidate.added_by);
                holder.relist(now);
                holder.yanked = holder.yanked.or(candidate.yanked);
                write.update_entry(&holder, was).await?;
                return Ok(holder);
            }
            Outcome::Replaced if holder.state == State::Deleted || holder.expired => {
                displace(write, holder, &candidate).await?
            }
            Outcome::Replaced => {
                candidate.pinned = holder.pinned;
                let earlier_yank = earlier_yank(write, &candidate).await?;
                candidate.yanked = candidate.yanked.or(earlier_yank);
                displace(write, holder, &candidate).await?;
                crash::point("replace-unlisted");
            }
        }
    }
    write.insert_entry(&mut candidate).await?;
    Ok(candidate)
}

/// The yank that these bytes last had in this place. Bytes that were yanked and then replaced come back yanked.
async fn earlier_yank(write: &mut Write<'_>, candidate: &Entry) -> Result<Option<String>> {
    let mut earlier = write.entries().named(candidate.filename.as_str()).await?;
    earlier.retain(|entry| {
        entry.channel_id == candidate.channel_id
            && entry.file_id == candidate.file_id
            && entry.placement == candidate.placement
    });
    let latest = earlier.into_iter().max_by_key(|entry| entry.id);
    Ok(latest.and_then(|entry| entry.yanked))
}

/// Frees the name that `holder` has, for other bytes.
pub(super) async fn displace(
    write: &mut Write<'_>,
    mut holder: Entry,
    successor: &Entry,
) -> Result<()> {
    let was = holder.state;
    // The successor's bytes are about to be listed again, and so no longer count as deleted.
    for mut earlier in write.entries().of_files(&[successor.file_id]).await? {
        let is_same_place =
            earlier.channel_id == successor.channel_id && earlier.placement == successor.placement;
        if is_same_place && earlier.state == State::Discarded {
            earlier.state = State::Replaced;
            write.update_entry(&earlier, State::Discarded).await?;
        }
    }
    if holder.expired {
        return write.delete_entry(&holder, was).await;
    }
    let state = if holder.is_deleted() {
        State::Discarded
    } else {
        State::Replaced
    };
    holder.unlist(state, write.now);
    write.update_entry(&holder, was).await
}
