//! Letting a new name into a channel.
//!
//! A hosted name is no longer asked of any upstream, in any channel. So a credential that may not publish to another
//! channel must not bring in a name which that channel gets from an upstream.

use std::collections::HashSet;
use std::sync::Arc;

use model::access::actor::System;
use model::access::{Caller, Role};
use model::channel::Channel;
use model::channel::gate::Gate;
use model::refusal::{Cause, Refusal, Result};
use model::upstream::Upstream;
use model::upstream::claim::Claim;
use model::upstream::supply::Supply;
use wheel::packaging::filename::Filename;
use wheel::packaging::name::ProjectName;
use wheel::packaging::variant::Variant;

use super::Catalog;
use crate::remote::Remote;

/// The most indexes that are asked of one upstream with `{accelerator}`.
const MOST_INDEXES: usize = 16;

impl Catalog {
    /// Whether `admit_name` has anything to check for a channel.
    pub(super) fn checks_names_for(&self, target: &Channel) -> bool {
        let has_upstreams =
            |other: &Arc<Channel>| other.id != target.id && !other.settings.upstreams.is_empty();
        !target.settings.gates.is_empty()
            || (!target.settings.no_claim && self.db.in_memory.channels().iter().any(has_upstreams))
    }

    /// Refuses a new name that would slip past a gate, or that another channel gets from an upstream.
    /// Call it before a change has begun, since it may wait for an upstream.
    pub(super) async fn admit_name(
        &self,
        file: &Filename,
        target: &Channel,
        caller: &Caller,
    ) -> Result<()> {
        if !self.checks_names_for(target) {
            return Ok(());
        }
        let claim = self.db.read().await?.entries().claim(&file.project).await?;
        if claim.hosts.contains(&target.id) {
            return Ok(());
        }
        if !target.settings.is_gated(&file.project) {
            for gate in target
                .settings
                .gates
                .iter()
                .filter(|gate| gate.nearly_names(&file.project))
            {
                self.need_gated_project(gate, &file.project, target, caller)
                    .await?;
            }
        }
        if !target.settings.no_claim {
            self.need_free_name(&claim, &file.variant().view(), target, caller)
                .await?;
        }
        Ok(())
    }

    /// Checks each name of a channel whose names are about to bar upstreams everywhere.
    pub(super) async fn admit_claims(&self, channel: &Channel, caller: &Caller) -> Result<()> {
        let names = self
            .db
            .read()
            .await?
            .entries()
            .project_names(&[channel.id])
            .await?;
        for name in names {
            let claim = self
                .db
                .read()
                .await?
                .entries()
                .claim(&name.parse()?)
                .await?;
            self.need_free_name(&claim, &Variant::default(), channel, caller)
                .await?;
        }
        Ok(())
    }

    /// Refuses a gate that names no hosted project, and nearly names `near`. That project would pass it unchecked.
    pub(super) async fn need_gated_project(
        &self,
        gate: &Gate,
        near: &ProjectName,
        channel: &Channel,
        caller: &Caller,
    ) -> Result<()> {
        if self
            .readable_projects(channel, caller)
            .await?
            .iter()
            .any(|project| gate.covers(project))
        {
            return Ok(());
        }
        Err(Refusal::invalid(format!(
            "The gate of {} names {named}, which is not published. If it means {}, correct it. Otherwise publish {named} \
             to another channel first.",
            channel.name,
            Variant::family_of(near),
            named = gate.projects,
        )))
    }

    /// The projects of `channel`, and of the channels that `caller` may read.
    pub(super) async fn readable_projects(
        &self,
        channel: &Channel,
        caller: &Caller,
    ) -> Result<Vec<ProjectName>> {
        let channels = self.db.in_memory.channels();
        let ids: Vec<i64> = channels
            .readable_by(caller)
            .map(|other| other.id)
            .chain([channel.id])
            .collect();
        let projects = self
            .db
            .read()
            .await?
            .summaries()
            .listed_projects(&ids)
            .await?;
        Ok(projects
            .into_iter()
            .filter_map(|(project, _)| project.parse().ok())
            .collect())
    }

    async fn need_free_name(
        &self,
        claim: &Claim,
        view: &Variant,
        target: &Channel,
        caller: &Caller,
    ) -> Result<()> {
        let channels = self.db.in_memory.channels();
        let project = &claim.project;
        // Whoever writes to one channel's drop folder may have no right to any other.
        let is_folder = *caller.actor() == System::DropFolder.into();
        let mut checked = HashSet::new();
        for other in channels.iter() {
            if !is_folder && caller.has_for(Role::Publish, other.name.as_str(), project.as_str()) {
                continue;
            }
            let reach = channels.reach_of(other);
            let supply = Supply::new(&reach, &channels, claim, None);
            if reach.ids().contains(&target.id) || supply.is_merged {
                continue;
            }
            let shown = caller.is_insider_of(other).then_some(other.name.as_str());
            let which = shown.unwrap_or("Another channel");
            let cure = format!(
                "If the name is yours, have an admin run 'wheelyard channel set {} --reserve {project}'. \
                 For a copy that stays in {here}, 'wheelyard channel set {here} --no-claim'.",
                shown.unwrap_or("THAT-CHANNEL"),
                here = target.name,
            );
            for route in supply
                .routes
                .iter()
                .filter(|route| checked.insert(route.upstream.source()))
            {
                match self.has_project(&route.upstream, project, view).await? {
                    Some(false) => {}
                    Some(true) => {
                        return Err(Refusal::forbidden(format!(
                            "{which} gets {project} from an upstream, and would lose it if {} hosted that name. {cure}",
                            target.name
                        )));
                    }
                    None => {
                        let why = format!(
                            "{which} has an upstream that does not answer, so it is not known whether it gets {project} there. \
                             Try again later. {cure}"
                        );
                        return Err(Refusal::new(Cause::Unavailable, why));
                    }
                }
            }
        }
        Ok(())
    }

    /// Whether an upstream has a project, or `None` if that cannot be told.
    /// This goes by the pages that were seen and the upstream's list, so the name is sent nowhere.
    async fn has_project(
        &self,
        upstream: &Upstream,
        project: &ProjectName,
        view: &Variant,
    ) -> Result<Option<bool>> {
        let is_named = upstream
            .globs()
            .iter()
            .any(|glob| glob.literal().as_deref() == Some(project.as_str()));
        if is_named
            || self
                .db
                .read()
                .await?
                .upstream_pages()
                .has_served(&upstream.source(), project.as_str())
                .await?
        {
            return Ok(Some(true));
        }
        let mut is_known = true;
        for remote in self.indexes_of(upstream, view).await? {
            match self.project_lists.has(&remote, project).await {
                Ok(true) => return Ok(Some(true)),
                Ok(false) => {}
                Err(fault) => {
                    tracing::warn!(
                        upstream = remote.shown(),
                        why = fault.why,
                        "an upstream's list of projects cannot be read"
                    );
                    is_known = upstream.is_of_limited_admin();
                }
            }
        }
        Ok(is_known.then_some(false))
    }

    /// An upstream's one index. Where it has one for each accelerator: that for `view`, and those that have been used.
    async fn indexes_of(&self, upstream: &Upstream, view: &Variant) -> Result<Vec<Remote>> {
        let mut indexes = vec![Remote::new(upstream, &upstream.url_near(view))];
        if upstream.is_by_accelerator() {
            let pages = self
                .db
                .read()
                .await?
                .upstream_pages()
                .served_by(&upstream.source())
                .await?;
            for remote in pages
                .iter()
                .filter_map(|name| Remote::of_page(upstream, name))
            {
                if indexes.len() < MOST_INDEXES
                    && indexes.iter().all(|known| known.index != remote.index)
                {
                    indexes.push(remote);
                }
            }
        }
        Ok(indexes)
    }
}
