//! Finished answers in memory, within one budget. The journal says when each is out of date.

use std::sync::Arc;

use quick_cache::sync::DefaultLifecycle;
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter};

use super::{HostedFile, Index, Page};
use crate::db::Stamp;
use crate::model::refusal::Result;
use crate::model::time::Moment;
use crate::packaging::name::ProjectName;

/// No item may outweigh one shard, so there are few.
const SHARDS: usize = 2;
/// What an item costs besides its text: its slot and its headers.
const OVERHEAD: usize = 768;

pub type Cache = quick_cache::sync::Cache<String, Slot, Weigher>;

#[derive(Clone)]
pub enum Item {
    Page(Arc<Page>),
    File(Arc<HostedFile>),
}

pub struct Built {
    pub item: Item,
    /// The one project that it was built from, if there is one.
    pub project: Option<ProjectName>,
    pub good_until: Option<Moment>,
}

#[derive(Clone)]
pub struct Slot {
    item: Item,
    good_until: Option<Moment>,
    stamp: Stamp,
}

#[derive(Clone)]
pub struct Weigher;

impl Weighter<String, Slot> for Weigher {
    fn weight(&self, key: &String, slot: &Slot) -> u64 {
        let content = match &slot.item {
            Item::Page(page) => {
                let copies = 1 + usize::from(page.gzipped_file.is_some());
                page.plain.len() + page.gzipped.as_ref().map_or(0, |body| body.len()) * copies
            }
            Item::File(file) => file.content.as_ref().map_or(0, |content| content.len()),
        };
        // The allocator rounds sizes up.
        (OVERHEAD + key.len() + content + content / 6) as u64
    }
}

pub fn new(budget: u64) -> Cache {
    // The rest is for the idle server, the database's caches and the allocator's free lists.
    let budget = budget - budget / 4;
    let items = (budget / 8192).clamp(1024, 1 << 20) as usize;
    let options = OptionsBuilder::new().shards(SHARDS).estimated_items_capacity(items).weight_capacity(budget).build();
    Cache::with_options(
        options.expect("every option is given"),
        Weigher,
        DefaultHashBuilder::default(),
        DefaultLifecycle::default(),
    )
}

impl Index {
    fn is_current(&self, slot: &Slot) -> bool {
        self.db.mirror.is_current(slot.stamp) && slot.good_until.is_none_or(|until| until > Moment::now())
    }

    pub(super) fn recall(&self, key: &str) -> Option<Item> {
        let slot = self.cache.get(key).filter(|slot| self.is_current(slot))?;
        self.metrics.cache_hits.inc();
        Some(slot.item)
    }

    /// Builds an item once for all who want it at the same time. `project` is what it will probably be built from.
    pub(super) async fn build(
        &self,
        key: &str,
        project: Option<&ProjectName>,
        build: impl Future<Output = Result<Built>>,
    ) -> Result<Item> {
        self.metrics.cache_misses.inc();
        // An upstream's page that is merely old is better than none while the database is down.
        if !self.db.is_reachable()
            && let Some(slot) = self.cache.get(key).filter(|slot| matches!(slot.item, Item::Page(_)))
            && self.db.mirror.is_current(slot.stamp)
        {
            return Ok(slot.item);
        }
        let guard = loop {
            self.db.need_reachable()?;
            self.cache.remove_if(key, |slot| !self.is_current(slot));
            match self.cache.get_value_or_guard_async(key).await {
                Ok(slot) if self.is_current(&slot) => return Ok(slot.item),
                Ok(_) => {}
                Err(guard) => break guard,
            }
        };
        let (of_all, of_project) = (self.db.mirror.stamp(None), self.db.mirror.stamp(project.map(ProjectName::as_str)));
        let Built { item, project: built_from, good_until } = build.await?;
        let stamp = if built_from.as_ref() == project { of_project } else { of_all };
        let _ = guard.insert(Slot { item: item.clone(), good_until, stamp });
        self.metrics.cache_bytes.set(self.cache.weight() as i64);
        Ok(item)
    }
}
