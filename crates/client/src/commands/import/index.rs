//! The files of another index: a list of projects, a page of links, a tree of such pages, or an export on a web server.

use std::io::Seek;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use indicatif::ProgressBar;
use reqwest::StatusCode;
use tokio::task::{JoinSet, spawn_blocking};
use url::Url;

use model::glob::Glob;
use model::simple::read;
use wheel::packaging::filename::Filename;
use wheel::packaging::name::normalize;
use wheel::packaging::variant::Variant;

use super::item::{Finds, Item, Place, view_of};
use super::page;
use super::page::{Page, folder_of, name_of};
use super::remote::{Remote, shown};
use crate::connection::download::{Miss, save, temporary_file};
use crate::connection::retry::{Outage, retrying};
use crate::manifest;
use crate::manifest::MANIFEST;

const PAGES_AT_ONCE: usize = 8;
/// As in `whl/` `nightly/` `cu128/` `torch2.8/` `simple/` `kern/`.
const DEEPEST: usize = 5;
/// Only a mirror of a public index lists more, and whoever imports that by mistake takes over all its names.
const MOST_PAGES_UNASKED: usize = 50_000;
const MOST_PAGES: usize = 1_000_000;
const MAX_MANIFEST_BYTES: u64 = 4 << 30;

pub async fn find(remote: Arc<Remote>, finds: Finds) -> Result<()> {
    let named: Vec<String> = finds.projects.iter().filter_map(Glob::literal).collect();
    let are_all_named = !named.is_empty() && named.len() == finds.projects.len();
    let (url, address) = (remote.url.clone(), shown(&remote.url));
    if let Some(link) =
        read::locate(url.as_str(), &url).filter(|link| Filename::has_package_suffix(&link.filename))
    {
        return Ok(spawn_blocking(move || {
            add_files(
                Page {
                    links: vec![link],
                    ..Page::empty(url)
                },
                &finds,
            )
        })
        .await?);
    }
    let mut root = match page::fetch(&remote, &url).await {
        Err(error) if is_refusal(&error, &[400, 403, 404, 405, 501]) && !are_all_named => {
            bail!(
                "{error} If {address} is an index without a list of its projects, name each with --project."
            )
        }
        Err(error) if are_all_named && !is_refusal(&error, &[401]) && !is_refusal(&error, &[]) => {
            Page::empty(url)
        }
        Err(error)
            if error
                .downcast_ref()
                .is_some_and(|miss: &Miss| miss.may_pass && miss.status.is_some()) =>
        {
            retrying(
                &address,
                |line| finds.tally.say(line),
                || page::fetch(&remote, &url),
            )
            .await?
        }
        root => root?,
    };
    if root.is_export {
        return find_exported(&remote, folder_of(&root.url), finds).await;
    }
    // A list may be incomplete, as devpi's is for the projects of its bases.
    if !root
        .links
        .iter()
        .any(|link| Filename::has_package_suffix(&link.filename))
    {
        let listed: Vec<String> = root
            .below
            .iter()
            .map(|link| normalize(name_of(link)))
            .collect();
        let has_views = root
            .below
            .iter()
            .any(|link| Variant::from_words(name_of(link)).is_some());
        let unlisted = named
            .iter()
            .filter(|name| !has_views && !listed.contains(name));
        root.below.extend(unlisted.map(|name| format!("{name}/")));
    }
    walk(remote, root, finds).await
}

/// Whether the index gave one of `statuses`. With none, whether it gave no answer at all.
fn is_refusal(error: &anyhow::Error, statuses: &[u16]) -> bool {
    let status = error
        .downcast_ref::<Miss>()
        .map(|miss| miss.status.as_ref().map(StatusCode::as_u16));
    status.is_some_and(|status| {
        status.map_or(statuses.is_empty(), |status| statuses.contains(&status))
    })
}

/// Each page is fetched by a task of its own, so that none is left half read while the files wait for their turn.
async fn walk(remote: Arc<Remote>, root: Page, finds: Finds) -> Result<()> {
    let (mut due, mut fetches, mut outage) = (Vec::new(), JoinSet::new(), Outage::default());
    let (mut next, mut pages) = (Some((root, 0)), 0);
    loop {
        if let Some((page, depth)) = next.take() {
            let below = pages_below(&page, &finds);
            pages += below.len();
            let most = if finds.projects.is_empty() {
                MOST_PAGES_UNASKED
            } else {
                MOST_PAGES
            };
            ensure!(
                pages <= most,
                "It lists over {most} projects, as a public index does. Name yours with --project."
            );
            if depth < DEEPEST {
                due.extend(below.into_iter().rev().map(|url| (url, depth + 1)));
            } else if !below.is_empty() {
                finds.tally.refuse(
                    &shown(&page.url),
                    format!("It is {DEEPEST} folders deep. Import it by its own URL."),
                );
            }
            let finds = finds.clone();
            spawn_blocking(move || add_files(page, &finds)).await?;
        }
        while fetches.len() < PAGES_AT_ONCE
            && let Some((url, depth)) = due.pop()
        {
            let (remote, tally) = (remote.clone(), finds.tally.clone());
            fetches.spawn(async move {
                let page = retrying(
                    &shown(&url),
                    |line| tally.say(line),
                    || page::fetch(&remote, &url),
                )
                .await;
                (page.and_then(|page| check(page, &url)), url, depth)
            });
        }
        let Some(fetched) = fetches.join_next().await else {
            return Ok(());
        };
        let (page, url, depth) = fetched?;
        outage.note(page.as_ref().err())?;
        match page {
            Ok(page) => next = Some((page, depth)),
            // A name that nothing has is reported at the end.
            Err(error)
                if is_refusal(&error, &[404])
                    && finds.is_named(url.path().rsplit('/').nth(1).unwrap_or_default()) => {}
            Err(error) => finds.tally.refuse(&shown(&url), format!("{error:#}")),
        }
    }
}

fn pages_below(page: &Page, finds: &Finds) -> Vec<Url> {
    let is_wanted = |link: &&String| {
        let name = name_of(link);
        finds.wants_project(name) || name == "simple" || Variant::from_words(name).is_some()
    };
    let folder = folder_of(&page.url);
    page.below
        .iter()
        .filter(is_wanted)
        .filter_map(|link| folder.join(&format!("./{link}")).ok())
        .collect()
}

fn check(page: Page, asked: &Url) -> Result<Page> {
    // pypiserver sends those who ask for a project that it lacks on to the public index.
    if page.url.origin() != asked.origin() {
        bail!(
            "It leads to another index, {}. Import that by its own URL if you mean to.",
            shown(&page.url)
        );
    }
    ensure!(
        !page.is_quarantined,
        "Its index has quarantined it. Find out why before you publish it."
    );
    let has_moved = normalize(folder_of(&page.url).path()) != normalize(folder_of(asked).path());
    let has_packages = page
        .links
        .iter()
        .any(|link| Filename::has_package_suffix(&link.filename));
    if !has_packages && !page.is_marked && (has_moved || page.below.is_empty()) {
        bail!(
            "It gave something other than a page of packages, such as a sign-in form. Check the credentials."
        );
    }
    Ok(page)
}

/// Blocks the thread.
fn add_files(page: Page, finds: &Finds) {
    let page_path = folder_of(&page.url).path().to_owned();
    for link in page
        .links
        .into_iter()
        .filter(|link| finds.wants_file(&link.filename))
    {
        let Ok(url) = Url::parse(&link.url) else {
            continue;
        };
        let of_page = view_of(&Path::new(&page_path).join("page"), &link.filename);
        let (view, uploaded_at) = (
            view_of(url.path().as_ref(), &link.filename).or(&of_page),
            link.uploaded_at(),
        );
        let item = Item::new(link.filename, finds.unless_overruled(view), Place::Url(url));
        let (sha256, other_hashes, size, yanked) =
            (link.sha256, link.other_hashes, link.size, link.yanked);
        if !finds.add(Item {
            sha256,
            other_hashes,
            size,
            uploaded_at,
            yanked,
            ..item
        }) {
            return;
        }
    }
}

async fn find_exported(remote: &Remote, folder: Url, finds: Finds) -> Result<()> {
    let mut list = temporary_file()?;
    save(
        remote.page(&folder.join(MANIFEST)?).await?,
        &list,
        MAX_MANIFEST_BYTES,
        ProgressBar::hidden(),
    )
    .await?;
    list.rewind()?;
    let read = move || {
        let locate = |path: &str| folder.join(&path.replace('+', "%2B")).ok().map(Place::Url);
        manifest::read(list, |entry| finds.add_exported(entry, locate))
    };
    spawn_blocking(read).await?.map(drop)
}
