//! Who downloaded what, and what takes up the storage.

use std::collections::{BTreeMap, BTreeSet};

use boxed::boxed;
use model::access::{Caller, Role};
use model::api::{CountBy, DownloadRow, DownloadsQuery, StorageUsage};
use model::channel::{Channel, ChannelName};
use model::refusal::{Refusal, Result};
use model::time::Moment;
use store::db::{Count, CountFilter};
use wheel::packaging::filename::Filename;
use wheel::packaging::version::release_of;

use super::Reports;

const MOST_ROWS: usize = 10_000;
const BYTES_PER_ROW: u64 = 512;
const CREDENTIALS_NAMED: usize = 20;

#[derive(Default)]
struct Sum {
    downloads: u64,
    last_day: i64,
    credentials: BTreeSet<String>,
}

/// The row that a count belongs to. None if the query leaves it out.
fn row_of(count: &Count, query: &DownloadsQuery) -> Option<String> {
    let Count { key, last_day, .. } = count;
    let file = || Filename::parse(&key.filename, Some(&key.project.parse().ok()?)).ok();
    let is_selected = match &query.project {
        Some(selector) if selector.has_versions() => selector.matches_file(&file()?),
        Some(selector) => selector.projects.matches(&key.project),
        None => true,
    };
    let is_of_one = query
        .project
        .as_ref()
        .is_some_and(|selector| selector.projects.literal().is_some());
    if !is_selected {
        return None;
    }
    Some(match query.by() {
        CountBy::User => key.actor.clone(),
        CountBy::Project => key.project.clone(),
        CountBy::Version if is_of_one => release_of(&file()?.version).to_string(),
        CountBy::Version => format!("{}=={}", key.project, release_of(&file()?.version)),
        CountBy::Variant if key.variant.is_empty() => "any".to_owned(),
        CountBy::Variant => key.variant.clone(),
        CountBy::Python => file()?
            .tags()
            .map_or("source".to_owned(), |tags| tags.python.clone()),
        CountBy::File => key.filename.clone(),
        CountBy::Day => Moment::of_day(*last_day).date(),
    })
}

fn sorted_rows(sums: BTreeMap<String, Sum>, by: CountBy) -> Vec<DownloadRow> {
    let row = |(key, sum): (String, Sum)| DownloadRow {
        key,
        downloads: sum.downloads,
        last_day: Moment::of_day(sum.last_day).date(),
        credentials: sum.credentials.into_iter().collect(),
    };
    let mut rows: Vec<DownloadRow> = sums.into_iter().map(row).collect();
    match by {
        CountBy::Day => rows.reverse(),
        _ => rows.sort_by_key(|row| std::cmp::Reverse(row.downloads)),
    }
    rows
}

impl Reports {
    /// The channel of that name, or else all, in which `caller` has `role`. Being public is not enough.
    async fn channels_with(
        &self,
        role: Role,
        name: Option<&ChannelName>,
        caller: &Caller,
    ) -> Result<Vec<Channel>> {
        caller.need_role(role)?;
        if let Some(name) = name {
            caller.need(role, name.as_str())?;
            return Ok(vec![Channel::clone(
                &self
                    .index
                    .open_channel(name.as_str(), caller)
                    .await?
                    .channel,
            )]);
        }
        let all = self.db.in_memory.channels();
        Ok(all
            .iter()
            .filter(|channel| caller.has(role, channel.name.as_str()))
            .map(|channel| Channel::clone(channel))
            .collect())
    }

    /// Counts of downloads. By day the latest come first, and otherwise the most downloaded. Only maintainers see who.
    #[boxed]
    pub async fn downloads(
        &self,
        query: &DownloadsQuery,
        caller: &Caller,
    ) -> Result<Vec<DownloadRow>> {
        let by = query.by();
        let role = if by == CountBy::User {
            Role::Maintain
        } else {
            Role::Read
        };
        let channels = self
            .channels_with(role, query.channel.as_ref(), caller)
            .await?;
        let names: BTreeMap<i64, &str> = channels
            .iter()
            .map(|channel| (channel.id, channel.name.as_str()))
            .collect();
        self.budget
            .hold_for_read(MOST_ROWS as u64 * BYTES_PER_ROW)
            .await?;
        // The report is worth showing without the last few seconds.
        let _ = self.index.save_downloads().await;
        let project = query
            .project
            .as_ref()
            .and_then(|selector| selector.projects.literal());
        let is_split_by_file = matches!(
            by,
            CountBy::Version | CountBy::Variant | CountBy::Python | CountBy::File
        );
        let selects_versions = query
            .project
            .as_ref()
            .is_some_and(|selector| selector.has_versions());
        let filter = CountFilter {
            channel_ids: &Vec::from_iter(names.keys().copied()),
            project: project.as_deref(),
            first_day: query
                .since
                .map_or(0, |since| since.moment(self.db.clock.now()).day()),
            by_file: is_split_by_file || selects_versions,
            by_sender: by == CountBy::User,
            by_day: by == CountBy::Day,
        };
        let mut sums: BTreeMap<String, Sum> = BTreeMap::new();
        let take = |count: Count| {
            let may_see = |id| {
                names.get(id).is_some_and(|name| {
                    role == Role::Read || caller.has_for(role, name, &count.key.project)
                })
            };
            let Some(key) = row_of(&count, query) else {
                return Ok(());
            };
            if !may_see(&count.key.channel_id) && !may_see(&count.key.home_id) {
                return Ok(());
            }
            let sum = sums.entry(key).or_default();
            sum.downloads += count.total;
            sum.last_day = sum.last_day.max(count.last_day);
            if by == CountBy::User && sum.credentials.len() < CREDENTIALS_NAMED {
                sum.credentials.insert(count.key.credential);
            }
            if sums.len() > MOST_ROWS {
                return Err(Refusal::invalid(format!(
                    "There are over {MOST_ROWS} rows. Name a project, a channel or a shorter time."
                )));
            }
            Ok(())
        };
        self.db
            .read()
            .await?
            .downloads()
            .read_counts(filter, take)
            .await?;
        Ok(sorted_rows(sums, by))
    }

    /// The storage that each channel uses. This is for maintainers, since it shows whether other channels have the same bytes.
    #[boxed]
    pub async fn storage_usage(&self, caller: &Caller) -> Result<Vec<StorageUsage>> {
        let channels = self.channels_with(Role::Maintain, None, caller).await?;
        let mut conn = self.db.snapshot().await?;
        let listed = conn
            .summaries()
            .usage(&Vec::from_iter(channels.iter().map(|channel| channel.id)))
            .await?;
        let unique = conn.summaries().unique_bytes().await?;
        let kept = conn.summaries().kept_upstream_bytes().await?;
        let cached = conn.summaries().cached_upstream_bytes().await?;
        let usage = |Channel { id, name, .. }| {
            let listed = listed.get(&id).copied().unwrap_or_default();
            let (unique_bytes, reclaimable_bytes) = unique.get(&id).copied().unwrap_or_default();
            StorageUsage {
                channel: name,
                files: listed.files,
                listed_bytes: listed.bytes,
                unique_bytes,
                reclaimable_bytes,
                kept_upstream_bytes: kept.get(&id).copied().unwrap_or_default(),
                cached_upstream_bytes: cached.get(&id).copied().unwrap_or_default(),
            }
        };
        Ok(channels.into_iter().map(usage).collect())
    }
}
