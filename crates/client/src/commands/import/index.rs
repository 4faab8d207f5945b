//! The files of another index: a list of projects, a page of links, a tree of such pages, or an export on a web server.

use std::io::Seek;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use indicatif::ProgressBar;
use tokio::task::{JoinSet, spawn_blocking};
use url::Url;

use model::glob::Glob;
use model::simple::read;
use wheel::packaging::filename::Filename;
use wheel::packaging::name::normalize;
use wheel::packaging::variant::Variant;

use super::item::{Finds, Item, Location, view_of};
use crate::connection::download::{Miss, save, temporary_file};
use crate::connection::page;
use crate::connection::page::{SourcePage, folder_of, name_of};
use crate::connection::remote::{Remote, shown};
use crate::connection::retry::{Outage, retrying};
use crate::manifest;
use crate::manifest::MANIFEST;
use crate::terminal::tally::Tally;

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
    let url = remote.url.clone();
    if let Some(link) = read::locate(url.as_str(), &url)
        && Filename::has_package_suffix(&link.filename)
    {
        let page = SourcePage {
            links: vec![link],
            ..SourcePage::empty(url)
        };
        return Ok(spawn_blocking(move || add_files(page, &finds)).await?);
    }
    let mut root = fetch_root(&remote, are_all_named, &finds).await?;
    if root.is_export {
        return find_exported(&remote, folder_of(&root.url), finds).await;
    }
    add_unlisted(&mut root, &named);
    walk(remote, root, finds).await
}

/// Fetches the source's first page. Where `--project` names each project in full, an index needs no such page.
async fn fetch_root(remote: &Remote, are_all_named: bool, finds: &Finds) -> Result<SourcePage> {
    let url = &remote.url;
    let address = shown(url);
    let error = match page::fetch(remote, url).await {
        Ok(root) => return Ok(root),
        Err(error) => error,
    };
    if !are_all_named && is_refusal(&error, &[400, 403, 404, 405, 501]) {
        bail!(
            "{error} If {address} is an index without a list of its projects, name each with --project."
        );
    }
    let is_unanswered = error
        .downcast_ref()
        .is_some_and(|miss: &Miss| miss.status.is_none());
    if are_all_named && !is_unanswered && !is_refusal(&error, &[401]) {
        return Ok(SourcePage::empty(url.clone()));
    }
    let may_pass = error
        .downcast_ref()
        .is_some_and(|miss: &Miss| miss.may_pass);
    if is_unanswered || !may_pass {
        return Err(error);
    }
    retrying(
        &address,
        |line| finds.tally.say(line),
        || page::fetch(remote, url),
    )
    .await
}

/// Adds the projects in `named` to a list of projects that lacks them. A list may be incomplete, as devpi's is for
/// the projects of its bases.
fn add_unlisted(root: &mut SourcePage, named: &[String]) {
    let has_views = root
        .below
        .iter()
        .any(|link| Variant::from_words(name_of(link)).is_some());
    if root.has_packages() || has_views {
        return;
    }
    let listed: Vec<String> = root
        .below
        .iter()
        .map(|link| normalize(name_of(link)))
        .collect();
    for name in named {
        if !listed.contains(name) {
            root.below.insert(format!("{name}/"));
        }
    }
}

/// Whether the index answered with one of `statuses`.
fn is_refusal(error: &anyhow::Error, statuses: &[u16]) -> bool {
    let status = error.downcast_ref::<Miss>().and_then(|miss| miss.status);
    status.is_some_and(|status| statuses.contains(&status.as_u16()))
}

/// Adds the files of `root` and of the pages below it. Each page is fetched by a task of its own, so that none is left
/// half read while the files wait for their turn.
async fn walk(remote: Arc<Remote>, root: SourcePage, finds: Finds) -> Result<()> {
    let mut due = Vec::new();
    let mut fetches = JoinSet::new();
    let mut outage = Outage::default();
    let mut next = Some((root, 0));
    let mut pages = 0;
    loop {
        if let Some((page, depth)) = next.take() {
            let below = pages_below(&page, &finds);
            pages += below.len();
            check_page_count(pages, &finds)?;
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
            let remote = remote.clone();
            let tally = finds.tally.clone();
            fetches.spawn(async move {
                let page = fetch_below(&remote, &url, &tally).await;
                (page, url, depth)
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
            Err(error) if is_absent_by_name(&error, &url, &finds) => {}
            Err(error) => finds.tally.refuse(&shown(&url), format!("{error:#}")),
        }
    }
}

fn check_page_count(pages: usize, finds: &Finds) -> Result<()> {
    let most = if finds.projects.is_empty() {
        MOST_PAGES_UNASKED
    } else {
        MOST_PAGES
    };
    ensure!(
        pages <= most,
        "It lists over {most} projects, as a public index does. Name yours with --project."
    );
    Ok(())
}

/// Fetches and checks a page below the first.
async fn fetch_below(remote: &Remote, url: &Url, tally: &Tally) -> Result<SourcePage> {
    let page = retrying(
        &shown(url),
        |line| tally.say(line),
        || page::fetch(remote, url),
    )
    .await?;
    check(page, url)
}

/// Whether the index has no page for a project that `--project` names in full.
fn is_absent_by_name(error: &anyhow::Error, url: &Url, finds: &Finds) -> bool {
    let project = url.path().rsplit('/').nth(1).unwrap_or_default();
    is_refusal(error, &[404]) && finds.is_named(project)
}

fn pages_below(page: &SourcePage, finds: &Finds) -> Vec<Url> {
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

fn check(page: SourcePage, asked: &Url) -> Result<SourcePage> {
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
    if !page.has_packages() && !page.is_marked && (has_moved || page.below.is_empty()) {
        bail!(
            "It gave something other than a page of packages, such as a sign-in form. Check the credentials."
        );
    }
    Ok(page)
}

/// Passes on the wanted files of a page. Blocks the thread.
fn add_files(page: SourcePage, finds: &Finds) {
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
        let view = view_of(url.path().as_ref(), &link.filename).or(&of_page);
        let uploaded_at = link.uploaded_at();
        let item = Item {
            sha256: link.sha256,
            other_hashes: link.other_hashes,
            size: link.size,
            uploaded_at,
            yanked: link.yanked,
            ..Item::new(
                link.filename,
                finds.unless_overruled(view),
                Location::Url(url),
            )
        };
        if !finds.add(item) {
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
        let locate = |path: &str| {
            folder
                .join(&path.replace('+', "%2B"))
                .ok()
                .map(Location::Url)
        };
        manifest::read(list, |entry| finds.add_exported(entry, locate))
    };
    spawn_blocking(read).await?.map(drop)
}
