//! Keys for new objects. Each is in the database before any byte is stored under it, so a crash leaves no litter.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, Notify};

use crate::db::Db;
use crate::model::refusal::Result;
use crate::model::time::{DAY, Moment};
use crate::random;

/// Keys are recorded in batches, which saves an upload one of two commits.
const BATCH: usize = 32;
/// A key is given up after a day. One that has waited longer than this leaves its upload too little of that.
const SHELF_LIFE: Duration = Duration::from_secs(60 * 60);

pub struct Keys {
    pub owner: String,
    spare: Mutex<Vec<(String, Instant)>>,
    /// Keys whose uploads came to nothing, which the database has yet to hear of.
    pub abandoned: parking_lot::Mutex<Vec<String>>,
    /// Signals that there are objects to remove.
    pub litter: Notify,
}

/// A key in use. What is stored under it is removed, unless `keep` is called.
pub struct Reservation {
    pub key: String,
    keys: Arc<Keys>,
}

impl Keys {
    pub fn new(owner: &str) -> Self {
        Self { owner: owner.to_owned(), spare: Mutex::default(), abandoned: Default::default(), litter: Notify::new() }
    }

    pub async fn reserve(self: &Arc<Self>, db: &Db) -> Result<Reservation> {
        let mut spare = self.spare.lock().await;
        loop {
            match spare.pop() {
                Some((key, made)) if made.elapsed() < SHELF_LIFE => return Ok(Reservation { key, keys: self.clone() }),
                Some(_) => {}
                None => {
                    let batch: Vec<String> = (0..BATCH).map(|_| random::hex(16)).collect();
                    let mut write = db.write().await?;
                    write.add_loose(&batch, &self.owner, Moment::now().plus(DAY)).await?;
                    write.commit().await?;
                    spare.extend(batch.into_iter().map(|key| (key, Instant::now())));
                }
            }
        }
    }
}

impl Reservation {
    pub fn keep(mut self) {
        self.key.clear();
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if !self.key.is_empty() {
            self.keys.abandoned.lock().push(std::mem::take(&mut self.key));
            self.keys.litter.notify_one();
        }
    }
}
