//! One request for a project's page, and what its response means.

use http::{HeaderMap, HeaderValue, StatusCode, header};
use reqwest::Response;
use tokio::task::spawn_blocking;

use model::release::relayed::RELAY_HEADER;
use model::simple::{ProjectStatus, read};
use model::time::Moment;
use store::db::StoredPage;
use wheel::packaging::name::ProjectName;

use super::Upstreams;
use super::earlier::{Earlier, Names, Update};
use super::links::{Expected, pack, read_then};
use super::pages::status_of;
use super::validators::Validators;
use crate::remote::{Asked, Fault, Remote};

const ACCEPT: &str = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.01";

/// A page as it is to be stored, with its filenames if it has changed.
type Refreshed = (StoredPage, Option<Names>);

/// What an upstream has just said of a project.
struct News {
    update: Update,
    status: Option<ProjectStatus>,
    validators: Validators,
    at: Moment,
}

impl Upstreams {
    /// Fetches a project's page. All that is not clearly that page, or clearly its absence, is an outage.
    pub(super) async fn fetch_page(
        &self,
        remote: &Remote,
        project: &ProjectName,
        mut stored: Option<StoredPage>,
    ) -> Result<Refreshed, Fault> {
        let is_flat = self.is_known_flat(remote).await?;
        if is_flat && let Some(news) = self.news_on_flat_page(remote, project, &mut stored).await? {
            return Ok(to_store(remote, project, stored, news));
        }
        let headers = request_headers(stored.as_ref());
        let response = self
            .client
            .get(remote, &remote.page_url(project), Asked::Page, headers)
            .await?;
        let has_served_it = stored.as_ref().is_some_and(|page| page.served_since != 0);
        let is_absent = says_absent(&response, remote, project, has_served_it);
        // Taking a quarantined project down neither lifts its quarantine, nor leaves its name to the next upstream.
        let stays = |page: &mut StoredPage| {
            let is_quarantined = status_of(page).is_some_and(|status| status.is_quarantined());
            response.status() == StatusCode::NOT_MODIFIED || (is_absent && is_quarantined)
        };
        if let Some(mut page) = stored.take_if(stays) {
            page.fetched_at = self.db.clock.now();
            return Ok((page, None));
        }
        let news = if is_absent {
            self.news_of_absence(remote, project, &mut stored, is_flat)
                .await?
        } else if response.status() == StatusCode::OK {
            self.read_page(response, remote, project, &mut stored)
                .await?
        } else {
            return Err(Fault::answered(response.status()));
        };
        Ok(to_store(remote, project, stored, news))
    }

    /// Takes the links out of the stored page, for the new ones to take over from.
    fn earlier(&self, remote: &Remote, stored: &mut Option<StoredPage>) -> Earlier {
        let mut earlier = Earlier {
            links: Vec::new(),
            departed: Vec::new(),
            now: self.db.clock.now(),
            one_of_several: None,
        };
        if let Some(page) = stored {
            earlier.links = std::mem::take(&mut page.links);
            earlier.departed = std::mem::take(&mut page.departed);
        }
        if remote.upstream.is_by_accelerator() {
            earlier.one_of_several = Some((remote.index.clone(), remote.accelerator()));
        }
        earlier
    }

    /// What a flat upstream says of a project. None if the project has a page of its own there.
    async fn news_on_flat_page(
        &self,
        remote: &Remote,
        project: &ProjectName,
        stored: &mut Option<StoredPage>,
    ) -> Result<Option<News>, Fault> {
        let page = self
            .flat_page(remote, stored.as_ref().map(|page| page.fetched_at))
            .await?;
        let at = page.fetched_at;
        if page.folders.contains(project.as_str()) {
            return Ok(None);
        }
        let project = project.clone();
        let links = spawn_blocking(move || page.links_of(&project))
            .await
            .map_err(|error| error.to_string())?;
        let update = pack(self.earlier(remote, stored), links).await?;
        Ok(Some(News {
            update,
            status: None,
            validators: Validators::default(),
            at,
        }))
    }

    /// For an upstream without a page for the project. It may yet turn out to be flat, and have its files.
    async fn news_of_absence(
        &self,
        remote: &Remote,
        project: &ProjectName,
        stored: &mut Option<StoredPage>,
        was_flat: bool,
    ) -> Result<News, Fault> {
        if !was_flat
            && self.turns_out_flat(remote).await
            && let Some(news) = self.news_on_flat_page(remote, project, stored).await?
        {
            return Ok(news);
        }
        let update = pack(self.earlier(remote, stored), None).await?;
        Ok(News {
            update,
            status: None,
            validators: Validators::default(),
            at: self.db.clock.now(),
        })
    }

    async fn read_page(
        &self,
        response: Response,
        remote: &Remote,
        project: &ProjectName,
        stored: &mut Option<StoredPage>,
    ) -> Result<News, Fault> {
        let expected = Expected {
            project: project.clone(),
            is_at_its_address: remote.is_page_of(project, response.url()),
        };
        let validators = Validators::of(&response);
        let earlier = self.earlier(remote, stored);
        let take = move |mut page: read::Page| {
            let status = page.status.take();
            let update = earlier.update(Some(expected.links_on(page)?));
            Ok((update.map_err(|error| error.to_string())?, status))
        };
        let limit = self.limits.max_upstream_page_size;
        let (update, status) = read_then(
            response,
            limit,
            self.large_turns_of(remote),
            &self.budget,
            take,
        )
        .await?;
        Ok(News {
            update,
            status,
            validators,
            at: self.db.clock.now(),
        })
    }
}

fn to_store(
    remote: &Remote,
    project: &ProjectName,
    stored: Option<StoredPage>,
    news: News,
) -> Refreshed {
    let mut served_since = stored.map_or(0, |page| page.served_since);
    if served_since == 0 && !news.update.links.is_empty() {
        served_since = news.update.at.0;
    }
    let page = StoredPage {
        url: remote.page_name(project),
        source: remote.upstream.source(),
        project: project.to_string(),
        etag: news.validators.etag,
        last_modified: news.validators.last_modified,
        fetched_at: news.at,
        served_since,
        status: news
            .status
            .and_then(|status| serde_json::to_string(&status).ok()),
        links: news.update.links,
        departed: news.update.departed,
    };
    (page, Some(news.update.names))
}

/// Whether an upstream clearly says that it lacks a project.
fn says_absent(
    response: &Response,
    remote: &Remote,
    project: &ProjectName,
    has_served_it: bool,
) -> bool {
    if !remote.is_page_of(project, response.url()) {
        return false;
    }
    match response.status() {
        StatusCode::NOT_FOUND | StatusCode::GONE => true,
        // An index in a bucket answers so for what it lacks.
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
    let validators = stored.map(|page| Validators {
        etag: page.etag.clone(),
        last_modified: page.last_modified.clone(),
    });
    let mut headers = validators.unwrap_or_default().as_conditions();
    headers.insert(header::ACCEPT, HeaderValue::from_static(ACCEPT));
    headers.insert(RELAY_HEADER, HeaderValue::from_static("1"));
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
    headers
}
