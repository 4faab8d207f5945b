//! A channel with all that it includes, today or at a past moment.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use wheel::native::Gpu;

use super::all::Channels;
use super::gate::{Gate, Gates};
use super::{Channel, ChannelSettings};
use crate::glob::Glob;

/// The most ways to one channel that are followed. Their number can grow as a power of the depth.
const MOST_WAYS: usize = 32;

/// A channel with all that it includes. The channel comes first, and the others follow in the order in which they win a filename.
#[derive(Clone, Debug, Default)]
pub struct Reach(pub Vec<Member>);

#[derive(Clone, Debug)]
pub struct Member {
    pub id: i64,
    /// The places in the reach of the channels that include it. The first member has none.
    pub includers: Vec<usize>,
    /// Its settings at a past moment, or None for today.
    pub then: Option<PastSettings>,
}

/// The settings that history records, since they say which files a moment has. Rules that only take files away are not
/// among them: those of today hold at every moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PastSettings {
    pub gates: Vec<Gate>,
    pub gate_gpus: Vec<Gpu>,
    /// The upstreams, or None for a moment at which they were not recorded.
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
        let reached = self.with_included(channel);
        let members = reached.iter().map(|one| Member {
            id: one.id,
            includers: Vec::new(),
            then: None,
        });
        let mut reach = Reach(members.collect());
        for (place, includer) in reached.iter().enumerate() {
            for name in &includer.settings.include {
                if let Some(included) = self.get(name.as_str()) {
                    reach.note_includer(included.id, place);
                }
            }
        }
        reach
    }
}

impl Reach {
    pub fn ids(&self) -> Vec<i64> {
        self.0.iter().map(|member| member.id).collect()
    }

    /// Notes that the member at `place` includes a channel. Returns whether that channel is a member.
    pub fn note_includer(&mut self, id: i64, place: usize) -> bool {
        let Some(member) = self.0.iter_mut().find(|member| member.id == id) else {
            return false;
        };
        member.includers.push(place);
        true
    }

    /// Each way from the first member to the one at `place`, as the places on it. The shortest come first.
    pub fn ways_to(&self, place: usize) -> Vec<Vec<usize>> {
        let mut ways = Vec::new();
        let mut partial = VecDeque::from([vec![place]]);
        while let Some(way) = partial.pop_front() {
            if way[0] == 0 {
                ways.push(way);
                continue;
            }
            for includer in &self.0[way[0]].includers {
                if !way.contains(includer) && ways.len() + partial.len() < MOST_WAYS {
                    partial.push_back([&[*includer], &way[..]].concat());
                }
            }
        }
        ways
    }

    /// The channels on a way, without those that have been deleted. None if all are.
    pub fn chain_of(&self, way: &[usize], channels: &Channels) -> Option<Chain> {
        let chain: Vec<_> = way
            .iter()
            .filter_map(|place| channels.by_id(self.0[*place].id).cloned())
            .collect();
        (!chain.is_empty()).then_some(Chain(chain))
    }

    /// The shortest chain to each member that still exists.
    pub fn chains(&self, channels: &Channels) -> Vec<Chain> {
        let existing =
            (0..self.0.len()).filter(|place| channels.by_id(self.0[*place].id).is_some());
        existing
            .filter_map(|place| self.chain_of(self.ways_to(place).first()?, channels))
            .collect()
    }
}

impl Member {
    pub fn gates<'a>(&'a self, channels: &'a Channels) -> Gates<'a> {
        match (&self.then, channels.by_id(self.id)) {
            (Some(then), _) => Gates {
                cells: &then.gates,
                gpus: &then.gate_gpus,
            },
            (None, Some(channel)) => channel.settings.all_gates(),
            (None, None) => Gates {
                cells: &[],
                gpus: &[],
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_chain_of_includes_is_found_and_the_shortest_is_first() {
        let channels = Channels::sample(&[
            ("nightly", json!({"include": ["staging", "main"]})),
            ("staging", json!({"include": ["main"]})),
            ("main", json!({})),
            ("other", json!({"include": ["main"]})),
        ]);
        let reach = channels.reach_of(channels.get("nightly").unwrap());
        assert_eq!(reach.ids(), [1, 2, 3]);
        assert_eq!(reach.ways_to(0), [vec![0]]);
        assert_eq!(reach.ways_to(2), [vec![0, 2], vec![0, 1, 2]]);
    }
}
