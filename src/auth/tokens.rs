//! Tokens. Only their hashes are stored.

use std::path::Path;

use super::{Auth, digest};
use crate::blobs::write_durably;
use crate::config::parse_duration;
use crate::db::Write;
use crate::model::access::{Caller, Grant, Role, check_credential_name};
use crate::model::api::{CreatedToken, NewToken, TokenInfo};
use crate::model::refusal::{Refusal, Result};
use crate::model::time::Moment;
use crate::packaging::text::quote;
use crate::random;

/// Lets secret scanners know a token.
pub const TOKEN_PREFIX: &str = "wy_";
pub const ADMIN_TOKEN_FILE: &str = "admin.token";
const ADMIN: &str = "admin";

/// Letters, digits and `_` only, so that it needs no escaping in a URL.
pub fn new_secret() -> String {
    format!("{TOKEN_PREFIX}{}", random::hex(24))
}

/// Users and publishers never expire, so a token that does may not make them.
pub fn need_lasting(caller: &Caller) -> Result<()> {
    match caller.identity()?.expires_at {
        None => Ok(()),
        Some(_) => Err(Refusal::forbidden(format!(
            "{} expires, and cannot make a credential that does not. Use a token without --expires.",
            caller.name()
        ))),
    }
}

/// Replaces the token named `admin`. A secret that was not supplied is made, and written to the data folder.
pub async fn set_admin_token(write: &mut Write<'_>, supplied: Option<&str>, data: &Path, actor: &str) -> Result<()> {
    let secret = supplied.map_or_else(new_secret, str::to_owned);
    let info = TokenInfo {
        name: ADMIN.to_owned(),
        grant: Grant::everywhere(Role::Admin),
        created_at: Moment::now(),
        created_by: actor.to_owned(),
        expires_at: None,
        last_used_at: None,
    };
    write.delete_token(ADMIN).await?;
    if !write.insert_token(&info, &hex::encode(digest(&secret)), None).await? {
        return Err(Refusal::invalid("WHEELYARD_ADMIN_TOKEN is the secret of another token. Choose a new one."));
    }
    let file = data.join(ADMIN_TOKEN_FILE);
    match supplied {
        None => write_durably(&file, format!("{secret}\n").as_bytes())?,
        Some(_) if std::fs::read_to_string(&file).is_ok_and(|old| old.trim() != secret) => std::fs::remove_file(file)?,
        Some(_) => {}
    }
    write.log_credential(actor, "token-create", format!("{ADMIN}: {}", info.grant)).await
}

impl Auth {
    pub async fn tokens(&self, caller: &Caller) -> Result<Vec<TokenInfo>> {
        let admin = caller.need_role(Role::Admin)?;
        self.save_token_uses().await?;
        let mut tokens = self.db.read().await?.tokens().await?;
        tokens.retain(|token| admin.grant.covers(&token.grant));
        Ok(tokens)
    }

    pub async fn create_token(&self, new: NewToken, caller: &Caller) -> Result<CreatedToken> {
        let NewToken { name, grant, expires } = new;
        caller.need_to_manage(&grant)?;
        check_credential_name(&name)?;
        let (now, latest) = (Moment::now(), caller.identity()?.expires_at);
        let read = |text: &str| {
            let length = parse_duration(text).and_then(|length| match length.is_zero() {
                true => Err("write a time above zero".to_owned()),
                false => Ok(length),
            });
            length.map_err(|cure| Refusal::invalid(format!("{} is no time for a token to last: {cure}.", quote(text))))
        };
        let expires_at = expires.as_deref().map(read).transpose()?.map(|length| now.plus(length)).or(latest);
        if let Some(latest) = latest.filter(|latest| expires_at > Some(*latest)) {
            return Err(Refusal::forbidden(format!(
                "{} expires at {}, and cannot make a token that outlasts it. Give a shorter --expires.",
                caller.name(),
                latest.to_the_second()
            )));
        }
        let created_by = caller.name().to_owned();
        let info = TokenInfo { name, grant, created_at: now, created_by, expires_at, last_used_at: None };
        let token = new_secret();
        let mut write = self.db.write().await?;
        if !write.insert_token(&info, &hex::encode(digest(&token)), None).await? {
            return Err(Refusal::invalid(format!(
                "A token named {} exists already. Revoke it first, or choose another name.",
                info.name
            )));
        }
        write.log_credential(caller.name(), "token-create", format!("{}: {}", info.name, info.grant)).await?;
        write.commit().await?;
        Ok(CreatedToken { token, info })
    }

    pub async fn revoke_token(&self, name: &str, caller: &Caller) -> Result<()> {
        caller.need_role(Role::Admin)?;
        let mut write = self.db.write().await?;
        let Some(token) = write.tokens().await?.into_iter().find(|token| token.name == name) else {
            return Err(Refusal::absent(format!(
                "There is no token {}. 'wheelyard token list' shows them.",
                quote(name)
            )));
        };
        caller.need_to_manage(&token.grant)?;
        write.delete_token(name).await?;
        write.log_credential(caller.name(), "token-revoke", token.name).await?;
        write.commit().await
    }
}
