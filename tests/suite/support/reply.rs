//! Requests and their answers.

use std::sync::LazyLock;

use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::HeaderMap;

use super::assert_has;

/// Follows no redirect, unpacks nothing, and keeps no connection to a server that may be gone.
pub fn client() -> &'static Client {
    static CLIENT: LazyLock<Client> = LazyLock::new(|| {
        let builder = Client::builder()
            .no_proxy()
            .no_gzip()
            .redirect(reqwest::redirect::Policy::none())
            .pool_max_idle_per_host(0);
        builder
            .tls_certs_only([])
            .timeout(std::time::Duration::from_secs(120))
            .build()
            .unwrap()
    });
    &CLIENT
}

pub struct Reply {
    pub status: u16,
    pub reason: Option<String>,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

pub trait Send: Sized {
    fn try_reply(self) -> reqwest::Result<Reply>;

    #[track_caller]
    fn reply(self) -> Reply {
        self.try_reply().unwrap()
    }
}

impl Send for RequestBuilder {
    fn try_reply(self) -> reqwest::Result<Reply> {
        let response = self.send()?;
        let reason = response
            .extensions()
            .get::<hyper::ext::ReasonPhrase>()
            .map(|reason| String::from_utf8_lossy(reason.as_bytes()).into());
        Ok(Reply {
            status: response.status().as_u16(),
            reason,
            headers: response.headers().clone(),
            body: response.bytes()?.into(),
        })
    }
}

impl Reply {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    /// Empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.is(200, "")
    }

    #[track_caller]
    pub fn is(self, status: u16, part_of_body: &str) -> Self {
        assert_eq!(self.status, status, "{}", self.text());
        assert_has(&self.text(), part_of_body);
        self
    }

    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_slice(&self.ok().body).unwrap()
    }

    #[track_caller]
    pub fn has_bytes(self, bytes: &[u8]) {
        assert!(self.ok().body == bytes, "the bytes differ");
    }
}
