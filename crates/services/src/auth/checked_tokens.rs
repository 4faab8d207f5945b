//! The identity tokens whose signatures have been checked, so that each request of a pod does not check again.

use std::sync::Arc;

use quick_cache::sync::Cache;

use model::access::Identity;
use model::api::Publisher;
use model::hash::Sha256;
use model::time::Moment;

/// Each pod has a token of its own.
const REMEMBERED: usize = 20_000;

#[derive(Clone)]
pub struct Checked {
    pub identity: Arc<Identity>,
    /// The publishers as they were then. Any change to them has it checked again.
    pub publishers: Arc<Vec<Publisher>>,
    pub at: Moment,
}

/// By the hash of the token.
pub struct CheckedTokens(pub Cache<Sha256, Checked>);

impl Default for CheckedTokens {
    fn default() -> Self {
        Self(Cache::new(REMEMBERED))
    }
}
