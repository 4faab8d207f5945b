//! Functions that a library needs, and that the wheel which brings their library lacks.

use std::collections::{BTreeMap, BTreeSet};

use super::facts::Wheel;
use super::finding::{Direction, Finding, Kind, Level};
use super::installed::{Installed, Part, family_of};
use crate::native::descriptions::TORCH;
use crate::native::linkage::is_of_torch;
use crate::native::symbols::{Demangler, namespace_of};
use crate::native::torch::is_torch_symbol;
use crate::packaging::text::{ascii_line, count, quote};

/// A shorter name, as that of `libm`, begins too many other libraries' functions.
const SHORTEST_PREFIX: usize = 3;
/// How some of the C library's functions begin. torch has a `libshm.so`, which has no `shm_open`.
const SYSTEM_PREFIXES: [&str; 6] = ["aio", "clock", "log", "sem", "shm", "timer"];

struct Undefined<'a> {
    part: Part<'a>,
    symbol: &'a str,
    /// The library that should have it.
    owner: Part<'a>,
    /// Another wheel's library at the same path, which has it.
    rival: Option<Part<'a>>,
}

pub(super) fn judge<'a>(wheel: &'a Wheel, installed: &Installed<'a>) -> Vec<Finding> {
    let mut by_owner: BTreeMap<&str, Vec<Undefined>> = BTreeMap::new();
    for undefined in installed.problems_in(wheel, |part| undefined_in(part, installed)) {
        let owner = undefined.owner.wheel.project();
        by_owner.entry(owner).or_default().push(undefined);
    }
    by_owner
        .values()
        .map(|all| finding_of(wheel, all, installed))
        .collect()
}

fn defines(part: &Part, name: impl AsRef<[u8]>) -> bool {
    let exports = part.links.exports.as_ref();
    exports.is_some_and(|exports| exports.has(name))
}

/// Whether a symbol without a version is surely meant to come from this library. Libraries use the system's symbols
/// without saying so, and only the name tells those apart.
fn is_in_namespace_of(symbol: &str, library: &Part, family: &str) -> bool {
    match namespace_of(symbol.as_bytes()) {
        Some(namespace) => {
            let is_compilers = namespace.windows(2).any(|pair| pair == b"__");
            !is_compilers && defines(library, namespace)
        }
        None if is_torch_symbol(symbol.as_bytes()) => family == "torch_cpu",
        None => {
            let start = symbol.trim_start_matches('_').get(..family.len());
            family.len() >= SHORTEST_PREFIX
                && !SYSTEM_PREFIXES.contains(&family)
                && start.is_some_and(|start| start.eq_ignore_ascii_case(family))
        }
    }
}

/// torch's libraries, for an extension that uses their symbols and counts on them being loaded without naming them.
fn unnamed_torch<'a>(part: &Part<'a>, installed: &Installed<'a>) -> Vec<Part<'a>> {
    let mut unversioned = part.links.imports.get("").into_iter().flatten();
    let uses_torch = unversioned.any(|symbol| is_torch_symbol(symbol.as_bytes()));
    let torch = installed
        .wheel(TORCH)
        .filter(|_| uses_torch && !part.needs().any(is_of_torch));
    let parts = torch
        .into_iter()
        .flat_map(|torch| installed.parts_of(torch));
    parts
        .copied()
        .filter(|library| is_of_torch(library.name()))
        .collect()
}

fn undefined_in<'a>(part: Part<'a>, installed: &Installed<'a>) -> Vec<Undefined<'a>> {
    if part.links.imports.is_empty() {
        return Vec::new();
    }
    let mut loaded =
        installed.with_their_needs([vec![part], unnamed_torch(&part, installed)].concat());
    // A library that is missing may have any symbol, and has its own finding.
    let lacks_library = part.needs().any(|name| !installed.has(name));
    loaded.retain(|other| !other.is_in(part.wheel));
    let has_unknown_exports = loaded
        .iter()
        .any(|other| other.links.exports.is_none() && !other.library.is_vendored());
    loaded.retain(|other| other.links.exports.is_some());
    let families: Vec<String> = loaded.iter().map(|other| family_of(other.name())).collect();

    let mut undefined = Vec::new();
    for (provider, symbols) in &part.links.imports {
        if provider.is_empty() && (lacks_library || has_unknown_exports) {
            continue;
        }
        for symbol in symbols {
            let is_owner = |(library, family): &(&Part, &String)| match provider.as_str() {
                "" => is_in_namespace_of(symbol, library, family),
                name => library.name() == name,
            };
            let mut owners = loaded.iter().zip(&families).filter(is_owner);
            let lacking =
                owners.find(|(owner, _)| is_undefined_with(owner, symbol, &loaded, installed));
            if let Some((owner, _)) = lacking {
                undefined.push(Undefined {
                    part,
                    symbol,
                    owner: *owner,
                    rival: loaded.iter().copied().find(|other| defines(other, symbol)),
                });
            }
        }
    }
    undefined
}

/// Whether nothing defines a symbol if `owner` is the file at its path. Its wheel may load its other libraries for all
/// to use, so those count too.
fn is_undefined_with(owner: &Part, symbol: &str, loaded: &[Part], installed: &Installed) -> bool {
    let others = loaded.iter().filter(|other| other.path() != owner.path());
    let mut searched = others.chain(installed.parts_of(owner.wheel));
    !searched.any(|library| defines(library, symbol))
}

/// One finding for all that a wheel misses in one other wheel. `all` is not empty.
fn finding_of(wheel: &Wheel, all: &[Undefined], installed: &Installed) -> Finding {
    let first = &all[0];
    let owner = first.owner.wheel;
    let symbols: BTreeSet<&str> = all.iter().map(|one| one.symbol).collect();
    let example = quote(&Demangler::default().sorted(&[first.symbol])[0]);
    let lacking = match symbols.len() {
        1 => format!("the function {example}"),
        more => format!("{}, such as {example}", count(more, "function")),
    };
    let symptom = format!(
        "{}: {}: undefined symbol: {}",
        first.part.exception(),
        first.part.path(),
        ascii_line(first.symbol)
    );
    // A wheel with builds for several versions picks one itself, and may do without if it has none for this one.
    let sets = installed.alternatives_in(wheel);
    let is_only_build = |one: &Undefined| {
        sets.iter()
            .any(|set| matches!(set[..], [only] if only.path() == one.part.path()))
    };
    let level = if all.iter().any(is_only_build) {
        wheel.level_of_failing_library()
    } else {
        Level::Warning
    };
    let packages = [wheel.project(), owner.project()];

    if let Some(rival) = first.rival {
        let message = format!(
            "{wheel} does not load if {owner} is installed after {}. Both write {}, and the former lacks {lacking}.",
            rival.wheel,
            rival.path()
        );
        let fix = format!("Remove {}.", owner.project());
        return Finding::new(Kind::Symbol, level, packages, message, fix).seen_as(symptom);
    }
    let message = format!(
        "{wheel} was built against another version of {} than {}, which lacks {lacking}.",
        owner.project(),
        owner.filename.version
    );
    // NVIDIA only adds functions within a major, so its library is too old.
    if owner.is_nvidia_runtime() {
        let fix = format!("Use a newer {}.", owner.project());
        return Finding::new(Kind::Symbol, level, packages, message, fix)
            .seen_as(symptom)
            .with_lead(&owner.filename.project, Direction::Newer);
    }
    let fix = format!(
        "Use a version of {} that was built against {owner}.",
        wheel.project()
    );
    Finding::new(Kind::Symbol, level, packages, message, fix)
        .seen_as(symptom)
        .with_lead(&wheel.filename.project, Direction::Either)
}
