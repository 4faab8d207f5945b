//! The facts about GPUs and toolkits in `table.toml`.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use serde::Deserialize;

use super::library::Dotted;

pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("table.toml")).expect("the tests read this table")
});

/// From PTX 9 on, the toolkit's major is this much higher, and the minors are the same.
const CUDA_MAJOR_ABOVE_PTX: u32 = 4;
const NEWEST_CUDA_BEFORE_TABLE: u32 = 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    pub(super) common: Vec<String>,
    pub(super) integrated: Vec<String>,
    drivers: Vec<Driver>,
    branches: BTreeMap<Dotted, Dotted>,
    ptx: BTreeMap<Dotted, Dotted>,
    pub(super) targets: HashMap<String, TargetFacts>,
    pub(super) generic: HashMap<String, Vec<String>>,
    pub(super) projects: HashMap<String, ProjectFacts>,
    manylinux: BTreeMap<Dotted, Libstdcxx>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Driver {
    from: Dotted,
    cuda: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct TargetFacts {
    pub since: Option<Dotted>,
    pub until: Option<Dotted>,
    pub is_jetson: bool,
    pub products: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ProjectFacts {
    #[serde(default)]
    pub runs_without_kernels: bool,
    pub oldest_target: Option<u32>,
    /// Where the facts are from. It is for whoever reads the table, and no entry may lack it.
    #[serde(rename = "source")]
    _source: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Libstdcxx {
    pub glibcxx: Dotted,
    pub cxxabi: Dotted,
}

impl Table {
    /// The CUDA version that a driver must know to compile this version of PTX. None if every driver in use does.
    pub(super) fn toolkit_of_ptx(&self, isa: &Dotted) -> Option<Dotted> {
        match isa.0[..] {
            [major, minor] if major >= 9 => Some(Dotted(vec![
                major.saturating_add(CUDA_MAJOR_ABOVE_PTX),
                minor,
            ])),
            _ => self
                .ptx
                .range(..=isa)
                .next_back()
                .map(|(_, toolkit)| toolkit.clone()),
        }
    }

    /// The newest CUDA major whose programs a driver runs.
    pub fn cuda_of_driver(&self, version: &Dotted) -> Option<u32> {
        self.drivers
            .iter()
            .filter(|driver| driver.from <= *version)
            .map(|driver| driver.cuda)
            .max()
    }

    /// The newest toolkit that a driver knows. It has only a major for a driver that is newer than the table.
    pub fn toolkit_of_driver(&self, version: &Dotted) -> Dotted {
        let branch = Dotted(version.0.iter().copied().take(1).collect());
        let known = self.branches.range(..=&branch).next_back();
        let is_newer = self.branches.keys().all(|other| *other < branch);
        match known {
            Some((_, toolkit)) if is_newer => Dotted(toolkit.0[..1].to_vec()),
            Some((_, toolkit)) => toolkit.clone(),
            None => Dotted(vec![NEWEST_CUDA_BEFORE_TABLE]),
        }
    }

    /// The first branch of the driver that knows a toolkit. None for one that is newer than the table.
    pub(super) fn driver_for(&self, toolkit: &Dotted) -> Option<&Dotted> {
        let knowing = self.branches.iter().find(|(_, known)| *known >= toolkit);
        knowing.map(|(branch, _)| branch)
    }

    /// None for a tag that is newer than the table.
    pub(super) fn libstdcxx_of(&self, glibc: &Dotted) -> Option<&Libstdcxx> {
        self.manylinux
            .range(glibc..)
            .next()
            .map(|(_, allowed)| allowed)
    }
}
