//! Trusted publishing from the client's side: a CI job's identity, exchanged for a token.

use std::time::{Duration, Instant};

use anyhow::Result;
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use model::time::DAY;
use system::environment::variable;
use system::outbound::describe;

/// How long a token is taken to last where the answer gives no end for it.
const USUAL_LIFETIME: Duration = Duration::from_secs(15 * 60);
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
    /// The latest token, with the time at which to get another.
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
            source: variable("WHEELYARD_ID_TOKEN")
                .map(Source::Given)
                .or_else(github)?,
            minted: Mutex::default(),
        })
    }

    pub async fn token(&self, http: &Client, base: &str) -> Result<String> {
        let mut minted = self.minted.lock().await;
        let identity = match (&*minted, &self.source) {
            (Some((token, _)), Source::Given(_)) => return Ok(token.clone()),
            (Some((token, renew_at)), _) if Instant::now() < *renew_at => return Ok(token.clone()),
            (_, Source::Given(identity)) => identity.clone(),
            (_, Source::GitHub { url, secret }) => {
                let request = http.get(format!("{base}/_/oidc/audience"));
                let (audience, _) = field(request, "audience").await?;
                let request = http
                    .get(url)
                    .query(&[("audience", audience)])
                    .bearer_auth(secret);
                let (identity, _) = field(request, "value").await?;
                identity
            }
        };
        let request = http
            .post(format!("{base}/_/oidc/mint-token"))
            .json(&json!({ "token": identity }));
        let (token, answer) = field(request, "token").await?;
        let lifetime = answer["expires_in"]
            .as_u64()
            .map_or(USUAL_LIFETIME, |seconds| {
                Duration::from_secs(seconds).min(DAY)
            });
        *minted = Some((token.clone(), Instant::now() + lifetime * 2 / 3));
        Ok(token)
    }
}

/// The field `name` of the answer, and the whole answer.
async fn field(request: RequestBuilder, name: &str) -> Result<(String, Value)> {
    let failed = |why: String| anyhow::Error::new(Refused(why));
    let response = request
        .timeout(ANSWER_WITHIN)
        .send()
        .await
        .map_err(|error| failed(describe(error)))?;
    let status = response.status();
    let answer = response.json::<Value>().await.unwrap_or_default();
    let refusal = || {
        answer["errors"][0]["description"].as_str().map_or(
            format!("the request for its {name} got {status}."),
            str::to_owned,
        )
    };
    let found = answer[name]
        .as_str()
        .map(str::to_owned)
        .ok_or_else(|| failed(refusal()))?;
    Ok((found, answer))
}
