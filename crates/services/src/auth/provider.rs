//! Single sign-on: OpenID Connect's code flow with PKCE.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use boxed::boxed;
use http::StatusCode;
use http::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Client, RequestBuilder};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::{Mutex, OnceCell};
use url::{Url, form_urlencoded};

use model::access::actor::Actor;
use model::hash::Sha256;
use model::random;
use model::refusal::{Cause, Refusal, Result};
use store::budget::{Lane, READ_PATIENCE};
use store::config::SignOn;
use system::clock::Clock;
use system::outbound;
use system::outbound::Trust;
use wheel::packaging::text::quote;

use super::discovery::{Document, configuration_url, is_secure};
use super::id_token::{Expected, Signers, check_claims, signed_claims};
use super::oidc::Claims;
use super::people::{Person, find_claim, name_in};

const ANSWER_WITHIN: Duration = Duration::from_secs(8);
const METADATA_LASTS: Duration = Duration::from_secs(10 * 60);
/// Anyone can begin a sign-in, and must not make us flood the provider.
const BETWEEN_FETCHES: Duration = Duration::from_secs(1);
const SIGN_INS_AT_ONCE: usize = 16;
const JSON: &str = "application/json";

/// A sign-in that has begun. The browser holds it, so any replica can finish it, and only for that browser.
#[derive(Serialize, Deserialize)]
pub struct Attempt {
    pub state: String,
    nonce: String,
    verifier: String,
}

pub struct Provider {
    issuer: String,
    client_id: String,
    client_secret: Option<String>,
    groups_claim: String,
    scopes: Vec<String>,
    trust: Trust,
    client: OnceCell<Client>,
    last_discovery: Mutex<Option<Discovery>>,
    sign_ins: Lane,
}

/// One attempt to fetch the provider's metadata.
struct Discovery {
    outcome: Result<Arc<Metadata>>,
    ended_at: Instant,
}

/// The provider's `openid-configuration`, as far as it matters here.
#[derive(Deserialize)]
struct Configuration {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: Option<String>,
    userinfo_endpoint: Option<String>,
    jwks_uri: String,
    id_token_signing_alg_values_supported: Vec<String>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
    scopes_supported: Option<Vec<String>>,
}

/// What a sign-in needs to know of the provider.
struct Metadata {
    authorization_endpoint: Url,
    token_endpoint: Option<String>,
    userinfo_endpoint: Option<String>,
    takes_basic_auth: bool,
    has_groups_scope: bool,
    signers: Signers,
}

/// What the provider gives for a code.
#[derive(Deserialize)]
struct Tokens {
    access_token: String,
    id_token: Option<String>,
}

/// Logs why a sign-in failed, and gives a refusal without those details, which are for the operator.
fn failed(why: impl std::fmt::Display) -> Refusal {
    tracing::warn!(why = ?why.to_string(), "single sign-on failed");
    let message = "The sign-in provider failed, and the server's log says how. Try again. Passwords and tokens still work.";
    Refusal::new(Cause::UpstreamFailed, message)
}

fn is_issuer_url(text: &str) -> bool {
    Url::parse(text).is_ok_and(|url| is_secure(&url))
        && !text.contains(['?', '#', '@'])
        && !text.contains("/.well-known/")
}

fn random_text(bytes: usize) -> String {
    URL_SAFE_NO_PAD.encode(random::bytes(bytes))
}

fn form_encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

async fn fetch_json(client: &Client, url: &str) -> Result<Document, String> {
    let document = Document::fetch_successful(client.get(url).header(ACCEPT, JSON)).await?;
    document.need_json_type()?;
    Ok(document)
}

impl Provider {
    /// Gives the provider that the settings name, if any. It is asked nothing, so the server starts while it is down.
    pub fn new(settings: &SignOn, trust: Trust) -> Result<Option<Self>> {
        let (issuer, client_id) = match (&settings.oidc_issuer, &settings.oidc_client_id) {
            (None, None) => return Ok(None),
            (Some(issuer), Some(client_id)) => (issuer.trim(), client_id.trim()),
            _ => {
                return Err(Refusal::invalid(
                    "Single sign-on needs both --oidc-issuer and --oidc-client-id. Give the other.",
                ));
            }
        };
        if !is_issuer_url(issuer) {
            return Err(Refusal::invalid(
                "--oidc-issuer is no https URL of an issuer. Copy 'issuer' from the provider's openid-configuration.",
            ));
        }
        let client_secret = settings.oidc_client_secret.as_deref();
        Ok(Some(Self {
            issuer: issuer.to_owned(),
            client_id: client_id.to_owned(),
            client_secret: client_secret.map(|secret| secret.trim().to_owned()),
            groups_claim: settings.oidc_groups_claim.trim().to_owned(),
            scopes: settings
                .oidc_scope
                .iter()
                .flat_map(|scopes| scopes.split_whitespace())
                .map(str::to_owned)
                .collect(),
            trust,
            client: OnceCell::new(),
            last_discovery: Mutex::default(),
            sign_ins: Lane::new(
                SIGN_INS_AT_ONCE,
                SIGN_INS_AT_ONCE,
                READ_PATIENCE,
                "other sign-ins",
            ),
        }))
    }

    /// Gives the URL to send the browser to, and what it must bring back to `callback`.
    #[boxed]
    pub async fn begin(&self, callback: &str) -> Result<(Url, Attempt)> {
        let _permit = self.sign_ins.enter(&Actor::Anonymous).await?;
        let metadata = self.metadata(METADATA_LASTS).await?;
        Url::parse(callback).map_err(failed)?;
        let attempt = Attempt {
            state: random_text(16),
            nonce: random_text(16),
            verifier: random_text(32),
        };
        let challenge = URL_SAFE_NO_PAD.encode(Sha256::of(&attempt.verifier).as_bytes());
        let mut url = metadata.authorization_endpoint.clone();
        url.query_pairs_mut()
            .append_pair("response_type", "code")
            .append_pair("client_id", &self.client_id)
            .append_pair("state", &attempt.state)
            .append_pair("code_challenge", &challenge)
            .append_pair("code_challenge_method", "S256")
            .append_pair("redirect_uri", callback)
            .append_pair("scope", &self.scope(&metadata))
            .append_pair("nonce", &attempt.nonce);
        Ok((url, attempt))
    }

    /// Exchanges the code for an ID token, checks that, and gives the person whom it names.
    #[boxed]
    pub async fn finish(&self, attempt: Attempt, code: &str, callback: &str) -> Result<Person> {
        let _permit = self.sign_ins.enter(&Actor::Anonymous).await?;
        let metadata = self.metadata(METADATA_LASTS).await?;
        let tokens = self.exchange(&metadata, &attempt, code, callback).await?;
        let id_token = tokens
            .id_token
            .ok_or_else(|| failed("it gave no ID token"))?;
        let (subject, mut claims) = self.verify(&id_token, &metadata, &attempt).await?;
        let has_groups_elsewhere = claims
            .get("_claim_names")
            .is_some_and(|names| names.get(&self.groups_claim).is_some());
        if has_groups_elsewhere {
            return Err(Refusal::forbidden(
                "You are in more groups than the provider will send. Ask an admin to have it send only those of this application.",
            ));
        }
        // Many providers leave names and groups out of the ID token.
        let is_incomplete =
            find_claim(&claims, &self.groups_claim).is_none() || name_in(&claims).is_none();
        if is_incomplete && let Some(endpoint) = &metadata.userinfo_endpoint {
            let user_info = self
                .user_info(endpoint, &tokens.access_token, &subject)
                .await?;
            for (name, value) in user_info {
                claims.entry(name).or_insert(value);
            }
        }
        Ok(Person::new(
            &self.issuer,
            &subject,
            &claims,
            &self.groups_claim,
        ))
    }

    async fn client(&self) -> Result<&Client> {
        self.client
            .get_or_try_init(async || self.trust.client().timeout(ANSWER_WITHIN).build())
            .await
            .map_err(|error| failed(outbound::describe(error)))
    }

    /// The provider's endpoints and keys, fetched no longer ago than `max_age`.
    async fn metadata(&self, max_age: Duration) -> Result<Arc<Metadata>> {
        let mut last = self.last_discovery.lock().await;
        if let Some(last) = &*last {
            let kept_for = if last.outcome.is_ok() {
                max_age
            } else {
                BETWEEN_FETCHES
            };
            if last.ended_at.elapsed() < kept_for {
                return last.outcome.clone();
            }
        }
        let outcome = self.discover().await.map(Arc::new);
        *last = Some(Discovery {
            outcome: outcome.clone(),
            ended_at: Instant::now(),
        });
        outcome
    }

    async fn discover(&self) -> Result<Metadata> {
        let client = self.client().await?;
        let configuration = fetch_json(client, &configuration_url(&self.issuer))
            .await
            .and_then(|document| document.json::<Configuration>())
            .map_err(failed)?;
        if configuration.issuer != self.issuer {
            return Err(failed(format!(
                "it calls itself {}, which is not --oidc-issuer",
                quote(&configuration.issuer)
            )));
        }
        let keys = fetch_json(client, &configuration.jwks_uri)
            .await
            .and_then(|document| document.keys())
            .map_err(failed)?;
        let authorization_endpoint = Url::parse(&configuration.authorization_endpoint)
            .ok()
            .filter(is_secure)
            .ok_or_else(|| failed("its authorization endpoint is not https"))?;
        let auth_methods = configuration.token_endpoint_auth_methods_supported;
        let scopes = configuration.scopes_supported.unwrap_or_default();
        Ok(Metadata {
            authorization_endpoint,
            token_endpoint: configuration.token_endpoint,
            userinfo_endpoint: configuration.userinfo_endpoint,
            takes_basic_auth: auth_methods
                .is_none_or(|methods| methods.iter().any(|name| name == "client_secret_basic")),
            has_groups_scope: scopes.iter().any(|scope| scope == "groups"),
            signers: Signers {
                algorithms: configuration.id_token_signing_alg_values_supported,
                keys,
            },
        })
    }

    /// The scopes to ask for, with spaces between them.
    fn scope(&self, metadata: &Metadata) -> String {
        let mut scopes = vec!["openid"];
        if self.scopes.is_empty() {
            scopes.extend(["profile", "email"]);
            // Some providers refuse a scope that they do not know.
            if metadata.has_groups_scope {
                scopes.push("groups");
            }
        } else {
            let configured = self.scopes.iter().map(String::as_str);
            scopes.extend(configured.filter(|name| *name != "openid"));
        }
        scopes.join(" ")
    }

    async fn exchange(
        &self,
        metadata: &Metadata,
        attempt: &Attempt,
        code: &str,
        callback: &str,
    ) -> Result<Tokens> {
        let Some(endpoint) = &metadata.token_endpoint else {
            return Err(failed("it has no token endpoint"));
        };
        let request = self.client().await?.post(endpoint.as_str());
        let fields = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", attempt.verifier.as_str()),
            ("redirect_uri", callback),
        ];
        let request = self.with_form_and_credentials(request, &fields, metadata);
        let answer = Document::fetch(request).await.map_err(failed)?;
        // The parser's message is left out, since it may quote a token.
        let unreadable = || failed("its answer to the code cannot be read");
        if answer.status != StatusCode::OK {
            let body: Value = answer.json().unwrap_or_default();
            let error = body["error"].as_str().ok_or_else(unreadable)?;
            return Err(failed(format!("it refused the code: {error}")));
        }
        answer.need_json_type().map_err(failed)?;
        answer.json().map_err(|_| unreadable())
    }

    /// Adds `fields` as the body, and this server's id and secret where the provider takes them.
    fn with_form_and_credentials(
        &self,
        mut request: RequestBuilder,
        fields: &[(&str, &str)],
        metadata: &Metadata,
    ) -> RequestBuilder {
        let mut form = form_urlencoded::Serializer::new(String::new());
        for (name, value) in fields {
            form.append_pair(name, value);
        }
        match &self.client_secret {
            Some(secret) if metadata.takes_basic_auth => {
                // Unlike plain Basic, OAuth encodes both parts first (RFC 6749, 2.3.1).
                let id = form_encoded(&self.client_id);
                request = request.basic_auth(id, Some(form_encoded(secret)));
            }
            Some(secret) => {
                form.append_pair("client_id", &self.client_id);
                form.append_pair("client_secret", secret);
            }
            None => {
                form.append_pair("client_id", &self.client_id);
            }
        }
        request
            .header(ACCEPT, JSON)
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(form.finish())
    }

    /// Gives the subject and the claims of a valid ID token.
    async fn verify(
        &self,
        id_token: &str,
        metadata: &Metadata,
        attempt: &Attempt,
    ) -> Result<(String, Claims)> {
        let secret = self.client_secret.as_deref();
        let mut signed = signed_claims(id_token, &metadata.signers, secret);
        if signed.is_err() {
            // The provider may have new keys.
            let fresh = self.metadata(BETWEEN_FETCHES).await?;
            signed = signed_claims(id_token, &fresh.signers, secret);
        }
        let invalid = |why: &str| failed(format!("its ID token is not valid: {why}"));
        let claims = signed.map_err(invalid)?;
        let expected = Expected {
            issuer: &self.issuer,
            client_id: &self.client_id,
            nonce: &attempt.nonce,
            now: Clock::of_system().now(),
        };
        let subject = check_claims(&claims, &expected).map_err(invalid)?;
        Ok((subject, claims))
    }

    /// Fetches further claims, which must be of the same subject as the ID token.
    async fn user_info(&self, endpoint: &str, access_token: &str, subject: &str) -> Result<Claims> {
        let request = self.client().await?.get(endpoint).bearer_auth(access_token);
        let answer = Document::fetch(request).await.map_err(failed)?;
        let claims = match answer.json::<Claims>() {
            Ok(claims) if answer.status.is_success() => claims,
            _ => {
                return Err(failed(format!(
                    "its user info is not JSON, and has the status {}",
                    answer.status
                )));
            }
        };
        let found = claims.get("sub").and_then(Value::as_str);
        if found != Some(subject) {
            let found = quote(found.unwrap_or_default());
            return Err(failed(format!("its user info is of {found}")));
        }
        Ok(claims)
    }
}
