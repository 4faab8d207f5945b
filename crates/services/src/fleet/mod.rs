//! Machines, and the environments that are checked against them: once for whoever asks, or saved and again after each
//! change that concerns them.

mod checks;
mod environments;
mod facts;
mod judging;
mod machines;
mod objections;
mod offers;
mod supplier;
mod watch;

use std::collections::HashSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use model::upstream::advisory::Advisories;
use store::db::Db;

use crate::auth::Auth;
use crate::catalog::Catalog;
use crate::index::Index;

pub use machines::{delete_machine, save_machine};

/// How long another replica waits before it takes over the work of one that has died.
const LEASE: Duration = Duration::from_secs(30);

/// What this server has counted into the saved environments' revisions.
#[derive(Default)]
struct Seen {
    serial: i64,
    advisories: Weak<Advisories>,
}

pub struct Fleet {
    db: Arc<Db>,
    auth: Arc<Auth>,
    catalog: Arc<Catalog>,
    index: Arc<Index>,
    node: String,
    facts: facts::FactsStore,
    /// The ids of the checks that run or wait here.
    running: Mutex<HashSet<String>>,
    seen: tokio::sync::Mutex<Seen>,
    /// Signals that an environment is to be judged.
    work: Notify,
}

impl Fleet {
    pub fn new(auth: Arc<Auth>, catalog: Arc<Catalog>, index: Arc<Index>, node: &str) -> Self {
        Self {
            db: index.db.clone(),
            facts: facts::FactsStore::new(index.clone()),
            auth,
            catalog,
            index,
            node: node.to_owned(),
            running: Mutex::default(),
            seen: Default::default(),
            work: Notify::new(),
        }
    }

    /// Does `work` unless another replica holds the lease of this name, and keeps that lease meanwhile.
    async fn alone<T>(&self, lease: &str, work: impl Future<Output = T>) -> Option<T> {
        if !self.db.hold_lease(lease, &self.node, LEASE).await {
            return None;
        }
        let renew = async {
            loop {
                tokio::time::sleep(LEASE / 3).await;
                self.db.hold_lease(lease, &self.node, LEASE).await;
            }
        };
        let outcome = tokio::select! {
            outcome = work => outcome,
            never = renew => never,
        };
        self.db.release_lease(lease, &self.node).await;
        Some(outcome)
    }
}
