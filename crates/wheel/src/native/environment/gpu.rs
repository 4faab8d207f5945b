//! Wheels that have no code for a host's GPU.

use super::facts::Wheel;
use super::finding::{Direction, Finding, Kind, Level, list};
use super::host::Host;
use super::installed::Installed;
use crate::native::descriptions::TORCH;
use crate::native::gpu::{Gpu, Processor, Vendor};
use crate::native::verdict::Verdict;

/// The libraries of NVIDIA's that every training run calls. Others, such as cuSPARSELt, are loaded everywhere and called
/// only on the GPUs that they are for.
const ALWAYS_CALLED: [&str; 3] = ["nvidia-cublas", "nvidia-cudnn", "nvidia-nccl"];

pub(super) fn judge(wheels: &[&Wheel], installed: &Installed, host: &Host) -> Vec<Finding> {
    let is_called = |wheel: &&Wheel| {
        !wheel.is_nvidia_runtime()
            || ALWAYS_CALLED
                .iter()
                .any(|name| wheel.project().starts_with(name))
    };
    // The wheels that people have chosen come before those that came with them.
    let mut called: Vec<&Wheel> = wheels.iter().copied().filter(is_called).collect();
    called.sort_by_key(|wheel| (wheel.project() != TORCH, wheel.is_nvidia_runtime()));

    let mut findings = Vec::new();
    for gpu in host.gpus.iter().copied() {
        let with_verdict = |verdict| {
            let matching = called
                .iter()
                .filter(|wheel| wheel.summary.verdict(gpu) == verdict);
            matching.copied().collect::<Vec<_>>()
        };
        let mut needed = with_verdict(Verdict::No);
        let optional: Vec<&Wheel> = needed
            .extract_if(.., |wheel| is_for_newer_gpus(wheel, gpu, installed))
            .collect();
        findings.extend(without_code(&needed, gpu, Level::Error));
        findings.extend(without_code(&optional, gpu, Level::Warning));
        for wheel in with_verdict(Verdict::Partly) {
            if !wheel.is_nvidia_runtime() {
                findings.push(partly(wheel, gpu));
            }
        }
    }
    if !host.gpus.is_empty() {
        findings.extend(torch_for_cpu(wheels));
    }
    findings
}

/// Whether a wheel came as another's dependency, and is only for newer GPUs. sglang installs such wheels everywhere, and
/// runs on an A100 without them.
fn is_for_newer_gpus(wheel: &Wheel, gpu: Gpu, installed: &Installed) -> bool {
    let is_foundation = wheel.project() == TORCH || wheel.is_nvidia_runtime();
    let is_dependency = installed.wheels.iter().any(|other| other.depends_on(wheel));
    !is_foundation && is_dependency && direction_for(wheel, gpu) == Direction::Older
}

fn symptom_on(gpu: Gpu) -> &'static str {
    match gpu.vendor() {
        Vendor::Nvidia => "CUDA error: no kernel image is available for execution on the device",
        Vendor::Amd => "HIP error: invalid device function",
    }
}

/// One finding for all the wheels that do not run on a GPU.
fn without_code(wheels: &[&Wheel], gpu: Gpu, level: Level) -> Option<Finding> {
    let (first, others) = wheels.split_first()?;
    let mut message = format!(
        "{first} does not run on the {}: {}.",
        gpu.in_full(),
        first.summary.judge(gpu).reason
    );
    if !others.is_empty() {
        message.push_str(&format!(" The same goes for {}.", list(others)));
    }
    let fix = format!(
        "Use a build of {} that has code for {}.",
        first.project(),
        gpu.processor
    );
    let packages = wheels.iter().map(|wheel| wheel.project());
    let finding = Finding::new(Kind::Gpu, level, packages, message, fix);
    if !first.summary.has_kernels_of(gpu.vendor()) && first.summary.has_kernels() {
        return Some(finding.seen_as("No GPU is found, and programs run on the CPU or stop"));
    }
    let finding = finding.seen_as(symptom_on(gpu));
    Some(finding.with_lead(&first.filename.project, direction_for(first, gpu)))
}

/// Later releases add new GPUs, and drop old ones.
fn direction_for(wheel: &Wheel, gpu: Gpu) -> Direction {
    let Processor::Sm(device) = gpu.processor else {
        return Direction::Newer;
    };
    let weighing = wheel.summary.weigh(gpu);
    let mut targets = weighing
        .main_groups()
        .flat_map(|group| group.kernels.capabilities());
    if targets.any(|target| target < device) {
        Direction::Newer
    } else {
        Direction::Older
    }
}

fn partly(wheel: &Wheel, gpu: Gpu) -> Finding {
    let message = format!(
        "Parts of {wheel} do not run on the {}: {}.",
        gpu.in_full(),
        wheel.summary.judge(gpu).reason
    );
    let fix = format!(
        "If you use those parts, take a build that has code for {}.",
        gpu.processor
    );
    Finding::new(Kind::Gpu, Level::Warning, [wheel.project()], message, fix)
        .seen_as(symptom_on(gpu))
}

fn torch_for_cpu(wheels: &[&Wheel]) -> Option<Finding> {
    let torch = wheels.iter().find(|wheel| wheel.project() == TORCH)?;
    if !torch.summary.has_libraries || !torch.summary.runtimes.describe().is_empty() {
        return None;
    }
    let message = format!("{torch} is a build for the CPU, and leaves this machine's GPUs unused.");
    let fix = "Take torch from an index for CUDA or ROCm.".to_owned();
    let finding = Finding::new(Kind::Gpu, Level::Warning, [TORCH], message, fix);
    Some(finding.seen_as("AssertionError: Torch not compiled with CUDA enabled"))
}
