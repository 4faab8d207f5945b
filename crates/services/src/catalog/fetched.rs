//! Checking and storing what was fetched from an upstream, and evicting it again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use model::access::actor::{Actor, System};
use model::access::{Caller, Role};
use model::channel::Channel;
use model::glob::any_matches;
use model::hash::Sha256;
use model::journal::event::{Change, FileChange};
use model::journal::reason::read_reason;
use model::refusal::{Cause, Refusal, Result};
use model::release::entry::Entry;
use model::time::Moment;
use store::blobs::Spooled;
use store::budget::blocking;
use store::db::{Fetched, NewEntry, Use, Write};
use system::crash;
use wheel::native::TORCH;
use wheel::packaging::archive::Depth;
use wheel::packaging::filename::Filename;

use super::Catalog;
use super::destination::Destination;
use super::examine::{Claims, Examination, Examined, Finding};
use super::keys::Reservation;
use crate::inspector::Urgency;
use model::release::binaries::Findings;
use store::db::UnreadFile;

/// How long a check is tried again while the server is busy. Giving up would waste the download.
const TRIES_FOR: Duration = Duration::from_secs(120);

const TOUCHED_AT_ONCE: usize = 200;

/// A whole file from an upstream, which has passed its checks.
pub struct Arrival {
    pub file: Fetched,
    pub spooled: Arc<Spooled>,
    pub examined: Option<Examined>,
    /// The request that it was fetched for.
    pub asked: Option<Use>,
    /// Whether that request's client gets these bytes.
    pub is_download: bool,
    /// A kept file is stored whatever its size.
    pub is_kept: bool,
    /// Whether these are the new bytes of a file whose page gives no hash.
    pub is_rebuilt: bool,
    /// Whether a view with GPUs waits for its binaries to be read.
    pub is_awaited: bool,
}

impl Catalog {
    pub async fn examine_fetched(
        &self,
        filename: &Filename,
        spooled: &Arc<Spooled>,
    ) -> Finding<Examined> {
        let examination = Arc::new(Examination {
            filename: filename.clone(),
            claims: Claims::default(),
            depth: Depth::Index,
            limits: self.limits.archive(),
            sender: System::Server.into(),
            budget: self.budget.clone(),
        });
        let deadline = Instant::now() + TRIES_FOR;
        loop {
            let attempt = async {
                let permit = examination.enter_quick_lane().await?;
                let looker = examination.clone();
                let file = spooled.clone();
                let quick = blocking(move || Ok(looker.look_quickly(&file))).await?;
                examination.conclude(spooled, quick, permit).await
            };
            match attempt.await {
                Err(refusal) if refusal.cause == Cause::Busy && Instant::now() < deadline => {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                finding => return finding,
            }
        }
    }

    /// Stores and records a fetched file.
    /// The bytes are durable before any row names them. Without `is_stored`, only the file's facts are recorded.
    pub async fn record_fetched(&self, mut arrival: Arrival, is_stored: bool) -> Result<()> {
        let storing = async {
            if !is_stored {
                return Ok(None);
            }
            self.store(arrival.spooled.clone(), None).await.map(Some)
        };
        let (reservation, findings) = tokio::try_join!(storing, self.read_if_awaited(&arrival))?;
        crash::point("fetch-stored");

        let mut write = self.db.write().await?;
        let facts = save_facts(&mut write, &arrival).await?;
        arrival.file.file_id = facts.as_ref().map(|facts| facts.id);
        let file = &arrival.file;
        write.fetched().save(file).await?;
        if arrival.is_rebuilt {
            write
                .fetched()
                .note_rebuilt(&file.link.key(), &file.source, &file.key)
                .await?;
        }
        self.note_request(&mut write, &arrival, findings.as_ref())
            .await?;
        if let Some((facts, findings)) = facts.zip(findings) {
            self.inspector
                .save_findings(&mut write, &facts, Some(&findings))
                .await?;
            // A wheel that is read ahead is recorded for no channel, so nothing above has told the one that asked.
            if let Some(asked) = arrival.asked.as_ref().filter(|_| !arrival.is_download) {
                self.inspector
                    .log_mismatch_of_fetched(&mut write, &facts, &findings, &[asked.channel_id])
                    .await?;
            }
        }
        if let Some(reservation) = &reservation {
            self.adopt_cached(&mut write, reservation, file.sha256, arrival.spooled.size)
                .await?;
        }
        write.commit().await?;
        crash::point("fetch-committed");
        if let Some(reservation) = reservation {
            reservation.keep();
        }
        self.inspector.note_new_file();
        Ok(())
    }

    /// Reads a wheel's binaries while its bytes are at hand, if a download waits for that.
    async fn read_if_awaited(&self, arrival: &Arrival) -> Result<Option<Findings>> {
        let Some(examined) = arrival.examined.as_ref().filter(|_| arrival.is_awaited) else {
            return Ok(None);
        };
        let bytes = arrival.spooled.file.clone();
        let filename = &examined.inspection.filename;
        let reader = System::Server.into();
        self.inspector
            .read(bytes, filename, &reader, Urgency::SomeoneWaits)
            .await
            .map(Some)
    }

    /// Records the request that a file was fetched for, and logs the fetch if it changes pages.
    async fn note_request(
        &self,
        write: &mut Write<'_>,
        arrival: &Arrival,
        findings: Option<&Findings>,
    ) -> Result<()> {
        let channels = self.db.in_memory.channels();
        let Some(used) = arrival
            .asked
            .as_ref()
            .filter(|used| channels.by_id(used.channel_id).is_some())
        else {
            return Ok(());
        };
        if arrival.is_download {
            let at = write.at;
            write.fetched().note_use(used, at).await?;
        }
        let uses_gpus = findings.is_some_and(|findings| findings.summary.may_be_refused());
        if arrival.is_rebuilt || arrival.file.project == TORCH || uses_gpus {
            self.log_fetch(write, &arrival.file, used.channel_id);
        }
        Ok(())
    }

    /// Records the reserved object as the cache's copy of these bytes, and has any earlier copy removed.
    async fn adopt_cached(
        &self,
        write: &mut Write<'_>,
        reservation: &Reservation,
        sha256: Sha256,
        size: u64,
    ) -> Result<()> {
        let now = write.now;
        if !write
            .blobs()
            .claim_key(&reservation.key, &self.keys.owner)
            .await?
        {
            self.keys.discard_spare();
            return Err(Refusal::new(
                Cause::Unavailable,
                "The database has failed over. Try again.",
            ));
        }
        let old = write
            .cached()
            .save(sha256, size, &reservation.key, now)
            .await?;
        write
            .blobs()
            .remove_at(&old, now.plus(self.blobs.readers_finish_within()))
            .await?;
        write.cached().secure_kept(Some(sha256)).await?;
        Ok(())
    }

    /// Records that a client gets an upstream's file, and keeps its bytes if that follows.
    /// Returns whether the file has been fetched yet.
    pub async fn note_use(&self, used: &Use) -> Result<bool> {
        let mut write = self.db.write().await?;
        let file = write
            .fetched()
            .get(&[used.channel_id], &used.key, &used.source)
            .await?;
        let at = write.at;
        write.fetched().note_use(used, at).await?;
        if let Some(file) = &file {
            write.cached().secure_kept(Some(file.sha256)).await?;
            if file.project == TORCH && file.used_by.is_none() {
                self.log_fetch(&mut write, file, used.channel_id);
            }
        }
        write.commit().await?;
        Ok(file.is_some())
    }

    /// Records files whose bytes were fetched before, under another source.
    pub async fn record_known(&self, files: Vec<(Fetched, Use)>) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let mut write = self.db.write().await?;
        let at = write.at;
        for (file, used) in &files {
            write.fetched().save(file).await?;
            write.fetched().note_use(used, at).await?;
        }
        write.commit().await
    }

    /// Logs a fetch.
    /// A rebuilt file, a new torch and a wheel's verdicts change pages, and only the journal tells the replicas of that.
    fn log_fetch(&self, write: &mut Write<'_>, file: &Fetched, channel_id: i64) {
        if let Some((channel, filename)) = self
            .db
            .in_memory
            .channels()
            .by_id(channel_id)
            .zip(file.filename())
        {
            let change = Change::of_filename(
                &channel.name,
                &filename,
                FileChange::Fetch {
                    sha256: file.sha256,
                },
            );
            write.log(&System::Server.into(), change);
        }
    }

    pub async fn keep_fetched(
        &self,
        channel: &Channel,
        files: &[(Filename, Fetched)],
        keep: bool,
        reason: Option<&str>,
        caller: &Caller,
    ) -> Result<()> {
        let reason = read_reason(reason.unwrap_or_default())?;
        let (mut write, caller) = self.begin(caller).await?;
        for (filename, file) in files {
            caller.need_to_write(Role::Maintain, channel.name.as_str(), &filename.project)?;
            if file.is_kept() != keep {
                let kept_at = keep.then_some(write.at);
                write.fetched().set_kept(channel.id, file, kept_at).await?;
                write.cached().secure_kept(Some(file.sha256)).await?;

                let reason = reason.clone();
                let change = if keep {
                    FileChange::Pin { reason }
                } else {
                    FileChange::Unpin { reason }
                };
                write.log(
                    caller.actor(),
                    Change::of_filename(&channel.name, filename, change),
                );
            }
        }
        write.commit().await
    }

    /// Notes when bytes were last used, and evicts until the rest fit in `room`.
    pub async fn evict(&self, room: u64, mut used_at: HashMap<Sha256, Moment>) -> Result<()> {
        while !used_at.is_empty() || self.db.read().await?.cached().total_bytes().await? > room {
            let mut write = self.db.write().await?;
            let batch: Vec<_> = used_at
                .extract_if(|_, _| true)
                .take(TOUCHED_AT_ONCE)
                .collect();
            for (sha256, at) in batch {
                write.cached().touch(sha256, at).await?;
            }
            let due_at = write.now.plus(self.blobs.readers_finish_within());
            if used_at.is_empty() {
                write.cached().evict(room, due_at).await?;
            }
            write.commit().await?;
            self.keys.sweep_wanted.notify_one();
        }
        Ok(())
    }

    /// The warning that another channel goes on getting this project from an upstream.
    /// An upload takes no name away from a channel that has fetched it, which its sender should know.
    pub(super) async fn warn_of_upstreams(
        &self,
        entry: &Entry,
        to: &Destination,
    ) -> Result<Option<String>> {
        let channels = self.db.in_memory.channels();
        let project = &entry.filename.project;
        if to.channel.settings.no_claim
            || channels
                .iter()
                .all(|channel| channel.settings.upstreams.is_empty())
        {
            return Ok(None);
        }
        let ids = self
            .db
            .read()
            .await?
            .fetched()
            .channels_of_project(project.as_str())
            .await?;
        let mut others: Vec<_> = ids.iter().filter_map(|id| channels.by_id(*id)).collect();
        others.retain(|other| {
            let is_barred = channels.with_included(other).iter().any(|reached| {
                reached.id == to.channel.id
                    || any_matches(&reached.settings.reserve, project.as_str())
            });
            !is_barred && !other.settings.upstreams.is_empty()
        });
        if others.is_empty() {
            return Ok(None);
        }
        let named = others
            .iter()
            .find(|other| to.caller.is_insider_of(other))
            .map(|other| other.name.as_str());
        let which = named.unwrap_or("Another channel");
        let name = named.unwrap_or("CHANNEL");
        Ok(Some(format!(
            "{which} has fetched {project} from an upstream, and goes on getting it there. \
             If the name is yours, run 'wheelyard channel set {name} --reserve {project}'."
        )))
    }
}

/// Saves what a fetched file's archive says, and gives its row. None where the archive contradicts its name.
async fn save_facts(write: &mut Write<'_>, arrival: &Arrival) -> Result<Option<UnreadFile>> {
    let Some(Examined { inspection, .. }) = &arrival.examined else {
        return Ok(None);
    };
    let Spooled { sha256, size, .. } = *arrival.spooled;
    let new = NewEntry {
        inspection,
        sha256,
        size,
        channel_id: 0,
        placement: Default::default(),
        uploaded_at: write.now,
        added_at: write.now,
        added_by: &Actor::from(System::Server),
    };
    Ok(Some(UnreadFile {
        id: write.entries().save_file(new).await?.file_id,
        filename: inspection.filename.as_str().to_owned(),
        sha256,
        size,
    }))
}
