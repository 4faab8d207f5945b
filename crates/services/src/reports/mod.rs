//! What the commands and the web pages show. All of this runs in the background, and first counts what it will hold.

mod accelerators;
mod binaries;
mod browse;
mod export;
mod files;
mod from_upstreams;
mod history;
mod journal;
mod matrices;
mod offers;
mod releases;
mod torch;
mod usage;
mod why;

use std::sync::Arc;
use std::time::Duration;

use store::budget::Budget;
use store::db::Db;

use crate::index::Index;
use crate::inspector::Inspector;
use crate::upstream::Upstreams;

pub use browse::{ProjectRow, REMOVED_PER_PAGE};
pub use offers::Objections;
pub use releases::Releases;

/// Answers questions about channels and files. It asks `Index` what a view offers, and so agrees with the pages.
pub struct Reports {
    index: Arc<Index>,
    db: Arc<Db>,
    budget: Arc<Budget>,
    upstreams: Arc<Upstreams>,
    inspector: Arc<Inspector>,
    grace: Duration,
}

impl Reports {
    pub fn new(index: Arc<Index>) -> Self {
        Self {
            db: index.db.clone(),
            budget: index.budget.clone(),
            upstreams: index.upstreams.clone(),
            inspector: index.inspector.clone(),
            grace: index.grace,
            index,
        }
    }
}
