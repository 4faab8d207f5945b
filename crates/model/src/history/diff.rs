//! What differs between two listings.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use wheel::native::Gpu;
use wheel::packaging::version::Version;

use crate::release::binaries::Inspected;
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

/// What has happened to the file with one label.
fn changes_of(old: Option<&Entry>, new: Option<&Entry>) -> Vec<ChangeKind> {
    let Some(new) = new else {
        return vec![ChangeKind::Removed];
    };
    let mut kinds = Vec::new();
    match old {
        None => kinds.push(ChangeKind::Added),
        Some(old) if old.sha256 != new.sha256 => kinds.push(ChangeKind::Replaced),
        Some(_) => {}
    }
    let old_yank = old.and_then(|old| old.yanked.as_ref());
    if new.yanked.as_ref() != old_yank {
        kinds.push(match new.yanked {
            Some(_) => ChangeKind::Yanked,
            None => ChangeKind::Unyanked,
        });
    }
    kinds
}

/// The changes of one project, by version and then by kind.
fn release_changes(
    before: &BTreeMap<String, &Entry>,
    after: &BTreeMap<String, &Entry>,
) -> Vec<ReleaseChange> {
    let mut changes: BTreeMap<(Version, ChangeKind), Vec<&Entry>> = BTreeMap::new();
    // Each label's latest entry.
    let mut latest: BTreeMap<&String, &Entry> = BTreeMap::new();
    for (label, entry) in before.iter().chain(after) {
        latest.insert(label, *entry);
    }
    for (label, entry) in latest {
        for kind in changes_of(before.get(label).copied(), after.get(label).copied()) {
            changes
                .entry((entry.release(), kind))
                .or_default()
                .push(entry);
        }
    }
    changes
        .into_iter()
        .map(|((version, change), files)| ReleaseChange {
            change,
            project: files[0].filename.project.to_string(),
            version: version.to_string(),
            files: files.into_iter().map(Entry::label).collect(),
        })
        .collect()
}

/// Each replaced file with its replacement, and the newest builds of each cell where they differ.
fn pairs_to_compare<'a>(
    before: &BTreeMap<String, &'a Entry>,
    after: &BTreeMap<String, &'a Entry>,
) -> Vec<(&'a Entry, &'a Entry)> {
    let mut pairs = BTreeMap::new();
    for (label, old) in before {
        if let Some(new) = after.get(label)
            && new.sha256 != old.sha256
        {
            pairs.insert((label.clone(), label.clone()), (*old, *new));
        }
    }
    let newest_after = newest(after);
    for (cell, old) in newest(before) {
        if let Some(new) = newest_after.get(&cell)
            && new.sha256 != old.sha256
        {
            pairs.insert((old.label(), new.label()), (old, *new));
        }
    }
    pairs.into_values().collect()
}

impl Comparison {
    /// Takes in the listed files of one project.
    pub fn add(&mut self, before: &[&Entry], after: &[&Entry]) {
        let before = by_label(before);
        let after = by_label(after);
        self.releases.extend(release_changes(&before, &after));

        let pairs = pairs_to_compare(&before, &after);
        let room = MOST_COMPARED_BUILDS - self.pairs.len();
        self.pairs_left_out += pairs.len().saturating_sub(room);
        for (old, new) in pairs.into_iter().take(room) {
            self.pairs.push((old.clone(), new.clone()));
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replaced_files_and_the_newest_builds_are_compared() {
        let replaced = Entry::sample(1, "kern-1.0.tar.gz");
        let removed = Entry::sample(2, "kern-2.0.tar.gz");
        let replacement = Entry::sample(3, "kern-1.0.tar.gz");
        let added = Entry::sample(4, "kern-3.0.tar.gz");
        let mut comparison = Comparison::default();
        comparison.add(&[&replaced, &removed], &[&replacement, &added]);

        let kinds: Vec<_> = comparison
            .releases
            .iter()
            .map(|release| release.change)
            .collect();
        assert_eq!(
            kinds,
            [ChangeKind::Replaced, ChangeKind::Removed, ChangeKind::Added]
        );
        let pairs: Vec<_> = comparison
            .pairs
            .iter()
            .map(|(old, new)| (old.id, new.id))
            .collect();
        assert_eq!(pairs, [(1, 3), (2, 4)]);
    }
}
