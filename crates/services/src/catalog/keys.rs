//! Keys for new objects. Each is in the database before any byte is stored under it, so a crash leaves nothing that the sweep cannot find.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

use model::object_key::ObjectKey;
use model::refusal::Result;
use store::db::Db;

/// Keys are recorded in batches, which saves an upload one of two commits.
const BATCH: usize = 32;
/// Other replicas give a key up after two days. One that has waited longer than this is not handed out.
const SHELF_LIFE: Duration = Duration::from_secs(60 * 60);
const ABANDONED_AT_ONCE: usize = 200;

pub struct Keys {
    pub owner: String,
    spare: Mutex<Vec<(ObjectKey, Instant)>>,
    /// Held while new keys are recorded.
    refilling: tokio::sync::Mutex<()>,
    /// Keys that came to nothing, which the database has yet to hear of.
    abandoned: Mutex<Vec<ObjectKey>>,
    /// Signals that there are objects to remove.
    pub sweep_wanted: Notify,
}

/// A key in use. What is stored under it is removed, unless `keep` is called.
pub struct Reservation {
    pub key: ObjectKey,
    keys: Option<Arc<Keys>>,
}

impl Keys {
    pub fn new(owner: &str) -> Self {
        Self {
            owner: owner.to_owned(),
            spare: Mutex::default(),
            refilling: Default::default(),
            abandoned: Mutex::default(),
            sweep_wanted: Notify::new(),
        }
    }

    pub async fn reserve(self: &Arc<Self>, db: &Db) -> Result<Reservation> {
        let _refilling = self.refilling.lock().await;
        loop {
            let next = self.spare.lock().pop();
            match next {
                Some((key, made)) if made.elapsed() < SHELF_LIFE => {
                    return Ok(Reservation {
                        key,
                        keys: Some(self.clone()),
                    });
                }
                Some((key, _)) => self.abandon(key),
                None => {
                    let batch: Vec<ObjectKey> = (0..BATCH).map(|_| ObjectKey::random()).collect();
                    let mut write = db.write().await?;
                    let now = write.now;
                    write.blobs().reserve_keys(&batch, &self.owner, now).await?;
                    write.commit().await?;
                    self.spare
                        .lock()
                        .extend(batch.into_iter().map(|key| (key, Instant::now())));
                }
            }
        }
    }

    /// Gives up the spare keys. A database that has lost one key, as in a failover, has lost the rest of that batch too.
    pub fn discard_spare(&self) {
        let spare = std::mem::take(&mut *self.spare.lock());
        for (key, _) in spare {
            self.abandon(key);
        }
    }

    fn abandon(&self, key: ObjectKey) {
        self.abandoned.lock().push(key);
        self.sweep_wanted.notify_one();
    }

    /// Tells the database of the keys that came to nothing, so that their objects are removed.
    pub async fn give_up_abandoned(&self, db: &Db) -> Result<()> {
        loop {
            let keys: Vec<ObjectKey> = self
                .abandoned
                .lock()
                .iter()
                .take(ABANDONED_AT_ONCE)
                .cloned()
                .collect();
            if keys.is_empty() {
                return Ok(());
            }
            let mut write = db.write().await?;
            write.blobs().abandon_keys(&keys).await?;
            write.commit().await?;
            self.abandoned.lock().retain(|key| !keys.contains(key));
        }
    }
}

impl Reservation {
    pub fn keep(mut self) {
        self.keys = None;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some(keys) = &self.keys {
            keys.abandon(self.key.clone());
        }
    }
}
