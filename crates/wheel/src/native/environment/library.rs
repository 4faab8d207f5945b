//! Libraries that a wheel needs and no wheel brings.

use std::collections::BTreeSet;

use super::facts::Wheel;
use super::finding::{Direction, Finding, Kind, Level, list};
use super::installed::{Installed, Part, family_of};
use crate::native::descriptions::TORCH;
use crate::native::linkage::is_of_torch;
use crate::native::runtime::{is_of_cuda, stem_and_major};

/// A library that is asked for in vain.
struct Missing<'a> {
    part: Part<'a>,
    name: &'a str,
    /// It is not linked, but named in the constants, and so may be loaded while a program runs.
    is_opened: bool,
}

impl Missing<'_> {
    fn symptom(&self) -> String {
        let start = if self.is_opened {
            "Could not load library"
        } else {
            &format!("{}:", self.part.exception())
        };
        format!(
            "{start} {}: cannot open shared object file: No such file or directory",
            self.name
        )
    }
}

pub(super) fn judge<'a>(wheel: &'a Wheel, installed: &Installed<'a>) -> Vec<Finding> {
    let mut missing = installed.problems_in(wheel, |part| {
        let names = part.needs().filter(|name| !installed.has(name));
        names
            .map(|name| Missing {
                part,
                name,
                is_opened: false,
            })
            .collect()
    });
    missing.extend(missing_parts_of_cudnn(wheel, installed));

    let mut of_other_major = Vec::new();
    let mut of_torch = Vec::new();
    let mut of_host = Vec::new();
    let torch = installed.wheel(TORCH).filter(|_| wheel.project() != TORCH);
    for one in missing {
        match installed.other_major(one.name, wheel) {
            Some(_) if has_fitting_sibling(wheel, one.name, installed) => {}
            Some(other) if must_come_from(&other, wheel) => of_other_major.push((one, other)),
            _ if torch.is_some() && is_torchs_own(one.name) => of_torch.push(one),
            _ => of_host.push(one),
        }
    }

    let mut findings = Vec::new();
    findings.extend(other_major(wheel, &of_other_major, installed));
    findings.extend(torch.and_then(|torch| other_torch(wheel, torch, &of_torch)));
    // What else is missing most often has the same cause.
    if findings.is_empty() {
        findings.extend(from_host(wheel, &of_host));
    }
    findings
}

/// Whether it is one of torch's libraries, and not an extension's with a name like theirs, such as `libtorchaudio.so`.
fn is_torchs_own(name: &str) -> bool {
    is_of_torch(name)
        && (name.starts_with("libc10") || name.starts_with("libtorch_") || name == "libtorch.so")
}

/// The parts of cuDNN that a wheel's own copy of its front library loads by name, where the environment has another
/// major. cuDNN ends the process if it does not find one.
fn missing_parts_of_cudnn<'a>(wheel: &'a Wheel, installed: &Installed<'a>) -> Vec<Missing<'a>> {
    let mut missing = Vec::new();
    for part in installed.parts_of(wheel).iter().copied() {
        if family_of(part.name()) != "cudnn" || wheel.is_nvidia_runtime() {
            continue;
        }
        for name in &part.links.opens {
            if name.starts_with("libcudnn_") && !installed.has(name) {
                missing.push(Missing {
                    part,
                    name,
                    is_opened: true,
                });
            }
        }
    }
    missing
}

/// Whether `wheel` expects a wheel to bring the family of `library`, and not the host.
fn must_come_from(library: &Part, wheel: &Wheel) -> bool {
    library.wheel.is_nvidia_runtime()
        || is_of_cuda(&family_of(library.name()))
        || wheel.depends_on(library.wheel)
}

/// Whether some library of a wheel needs the family of `name` in a major that is there.
fn needs_present_major(wheel: &Wheel, name: &str, installed: &Installed) -> bool {
    let family = family_of(name);
    let mut needs = installed.parts_of(wheel).iter().flat_map(Part::needs);
    needs.any(|need| {
        installed.has(need) && family_of(need) == family && stem_and_major(need).1.is_some()
    })
}

/// Whether the same package is also installed in a build for the major that is there.
fn has_fitting_sibling(wheel: &Wheel, name: &str, installed: &Installed) -> bool {
    let mut siblings = installed
        .wheels
        .iter()
        .filter(|other| other.is_sibling_of(wheel));
    siblings.any(|sibling| needs_present_major(sibling, name, installed))
}

fn names_of<'a>(missing: impl Iterator<Item = &'a Missing<'a>>) -> String {
    list(missing.map(|one| one.name).collect::<BTreeSet<_>>())
}

fn other_major(
    wheel: &Wheel,
    missing: &[(Missing, Part)],
    installed: &Installed,
) -> Option<Finding> {
    let is_certain = |(one, _): &&(Missing, Part)| {
        one.is_opened || !needs_present_major(wheel, one.name, installed)
    };
    let certain = missing.iter().find(is_certain);
    let (first, other) = certain.or(missing.first())?;
    let level = match certain {
        Some(_) => wheel.level_of_failing_library(),
        None => Level::Warning,
    };
    let message = format!(
        "{wheel} needs {}, which no wheel here brings. It was built for another version than that of {}, which has {}.",
        names_of(missing.iter().map(|(one, _)| one)),
        other.wheel,
        other.name(),
    );
    let fix = format!(
        "Use a build of {} for {}, or add the package that brings {}.",
        wheel.project(),
        other.name(),
        first.name
    );
    let direction = if stem_and_major(first.name).1 > stem_and_major(other.name()).1 {
        Direction::Older
    } else {
        Direction::Newer
    };
    let packages = [wheel.project(), other.wheel.project()];
    let finding = Finding::new(Kind::Library, level, packages, message, fix);
    Some(
        finding
            .seen_as(first.symptom())
            .with_lead(&wheel.filename.project, direction),
    )
}

fn other_torch(wheel: &Wheel, torch: &Wheel, missing: &[Missing]) -> Option<Finding> {
    let first = missing.first()?;
    let message = format!(
        "{wheel} was built for another kind of torch than {torch}, which lacks {}.",
        names_of(missing.iter())
    );
    let fix = format!(
        "Take {} and torch from the same index, so that both are for CUDA, for ROCm or for the CPU.",
        wheel.project()
    );
    let level = wheel.level_of_failing_library();
    let finding = Finding::new(Kind::Library, level, [wheel.project(), TORCH], message, fix);
    Some(finding.seen_as(first.symptom()))
}

/// NVIDIA's wheels have plug-ins for every kind of network and cluster, which nobody has all of, so they get no remark.
fn from_host(wheel: &Wheel, missing: &[Missing]) -> Option<Finding> {
    let first = missing.first().filter(|_| !wheel.is_nvidia_runtime())?;
    let message = format!(
        "Parts of {wheel} need {}, which no wheel here brings.",
        names_of(missing.iter())
    );
    let fix = format!(
        "If you use {}, install what it needs on the machine.",
        first.part.path()
    );
    let finding = Finding::new(
        Kind::Library,
        Level::Warning,
        [wheel.project()],
        message,
        fix,
    );
    Some(finding.seen_as(first.symptom()))
}
