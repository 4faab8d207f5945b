//! Whether compiled GPU code runs on a GPU, by the rules of NVIDIA's and LLVM's documentation.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::gpu::{Gpu, Processor, Vendor};
use super::library::{Arch, Dotted, Kernels, Opaque, Reach};
use super::table::TABLE;
use crate::packaging::variant::Target;

/// Jetson Thor's number before CUDA 13, and since.
const THOR: (u32, u32) = (101, 110);
const ORIN: u32 = 87;
/// From this toolkit on, Orin runs the other cubins of its major too.
const ORIN_IS_ORDINARY_FROM: [u32; 2] = [13, 2];
/// AMD's code that the driver compiles for whichever GPU it finds.
const SPIRV: &str = "amdgcnspirv";

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    /// Each library has machine code for it.
    Yes,
    /// Each has machine code, or code that the driver compiles.
    Jit,
    /// It runs, but some of its libraries have neither.
    Partly,
    /// The wheel holds no kernels, or none whose targets can be told.
    Unknown,
    /// The wheel has not been read yet.
    Pending,
    No,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Judgement {
    pub verdict: Verdict,
    pub reason: String,
    /// The CUDA version that the driver must know, to compile PTX.
    pub driver_cuda: Option<Dotted>,
}

impl Verdict {
    /// Whether some kernels are known to run.
    pub fn has_code(self) -> bool {
        matches!(self, Self::Yes | Self::Jit | Self::Partly)
    }
}

impl Kernels {
    /// Whether these kernels run on `gpu`. `toolkit` built them, as far as the wheel says. It is never `Partly`.
    pub(super) fn verdict(&self, gpu: Gpu, toolkit: Option<&Dotted>) -> Verdict {
        match gpu.processor {
            Processor::Sm(device) => self.verdict_for_nvidia(renumbered(device), toolkit),
            Processor::Gfx(_) => self.verdict_for_amd(&gpu.processor.to_string()),
        }
    }

    /// Whether these kernels may run on `gpu`, when they were built for `accelerator`.
    pub fn may_run_on(&self, gpu: Gpu, accelerator: &Target) -> bool {
        let toolkit = Dotted(accelerator.version().to_vec());
        self.verdict(gpu, Some(&toolkit)) != Verdict::No
    }

    fn verdict_for_nvidia(&self, device: u32, toolkit: Option<&Dotted>) -> Verdict {
        let toolkit = self.toolkit().max(toolkit.cloned());
        if self
            .cubins
            .iter()
            .any(|cubin| cubin_runs(*cubin, device, toolkit.as_ref()))
        {
            Verdict::Yes
        } else if self.ptx.iter().any(|ptx| ptx_runs(*ptx, device)) {
            Verdict::Jit
        } else if self.is_opaque_for(Vendor::Nvidia) {
            Verdict::Unknown
        } else {
            Verdict::No
        }
    }

    fn verdict_for_amd(&self, device: &String) -> Verdict {
        let runs = |target: &String| {
            target == device
                || TABLE
                    .generic
                    .get(target)
                    .is_some_and(|members| members.contains(device))
        };
        if self.gfx.iter().any(runs) {
            Verdict::Yes
        } else if self.gfx.contains(SPIRV) {
            Verdict::Jit
        } else if self.is_opaque_for(Vendor::Amd) {
            Verdict::Unknown
        } else {
            Verdict::No
        }
    }

    /// Whether it has code for a vendor's GPUs whose targets cannot be told.
    pub(super) fn is_opaque_for(&self, vendor: Vendor) -> bool {
        let is_unknown_family =
            |target: &String| target.ends_with("-generic") && !TABLE.generic.contains_key(target);
        match vendor {
            Vendor::Nvidia => self.opaque.contains(&Opaque::Nvidia),
            Vendor::Amd => {
                self.opaque.iter().any(|kind| *kind != Opaque::Nvidia)
                    || self.gfx.iter().any(is_unknown_family)
            }
        }
    }

    /// The toolkit that wrote its PTX.
    pub(super) fn toolkit(&self) -> Option<Dotted> {
        TABLE.toolkit_of_ptx(self.ptx_isa.as_ref()?)
    }
}

fn cubin_runs(cubin: Arch, device: u32, toolkit: Option<&Dotted>) -> bool {
    let built_for = renumbered(cubin.number);
    if built_for == device {
        return true;
    }
    let is_new_toolkit = toolkit.is_some_and(|toolkit| toolkit.0[..] >= ORIN_IS_ORDINARY_FROM[..]);
    let runs_other_cubins = !is_jetson(device) || (device == ORIN && is_new_toolkit);
    runs_other_cubins && cubin.reach != Reach::Exact && follows_in_family(built_for, device)
}

fn ptx_runs(ptx: Arch, device: u32) -> bool {
    let built_for = renumbered(ptx.number);
    match ptx.reach {
        _ if built_for == device => true,
        Reach::Plain => built_for < device,
        Reach::Family => follows_in_family(built_for, device),
        Reach::Exact => false,
    }
}

fn follows_in_family(built_for: u32, device: u32) -> bool {
    built_for / 10 == device / 10 && built_for < device && !is_jetson(built_for)
}

fn renumbered(number: u32) -> u32 {
    if number == THOR.0 { THOR.1 } else { number }
}

pub(super) fn is_jetson(number: u32) -> bool {
    TABLE
        .targets
        .get(&format!("sm{number}"))
        .is_some_and(|facts| facts.is_jetson)
}
