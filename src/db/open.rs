//! Connecting, and bringing the schema up to date.

use std::path::Path;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::any::AnyPoolOptions;
use sqlx::{AnyConnection, AnyPool, Connection};

use super::connection::Row;
use super::{Conn, Db, Mirror};
use crate::model::refusal::{Refusal, Result};

/// In order. A released one is never edited.
const MIGRATIONS: [&str; 1] = [include_str!("../../migrations/0001_initial.sql")];
pub const FORMAT_VERSION: i64 = MIGRATIONS.len() as i64;

const SQLITE_SETUP: &str = "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; \
                            PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = 67108864";
/// Hashes scatter the writes over the indexes, so the writer keeps more pages and checkpoints less often.
const SQLITE_WRITER_SETUP: &str = "PRAGMA cache_size = -8000; PRAGMA wal_autocheckpoint = 4000";
/// A replica that hangs in a transaction must not hold the write lock for ever.
const POSTGRES_SETUP: &str = "SET idle_in_transaction_session_timeout = '30s'; SET lock_timeout = '60s'; \
                              SET synchronous_commit = on; SET client_min_messages = warning";
const POSTGRES_WAIT: Duration = Duration::from_secs(4);
const SQLITE_WAIT: Duration = Duration::from_secs(120);

impl Db {
    pub const DEFAULT_FILE: &str = "wheelyard.db";

    /// Opens `url`, or else SQLite in `data`. No error shows the URL, which may hold a password.
    pub async fn open(url: Option<&str>, data: &Path) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let is_postgres = url.is_some_and(|url| url.starts_with("postgres://") || url.starts_with("postgresql://"));
        let url = match url {
            Some(url) if is_postgres => url.to_owned(),
            Some(url) => match url.strip_prefix("sqlite://").or(url.strip_prefix("sqlite:")) {
                Some(path) => sqlite_url(Path::new(path))?,
                None => {
                    return Err(Refusal::invalid(
                        "The database must be postgres://USER:PASSWORD@HOST/NAME or sqlite:PATH.",
                    ));
                }
            },
            None => sqlite_url(&data.join(Self::DEFAULT_FILE))?,
        };
        let cannot_open = |error| {
            Refusal::invalid(format!("Cannot open the database ({error}). Check --database, and that it is running."))
        };
        if is_postgres {
            // A pool would keep trying, and then report only that it timed out.
            let probe = tokio::time::timeout(Duration::from_secs(15), AnyConnection::connect(&url)).await;
            let _ = probe.unwrap_or(Err(sqlx::Error::PoolTimedOut)).map_err(cannot_open)?.close().await;
        }
        let (writers, readers) = match is_postgres {
            true => (pool(&url, true, 4, &[POSTGRES_SETUP]), pool(&url, true, 8, &[POSTGRES_SETUP])),
            false => {
                (pool(&url, false, 1, &[SQLITE_SETUP, SQLITE_WRITER_SETUP]), pool(&url, false, 4, &[SQLITE_SETUP]))
            }
        };
        let (writers, readers) = (writers.map_err(cannot_open)?, readers.map_err(cannot_open)?);
        writers.acquire().await.map_err(cannot_open)?.return_to_pool().await;
        let db = Self { readers, writers, is_postgres, mirror: Mirror::default() };
        db.migrate().await?;
        Ok(db)
    }

    /// Replicas that start together take turns on the write lock, and the second finds nothing to do.
    async fn migrate(&self) -> Result<()> {
        let mut write = self.write().await?;
        write.script("CREATE TABLE IF NOT EXISTS migrations (version BIGINT NOT NULL)".to_owned()).await?;
        let found = write.number("SELECT MAX(version) FROM migrations", args![]).await?;
        if found > FORMAT_VERSION {
            return Err(Refusal::invalid(format!(
                "The database is from a newer Wheelyard: it has format {found}, and this release knows {FORMAT_VERSION}. Run the newer release."
            )));
        }
        for (version, sql) in (1i64..).zip(MIGRATIONS).filter(|(version, _)| *version > found) {
            let for_sqlite = || sql.replace("BIGINT PRIMARY KEY", "INTEGER PRIMARY KEY").replace("BYTEA", "BLOB");
            write.script(if self.is_postgres { sql.to_owned() } else { for_sqlite() }).await?;
            write.run("INSERT INTO migrations (version) VALUES ($1)", args![version]).await?;
        }
        write.commit().await
    }
}

fn sqlite_url(path: &Path) -> Result<String> {
    let path = std::path::absolute(path)?;
    let segments = path.iter().skip(1).map(|part| percent_encode(part.as_encoded_bytes(), NON_ALPHANUMERIC));
    Ok(format!("sqlite://{}?mode=rwc", segments.map(|part| format!("/{part}")).collect::<String>()))
}

fn pool(url: &str, is_postgres: bool, size: u32, setup: &'static [&'static str]) -> sqlx::Result<AnyPool> {
    AnyPoolOptions::new()
        .max_connections(size)
        .test_before_acquire(is_postgres)
        .acquire_timeout(if is_postgres { POSTGRES_WAIT } else { SQLITE_WAIT })
        .after_connect(move |connection, _| {
            Box::pin(async move {
                for statements in setup {
                    sqlx::Executor::execute(&mut *connection, *statements).await?;
                }
                Ok(())
            })
        })
        .connect_lazy(url)
}

impl Conn {
    pub async fn fact(&mut self, name: &str) -> Result<Option<String>> {
        self.optional("SELECT value FROM facts WHERE name = $1", args![name], Row::next).await
    }

    pub async fn set_fact(&mut self, name: &str, value: &str) -> Result<()> {
        let sql = "INSERT INTO facts (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2";
        self.run(sql, args![name, value]).await.map(drop)
    }
}
