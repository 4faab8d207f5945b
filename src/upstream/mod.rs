//! Other indexes: their pages and files, fetched once and kept.

mod cache;
mod client;
mod fault;
mod fetch;
mod files;
mod guard;
mod links;
mod pages;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

pub use fetch::{Content, Growing};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::config::{Config, Limits};
use crate::db::Db;
use crate::metrics::Metrics;
use crate::model::time::Moment;
use crate::outbound::Trust;
use crate::simple::Link;

const PAGE_LOCKS: usize = 4096;

pub struct Upstreams {
    db: Arc<Db>,
    client: client::Client,
    cache: cache::FileCache,
    /// Those who want one page take turns, so that the first fetches it for all. Each holds its last failure.
    page_turns: quick_cache::sync::Cache<String, Arc<tokio::sync::Mutex<pages::LastFailure>>>,
    /// By upstream, so that one that stalls holds up no other.
    large_page_turns: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
    fetches: Mutex<HashMap<String, fetch::Fetch>>,
    limits: Limits,
    ttl: Duration,
}

/// What the upstreams said about a project.
pub struct Answer {
    /// The page that has it, without credentials, and that page's files.
    pub found: Option<(String, Vec<Link>)>,
    /// Each upstream that lacked it, was passed over or was out of reach.
    pub notes: Vec<String>,
    pub good_until: Moment,
}

impl Upstreams {
    pub fn new(db: Arc<Db>, metrics: Arc<Metrics>, trust: Trust, config: &Config) -> Self {
        Self {
            db,
            client: client::Client::new(trust, metrics, config.times.body_timeout),
            cache: cache::FileCache::new(
                config.locations.data.join("upstream-cache"),
                config.limits.upstream_cache_size,
            ),
            page_turns: quick_cache::sync::Cache::new(PAGE_LOCKS),
            large_page_turns: Mutex::default(),
            fetches: Mutex::default(),
            limits: config.limits,
            ttl: config.times.upstream_ttl,
        }
    }
}

/// The part of our URL that names an upstream's file. A query is left out, since signed ones change with each page.
/// The hash is in, so that other bytes at the same address get another URL.
pub fn key_of(link: &Link) -> String {
    let address = link.url.split('?').next().unwrap_or_default();
    let identity = [address, &link.filename, link.sha256.as_deref().unwrap_or_default()].join("\n");
    hex::encode(&Sha256::digest(identity)[..16])
}
