//! Comparing a wheel's binaries with its filename. A mismatch makes it fail as labelled, and all else is a note.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::library::{Defect, Dotted, Format, Kernels, Library};
use super::table::{Libstdcxx, TABLE};
use super::wheel::Contents;
use crate::packaging::filename::Filename;
use crate::packaging::tags::Tags;

/// A glibc that any tag may need: every system that is still in use has it, and torch's wheels long needed it under an older tag.
const HARMLESS_GLIBC: [u32; 2] = [2, 17];
/// The same on aarch64, whose glibc 2.17 has some symbols under this later version.
const HARMLESS_GLIBC_ON_ARM: [u32; 2] = [2, 18];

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
    /// It runs on only some of the machines that its platform tag promises.
    Platform,
    /// Its binaries contradict its `variant.json`.
    Variant,
}

impl Kind {
    /// Whether it makes a wheel fail as labelled on every machine. The others fail only on some.
    pub fn is_fatal(self) -> bool {
        !matches!(self, Self::Glibc | Self::Platform)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Mismatch {
    pub kind: Kind,
    /// What is wrong, and its cure.
    pub message: String,
}

/// Each defect with its kind of mismatch, and the words that follow the library's path.
const DEFECTS: [(Defect, Kind, &str); 4] = [
    (
        Defect::ExecutableStack,
        Kind::Glibc,
        "asks for an executable stack, which glibc 2.41 and later refuse. Link it with -z noexecstack.",
    ),
    (
        Defect::SmallPages,
        Kind::Platform,
        "is aligned for small pages, and does not load where they have 64 KiB. Link it with -z max-page-size=65536.",
    ),
    (
        Defect::Misaligned,
        Kind::Machine,
        "has segments that are not aligned, so no system loads it. Run strip before patchelf, and not after it.",
    ),
    (
        Defect::NotLoadable,
        Kind::Machine,
        "is marked as not to be loaded. Link it without -z nodlopen.",
    ),
];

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
        let here = for_its_platform(&contents.libraries, tags);
        found.c_library(&here, tags);
        found.defects(&here);
        found.glibc(&here, tags);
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

/// The libraries for Linux that are for a processor which the wheel is tagged for.
pub(super) fn for_its_platform<'a>(libraries: &'a [Library], tags: &Tags) -> Vec<&'a Library> {
    let machines = processors_of(tags);
    let is_for_here = |library: &&Library| {
        library.format == Format::Elf && machines.contains(&&*library.machines[0])
    };
    if tags.platform.contains("linux") {
        libraries.iter().filter(is_for_here).collect()
    } else {
        Vec::new()
    }
}

pub(super) fn is_module(library: &Library) -> bool {
    library.is_module || module_name(library).is_some_and(|(_, abi)| abi.is_some())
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
            self.any_platform(libraries, built_for.len(), &list);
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
            Some(machine) => {
                let message = format!(
                    "It is tagged {}, but has no library for {machine}. Build it for that too, or tag it for {list} alone.",
                    tags.platform
                );
                self.add(Kind::Platform, message);
            }
            None => {}
        }
    }

    /// For a wheel that is tagged `any`, and has libraries for so many `processors`.
    /// Many carry helpers that they can do without. One that has a module or kernels for one processor alone needs them.
    fn any_platform(&mut self, libraries: &[Library], processors: usize, list: &str) {
        let is_needed = |library: &Library| {
            let has_kernels =
                library.kernels != Kernels::default() && library.format != Format::Fatbin;
            (is_module(library) || has_kernels) && !library.is_of_tests()
        };
        if processors == 1 && libraries.iter().any(is_needed) {
            let message = format!(
                "It is tagged for any platform, but its code is for {list} alone. Give it that platform's tag."
            );
            self.add(Kind::Platform, message);
        } else {
            self.notes.push(format!(
                "It is tagged for any platform, but has libraries for {list}."
            ));
        }
    }

    /// Finds a wheel that is built for musl and tagged for glibc, or the other way round.
    fn c_library(&mut self, libraries: &[&Library], tags: &Tags) {
        let needs_musl = |library: &Library| {
            library
                .needs
                .iter()
                .any(|name| name.starts_with("libc.musl"))
        };
        let needs_glibc = |library: &Library| {
            library.glibc.is_some() && library.needs.iter().any(|name| name == "libc.so.6")
        };
        let all = |needs: &dyn Fn(&Library) -> bool| {
            !libraries.is_empty() && libraries.iter().all(|library| needs(library))
        };
        let platform = &tags.platform;
        let cure = "Build it in that platform's image, or correct the tag.";
        if !platform.contains("musllinux") && platform.contains("manylinux") && all(&needs_musl) {
            self.add(
                Kind::Machine,
                format!("Its binaries are for musl, but it is tagged {platform}. {cure}"),
            );
        } else if platform.contains("musllinux") && all(&needs_glibc) {
            // musl loads some libraries that were built for glibc.
            self.add(
                Kind::Platform,
                format!("Its binaries are for glibc, but it is tagged {platform}. {cure}"),
            );
        }
    }

    /// Finds the libraries that the dynamic loader refuses.
    fn defects(&mut self, libraries: &[&Library]) {
        let loaded = modules_and_their_needs(libraries);
        let modules: Vec<&Library> = loaded
            .iter()
            .copied()
            .filter(|library| is_module(library))
            .collect();
        for (defect, kind, what) in DEFECTS {
            let has_it = |library: &&Library| library.defects.contains(&defect);
            let Some(first) = loaded
                .iter()
                .copied()
                .find(has_it)
                .or(libraries.iter().copied().find(has_it))
            else {
                continue;
            };
            // A mismatch that is fatal yanks the wheel, so one faulty module among sound ones is not enough for that.
            let is_certain = if kind.is_fatal() {
                !modules.is_empty() && modules.iter().all(has_it)
            } else {
                loaded.iter().any(has_it)
            };
            let message = format!("{} {what}", first.path);
            if is_certain || libraries.iter().all(has_it) {
                self.add(kind, message);
            } else {
                self.notes.push(message);
            }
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

    fn glibc<'a>(&mut self, here: &[&'a Library], tags: &Tags) {
        let Some((major, minor)) = tags.oldest_manylinux() else {
            return;
        };
        let harmless = if processors_of(tags) == ["aarch64"] {
            HARMLESS_GLIBC_ON_ARM
        } else {
            HARMLESS_GLIBC
        };
        let allowed = Dotted(vec![major, minor].max(harmless.into()));
        let libstdcxx = TABLE.libstdcxx_of(&Dotted(vec![major, minor]));
        let excess = |library: &Library| excess_of(library, &allowed, libstdcxx, &tags.platform);
        let worst_of = |libraries: Vec<&'a Library>| {
            libraries
                .into_iter()
                .filter(|library| excess(library).is_some())
                .max_by_key(|library| &library.glibc)
        };
        let mut worst = worst_of(modules_and_their_needs(here));
        if worst.is_none() && here.iter().all(|library| excess(library).is_some()) {
            worst = worst_of(here.to_vec());
        }
        if let Some(excess) = worst.and_then(excess) {
            let message =
                format!("{excess}. Build it in that manylinux image, or run 'auditwheel repair'.");
            self.add(Kind::Glibc, message);
        } else if let Some(excess) = here.iter().copied().find_map(excess) {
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
fn excess_of(
    library: &Library,
    allowed: &Dotted,
    libstdcxx: Option<&Libstdcxx>,
    platform: &str,
) -> Option<String> {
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
