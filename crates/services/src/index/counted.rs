//! What downloads are counted under, until the counts are saved.

use std::collections::hash_map::{Entry as Slot, HashMap};
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use model::access::{Caller, Identity};
use model::hash::Sha256;
use model::release::entry::Entry;
use store::db::CountKey;
use wheel::packaging::filename::Filename;
use wheel::packaging::variant::Variant;

/// Bounds the memory while the database is down. Further pairs of file and credential go uncounted.
const MOST_UNSAVED: usize = 50_000;

/// A file, as one channel gives it. It is made when the file is looked up, so that a download only adds one.
pub struct Counted {
    /// A hash of the rest.
    pub(super) id: u64,
    /// The hosted entry, or `None` for an upstream's file.
    pub(super) entry_id: Option<i64>,
    pub(super) channel_id: i64,
    pub(super) home_id: i64,
    pub(super) project: String,
    pub(super) filename: String,
    pub(super) variant: String,
}

impl Counted {
    fn new(
        channel_id: i64,
        entry: Option<&Entry>,
        filename: &Filename,
        variant: &Variant,
    ) -> Arc<Self> {
        let entry_id = entry.map(|entry| entry.id);
        let home_id = entry.map_or(channel_id, |entry| entry.channel_id);
        Arc::new(Self {
            id: xxh3_64(format!("{channel_id} {entry_id:?} {}", filename.as_str()).as_bytes()),
            project: filename.project.to_string(),
            filename: filename.as_str().to_owned(),
            variant: variant.to_string(),
            entry_id,
            channel_id,
            home_id,
        })
    }

    pub(super) fn hosted(channel_id: i64, entry: &Entry) -> Arc<Self> {
        Self::new(channel_id, Some(entry), &entry.filename, &entry.variant)
    }

    pub(super) fn upstream(channel_id: i64, filename: &Filename) -> Arc<Self> {
        Self::new(channel_id, None, filename, &filename.variant())
    }
}

pub struct Tally {
    pub file: Arc<Counted>,
    pub by: Caller,
    pub total: u64,
}

/// The counts that are not saved yet, by file and by the credential's fingerprint.
pub type Unsaved = HashMap<(u64, Option<Sha256>), Tally>;

impl Tally {
    pub fn key(&self) -> CountKey {
        let file = &self.file;
        let actor = self.by.actor().to_string();
        CountKey {
            project: file.project.clone(),
            filename: file.filename.clone(),
            variant: file.variant.clone(),
            channel_id: file.channel_id,
            home_id: file.home_id,
            credential: self
                .by
                .0
                .as_ref()
                .map_or_else(|| actor.clone(), |identity| identity.credential()),
            actor,
        }
    }
}

/// An identity token has no fingerprint. Those of one service account count together.
fn fingerprint_of(identity: &Identity) -> Sha256 {
    identity
        .fingerprint
        .unwrap_or_else(|| Sha256::of(identity.actor.to_string()))
}

pub fn add(unsaved: &mut Unsaved, file: &Arc<Counted>, by: &Caller, total: u64) {
    let has_room = unsaved.len() < MOST_UNSAVED;
    match unsaved.entry((file.id, by.0.as_deref().map(fingerprint_of))) {
        Slot::Occupied(tally) => tally.into_mut().total += total,
        Slot::Vacant(slot) if has_room => {
            _ = slot.insert(Tally {
                file: file.clone(),
                by: by.clone(),
                total,
            })
        }
        Slot::Vacant(_) => {}
    }
}
