//! Hooks, which tell other systems what the journal records.
//!
//! `queue` turns new events into deliveries, in the database. `deliver` sends each until it is taken.

mod deliver;
mod notice;
mod queue;
mod send;

use std::sync::Arc;
use std::time::Duration;

use model::access::Caller;
use model::access::actor::Actor;
use model::advice::Advice;
use model::api::{CreatedHook, HookInfo};
use model::glob::MAX_LIST;
use model::journal::event::CredentialChange;
use model::journal::hook::Hook;
use model::random;
use model::refusal::{Cause, Refusal, Result};
use store::config::Config;
use store::db::{Conn, Db, StoredHook, Write};
use system::outbound::Trust;
use wheel::packaging::text::quote;

use crate::auth::Auth;

use self::notice::Notice;
use self::send::Sender;

pub struct Hooks {
    db: Arc<Db>,
    auth: Arc<Auth>,
    sender: Sender,
    /// How long a release's next file is waited for.
    delay: Duration,
    public_url: Option<String>,
}

/// Adds a hook, or changes the one of its name. Gives the signing secret, if one had to be made.
pub async fn save_hook(
    write: &mut Write<'_>,
    mut hook: Hook,
    by: &Actor,
) -> Result<Option<String>> {
    let all = write.hooks().await?;
    let is_new = !all.iter().any(|other| other.hook.name == hook.name);
    if is_new && all.len() >= MAX_LIST {
        return Err(Refusal::invalid(format!(
            "There are {MAX_LIST} hooks, which is the limit. Remove some."
        )));
    }
    let made = hook.secret.is_empty().then(send::new_secret);
    hook.secret = made.clone().unwrap_or(hook.secret);
    send::key_of(&hook)?;
    send::target_of(&hook)?;
    let id = write.serial() + 1;
    write.save_hook(id, &hook).await?;
    let name = hook.name;
    write.log_credential(
        by,
        if is_new {
            CredentialChange::HookAdd { name }
        } else {
            CredentialChange::HookSet { name }
        },
    );
    Ok(made)
}

pub async fn delete_hook(write: &mut Write<'_>, name: &str, by: &Actor) -> Result<()> {
    write.delete_hook(name).await?;
    write.log_credential(
        by,
        CredentialChange::HookRemove {
            name: name.to_owned(),
        },
    );
    Ok(())
}

async fn find(conn: &mut Conn, name: &str) -> Result<StoredHook> {
    let absent = || {
        Refusal::absent(format!("There is no hook {}.", quote(name))).advising(Advice::List("hook"))
    };
    conn.hook(name).await?.ok_or_else(absent)
}

async fn info(
    conn: &mut Conn,
    StoredHook {
        id,
        hook,
        last_error,
        delivered_at,
        ..
    }: StoredHook,
) -> Result<HookInfo> {
    let (url, waiting) = (hook.shown_url(), conn.count_deliveries(id).await?);
    let Hook {
        name,
        on,
        channels,
        format,
        ..
    } = hook;
    Ok(HookInfo {
        name,
        url,
        on,
        channels,
        format,
        waiting,
        error: last_error,
        delivered_at,
    })
}

impl Hooks {
    pub fn new(db: Arc<Db>, auth: Arc<Auth>, trust: Trust, config: &Config) -> Self {
        let public_url = config
            .public_url
            .as_ref()
            .map(|url| url.as_str().to_owned());
        Self {
            db,
            auth,
            sender: Sender::new(trust),
            delay: config.times.hook_delay,
            public_url,
        }
    }

    pub async fn list(&self, caller: &Caller) -> Result<Vec<HookInfo>> {
        caller.need_admin_of_everything()?;
        let (mut conn, mut all) = (self.db.read().await?, Vec::new());
        for stored in conn.hooks().await? {
            all.push(info(&mut conn, stored).await?);
        }
        Ok(all)
    }

    pub async fn add(&self, hook: Hook, caller: &Caller) -> Result<CreatedHook> {
        caller.need_admin_of_everything()?;
        let (hook, (mut write, caller)) = (hook.checked()?, self.auth.begin(caller).await?);
        caller.need_admin_of_everything()?;
        let (name, given) = (hook.name.clone(), hook.secret.clone());
        if write.hook(&name).await?.is_some() {
            return Err(Refusal::invalid(format!(
                "The hook {name} exists already. Remove it first, or choose another name."
            )));
        }
        let secret = save_hook(&mut write, hook, caller.actor())
            .await?
            .unwrap_or(given);
        let stored = find(&mut write, &name).await?;
        let info = info(&mut write, stored).await?;
        write.commit().await.map(|()| CreatedHook { secret, info })
    }

    /// It keeps its signing secret and what waits for it, and without a new URL the old one.
    pub async fn change(&self, hook: Hook, caller: &Caller) -> Result<()> {
        caller.need_admin_of_everything()?;
        let (hook, (mut write, caller)) = (hook.checked()?, self.auth.begin(caller).await?);
        caller.need_admin_of_everything()?;
        let old = find(&mut write, &hook.name).await?.hook;
        let url = if hook.url.is_empty() {
            old.url
        } else {
            hook.url
        };
        save_hook(
            &mut write,
            Hook {
                url,
                secret: old.secret,
                ..hook
            },
            caller.actor(),
        )
        .await?;
        write.commit().await
    }

    /// What waits for it is dropped.
    pub async fn remove(&self, name: &str, caller: &Caller) -> Result<()> {
        caller.need_admin_of_everything()?;
        let (mut write, caller) = self.auth.begin(caller).await?;
        caller.need_admin_of_everything()?;
        find(&mut write, name).await?;
        delete_hook(&mut write, name, caller.actor()).await?;
        write.commit().await
    }

    /// Sends one message at once, and never again.
    pub async fn test(&self, name: &str, caller: &Caller) -> Result<()> {
        caller.need_admin_of_everything()?;
        let (stored, now) = (
            find(&mut self.db.read().await?, name).await?,
            self.db.clock.now(),
        );
        let (id, notice) = (
            format!("msg_test{}", random::hex(8)),
            Notice::test(caller.actor(), now),
        );
        self.sender
            .send(&stored.hook, &id, &notice, now)
            .await
            .map_err(|why| {
                Refusal::new(
                    Cause::UpstreamFailed,
                    format!("The hook {name} failed: {why}. Check its URL, and its receiver."),
                )
            })
    }
}
