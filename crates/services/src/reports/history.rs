//! Snapshots, and the differences between two channels or moments.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use boxed::boxed;
use model::access::Caller;
use model::access::actor::Actor;
use model::api::{DiffQuery, SnapshotInfo, SnapshotQuery};
use model::channel::{Channel, ChannelName};
use model::history::diff::{BuildChange, Comparison, Difference, RequirementChange};
use model::refusal::Result;
use model::release::entry::Entry;
use wheel::packaging::metadata::CoreMetadata;

use super::Reports;
use crate::index::BYTES_PER_FILE;
use crate::index::Reading;
use crate::inspector::Torches;

const BYTES_PER_SNAPSHOT: u64 = 512;

impl Reports {
    #[boxed]
    pub async fn snapshots(
        &self,
        query: &SnapshotQuery,
        caller: &Caller,
    ) -> Result<Vec<SnapshotInfo>> {
        let ids = match &query.channel {
            Some(name) => vec![
                self.index
                    .open_channel(name.as_str(), caller)
                    .await?
                    .channel
                    .id,
            ],
            None => caller.identity().map(|_| self.readable_ids(caller))?,
        };
        let count = self.db.read().await?.snapshots().count(&ids).await?;
        self.budget
            .hold_for_read(count * BYTES_PER_SNAPSHOT)
            .await?;
        let mut snapshots = self.db.read().await?.snapshots().of_channel(&ids).await?;
        let channels = self.db.in_memory.channels();
        for snapshot in &mut snapshots {
            if channels
                .get(snapshot.channel.as_str())
                .is_none_or(|channel| !caller.is_insider_of(channel))
            {
                snapshot.created_by = Actor::Someone;
            }
        }
        Ok(snapshots)
    }

    /// Compares the hosted files that each side lists, those of included channels too.
    #[boxed]
    pub async fn diff(&self, query: &DiffQuery, caller: &Caller) -> Result<Difference> {
        let from = self.index.open(query.from.clone(), caller).await?;
        let to = self.index.open(query.to.clone(), caller).await?;
        let mut sizes = self.files_by_project(&from, &to).await?;
        let all: Vec<String> = sizes.keys().cloned().collect();
        sizes.retain(|project, _| {
            query
                .project
                .as_ref()
                .is_none_or(|selector| selector.projects.matches(project))
        });
        if sizes.is_empty()
            && let Some(selector) = &query.project
        {
            return Err(selector.nothing_matches(
                &format!("{} or {}", query.from, query.to),
                &[],
                &all,
            ));
        }
        // One project's entries are held at a time, and the answer has at most the name of each file.
        let largest = sizes.values().copied().max().unwrap_or(0);
        let total = sizes.values().sum::<u64>();
        self.budget
            .hold_for_read(largest * BYTES_PER_FILE + total * BYTES_PER_FILE / 8)
            .await?;
        let mut comparison = Comparison::default();
        for project in sizes.keys() {
            let before = self.listed_in(&from, project).await?;
            let after = self.listed_in(&to, project).await?;
            let is_wanted = |entry: &&Entry| {
                query
                    .project
                    .as_ref()
                    .is_none_or(|selector| selector.matches(entry))
            };
            comparison.add(
                &before.iter().filter(is_wanted).collect::<Vec<_>>(),
                &after.iter().filter(is_wanted).collect::<Vec<_>>(),
            );
        }
        self.compare_builds(comparison, &to.channel).await
    }

    /// How many files of each project the two sides list together.
    async fn files_by_project(
        &self,
        from: &Reading,
        to: &Reading,
    ) -> Result<BTreeMap<String, u64>> {
        let mut sizes: BTreeMap<String, u64> = BTreeMap::new();
        for side in [from, to] {
            let ids = side.reach(&self.db.in_memory.channels());
            for (project, files) in self
                .db
                .read()
                .await?
                .listings()
                .count_by_project(&ids, side.listed())
                .await?
            {
                *sizes.entry(project).or_default() += files;
            }
        }
        Ok(sizes)
    }

    /// A project's entries in a view, in the order in which their channels win a filename.
    async fn listed_in(&self, reading: &Reading, project: &str) -> Result<Vec<Entry>> {
        let ids = reading.reach(&self.db.in_memory.channels());
        let mut entries = self
            .db
            .read()
            .await?
            .listings()
            .project_entries(&ids, project, reading.listed())
            .await?;
        if !reading.scope.gpus.is_empty() {
            self.inspector
                .check_torch(&mut entries, &reading.torches())
                .await?;
        }
        reading.policy(&self.db).retain_in_view(&mut entries);
        entries.sort_by_key(|entry| ids.iter().position(|id| *id == entry.channel_id));
        Ok(entries)
    }

    /// The difference that a rollback of a channel makes.
    #[boxed]
    pub async fn compare_in(
        &self,
        channel: &ChannelName,
        comparison: Comparison,
        caller: &Caller,
    ) -> Result<Difference> {
        let reading = self.index.open_channel(channel.as_str(), caller).await?;
        self.compare_builds(comparison, &reading.channel).await
    }

    /// Completes a comparison with how its builds differ. Wheels are checked against the torches of `channel`.
    async fn compare_builds(
        &self,
        comparison: Comparison,
        channel: &Arc<Channel>,
    ) -> Result<Difference> {
        let Comparison {
            releases,
            pairs,
            pairs_left_out,
        } = comparison;
        let mut files: Vec<Entry> = pairs.into_iter().flat_map(<[Entry; 2]>::from).collect();
        self.read_newest_now(&mut files, &Torches::of(channel))
            .await?;
        let mut builds = Vec::new();
        for [old, new] in files.as_chunks().0 {
            let requirements = if old.metadata_sha256 == new.metadata_sha256 {
                Some(RequirementChange::default())
            } else {
                let before = self.requirements(old).await?;
                let after = self.requirements(new).await?;
                before
                    .zip(after)
                    .map(|(old, new)| RequirementChange::new(&old, &new))
            };
            builds.push(BuildChange::new(old, new, requirements));
        }
        Ok(Difference {
            releases,
            builds,
            builds_left_out: pairs_left_out,
        })
    }

    /// What a file requires, or `None` once its metadata has been collected.
    async fn requirements(&self, entry: &Entry) -> Result<Option<BTreeSet<String>>> {
        let bytes = self.index.metadata(entry.metadata_sha256).await?;
        let metadata = CoreMetadata::parse(&bytes);
        let python = entry
            .requires_python
            .iter()
            .map(|versions| format!("Python {versions}"));
        Ok((!bytes.is_empty()).then(|| metadata.requirements().chain(python).collect()))
    }
}
