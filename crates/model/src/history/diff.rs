//! What differs between two listings.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use wheel::native::Gpu;
use wheel::packaging::version::Version;

use crate::release::entry::Entry;

/// The most pairs of builds that are compared. Each costs reading two files' metadata.
const MOST_COMPARED_BUILDS: usize = 200;

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    pub releases: Vec<ReleaseChange>,
    /// Each file that was replaced, and the newest build of each cell where that is another one.
    pub builds: Vec<BuildChange>,
    /// How many more such pairs there are.
    pub builds_left_out: usize,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ChangeKind {
    Added,
    Removed,
    /// The same name has other bytes.
    Replaced,
    Yanked,
    Unyanked,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ReleaseChange {
    pub change: ChangeKind,
    pub project: String,
    pub version: String,
    /// Each after its placement, if it has one.
    pub files: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct BuildChange {
    pub from: String,
    pub to: String,
    pub size_from: u64,
    pub size_to: u64,
    /// None where the metadata of one is no longer stored.
    pub requirements: Option<RequirementChange>,
    /// One GPU of each target.
    pub gpus_gained: Vec<Gpu>,
    pub gpus_lost: Vec<Gpu>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct RequirementChange {
    pub added: Vec<String>,
    pub removed: Vec<String>,
}

/// A difference whose builds are still to be compared.
#[derive(Default)]
pub struct Comparison {
    pub releases: Vec<ReleaseChange>,
    pub pairs: Vec<(Entry, Entry)>,
    pub pairs_left_out: usize,
}

/// The entries by their labels. Of those with one label, the first counts.
fn by_label<'a>(entries: &[&'a Entry]) -> BTreeMap<String, &'a Entry> {
    entries
        .iter()
        .rev()
        .map(|entry| (entry.label(), *entry))
        .collect()
}

/// What an installer would take of each cell.
fn newest<'a>(files: &BTreeMap<String, &'a Entry>) -> BTreeMap<impl Ord + use<'a>, &'a Entry> {
    let mut offered: Vec<&Entry> = files
        .values()
        .copied()
        .filter(|entry| entry.is_offered())
        .collect();
    offered.sort_by_key(|entry| &entry.filename.version);
    offered
        .into_iter()
        .map(|entry| (entry.cell(), entry))
        .collect()
}

impl Comparison {
    /// Takes in the listed files of one project.
    pub fn add(&mut self, before: &[&Entry], after: &[&Entry]) {
        let before = by_label(before);
        let after = by_label(after);
        let mut changes: BTreeMap<(Version, ChangeKind), Vec<&Entry>> = BTreeMap::new();
        let mut note = |kind, entry| {
            changes
                .entry((Entry::release(entry), kind))
                .or_default()
                .push(entry)
        };
        let mut pairs = BTreeMap::new();
        for label in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
            match (before.get(label).copied(), after.get(label).copied()) {
                (Some(old), Some(new)) => {
                    if old.sha256 != new.sha256 {
                        note(ChangeKind::Replaced, new);
                        pairs.insert((label.clone(), label.clone()), (old, new));
                    }
                    match &new.yanked {
                        yanked if *yanked == old.yanked => {}
                        Some(_) => note(ChangeKind::Yanked, new),
                        None => note(ChangeKind::Unyanked, new),
                    }
                }
                (Some(old), None) => note(ChangeKind::Removed, old),
                (None, Some(new)) => {
                    note(ChangeKind::Added, new);
                    if new.yanked.is_some() {
                        note(ChangeKind::Yanked, new);
                    }
                }
                (None, None) => {}
            }
        }
        for ((version, change), files) in changes {
            self.releases.push(ReleaseChange {
                change,
                project: files[0].filename.project.to_string(),
                version: version.to_string(),
                files: files.into_iter().map(Entry::label).collect(),
            });
        }
        let newest_after = newest(&after);
        for (cell, old) in newest(&before) {
            if let Some(new) = newest_after.get(&cell)
                && new.sha256 != old.sha256
            {
                pairs.insert((old.label(), new.label()), (old, new));
            }
        }
        let room = MOST_COMPARED_BUILDS - self.pairs.len();
        self.pairs_left_out += pairs.len().saturating_sub(room);
        self.pairs.extend(
            pairs
                .into_values()
                .take(room)
                .map(|(old, new)| (old.clone(), new.clone())),
        );
    }
}

/// The GPUs that `one` has code for and `other` lacks. There are none while the binaries of `other` are unread.
fn gpus_only_in(one: &Entry, other: &Entry) -> Vec<Gpu> {
    if other.binaries.summary.is_none() {
        return Vec::new();
    }
    let mut gpus = Gpu::one_of_each_target();
    gpus.retain(|gpu| {
        one.binaries.verdict(*gpu).has_code() && !other.binaries.verdict(*gpu).has_code()
    });
    gpus
}

impl BuildChange {
    pub fn new(old: &Entry, new: &Entry, requirements: Option<RequirementChange>) -> Self {
        Self {
            from: old.label(),
            to: new.label(),
            size_from: old.size,
            size_to: new.size,
            requirements,
            gpus_gained: gpus_only_in(new, old),
            gpus_lost: gpus_only_in(old, new),
        }
    }
}

impl RequirementChange {
    pub fn new(old: &BTreeSet<String>, new: &BTreeSet<String>) -> Self {
        Self {
            added: new.difference(old).cloned().collect(),
            removed: old.difference(new).cloned().collect(),
        }
    }
}
