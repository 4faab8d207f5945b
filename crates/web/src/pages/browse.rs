//! The home page, a channel's projects, and the set-up for installers.

use std::collections::{BTreeSet, HashMap};

use askama::Template;

use model::access::Role;
use model::api::{ChannelInfo, FileQuery, Usage};
use model::channel::view::Scope;
use model::channel::{Channel, MAIN};
use model::refusal::Result;
use model::release::entry::Entry;
use model::release::matrix::releases;
use model::release::pasted::Search;
use model::release::selector::Selector;
use services::index::Reading;
use services::reports::ProjectRow;
use wheel::packaging::variant::{Target, Variant};
use wheel::packaging::version::pin_matches;

use crate::parts::installers::{CHOICES, Installers};
use crate::parts::snippets;
use crate::parts::snippets::Snippet;
use crate::visit::{Visit, query_of, render};
use model::release::binaries::Inspected;
use serving::Response;

const PROJECTS_PER_PAGE: usize = 50;
const RECENT_PROJECTS: usize = 8;
/// A row shows the newest of so many releases that is not all yanked.
const RELEASES_PER_ROW: usize = 3;
const MOST_FETCHED_FOUND: usize = 50;

struct Row {
    project: ProjectRow,
    /// `CHANNEL[@WHEN]`
    home: String,
    /// Whether the project comes from an included channel.
    is_included: bool,
    family: Option<String>,
    version: String,
    variants: BTreeSet<Variant>,
    /// Each a class of the style sheet, and its words.
    marks: Vec<(&'static str, String)>,
    /// The query that opens the project on what was searched for.
    query: String,
    lacks_what_was_asked: bool,
}

/// One page of projects.
#[derive(Default)]
struct Projects {
    rows: Vec<Row>,
    /// How the search was read, if there was one.
    read_as: String,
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
    /// The projects that were found among those fetched from upstreams, each after its channel.
    fetched: BTreeSet<(String, String)>,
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

async fn keep_matching(visit: &Visit, all: &mut Vec<ProjectRow>, search: &Search) -> Result<()> {
    let mut variants = HashMap::new();
    if search.names_a_variant() {
        variants = visit.app.reports.variants(all).await?;
    }
    all.retain(|row| {
        let own = variants.get(&(row.channel_id, row.project.clone()));
        let summary = row.summary.as_deref().unwrap_or_default();
        search.matches(&row.project, summary, own.map_or(&[], Vec::as_slice))
    });
    Ok(())
}

/// The fetched projects whose names have the search's name in them, each after its channel.
async fn fetched_matching(visit: &Visit, search: &Search) -> Result<BTreeSet<(String, String)>> {
    let mut found = BTreeSet::new();
    let Some(Ok(selector)) = search
        .name()
        .map(|name| format!("*{name}*").parse::<Selector>())
    else {
        return Ok(found);
    };
    let channels = visit.app.index.all_channels();
    for channel in channels.iter() {
        let reached = channels.with_included(channel);
        let has_upstreams = reached.iter().any(|one| !one.settings.upstreams.is_empty());
        if !has_upstreams
            || !visit.caller.is_insider_of(channel)
            || found.len() >= MOST_FETCHED_FOUND
        {
            continue;
        }
        let query = FileQuery {
            channel: Scope::whole(channel.name.clone()),
            project: Some(selector.clone()),
            python: None,
            platform: None,
        };
        for file in visit.app.reports.fetched(&query, &visit.caller).await? {
            found.insert((channel.name.to_string(), file.project));
        }
    }
    Ok(found)
}

/// Sorts by name, with the names that begin with the search first. Within a channel, a project that included channels
/// have too becomes one row.
fn sort_and_merge(all: &mut Vec<ProjectRow>, search: &Search, within: Option<&Reading>) {
    let as_name = search.name().unwrap_or_default();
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
    let search = Search::read(visit.query.get("q"));
    keep_matching(visit, &mut all, &search).await?;
    sort_and_merge(&mut all, &search, within);
    let pages = all.len().div_ceil(PROJECTS_PER_PAGE).max(1);
    let page = visit.query.get("page").parse().unwrap_or(1).clamp(1, pages);
    let link = |page: usize| {
        let chosen = CHOICES.map(|name| (name, visit.query.get(name)));
        let page_number = page.to_string();
        (1..=pages).contains(&page).then(|| {
            query_of(
                [("q", visit.query.get("q"))]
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
        rows: rows(visit, shown, within, &search).await?,
        read_as: search.to_string(),
        total,
        bytes,
        earlier: link(page - 1),
        later: link(page + 1),
    })
}

/// The tags on a project's row. `shown` is the release that the row shows, which is `newest` unless that is yanked.
fn marks(shown: &[&Entry], newest: &[&Entry]) -> Vec<(&'static str, String)> {
    let yanked = shown.iter().filter(|entry| entry.yanked.is_some()).count();
    let withheld = shown
        .iter()
        .filter(|entry| entry.withheld.is_some())
        .count();
    let pinned = shown.iter().filter(|entry| entry.pinned).count();
    let mut marks = Vec::new();
    for (class, word, number) in [
        ("yanked", "yanked", yanked),
        ("yanked", "withheld", withheld),
        ("present", "pinned", pinned),
    ] {
        if number == shown.len() {
            marks.push((class, word.to_owned()));
        } else if number > 0 {
            marks.push((class, format!("{number} {word}")));
        }
    }
    if newest[0].id != shown[0].id {
        let why = if newest[0].yanked.is_some() {
            "yanked"
        } else {
            "withheld"
        };
        marks.push(("yanked", format!("{} is {why}", newest[0].release())));
    }
    marks
}

/// Each row shows the release that is searched for if its project lists that, and else the newest.
async fn rows(
    visit: &Visit,
    projects: Vec<ProjectRow>,
    within: Option<&Reading>,
    search: &Search,
) -> Result<Vec<Row>> {
    let asked = search.version.as_ref();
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
        let members = [project.project.clone()].into();
        let mut entries = Vec::new();
        if let Some(asked) = asked {
            let release = asked.clone().without_local();
            entries = reports
                .releases(&reading, &members, Some(&release), (0, 1))
                .await?
                .entries;
            entries.retain(|entry| pin_matches(asked, &entry.filename.version));
        }
        let lacked = asked.filter(|_| entries.is_empty());
        if entries.is_empty() {
            entries = reports
                .releases(&reading, &members, None, (RELEASES_PER_ROW, 0))
                .await?
                .entries;
        }
        let releases = releases(&entries);
        let Some(newest) = releases.last() else {
            continue;
        };
        let shown = releases
            .iter()
            .rfind(|files| files.iter().any(|entry| entry.is_offered()))
            .unwrap_or(newest);
        let mut marks = marks(shown, newest);
        if let Some(version) = lacked {
            marks.push(("missing", format!("lists no {version}")));
        }
        if shown[0].release().any_prerelease()
            && let Some(version) = reports.newest_final_release(&reading, &members).await?
        {
            marks.push(("present", format!("newest final: {version}")));
        }
        let mut variants: Vec<Variant> = shown.iter().map(|entry| entry.matrix_variant()).collect();
        let is_exact = asked.is_some() && lacked.is_none();
        let version = if is_exact {
            shown[0].release().to_string()
        } else {
            String::new()
        };
        variants.retain(|variant| !variant.is_empty());
        rows.push(Row {
            query: query_for(search, &version, &variants),
            lacks_what_was_asked: lacked.is_some(),
            home: reading.scope.home(),
            is_included: project.channel_id != reading.channel.id,
            family: Some(shown[0].family()).filter(|family| *family != project.project),
            version: shown[0].release().to_string(),
            variants: variants.into_iter().collect(),
            marks,
            project,
        });
    }
    rows.sort_by_key(|row| row.lacks_what_was_asked);
    Ok(rows)
}

/// The query that picks the version and the variant that were searched for. `variants` are those of the row's release.
fn query_for(search: &Search, version: &str, variants: &[Variant]) -> String {
    let variant = search
        .best_of(variants)
        .cloned()
        .unwrap_or(search.variant());
    let word = |target: Option<Target>| target.map(|target| target.to_string()).unwrap_or_default();
    let accelerator = word(variant.accelerator);
    let framework = word(variant.framework);
    query_of([
        ("version", version),
        ("accelerator", &accelerator),
        ("framework", &framework),
    ])
}

pub async fn home(visit: Visit) -> Response {
    let page = async {
        let reports = &visit.app.reports;
        let caller = &visit.caller;
        let channels = reports.channels(caller).await?;
        let mut found = None;
        let mut fetched = BTreeSet::new();
        let mut recent = None;
        let mut first_steps = Vec::new();
        if visit.query.given("q").is_some() {
            found = Some(search(&visit, reports.all_projects(caller).await?, None).await?);
            fetched = fetched_matching(&visit, &Search::read(visit.query.get("q"))).await?;
        } else if channels.iter().any(|channel| channel.usage.files > 0) {
            let rows = rows(
                &visit,
                reports.lately_updated(caller, RECENT_PROJECTS).await?,
                None,
                &Search::default(),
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
            fetched,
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
        let installers = Installers::new(&visit, &reading).await?;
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
        let installers = Installers::new(&visit, &reading).await?;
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
