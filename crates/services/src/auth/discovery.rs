//! Asking an OpenID Connect issuer for its documents and keys, for single sign-on and trusted publishing alike.

use http::StatusCode;
use http::header::CONTENT_TYPE;
use jsonwebtoken::jwk::Jwk;
use reqwest::RequestBuilder;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::{Host, Url};

use system::outbound;
use wheel::packaging::text::quote;

const MAX_DOCUMENT_BYTES: u64 = 1 << 20;

/// Whether answers from this URL can be believed: over TLS, or from this machine.
pub fn is_secure(url: &Url) -> bool {
    let is_loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback)
}

/// Where an issuer lists its endpoints.
pub fn configuration_url(issuer: &str) -> String {
    let issuer = issuer.trim_end_matches('/');
    format!("{issuer}/.well-known/openid-configuration")
}

/// An issuer's answer, read whole. Every error here is a clause for the log.
pub struct Document {
    pub status: StatusCode,
    /// The `Content-Type` in lower case, without its parameters.
    media_type: Option<String>,
    body: Vec<u8>,
}

impl Document {
    /// Sends a request, if its URL is secure. Its client must come from `Trust`, and so follow no redirect.
    pub async fn fetch(request: RequestBuilder) -> Result<Self, String> {
        let (client, request) = request.build_split();
        let request = request.map_err(outbound::describe)?;
        if !is_secure(request.url()) {
            return Err("one of its endpoints is not https".to_owned());
        }
        let response = client.execute(request).await.map_err(outbound::describe)?;
        let status = response.status();
        let media_type = response.headers().get(CONTENT_TYPE).map(|value| {
            let value = String::from_utf8_lossy(value.as_bytes());
            let without_parameters = value.split(';').next().unwrap_or_default();
            without_parameters.trim().to_ascii_lowercase()
        });
        let body = outbound::read_body(response, MAX_DOCUMENT_BYTES)
            .await
            .map_err(outbound::describe)?
            .ok_or("a document is over 1 MiB")?;
        Ok(Self {
            status,
            media_type,
            body,
        })
    }

    /// Like `fetch`, but an answer that is no success is an error.
    pub async fn fetch_successful(request: RequestBuilder) -> Result<Self, String> {
        let document = Self::fetch(request).await?;
        if !document.status.is_success() {
            return Err(format!("a document has the status {}", document.status));
        }
        Ok(document)
    }

    /// Refuses a document that says it is something other than JSON.
    pub fn need_json_type(&self) -> Result<(), String> {
        match self.media_type.as_deref() {
            None | Some("application/json" | "application/jwk-set+json") => Ok(()),
            Some(other) => Err(format!("a document has the type {}", quote(other))),
        }
    }

    /// Parses the body. The error may quote it.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, String> {
        serde_json::from_slice(&self.body)
            .map_err(|error| format!("a document is not the JSON that is expected ({error})"))
    }

    /// The keys of a key set. One that cannot be read is left out, so that it does not spoil the others.
    pub fn keys(&self) -> Result<Vec<Jwk>, String> {
        Ok(keys_in(&self.json()?))
    }
}

/// The keys of a key set. Authentik's is `{}` where it signs with the client's secret.
pub fn keys_in(set: &Value) -> Vec<Jwk> {
    let keys = set["keys"].as_array().into_iter().flatten();
    keys.filter_map(|key| serde_json::from_value(key.clone()).ok())
        .collect()
}
