//! Single sign-on: OpenID Connect's code flow with PKCE.

use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreProviderMetadata,
};
use openidconnect::{
    AsyncHttpClient, AuthType, AuthorizationCode, ClaimsVerificationError, ClientId, ClientSecret,
    CsrfToken, EndpointMaybeSet, EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IssuerUrl,
    Nonce, OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl,
    RequestTokenError, Scope, TokenResponse,
};
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, OnceCell};
use url::Url;

use model::access::actor::Actor;
use model::refusal::{Cause, Refusal, Result};
use store::budget::{Lane, READ_PATIENCE};
use store::config::SignOn;
use system::outbound;
use system::outbound::Trust;
use wheel::packaging::text::quote;

use super::oidc::{Claims, is_secure, unverified_claims};
use super::people::{Person, find_claim, name_in};

const ANSWER_WITHIN: Duration = Duration::from_secs(8);
const MAX_DOCUMENT_BYTES: u64 = 1 << 20;
const METADATA_LASTS: Duration = Duration::from_secs(10 * 60);
/// Anyone can begin a sign-in, and must not make us flood the provider.
const BETWEEN_FETCHES: Duration = Duration::from_secs(1);
const SIGN_INS_AT_ONCE: usize = 16;

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;
type Discovery = Result<Arc<CoreProviderMetadata>>;

/// A sign-in that has begun. The browser holds it, so any replica can finish it, and only for that browser.
#[derive(Serialize, Deserialize)]
pub struct Attempt {
    pub state: String,
    nonce: String,
    verifier: String,
}

pub struct Provider {
    issuer: IssuerUrl,
    client_id: ClientId,
    client_secret: Option<ClientSecret>,
    groups_claim: String,
    scopes: Vec<String>,
    http: Http,
    /// With when it ended.
    discovery: Mutex<Option<(Discovery, Instant)>>,
    sign_ins: Lane,
}

/// Requests to the provider: over TLS, with no redirects, and with small answers.
struct Http {
    trust: Trust,
    client: OnceCell<reqwest::Client>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct HttpError(String);

impl From<reqwest::Error> for HttpError {
    fn from(error: reqwest::Error) -> Self {
        Self(outbound::describe(error))
    }
}

impl Http {
    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let request = reqwest::Request::try_from(request)?;
        if !is_secure(request.url()) {
            return Err(HttpError("one of its endpoints is not https".to_owned()));
        }
        let client = self
            .client
            .get_or_try_init(async || self.trust.client().timeout(ANSWER_WITHIN).build())
            .await?;
        let response = client.execute(request).await?;
        let mut answer = HttpResponse::default();
        (*answer.status_mut(), *answer.headers_mut()) =
            (response.status(), response.headers().clone());
        let body = outbound::read_body(response, MAX_DOCUMENT_BYTES).await?;
        *answer.body_mut() = body.ok_or_else(|| HttpError("an answer is over 1 MiB".to_owned()))?;
        Ok(answer)
    }
}

impl<'c> AsyncHttpClient<'c> for Http {
    type Error = HttpError;
    type Future = Pin<Box<dyn Future<Output = Result<HttpResponse, HttpError>> + Send + 'c>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(self.send(request))
    }
}

/// The details are for the operator.
fn failed(why: impl std::fmt::Display) -> Refusal {
    tracing::warn!(why = ?why.to_string(), "single sign-on failed");
    let message = "The sign-in provider failed, and the server's log says how. Try again. Passwords and tokens still work.";
    Refusal::new(Cause::UpstreamFailed, message)
}

fn with_causes(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |error| error.source())
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}

impl Provider {
    /// It asks the provider nothing, so that the server starts while that is down.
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
        let is_plain = |issuer: &IssuerUrl| {
            is_secure(issuer.url())
                && !issuer.contains(['?', '#', '@'])
                && !issuer.contains("/.well-known/")
        };
        let issuer = IssuerUrl::new(issuer.to_owned()).ok().filter(is_plain).ok_or_else(|| {
            Refusal::invalid(
                "--oidc-issuer is no https URL of an issuer. Copy 'issuer' from the provider's openid-configuration.",
            )
        })?;
        Ok(Some(Self {
            issuer,
            client_id: ClientId::new(client_id.to_owned()),
            client_secret: settings
                .oidc_client_secret
                .as_ref()
                .map(|secret| ClientSecret::new(secret.trim().to_owned())),
            groups_claim: settings.oidc_groups_claim.trim().to_owned(),
            scopes: settings
                .oidc_scope
                .iter()
                .flat_map(|scopes| scopes.split_whitespace())
                .map(str::to_owned)
                .collect(),
            http: Http {
                trust,
                client: OnceCell::new(),
            },
            discovery: Mutex::default(),
            sign_ins: Lane::new(
                SIGN_INS_AT_ONCE,
                SIGN_INS_AT_ONCE,
                READ_PATIENCE,
                "other sign-ins",
            ),
        }))
    }

    /// Its endpoints and keys, fetched no longer ago than `oldest`.
    async fn metadata(&self, oldest: Duration) -> Discovery {
        let mut last = self.discovery.lock().await;
        if let Some((found, at)) = &*last
            && at.elapsed()
                < if found.is_ok() {
                    oldest
                } else {
                    BETWEEN_FETCHES
                }
        {
            return found.clone();
        }
        let found =
            match CoreProviderMetadata::discover_async(self.issuer.clone(), &self.http).await {
                Ok(metadata) if is_secure(metadata.authorization_endpoint().url()) => {
                    Ok(Arc::new(metadata))
                }
                Ok(_) => Err(failed("its authorization endpoint is not https")),
                Err(error) => Err(failed(with_causes(&error))),
            };
        last.insert((found, Instant::now())).0.clone()
    }

    fn client(&self, metadata: &CoreProviderMetadata, callback: &str) -> Result<Client> {
        let methods = metadata.token_endpoint_auth_methods_supported();
        let takes_basic = methods
            .is_none_or(|methods| methods.contains(&CoreClientAuthMethod::ClientSecretBasic));
        let client = CoreClient::from_provider_metadata(
            metadata.clone(),
            self.client_id.clone(),
            self.client_secret.clone(),
        );
        Ok(client
            .set_auth_type(if takes_basic {
                AuthType::BasicAuth
            } else {
                AuthType::RequestBody
            })
            .set_redirect_uri(RedirectUrl::new(callback.to_owned()).map_err(failed)?))
    }

    /// Where to send the browser, and what it must bring back to `callback`.
    pub async fn begin(&self, callback: &str) -> Result<(Url, Attempt)> {
        let _place = self.sign_ins.enter(&Actor::Anonymous).await?;
        let metadata = self.metadata(METADATA_LASTS).await?;
        let mut scopes: Vec<Scope> = self
            .scopes
            .iter()
            .filter(|name| *name != "openid")
            .cloned()
            .map(Scope::new)
            .collect();
        if self.scopes.is_empty() {
            // Some providers refuse a scope that they do not know.
            let groups = metadata
                .scopes_supported()
                .into_iter()
                .flatten()
                .find(|scope| scope.as_str() == "groups");
            scopes.extend(
                ["profile", "email"]
                    .map(str::to_owned)
                    .map(Scope::new)
                    .into_iter()
                    .chain(groups.cloned()),
            );
        }
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let (url, state, nonce) = self
            .client(&metadata, callback)?
            .authorize_url(
                CoreAuthenticationFlow::AuthorizationCode,
                CsrfToken::new_random,
                Nonce::new_random,
            )
            .add_scopes(scopes)
            .set_pkce_challenge(challenge)
            .url();
        Ok((
            url,
            Attempt {
                state: state.into_secret(),
                nonce: nonce.secret().clone(),
                verifier: verifier.into_secret(),
            },
        ))
    }

    /// Exchanges the code, and checks the ID token's signature, issuer, audience, expiry and nonce.
    pub async fn finish(&self, attempt: Attempt, code: &str, callback: &str) -> Result<Person> {
        let _place = self.sign_ins.enter(&Actor::Anonymous).await?;
        let metadata = self.metadata(METADATA_LASTS).await?;
        let client = self.client(&metadata, callback)?;
        let exchange = client
            .exchange_code(AuthorizationCode::new(code.to_owned()))
            .map_err(failed)?;
        let tokens = exchange
            .set_pkce_verifier(PkceCodeVerifier::new(attempt.verifier))
            .request_async(&self.http)
            .await;
        let tokens = tokens.map_err(|error| match error {
            RequestTokenError::ServerResponse(answer) => {
                failed(format!("it refused the code: {}", answer.error()))
            }
            // The parser's message may quote a token.
            RequestTokenError::Parse(..) => failed("its answer to the code cannot be read"),
            other => failed(with_causes(&other)),
        })?;
        let (id_token, nonce) = (
            tokens
                .id_token()
                .ok_or_else(|| failed("it gave no ID token"))?,
            Nonce::new(attempt.nonce),
        );
        let subject_by = |client: &Client| {
            Ok(id_token
                .claims(&client.id_token_verifier(), &nonce)?
                .subject()
                .to_string())
        };
        let subject = match subject_by(&client) {
            // It may have new keys.
            Err(ClaimsVerificationError::SignatureVerification(_)) => {
                subject_by(&self.client(&*self.metadata(BETWEEN_FETCHES).await?, callback)?)
            }
            other => other,
        };
        let subject = subject.map_err(|error| {
            failed(format!(
                "its ID token is not valid: {}",
                with_causes(&error)
            ))
        })?;
        let mut claims = unverified_claims(&id_token.to_string()).unwrap_or_default();
        if claims
            .get("_claim_names")
            .is_some_and(|elsewhere| elsewhere.get(&self.groups_claim).is_some())
        {
            return Err(Refusal::forbidden(
                "You are in more groups than the provider will send. Ask an admin to have it send only those of this application.",
            ));
        }
        if let Some(endpoint) = metadata.userinfo_endpoint()
            && (find_claim(&claims, &self.groups_claim).is_none() || name_in(&claims).is_none())
        {
            let mut more = self
                .user_info(endpoint, tokens.access_token().secret(), &subject)
                .await?;
            more.append(&mut claims);
            claims = more;
        }
        Ok(Person::new(
            &self.issuer,
            &subject,
            &claims,
            &self.groups_claim,
        ))
    }

    /// Many providers leave names and groups out of the ID token.
    async fn user_info(&self, endpoint: &str, access_token: &str, subject: &str) -> Result<Claims> {
        let request =
            http::Request::get(endpoint).header("authorization", format!("Bearer {access_token}"));
        let answer = self
            .http
            .send(request.body(Vec::new()).map_err(failed)?)
            .await
            .map_err(failed)?;
        let claims: Option<Claims> = serde_json::from_slice(answer.body())
            .ok()
            .filter(|_| answer.status().is_success());
        let claims = claims.ok_or_else(|| {
            failed(format!(
                "its user info is not JSON, and has the status {}",
                answer.status()
            ))
        })?;
        match claims.get("sub").and_then(|found| found.as_str()) {
            Some(found) if found == subject => Ok(claims),
            found => Err(failed(format!(
                "its user info is of {}",
                quote(found.unwrap_or_default())
            ))),
        }
    }
}
