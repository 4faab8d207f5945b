//! The gates that a channel holds, and the warnings about a promotion. They look at the channel as the transaction leaves it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use model::api::PromoteRequest;
use model::channel::Channel;
use model::channel::all::Channels;
use model::channel::gpu_gate::GpuGate;
use model::refusal::Result;
use model::release::entry::Entry;
use model::release::expect::{Expectation, Gap, PUBLISH_THE_REST, by_release, is_pure};
use model::release::promotion::{PromotionWarning, is_met, lost_cells, mixed_commits, unmet_pin};
use model::upstream::supply::Supply;
use store::db::{Conn, Which};
use wheel::packaging::metadata::CoreMetadata;
use wheel::packaging::name::ProjectName;
use wheel::packaging::variant::Variant;
use wheel::packaging::version::Version;

use super::Catalog;
use super::changed::Changed;
use super::select::projects_named;
use crate::inspector::{Torches, need_read};
use model::release::binaries::Inspected;

/// The latest files of a project, among which a built wheel is looked for.
const BUILDS_SOUGHT_AMONG: usize = 200;
/// The most warnings of one action. More would bury the first.
const MOST_WARNINGS: usize = 50;

/// Which cells a release must fill.
#[derive(Clone, Copy, PartialEq)]
enum Cells {
    Expected,
    Any,
}

/// How files reach a gate.
#[derive(Clone, Copy)]
enum Way {
    Promotion,
    Return,
}

/// All that a channel lists of each family among `entries`.
async fn listed_families(
    conn: &mut Conn,
    channel: &Channel,
    entries: &[Entry],
) -> Result<BTreeMap<String, Vec<Entry>>> {
    let mut families: BTreeMap<String, Vec<Entry>> = entries
        .iter()
        .map(|entry| (entry.family(), Vec::new()))
        .collect();
    // The summaries do not know of this transaction yet.
    let listed = conn
        .summaries()
        .listed_projects(&[channel.id])
        .await?
        .into_iter()
        .filter_map(|(project, _)| project.parse().ok());
    let projects: BTreeSet<ProjectName> = listed
        .chain(entries.iter().map(|entry| entry.filename.project.clone()))
        .collect();
    for project in projects {
        if let Some(family) = families.get_mut(&Variant::family_of(&project)) {
            family.extend(
                conn.listings()
                    .project_entries(&[channel.id], project.as_str(), Which::Listed)
                    .await?,
            );
        }
    }
    Ok(families)
}

fn release_in(family: &[Entry], version: &Version) -> Vec<Entry> {
    family
        .iter()
        .filter(|entry| entry.release() == *version)
        .cloned()
        .collect()
}

/// The warning for a release that is offered, and lacks cells that the channel's gates ask for.
fn hole_in(release: &[Entry], project: &ProjectName, channel: &Channel) -> Option<String> {
    let offered: Vec<&Entry> = release.iter().filter(|entry| entry.is_offered()).collect();
    let gates = channel
        .settings
        .gates
        .iter()
        .filter(|gate| gate.covers(project));
    let expectations: Vec<Expectation> = gates.map(|gate| gate.expect.clone()).collect();
    let gap = Gap::of(&expectations, &offered)?;
    if is_pure(&offered) {
        return None;
    }
    Some(format!(
        "After this, {gap}, which the gate of {} asks for.",
        channel.name
    ))
}

impl Catalog {
    /// Refuses what the target's gates do not pass, and returns the warnings about the rest.
    pub(super) async fn admit_promoted(
        &self,
        conn: &mut Conn,
        target: &Arc<Channel>,
        source: &Channel,
        promoted: &[Entry],
    ) -> Result<Vec<PromotionWarning>> {
        let families = listed_families(conn, target, promoted).await?;
        let mut warnings = Vec::new();
        for ((family, version), files) in by_release(promoted) {
            let listed = &families[&family];
            let project = files[0].filename.project.as_str();
            let in_source = conn
                .entries()
                .latest(source.id, project, BUILDS_SOUGHT_AMONG)
                .await?;
            let is_ever_built = listed
                .iter()
                .chain(&in_source)
                .any(|entry| entry.filename.is_platform_wheel());
            let mut release = release_in(listed, &version);
            self.pass_gates(
                target,
                &mut release,
                Cells::Expected,
                is_ever_built,
                Way::Promotion,
            )
            .await?;
            let release: Vec<&Entry> = release.iter().collect();
            warnings.extend(lost_cells(&release, listed, target.name.as_str()));
            warnings.extend(mixed_commits(&release));
            warnings.extend(self.unmet_pins(conn, target, &files).await?);
            // The warnings that refuse the promotion must not be cut off.
            warnings.sort_by_key(|warning| !target.settings.is_gated(&warning.project));
            warnings.truncate(MOST_WARNINGS);
        }
        Ok(warnings)
    }

    /// Checks what an action other than a promotion has changed. What comes back must pass `on-mismatch` and the gates.
    /// A maintainer may take files away from a gated release, and the warnings say which cells it then lacks.
    pub(super) async fn admit_changes(
        &self,
        conn: &mut Conn,
        channel: &Arc<Channel>,
        changes: &[Changed],
    ) -> Result<Vec<String>> {
        if channel.rejects_mismatches() {
            self.refuse_returning_mismatches(channel, changes).await?;
        }
        let mut gated = Vec::new();
        for change in changes {
            let entry = &change.entry;
            if channel.settings.is_gated(&entry.filename.project)
                && change.was_offered != entry.is_offered()
            {
                gated.push(entry.clone());
            }
        }
        if gated.is_empty() {
            return Ok(Vec::new());
        }
        let families = listed_families(conn, channel, &gated).await?;
        let mut holes = Vec::new();
        for ((family, version), files) in by_release(&gated) {
            let mut release = release_in(&families[&family], &version);
            let returning = files.iter().filter(|entry| entry.is_offered()).count();
            if returning > 0 {
                let is_ever_built = families[&family]
                    .iter()
                    .any(|entry| entry.filename.is_platform_wheel());
                // A part of a release fills more cells, and so cannot make it less complete.
                let is_all_of_it =
                    release.iter().filter(|entry| entry.is_offered()).count() == returning;
                let cells = if is_all_of_it {
                    Cells::Expected
                } else {
                    Cells::Any
                };
                self.pass_gates(channel, &mut release, cells, is_ever_built, Way::Return)
                    .await?;
            }
            holes.extend(hole_in(&release, &files[0].filename.project, channel));
        }
        holes.truncate(MOST_WARNINGS);
        Ok(holes)
    }

    /// Applies `on-mismatch` to the files that are listed again.
    async fn refuse_returning_mismatches(
        &self,
        channel: &Arc<Channel>,
        changes: &[Changed],
    ) -> Result<()> {
        let mut listed: Vec<Entry> = changes
            .iter()
            .filter(|change| change.is_listed_again())
            .map(|change| change.entry.clone())
            .collect();
        self.inspector
            .check_torch(&mut listed, &Torches::of(channel))
            .await?;
        for entry in &listed {
            channel.admit_mismatches(&entry.filename, &entry.mismatches())?;
        }
        Ok(())
    }

    /// Refuses a release that lacks cells or GPUs which the channel's gates ask for. A project that has only ever been
    /// pure Python fills no cells, so a pattern that takes it in does not hold it to them.
    async fn pass_gates(
        &self,
        channel: &Arc<Channel>,
        release: &mut [Entry],
        cells: Cells,
        is_ever_built: bool,
        way: Way,
    ) -> Result<()> {
        let (lead, cure) = match way {
            Way::Promotion => ("Nothing was promoted", PUBLISH_THE_REST),
            Way::Return => (
                "The channel's gate lets nothing come back",
                "Bring back the whole release.",
            ),
        };
        let projects: HashSet<ProjectName> = release
            .iter()
            .map(|entry| entry.filename.project.clone())
            .collect();
        if !projects
            .iter()
            .any(|project| channel.settings.is_gated(project))
        {
            return Ok(());
        }
        let files: Vec<&Entry> = release.iter().collect();
        let is_companion = !is_ever_built && is_pure(&files);
        let gates = channel
            .settings
            .gates
            .iter()
            .filter(|gate| projects.iter().any(|project| gate.covers(project)));
        let gates = gates.filter(|gate| !is_companion || gate.projects.literal().is_some());
        let expectations: Vec<Expectation> = gates.map(|gate| gate.expect.clone()).collect();
        if cells == Cells::Expected {
            Gap::refuse(Gap::of(&expectations, &files).as_slice(), lead, cure)?;
        }
        let gpu_gate = GpuGate {
            gpus: &channel.settings.gate_gpus,
            is_strict: false,
        };
        if gpu_gate.is_asked_for() && !is_companion {
            self.inspector
                .check_torch(release, &Torches::of(channel))
                .await?;
            need_read(&*release)?;
            gpu_gate.refuse(release, lead)?;
        }
        Ok(())
    }

    /// The `==` requirements of one release on hosted projects, which an installer could not meet from `target`.
    async fn unmet_pins(
        &self,
        conn: &mut Conn,
        target: &Arc<Channel>,
        release: &[&Entry],
    ) -> Result<Vec<PromotionWarning>> {
        let channels = self.db.in_memory.channels();
        let pins = conn
            .entries()
            .requirements_of(&release.iter().map(|entry| entry.id).collect::<Vec<_>>())
            .await?;
        let mut candidates: HashMap<&ProjectName, Option<Vec<Entry>>> = HashMap::new();
        let mut unmet: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for wheel in release.iter().filter(|entry| entry.filename.is_wheel()) {
            let mut lacking = Vec::new();
            for (project, version) in pins.get(&wheel.file_id).into_iter().flatten() {
                if !candidates.contains_key(project) {
                    let files = hosted_files(conn, target, &channels, project).await?;
                    candidates.insert(project, files);
                }
                if let Some(files) = &candidates[project]
                    && !is_met(wheel, version, files)
                {
                    lacking.push((project.clone(), version.clone()));
                }
            }
            for (project, version) in without_extras(conn, wheel, lacking).await? {
                let views = unmet.entry(format!("{project}=={version}")).or_default();
                views.insert(wheel.variant.view().to_string());
            }
        }
        Ok(unmet
            .iter()
            .map(|(pin, views)| unmet_pin(release, pin, views, target.name.as_str()))
            .collect())
    }
}

/// The `pins` that `wheel` requires even when no extra is asked for.
async fn without_extras(
    conn: &mut Conn,
    wheel: &Entry,
    mut pins: Vec<(ProjectName, Version)>,
) -> Result<Vec<(ProjectName, Version)>> {
    if pins.is_empty() {
        return Ok(pins);
    }
    let metadata = conn
        .entries()
        .core_metadata(wheel.metadata_sha256)
        .await?
        .unwrap_or_default();
    let required = CoreMetadata::parse(&metadata).pins_without_extras();
    pins.retain(|pin| required.contains(pin));
    Ok(pins)
}

/// The files of `project` that `target` and its included channels list, or `None` if it may get them from elsewhere.
async fn hosted_files(
    conn: &mut Conn,
    target: &Arc<Channel>,
    channels: &Channels,
    project: &ProjectName,
) -> Result<Option<Vec<Entry>>> {
    let claim = conn.entries().claim(project).await?;
    let reach = channels.reach_of(target);
    let supply = Supply::new(&reach, channels, &claim, None);
    if supply.channel_ids.contains(&target.id) || !supply.routes.is_empty() {
        return Ok(None);
    }
    conn.listings()
        .project_entries(&reach.ids(), project.as_str(), Which::Listed)
        .await
        .map(Some)
}

/// Warnings for the projects that a pattern takes in, and whose every build of that version may have failed.
pub(super) async fn absent_siblings(
    conn: &mut Conn,
    request: &PromoteRequest,
    source: &Channel,
    which: Which,
    promoted: &[Entry],
) -> Result<Vec<PromotionWarning>> {
    let listed = if let Which::OnPageAt(cut) = which {
        Which::ListedAt(cut)
    } else {
        Which::Listed
    };
    let present: HashSet<&str> = promoted
        .iter()
        .map(|entry| entry.filename.project.as_str())
        .collect();
    let mut warnings = Vec::new();
    for selector in &request.select {
        if selector.filename.is_some() {
            continue;
        }
        let Some(version) = &selector.version else {
            continue;
        };
        for project in projects_named(conn, source.id, listed, &selector.projects).await? {
            if !present.contains(project.as_str()) && warnings.len() < MOST_WARNINGS {
                let message = format!(
                    "'{}' matches {project} too, which has no {version} in {}.",
                    selector.projects, request.from
                );
                warnings.push(PromotionWarning::new(&project.parse()?, message));
            }
        }
    }
    Ok(warnings)
}
