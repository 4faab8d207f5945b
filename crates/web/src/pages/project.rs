//! A project's page. It shows one release, and reads only those around it.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use askama::Template;

use model::access::Role;
use model::api::{Activity, LogQuery, WheelReport};
use model::channel::Channel;
use model::refusal::Result;
use model::release::entry::Entry;
use model::release::matrix::{REMEMBERED, releases};
use model::release::selector::Selector;
use model::time::Moment;
use services::index::Reading;
use services::reports::Releases;
use wheel::native::Dotted;
use wheel::packaging::name::ProjectName;
use wheel::packaging::variant::Variant;
use wheel::packaging::version;
use wheel::packaging::version::Version;

use super::confirm::promotion_targets;
use super::download::LINKED_FROM_A_PAGE;
use super::fetched_project;
use super::removed::{Removal, RemovedPage, removals};
use crate::parts::about::{About, Readme};
use crate::parts::charts::Chart;
use crate::parts::commands;
use crate::parts::gpus::GpuGrid;
use crate::parts::grid::{Board, IN_STRIP, TICKS};
use crate::parts::picker::{Picker, is_chosen};
use crate::parts::snippets::Snippet;
use crate::visit::{Visit, query_of, render};
use model::release::binaries::Inspected;
use serving::Response;

const DAYS_SHOWN: i64 = 30;
const EVENTS_SHOWN: u32 = 8;
/// How many releases are read: before the one that is shown, and from it on.
const RELEASES_READ: (usize, usize) = (IN_STRIP + REMEMBERED, TICKS);
/// How long the page waits for a wheel's facts. A torch may still be unread, and the page is worth showing without.
const FACTS_WITHIN: Duration = Duration::from_secs(2);

#[derive(Template)]
#[template(path = "project.html")]
struct ProjectPage<'a> {
    visit: &'a Visit,
    reading: &'a Reading,
    channel: &'a Channel,
    name: String,
    /// The name that it shares with its builds for other accelerators.
    family: Option<String>,
    version: String,
    /// Newest first.
    versions: Vec<String>,
    has_more_versions: bool,
    files: Vec<&'a Entry>,
    removals: Vec<Removal>,
    picker: &'a Picker<'a>,
    commands: Vec<Snippet>,
    /// The dependencies that the channel cannot give.
    lacking: Vec<String>,
    facts: Option<WheelReport>,
    board: Board,
    gpus: GpuGrid,
    about: About,
    downloads_by_entry: HashMap<i64, u64>,
    downloads: (u64, Chart),
    sizes: Chart,
    /// The listed files of all releases: their number and size.
    storage: (u64, u64),
    events: Vec<Activity>,
}

impl ProjectPage<'_> {
    fn downloads_of(&self, entry: &Entry) -> u64 {
        self.downloads_by_entry.get(&entry.id).copied().unwrap_or(0)
    }

    fn download_link(&self, entry: &Entry) -> String {
        format!(
            "{}{}/{}?{LINKED_FROM_A_PAGE}",
            self.visit.root,
            self.reading.scope.home(),
            entry.path()
        )
    }

    fn is_own(&self, entry: &Entry) -> bool {
        entry.channel_id == self.channel.id
    }

    fn may_change(&self, entry: &Entry) -> bool {
        let channel = self.channel.name.as_str();
        let project = entry.filename.project.as_str();
        self.reading.scope.when.is_none()
            && self.is_own(entry)
            && self.visit.caller.has_for(Role::Maintain, channel, project)
    }

    /// The link to an action's page, which comes back to this release and this choice.
    fn action(&self, action: &str, select: &str, more: &[(&str, &str)]) -> String {
        let home = self.reading.scope.home();
        let back = format!(
            "ui/{home}/{}/{}",
            self.visit.segment(2),
            self.picker.link_in(&self.version)
        );
        let fields = [
            ("action", action),
            ("channel", &home),
            ("select", select),
            ("back", &back),
        ];
        format!(
            "{}ui/+confirm{}",
            self.visit.root,
            query_of(fields.into_iter().chain(more.iter().copied()))
        )
    }

    fn file_action(&self, action: &str, entry: &Entry) -> String {
        self.action(action, entry.filename.as_str(), &[("only", &entry.key())])
    }

    /// The oldest glibc on which a wheel is installed and loads. Its tag and its libraries each have a say.
    fn glibc(&self, file: &Entry, facts: &WheelReport) -> Option<Dotted> {
        let tagged = file
            .filename
            .tags()
            .and_then(|tags| tags.oldest_manylinux());
        let tagged = tagged.map(|(major, minor)| Dotted(vec![major, minor]));
        tagged.max(facts.glibc.clone())
    }

    /// Whether the picked wheel may yet turn out not to run on the chosen GPU.
    fn is_in_doubt(&self, file: &Entry) -> bool {
        self.picker.gpu().is_some() && file.is_pending()
    }

    /// What the visitor may do to the release, each as a word and a link.
    fn actions(&self) -> Vec<(&'static str, String)> {
        let own = || self.files.iter().filter(|entry| self.is_own(entry));
        let pins = BTreeSet::from_iter(
            own().map(|entry| format!("{}=={}", entry.filename.project, entry.release())),
        );
        let any = |is: fn(&Entry) -> bool| own().any(|entry| self.may_change(entry) && is(entry));

        let actions = [
            (
                "promote",
                !pins.is_empty() && !promotion_targets(self.visit, &self.channel.name).is_empty(),
            ),
            ("pin", any(|entry| !entry.pinned)),
            ("unpin", any(|entry| entry.pinned)),
            ("yank", any(|entry| entry.yanked.is_none())),
            ("unyank", any(|entry| entry.yanked.is_some())),
            ("delete", any(|_| true)),
        ];
        let select = Vec::from_iter(pins).join(" ");
        let link = |action| self.action(action, &select, &[]);
        actions
            .into_iter()
            .filter(|(_, is_offered)| *is_offered)
            .map(|(action, _)| (action, link(action)))
            .collect()
    }
}

/// The release that the page is about, and what was read to find it.
struct Subject {
    project: ProjectName,
    /// The project, and its builds for other accelerators.
    members: BTreeSet<String>,
    version: Version,
    nearby: Releases,
    /// The listed files of all releases: their number and size.
    storage: (u64, u64),
}

impl Subject {
    /// The project's name, spelled as in `file` unless that is of another member.
    fn name(&self, file: &Entry) -> String {
        if file.filename.project == self.project {
            file.display_name.clone()
        } else {
            self.project.to_string()
        }
    }

    /// The family's name, if it is not the project's own.
    fn family(&self) -> Option<String> {
        let family = Variant::family_of(&self.project);
        if family == self.project.as_str() {
            return None;
        }
        Some(family)
    }
}

pub async fn page(visit: Visit) -> Response {
    visit.answer(build(&visit)).await
}

async fn build(visit: &Visit) -> Result<Response> {
    let reports = &visit.app.reports;
    let reading = visit.open().await?;
    let project: ProjectName = visit.segment(2).parse()?;
    let family = reports.family(&reading, &project).await?;
    let members: BTreeSet<String> = family
        .iter()
        .map(|row| row.project.clone())
        .chain([project.to_string()])
        .collect();
    let asked = visit
        .query
        .given("version")
        .map(version::parse)
        .transpose()?
        .map(Version::without_local);
    let wanted = match &asked {
        None => reports.newest_final_release(&reading, &members).await?,
        asked => asked.clone(),
    };
    let mut nearby = reports
        .releases(&reading, &members, wanted.as_ref(), RELEASES_READ)
        .await?;
    let Some(version) = version_shown(wanted, &nearby.entries) else {
        return unlisted(visit, &reading, &project, &members, asked, &nearby.entries).await;
    };
    let shown = move_to_front(&version, &mut nearby.entries);
    reports.add_torch_checks(&reading, shown).await?;
    reports.note_gone(&reading, &mut nearby.entries).await?;
    let storage = (
        family.iter().map(|row| row.files).sum(),
        family.iter().map(|row| row.bytes).sum(),
    );
    let subject = Subject {
        project,
        members,
        version,
        nearby,
        storage,
    };
    show(visit, &reading, &subject).await
}

/// The wanted version, or else the newest, if it has any files.
fn version_shown(wanted: Option<Version>, entries: &[Entry]) -> Option<Version> {
    let newest = entries
        .iter()
        .max_by_key(|entry| (entry.is_offered(), entry.release()))
        .map(Entry::release);
    let version = wanted.or(newest)?;
    let has_files = entries.iter().any(|entry| entry.release() == version);
    has_files.then_some(version)
}

/// Sorts the entries with those of `version` first, and returns those.
fn move_to_front<'a>(version: &Version, entries: &'a mut [Entry]) -> &'a mut [Entry] {
    entries.sort_by_cached_key(|entry| {
        (
            entry.release() != *version,
            entry.matrix_variant(),
            entry.label(),
        )
    });
    let shown = entries.partition_point(|entry| entry.release() == *version);
    &mut entries[..shown]
}

async fn show(visit: &Visit, reading: &Reading, subject: &Subject) -> Result<Response> {
    let reports = &visit.app.reports;
    let version = &subject.version;
    let releases = releases(&subject.nearby.entries);
    let current = releases.partition_point(|files| files[0].release() < *version);
    let files = releases[current].clone();
    let picker = Picker::new(visit, reading, &subject.members, &releases, current).await?;
    let described = picker.file.unwrap_or(files[0]);
    let about = About::read(&visit.app.index.metadata(described.metadata_sha256).await?);
    let query = latest_events(reading, described);
    // The page is worth showing without the last few seconds' counts.
    let _ = visit.app.index.save_downloads().await;
    let removed = reports
        .removed_of(reading, &subject.members, version)
        .await?;
    let required = about.always_required.clone();
    let page = render(&ProjectPage {
        visit,
        reading,
        channel: &reading.channel,
        name: subject.name(described),
        family: subject.family(),
        versions: versions(visit, reading, subject).await?,
        has_more_versions: subject.nearby.has_older || subject.nearby.has_newer,
        removals: removals(visit, reading, &removed).await?,
        commands: commands::install(visit, reading, &picker).await?,
        lacking: reports.lacking(reading, required).await?,
        facts: facts(visit, reading, picker.file).await,
        board: Board::new(&releases, current, &picker),
        gpus: GpuGrid::new(&files, |entry| picker.link_to(entry, None)),
        downloads_by_entry: reports.downloads_of(&files).await?,
        downloads: downloads(visit, reading, &subject.members).await?,
        sizes: sizes(visit, &releases),
        storage: subject.storage,
        events: reports.activity(&query, &visit.caller).await?,
        version: version.to_string(),
        picker: &picker,
        files,
        about,
    })?;
    if !is_chosen(&visit.query) {
        return Ok(page);
    }
    Ok(visit.remember_choice(picker.choice(), page))
}

/// The newest releases, and those around the one that is shown. Newest first.
async fn versions(visit: &Visit, reading: &Reading, subject: &Subject) -> Result<Vec<String>> {
    let mut versions: BTreeSet<Version> =
        subject.nearby.entries.iter().map(Entry::release).collect();
    if subject.nearby.has_newer {
        let reports = &visit.app.reports;
        let newest = reports
            .releases(reading, &subject.members, None, (TICKS, 0))
            .await?;
        versions.extend(newest.entries.iter().map(Entry::release));
    }
    Ok(versions.iter().rev().map(Version::to_string).collect())
}

fn latest_events(reading: &Reading, file: &Entry) -> LogQuery {
    LogQuery {
        channel: Some(reading.channel.name.to_string()),
        project: Some(file.filename.project.to_string()),
        limit: Some(EVENTS_SHOWN),
        ..LogQuery::default()
    }
}

/// The page of a release that lists nothing: whoever has just removed it lands here, and may want it back.
async fn unlisted(
    visit: &Visit,
    reading: &Reading,
    project: &ProjectName,
    members: &BTreeSet<String>,
    version: Option<Version>,
    nearby: &[Entry],
) -> Result<Response> {
    let reports = &visit.app.reports;
    let mut removed = Vec::new();
    if let Some(version) = &version {
        removed = reports.removed_of(reading, members, version).await?;
    }
    let selector = Selector::new(project.as_str().parse()?, version.clone());
    if removed.is_empty()
        && let Some(page) = fetched_project::page(visit, reading, &selector).await?
    {
        return Ok(page);
    }
    // Activity links to releases that are long gone.
    let query = LogQuery {
        channel: Some(reading.channel.name.to_string()),
        project: Some(selector.to_string()),
        limit: Some(EVENTS_SHOWN),
        ..LogQuery::default()
    };
    let mut events = Vec::new();
    if reading.scope.when.is_none() {
        events = reports.activity(&query, &visit.caller).await?;
    }
    if !removed.is_empty() || !events.is_empty() {
        return render(&RemovedPage {
            visit,
            channel: &reading.channel,
            release: Some((
                project.as_str(),
                version.map_or(String::new(), |version| version.to_string()),
            )),
            removals: removals(visit, reading, &removed).await?,
            events,
            next_page: None,
        });
    }
    Err(visit
        .app
        .reports
        .nothing_matches(reading, &selector, &reading.scope.home(), nearby)
        .await)
}

/// What a wheel's binaries say, if it has any and they can be read in time.
async fn facts(visit: &Visit, reading: &Reading, file: Option<&Entry>) -> Option<WheelReport> {
    let wheel = file?;
    if !wheel.binaries.summary.as_ref()?.has_libraries {
        return None;
    }
    let inspecting = visit.app.reports.inspect_entry(reading, wheel.clone());
    match tokio::time::timeout(FACTS_WITHIN, inspecting).await {
        Ok(Ok(report)) => report,
        Ok(Err(_)) | Err(_) => None,
    }
}

/// The downloads of the last days: their total, and their chart.
async fn downloads(
    visit: &Visit,
    reading: &Reading,
    projects: &BTreeSet<String>,
) -> Result<(u64, Chart)> {
    let today = visit.app.clock.now().day();
    let by_day = visit
        .app
        .reports
        .daily_downloads(reading, projects, today + 1 - DAYS_SHOWN)
        .await?;
    let bar = |day| {
        let total = by_day.get(&day).copied().unwrap_or(0);
        (format!("{}: {total}", Moment::of_day(day).date()), total)
    };
    Ok((
        by_day.values().sum(),
        Chart::new(
            "Downloads on each day",
            (today + 1 - DAYS_SHOWN..=today).map(bar).collect(),
        ),
    ))
}

fn sizes(visit: &Visit, releases: &[Vec<&Entry>]) -> Chart {
    let bar = |files: &Vec<&Entry>| {
        let largest = files.iter().map(|entry| entry.size).max().unwrap_or(0);
        (
            format!("{}: {}", files[0].release(), visit.size(&largest)),
            largest,
        )
    };
    Chart::new(
        "The largest file of each release",
        releases.iter().map(bar).collect(),
    )
}
