//! Whether a wheel runs on a GPU, when its libraries have code for different ones.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::gpu::{Gpu, Processor, Vendor};
use super::library::{Dotted, Kernels, Library, Opaque};
use super::verdict::{Judgement, Verdict};
use crate::packaging::text::count;

/// With more than this, a wheel's verdict is unknown. Real ones have about a dozen at most.
const MOST_GROUPS: usize = 100;
const MOST_NAMED: usize = 3;
const LONGEST_NAME: usize = 80;
/// Beside other libraries, one that is only for this capability and later ones is an optional fast path.
const OPTIONAL_FROM: u32 = 90;

/// Libraries that have code for the same targets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Group {
    pub kernels: Kernels,
    /// They were copied in, or are programs. Such count only where the wheel has no others.
    is_vendored: bool,
    libraries: usize,
    first_names: Vec<String>,
}

impl Group {
    pub fn is_for(&self, vendor: Vendor) -> bool {
        match vendor {
            Vendor::Nvidia => self.kernels.is_for_nvidia(),
            Vendor::Amd => self.kernels.is_for_amd(),
        }
    }

    fn is_only_for_new_gpus(&self) -> bool {
        let oldest = self.kernels.capabilities().first().copied();
        oldest.is_some_and(|oldest| oldest >= OPTIONAL_FROM)
    }

    /// The number of a vendor's targets that it has code for.
    fn width(&self, vendor: Vendor) -> usize {
        match vendor {
            Vendor::Nvidia => self.kernels.capabilities().len(),
            Vendor::Amd => self.kernels.gfx.len(),
        }
    }
}

/// Groups the libraries that have kernels. There are no groups if there would be too many.
pub(super) fn groups_of(libraries: &[Library]) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    for alternatives in alternatives_among(libraries) {
        let kernels = kernels_of(&alternatives);
        let is_vendored = alternatives
            .iter()
            .all(|library| library.is_vendored() || library.is_program);
        let is_alike = |group: &Group| group.kernels == kernels && group.is_vendored == is_vendored;
        let at = groups.iter().position(is_alike).unwrap_or(groups.len());
        if at == MOST_GROUPS || kernels.check_size().is_err() {
            return Vec::new();
        }
        if at == groups.len() {
            groups.push(Group {
                kernels,
                is_vendored,
                libraries: 0,
                first_names: Vec::new(),
            });
        }
        let group = &mut groups[at];
        group.libraries += alternatives.len();
        let names = alternatives
            .iter()
            .map(|library| end_of(&library.path).to_owned());
        group
            .first_names
            .extend(names.take(MOST_NAMED - group.first_names.len()));
    }
    groups
}

/// The libraries with kernels, in sets whose paths differ only in their digits, as `cuda118.so` and `cuda128.so` do.
/// A package loads the one of each set that suits the machine.
fn alternatives_among(libraries: &[Library]) -> Vec<Vec<&Library>> {
    let mut sets: BTreeMap<String, Vec<&Library>> = BTreeMap::new();
    for library in libraries {
        if library.kernels != Kernels::default() && !library.is_of_tests() {
            let without_digits = library.path.replace(|c: char| c.is_ascii_digit(), "");
            sets.entry(without_digits).or_default().push(library);
        }
    }
    sets.into_values().collect()
}

/// The code that some of these libraries has.
fn kernels_of(libraries: &[&Library]) -> Kernels {
    let mut all = Kernels::default();
    for library in libraries {
        let mut own = library.kernels.clone();
        own.ptx.retain(|ptx| Some(*ptx) != library.stray_ptx);
        all.add(&own);
    }
    all
}

/// The end of a path, to name a library by. It keeps the folders, since one wheel may have several libraries named `_C.so`.
fn end_of(path: &str) -> &str {
    &path[path.ceil_char_boundary(path.len().saturating_sub(LONGEST_NAME))..]
}

fn names_in(groups: &[&Group]) -> String {
    let names: Vec<&str> = groups
        .iter()
        .flat_map(|group| &group.first_names)
        .map(String::as_str)
        .take(6)
        .collect();
    match groups.iter().map(|group| group.libraries).sum::<usize>() - names.len() {
        0 => names.join(", "),
        more => format!("{} and {}", names.join(", "), count(more, "other")),
    }
}

/// A wheel's groups for the vendor of one GPU, each with its verdict on that GPU.
pub(super) struct Weighing<'a> {
    gpu: Gpu,
    /// The groups that the wheel needs.
    main: Vec<(&'a Group, Verdict)>,
    /// The fast paths for new GPUs.
    optional: Vec<(&'a Group, Verdict)>,
}

impl<'a> Weighing<'a> {
    /// `toolkit` built the wheel, as far as that says.
    pub fn new(groups: &'a [Group], gpu: Gpu, toolkit: Option<&Dotted>) -> Self {
        let vendor = gpu.vendor();
        let mut counted: Vec<&Group> = groups.iter().filter(|group| group.is_for(vendor)).collect();
        if counted.iter().any(|group| !group.is_vendored) {
            counted.retain(|group| !group.is_vendored);
        }
        let has_optional =
            vendor == Vendor::Nvidia && !counted.iter().all(|group| group.is_only_for_new_gpus());
        let (optional, main) = counted
            .into_iter()
            .map(|group| (group, group.kernels.verdict(gpu, toolkit)))
            .partition(|(group, _)| has_optional && group.is_only_for_new_gpus());
        Self {
            gpu,
            main,
            optional,
        }
    }

    /// The library with the widest range of targets shows which GPUs the wheel was built for, and so decides `No`.
    pub fn verdict(&self) -> Verdict {
        let width = |group: &Group| group.width(self.gpu.vendor());
        let widest = self.main.iter().map(|(group, _)| width(group)).max();
        let of_widest = self
            .main
            .iter()
            .filter(|(group, _)| Some(width(group)) == widest);
        let best_of_widest = of_widest.map(|(_, verdict)| *verdict).min();
        let any = |groups: &[(&Group, Verdict)], wanted| {
            groups.iter().any(|(_, verdict)| *verdict == wanted)
        };
        match best_of_widest {
            Some(Verdict::Yes | Verdict::Jit) if any(&self.main, Verdict::No) => Verdict::Partly,
            Some(Verdict::Yes | Verdict::Jit) if any(&self.main, Verdict::Jit) => Verdict::Jit,
            Some(Verdict::Yes | Verdict::Jit) => Verdict::Yes,
            // Whoever builds a library for this very GPU means the wheel to run there.
            _ if any(&self.optional, Verdict::Yes) => Verdict::Partly,
            _ if any(&self.main, Verdict::Unknown) => Verdict::Unknown,
            _ => Verdict::No,
        }
    }

    /// The groups that the wheel needs.
    pub fn main_groups(&self) -> impl Iterator<Item = &'a Group> {
        self.main.iter().map(|(group, _)| *group)
    }

    /// The verdict, with its reason in words.
    pub fn judgement(&self) -> Judgement {
        let verdict = self.verdict();
        let target = self.gpu.processor;
        let compiled = with_verdict(&self.main, Verdict::Jit);
        let driver_cuda = compiled
            .iter()
            .filter_map(|group| group.kernels.toolkit())
            .max();
        let mut reason = match (verdict, &driver_cuda) {
            (Verdict::Yes, _) => format!("it has machine code for {target}"),
            (Verdict::Jit, None) => {
                format!("the driver compiles its code for {target} at first use")
            }
            (Verdict::Jit, Some(cuda)) => {
                format!(
                    "the driver compiles its code for {target} at first use, and must know CUDA {cuda}"
                )
            }
            (Verdict::Partly, _) => {
                let lacking = with_verdict(&self.main, Verdict::No);
                format!("there is no code for {target} in {}", names_in(&lacking))
            }
            (Verdict::Unknown | Verdict::Pending, _) => self.why_unknown().to_owned(),
            (Verdict::No, _) => self.why_no(target),
        };
        let unused = with_verdict(&self.optional, Verdict::No);
        if verdict.has_code() && !unused.is_empty() {
            reason.push_str(&format!(
                " (optional, and only for other GPUs: {})",
                names_in(&unused)
            ));
        }
        Judgement {
            verdict,
            reason,
            driver_cuda,
        }
    }

    fn why_unknown(&self) -> &'static str {
        let is_elsewhere = |group: &Group| group.kernels.opaque.contains(&Opaque::AmdElsewhere);
        if self.main_groups().any(is_elsewhere) {
            "its kernels are in other wheels"
        } else {
            "it has code whose targets cannot be told"
        }
    }

    fn why_no(&self, target: Processor) -> String {
        let lacking = with_verdict(&self.main, Verdict::No);
        if lacking.is_empty() {
            return format!("it has no kernels for {}'s GPUs", self.gpu.vendor());
        }
        let mut all = Kernels::default();
        for group in &lacking {
            all.add(&group.kernels);
        }
        if lacking.len() == self.main.len() {
            format!("it has no code for {target}, only for {all}")
        } else {
            format!(
                "it has no code for {target} in {}, only for {all}",
                names_in(&lacking)
            )
        }
    }
}

fn with_verdict<'a>(groups: &[(&'a Group, Verdict)], wanted: Verdict) -> Vec<&'a Group> {
    let matching = groups.iter().filter(|(_, verdict)| *verdict == wanted);
    matching.map(|(group, _)| *group).collect()
}
