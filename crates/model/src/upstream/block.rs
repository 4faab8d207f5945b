//! Blocks: what no installer gets, whatever a channel's settings say.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use wheel::packaging::filename::Filename;

use crate::access::actor::Actor;
use crate::access::{Grant, Role};
use crate::channel::Channel;
use crate::glob::{Glob, any_matches};
use crate::release::selector::Selector;
use crate::time::Moment;

/// The database stores this as JSON, so a released field keeps its name.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Block {
    pub requirement: Selector,
    /// The channels in which it holds. Empty for the whole server.
    pub channels: Vec<Glob>,
    pub reason: String,
    pub created_at: Moment,
    pub created_by: Actor,
}

impl Block {
    pub fn holds_in(&self, channel: &Channel) -> bool {
        self.channels.is_empty() || any_matches(&self.channels, channel.name.as_str())
    }

    /// The rights that it takes to add or to remove it.
    pub fn grant(&self) -> Grant {
        Grant {
            role: Role::Admin,
            channels: self.channels.clone(),
            projects: vec![self.requirement.projects.clone()],
        }
    }

    /// Why a file is blocked, worded to continue a sentence that begins with a filename and "is".
    pub fn describe(&self) -> String {
        let colon = if self.reason.is_empty() { "" } else { ": " };
        format!(
            "blocked by the block {}{colon}{}",
            self.requirement, self.reason
        )
    }
}

/// All of a server's blocks, arranged so that a file is compared only with those that may match it.
#[derive(Default)]
pub struct Blocks {
    by_project: HashMap<String, Vec<Block>>,
    with_patterns: Vec<Block>,
}

impl FromIterator<Block> for Blocks {
    fn from_iter<I: IntoIterator<Item = Block>>(all: I) -> Self {
        let mut blocks = Self::default();
        for block in all {
            match block.requirement.projects.literal() {
                Some(project) => blocks.by_project.entry(project).or_default().push(block),
                None => blocks.with_patterns.push(block),
            }
        }
        blocks
    }
}

impl Blocks {
    /// The blocks that match a file, in whatever channels they hold.
    pub fn matching<'a>(&'a self, file: &'a Filename) -> impl Iterator<Item = &'a Block> {
        let named = self
            .by_project
            .get(file.project.as_str())
            .into_iter()
            .flatten();
        named
            .chain(&self.with_patterns)
            .filter(|block| block.requirement.matches_file(file))
    }
}
