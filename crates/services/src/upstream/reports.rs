//! What a channel has fetched: the files, and what its rules make of each.

use std::collections::BTreeSet;
use std::sync::Arc;

use model::api::{FetchedInfo, GpuVerdict};
use model::channel::Channel;
use model::refusal::Result;
use model::release::policy::Treatment;
use model::release::selector::Selector;
use store::db::Fetched;
use wheel::packaging::filename::Filename;
use wheel::packaging::name::ProjectName;
use wheel::packaging::variant::Variant;

use super::Upstreams;
use super::placement::placement_of;

/// The memory that one file takes: as a row, as a link and as the answer.
pub(super) const BYTES_PER_FILE: u64 = 3 << 10;

impl Upstreams {
    /// The files of one project that the channels were asked for. The caller holds `others` from other projects.
    pub(super) async fn served(
        &self,
        channel_ids: &[i64],
        project: &str,
        others: usize,
    ) -> Result<Vec<(Filename, Fetched)>> {
        let count = self.db.read().await?.fetched().count(project).await?;
        self.budget
            .hold_for_read((count + others as u64) * BYTES_PER_FILE)
            .await?;
        let files = self
            .db
            .read()
            .await?
            .fetched()
            .of_project(channel_ids, project)
            .await?;
        let used = files.into_iter().filter(|file| file.used_by.is_some());
        let mut files: Vec<_> = used
            .filter_map(|file| Some((file.filename()?, file)))
            .collect();
        files.sort_by(|(a, _), (b, _)| (&a.version, a.as_str()).cmp(&(&b.version, b.as_str())));
        Ok(files)
    }

    /// The projects of the fetched files that `is_wanted` takes, each with the variants of those.
    pub async fn served_variants(
        &self,
        channel_ids: &[i64],
        is_wanted: impl Fn(&Fetched) -> bool,
    ) -> Result<BTreeSet<(ProjectName, Variant)>> {
        let channels = self.db.in_memory.channels();
        let upstreams = channel_ids
            .iter()
            .filter_map(|id| channels.by_id(*id))
            .flat_map(|one| &one.settings.upstreams);
        let by_accelerator: Vec<String> = upstreams
            .filter(|one| one.is_by_accelerator())
            .map(|one| one.source())
            .collect();
        let mut found = BTreeSet::new();
        let projects = self
            .db
            .read()
            .await?
            .fetched()
            .projects(channel_ids)
            .await?;
        for project in projects {
            let (names, files): (Vec<_>, Vec<_>) = self
                .served(channel_ids, &project, found.len())
                .await?
                .into_iter()
                .unzip();
            for (name, file) in names.iter().zip(&files).filter(|(_, file)| is_wanted(file)) {
                let placement = placement_of(file, &files, by_accelerator.contains(&file.source));
                found.insert((name.project.clone(), name.variant().or(&placement)));
            }
        }
        Ok(found)
    }

    /// A channel's fetched files in a view that match a selector. Without selectors, all of them.
    pub(super) async fn selected(
        &self,
        channel: &Channel,
        view: &Variant,
        select: &[Selector],
    ) -> Result<Vec<(Filename, Fetched)>> {
        let projects = self
            .db
            .read()
            .await?
            .fetched()
            .projects(&[channel.id])
            .await?;
        let mut found = Vec::new();
        let is_named = |project: &&String| {
            select.is_empty() || select.iter().any(|one| one.projects.matches(project))
        };
        for project in projects.iter().filter(is_named) {
            let mut files = self.served(&[channel.id], project, found.len()).await?;
            files.retain(|(name, _)| {
                select.is_empty() || select.iter().any(|one| one.matches_file(name))
            });
            found.extend(
                files
                    .into_iter()
                    .filter(|(name, _)| name.variant().is_in(view)),
            );
        }
        Ok(found)
    }

    pub(super) async fn describe(
        &self,
        channel: &Arc<Channel>,
        filename: &Filename,
        file: &Fetched,
    ) -> Result<FetchedInfo> {
        let mut treatment = Treatment::Offered;
        let supply = self.db.supply(channel, &filename.project).await?;
        if let Some(mut candidate) = file.candidate(&supply) {
            let is_quarantined = self
                .db
                .read()
                .await?
                .upstream_pages()
                .is_quarantined(&file.source, &file.project)
                .await?;
            candidate.mark_quarantined(is_quarantined);
            treatment = self.db.policy_of(channel).treat_alone(&candidate);
        }
        let summary = file.binaries.summary.as_ref();
        Ok(FetchedInfo {
            gpus: summary
                .map(|summary| GpuVerdict::each(summary, &[]))
                .unwrap_or_default(),
            mismatches: file.binaries.mismatches(filename, &filename.variant()),
            filename: filename.as_str().to_owned(),
            project: file.project.clone(),
            version: filename.version.to_string(),
            sha256: file.sha256,
            size: file.size,
            fetched_at: file.first_at.unwrap_or_default(),
            kept: file.is_kept(),
            blocked: treatment.rule().map(|ban| ban.why.clone()),
        })
    }

    pub async fn list(
        &self,
        channel: &Arc<Channel>,
        view: &Variant,
        select: &[Selector],
        admits: impl Fn(&Filename, Option<&str>) -> bool,
    ) -> Result<Vec<FetchedInfo>> {
        let mut files = Vec::new();
        for (filename, file) in self.selected(channel, view, select).await? {
            if admits(&filename, file.link.requires_python.as_deref()) {
                files.push(self.describe(channel, &filename, &file).await?);
            }
        }
        Ok(files)
    }
}
