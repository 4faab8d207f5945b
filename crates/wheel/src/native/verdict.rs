//! Whether compiled GPU code runs on a GPU, by the rules of NVIDIA's and LLVM's documentation.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::gpu::{Gpu, Processor};
use super::library::{Arch, Dotted, Kernels, Reach};
use super::table::TABLE;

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
    /// Some have neither.
    Partly,
    /// The wheel holds no kernels.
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
    /// Whether these kernels run on `gpu`: `Yes`, `Jit` or `No`.
    pub(super) fn verdict(&self, gpu: Gpu) -> Verdict {
        let (has_machine_code, can_compile) = match gpu.processor {
            Processor::Sm(device) => {
                let device = renumbered(device);
                let has_cubin = self
                    .cubins
                    .iter()
                    .any(|cubin| self.cubin_runs(*cubin, device));
                let has_ptx = self.ptx.iter().any(|ptx| ptx_runs(*ptx, device));
                (has_cubin, has_ptx)
            }
            Processor::Gfx(_) => {
                let device = gpu.processor.to_string();
                let covers = |target| {
                    TABLE
                        .generic
                        .get(target)
                        .is_some_and(|members| members.contains(&device))
                };
                (
                    self.gfx.contains(&device) || self.gfx.iter().any(covers),
                    self.gfx.contains(SPIRV),
                )
            }
        };
        match (has_machine_code, can_compile) {
            (true, _) => Verdict::Yes,
            (false, true) => Verdict::Jit,
            (false, false) => Verdict::No,
        }
    }

    /// The toolkit that wrote its PTX.
    pub(super) fn toolkit(&self) -> Option<Dotted> {
        TABLE.toolkit_of_ptx(self.ptx_isa.as_ref()?)
    }

    fn cubin_runs(&self, cubin: Arch, device: u32) -> bool {
        let built_for = renumbered(cubin.number);
        let is_ordinary = !is_jetson(device)
            || (device == ORIN
                && self
                    .toolkit()
                    .is_some_and(|toolkit| toolkit.0[..] >= ORIN_IS_ORDINARY_FROM[..]));
        built_for == device
            || (cubin.reach != Reach::Exact && is_ordinary && follows_in_family(built_for, device))
    }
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

fn is_jetson(number: u32) -> bool {
    TABLE
        .targets
        .get(&format!("sm{number}"))
        .is_some_and(|facts| facts.is_jetson)
}
