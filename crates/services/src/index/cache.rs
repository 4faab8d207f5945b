//! Finished answers, within `cache-size`. The journal says when each is out of date.

use std::sync::Arc;
use std::time::Instant;

use quick_cache::sync::DefaultLifecycle;
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter};

use model::refusal::{Refusal, Result};
use model::time::Moment;
use store::blobs::Content;
use store::budget::READ_PATIENCE;
use store::db::{Db, Stamp};
use wheel::native::TORCH;
use wheel::packaging::name::ProjectName;

use super::items::{HostedFile, Key, RenderedPage};
use super::lifetime::Lifetime;
use crate::metrics::Metrics;
use crate::upstream::Listed;

/// No item may outweigh one shard, so there are few.
const SHARDS: usize = 2;
/// What an item costs besides its content: its key, its slot and its headers.
const OVERHEAD: u64 = 1024;
const BYTES_PER_LISTED: u64 = 4 << 10;
const LARGEST_ITEM_IN_MEMORY: u64 = 256 << 10;

pub struct Cache {
    slots: quick_cache::sync::Cache<Key, Slot, Weigher>,
    db: Arc<Db>,
    metrics: Arc<Metrics>,
}

#[derive(Clone)]
pub enum Item {
    Page(Arc<RenderedPage>),
    File(Arc<HostedFile>),
    /// The key of the file at an upstream's address.
    UpstreamKey(Arc<str>),
    /// An upstream's file that may be downloaded.
    Listed(Arc<Listed>),
}

impl Item {
    fn is_stopgap(&self) -> bool {
        match self {
            Self::Page(page) => {
                page.plain.is_stopgap() || page.gzipped.as_ref().is_some_and(Content::is_stopgap)
            }
            Self::File(file) => {
                file.object_key.is_none() && file.content.as_ref().is_some_and(Content::is_stopgap)
            }
            Self::UpstreamKey(_) | Self::Listed(_) => false,
        }
    }
}

pub struct Built {
    pub item: Item,
    /// The one project that it was built from, if there is one.
    pub project: Option<ProjectName>,
    pub lifetime: Lifetime,
}

#[derive(Clone)]
struct Slot {
    item: Item,
    built_at: Moment,
    good_until: Option<Moment>,
    stamp: Stamp,
}

#[derive(Clone)]
struct Weigher {
    /// The most that one item counts for. A heavier item would never be kept, and those are the costliest to build.
    most: u64,
}

impl Weighter<Key, Slot> for Weigher {
    /// Content in a file counts too, since it is of use only while the system keeps it in memory.
    fn weight(&self, _: &Key, slot: &Slot) -> u64 {
        let content = match &slot.item {
            Item::Page(page) => page.plain.size() + page.gzipped.as_ref().map_or(0, Content::size),
            Item::File(file) => file.content.as_ref().map_or(0, Content::size),
            Item::UpstreamKey(_) => 0,
            Item::Listed(_) => BYTES_PER_LISTED,
        };
        // The allocator rounds sizes up.
        (OVERHEAD + content + content / 6).min(self.most)
    }
}

impl Cache {
    pub fn new(size: u64, db: Arc<Db>, metrics: Arc<Metrics>) -> Self {
        // The rest is for the idle server, the database's caches and password hashes.
        let size = size - size / 4;
        let items = (size / 8192).clamp(1024, 1 << 20) as usize;
        let options = OptionsBuilder::new()
            .shards(SHARDS)
            .estimated_items_capacity(items)
            .weight_capacity(size)
            .build();
        let slots = quick_cache::sync::Cache::with_options(
            options.expect("every option is given"),
            Weigher {
                most: (size / 4).max(LARGEST_ITEM_IN_MEMORY),
            },
            DefaultHashBuilder::default(),
            DefaultLifecycle::default(),
        );
        Self { slots, db, metrics }
    }

    fn is_current(&self, slot: &Slot) -> bool {
        // A clock that was set back would make it last that much longer.
        let is_in_time = |until: Moment| (slot.built_at..until).contains(&self.db.clock.now());
        self.db.in_memory.is_current(slot.stamp) && slot.good_until.is_none_or(is_in_time)
    }

    pub fn recall(&self, key: &Key) -> Option<Item> {
        let slot = self.slots.get(key).filter(|slot| self.is_current(slot))?;
        self.metrics.cache_hits.inc();
        Some(slot.item)
    }

    pub fn forget(&self, key: &Key) {
        self.slots.remove(key);
    }

    /// Builds an item once for all who want it at the same time. `project` is what it will probably be built from.
    pub async fn build(
        &self,
        key: &Key,
        project: Option<&ProjectName>,
        build: impl Future<Output = Result<Built>>,
    ) -> Result<Item> {
        self.metrics.cache_misses.inc();
        let in_memory = &self.db.in_memory;
        let name = project.map(ProjectName::as_str);
        // An upstream's page that is merely old is better than none while the database is down.
        if !self.db.is_reachable()
            && let Some(slot) = self
                .slots
                .get(key)
                .filter(|slot| matches!(slot.item, Item::Page(_)))
            && in_memory.is_current(slot.stamp)
        {
            return Ok(slot.item);
        }
        let stamps = || {
            [
                in_memory.stamp(name),
                in_memory.stamp_with(name, Some(TORCH)),
            ]
        };
        let arrival = stamps();
        let arrived_at = Instant::now();
        let guard = loop {
            self.db.need_reachable()?;
            self.slots.remove_if(key, |slot| !self.is_current(slot));
            match self.slots.get_value_or_guard_async(key).await {
                // What changed while this request waited need not be on its page.
                Ok(slot)
                    if self.is_current(&slot)
                        || arrival.iter().any(|stamp| slot.stamp.is_as_new_as(*stamp)) =>
                {
                    return Ok(slot.item);
                }
                Ok(_) => {}
                // Whoever was building it gave up after a long time, and each who waited would now do the same.
                Err(_) if arrived_at.elapsed() > READ_PATIENCE => {
                    return Err(Refusal::busy("other pages"));
                }
                Err(guard) => break guard,
            }
        };
        let of_all = in_memory.stamp(None);
        let [of_project, of_project_and_torch] = stamps();
        let Built {
            item,
            project: built_from,
            lifetime,
        } = build.await?;
        if item.is_stopgap() {
            return Ok(item);
        }
        let stamp = if built_from.as_ref() != project {
            of_all
        } else if lifetime.depends_on_torch {
            of_project_and_torch
        } else {
            of_project
        };
        let _ = guard.insert(Slot {
            item: item.clone(),
            built_at: self.db.clock.now(),
            good_until: lifetime.until,
            stamp,
        });
        self.metrics.cache_bytes.set(self.slots.weight() as i64);
        Ok(item)
    }
}
