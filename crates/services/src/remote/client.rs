//! Requests to an upstream, and to where it points.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use boxed::boxed;
use http::header::RETRY_AFTER;
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use reqwest::Response;
use strum::IntoEnumIterator;
use tokio::sync::OnceCell;
use url::{Origin, Url};

use model::access::secret;
use model::time::Moment;
use system::clock::Clock;
use system::outbound;
use system::outbound::guard::Addresses;
use system::outbound::{MAX_REDIRECTS, Trust, guard, redirect_of, without_credentials};

use super::address::Remote;
use super::fault::Fault;
use crate::metrics::Metrics;

const LONGEST_PAUSE: Duration = Duration::from_secs(60 * 60);

pub struct Client {
    trust: Trust,
    pub metrics: Arc<Metrics>,
    silence: Duration,
    /// One for each `Addresses`, made at first use: loading certificates would slow every start.
    clients: HashMap<Addresses, OnceCell<reqwest::Client>>,
    clock: Clock,
    /// Until when each origin asked to be left alone.
    pauses: Mutex<HashMap<Origin, Instant>>,
}

/// What a request is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Asked {
    Page,
    File,
}

impl Client {
    pub fn new(trust: Trust, metrics: Arc<Metrics>, silence: Duration, clock: Clock) -> Self {
        let clients = Addresses::iter()
            .map(|reach| (reach, OnceCell::new()))
            .collect();
        Self {
            trust,
            metrics,
            silence,
            clients,
            clock,
            pauses: Mutex::default(),
        }
    }

    /// Sends a request and follows its redirects.
    ///
    /// The upstream's credentials go to its own origin alone. Where it sends a request for a page on to another index, and
    /// was chosen for what it has itself, that redirect is the answer: GitLab does so to PyPI for every name that it lacks.
    #[boxed]
    pub async fn get(
        &self,
        remote: &Remote,
        url: &Url,
        asked: Asked,
        headers: HeaderMap,
    ) -> Result<Response, Fault> {
        let mut url = without_credentials(url);
        for _ in 0..MAX_REDIRECTS {
            let response = self.get_once(remote, &url, headers.clone()).await?;
            let Some(next) = redirect_of(&response)? else {
                return Ok(response);
            };
            url = next;
            if asked == Asked::Page && remote.upstream.is_exclusive() && !remote.is_at(&url) {
                return Ok(response);
            }
        }
        Err(format!("it redirects over {MAX_REDIRECTS} times").into())
    }

    async fn get_once(
        &self,
        remote: &Remote,
        url: &Url,
        headers: HeaderMap,
    ) -> Result<Response, Fault> {
        if self
            .pauses
            .lock()
            .get(&url.origin())
            .is_some_and(|until| *until > Instant::now())
        {
            return Err("it asked for a pause".into());
        }
        let reach = reach(&remote.index, url).await?;
        let mut request = self.client(reach).await?.get(url.clone()).headers(headers);
        if reach == Addresses::Anywhere
            && let Some((user, password)) = remote.upstream.credentials(secret::from_environment)?
        {
            request = request.basic_auth(user, password);
        }
        let response = request.send().await;
        let is_answer = |status: StatusCode| {
            !status.is_server_error() && status != StatusCode::TOO_MANY_REQUESTS
        };
        self.metrics.count_upstream_request(
            response
                .as_ref()
                .is_ok_and(|response| is_answer(response.status())),
        );
        let response = response?;
        if !is_answer(response.status())
            && let Some(pause) = retry_after(&response, self.clock.now())
        {
            let mut pauses = self.pauses.lock();
            let now = Instant::now();
            pauses.retain(|_, until| *until > now);
            pauses.insert(url.origin(), now + pause.min(LONGEST_PAUSE));
        }
        Ok(response)
    }

    async fn client(&self, reach: Addresses) -> Result<&reqwest::Client, String> {
        // Files must arrive as they are stored, whatever encoding their server claims.
        let builder = || {
            self.trust
                .client()
                .no_gzip()
                .read_timeout(self.silence)
                .dns_resolver(reach)
        };
        self.clients[&reach]
            .get_or_try_init(async || builder().build())
            .await
            .map_err(outbound::describe)
    }
}

/// The addresses that a request to `url` may go to. An upstream's links lead no further inside than it is itself.
async fn reach(upstream: &Url, url: &Url) -> Result<Addresses, String> {
    if url.origin() == upstream.origin() {
        return Ok(Addresses::Anywhere);
    }
    let (own, targets) = tokio::join!(guard::addresses(upstream), guard::addresses(url));
    let is_inside = !own.is_empty()
        && own
            .into_iter()
            .all(|address| !Addresses::Public.allows(address));
    let reach = if is_inside {
        Addresses::Network
    } else {
        Addresses::Public
    };
    if targets.into_iter().all(|address| reach.allows(address)) {
        Ok(reach)
    } else {
        Err("it leads to a private address".to_owned())
    }
}

/// How long a response asks its sender to wait.
pub fn retry_after(response: &Response, now: Moment) -> Option<Duration> {
    let value = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until_date = || Some(Moment::from(httpdate::parse_http_date(value).ok()?).since(now));
    value
        .parse()
        .ok()
        .map(Duration::from_secs)
        .or_else(until_date)
}
