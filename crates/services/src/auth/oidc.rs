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

use super::discovery::{Document, configuration_url};

pub type Claims = serde_json::Map<String, Value>;

/// How far our clock may differ from an issuer's.
pub const LEEWAY: Duration = Duration::from_secs(30);
const KEYS_LAST: Duration = Duration::from_secs(10 * 60);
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
    fn is_fresh(&self) -> bool {
        self.fetched_at.is_some_and(|at| at.elapsed() < KEYS_LAST)
    }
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
    #[boxed]
    pub async fn verify(&self, token: &str, issuer: &str, audience: &str) -> Result<Claims> {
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
        for key in self.keys(issuer, header.kid.as_deref()).await? {
            let decoded = DecodingKey::from_jwk(&key)
                .and_then(|key| jsonwebtoken::decode::<Claims>(token, &key, &validation));
            match decoded {
                Ok(verified) => return Ok(verified.claims),
                Err(error) => why = explain(error.kind(), audience),
            }
        }
        Err(refused(why))
    }

    /// The keys with this id. An unknown id is a sign that the issuer has rotated its keys.
    async fn keys(&self, issuer: &str, id: Option<&str>) -> Result<Vec<Jwk>> {
        let asked_at = Instant::now();
        let set = self
            .key_sets
            .lock()
            .entry(issuer.to_owned())
            .or_default()
            .clone();
        let mut set = set.lock().await;
        let is_wanted = |key: &&Jwk| id.is_none() || key.common.key_id.as_deref() == id;
        let is_known = set.is_fresh() && set.keys.iter().any(|key| is_wanted(&key));
        if !is_known && set.tried_at.is_none_or(|at| at < asked_at) {
            if let Some(at) = set.tried_at {
                tokio::time::sleep_until((at + BETWEEN_FETCHES).into()).await;
            }
            set.tried_at = Some(Instant::now());
            match self.fetch_keys(issuer).await {
                Ok(keys) => {
                    set.keys = keys;
                    set.fetched_at = set.tried_at;
                }
                Err(why) => tracing::warn!(issuer, why, "cannot fetch an issuer's keys"),
            }
        }
        if !set.is_fresh() {
            let message = format!(
                "Cannot fetch the keys of {}. Try again, or see the server's log.",
                quote(issuer)
            );
            return Err(Refusal::new(Cause::UpstreamFailed, message));
        }
        Ok(set.keys.iter().filter(is_wanted).cloned().collect())
    }

    async fn fetch_keys(&self, issuer: &str) -> Result<Vec<Jwk>, String> {
        let client = self
            .trust
            .client()
            .timeout(FETCH_TIMEOUT)
            .build()
            .map_err(outbound::describe)?;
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
