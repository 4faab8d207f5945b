//! Who a request is from, and the credentials that say so.

pub mod htpasswd;
mod legacy;
mod oidc;
mod passwords;
mod publishers;
mod sessions;
mod tokens;
mod users;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use parking_lot::Mutex;
pub use sessions::SESSION_LENGTH;
use sha2::{Digest, Sha256};
pub use tokens::{ADMIN_TOKEN_FILE, set_admin_token};

use crate::db::{Db, StoredToken};
use crate::model::access::Caller;
use crate::model::refusal::Result;
use crate::model::time::Moment;
use crate::outbound::Trust;

/// A token's last use is kept to this many seconds, so that requests seldom take a lock.
const USE_PRECISION: i64 = 60;

pub struct Auth {
    db: Arc<Db>,
    passwords: passwords::Checker,
    issuers: oidc::Issuers,
    /// What CI systems must put in the `aud` claim.
    pub audience: String,
    /// Uses of tokens, by name, that the database has yet to hear of.
    uses: Mutex<HashMap<String, Moment>>,
}

/// A user name, which a token makes no use of, and a secret.
pub struct Login {
    pub user: String,
    pub secret: String,
}

impl Login {
    /// Reads an `Authorization` header. pip and twine send Latin-1 where browsers and uv send UTF-8.
    fn from_header(header: &[u8]) -> Option<Self> {
        let (scheme, value) = str::from_utf8(header).ok()?.trim().split_once(' ')?;
        if scheme.eq_ignore_ascii_case("bearer") {
            return Some(Self { user: String::new(), secret: value.trim().to_owned() });
        }
        let bytes =
            STANDARD_PAD_INDIFFERENT.decode(value.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
        let (user, secret) = bytes.split_at(bytes.iter().position(|byte| *byte == b':')?);
        let text = |bytes| str::from_utf8(bytes).map_or_else(|_| latin1(bytes), str::to_owned);
        Some(Self { user: text(user), secret: text(&secret[1..]) })
    }
}

fn latin1(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}

fn digest(secret: &str) -> [u8; 32] {
    Sha256::digest(secret).into()
}

impl Auth {
    pub fn new(db: Arc<Db>, trust: Trust, audience: String) -> Self {
        let (passwords, issuers) = (passwords::Checker::new(), oidc::Issuers::new(trust));
        Self { db, passwords, issuers, audience, uses: Mutex::default() }
    }

    /// Credentials that are not accepted make a visitor, who is asked for better ones wherever any are needed.
    pub async fn authenticate(&self, header: Option<&[u8]>, from: IpAddr) -> Result<Caller> {
        match header.and_then(Login::from_header) {
            Some(login) => self.check(&login, from).await,
            None => Ok(Caller::default()),
        }
    }

    async fn check(&self, login: &Login, from: IpAddr) -> Result<Caller> {
        match self.recall(login) {
            Some(caller) => Ok(caller),
            None => Box::pin(self.check_afresh(login, from)).await,
        }
    }

    /// Accepts a token or a recently proven password, from memory alone.
    fn recall(&self, login: &Login) -> Option<Caller> {
        let credentials = self.db.mirror.credentials();
        if let Some(token) = credentials.tokens.get(&digest(&login.secret)) {
            return Some(self.use_token(token));
        }
        let user = credentials.users.get(&login.user)?;
        self.passwords.remembers(login, &user.password_hash).then(|| Caller(Some(user.identity.clone())))
    }

    async fn check_afresh(&self, login: &Login, from: IpAddr) -> Result<Caller> {
        // Another replica may have made the credential a moment ago.
        if self.db.is_reachable()
            && self.db.catch_up().await.is_ok()
            && let Some(caller) = self.recall(login)
        {
            return Ok(caller);
        }
        self.check_password(login, from).await
    }

    fn use_token(&self, token: &StoredToken) -> Caller {
        let now = Moment::now();
        if token.identity.expires_at.is_some_and(|end| end <= now) {
            return Caller::default();
        }
        if now.seconds() - token.noted_at.load(Relaxed) >= USE_PRECISION {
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
            write.note_token_use(name, *at).await?;
        }
        write.commit().await?;
        self.uses.lock().retain(|name, at| uses.get(name) != Some(at));
        Ok(())
    }
}
