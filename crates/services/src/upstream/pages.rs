//! Upstreams' project pages: stored, checked again when old, and used as they are in an outage.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::timeout;

use model::refusal::{Cause, Refusal, Result};
use model::simple::ProjectStatus;
use model::time::Moment;
use store::budget::READ_PATIENCE;
use store::db::StoredPage;
use wheel::packaging::name::ProjectName;

use super::earlier::Names;
use super::links::PackedLinks;
use super::{BYTES_PER_FETCH, Upstreams};
use crate::remote::{Fault, Remote};

const ABSENCE_LASTS: Duration = Duration::from_secs(30);
/// With a stored page to fall back on, the answer must come well within pip's 15 s.
const WAIT_WITH_FALLBACK: Duration = Duration::from_secs(4);
const LONGEST_FETCH: Duration = Duration::from_secs(60);
const TIMED_OUT: &str = "its page took too long";
const STALE_LASTS: Duration = Duration::from_secs(5);

/// Replicas' clocks may differ by this much. A page that was fetched later than that is from before a clock was set back.
const CLOCKS_DIFFER: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    /// A stored page will do for `upstream-ttl`.
    Usual,
    AskAgain,
}

/// What one upstream says of one project.
pub struct UpstreamPage {
    /// The project's links. None if the upstream lacks it.
    pub links: Option<PackedLinks>,
    pub status: Option<ProjectStatus>,
    pub served_since: Moment,
    pub good_until: Moment,
    /// Why it could not be checked again.
    pub outage: Option<Fault>,
}

pub(super) fn status_of(page: &StoredPage) -> Option<ProjectStatus> {
    serde_json::from_str(page.status.as_ref()?).ok()
}

impl UpstreamPage {
    pub fn new(page: StoredPage, good_until: Moment, outage: Option<Fault>) -> Self {
        let status = status_of(&page);
        let served_since = Moment(page.served_since);
        Self {
            links: PackedLinks::of(page),
            status,
            served_since,
            good_until,
            outage,
        }
    }
}

impl Upstreams {
    /// A project's page, fetched unless the stored one will do. In an outage, the stored one does however old it is.
    pub(super) async fn page(
        self: &Arc<Self>,
        remote: &Remote,
        project: &ProjectName,
        freshness: Freshness,
    ) -> Result<UpstreamPage> {
        let mut stored = self
            .db
            .read()
            .await?
            .upstream_pages()
            .get(&remote.page_name(project))
            .await?;
        let fresh = |page: StoredPage| {
            let good_until = self.good_until(&page);
            UpstreamPage::new(page, good_until, None)
        };
        if freshness == Freshness::Usual
            && let Some(page) = stored.take_if(|page| self.good_until(page) > self.db.clock.now())
        {
            return Ok(fresh(page));
        }
        // A task of its own, so that a slow upstream's page is stored even if nobody waits for it that long.
        let outdated = stored.as_ref().map(|page| page.fetched_at);
        let refresh = tokio::spawn(
            self.clone()
                .refresh(remote.clone(), project.clone(), outdated),
        );
        let wait = if stored.is_some() {
            WAIT_WITH_FALLBACK
        } else {
            LONGEST_FETCH
        };
        let fetched = match timeout(wait, refresh).await {
            Ok(Ok(Err(busy))) if stored.is_some() && busy.cause == Cause::Busy => {
                Err("this server is busy".into())
            }
            Ok(finished) => finished??,
            Err(_) => Err(TIMED_OUT.into()),
        };
        match (fetched, stored) {
            (Ok(page), _) => Ok(fresh(page)),
            (Err(fault), Some(page)) => {
                tracing::warn!(upstream = remote.shown(), %project, why = fault.why, "an upstream failed, so its stored page is used");
                Ok(UpstreamPage::new(
                    page,
                    self.db.clock.now().plus(STALE_LASTS.min(self.ttl)),
                    Some(fault),
                ))
            }
            (Err(fault), None) => Err(fault.of(&remote.shown())),
        }
    }

    /// Fetches and stores a page, unless another has replaced the `outdated` one meanwhile. The inner error is the
    /// upstream's fault.
    pub(super) async fn refresh(
        self: Arc<Self>,
        remote: Remote,
        project: ProjectName,
        outdated: Option<Moment>,
    ) -> Result<Result<StoredPage, Fault>> {
        let name = remote.page_name(&project);
        let asked_at = Instant::now();
        let turn = self
            .page_turns
            .get_or_insert_with(&name, || Ok::<_, Refusal>(Arc::default()))?;
        let mut last_failure = turn.lock().await;
        let mut stored = self.db.read().await?.upstream_pages().get(&name).await?;
        let asked_on_clock = self.db.clock.now().minus(asked_at.elapsed());
        if let Some(page) = stored.take_if(|page| {
            Some(page.fetched_at) != outdated && self.good_until(page) > asked_on_clock
        }) {
            return Ok(Ok(page));
        }
        if let Some((failed_at, fault)) = &*last_failure
            && *failed_at > asked_at
        {
            return Ok(Err(fault.clone()));
        }
        let _memory = self
            .budget
            .relays
            .take(BYTES_PER_FETCH, READ_PATIENCE)
            .await?;
        let fetching = timeout(LONGEST_FETCH, self.fetch_page(&remote, &project, stored));
        match fetching.await.unwrap_or(Err(TIMED_OUT.into())) {
            Ok((page, names)) => {
                // With a full disk the page is still good for this answer.
                if let Err(error) = self.save_page(&page, names).await {
                    tracing::warn!(upstream = remote.shown(), %project, %error, "an upstream's page could not be stored");
                }
                Ok(Ok(page))
            }
            Err(fault) => {
                self.count_failure(&remote, &fault);
                *last_failure = Some((Instant::now(), fault.clone()));
                Ok(Err(fault))
            }
        }
    }

    /// Stores a page, and notes which fetched files have left it or are back on it. `names` are None if it has not changed.
    async fn save_page(&self, page: &StoredPage, names: Option<Names>) -> Result<()> {
        let mut write = self.db.write().await?;
        write.upstream_pages().save(page).await?;
        if let Some(names) = names {
            let at = write.at;
            for file in write.fetched().of_project(&[], &page.project).await? {
                if file.source == page.source
                    && let Some(has_left) = names.has_left(&file)
                    && has_left != file.left_at.is_some()
                {
                    write.fetched().note_presence(&file, at).await?;
                }
            }
        }
        write.commit().await
    }

    pub(super) fn good_until(&self, page: &StoredPage) -> Moment {
        if page.fetched_at > self.db.clock.now().plus(CLOCKS_DIFFER) {
            return Moment::default();
        }
        let lasts = if page.links.is_empty() {
            ABSENCE_LASTS.min(self.ttl)
        } else {
            self.ttl
        };
        page.fetched_at.plus(lasts)
    }
}
