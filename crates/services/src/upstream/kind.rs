//! Whether an upstream is a simple index or a flat page of files. What it answers at its own address tells that.

use std::time::Duration;

use boxed::boxed;
use futures_util::future::join_all;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use tokio::time::timeout;

use model::api::UpstreamTrial;
use model::simple::read;
use model::upstream::Upstream;
use wheel::packaging::variant::Variant;

use super::Upstreams;
use super::flat::is_package;
use crate::remote::{Asked, Fault, Remote};

/// A public index lists a million projects there, and its start shows that it lists no files.
const START_BYTES: usize = 256 << 10;
/// An installer may be waiting.
const ANSWER_WITHIN: Duration = Duration::from_secs(3);
const SIMPLE_LASTS: Duration = Duration::from_secs(60 * 60);
const MOST_TRIED_AT_ONCE: usize = 20;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Flat,
    Simple,
    /// It has no page there, as an index without a list of its projects has none.
    Unlisted(StatusCode),
}

/// The name of the fact that says that an upstream is flat. It is stored, since an outage of that page must never be
/// taken for a simple index's answer that it lacks a project.
fn fact_of(remote: &Remote) -> String {
    format!("flat {}", remote.index_name())
}

impl Upstreams {
    /// Whether an upstream is flat by its address, or has been seen to be.
    pub(super) async fn is_known_flat(&self, remote: &Remote) -> Result<bool, Fault> {
        if remote.upstream.is_find_links() {
            return Ok(true);
        }
        let fact = async { self.db.read().await?.schema().fact(&fact_of(remote)).await };
        Ok(fact.await.map_err(|_| Fault::own_overload())?.is_some())
    }

    /// Whether an upstream that has no page for some project is flat. It is asked that only now and then.
    pub(super) async fn turns_out_flat(&self, remote: &Remote) -> bool {
        let name = remote.index_name();
        let now = self.db.clock.now();
        let _ = self.kinds_seen.remove_if(&name, |(_, until)| *until <= now);
        let ask = async {
            let kind = self.ask_for_kind(remote).await.ok();
            let lasts = if kind == Some(Kind::Simple) {
                SIMPLE_LASTS
            } else {
                self.ttl
            };
            Ok::<_, ()>((kind == Some(Kind::Flat), now.plus(lasts)))
        };
        let seen = self.kinds_seen.get_or_insert_async(&name, ask).await;
        seen.is_ok_and(|(is_flat, _)| is_flat)
    }

    /// Tries upstreams that have just been set, and says of each what it is.
    #[boxed]
    pub async fn try_out(&self, upstreams: &[Upstream]) -> Vec<UpstreamTrial> {
        let mut remotes: Vec<Remote> = Vec::new();
        for upstream in upstreams.iter().take(MOST_TRIED_AT_ONCE) {
            let remote = Remote::new(upstream, &upstream.url_near(&Variant::default()));
            if remotes
                .iter()
                .all(|other| other.index_name() != remote.index_name())
            {
                remotes.push(remote);
            }
        }
        join_all(remotes.iter().map(|remote| self.describe_kind(remote))).await
    }

    async fn describe_kind(&self, remote: &Remote) -> UpstreamTrial {
        let is_find_links = remote.upstream.is_find_links();
        let outcome = match self.ask_for_kind(remote).await {
            Ok(Kind::Flat) => Ok("is a flat page of files.".to_owned()),
            Ok(Kind::Simple) if is_find_links => Err("its page links to no package".into()),
            Ok(Kind::Simple) => Ok("is a simple index.".to_owned()),
            Ok(Kind::Unlisted(status)) if is_find_links => Err(Fault::answered(status)),
            Ok(Kind::Unlisted(status)) => Ok(format!(
                "answered {}, and is taken for a simple index without a list of its projects.",
                status.as_u16()
            )),
            Err(fault) => Err(fault),
        };
        let has_failed = outcome.is_err();
        let words = outcome.unwrap_or_else(|fault| {
            format!("failed ({}). Check its URL and its login.", fault.why)
        });
        UpstreamTrial {
            message: format!("{} {words}", remote.shown()),
            has_failed,
        }
    }

    /// Asks an upstream, and stores that it is flat if it is.
    async fn ask_for_kind(&self, remote: &Remote) -> Result<Kind, Fault> {
        let asking = timeout(ANSWER_WITHIN, self.read_kind(remote));
        let kind = asking
            .await
            .unwrap_or_else(|_| Err("it took too long".into()))?;
        if kind == Kind::Flat && !self.is_known_flat(remote).await? {
            let store = async {
                let mut write = self.db.write().await?;
                write.schema().set_fact(&fact_of(remote), "1").await?;
                write.commit().await
            };
            store.await.map_err(|_| Fault::own_overload())?;
        }
        Ok(kind)
    }

    async fn read_kind(&self, remote: &Remote) -> Result<Kind, Fault> {
        let accept =
            HeaderValue::from_static("text/html, application/vnd.pypi.simple.v1+html, */*;q=0.1");
        let headers = HeaderMap::from_iter([(header::ACCEPT, accept)]);
        let mut response = self
            .client
            .get(remote, &remote.index, Asked::Page, headers)
            .await?;
        match response.status() {
            StatusCode::OK => {}
            status if matches!(status.as_u16(), 300..=399 | 403 | 404 | 405 | 410) => {
                return Ok(Kind::Unlisted(status));
            }
            status => return Err(Fault::answered(status)),
        }
        let mut start = Vec::new();
        while start.len() < START_BYTES
            && let Some(chunk) = response.chunk().await?
        {
            start.extend_from_slice(&chunk);
        }
        start.truncate(START_BYTES);
        let is_json = start.trim_ascii_start().starts_with(b"{");
        let base = response.url().clone();
        let parse = move || {
            read::project(&start, false, &base, 64 * START_BYTES as u64).unwrap_or_default()
        };
        let page = tokio::task::spawn_blocking(parse)
            .await
            .map_err(|error| error.to_string())?;
        if page.links.iter().any(is_package) {
            Ok(Kind::Flat)
        } else if is_json || page.is_marked || !page.links.is_empty() {
            Ok(Kind::Simple)
        } else {
            Err("its page lists neither projects nor files".into())
        }
    }
}
