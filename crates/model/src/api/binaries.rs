//! What wheels' binaries say.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use wheel::native::{Contents, Dotted, Gpu, Judgement, Library, Mismatch, Summary, Verdict};
use wheel::packaging::filename::Filename;
use wheel::packaging::variant::Variant;

use super::torch::{TorchFindings, TorchReport};
use crate::channel::view::Scope;
use crate::release::selector::Selector;
use crate::release::torch::{TorchVersion, linux_platform};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct InspectRequest {
    pub channel: Scope,
    pub select: Vec<Selector>,
    #[serde(default)]
    pub gpus: Vec<Gpu>,
    /// In place of the torch that each wheel's label or the view names.
    pub torch: Option<TorchVersion>,
    /// Give `torch_needs` too.
    #[serde(default)]
    pub with_torch_needs: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct WheelReport {
    pub filename: String,
    pub placement: Option<String>,
    pub machines: BTreeSet<String>,
    /// The newest that any library needs.
    pub glibc: Option<Dotted>,
    /// The majors that show in the libraries that are needed.
    pub cuda: BTreeSet<u32>,
    /// Such as `CUDA 12`. Empty if it uses neither CUDA nor ROCm.
    pub runtimes: String,
    pub cxx11_abi: Option<bool>,
    pub libraries: Vec<Library>,
    /// For the GPUs that were named.
    pub gpus: BTreeMap<String, Verdict>,
    /// For those too, or without them for common GPUs of the vendors that it has kernels for.
    pub verdicts: Vec<GpuVerdict>,
    /// None where no torch symbol is needed and no torch was asked for, and where symbols are not read.
    pub torch: Option<TorchReport>,
    /// The torch symbols that it needs, as its libraries spell them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub torch_needs: Option<BTreeSet<String>>,
    pub mismatches: Vec<Mismatch>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct GpuVerdict {
    pub gpu: Gpu,
    #[serde(flatten)]
    pub judgement: Judgement,
}

impl GpuVerdict {
    /// The verdicts for `gpus`, or without any for the common GPUs of the vendors that a wheel has kernels for.
    pub fn each(summary: &Summary, gpus: &[Gpu]) -> Vec<Self> {
        let mut shown = gpus.to_vec();
        if shown.is_empty() {
            shown.extend(Gpu::common().filter(|gpu| summary.has_kernels_of(gpu.vendor())));
        }
        let verdict = |gpu| Self {
            gpu,
            judgement: summary.judge(gpu),
        };
        shown.into_iter().map(verdict).collect()
    }
}

/// An accelerator that a channel has wheels for.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Offered {
    /// As a view spells it.
    pub accelerator: String,
    /// That of its best wheel, on the worst of the view's GPUs.
    #[serde(flatten)]
    pub judgement: Judgement,
}

impl WheelReport {
    pub fn new(filename: &Filename, placement: &Variant, contents: Contents, gpus: &[Gpu]) -> Self {
        Self::of(
            &Summary::new(&contents, filename),
            filename,
            placement,
            contents,
            gpus,
        )
    }

    /// As `new`, for a wheel whose summary is at hand.
    pub fn of(
        summary: &Summary,
        filename: &Filename,
        placement: &Variant,
        contents: Contents,
        gpus: &[Gpu],
    ) -> Self {
        let variant = filename.variant().or(placement);

        Self {
            filename: filename.as_str().to_owned(),
            placement: (!placement.is_empty()).then(|| placement.to_string()),
            machines: contents.machines(),
            glibc: contents.glibc(),
            cuda: summary.runtimes.cuda.clone(),
            runtimes: summary.runtimes.describe(),
            cxx11_abi: contents.cxx11_abi(),
            gpus: gpus
                .iter()
                .map(|gpu| (gpu.to_string(), summary.verdict(*gpu)))
                .collect(),
            verdicts: GpuVerdict::each(summary, gpus),
            mismatches: summary.mismatches(filename, &variant),
            notes: summary.notes(&contents, filename, &variant),
            torch: summary.torch_needs.as_ref().map(|needs| TorchReport {
                needs: needs.count,
                ..TorchReport::default()
            }),
            torch_needs: contents
                .torch_needs
                .filter(|_| linux_platform(filename).is_some()),
            libraries: contents.libraries,
        }
    }

    pub fn add(&mut self, findings: TorchFindings) {
        self.torch = Some(findings.torch);
        let is_new = |mismatch: &Mismatch| !self.mismatches.contains(mismatch);
        let new: Vec<Mismatch> = findings.mismatches.into_iter().filter(is_new).collect();
        self.mismatches.extend(new);
        self.notes.extend(findings.notes);
    }
}
