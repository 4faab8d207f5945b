//! Reports on wheels' binaries.

use std::collections::BTreeMap;

use boxed::boxed;
use model::access::Caller;
use model::api::{InspectRequest, WheelReport};
use model::glob::check_list_length;
use model::refusal::{Cause, Refusal, Result};
use model::release::binaries::Inspected;
use model::release::candidate::Candidate;
use model::release::entry::Entry;
use model::release::selector::Selector;
use wheel::native::{Gpu, Gpus};
use wheel::packaging::name::ProjectName;
use wheel::packaging::version::Version;

use super::Reports;
use super::torch::Asked;
use crate::index::Reading;
use crate::inspector::need_read;

const MOST_INSPECTED: usize = 1000;
/// How often a wheel's contents are in memory: as text, parsed, and as the answer.
const COPIES_OF_CONTENTS: u64 = 5;

impl Reports {
    /// Reports on the selected wheels. A selector without a version stands for the newest release.
    #[boxed]
    pub async fn inspect(
        &self,
        request: &InspectRequest,
        caller: &Caller,
    ) -> Result<Vec<WheelReport>> {
        let reading = self.index.open(request.channel.clone(), caller).await?;
        let gpus = Gpus::of(
            request
                .gpus
                .iter()
                .chain(reading.scope.gpus.iter())
                .copied(),
        )?;
        check_list_length("selectors", request.select.len())?;
        let is_named = |project: &str| {
            request
                .select
                .iter()
                .any(|selector| selector.projects.matches(project))
        };
        let mut entries = self.own_entries(&reading, is_named).await?;
        entries
            .retain(|entry| entry.filename.is_wheel() && entry.variant.is_in(&reading.scope.view));
        let mut wheels = BTreeMap::new();
        for selector in &request.select {
            for wheel in self.wheels_meant(&reading, selector, &entries).await? {
                wheels.insert(wheel.label(), wheel);
            }
            if wheels.len() > MOST_INSPECTED {
                return Err(Refusal::invalid(format!(
                    "That is over {MOST_INSPECTED} wheels. Name fewer at once."
                )));
            }
        }
        drop(entries);
        let mut wheels: Vec<Candidate> = wheels.into_values().collect();
        self.inspector
            .read_now(&mut wheels, &reading.torches(), |_| true)
            .await?;
        self.inspect_wheels(&reading, wheels, &gpus, request).await
    }

    /// The wheels that a selector means: those among `hosted`, or else those that came from an upstream. There is at least one.
    async fn wheels_meant(
        &self,
        reading: &Reading,
        selector: &Selector,
        hosted: &[Entry],
    ) -> Result<Vec<Candidate>> {
        let mut wheels: Vec<Candidate> = meant_among(hosted, selector)
            .cloned()
            .map(Candidate::hosted)
            .collect();
        if wheels.is_empty() {
            let mut fetched = self.known_upstream_files(reading, selector).await?;
            fetched.retain(|file| file.filename.is_wheel());
            wheels.extend(meant_among(&fetched, selector).cloned());
        }
        if wheels.is_empty() {
            let place = format!("the wheels of {}", reading.scope);
            return Err(self
                .nothing_matches(reading, selector, &place, hosted)
                .await);
        }
        Ok(wheels)
    }

    /// What `inspect` says of one wheel. It fails if the wheel's binaries have not been read yet.
    #[boxed]
    pub async fn inspect_entry(
        &self,
        reading: &Reading,
        wheel: Entry,
    ) -> Result<Option<WheelReport>> {
        let request = InspectRequest {
            channel: reading.scope.clone(),
            select: Vec::new(),
            gpus: Vec::new(),
            torch: None,
            with_torch_needs: false,
        };
        Ok(self
            .inspect_wheels(reading, vec![Candidate::hosted(wheel)], &[], &request)
            .await?
            .pop())
    }

    async fn inspect_wheels(
        &self,
        reading: &Reading,
        wheels: Vec<Candidate>,
        gpus: &[Gpu],
        request: &InspectRequest,
    ) -> Result<Vec<WheelReport>> {
        need_read(&wheels)?;
        let ids: Vec<i64> = wheels.iter().filter_map(|wheel| wheel.file_id).collect();
        let size = self.db.read().await?.binaries().contents_size(&ids).await?;
        self.budget.hold_for_read(size * COPIES_OF_CONTENTS).await?;
        let mut reports = Vec::new();
        let mut asked = Vec::new();
        let mut positions = Vec::new();
        for wheel in wheels {
            let Some((summary, file_id)) = wheel.binaries.summary.clone().zip(wheel.file_id) else {
                return Err(unreadable(&wheel));
            };
            let contents = self
                .db
                .read()
                .await?
                .binaries()
                .contents_of(file_id)
                .await?;
            let mut report =
                WheelReport::of(&summary, &wheel.filename, &wheel.placement, contents, gpus);
            let names = if request.with_torch_needs {
                report.torch_needs.clone()
            } else {
                report.torch_needs.take()
            };
            let is_compared = summary.torch_needs.is_some() || request.torch.is_some();
            if is_compared && let Some(names) = names {
                asked.push(Asked::new(wheel, &summary, names));
                positions.push(reports.len());
            }
            reports.push(report);
        }
        let findings = self
            .torch_findings(&asked, reading, request.torch.as_ref())
            .await?;
        for (at, findings) in positions.into_iter().zip(findings) {
            reports[at].add(findings);
        }
        Ok(reports)
    }
}

/// The files that a selector means. One without a version stands for the newest release of each project.
fn meant_among<'a, T: Inspected>(
    files: &'a [T],
    selector: &Selector,
) -> impl Iterator<Item = &'a T> {
    let newest = newest_releases(files);
    let is_meant = move |file: &&T| {
        let is_newest = || newest[&file.filename().project] == file.release();
        selector.matches_file(file.filename()) && (selector.has_versions() || is_newest())
    };
    files.iter().filter(is_meant).take(MOST_INSPECTED + 1)
}

pub(super) fn newest_releases<'a, T: Inspected + 'a>(
    files: impl IntoIterator<Item = &'a T>,
) -> BTreeMap<&'a ProjectName, Version> {
    let mut newest = BTreeMap::new();
    for file in files {
        let release = newest
            .entry(&file.filename().project)
            .or_insert_with(|| file.release());
        *release = file.release().max(release.clone());
    }
    newest
}

/// The refusal for a wheel whose bytes were not there to be read.
fn unreadable(wheel: &Candidate) -> Refusal {
    let label = wheel.label();
    if wheel.is_hosted() {
        let message =
            format!("The bytes of {label} are missing or damaged. Run 'wheelyard verify'.");
        Refusal::new(Cause::Internal, message)
    } else {
        Refusal::new(
            Cause::Gone,
            format!("{label} left the cache before it was read. Download it again."),
        )
    }
}
