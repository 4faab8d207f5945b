//! As much of a wheel's binaries as views and gates need. It is small, since it is loaded with each entry.

use serde::{Deserialize, Serialize};

use super::descriptions::TORCH;
use super::gpu::{Gpu, Processor, Vendor};
use super::library::Dotted;
use super::linkage::{TorchExports, TorchNeeds, vendor_of_torch};
use super::mismatch;
use super::mismatch::{Kind, Mismatch};
use super::runtime::Runtimes;
use super::table::TABLE;
use super::verdict::{Judgement, Verdict};
use super::weighing::{Group, Weighing, groups_of};
use super::wheel::Contents;
use crate::packaging::filename::Filename;
use crate::packaging::variant::{Target, Variant};
use crate::packaging::variants_json::{CUDA_LOWER_BOUND, SM_ARCH, Variants};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    /// Libraries that cannot be read count too.
    pub has_libraries: bool,
    is_incomplete: bool,
    pub runtimes: Runtimes,
    groups: Vec<Group>,
    /// The CUDA toolkit that built it, where its label or its `version.py` says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) toolkit: Option<Dotted>,
    /// These two are what the table says of its project.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) runs_without_kernels: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    oldest_target: Option<u32>,
    /// Its `variant.json`, if that describes the variant in its filename.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<Variants>,
    /// The mismatches that the filename alone causes. The accelerator's depends on where the wheel is placed too.
    mismatches: Vec<Mismatch>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub torch_needs: Option<TorchNeeds>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub torch_exports: Option<TorchExports>,
}

impl Summary {
    pub fn new(contents: &Contents, filename: &Filename) -> Self {
        let symbols = contents.torch_symbols(filename);
        let is_torch = filename.project.as_str() == TORCH;
        let has_symbols = !symbols.is_empty();
        let cxx11_abi = contents.cxx11_abi();
        let descriptions = &contents.descriptions;
        let project = TABLE.projects.get(filename.project.as_str());
        let is_its_own = |variant: &Variants| {
            filename
                .pep825_label()
                .is_some_and(|label| variant.describes_only(label))
        };
        let mut summary = Self {
            torch_needs: (has_symbols && !is_torch).then(|| TorchNeeds {
                requires: descriptions.requires_torch.clone(),
                ..TorchNeeds::new(&symbols, vendor_of_torch(&contents.libraries), cxx11_abi)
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
            toolkit: descriptions.toolkit.clone().or(toolkit_in_label(filename)),
            runs_without_kernels: project.is_some_and(|facts| facts.runs_without_kernels),
            oldest_target: project.and_then(|facts| facts.oldest_target),
            variant: descriptions.variant.clone().filter(is_its_own),
            mismatches: mismatch::compare(contents, filename).mismatches,
        };
        summary
            .mismatches
            .extend(summary.contradiction_of_variant());
        summary
    }

    /// The mismatch for a `variant.json` that promises a GPU or a driver on which the binaries fail.
    fn contradiction_of_variant(&self) -> Option<Mismatch> {
        let variant = self.variant.as_ref()?;
        let mismatch = |what: String| Mismatch {
            kind: Kind::Variant,
            message: format!(
                "Its variant.json declares {what}. Write that file again with 'wheelyard relabel --variant'."
            ),
        };
        for value in variant.nvidia_values(SM_ARCH) {
            let digits = value.split('_').next().unwrap_or_default();
            if let Ok(gpu) = format!("sm{digits}").parse()
                && self.verdict(gpu) == Verdict::No
            {
                let reason = self.judge(gpu).reason;
                return Some(mismatch(format!("{SM_ARCH} {value}, but {reason}")));
            }
        }
        let needed = self.runtimes.least_cuda().filter(|_| !self.is_incomplete)?;
        let is_too_old = |bound: &&str| {
            bound
                .parse::<Dotted>()
                .is_ok_and(|bound| bound.0[0] < needed)
        };
        let bound = variant.nvidia_values(CUDA_LOWER_BOUND).find(is_too_old)?;
        Some(mismatch(format!(
            "that a driver for CUDA {bound} will do, but it needs CUDA {needed}"
        )))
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

    /// Whether some view with GPUs may leave the wheel out.
    pub fn may_be_refused(&self) -> bool {
        let uses_gpus = self.runtimes.uses_cuda || self.runtimes.uses_rocm;
        uses_gpus || self.oldest_target.is_some() || self.torch_needs.is_some()
    }

    pub fn has_kernels(&self) -> bool {
        !self.groups.is_empty()
    }

    pub fn has_kernels_of(&self, vendor: Vendor) -> bool {
        self.groups.iter().any(|group| group.is_for(vendor))
    }

    /// Whether it has code for a vendor's GPUs whose targets cannot be told, as when that is in other wheels.
    pub fn has_opaque_kernels_of(&self, vendor: Vendor) -> bool {
        self.groups
            .iter()
            .any(|group| group.kernels.is_opaque_for(vendor))
    }

    pub(super) fn weigh(&self, gpu: Gpu) -> Weighing<'_> {
        Weighing::new(&self.groups, gpu, self.toolkit.as_ref())
    }

    pub fn verdict(&self, gpu: Gpu) -> Verdict {
        let weighed = self.weigh(gpu).verdict();
        self.exception(gpu, weighed)
            .map_or(weighed, |(verdict, _)| verdict)
    }

    /// The verdict, with its reason in words.
    pub fn judge(&self, gpu: Gpu) -> Judgement {
        let weighed = self.weigh(gpu).judgement();
        match self.exception(gpu, weighed.verdict) {
            Some((verdict, reason)) => Judgement {
                verdict,
                reason: reason.to_owned(),
                driver_cuda: None,
            },
            None => weighed,
        }
    }

    /// The verdict and its reason, where the kernels that were read do not tell the whole story.
    fn exception(&self, gpu: Gpu, weighed: Verdict) -> Option<(Verdict, &'static str)> {
        if let Processor::Sm(target) = gpu.processor
            && self.oldest_target.is_some_and(|oldest| target < oldest)
        {
            return Some((Verdict::No, "its project supports only newer GPUs"));
        }
        if weighed != Verdict::No {
            None
        } else if self.is_incomplete {
            Some((Verdict::Unknown, "some of its libraries cannot be read"))
        } else if self.groups.is_empty() {
            Some((
                Verdict::Unknown,
                "it holds no kernels, and may compile them when it runs",
            ))
        } else if self.runs_without_kernels {
            Some((
                Verdict::Partly,
                "it has no code for this GPU, and is known to run without its kernels",
            ))
        } else {
            None
        }
    }
}

/// The CUDA toolkit that a label such as `cu132` names. One without a minor version says too little.
fn toolkit_in_label(filename: &Filename) -> Option<Dotted> {
    let accelerator = filename.variant().accelerator?;
    let is_exact =
        Vendor::of(&accelerator) == Some(Vendor::Nvidia) && accelerator.version().len() > 1;
    is_exact.then(|| Dotted(accelerator.version().to_vec()))
}
