//! The matrices of releases.

use std::collections::{BTreeMap, HashSet};

use model::access::Caller;
use model::api::MatrixRequest;
use model::channel::gpu_gate::GpuGate;
use model::glob::check_list_length;
use model::refusal::Result;
use model::release::entry::Entry;
use model::release::expect::{check_total, held_to};
use model::release::matrix::{Matrix, REMEMBERED, releases};
use model::release::selector::Selector;
use wheel::native::Gpus;
use wheel::packaging::name::ProjectName;
use wheel::packaging::variant::Variant;

use super::Reports;
use crate::inspector::need_read;

/// A family, the files of one of its releases, and those of the releases before.
type Chosen<'a> = (String, Vec<&'a Entry>, Vec<&'a Entry>);

/// For each family among `entries`, the newest release that fits the selector.
fn choose_releases<'a>(entries: &'a [Entry], selector: &Selector) -> Vec<Chosen<'a>> {
    let mut families: BTreeMap<String, Vec<&Entry>> = BTreeMap::new();
    for entry in entries {
        if names(selector, entry.filename.project.as_str()) {
            families.entry(entry.family()).or_default().push(entry);
        }
    }
    let mut chosen = Vec::new();
    for (family, entries) in families {
        let releases = releases(entries);
        let newest = releases
            .iter()
            .rposition(|files| files.iter().any(|entry| selector.matches_version(entry)));
        let Some(at) = newest else { continue };
        let files: Vec<&Entry> = releases[at]
            .iter()
            .copied()
            .filter(|entry| selector.matches_version(entry))
            .collect();
        let is_one_label = selector
            .version
            .as_ref()
            .is_some_and(|version| version.is_local());
        let previous = if is_one_label {
            Vec::new()
        } else {
            releases[at.saturating_sub(REMEMBERED)..at].concat()
        };
        chosen.push((family, files, previous));
    }
    chosen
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
        entries.retain(|entry| reading.scope.holds(entry));
        reading.policy(&self.db).note_blocked(&mut entries);
        let mut chosen = Vec::new();
        for selector in selectors {
            let found = choose_releases(&entries, selector);
            if found.is_empty() {
                let named: Vec<Entry> = entries
                    .iter()
                    .filter(|entry| names(selector, entry.filename.project.as_str()))
                    .cloned()
                    .collect();
                return Err(self
                    .nothing_matches(&reading, selector, &scope.to_string(), &named)
                    .await);
            }
            chosen.extend(found);
            check_list_length("matching projects", chosen.len())?;
        }
        let releases: Vec<&[&Entry]> = chosen.iter().map(|(_, files, _)| &files[..]).collect();
        if gate.is_asked_for() {
            need_read(releases.concat())?;
        }
        let held = held_to(expect, &releases)
            .into_iter()
            .zip(held_to(&gpus, &releases));
        let matrices =
            chosen
                .iter()
                .zip(held)
                .map(|((family, files, previous), (expect, gpus))| {
                    Matrix::new(family, files, previous, expect).with_verdicts(
                        files,
                        previous,
                        GpuGate { gpus, ..gate },
                    )
                });
        Ok(matrices.collect())
    }
}
