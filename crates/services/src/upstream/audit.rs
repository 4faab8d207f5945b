//! The advisories that touch other people's files in a channel: those that it has fetched, and those that were imported.

use std::collections::BTreeMap;
use std::sync::Arc;

use boxed::boxed;
use model::access::actor::System;
use model::access::{Caller, Role};
use model::api::{AuditFinding, AuditQuery, Fetcher};
use model::channel::Channel;
use model::refusal::{Refusal, Result};
use store::budget::{blocking, run_in_background};
use store::db::{Origins, Which};
use wheel::packaging::filename::Filename;

use super::Upstreams;
use super::reports::BYTES_PER_FILE;

const BYTES_PER_FETCHER: u64 = 200;
const MOST_FETCHERS: usize = 1000;

impl Upstreams {
    /// The advisories that touch files of one channel, or of all. The answer names people, so it is for those who maintain a channel.
    #[boxed]
    pub async fn audit(&self, query: &AuditQuery, caller: &Caller) -> Result<Vec<AuditFinding>> {
        let all = self.db.in_memory.channels();
        let channels: Vec<Arc<Channel>> = match &query.channel {
            Some(name) => vec![all.open(name.as_str(), caller, Role::Maintain)?],
            None => {
                caller.need_role(Role::Maintain)?;
                all.iter()
                    .filter(|channel| caller.has(Role::Maintain, channel.name.as_str()))
                    .cloned()
                    .collect()
            }
        };
        if !self.feed.is_in_force() {
            return Err(Refusal::invalid(
                "The server has no advisories. Start it with --advisories, or see its log for why they cannot be read.",
            ));
        }
        let mut findings = Vec::new();
        let mut held = 0;
        for channel in channels {
            for project in self.projects_with_advisories(&channel).await? {
                for (filename, fetched_by) in self.third_party_files(&channel, &project).await? {
                    let size = BYTES_PER_FILE / 4 + BYTES_PER_FETCHER * fetched_by.len() as u64;
                    let found = self.findings(&channel, filename, fetched_by).await?;
                    held += size * found.len() as u64;
                    self.budget.hold_for_read(held).await?;
                    findings.extend(found);
                }
            }
        }
        findings.sort_by_key(|finding| !finding.malware);
        Ok(findings)
    }

    /// Each time that the feed has been read, writes the new findings into the journal, where hooks hear of them.
    pub async fn follow_advisories(self: Arc<Self>) {
        loop {
            self.feed.was_read.notified().await;
            let this = self.clone();
            let report = async {
                let permit = self.budget.reports.enter(&System::Server.into()).await?;
                run_in_background(permit, async move { this.report_advisories().await }).await
            };
            if let Err(error) = report.await {
                tracing::warn!(%error, "the advisories could not be compared with the files, which will be tried again");
            }
        }
    }

    async fn report_advisories(&self) -> Result<()> {
        for channel in self.db.in_memory.channels().iter() {
            for project in self.projects_with_advisories(channel).await? {
                let mut news = Vec::new();
                for (filename, fetched_by) in self.third_party_files(channel, &project).await? {
                    if fetched_by.is_empty() {
                        continue;
                    }
                    let ids = self.unreported_advisories(channel, &filename).await?;
                    if !ids.is_empty() {
                        news.push((filename, ids));
                    }
                }
                if !news.is_empty() {
                    self.catalog.report_advisories(channel, news).await?;
                }
            }
        }
        Ok(())
    }

    /// The ids of the advisories that touch a file, and that the journal has yet to tell of.
    async fn unreported_advisories(
        &self,
        channel: &Channel,
        filename: &Filename,
    ) -> Result<Vec<String>> {
        let findings = self.findings(channel, filename.clone(), Vec::new()).await?;
        let mut ids: Vec<String> = findings
            .into_iter()
            .map(|finding| finding.advisory)
            .collect();
        if !ids.is_empty() {
            let known = self
                .db
                .read()
                .await?
                .served()
                .reported_advisories(channel.id, filename.as_str())
                .await?;
            ids.retain(|id| !known.contains(id));
        }
        Ok(ids)
    }

    async fn projects_with_advisories(&self, channel: &Channel) -> Result<Vec<String>> {
        let mut conn = self.db.read().await?;
        let mut projects = conn.fetched().projects(&[channel.id]).await?;
        projects.extend(
            conn.summaries()
                .listed_projects(&[channel.id])
                .await?
                .into_iter()
                .map(|(project, _)| project),
        );
        let advisories = self.db.in_memory.advisories();
        projects.retain(|project| !advisories.of(project).is_empty());
        projects.sort();
        projects.dedup();
        Ok(projects)
    }

    /// A channel's files of a project that are not the company's own, each with who got it, earliest first.
    async fn third_party_files(
        &self,
        channel: &Arc<Channel>,
        project: &str,
    ) -> Result<Vec<(Filename, Vec<Fetcher>)>> {
        let mut files = Vec::new();
        let supply = self.db.supply(channel, &project.parse()?).await?;
        for (filename, file) in self.served(&[channel.id], project, 0).await? {
            if file
                .candidate(&supply)
                .is_some_and(|candidate| candidate.is_third_party)
            {
                files.push((
                    filename,
                    self.db
                        .read()
                        .await?
                        .fetched()
                        .fetchers(channel.id, &file)
                        .await?,
                ));
            }
        }

        let hosted = self
            .db
            .read()
            .await?
            .summaries()
            .listed_files(&[channel.id], project)
            .await?;
        self.budget.hold_for_read(hosted * BYTES_PER_FILE).await?;
        let mut entries = self
            .db
            .read()
            .await?
            .listings()
            .project_entries(&[channel.id], project, Which::Listed)
            .await?;
        entries.retain(|entry| entry.is_third_party || channel.settings.no_claim);
        if entries.is_empty() {
            return Ok(files);
        }
        let by_name = self.downloaders(channel, project).await?;
        for entry in entries {
            let fetched_by = by_name
                .get(entry.filename.as_str())
                .cloned()
                .unwrap_or_default();
            files.push((entry.filename, fetched_by));
        }
        Ok(files)
    }

    /// Who got each of a channel's hosted files of a project, by filename and earliest first.
    async fn downloaders(
        &self,
        channel: &Channel,
        project: &str,
    ) -> Result<BTreeMap<String, Vec<Fetcher>>> {
        let mut downloads = self
            .db
            .read()
            .await?
            .served()
            .of_project(project, Origins::All)
            .await?;
        downloads.retain(|served| served.home_id == Some(channel.id));
        downloads.sort_by_key(|served| served.first_at);
        let mut by_name: BTreeMap<String, Vec<Fetcher>> = BTreeMap::new();
        for served in downloads {
            let fetchers = by_name.entry(served.filename).or_default();
            if fetchers.len() < MOST_FETCHERS
                && fetchers.iter().all(|known| known.actor != served.actor)
            {
                fetchers.push(Fetcher {
                    actor: served.actor,
                    first_at: served.first_at,
                });
            }
        }
        Ok(by_name)
    }

    async fn findings(
        &self,
        channel: &Channel,
        filename: Filename,
        fetched_by: Vec<Fetcher>,
    ) -> Result<Vec<AuditFinding>> {
        let advisories = self.db.in_memory.advisories();
        let channel = channel.name.clone();
        blocking(move || {
            let all = advisories.of(filename.project.as_str());
            let mut touching: Vec<_> = all
                .iter()
                .filter(|advisory| advisory.touches(&filename.version))
                .collect();
            touching.dedup_by_key(|advisory| &advisory.id);
            let findings = touching.into_iter().map(|advisory| AuditFinding {
                advisory: advisory.id.to_string(),
                summary: advisory.summary.to_string(),
                malware: advisory.is_malware(),
                channel: channel.clone(),
                filename: filename.as_str().to_owned(),
                fetched_by: fetched_by.clone(),
            });
            Ok(findings.collect())
        })
        .await
    }
}
