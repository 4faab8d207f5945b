//! What installers read: a view's pages from hosted and upstream files, and the downloads that they link to.

mod cache;
mod counted;
mod downloads;
mod files;
mod first_download;
mod held_back;
mod items;
mod lifetime;
mod listing;
mod pages;
mod proxy;
mod pypi_json;
mod read_ahead;
mod read_turns;
mod reading;
mod render;
mod upstream;
mod variants;
mod whole;

use std::sync::Arc;
use std::time::Duration;

use boxed::boxed;
use parking_lot::Mutex;

use model::access::{Caller, Role};
use model::channel::all::Channels;
use model::channel::view::Scope;
use model::refusal::Result;
use store::blobs::{Blobs, Scratch};
use store::budget::Budget;
use store::config::Config;
use store::db::Db;

use crate::inspector::Inspector;
use crate::metrics::Metrics;
use crate::upstream::Upstreams;

pub use items::{HostedFile, PageRequest};
pub use proxy::ProxiedIndex;
pub use reading::Reading;

pub(crate) use listing::candidates_in_view;
pub(crate) use upstream::Upstreamed;

/// What one file costs while a page or a report is built: its entry, its link and its text.
pub(crate) const BYTES_PER_FILE: u64 = 2 << 10;

pub struct Index {
    pub(crate) db: Arc<Db>,
    blobs: Arc<Blobs>,
    pub(crate) budget: Arc<Budget>,
    pub scratch: Arc<Scratch>,
    pub(crate) upstreams: Arc<Upstreams>,
    pub(crate) inspector: Arc<Inspector>,
    cache: cache::Cache,
    pub(crate) grace: Duration,
    read_turns: read_turns::ReadTurns,
    counts_downloads: bool,
    downloads: Mutex<counted::Unsaved>,
}

impl Index {
    pub fn new(
        db: Arc<Db>,
        blobs: Arc<Blobs>,
        budget: Arc<Budget>,
        upstreams: Arc<Upstreams>,
        inspector: Arc<Inspector>,
        metrics: Arc<Metrics>,
        config: &Config,
    ) -> Self {
        Self {
            cache: cache::Cache::new(config.limits.cache_size, db.clone(), metrics),
            scratch: Arc::new(Scratch::new(
                &config.locations.data,
                config.limits.cache_size,
                budget.clone(),
            )),
            upstreams,
            inspector,
            grace: config.times.grace_period,
            read_turns: read_turns::ReadTurns::new(config.limits.upstream_cache_size),
            counts_downloads: !config.times.download_retention.is_zero(),
            downloads: Mutex::default(),
            db,
            blobs,
            budget,
        }
    }

    /// Where every read starts: checks that `caller` may read `scope`.
    #[boxed]
    pub async fn open(&self, scope: Scope, caller: &Caller) -> Result<Reading> {
        self.db.look_for_channel(scope.channel.as_str()).await;
        let channel =
            self.db
                .in_memory
                .channels()
                .open(scope.channel.as_str(), caller, Role::Read)?;
        let mut past = None;
        if let Some(when) = &scope.when {
            let then = self.db.past(&channel, when).await?;
            then.check_access(&channel, &self.db.in_memory.channels(), caller)?;
            past = Some(then);
        }
        Ok(Reading::new(scope, channel, past, caller.clone()))
    }

    /// As `open`, for a whole channel whose name is as someone typed it.
    #[boxed]
    pub async fn open_channel(&self, name: &str, caller: &Caller) -> Result<Reading> {
        self.db.look_for_channel(name).await;
        let channel = self
            .db
            .in_memory
            .channels()
            .open(name, caller, Role::Read)?;
        Ok(Reading::new(
            Scope::whole(channel.name.clone()),
            channel,
            None,
            caller.clone(),
        ))
    }

    /// All channels, whoever may read them.
    pub fn all_channels(&self) -> Arc<Channels> {
        self.db.in_memory.channels()
    }
}
