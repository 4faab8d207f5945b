//! Upstreams that are one page with the files of many projects. That page is fetched once for all of them.

use std::collections::HashSet;
use std::sync::Arc;

use http::{HeaderMap, StatusCode, header};
use tokio::sync::Mutex;

use model::simple::{Link, read};
use model::time::Moment;
use wheel::packaging::filename::Filename;
use wheel::packaging::name::{ProjectName, normalize};

use super::links::{own_files, read_then};
use super::validators::Validators;
use super::{FlatPage, Upstreams};
use crate::remote::{Asked, Fault, Remote};

pub fn is_package(link: &Link) -> bool {
    link.filename.parse::<Filename>().is_ok()
}

/// The name of the folder below the page at `index` that a link leads to, as a project's name is written.
fn folder_of(link: &Link, index: &url::Url) -> Option<String> {
    let path = link.url.strip_prefix(index.as_str())?;
    let folder = path
        .strip_suffix("/index.html")
        .or(path.strip_suffix('/'))?;
    Some(normalize(folder))
}

impl FlatPage {
    /// A project's links, or None if it has none. Blocks the thread.
    pub fn links_of(&self, project: &ProjectName) -> Option<Vec<Link>> {
        let start = project.as_str().split('-').next().unwrap_or_default();
        let may_be_own = |link: &&Link| {
            link.filename
                .get(..start.len())
                .is_some_and(|own| own.eq_ignore_ascii_case(start))
        };
        let links = own_files(
            self.links.iter().filter(may_be_own).cloned().collect(),
            project,
        );
        links.iter().any(is_package).then_some(links)
    }
}

impl Upstreams {
    /// An upstream's one page. The last that was fetched will do if it is within `upstream-ttl`, and later than `after`.
    pub(super) async fn flat_page(
        &self,
        remote: &Remote,
        after: Option<Moment>,
    ) -> Result<Arc<FlatPage>, Fault> {
        let name = remote.index_name();
        let turn = self
            .flat_turns
            .get_or_insert_with(&name, || Ok::<_, Fault>(Arc::<Mutex<()>>::default()))?;
        let _turn = turn.lock().await;
        let now = self.db.clock.now();
        let last = self.flat_pages.get(&name).map(|(page, _)| page);
        if let Some(page) = &last
            && Some(page.fetched_at) > after
            && (page.fetched_at..page.fetched_at.plus(self.ttl)).contains(&now)
        {
            return Ok(page.clone());
        }
        let page = Arc::new(self.fetch_flat_page(remote, last.as_deref()).await?);
        self.flat_pages
            .insert(name, (page.clone(), page.links.len() as u64));
        Ok(page)
    }

    async fn fetch_flat_page(
        &self,
        remote: &Remote,
        last: Option<&FlatPage>,
    ) -> Result<FlatPage, Fault> {
        let mut headers = last.map_or_else(HeaderMap::new, |page| page.validators.as_conditions());
        headers.insert(
            header::ACCEPT,
            header::HeaderValue::from_static("text/html"),
        );
        headers.insert(
            header::ACCEPT_ENCODING,
            header::HeaderValue::from_static("gzip"),
        );
        let response = self
            .client
            .get(remote, &remote.index, Asked::Page, headers)
            .await?;
        let fetched_at = self.db.clock.now();
        match (response.status(), last) {
            (StatusCode::OK, _) => {}
            (StatusCode::NOT_MODIFIED, Some(last)) => {
                return Ok(FlatPage {
                    fetched_at,
                    ..last.clone()
                });
            }
            (status, _) => return Err(Fault::answered(status)),
        }
        let validators = Validators::of(&response);
        let folder = response.url().clone();
        let may_have_folders = !remote.upstream.is_find_links();
        let take = move |page: read::Page| {
            let mut folders = HashSet::new();
            if may_have_folders {
                folders.extend(
                    page.links
                        .iter()
                        .filter_map(|link| folder_of(link, &folder)),
                );
            }
            if folders.is_empty() && !page.links.iter().any(is_package) {
                return Err("its page links to no package".into());
            }
            Ok(FlatPage {
                links: page.links.into(),
                folders: Arc::new(folders),
                validators,
                fetched_at,
            })
        };
        read_then(
            response,
            self.limits.max_upstream_page_size,
            self.large_turns_of(remote),
            &self.budget,
            take,
        )
        .await
    }
}
