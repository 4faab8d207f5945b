//! Other indexes: their pages and files, fetched once and stored.

mod ask;
mod audit;
mod check;
mod content;
mod earlier;
mod feed;
mod fetch;
mod files;
mod flat;
mod keep;
mod kind;
mod links;
mod listed;
mod listing;
mod old_folder;
mod packing;
mod page_request;
mod pages;
mod pass_on;
mod placement;
mod receive;
mod recheck;
mod reports;
mod room;
mod sample;
mod snapshots;
mod validators;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use quick_cache::sync::Cache;
use tokio::sync::{Semaphore, watch};

use model::hash::Sha256;
use model::refusal::Refusal;
use model::simple::{Link, ProjectStatus};
use model::time::Moment;
use store::Store;
use store::blobs::Blobs;
use store::blobs::growing::Fetch;
use store::budget::{Budget, WeighedCache, weighed_cache};
use store::config::{Config, Limits};
use store::db::{Db, Use};
use system::outbound::Trust;

use crate::catalog::Catalog;
use crate::metrics::Metrics;
use crate::remote::{Client, Fault, Remote};

pub use ask::Asking;
pub use content::{Content, Growing};
pub use feed::Feed;
pub use listed::{Listed, Purpose, Request};
pub use listing::Listing;

/// The buffers of one request to an upstream.
const BYTES_PER_FETCH: u64 = 1 << 20;
/// The links of all flat pages that are in memory.
const MOST_FLAT_LINKS: u64 = 150_000;
const REMEMBERED_INDEXES: usize = 512;
const PAGE_LOCKS: usize = 4096;
const REMEMBERED_USES: usize = 20_000;
const RECHECKS_AT_ONCE: usize = 8;
const TIDY_EVERY: Duration = Duration::from_secs(60);

type LastFailure = Option<(Instant, Fault)>;

/// The last check of a page that a download began.
#[derive(Clone)]
struct Recheck {
    began_at: Moment,
    awaited_until: tokio::time::Instant,
    /// Its sender is dropped when the check ends.
    running: watch::Receiver<()>,
}

/// An upstream's one page with the files of many projects.
#[derive(Clone)]
struct FlatPage {
    links: Arc<[Link]>,
    /// The folders that it links to, each of which may be a project's own page.
    folders: Arc<HashSet<String>>,
    validators: validators::Validators,
    fetched_at: Moment,
}

pub struct Upstreams {
    pub feed: Arc<Feed>,
    db: Arc<Db>,
    blobs: Arc<Blobs>,
    budget: Arc<Budget>,
    catalog: Arc<Catalog>,
    metrics: Arc<Metrics>,
    node: String,
    client: Arc<Client>,
    /// Those who want one page take turns, so that the first fetches it for all. Each holds its last failure.
    page_turns: Cache<String, Arc<tokio::sync::Mutex<LastFailure>>>,
    /// Large pages are read one at a time for each upstream, so that one that stalls holds up no other.
    large_page_turns: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
    /// These three are by the index's name. The last says whether it is flat, and until when that is not asked again.
    flat_pages: WeighedCache<String, Arc<FlatPage>>,
    flat_turns: Cache<String, Arc<tokio::sync::Mutex<()>>>,
    kinds_seen: Cache<String, (bool, Moment)>,
    /// The last check of each page, by the page's name.
    page_checks: Cache<String, Recheck>,
    recheck_turns: Semaphore,
    fetches: Mutex<HashMap<String, Fetch>>,
    /// What is left of the cache's size beside the files that are on their way in.
    incoming: Arc<Semaphore>,
    /// The last use of stored bytes, which the database has yet to hear of.
    used_at: Mutex<HashMap<Sha256, Moment>>,
    /// The uses that the database is known to have. One that was noted before its file came is trusted only until a time.
    noted_uses: Cache<Use, Option<Instant>>,
    limits: Limits,
    pub(crate) ttl: Duration,
}

/// The page that has a project.
pub struct Found {
    /// The upstream's index URL, without secrets.
    pub url: String,
    pub source: String,
    pub links: links::PackedLinks,
    pub status: Option<ProjectStatus>,
    /// When its upstream was first seen to have the project.
    pub served_since: Moment,
}

/// What the upstreams said about a project.
pub struct Answer {
    pub found: Option<Found>,
    /// Whether any upstream was asked, so that a file which is on no page has left it.
    pub was_asked: bool,
    /// Each upstream that lacked it, was passed over or was out of reach.
    pub notes: Vec<String>,
    pub good_until: Moment,
}

/// The permits that stand for so many bytes. The semaphore counts the cache in KiB.
fn permits_for(bytes: u64) -> u32 {
    (bytes >> 10)
        .try_into()
        .unwrap_or(u32::MAX)
        .min(Semaphore::MAX_PERMITS.try_into().unwrap_or(u32::MAX))
}

impl Upstreams {
    pub fn new(
        store: &Store,
        budget: Arc<Budget>,
        catalog: Arc<Catalog>,
        metrics: Arc<Metrics>,
        client: Arc<Client>,
        trust: Trust,
        config: &Config,
    ) -> Self {
        let db = store.db.clone();
        Self {
            feed: Arc::new(Feed::new(db.clone(), trust, metrics.clone(), config)),
            client,
            page_turns: Cache::new(PAGE_LOCKS),
            large_page_turns: Mutex::default(),
            flat_pages: weighed_cache(MOST_FLAT_LINKS),
            flat_turns: Cache::new(REMEMBERED_INDEXES),
            kinds_seen: Cache::new(REMEMBERED_INDEXES),
            page_checks: Cache::new(PAGE_LOCKS),
            recheck_turns: Semaphore::new(RECHECKS_AT_ONCE),
            fetches: Mutex::default(),
            incoming: Arc::new(Semaphore::new(
                permits_for(config.limits.upstream_cache_size) as usize,
            )),
            used_at: Mutex::default(),
            noted_uses: Cache::new(REMEMBERED_USES),
            limits: config.limits,
            ttl: config.times.upstream_ttl,
            blobs: store.blobs.clone(),
            node: store.node.clone(),
            db,
            budget,
            catalog,
            metrics,
        }
    }

    /// Saves when the cached files were last used, and keeps them within their size. It runs until the server stops.
    pub async fn tidy(self: Arc<Self>) {
        loop {
            if let Err(error) = self.evict(0).await {
                tracing::warn!(%error, "the files from upstreams could not be tidied, which will be tried again");
            }
            tokio::time::sleep(TIDY_EVERY).await;
        }
    }

    fn large_turns_of(&self, remote: &Remote) -> Arc<tokio::sync::Mutex<()>> {
        let mut turns = self.large_page_turns.lock();
        turns.entry(remote.upstream.source()).or_default().clone()
    }

    fn count_failure(&self, remote: &Remote, fault: &Fault) {
        if !fault.is_own {
            self.metrics
                .count_upstream_failure(&remote.upstream.shown_address());
        }
    }

    fn blame(&self, remote: &Remote, fault: &Fault) -> Refusal {
        self.count_failure(remote, fault);
        fault.of(&remote.shown())
    }
}
