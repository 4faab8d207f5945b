//! Libraries that the host's C library is too old for, or refuses.

use std::collections::HashSet;

use super::facts::Wheel;
use super::finding::{Direction, Finding, Kind, Level};
use super::host::Host;
use super::installed::{Installed, Part};
use crate::native::library::{Defect, Dotted};
use crate::native::mismatch::is_module;
use crate::native::table::TABLE;

const REFUSES_EXECUTABLE_STACK_FROM: [u32; 2] = [2, 41];

/// Why one library does not load.
struct Obstacle<'a> {
    part: Part<'a>,
    /// It does not depend on anything else that the host has.
    is_certain: bool,
    /// The words that follow the library's path.
    what: String,
    symptom: String,
    cure: String,
    direction: Direction,
}

pub(super) fn judge<'a>(
    wheel: &'a Wheel,
    installed: &Installed<'a>,
    host: &Host,
) -> Option<Finding> {
    let obstacles =
        installed.problems_in(wheel, |part| obstacle_of(part, host).into_iter().collect());
    if obstacles.is_empty() {
        return None;
    }
    let loaded = surely_loaded(wheel, installed);
    let level_of = |obstacle: &Obstacle| {
        if obstacle.is_certain && loaded.contains(obstacle.part.path()) {
            wheel.level_of_failing_library()
        } else {
            Level::Warning
        }
    };
    let worst = obstacles.iter().min_by_key(|obstacle| level_of(obstacle))?;
    let message = format!("{wheel} has {}, which {}.", worst.part.path(), worst.what);
    let fix = format!(
        "Use another version of {}, or {}.",
        wheel.project(),
        worst.cure
    );
    let finding = Finding::new(
        Kind::Glibc,
        level_of(worst),
        [wheel.project()],
        message,
        fix,
    );
    Some(
        finding
            .seen_as(format!("{}: {}", worst.part.exception(), worst.symptom))
            .with_lead(&wheel.filename.project, worst.direction),
    )
}

/// The paths of a wheel's libraries that are loaded when it is used: those that any extension module needs, and the one
/// for torch's CUDA. A wheel with a single library loads that.
fn surely_loaded<'a>(wheel: &'a Wheel, installed: &Installed<'a>) -> HashSet<&'a str> {
    let all = installed
        .wheels
        .iter()
        .flat_map(|wheel| installed.parts_of(wheel));
    let mut first: Vec<Part> = all
        .copied()
        .filter(|part| is_module(part.library))
        .collect();
    let own = installed.parts_of(wheel);
    first.extend(
        own.iter()
            .filter(|part| own.len() == 1 || installed.is_for_torchs_cuda(part)),
    );
    let loaded = installed.with_their_needs(first);
    loaded.iter().map(Part::path).collect()
}

fn obstacle_of<'a>(part: Part<'a>, host: &Host) -> Option<Obstacle<'a>> {
    let of_glibc = || {
        let glibc = host.glibc.as_ref()?;
        old_glibc(part, glibc)
            .or_else(|| executable_stack(part, glibc))
            .or_else(|| old_libstdcxx(part, glibc))
    };
    refused_everywhere(part).or_else(of_glibc)
}

fn refused_everywhere(part: Part<'_>) -> Option<Obstacle<'_>> {
    let symptom = part
        .library
        .defects
        .iter()
        .find_map(|defect| match defect {
            Defect::Misaligned => Some("ELF load command address/offset not page-aligned"),
            Defect::NotLoadable => Some("shared object cannot be dlopen()ed"),
            Defect::ExecutableStack | Defect::SmallPages => None,
        })?;
    Some(Obstacle {
        part,
        is_certain: true,
        what: "was linked so that no system loads it".to_owned(),
        symptom: format!("{}: {symptom}", part.path()),
        cure: "build it again".to_owned(),
        direction: Direction::Newer,
    })
}

fn old_glibc<'a>(part: Part<'a>, glibc: &Dotted) -> Option<Obstacle<'a>> {
    let needed = part
        .library
        .glibc
        .as_ref()
        .filter(|needed| *needed > glibc)?;
    Some(Obstacle {
        part,
        is_certain: true,
        what: format!("needs a newer Linux: glibc {needed}, where the machine has {glibc}"),
        symptom: format!(
            "libc.so.6: version `GLIBC_{needed}' not found (required by {})",
            part.path()
        ),
        cure: format!("an image with glibc {needed} or later"),
        direction: Direction::Either,
    })
}

fn executable_stack<'a>(part: Part<'a>, glibc: &Dotted) -> Option<Obstacle<'a>> {
    let is_refused = glibc.0[..] >= REFUSES_EXECUTABLE_STACK_FROM[..];
    if !is_refused || !part.library.defects.contains(&Defect::ExecutableStack) {
        return None;
    }
    Some(Obstacle {
        part,
        is_certain: true,
        what: format!("asks for an executable stack. The machine's glibc {glibc} refuses that"),
        symptom: format!(
            "{}: cannot enable executable stack as shared object requires: Invalid argument",
            part.library.file_name()
        ),
        cure: "set GLIBC_TUNABLES=glibc.rtld.execstack=2".to_owned(),
        direction: Direction::Newer,
    })
}

/// A host may have a newer libstdc++ than came with its glibc, so this is never certain.
fn old_libstdcxx<'a>(part: Part<'a>, glibc: &Dotted) -> Option<Obstacle<'a>> {
    let usual = &TABLE.libstdcxx_of(glibc)?.glibcxx;
    let needed = part
        .library
        .glibcxx
        .as_ref()
        .filter(|needed| *needed > usual)?;
    Some(Obstacle {
        part,
        is_certain: false,
        what: format!("needs a newer C++ library than systems with glibc {glibc} have as a rule"),
        symptom: format!(
            "libstdc++.so.6: version `GLIBCXX_{needed}' not found (required by {})",
            part.path()
        ),
        cure: format!("a libstdc++ that has GLIBCXX_{needed}"),
        direction: Direction::Older,
    })
}
