//! What all outgoing HTTP requests share, the server's and the commands'.

pub mod guard;

use std::path::Path;
use std::time::Duration;

use futures_util::TryStreamExt;
use reqwest::header::LOCATION;
use reqwest::{Certificate, ClientBuilder, Response, Url};

/// How many redirects one request may follow.
pub const MAX_REDIRECTS: usize = 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// The certificate authorities to trust besides the system's.
#[derive(Clone, Default)]
pub struct Trust {
    certificates: Vec<Certificate>,
    pem: String,
}

impl Trust {
    pub fn read(ca_file: Option<&Path>) -> Result<Self, String> {
        let Some(path) = ca_file else {
            return Ok(Self::default());
        };
        let wrong = |why: String| {
            format!(
                "The ca-file {} {why}. Give a file of PEM certificates.",
                path.display()
            )
        };
        let pem = wheel::packaging::text::read_saved(path).map_err(wrong)?;
        let certificates = Certificate::from_pem_bundle(pem.as_bytes())
            .ok()
            .filter(|found| !found.is_empty());
        Ok(Self {
            certificates: certificates.ok_or_else(|| wrong("holds no certificate".to_owned()))?,
            pem,
        })
    }

    pub fn pem(&self) -> &str {
        &self.pem
    }

    /// A client that follows no redirect: each caller has its own rules for where it may be sent.
    pub fn client(&self) -> ClientBuilder {
        reqwest::Client::builder()
            .user_agent(concat!("wheelyard/", env!("CARGO_PKG_VERSION")))
            .tls_certs_merge(self.certificates.clone())
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
    }
}

/// Where a response redirects to, without any user or password that the address has. None if it is no redirect.
pub fn redirect_of(response: &Response) -> Result<Option<Url>, &'static str> {
    if !response.status().is_redirection() {
        return Ok(None);
    }
    let Some(location) = response.headers().get(LOCATION) else {
        return Ok(None);
    };
    let from = response.url();
    let target = location.to_str().ok().and_then(|text| from.join(text).ok());
    match target {
        Some(url) if url.scheme() == "https" || url.scheme() == from.scheme() => {
            Ok(Some(without_credentials(&url)))
        }
        _ => Err("it redirects to something other than https"),
    }
}

/// A copy of `url` that has no user and no password.
pub fn without_credentials(url: &Url) -> Url {
    let mut url = url.clone();
    // These fail only for a URL that can have neither.
    let _ = url.set_username("");
    let _ = url.set_password(None);
    url
}

/// Reads a whole body, or returns None if it is over `limit` bytes.
pub async fn read_body(response: Response, limit: u64) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    let mut chunks = response.bytes_stream();
    while let Some(chunk) = chunks.try_next().await? {
        if (body.len() + chunk.len()) as u64 > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

/// The innermost cause, which says most, and never the URL, which may hold a secret.
pub fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
        error.source()
    });
    causes.last().map(ToString::to_string).unwrap_or_default()
}
