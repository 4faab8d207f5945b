//! The bounds on reading ahead: which wheels are worth it, and how many are read at once.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use quick_cache::sync::Cache;

use model::release::candidate::Candidate;
use model::release::torch::linux_platform;
use wheel::packaging::name::ProjectName;

/// A resolver that backtracks asks for the metadata of dozens of versions. So a project has one wheel read at a time.
const MOST_PROJECTS: usize = 4;
const LARGEST_BYTES: u64 = 4 << 30;
/// A wheel that nobody has asked for may take this fraction of the cache.
const WHEELS_IN_THE_CACHE: u64 = 4;
const TRY_AGAIN_AFTER: Duration = Duration::from_secs(10 * 60);
const REMEMBERED_TRIES: usize = 1000;

pub struct ReadTurns {
    largest: u64,
    /// The projects of which a wheel is being read.
    under_way: Mutex<HashSet<ProjectName>>,
    /// When each wheel was last tried, by its key.
    tried_at: Cache<String, Instant>,
}

impl ReadTurns {
    pub fn new(cache_size: u64) -> Self {
        Self {
            largest: LARGEST_BYTES.min(cache_size / WHEELS_IN_THE_CACHE),
            under_way: Mutex::default(),
            tried_at: Cache::new(REMEMBERED_TRIES),
        }
    }

    /// Takes a turn for a wheel. False if it is not worth reading ahead, or there is no turn now.
    pub fn take(&self, wheel: &Candidate) -> bool {
        let key = wheel.link.key();
        let is_stored = wheel.file_id.is_some();
        let is_for_linux = linux_platform(&wheel.filename).is_some();
        let is_too_large = wheel.link.size.is_some_and(|size| size > self.largest);
        let was_just_tried = self
            .tried_at
            .get(&key)
            .is_some_and(|at| at.elapsed() < TRY_AGAIN_AFTER);
        if is_stored || !is_for_linux || is_too_large || was_just_tried {
            return false;
        }

        let project = &wheel.filename.project;
        let mut under_way = self.under_way.lock();
        if under_way.len() >= MOST_PROJECTS || under_way.contains(project) {
            return false;
        }
        under_way.insert(project.clone());
        self.tried_at.insert(key, Instant::now());
        true
    }

    /// Ends a project's turn.
    pub fn give_back(&self, project: &ProjectName) {
        self.under_way.lock().remove(project);
    }
}
