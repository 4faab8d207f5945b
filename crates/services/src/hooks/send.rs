//! One request to a receiver, signed as Standard Webhooks has it.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use boxed::boxed;
use hmac::{Hmac, KeyInit, Mac};
use http::StatusCode;
use tokio::sync::OnceCell;
use url::{Host, Url};

use model::journal::hook::Hook;
use model::random;
use model::refusal::{Refusal, Result};
use model::time::{DAY, Moment};
use system::outbound;
use system::outbound::Trust;
use system::outbound::guard::Addresses;

use super::notice::Notice;
use crate::remote::retry_after;

pub const ANSWER_WITHIN: Duration = Duration::from_secs(10);
const LONGEST_ASKED_PAUSE: Duration = DAY;
/// Standard Webhooks has a receiver say with 410 that it wants nothing more.
const FOR_GOOD: Duration = Duration::from_secs(100 * 365 * DAY.as_secs());
const SECRET_PREFIX: &str = "whsec_";

/// Why a receiver did not take a delivery.
pub struct Undelivered {
    pub why: String,
    /// How long it has asked to be left alone.
    pub pause: Duration,
}

impl From<String> for Undelivered {
    fn from(why: String) -> Self {
        Self {
            why,
            pause: Duration::ZERO,
        }
    }
}

pub fn new_secret() -> String {
    format!("{SECRET_PREFIX}{}", STANDARD.encode(random::bytes(32)))
}

pub fn key_of(hook: &Hook) -> Result<Hmac<sha2::Sha256>> {
    let secret = hook.signing_secret()?;
    let bytes = STANDARD_PAD_INDIFFERENT
        .decode(secret.trim_start_matches(SECRET_PREFIX))
        .ok();
    let key = bytes
        .filter(|bytes| (24..=64).contains(&bytes.len()))
        .and_then(|bytes| Hmac::new_from_slice(&bytes).ok());
    key.ok_or_else(|| {
        Refusal::invalid(
            "A hook's secret is whsec_ and 24 to 64 bytes in base64. Make those with 'openssl rand -base64 32'.",
        )
    })
}

/// The URL to send to, unless it has a forbidden address. A host's name is checked later, when it is resolved.
pub fn target_of(hook: &Hook) -> Result<Url> {
    let url = hook.target()?;
    let is_allowed = match url.host() {
        Some(Host::Ipv4(address)) => Addresses::Network.allows(address.into()),
        Some(Host::Ipv6(address)) => Addresses::Network.allows(address.into()),
        _ => true,
    };
    if !is_allowed {
        return Err(Refusal::invalid(
            "A hook cannot send to a link-local address, where clouds hand out credentials. Give another URL.",
        ));
    }
    Ok(url)
}

pub struct Sender {
    trust: Trust,
    /// Made at first use: loading certificates would slow every start.
    client: OnceCell<reqwest::Client>,
}

impl Sender {
    pub fn new(trust: Trust) -> Self {
        Self {
            trust,
            client: OnceCell::new(),
        }
    }

    /// Posts a signed notice. The error has nothing of the URL or of the answer's text.
    #[boxed]
    pub async fn send(
        &self,
        hook: &Hook,
        id: &str,
        notice: &Notice,
        now: Moment,
    ) -> Result<(), Undelivered> {
        let url = target_of(hook).map_err(|refusal| refusal.to_string())?;
        let key = key_of(hook).map_err(|refusal| refusal.to_string())?;
        let body = notice.body(hook.format).to_string();
        let time = now.seconds();
        let signature = key
            .chain_update(format!("{id}.{time}.{body}"))
            .finalize()
            .into_bytes();
        let build = async || {
            self.trust
                .client()
                .timeout(ANSWER_WITHIN)
                .dns_resolver(Addresses::Network)
                .build()
        };
        let request = self
            .client
            .get_or_try_init(build)
            .await
            .map_err(outbound::describe)?
            .post(url);
        let request = request
            .header("content-type", "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", time)
            .header(
                "webhook-signature",
                format!("v1,{}", STANDARD.encode(signature)),
            );
        let response = request
            .body(body)
            .send()
            .await
            .map_err(outbound::describe)?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let mut undelivered = Undelivered::from(format!("it answered {}", status.as_u16()));
        undelivered.pause = retry_after(&response, now)
            .unwrap_or_default()
            .min(LONGEST_ASKED_PAUSE);
        if status.is_redirection() {
            undelivered.why.push_str(", and redirects are not followed");
        }
        if status == StatusCode::GONE {
            undelivered
                .why
                .push_str(", so nothing more is sent until a test of the hook succeeds");
            undelivered.pause = FOR_GOOD;
        }
        Err(undelivered)
    }
}
