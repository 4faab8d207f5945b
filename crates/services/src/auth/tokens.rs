//! Tokens. Only their hashes are stored.

use std::path::Path;
use std::time::Duration;

use boxed::boxed;
use model::access::actor::System;
use model::access::{Caller, Grant, Identity, Role, check_credential_name};
use model::advice::Advice;
use model::api::{CreatedToken, NewToken, Rotation, TokenInfo, Whoami};
use model::glob::Glob;
use model::hash::Sha256;
use model::journal::event::CredentialChange;
use model::random;
use model::refusal::{Refusal, Result};
use model::time::Moment;
use store::config::parse_wait;
use store::db::Write;
use system::data_folder::ADMIN_TOKEN_FILE;
use system::files::write_durably;
use wheel::packaging::text::quote;

use super::Auth;

/// Lets secret scanners know a token.
pub const TOKEN_PREFIX: &str = "wy_";

const ADMIN: &str = "admin";
const MOST_PERSONAL_TOKENS: usize = 100;

/// Makes a secret of letters, digits and `_` only, so that it needs no escaping in a URL.
pub fn new_secret() -> String {
    format!("{TOKEN_PREFIX}{}", random::hex(24))
}

/// Reads how long a token is to last.
pub fn parse_lifetime(text: &str) -> Result<Duration> {
    parse_wait(text).map_err(|cure| {
        Refusal::invalid(format!(
            "{} is no time for a token to last: {cure}.",
            quote(text)
        ))
    })
}

/// Replaces the token named `admin`. A secret that was not supplied is made, and written to the data folder.
pub async fn set_admin_token(
    write: &mut Write<'_>,
    supplied: Option<&str>,
    data: &Path,
    by: System,
) -> Result<()> {
    let secret = supplied.map_or_else(new_secret, str::to_owned);
    let info = TokenInfo {
        name: ADMIN.to_owned(),
        grant: Grant::everywhere(Role::Admin),
        created_at: write.now,
        created_by: by.into(),
        expires_at: None,
        last_used_at: None,
        owner: None,
    };
    write.tokens().delete(ADMIN).await?;
    if !write
        .tokens()
        .insert(&info, Sha256::of(&secret), None)
        .await?
    {
        return Err(Refusal::invalid(
            "WHEELYARD_ADMIN_TOKEN is the secret of another token. Choose a new one.",
        ));
    }
    let file = data.join(ADMIN_TOKEN_FILE);
    match supplied {
        None => write_durably(&file, format!("{secret}\n").as_bytes())?,
        Some(_) if std::fs::read_to_string(&file).is_ok_and(|old| old.trim() != secret) => {
            std::fs::remove_file(file)?
        }
        Some(_) => {}
    }
    write.log_credential(
        &info.created_by,
        CredentialChange::TokenCreate {
            name: info.name,
            grant: info.grant,
        },
    );
    Ok(())
}

/// Admins have tokens to manage, and users their own.
fn need_user_or_admin(caller: &Caller) -> Result<&Identity> {
    match caller.identity()? {
        identity if identity.user().is_some() => Ok(identity),
        _ => caller.need_role(Role::Admin),
    }
}

/// A credential hands out no secret that outlasts it.
fn need_to_outlast(caller: &Caller, expires_at: Option<Moment>) -> Result<()> {
    match caller.identity()?.expires_at {
        Some(latest) if expires_at.is_none_or(|end| end > latest) => {
            let maker = caller.actor();
            let end = latest.to_the_second();
            let message =
                format!("{maker} expires at {end}, and cannot make a token that outlasts it.");
            Err(Refusal::forbidden(message).advising(Advice::ExpireSooner))
        }
        _ => Ok(()),
    }
}

/// The limit for a personal token, which must lie within its maker's rights of today.
fn personal_limit(maker: &Identity, wanted: Option<Grant>) -> Result<Grant> {
    let widest = maker
        .limit
        .clone()
        .unwrap_or(Grant::everywhere(Role::Admin));
    let Some(wanted) = wanted else {
        return Ok(widest);
    };
    wanted.check()?;
    // An empty list only says that the token has no limit of its own.
    let asked_or_own = |asked: &Vec<_>, own: &Vec<_>| {
        if asked.is_empty() {
            own.clone()
        } else {
            asked.clone()
        }
    };
    let within = |own: &Grant| Grant {
        role: wanted.role,
        channels: asked_or_own(&wanted.channels, &own.channels),
        projects: asked_or_own(&wanted.projects, &own.projects),
    };
    let reaches = |channel: &Glob| {
        let one = |own: &Grant| Grant {
            channels: vec![channel.clone()],
            ..within(own)
        };
        maker.grants.iter().any(|own| own.covers(&one(own)))
    };
    let is_within_owner = if wanted.channels.is_empty() {
        maker.grants.iter().any(|own| own.covers(&within(own)))
    } else {
        wanted.channels.iter().all(reaches)
    };
    if !is_within_owner || !widest.covers(&within(&widest)) {
        let message = format!(
            "{} cannot give a token {wanted}, which is more than it has. Ask for less.",
            maker.actor
        );
        return Err(Refusal::forbidden(message));
    }
    Ok(within(&widest))
}

fn is_admin(caller: &Caller) -> bool {
    caller.need_role(Role::Admin).is_ok()
}

/// Decides who owns a new token, if anyone, and what it may do. Only admins make tokens without an owner.
fn owner_and_grant(
    caller: &Caller,
    wanted: Option<Grant>,
    personal: bool,
) -> Result<(Option<&str>, Grant)> {
    let maker = caller.identity()?;
    if let Some(user) = maker.user()
        && (personal || !is_admin(caller))
    {
        return Ok((Some(user), personal_limit(maker, wanted)?));
    }
    if personal {
        return Err(Refusal::forbidden(format!(
            "{} is no user, so it has no personal tokens. Log in as one.",
            maker.actor
        )));
    }
    let Some(grant) = wanted else {
        return Err(Refusal::invalid(
            "A token for a service needs a role. Give one.",
        ));
    };
    caller.need_to_manage(&grant)?;
    Ok((None, grant))
}

/// Stores a new token for `caller`, whose credential has been confirmed.
pub(super) async fn issue(
    write: &mut Write<'_>,
    new: NewToken,
    caller: &Caller,
) -> Result<CreatedToken> {
    let maker = need_user_or_admin(caller)?;
    let (owner, grant) = owner_and_grant(caller, new.grant, new.personal)?;
    let name = new.name;
    check_credential_name(&name)?;
    let now = write.now;
    let expires_at = match new.expires.as_deref() {
        Some(lifetime) => Some(now.plus(parse_lifetime(lifetime)?)),
        None => maker.expires_at,
    };
    need_to_outlast(caller, expires_at)?;
    if let Some(owner) = owner
        && write.tokens().of_user(owner).await?.len() >= MOST_PERSONAL_TOKENS
    {
        let message =
            format!("{owner} has {MOST_PERSONAL_TOKENS} tokens, which is the limit. Revoke some.");
        return Err(Refusal::invalid(message).advising(Advice::ListTokens));
    }
    let info = TokenInfo {
        name: owner.map_or_else(|| name.clone(), |owner| format!("{owner}:{name}")),
        grant,
        created_at: now,
        created_by: maker.actor.clone(),
        expires_at,
        last_used_at: None,
        owner: owner.map(str::to_owned),
    };
    let token = new_secret();
    if !write
        .tokens()
        .insert(&info, Sha256::of(&token), None)
        .await?
    {
        return Err(Refusal::invalid(format!(
            "A token named {} exists already. Revoke it first, or choose another name.",
            info.name
        )));
    }
    let change = match owner {
        Some(_) => CredentialChange::TokenCreatePersonal {
            name: info.name.clone(),
            access: info.access(),
        },
        None => CredentialChange::TokenCreate {
            name: info.name.clone(),
            grant: info.grant.clone(),
        },
    };
    write.log_credential(caller.actor(), change);
    Ok(CreatedToken { token, info })
}

/// Finds a token by name. A user's own may be named without its owner.
async fn find(write: &mut Write<'_>, name: &str, caller: &Caller) -> Result<TokenInfo> {
    let mut candidates = Vec::new();
    if is_admin(caller) {
        candidates.push(name.to_owned());
    }
    if let Some(user) = caller.identity()?.user() {
        let prefix = format!("{user}:");
        candidates.push(format!("{prefix}{}", name.trim_start_matches(&prefix)));
    }
    for name in candidates {
        if let Some(token) = write.tokens().get(&name).await? {
            return Ok(token);
        }
    }
    Err(Refusal::absent(format!("There is no token {}.", quote(name))).advising(Advice::ListTokens))
}

/// Whether the token is the caller's own, and has no more rights than the credential that asks.
fn is_own(token: &TokenInfo, asker: &Identity) -> bool {
    token.owner.is_some()
        && token.owner.as_deref() == asker.user()
        && asker
            .limit
            .as_ref()
            .is_none_or(|limit| limit.covers(&token.grant))
}

fn need_to_rotate(caller: &Caller, token: &TokenInfo) -> Result<()> {
    let asker = caller.identity()?;
    match &token.owner {
        Some(_) if is_own(token, asker) => {}
        Some(owner) => {
            let message = format!(
                "{} acts as {owner}, so only they can rotate it, with as many rights. Revoke it instead.",
                token.name
            );
            return Err(Refusal::forbidden(message));
        }
        None => caller.need_to_manage(&token.grant)?,
    }
    if token.name == ADMIN {
        return Err(Refusal::invalid(
            "The data folder has a copy of the token admin. Use 'wheelyard reset-admin-token'.",
        ));
    }
    need_to_outlast(caller, token.expires_at)
}

impl Auth {
    pub fn whoami(&self, caller: &Caller) -> Result<Whoami> {
        let identity = caller.identity()?;
        let user = identity
            .user()
            .and_then(|name| self.db.in_memory.user(name));
        Ok(Whoami {
            actor: identity.actor.clone(),
            token: identity.token.clone(),
            grants: identity.grants.clone(),
            limit: identity
                .limit
                .clone()
                .filter(|limit| !limit.is_admin_of_everything()),
            groups: user.map(|user| user.groups.clone()).unwrap_or_default(),
            expires_at: self.end_of(identity),
        })
    }

    /// The rights that an admin must have to manage a token. Those of a personal one are its owner's.
    fn rights_behind(&self, token: &TokenInfo) -> Vec<Grant> {
        match &token.owner {
            Some(owner) => self
                .db
                .in_memory
                .user(owner)
                .map(|user| user.identity.grants.clone())
                .unwrap_or_default(),
            None => vec![token.grant.clone()],
        }
    }

    /// The caller's own tokens, and those that it may manage.
    #[boxed]
    pub async fn tokens(&self, caller: &Caller) -> Result<Vec<TokenInfo>> {
        let asker = need_user_or_admin(caller)?;
        // The list is worth showing without the last few seconds' uses.
        let _ = self.save_token_uses().await;
        let mut tokens = match asker.user() {
            Some(user) if !is_admin(caller) => self.db.read().await?.tokens().of_user(user).await?,
            _ => self.db.read().await?.tokens().all().await?,
        };
        let is_of_asker =
            |token: &TokenInfo| token.owner.is_some() && token.owner.as_deref() == asker.user();
        tokens.retain(|token| is_of_asker(token) || asker.manages_all(&self.rights_behind(token)));
        for token in &mut tokens {
            let owner = token
                .owner
                .as_deref()
                .and_then(|name| self.db.in_memory.user(name));
            let lapses_at = owner.and_then(|owner| self.end_of(&owner.identity));
            token.expires_at = lapses_at.into_iter().chain(token.expires_at).min();
        }
        Ok(tokens)
    }

    #[boxed]
    pub async fn create_token(&self, new: NewToken, caller: &Caller) -> Result<CreatedToken> {
        need_user_or_admin(caller)?;
        let (mut write, caller) = self.begin(caller).await?;
        let created = issue(&mut write, new, &caller).await?;
        write.commit().await.map(|()| created)
    }

    #[boxed]
    pub async fn revoke_token(&self, name: &str, caller: &Caller) -> Result<()> {
        need_user_or_admin(caller)?;
        let (mut write, caller) = self.begin(caller).await?;
        let token = find(&mut write, name, &caller).await?;
        if !is_own(&token, caller.identity()?) {
            caller.need_to_manage_all(&self.rights_behind(&token))?;
        }
        write.tokens().delete(&token.name).await?;
        write.log_credential(
            caller.actor(),
            CredentialChange::TokenRevoke { name: token.name },
        );
        write.commit().await
    }

    /// Gives a token a new secret. One that expires lasts as long again.
    #[boxed]
    pub async fn rotate_token(
        &self,
        name: &str,
        rotation: Rotation,
        caller: &Caller,
    ) -> Result<CreatedToken> {
        need_user_or_admin(caller)?;
        let (mut write, caller) = self.begin(caller).await?;
        let old = find(&mut write, name, &caller).await?;
        need_to_rotate(&caller, &old)?;
        let asker = caller.identity()?;
        let now = write.now;
        let renewed = old
            .expires_at
            .map(|end| now.plus(end.since(old.created_at)));
        let expires_at = renewed.into_iter().chain(asker.expires_at).min();
        let overlap_ends = now.plus(rotation.overlap.map(|period| period.0).unwrap_or_default());
        let old_ends_at = old
            .expires_at
            .map_or(overlap_ends, |end| end.min(overlap_ends));
        let token = new_secret();
        let info = TokenInfo {
            created_at: now,
            created_by: asker.actor.clone(),
            expires_at,
            ..old
        };
        write
            .tokens()
            .rotate(&info, Sha256::of(&token), old_ends_at)
            .await?;
        write.log_credential(
            caller.actor(),
            CredentialChange::TokenRotate {
                name: info.name.clone(),
            },
        );
        write.commit().await.map(|()| CreatedToken { token, info })
    }
}
