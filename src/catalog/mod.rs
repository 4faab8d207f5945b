//! Every change to channels and their files.

mod change;
mod channels;
mod collect;
mod keys;
mod promote;
mod prune;
mod publish;
mod receive;
mod record;
mod select;

use std::sync::Arc;
use std::time::Duration;

pub use publish::Destination;
pub use receive::{Claims, Received, Upload};
pub use select::candidates;

use crate::blobs::Blobs;
use crate::config::{Config, Limits};
use crate::db::Db;
use crate::metrics::Metrics;

pub struct Catalog {
    db: Arc<Db>,
    blobs: Arc<Blobs>,
    metrics: Arc<Metrics>,
    keys: Arc<keys::Keys>,
    recorder: Arc<record::Recorder>,
    limits: Limits,
    grace: Duration,
    /// The first segment of the public URL's path, which no channel may be named.
    mount: String,
}

impl Catalog {
    pub fn new(db: Arc<Db>, blobs: Arc<Blobs>, metrics: Arc<Metrics>, node: &str, config: &Config) -> Self {
        let prefix = config.public_url.as_ref().map_or("", |url| url.prefix());
        let keys = Arc::new(keys::Keys::new(node));
        Self {
            recorder: Arc::new(record::Recorder::new(db.clone(), keys.clone(), blobs.readers_finish_within())),
            keys,
            limits: config.limits,
            grace: config.times.grace_period,
            mount: prefix.split('/').nth(1).unwrap_or_default().to_owned(),
            db,
            blobs,
            metrics,
        }
    }
}
