//! Changing one channel, and what follows from that: files that become due, and files that are to be kept.

use std::sync::Arc;

use boxed::boxed;
use model::access::{Caller, Role};
use model::api::ChannelChange;
use model::channel::warnings::new_warnings;
use model::channel::{Channel, ChannelName, ChannelSettings};
use model::refusal::Result;
use wheel::packaging::text::count;

use super::Settings;
use crate::catalog::Due;

/// What someone was shown before they asked for a change.
pub struct Agreement<'a> {
    /// The settings that they started from.
    pub based_on: &'a ChannelSettings,
    /// The plan of the files that they have agreed to have pruned, if any.
    pub prunes: Option<&'a str>,
}

pub enum Saved {
    Done {
        channel: Box<Channel>,
        warnings: Vec<String>,
    },
    /// Nothing is changed, since the new retention would prune other files than were agreed to.
    NeedsAgreement(Due),
}

impl Settings {
    #[boxed]
    pub async fn create_channel(
        &self,
        name: &ChannelName,
        change: ChannelChange,
        caller: &Caller,
    ) -> Result<(Channel, Vec<String>)> {
        let channel = self.catalog.create_channel(name, change, caller).await?;
        let warnings = new_warnings(&ChannelSettings::default(), &channel.settings);
        Ok((channel, warnings))
    }

    /// Changes a channel without asking, and gives the warnings about what follows.
    #[boxed]
    pub async fn change_channel(
        &self,
        name: &ChannelName,
        change: ChannelChange,
        caller: &Caller,
    ) -> Result<(Channel, Vec<String>)> {
        let due = self.due_after(name, &change, caller).await?;
        self.save(name, change, None, due, caller).await
    }

    /// As `change_channel`, for someone who has been shown the settings and is asked before anything is pruned.
    #[boxed]
    pub async fn change_channel_as_agreed(
        &self,
        name: &ChannelName,
        change: ChannelChange,
        agreement: Agreement<'_>,
        caller: &Caller,
    ) -> Result<Saved> {
        let due = self.due_after(name, &change, caller).await?;
        let due = match due {
            Some(due) if agreement.prunes != Some(&due.plan) => {
                return Ok(Saved::NeedsAgreement(due));
            }
            agreed => agreed,
        };
        let (channel, warnings) = self
            .save(name, change, Some(agreement.based_on), due, caller)
            .await?;
        Ok(Saved::Done {
            channel: Box::new(channel),
            warnings,
        })
    }

    async fn save(
        &self,
        name: &ChannelName,
        change: ChannelChange,
        based_on: Option<&ChannelSettings>,
        due: Option<Due>,
        caller: &Caller,
    ) -> Result<(Channel, Vec<String>)> {
        let step = self
            .catalog
            .change_channel(name, change, based_on, caller)
            .await?;
        let mut warnings = new_warnings(&step.old, &step.channel.settings);
        warnings.extend(due.as_ref().map(describe_due));
        warnings.extend(self.store_newly_kept(&step.old, &step.channel).await?);
        Ok((step.channel, warnings))
    }

    async fn due_after(
        &self,
        name: &ChannelName,
        change: &ChannelChange,
        caller: &Caller,
    ) -> Result<Option<Due>> {
        caller.need_to_configure(name.as_str())?;
        self.db.look_for_channel(name.as_str()).await;
        let channel = self
            .db
            .in_memory
            .channels()
            .open(name.as_str(), caller, Role::Admin)?;
        let new = change.clone().apply(channel.settings.clone());
        self.due_under(&channel, &new, caller).await
    }

    /// What a new retention would prune at once. Returns `None` if the retention stays, or nothing is due.
    pub(super) async fn due_under(
        &self,
        channel: &Channel,
        new: &ChannelSettings,
        caller: &Caller,
    ) -> Result<Option<Due>> {
        let old = &channel.settings;
        let is_same = new.keep_last == old.keep_last && new.keep_days == old.keep_days;
        if is_same || !new.has_retention() || new.check_retention().is_err() {
            return Ok(None);
        }
        let changed = Channel {
            settings: new.clone(),
            ..channel.clone()
        };
        let due = self.catalog.due(changed, caller).await?;
        Ok((due.files > 0).then_some(due))
    }

    /// Where a channel has begun to keep upstreams' files, fetches those that were evicted. The warning names the lost ones.
    pub(super) async fn store_newly_kept(
        &self,
        old: &ChannelSettings,
        channel: &Channel,
    ) -> Result<Option<String>> {
        if old.keep_upstream || !channel.settings.keep_upstream {
            return Ok(None);
        }
        Ok(self
            .upstreams
            .store_kept(Arc::new(channel.clone()), vec![channel.id], None)
            .await?
            .warning())
    }
}

pub(super) fn describe_due(due: &Due) -> String {
    format!(
        "That retention prunes {} within the hour.",
        count(due.files, "file")
    )
}
