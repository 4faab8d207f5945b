//! What a view with GPUs leaves out: the wheels that do not run there, and all that an installer would take in their place.

use std::collections::{HashMap, HashSet};

use wheel::native::Vendor;
use wheel::packaging::name::ProjectName;
use wheel::packaging::variant::Variant;
use wheel::packaging::version::Version;

use super::Policy;
use super::treatment::{BanKind, Omission, Treatment};
use crate::channel::Channel;
use crate::channel::reach::Chain;
use crate::release::binaries::Inspected;
use crate::release::candidate::{Candidate, Presence};
use crate::release::entry::Entry;
use crate::release::torch::linux_platform;

/// What the wheels of one build have in common. They differ only in their Python, and so have the same kernels.
#[derive(PartialEq, Eq, Hash)]
struct Build<'a> {
    project: &'a ProjectName,
    version: &'a Version,
    variant: &'a Variant,
    pep825_label: Option<&'a str>,
    platform: String,
}

impl<'a> Build<'a> {
    /// None for an sdist.
    fn of(file: &'a Candidate) -> Option<Self> {
        let name = &file.filename;
        Some(Self {
            project: &name.project,
            version: &name.version,
            variant: &file.variant,
            pep825_label: name.pep825_label(),
            platform: name.tags()?.platform_family(),
        })
    }
}

fn is_read(file: &Candidate) -> bool {
    file.binaries.summary.is_some()
}

/// Whether its label, its placement or its binaries show that a file is built for a GPU.
fn is_gpu_build(file: &Candidate) -> bool {
    let is_claimed = file
        .variant
        .accelerator
        .as_ref()
        .and_then(Vendor::of)
        .is_some();
    let summary = file.binaries.summary.as_ref();
    is_claimed
        || summary.is_some_and(|summary| summary.runtimes.uses_cuda || summary.runtimes.uses_rocm)
}

/// Whether its label or its placement says that a file uses no GPU of NVIDIA's or AMD's.
fn is_for_no_gpu(file: &Candidate) -> bool {
    let accelerator = file.variant.accelerator.as_ref();
    accelerator.is_some_and(|accelerator| matches!(accelerator.kind(), "cpu" | "xpu" | "tpu"))
}

/// Why the view refuses a file, if that is for its GPUs, its accelerator or its torch.
fn failure(treatment: &Treatment) -> Option<&str> {
    match treatment {
        Treatment::Refused(ban) if ban.kind == BanKind::DoesNotRun => Some(&ban.why),
        _ => None,
    }
}

/// The mismatch by which a file fails on every machine, in words that follow its name.
fn mismatch_of(file: &Candidate) -> Option<String> {
    let mismatch = file
        .binaries
        .fatal_mismatch(&file.filename, &file.variant)?;
    Some(format!(
        "has a mismatch: {}",
        mismatch.message.trim_end_matches('.')
    ))
}

/// Whether a channel's `--allow` names a file's project, to keep it in views with GPUs.
/// A rule that is there to pass a block rule does not count, or a channel that blocks all else would filter nothing.
fn is_exempt_in(channel: &Channel, file: &Candidate) -> bool {
    let settings = &channel.settings;
    let is_named = settings.allow.iter().any(|rule| {
        !rule.has_versions()
            && rule.projects.literal().is_some()
            && rule.matches_file(&file.filename)
    });
    is_named
        && !settings
            .block
            .iter()
            .any(|rule| rule.matches_file(&file.filename))
}

impl Policy {
    /// Why a view with GPUs refuses a file that comes through `chain`, if it does.
    pub(super) fn objection(&self, file: &Candidate, chain: &Chain) -> Option<String> {
        let is_exempt = || chain.iter().any(|channel| is_exempt_in(channel, file));
        if self.scope.gpus.is_empty() {
            return None;
        }
        let of_gpus = self.scope.gpu_objection(file).filter(|_| !is_exempt());
        of_gpus
            .or_else(|| self.scope.misfit(file))
            .or_else(|| mismatch_of(file).filter(|_| !is_exempt()))
    }

    fn is_exempt(&self, file: &Candidate) -> bool {
        let ways = self
            .ways
            .get(&file.channel_id)
            .into_iter()
            .flat_map(|(_, ways)| ways);
        ways.flat_map(|way| way.chain.iter())
            .any(|channel| is_exempt_in(channel, file))
    }

    /// Tells it of more files of the page, for a page that is treated a few releases at a time.
    pub fn note_gpu_builds(&mut self, files: &[Candidate]) {
        self.gpu_projects
            .extend(projects_with_gpu_builds(files).cloned());
    }

    /// Leaves out what an installer would take in place of a build that does not run.
    pub(super) fn leave_out_for_gpus(&self, files: &[Candidate], treatments: &mut [Treatment]) {
        if self.scope.gpus.is_empty() {
            return;
        }
        leave_out_twins(files, treatments);
        let failed = failed_releases(files, treatments);
        let gpu_projects: HashSet<&ProjectName> = projects_with_gpu_builds(files).collect();
        for (file, treatment) in files.iter().zip(treatments) {
            if !treatment.is_on_page() || self.is_exempt(file) {
                continue;
            }
            let project = &file.filename.project;
            let has_gpu_builds =
                gpu_projects.contains(project) || self.gpu_projects.contains(project);
            if let Some(why) = failed.get(&(project, file.release())) {
                *treatment = Treatment::LeftOut(Omission::ReleaseDoesNotRun(why.clone()));
            } else if is_for_no_gpu(file) && has_gpu_builds && self.scope.view.accelerator.is_none()
            {
                *treatment = Treatment::LeftOut(Omission::UsesNoGpu);
            }
        }
    }

    /// The wheels of upstreams that are worth reading, since their release has left the view on the word of other builds.
    /// There is one for each unread build for Linux. If it runs, the release comes back.
    pub fn wheels_to_read<'a>(&self, files: &'a [Candidate]) -> Vec<&'a Candidate> {
        if self.scope.gpus.is_empty() {
            return Vec::new();
        }
        let mut seen: HashSet<Build> = files
            .iter()
            .filter(|file| is_read(file))
            .filter_map(Build::of)
            .collect();
        let mut wheels = Vec::new();
        for (file, treatment) in files.iter().zip(self.treat(files)) {
            let is_in_doubt = matches!(
                treatment,
                Treatment::LeftOut(Omission::ReleaseDoesNotRun(_))
            ) && !file.is_hosted()
                && !is_for_no_gpu(file)
                && linux_platform(&file.filename).is_some();
            if is_in_doubt && Build::of(file).is_some_and(|build| seen.insert(build)) {
                wheels.push(file);
            }
        }
        wheels
    }

    /// Keeps the entries that are in the view. One with GPUs holds only those that it lets an installer choose.
    pub fn retain_in_view(&self, entries: &mut Vec<Entry>) {
        entries.retain(|entry| entry.variant.is_in(&self.scope.view));
        if self.scope.gpus.is_empty() {
            return;
        }
        let files: Vec<Candidate> = entries.iter().cloned().map(Candidate::hosted).collect();
        let mut objections = self.objections(&files).into_iter();
        entries.retain(|_| objections.next().flatten().is_none());
    }

    /// For each file, why a view with GPUs lets no installer choose it, in words that follow its name.
    pub fn objections(&self, files: &[Candidate]) -> Vec<Option<String>> {
        let objection = |(file, treatment): (&Candidate, Treatment)| {
            if self.scope.gpus.is_empty() {
                return None;
            }
            mismatch_of(file).or_else(|| treatment.objection_of_view())
        };
        files.iter().zip(self.treat(files)).map(objection).collect()
    }
}

fn projects_with_gpu_builds(files: &[Candidate]) -> impl Iterator<Item = &ProjectName> {
    let is_listed = |file: &&Candidate| !matches!(file.presence, Presence::Unlisted(_));
    let builds = files
        .iter()
        .filter(is_listed)
        .filter(|file| is_gpu_build(file));
    builds.map(|file| &file.filename.project)
}

/// Leaves out each unread wheel of a build all of whose read wheels fail. Most of an upstream's wheels are never fetched.
fn leave_out_twins(files: &[Candidate], treatments: &mut [Treatment]) {
    let mut failures: HashMap<Build, Option<String>> = HashMap::new();
    for (file, treatment) in files
        .iter()
        .zip(&*treatments)
        .filter(|(file, _)| is_read(file))
    {
        let Some(build) = Build::of(file) else {
            continue;
        };
        if let Some(why) = failure(treatment) {
            failures.entry(build).or_insert(Some(why.to_owned()));
        } else if treatment.is_on_page() {
            failures.insert(build, None);
        }
    }
    for (file, treatment) in files.iter().zip(treatments) {
        if treatment.is_on_page()
            && !is_read(file)
            && let Some(Some(why)) = Build::of(file).and_then(|build| failures.get(&build))
        {
            *treatment = Treatment::LeftOut(Omission::LikeItsTwin(why.clone()));
        }
    }
}

/// What is known of one release's builds for GPUs.
#[derive(Default)]
struct Outlook<'a> {
    /// Why one of them fails.
    failure: Option<&'a str>,
    /// Whether one that fails was read, and does not fail by its label alone.
    was_read: bool,
    may_run: bool,
    /// Whether it has an unread wheel that may be a build for a GPU, and counts only until one has been read and fails.
    /// Such are an unlabelled one for Linux, as PyPI's builds for CUDA are, and a labelled one for another system.
    has_unread_wheel: bool,
}

/// The releases none of whose builds for GPUs runs, each with the reason of one.
fn failed_releases<'a>(
    files: &'a [Candidate],
    treatments: &[Treatment],
) -> HashMap<(&'a ProjectName, Version), String> {
    let mut releases: HashMap<_, Outlook> = HashMap::new();
    for (file, treatment) in files.iter().zip(treatments) {
        if matches!(file.presence, Presence::Unlisted(_)) {
            continue;
        }
        let outlook = releases
            .entry((&file.filename.project, file.release()))
            .or_default();
        if let Some(why) = failure(treatment).filter(|_| is_gpu_build(file)) {
            // What the binaries show says more than a label does.
            if !outlook.was_read {
                outlook.failure = Some(why);
                outlook.was_read = is_read(file);
            }
        } else if treatment.is_on_page() {
            let is_for_linux = linux_platform(&file.filename).is_some();
            if is_gpu_build(file) && (is_read(file) || is_for_linux) {
                outlook.may_run = true;
            } else if !is_read(file) && !is_for_no_gpu(file) {
                outlook.has_unread_wheel |= is_for_linux || is_gpu_build(file);
            }
        }
    }
    let failed = releases.into_iter().filter_map(|(release, outlook)| {
        let is_open = outlook.may_run || (outlook.has_unread_wheel && !outlook.was_read);
        Some((release, outlook.failure.filter(|_| !is_open)?.to_owned()))
    });
    failed.collect()
}
