//! One page of another index: the files that it links to, and the pages below it.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use reqwest::header::CONTENT_TYPE;
use url::Url;

use model::simple::{Link, read};
use system::outbound::{describe, read_body};
use wheel::packaging::filename::Filename;
use wheel::packaging::name::ProjectName;
use wheel::packaging::text::human_bytes;

use crate::connection::download::Miss;
use crate::connection::remote::Remote;
use crate::manifest::MANIFEST;

const MAX_BYTES: u64 = 64 << 20;
/// A few bytes of a page can stand for a long URL.
const MAX_BYTES_OF_LINKS: u64 = 4 * MAX_BYTES;

/// A page of the index that is imported.
pub struct SourcePage {
    /// Where it was found, after any redirects.
    pub url: Url,
    pub links: Vec<Link>,
    /// Projects or folders, as their links spell them below this page's own.
    pub below: BTreeSet<String>,
    pub is_export: bool,
    /// Whether it says that it is a page of an index, as a sign-in form does not.
    pub is_marked: bool,
    pub is_quarantined: bool,
}

impl SourcePage {
    pub fn empty(url: Url) -> Self {
        Self {
            url,
            links: Vec::new(),
            below: BTreeSet::new(),
            is_export: false,
            is_marked: true,
            is_quarantined: false,
        }
    }

    pub fn has_packages(&self) -> bool {
        self.links
            .iter()
            .any(|link| Filename::has_package_suffix(&link.filename))
    }
}

/// The folder that a page stands for, with its last slash.
pub fn folder_of(page: &Url) -> Url {
    let mut url = page.clone();
    let path = page.path();
    let is_file = [".html", ".htm"]
        .iter()
        .any(|ending| path.to_ascii_lowercase().ends_with(ending));
    let folder = if is_file {
        path.rsplit_once('/').unwrap_or_default().0
    } else {
        path.trim_end_matches('/')
    };
    url.set_path(&format!("{folder}/"));
    url.set_query(None);
    url
}

/// The name of the project or folder that a link of `SourcePage::below` leads to.
pub fn name_of(link: &str) -> &str {
    link.split('/').next().unwrap_or_default()
}

/// The project that a link leads to, if it is on a page like that of `folder` under another path. GitLab links by a
/// project's number, also when it is asked by its path.
fn project_beside(link: &Link, folder: &Url) -> Option<String> {
    let url = Url::parse(&link.url).ok()?;
    let (parent, name) = url.path().trim_end_matches('/').rsplit_once('/')?;
    let is_alike = url.origin() == folder.origin()
        && parent.ends_with("/simple")
        && folder.path().ends_with("/simple/");
    (is_alike && name.parse::<ProjectName>().is_ok()).then(|| name.to_owned())
}

pub async fn fetch(remote: &Remote, url: &Url) -> Result<SourcePage> {
    let response = remote.page(url).await?;
    let kind = response
        .headers()
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default();
    let kind = kind.to_ascii_lowercase();
    let url = response.url().clone();
    // A bucket calls a page this unless it was told otherwise, so only the link shows that it is none.
    if kind.ends_with("octet-stream")
        && !url.path().ends_with('/')
        && !url.path().ends_with(".html")
    {
        return Ok(SourcePage::empty(url));
    }
    let body = read_body(response, MAX_BYTES)
        .await
        .map_err(|error| Miss::broken(describe(error)))?;
    let body = body.with_context(|| {
        format!(
            "Its page is over {}. Give an index with a page for each project, and to import name them with --project.",
            human_bytes(MAX_BYTES)
        )
    })?;
    tokio::task::spawn_blocking(move || parse(&body, kind.contains("json"), url)).await?
}

fn parse(body: &[u8], is_json: bool, url: Url) -> Result<SourcePage> {
    if is_json && let Some(names) = read::projects(body) {
        let below = names
            .iter()
            .filter_map(|name| Some(format!("{}/", name.parse::<ProjectName>().ok()?)))
            .collect();
        return Ok(SourcePage {
            below,
            ..SourcePage::empty(url)
        });
    }
    let page = match read::project(body, is_json, &url, MAX_BYTES_OF_LINKS) {
        Ok(page) => page,
        Err(read::Unreadable::TooLarge) => {
            bail!(
                "Its page has too many links. Give an index with a page for each project, and to import name them with --project."
            )
        }
        Err(read::Unreadable::NoProjectPage) => {
            bail!("Its JSON is not that of a simple index. Check the URL.")
        }
    };
    let folder = folder_of(&url);
    let has_packages = page
        .links
        .iter()
        .any(|link| Filename::has_package_suffix(&link.filename));
    let starts_with = |title: &[u8]| {
        body.windows(title.len())
            .take(1000)
            .any(|words| words.eq_ignore_ascii_case(title))
    };
    let is_listing = starts_with(b"index of ") || starts_with(b"directory listing");
    // Artifactory's and GitLab's lists of projects have no last slash. Elsewhere, such a link is a file.
    let is_page = |rest: &&str| match rest.split_once('/') {
        Some((name, after)) => {
            matches!(after, "" | "index.html") && !name.is_empty() && !name.starts_with(['.', '?'])
        }
        None => {
            !has_packages
                && !is_listing
                && !rest.ends_with(".html")
                && rest.parse::<ProjectName>().is_ok()
        }
    };
    let inner = || {
        page.links
            .iter()
            .filter_map(|link| link.url.strip_prefix(folder.as_str()))
    };
    let below = inner()
        .filter(is_page)
        .filter(|rest| !rest.ends_with(".egg"));
    let mut below: BTreeSet<String> = below.map(str::to_owned).collect();
    if below.is_empty() && !has_packages {
        below = page
            .links
            .iter()
            .filter_map(|link| project_beside(link, &folder))
            .collect();
    }
    Ok(SourcePage {
        below,
        is_export: inner().any(|rest| rest == MANIFEST),
        is_marked: page.is_marked || is_listing,
        is_quarantined: page.status.is_some_and(|status| status.is_quarantined()),
        url,
        links: page.links,
    })
}
