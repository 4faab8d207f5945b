//! Who a request is from, and the credentials that say so.

mod approval;
mod checked_tokens;
mod claims;
mod discovery;
mod groups;
pub mod htpasswd;
mod id_token;
mod legacy;
mod login;
mod oidc;
mod passwords;
mod people;
mod provider;
mod publishers;
mod sessions;
mod tokens;
mod users;
mod workloads;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use boxed::boxed;
use parking_lot::Mutex;

use model::access::{Caller, Identity};
use model::hash::Sha256;
use model::refusal::Result;
use model::time::Moment;
use store::config::SignOn;
use store::db::{Db, StoredToken, StoredUser, Write};
use system::outbound::Trust;

pub use groups::{delete_group, save_group};
pub use login::Login;
pub use provider::{Attempt, Provider};
pub use publishers::{delete_publisher, insert_publisher};
pub use sessions::{SESSION_LENGTH, SignIn};
pub use tokens::set_admin_token;
pub use users::check_new_password;

/// A token's last use is kept to this many seconds, so that requests seldom take a lock.
const USE_PRECISION: i64 = 60;

pub struct Auth {
    db: Arc<Db>,
    passwords: passwords::Checker,
    issuers: oidc::Issuers,
    checked_tokens: checked_tokens::CheckedTokens,
    /// The provider of single sign-on, if that is set up.
    pub provider: Option<Provider>,
    /// How long a sign-in through the provider vouches for someone.
    vouched_for: Duration,
    /// What CI systems must put in the `aud` claim.
    pub audience: String,
    /// Uses of tokens, by name, that the database has yet to hear of.
    uses: Mutex<HashMap<String, Moment>>,
}

impl Auth {
    pub fn new(db: Arc<Db>, trust: Trust, audience: String, sign_on: &SignOn) -> Result<Self> {
        let provider = Provider::new(sign_on, trust.clone())?;
        Ok(Self {
            db,
            passwords: passwords::Checker::new(),
            issuers: oidc::Issuers::new(trust),
            checked_tokens: Default::default(),
            provider,
            vouched_for: sign_on.oidc_token_lifetime,
            audience,
            uses: Mutex::default(),
        })
    }

    /// Credentials that are not accepted make a visitor, who is asked for better ones wherever any are needed.
    /// An identity token is refused with the reason instead, which its sender can hardly guess.
    #[boxed]
    pub async fn authenticate(&self, header: Option<&[u8]>, from: IpAddr) -> Result<Caller> {
        let Some(login) = header.and_then(Login::from_header) else {
            return Ok(Caller::default());
        };
        if let Some(caller) = self.by_identity_token(login.secret.trim()).await? {
            return Ok(caller);
        }
        self.check(&login, from).await
    }

    /// A token, or a password that this address has lately proven, is accepted from memory alone.
    async fn check(&self, login: &Login, from: IpAddr) -> Result<Caller> {
        if let Some(caller) = self.by_token(login) {
            return Ok(caller);
        }
        if let Some(user) = self.user_with_password(&login.user) {
            // An imported hash is about to be replaced, which would end a request that it had let in.
            let awaits_rehash =
                !passwords::is_current(&user.password_hash) && self.db.is_reachable();
            if !awaits_rehash && self.passwords.remembers(login, &user, from) {
                return Ok(Caller(Some(user.identity.clone())));
            }
        }
        Box::pin(self.check_afresh(login, from)).await
    }

    fn user_with_password(&self, name: &str) -> Option<Arc<StoredUser>> {
        self.db
            .in_memory
            .user(name)
            .filter(|user| user.has_password())
    }

    fn by_token(&self, login: &Login) -> Option<Caller> {
        self.db
            .in_memory
            .token(&Sha256::of(&login.secret))
            .map(|token| self.use_token(&token))
    }

    async fn check_afresh(&self, login: &Login, from: IpAddr) -> Result<Caller> {
        // Another replica may have made the credential a moment ago.
        if self.db.is_reachable()
            && self.db.catch_up().await.is_ok()
            && let Some(caller) = self.by_token(login)
        {
            return Ok(caller);
        }
        self.check_password(login, from).await
    }

    /// Starts a change, and gives the caller as its credential is now. Rights are checked on that one.
    pub async fn begin(&self, caller: &Caller) -> Result<(Write<'_>, Caller)> {
        let write = self.db.write().await?;
        let caller = caller
            .confirmed(|fingerprint| self.db.in_memory.identity(fingerprint))?
            .unexpired(write.now)?;
        Ok((write, caller))
    }

    /// When a credential ends: at its expiry, or once its owner's last sign-in through the provider is too long ago.
    fn end_of(&self, identity: &Identity) -> Option<Moment> {
        let lapses_at = identity.signed_in_at.map(|at| at.plus(self.vouched_for));
        lapses_at.into_iter().chain(identity.expires_at).min()
    }

    /// Someone without a group is a stranger, who must not see even what any credential may.
    fn is_valid(&self, identity: &Identity, now: Moment) -> bool {
        !identity.grants.is_empty() && self.end_of(identity).is_none_or(|end| now < end)
    }

    fn by_fingerprint(&self, fingerprint: &Sha256) -> Caller {
        if let Some(token) = self.db.in_memory.token(fingerprint) {
            return self.use_token(&token);
        }
        let user = self.db.in_memory.identity(fingerprint);
        Caller(user.filter(|user| self.is_valid(user, self.db.clock.now())))
    }

    fn use_token(&self, token: &StoredToken) -> Caller {
        let now = self.db.clock.now();
        if !self.is_valid(&token.identity, now) {
            return Caller::default();
        }
        if (now.seconds() - token.noted_at.load(Relaxed)).abs() >= USE_PRECISION {
            token.noted_at.store(now.seconds(), Relaxed);
            self.uses.lock().insert(token.name.clone(), now);
        }
        Caller(Some(token.identity.clone()))
    }

    pub async fn save_token_uses(&self) -> Result<()> {
        let uses = self.uses.lock().clone();
        if uses.is_empty() {
            return Ok(());
        }
        let mut write = self.db.write().await?;
        for (name, at) in &uses {
            write.tokens().note_use(name, *at).await?;
        }
        write.commit().await?;
        self.uses
            .lock()
            .retain(|name, at| uses.get(name) != Some(at));
        Ok(())
    }
}
