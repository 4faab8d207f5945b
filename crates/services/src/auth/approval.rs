//! The server's part of `wheelyard login` through a browser: someone approves a code, and the command gets a token.

use std::time::Duration;

use boxed::boxed;
use model::access::Caller;
use model::access::login_code::LoginCode;
use model::api::{CreatedToken, LoginClaim, NewToken};
use model::refusal::{Refusal, Result};

use super::Auth;
use super::tokens::issue;

/// The command asks every second, so this is only for a slow network.
const COLLECTED_WITHIN: Duration = Duration::from_secs(2 * 60);
const LOOK_EVERY: Duration = Duration::from_millis(250);
const LOOKS: usize = 20;

impl Auth {
    /// The name of the user that the caller is.
    pub fn need_user(caller: &Caller) -> Result<&str> {
        caller.identity()?.user().ok_or_else(|| {
            Refusal::forbidden(format!(
                "{} is no user. Sign out, and sign in as yourself.",
                caller.actor()
            ))
        })
    }

    /// Waits a little for a terminal to take the token of an approved code, and says whether one has.
    /// The server first hears of a code when it is approved, so nothing else tells a live one from a dead one.
    #[boxed]
    pub async fn is_login_collected(&self, code: LoginCode) -> Result<bool> {
        for _ in 0..LOOKS {
            tokio::time::sleep(LOOK_EVERY).await;
            let mut conn = self.db.read().await?;
            let approver = conn
                .credentials()
                .login_fingerprint(code, self.db.clock.now())
                .await?;
            if approver.is_none() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[boxed]
    pub async fn approve_login(&self, code: LoginCode, caller: &Caller) -> Result<()> {
        Self::need_user(caller)?;
        let (mut write, caller) = self.begin(caller).await?;
        let fingerprint = caller
            .identity()?
            .fingerprint
            .ok_or_else(|| Refusal::internal("a user has no fingerprint"))?;
        let ends = write.now.plus(COLLECTED_WITHIN);
        if !write
            .credentials()
            .insert_login(code, fingerprint, ends)
            .await?
        {
            return Err(Refusal::invalid(
                "Someone else has approved that code. Run 'wheelyard login' again.",
            ));
        }
        write.commit().await
    }

    /// Gives a personal token, once someone has approved the secret's code.
    #[boxed]
    pub async fn claim_login(&self, claim: LoginClaim) -> Result<Option<CreatedToken>> {
        let code = LoginCode::of_secret(&claim.secret);
        let now = self.db.clock.now();
        // Anyone can ask, and must not get the write lock for it.
        let approver = self
            .db
            .read()
            .await?
            .credentials()
            .login_fingerprint(code, now)
            .await?;
        if approver.is_none() {
            return Ok(None);
        }
        let mut write = self.db.write().await?;
        let Some(fingerprint) = write.credentials().login_fingerprint(code, now).await? else {
            return Ok(None);
        };
        write.credentials().delete_login(code).await?;
        let new = NewToken {
            name: claim.name,
            grant: None,
            expires: None,
            personal: true,
        };
        let created = issue(&mut write, new, &self.by_fingerprint(&fingerprint)).await?;
        write.commit().await.map(|()| Some(created))
    }
}
