//! Wheels that need a newer NVIDIA driver than a host has.

use super::facts::Wheel;
use super::finding::{Direction, Finding, Kind, Level, list};
use super::host::Host;
use super::installed::Installed;
use crate::native::descriptions::TORCH;
use crate::native::gpu::Vendor;
use crate::native::library::Dotted;
use crate::native::table::TABLE;
use crate::native::verdict::Verdict;

/// The first CUDA whose driver unpacks kernels that are compressed with zstd.
const UNPACKS_ZSTD_FROM: [u32; 2] = [12, 4];

/// Why a wheel needs a driver that knows some CUDA.
struct Demand<'a> {
    wheel: &'a Wheel,
    cuda: Dotted,
    level: Level,
    /// The words that follow the wheel's name.
    why: String,
    symptom: &'static str,
}

/// One finding for all the wheels that the driver is too old for.
pub(super) fn judge(wheels: &[&Wheel], installed: &Installed, host: &Host) -> Option<Finding> {
    let known = host.driver_cuda.as_ref()?;
    let unmet = |wheel| {
        let demands = demands_of(wheel, installed, host);
        let unmet = demands
            .into_iter()
            .filter(|demand| !knows(known, &demand.cuda));
        unmet.min_by_key(|demand| demand.level)
    };
    let mut all = Vec::new();
    // NVIDIA's libraries fail only when they are called, and the wheels that call them show the same CUDA.
    for wheel in wheels.iter().filter(|wheel| !wheel.is_nvidia_runtime()) {
        let mut siblings = installed
            .wheels
            .iter()
            .filter(|other| other.is_sibling_of(wheel));
        if !siblings.any(|sibling| unmet(sibling).is_none()) {
            all.extend(unmet(wheel));
        }
    }
    all.sort_by_key(|demand| (demand.level, demand.wheel.project() != TORCH));

    let (first, others) = all.split_first()?;
    let needed = all.iter().map(|demand| &demand.cuda).max()?;
    let driver = match TABLE.driver_for(needed) {
        Some(branch) => format!("NVIDIA's driver {branch} or later"),
        None => format!("a driver that knows CUDA {needed}"),
    };
    let mut message = format!(
        "{} {}, and this machine's driver knows only CUDA {known}.",
        first.wheel, first.why
    );
    if !others.is_empty() {
        let others = list(others.iter().map(|demand| demand.wheel));
        message.push_str(&format!(" It is too old for {others} too."));
    }
    let fix = format!("Install {driver}, or use builds for an older CUDA.");
    let packages = all.iter().map(|demand| demand.wheel.project());
    let finding = Finding::new(Kind::Driver, first.level, packages, message, fix);
    Some(
        finding
            .seen_as(first.symptom)
            .with_lead(&first.wheel.filename.project, Direction::Older),
    )
}

/// Whether a driver knows a CUDA. Where either has only a major, only the majors are compared.
fn knows(driver_cuda: &Dotted, needed: &Dotted) -> bool {
    let length = driver_cuda.0.len().min(needed.0.len());
    driver_cuda.0[..length] >= needed.0[..length]
}

fn demands_of<'a>(wheel: &'a Wheel, installed: &Installed, host: &Host) -> Vec<Demand<'a>> {
    let mut demands = Vec::new();
    let of_toolkit = wheel
        .toolkit()
        .and_then(|toolkit| toolkit.0.first().copied());
    if let Some(major) = of_toolkit.or(wheel.summary.runtimes.least_cuda()) {
        demands.push(Demand {
            wheel,
            cuda: Dotted(vec![major]),
            level: Level::Error,
            why: format!("is built for CUDA {major}"),
            symptom: "CUDA driver version is insufficient for CUDA runtime version",
        });
    }
    for gpu in host
        .gpus
        .iter()
        .filter(|gpu| gpu.vendor() == Vendor::Nvidia)
    {
        let judgement = wheel.summary.judge(*gpu);
        if judgement.verdict == Verdict::Jit
            && let Some(cuda) = judgement.driver_cuda
        {
            // A wheel whose other libraries have machine code may never call the one that lacks it.
            let weighing = wheel.summary.weigh(*gpu);
            let mut verdicts = weighing
                .main_groups()
                .map(|group| group.kernels.verdict(*gpu, wheel.toolkit()));
            let has_machine_code = verdicts.any(|verdict| verdict == Verdict::Yes);
            demands.push(Demand {
                wheel,
                level: if has_machine_code {
                    Level::Warning
                } else {
                    Level::Error
                },
                why: format!("leaves code for the {gpu} to a driver for CUDA {cuda} to compile"),
                cuda,
                symptom: "CUDA error: the provided PTX was compiled with an unsupported toolchain",
            });
        }
    }
    let with_zstd = installed.problems_in(wheel, |part| {
        let is_compressed = part.links.has_zstd_kernels && !part.library.is_vendored();
        if is_compressed {
            vec![part]
        } else {
            Vec::new()
        }
    });
    if !with_zstd.is_empty() {
        demands.push(Demand {
            wheel,
            cuda: Dotted(UNPACKS_ZSTD_FROM.into()),
            level: Level::Error,
            why: "has kernels that are compressed for CUDA 12.4 and later".to_owned(),
            symptom: "CUDA error: device kernel image is invalid",
        });
    }
    demands
}
