//! The database as the rest of the server sees it: connections to read with, and transactions.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use quick_cache::sync::Cache;

use model::history::past::Past;
use model::history::when::When;
use model::refusal::{Cause, Result};
use system::clock::Clock;

use super::connection::Conn;
use super::fault::unavailable;
use super::follow::follow;
use super::headroom::Headroom;
use super::in_memory::{InMemory, Stamp};
use super::pool::{Address, Mode, Pool};
use super::schema::need_known;
use super::write::Write;
use crate::budget::{READ_PATIENCE, UPLOAD_PATIENCE, is_in_background};

const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(5);
/// A replica that has not read the journal for this long reads it before it answers.
const TRUSTED_FOR: Duration = Duration::from_secs(1);
const REMEMBERED_MOMENTS: usize = 4096;

pub struct Db {
    pub clock: Clock,
    pub in_memory: InMemory,
    pub headroom: Headroom,
    readers: Pool,
    /// For heavy reading, which runs in the background.
    background: Pool,
    writer: Pool,
    follower: Pool,
    /// Held while the journal is followed. It says when the last attempt began.
    following: tokio::sync::Mutex<Option<Instant>>,
    is_postgres: bool,
    /// By channel id.
    pub(super) known_moments: Cache<(i64, When), (Stamp, Arc<Past>)>,
    pub(super) last_seal: tokio::sync::Mutex<Option<Instant>>,
}

impl Db {
    /// Opens `url`, or else SQLite in `data`, in whatever format it has. It changes nothing.
    pub async fn connect(url: Option<&str>, data: &Path, clock: Clock) -> Result<Self> {
        let address = Address::new(url, data)?;
        let headroom = Headroom::new(data);
        headroom.release_if_full();
        let address = address.probe().await?;
        if matches!(address, Address::Postgres(_)) {
            tracing::info!(
                "PostgreSQL is behind a pooler, so statements are prepared anew each time"
            );
        }
        Ok(Self {
            clock,
            in_memory: InMemory::default(),
            headroom,
            readers: Pool::new(&address, 4, READ_PATIENCE),
            background: Pool::new(&address, 8, READ_PATIENCE),
            writer: Pool::new(&address.for_writing(), 1, UPLOAD_PATIENCE * 2),
            follower: Pool::new(&address, 1, CATCH_UP_TIMEOUT),
            following: Default::default(),
            known_moments: Cache::new(REMEMBERED_MOMENTS),
            last_seal: Default::default(),
            is_postgres: !matches!(address, Address::Sqlite(_)),
        })
    }

    /// Changes the schema in one transaction, so a kill leaves the old data whole. Of replicas that start together,
    /// the others wait for the first, however long it takes, and find nothing to do.
    pub async fn change_schema(
        &self,
        change: impl AsyncFnOnce(&mut Conn) -> Result<()>,
    ) -> Result<()> {
        let mut conn = loop {
            match self.writer.connect(Mode::Write).await {
                Err(refusal) if refusal.cause == Cause::Busy => {
                    tracing::info!("waiting for the database's lock")
                }
                outcome => break outcome?,
            }
        };
        change(&mut conn).await?;
        conn.commit().await
    }

    pub async fn read(&self) -> Result<Conn> {
        self.pool_for_reading().connect(Mode::Read).await
    }

    /// A connection that sees one moment of the database for as long as it is held.
    pub async fn snapshot(&self) -> Result<Conn> {
        self.pool_for_reading().connect(Mode::Snapshot).await
    }

    fn pool_for_reading(&self) -> &Pool {
        if is_in_background() {
            &self.background
        } else {
            &self.readers
        }
    }

    /// Starts a transaction. Only one runs at a time, across replicas too, so what it reads stays true until it
    /// commits. That holds for the copy in memory as well, which is first brought up to date.
    pub async fn write(&self) -> Result<Write<'_>> {
        self.headroom.release_if_full();
        let mut conn = self.writer.connect(Mode::Write).await?;
        let head = conn.journal().head().await?;
        need_known(head.format, head.parser_version())?;
        while self
            .in_memory
            .position()
            .is_some_and(|position| position != head.position())
        {
            follow(&self.in_memory, &mut conn).await?;
        }
        Ok(Write::new(conn, &self.in_memory, &head, self.clock.now()))
    }

    /// Whether other servers may be using the database.
    pub fn is_shared(&self) -> bool {
        self.is_postgres
    }

    /// Takes or renews the right to do some work alone. False while another replica has it, or that cannot be told.
    pub async fn hold_lease(&self, name: &str, holder: &str, length: Duration) -> bool {
        let take = async {
            let mut write = self.write().await?;
            let now = write.now;
            let is_held = write
                .housekeeping()
                .take_lease(name, holder, length, now)
                .await?;
            write.commit().await.map(|()| is_held)
        };
        !self.is_shared() || take.await.unwrap_or(false)
    }

    /// Gives a lease up. If that fails, it runs out by itself.
    pub async fn release_lease(&self, name: &str, holder: &str) {
        let release = async {
            let mut write = self.write().await?;
            write.housekeeping().release_lease(name, holder).await?;
            write.commit().await
        };
        if self.is_shared() {
            let _ = release.await;
        }
    }

    /// Applies to the copy in memory all that was committed before this call. Callers that wait together share one query.
    pub async fn catch_up(&self) -> Result<()> {
        let called_at = Instant::now();
        let mut last_attempt = self.following.lock().await;
        if last_attempt.is_none_or(|began| began <= called_at) {
            let began = Instant::now();
            let attempt = async {
                let mut conn = self.follower.connect(Mode::Read).await?;
                follow(&self.in_memory, &mut conn).await
            };
            let outcome = tokio::time::timeout(CATCH_UP_TIMEOUT, attempt).await;
            match outcome.unwrap_or_else(|_| Err(unavailable())) {
                Ok(()) => self.in_memory.note_current(began),
                Err(refusal) => self.in_memory.note_outage(refusal),
            }
            *last_attempt = Some(began);
        }
        self.need_reachable()
    }

    /// Fails unless the copy in memory is current, or the database has been out of reach for no longer than `max_stale`.
    pub async fn need_current(&self, max_stale: Duration) -> Result<()> {
        if self.in_memory.age() > TRUSTED_FOR && self.is_reachable() {
            let _ = Box::pin(self.catch_up()).await;
        }
        match &*self.in_memory.outage() {
            Some(outage) if outage.is_memory_wrong || self.in_memory.age() > max_stale => {
                Err(outage.refusal.clone())
            }
            _ => Ok(()),
        }
    }

    /// Fails at once during an outage, where a query would wait for a connection first.
    pub fn need_reachable(&self) -> Result<()> {
        match &*self.in_memory.outage() {
            Some(outage) => Err(outage.refusal.clone()),
            None => Ok(()),
        }
    }

    /// Whether the last attempt to catch up worked.
    pub fn is_reachable(&self) -> bool {
        self.in_memory.outage().is_none()
    }

    /// Catches up if a channel is unknown here, since another replica may have made it a moment ago.
    pub async fn look_for_channel(&self, name: &str) {
        if self.is_shared() && self.is_reachable() && self.in_memory.channels().get(name).is_none()
        {
            let _ = Box::pin(self.catch_up()).await;
        }
    }

    pub async fn close(&self) {
        for pool in [
            &self.readers,
            &self.background,
            &self.follower,
            &self.writer,
        ] {
            pool.close().await;
        }
    }
}
