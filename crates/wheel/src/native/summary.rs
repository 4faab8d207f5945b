//! As much of a wheel's binaries as views and gates need. It is small, since it is loaded with each entry.

use serde::{Deserialize, Serialize};

use super::gpu::{Gpu, Vendor};
use super::library::{Kernels, Library};
use super::linkage::{TorchExports, TorchNeeds, vendor_of_torch};
use super::mismatch;
use super::mismatch::{Kind, Mismatch};
use super::runtime::Runtimes;
use super::verdict::{Judgement, Verdict};
use super::wheel::{Contents, TORCH};
use crate::packaging::filename::Filename;
use crate::packaging::text::count;
use crate::packaging::variant::{Target, Variant};

/// With more than this, a wheel's verdict is unknown. Real ones have about a dozen at most.
const MOST_GROUPS: usize = 100;
const MOST_NAMED: usize = 3;
const LONGEST_NAME: usize = 80;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    /// Libraries that cannot be read count too.
    pub has_libraries: bool,
    is_incomplete: bool,
    pub runtimes: Runtimes,
    groups: Vec<Group>,
    /// The mismatches that the filename alone causes. The accelerator's depends on where the wheel is placed too.
    mismatches: Vec<Mismatch>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub torch_needs: Option<TorchNeeds>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub torch_exports: Option<TorchExports>,
}

/// Libraries that have code for the same targets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Group {
    kernels: Kernels,
    is_vendored: bool,
    libraries: usize,
    first_names: Vec<String>,
}

impl Group {
    fn is_for(&self, vendor: Vendor) -> bool {
        match vendor {
            Vendor::Nvidia => self.kernels.is_for_nvidia(),
            Vendor::Amd => self.kernels.is_for_amd(),
        }
    }
}

fn groups_of(libraries: &[Library]) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    for library in libraries
        .iter()
        .filter(|library| library.kernels != Kernels::default())
    {
        let kernels = &library.kernels;
        let is_vendored = library.is_vendored();
        let alike = groups
            .iter()
            .position(|group| group.kernels == *kernels && group.is_vendored == is_vendored);
        let at = alike.unwrap_or(groups.len());
        if at == MOST_GROUPS {
            return Vec::new();
        }
        if alike.is_none() {
            groups.push(Group {
                kernels: kernels.clone(),
                is_vendored,
                libraries: 0,
                first_names: Vec::new(),
            });
        }
        groups[at].libraries += 1;
        if groups[at].first_names.len() < MOST_NAMED {
            groups[at]
                .first_names
                .push(end_of(&library.path).to_owned());
        }
    }
    groups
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

impl Summary {
    pub fn new(contents: &Contents, filename: &Filename) -> Self {
        let symbols = contents.torch_symbols(filename);
        let is_torch = filename.project.as_str() == TORCH;
        let has_symbols = !symbols.is_empty();
        let cxx11_abi = contents.cxx11_abi();
        Self {
            torch_needs: (has_symbols && !is_torch).then(|| {
                TorchNeeds::new(&symbols, vendor_of_torch(&contents.libraries), cxx11_abi)
            }),
            torch_exports: (has_symbols && is_torch).then(|| TorchExports {
                fingerprint: symbols.fingerprint(),
                cxx11_abi,
            }),
            has_libraries: contents.libraries.iter().any(|library| !library.is_program)
                || !contents.notes.is_empty(),
            is_incomplete: contents.is_incomplete,
            runtimes: Runtimes::of(&contents.libraries),
            groups: groups_of(&contents.libraries),
            mismatches: mismatch::compare(contents, filename).mismatches,
        }
    }

    /// What is doubtful, and makes nothing fail for certain. `variant` is from the label and the placement.
    pub fn notes(
        &self,
        contents: &Contents,
        filename: &Filename,
        variant: &Variant,
    ) -> Vec<String> {
        let mut notes = [
            contents.notes.clone(),
            mismatch::compare(contents, filename).notes,
        ]
        .concat();
        if let Some(claim) = &variant.accelerator
            && self.runtimes.fit(claim)
            && Vendor::of(claim) == Some(Vendor::Nvidia)
            && let Some(major) = claim.version().first()
            && let Some(least) = self.runtimes.static_cuda_from.filter(|least| least > major)
        {
            notes.push(format!(
                "It is for {claim}, but its kernels were compiled by CUDA {least} or later."
            ));
        }
        if self.groups.is_empty() && (self.runtimes.uses_cuda || self.runtimes.uses_rocm) {
            notes.push(format!(
                "It uses {}, and shows no kernels. It may compile them, or get them from another wheel.",
                self.runtimes.describe()
            ));
        }
        notes
    }

    /// What makes the wheel fail as it is named and placed. `variant` is from the label and the placement.
    pub fn mismatches(&self, filename: &Filename, variant: &Variant) -> Vec<Mismatch> {
        if !self.runtimes.uses_cuda && !self.runtimes.uses_rocm {
            return self.mismatches.clone();
        }
        let in_name =
            Variant::from_project(&filename.project).and_then(|(_, named)| named.accelerator);
        let (source, cure) = match filename.variant().accelerator {
            Some(_) => (
                "its label says",
                "correct the label with 'wheelyard relabel'",
            ),
            None => (
                "it is placed in",
                "publish it to the view that it was built for",
            ),
        };
        let claims = [
            (&variant.accelerator, source, cure),
            (&in_name, "its name says", "rename the project"),
        ];
        let of_accelerator = claims.into_iter().find_map(|(claim, source, cure)| {
            let claim = claim.as_ref().filter(|claim| !self.fits(claim))?;
            let uses = self.runtimes.describe();
            let message =
                format!("It uses {uses}, but {source} {claim}. Build it for {claim}, or {cure}.");
            Some(Mismatch {
                kind: Kind::Accelerator,
                message,
            })
        });
        of_accelerator
            .into_iter()
            .chain(self.mismatches.clone())
            .collect()
    }

    /// Whether the wheel may work with that accelerator. It does not only where it is sure to fail.
    pub fn fits(&self, accelerator: &Target) -> bool {
        self.is_incomplete || self.runtimes.fit(accelerator)
    }

    pub fn has_kernels(&self) -> bool {
        !self.groups.is_empty()
    }

    pub fn has_kernels_of(&self, vendor: Vendor) -> bool {
        self.groups.iter().any(|group| group.is_for(vendor))
    }

    /// The groups with a vendor's kernels. Libraries that were copied in count only if no others have any.
    fn groups_for(&self, vendor: Vendor) -> Vec<&Group> {
        let mut groups: Vec<&Group> = self
            .groups
            .iter()
            .filter(|group| group.is_for(vendor))
            .collect();
        if groups.iter().any(|group| !group.is_vendored) {
            groups.retain(|group| !group.is_vendored);
        }
        groups
    }

    pub fn verdict(&self, gpu: Gpu) -> Verdict {
        let each: Vec<Verdict> = self
            .groups_for(gpu.vendor())
            .iter()
            .map(|group| group.kernels.verdict(gpu))
            .collect();
        match (each.iter().min(), each.iter().max()) {
            _ if self.groups.is_empty() => Verdict::Unknown,
            (None | Some(Verdict::No), _) if self.is_incomplete => Verdict::Unknown,
            (Some(Verdict::Yes | Verdict::Jit), Some(Verdict::No)) => Verdict::Partly,
            (_, worst) => worst.copied().unwrap_or(Verdict::No),
        }
    }

    /// The verdict, with its reason in words.
    pub fn judge(&self, gpu: Gpu) -> Judgement {
        let verdict = self.verdict(gpu);
        let groups = self.groups_for(gpu.vendor());
        let target = gpu.processor;
        let those = |wanted| {
            groups
                .iter()
                .copied()
                .filter(|group| group.kernels.verdict(gpu) == wanted)
                .collect()
        };
        let compiled: Vec<&Group> = those(Verdict::Jit);
        let lacking: Vec<&Group> = those(Verdict::No);
        let driver_cuda = compiled
            .iter()
            .filter_map(|group| group.kernels.toolkit())
            .max();
        let reason = match verdict {
            Verdict::Yes => format!("it has machine code for {target}"),
            Verdict::Jit => {
                let must = driver_cuda
                    .as_ref()
                    .map(|cuda| format!(", and must know CUDA {cuda}"))
                    .unwrap_or_default();
                format!("the driver compiles its code for {target} at first use{must}")
            }
            Verdict::Partly => format!("there is no code for {target} in {}", names_in(&lacking)),
            Verdict::No if groups.is_empty() => {
                format!("it has no kernels for {}'s GPUs", gpu.vendor())
            }
            Verdict::No => {
                let mut all = Kernels::default();
                for Group { kernels, .. } in groups {
                    all.cubins.extend(&kernels.cubins);
                    all.ptx.extend(&kernels.ptx);
                    all.gfx.extend(kernels.gfx.iter().cloned());
                }
                format!("it has no code for {target}, only for {all}")
            }
            Verdict::Unknown if self.is_incomplete => {
                "some of its libraries cannot be read".to_owned()
            }
            Verdict::Unknown | Verdict::Pending => {
                "it holds no kernels, and may compile them when it runs".to_owned()
            }
        };
        Judgement {
            verdict,
            reason,
            driver_cuda,
        }
    }
}
