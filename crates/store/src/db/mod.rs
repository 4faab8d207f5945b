//! All SQL. Each query is written once, for SQLite and PostgreSQL. Nothing here decides who may do what.

/// The values for `$1`, `$2` and so on.
macro_rules! args {
    ($($value:expr),* $(,)?) => { vec![$($crate::db::value::Value::from($value)),*] };
}

mod backfill;
mod binaries;
mod blobs;
mod blocks;
mod cached;
mod channels;
mod checks;
mod connection;
mod credentials;
mod database;
mod downloads;
mod dump;
mod entries;
mod entry_changes;
mod environments;
mod fault;
mod fetched;
mod folders;
mod follow;
mod headroom;
mod history;
mod hooks;
mod housekeeping;
mod in_memory;
mod journal;
mod listings;
mod machines;
mod moments;
mod policies;
mod pool;
mod schema;
mod served;
mod slices;
mod snapshots;
mod storage_usage;
mod summaries;
mod tokens;
mod undo;
mod upstream;
mod users;
mod value;
mod write;

pub use binaries::{KnownFile, UnreadFile};
pub use blobs::{Blob, LooseObject};
pub use connection::Conn;
pub use database::Db;
pub use downloads::{Count, CountFilter, CountKey};
pub use dump::{Record, TABLES};
pub use entries::NewEntry;
pub use environments::{SavedRelease, StoredEnvironment};
pub use fetched::{Fetched, Use};
pub use folders::WatchedFile;
pub use hooks::{Delivery, StoredHook};
pub use housekeeping::{Batch, Circumstances, LAST_BACKUP_FACT, Leftover};
pub use in_memory::Stamp;
pub use journal::JournalFilter;
pub use listings::Which;
pub use moments::no_such_snapshot;
pub use pool::DEFAULT_FILE;
pub use schema::{FORMAT_VERSION, need_known};
pub use served::{Origins, Served};
pub use slices::{FILES_PER_SLICE, Slice};
pub use snapshots::{FileKey, SnapshotPage};
pub use summaries::ProjectSummary;
pub use tokens::StoredToken;
pub use upstream::StoredPage;
pub use users::StoredUser;
pub use write::Write;
