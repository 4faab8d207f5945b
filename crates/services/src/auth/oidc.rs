//! Checking a CI system's identity token against its issuer's keys.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use boxed::boxed;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde_json::Value;
use tokio::sync::Mutex;
use url::Url;

use model::refusal::{Cause, Refusal, Result};
use system::outbound;
use system::outbound::Trust;
use wheel::packaging::text::quote;

use super::discovery::{Document, configuration_url, keys_in};

pub type Claims = serde_json::Map<String, Value>;

/// How far our clock may differ from an issuer's.
pub const LEEWAY: Duration = Duration::from_secs(30);
pub const KEYS_LAST: Duration = Duration::from_secs(10 * 60);
/// A whole cluster may install with these keys, and must not stop when their issuer does.
const KEYS_OUTLAST_AN_OUTAGE: Duration = Duration::from_secs(6 * 60 * 60);
const RETRY_AFTER: Duration = Duration::from_secs(60);
/// Anyone can send a token with an unknown key, and must not make us flood its issuer.
const BETWEEN_FETCHES: Duration = Duration::from_secs(1);
const FETCH_TIMEOUT: Duration = Duration::from_secs(4);
/// The accepted algorithms. Those with a shared secret are left out, since an issuer's keys are public.
const ALGORITHMS: [Algorithm; 9] = {
    use Algorithm::*;
    [
        RS256, RS384, RS512, PS256, PS384, PS512, ES256, ES384, EdDSA,
    ]
};

#[derive(Default)]
struct KeySet {
    keys: Vec<Jwk>,
    fetched_at: Option<Instant>,
    tried_at: Option<Instant>,
}

impl KeySet {
    /// Whether the keys need not be fetched again yet. A fetch that failed counts too, or each token would wait for another.
    fn is_current(&self) -> bool {
        let has_just_failed =
            self.tried_at.is_some_and(|at| at.elapsed() < RETRY_AFTER) && self.is_usable();
        has_just_failed || self.fetched_at.is_some_and(|at| at.elapsed() < KEYS_LAST)
    }

    fn is_usable(&self) -> bool {
        self.fetched_at
            .is_some_and(|at| at.elapsed() < KEYS_OUTLAST_AN_OUTAGE)
    }
}

fn has_id(key: &Jwk, id: Option<&str>) -> bool {
    id.is_none() || key.common.key_id.as_deref() == id
}

pub struct Issuers {
    trust: Trust,
    key_sets: parking_lot::Mutex<HashMap<String, Arc<Mutex<KeySet>>>>,
}

pub fn refused(why: impl std::fmt::Display) -> Refusal {
    Refusal::forbidden(format!("The identity token {why}"))
}

/// What a token says, whoever may have signed it.
pub fn unverified_claims(token: &str) -> Option<Claims> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()
}

/// The issuer that a token names. Nothing vouches for it yet.
pub fn claimed_issuer(token: &str) -> Result<String> {
    let issuer =
        unverified_claims(token).and_then(|claims| Some(claims.get("iss")?.as_str()?.to_owned()));
    issuer.ok_or_else(|| {
        refused("is not a JWT with an issuer. Send the token that the CI system gave.")
    })
}

/// Ends the sentence of `refused` for a token that did not pass.
fn explain(error: &ErrorKind, audience: &str) -> String {
    match error {
        ErrorKind::ExpiredSignature => "has expired. Get a new one.".to_owned(),
        ErrorKind::ImmatureSignature => "is not valid yet. Check the clocks.".to_owned(),
        ErrorKind::InvalidAudience => {
            format!("is for another audience. Ask for one with the audience {audience}.")
        }
        ErrorKind::MissingRequiredClaim(claim) => {
            format!("has no {claim} claim. Have its issuer add one.")
        }
        _ => "has a wrong signature. Get a new one.".to_owned(),
    }
}

impl Issuers {
    pub fn new(trust: Trust) -> Self {
        Self {
            trust,
            key_sets: Default::default(),
        }
    }

    /// Gives the claims of a valid token. `issuer` must be a configured one, since this fetches from it.
    /// `jwks` are its keys or their URL, if a publisher gives them.
    #[boxed]
    pub async fn verify(
        &self,
        token: &str,
        issuer: &str,
        jwks: Option<&str>,
        audience: &str,
    ) -> Result<Claims> {
        let header = jsonwebtoken::decode_header(token)
            .ok()
            .filter(|header| ALGORITHMS.contains(&header.alg));
        let header = header.ok_or_else(|| {
            refused("is not signed with a public key. Have its issuer use RS256 or ES256.")
        })?;
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[issuer]);
        validation.set_audience(&[audience]);
        validation.set_required_spec_claims(&["iss", "aud", "exp"]);
        validation.validate_nbf = true;
        validation.leeway = LEEWAY.as_secs();
        let mut why =
            "is signed with a key that its issuer does not list. Get a new one.".to_owned();
        let id = header.kid.as_deref();
        let mut keys = match jwks.and_then(|text| serde_json::from_str(text).ok()) {
            Some(set) => keys_in(&set),
            None => self.keys(issuer, jwks, id).await?,
        };
        keys.retain(|key| has_id(key, id));
        if keys.is_empty() && jwks.is_some() {
            why = "is signed with a key that the publisher's jwks lacks. An admin can add the publisher again with the new keys.".to_owned();
        }
        for key in keys {
            let decoded = DecodingKey::from_jwk(&key)
                .and_then(|key| jsonwebtoken::decode::<Claims>(token, &key, &validation));
            match decoded {
                Ok(verified) => return Ok(verified.claims),
                Err(error) => why = explain(error.kind(), audience),
            }
        }
        Err(refused(why))
    }

    /// An issuer's keys, from `url` if that is given. An unknown id is a sign that the issuer has rotated them.
    async fn keys(&self, issuer: &str, url: Option<&str>, id: Option<&str>) -> Result<Vec<Jwk>> {
        let asked_at = Instant::now();
        let place = url.map_or_else(|| configuration_url(issuer), |url| format!("keys at {url}"));
        let set = self.key_sets.lock().entry(place).or_default().clone();
        let mut set = set.lock().await;
        let is_known = set.is_current() && set.keys.iter().any(|key| has_id(key, id));
        if !is_known && set.tried_at.is_none_or(|at| at < asked_at) {
            if let Some(at) = set.tried_at {
                tokio::time::sleep_until((at + BETWEEN_FETCHES).into()).await;
            }
            set.tried_at = Some(Instant::now());
            match self.fetch_keys(issuer, url).await {
                Ok(keys) => {
                    set.keys = keys;
                    set.fetched_at = set.tried_at;
                }
                Err(why) => tracing::warn!(issuer, why, "cannot fetch an issuer's keys"),
            }
            set.tried_at = Some(Instant::now());
        }
        if !set.is_usable() {
            let message = format!(
                "Cannot fetch the keys of {}. Try again, or see the server's log.",
                quote(issuer)
            );
            return Err(Refusal::new(Cause::UpstreamFailed, message));
        }
        Ok(set.keys.clone())
    }

    async fn fetch_keys(&self, issuer: &str, url: Option<&str>) -> Result<Vec<Jwk>, String> {
        let client = self
            .trust
            .client()
            .timeout(FETCH_TIMEOUT)
            .build()
            .map_err(outbound::describe)?;
        if let Some(url) = url {
            return Document::fetch_successful(client.get(url)).await?.keys();
        }
        let request = client.get(configuration_url(issuer));
        let configuration: Value = Document::fetch_successful(request).await?.json()?;
        let origin = Url::parse(issuer)
            .map_err(|error| error.to_string())?
            .origin();
        let location = configuration["jwks_uri"]
            .as_str()
            .and_then(|url| Url::parse(url).ok())
            .filter(|url| url.scheme() == "https" || url.origin() == origin)
            .ok_or("its jwks_uri is missing or not https")?;
        Document::fetch_successful(client.get(location))
            .await?
            .keys()
    }
}
