//! Where an upstream keeps its files, which only its pages show.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use url::Url;

use model::upstream::Upstream;
use wheel::packaging::variant::Variant;

use super::Upstreams;
use super::links::PackedLinks;
use super::pages::Freshness;
use crate::remote::Remote;

/// A web page waits for it.
const ANSWER_WITHIN: Duration = Duration::from_secs(2);

impl Upstreams {
    /// An upstream's index for a view, and the URL of one of its files: of `project`, or else of any that it has served.
    pub async fn sample_of(
        self: &Arc<Self>,
        upstream: &Upstream,
        view: &Variant,
        project: &str,
    ) -> Option<(Url, Url)> {
        let remote = Remote::new(upstream, upstream.urls_for(view).first()?);
        let page = timeout(
            ANSWER_WITHIN,
            self.page(&remote, &project.parse().ok()?, Freshness::Usual),
        )
        .await;
        let links = match page.ok().and_then(|page| page.ok()?.links) {
            Some(links) => links,
            None => self.last_served_by(upstream).await?,
        };
        let file = Url::parse(&links.unpack().await.ok()?.last()?.url).ok()?;
        Some((remote.index, file))
    }

    async fn last_served_by(&self, upstream: &Upstream) -> Option<PackedLinks> {
        let mut conn = self.db.read().await.ok()?;
        let names = conn
            .upstream_pages()
            .served_by(&upstream.source())
            .await
            .ok()?;
        PackedLinks::of(conn.upstream_pages().get(names.first()?).await.ok()??)
    }
}
