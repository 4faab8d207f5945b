//! Hooks, which tell other systems what the journal records.
//!
//! `queue` turns new events into deliveries, in the database. `deliver` sends each until it is taken.

mod deliver;
mod notice;
mod queue;
mod send;

use std::sync::Arc;
use std::time::Duration;

use boxed::boxed;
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

use self::notice::Notice;
use self::send::{Sender, Undelivered};
use crate::auth::Auth;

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
    let all = write.hooks().all().await?;
    let is_new = !all.iter().any(|other| other.hook.name == hook.name);
    if is_new && all.len() >= MAX_LIST {
        return Err(Refusal::invalid(format!(
            "There are {MAX_LIST} hooks, which is the limit. Remove some."
        )));
    }
    let mut made = None;
    if hook.secret.is_empty() {
        hook.secret = send::new_secret();
        made = Some(hook.secret.clone());
    }
    send::key_of(&hook)?;
    send::target_of(&hook)?;
    let id = write.serial() + 1;
    write.hooks().save(id, &hook).await?;
    let name = hook.name;
    let change = if is_new {
        CredentialChange::HookAdd { name }
    } else {
        CredentialChange::HookSet { name }
    };
    write.log_credential(by, change);
    Ok(made)
}

pub async fn delete_hook(write: &mut Write<'_>, name: &str, by: &Actor) -> Result<()> {
    write.hooks().delete(name).await?;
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
    conn.hooks().get(name).await?.ok_or_else(absent)
}

async fn info(conn: &mut Conn, stored: StoredHook) -> Result<HookInfo> {
    let waiting = conn.hooks().count_deliveries(stored.id).await?;
    let hook = stored.hook;
    Ok(HookInfo {
        url: hook.shown_url(),
        name: hook.name,
        on: hook.on,
        channels: hook.channels,
        format: hook.format,
        waiting,
        error: stored.last_error,
        delivered_at: stored.delivered_at,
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

    #[boxed]
    pub async fn list(&self, caller: &Caller) -> Result<Vec<HookInfo>> {
        caller.need_admin_of_everything()?;
        let mut conn = self.db.read().await?;
        let mut all = Vec::new();
        for stored in conn.hooks().all().await? {
            all.push(info(&mut conn, stored).await?);
        }
        Ok(all)
    }

    #[boxed]
    pub async fn add(&self, hook: Hook, caller: &Caller) -> Result<CreatedHook> {
        caller.need_admin_of_everything()?;
        let hook = hook.checked()?;
        let (mut write, caller) = self.auth.begin(caller).await?;
        caller.need_admin_of_everything()?;
        let name = hook.name.clone();
        let given = hook.secret.clone();
        if write.hooks().get(&name).await?.is_some() {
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

    /// Changes a hook. It keeps its signing secret and its deliveries, and its URL unless a new one is given.
    #[boxed]
    pub async fn change(&self, hook: Hook, caller: &Caller) -> Result<()> {
        caller.need_admin_of_everything()?;
        let hook = hook.checked()?;
        let (mut write, caller) = self.auth.begin(caller).await?;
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

    /// Removes a hook, and drops the deliveries that wait for it.
    #[boxed]
    pub async fn remove(&self, name: &str, caller: &Caller) -> Result<()> {
        caller.need_admin_of_everything()?;
        let (mut write, caller) = self.auth.begin(caller).await?;
        caller.need_admin_of_everything()?;
        find(&mut write, name).await?;
        delete_hook(&mut write, name, caller.actor()).await?;
        write.commit().await
    }

    /// Sends one message at once, and never again. If that is taken, the hook's deliveries no longer wait.
    #[boxed]
    pub async fn test(&self, name: &str, caller: &Caller) -> Result<()> {
        caller.need_admin_of_everything()?;
        let stored = find(&mut self.db.read().await?, name).await?;
        let now = self.db.clock.now();
        let id = format!("msg_test{}", random::hex(8));
        let notice = Notice::test(caller.actor(), now);
        if let Err(Undelivered { why, .. }) =
            self.sender.send(&stored.hook, &id, &notice, now).await
        {
            let message =
                format!("The hook {name} failed: {why}. Check its URL, and its receiver.");
            return Err(Refusal::new(Cause::UpstreamFailed, message));
        }
        let mut write = self.db.write().await?;
        write.hooks().end_pause(stored.id).await?;
        write.commit().await
    }
}
