//! The home page, a channel's projects, and the set-up for installers.

use std::collections::{BTreeSet, HashMap};

use askama::Template;

use model::access::Role;
use model::api::{ChannelInfo, Usage};
use model::channel::{Channel, MAIN};
use model::refusal::Result;
use model::release::entry::Entry;
use model::release::matrix::releases;
use services::index::Reading;
use services::reports::ProjectRow;
use wheel::packaging::name::normalize;
use wheel::packaging::variant::Variant;

use crate::parts::installers::Installers;
use crate::parts::snippets;
use crate::parts::snippets::Snippet;
use crate::visit::{Visit, query_of, render};
use model::release::binaries::Inspected;
use serving::Response;

const PROJECTS_PER_PAGE: usize = 50;
const RECENT_PROJECTS: usize = 8;
/// A row shows the newest of so many releases that is not all yanked.
const RELEASES_PER_ROW: usize = 3;
/// How the words of variants begin. A search looks at variants only if it has such a word.
const VARIANT_STARTS: [&str; 5] = ["cu", "rocm", "cpu", "xpu", "torch"];

struct Row {
    project: ProjectRow,
    /// `CHANNEL[@WHEN]`
    home: String,
    /// Whether the project comes from an included channel.
    is_included: bool,
    family: Option<String>,
    version: String,
    variants: BTreeSet<Variant>,
    has_kernels: bool,
    /// Each a class of the style sheet, and its words.
    marks: Vec<(&'static str, String)>,
}

/// One page of projects.
#[derive(Default)]
struct Projects {
    rows: Vec<Row>,
    total: usize,
    bytes: u64,
    earlier: Option<String>,
    later: Option<String>,
}

#[derive(Template)]
#[template(path = "home.html")]
struct HomePage<'a> {
    visit: &'a Visit,
    channels: Vec<ChannelInfo>,
    found: Option<Projects>,
    recent: Option<Projects>,
    first_steps: Vec<Snippet>,
}

#[derive(Template)]
#[template(path = "channel.html")]
struct ChannelPage<'a> {
    visit: &'a Visit,
    reading: &'a Reading,
    channel: &'a Channel,
    settings: Vec<String>,
    installers: Installers<'a>,
    projects: Projects,
    /// The link that rolls the channel back, if a past moment is shown to a maintainer.
    rollback: Option<String>,
}

#[derive(Template)]
#[template(path = "setup.html")]
struct SetupPage<'a> {
    visit: &'a Visit,
    channels: Vec<String>,
    installers: Option<Installers<'a>>,
    /// The settings for uv's proxy indexes.
    proxy: Vec<Snippet>,
}

/// Whether a search word names one of the variants. `cuda` and `rocm` stand for all their versions.
fn has_variant(variants: &[String], word: &str) -> bool {
    let start = if word == "cuda" { "cu" } else { word };
    variants
        .iter()
        .flat_map(|variant| variant.split('/'))
        .any(|own| own.starts_with(start))
}

/// Keeps the projects that have each word of the search in their name, their summary or a variant.
async fn keep_matching(visit: &Visit, all: &mut Vec<ProjectRow>, search: &str) -> Result<()> {
    // People paste requirements, as kern==1.2.
    let before_operator = search
        .split(['=', '<', '>', '~', '!'])
        .next()
        .unwrap_or_default();
    let words: Vec<(&str, String)> = before_operator
        .split_whitespace()
        .take(20)
        .map(|word| (word, normalize(word)))
        .collect();
    let may_name_a_variant = words
        .iter()
        .any(|(word, _)| VARIANT_STARTS.iter().any(|start| word.starts_with(start)));
    let mut variants = HashMap::new();
    if may_name_a_variant {
        variants = visit.app.reports.variants(all).await?;
    }
    all.retain(|project| {
        words.iter().all(|(word, as_name)| {
            project.project.contains(as_name)
                || project
                    .summary
                    .as_deref()
                    .is_some_and(|summary| summary.to_lowercase().contains(word))
                || variants
                    .get(&(project.channel_id, project.project.clone()))
                    .is_some_and(|own| has_variant(own, word))
        })
    });
    Ok(())
}

/// Sorts by name, with the names that begin with the search first. Within a channel, a project that included channels
/// have too becomes one row.
fn sort_and_merge(all: &mut Vec<ProjectRow>, search: &str, within: Option<&Reading>) {
    let as_name = normalize(search);
    let own_id = within.map(|reading| reading.channel.id);
    all.sort_by_cached_key(|project| {
        (
            !project.project.starts_with(&as_name),
            project.project.clone(),
            Some(project.channel_id) != own_id,
            project.channel_id,
        )
    });
    if within.is_none() {
        return;
    }
    all.dedup_by(|later, first| {
        let is_same = later.project == first.project;
        if is_same {
            first.files += later.files;
            first.bytes += later.bytes;
        }
        is_same
    });
}

/// Searches `all` as the visitor's query says, and returns the page of results that it asks for.
async fn search(
    visit: &Visit,
    mut all: Vec<ProjectRow>,
    within: Option<&Reading>,
) -> Result<Projects> {
    let search = visit.query.get("q").trim().to_lowercase();
    keep_matching(visit, &mut all, &search).await?;
    sort_and_merge(&mut all, &search, within);
    let pages = all.len().div_ceil(PROJECTS_PER_PAGE).max(1);
    let page = visit.query.get("page").parse().unwrap_or(1).clamp(1, pages);
    let link = |page: usize| {
        let chosen = ["accelerator", "gpu"].map(|name| (name, visit.query.get(name)));
        let page_number = page.to_string();
        (1..=pages).contains(&page).then(|| {
            query_of(
                [("q", &*search)]
                    .into_iter()
                    .chain(chosen)
                    .chain([("page", &*page_number)]),
            )
        })
    };
    let total = all.len();
    let bytes = all.iter().map(|project| project.bytes).sum();
    let shown = all
        .into_iter()
        .skip((page - 1) * PROJECTS_PER_PAGE)
        .take(PROJECTS_PER_PAGE)
        .collect();
    Ok(Projects {
        rows: rows(visit, shown, within).await?,
        total,
        bytes,
        earlier: link(page - 1),
        later: link(page + 1),
    })
}

/// The tags on a project's row. `shown` is the release that the row shows, which is `newest` unless that is yanked.
fn marks(shown: &[&Entry], newest: &[&Entry]) -> Vec<(&'static str, String)> {
    let yanked = shown.iter().filter(|entry| !entry.is_offered()).count();
    let pinned = shown.iter().filter(|entry| entry.pinned).count();
    let mut marks = Vec::new();
    for (class, word, number) in [("yanked", "yanked", yanked), ("present", "pinned", pinned)] {
        if number == shown.len() {
            marks.push((class, word.to_owned()));
        } else if number > 0 {
            marks.push((class, format!("{number} {word}")));
        }
    }
    if newest[0].id != shown[0].id {
        marks.push(("yanked", format!("{} is yanked", newest[0].release())));
    }
    marks
}

async fn rows(
    visit: &Visit,
    projects: Vec<ProjectRow>,
    within: Option<&Reading>,
) -> Result<Vec<Row>> {
    let index = &visit.app.index;
    let reports = &visit.app.reports;
    let mut rows = Vec::new();
    for project in projects {
        let reading = match (within, index.all_channels().by_id(project.channel_id)) {
            (Some(reading), _) => reading.clone(),
            (None, Some(channel)) => {
                index
                    .open_channel(channel.name.as_str(), &visit.caller)
                    .await?
            }
            (None, None) => continue,
        };
        let entries = reports
            .releases(
                &reading,
                &[project.project.clone()].into(),
                None,
                (RELEASES_PER_ROW, 0),
            )
            .await?
            .entries;
        let releases = releases(&entries);
        let Some(newest) = releases.last() else {
            continue;
        };
        let shown = releases
            .iter()
            .rfind(|files| files.iter().any(|entry| entry.is_offered()))
            .unwrap_or(newest);
        let mut marks = marks(shown, newest);
        if shown[0].release().any_prerelease()
            && let Some(version) = reports
                .newest_final_release(&reading, &[project.project.clone()].into())
                .await?
        {
            marks.push(("present", format!("newest final: {version}")));
        }
        rows.push(Row {
            home: reading.scope.home(),
            is_included: project.channel_id != reading.channel.id,
            family: Some(shown[0].family()).filter(|family| *family != project.project),
            version: shown[0].release().to_string(),
            variants: shown
                .iter()
                .map(|entry| entry.matrix_variant())
                .filter(|variant| !variant.is_empty())
                .collect(),
            has_kernels: shown
                .iter()
                .filter_map(|entry| entry.binaries.summary.as_ref())
                .any(|read| read.has_kernels()),
            marks,
            project,
        });
    }
    Ok(rows)
}

fn installers<'a>(visit: &'a Visit, reading: &'a Reading, projects: &Projects) -> Installers<'a> {
    let variants = projects.rows.iter().flat_map(|row| &row.variants);
    let accelerators = variants
        .filter_map(|variant| variant.view().accelerator)
        .collect();
    Installers::new(
        visit,
        reading,
        &accelerators,
        projects.rows.iter().any(|row| row.has_kernels),
    )
}

pub async fn home(visit: Visit) -> Response {
    let page = async {
        let reports = &visit.app.reports;
        let caller = &visit.caller;
        let channels = reports.channels(caller).await?;
        let mut found = None;
        let mut recent = None;
        let mut first_steps = Vec::new();
        if visit.query.given("q").is_some() {
            found = Some(search(&visit, reports.all_projects(caller).await?, None).await?);
        } else if channels.iter().any(|channel| channel.usage.files > 0) {
            let rows = rows(
                &visit,
                reports.lately_updated(caller, RECENT_PROJECTS).await?,
                None,
            )
            .await?;
            recent = Some(Projects {
                rows,
                ..Projects::default()
            });
        } else if visit.is_publisher() {
            let target = channels
                .iter()
                .map(|channel| channel.name.as_str())
                .min_by_key(|name| *name != MAIN);
            first_steps = vec![snippets::twine(&visit.sender.site, target.unwrap_or(MAIN))];
        }
        render(&HomePage {
            visit: &visit,
            channels,
            found,
            recent,
            first_steps,
        })
    };
    visit.answer(page).await
}

fn rollback_link(visit: &Visit, reading: &Reading) -> Option<String> {
    let name = reading.channel.name.as_str();
    if !visit.caller.has(Role::Maintain, name) {
        return None;
    }
    let to = reading.scope.when.as_ref()?.to_string();
    let back = format!("ui/{name}/");
    let query = query_of([
        ("action", "rollback"),
        ("channel", name),
        ("to", &to),
        ("back", &back),
    ]);
    Some(format!("{}ui/+confirm{query}", visit.root))
}

pub async fn channel(visit: Visit) -> Response {
    let page = async {
        let reading = visit.open().await?;
        let channel = &reading.channel;
        let settings = ChannelInfo::new(channel, Usage::default(), &visit.caller)
            .settings
            .describe();
        let projects = search(
            &visit,
            visit.app.reports.projects(&reading).await?,
            Some(&reading),
        )
        .await?;
        let rollback = rollback_link(&visit, &reading);
        let installers = installers(&visit, &reading, &projects);
        render(&ChannelPage {
            visit: &visit,
            reading: &reading,
            channel,
            settings,
            installers,
            projects,
            rollback,
        })
    };
    visit.answer(page).await
}

pub async fn setup(visit: Visit) -> Response {
    let page = async {
        let reports = &visit.app.reports;
        let all = reports.channels(&visit.caller).await?;
        let usual = all
            .iter()
            .min_by_key(|channel| (channel.usage.files == 0, channel.name.as_str() != MAIN));
        let channels: Vec<String> = all.iter().map(|channel| channel.name.to_string()).collect();
        let Some(name) = visit
            .query
            .given("channel")
            .or(usual.map(|channel| channel.name.as_str()))
        else {
            return render(&SetupPage {
                visit: &visit,
                channels,
                installers: None,
                proxy: Vec::new(),
            });
        };
        let reading = visit.app.index.open_channel(name, &visit.caller).await?;
        let projects = search(&visit, reports.projects(&reading).await?, Some(&reading)).await?;
        let installers = installers(&visit, &reading, &projects);
        let indexes = visit
            .app
            .index
            .proxied_indexes(&reading, &installers.view)
            .await;
        let proxy = indexes
            .iter()
            .map(|index| snippets::proxy(&visit.sender.site, &reading, index));
        render(&SetupPage {
            visit: &visit,
            channels,
            proxy: proxy.collect(),
            installers: Some(installers),
        })
    };
    visit.answer(page).await
}
