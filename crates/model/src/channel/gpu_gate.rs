//! Whether a release runs on the GPUs that `--gpu` names.

use std::collections::BTreeMap;

use wheel::native::{Gpu, Summary, Vendor, Verdict};
use wheel::packaging::text::count;

use crate::refusal::{Cause, Refusal, Result};
use crate::release::binaries::Inspected;
use crate::release::entry::Entry;
use crate::release::expect::{by_release, held_to};
use wheel::packaging::version::Version;

/// The most failures that a refusal names, since more would bury the first.
const MOST_NAMED_FAILURES: usize = 20;

#[derive(Clone, Copy)]
pub struct GpuGate<'a> {
    pub gpus: &'a [Gpu],
    /// Whether only the verdict `yes` passes.
    pub is_strict: bool,
}

impl GpuGate<'_> {
    pub fn is_asked_for(&self) -> bool {
        self.is_strict || !self.gpus.is_empty()
    }

    /// Fails if something is wrong with the releases among `entries`. `lead` says what was not done.
    pub fn refuse(&self, entries: &[Entry], lead: &str) -> Result<()> {
        let releases = by_release(entries);
        let releases: Vec<&[&Entry]> = releases.values().map(Vec::as_slice).collect();
        let each = releases.iter().zip(held_to(self.gpus, &releases));
        let failures: Vec<String> = each
            .flat_map(|(files, gpus)| GpuGate { gpus, ..*self }.failures(files))
            .collect();
        if failures.is_empty() {
            return Ok(());
        }
        Err(Refusal::new(
            Cause::Incomplete,
            format!("{lead}. {}", failures.join(" ")),
        ))
    }

    /// What is wrong with one release's files, in sentences.
    pub fn failures<T: Inspected + ?Sized>(&self, files: &[&T]) -> Vec<String> {
        if !self.is_asked_for() {
            return Vec::new();
        }
        let Some(first) = files.first() else {
            return Vec::new();
        };
        let wheels: Vec<&T> = files
            .iter()
            .copied()
            .filter(|entry| entry.is_offered() && entry.filename().is_wheel())
            .collect();
        let has_builds = wheels.iter().any(|entry| is_build(*entry));
        let mut failures = self.failures_of_wheels(&wheels, has_builds);
        if failures.len() > MOST_NAMED_FAILURES {
            let more = failures.split_off(MOST_NAMED_FAILURES).len();
            failures.push(format!("There are {more} more such failures."));
        }
        let release = format!("{} {}", first.family(), first.release());
        for gpu in self.gpus {
            if !wheels
                .iter()
                .any(|entry| self.serves(*entry, *gpu, has_builds))
            {
                failures.push(format!(
                    "No wheel of {release} is built for {}.",
                    gpu.in_full()
                ));
            }
        }
        failures
    }

    /// The remarks on the wheels that pass only because their kernels cannot be seen, one for each build and GPU.
    pub fn remarks<T: Inspected + ?Sized>(&self, files: &[&T]) -> Vec<String> {
        let mut remarks = BTreeMap::new();
        for file in files
            .iter()
            .filter(|file| file.is_offered() && !self.is_strict)
        {
            let Some(summary) = &file.binaries().summary else {
                continue;
            };
            for gpu in self.gpus.iter().filter(|gpu| is_for(*file, **gpu)) {
                if summary.verdict(*gpu) == Verdict::Unknown
                    && summary.has_opaque_kernels_of(gpu.vendor())
                {
                    let why = summary.judge(*gpu).reason;
                    let remark = format!("{} is not checked for {gpu}: {why}.", file.label());
                    remarks
                        .entry((file.family(), file.matrix_variant(), *gpu))
                        .or_insert(remark);
                }
            }
        }
        remarks.into_values().take(MOST_NAMED_FAILURES).collect()
    }

    /// The sentences for wheels that are unread, have a mismatch, or fail on a GPU that they must run on.
    fn failures_of_wheels<T: Inspected + ?Sized>(
        &self,
        wheels: &[&T],
        has_builds: bool,
    ) -> Vec<String> {
        let mut failures = Vec::new();
        // The wheels of one build for several Pythons mostly fail alike.
        let mut unfit: BTreeMap<_, Vec<String>> = BTreeMap::new();
        for entry in wheels {
            let label = entry.label();
            let Some(summary) = &entry.binaries().summary else {
                failures.push(format!(
                    "{label} could not be read. Check it with 'wheelyard verify'."
                ));
                continue;
            };
            for mismatch in entry.mismatches() {
                failures.push(format!("{label}: {}", mismatch.message));
            }
            for gpu in self.gpus {
                if must_run_on(*entry, *gpu, has_builds)
                    && let Some(why) = self.objection(summary, *gpu)
                {
                    unfit
                        .entry((entry.matrix_variant(), gpu.to_string(), why))
                        .or_default()
                        .push(label.clone());
                }
            }
        }
        for ((_, gpu, why), labels) in unfit {
            failures.push(describe_unfit(&labels, &gpu, &why));
        }
        failures
    }

    /// Whether a wheel counts as built for a GPU: it is meant to run there, or it has code for it all the same.
    fn serves<T: Inspected + ?Sized>(&self, entry: &T, gpu: Gpu, has_builds: bool) -> bool {
        let Some(summary) = &entry.binaries().summary else {
            return false;
        };
        must_run_on(entry, gpu, has_builds)
            || (self.objection(summary, gpu).is_none() && summary.verdict(gpu).has_code())
    }

    /// Why a wheel does not pass for a GPU, if it does not.
    fn objection(&self, summary: &Summary, gpu: Gpu) -> Option<String> {
        match summary.verdict(gpu) {
            Verdict::Yes => None,
            Verdict::Unknown if summary.has_opaque_kernels_of(gpu.vendor()) && !self.is_strict => {
                None
            }
            Verdict::Unknown if summary.has_opaque_kernels_of(gpu.vendor()) => {
                Some(summary.judge(gpu).reason)
            }
            Verdict::Unknown if summary.has_libraries => {
                Some("it has native libraries, and no kernels that show it runs there".to_owned())
            }
            verdict if verdict == Verdict::No || self.is_strict => Some(summary.judge(gpu).reason),
            _ => None,
        }
    }
}

/// The sentences for the wheels of one build that fail alike. Only the first is named.
fn describe_unfit(labels: &[String], gpu: &str, why: &str) -> String {
    let first = format!("{} fails on {gpu}: {why}.", labels[0]);
    if labels.len() == 1 {
        return first;
    }
    let others = count(labels.len() - 1, "more wheel");
    format!("{first} So does that build in {others}.")
}

/// Whether a wheel is held to a GPU. A pure one is only if its release has no builds.
fn must_run_on<T: Inspected + ?Sized>(entry: &T, gpu: Gpu, has_builds: bool) -> bool {
    is_for(entry, gpu) && (is_build(entry) || !has_builds)
}

/// Whether a wheel has native code. One in pure Python has none, such as the fallback that some releases have beside their builds.
fn is_build<T: Inspected + ?Sized>(entry: &T) -> bool {
    entry.filename().is_platform_wheel()
        || entry
            .binaries()
            .summary
            .as_ref()
            .is_some_and(|summary| summary.has_kernels())
}

/// Whether a wheel is expected to run on the GPU. It is not if it is for another vendor's, or its toolkit cannot target it.
pub fn is_for<T: Inspected + ?Sized>(entry: &T, gpu: Gpu) -> bool {
    let vendor = gpu.vendor();
    let summary = entry.binaries().summary.as_deref();
    if entry
        .filename()
        .tags()
        .is_some_and(|tags| tags.platform.starts_with("macosx"))
    {
        return false;
    }
    // A project's name may say only "gpu".
    match entry
        .matrix_variant()
        .accelerator
        .filter(|claim| claim.kind() != "gpu")
    {
        Some(claim) => Vendor::of(&claim) == Some(vendor) && gpu.is_target_of(claim.version()),
        None => summary.is_none_or(|summary| {
            let majors = &summary.runtimes.cuda;
            let can_target = vendor == Vendor::Amd
                || majors.is_empty()
                || majors.iter().any(|major| gpu.is_target_of(&[*major]));
            can_target && (!summary.has_kernels() || summary.has_kernels_of(vendor))
        }),
    }
}

/// The GPUs that some of `before` had code for, and that `now` is known to lack.
pub fn lost_gpus<T: Inspected + ?Sized>(now: &T, before: &[&T], among: &[Gpu]) -> Vec<Gpu> {
    let Some(summary) = now
        .binaries()
        .summary
        .as_ref()
        .filter(|summary| summary.has_libraries)
    else {
        return Vec::new();
    };
    let is_lost = |gpu: &Gpu| {
        !summary.verdict(*gpu).has_code()
            && before
                .iter()
                .any(|entry| entry.binaries().verdict(*gpu).has_code())
    };
    among.iter().copied().filter(is_lost).collect()
}

/// The release before this one, if a build for a GPU has no kernels and the same build of that release had some.
/// That is what a build gives when it does not find its compiler. `others` are of the same project and channel.
pub fn release_with_lost_kernels(entry: &Entry, others: &[Entry]) -> Option<Version> {
    let platform = |entry: &Entry| entry.filename.tags().map(|tags| tags.platform_family());
    let is_earlier_build = |other: &&Entry| {
        other.is_listed()
            && other.release() < entry.release()
            && other.variant == entry.variant
            && platform(other) == platform(entry)
    };
    let last = others
        .iter()
        .filter(is_earlier_build)
        .max_by_key(|other| other.release())?;
    let had_kernels = last.binaries.summary.as_ref()?.has_kernels();
    (had_kernels && lacks_kernels(entry)).then(|| last.release())
}

/// Whether a wheel is a build for a GPU, has been read, and has libraries but no kernels.
pub fn lacks_kernels(entry: &Entry) -> bool {
    let is_for_a_gpu = entry
        .matrix_variant()
        .accelerator
        .as_ref()
        .and_then(Vendor::of)
        .is_some();
    let summary = entry.binaries.summary.as_ref();
    is_for_a_gpu && summary.is_some_and(|summary| summary.has_libraries && !summary.has_kernels())
}
