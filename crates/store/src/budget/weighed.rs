//! A cache whose values count for different amounts of memory.

use std::hash::Hash;

use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter};

/// A value, and what it counts for.
pub type Weighed<T> = (T, u64);
pub type WeighedCache<K, T> = Cache<K, Weighed<T>, ByWeight>;

#[derive(Clone)]
pub struct ByWeight;

impl<K, T> Weighter<K, Weighed<T>> for ByWeight {
    /// What weighs nothing would never be evicted.
    fn weight(&self, _: &K, (_, weight): &Weighed<T>) -> u64 {
        weight + 1
    }
}

/// A cache in one piece, so that a single value may take much of it.
pub fn weighed_cache<K: Eq + Hash, T: Clone>(most_weight: u64) -> WeighedCache<K, T> {
    let mut options = OptionsBuilder::new();
    options
        .shards(1)
        .estimated_items_capacity(256)
        .weight_capacity(most_weight);
    let options = options.build().expect("both capacities are given");
    Cache::with_options(
        options,
        ByWeight,
        DefaultHashBuilder::default(),
        DefaultLifecycle::default(),
    )
}
