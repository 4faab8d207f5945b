//! Wheels that write different bytes to one path. Installers do that without a word, and in any order.

use std::collections::{BTreeMap, HashMap};

use super::facts::Wheel;
use super::finding::{Finding, Kind, Level};
use crate::packaging::text::count;
use crate::packaging::variant::Variant;

/// Folders that many wheels install by mistake, and that nothing imports.
const STRAY_FOLDERS: [&str; 9] = [
    "benchmarks",
    "build",
    "doc",
    "docs",
    "example",
    "examples",
    "scripts",
    "test",
    "tests",
];

pub(super) fn judge(wheels: &[Wheel]) -> Vec<Finding> {
    // The first wheel that writes each path, with the file's hash.
    let mut written: HashMap<(&str, &str), (usize, u32)> = HashMap::new();
    let mut by_pair: BTreeMap<(usize, usize), Vec<String>> = BTreeMap::new();
    for (at, wheel) in wheels.iter().enumerate() {
        for (folder, files) in &wheel.facts.files {
            let top = folder.split('/').next().unwrap_or_default();
            if STRAY_FOLDERS.contains(&top) || top == ".." {
                continue;
            }
            for (name, hash) in files {
                let (first, first_hash) = *written.entry((folder, name)).or_insert((at, *hash));
                if first_hash != *hash {
                    let path = format!("{folder}/{name}")
                        .trim_start_matches('/')
                        .to_owned();
                    by_pair.entry((first, at)).or_default().push(path);
                }
            }
        }
    }
    let pairs = by_pair.iter();
    pairs
        .filter_map(|((one, other), paths)| finding_of(&wheels[*one], &wheels[*other], paths))
        .collect()
}

fn finding_of(one: &Wheel, other: &Wheel, paths: &[String]) -> Option<Finding> {
    // The wheels of one namespace each bring its `__init__.py`, in words of their own.
    let not_init = paths.iter().find(|path| !path.ends_with("__init__.py"))?;
    let library = paths.iter().find(|path| !path.ends_with(".py"));
    let uses_gpu = |wheel: &Wheel| {
        let is_named_so = Variant::from_project(&wheel.filename.project).is_some();
        is_named_so || wheel.summary.runtimes.uses_cuda || wheel.summary.runtimes.uses_rocm
    };
    // Builds for different hardware cannot stand in for each other.
    let level = if library.is_some() && (uses_gpu(one) || uses_gpu(other)) {
        Level::Error
    } else {
        Level::Warning
    };
    let message = format!(
        "{one} and {other} overwrite each other in {}, such as {}. Which of them you get depends on the order of installing.",
        count(paths.len(), "file"),
        library.unwrap_or(not_init)
    );
    let packages = [one.project(), other.project()];
    let fix = "Keep only one of the two.".to_owned();
    let finding = Finding::new(Kind::Overlap, level, packages, message, fix);
    Some(finding.seen_as(
        "No error while installing, and then a program that differs from one machine to the next",
    ))
}
