//! Sending the browser to the sign-in provider, and taking it back.

use std::time::Duration;

use axum::response::{IntoResponse, Redirect};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::HeaderMap;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use model::refusal::{Refusal, Result};
use services::auth::{Attempt, Provider};
use wheel::packaging::text::quote;

use super::session::with_session;
use crate::visit::{Visit, cookie, cookie_name};
use serving::Response;

const ATTEMPT_LASTS: Duration = Duration::from_secs(15 * 60);
/// The longest address to return to, since it must fit into a cookie.
const LONGEST_NEXT: usize = 2000;

/// What the browser holds while it is at the provider.
#[derive(Serialize, Deserialize)]
struct Pending {
    attempt: Attempt,
    next: String,
}

fn provider(visit: &Visit) -> Result<&Provider> {
    visit.app.auth.provider.as_ref().ok_or_else(|| {
        Refusal::absent("This server has no single sign-on. Sign in with a password.")
    })
}

fn callback_url(visit: &Visit) -> String {
    format!("{}/_/sso/callback", visit.sender.site.url())
}

fn pending_cookie(visit: &Visit) -> String {
    format!("{}_sso", cookie_name(&visit.app))
}

/// The sign-in that this browser began, if the provider has sent its state back.
fn pending(visit: &Visit, headers: &HeaderMap) -> Option<Pending> {
    let name = pending_cookie(visit);
    let json = URL_SAFE_NO_PAD.decode(cookie(headers, &name)?).ok()?;
    let pending: Pending = serde_json::from_slice(&json).ok()?;
    let state = visit.query.get("state").as_bytes();
    let is_ours = bool::from(pending.attempt.state.as_bytes().ct_eq(state));
    is_ours.then_some(pending)
}

pub async fn start(visit: Visit) -> Response {
    let page = async {
        let (url, attempt) = provider(&visit)?.begin(&callback_url(&visit)).await?;
        let mut next = visit.query.get("next").to_owned();
        if next.len() > LONGEST_NEXT {
            next.clear();
        }
        let held = URL_SAFE_NO_PAD
            .encode(serde_json::to_vec(&Pending { attempt, next }).map_err(Refusal::internal)?);
        Ok(visit.with_cookie(
            &pending_cookie(&visit),
            &held,
            ATTEMPT_LASTS,
            Redirect::to(url.as_str()).into_response(),
        ))
    };
    visit.answer(page).await
}

pub async fn callback(visit: Visit, headers: HeaderMap) -> Response {
    let page = async {
        let provider = provider(&visit)?;
        let Some(Pending { attempt, next }) = pending(&visit, &headers) else {
            return Err(Refusal::invalid(format!(
                "This sign-in did not begin in this browser, or has taken too long. Begin again at {}.",
                visit.sender.site.url()
            )));
        };
        let Some(code) = visit.query.given("code") else {
            let error = visit.query.get("error");
            let why = visit.query.given("error_description").unwrap_or(error);
            // Keycloak lists `groups` if any of its clients has that scope.
            let cure = if error == "invalid_scope" {
                "An admin must give this client that scope at the provider, or start the server with --oidc-scope profile --oidc-scope email."
            } else {
                "Try again."
            };
            return Err(Refusal::forbidden(format!(
                "The provider did not sign you in, and says {}. {cure}",
                quote(why)
            )));
        };
        let person = provider
            .finish(attempt, code, &callback_url(&visit))
            .await?;
        let session = visit.app.auth.admit(person).await?;
        let response = with_session(&visit, &session, visit.go_to(&next));
        Ok(visit.with_cookie(&pending_cookie(&visit), "", Duration::ZERO, response))
    };
    visit.answer(page).await
}
