//! Connecting. Each kind of work has connections of its own, so that none can take those of another.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sqlx::pool::PoolOptions;
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, PgPool, SqlitePool};
use tokio::sync::Semaphore;

use model::refusal::{Refusal, Result};

use super::connection::{Conn, Link};
use super::fault::{busy, cannot_open, refusal};

pub const DEFAULT_FILE: &str = "wheelyard.db";
const FIRST_CONNECTION_WITHIN: Duration = Duration::from_secs(15);
/// With a permit a connection is to be had, so a longer wait than this means an outage.
const POSTGRES_CONNECTS_WITHIN: Duration = Duration::from_secs(4);
const KEPT_STATEMENTS: usize = 256;
const SQLITE_WAIT: Duration = Duration::from_secs(30);

/// All settings are local to a transaction, since PgBouncer keeps none, and none rests on the database's defaults.
const POSTGRES_READ: &str = "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY";
const POSTGRES_SNAPSHOT: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL idle_in_transaction_session_timeout = 0";
/// A replica that hangs must not hold the lock for ever. The lock's number only has to be the same in every replica.
const POSTGRES_WRITE: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; \
    SET LOCAL idle_in_transaction_session_timeout = '30s'; SET LOCAL lock_timeout = '60s'; \
    SET LOCAL synchronous_commit = on; SET LOCAL client_min_messages = warning; \
    SELECT pg_advisory_xact_lock(8250825)";

#[derive(Clone)]
pub enum Address {
    Sqlite(SqliteConnectOptions),
    Postgres(PgConnectOptions),
    /// PostgreSQL with no pooler before it, so that each connection keeps its session.
    DirectPostgres(PgConnectOptions),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Read,
    /// Sees one moment of the database for as long as it is held.
    Snapshot,
    /// Holds the one write lock of all replicas.
    Write,
}

pub struct Pool {
    connections: Connections,
    /// Waiting for one of these is no outage, however long it takes.
    permits: Arc<Semaphore>,
    patience: Duration,
    keeps_statements: bool,
}

enum Connections {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

impl Address {
    /// The database at `url`, or else SQLite in `data`.
    pub fn new(url: Option<&str>, data: &Path) -> Result<Self> {
        let path = match url {
            Some(url) if url.starts_with("postgres://") || url.starts_with("postgresql://") => {
                // PgBouncer refuses this parameter, and no column is a float.
                return Ok(Self::Postgres(
                    url.parse::<PgConnectOptions>()
                        .map_err(cannot_open)?
                        .extra_float_digits(None),
                ));
            }
            Some(url) => url
                .strip_prefix("sqlite://")
                .or(url.strip_prefix("sqlite:"))
                .map(Into::into),
            None => Some(data.join(DEFAULT_FILE)),
        };
        let unknown = || {
            Refusal::invalid(
                "The database must be postgres://USER:PASSWORD@HOST/NAME or sqlite:PATH.",
            )
        };
        let options = SqliteConnectOptions::new()
            .filename(std::path::absolute(path.ok_or_else(unknown)?)?)
            .create_if_missing(true)
            .busy_timeout(SQLITE_WAIT)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .foreign_keys(true)
            .pragma("journal_size_limit", "67108864");
        Ok(Self::Sqlite(options))
    }

    /// The writer's address. Hashes scatter the writes over the indexes, so in SQLite it keeps more pages and
    /// checkpoints less often.
    pub fn for_writing(&self) -> Self {
        match self.clone() {
            Self::Sqlite(options) => Self::Sqlite(
                options
                    .pragma("cache_size", "-8000")
                    .pragma("wal_autocheckpoint", "4000"),
            ),
            postgres => postgres,
        }
    }

    /// Connects, to learn what is wrong if that fails: a pool would keep trying, and then report only that it timed out.
    /// Gives the address with what was learnt.
    pub async fn probe(self) -> Result<Self> {
        let connect = async {
            match &self {
                Self::Sqlite(options) => options.connect().await?.close().await?,
                Self::Postgres(options) | Self::DirectPostgres(options) => {
                    options.connect().await?.close().await?;
                    if is_direct(options).await.unwrap_or(false) {
                        return Ok(Self::DirectPostgres(
                            options.clone().statement_cache_capacity(KEPT_STATEMENTS),
                        ));
                    }
                }
            }
            Ok(self.clone())
        };
        let outcome = tokio::time::timeout(FIRST_CONNECTION_WITHIN, connect).await;
        outcome
            .unwrap_or(Err(sqlx::Error::PoolTimedOut))
            .map_err(cannot_open)
    }
}

/// Whether a setting that is sent with the login reaches the session as such. A pooler refuses it, drops it, or sets it later.
async fn is_direct(options: &PgConnectOptions) -> sqlx::Result<bool> {
    let mut connection = options.clone().extra_float_digits(2).connect().await?;
    let sql = "SELECT 1 FROM pg_settings WHERE name = 'extra_float_digits' AND source = 'client'";
    let rows = sqlx::raw_sql(sql).fetch_all(&mut connection).await?;
    connection.close().await?;
    Ok(!rows.is_empty())
}

impl Pool {
    /// `patience` is how long one waits for a permit.
    pub fn new(address: &Address, size: u32, patience: Duration) -> Self {
        let connections = match address.clone() {
            // They are never closed: a new one's thread would take the priority of whichever thread opened it.
            Address::Sqlite(options) => Connections::Sqlite(
                PoolOptions::new()
                    .max_connections(size)
                    .test_before_acquire(false)
                    .idle_timeout(None)
                    .max_lifetime(None)
                    .acquire_timeout(SQLITE_WAIT * 4)
                    .connect_lazy_with(options),
            ),
            // A connection whose client has left comes back only when its statement ends, so there are spare ones.
            Address::Postgres(options) | Address::DirectPostgres(options) => Connections::Postgres(
                PoolOptions::new()
                    .max_connections(size + 1)
                    .acquire_timeout(POSTGRES_CONNECTS_WITHIN)
                    .connect_lazy_with(options),
            ),
        };
        Self {
            connections,
            permits: Arc::new(Semaphore::new(size as usize)),
            patience,
            keeps_statements: matches!(address, Address::DirectPostgres(_)),
        }
    }

    pub async fn connect(&self, mode: Mode) -> Result<Conn> {
        let waited =
            tokio::time::timeout(self.patience, self.permits.clone().acquire_owned()).await;
        let Ok(Ok(permit)) = waited else {
            return Err(busy());
        };
        let link = match (&self.connections, mode) {
            (Connections::Sqlite(pool), Mode::Read) => pool.acquire().await.map(Link::Sqlite),
            (Connections::Sqlite(pool), Mode::Snapshot) => {
                pool.begin().await.map(Link::SqliteTransaction)
            }
            (Connections::Sqlite(pool), Mode::Write) => pool
                .begin_with("BEGIN IMMEDIATE")
                .await
                .map(Link::SqliteTransaction),
            (Connections::Postgres(pool), mode) => {
                let begin = match mode {
                    Mode::Read => POSTGRES_READ,
                    Mode::Snapshot => POSTGRES_SNAPSHOT,
                    Mode::Write => POSTGRES_WRITE,
                };
                match pool.begin_with(begin).await {
                    // Every connection is open, and still at the statement of a client that has left.
                    Err(sqlx::Error::PoolTimedOut)
                        if pool.size() == pool.options().get_max_connections() =>
                    {
                        return Err(busy());
                    }
                    begun => begun.map(Link::Postgres),
                }
            }
        };
        Ok(Conn {
            link: link.map_err(refusal)?,
            keeps_statements: self.keeps_statements,
            _permit: permit,
        })
    }

    pub async fn close(&self) {
        match &self.connections {
            Connections::Sqlite(pool) => pool.close().await,
            Connections::Postgres(pool) => pool.close().await,
        }
    }
}
