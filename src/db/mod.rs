//! All SQL. Each query is written once, for SQLite and PostgreSQL.

/// The values for `$1`, `$2` and so on.
macro_rules! args {
    ($($value:expr),* $(,)?) => { vec![$($crate::db::connection::Value::from($value)),*] };
}

mod blobs;
mod browse;
mod channels;
mod connection;
mod credentials;
mod downloads;
mod dump;
mod entries;
mod folders;
mod housekeeping;
mod journal;
mod mirror;
mod open;
mod upstream;

use std::ops::{Deref, DerefMut};

pub use blobs::Blob;
pub use browse::ProjectSummary;
pub use connection::Conn;
pub use credentials::{Credentials, StoredToken, StoredUser};
pub use dump::{CORE_METADATA, Record, TABLES};
pub use entries::NewEntry;
pub use folders::WatchedFile;
pub use journal::{Change, JournalFilter};
pub use mirror::{Mirror, Stamp};
pub use open::FORMAT_VERSION;
use sqlx::AnyPool;
pub use upstream::StoredPage;

use crate::model::api::Event;
use crate::model::refusal::Result;

/// The number is arbitrary: it only has to be the same in every replica.
const BEGIN_POSTGRES: &str = "BEGIN; SELECT pg_advisory_xact_lock(8250825)";

pub struct Db {
    readers: AnyPool,
    writers: AnyPool,
    is_postgres: bool,
    pub mirror: Mirror,
}

impl Db {
    pub async fn read(&self) -> Result<Conn> {
        Ok(Conn::Pooled(self.readers.acquire().await.map_err(connection::refusal)?))
    }

    /// A connection that sees one moment of the database for as long as it is held.
    pub async fn snapshot(&self) -> Result<Conn> {
        let begin = if self.is_postgres {
            "BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL idle_in_transaction_session_timeout = 0"
        } else {
            "BEGIN"
        };
        Ok(Conn::Transaction(self.readers.begin_with(begin).await.map_err(connection::refusal)?))
    }

    /// Starts a transaction. Writers take turns, across replicas too, so what one reads stays true until it commits.
    pub async fn write(&self) -> Result<Write<'_>> {
        let begin = if self.is_postgres { BEGIN_POSTGRES } else { "BEGIN IMMEDIATE" };
        let transaction = self.writers.begin_with(begin).await.map_err(connection::refusal)?;
        Ok(Write { db: self, conn: Conn::Transaction(transaction), events: Vec::new() })
    }

    /// Whether other servers may be using the database.
    pub fn is_shared(&self) -> bool {
        self.is_postgres
    }

    pub async fn close(&self) {
        self.readers.close().await;
        self.writers.close().await;
    }
}

/// A transaction, which is rolled back unless it is committed.
pub struct Write<'a> {
    db: &'a Db,
    conn: Conn,
    events: Vec<Event>,
}

impl Write<'_> {
    /// Once this returns, the change is durable and this server's caches know of it.
    pub async fn commit(self) -> Result<()> {
        self.conn.commit().await?;
        for event in &self.events {
            let [channel, project, source] = [&event.channel, &event.project, &event.source].map(Option::as_deref);
            tracing::info!(actor = event.actor, channel, project, source, detail = event.detail, "{}", event.action);
        }
        self.db.absorb(&self.events).await;
        Ok(())
    }
}

impl Deref for Write<'_> {
    type Target = Conn;

    fn deref(&self) -> &Conn {
        &self.conn
    }
}

impl DerefMut for Write<'_> {
    fn deref_mut(&mut self) -> &mut Conn {
        &mut self.conn
    }
}
