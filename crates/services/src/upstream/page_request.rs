//! One request for a project's page, and what its response means.

use http::header::HeaderName;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use reqwest::Response;

use model::simple::ProjectStatus;
use store::db::StoredPage;
use wheel::packaging::name::ProjectName;

use super::Upstreams;
use super::earlier::{Earlier, Names, Update};
use super::links::{Expected, pack_absence, read_and_pack};
use super::pages::status_of;
use crate::remote::{Asked, Fault, Remote};

const ACCEPT: &str = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.01";

impl Upstreams {
    /// Fetches a page, and gives it as it is to be stored, with its filenames if it has changed. All that is not clearly
    /// the project's page, or clearly its absence, is an outage.
    pub(super) async fn fetch_page(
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
        let mut earlier = Earlier {
            links,
            departed,
            now,
            one_of_several: None,
        };
        if remote.upstream.is_by_accelerator() {
            earlier.one_of_several = Some((remote.index.clone(), remote.accelerator()));
        }
        let mut etag = None;
        let mut last_modified = None;
        let (update, status) = if is_absent {
            (pack_absence(earlier).await?, None)
        } else {
            etag = header_text(&response, header::ETAG);
            last_modified = header_text(&response, header::LAST_MODIFIED);
            self.read_page(response, remote, project, earlier).await?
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

    async fn read_page(
        &self,
        response: Response,
        remote: &Remote,
        project: &ProjectName,
        earlier: Earlier,
    ) -> Result<(Update, Option<ProjectStatus>), Fault> {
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
        read_and_pack(response, expected, earlier, turns, &self.budget).await
    }
}

fn header_text(response: &Response, name: HeaderName) -> Option<String> {
    let value = response.headers().get(name)?;
    Some(value.to_str().ok()?.to_owned())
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
