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
use crate::inspector::{Inspector, Torches};

/// Keeps other writers from waiting long.
const MOST_TOGETHER: usize = 64;

/// A file whose bytes are durable.
pub struct Stored {
    pub reservation: Reservation,
    pub examined: Examined,
    /// Where the channel rejects mismatches.
    pub findings: Option<(Findings, Binaries)>,
    pub sha256: Sha256,
    pub size: u64,
    pub to: Destination,
    /// None for the moment at which it is recorded.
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
    /// With the entry that holds its name afterwards.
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
        let mut answers = Vec::new();
        match self.commit(&files).await {
            Ok(all) => answers.extend(all.into_iter().map(Ok)),
            // The fault may be one file's.
            Err(error) if error.cause == Cause::Internal && files.len() > 1 => {
                for file in files.chunks(1) {
                    answers.push(self.commit(file).await.map(|mut one| one.remove(0)));
                }
            }
            Err(error) => answers.resize_with(files.len(), || Err(error.clone())),
        }
        for ((Stored { reservation, .. }, reply), answer) in
            files.into_iter().zip(replies).zip(answers)
        {
            match &answer {
                Ok(Recorded {
                    answer: Ok((outcome, _)),
                    ..
                }) if *outcome != Outcome::Skipped => reservation.keep(),
                _ => drop(reservation),
            }
            if answer
                .as_ref()
                .is_ok_and(|recorded| recorded.unneeded.is_some())
            {
                self.keys.sweep_wanted.notify_one();
            }
            let _ = reply.send(answer);
        }
    }

    async fn commit(&self, files: &[Stored]) -> Result<Vec<Recorded>> {
        let (mut write, mut answers) = (self.db.write().await?, Vec::new());
        for file in files {
            answers.push(self.add(&mut write, file).await?);
        }
        crash::point("publish-recorded");
        write.commit().await?;
        crash::point("publish-committed");
        Ok(answers)
    }

    /// A refusal in the answer is of this file alone, and comes before anything is written for it.
    async fn add(&self, write: &mut Write<'_>, file: &Stored) -> Result<Recorded> {
        let (inspection, key, now) = (&file.examined.inspection, &file.reservation.key, write.now);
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
        if let Some(holder) = holder.as_ref().filter(|_| outcome == Outcome::Skipped) {
            to.log(write, outcome, holder, file.sha256);
            return not_stored(Ok((outcome, holder.clone())));
        }
        if outcome != Outcome::Identical
            && let Err(refusal) = file.check_binaries(&to.channel, &placement)
        {
            return not_stored(Err(refusal));
        }
        if !write.claim_key(key, &self.keys.owner).await? {
            self.keys.discard_spare();
            let message =
                "The upload took too long, or the database has failed over. Send it again.";
            return not_stored(Err(Refusal::new(Cause::Unavailable, message)));
        }
        let unneeded = self.adopt_bytes(write, file, holder.as_ref()).await?;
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
        let mut candidate = write.save_file(new).await?;
        candidate.is_third_party = to.imported.owner == Some(Owner::ThirdParty);
        if let Some((findings, binaries)) = &file.findings {
            let filename = inspection.filename.as_str().to_owned();
            let unread = UnreadFile {
                id: candidate.file_id,
                filename,
                sha256: file.sha256,
                size: file.size,
            };
            write.save_findings(&unread, Some(findings)).await?;
            candidate.binaries = binaries.clone();
        } else {
            let torches = Torches::of(&to.channel);
            self.inspector
                .check_torch(std::slice::from_mut(&mut candidate), &torches)
                .await?;
        }
        let binaries = candidate.binaries.clone();
        let mut entry = Entry {
            binaries,
            ..admit(write, outcome, holder, candidate).await?
        };
        to.log(write, outcome, &entry, file.sha256);
        to.carry_marks(write, &mut entry).await?;
        if outcome != Outcome::Identical {
            write.log_mismatches(&to.channel.name, &entry);
        }
        Ok(Recorded {
            answer: Ok((outcome, entry)),
            unneeded,
        })
    }

    /// The new copy always takes the place of an old one, which repairs any damage to that. Gives the old one, if it
    /// may go at once.
    async fn adopt_bytes(
        &self,
        write: &mut Write<'_>,
        file: &Stored,
        holder: Option<&Entry>,
    ) -> Result<Option<ObjectKey>> {
        let Some(old) = write
            .save_blob(file.sha256, file.size, &file.reservation.key)
            .await?
        else {
            return Ok(None);
        };
        if let Some(holder) = holder.filter(|_| old.damaged) {
            write.log_file(
                file.to.caller.actor(),
                &file.to.channel.name,
                holder,
                FileChange::Repair,
            );
        }
        let due_at = write.now.plus(self.readers_finish_within);
        write
            .remove_at(std::slice::from_ref(&old.key), due_at)
            .await?;
        Ok(self.readers_finish_within.is_zero().then_some(old.key))
    }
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
                    write.update_sender(&holder).await?;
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
                // Bytes that were yanked and then replaced are still yanked when they come back.
                let place =
                    |entry: &Entry| (entry.channel_id, entry.file_id, entry.placement.clone());
                let earlier = write
                    .entries_named(candidate.filename.as_str())
                    .await?
                    .into_iter();
                let earlier = earlier
                    .filter(|entry| place(entry) == place(&candidate))
                    .max_by_key(|entry| entry.id);
                candidate.yanked = candidate.yanked.or(earlier.and_then(|entry| entry.yanked));
                displace(write, holder, &candidate).await?;
                crash::point("replace-unlisted");
            }
        }
    }
    write.insert_entry(&mut candidate).await?;
    Ok(candidate)
}

/// Frees the name that `holder` has, for other bytes.
pub(super) async fn displace(
    write: &mut Write<'_>,
    mut holder: Entry,
    successor: &Entry,
) -> Result<()> {
    let was = holder.state;
    // The successor's bytes are about to be listed again, and so no longer count as deleted.
    for mut earlier in write.entries_of_files(&[successor.file_id]).await? {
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
    holder.unlist(
        if holder.is_deleted() {
            State::Discarded
        } else {
            State::Replaced
        },
        write.now,
    );
    write.update_entry(&holder, was).await
}
