//! A few releases of a project, however many it has.

use std::collections::{BTreeSet, HashSet};

use boxed::boxed;
use model::access::actor::Actor;
use model::refusal::Result;
use model::release::entry::Entry;
use store::db::{Slice, Which};
use wheel::packaging::name::ProjectName;
use wheel::packaging::variant::Variant;
use wheel::packaging::version::{AFTER_ALL_RELEASES, Version, release_key};

use super::Reports;
use super::browse::ProjectRow;
use crate::index::BYTES_PER_FILE;
use crate::index::Reading;
use crate::inspector::Torches;
use model::release::binaries::Inspected;

/// Each step passes over a yanked release, or all the pre-releases of one version.
const STEPS_TO_A_FINAL_RELEASE: usize = 20;
const MOST_MEMBERS: usize = 100;
/// The files that the budget allows for each release. Few releases have more.
const FILES_PER_RELEASE: u64 = 100;

/// Releases that follow one another, with the files of included channels too.
pub struct Releases {
    pub entries: Vec<Entry>,
    pub has_older: bool,
    pub has_newer: bool,
}

impl Reports {
    /// The project, and those that are named as its builds for one accelerator. Each may be in several channels.
    #[boxed]
    pub async fn family(
        &self,
        reading: &Reading,
        project: &ProjectName,
    ) -> Result<Vec<ProjectRow>> {
        let ids = reading.reach(&self.db.in_memory.channels());
        let mut rows = self
            .db
            .read()
            .await?
            .summaries()
            .named_after(&ids, project.as_str())
            .await?;
        let is_member =
            |name: ProjectName| name == *project || Variant::family_of(&name) == project.as_str();
        rows.retain(|row| row.project.parse().is_ok_and(is_member));
        rows.truncate(MOST_MEMBERS);
        Ok(rows)
    }

    /// Up to `most.0` releases before `version`, and `most.1` from it on. Without a version, the newest.
    #[boxed]
    pub async fn releases(
        &self,
        reading: &Reading,
        projects: &BTreeSet<String>,
        version: Option<&Version>,
        most: (usize, usize),
    ) -> Result<Releases> {
        let ids = reading.reach(&self.db.in_memory.channels());
        let which = reading.listed();
        let key = version.map_or(AFTER_ALL_RELEASES.to_owned(), release_key);
        let mut keys = BTreeSet::new();
        for project in projects {
            let one_more = (most.0 + 1, if version.is_some() { most.1 + 1 } else { 0 });
            keys.extend(
                self.db
                    .read()
                    .await?
                    .listings()
                    .releases_around(&ids, which, project, &key, one_more)
                    .await?,
            );
        }
        let keys = Vec::from_iter(keys);
        let mut entries = Vec::new();
        let middle = keys.partition_point(|other| *other < key);
        let start = middle.saturating_sub(most.0);
        let end = keys.len().min(middle + most.1);
        self.budget
            .hold_for_read((end - start) as u64 * FILES_PER_RELEASE * BYTES_PER_FILE)
            .await?;
        if start < end {
            for project in projects {
                let slice = Slice::between(project, &keys[start], &keys[end - 1]);
                let mut conn = self.db.read().await?;
                entries.extend(conn.listings().slice_entries(&ids, which, &slice).await?);
            }
        }
        entries.sort_by_key(|entry| ids.iter().position(|id| *id == entry.channel_id));
        let mut labels = HashSet::new();
        entries.retain(|entry| labels.insert(entry.label()));
        if !reading.is_by_insider() {
            for entry in &mut entries {
                entry.added_by = Actor::Someone;
            }
        }
        self.note_withheld(reading, &mut entries);
        Ok(Releases {
            entries,
            has_older: start > 0,
            has_newer: end < keys.len(),
        })
    }

    /// The newest release that is neither a pre-release nor all yanked, unless it lies very far back.
    #[boxed]
    pub async fn newest_final_release(
        &self,
        reading: &Reading,
        projects: &BTreeSet<String>,
    ) -> Result<Option<Version>> {
        let mut before = None;
        for _ in 0..STEPS_TO_A_FINAL_RELEASE {
            let files = self
                .releases(reading, projects, before.as_ref(), (1, 0))
                .await?
                .entries;
            let Some(version) = files.first().map(Entry::release) else {
                break;
            };
            if !version.any_prerelease() && files.iter().any(Entry::is_offered) {
                return Ok(Some(version));
            }
            before = Some(if version.any_prerelease() && !version.is_post() {
                // `.dev0` sorts first, so this passes over all the pre-releases of the version.
                version
                    .only_release()
                    .with_epoch(version.epoch())
                    .with_dev(Some(0))
            } else {
                version
            });
        }
        Ok(None)
    }

    /// The files of a release that the channel has deleted or pruned, and can still list again.
    #[boxed]
    pub async fn removed_of(
        &self,
        reading: &Reading,
        projects: &BTreeSet<String>,
        version: &Version,
    ) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        if !reading.is_by_insider() || reading.past.is_some() {
            return Ok(entries);
        }
        for project in projects {
            let ids = [reading.channel.id];
            let slice = Slice::release(project, version);
            entries.extend(
                self.db
                    .read()
                    .await?
                    .listings()
                    .slice_entries(&ids, Which::DeletedOrPruned, &slice)
                    .await?,
            );
        }
        entries.retain(|entry| self.restorable_until(reading, entry).is_some());
        Ok(entries)
    }

    /// Fills in how each wheel links against the torch that its label names, and what the pages make of that.
    #[boxed]
    pub async fn add_torch_checks(&self, reading: &Reading, entries: &mut [Entry]) -> Result<()> {
        self.inspector
            .check_torch(entries, &Torches::of(&reading.channel))
            .await?;
        self.note_withheld(reading, entries);
        Ok(())
    }
}
