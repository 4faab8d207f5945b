//! Reports on wheels' binaries.

use std::collections::BTreeMap;

use model::access::Caller;
use model::api::{FileQuery, InspectRequest, Offered, WheelReport};
use model::channel::gpu_gate::is_for;
use model::channel::view::Scope;
use model::glob::check_list_length;
use model::refusal::{Cause, Refusal, Result};
use model::release::entry::Entry;
use model::release::selector::Selector;
use wheel::native::{Gpu, Gpus, Judgement, Symbols, TORCH, TorchNeeds, Verdict};
use wheel::packaging::metadata::CoreMetadata;
use wheel::packaging::name::ProjectName;
use wheel::packaging::variant::Target;
use wheel::packaging::version::Version;

use super::Reports;
use super::torch::Asked;
use crate::index::BYTES_PER_FILE;
use crate::index::Reading;
use crate::inspector::need_read;

const MOST_INSPECTED: usize = 1000;
/// Roughly how many files there are for each sample, which is the latest wheel of each project and variant.
const FILES_PER_SAMPLE: u64 = 8;
/// How often a wheel's contents are in memory: as text, parsed, and as the answer.
const COPIES_OF_CONTENTS: u64 = 5;

impl Reports {
    /// Reports on the selected wheels. A selector without a version stands for the newest release.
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
        let newest = newest_releases(&entries);
        let mut wheels = BTreeMap::new();
        for selector in &request.select {
            let is_meant = |entry: &&Entry| {
                selector.matches(entry)
                    && (selector.has_versions()
                        || newest[&entry.filename.project] == entry.release())
            };
            if !entries.iter().any(|entry| is_meant(&entry)) {
                let place = format!("the wheels of {}", reading.scope);
                return Err(self
                    .nothing_matches(&reading, selector, &place, &entries)
                    .await);
            }
            wheels.extend(
                entries
                    .iter()
                    .filter(is_meant)
                    .take(MOST_INSPECTED + 1)
                    .map(|entry| (entry.label(), entry.clone())),
            );
            if wheels.len() > MOST_INSPECTED {
                return Err(Refusal::invalid(format!(
                    "That is over {MOST_INSPECTED} wheels. Name fewer at once."
                )));
            }
        }
        drop(entries);
        let mut wheels: Vec<Entry> = wheels.into_values().collect();
        self.inspector
            .read_now(&mut wheels, &reading.torches(), |_| true)
            .await?;
        self.inspect_entries(&reading, wheels, &gpus, request).await
    }

    /// What `inspect` says of one wheel. It fails if the wheel's binaries have not been read yet.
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
            .inspect_entries(reading, vec![wheel], &[], &request)
            .await?
            .pop())
    }

    async fn inspect_entries(
        &self,
        reading: &Reading,
        wheels: Vec<Entry>,
        gpus: &[Gpu],
        request: &InspectRequest,
    ) -> Result<Vec<WheelReport>> {
        need_read(&wheels)?;
        let ids: Vec<i64> = wheels.iter().map(|entry| entry.file_id).collect();
        let size = self.db.read().await?.binaries().contents_size(&ids).await?;
        self.budget.hold_for_read(size * COPIES_OF_CONTENTS).await?;
        let mut reports = Vec::new();
        let mut asked = Vec::new();
        let mut positions = Vec::new();
        for entry in wheels {
            let Some(summary) = entry.binaries.summary.clone() else {
                let message = format!(
                    "The bytes of {} are missing or damaged. Run 'wheelyard verify'.",
                    entry.label()
                );
                return Err(Refusal::new(Cause::Internal, message));
            };
            let contents = self
                .db
                .read()
                .await?
                .binaries()
                .contents_of(entry.file_id)
                .await?;
            let mut report = WheelReport::new(&entry.filename, &entry.placement, contents, gpus);
            let names = if request.with_torch_needs {
                report.torch_needs.clone()
            } else {
                report.torch_needs.take()
            };
            let is_compared = summary.torch_needs.is_some() || request.torch.is_some();
            if is_compared && let Some(names) = names {
                let symbols = Symbols::named(&names);
                let needs = summary
                    .torch_needs
                    .clone()
                    .unwrap_or_else(|| TorchNeeds::new(&symbols, None, None));
                let requires =
                    CoreMetadata::parse(&self.index.metadata(entry.metadata_sha256).await?)
                        .requirement_on(TORCH);
                let Entry {
                    filename, variant, ..
                } = entry;
                asked.push(Asked {
                    filename,
                    variant,
                    names,
                    symbols,
                    needs,
                    runtimes: summary.runtimes.clone(),
                    requires,
                });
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

    /// The accelerators that a channel's wheels are labelled, placed or linked for, oldest first. Without a project, only the
    /// latest wheel of each project and variant is looked at.
    pub async fn accelerators(&self, query: &FileQuery, caller: &Caller) -> Result<Vec<Offered>> {
        let machine = query.machine()?;
        let reading = self.index.open(query.channel.clone(), caller).await?;
        let ids = reading.reach(&self.db.in_memory.channels());
        let mut entries = match &query.project {
            Some(selector) => self.selected_entries(&reading, &ids, selector).await?,
            None => self.sample_entries(&reading, &ids).await?,
        };
        entries.retain(|entry| {
            let is_usable = machine
                .objection(&entry.filename, entry.requires_python.as_deref())
                .is_none();
            is_usable
                && entry.is_offered()
                && entry.filename.is_wheel()
                && entry.variant.is_in(&reading.scope.view)
        });
        self.read_newest_now(&mut entries, &reading.torches())
            .await?;
        let mut by_accelerator: BTreeMap<Target, Vec<&Entry>> = BTreeMap::new();
        for entry in &entries {
            if let Some(accelerator) = entry
                .variant
                .view()
                .accelerator
                .or_else(|| linked_cuda(entry))
            {
                by_accelerator.entry(accelerator).or_default().push(entry);
            }
        }
        let mut offered = Vec::new();
        for (accelerator, wheels) in by_accelerator {
            if let Some(judgement) = best_judgement(&reading.scope, wheels) {
                offered.push(Offered {
                    accelerator: accelerator.to_string(),
                    judgement,
                });
            }
        }
        Ok(offered)
    }

    /// The listed entries that fit a selector of one project. Finding none is refused, unless an upstream may have it.
    async fn selected_entries(
        &self,
        reading: &Reading,
        ids: &[i64],
        selector: &Selector,
    ) -> Result<Vec<Entry>> {
        let named = selector
            .projects
            .literal()
            .ok_or_else(|| Refusal::invalid("Name one project."))?;
        let files = self
            .db
            .read()
            .await?
            .listings()
            .count_project_entries(ids, &named, reading.listed())
            .await?;
        self.budget.hold_for_read(files * BYTES_PER_FILE).await?;
        let mut entries = self
            .db
            .read()
            .await?
            .listings()
            .project_entries(ids, &named, reading.listed())
            .await?;
        entries.retain(|entry| selector.matches(entry));
        let included = self.db.in_memory.channels().with_included(&reading.channel);
        let has_upstreams = included
            .iter()
            .any(|channel| !channel.settings.upstreams.is_empty());
        if entries.is_empty() && !has_upstreams {
            return Err(self
                .nothing_matches_in(ids, selector, reading.channel.name.as_str(), &[])
                .await);
        }
        Ok(entries)
    }

    /// The latest wheel of each project and variant.
    async fn sample_entries(&self, reading: &Reading, ids: &[i64]) -> Result<Vec<Entry>> {
        let (_, files) = self.index.count_listed(reading).await?;
        self.budget
            .hold_for_read(files * BYTES_PER_FILE / FILES_PER_SAMPLE)
            .await?;
        self.db
            .read()
            .await?
            .listings()
            .variant_samples(ids, reading.listed())
            .await
    }
}

/// The best verdict among those of one accelerator's wheels that an installer would take.
fn best_judgement(scope: &Scope, mut wheels: Vec<&Entry>) -> Option<Judgement> {
    // Beside wheels with kernels, one without says nothing.
    let has_kernels = |entry: &&Entry| {
        entry
            .binaries
            .summary
            .as_ref()
            .is_some_and(|summary| summary.has_kernels())
    };
    if wheels.iter().any(has_kernels) {
        wheels.retain(has_kernels);
    }
    // Of each project, an installer takes the newest release that the view holds.
    let taken = newest_releases(wheels.iter().copied().filter(|entry| scope.holds(entry)));
    let is_taken = |entry: &&&Entry| {
        taken
            .get(&entry.filename.project)
            .is_none_or(|newest| *newest == entry.release())
    };
    wheels
        .iter()
        .filter(is_taken)
        .map(|entry| judge_for(scope, entry))
        .min_by_key(|judgement| (judgement.verdict, judgement.driver_cuda.clone()))
}

fn newest_releases<'a>(
    entries: impl IntoIterator<Item = &'a Entry>,
) -> BTreeMap<&'a ProjectName, Version> {
    let mut newest = BTreeMap::new();
    for entry in entries {
        let release = newest
            .entry(&entry.filename.project)
            .or_insert_with(|| entry.release());
        *release = entry.release().max(release.clone());
    }
    newest
}

/// The CUDA that a wheel links against, such as `cu12`, which stands in for a missing label.
fn linked_cuda(entry: &Entry) -> Option<Target> {
    Target::from_word(&format!(
        "cu{}",
        entry.binaries.summary.as_ref()?.runtimes.cuda.first()?
    ))
}

/// A wheel's worst verdict on a view's GPUs. Where its binaries do not tell, its toolkit may.
fn judge_for(scope: &Scope, entry: &Entry) -> Judgement {
    let saying = |verdict, reason: String| Judgement {
        verdict,
        reason,
        driver_cuda: None,
    };
    if let Some(objection) = scope.objection_to(entry) {
        return saying(
            Verdict::No,
            format!("{} {objection}", entry.filename.as_str()),
        );
    }
    let each = scope.gpus.iter().map(|gpu| match &entry.binaries.summary {
        Some(summary) if summary.has_kernels() => summary.judge(*gpu),
        _ if is_for(entry, *gpu) => {
            saying(Verdict::Unknown, format!("its toolkit can target {gpu}"))
        }
        _ => saying(Verdict::No, format!("its toolkit cannot target {gpu}")),
    });
    let worst = each.max_by_key(|judgement| (judgement.verdict, judgement.driver_cuda.clone()));
    worst.unwrap_or_else(|| saying(Verdict::Unknown, "no GPU is named".to_owned()))
}
