//! Creating, changing and deleting channels.

use std::sync::Arc;

use boxed::boxed;
use model::access::actor::Actor;
use model::access::{Caller, Role};
use model::advice::Advice;
use model::api::ChannelChange;
use model::channel::all::Channels;
use model::channel::gate::Gate;
use model::channel::reach::PastSettings;
use model::channel::{Channel, ChannelName, ChannelSettings, MAIN};
use model::glob::check_list_length;
use model::journal::event::{Change, ChannelEdit};
use model::refusal::{Refusal, Result};
use model::release::selector::Selector;
use model::upstream::{Upstream, identify};
use store::db::{Origins, Served, Write};
use wheel::packaging::filename::Filename;
use wheel::packaging::text::count;

use super::Catalog;
use super::blocks::Downloads;

/// Refuses common slips in a new upstream's URL. Parsing lets them pass, since what is stored must still be read.
fn check_spelling(upstream: &Upstream) -> Result<()> {
    let mistake = if upstream.names_other_variable() {
        "An upstream reads only the variables that begin with WHEELYARD_SECRET_. Rename it."
    } else if upstream.names_secret_without_braces() {
        "An upstream names a secret without braces. Write ${WHEELYARD_SECRET_NAME}, in single quotes in a shell."
    } else if upstream.is_several_urls() {
        "An upstream has several URLs in it. Give each as an upstream of its own."
    } else {
        return Ok(());
    };
    Err(Refusal::invalid(mistake))
}

/// Checks that `caller` may name secrets, and that they are set. Whoever names one can have it sent to a server of their own.
fn check_secrets(upstream: &Upstream, caller: &Caller) -> Result<()> {
    if upstream.has_secrets() && !caller.is_admin_of_everything() {
        return Err(Refusal::forbidden(
            "Only an admin of every channel may use ${WHEELYARD_SECRET_...} in an upstream. Ask one.",
        ));
    }
    let credentials = upstream.credentials(model::access::secret::from_environment);
    credentials.map(drop).map_err(|why| {
        Refusal::invalid(format!(
            "The upstream cannot be used: {why}. Set it there, and start the server again."
        ))
    })
}

/// A channel as it is to be.
pub struct ChannelStep {
    pub channel: Channel,
    /// Its settings until now. For a new channel, the defaults.
    pub old: ChannelSettings,
    is_new: bool,
}

impl ChannelStep {
    /// `serial` is that of its event. A new channel takes it as its id, so that no id is ever used twice.
    pub fn new(
        old: Option<Arc<Channel>>,
        name: &ChannelName,
        mut settings: ChannelSettings,
        serial: i64,
        by: &Caller,
    ) -> Self {
        let id = old.as_ref().map_or(serial, |old| old.id);
        let is_new = old.is_none();
        let old = old.map(|old| old.settings.clone()).unwrap_or_default();
        identify(
            &mut settings.upstreams,
            &old.upstreams,
            !by.is_admin_of_everything(),
        );
        Self {
            channel: Channel {
                id,
                name: name.clone(),
                settings,
            },
            old,
            is_new,
        }
    }

    pub fn check_upstreams(&self, caller: &Caller) -> Result<()> {
        let is_added = |upstream: &&Upstream| {
            !self
                .old
                .upstreams
                .iter()
                .any(|earlier| earlier.has_url_of(upstream))
        };
        for upstream in self.channel.settings.upstreams.iter().filter(is_added) {
            let checked = check_spelling(upstream).and_then(|()| check_secrets(upstream, caller));
            checked.map_err(|refusal| refusal.about("upstreams"))?;
        }
        Ok(())
    }

    /// Checks the new block and allow rules. Stored rules stay, whatever they say.
    pub fn check_rules(&self) -> Result<()> {
        let settings = &self.channel.settings;
        let is_new =
            |rule: &&Selector| !self.old.block.contains(rule) && !self.old.allow.contains(rule);
        for (field, rules) in [("block", &settings.block), ("allow", &settings.allow)] {
            for rule in rules.iter().filter(is_new) {
                rule.check_as_rule()
                    .map_err(|refusal| refusal.about(field))?;
            }
        }
        Ok(())
    }

    pub fn check_includes(&self, channels: &Channels, caller: &Caller) -> Result<()> {
        for included in &self.channel.settings.include {
            if !self.old.include.contains(included) {
                caller.need_to_configure(included.as_str())?;
            }
        }
        check_list_length("items in one list", self.channel.settings.include.len())?;
        channels.check_includes_of(&self.channel.name, caller)
    }

    pub fn check_sources(&self, channels: &Channels, caller: &Caller) -> Result<()> {
        let Channel { name, settings, .. } = &self.channel;
        for source in &settings.only_from {
            if self.old.only_from.contains(source) {
                continue;
            }
            if source == name {
                return Err(
                    Refusal::invalid(format!("{name} cannot take files from itself."))
                        .advising(Advice::ChangeSetting("only-from")),
                );
            }
            channels.open(source.as_str(), caller, Role::Read)?;
        }
        Ok(())
    }
}

impl Catalog {
    /// A new channel has no files, so nothing follows from its settings.
    #[boxed]
    pub async fn create_channel(
        &self,
        name: &ChannelName,
        change: ChannelChange,
        caller: &Caller,
    ) -> Result<Channel> {
        let step = self.save_channel(name, change, None, caller, true).await?;
        Ok(step.channel)
    }

    /// With `based_on`, nothing is changed unless the settings that `change` names are still as they are in there.
    #[boxed]
    pub async fn change_channel(
        &self,
        name: &ChannelName,
        change: ChannelChange,
        based_on: Option<&ChannelSettings>,
        caller: &Caller,
    ) -> Result<ChannelStep> {
        caller.need_to_configure(name.as_str())?;
        let channel = self.find_channel(name, caller, Role::Admin).await?;
        if channel.settings.no_claim && change.no_claim == Some(false) {
            self.admit_claims(&channel, caller)
                .await
                .map_err(|refusal| refusal.about("no-claim"))?;
        }
        self.save_channel(name, change, based_on, caller, false)
            .await
    }

    async fn save_channel(
        &self,
        name: &ChannelName,
        change: ChannelChange,
        based_on: Option<&ChannelSettings>,
        caller: &Caller,
        is_new: bool,
    ) -> Result<ChannelStep> {
        caller.need_to_configure(name.as_str())?;
        let (mut write, caller) = self.begin(caller).await?;
        caller.need_to_configure(name.as_str())?;
        let mut channels = Channels::clone(&self.db.in_memory.channels());
        let old = match channels.get(name.as_str()) {
            Some(_) if is_new => {
                return Err(
                    Refusal::invalid(format!("The channel {name} exists already."))
                        .advising(Advice::ChangeChannel(name.to_string())),
                );
            }
            None if is_new => None,
            _ => Some(channels.open(name.as_str(), &caller, Role::Admin)?),
        };
        if let Some((old, based_on)) = old.as_ref().zip(based_on)
            && change.overwrites(&old.settings, based_on)
        {
            return Err(Refusal::invalid(
                "Someone else has just changed that too, so nothing was saved. Look again.",
            ));
        }
        let old_settings = old.as_ref().map(|old| old.settings.clone());
        let settings = change.apply(old_settings.unwrap_or_default());
        let step = ChannelStep::new(old, name, settings, write.serial() + 1, &caller);
        channels.insert(step.channel.clone());
        step.check_upstreams(&caller)?;
        step.check_rules()?;
        step.check_includes(&channels, &caller)
            .map_err(|refusal| refusal.about("include"))?;
        step.check_sources(&channels, &caller)
            .map_err(|refusal| refusal.about("only-from"))?;
        self.store_channel(&mut write, &step, &channels, &caller)
            .await?;
        self.log_blocked(&mut write, &step, &channels, caller.actor())
            .await?;
        write.commit().await?;
        Ok(step)
    }

    /// Refuses a new gate whose project seems misspelt.
    async fn check_gates(&self, step: &ChannelStep, caller: &Caller) -> Result<()> {
        let is_new = |gate: &&Gate| {
            step.old
                .gates
                .iter()
                .all(|old| old.projects != gate.projects)
        };
        let new_gates: Vec<&Gate> = step.channel.settings.gates.iter().filter(is_new).collect();
        if new_gates.is_empty() {
            return Ok(());
        }
        let mut ungated = self.readable_projects(&step.channel, caller).await?;
        ungated.retain(|project| !step.channel.settings.is_gated(project));
        for gate in new_gates {
            if let Some(near) = ungated.iter().find(|project| gate.nearly_names(project)) {
                self.need_gated_project(gate, near, &step.channel, caller)
                    .await?;
            }
        }
        Ok(())
    }

    /// Tells the journal which served files a channel's new block rules touch.
    pub async fn log_blocked(
        &self,
        write: &mut Write<'_>,
        step: &ChannelStep,
        channels: &Channels,
        by: &Actor,
    ) -> Result<()> {
        if step.is_new {
            return Ok(());
        }
        let Channel { id, settings, .. } = &step.channel;
        for rule in &settings.block {
            if step.old.block.contains(rule) {
                continue;
            }
            let is_touched = |asked: &Arc<Channel>, _: &Served, filename: &Filename| {
                let is_allowed = settings
                    .allow
                    .iter()
                    .any(|allowed| allowed.matches_file(filename));
                !is_allowed && channels.reach_of(asked).ids().contains(id)
            };
            let downloads =
                Downloads::matching(write, channels, rule, Origins::Upstreams, is_touched).await?;
            downloads.log(write, by, &format!("blocked by the rule block {rule}"));
        }
        Ok(())
    }

    /// Checks and stores a channel, and logs one event. `channels` are as they will be when `write` commits.
    pub async fn store_channel(
        &self,
        write: &mut Write<'_>,
        step: &ChannelStep,
        channels: &Channels,
        caller: &Caller,
    ) -> Result<()> {
        let channel = &step.channel;
        let Channel { name, settings, .. } = channel;
        if step.is_new && name.as_str() == self.mount {
            return Err(Refusal::invalid(format!(
                "--public-url begins with /{name}. Choose another channel name."
            )));
        }
        settings.check()?;
        if settings.quota != step.old.quota && !caller.is_admin_of_everything() {
            return Err(Refusal::forbidden(
                "Only an admin of every channel may change a quota. Ask one.",
            )
            .about("quota"));
        }
        self.check_gates(step, caller)
            .await
            .map_err(|refusal| refusal.about("gates"))?;
        if !step.is_new {
            channels
                .check_includers_of(name, caller)
                .map_err(|refusal| refusal.about("public"))?;
        }
        write.channels().save(channel).await?;
        self.follow_settings(write, step, channels).await?;
        let change = if step.is_new {
            ChannelEdit::Create(settings.redacted())
        } else {
            ChannelEdit::Set(settings.redacted())
        };
        write.log(
            caller.actor(),
            Change::Channel {
                name: name.clone(),
                change,
            },
        );
        Ok(())
    }

    /// Brings kept files, history and grace periods in line with a channel's new settings.
    async fn follow_settings(
        &self,
        write: &mut Write<'_>,
        step: &ChannelStep,
        channels: &Channels,
    ) -> Result<()> {
        let ChannelStep { channel, old, .. } = step;
        let settings = &channel.settings;
        let at = write.at;
        if settings.keep_upstream && !old.keep_upstream {
            write.fetched().keep_all(channel.id, at).await?;
            write.cached().secure_kept(None).await?;
        }
        let changes_history = step.is_new
            || settings.include != old.include
            || PastSettings::of(settings) != PastSettings::of(old);
        if changes_history {
            write
                .history()
                .note_inclusions(channel, channels, at)
                .await?;
        }
        if settings.keep_history != old.keep_history {
            let grace = settings.grace(self.grace);
            write
                .entries()
                .move_end_of_grace(channel.id, grace, at)
                .await?;
        }
        Ok(())
    }

    #[boxed]
    pub async fn delete_channel(&self, name: &ChannelName, caller: &Caller) -> Result<()> {
        caller.need_to_configure(name.as_str())?;
        let (mut write, caller) = self.begin(caller).await?;
        caller.need_to_configure(name.as_str())?;
        let mut channels = Channels::clone(&self.db.in_memory.channels());
        let channel = channels.open(name.as_str(), &caller, Role::Admin)?;
        channels.remove(name.as_str());
        remove_channel(&mut write, &channel, &channels, &caller).await?;
        write.commit().await
    }
}

/// Deletes a channel that nothing needs any more. `channels` are as they will be when `write` commits.
pub async fn remove_channel(
    write: &mut Write<'_>,
    channel: &Channel,
    channels: &Channels,
    caller: &Caller,
) -> Result<()> {
    let name = &channel.name;
    let files = write.summaries().total_usage(&[channel.id]).await?.files;
    if name.as_str() == MAIN {
        return Err(Refusal::invalid(
            "The channel main answers at /simple/, so it stays. Delete its files instead.",
        ));
    }
    if files > 0 {
        let files = count(files as usize, "file");
        return Err(
            Refusal::invalid(format!("{name} still lists {files}.")).advising(Advice::EmptyChannel)
        );
    }
    if write.snapshots().any_holds(channel.id).await? {
        return Err(Refusal::invalid(format!(
            "A snapshot of {name}, or of a channel that included it, keeps its files."
        ))
        .advising(Advice::DeleteSnapshot));
    }
    channels.check_includers_of(name, caller)?;
    let at = write.at;
    write.channels().delete(channel, at).await?;
    write.log(
        caller.actor(),
        Change::Channel {
            name: name.clone(),
            change: ChannelEdit::Delete,
        },
    );
    Ok(())
}
