//! The rows of a published file. Files that arrive together share a transaction, and so one sync of the database.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::Destination;
use super::keys::{Keys, Reservation};
use crate::crash;
use crate::db::{Db, NewEntry, Write};
use crate::model::conflict::{self, Outcome};
use crate::model::entry::{Entry, State};
use crate::model::refusal::{Cause, Refusal, Result};
use crate::model::time::Moment;
use crate::packaging::archive::Inspection;
use crate::packaging::variant::Variant;

/// Keeps other writers from waiting long.
const MOST_TOGETHER: usize = 64;

/// What became of a file, and the entry that holds its name afterwards.
type Recorded = Result<(Outcome, Entry)>;

/// A file whose bytes are durable.
pub struct Stored {
    pub reservation: Reservation,
    pub inspection: Inspection,
    pub sha256: String,
    pub size: u64,
    pub to: Destination,
    pub placement: Variant,
    pub uploaded_at: Moment,
}

pub struct Recorder {
    db: Arc<Db>,
    keys: Arc<Keys>,
    readers_finish_within: Duration,
    waiting: Mutex<Vec<(Stored, oneshot::Sender<Recorded>)>>,
    turn: tokio::sync::Mutex<()>,
}

impl Recorder {
    pub fn new(db: Arc<Db>, keys: Arc<Keys>, readers_finish_within: Duration) -> Self {
        Self { db, keys, readers_finish_within, waiting: Mutex::default(), turn: Default::default() }
    }

    pub async fn record(self: &Arc<Self>, file: Stored) -> Recorded {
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
            Ok(all) => answers = all,
            // The fault may be one file's.
            Err(error) if error.cause == Cause::Internal && files.len() > 1 => {
                for file in files.chunks(1) {
                    answers.extend(self.commit(file).await.unwrap_or_else(|error| vec![Err(error)]));
                }
            }
            Err(error) => answers.resize(files.len(), Err(error)),
        }
        for ((Stored { reservation, .. }, reply), answer) in files.into_iter().zip(replies).zip(answers) {
            match &answer {
                Ok((outcome, _)) if *outcome != Outcome::Skipped => reservation.keep(),
                _ => drop(reservation),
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

    /// The inner error refuses this file alone, and comes before anything is written for it.
    async fn add(&self, write: &mut Write<'_>, file: &Stored) -> Result<Recorded> {
        let Stored { inspection, sha256, to, placement, .. } = file;
        let holder = write.holder_of(to.channel.id, inspection.filename.as_str(), placement).await?;
        let outcome = match conflict::decide(holder.as_ref(), sha256, &to.channel, to.skip_existing) {
            Ok(outcome) => outcome,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let entry = match holder {
            Some(holder) if outcome == Outcome::Skipped => holder,
            _ if !write.claim_loose(&file.reservation.key, &self.keys.owner).await? => {
                let message = "The upload took too long and was given up. Send it again.";
                return Ok(Err(Refusal::new(Cause::Unavailable, message)));
            }
            holder => {
                self.adopt_bytes(write, file, holder.as_ref()).await?;
                let new = NewEntry {
                    inspection,
                    sha256,
                    size: file.size,
                    channel_id: to.channel.id,
                    placement: placement.clone(),
                    uploaded_at: file.uploaded_at,
                    added_by: to.caller.name(),
                };
                let candidate = write.save_file(new).await?;
                admit(write, outcome, holder, candidate).await?
            }
        };
        to.log(write, outcome, &entry, sha256).await?;
        Ok(Ok((outcome, entry)))
    }

    /// The new copy always takes the place of an old one, which repairs any damage to that.
    async fn adopt_bytes(&self, write: &mut Write<'_>, file: &Stored, holder: Option<&Entry>) -> Result<()> {
        let Some(old) = write.save_blob(&file.sha256, file.size, &file.reservation.key).await? else { return Ok(()) };
        if let Some(holder) = holder.filter(|_| old.damaged) {
            write.log_file(file.to.caller.name(), "repair", file.to.channel.name.as_str(), holder, "").await?;
        }
        write.add_loose(&[old.key], "", Moment::now().plus(self.readers_finish_within)).await?;
        self.keys.litter.notify_one();
        Ok(())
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
            Outcome::New | Outcome::Skipped => return Ok(holder),
            Outcome::Identical => {
                if holder.pass_to(&candidate.added_by) {
                    write.update_entry(&holder).await?;
                }
                return Ok(holder);
            }
            Outcome::Relisted => {
                holder.pass_to(&candidate.added_by);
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
                // Bytes that were yanked and then replaced are still yanked when they come back.
                let place = |entry: &Entry| (entry.channel_id, entry.file_id, entry.placement.clone());
                let earlier = write.entries_named(candidate.filename.as_str()).await?.into_iter();
                let earlier = earlier.filter(|entry| place(entry) == place(&candidate)).max_by_key(|entry| entry.id);
                candidate.yanked = candidate.yanked.or(earlier.and_then(|entry| entry.yanked));
                holder.unlist(State::Replaced, now);
                write.update_entry(&holder).await?;
                crash::point("replace-unlisted");
            }
        }
    }
    write.insert_entry(&mut candidate).await?;
    Ok(candidate)
}
