//! Whether a name is ours, so that no upstream is asked for it. That is what keeps a public package from taking the place
//! of a private one.

use std::collections::HashSet;

use wheel::packaging::name::ProjectName;

use crate::channel::all::Channels;
use crate::channel::reach::Chain;
use crate::glob::any_matches;

/// What the server knows of a project's name.
#[derive(Clone)]
pub struct Claim {
    pub project: ProjectName,
    /// The channels that have an entry of it, in any state.
    pub hosts: Vec<i64>,
    /// Whether a channel that has been deleted had one.
    pub is_retired: bool,
    /// The channels that have fetched it from an upstream.
    pub fetchers: Vec<i64>,
}

/// Why no upstream is asked for a name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bar {
    /// The channel with this id has reserved the name.
    Reserved(i64),
    /// The channel with this id hosts a project of that name.
    Hosted(i64),
    /// A channel that has been deleted hosted a project of that name.
    Retired,
}

impl Claim {
    /// The claim on a name that the server knows nothing of.
    pub fn none(project: &ProjectName) -> Self {
        Self {
            project: project.clone(),
            hosts: Vec::new(),
            is_retired: false,
            fetchers: Vec::new(),
        }
    }

    /// Returns the reason not to ask the upstreams at the end of `chain` for the name, or None if they may be asked.
    pub fn bar(&self, chain: &Chain, channels: &Channels) -> Option<Bar> {
        let name = self.project.as_str();
        // The channels whose claims do not count. A channel that merges the name lifts its own claim and those of the
        // channels that it includes, and they stay lifted for each channel that includes it.
        let mut lifted = HashSet::new();
        for channel in chain.iter().rev() {
            let mut reach = channels.with_included(channel);
            if any_matches(&channel.settings.merge, name) {
                lifted.extend(reach.iter().map(|other| other.id));
                continue;
            }
            reach.retain(|other| !lifted.contains(&other.id));
            if let Some(other) = reach
                .iter()
                .find(|other| any_matches(&other.settings.reserve, name))
            {
                return Some(Bar::Reserved(other.id));
            }
            if let Some(other) = reach.iter().find(|other| self.hosts.contains(&other.id)) {
                return Some(Bar::Hosted(other.id));
            }
        }
        // An upload elsewhere takes no name from a channel that has fetched it, since that would break its lock files.
        let has_fetched = chain
            .iter()
            .any(|channel| self.fetchers.contains(&channel.id));
        if !lifted.is_empty() || has_fetched {
            return None;
        }
        // Any other channel that hosts the name claims it for the whole server, unless it is set not to.
        let claims = |id: &&i64| {
            channels
                .by_id(**id)
                .is_none_or(|host| !host.settings.no_claim)
        };
        match self.hosts.iter().find(claims) {
            Some(host) => Some(Bar::Hosted(*host)),
            None => self.is_retired.then_some(Bar::Retired),
        }
    }
}
