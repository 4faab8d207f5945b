//! Lists of channels, files and drops.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use boxed::boxed;
use strum::IntoEnumIterator;

use model::access::actor::Actor;
use model::access::{Caller, Role};
use model::api::{ChannelInfo, DropInfo, DropState, FileInfo, FileQuery};
use model::channel::Channel;
use model::channel::view::Scope;
use model::refusal::{Refusal, Result};
use model::release::binaries::Inspected;
use model::release::entry::Entry;
use model::release::selector::Selector;

use super::Reports;
use crate::index::BYTES_PER_FILE;
use crate::index::Reading;
use crate::inspector::Torches;
use model::api::FetchedInfo;
use wheel::packaging::filename::Filename;

const MAX_OPEN_DROPS: i64 = 10_000;
const RECENT_DROPS: usize = 50;
const MOST_AWAITED: usize = 100;

impl Reports {
    #[boxed]
    pub async fn channels(&self, caller: &Caller) -> Result<Vec<ChannelInfo>> {
        if self.db.is_shared() {
            self.db.catch_up().await?;
        }
        let usage = self
            .db
            .read()
            .await?
            .summaries()
            .usage(&self.readable_ids(caller))
            .await?;
        let info = |channel: &Arc<Channel>| {
            ChannelInfo::new(
                channel,
                usage.get(&channel.id).copied().unwrap_or_default(),
                caller,
            )
        };
        Ok(self
            .db
            .in_memory
            .channels()
            .readable_by(caller)
            .map(info)
            .collect())
    }

    /// The channel's own listed entries of the projects that `is_wanted` takes. Who added them is for insiders.
    pub(super) async fn own_entries(
        &self,
        reading: &Reading,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<Entry>> {
        let ids = [reading.channel.id];
        let mut projects = self
            .db
            .read()
            .await?
            .listings()
            .count_by_project(&ids, reading.listed())
            .await?;
        projects.retain(|(project, _)| is_wanted(project));
        self.budget
            .hold_for_read(
                projects
                    .iter()
                    .map(|(_, files)| files * BYTES_PER_FILE)
                    .sum(),
            )
            .await?;
        let mut conn = self.db.snapshot().await?;
        let mut entries = Vec::new();
        for (project, _) in &projects {
            entries.extend(
                conn.listings()
                    .project_entries(&ids, project, reading.listed())
                    .await?,
            );
        }
        if !reading.is_by_insider() {
            for entry in &mut entries {
                entry.added_by = Actor::Someone;
            }
        }
        Ok(entries)
    }

    /// Waits a little for the newest wheels to be read, for an answer that shows mismatches but can do without them.
    pub(super) async fn read_newest_now(
        &self,
        entries: &mut [Entry],
        torches: &Torches,
    ) -> Result<()> {
        let is_awaited = |entry: &&Entry| {
            entry.is_listed() && entry.is_pending() && entry.filename.is_platform_wheel()
        };
        let pending: BTreeSet<i64> = entries
            .iter()
            .filter(is_awaited)
            .map(|entry| entry.file_id)
            .collect();
        let newest: HashSet<i64> = pending.into_iter().rev().take(MOST_AWAITED).collect();
        self.inspector
            .read_now(entries, torches, |entry| newest.contains(&entry.file_id))
            .await
    }

    /// Fills in why the channel's pages do not offer each entry, where that is not for a yank that someone gave it.
    pub(super) fn note_withheld(&self, reading: &Reading, entries: &mut [Entry]) {
        let whole = Scope {
            when: reading.scope.when.clone(),
            ..Scope::whole(reading.channel.name.clone())
        };
        self.db
            .policy(&reading.channel, whole, reading.past.as_deref())
            .note_withheld(entries);
    }

    /// The refusal for a selector that names nothing in `place`. `entries` are those of the projects that it names.
    #[boxed]
    pub async fn nothing_matches(
        &self,
        reading: &Reading,
        selector: &Selector,
        place: &str,
        entries: &[Entry],
    ) -> Refusal {
        self.nothing_matches_in(&[reading.channel.id], selector, place, entries)
            .await
    }

    pub(super) async fn nothing_matches_in(
        &self,
        ids: &[i64],
        selector: &Selector,
        place: &str,
        entries: &[Entry],
    ) -> Refusal {
        match async { self.db.read().await?.summaries().listed_projects(ids).await }.await {
            Ok(projects) => selector.nothing_matches(
                place,
                entries,
                &projects
                    .into_iter()
                    .map(|(name, _)| name)
                    .collect::<Vec<_>>(),
            ),
            Err(refusal) => refusal,
        }
    }

    /// A channel's own listed files, in every placement that the view takes in.
    #[boxed]
    pub async fn files(&self, query: &FileQuery, caller: &Caller) -> Result<Vec<FileInfo>> {
        let reading = self.index.open(query.channel.clone(), caller).await?;
        let channel = &reading.channel;
        let machine = query.machine()?;
        let is_wanted = |project: &str| {
            query
                .project
                .as_ref()
                .is_none_or(|selector| selector.projects.matches(project))
        };
        let mut entries = self.own_entries(&reading, is_wanted).await?;
        if let Some(selector) = &query.project {
            if !entries.iter().any(|entry| selector.matches(entry)) {
                return Err(self
                    .nothing_matches(&reading, selector, &reading.scope.home(), &entries)
                    .await);
            }
            entries.retain(|entry| selector.matches(entry));
        }
        self.read_newest_now(&mut entries, &reading.torches())
            .await?;
        reading.policy(&self.db).retain_in_view(&mut entries);
        entries.retain(|entry| {
            machine
                .objection(&entry.filename, entry.requires_python.as_deref())
                .is_none()
        });
        self.note_withheld(&reading, &mut entries);
        entries.sort_by_cached_key(|entry| {
            (
                entry.filename.project.clone(),
                entry.release(),
                entry.matrix_variant(),
                entry.label(),
            )
        });
        let path = |entry: &Entry| format!("{}/{}", reading.scope.home(), entry.path());
        Ok(entries
            .iter()
            .map(|entry| FileInfo {
                path: path(entry),
                ..FileInfo::new(entry, &channel.name)
            })
            .collect())
    }

    /// The files of drop folders whose channel `caller` may publish to.
    #[boxed]
    pub async fn drops(&self, caller: &Caller) -> Result<Vec<DropInfo>> {
        caller.need_role(Role::Publish)?;
        let is_visible =
            |file: &DropInfo| caller.has(Role::Publish, file.channel.as_deref().unwrap_or("*"));
        let mut conn = self.db.read().await?;
        let mut files = Vec::new();
        for state in DropState::iter() {
            let most = if state == DropState::Published {
                RECENT_DROPS
            } else {
                usize::MAX
            };
            files.extend(
                conn.folders()
                    .drops(state, MAX_OPEN_DROPS)
                    .await?
                    .into_iter()
                    .filter(is_visible)
                    .take(most),
            );
        }
        Ok(files)
    }

    /// The files that a channel has fetched from upstreams. The list is not for those who read a channel only because it is public.
    #[boxed]
    pub async fn fetched(&self, query: &FileQuery, caller: &Caller) -> Result<Vec<FetchedInfo>> {
        let machine = query.machine()?;
        let reading = self.index.open(query.channel.clone(), caller).await?;
        caller.need(Role::Read, reading.channel.name.as_str())?;
        let admits =
            |name: &Filename, requires: Option<&str>| machine.objection(name, requires).is_none();
        let mut files = self
            .upstreams
            .list(
                &reading.channel,
                &reading.scope.view,
                query.project.as_slice(),
                admits,
            )
            .await?;
        files.retain(|file| reading.moment().is_none_or(|at| file.fetched_at <= at));
        Ok(files)
    }
}
