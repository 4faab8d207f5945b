//! What a server holds in memory so that a warm request needs no query, kept current by the journal.

use std::hash::Hasher;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use arc_swap::{ArcSwap, Guard};
use tokio::sync::{Mutex, watch};

use super::connection::unavailable;
use super::{Credentials, Db};
use crate::model::access::{Caller, Role};
use crate::model::api::Event;
use crate::model::channel::{Channel, Channels};
use crate::model::refusal::Result;

/// Projects share counters by hash. A collision only costs a page being built again.
const PROJECT_SLOTS: usize = 16_384;
/// The counter after theirs moves with each of them.
const ANY_PROJECT: usize = PROJECT_SLOTS;
const EVENTS_PER_QUERY: i64 = 1000;
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(5);

/// Taken before reading from the database. What was built from that read holds while the stamp is current.
#[derive(Clone, Copy)]
pub struct Stamp {
    counter: usize,
    count: u64,
}

pub struct Mirror {
    channels: ArcSwap<Channels>,
    credentials: ArcSwap<Credentials>,
    /// Moves when channels change, which may touch any page.
    everything: AtomicU64,
    projects: Box<[AtomicU64]>,
    progress: Mutex<Progress>,
    is_reachable: AtomicBool,
    heard_at: parking_lot::Mutex<Instant>,
    channel_changes: watch::Sender<()>,
}

struct Progress {
    /// The last event applied. None until the first load.
    serial: Option<i64>,
    /// When the last attempt to catch up began.
    asked_at: Instant,
}

impl Default for Mirror {
    fn default() -> Self {
        Self {
            channels: ArcSwap::default(),
            credentials: ArcSwap::default(),
            everything: AtomicU64::new(0),
            projects: (0..=ANY_PROJECT).map(|_| AtomicU64::new(0)).collect(),
            progress: Mutex::new(Progress { serial: None, asked_at: Instant::now() }),
            is_reachable: AtomicBool::new(true),
            heard_at: Instant::now().into(),
            channel_changes: watch::Sender::new(()),
        }
    }
}

impl Mirror {
    pub fn channels(&self) -> Arc<Channels> {
        self.channels.load_full()
    }

    pub fn credentials(&self) -> Guard<Arc<Credentials>> {
        self.credentials.load()
    }

    pub fn channel_changes(&self) -> watch::Receiver<()> {
        self.channel_changes.subscribe()
    }

    /// For what is built from one project, or with None from any.
    pub fn stamp(&self, project: Option<&str>) -> Stamp {
        let counter = project.map_or(ANY_PROJECT, counter_of);
        Stamp { counter, count: self.count(counter) }
    }

    pub fn is_current(&self, stamp: Stamp) -> bool {
        stamp.count == self.count(stamp.counter)
    }

    fn count(&self, counter: usize) -> u64 {
        self.everything.load(SeqCst) + self.projects[counter].load(SeqCst)
    }

    fn invalidate(&self, events: &[Event]) {
        for project in events.iter().filter_map(|event| event.project.as_deref()) {
            self.projects[counter_of(project)].fetch_add(1, SeqCst);
            self.projects[ANY_PROJECT].fetch_add(1, SeqCst);
        }
    }
}

fn counter_of(project: &str) -> usize {
    let mut hasher = std::hash::DefaultHasher::new();
    hasher.write(project.as_bytes());
    hasher.finish() as usize % PROJECT_SLOTS
}

impl Db {
    /// Applies all that was committed before this call. Callers that wait together share one query.
    pub async fn catch_up(&self) -> Result<()> {
        let called_at = Instant::now();
        let mut progress = self.mirror.progress.lock().await;
        if progress.serial.is_none() || progress.asked_at <= called_at {
            let asked_at = Instant::now();
            let outcome = tokio::time::timeout(CATCH_UP_TIMEOUT, self.follow(&mut progress)).await;
            progress.asked_at = asked_at;
            self.mirror.is_reachable.store(matches!(outcome, Ok(Ok(()))), SeqCst);
            if self.is_reachable() {
                *self.mirror.heard_at.lock() = asked_at;
            }
            return outcome.unwrap_or_else(|_| Err(unavailable()));
        }
        self.need_reachable()
    }

    /// A channel that `caller` may use in `role`. One that another replica has just made is found too.
    pub async fn channel(&self, name: &str, caller: &Caller, role: Role) -> Result<Arc<Channel>> {
        if self.is_shared() && self.is_reachable() && self.mirror.channels.load().get(name).is_none() {
            let _ = Box::pin(self.catch_up()).await;
        }
        self.mirror.channels.load().open(name, caller, role)
    }

    /// Fails once the database has been out of reach for so long that what is in memory cannot be trusted.
    pub fn need_fresher_than(&self, limit: Duration) -> Result<()> {
        if self.is_reachable() || self.mirror.heard_at.lock().elapsed() <= limit { Ok(()) } else { Err(unavailable()) }
    }

    /// Fails at once during an outage, where a query would wait for a connection first.
    pub fn need_reachable(&self) -> Result<()> {
        if self.is_reachable() { Ok(()) } else { Err(unavailable()) }
    }

    /// Whether the last attempt to catch up worked.
    pub fn is_reachable(&self) -> bool {
        self.mirror.is_reachable.load(SeqCst)
    }

    async fn follow(&self, progress: &mut Progress) -> Result<()> {
        let mut conn = self.read().await?;
        let mut events = match progress.serial {
            Some(serial) => conn.events_after(serial, EVENTS_PER_QUERY).await?,
            None => Vec::new(),
        };
        let from_scratch = progress.serial.is_none() || events.len() as i64 == EVENTS_PER_QUERY;
        let serial =
            if from_scratch { Some(conn.last_serial().await?) } else { events.last().map(|event| event.serial) };
        self.mirror.invalidate(&events);
        events.retain(|event| event.project.is_none());
        if from_scratch || events.iter().any(|event| event.channel.is_none()) {
            self.mirror.credentials.store(Arc::new(conn.credentials().await?));
        }
        if from_scratch || events.iter().any(|event| event.channel.is_some()) {
            self.mirror.channels.store(Arc::new(conn.channels().await?));
            self.mirror.everything.fetch_add(1, SeqCst);
            self.mirror.channel_changes.send_replace(());
        }
        progress.serial = serial.or(progress.serial);
        Ok(())
    }

    /// Applies this server's own events at once.
    pub(super) async fn absorb(&self, events: &[Event]) {
        let (Some(first), Some(last)) = (events.first(), events.last()) else { return };
        self.mirror.invalidate(events);
        if events.iter().any(|event| event.project.is_none()) {
            // If this fails, the next round of following the journal makes up for it.
            let _ = self.catch_up().await;
        } else if let Ok(mut progress) = self.mirror.progress.try_lock()
            && progress.serial == Some(first.serial - 1)
        {
            progress.serial = Some(last.serial);
        }
    }
}
