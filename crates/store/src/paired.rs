//! A database and a storage that are known to belong together.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::Arc;

use model::random;
use model::refusal::{Refusal, Result};
use system::clock::Clock;
use system::data_folder::LOCK_FILE;
use system::files::{create_private_folder, write_durably};

use crate::blobs::{Blobs, BucketSettings};
use crate::config::Locations;
use crate::db::{Conn, DEFAULT_FILE, Db, need_known};

pub const INSTANCE: &str = "instance";
/// The fact that is there from the start of a restore until its end.
pub const RESTORING: &str = "restoring";

pub struct Store {
    pub db: Arc<Db>,
    pub blobs: Arc<Blobs>,
    pub instance: String,
    /// Names this data folder among the replicas.
    pub node: String,
    _lock: Option<File>,
}

impl Store {
    /// Opens the data for a server: makes whatever is missing, and migrates what is old.
    pub async fn open(locations: &Locations, bucket: BucketSettings, clock: Clock) -> Result<Self> {
        let store = Self::claim(locations, bucket, clock).await?;
        let upgrade = async |conn: &mut Conn| {
            // The server would be ready with no files, and no restore could then fill it.
            if conn.schema().format().await? > 0 && conn.schema().fact(RESTORING).await?.is_some() {
                return Err(Refusal::invalid(
                    "A restore into this database is running, or was cut short. Run 'wheelyard restore' to its end first.",
                ));
            }
            conn.schema().upgrade(store.db.clock.now()).await
        };
        store.db.change_schema(upgrade).await?;
        store.paired().await
    }

    /// Opens an empty place for a restore, with the schema of the backup's format.
    pub async fn prepare(
        locations: &Locations,
        bucket: BucketSettings,
        format: i64,
    ) -> Result<Self> {
        let store = Self::claim(locations, bucket, Clock::from_environment()).await?;
        let prepare = async |conn: &mut Conn| {
            let found = conn.schema().format().await?;
            // A restore that was cut short has left the backup's schema and no events.
            if found > 0 && (found != format || conn.journal().last_serial().await? > 0) {
                return Err(holds_data());
            }
            conn.schema().migrate_to(format).await?;
            conn.schema().set_fact(RESTORING, "").await
        };
        store.db.change_schema(prepare).await?;
        store.paired().await
    }

    /// Keeps every other server off the data folder.
    async fn claim(locations: &Locations, bucket: BucketSettings, clock: Clock) -> Result<Self> {
        let data = &locations.data;
        let unwritable = |error: std::io::Error| {
            Refusal::invalid(format!(
                "Cannot write to the data folder {} ({error}). Check its owner, or --data.",
                data.display()
            ))
        };
        create_private_folder(data).map_err(unwritable)?;
        let lock = File::create(data.join(LOCK_FILE)).map_err(unwritable)?;
        // A command that looks for a running server holds the lock for an instant.
        let is_held = || matches!(lock.try_lock(), Err(TryLockError::WouldBlock));
        if is_held() {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
        if is_held() {
            return Err(Refusal::invalid(format!(
                "Another server is using the data folder {}. Stop it, or give this one its own --data.",
                data.display()
            )));
        }
        let node = node_id(data).map_err(unwritable)?;
        let blobs = Blobs::open(locations, &node, bucket)?;
        // First, since what a killed server was receiving may be what fills the disk.
        blobs.clear_spool().map_err(unwritable)?;
        let db = Db::connect(locations.database.as_deref(), data, clock).await?;
        Ok(Self {
            db: Arc::new(db),
            blobs: Arc::new(blobs),
            instance: String::new(),
            node,
            _lock: Some(lock),
        })
    }

    /// Gives a new database and a new storage one id, or checks that they have one.
    async fn paired(self) -> Result<Self> {
        let mut write = self.db.write().await?;
        let ours = write.schema().fact(INSTANCE).await?;
        let theirs = self.blobs.instance().await?;
        if write.serial() > 0 || theirs.is_some() {
            drop(write);
            return Ok(Self {
                instance: shared_id(ours, theirs, &self.blobs)?,
                ..self
            });
        }
        let instance = ours.unwrap_or_else(|| random::hex(16));
        write.schema().set_fact(INSTANCE, &instance).await?;
        write.commit().await?;
        self.blobs.set_instance(&instance).await?;
        Ok(Self { instance, ..self })
    }

    /// Opens what a server has made, whether or not it is running. It may be an older release, so nothing is migrated.
    pub async fn visit(locations: &Locations, bucket: BucketSettings) -> Result<Self> {
        let blobs = Blobs::open(locations, "visitor", bucket)?;
        let db = Self::visit_database(locations).await?;
        let ours = db.read().await?.schema().fact(INSTANCE).await?;
        let instance = shared_id(ours, blobs.instance().await?, &blobs)?;
        Ok(Self {
            db: Arc::new(db),
            blobs: Arc::new(blobs),
            instance,
            node: String::new(),
            _lock: None,
        })
    }

    pub async fn visit_database(locations: &Locations) -> Result<Db> {
        let nothing = |place: String| {
            Refusal::invalid(format!(
                "No server has used {place}. Give the --data and --database that it runs with."
            ))
        };
        if locations.database.is_none() && !locations.data.join(DEFAULT_FILE).exists() {
            return Err(nothing(locations.data.display().to_string()));
        }
        let db = Db::connect(
            locations.database.as_deref(),
            &locations.data,
            Clock::from_environment(),
        )
        .await?;
        let mut conn = db.read().await?;
        let format = conn.schema().format().await?;
        need_known(format, 0)?;
        if format == 0 || conn.journal().last_serial().await? == 0 {
            return Err(nothing("this database".to_owned()));
        }
        Ok(db)
    }
}

pub fn holds_data() -> Refusal {
    Refusal::invalid(
        "The target holds data already. Restore into a new --data, --database and --storage.",
    )
}

fn node_id(data: &Path) -> std::io::Result<String> {
    let path = data.join("node");
    match std::fs::read_to_string(&path).map(|id| id.trim().to_owned()) {
        Ok(id) if !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_hexdigit()) => Ok(id),
        _ => {
            let id = random::hex(8);
            write_durably(&path, format!("{id}\n").as_bytes()).map(|()| id)
        }
    }
}

/// Gives the id that both carry. With the wrong partner, a database would list files that are not there.
fn shared_id(
    of_database: Option<String>,
    of_storage: Option<String>,
    blobs: &Blobs,
) -> Result<String> {
    let storage = blobs.describe();
    let message = match (of_database, of_storage) {
        (Some(ours), Some(theirs)) if ours == theirs => return Ok(ours),
        (_, None) => format!(
            "The database belongs to another storage: {storage} is empty. Check --storage, or move with 'wheelyard backup' and 'restore'."
        ),
        (None, Some(_)) => format!(
            "The storage {storage} belongs to another database, and this one is empty. Check --database and --storage. \
             If the database is lost, bring back a backup with 'wheelyard restore'."
        ),
        (Some(_), Some(_)) => format!(
            "The storage {storage} belongs to another database. Check --database and --storage, which only work as a pair."
        ),
    };
    Err(Refusal::invalid(message))
}
