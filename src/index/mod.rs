//! Every read: a view's pages from hosted and upstream files, downloads, and the reports of the commands.

mod cache;
mod downloads;
mod files;
mod listing;
mod pages;
mod pypi_json;
mod reports;
mod why;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

pub use files::HostedFile;
pub use pages::{Page, PageKind, PageRequest};
use parking_lot::Mutex;

use crate::blobs::Blobs;
use crate::config::Config;
use crate::db::Db;
use crate::metrics::Metrics;
use crate::model::channel::Channel;
use crate::upstream::Upstreams;

pub struct Index {
    db: Arc<Db>,
    blobs: Arc<Blobs>,
    upstreams: Arc<Upstreams>,
    metrics: Arc<Metrics>,
    cache: cache::Cache,
    grace: Duration,
    /// Downloads by entry id that the database has yet to hear of.
    downloads: Mutex<HashMap<i64, u64>>,
}

impl Index {
    pub fn new(db: Arc<Db>, blobs: Arc<Blobs>, upstreams: Upstreams, metrics: Arc<Metrics>, config: &Config) -> Self {
        let (cache, grace) = (cache::new(config.limits.cache_size), config.times.grace_period);
        Self { db, blobs, upstreams: Arc::new(upstreams), metrics, cache, grace, downloads: Mutex::default() }
    }

    /// The ids of a channel and of those that it includes, in the order in which they win.
    pub fn reach_of(&self, channel: &Arc<Channel>) -> Vec<i64> {
        self.db.mirror.channels().with_included(channel).iter().map(|channel| channel.id).collect()
    }
}
