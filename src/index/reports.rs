//! What the commands and the web pages show.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Index;
use crate::catalog::candidates;
use crate::db::JournalFilter;
use crate::model::access::{Caller, Role};
use crate::model::api::{ChannelInfo, DropInfo, DropState, Event, FileInfo, FileQuery, LogQuery, MatrixRequest};
use crate::model::channel::Channel;
use crate::model::entry::Entry;
use crate::model::expect::{check_total, held_to};
use crate::model::glob::any_matches;
use crate::model::glob::check_list_length;
use crate::model::matrix::{Matrix, releases};
use crate::model::refusal::{Refusal, Result};
use crate::model::selector::Selector;
use crate::packaging::name::{ProjectName, normalize};
use crate::packaging::variant::Variant;

const DEFAULT_EVENTS: u32 = 50;
const MAX_EVENTS: u32 = 10_000;
const MAX_OPEN_DROPS: i64 = 10_000;
const RECENT_DROPS: usize = 50;

impl Index {
    pub async fn channels(&self, caller: &Caller) -> Result<Vec<ChannelInfo>> {
        let mut conn = self.db.read().await?;
        let (channels, usage) = (conn.channels().await?, conn.usage().await?);
        let info =
            |channel: &Arc<Channel>| ChannelInfo::new(channel, usage.get(&channel.id).copied().unwrap_or_default());
        Ok(channels.readable_by(caller).map(info).collect())
    }

    /// A channel's own listed files, in every placement that the view takes in.
    pub async fn files(&self, query: &FileQuery, caller: &Caller) -> Result<Vec<FileInfo>> {
        let channel = self.db.channel(query.channel.channel.as_str(), caller, Role::Read).await?;
        let (machine, ids, mut conn) = (query.machine()?, [channel.id], self.db.read().await?);
        let mut entries = match &query.project {
            None => conn.listed_entries(&ids).await?,
            Some(selector) => {
                let listed = candidates(&mut conn, &ids, selector).await?.into_iter().filter(Entry::is_listed);
                let (found, others): (Vec<Entry>, Vec<Entry>) = listed.partition(|entry| selector.matches(entry));
                if found.is_empty() {
                    return Err(selector.nothing_matches(
                        channel.name.as_str(),
                        &others,
                        &conn.project_names(&ids).await?,
                    ));
                }
                found
            }
        };
        entries.retain(|entry| {
            entry.variant.is_in(&query.channel.view)
                && machine.objection(&entry.filename, entry.requires_python.as_deref()).is_none()
        });
        entries.sort_by_cached_key(|entry| {
            (entry.filename.project.clone(), entry.release(), entry.matrix_variant(), entry.label())
        });
        Ok(entries.iter().map(|entry| FileInfo::new(entry, &channel.name)).collect())
    }

    /// The entries, in any state, of the projects that `selector` names and of the families that it names.
    pub async fn family_entries(&self, channel: &Channel, selector: &Selector) -> Result<Vec<Entry>> {
        let mut conn = self.db.read().await?;
        let mut entries = Vec::new();
        for project in conn.project_names(&[channel.id]).await? {
            let family = project.parse::<ProjectName>().ok().as_ref().and_then(Variant::from_project);
            if selector.projects.matches(&project)
                || family.is_some_and(|(family, _)| selector.projects.matches(&family))
            {
                entries.extend(conn.project_entries(&[channel.id], &project).await?);
            }
        }
        Ok(entries)
    }

    /// One for each family that the selector names: its newest release, unless a version is given.
    pub async fn matrices(&self, request: &MatrixRequest, caller: &Caller) -> Result<Vec<Matrix>> {
        let MatrixRequest { channel: scope, project: selector, expect } = request;
        let channel = self.db.channel(scope.channel.as_str(), caller, Role::Read).await?;
        check_total(expect)?;
        let mut entries = self.family_entries(&channel, selector).await?;
        entries.retain(|entry| entry.is_listed() && entry.variant.is_in(&scope.view));
        let mut families: BTreeMap<String, Vec<Entry>> = BTreeMap::new();
        entries.iter().for_each(|entry| families.entry(entry.family()).or_default().push(entry.clone()));
        let chosen = families.iter().filter_map(|(family, entries)| {
            let releases = releases(entries);
            let at = releases.iter().rposition(|files| files.iter().any(|entry| selector.matches_version(entry)))?;
            let files: Vec<&Entry> =
                releases[at].iter().copied().filter(|entry| selector.matches_version(entry)).collect();
            let is_one_label = selector.version.as_ref().is_some_and(|version| version.is_local());
            let previous = releases[..at].last().filter(|_| !is_one_label);
            Some((family, files, previous.cloned().unwrap_or_default()))
        });
        let chosen: Vec<_> = chosen.collect();
        check_list_length("matching projects", chosen.len())?;
        let held = held_to(expect, &chosen.iter().map(|(_, files, _)| &files[..]).collect::<Vec<_>>());
        let matrices = chosen
            .iter()
            .zip(held)
            .map(|((family, files, previous), expect)| Matrix::new(family, files, previous, expect));
        let matrices: Vec<Matrix> = matrices.collect();
        if matrices.is_empty() {
            let projects = self.db.read().await?.project_names(&[channel.id]).await?;
            return Err(selector.nothing_matches(&scope.to_string(), &entries, &projects));
        }
        Ok(matrices)
    }

    /// Newest first. Events of credentials are for an admin of everything.
    pub async fn journal(&self, query: &LogQuery, caller: &Caller) -> Result<Vec<Event>> {
        let limit = query.limit.unwrap_or(DEFAULT_EVENTS);
        if limit > MAX_EVENTS {
            return Err(Refusal::invalid(format!(
                "The log gives up to {MAX_EVENTS} events at once. Page with --before."
            )));
        }
        let grant = caller.0.as_ref().map(|identity| &identity.grant);
        let is_unlimited = |globs| Vec::is_empty(globs) || any_matches(globs, "*");
        let sees_all = grant.is_some_and(|grant| {
            grant.role == Role::Admin && is_unlimited(&grant.channels) && is_unlimited(&grant.projects)
        });
        let channels = self.db.mirror.channels();
        let names = match &query.channel {
            Some(name) => self.db.channel(name, caller, Role::Read).await.map(|_| Some(vec![name.as_str()]))?,
            None if sees_all => None,
            None => Some(channels.readable_by(caller).map(|channel| channel.name.as_str()).collect()),
        };
        let project = query.project.as_deref().map(normalize);
        let only_files = grant.is_none_or(|grant| grant.role < Role::Admin);
        let before = query.before.unwrap_or(i64::MAX);
        let filter = JournalFilter { channels: names, project: project.as_deref(), only_files, before, limit };
        let mut events = self.db.read().await?.journal(filter).await?;
        // A channel's id is the serial of its first event: what came before belongs to another of the same name.
        let is_of_present_channel = |event: &Event| {
            event
                .channel
                .as_deref()
                .and_then(|name| channels.get(name))
                .is_some_and(|channel| event.serial >= channel.id)
        };
        events.retain(|event| sees_all || is_of_present_channel(event));
        for event in events.iter_mut().filter(|_| !sees_all) {
            event.source.take_if(|name| channels.get(name).is_none_or(|source| !caller.can_read(source)));
        }
        Ok(events)
    }

    /// For those who may publish to a file's channel.
    pub async fn drops(&self, caller: &Caller) -> Result<Vec<DropInfo>> {
        let identity = caller.need_role(Role::Publish)?;
        let is_visible = |file: &DropInfo| identity.grant.reaches(file.channel.as_deref().unwrap_or("*"));
        let (mut conn, mut files) = (self.db.read().await?, Vec::new());
        for state in DropState::ALL {
            let most = if state == DropState::Published { RECENT_DROPS } else { usize::MAX };
            files.extend(conn.drops(state, MAX_OPEN_DROPS).await?.into_iter().filter(is_visible).take(most));
        }
        Ok(files)
    }
}
