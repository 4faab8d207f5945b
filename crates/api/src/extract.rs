//! A request's parts, with refusals that name the cure.

use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use http::request::Parts;
use serde::de::DeserializeOwned;

use model::access::Caller;
use model::refusal::Refusal;
use wheel::packaging::text::{readable, without_bom};

use super::problem::{Answer, Refused};
use serving::SharedApp;
use serving::inbound::Inbound;
use serving::peer::Sender;

const MAX_VISITOR_BODY_BYTES: u64 = 64 << 10;
/// The limit on a JSON body. It is low because a parsed list of short items takes many times the memory of its text.
const MAX_BODY_BYTES: u64 = 1 << 20;
const LONGEST_COMPLAINT: usize = 600;

/// Whoever sent the request, a visitor too.
pub struct Anyone(pub Caller);
/// A sender whose credential was accepted. A handler takes this first, so that no one else's body is read.
pub struct Known(pub Caller);
pub struct Name(pub String);
pub struct Params<T>(pub T);
pub struct Body<T, const MAX_BYTES: u64 = MAX_BODY_BYTES>(pub T);

fn caller(extensions: &http::Extensions) -> Caller {
    extensions
        .get::<Sender>()
        .map(|sender| sender.caller.clone())
        .unwrap_or_default()
}

fn not_understood(what: &str, why: &str) -> Refused {
    let why: String = readable(why).chars().take(LONGEST_COMPLAINT).collect();
    let why = why.trim_end_matches('.');
    Refusal::invalid(format!(
        "The {what} is not understood: {why}. See /api/v1/openapi.json."
    ))
    .into()
}

impl FromRequestParts<SharedApp> for Anyone {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, app: &SharedApp) -> Answer<Self> {
        app.need_database()?;
        Ok(Self(caller(&parts.extensions)))
    }
}

impl FromRequestParts<SharedApp> for Known {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, app: &SharedApp) -> Answer<Self> {
        let Anyone(caller) = Anyone::from_request_parts(parts, app).await?;
        caller.identity()?;
        Ok(Self(caller))
    }
}

impl FromRequestParts<SharedApp> for Name {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, app: &SharedApp) -> Answer<Self> {
        let path = Path::from_request_parts(parts, app).await;
        path.map(|Path(name)| Self(name))
            .map_err(|error| not_understood("name", &error.body_text()))
    }
}

impl<T: DeserializeOwned> FromRequestParts<SharedApp> for Params<T> {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, _: &SharedApp) -> Answer<Self> {
        match Query::try_from_uri(&parts.uri) {
            Ok(Query(query)) => Ok(Self(query)),
            Err(error) => {
                let text = error.body_text();
                let why = text.trim_start_matches("Failed to deserialize query string: ");
                Err(not_understood("query", why))
            }
        }
    }
}

impl<T: DeserializeOwned, const MAX_BYTES: u64> FromRequest<SharedApp> for Body<T, MAX_BYTES> {
    type Rejection = Refused;

    async fn from_request(request: Request, app: &SharedApp) -> Answer<Self> {
        let is_known = caller(request.extensions()).0.is_some();
        let body = request.into_body();
        let bytes = if is_known {
            Inbound::new(body, app)
                .read_all(MAX_BYTES, "Send less at once.")
                .await?
        } else {
            Inbound::from_anyone(body, app)
                .read_all(MAX_VISITOR_BODY_BYTES, "Send less, or send a token.")
                .await?
        };
        let bytes = without_bom(&bytes);
        serde_json::from_slice(if bytes.is_empty() { b"{}" } else { bytes })
            .map(Self)
            .map_err(|error| not_understood("JSON", &error.to_string()))
    }
}
