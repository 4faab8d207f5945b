//! Comparing a wheel's binaries with its filename. A mismatch makes it fail as labelled, and all else is a note.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::library::{Dotted, Format, Library};
use super::table::TABLE;
use super::wheel::Contents;
use crate::packaging::filename::Filename;
use crate::packaging::tags::Tags;

/// A glibc that any tag may need: every system that is still in use has it, and torch's wheels long needed it under an older tag.
const HARMLESS_GLIBC: [u32; 2] = [2, 17];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schema(as = MismatchKind)]
pub enum Kind {
    Accelerator,
    Machine,
    Python,
    Glibc,
    Cxx11abi,
    Torch,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Mismatch {
    pub kind: Kind,
    /// What is wrong, and its cure.
    pub message: String,
}

#[derive(Default)]
pub(super) struct Comparison {
    pub mismatches: Vec<Mismatch>,
    pub notes: Vec<String>,
}

pub(super) fn compare(contents: &Contents, filename: &Filename) -> Comparison {
    let mut found = Comparison::default();
    if let Some(tags) = filename.tags() {
        if !contents.is_incomplete {
            found.machine(&contents.libraries, tags);
        }
        found.python(&contents.libraries, tags);
        found.glibc(&contents.libraries, tags);
        found.cxx11_abi(contents, filename);
    }
    found
}

/// The processor that a platform tag names. None for `any`, and for one that no library is recognised for.
fn processor_of(platform: &str) -> Option<&'static [&'static str]> {
    const ENDINGS: [(&[&str], &[&str]); 10] = [
        (&["x86_64", "amd64"], &["x86_64"]),
        (&["aarch64", "arm64"], &["aarch64"]),
        (&["universal2"], &["x86_64", "aarch64"]),
        (&["i686", "win32"], &["i686"]),
        (&["armv6l", "armv7l"], &["armv7l"]),
        (&["ppc64le"], &["ppc64le"]),
        (&["ppc64"], &["ppc64"]),
        (&["s390x"], &["s390x"]),
        (&["riscv64"], &["riscv64"]),
        (&["loongarch64"], &["loongarch64"]),
    ];
    let is_named = |endings: &[&str]| endings.iter().any(|ending| platform.ends_with(ending));
    ENDINGS
        .iter()
        .find(|(endings, _)| is_named(endings))
        .map(|(_, machines)| *machines)
}

/// The processors that a wheel is tagged for.
fn processors_of(tags: &Tags) -> Vec<&'static str> {
    tags.platform
        .split('.')
        .filter_map(processor_of)
        .flatten()
        .copied()
        .collect()
}

/// An extension module's path without its suffix, and the ABI that the suffix names: `cp311`, `cp313t`, `pp310`, `abi3`.
fn module_name(library: &Library) -> Option<(&str, Option<String>)> {
    let name = library
        .path
        .strip_suffix(".so")
        .or(library.path.strip_suffix(".pyd"))?;
    let Some((stem, suffix)) = name
        .rsplit_once('.')
        .filter(|(_, suffix)| !suffix.contains('/'))
    else {
        return Some((name, None));
    };
    let spellings = [
        ("cpython-", "cp"),
        ("cp", "cp"),
        ("pypy", "pp"),
        ("abi", "abi"),
    ];
    let (short, rest) = spellings
        .iter()
        .find_map(|(long, short)| Some((short, suffix.strip_prefix(long)?)))?;
    let version = rest
        .split('-')
        .next()
        .filter(|version| version.starts_with(|c: char| c.is_ascii_digit()))?;
    // Of the flags, only the one for free threading still sets ABIs apart.
    let abi = format!("{short}{}", version.replace(['m', 'u', 'd'], ""));
    Some((stem, Some(abi)))
}

impl Comparison {
    fn add(&mut self, kind: Kind, message: String) {
        self.mismatches.push(Mismatch { kind, message });
    }

    fn machine(&mut self, libraries: &[Library], tags: &Tags) {
        let native = match &tags.platform {
            platform if platform.starts_with("win") => Format::Pe,
            platform if platform.starts_with("macosx") => Format::MachO,
            _ => Format::Elf,
        };
        // Pure packages carry launchers for Windows, whatever their platform.
        let counted = libraries.iter().filter(|library| {
            !library.is_program || (library.format == native && native != Format::Pe)
        });
        let built_for: BTreeSet<&str> = counted
            .flat_map(|library| &library.machines)
            .map(String::as_str)
            .collect();
        let list = built_for.iter().copied().collect::<Vec<_>>().join(" and ");
        if built_for.is_empty() {
            return;
        }
        if tags.is_pure() {
            self.notes.push(format!(
                "It is tagged for any platform, but has libraries for {list}."
            ));
            return;
        }
        if libraries.iter().all(|library| library.format != native) {
            self.notes.push(format!(
                "It is tagged {}, but all its libraries are for another system.",
                tags.platform
            ));
        }
        let wanted = processors_of(tags);
        let lacking: Vec<&str> = wanted
            .iter()
            .copied()
            .filter(|machine| !built_for.contains(machine))
            .collect();
        match lacking.first() {
            Some(machine) if lacking.len() == wanted.len() => {
                let message = format!(
                    "Its binaries are for {list}, but it is tagged {}. Build it for {machine}, or correct the tag.",
                    tags.platform
                );
                self.add(Kind::Machine, message);
            }
            Some(machine) => self.notes.push(format!(
                "It is tagged for {machine} too, but has no library for that."
            )),
            None => {}
        }
    }

    fn python(&mut self, libraries: &[Library], tags: &Tags) {
        let mut modules: BTreeMap<&str, Vec<(&Library, Option<String>)>> = BTreeMap::new();
        for library in libraries.iter().filter(|library| !library.is_vendored()) {
            if let Some((stem, abi)) = module_name(library) {
                modules.entry(stem).or_default().push((library, abi));
            }
        }
        let is_stable = tags.abi.starts_with("abi3");
        let threading = if tags.abi.starts_with("cp") && tags.abi.contains('t') {
            "t"
        } else {
            ""
        };
        let is_for_one_python = !is_stable
            && tags
                .python
                .split('.')
                .all(|python| python.starts_with(['c', 'p']) && !python.starts_with("py"));
        let fits = |abi: &str| {
            let is_tagged = |python: &str| abi.strip_prefix(python) == Some(threading);
            abi.starts_with("abi3") || (is_for_one_python && tags.python.split('.').any(is_tagged))
        };
        let mut misfits = modules
            .values()
            .filter(|twins| !twins.iter().any(|(_, abi)| abi.as_deref().is_none_or(fits)));
        let tag = format!("{}-{}", tags.python, tags.abi);
        let has_stable_module = modules
            .values()
            .flatten()
            .any(|(_, abi)| abi.as_deref() == Some("abi3"));
        // Under a tag for many Pythons, twins for several are meant, and so may a single one under `py3-none` be. Beside
        // stable modules, one for the Python that built them is often a stray that nothing imports.
        let must_fail = |twins: &&Vec<(&Library, Option<String>)>| match &twins[..] {
            [(_, Some(abi))] if is_stable => !(has_stable_module && *abi == tags.python),
            _ => is_for_one_python,
        };
        if let Some(twins) = misfits.clone().find(must_fail) {
            let (library, abi) = &twins[0];
            let path = &library.path;
            let abi = abi.as_deref().unwrap_or_default();
            let message = format!(
                "Only {abi} imports {path}, but the wheel is tagged {tag}. Build it in a clean tree, or correct the tag."
            );
            self.add(Kind::Python, message);
        } else if let Some(twins) = misfits.next() {
            let path = &twins[0].0.path;
            self.notes.push(format!(
                "It is tagged {tag}, but {path} is named for one version of Python."
            ));
        }
    }

    fn glibc<'a>(&mut self, libraries: &'a [Library], tags: &Tags) {
        let Some((major, minor)) = tags.oldest_manylinux() else {
            return;
        };
        let allowed = Dotted(vec![major, minor].max(HARMLESS_GLIBC.into()));
        let excess = |library: &Library| excess_of(library, &allowed, &tags.platform);
        let machines = processors_of(tags);
        let is_for_here = |library: &&Library| {
            library.format == Format::Elf && machines.contains(&&*library.machines[0])
        };
        let here: Vec<&Library> = libraries.iter().filter(is_for_here).collect();
        let worst_of = |libraries: Vec<&'a Library>| {
            libraries
                .into_iter()
                .filter(|library| excess(library).is_some())
                .max_by_key(|library| &library.glibc)
        };
        let mut worst = worst_of(modules_and_their_needs(&here));
        if worst.is_none() && here.iter().all(|library| excess(library).is_some()) {
            worst = worst_of(here.clone());
        }
        if let Some(excess) = worst.and_then(excess) {
            let message =
                format!("{excess}. Build it in that manylinux image, or run 'auditwheel repair'.");
            self.add(Kind::Glibc, message);
        } else if let Some(excess) = here.into_iter().find_map(excess) {
            self.notes
                .push(format!("{excess}. No extension module needs it."));
        }
    }

    fn cxx11_abi(&mut self, contents: &Contents, filename: &Filename) {
        let Some(claimed) = filename.cxx11_abi() else {
            return;
        };
        if contents.cxx11_abi() == Some(!claimed) {
            let [says, uses] = if claimed {
                ["C++11", "old"]
            } else {
                ["old", "C++11"]
            };
            let message = format!(
                "Its label names the {says} C++ ABI, but its torch symbols use the {uses} one. Build it against a torch \
                 with the {says} ABI, or correct the label with 'wheelyard relabel'."
            );
            self.add(Kind::Cxx11abi, message);
        }
    }
}

/// Says what a library needs beyond the glibc that `platform` allows, or beyond the libstdc++ that comes with it.
fn excess_of(library: &Library, allowed: &Dotted, platform: &str) -> Option<String> {
    let libstdcxx = TABLE.libstdcxx_of(allowed);
    let needs = [
        ("glibc ", &library.glibc, Some(allowed)),
        (
            "libstdc++ with GLIBCXX_",
            &library.glibcxx,
            libstdcxx.map(|most| &most.glibcxx),
        ),
        (
            "libstdc++ with CXXABI_",
            &library.cxxabi,
            libstdcxx.map(|most| &most.cxxabi),
        ),
    ];
    for (what, needed, most) in needs {
        if let Some(needed) = needed
            && let Some(most) = most
            && needed > most
        {
            let path = &library.path;
            return Some(format!(
                "{path} needs {what}{needed}, but {platform} allows {most}"
            ));
        }
    }
    None
}

/// The libraries that an import loads: the extension modules, and what they need in turn.
fn modules_and_their_needs<'a>(libraries: &[&'a Library]) -> Vec<&'a Library> {
    let is_module = |library: &Library| {
        library.is_module || module_name(library).is_some_and(|(_, abi)| abi.is_some())
    };
    let (mut loaded, others): (Vec<&Library>, Vec<&Library>) =
        libraries.iter().partition(|library| is_module(library));
    let mut others: HashMap<&str, &Library> = others
        .into_iter()
        .map(|library| (library.file_name(), library))
        .collect();
    let mut at = 0;
    while let Some(library) = loaded.get(at).copied() {
        loaded.extend(
            library
                .needs
                .iter()
                .filter_map(|name| others.remove(name.as_str())),
        );
        at += 1;
    }
    loaded
}
