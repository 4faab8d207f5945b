//! Reads the binaries of the wheels that the server stores: in the background, and at once for those who wait.

mod backlog;
mod findings;
mod torch;

use std::collections::VecDeque;
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use boxed::boxed;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use model::access::actor::Actor;
use model::refusal::{Cause, Refusal, Result};
use model::release::binaries::{Binaries, Findings, Inspected};
use model::release::torch::Extension;
use store::blobs::Blobs;
use store::budget::Budget;
use store::db::Db;
use wheel::native::environment::Facts;
use wheel::native::{MEMORY_TO_READ, read_wheel};
use wheel::packaging::archive::{ArchiveLimits, Check, Depth};
use wheel::packaging::filename::Filename;
use wheel::packaging::text::count;
use wheel::packaging::variant::Variant;

pub use findings::warn_of_lost_kernels;
pub use torch::{Answers, Linker, Needs, Question, Torches};

/// A request holds its permit for a lane while it waits. Commands that need the answer ask again.
const PATIENCE: Duration = Duration::from_secs(4);
/// Another replica may be the one that reads them.
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(250);
const TORCH_READ_WITHIN: Duration = Duration::from_secs(5 * 60);
const MOST_WANTED: usize = 1000;
/// The facts of a wheel have all its symbols, which for one like torch take this much while they are read.
const MEMORY_FOR_MANY_SYMBOLS: u64 = 64 << 20;
const MANY_SYMBOLS_FROM_BYTES: u64 = 16 << 20;

pub struct Inspector {
    pub linker: Linker,
    db: Arc<Db>,
    blobs: Arc<Blobs>,
    budget: Arc<Budget>,
    limits: ArchiveLimits,
    node: String,
    /// The ids of the files that someone is waiting for. They are read beside the backlog, so that they wait for no other.
    wanted: Mutex<VecDeque<i64>>,
    /// These signal a new file, and a wanted one.
    work: Notify,
    urgent_work: Notify,
    /// Signals that findings were saved.
    progress: Notify,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    SomeoneWaits,
    /// The reading gets only the processor time that nothing else wants.
    Background,
}

impl Inspector {
    pub fn new(
        db: Arc<Db>,
        blobs: Arc<Blobs>,
        budget: Arc<Budget>,
        limits: ArchiveLimits,
        node: &str,
    ) -> Self {
        Self {
            linker: Linker::new(db.clone()),
            db,
            blobs,
            budget,
            limits,
            node: node.to_owned(),
            wanted: Mutex::default(),
            work: Notify::new(),
            urgent_work: Notify::new(),
            progress: Notify::new(),
        }
    }

    pub fn note_new_file(&self) {
        self.work.notify_one();
    }

    /// Reads a wheel's binaries. Waits for its turn however long that takes, and stops if this future is dropped.
    #[boxed]
    pub async fn read(
        &self,
        file: Arc<File>,
        filename: &Filename,
        client: &Actor,
        urgency: Urgency,
    ) -> Result<Findings> {
        let filename = filename.clone();
        let size = file.metadata()?.len();
        let read = move |check: Check| Findings::new(read_wheel(&*file, size, check), &filename);
        self.in_own_thread(MEMORY_TO_READ, client, urgency, read)
            .await
    }

    /// Reads what environments are judged by. It waits and stops as `read` does.
    pub async fn read_facts(&self, file: Arc<File>) -> Result<Facts> {
        let size = file.metadata()?.len();
        let memory = if size < MANY_SYMBOLS_FROM_BYTES {
            MEMORY_TO_READ
        } else {
            MEMORY_FOR_MANY_SYMBOLS
        };
        let read = move |check: Check| Facts::of_wheel(&file, size, check);
        // All checks count as one client, so that they leave a turn for uploads and the backlog.
        let facts = self
            .in_own_thread(memory, &Actor::Someone, Urgency::Background, read)
            .await?;
        facts.map_err(|error| Refusal::invalid(format!("It {error}")))
    }

    async fn in_own_thread<T: Send + 'static>(
        &self,
        memory: u64,
        client: &Actor,
        urgency: Urgency,
        read: impl FnOnce(Check) -> T + Send + 'static,
    ) -> Result<T> {
        let room = loop {
            let take = async {
                let permit = self.budget.long_checks.enter(client).await?;
                Ok::<_, Refusal>((permit, self.budget.hold_for_check(memory).await?))
            };
            match take.await {
                Err(refusal) if refusal.cause == Cause::Busy => {}
                room => break room?,
            }
        };
        let limits = self.limits;
        let stop = CancellationToken::new();
        let (reply, outcome) = oneshot::channel();
        let _stop_when_dropped = stop.clone().drop_guard();
        // A thread of its own, since a thread's priority cannot be raised again.
        std::thread::Builder::new()
            .name("inspector".to_owned())
            .spawn(move || {
                let _room = room;
                if cfg!(target_os = "linux") {
                    let niceness = match urgency {
                        Urgency::SomeoneWaits => 10,
                        Urgency::Background => 19,
                    };
                    let _ = rustix::process::nice(niceness);
                }
                let check = Check {
                    limits,
                    depth: Depth::Index,
                    is_wanted: &|| !stop.is_cancelled(),
                };
                let _ = reply.send(read(check));
            })?;
        outcome.await.map_err(Refusal::internal)
    }

    /// Has the pending wheels that `is_awaited` takes read next, and the torches that `entries` are checked against.
    /// Waits a little, and fills in what is then known.
    pub async fn read_now<T: Inspected>(
        &self,
        entries: &mut [T],
        torches: &Torches,
        is_awaited: impl Fn(&T) -> bool,
    ) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        self.await_wheels(
            entries
                .iter_mut()
                .filter(|entry| is_awaited(entry))
                .collect(),
            deadline,
        )
        .await?;
        loop {
            let progress = self.progress.notified();
            if !self.check_torch(entries, torches).await? || Instant::now() >= deadline {
                return Ok(());
            }
            let _ = timeout(LOOK_AGAIN_AFTER, progress).await;
        }
    }

    /// Has these files read next, and waits a little for that.
    pub async fn await_files(&self, mut file_ids: Vec<i64>) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        self.want(&file_ids);
        while !file_ids.is_empty() && Instant::now() < deadline {
            let progress = self.progress.notified();
            let unread = self
                .db
                .read()
                .await?
                .binaries()
                .unread_among(&file_ids)
                .await?;
            file_ids = unread.iter().map(|file| file.id).collect();
            if !file_ids.is_empty() {
                let _ = timeout(LOOK_AGAIN_AFTER, progress).await;
            }
        }
        Ok(())
    }

    /// Checks each wheel against the torch that it names, and that of the view. True if some torch has yet to be read.
    pub async fn check_torch<T: Inspected>(
        &self,
        files: &mut [T],
        torches: &Torches,
    ) -> Result<bool> {
        let mut wheels = Vec::new();
        let mut positions = Vec::new();
        for (position, file) in files.iter().enumerate() {
            if let Some((wheel, file_id)) = Extension::of(file).zip(file.file_id()) {
                wheels.push((wheel, Needs::Stored { file_id }));
                positions.push(position);
            }
        }
        let (checks, awaited) = self.linker.check(&wheels, torches).await?;
        for (position, check) in positions.into_iter().zip(checks) {
            files[position].binaries_mut().torch = check;
        }
        self.want(&awaited);
        Ok(!awaited.is_empty())
    }

    /// What is known of a wheel whose findings are not stored yet. `variant` is from its label and placement.
    pub async fn check_unsaved(
        &self,
        findings: &Findings,
        filename: &Filename,
        variant: &Variant,
        torches: &Torches,
    ) -> Result<Binaries> {
        let mut binaries = findings.binaries();
        let summary = &findings.summary;
        if let Some(needs) = &summary.torch_needs {
            let wheel = Extension {
                filename,
                variant,
                needs,
                runtimes: &summary.runtimes,
            };
            let wheels = [(wheel, Needs::AtHand(&findings.torch_symbols))];
            let (mut checks, awaited) = self.linker.check(&wheels, torches).await?;
            binaries.torch = checks.remove(0);
            self.want(&awaited);
        }
        Ok(binaries)
    }

    /// As `check_unsaved`, but waits for the wheel's torch to be read.
    pub async fn check_unsaved_fully(
        &self,
        findings: &Findings,
        filename: &Filename,
        variant: &Variant,
        torches: &Torches,
    ) -> Result<Binaries> {
        let deadline = Instant::now() + TORCH_READ_WITHIN;
        while Instant::now() < deadline {
            let progress = self.progress.notified();
            let binaries = self
                .check_unsaved(findings, filename, variant, torches)
                .await?;
            if !binaries.torch.is_pending {
                return Ok(binaries);
            }
            let _ = timeout(LOOK_AGAIN_AFTER, progress).await;
        }
        Err(Refusal::new(
            Cause::Pending,
            "The server has yet to read this wheel's torch. Try again in a moment.",
        ))
    }

    async fn await_wheels<T: Inspected>(
        &self,
        mut pending: Vec<&mut T>,
        deadline: Instant,
    ) -> Result<()> {
        pending.retain(|entry| entry.is_pending());
        pending.truncate(MOST_WANTED);
        let ids = |entries: &[&mut T]| {
            entries
                .iter()
                .filter_map(|entry| entry.file_id())
                .collect::<Vec<_>>()
        };
        self.want(&ids(&pending));
        while !pending.is_empty() && Instant::now() < deadline {
            let progress = self.progress.notified();
            let known = self
                .db
                .read()
                .await?
                .binaries()
                .of_files(&ids(&pending))
                .await?;
            for entry in &mut pending {
                *entry.binaries_mut() = entry
                    .file_id()
                    .and_then(|id| known.get(&id))
                    .cloned()
                    .unwrap_or_default();
            }
            pending.retain(|entry| entry.is_pending());
            if !pending.is_empty() {
                let _ = timeout(LOOK_AGAIN_AFTER, progress).await;
            }
        }
        Ok(())
    }

    fn want(&self, file_ids: &[i64]) {
        let mut wanted = self.wanted.lock();
        for &id in file_ids {
            if wanted.len() < MOST_WANTED && !wanted.contains(&id) {
                wanted.push_back(id);
                self.urgent_work.notify_one();
            }
        }
    }
}

/// Refuses while some of these wheels have yet to be read, for an answer that would be wrong without the binaries.
pub fn need_read<'a, T: Inspected + ?Sized + 'a>(
    entries: impl IntoIterator<Item = &'a T>,
) -> Result<()> {
    let pending = entries
        .into_iter()
        .filter(|entry| entry.is_pending())
        .count();
    if pending == 0 {
        return Ok(());
    }
    let message = format!(
        "The server has yet to read {}. Try again in a moment.",
        count(pending, "wheel")
    );
    Err(Refusal::new(Cause::Pending, message))
}
