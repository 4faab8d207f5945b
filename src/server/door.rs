//! How many connections are served at once. The others wait in line, which costs next to nothing.
//!
//! While any wait, each response ends its connection, and clients that stall are told to leave. Nobody is cut off who is
//! being answered.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit};

use model::refusal::{Refusal, Result};
use services::metrics::Metrics;
use serving::stage::{CurrentStage, Stage};
use store::budget::{Budget, Share, Taken};

/// The memory of a connection's task and of hyper's small buffers, or else of a TLS handshake.
const BYTES_PER_CONNECTION: u64 = 16 << 10;
/// What TLS adds once there is a request: the session, and a record each way.
const BYTES_FOR_TLS: u64 = 48 << 10;
const PROBES_AT_ONCE: u64 = 32;
const SWEEP_EVERY: Duration = Duration::from_millis(200);
const SWEEP_AT_SHUTDOWN_EVERY: Duration = Duration::from_millis(20);
/// So many steps between two sweeps show that the crowd is slow, and does not stall.
const STEPS_OF_A_LIVELY_CROWD: u64 = 4;
const LIVELY_FOR: Duration = Duration::from_secs(3);
/// A step that comes sooner shows nothing, since whoever stalls has taken the first ones too.
const LATE_STEP: Duration = Duration::from_millis(500);
const WARN_EVERY: Duration = Duration::from_secs(60);

/// What a connection may have to wait for, in the order in which it needs them.
#[derive(Clone, Copy)]
enum Line {
    Descriptors,
    Memory,
    Tls,
}

pub struct Door {
    budget: Arc<Budget>,
    metrics: Arc<Metrics>,
    for_probes: Share,
    /// The open connections by their numbers, each with what tells it to leave.
    open: Mutex<HashMap<u64, (CurrentStage, Arc<Notify>)>>,
    next_number: AtomicU64,
    /// The length of each line.
    waiting: [AtomicUsize; 3],
    line_began: Notify,
    /// The responses and the late steps of clients since the last sweep.
    steps: AtomicU64,
    is_lively: AtomicBool,
    warned_at: Mutex<Option<Instant>>,
    is_closing: AtomicBool,
}

/// One open connection, with the file descriptors that it holds.
pub struct Ticket {
    door: Arc<Door>,
    number: u64,
    pub stage: CurrentStage,
    leave: Arc<Notify>,
    _descriptors: OwnedSemaphorePermit,
}

/// A place in a line, which is given up when this is dropped.
struct Place<'a>(&'a Door, Line);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.waiting[self.1 as usize].fetch_sub(1, Relaxed);
        self.0.metrics.connections_waiting.dec();
    }
}

impl Door {
    pub fn new(budget: Arc<Budget>, metrics: Arc<Metrics>) -> Arc<Self> {
        Arc::new(Self {
            budget,
            metrics,
            for_probes: Share::new(PROBES_AT_ONCE * BYTES_PER_CONNECTION, "other probes"),
            open: Mutex::default(),
            next_number: AtomicU64::new(0),
            waiting: Default::default(),
            line_began: Notify::new(),
            steps: AtomicU64::new(0),
            is_lively: AtomicBool::new(true),
            warned_at: Mutex::default(),
            is_closing: AtomicBool::new(false),
        })
    }

    /// Waits until one more connection may be accepted. Until then, new ones wait in the system's queue.
    pub async fn descriptors(&self) -> Result<OwnedSemaphorePermit> {
        let free = &self.budget.connection_descriptors;
        if let Ok(permit) = free.clone().try_acquire_owned() {
            return Ok(permit);
        }
        let _place = self.join(Line::Descriptors);
        free.clone()
            .acquire_owned()
            .await
            .map_err(Refusal::internal)
    }

    pub fn admit(self: &Arc<Self>, descriptors: OwnedSemaphorePermit) -> Ticket {
        let ticket = Ticket {
            door: self.clone(),
            number: self.next_number.fetch_add(1, Relaxed),
            stage: CurrentStage::default(),
            leave: Arc::default(),
            _descriptors: descriptors,
        };
        self.open
            .lock()
            .insert(ticket.number, (ticket.stage.clone(), ticket.leave.clone()));
        self.metrics.connections.inc();
        ticket
    }

    fn join(&self, line: Line) -> Place<'_> {
        self.waiting[line as usize].fetch_add(1, Relaxed);
        self.metrics.connections_waiting.inc();
        self.metrics.connection_waits.inc();
        self.line_began.notify_one();
        let mut warned_at = self.warned_at.lock();
        if warned_at.is_none_or(|at| at.elapsed() > WARN_EVERY) {
            *warned_at = Some(Instant::now());
            tracing::warn!(
                open = self.metrics.connections.get(),
                "clients wait, since there is no room for more connections. Raise work-memory and the limit on open files, or add a replica"
            );
        }
        Place(self, line)
    }

    fn has_line(&self, line: Line) -> bool {
        self.waiting[line as usize].load(Relaxed) > 0
    }

    /// Whether a connection should end after its response, to make room or because the server stops.
    pub fn wants_room(&self) -> bool {
        self.waiting.iter().any(|length| length.load(Relaxed) > 0) || self.is_closing.load(Relaxed)
    }

    /// How long a client may keep the server waiting in this stage. None if nobody needs what it holds.
    fn patience(&self, stage: Stage) -> Option<Duration> {
        let is_closing = self.is_closing.load(Relaxed);
        let needs_descriptors = self.has_line(Line::Descriptors);
        let seconds = match stage {
            Stage::Idle if is_closing => 0,
            Stage::Silent | Stage::Handshaking if is_closing => 1,
            // A client that opens thousands of connections at once is slow to go on with each, and always goes on with some.
            Stage::Silent | Stage::Handshaking if self.is_lively.load(Relaxed) => return None,
            Stage::Silent if needs_descriptors => 1,
            Stage::Handshaking if needs_descriptors || self.has_line(Line::Memory) => 5,
            Stage::Idle if self.wants_room() => 2,
            _ => return None,
        };
        Some(Duration::from_secs(seconds))
    }

    /// Tells those who stall to leave, whenever others wait. It ends once the server stops and all have left.
    pub async fn sweep(self: Arc<Self>) {
        let mut lively_at = Instant::now();
        loop {
            if !self.wants_room() {
                self.line_began.notified().await;
                lively_at = Instant::now();
            }
            if self.steps.swap(0, Relaxed) >= STEPS_OF_A_LIVELY_CROWD {
                lively_at = Instant::now();
            }
            self.is_lively
                .store(lively_at.elapsed() < LIVELY_FOR, Relaxed);
            for (current, leave) in self.open.lock().values() {
                let (stage, age) = current.with_age();
                if self.patience(stage).is_some_and(|patience| age >= patience) {
                    leave.notify_one();
                }
            }
            if !self.is_closing.load(Relaxed) {
                tokio::time::sleep(SWEEP_EVERY).await;
            } else if self.open.lock().is_empty() {
                return;
            } else {
                tokio::time::sleep(SWEEP_AT_SHUTDOWN_EVERY).await;
            }
        }
    }

    /// Notes that the crowd has moved.
    pub fn note_step(&self) {
        self.steps.fetch_add(1, Relaxed);
    }

    pub fn close(&self) {
        self.is_closing.store(true, Relaxed);
        self.line_began.notify_one();
    }
}

impl Ticket {
    pub fn door(&self) -> &Door {
        &self.door
    }

    /// Notes that the client has taken the step that it was waited for to take.
    pub fn went_on(&self) {
        if self.stage.with_age().1 >= LATE_STEP {
            self.door.note_step();
        }
    }

    /// Waits in line for the memory that any connection needs. A probe goes first, or a busy server would be taken for dead.
    pub async fn memory(&self, is_probe: impl FnOnce() -> bool) -> Option<Taken> {
        let connections = &self.door.budget.connections;
        let mut taken = connections.take_now(BYTES_PER_CONNECTION);
        if taken.is_none() && is_probe() {
            taken = self.door.for_probes.take_now(BYTES_PER_CONNECTION);
        }
        match taken {
            Some(taken) => Some(taken),
            None => {
                self.take(connections, BYTES_PER_CONNECTION, Line::Memory)
                    .await
            }
        }
    }

    /// Waits in line for what a request under TLS needs besides.
    pub async fn memory_for_tls(&self) -> Option<Taken> {
        self.take(&self.door.budget.tls_connections, BYTES_FOR_TLS, Line::Tls)
            .await
    }

    async fn take(&self, share: &Share, bytes: u64, line: Line) -> Option<Taken> {
        if let Some(taken) = share.take_now(bytes) {
            return Some(taken);
        }
        self.stage.set(Stage::InLine);
        let _place = self.door.join(line);
        share.take(bytes, Duration::MAX).await.ok()
    }

    /// Waits until the connection has stalled and must close. Its client may have gone on since it was told to.
    pub async fn asked_to_leave(&self) {
        loop {
            self.leave.notified().await;
            let (stage, age) = self.stage.with_age();
            if self
                .door
                .patience(stage)
                .is_some_and(|patience| age >= patience)
            {
                return;
            }
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.door.open.lock().remove(&self.number);
        self.door.metrics.connections.dec();
    }
}
