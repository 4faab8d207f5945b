//! The machine that wheels are judged for.

use crate::native::gpu::Gpus;
use crate::native::library::Dotted;

/// What wheels need of a machine, besides its Python and platform. What is not known is not checked.
#[derive(Clone, Debug, Default)]
pub struct Host {
    pub gpus: Gpus,
    /// The newest CUDA that NVIDIA's driver knows. It has only a major where nothing says more.
    pub driver_cuda: Option<Dotted>,
    pub glibc: Option<Dotted>,
}
