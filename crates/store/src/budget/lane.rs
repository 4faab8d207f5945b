//! A kind of work of which only so much runs at once, and of which no client gets all.

use std::sync::Arc;
use std::time::Duration;

use quick_cache::sync::Cache;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use model::access::actor::Actor;
use model::refusal::{Refusal, Result};

const REMEMBERED_CLIENTS: usize = 1024;

pub struct Lane {
    permits: Arc<Semaphore>,
    /// A client queues here first, so its flood stands in its own line and not before everyone else.
    permits_by_client: Cache<Actor, Arc<Semaphore>>,
    most_for_one: usize,
    patience: Duration,
    /// What it is for, as a refusal names it.
    purpose: &'static str,
}

/// The right to run in a lane, until it is dropped.
pub struct Permit {
    _in_lane: OwnedSemaphorePermit,
    _of_client: OwnedSemaphorePermit,
}

impl Lane {
    pub fn new(
        permits: usize,
        most_for_one: usize,
        patience: Duration,
        purpose: &'static str,
    ) -> Self {
        let permits = Arc::new(Semaphore::new(permits.max(1)));
        Self {
            permits,
            permits_by_client: Cache::new(REMEMBERED_CLIENTS),
            most_for_one: most_for_one.max(1),
            patience,
            purpose,
        }
    }

    /// Waits for a permit. All who send no credential count as one client.
    pub async fn enter(&self, client: &Actor) -> Result<Permit> {
        let new_line = || Ok::<_, Refusal>(Arc::new(Semaphore::new(self.most_for_one)));
        let own_permits = self
            .permits_by_client
            .get_or_insert_with(client, new_line)?;
        let wait = async {
            let _of_client = own_permits.acquire_owned().await.ok()?;
            Some(Permit {
                _in_lane: self.permits.clone().acquire_owned().await.ok()?,
                _of_client,
            })
        };
        tokio::time::timeout(self.patience, wait)
            .await
            .ok()
            .flatten()
            .ok_or_else(|| Refusal::busy(self.purpose))
    }
}
