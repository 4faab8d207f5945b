//! Every change to channels and their files.

mod blocks;
mod change;
mod changed;
mod channels;
mod claims;
mod collect;
mod destination;
mod edit;
mod examine;
mod fetched;
mod gates;
mod import;
mod keys;
mod promote;
mod prune;
mod prune_plan;
mod publish;
mod receive;
mod record;
mod rollback;
mod select;
mod snapshots;
mod undo;

use std::sync::Arc;
use std::time::Duration;

use model::access::{Caller, Role};
use model::channel::{Channel, ChannelName};
use model::history::past::Past;
use model::history::when::When;
use model::refusal::Result;
use store::blobs::Blobs;
use store::budget::Budget;
use store::config::{Config, Limits};
use store::db::{Db, Write};

use crate::inspector::Inspector;
use crate::metrics::Metrics;
use crate::remote::{Client, ProjectLists};

pub use channels::{ChannelStep, remove_channel};
pub use destination::Destination;
pub use examine::{Claims, Examined};
pub use fetched::Arrival;
pub use prune::Due;
pub use receive::Upload;

pub struct Catalog {
    db: Arc<Db>,
    blobs: Arc<Blobs>,
    budget: Arc<Budget>,
    inspector: Arc<Inspector>,
    project_lists: ProjectLists,
    metrics: Arc<Metrics>,
    keys: Arc<keys::Keys>,
    recorder: Arc<record::Recorder>,
    limits: Limits,
    grace: Duration,
    download_retention: Duration,
    /// The first segment of the public URL's path, which no channel may be named.
    mount: String,
}

impl Catalog {
    pub fn new(
        db: Arc<Db>,
        blobs: Arc<Blobs>,
        budget: Arc<Budget>,
        inspector: Arc<Inspector>,
        client: Arc<Client>,
        node: &str,
        config: &Config,
    ) -> Self {
        let prefix = config.public_url.as_ref().map_or("", |url| url.prefix());
        let keys = Arc::new(keys::Keys::new(node));
        Self {
            recorder: Arc::new(record::Recorder::new(
                db.clone(),
                keys.clone(),
                inspector.clone(),
                blobs.readers_finish_within(),
            )),
            keys,
            project_lists: ProjectLists::new(
                client.clone(),
                budget.clone(),
                db.clock.clone(),
                config,
            ),
            metrics: client.metrics.clone(),
            limits: config.limits,
            grace: config.times.grace_period,
            download_retention: config.times.download_retention,
            mount: prefix.split('/').nth(1).unwrap_or_default().to_owned(),
            db,
            blobs,
            budget,
            inspector,
        }
    }

    /// A channel that `caller` may use in `role`. Within a change, this is how it will be when that commits.
    fn channel(&self, name: &ChannelName, caller: &Caller, role: Role) -> Result<Arc<Channel>> {
        self.db
            .in_memory
            .channels()
            .open(name.as_str(), caller, role)
    }

    /// As `channel`, before a change has begun: those who may not make it are refused without the write lock.
    async fn find_channel(
        &self,
        name: &ChannelName,
        caller: &Caller,
        role: Role,
    ) -> Result<Arc<Channel>> {
        self.db.look_for_channel(name.as_str()).await;
        self.channel(name, caller, role)
    }

    /// The moment that `when` names, for a caller who may read the channel. Call it before a change has begun.
    async fn past(
        &self,
        channel: &Arc<Channel>,
        when: &When,
        caller: &Caller,
    ) -> Result<Arc<Past>> {
        let past = self.db.past(channel, when).await?;
        past.check_access(channel, &self.db.in_memory.channels(), caller)?;
        Ok(past)
    }

    /// Starts a change, and gives the caller as its credential is now. Rights are checked on that one.
    async fn begin(&self, caller: &Caller) -> Result<(Write<'_>, Caller)> {
        let write = self.db.write().await?;
        let caller = caller
            .confirmed(|fingerprint| self.db.in_memory.identity(fingerprint))?
            .unexpired(write.now)?;
        Ok((write, caller))
    }
}
