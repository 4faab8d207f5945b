//! Upstreams' project pages: stored, checked again when old, and used as they are in an outage.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::HeaderName;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use reqwest::Response;
use tokio::time::timeout;

use model::refusal::{Cause, Refusal, Result};
use model::simple::ProjectStatus;
use model::time::Moment;
use model::upstream::supply::Supply;
use store::budget::READ_PATIENCE;
use store::db::StoredPage;
use wheel::packaging::name::ProjectName;
use wheel::packaging::variant::Variant;

use super::earlier::{Earlier, Names};
use super::links::{Expected, PackedLinks, pack_absence, read_and_pack};
use super::{Answer, BYTES_PER_FETCH, Found, Upstreams};
use crate::remote::{Asked, Fault, Remote};

const ACCEPT: &str = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.01";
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

/// How far a reader goes to learn what upstreams have.
#[derive(Clone, Copy, PartialEq)]
pub enum Asking {
    /// A page that is missing or old is fetched.
    Upstreams,
    StoredPages,
    /// The answer is that of upstreams which lack the project.
    Nobody,
}

pub struct Page {
    /// None if the upstream lacks the project.
    pub links: Option<PackedLinks>,
    status: Option<ProjectStatus>,
    served_since: Moment,
    good_until: Moment,
    /// Why it could not be checked again.
    outage: Option<Fault>,
}

fn status_of(page: &StoredPage) -> Option<ProjectStatus> {
    serde_json::from_str(page.status.as_ref()?).ok()
}

impl Page {
    fn new(page: StoredPage, good_until: Moment, outage: Option<Fault>) -> Self {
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
    /// Asks in order, up to the first that has the project. One that fails is never passed over.
    pub async fn ask(
        self: &Arc<Self>,
        supply: &Supply,
        view: &Variant,
        asking: Asking,
    ) -> Result<Answer> {
        let good_until = self.db.clock.now().plus(self.ttl);
        let mut answer = Answer {
            found: None,
            was_asked: false,
            notes: Vec::new(),
            good_until,
        };
        let mut doubt = None;
        for upstream in supply.routes.iter().map(|route| &route.upstream) {
            let Some(index) = upstream.url_for(view) else {
                let note = format!(
                    "{} is passed over, since this view has no accelerator.",
                    upstream.redacted()
                );
                answer.notes.push(note);
                continue;
            };
            let remote = Remote::new(upstream, &index);
            let shown = remote.shown();
            if answer.found.is_some() {
                answer.notes.push(format!(
                    "{shown} is shadowed by an earlier upstream, and is not asked."
                ));
                continue;
            }
            let lacking = format!("{shown} does not have it for this channel.");
            let page = match asking {
                Asking::Upstreams => Some(
                    self.page(&remote, &supply.project, Freshness::Usual)
                        .await?,
                ),
                Asking::StoredPages => {
                    let stored = self
                        .db
                        .read()
                        .await?
                        .upstream_page(&remote.page_name(&supply.project))
                        .await?;
                    stored.map(|page| Page::new(page, good_until, None))
                }
                Asking::Nobody => None,
            };
            let Some(Page {
                links,
                status,
                served_since,
                good_until,
                outage,
            }) = page
            else {
                answer.notes.push(lacking);
                continue;
            };
            answer.was_asked = true;
            answer.good_until = answer.good_until.min(good_until);
            if let Some(fault) = outage {
                answer.notes.push(format!(
                    "{shown} is out of reach ({}), so its last answer is used.",
                    fault.why
                ));
                doubt = Some((shown.clone(), fault));
            }
            match links {
                Some(links) => {
                    answer.found = Some(Found {
                        url: shown,
                        source: upstream.source(),
                        links,
                        status,
                        served_since,
                    })
                }
                None => answer.notes.push(lacking),
            }
        }
        match doubt {
            Some((index, fault)) if answer.found.is_none() => Err(fault.of(&index)),
            _ => Ok(answer),
        }
    }

    pub(super) async fn page(
        self: &Arc<Self>,
        remote: &Remote,
        project: &ProjectName,
        freshness: Freshness,
    ) -> Result<Page> {
        let mut stored = self
            .db
            .read()
            .await?
            .upstream_page(&remote.page_name(project))
            .await?;
        let fresh = |page: StoredPage| {
            let good_until = self.good_until(&page);
            Page::new(page, good_until, None)
        };
        if let Some(page) = stored.take_if(|page| {
            freshness == Freshness::Usual && self.good_until(page) > self.db.clock.now()
        }) {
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
                Ok(Page::new(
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
        let (name, asked_at) = (remote.page_name(&project), Instant::now());
        let turn = self
            .page_turns
            .get_or_insert_with(&name, || Ok::<_, Refusal>(Arc::default()))?;
        let mut last_failure = turn.lock().await;
        let mut stored = self.db.read().await?.upstream_page(&name).await?;
        let asked_on_clock = self.db.clock.now().minus(asked_at.elapsed());
        if let Some(page) = stored.take_if(|page| {
            Some(page.fetched_at) != outdated && self.good_until(page) > asked_on_clock
        }) {
            return Ok(Ok(page));
        }
        if let Some((_, fault)) = last_failure.as_ref().filter(|(at, _)| *at > asked_at) {
            return Ok(Err(fault.clone()));
        }
        let _memory = self
            .budget
            .relays
            .take(BYTES_PER_FETCH, READ_PATIENCE)
            .await?;
        let fetching = timeout(LONGEST_FETCH, self.fetch_page(&remote, &project, stored));
        match fetching.await.unwrap_or(Err(TIMED_OUT.into())) {
            Ok((mut page, names)) => {
                page.fetched_at = self.db.clock.now();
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

    /// Also notes which fetched files have left the page, or are back on it. `names` are None if it has not changed.
    async fn save_page(&self, page: &StoredPage, names: Option<Names>) -> Result<()> {
        let mut write = self.db.write().await?;
        write.save_upstream_page(page).await?;
        if let Some(names) = names {
            let at = write.at;
            for file in write.fetched_of(&[], &page.project).await? {
                let has_left = names.has_left(&file).filter(|_| file.source == page.source);
                if has_left.is_some_and(|has_left| has_left != file.left_at.is_some()) {
                    write.note_presence(&file, at).await?;
                }
            }
        }
        write.commit().await
    }

    pub(super) fn good_until(&self, page: &StoredPage) -> Moment {
        if page.fetched_at > self.db.clock.now().plus(CLOCKS_DIFFER) {
            return Moment::default();
        }
        page.fetched_at.plus(if page.links.is_empty() {
            ABSENCE_LASTS.min(self.ttl)
        } else {
            self.ttl
        })
    }

    /// All that is not clearly the project's page, or clearly its absence, is an outage.
    async fn fetch_page(
        &self,
        remote: &Remote,
        project: &ProjectName,
        stored: Option<StoredPage>,
    ) -> Result<(StoredPage, Option<Names>), Fault> {
        let headers = request_headers(stored.as_ref());
        let response = self
            .client
            .get(remote, &remote.page_url(project), Asked::Page, headers)
            .await?;
        let served_since = stored.as_ref().map_or(0, |page| page.served_since);
        let is_absent = says_absent(&response, remote, project, served_since != 0);
        // Taking a quarantined project down neither lifts its quarantine, nor leaves its name to the next upstream.
        let stays = |page: &StoredPage| {
            let is_quarantined = status_of(page).is_some_and(|status| status.is_quarantined());
            response.status() == StatusCode::NOT_MODIFIED || (is_absent && is_quarantined)
        };
        let (links, departed) = match stored {
            Some(page) if stays(&page) => return Ok((page, None)),
            _ if !is_absent && response.status() != StatusCode::OK => {
                return Err(Fault::answered(response.status()));
            }
            Some(page) => (page.links, page.departed),
            None => Default::default(),
        };

        let now = self.db.clock.now();
        let one_of_several = remote
            .upstream
            .is_by_accelerator()
            .then(|| (remote.index.clone(), remote.accelerator()));
        let earlier = Earlier {
            links,
            departed,
            now,
            one_of_several,
        };
        let validator = |name: HeaderName| {
            let value = response.headers().get(name).filter(|_| !is_absent)?;
            Some(value.to_str().ok()?.to_owned())
        };
        let (etag, last_modified) = (validator(header::ETAG), validator(header::LAST_MODIFIED));
        let (update, status) = if is_absent {
            (pack_absence(earlier).await?, None)
        } else {
            let expected = Expected {
                project: project.clone(),
                is_find_links: remote.upstream.is_find_links(),
                is_at_its_address: remote.is_page_of(project, response.url()),
                limit: self.limits.max_upstream_page_size,
            };
            let turns = self
                .large_page_turns
                .lock()
                .entry(remote.upstream.source())
                .or_default()
                .clone();
            read_and_pack(response, expected, earlier, turns, &self.budget).await?
        };
        let page = StoredPage {
            url: remote.page_name(project),
            source: remote.upstream.source(),
            project: project.to_string(),
            etag,
            last_modified,
            fetched_at: now,
            served_since: if served_since == 0 && !update.links.is_empty() {
                now.0
            } else {
                served_since
            },
            status: status.and_then(|status| serde_json::to_string(&status).ok()),
            links: update.links,
            departed: update.departed,
        };
        Ok((page, Some(update.names)))
    }
}

/// Whether an upstream clearly says that it lacks a project.
fn says_absent(
    response: &Response,
    remote: &Remote,
    project: &ProjectName,
    has_served_it: bool,
) -> bool {
    if remote.upstream.is_find_links() || !remote.is_page_of(project, response.url()) {
        return false;
    }
    match response.status() {
        StatusCode::NOT_FOUND | StatusCode::GONE => true,
        // So does an index in a bucket say it.
        StatusCode::FORBIDDEN => !has_served_it && !remote.upstream.has_credentials(),
        // It has passed the question on to another index. A redirect to anything else may be to a sign-in.
        status if status.is_redirection() => {
            let location = response
                .headers()
                .get(header::LOCATION)
                .and_then(|location| location.to_str().ok());
            let target = location.and_then(|location| response.url().join(location).ok());
            target.is_some_and(|target| remote.is_page_of(project, &target))
        }
        _ => false,
    }
}

fn request_headers(stored: Option<&StoredPage>) -> HeaderMap {
    let headers = [
        (header::ACCEPT, Some(ACCEPT)),
        (header::ACCEPT_ENCODING, Some("gzip")),
        (
            header::IF_NONE_MATCH,
            stored.and_then(|page| page.etag.as_deref()),
        ),
        (
            header::IF_MODIFIED_SINCE,
            stored.and_then(|page| page.last_modified.as_deref()),
        ),
    ];
    headers
        .into_iter()
        .filter_map(|(name, value)| Some((name, HeaderValue::from_str(value?).ok()?)))
        .collect()
}
