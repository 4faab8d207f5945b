//! What the web pages show of channels and projects.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use boxed::boxed;
use model::access::{Caller, Role};
use model::api::Usage;
use model::channel::Channel;
use model::history::undo::Removal;
use model::refusal::Result;
use model::release::entry::{Entry, State};
use model::time::Moment;
use store::db::{Count, CountFilter, ProjectSummary};
use wheel::packaging::variant::Variant;

use super::Reports;
use crate::index::Reading;

pub const REMOVED_PER_PAGE: usize = 500;
const BYTES_PER_PROJECT: u64 = 1 << 10;

/// A project in one channel, as a list of projects has it.
pub type ProjectRow = ProjectSummary;

impl Reports {
    #[boxed]
    pub async fn usage(&self, channel: &Channel) -> Result<Usage> {
        self.db
            .read()
            .await?
            .summaries()
            .total_usage(&[channel.id])
            .await
    }

    /// The channel's projects, with those of included channels. Of a past moment, only the names and the numbers of files are known.
    #[boxed]
    pub async fn projects(&self, reading: &Reading) -> Result<Vec<ProjectRow>> {
        let ids = reading.reach(&self.db.in_memory.channels());
        if reading.past.is_none() {
            return self.project_rows(&ids).await;
        }
        let counts = self
            .db
            .read()
            .await?
            .listings()
            .count_by_project(&ids, reading.listed())
            .await?;
        let row = |(project, files): (String, u64)| ProjectRow {
            channel_id: reading.channel.id,
            display_name: project.clone(),
            project,
            files,
            ..ProjectRow::default()
        };
        Ok(counts.into_iter().map(row).collect())
    }

    /// The variants that are listed, by channel id and project. `rows` say which channels are meant.
    #[boxed]
    pub async fn variants(
        &self,
        rows: &[ProjectRow],
    ) -> Result<HashMap<(i64, String), Vec<Variant>>> {
        let ids = Vec::from_iter(BTreeSet::from_iter(rows.iter().map(|row| row.channel_id)));
        let mut variants: HashMap<_, Vec<Variant>> = HashMap::new();
        for (channel_id, project, variant) in self
            .db
            .read()
            .await?
            .summaries()
            .listed_variants(&ids)
            .await?
        {
            variants
                .entry((channel_id, project))
                .or_default()
                .push(Variant::from_label(&variant.replace('/', ".")));
        }
        Ok(variants)
    }

    /// The names among `projects` that no installer can get from the channel.
    #[boxed]
    pub async fn lacking(&self, reading: &Reading, projects: Vec<String>) -> Result<Vec<String>> {
        let channels = self.db.in_memory.channels();
        let mut lacking = Vec::new();
        let ids = reading.reach(&channels);
        if ids
            .iter()
            .filter_map(|id| channels.by_id(*id))
            .all(|channel| channel.settings.upstreams.is_empty())
        {
            for project in projects {
                let files = self
                    .db
                    .read()
                    .await?
                    .summaries()
                    .listed_files(&ids, &project)
                    .await?;
                if files == 0 {
                    lacking.push(project);
                }
            }
        }
        Ok(lacking)
    }

    /// One page of a channel's removed files, latest first. Pages begin at 0.
    #[boxed]
    pub async fn removed(&self, reading: &Reading, page: usize) -> Result<Vec<Entry>> {
        reading
            .reader
            .need(Role::Read, reading.channel.name.as_str())?;
        self.db
            .read()
            .await?
            .entries()
            .removed(
                reading.channel.id,
                page * REMOVED_PER_PAGE,
                REMOVED_PER_PAGE,
            )
            .await
    }

    /// Who deleted or pruned each of them, and why, by entry id.
    #[boxed]
    pub async fn removals(&self, entries: &[Entry]) -> Result<HashMap<i64, Removal>> {
        self.db.read().await?.undo().removals(entries).await
    }

    /// Until when a removed file can be restored, or `None` if it is listed or cannot be listed again.
    pub fn restorable_until(&self, reading: &Reading, entry: &Entry) -> Option<Moment> {
        let end = entry.end_of_grace(reading.channel.settings.grace(self.grace))?;
        let is_removed = matches!(entry.state, State::Deleted | State::Pruned);
        let is_restorable = is_removed && !entry.expired && end > self.db.clock.now();
        is_restorable.then_some(end)
    }

    /// The projects of every channel that `caller` may read.
    #[boxed]
    pub async fn all_projects(&self, caller: &Caller) -> Result<Vec<ProjectRow>> {
        self.project_rows(&self.readable_ids(caller)).await
    }

    /// The projects that changed last, newest first, in every channel that `caller` may read.
    #[boxed]
    pub async fn lately_updated(&self, caller: &Caller, most: usize) -> Result<Vec<ProjectRow>> {
        self.db
            .read()
            .await?
            .summaries()
            .lately_updated(&self.readable_ids(caller), most)
            .await
    }

    pub(super) fn readable_ids(&self, caller: &Caller) -> Vec<i64> {
        self.db
            .in_memory
            .channels()
            .readable_by(caller)
            .map(|channel| channel.id)
            .collect()
    }

    async fn project_rows(&self, channel_ids: &[i64]) -> Result<Vec<ProjectRow>> {
        let usage = self
            .db
            .read()
            .await?
            .summaries()
            .total_usage(channel_ids)
            .await?;
        self.budget
            .hold_for_read(usage.projects * BYTES_PER_PROJECT)
            .await?;
        self.db
            .read()
            .await?
            .summaries()
            .of_projects(channel_ids)
            .await
    }

    /// How often each entry was downloaded, by its id.
    #[boxed]
    pub async fn downloads_of(&self, entries: &[&Entry]) -> Result<HashMap<i64, u64>> {
        let ids: Vec<i64> = entries.iter().map(|entry| entry.id).collect();
        let counts = self.db.read().await?.downloads().of_entries(&ids).await?;
        Ok(counts
            .into_iter()
            .map(|(id, total)| (id, total.unsigned_abs()))
            .collect())
    }

    /// The downloads of `projects`, by day since 1970.
    #[boxed]
    pub async fn daily_downloads(
        &self,
        reading: &Reading,
        projects: &BTreeSet<String>,
        first_day: i64,
    ) -> Result<BTreeMap<i64, u64>> {
        let channel_ids = &[reading.channel.id];
        let mut days = BTreeMap::new();
        for project in projects {
            let filter = CountFilter {
                channel_ids,
                project: Some(project),
                first_day,
                by_file: false,
                by_sender: false,
                by_day: true,
            };
            let add = |count: Count| {
                *days.entry(count.last_day).or_default() += count.total;
                Ok(())
            };
            self.db
                .read()
                .await?
                .downloads()
                .read_counts(filter, add)
                .await?;
        }
        Ok(days)
    }
}
