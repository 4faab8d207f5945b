//! Identity tokens that are passwords themselves, as a pod's is. That works for a publisher with the role `read`.

use std::sync::Arc;

use boxed::boxed;

use model::access::actor::{Actor, Job};
use model::access::{Caller, Identity, Role};
use model::api::Publisher;
use model::hash::Sha256;
use model::refusal::{Cause, Refusal, Result};

use super::Auth;
use super::checked_tokens::Checked;
use super::claims::run_of;
use super::oidc::{KEYS_LAST, LEEWAY, claimed_issuer, refused};
use super::publishers::{expiry_of, trusts};

/// Whether a secret begins as a JWT does: with `{"` in base64.
fn may_be_identity_token(secret: &str) -> bool {
    secret.starts_with("eyJ") && secret.matches('.').count() == 2
}

impl Auth {
    /// The caller that an identity token stands for. None for another secret, or if no publisher that reads names its issuer.
    #[boxed]
    pub(super) async fn by_identity_token(&self, token: &str) -> Result<Option<Caller>> {
        if !may_be_identity_token(token) {
            return Ok(None);
        }
        let hash = Sha256::of(token);
        let now = self.db.clock.now();
        let is_current = |checked: &Checked| {
            Arc::ptr_eq(&checked.publishers, &self.db.in_memory.publishers())
                && now < checked.at.plus(KEYS_LAST)
        };
        let mut checked = self.checked_tokens.0.get(&hash).filter(is_current);
        if checked.is_none() {
            checked = self
                .check_identity_token(token)
                .await
                .map_err(as_failed_login)?;
            if let Some(checked) = &checked {
                self.checked_tokens.0.insert(hash, checked.clone());
            }
        }
        match checked {
            Some(checked) if checked.identity.has_expired(now) => {
                Err(as_failed_login(refused("has expired. Get a new one.")))
            }
            checked => Ok(checked.map(|checked| Caller(Some(checked.identity)))),
        }
    }

    async fn check_identity_token(&self, token: &str) -> Result<Option<Checked>> {
        let Ok(issuer) = claimed_issuer(token) else {
            return Ok(None);
        };
        let reads = |publisher: &&Publisher| {
            publisher.grant.role == Role::Read && trusts(publisher, &issuer)
        };
        // Another replica may have added the publisher a moment ago.
        if !self.db.in_memory.publishers().iter().any(|one| reads(&one)) && self.db.is_reachable() {
            let _ = self.db.catch_up().await;
        }
        let publishers = self.db.in_memory.publishers();
        let readers: Vec<Publisher> = publishers.iter().filter(reads).cloned().collect();
        if readers.is_empty() {
            return Ok(None);
        }
        let (publisher, claims) = self.publisher_for(token, &issuer, &readers).await?;
        let job = Job {
            publisher: publisher.name,
            run: run_of(&claims),
        };
        let mut identity =
            Identity::new(Actor::Publisher(Box::new(job)), None, vec![publisher.grant]);
        identity.expires_at = Some(expiry_of(&claims).plus(LEEWAY));
        Ok(Some(Checked {
            identity: Arc::new(identity),
            publishers,
            at: self.db.clock.now(),
        }))
    }
}

/// An installer asks for another credential only after a 401.
fn as_failed_login(mut refusal: Refusal) -> Refusal {
    if refusal.cause == Cause::Forbidden {
        refusal.cause = Cause::Unauthenticated;
    }
    refusal
}
