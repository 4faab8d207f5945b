//! The matrices of releases.

use std::collections::{BTreeMap, HashSet};

use boxed::boxed;
use model::access::Caller;
use model::api::MatrixRequest;
use model::channel::gpu_gate::GpuGate;
use model::glob::check_list_length;
use model::refusal::Result;
use model::release::entry::Entry;
use model::release::expect::{Expectation, check_total, held_to};
use model::release::matrix::{Matrix, REMEMBERED};
use model::release::selector::Selector;
use wheel::native::Gpus;
use wheel::packaging::name::ProjectName;
use wheel::packaging::variant::Variant;

use super::Reports;
use crate::inspector::need_read;
use model::release::binaries::Inspected;
use wheel::packaging::version::Version;

/// A family, the files of one of its releases, and those of the releases before.
type Chosen<'a, T> = (String, Vec<&'a T>, Vec<&'a T>);

/// For each family among `files`, the newest release that fits the selector.
fn choose_releases<'a, T: Inspected + ?Sized>(
    files: impl IntoIterator<Item = &'a T>,
    selector: &Selector,
) -> Vec<Chosen<'a, T>> {
    let mut families: BTreeMap<String, BTreeMap<Version, Vec<&T>>> = BTreeMap::new();
    for file in files {
        if names(selector, file.filename().project.as_str()) {
            let releases = families.entry(file.family()).or_default();
            releases.entry(file.release()).or_default().push(file);
        }
    }
    let is_meant = |file: &&T| selector.admits(&file.filename().version);
    let is_one_label = selector
        .version
        .as_ref()
        .is_some_and(|version| version.is_local());
    let mut chosen = Vec::new();
    for (family, releases) in families {
        let releases: Vec<Vec<&T>> = releases.into_values().collect();
        let Some(at) = releases
            .iter()
            .rposition(|files| files.iter().any(is_meant))
        else {
            continue;
        };
        let files = releases[at].iter().copied().filter(is_meant).collect();
        let remembered = if is_one_label { 0 } else { REMEMBERED };
        let previous = releases[at.saturating_sub(remembered)..at].concat();
        chosen.push((family, files, previous));
    }
    chosen
}

/// The matrix of each chosen release.
fn draw(
    chosen: &[Chosen<dyn Inspected>],
    expect: &[Expectation],
    gate: GpuGate,
) -> Result<Vec<Matrix>> {
    let releases: Vec<&[&dyn Inspected]> = chosen.iter().map(|(_, files, _)| &files[..]).collect();
    if gate.is_asked_for() {
        need_read(releases.concat())?;
    }
    let expected = held_to(expect, &releases);
    let gpus = held_to(gate.gpus, &releases);
    let mut matrices = Vec::new();
    for (at, (family, files, previous)) in chosen.iter().enumerate() {
        let matrix = Matrix::new(family, files, previous, expected[at]);
        matrices.push(matrix.with_verdicts(
            files,
            previous,
            GpuGate {
                gpus: gpus[at],
                ..gate
            },
        ));
    }
    Ok(matrices)
}

/// The ids of the entries whose binaries the matrices need: those of each chosen release and of the one before it.
fn ids_to_read(entries: &[Entry], selectors: &[&Selector], has_gate: bool) -> HashSet<i64> {
    let mut ids = HashSet::new();
    for selector in selectors {
        for (_, files, previous) in choose_releases(entries, selector) {
            let last_release = previous.last().map(|last| last.release());
            let last = previous
                .iter()
                .filter(|entry| Some(entry.release()) == last_release);
            for entry in files.iter().chain(last) {
                if has_gate || entry.filename.is_platform_wheel() {
                    ids.insert(entry.id);
                }
            }
        }
    }
    ids
}

/// Whether a selector names a project, by its own name or by that of its family.
fn names(selector: &Selector, project: &str) -> bool {
    let family = project
        .parse::<ProjectName>()
        .map(|project| Variant::family_of(&project));
    selector.projects.matches(project)
        || family.is_ok_and(|family| selector.projects.matches(&family))
}

impl Reports {
    /// One matrix for each family that each selector names: its newest release, unless a version is given.
    #[boxed]
    pub async fn matrices(&self, request: &MatrixRequest, caller: &Caller) -> Result<Vec<Matrix>> {
        let MatrixRequest {
            channel: scope,
            project,
            also,
            expect,
            gpus,
            strict,
        } = request;
        let gpus = Gpus::of(gpus.iter().copied())?;
        let gate = GpuGate {
            gpus: &gpus,
            is_strict: *strict,
        };
        let reading = self.index.open(scope.clone(), caller).await?;
        check_total(expect)?;
        let selectors: Vec<&Selector> = [project].into_iter().chain(also).collect();
        check_list_length("selectors", selectors.len())?;
        let is_named = |project: &str| selectors.iter().any(|selector| names(selector, project));
        let mut entries = self.own_entries(&reading, is_named).await?;
        entries.retain(|entry| entry.variant.is_in(&reading.scope.view));
        let shown = ids_to_read(&entries, &selectors, gate.is_asked_for());
        self.inspector
            .read_now(&mut entries, &reading.torches(), |entry| {
                shown.contains(&entry.id)
            })
            .await?;
        let policy = reading.policy(&self.db);
        policy.retain_in_view(&mut entries);
        policy.note_blocked(&mut entries);
        let mut fetched = Vec::new();
        for selector in &selectors {
            if choose_releases(&entries, selector).is_empty() {
                fetched.extend(self.known_upstream_files(&reading, selector).await?);
            }
        }
        let hosted = entries.iter().map(|entry| entry as &dyn Inspected);
        let all: Vec<&dyn Inspected> = hosted
            .chain(fetched.iter().map(|file| file as &dyn Inspected))
            .collect();
        let mut chosen = Vec::new();
        for selector in selectors {
            let found = choose_releases(all.iter().copied(), selector);
            if found.is_empty() {
                let mut named = entries.clone();
                named.retain(|entry| names(selector, entry.filename.project.as_str()));
                return Err(self
                    .nothing_matches(&reading, selector, &scope.to_string(), &named)
                    .await);
            }
            chosen.extend(found);
            check_list_length("matching projects", chosen.len())?;
        }
        draw(&chosen, expect, gate)
    }
}
