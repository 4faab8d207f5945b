//! Creating, changing and deleting channels.

use std::sync::Arc;

use super::Catalog;
use crate::db::Change;
use crate::model::access::{Caller, Role};
use crate::model::api::ChannelChange;
use crate::model::channel::{Channel, ChannelName, MAIN};
use crate::model::refusal::{Refusal, Result};
use crate::packaging::text::count;

impl Catalog {
    pub async fn create_channel(&self, name: &ChannelName, change: ChannelChange, caller: &Caller) -> Result<Channel> {
        self.save_channel(name, change, caller, true).await
    }

    pub async fn change_channel(&self, name: &ChannelName, change: ChannelChange, caller: &Caller) -> Result<Channel> {
        self.save_channel(name, change, caller, false).await
    }

    async fn save_channel(
        &self,
        name: &ChannelName,
        change: ChannelChange,
        caller: &Caller,
        is_new: bool,
    ) -> Result<Channel> {
        caller.need_to_configure(name.as_str())?;
        let mut write = self.db.write().await?;
        let mut channels = write.channels().await?;
        let old = match channels.get(name.as_str()) {
            Some(_) if is_new => {
                return Err(Refusal::invalid(format!(
                    "The channel {name} exists already. Change it with 'wheelyard channel set {name}'."
                )));
            }
            None if is_new && name.as_str() == self.mount => {
                return Err(Refusal::invalid(format!(
                    "--public-url begins with /{name}. Choose another channel name."
                )));
            }
            None if is_new => Channel { id: 0, name: name.clone(), settings: Default::default() },
            _ => Channel::clone(&*channels.open(name.as_str(), caller, Role::Admin)?),
        };
        let settings = change.apply(old.settings.clone());
        for included in settings.include.iter().filter(|other| !old.settings.include.contains(other)) {
            caller.need_to_configure(included.as_str())?;
        }
        channels.0.insert(name.to_string(), Arc::new(Channel { settings: settings.clone(), ..old }));
        channels.check(caller)?;
        write.save_channel(name, &settings).await?;
        let action = if is_new { "channel-create" } else { "channel-set" };
        let detail = settings.describe().join(", ");
        write.log(Change { actor: caller.name(), action, channel: Some(name.as_str()), project: None, detail }).await?;
        let saved = write.channels().await?.open(name.as_str(), caller, Role::Admin)?;
        write.commit().await?;
        Ok(Channel::clone(&saved))
    }

    pub async fn delete_channel(&self, name: &ChannelName, caller: &Caller) -> Result<()> {
        caller.need_to_configure(name.as_str())?;
        let mut write = self.db.write().await?;
        let mut channels = write.channels().await?;
        let channel = channels.open(name.as_str(), caller, Role::Admin)?;
        let files = write.usage().await?.get(&channel.id).map_or(0, |usage| usage.files);
        if name.as_str() == MAIN {
            return Err(Refusal::invalid(
                "The channel main answers at /simple/, so it stays. Delete its files instead.",
            ));
        }
        if files > 0 {
            let files = count(files as usize, "file");
            return Err(Refusal::invalid(format!(
                "{name} still lists {files}. Empty it with 'wheelyard delete' first."
            )));
        }
        channels.0.remove(name.as_str());
        channels.check(caller)?;
        write.delete_channel(channel.id).await?;
        let (actor, channel) = (caller.name(), Some(name.as_str()));
        write.log(Change { actor, action: "channel-delete", channel, project: None, detail: String::new() }).await?;
        write.commit().await
    }
}
