//! The loop that works one folder.

use std::collections::{HashMap, HashSet, VecDeque};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use boxed::boxed;
use notify::event::{CreateKind, ModifyKind};
use notify::{EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;
use tokio::task::{JoinSet, spawn_blocking};

use model::api::DropState;
use model::channel::Channel;
use model::refusal::Result;

use super::ledger::Ledger;
use super::scan::{Scan, Stamp, scan};
use super::take::Verdict;
use super::tracker::Tracked;
use super::{Folder, drop};

const FILES_AT_ONCE: usize = 4;
const BETWEEN_SCANS: Duration = Duration::from_millis(100);
const LEASE: Duration = Duration::from_secs(10);
const BETWEEN_PROGRESS_LINES: Duration = Duration::from_secs(5);
const SAVED_AT_ONCE: usize = 200;
/// How soon a second scan confirms that a watched file is gone.
const CONFIRM_MISSED_AFTER: Duration = Duration::from_millis(500);
/// Begins the report of a folder that cannot be read.
const UNREADABLE: &str = "This cannot be looked into";

struct Worker<'a> {
    folder: &'a Arc<Folder>,
    ledger: Ledger<'a>,
    tracked: HashMap<PathBuf, Tracked>,
    queue: VecDeque<PathBuf>,
    reading: JoinSet<(PathBuf, Stamp, Verdict, Duration)>,
    being_read: HashSet<PathBuf>,
    /// Watched files that the last scan did not find.
    missed: HashSet<String>,
    /// This worker's share of the backlog gauge.
    backlog: i64,
}

impl Folder {
    /// Works the folder for as long as no other replica does. Never returns.
    #[boxed]
    pub async fn run(self: Arc<Self>) {
        let folder = self;
        let wake = Arc::new(Notify::new());
        let listened_to = folder.clone();
        let waker = wake.clone();
        let _events = spawn_blocking(move || listen(listened_to, waker)).await;
        loop {
            if folder.renew_lease().await {
                let keep_lease = async {
                    tokio::time::sleep(LEASE / 3).await;
                    while folder.renew_lease().await {
                        tokio::time::sleep(LEASE / 3).await;
                    }
                };
                tokio::select! {
                    () = keep_lease => {}
                    Err(error) = Worker::work(&folder, &wake) => tracing::debug!(%error, "a folder's worker starts again"),
                }
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    async fn renew_lease(&self) -> bool {
        self.services
            .db
            .hold_lease(&self.id, &self.services.node, LEASE)
            .await
    }
}

/// Wakes the worker on file events, until the watcher is dropped.
/// Our own reads are not among the events asked for, so they cause no scan.
fn listen(folder: Arc<Folder>, wake: Arc<Notify>) -> Option<RecommendedWatcher> {
    let root = &folder.root.clone();
    // We make each channel's folder, empty. Scanning all the others for that would cost more with every channel.
    let is_channels_folder = move |event: &notify::Event| {
        let is_at_top = |path: &PathBuf| path.parent() == Some(&folder.root);
        folder.watched_for.is_none()
            && event.paths.iter().all(is_at_top)
            && matches!(
                event.kind,
                EventKind::Create(CreateKind::Folder) | EventKind::Modify(ModifyKind::Metadata(_))
            )
    };
    let on_event = move |event: notify::Result<notify::Event>| {
        if !event.is_ok_and(|event| is_channels_folder(&event)) {
            wake.notify_one();
        }
    };
    let config = notify::Config::default()
        .with_event_kinds(EventKindMask::CORE)
        .with_follow_symlinks(false);
    let watcher = RecommendedWatcher::new(on_event, config).and_then(|mut watcher| {
        watcher
            .watch(root, RecursiveMode::Recursive)
            .map(|_| watcher)
    });
    watcher.inspect_err(|error| tracing::warn!(folder = ?root, %error, "no file events, so only scans find files")).ok()
}

impl<'a> Worker<'a> {
    async fn load(folder: &'a Arc<Folder>) -> Result<Self> {
        Ok(Self {
            folder,
            ledger: Ledger::load(folder).await?,
            tracked: HashMap::new(),
            queue: VecDeque::new(),
            reading: JoinSet::new(),
            being_read: HashSet::new(),
            missed: HashSet::new(),
            backlog: 0,
        })
    }

    async fn work(folder: &'a Arc<Folder>, wake: &Notify) -> Result<()> {
        let mut worker = Self::load(folder).await?;
        let times = folder.services.times;
        let mut channel_changes = folder.services.db.in_memory.channel_changes();
        let mut channels = folder.services.db.in_memory.channels();
        let mut next_scan = Instant::now();
        let mut earliest_scan = next_scan;
        let mut last_progress = next_scan;
        loop {
            tokio::select! {
                () = tokio::time::sleep_until(next_scan.max(earliest_scan).into()) => {
                    let started = Instant::now();
                    let due = worker.scan().await?;
                    // A large or slow folder must not be scanned all the time.
                    earliest_scan = Instant::now() + BETWEEN_SCANS.max(started.elapsed() * 2);
                    let regular = started + times.scan_interval;
                    next_scan = due.map_or(regular, |due| due.min(regular));
                }
                () = wake.notified(), if next_scan > earliest_scan => next_scan = earliest_scan,
                Ok(()) = channel_changes.changed() => {
                    let before = std::mem::replace(&mut channels, folder.services.db.in_memory.channels());
                    if folder.watched_for.is_some() {
                        // What was refused may be taken under the new settings.
                        worker.tracked.retain(|_, file| !file.is_done());
                        next_scan = earliest_scan;
                    } else {
                        let root = folder.root.clone();
                        let channels = channels.clone();
                        spawn_blocking(move || make_channel_folders(&root, channels.made_since(&before))).await?;
                    }
                }
                Some(finished) = worker.reading.join_next() => {
                    let (path, stamp, verdict, took) = finished?;
                    let due = worker.finish(&path, &stamp, &verdict, took);
                    next_scan = due.map_or(next_scan, |due| due.min(next_scan));
                }
            }
            worker.start_reading();
            if worker.queue.is_empty() || worker.ledger.unsaved() >= SAVED_AT_ONCE {
                worker.ledger.save().await?;
            }
            if !worker.queue.is_empty() && last_progress.elapsed() > BETWEEN_PROGRESS_LINES {
                last_progress = Instant::now();
                tracing::info!(folder = ?folder.root, left = worker.queue.len(), of = worker.tracked.len(), "reading files");
            }
        }
    }

    /// Scans the folder and acts on what is there. Gives the time at which a file is next due.
    async fn scan(&mut self) -> Result<Option<Instant>> {
        let folder = self.folder.clone();
        let now = Instant::now();
        let open: Vec<String> = self.ledger.open.keys().cloned().collect();
        let (scan, gone) = spawn_blocking(move || look(&folder, open)).await?;
        for shown in &gone {
            self.ledger.close(shown);
        }
        self.report_unreadable(&scan);
        self.track(&scan, now);
        self.withdraw_missing(&scan).await?;
        self.set_backlog(self.tracked.values().filter(|file| !file.is_done()).count() as i64);
        Ok(self.next_due(now))
    }

    fn next_due(&self, now: Instant) -> Option<Instant> {
        let times = &self.folder.services.times;
        let mut due: Vec<Instant> = self
            .tracked
            .values()
            .filter_map(|file| file.due_at(times))
            .collect();
        if !self.missed.is_empty() {
            due.push(now + CONFIRM_MISSED_AFTER);
        }
        due.into_iter().min()
    }

    /// Reports the folders that could not be read, and closes the reports of those that can be again.
    fn report_unreadable(&mut self, scan: &Scan) {
        let mut unreadable = HashSet::new();
        for (path, why) in &scan.unreadable {
            let reason = format!("{UNREADABLE} ({why}). Check that it is mounted, and its owner.");
            self.ledger.report(path, DropState::Waiting, &reason);
            unreadable.insert(self.ledger.shown(path));
        }
        let readable_again: Vec<String> = self
            .ledger
            .open
            .values()
            .filter(|info| info.reason.starts_with(UNREADABLE) && !unreadable.contains(&info.path))
            .map(|info| info.path.clone())
            .collect();
        for shown in &readable_again {
            self.ledger.close(shown);
        }
    }

    /// Notes which files have changed, and queues those that are due.
    fn track(&mut self, scan: &Scan, now: Instant) {
        let times = self.folder.services.times;
        let mut before = std::mem::take(&mut self.tracked);
        let mut due = Vec::new();
        for (path, stamp) in &scan.files {
            let mut file = before
                .remove(path)
                .unwrap_or_else(|| Tracked::new(*stamp, self.ledger.has_read(path, stamp), now));
            if file.stamp != *stamp && !file.is_busy() {
                if !file.is_done() && !self.ledger.open.contains_key(&self.ledger.shown(path)) {
                    self.ledger
                        .report(path, DropState::Waiting, "It is still being written.");
                }
                file.changed(*stamp, now);
            } else if file.due_at(&times).is_some_and(|time| time <= now) {
                due.push((stamp.modified, path.clone(), file.begin(&times)));
            }
            self.tracked.insert(path.clone(), file);
        }
        self.tracked
            .extend(before.into_iter().filter(|(_, file)| file.is_busy()));
        // Oldest first, so that under `replace` the newest wins.
        due.sort();
        for (_, path, give_up) in due {
            match give_up {
                Some(reason) => self.spawn(path, Some(reason)),
                None => self.queue.push_back(path),
            }
        }
    }

    /// Unlists watched files that two scans have missed. A folder with no files at all is taken for a lost mount.
    async fn withdraw_missing(&mut self, scan: &Scan) -> Result<()> {
        let missed_before = std::mem::take(&mut self.missed);
        if self.ledger.read.is_empty() || scan.files.is_empty() {
            return Ok(());
        }
        let found: HashSet<_> = scan
            .files
            .iter()
            .map(|(path, _)| path.to_string_lossy())
            .collect();
        let is_unknown = |path: &str| {
            scan.unreadable
                .iter()
                .any(|(folder, _)| Path::new(path).starts_with(folder))
        };
        let missing = self
            .ledger
            .read
            .keys()
            .filter(|path| !found.contains(path.as_str()) && !is_unknown(path));
        let missing: Vec<String> = missing.cloned().collect();
        // A file that has only moved stays listed.
        let unread: HashSet<_> = self
            .tracked
            .iter()
            .filter(|(_, file)| !file.is_done())
            .map(|(path, _)| path.file_name())
            .collect();
        for path in missing {
            if missed_before.contains(&path) && !unread.contains(&Path::new(&path).file_name()) {
                self.ledger.save().await?;
                self.folder
                    .services
                    .catalog
                    .withdraw(&self.folder.id, &path, &self.folder.caller)
                    .await?;
                self.ledger.read.remove(&path);
            } else {
                self.missed.insert(path);
            }
        }
        Ok(())
    }

    fn is_reading_namesake(&self, path: &Path) -> bool {
        self.being_read
            .iter()
            .any(|other| other.file_name() == path.file_name())
    }

    /// Starts on queued files. Those of one name go one after another, so that they are published in the queue's order.
    fn start_reading(&mut self) {
        while self.reading.len() < FILES_AT_ONCE
            && let Some(at) = self
                .queue
                .iter()
                .position(|path| !self.is_reading_namesake(path))
            && let Some(path) = self.queue.remove(at)
        {
            self.spawn(path, None);
        }
    }

    fn spawn(&mut self, path: PathBuf, give_up: Option<String>) {
        let Some(stamp) = self.tracked.get(&path).map(|file| file.stamp) else {
            return;
        };
        let folder = self.folder.clone();
        let started = Instant::now();
        self.being_read.insert(path.clone());
        self.reading.spawn(async move {
            let verdict = folder.take(&path, stamp, give_up).await;
            (path, stamp, verdict, started.elapsed())
        });
    }

    /// Records a verdict. Gives the time at which the file is next due.
    fn finish(
        &mut self,
        path: &Path,
        stamp: &Stamp,
        verdict: &Verdict,
        took: Duration,
    ) -> Option<Instant> {
        self.being_read.remove(path);
        let is_watched = self.folder.watched_for.is_some();
        match verdict {
            Verdict::Published(note, entry_id) => {
                self.ledger.report(path, DropState::Published, note);
                if is_watched {
                    self.ledger.note_read(path, stamp, false, Some(*entry_id));
                }
            }
            Verdict::Refused(reason, now_at) => {
                self.ledger.close(&self.ledger.shown(path));
                self.ledger.report(now_at, DropState::Refused, reason);
                if is_watched {
                    self.ledger.note_read(path, stamp, true, None);
                }
            }
            Verdict::Incomplete(reason) => {
                let services = &self.folder.services;
                let deadline = services
                    .db
                    .clock
                    .now()
                    .plus(services.times.drop_patience)
                    .to_the_second();
                let note = format!(
                    "It is incomplete, and is refused at about {deadline} UTC if it stays so. {reason}"
                );
                self.ledger.report(path, DropState::Waiting, &note)
            }
            Verdict::Later(reason) | Verdict::Stuck(reason) => {
                self.ledger.report(path, DropState::Waiting, reason)
            }
            Verdict::Changed => {}
        }
        let file = self.tracked.get_mut(path)?;
        let times = &self.folder.services.times;
        file.finish(verdict, took, times);
        let due = file.due_at(times);
        if due.is_none() {
            self.set_backlog(self.backlog - 1);
        }
        due
    }

    fn set_backlog(&mut self, files: i64) {
        let gauge = &self.folder.services.metrics.drop_backlog;
        gauge.inc_by(files - self.backlog);
        self.backlog = files;
    }
}

impl Drop for Worker<'_> {
    fn drop(&mut self) {
        self.set_backlog(0);
    }
}

fn make_channel_folders<'a>(root: &Path, channels: impl Iterator<Item = &'a Arc<Channel>>) {
    if let Err(error) = drop::make_channel_folders(root, channels) {
        tracing::warn!(folder = ?root, %error, "cannot make a channel's drop folder");
    }
}

/// Gives their names back to the files that a crash caught as they were being removed.
fn put_back_leftovers(folder: &Folder, scan: &Scan) {
    for taken in &scan.taken {
        let Ok(file) = folder.root.join(taken).symlink_metadata() else {
            continue;
        };
        // A file that is being removed right now is gone again long before it is this old.
        if folder.services.db.clock.now().seconds() - file.ctime() > 1 {
            let _ = drop::put_back(&folder.root, taken);
        }
    }
}

/// Scans the folder, and gives those of the `reported` paths that are gone. Blocks the thread.
fn look(folder: &Folder, mut reported: Vec<String>) -> (Scan, Vec<String>) {
    let root = &folder.root;
    let is_watched = folder.watched_for.is_some();
    if !is_watched {
        make_channel_folders(root, folder.services.db.in_memory.channels().iter());
    }
    let scan = scan(root, is_watched);
    if !is_watched {
        put_back_leftovers(folder, &scan);
    }
    let is_unreadable = |path: &Path| {
        scan.unreadable
            .iter()
            .any(|(folder, _)| path.starts_with(root.join(folder)))
    };
    // A name that is not UTF-8 is shown with a stand-in character, under which it cannot be looked up.
    let is_odd_name = |shown: &str| {
        shown.contains('\u{fffd}')
            && scan
                .files
                .iter()
                .any(|(path, _)| shown.ends_with(&*path.to_string_lossy()))
    };
    reported.retain(|shown| {
        root.join(shown).symlink_metadata().is_err()
            && !is_unreadable(&root.join(shown))
            && !is_odd_name(shown)
    });
    (scan, reported)
}
