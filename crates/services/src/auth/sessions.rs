//! Browser sign-ins. They live in the database, so that they work on every replica.

use std::net::IpAddr;
use std::time::Duration;

use boxed::boxed;
use model::access::Caller;
use model::hash::Sha256;
use model::random;
use model::refusal::{Refusal, Result};
use model::time::Moment;
use store::db::Write;

use super::{Auth, Login};

pub const SESSION_LENGTH: Duration = Duration::from_secs(7 * 24 * 60 * 60);

const MOST_LISTED: usize = 200;

pub struct SignIn {
    /// The hash of its secret.
    pub id: Sha256,
    pub began_at: Moment,
    pub ends_at: Moment,
}

impl SignIn {
    pub fn is_of(&self, secret: &str) -> bool {
        self.id == Sha256::of(secret)
    }
}

/// Gives the secret for the cookie.
pub(super) async fn start_session(write: &mut Write<'_>, fingerprint: Sha256) -> Result<String> {
    let secret = random::hex(32);
    let ends = write.now.plus(SESSION_LENGTH);
    write
        .credentials()
        .insert_session(Sha256::of(&secret), fingerprint, ends)
        .await?;
    Ok(secret)
}

impl Auth {
    /// The secret for the cookie, if the credential is accepted.
    #[boxed]
    pub async fn sign_in(&self, login: &Login, from: IpAddr) -> Result<Option<String>> {
        let Caller(identity) = self.check(login, from).await?;
        let Some(fingerprint) = identity.and_then(|identity| identity.fingerprint) else {
            return Ok(None);
        };
        let mut write = self.db.write().await?;
        let secret = start_session(&mut write, fingerprint).await?;
        write.commit().await?;
        Ok(Some(secret))
    }

    /// Gives the caller whose session this is: a visitor, once the session or the credential behind it has ended.
    #[boxed]
    pub async fn resume(&self, secret: &str) -> Result<Caller> {
        self.db.need_reachable()?;
        let Some(fingerprint) = self.find_session(secret).await? else {
            return Ok(Caller::default());
        };
        self.db.catch_up().await?;
        Ok(self.by_fingerprint(&fingerprint))
    }

    /// The fingerprint of the credential behind a session that has not ended.
    async fn find_session(&self, secret: &str) -> Result<Option<Sha256>> {
        let mut conn = self.db.read().await?;
        conn.credentials()
            .session_fingerprint(Sha256::of(secret), self.db.clock.now())
            .await
    }

    /// The sign-ins that were made with the caller's credential, newest first.
    #[boxed]
    pub async fn sign_ins(&self, caller: &Caller) -> Result<Vec<SignIn>> {
        let Some(fingerprint) = caller.identity()?.fingerprint else {
            return Ok(Vec::new());
        };
        let mut conn = self.db.read().await?;
        let now = self.db.clock.now();
        let sessions = conn
            .credentials()
            .sessions_of(fingerprint, now, MOST_LISTED)
            .await?;
        let sign_in = |(id, ends_at): (Sha256, Moment)| SignIn {
            id,
            began_at: ends_at.minus(SESSION_LENGTH),
            ends_at,
        };
        Ok(sessions.into_iter().map(sign_in).collect())
    }

    /// Ends one of the caller's own sign-ins.
    #[boxed]
    pub async fn end_sign_in(&self, id: &str, caller: &Caller) -> Result<()> {
        let own = self.sign_ins(caller).await?;
        let Some(sign_in) = own.iter().find(|sign_in| sign_in.id.to_string() == id) else {
            return Err(Refusal::absent(
                "You have no such sign-in. It may have ended already.",
            ));
        };
        let mut write = self.db.write().await?;
        write.credentials().delete_session(sign_in.id).await?;
        write.commit().await
    }

    #[boxed]
    pub async fn sign_out(&self, secret: &str) -> Result<()> {
        // Anyone can send a cookie, and must not get the write lock for it.
        if self.find_session(secret).await?.is_none() {
            return Ok(());
        }
        let mut write = self.db.write().await?;
        write
            .credentials()
            .delete_session(Sha256::of(secret))
            .await?;
        write.commit().await
    }
}
