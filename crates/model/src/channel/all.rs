//! All channels, and the rules that hold between them.

use std::collections::HashSet;
use std::sync::Arc;

use imbl::OrdMap;

use wheel::packaging::text::quote;

use super::{Channel, ChannelName};
use crate::access::{Caller, Role};
use crate::advice::Advice;
use crate::refusal::{Refusal, Result, suggest};

/// All channels. A copy shares all that it does not change, so one more channel costs the same however many there are.
#[derive(Clone, Debug, Default)]
pub struct Channels {
    by_name: OrdMap<String, Arc<Channel>>,
    by_id: OrdMap<i64, Arc<Channel>>,
}

impl FromIterator<Channel> for Channels {
    fn from_iter<I: IntoIterator<Item = Channel>>(all: I) -> Self {
        let mut channels = Self::default();
        for channel in all {
            channels.insert(channel);
        }
        channels
    }
}

impl Channels {
    /// Channels with these names and settings, whose ids count from 1.
    #[cfg(test)]
    pub fn sample(channels: &[(&str, serde_json::Value)]) -> Self {
        let mut all = Self::default();
        for (id, (name, settings)) in (1..).zip(channels) {
            all.insert(Channel {
                id,
                name: name.parse().unwrap(),
                settings: serde_json::from_value(settings.clone()).unwrap(),
            });
        }
        all
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Channel>> {
        self.by_name.get(name)
    }

    pub fn by_id(&self, id: i64) -> Option<&Arc<Channel>> {
        self.by_id.get(&id)
    }

    /// The channels, sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Channel>> {
        self.by_name.values()
    }

    /// The channels that were made after all of `earlier`. Their ids tell, since ids only grow.
    pub fn made_since(&self, earlier: &Self) -> impl Iterator<Item = &Arc<Channel>> {
        let first_new = earlier.by_id.get_max().map_or(0, |(id, _)| id + 1);
        self.by_id.range(first_new..).map(|(_, channel)| channel)
    }

    /// Adds a channel, in the place of any channel of the same name.
    pub fn insert(&mut self, channel: Channel) {
        let channel = Arc::new(channel);
        self.remove(channel.name.as_str());
        self.by_id.insert(channel.id, channel.clone());
        self.by_name.insert(channel.name.to_string(), channel);
    }

    pub fn remove(&mut self, name: &str) {
        if let Some(channel) = self.by_name.remove(name) {
            self.by_id.remove(&channel.id);
        }
    }

    pub fn readable_by<'a>(&'a self, caller: &'a Caller) -> impl Iterator<Item = &'a Arc<Channel>> {
        self.iter().filter(|channel| caller.can_read(channel))
    }

    /// The channel, if the caller has `role` in it.
    /// Access is checked before existence, so that a refusal never shows whether a channel is there.
    pub fn open(&self, name: &str, caller: &Caller, role: Role) -> Result<Arc<Channel>> {
        let channel = self.get(name);
        let is_public = channel.is_some_and(|channel| channel.settings.public);
        if role != Role::Read || !is_public {
            caller.need(role, name)?;
        }
        channel.cloned().ok_or_else(|| {
            let near = suggest(
                name,
                self.readable_by(caller)
                    .map(|channel| channel.name.as_str()),
            );
            Refusal::absent(format!("There is no channel {}.{near}", quote(name)))
                .advising(Advice::CreateChannel)
        })
    }

    /// The channel, then all that it includes at any depth, each once and in the order in which they win.
    pub fn with_included(&self, channel: &Arc<Channel>) -> Vec<Arc<Channel>> {
        let mut found = Vec::new();
        let mut seen = HashSet::new();
        let mut waiting = vec![channel];
        while let Some(next) = waiting.pop() {
            if seen.insert(&next.name) {
                found.push(next.clone());
                waiting.extend(
                    next.settings
                        .include
                        .iter()
                        .rev()
                        .filter_map(|name| self.get(name.as_str())),
                );
            }
        }
        found
    }

    /// Checks what the channel `name` includes.
    pub fn check_includes_of(&self, name: &ChannelName, caller: &Caller) -> Result<()> {
        let Some(channel) = self.get(name.as_str()) else {
            return Ok(());
        };
        channel
            .settings
            .include
            .iter()
            .try_for_each(|other| self.check_inclusion(channel, other, caller))
    }

    /// Checks the channels that include `name`, after it has changed or gone.
    pub fn check_includers_of(&self, name: &ChannelName, caller: &Caller) -> Result<()> {
        let mut includers = self
            .iter()
            .filter(|channel| channel.settings.include.contains(name));
        includers.try_for_each(|channel| self.check_inclusion(channel, name, caller))
    }

    fn check_inclusion(
        &self,
        channel: &Channel,
        other: &ChannelName,
        caller: &Caller,
    ) -> Result<()> {
        let name = &channel.name;
        let Some(included) = self.get(other.as_str()) else {
            let name = if caller.can_read(channel) {
                name.as_str()
            } else {
                "Another channel"
            };
            return Err(Refusal::invalid(format!(
                "{name} would include {other}, which would not exist."
            ))
            .advising(Advice::ChangeSetting("include")));
        };
        if channel.settings.public && !included.settings.public {
            return Err(Refusal::invalid(format!(
                "The public channel {name} would include the private channel {other}. Both must be public, or it must be private."
            )).advising(Advice::ChangeSetting("include")));
        }
        if self
            .with_included(included)
            .iter()
            .any(|reached| reached.name == *name)
        {
            let message = if caller.can_read(channel) && caller.can_read(included) {
                format!("{name} would include itself through {other}.")
            } else {
                "A channel would include itself.".to_owned()
            };
            return Err(Refusal::invalid(message).advising(Advice::ChangeSetting("include")));
        }
        Ok(())
    }
}
