//! A database and a storage that are known to belong together.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::Arc;

use crate::blobs::{Blobs, create_private_folder, write_durably};
use crate::config::Locations;
use crate::db::Db;
use crate::model::refusal::{Refusal, Result};
use crate::random;

pub const LOCK_FILE: &str = "lock";
pub const INSTANCE: &str = "instance";

pub struct Store {
    pub db: Arc<Db>,
    pub blobs: Arc<Blobs>,
    pub instance: String,
    /// Names this data folder among the replicas.
    pub node: String,
    _lock: Option<File>,
}

impl Store {
    /// Makes whatever is missing, and keeps every other server off the data folder.
    pub async fn claim(locations: &Locations, public_endpoint: Option<&url::Url>) -> Result<Self> {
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
        let blobs = Blobs::open(locations, &node, public_endpoint)?;
        let db = Db::open(locations.database.as_deref(), data).await?;
        let instance = pair(&db, &blobs, true).await?;
        Ok(Self { db: Arc::new(db), blobs: Arc::new(blobs), instance, node, _lock: Some(lock) })
    }

    /// Opens what a server has made, whether or not it is running.
    pub async fn visit(locations: &Locations) -> Result<Self> {
        let (blobs, db) = (Blobs::open(locations, "visitor", None)?, Self::visit_database(locations).await?);
        let instance = pair(&db, &blobs, false).await?;
        Ok(Self { db: Arc::new(db), blobs: Arc::new(blobs), instance, node: String::new(), _lock: None })
    }

    pub async fn visit_database(locations: &Locations) -> Result<Db> {
        let nothing = |place: String| {
            Refusal::invalid(format!("No server has used {place}. Give the --data and --database that it runs with."))
        };
        if locations.database.is_none() && !locations.data.join(Db::DEFAULT_FILE).exists() {
            return Err(nothing(locations.data.display().to_string()));
        }
        let db = Db::open(locations.database.as_deref(), &locations.data).await?;
        let is_used = db.read().await?.last_serial().await? > 0;
        if is_used { Ok(db) } else { Err(nothing("this database".to_owned())) }
    }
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
async fn pair(db: &Db, blobs: &Blobs, may_begin: bool) -> Result<String> {
    let (mut write, storage) = (db.write().await?, blobs.describe());
    let is_new = may_begin && write.last_serial().await? == 0;
    match (write.fact(INSTANCE).await?, blobs.instance().await?) {
        (Some(ours), Some(theirs)) if ours == theirs => Ok(ours),
        (id, None) if is_new => {
            let id = id.unwrap_or_else(|| random::hex(16));
            write.set_fact(INSTANCE, &id).await?;
            write.commit().await?;
            blobs.set_instance(&id).await.map(|()| id)
        }
        (_, None) => Err(Refusal::invalid(format!(
            "The database belongs to another storage: {storage} is empty. Check --storage, or move with 'wheelyard backup' and 'restore'."
        ))),
        (_, Some(_)) => Err(Refusal::invalid(format!(
            "The storage {storage} belongs to another database. Check --database and --storage, which only work as a pair."
        ))),
    }
}
