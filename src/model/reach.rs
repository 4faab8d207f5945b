//! A channel with all that it includes, today or at a past moment.

use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::channel::{Channel, ChannelSettings};
use super::channels::Channels;
use super::gate::{Gate, Gates};
use super::glob::Glob;
use crate::native::Gpu;

/// The channel comes first, and the others follow in the order in which they win a filename.
#[derive(Clone, Debug, Default)]
pub struct Reach(pub Vec<Member>);

#[derive(Clone, Debug)]
pub struct Member {
    pub id: i64,
    /// The place in the reach of the channel that includes it. None for the first.
    pub parent: Option<usize>,
    /// None for today.
    pub then: Option<PastSettings>,
}

/// The settings that history records, since they say which files a moment has. Rules that only take files away are not
/// among them: those of today hold at every moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PastSettings {
    pub gates: Vec<Gate>,
    pub gate_gpus: Vec<Gpu>,
    /// None where they were not recorded.
    pub upstreams: Option<Vec<PastUpstream>>,
}

/// An upstream, without its address and its secrets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PastUpstream {
    pub source: String,
    pub globs: Vec<Glob>,
    pub is_by_accelerator: bool,
}

impl PastSettings {
    pub fn of(settings: &ChannelSettings) -> Self {
        let upstreams = settings.upstreams.iter().map(|upstream| PastUpstream {
            source: upstream.source(),
            globs: upstream.globs().to_vec(),
            is_by_accelerator: upstream.is_by_accelerator(),
        });
        Self {
            gates: settings.gates.clone(),
            gate_gpus: settings.gate_gpus.clone(),
            upstreams: Some(upstreams.collect()),
        }
    }
}

/// The channels through which a file comes: the one that is read, and on to the one that has the file. Never empty.
#[derive(Clone)]
pub struct Chain(Vec<Arc<Channel>>);

impl Chain {
    /// The channel that hosts the file, or whose upstream has it.
    pub fn origin(&self) -> &Arc<Channel> {
        &self.0[self.0.len() - 1]
    }
}

impl Deref for Chain {
    type Target = [Arc<Channel>];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Channels {
    /// A channel with all that it includes today.
    pub fn reach_of(&self, channel: &Arc<Channel>) -> Reach {
        let member = |(found, parent): (&Arc<Channel>, _)| Member { id: found.id, parent, then: None };
        Reach(self.walk_from(channel).into_iter().map(member).collect())
    }
}

impl Reach {
    pub fn ids(&self) -> Vec<i64> {
        self.0.iter().map(|member| member.id).collect()
    }

    /// The member at `place`, then the one that includes it, and so on up to the first.
    pub fn lineage(&self, place: usize) -> impl Iterator<Item = &Member> {
        std::iter::successors(self.0.get(place), |member| self.0.get(member.parent?))
    }

    /// The chain that leads to the member at `place`, without the channels that have been deleted. None if all are.
    pub fn chain_to(&self, place: usize, channels: &Channels) -> Option<Chain> {
        let mut chain: Vec<_> = self.lineage(place).filter_map(|member| channels.by_id(member.id).cloned()).collect();
        chain.reverse();
        (!chain.is_empty()).then_some(Chain(chain))
    }

    /// The chain to each member that still exists.
    pub fn chains(&self, channels: &Channels) -> Vec<Chain> {
        let existing = (0..self.0.len()).filter(|place| channels.by_id(self.0[*place].id).is_some());
        existing.filter_map(|place| self.chain_to(place, channels)).collect()
    }
}

impl Member {
    pub fn gates<'a>(&'a self, channels: &'a Channels) -> Gates<'a> {
        match (&self.then, channels.by_id(self.id)) {
            (Some(then), _) => Gates { cells: &then.gates, gpus: &then.gate_gpus },
            (None, Some(channel)) => channel.settings.all_gates(),
            (None, None) => Gates { cells: &[], gpus: &[] },
        }
    }
}
