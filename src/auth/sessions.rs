//! Browser sign-ins. They live in the database, so that they work on every replica.

use std::net::IpAddr;
use std::time::Duration;

use super::{Auth, Login, digest};
use crate::model::access::Caller;
use crate::model::refusal::Result;
use crate::model::time::Moment;
use crate::random;

pub const SESSION_LENGTH: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// Changes with the password, and differs between users who share one.
fn user_fingerprint(name: &str, password_hash: &str) -> [u8; 32] {
    digest(&format!("{name}:{password_hash}"))
}

impl Auth {
    /// The secret for the cookie, if the credential is accepted.
    pub async fn sign_in(&self, login: &Login, from: IpAddr) -> Result<Option<String>> {
        if self.check(login, from).await?.0.is_none() {
            return Ok(None);
        }
        let credentials = self.db.mirror.credentials().clone();
        let fingerprint = match credentials.users.get(&login.user) {
            Some(user) if !credentials.tokens.contains_key(&digest(&login.secret)) => {
                user_fingerprint(&login.user, &user.password_hash)
            }
            _ => digest(&login.secret),
        };
        let (secret, ends) = (random::hex(32), Moment::now().plus(SESSION_LENGTH));
        let mut write = self.db.write().await?;
        write.insert_session(&hex::encode(digest(&secret)), &hex::encode(fingerprint), ends).await?;
        write.commit().await?;
        Ok(Some(secret))
    }

    /// A visitor, once the session or the credential behind it has ended.
    pub async fn resume(&self, secret: &str) -> Result<Caller> {
        self.db.need_reachable()?;
        let stored = self.db.read().await?.session_fingerprint(&hex::encode(digest(secret))).await?;
        let mut fingerprint = [0; 32];
        if stored.is_none_or(|stored| hex::decode_to_slice(stored, &mut fingerprint).is_err()) {
            return Ok(Caller::default());
        }
        self.db.catch_up().await?;
        let credentials = self.db.mirror.credentials();
        if let Some(token) = credentials.tokens.get(&fingerprint) {
            return Ok(self.use_token(token));
        }
        let user =
            credentials.users.iter().find(|(name, user)| user_fingerprint(name, &user.password_hash) == fingerprint);
        Ok(Caller(user.map(|(_, user)| user.identity.clone())))
    }

    pub async fn sign_out(&self, secret: &str) -> Result<()> {
        let mut write = self.db.write().await?;
        write.delete_session(&hex::encode(digest(secret))).await?;
        write.commit().await
    }
}
