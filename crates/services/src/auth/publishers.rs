//! Trusted publishers: CI jobs that exchange an identity token for a short-lived token of ours.

use std::collections::BTreeSet;
use std::time::Duration;

use boxed::boxed;
use serde_json::Value;

use model::access::actor::Actor;
use model::access::{Caller, Role};
use model::advice::Advice;
use model::api::{CreatedToken, Publisher, TokenInfo};
use model::hash::Sha256;
use model::journal::event::CredentialChange;
use model::random;
use model::refusal::{Refusal, Result};
use model::time::{DAY, Moment};
use store::db::Write;
use wheel::packaging::text::quote;

use super::claims::{FOREIGN_CODE_EVENT, check, fits, is_unwanted_event, issuer_url, run_of, text};
use super::oidc::{Claims, LEEWAY, refused};
use super::tokens::{new_secret, parse_lifetime};
use super::{Auth, oidc};
use model::access::actor::Job;

const MINTED_TOKENS_LAST: Duration = Duration::from_secs(15 * 60);
const LONGEST_LIFETIME: Duration = DAY;

fn lifetime(publisher: &Publisher) -> Result<Duration> {
    let Some(text) = publisher.lifetime.as_deref() else {
        return Ok(MINTED_TOKENS_LAST);
    };
    let lifetime = parse_lifetime(text)?;
    if lifetime > LONGEST_LIFETIME {
        return Err(Refusal::invalid(
            "A minted token lasts a day at most. Give a shorter lifetime.",
        ));
    }
    Ok(lifetime)
}

pub(super) fn trusts(publisher: &Publisher, issuer: &str) -> bool {
    issuer_url(publisher) == issuer.strip_suffix('/').unwrap_or(issuer)
}

/// Picks the publisher for a run: of those that fit, the first with the most claims.
fn choose_publisher<'a>(
    publishers: impl Iterator<Item = &'a Publisher>,
    claims: &Claims,
) -> Result<&'a Publisher> {
    let run = run_of(claims);
    let closest = publishers
        .filter(|publisher| fits(publisher, claims))
        .min_by_key(|publisher| std::cmp::Reverse(publisher.claims.len()));
    let Some(publisher) = closest else {
        return Err(refused(format!(
            "({run}) fits no publisher's claims. Compare them with 'wheelyard publisher list'."
        )));
    };
    if is_unwanted_event(publisher, claims) {
        return Err(refused(format!(
            "({run}) is of a {FOREIGN_CODE_EVENT} run, which may hold a stranger's code. Publish on another event."
        )));
    }
    Ok(publisher)
}

pub(super) fn expiry_of(claims: &Claims) -> Moment {
    let seconds = claims.get("exp").and_then(Value::as_f64);
    Moment((seconds.unwrap_or(f64::MAX) * 1e6) as i64)
}

/// Records an identity token as used until it has expired, and refuses one that was used before.
async fn spend(write: &mut Write<'_>, token: &str, issuer: &str, claims: &Claims) -> Result<()> {
    let id = match text(claims, "jti") {
        Some(id) => format!("{issuer} {id}"),
        // The signature is left out, since one message can have several.
        None => token.rsplit_once('.').unwrap_or_default().0.to_owned(),
    };
    let ends = expiry_of(claims).plus(LEEWAY * 2);
    if !write
        .credentials()
        .spend_identity_token(Sha256::of(id), ends)
        .await?
    {
        return Err(refused("was used before. Get a new one for each exchange."));
    }
    Ok(())
}

pub async fn insert_publisher(
    write: &mut Write<'_>,
    publisher: &Publisher,
    by: &Actor,
) -> Result<()> {
    check(publisher)?;
    lifetime(publisher)?;
    publisher.grant.check()?;
    let name = &publisher.name;
    if !write.credentials().insert_publisher(publisher).await? {
        return Err(Refusal::invalid(format!(
            "The publisher {name} exists already. Remove it first, or choose another name."
        )));
    }
    write.log_credential(
        by,
        CredentialChange::PublisherAdd {
            name: name.clone(),
            grant: publisher.grant.clone(),
        },
    );
    Ok(())
}

pub async fn delete_publisher(write: &mut Write<'_>, name: &str, by: &Actor) -> Result<()> {
    write.credentials().delete_publisher(name).await?;
    write.log_credential(
        by,
        CredentialChange::PublisherRemove {
            name: name.to_owned(),
        },
    );
    Ok(())
}

impl Auth {
    #[boxed]
    pub async fn publishers(&self, caller: &Caller) -> Result<Vec<Publisher>> {
        let admin = caller.need_role(Role::Admin)?;
        let mut publishers = self.db.read().await?.credentials().publishers().await?;
        publishers.retain(|publisher| admin.manages(&publisher.grant));
        Ok(publishers)
    }

    #[boxed]
    pub async fn add_publisher(&self, publisher: &Publisher, caller: &Caller) -> Result<()> {
        caller.need_role(Role::Admin)?;
        let (mut write, caller) = self.begin(caller).await?;
        caller.need_to_manage(&publisher.grant)?;
        caller.need_lasting()?;
        insert_publisher(&mut write, publisher, caller.actor()).await?;
        write.commit().await
    }

    #[boxed]
    pub async fn remove_publisher(&self, name: &str, caller: &Caller) -> Result<()> {
        caller.need_role(Role::Admin)?;
        let (mut write, caller) = self.begin(caller).await?;
        let publishers = write.credentials().publishers().await?;
        let Some(publisher) = publishers.iter().find(|publisher| publisher.name == name) else {
            return Err(
                Refusal::absent(format!("There is no publisher {}.", quote(name)))
                    .advising(Advice::List("publisher")),
            );
        };
        caller.need_to_manage(&publisher.grant)?;
        delete_publisher(&mut write, name, caller.actor()).await?;
        write.commit().await
    }

    /// Checks an identity token, and gives its claims with the one of `publishers` that lets it in. They all trust `issuer`.
    ///
    /// Keys vouch only for the publishers that name them. Or whoever may add a publisher could sign for all the others.
    pub(super) async fn publisher_for(
        &self,
        token: &str,
        issuer: &str,
        publishers: &[Publisher],
    ) -> Result<(Publisher, Claims)> {
        let sources: BTreeSet<Option<&str>> = publishers
            .iter()
            .map(|publisher| publisher.jwks.as_deref())
            .collect();
        let mut refusal = refused(format!(
            "is from {}, which no publisher names. Use 'wheelyard publisher add'.",
            quote(issuer)
        ));
        let mut claims = None;
        let mut vouched_for = Vec::new();
        for jwks in sources {
            match self
                .issuers
                .verify(token, issuer, jwks, &self.audience)
                .await
            {
                Ok(verified) => {
                    claims = Some(verified);
                    vouched_for.extend(
                        publishers
                            .iter()
                            .filter(|publisher| publisher.jwks.as_deref() == jwks),
                    );
                }
                Err(why) => refusal = why,
            }
        }
        let claims = claims.ok_or(refusal)?;
        let publisher = choose_publisher(vouched_for.into_iter(), &claims)?;
        Ok((publisher.clone(), claims))
    }

    /// Exchanges a CI job's identity token for a short-lived token of ours.
    #[boxed]
    pub async fn mint(&self, identity_token: &str) -> Result<CreatedToken> {
        let issuer = oidc::claimed_issuer(identity_token)?;
        let mut publishers = self.db.read().await?.credentials().publishers().await?;
        publishers.retain(|publisher| trusts(publisher, &issuer));
        let (publisher, claims) = self
            .publisher_for(identity_token, &issuer, &publishers)
            .await?;
        let mut write = self.db.write().await?;
        if !write.credentials().publishers().await?.contains(&publisher) {
            return Err(refused(
                "is for a publisher that has just been changed or removed. Try again.",
            ));
        }
        spend(&mut write, identity_token, &issuer, &claims).await?;
        let job = Job {
            publisher: publisher.name.clone(),
            run: run_of(&claims),
        };
        let token = new_secret();
        let now = write.now;
        let expires_at = Some(now.plus(lifetime(&publisher)?));
        let info = TokenInfo {
            name: format!("{}/{}", publisher.name, random::hex(8)),
            grant: publisher.grant,
            created_at: now,
            created_by: Actor::Publisher(Box::new(job)),
            expires_at,
            last_used_at: None,
            owner: None,
        };
        write
            .tokens()
            .insert(&info, Sha256::of(&token), Some(&publisher.name))
            .await?;
        let change = CredentialChange::TokenMint {
            name: info.name.clone(),
            grant: info.grant.clone(),
        };
        write.log_credential(&info.created_by, change);
        write.commit().await?;
        Ok(CreatedToken { token, info })
    }

    /// Ends a minted token early. Any other text is passed over.
    #[boxed]
    pub async fn burn(&self, secret: &str) -> Result<()> {
        self.db.catch_up().await?;
        let token = self.db.in_memory.token(&Sha256::of(secret));
        let Some(token) = token.filter(|token| token.publisher.is_some()) else {
            return Ok(());
        };
        let mut write = self.db.write().await?;
        write.tokens().delete(&token.name).await?;
        write.log_credential(
            &token.identity.actor,
            CredentialChange::TokenRevoke {
                name: token.name.clone(),
            },
        );
        write.commit().await
    }
}
