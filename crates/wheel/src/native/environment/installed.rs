//! An environment's libraries, by the names that the dynamic loader knows them by.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::facts::{Wheel, installed_path};
use crate::native::descriptions::TORCH;
use crate::native::library::Library;
use crate::native::links::{Links, is_system_library};
use crate::native::mismatch::{for_its_platform, is_module};
use crate::native::runtime::stem_and_major;

/// The words by which a wheel tells its builds of one library apart, besides digits.
const ACCELERATOR_WORDS: [&str; 6] = ["cuda", "rocm", "cpu", "gpu", "hip", "xpu"];

/// A library in its wheel.
#[derive(Clone, Copy)]
pub(super) struct Part<'a> {
    pub wheel: &'a Wheel,
    pub library: &'a Library,
    pub links: &'a Links,
}

impl<'a> Part<'a> {
    /// Its path below site-packages.
    pub fn path(&self) -> &'a str {
        installed_path(&self.library.path)
    }

    pub fn is_in(&self, wheel: &Wheel) -> bool {
        std::ptr::eq(self.wheel, wheel)
    }

    /// The name by which other libraries ask for it.
    pub fn name(&self) -> &'a str {
        self.links
            .soname
            .as_deref()
            .unwrap_or(self.library.file_name())
    }

    /// The libraries that it needs, but for those that every machine has.
    pub fn needs(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let names = self.library.needs.iter().map(String::as_str);
        names.filter(|name| !is_system_library(name))
    }

    /// What Python raises when it does not load.
    pub fn exception(&self) -> &'static str {
        if is_module(self.library) {
            "ImportError"
        } else {
            "OSError"
        }
    }
}

pub(super) struct Installed<'a> {
    pub wheels: &'a [Wheel],
    parts: HashMap<&'a str, Vec<Part<'a>>>,
    alternatives: HashMap<&'a str, Vec<Vec<Part<'a>>>>,
    by_name: HashMap<&'a str, Vec<Part<'a>>>,
    /// Without those that a wheel has copied in for its own use.
    by_family: HashMap<String, Vec<Part<'a>>>,
}

/// What all versions of a library have in common, such as `cudart`. cuDNN's parts have other names in each major.
pub(super) fn family_of(name: &str) -> String {
    match stem_and_major(name) {
        (stem, _) if stem.starts_with("cudnn") => "cudnn".to_owned(),
        (stem, _) => stem,
    }
}

/// The libraries of a wheel that may be loaded on the platform that it is for.
fn parts_of(wheel: &Wheel) -> Vec<Part<'_>> {
    let Some(tags) = wheel.filename.tags() else {
        return Vec::new();
    };
    let mut parts = Vec::new();
    for library in for_its_platform(&wheel.facts.contents.libraries, tags) {
        let is_unused = library.is_of_tests() || library.path.contains("/stubs/");
        if !is_unused && let Some(links) = wheel.facts.links.get(&library.path) {
            parts.push(Part {
                wheel,
                library,
                links,
            });
        }
    }
    parts
}

impl<'a> Installed<'a> {
    pub fn new(wheels: &'a [Wheel]) -> Self {
        let mut installed = Self {
            wheels,
            parts: HashMap::new(),
            alternatives: HashMap::new(),
            by_name: HashMap::new(),
            by_family: HashMap::new(),
        };
        for wheel in wheels {
            let parts = parts_of(wheel);
            for part in &parts {
                let names = HashSet::from([part.name(), part.library.file_name()]);
                for name in names {
                    installed.by_name.entry(name).or_default().push(*part);
                }
                if !part.library.is_vendored() {
                    let family = family_of(part.name());
                    installed.by_family.entry(family).or_default().push(*part);
                }
            }
            installed.parts.insert(wheel.project(), parts);
        }
        for wheel in wheels {
            let sets = installed.find_alternatives(wheel);
            installed.alternatives.insert(wheel.project(), sets);
        }
        installed
    }

    pub fn wheel(&self, project: &str) -> Option<&'a Wheel> {
        self.wheels.iter().find(|wheel| wheel.project() == project)
    }

    pub fn parts_of(&self, wheel: &Wheel) -> &[Part<'a>] {
        self.parts.get(wheel.project()).map_or(&[], Vec::as_slice)
    }

    pub fn has(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    /// The libraries that the loader may take when `wheel` asks for a name: its own, or else any other wheel's. A search
    /// path does not settle that, since a library that is loaded already is taken first, and wheels rely on that.
    pub fn providers(&self, name: &str, wheel: &Wheel) -> Vec<Part<'a>> {
        let mut found = self.by_name.get(name).cloned().unwrap_or_default();
        if found.iter().any(|part| part.is_in(wheel)) {
            found.retain(|part| part.is_in(wheel));
        }
        found
    }

    /// A library that another wheel has in another major than `name`.
    pub fn other_major(&self, name: &str, wheel: &Wheel) -> Option<Part<'a>> {
        let major = stem_and_major(name).1?;
        let family = self.by_family.get(&family_of(name))?;
        let is_other = |part: &Part| {
            stem_and_major(part.name())
                .1
                .is_some_and(|other| other != major)
        };
        family
            .iter()
            .copied()
            .find(|part| !part.is_in(wheel) && is_other(part))
    }

    /// These libraries, and all that they need in turn.
    pub fn with_their_needs(&self, mut loaded: Vec<Part<'a>>) -> Vec<Part<'a>> {
        let mut asked = HashSet::new();
        let mut at = 0;
        while let Some(part) = loaded.get(at).copied() {
            for name in part.needs().filter(|name| asked.insert(*name)) {
                loaded.extend(self.providers(name, part.wheel));
            }
            at += 1;
        }
        loaded
    }

    /// A wheel's libraries in sets, of each of which it loads the one that suits the machine. Most sets have only one.
    /// Those of a set have paths that differ only in digits and in words such as `cuda`.
    pub fn alternatives_in(&self, wheel: &Wheel) -> &[Vec<Part<'a>>] {
        self.alternatives
            .get(wheel.project())
            .map_or(&[], Vec::as_slice)
    }

    fn find_alternatives(&self, wheel: &Wheel) -> Vec<Vec<Part<'a>>> {
        let mut sets: BTreeMap<String, Vec<Part>> = BTreeMap::new();
        for part in self.parts_of(wheel) {
            let mut key = part.path().replace(|c: char| c.is_ascii_digit(), "");
            for word in ACCELERATOR_WORDS {
                key = key.replace(word, "*");
            }
            sets.entry(key).or_default().push(*part);
        }
        let mut alternatives = Vec::new();
        for set in sets.into_values() {
            let names: HashSet<&str> = set.iter().map(Part::name).collect();
            // `libtorch_cuda.so` needs `libtorch_cpu.so`, so those are no alternatives.
            if set
                .iter()
                .flat_map(Part::needs)
                .any(|need| names.contains(need))
            {
                alternatives.extend(set.into_iter().map(|part| vec![part]));
            } else if let Some(chosen) = set.iter().find(|part| self.is_for_torchs_cuda(part)) {
                alternatives.push(vec![*chosen]);
            } else {
                alternatives.push(set);
            }
        }
        alternatives
    }

    /// Whether a library is named for the CUDA of the environment's torch, as `libbitsandbytes_cuda128.so` is.
    pub fn is_for_torchs_cuda(&self, part: &Part) -> bool {
        let Some(toolkit) = self.wheel(TORCH).and_then(Wheel::toolkit) else {
            return false;
        };
        let digits = toolkit.to_string().replace('.', "");
        part.library.file_name().contains(&format!("cuda{digits}."))
    }

    /// What is wrong in each of a wheel's sets of alternatives, if something is wrong with all in that set.
    pub fn problems_in<P>(
        &self,
        wheel: &Wheel,
        problems_of: impl Fn(Part<'a>) -> Vec<P>,
    ) -> Vec<P> {
        let mut all = Vec::new();
        for set in self.alternatives_in(wheel) {
            let fewest = set.iter().copied().map(&problems_of).min_by_key(Vec::len);
            all.extend(fewest.unwrap_or_default());
        }
        all
    }
}
