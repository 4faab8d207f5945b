//! Which of CUDA and ROCm a wheel's libraries use, and whether that fits what it claims.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::library::{Kernels, Library};
use super::table::TABLE;
use crate::packaging::variant::Target;

/// The libraries that have CUDA's major in their own version. Others, such as cuFFT, number themselves.
const NUMBERED_AS_CUDA: [&str; 4] = ["cudart", "cublas", "cublaslt", "nvrtc"];
const MOST_MAJORS: usize = 10;
const OF_CUDA: [&str; 11] = [
    "cuda",
    "nvcuda",
    "cudnn",
    "cufft",
    "curand",
    "cusolver",
    "cusparse",
    "nccl",
    "nvjitlink",
    "torch_cuda",
    "c10_cuda",
];
const OF_ROCM: [&str; 8] = [
    "amdhip",
    "hsa",
    "hiprtc",
    "hipblas",
    "rocblas",
    "rccl",
    "torch_hip",
    "c10_hip",
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Runtimes {
    pub uses_cuda: bool,
    pub uses_rocm: bool,
    /// The majors that show in the libraries that are needed.
    pub cuda: BTreeSet<u32>,
    /// Some library of its own has kernels and shows no major. It was built by this major or a later one.
    pub static_cuda_from: Option<u32>,
}

/// `cudart` and 12, for `libcudart.so.12`, `libcudart-d0da41ae.so.12.1.105` and `cudart64_12.dll`.
pub(super) fn stem_and_major(name: &str) -> (String, Option<u32>) {
    let name = name.to_ascii_lowercase();
    let stem = name
        .strip_prefix("lib")
        .unwrap_or(&name)
        .split(['.', '-'])
        .next()
        .unwrap_or_default();
    if let Some((stem, version)) = stem.split_once("64_") {
        // Before CUDA 12, Windows' names have the minor too: `cudart64_110.dll`.
        let major = version
            .split('_')
            .next()
            .and_then(|digits| digits.parse::<u32>().ok());
        return (
            stem.to_owned(),
            major.map(|major| if major >= 60 { major / 10 } else { major }),
        );
    }
    let major = name
        .split_once(".so.")
        .and_then(|(_, version)| version.split('.').next()?.parse().ok());
    (stem.trim_end_matches("64").to_owned(), major)
}

/// Whether a library's stem is that of one of CUDA's.
pub(super) fn is_of_cuda(stem: &str) -> bool {
    NUMBERED_AS_CUDA.contains(&stem) || OF_CUDA.contains(&stem)
}

/// The oldest CUDA major that can have built these.
pub(super) fn least_cuda(kernels: &Kernels) -> u32 {
    let of_ptx = kernels
        .ptx_isa
        .as_ref()
        .and_then(|isa| TABLE.toolkit_of_ptx(isa));
    let of_cubins = kernels.cubins.iter().filter_map(|arch| {
        TABLE
            .targets
            .get(&format!("sm{}", arch.number))?
            .since
            .clone()
    });
    of_cubins
        .chain(of_ptx)
        .filter_map(|toolkit| toolkit.0.first().copied())
        .max()
        .unwrap_or(0)
}

impl Runtimes {
    pub(super) fn of(libraries: &[Library]) -> Self {
        let mut all = Self::default();
        for library in libraries.iter().filter(|library| !library.is_of_tests()) {
            let mut shows_major = false;
            for (stem, major) in library.needs.iter().map(|name| stem_and_major(name)) {
                let is_numbered = NUMBERED_AS_CUDA.contains(&stem.as_str());
                all.uses_cuda |= is_of_cuda(&stem);
                all.uses_rocm |= OF_ROCM.contains(&stem.as_str());
                if let Some(major) = major
                    && is_numbered
                    && all.cuda.len() < MOST_MAJORS
                {
                    all.cuda.insert(major);
                    shows_major = true;
                }
            }
            all.uses_cuda |= library.kernels.is_for_nvidia();
            all.uses_rocm |= library.kernels.is_for_amd();
            if library.kernels.is_for_nvidia() && !shows_major && !library.is_vendored() {
                let least = least_cuda(&library.kernels);
                all.static_cuda_from =
                    Some(all.static_cuda_from.map_or(least, |other| other.min(least)));
            }
        }
        all
    }

    /// Whether the wheel may work on what `claim` names. It does not only where it is sure to fail.
    pub fn fit(&self, claim: &Target) -> bool {
        match (claim.kind(), claim.version().first()) {
            _ if !self.uses_cuda && !self.uses_rocm => true,
            ("cuda", Some(major)) if !self.cuda.is_empty() => {
                self.cuda.contains(major)
                    || self.static_cuda_from.is_some_and(|least| least <= *major)
            }
            ("cuda", _) => self.uses_cuda,
            ("rocm", _) => self.uses_rocm,
            // A wheel that has both picks its library when it runs, and may have one for this too.
            ("cpu" | "xpu" | "tpu" | "vulkan", _) => self.uses_cuda && self.uses_rocm,
            // Some vendors' toolkits are renamed copies of these two.
            _ => true,
        }
    }

    /// The oldest CUDA major with which some of its libraries may work. None if that does not show.
    pub(super) fn least_cuda(&self) -> Option<u32> {
        let majors = self.cuda.iter().copied().chain(self.static_cuda_from);
        majors.min().filter(|major| *major > 0)
    }

    /// The runtimes in words, such as `CUDA 11, 12 and ROCm`. Empty if it uses neither.
    pub fn describe(&self) -> String {
        let majors: Vec<String> = self.cuda.iter().map(u32::to_string).collect();
        let mut names = Vec::new();
        if self.uses_cuda {
            names.push(format!("CUDA {}", majors.join(", ")).trim_end().to_owned());
        }
        if self.uses_rocm {
            names.push("ROCm".to_owned());
        }
        names.join(" and ")
    }
}
