//! The `variant.json` that a wheel's binaries call for.

use std::collections::{BTreeMap, BTreeSet};

use super::gpu::{Gpu, Processor};
use super::library::Kernels;
use super::summary::Summary;
use super::table::TABLE;
use super::verdict::{Verdict, is_jetson};
use crate::packaging::variants_json::{CUDA_LOWER_BOUND, NULL_LABEL, SM_ARCH, Variants};

/// Why a wheel cannot be the variant that was asked for. Each message continues a sentence that begins with its filename.
#[derive(Debug, thiserror::Error)]
pub enum NoVariant {
    #[error(
        "shows no use of CUDA, and installers tell variants apart only by NVIDIA's drivers and GPUs. For a build that runs anywhere, give --variant {NULL_LABEL}."
    )]
    NotForNvidia,
    #[error(
        "needs a GPU, and the variant {NULL_LABEL} is for machines that no other fits. Give it another, such as cu128."
    )]
    NeedsGpu,
}

/// The description of a wheel as the variant `label`: the drivers and the GPUs that it runs on.
pub fn variant_of(summary: &Summary, label: &str) -> Result<Variants, NoVariant> {
    let runtimes = &summary.runtimes;
    let mut features = BTreeMap::new();
    if label == NULL_LABEL {
        if runtimes.uses_cuda != runtimes.uses_rocm {
            return Err(NoVariant::NeedsGpu);
        }
        return Ok(Variants::for_nvidia(label, features));
    }
    for (feature, values) in [
        (CUDA_LOWER_BOUND, lower_bounds(summary)),
        (SM_ARCH, architectures(summary)),
    ] {
        if !values.is_empty() {
            features.insert(feature.to_owned(), values);
        }
    }
    if features.is_empty() {
        return Err(NoVariant::NotForNvidia);
    }
    Ok(Variants::for_nvidia(label, features))
}

/// The CUDA versions that a driver must know, of which one is enough.
/// Machine code needs only its toolkit's major. The toolkit itself is named too, so that a new driver prefers a new build.
fn lower_bounds(summary: &Summary) -> Vec<String> {
    let toolkit = summary
        .toolkit
        .as_ref()
        .filter(|_| summary.runtimes.uses_cuda);
    let linked = summary.runtimes.cuda.first().copied();
    let stated = toolkit.map(|toolkit| toolkit.0[0]);
    let Some(major) = linked.or(stated).max(summary.runtimes.least_cuda()) else {
        return Vec::new();
    };
    let mut bounds = Vec::new();
    if let Some(&[its_major, minor, ..]) = toolkit.map(|toolkit| &toolkit.0[..])
        && its_major == major
        && minor > 0
    {
        bounds.push(format!("{major}.{minor}"));
    }
    bounds.push(format!("{major}.0"));
    bounds
}

/// The values of `sm_arch`: `90_real` for machine code, and `100_virtual` for a major that only PTX reaches.
fn architectures(summary: &Summary) -> Vec<String> {
    let gpu = |number| Gpu::from(Processor::Sm(number));
    let mut kernels = Kernels::default();
    // The groups that count are the same for every GPU of a vendor.
    for group in summary.weigh(gpu(0)).main_groups() {
        kernels.add(&group.kernels);
    }
    // An installer takes `87_real` to run on 8.9 too, which a Jetson's cubin does not.
    let real: BTreeSet<u32> = kernels
        .cubins
        .iter()
        .map(|cubin| cubin.number)
        .filter(|number| !is_jetson(*number) && summary.verdict(gpu(*number)).has_code())
        .collect();
    let mut values: Vec<String> = real.iter().map(|number| format!("{number}_real")).collect();

    let known = TABLE
        .targets
        .keys()
        .filter_map(|target| target.parse::<Gpu>().ok());
    let majors: BTreeSet<u32> = known
        .filter_map(|known| match known.processor {
            Processor::Sm(number) if number % 10 == 0 => Some(number),
            _ => None,
        })
        .collect();
    for number in majors.difference(&real) {
        let judgement = summary.judge(gpu(*number));
        // Every driver for that GPU must be able to compile the PTX, since the bounds do not ask for that.
        let is_compilable = judgement.driver_cuda.as_ref() <= gpu(*number).first_toolkit();
        if judgement.verdict == Verdict::Jit && is_compilable {
            values.push(format!("{number}_virtual"));
        }
    }
    values
}
