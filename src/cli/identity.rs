//! Trusted publishing from the client's side: a CI job's identity, exchanged for a token.

use std::time::{Duration, Instant};

use anyhow::Result;
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::settings::variable;
use crate::outbound::describe;

/// A minted token lasts 15 minutes.
const RENEW_AFTER: Duration = Duration::from_secs(10 * 60);
const ANSWER_WITHIN: Duration = Duration::from_secs(30);

enum Source {
    GitHub {
        url: String,
        secret: String,
    },
    /// Handed to the job at its start, as GitLab does. It can be exchanged once.
    Given(String),
}

#[derive(Debug, thiserror::Error)]
#[error("Trusted publishing failed: {0}")]
pub struct Refused(String);

pub struct CiIdentity {
    source: Source,
    minted: Mutex<Option<(String, Instant)>>,
}

impl CiIdentity {
    pub fn find() -> Option<Self> {
        let github = || {
            Some(Source::GitHub {
                url: variable("ACTIONS_ID_TOKEN_REQUEST_URL")?,
                secret: variable("ACTIONS_ID_TOKEN_REQUEST_TOKEN")?,
            })
        };
        Some(Self {
            source: variable("WHEELYARD_ID_TOKEN").map(Source::Given).or_else(github)?,
            minted: Mutex::default(),
        })
    }

    pub async fn token(&self, http: &Client, base: &str) -> Result<String> {
        let mut minted = self.minted.lock().await;
        let identity = match (&*minted, &self.source) {
            (Some((token, _)), Source::Given(_)) => return Ok(token.clone()),
            (Some((token, at)), _) if at.elapsed() < RENEW_AFTER => return Ok(token.clone()),
            (_, Source::Given(identity)) => identity.clone(),
            (_, Source::GitHub { url, secret }) => {
                let audience = field(http.get(format!("{base}/_/oidc/audience")), "audience").await?;
                field(http.get(url).query(&[("audience", audience)]).bearer_auth(secret), "value").await?
            }
        };
        let token =
            field(http.post(format!("{base}/_/oidc/mint-token")).json(&json!({ "token": identity })), "token").await?;
        *minted = Some((token.clone(), Instant::now()));
        Ok(token)
    }
}

async fn field(request: RequestBuilder, name: &str) -> Result<String> {
    let failed = |why: String| anyhow::Error::new(Refused(why));
    let response = request.timeout(ANSWER_WITHIN).send().await.map_err(|error| failed(describe(error)))?;
    let (status, answer) = (response.status(), response.json::<Value>().await.unwrap_or_default());
    let refusal = || {
        answer["errors"][0]["description"]
            .as_str()
            .map_or(format!("the request for its {name} got {status}."), str::to_owned)
    };
    answer[name].as_str().map(str::to_owned).ok_or_else(|| failed(refusal()))
}
