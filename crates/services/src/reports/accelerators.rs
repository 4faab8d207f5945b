//! The accelerators that a channel has wheels for, and whether those run on a view's GPUs. `wheelyard url` chooses by this.

use std::collections::BTreeMap;

use boxed::boxed;
use model::access::Caller;
use model::api::{FileQuery, Offered};
use model::channel::gpu_gate::is_for;
use model::refusal::{Refusal, Result};
use model::release::binaries::Inspected;
use model::release::candidate::Candidate;
use model::release::entry::Entry;
use model::release::policy::Policy;
use model::release::selector::Selector;
use wheel::native::{Gpu, Judgement, TORCH, Verdict};
use wheel::packaging::variant::Target;

use super::Reports;
use super::binaries::newest_releases;
use crate::index::{BYTES_PER_FILE, Reading};

/// Roughly how many files there are for each sample, which is the latest wheel of each project and variant.
const FILES_PER_SAMPLE: u64 = 8;

impl Reports {
    /// The accelerators that a channel's wheels are labelled, placed or linked for, oldest first. Without a project, it looks
    /// at the latest hosted wheel of each project and variant, and at the torches that came from upstreams.
    #[boxed]
    pub async fn accelerators(&self, query: &FileQuery, caller: &Caller) -> Result<Vec<Offered>> {
        let machine = query.machine()?;
        let reading = self.index.open(query.channel.clone(), caller).await?;
        let mut wheels = self
            .wheels_to_go_by(&reading, query.project.as_ref())
            .await?;
        wheels.retain(|wheel| {
            let is_usable = machine
                .objection(&wheel.filename, wheel.requires_python())
                .is_none();
            is_usable
                && wheel.is_offered()
                && wheel.filename.is_wheel()
                && wheel.variant.is_in(&reading.scope.view)
        });
        let mut by_accelerator: BTreeMap<Target, Vec<Candidate>> = BTreeMap::new();
        for wheel in wheels {
            if let Some(accelerator) = wheel
                .variant
                .view()
                .accelerator
                .or_else(|| linked_cuda(&wheel))
            {
                by_accelerator.entry(accelerator).or_default().push(wheel);
            }
        }
        let policy = reading.policy(&self.db);
        let mut offered = Vec::new();
        for (accelerator, wheels) in by_accelerator {
            if let Some(judgement) = best_judgement(&policy, wheels) {
                let accelerator = accelerator.to_string();
                offered.push(Offered {
                    accelerator,
                    judgement,
                });
            }
        }
        Ok(offered)
    }

    async fn wheels_to_go_by(
        &self,
        reading: &Reading,
        project: Option<&Selector>,
    ) -> Result<Vec<Candidate>> {
        let ids = reading.reach(&self.db.in_memory.channels());
        let mut entries = match project {
            Some(selector) => self.selected_entries(reading, &ids, selector).await?,
            None => self.sample_entries(reading, &ids).await?,
        };
        self.read_newest_now(&mut entries, &reading.torches())
            .await?;
        let torch = TORCH.parse()?;
        let selector = project.unwrap_or(&torch);
        let mut wheels = self.known_upstream_files(reading, selector).await?;
        wheels.retain(|wheel| selector.matches_file(&wheel.filename));
        wheels.extend(entries.into_iter().map(Candidate::hosted));
        Ok(wheels)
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
fn best_judgement(policy: &Policy, mut wheels: Vec<Candidate>) -> Option<Judgement> {
    // Beside wheels with kernels, one without says nothing.
    let has_kernels = |wheel: &Candidate| {
        wheel
            .binaries
            .summary
            .as_ref()
            .is_some_and(|summary| summary.has_kernels())
    };
    if wheels.iter().any(has_kernels) {
        wheels.retain(has_kernels);
    }
    let judged: Vec<(&Candidate, Option<String>)> =
        wheels.iter().zip(policy.objections(&wheels)).collect();
    // Of each project, an installer takes the newest release that the view holds.
    let held = judged.iter().filter(|(_, objection)| objection.is_none());
    let taken = newest_releases(held.map(|(wheel, _)| *wheel));
    let is_taken = |wheel: &Candidate| {
        taken
            .get(&wheel.filename.project)
            .is_none_or(|newest| *newest == wheel.release())
    };
    judged
        .into_iter()
        .filter(|(wheel, _)| is_taken(wheel))
        .map(|(wheel, objection)| match objection {
            Some(objection) => saying(
                Verdict::No,
                format!("{} {objection}", wheel.filename.as_str()),
            ),
            None => worst_judgement(&policy.scope.gpus, wheel),
        })
        .min_by_key(|judgement| (judgement.verdict, judgement.driver_cuda.clone()))
}

/// The CUDA that a wheel links against, such as `cu12`, which stands in for a missing label.
fn linked_cuda(wheel: &Candidate) -> Option<Target> {
    let major = wheel.binaries.summary.as_ref()?.runtimes.cuda.first()?;
    Target::from_word(&format!("cu{major}"))
}

fn saying(verdict: Verdict, reason: String) -> Judgement {
    Judgement {
        verdict,
        reason,
        driver_cuda: None,
    }
}

/// A wheel's worst verdict on some GPUs. Where its binaries do not tell, its toolkit may.
fn worst_judgement(gpus: &[Gpu], wheel: &Candidate) -> Judgement {
    let each = gpus.iter().map(|gpu| match &wheel.binaries.summary {
        Some(summary) if summary.has_kernels() => summary.judge(*gpu),
        _ if is_for(wheel, *gpu) => {
            saying(Verdict::Unknown, format!("its toolkit can target {gpu}"))
        }
        _ => saying(Verdict::No, format!("its toolkit cannot target {gpu}")),
    });
    let worst = each.max_by_key(|judgement| (judgement.verdict, judgement.driver_cuda.clone()));
    worst.unwrap_or_else(|| saying(Verdict::Unknown, "no GPU is named".to_owned()))
}
