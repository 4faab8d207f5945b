//! Where a channel gets one project from besides its hosted files: its own upstreams, and those of included channels.

use std::collections::HashSet;

use wheel::packaging::name::ProjectName;

use super::claim::{Bar, Claim};
use super::{Upstream, routed_for};
use crate::channel::all::Channels;
use crate::channel::reach::{Chain, PastUpstream, Reach};
use crate::glob::any_matches;
use crate::time::Moment;

#[derive(Clone)]
pub struct Supply {
    pub project: ProjectName,
    /// The upstreams, in the order in which they are asked.
    pub routes: Vec<Route>,
    /// The channels whose fetched files count: those to which the name is not barred.
    pub channel_ids: Vec<i64>,
    /// Why the name is barred to the first channel that it is barred to.
    pub bar: Option<Bar>,
    /// Whether a channel on the way lists upstreams' files beside hosted ones.
    pub is_merged: bool,
    /// Whether upstreams may be asked. At a past moment of a name that has since become ours, only what is stored is used.
    pub may_ask: bool,
    /// The past moment that is read. None for today.
    pub at: Option<Moment>,
    /// The upstreams that were asked at that moment, in order. None for today, and where history does not say.
    pub asked_then: Option<Vec<PastUpstream>>,
}

/// An upstream, and the way to it.
#[derive(Clone)]
pub struct Route {
    pub upstream: Upstream,
    pub chain: Chain,
}

impl Route {
    /// Whether what is fetched this way is kept.
    pub fn keeps(&self) -> bool {
        self.chain
            .iter()
            .any(|channel| channel.settings.keep_upstream)
    }
}

impl Supply {
    pub fn new(reach: &Reach, channels: &Channels, claim: &Claim, at: Option<Moment>) -> Self {
        let project = &claim.project;
        let mut all_routes = Vec::new();
        let mut channel_ids = Vec::new();
        let mut bar = None;
        let mut is_merged = false;
        for chain in reach.chains(channels) {
            let origin = chain.origin();
            is_merged |= any_matches(&origin.settings.merge, project.as_str());
            match claim.bar(&chain, channels) {
                Some(found) => bar = bar.or(Some(found)),
                None => channel_ids.push(origin.id),
            }
            let upstreams = origin.settings.upstreams.iter();
            all_routes.extend(upstreams.map(|upstream| Route {
                upstream: upstream.clone(),
                chain: chain.clone(),
            }));
        }
        // An upstream that claims the name keeps the others from being asked, whichever channel has it.
        let mut routes = routed_for(all_routes, |route| route.upstream.globs(), project);
        let mut seen = HashSet::new();
        routes.retain(|route| {
            channel_ids.contains(&route.chain.origin().id) && seen.insert(route.upstream.source())
        });

        let recorded: Option<Vec<_>> = reach
            .0
            .iter()
            .map(|member| member.then.as_ref()?.upstreams.clone())
            .collect();
        let asked_then =
            recorded.map(|lists| routed_for(lists.concat(), |upstream| &upstream.globs, project));
        Self {
            project: project.clone(),
            routes,
            channel_ids,
            bar,
            is_merged,
            may_ask: true,
            at,
            asked_then,
        }
    }

    pub fn route_of(&self, source: &str) -> Option<&Route> {
        self.routes
            .iter()
            .find(|route| route.upstream.source() == source)
    }
}
