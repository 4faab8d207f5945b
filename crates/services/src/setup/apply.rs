//! `apply` and `config dump`: the server's channels, groups, publishers, hooks and machines as a file.

use std::collections::{BTreeMap, BTreeSet};

use boxed::boxed;
use model::access::{Caller, secret};
use model::api::{ApplyRequest, SetupAction, SetupChange};
use model::channel::all::Channels;
use model::channel::setup::{ChannelItem, Item, Placed, Setup, changed_values, differing_keys};
use model::channel::warnings::new_warnings;
use model::channel::{Channel, ChannelName, MAIN, setup};
use model::fleet::MachineSpec;
use model::glob::Glob;
use model::journal::hook::Hook;
use model::refusal::{Refusal, Result};
use model::upstream::identify;
use store::db::Write;
use wheel::packaging::text::quote;

use super::Settings;
use super::channel::describe_due;
use crate::auth::{delete_group, delete_publisher, insert_publisher, save_group};
use crate::catalog::{Catalog, ChannelStep, Due, remove_channel};
use crate::fleet::{delete_machine, save_machine};
use crate::hooks::{delete_hook, save_hook};

const SECRETS_NAMED: usize = 100;

const HEADING: &str = "# For 'wheelyard apply'. Each ${WHEELYARD_SECRET_...} stands for a secret that is left out.\n\
                       # This server knows them. Another one reads them from its environment.\n";

/// What the file does to an item. Returns `None` if it is as the file has it.
fn change_of<T: Item>(old: Option<&T>, new: &T) -> Option<SetupChange> {
    let (action, keys) = match old {
        Some(old) => (SetupAction::Change, differing_keys(old, new)),
        None => (SetupAction::Create, Vec::new()),
    };
    if action == SetupAction::Change && keys.is_empty() {
        return None;
    }
    Some(SetupChange {
        keys,
        values: changed_values(old, new),
        ..step(action, new)
    })
}

fn step<T: Item>(action: SetupAction, item: &T) -> SetupChange {
    SetupChange {
        action,
        kind: T::KIND.to_owned(),
        name: item.name().to_owned(),
        keys: Vec::new(),
        values: Vec::new(),
        warnings: Vec::new(),
        secret: None,
    }
}

/// Refuses a file that needs several secrets which the server lacks, and names them together, since setting each takes
/// a restart. `dump` has the placeholders that the server knows.
fn need_secrets(wanted: &Setup, dump: &str) -> Result<()> {
    fn named<T: Item>(items: &[Placed<T>]) -> impl Iterator<Item = String> {
        items.iter().flat_map(|placed| {
            secret::variables(&serde_json::Value::from(placed.item.fields()).to_string())
        })
    }
    let known: BTreeSet<String> = secret::variables(dump).into_iter().collect();
    let is_lacking =
        |name: &String| !known.contains(name) && secret::from_environment(name).is_none();
    let lacking: BTreeSet<String> = named(&wanted.channels)
        .chain(named(&wanted.hooks))
        .filter(is_lacking)
        .collect();
    // A single one is refused with its line.
    if lacking.len() < 2 {
        return Ok(());
    }
    Err(Refusal::invalid(format!(
        "These are not set on the server: {}. Set them there, and start the server again. Nothing was changed.",
        lacking
            .iter()
            .take(SECRETS_NAMED)
            .map(|name| quote(name))
            .collect::<Vec<_>>()
            .join(", ")
    )))
}

fn namesake<'a, T: Item>(stored: &'a [T], item: &T) -> Option<&'a T> {
    stored.iter().find(|other| other.name() == item.name())
}

fn item_of(channel: &Channel) -> ChannelItem {
    ChannelItem {
        name: channel.name.clone(),
        settings: channel.settings.clone(),
    }
}

fn cannot_go(refusal: Refusal) -> Refusal {
    let why = format!("The file lacks a channel that cannot go. {refusal} Nothing was changed.");
    Refusal::new(refusal.cause, why)
}

/// Checks one channel against all as the file leaves them. A refusal names the key at fault.
fn check_channel(
    placed: &Placed<ChannelItem>,
    step: &ChannelStep,
    after: &Channels,
    caller: &Caller,
) -> Result<()> {
    step.check_upstreams(caller)
        .map_err(placed.blame("upstreams"))?;
    step.check_rules().map_err(placed.blame("block"))?;
    step.check_includes(after, caller)
        .map_err(placed.blame("include"))?;
    step.check_sources(after, caller)
        .map_err(placed.blame("only_from"))?;
    Ok(())
}

/// One run of `apply`.
struct Run<'a> {
    write: Write<'a>,
    caller: Caller,
    prunes: bool,
    /// All channels, as the file leaves them.
    channels: Channels,
    changes: Vec<SetupChange>,
    /// What each new retention would prune.
    due: BTreeMap<ChannelName, Due>,
    /// The channels that it has stored.
    steps: Vec<ChannelStep>,
}

impl Run<'_> {
    /// Returns the items of `stored` that `--prune` removes since the file lacks them, and notes their removal.
    fn note_removals<'a, T: Item>(&mut self, stored: &'a [T], wanted: &[Placed<T>]) -> Vec<&'a T> {
        if !self.prunes {
            return Vec::new();
        }
        let is_unnamed = |item: &&T| {
            !wanted
                .iter()
                .any(|placed| placed.item.name() == item.name())
        };
        let gone: Vec<&T> = stored.iter().filter(is_unnamed).collect();
        self.changes
            .extend(gone.iter().map(|item| step(SetupAction::Remove, *item)));
        gone
    }

    /// Works out the change to one channel and notes it. Returns None if the channel is as the file has it.
    fn plan_channel(
        &mut self,
        placed: &Placed<ChannelItem>,
        before: &Channels,
        serial: i64,
    ) -> Result<Option<ChannelStep>> {
        let mut item = placed.item.clone();
        let old = before.get(placed.item.name());
        let old_settings = old.map(|old| old.settings.clone()).unwrap_or_default();
        let stored = old_settings.upstreams.as_slice();
        for upstream in &mut item.settings.upstreams {
            *upstream = upstream
                .clone()
                .with_secrets(&item.name, stored)
                .map_err(placed.blame("upstreams"))?;
        }
        identify(
            &mut item.settings.upstreams,
            stored,
            !self.caller.is_admin_of_everything(),
        );
        item.settings
            .check_retention()
            .map_err(placed.blame("keep_last"))?;
        let old_item = old.map(|old| item_of(old));
        let Some(mut change) = change_of(old_item.as_ref(), &item) else {
            return Ok(None);
        };
        let mut warnings = new_warnings(&old_settings, &item.settings);
        warnings.extend(self.due.get(&item.name).map(describe_due));
        for warning in warnings {
            change.warnings.push(format!("In {}: {warning}", item.name));
        }
        self.changes.push(change);
        let step = ChannelStep::new(
            old.cloned(),
            &item.name,
            item.settings,
            serial,
            &self.caller,
        );
        Ok(Some(step))
    }

    /// Stores the file's channels. They may name each other in any order, so all are planned before any is checked.
    async fn channels(
        &mut self,
        wanted: &[Placed<ChannelItem>],
        before: &Channels,
        catalog: &Catalog,
    ) -> Result<()> {
        let mut after = before.clone();
        let mut steps = Vec::new();
        for placed in wanted {
            let serial = self.write.serial() + 1 + steps.len() as i64;
            if let Some(step) = self.plan_channel(placed, before, serial)? {
                after.insert(step.channel.clone());
                steps.push((placed, step));
            }
        }
        let removable: Vec<ChannelItem> = before
            .iter()
            .filter(|one| one.name.as_str() != MAIN)
            .map(|one| item_of(one))
            .collect();
        let gone = self.note_removals(&removable, wanted);
        for item in &gone {
            after.remove(item.name());
        }
        for (placed, step) in &steps {
            check_channel(placed, step, &after, &self.caller)?;
        }
        for (placed, step) in &steps {
            catalog
                .store_channel(&mut self.write, step, &after, &self.caller)
                .await
                .map_err(placed.blame(""))?;
        }
        // After all of them, since a new channel's id is the serial of its event.
        for (_, step) in &steps {
            catalog
                .log_blocked(&mut self.write, step, &after, self.caller.actor())
                .await?;
        }
        for channel in gone.iter().filter_map(|item| before.get(item.name())) {
            remove_channel(&mut self.write, channel, &after, &self.caller)
                .await
                .map_err(cannot_go)?;
        }
        self.channels = after;
        self.steps = steps.into_iter().map(|(_, step)| step).collect();
        Ok(())
    }

    /// Notes a change, with a warning for each channel that the item names and that is not there.
    /// Such a name may be misspelt, but is no error, since the channel may be made later.
    fn note<T: Item>(&mut self, change: SetupChange, item: &T) {
        let is_unknown = |glob: &&Glob| {
            !self
                .channels
                .iter()
                .any(|channel| glob.matches(channel.name.as_str()))
        };
        let warn = |glob| {
            format!(
                "No channel matches {glob} yet, which the {} {} names.",
                T::KIND,
                item.name()
            )
        };
        let warnings = item
            .channels()
            .iter()
            .filter(is_unknown)
            .map(warn)
            .collect();
        self.changes.push(SetupChange { warnings, ..change });
    }

    async fn groups_and_publishers(&mut self, wanted: &Setup) -> Result<()> {
        let by = self.caller.actor().clone();
        let groups = self.write.users().groups().await?;
        let publishers = self.write.credentials().publishers().await?;
        for group in self.note_removals(&groups, &wanted.groups) {
            delete_group(&mut self.write, &group.name, &by).await?;
        }
        for publisher in self.note_removals(&publishers, &wanted.publishers) {
            delete_publisher(&mut self.write, &publisher.name, &by).await?;
        }
        for placed in &wanted.groups {
            let Some(change) = change_of(namesake(&groups, &placed.item), &placed.item) else {
                continue;
            };
            self.caller.need_lasting()?;
            save_group(&mut self.write, &placed.item, &by)
                .await
                .map_err(placed.blame(""))?;
            self.note(change, &placed.item);
        }
        for placed in &wanted.publishers {
            let Some(change) = change_of(namesake(&publishers, &placed.item), &placed.item) else {
                continue;
            };
            self.caller.need_lasting()?;
            // Its tokens were minted under the old rules.
            if change.action == SetupAction::Change {
                delete_publisher(&mut self.write, &placed.item.name, &by).await?;
            }
            insert_publisher(&mut self.write, &placed.item, &by)
                .await
                .map_err(placed.blame(""))?;
            self.note(change, &placed.item);
        }
        Ok(())
    }

    async fn machines(&mut self, wanted: &[Placed<MachineSpec>]) -> Result<()> {
        let by = self.caller.actor().clone();
        let stored = self.write.machines().all().await?;
        for machine in self.note_removals(&stored, wanted) {
            delete_machine(&mut self.write, machine, &by).await?;
        }
        for placed in wanted {
            let Some(change) = change_of(namesake(&stored, &placed.item), &placed.item) else {
                continue;
            };
            save_machine(&mut self.write, &placed.item, &by)
                .await
                .map_err(placed.blame(""))?;
            self.changes.push(change);
        }
        Ok(())
    }

    async fn hooks(&mut self, wanted: &[Placed<Hook>]) -> Result<()> {
        let by = self.caller.actor().clone();
        let stored: Vec<Hook> = self
            .write
            .hooks()
            .all()
            .await?
            .into_iter()
            .map(|stored| stored.hook)
            .collect();
        for hook in self.note_removals(&stored, wanted) {
            delete_hook(&mut self.write, &hook.name, &by).await?;
        }
        for placed in wanted {
            let mut hook = placed.item.clone().checked().map_err(placed.blame("on"))?;
            let old = namesake(&stored, &placed.item);
            // What a dump has left out is still known here.
            if let Some(old) = old {
                if hook.url == old.without_secrets().url {
                    hook.url = old.url.clone();
                }
                if hook.secret.is_empty() {
                    hook.secret = old.secret.clone();
                }
            }
            let Some(change) = change_of(old, &hook) else {
                continue;
            };
            hook.target().map_err(placed.blame("url"))?;
            hook.signing_secret().map_err(placed.blame("secret"))?;
            let secret = save_hook(&mut self.write, hook, &by)
                .await
                .map_err(placed.blame(""))?;
            self.note(SetupChange { secret, ..change }, &placed.item);
        }
        Ok(())
    }
}

impl Settings {
    /// Applies a file, all of it or nothing. A dry run does the same, and does not commit.
    #[boxed]
    pub async fn apply(&self, request: &ApplyRequest, caller: &Caller) -> Result<Vec<SetupChange>> {
        caller.need_admin_of_everything()?;
        let wanted = Setup::parse(&request.toml)?;
        need_secrets(&wanted, &self.dump(caller).await?)?;
        let due = self.due_under_file(&wanted, caller).await?;

        let (write, caller) = self.auth.begin(caller).await?;
        caller.need_admin_of_everything()?;
        let mut run = Run {
            write,
            caller,
            prunes: request.prune,
            channels: Channels::default(),
            changes: Vec::new(),
            due,
            steps: Vec::new(),
        };
        run.channels(
            &wanted.channels,
            &self.db.in_memory.channels(),
            &self.catalog,
        )
        .await?;
        run.groups_and_publishers(&wanted).await?;
        run.hooks(&wanted.hooks).await?;
        run.machines(&wanted.machines).await?;
        if request.dry_run {
            for change in &mut run.changes {
                change.secret = None;
            }
            return Ok(run.changes);
        }
        run.write.commit().await?;
        for ChannelStep { old, channel, .. } in &run.steps {
            let is_of_it = |change: &&mut SetupChange| {
                change.kind == ChannelItem::KIND && change.name == channel.name.as_str()
            };
            let mut warnings = Vec::from_iter(self.store_newly_kept(old, channel).await?);
            if old.upstreams != channel.settings.upstreams {
                let tried = self.upstreams.try_out(&channel.settings.upstreams).await;
                warnings.extend(
                    tried
                        .into_iter()
                        .filter(|trial| trial.has_failed)
                        .map(|trial| trial.message),
                );
            }
            if let Some(change) = run.changes.iter_mut().find(is_of_it) {
                change.warnings.extend(
                    warnings
                        .iter()
                        .map(|warning| format!("In {}: {warning}", channel.name)),
                );
            }
        }
        Ok(run.changes)
    }

    /// What each retention that the file changes would prune at once.
    async fn due_under_file(
        &self,
        wanted: &Setup,
        caller: &Caller,
    ) -> Result<BTreeMap<ChannelName, Due>> {
        let mut due = BTreeMap::new();
        for ChannelItem { name, settings } in wanted.channels.iter().map(|placed| &placed.item) {
            if let Some(channel) = self.db.in_memory.channels().get(name.as_str())
                && let Some(files) = self.due_under(channel, settings, caller).await?
            {
                due.insert(name.clone(), files);
            }
        }
        Ok(due)
    }

    #[boxed]
    pub async fn dump(&self, caller: &Caller) -> Result<String> {
        caller.need_admin_of_everything()?;
        let mut conn = self.db.snapshot().await?;
        let mut tables = vec![HEADING.to_owned()];
        for channel in Channels::from_iter(conn.channels().all().await?).iter() {
            tables.push(setup::write(&item_of(channel).dumped())?);
        }
        for group in conn.users().groups().await? {
            tables.push(setup::write(&group)?);
        }
        for publisher in conn.credentials().publishers().await? {
            tables.push(setup::write(&publisher)?);
        }
        for stored in conn.hooks().all().await? {
            tables.push(setup::write(&stored.hook.dumped())?);
        }
        for machine in conn.machines().all().await? {
            tables.push(setup::write(&machine)?);
        }
        Ok(tables.join("\n"))
    }
}
