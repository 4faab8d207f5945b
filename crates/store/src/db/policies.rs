//! Puts together what the pure rules need to know of a channel.

use std::sync::Arc;

use model::channel::Channel;
use model::channel::view::Scope;
use model::history::past::Past;
use model::refusal::Result;
use model::release::policy::Policy;
use model::upstream::supply::Supply;
use wheel::packaging::name::ProjectName;

use super::database::Db;

impl Db {
    /// What the pages of `scope` do with files. `past` is its moment, if it has one.
    pub fn policy(&self, channel: &Arc<Channel>, scope: Scope, past: Option<&Past>) -> Policy {
        let channels = self.in_memory.channels();
        let (reach, at) = match past {
            Some(past) => (past.reach.clone(), past.cut.at),
            None => (channels.reach_of(channel), self.clock.now()),
        };
        Policy::new(
            scope,
            reach,
            channels,
            self.in_memory.blocks(),
            self.in_memory.advisories(),
            at,
        )
    }

    /// The same for a whole channel today.
    pub fn policy_of(&self, channel: &Arc<Channel>) -> Policy {
        self.policy(channel, Scope::whole(channel.name.clone()), None)
    }

    /// Where a channel gets a project from today.
    pub async fn supply(&self, channel: &Arc<Channel>, project: &ProjectName) -> Result<Supply> {
        let claim = self.read().await?.entries().claim(project).await?;
        let channels = self.in_memory.channels();
        Ok(Supply::new(
            &channels.reach_of(channel),
            &channels,
            &claim,
            None,
        ))
    }
}
