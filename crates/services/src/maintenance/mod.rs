//! Work on the database and the storage themselves, which needs no running server.

mod backup;
mod layout;
mod restore;
mod verify;
mod verify_backup;

use serde::Serialize;

use model::hash::Sha256;
use model::refusal::Result;
use store::db::Db;

pub use backup::backup;
pub use restore::restore;
pub use verify::verify;
pub use verify_backup::verify_backup;

/// Objects read or written side by side, which hides a bucket's latency.
const AT_ONCE: usize = 4;

/// Told the bytes done so far, and those in all.
pub type Progress<'a> = &'a (dyn Fn(u64, u64) + Sync);

#[derive(Default, Serialize)]
pub struct Report {
    pub files: u64,
    pub bytes: u64,
    /// How many of the files had to be copied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copied: Option<u64>,
    pub faults: Vec<Fault>,
}

impl Report {
    fn count_file(&mut self, size: u64) {
        self.files += 1;
        self.bytes += size;
    }
}

#[derive(Serialize)]
pub struct Fault {
    /// The files that have the fault, each as `CHANNEL/[VIEW/]FILENAME`.
    pub files: Vec<String>,
    pub sha256: Option<Sha256>,
    pub problem: String,
}

impl Fault {
    async fn of_bytes(db: &Db, sha256: Sha256, problem: String) -> Result<Self> {
        Ok(Self {
            files: db.read().await?.entries().names_of_bytes(sha256).await?,
            sha256: Some(sha256),
            problem,
        })
    }
}
